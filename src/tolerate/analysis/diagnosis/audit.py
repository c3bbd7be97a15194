"""`check` with no change: what is at risk in the cluster as it stands."""

from collections.abc import Iterator

from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.gaps import barriers, lingering
from tolerate.analysis.causes.timers import loops, timers_on
from tolerate.analysis.causes.webhooks import not_created
from tolerate.analysis.diagnosis.coverage import daemon_findings
from tolerate.analysis.diagnosis.inquiry import Inquiry
from tolerate.analysis.diagnosis.lock_exposure import lock_exposure
from tolerate.analysis.diagnosis.risks import blanket_toleration, near_misses, nowhere_to_restart
from tolerate.analysis.packing import packing_findings
from tolerate.analysis.planning.unfinished import unfinished_changes
from tolerate.model.errors import InputError
from tolerate.model.findings import Finding, worst_first
from tolerate.model.impacts import CheckReport, Eviction, Impact, Outcome
from tolerate.model.karpenter import NodePool
from tolerate.model.kinds import IMPACT_KINDS, Kinds
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.wording import count
from tolerate.model.workloads import Workload
from tolerate.rules.matching import evicted_after

AUDIT_KINDS: Kinds = (*IMPACT_KINDS, NodePool)


def audit(snapshot: Snapshot, namespace: str | None = None) -> CheckReport:
    if not (snapshot.workloads or snapshot.taken or snapshot.unreadable):
        raise InputError("The input holds no workloads or pods, so there is nothing to check.")
    case = Case(snapshot)
    inquiry = Inquiry(case)
    # Plain manifests have neither nodes nor pods, and need neither.
    if snapshot.nodes or any(pod.spec.node_name for pod in snapshot.pods):
        case.needs(Node, Pod)
    workloads = [each for ref, each in snapshot.workloads.items() if namespace in (None, ref.namespace)]
    found: dict[Workload, list[Finding]] = {each: list(_risks(inquiry, each)) for each in case.by_stage(workloads)}
    packing = packing_findings(snapshot, case.roles)
    findings = worst_first(
        [
            *lock_exposure(case, workloads),
            *(finding for own in found.values() for finding in own),
            *(finding for finding in packing if finding.concerns(namespace)),
            *unfinished_changes(workloads),
        ]
    )
    commands = (finding.remedy.command for finding in findings if finding.severity != "info")
    return CheckReport(
        verdict=_verdict(findings, bool(case.unseen)),
        scope=(_scope(snapshot, len(workloads)),),
        unseen=case.unseen,
        findings=findings,
        workloads=tuple(_impact(inquiry, each, found[each]) for each in workloads),
        next_command=next(filter(None, commands), None),
    )


def _risks(inquiry: Inquiry, workload: Workload) -> Iterator[Finding]:
    case = inquiry.case
    system = workload.ref in case.roles
    if workload.is_daemon_set:
        yield from daemon_findings(case, workload)
        return
    bound = [pod for pod in workload.pods if pod.spec.node_name]
    seen = list(inquiry.resolve(inquiry.placement(bound)))
    if system and case.index.nodes and case.snapshot.saw(Pod):
        if case.is_down(workload) and not workload.pods:
            seen += inquiry.resolve(not_created(case, workload))
        seen += inquiry.resolve(inquiry.pods(pod for pod in workload.pods if not pod.spec.node_name))
    yield from seen
    if not any(finding.severity == "error" for finding in seen):
        yield from near_misses(case, workload)
        yield from blanket_toleration(case, workload)
        if system:
            yield from nowhere_to_restart(case, workload)


def _impact(inquiry: Inquiry, workload: Workload, findings: list[Finding]) -> Impact:
    """The change is none, so the evictions are those of the timers that run now."""
    case = inquiry.case
    doomed = [
        (pod, after)
        for pod in workload.pods
        if (node := case.node(pod.spec.node_name)) and node.spec.taints and not pod.mirror
        if (after := evicted_after(pod.spec.tolerations, node.taints)) is not None
    ]
    stranded = sum(1 for pod, _ in doomed if not _comes_back(case, workload, pod))
    lives = (inquiry.lives.of(pod) for pod, _ in doomed)
    codes = {finding.code for finding in findings}
    outcome: Outcome
    if not case.index.nodes:
        outcome = "unknown"
    elif stranded or _lacks_pods(case, workload, findings):
        outcome = "down" if stranded >= sum(1 for pod in workload.pods if pod.spec.node_name) else "degraded"
    elif any(loops(case, life, timers_on(life)[0]) for life in lives):
        outcome = "loops"
    elif doomed:
        outcome = "moves"
    else:
        outcome = "fragile" if codes & {"nowhere-to-restart", "daemonset-lost-at-restart"} else "unaffected"
    role = case.roles.get(workload.ref)
    evictions = sorted((pod.name, pod.spec.node_name, after) for pod, after in doomed)
    return Impact(
        str(workload.ref), role.name if role else None, None, outcome, stranded, tuple(Eviction(*e) for e in evictions)
    )


def _comes_back(case: Case, workload: Workload, pod: Pod) -> bool:
    if workload.is_daemon_set:
        return not barriers(case, workload, case.index.named([pod.spec.node_name]))
    return not workload.is_bare and case.could_restart(workload, pod)


def _lacks_pods(case: Case, workload: Workload, findings: list[Finding]) -> bool:
    if not workload.is_daemon_set:
        return any(not pod.spec.node_name and not case.scheduler.fits(pod) for pod in workload.pods[:50])
    found = barriers(case, workload)
    absent = any(nodes & ~lingering(case, workload, found) for nodes in found.values())
    return absent and any(finding.severity != "info" for finding in findings)


def _scope(snapshot: Snapshot, workloads: int) -> str:
    if not snapshot.nodes:
        return f"{count(workloads, 'workload')}, judged by tolerations alone, as no nodes were read."
    return (
        f"{count(workloads, 'workload')} on {count(len(snapshot.nodes), 'node')}, with the taints that they have now."
    )


def _verdict(findings: tuple[Finding, ...], incomplete: bool) -> str:
    errors, warnings = (sum(1 for f in findings if f.severity == severity) for severity in ("error", "warning"))
    if errors:
        return f"At risk: {count(errors, 'error')} and {count(warnings, 'warning')}."
    if incomplete:
        return "No full answer: nothing seen is an error, but not all was seen."
    return f"No error, and {count(warnings, 'warning')}." if warnings else "Nothing is at risk."
