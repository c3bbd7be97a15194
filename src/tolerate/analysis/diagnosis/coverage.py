"""`coverage`: a matrix of DaemonSets by groups of alike nodes."""

from collections import Counter
from collections.abc import Iterator

from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.gaps import barriers, daemon_loop, gaps, lingering
from tolerate.analysis.causes.unselected import abandoned
from tolerate.analysis.impact.scenario import Scenario
from tolerate.model.controllers import DaemonSet
from tolerate.model.coverage import Cell, CoverageReport, Gap, NodeGroup, Origin, Pass, Row, State
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Finding, worst_first
from tolerate.model.kinds import Kinds
from tolerate.model.labels import POOL_LABELS
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import PREFER_NO_SCHEDULE, Toleration
from tolerate.model.wording import count
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.matching import evicted_after, first_match
from tolerate.rules.nodeindex import NodeSet, partition, union

COVERAGE_KINDS: Kinds = (Node, DaemonSet, Pod)


def coverage(snapshot: Snapshot, scenario: Scenario, namespace: str | None = None) -> CoverageReport:
    case = Case(snapshot, scenario)
    daemon_sets = [each for each in case.daemon_sets if namespace in (None, each.ref.namespace)]
    case.needs(Node, *([] if case.daemon_sets else [DaemonSet]))
    selected = {each: case.index.selected(daemon_spec(each)) for each in daemon_sets}
    barred = {each: barriers(case, each) for each in daemon_sets}
    staying = {each: lingering(case, each, barred[each]) for each in daemon_sets}
    parts = partition(case.index.all, [*case.index.taints.values(), *selected.values(), *staying.values()])
    groups = dict(zip(parts, _groups(case, parts), strict=True))
    matrix = [
        Row(
            str(each.ref),
            case.roles[each.ref].name,
            tuple(
                _cell(case, each, group.name, part & selected[each], staying[each]) for part, group in groups.items()
            ),
        )
        for each in daemon_sets
    ]
    found = [
        Gap(str(each.ref), tuple(case.index.names(union(taints.values()))), tuple(map(str, taints)))
        for each, taints in barred.items()
        if taints
    ]
    findings = worst_first(finding for each in daemon_sets for finding in daemon_findings(case, each))
    return CoverageReport(
        verdict=_verdict(case, daemon_sets, len(found)),
        scope=scenario.scope,
        groups=tuple(groups.values()),
        matrix=tuple(matrix),
        gaps=tuple(found),
        unseen=case.unseen,
        findings=findings,
        next_command=_next_command(scenario, findings, namespace),
    )


def daemon_findings(case: Case, workload: Workload) -> Iterator[Diagnosis]:
    for step in (*gaps(case, workload, asked=False), *daemon_loop(case, workload)):
        if isinstance(step, Diagnosis):
            yield step


def _groups(case: Case, parts: list[NodeSet]) -> Iterator[NodeGroup]:
    members = [case.index.members(part) for part in parts]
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


def _cell(case: Case, workload: Workload, group: str, nodes: NodeSet, staying: NodeSet) -> Cell:
    if not nodes:
        return Cell(group, "not-selected")
    tolerations = daemon_spec(workload).tolerations
    taints = tuple(taint for taint in case.first(nodes).scheduling_taints if taint.effect != PREFER_NO_SCHEDULE)
    used = {taint: first_match(tolerations, taint) for taint in taints}
    tolerated = tuple(Pass(str(t), str(match), _origin(workload, match)) for t, match in used.items() if match)
    untolerated = tuple(str(taint) for taint, match in used.items() if match is None)
    state: State
    if untolerated:
        state = "until-restart" if nodes & staying else "kept-off"
    else:
        state = "runs" if evicted_after(tolerations, taints) is None else "loops"
    return Cell(group, state, tolerated, untolerated)


def _origin(workload: Workload, toleration: Toleration) -> Origin:
    if toleration not in workload.template.spec.tolerations:
        return "controller"
    return "own" if toleration.key else "keyless"


def _verdict(case: Case, daemon_sets: list[Workload], with_gaps: int) -> str:
    if not case.index.nodes and case.unseen:
        return "No full answer: no nodes were read."
    opening = f"With {case.scenario.title} in place, taints" if case.scenario.scope else "Taints"
    verdict = (
        f"{opening} keep {with_gaps or 'none'} of {count(len(daemon_sets), 'DaemonSet')} off nodes that they select."
    )
    if bare := union(abandoned(case, each) for each in daemon_sets):
        verdict += f" Selectors leave {count(bare.bit_count(), 'node')} without a pod network or Service routing."
    return verdict


def _next_command(scenario: Scenario, findings: tuple[Finding, ...], namespace: str | None) -> str | None:
    faults = [finding for finding in findings if finding.severity != "info"]
    changed = [str(taint) for taint in scenario.taints]
    if any(line.startswith(tuple(changed)) for finding in faults for line in finding.evidence):
        return scenario.command("fix", *(("-n", namespace) if namespace else ()))
    return next(filter(None, (finding.remedy.command for finding in faults)), None)
