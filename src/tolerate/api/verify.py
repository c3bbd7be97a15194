"""Every check, put together into one report."""

from collections import Counter
from collections.abc import Iterator

from tolerate.api.next_command import next_command
from tolerate.api.probes import skipped_probes
from tolerate.checks.availability import Health
from tolerate.checks.endpoints import Endpoints
from tolerate.checks.lost_pods import check_evictions, recent_evictions
from tolerate.cluster.state import ClusterState
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count
from tolerate.results.findings import Finding, Remedy, worst_first
from tolerate.results.verification import Check, VerifyReport
from tolerate.simulate.change import NodeChange
from tolerate.simulate.simulation import simulate


def verify(
    snapshot: Snapshot, change: NodeChange, probes: tuple[Check, ...] | None, namespace: str | None = None
) -> VerifyReport:
    """`probes` are the checks made inside a pod, or None if the user wants none."""
    health, endpoints = Health(simulate(ClusterState(snapshot), change), namespace), Endpoints(snapshot)
    evictions = recent_evictions(health, namespace)
    judged = [
        *health.checks(),
        endpoints.cluster_dns(),
        endpoints.webhooks(namespace),
        check_evictions(snapshot, evictions),
    ]
    wanted = (*(each.check for each in judged), *(probes or ()))
    stages = {str(ref): role.stage for ref, role in health.after.roles.items()}
    found = [*(finding for each in judged for finding in each.findings), *_failed(probes or ())]
    findings = worst_first(sorted(found, key=lambda finding: stages.get(finding.subject, float("inf"))))
    skipped = [f"{check.name}: {check.detail}" for check in wanted if check.status == "skipped"]
    return VerifyReport(
        verdict=_verdict(change, wanted, bool(snapshot.unseen)),
        scope=(*change.scope, *_not_in_force(snapshot, change)),
        checks=wanted if probes is not None else wanted + skipped_probes("--no-probe was given."),
        evictions=evictions,
        findings=findings,
        unseen=(*snapshot.unseen, *skipped),
        next_command=next_command(health.after, (f for f in findings if f.severity == "error"), namespace),
    )


def _verdict(change: NodeChange, checks: tuple[Check, ...], unread: bool) -> str:
    statuses, total = Counter(check.status for check in checks), count(len(checks), "check")
    if statuses["failed"]:
        return f"Not working under {change.title}: {statuses['failed']} of {total} failed."
    if statuses["skipped"]:
        return f"No full answer: none failed, but {statuses['skipped']} of {total} could not be made."
    if unread:
        return f"No full answer: all {total} passed, but not all of the cluster could be read."
    return f"Working under {change.title}: all {total} passed."


def _not_in_force(snapshot: Snapshot, change: NodeChange) -> Iterator[str]:
    carried = {taint for node in snapshot.nodes for taint in node.taints}
    for taint in change.taints:
        if snapshot.nodes and taint not in carried:
            yield f"No node carries {taint} just now, so what survives it is a forecast."


def _failed(probes: tuple[Check, ...]) -> Iterator[Finding]:
    for check in probes:
        if check.status == "failed":
            text = "Mend any other failed check first; then look at the network between the pod and what it calls."
            remedy = Remedy("investigate", check.name, text)
            yield Finding(
                code="probe-failed", severity="error", subject=check.name, message=check.detail, remedy=remedy
            )
