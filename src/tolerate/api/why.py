"""`why`: the root cause of what is wrong with a pod, a workload or a node, or with anything at all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tolerate.api.next_command import next_command
from tolerate.checks.daemonsets import daemonset_coverage, left_out, not_selected
from tolerate.checks.diagnoser import Diagnoser
from tolerate.checks.healthy import healthy_node, healthy_pod, healthy_workload
from tolerate.checks.registry import kinds_read_by_causes
from tolerate.cluster.events import named_by
from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.events import Event
from tolerate.kube.kinds import Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.report.causes import by_cause
from tolerate.results.findings import SEVERITIES, Diagnosis, Steps, UpstreamCause, WhyReport, worst_first
from tolerate.simulate.simulation import simulate

# Events and ControllerRevisions are read too, but only those that bear on the subject.
WHY_KINDS: Kinds = kinds_read_by_causes()


def subjects(snapshot: Snapshot) -> set[Ref]:
    """All that can be asked about, pods that only Events still name included."""
    named = {ref for event in snapshot.all(Event) for ref in named_by(event) if ref.kind == "Pod"}
    children = {child.ref for workload in snapshot.workloads.values() for child in workload.children}
    read = {item.ref for item in (*snapshot.nodes, *snapshot.pods)} | set(snapshot.workloads) | children
    return read | named | set(snapshot.unreadable)


def why(snapshot: Snapshot, ref: Ref | None, namespace: str | None = None) -> WhyReport:
    diagnoser = Diagnoser(simulate(ClusterState(snapshot)))
    findings = _linked(_about(diagnoser, ref), ref) if ref else _everything(diagnoser, namespace)
    unseen = diagnoser.state.unseen
    return WhyReport(
        subject=str(ref) if ref else None,
        verdict=_unreadable_verdict(snapshot, ref) or _verdict(ref, findings, bool(unseen)),
        unseen=unseen,
        findings=tuple(findings),
        next_command=next_command(diagnoser.state, findings, None if ref else namespace),
    )


def _about(diagnoser: Diagnoser, ref: Ref) -> list[Diagnosis]:
    state = diagnoser.state
    if ref in state.snapshot.unreadable:
        # Any pods that it has made can still be explained.
        workload = state.snapshot.workloads.get(ref)
        return _unique(diagnoser.resolve(diagnoser.pods(workload.all_pods))) if workload else []
    if ref.kind == "Pod":
        return _pod(diagnoser, ref)
    if ref.kind == "Node" and (node := state.node(ref.name)):
        return _node(diagnoser, node)
    workloads = state.snapshot.workloads
    parents = (each for each in workloads.values() if any(child.ref == ref for child in each.children))
    return _workload(diagnoser, workloads.get(ref) or next(parents))


def _linked(findings: list[Diagnosis], ref: Ref) -> list[Diagnosis]:
    """Where the chain is long, its root says where it ends."""
    own = [position for position, finding in enumerate(findings) if finding.subject == str(ref)]
    if not own or own[0] < 3:
        return findings
    link = f"this leads, by the steps below, to {ref}: {findings[own[0]].message}"
    return [replace(findings[0], evidence=(*findings[0].evidence, link)), *findings[1:]]


def _pod(diagnoser: Diagnoser, ref: Ref) -> list[Diagnosis]:
    state = diagnoser.state
    pod, earlier = state.snapshot.get(Pod, ref.name, ref.namespace), state.histories.before(ref)
    history = state.histories.of(pod) if pod else earlier
    assert history, "Every subject is a pod that was read, or one that Events name."
    steps = list(diagnoser.pod(history))
    if pod and earlier and earlier.was_removed:
        steps += diagnoser.pod(earlier)
    workload = history.workload
    if workload and not (pod and pod.active) and history.pod.status.phase != "Succeeded":
        # What became of its replacement is part of the answer.
        if workload.is_daemon_set:
            here = state.index.named([history.pod.spec.node_name])
            steps += daemonset_coverage(state, workload, here or state.index.all)
        steps += diagnoser.pods(each for each in workload.pods if not each.spec.node_name)
    found = _unique(diagnoser.resolve(steps))
    if not found and not state.unseen:
        return [healthy_pod(state, history)]
    return sorted(found, key=lambda finding: finding.severity == "info")


def _workload(diagnoser: Diagnoser, workload: Workload) -> list[Diagnosis]:
    state = diagnoser.state
    found = _unique(diagnoser.resolve(diagnoser.workload(workload)))
    if workload.is_daemon_set and state.index.nodes and not found:
        found += diagnoser.resolve(not_selected(state, workload, state.index.all, "info"))
    if all(finding.severity == "info" for finding in found) and not state.unseen:
        histories = [state.histories.of(alike[0]) for alike in diagnoser.alike(workload.pods)]
        return [healthy_workload(state, workload, histories), *found]
    return sorted(found, key=lambda finding: finding.severity == "info")


def _node(diagnoser: Diagnoser, node: Node) -> list[Diagnosis]:
    state = diagnoser.state
    state.needs(Pod)
    pods = state.snapshot.pods_on.get(node.name, ())
    found = _unique(diagnoser.resolve(_on_node(diagnoser, node, pods)))
    if [(finding.code, finding.certainty) for finding in found] == [("node-draining", "proven")]:
        # Someone meant this, and nothing here suffers from it.
        found = [replace(found[0], severity="info")]
    if all(finding.severity == "info" for finding in found) and not state.unseen:
        return [healthy_node(node, [state.histories.of(pod) for pod in pods if pod.active]), *found]
    return list(worst_first(found))


def _on_node(diagnoser: Diagnoser, node: Node, pods: Iterable[Pod]) -> Steps:
    state, here = diagnoser.state, diagnoser.state.index.named([node.name])
    yield UpstreamCause(node.ref)
    dead = state.taints.is_dead(node)
    expected = [] if dead else state.daemon_sets
    for daemon_set in expected:
        yield from left_out(state, daemon_set, here)
    by_workload: dict[Workload, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_workload[state.snapshot.workload_of(pod)].append(pod)
    for workload, own in by_workload.items():
        if not (dead and workload.is_daemon_set):
            yield from diagnoser.pods(own)
    for daemon_set in expected:
        if not state.lingering(daemon_set, state.barriers(daemon_set, here)):
            yield from daemonset_coverage(state, daemon_set, here, asked=False)
        if (waiting := state.pod_on(daemon_set, node.name)) and not waiting.spec.node_name:
            yield from diagnoser.pods([waiting])
    for histories in state.histories.removed.values():
        yield from diagnoser.removed([history for history in histories if history.node is node])


def _everything(diagnoser: Diagnoser, namespace: str | None) -> list[Diagnosis]:
    state = diagnoser.state
    if not (
        state.snapshot.workloads
        or state.snapshot.nodes
        or state.snapshot.taken
        or state.histories.events
        or state.unseen
    ):
        raise InputError("The input holds no nodes, workloads, pods or events, so there is nothing to explain.")
    state.needs(Node, Pod)
    workloads = state.by_stage(state.snapshot.workloads.values())

    def steps() -> Steps:
        hosts = {pod.spec.node_name for pod in state.snapshot.pods if pod.namespace == namespace and pod.active}
        yield from diagnoser.unfit_nodes(node for node in state.index.nodes if namespace is None or node.name in hosts)
        for workload in workloads:
            if namespace in (None, workload.ref.namespace):
                yield from diagnoser.workload(workload, asked=False)
        for history in state.histories.removed.get(None, ()):
            if namespace in (None, history.pod.namespace):
                yield from diagnoser.pod(history)

    return list(worst_first(finding for finding in _unique(diagnoser.resolve(steps())) if finding.severity != "info"))


def _unique(findings: Iterator[Diagnosis]) -> list[Diagnosis]:
    """Two chains may meet. The first finding is kept, at the greater severity."""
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
        affected, causes = {finding.subject for finding in faults}, by_cause(faults)
        return f"{count(len(affected), 'object')} affected, by {count(len(causes), 'cause')}."
    root = faults[0]
    return f"Root cause ({root.certainty}): {root.code.replace('-', ' ')}, for {root.subject}."
