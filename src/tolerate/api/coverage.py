"""`coverage`: a matrix of DaemonSets by groups of alike nodes."""

from collections import Counter
from collections.abc import Iterator

from tolerate.api.next_command import next_command
from tolerate.checks.daemonsets import abandoned, daemon_findings
from tolerate.cluster.state import ClusterState
from tolerate.kube.controllers import DaemonSet
from tolerate.kube.kinds import Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import NO_SCHEDULE, PREFER_NO_SCHEDULE, Toleration
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import POOL_LABELS
from tolerate.results.coverage import Cell, CoverageReport, Gap, NodeGroup, Origin, Pass, Row, State
from tolerate.results.findings import worst_first
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import evicted_after, first_match
from tolerate.scheduler.nodeindex import NodeSet, partition, union
from tolerate.simulate.change import NodeChange
from tolerate.simulate.simulation import Simulation, simulate

COVERAGE_KINDS: Kinds = (Node, DaemonSet, Pod)


def coverage(snapshot: Snapshot, change: NodeChange, namespace: str | None = None) -> CoverageReport:
    state = simulate(ClusterState(snapshot), change)
    daemon_sets = [each for each in state.daemon_sets if namespace in (None, each.ref.namespace)]
    state.needs(Node, *([] if state.daemon_sets else [DaemonSet]))
    selected = {each: state.selected(each) for each in daemon_sets}
    barred = {each: state.barriers(each) for each in daemon_sets}
    # Only the pods show where one that predates a NoSchedule taint still runs.
    state.needs(*([Pod] if any(t.effect == NO_SCHEDULE for each in barred.values() for t in each) else []))
    staying = {each: state.lingering(each, barred[each]) for each in daemon_sets}
    parts = partition(state.index.all, [*state.index.taints.values(), *selected.values(), *staying.values()])
    groups = dict(zip(parts, _groups(state, parts), strict=True))
    matrix = [
        Row(
            str(each.ref),
            state.roles[each.ref].name,
            tuple(
                _cell(state, each, group.name, part & selected[each], staying[each]) for part, group in groups.items()
            ),
        )
        for each in daemon_sets
    ]
    found = [
        Gap(str(each.ref), tuple(state.index.names(union(taints.values()))), tuple(map(str, taints)))
        for each, taints in barred.items()
        if taints
    ]
    findings = worst_first(finding for each in daemon_sets for finding in daemon_findings(state, each))
    asked_about = [each for each in findings if set(each.remedy.taints) & set(change.taints)]
    return CoverageReport(
        verdict=_verdict(state, daemon_sets, len(found)),
        scope=change.scope,
        groups=tuple(groups.values()),
        matrix=tuple(matrix),
        gaps=tuple(found),
        unseen=state.unseen,
        findings=findings,
        next_command=next_command(state, asked_about, namespace) or next_command(state, findings, namespace),
    )


def _groups(state: Simulation, parts: list[NodeSet]) -> Iterator[NodeGroup]:
    members = [state.index.members(part) for part in parts]
    pools = [_pool_of(nodes) for nodes in members]
    uses = Counter(pools)
    for nodes, pool in zip(members, pools, strict=True):
        name = pool if pool and uses[pool] == 1 else nodes[0].name
        yield NodeGroup(name, tuple(node.name for node in nodes), tuple(map(str, nodes[0].scheduling_taints)))


def _pool_of(nodes: list[Node]) -> str | None:
    for key in POOL_LABELS:
        values = {node.labels.get(key) for node in nodes}
        if len(values) == 1 and (value := values.pop()):
            return value
    return None


def _cell(state: Simulation, workload: Workload, group: str, nodes: NodeSet, staying: NodeSet) -> Cell:
    if not nodes:
        return Cell(group, "not-selected")
    tolerations = daemon_spec(workload).tolerations
    taints = tuple(taint for taint in state.first(nodes).scheduling_taints if taint.effect != PREFER_NO_SCHEDULE)
    used = {taint: first_match(tolerations, taint) for taint in taints}
    tolerated = tuple(Pass(str(t), str(match), _origin(workload, match)) for t, match in used.items() if match)
    untolerated = tuple(str(taint) for taint, match in used.items() if match is None)
    result: State
    if untolerated:
        result = "until-restart" if nodes & staying else "kept-off"
    else:
        result = "runs" if evicted_after(tolerations, taints) is None else "loops"
    return Cell(group, result, tolerated, untolerated)


def _origin(workload: Workload, toleration: Toleration) -> Origin:
    if toleration not in workload.template.spec.tolerations:
        return "controller"
    return "own" if toleration.key else "keyless"


def _verdict(state: Simulation, daemon_sets: list[Workload], with_gaps: int) -> str:
    if not state.index.nodes and state.unseen:
        return "No full answer: no nodes were read."
    opening = f"With {state.change.title} in place, taints" if state.change.scope else "Taints"
    verdict = (
        f"{opening} keep {with_gaps or 'none'} of {count(len(daemon_sets), 'DaemonSet')} off nodes that they select."
    )
    if bare := union(abandoned(state, each) for each in daemon_sets):
        verdict += f" Selectors leave {count(bare.bit_count(), 'node')} without a pod network or Service routing."
    return verdict
