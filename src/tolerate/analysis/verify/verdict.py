"""Every check, put together into one report."""

from collections import Counter
from collections.abc import Iterator

from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.scenario import Scenario
from tolerate.analysis.planning.fix import reason_to_tolerate
from tolerate.analysis.roles import roles_of
from tolerate.analysis.verify.endpoints import Endpoints
from tolerate.analysis.verify.evictions import check_evictions, recent_evictions
from tolerate.analysis.verify.probes import skipped_probes
from tolerate.analysis.verify.workloads import Health
from tolerate.model.findings import Finding, Remedy, worst_first
from tolerate.model.snapshot import Snapshot
from tolerate.model.verification import Check, VerifyReport
from tolerate.model.wording import count


def verify(
    snapshot: Snapshot, scenario: Scenario, probes: tuple[Check, ...] | None, namespace: str | None = None
) -> VerifyReport:
    """`probes` are the checks made inside a pod, or None if the user wants none."""
    health, endpoints = Health(Forecast(snapshot, roles_of(snapshot), scenario), namespace), Endpoints(snapshot)
    evictions = recent_evictions(health, namespace)
    judged = [
        *health.checks(),
        endpoints.cluster_dns(),
        endpoints.webhooks(namespace),
        check_evictions(snapshot, evictions),
    ]
    wanted = (*(each.check for each in judged), *(probes or ()))
    findings = worst_first([*(finding for each in judged for finding in each.findings), *_failed(probes or ())])
    skipped = [f"{check.name}: {check.detail}" for check in wanted if check.status == "skipped"]
    return VerifyReport(
        verdict=_verdict(scenario, wanted, bool(snapshot.unseen)),
        scope=(*scenario.scope, *_not_in_force(snapshot, scenario)),
        checks=wanted if probes is not None else wanted + skipped_probes("--no-probe was given."),
        evictions=evictions,
        findings=findings,
        unseen=(*snapshot.unseen, *skipped),
        next_command=_next_command(health, findings, namespace),
    )


def _verdict(scenario: Scenario, checks: tuple[Check, ...], unread: bool) -> str:
    statuses, total = Counter(check.status for check in checks), count(len(checks), "check")
    if statuses["failed"]:
        return f"Not working under {scenario.title}: {statuses['failed']} of {total} failed."
    if statuses["skipped"]:
        return f"No full answer: none failed, but {statuses['skipped']} of {total} could not be made."
    if unread:
        return f"No full answer: all {total} passed, but not all of the cluster could be read."
    return f"Working under {scenario.title}: all {total} passed."


def _not_in_force(snapshot: Snapshot, scenario: Scenario) -> Iterator[str]:
    carried = {taint for node in snapshot.nodes for taint in node.taints}
    for taint in scenario.taints:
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


def _next_command(health: Health, findings: tuple[Finding, ...], namespace: str | None) -> str | None:
    forecast, scenario = health.forecast, health.forecast.scenario
    errors = [finding for finding in findings if finding.severity == "error"]
    failing = {finding.subject for finding in errors}
    fates = [fate for ref, fate in health.system.items() if str(ref) in failing]
    if any(reason_to_tolerate(forecast, fate, taint) for fate in fates for taint in scenario.taints):
        return scenario.command("fix", *(("-n", namespace) if namespace else ()))
    return next(filter(None, (finding.remedy.command for finding in errors)), None)
