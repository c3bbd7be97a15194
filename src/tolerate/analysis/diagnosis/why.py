"""`why`: the root cause of what is wrong with a pod, a workload or a node, or with anything at all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tolerate.analysis.causes.case import Case, Lead, Steps, named_by
from tolerate.analysis.causes.gaps import barriers, gaps, lingering
from tolerate.analysis.causes.healthy import healthy_node, healthy_pod, healthy_workload
from tolerate.analysis.causes.node_health import is_dead
from tolerate.analysis.causes.unselected import left_out, not_selected
from tolerate.analysis.diagnosis.inquiry import Inquiry
from tolerate.model.base import Ref
from tolerate.model.budgets import PodDisruptionBudget
from tolerate.model.diagnoses import Diagnosis, WhyReport
from tolerate.model.errors import InputError
from tolerate.model.events import Event
from tolerate.model.findings import SEVERITIES, worst_first
from tolerate.model.karpenter import NodePool
from tolerate.model.kinds import IMPACT_KINDS, Kinds
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload

# Events and ControllerRevisions are read too, but only those that bear on the subject.
WHY_KINDS: Kinds = (*IMPACT_KINDS, NodePool, PodDisruptionBudget)


def subjects(snapshot: Snapshot) -> set[Ref]:
    """All that can be asked about, pods that only Events still name included."""
    named = {ref for event in snapshot.all(Event) for ref in named_by(event) if ref.kind == "Pod"}
    children = {child.ref for workload in snapshot.workloads.values() for child in workload.children}
    read = {item.ref for item in (*snapshot.nodes, *snapshot.pods)} | set(snapshot.workloads) | children
    return read | named | set(snapshot.unreadable)


def why(snapshot: Snapshot, ref: Ref | None, namespace: str | None = None) -> WhyReport:
    inquiry = Inquiry(Case(snapshot))
    findings = _linked(_about(inquiry, ref), ref) if ref else _everything(inquiry, namespace)
    unseen = inquiry.case.unseen
    commands = (finding.remedy.command for finding in findings if finding.severity != "info")
    return WhyReport(
        subject=str(ref) if ref else None,
        verdict=_unreadable_verdict(snapshot, ref) or _verdict(ref, findings, bool(unseen)),
        unseen=unseen,
        findings=tuple(findings),
        next_command=next(filter(None, commands), None),
    )


def _about(inquiry: Inquiry, ref: Ref) -> list[Diagnosis]:
    case = inquiry.case
    if ref in case.snapshot.unreadable:
        # Any pods that it has made can still be explained.
        workload = case.snapshot.workloads.get(ref)
        return _unique(inquiry.resolve(inquiry.pods(workload.all_pods))) if workload else []
    if ref.kind == "Pod":
        return _pod(inquiry, ref)
    if ref.kind == "Node" and (node := case.node(ref.name)):
        return _node(inquiry, node)
    workloads = case.snapshot.workloads
    parents = (each for each in workloads.values() if any(child.ref == ref for child in each.children))
    return _workload(inquiry, workloads.get(ref) or next(parents))


def _linked(findings: list[Diagnosis], ref: Ref) -> list[Diagnosis]:
    """Where the chain is long, its root says where it ends."""
    own = [position for position, finding in enumerate(findings) if finding.subject == str(ref)]
    if not own or own[0] < 3:
        return findings
    link = f"this leads, by the steps below, to {ref}: {findings[own[0]].message}"
    return [replace(findings[0], evidence=(*findings[0].evidence, link)), *findings[1:]]


def _pod(inquiry: Inquiry, ref: Ref) -> list[Diagnosis]:
    case, lives = inquiry.case, inquiry.lives
    pod, earlier = case.snapshot.get(Pod, ref.name, ref.namespace), lives.before(ref)
    life = lives.of(pod) if pod else earlier
    assert life, "Every subject is a pod that was read, or one that Events name."
    steps = list(inquiry.pod(life))
    if pod and earlier and earlier.was_removed:
        steps += inquiry.pod(earlier)
    workload = life.workload
    if workload and not (pod and pod.active) and life.pod.status.phase != "Succeeded":
        # What became of its replacement is part of the answer.
        if workload.is_daemon_set:
            here = case.index.named([life.pod.spec.node_name])
            steps += gaps(case, workload, here or case.index.all)
        steps += inquiry.pods(each for each in workload.pods if not each.spec.node_name)
    found = _unique(inquiry.resolve(steps))
    if not found and not case.unseen:
        return [healthy_pod(case, life)]
    return sorted(found, key=lambda finding: finding.severity == "info")


def _workload(inquiry: Inquiry, workload: Workload) -> list[Diagnosis]:
    case = inquiry.case
    found = _unique(inquiry.resolve(inquiry.workload(workload)))
    if workload.is_daemon_set and case.index.nodes and not found:
        found += inquiry.resolve(not_selected(case, workload, case.index.all, "info"))
    if all(finding.severity == "info" for finding in found) and not case.unseen:
        lives = [inquiry.lives.of(alike[0]) for alike in inquiry.alike(workload.pods)]
        return [healthy_workload(case, workload, lives), *found]
    return sorted(found, key=lambda finding: finding.severity == "info")


def _node(inquiry: Inquiry, node: Node) -> list[Diagnosis]:
    case = inquiry.case
    case.needs(Pod)
    pods = case.snapshot.pods_on.get(node.name, ())
    found = _unique(inquiry.resolve(_on_node(inquiry, node, pods)))
    if [(finding.code, finding.certainty) for finding in found] == [("node-draining", "proven")]:
        # Someone meant this, and nothing here suffers from it.
        found = [replace(found[0], severity="info")]
    if all(finding.severity == "info" for finding in found) and not case.unseen:
        return [healthy_node(node, [inquiry.lives.of(pod) for pod in pods if pod.active]), *found]
    return list(worst_first(found))


def _on_node(inquiry: Inquiry, node: Node, pods: Iterable[Pod]) -> Steps:
    case, here = inquiry.case, inquiry.case.index.named([node.name])
    yield Lead(node.ref)
    dead = is_dead(case, node)
    expected = [] if dead else case.daemon_sets
    for daemon_set in expected:
        yield from left_out(case, daemon_set, here)
    by_workload: dict[Workload, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_workload[case.workload_of(pod)].append(pod)
    for workload, own in by_workload.items():
        if not (dead and workload.is_daemon_set):
            yield from inquiry.pods(own)
    for daemon_set in expected:
        if not lingering(case, daemon_set, barriers(case, daemon_set, here)):
            yield from gaps(case, daemon_set, here, asked=False)
        if (waiting := case.pod_on(daemon_set, node.name)) and not waiting.spec.node_name:
            yield from inquiry.pods([waiting])
    for lives in inquiry.lives.removed.values():
        yield from inquiry.removed([life for life in lives if life.node is node])


def _everything(inquiry: Inquiry, namespace: str | None) -> list[Diagnosis]:
    case = inquiry.case
    if not (case.snapshot.workloads or case.snapshot.nodes or case.snapshot.taken or case.events or case.unseen):
        raise InputError("The input holds no nodes, workloads, pods or events, so there is nothing to explain.")
    case.needs(Node, Pod)
    workloads = case.by_stage(case.snapshot.workloads.values())

    def steps() -> Steps:
        if namespace is None:
            yield from _unfit_nodes(inquiry)
        for workload in workloads:
            if namespace in (None, workload.ref.namespace):
                yield from inquiry.workload(workload, asked=False)
        for life in inquiry.lives.removed.get(None, ()):
            if namespace in (None, life.pod.namespace):
                yield from inquiry.pod(life)

    by_cause: dict[tuple[str, str], list[Diagnosis]] = defaultdict(list)
    for finding in _unique(inquiry.resolve(steps())):
        if finding.severity != "info":
            by_cause[finding.severity, finding.code].append(finding)
    return list(worst_first(finding for group in by_cause.values() for finding in group))


def _unfit_nodes(inquiry: Inquiry) -> Iterator[Diagnosis]:
    """One node stands for those with the same taints and conditions."""
    alike: dict[object, list[Node]] = defaultdict(list)
    for node in inquiry.case.index.nodes:
        states = tuple((each.type, each.status, each.reason) for each in node.status.conditions)
        alike[node.scheduling_taints, states].append(node)
    for first, *others in alike.values():
        note = f"{count(len(others), 'other node')} in the same state: {some([node.name for node in others])}"
        for finding in inquiry.resolve([Lead(first.ref)]):
            shared = others and finding.subject == str(first.ref)
            yield replace(finding, evidence=(*finding.evidence, note)) if shared else finding


def _unique(findings: Iterator[Diagnosis]) -> list[Diagnosis]:
    """Two chains may meet. The first telling is kept, at the greater severity."""
    found: dict[tuple[str, str, str], Diagnosis] = {}
    for finding in findings:
        key = finding.code, finding.subject, finding.message
        if key not in found or SEVERITIES.index(finding.severity) < SEVERITIES.index(found[key].severity):
            found[key] = finding
    return list(found.values())


def _unreadable_verdict(snapshot: Snapshot, ref: Ref | None) -> str | None:
    reason = ref and snapshot.unreadable.get(ref)
    return f"No full answer: {ref} was passed over, since {reason}." if reason else None


def _verdict(ref: Ref | None, findings: list[Diagnosis], incomplete: bool) -> str:
    faults = [finding for finding in findings if finding.severity != "info"]
    if not faults and incomplete:
        return "No full answer: nothing seen is wrong, but not all was seen."
    if not faults:
        return f"Nothing is wrong with {ref}." if ref else "Nothing is unhealthy."
    if ref is None:
        affected, causes = {finding.subject for finding in faults}, {finding.code for finding in faults}
        return f"{count(len(affected), 'object')} affected, by {count(len(causes), 'cause')}."
    root = faults[0]
    return f"Root cause ({root.certainty}): {root.code.replace('-', ' ')}, for {root.subject}."
