"""DaemonSets that new pools will lack."""

from collections.abc import Iterator

from tolerate.checks.impact_remedies import tolerate_remedy
from tolerate.checks.registry import On, check
from tolerate.cluster.taints import has_accelerators
from tolerate.kube.labels import OS
from tolerate.kube.pods import PodSpec
from tolerate.kube.selectors import Requirement
from tolerate.kube.wording import some
from tolerate.platforms.eks import COMPUTE_TYPE
from tolerate.platforms.roles import BASICS, CSI_NODE, DEVICE_PLUGIN
from tolerate.results.findings import Finding, Remedy, Severity
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation


@check("daemonset-missing-from-pool", on=On.POOLS, rank=14)
def missing_daemons(after: Simulation) -> Iterator[Finding]:
    index = after.index
    daemons = [impact for impact in after.impacts.values() if impact.workload.is_daemon_set and index.elastic]
    # Auto Mode brings its own network, DNS and storage.
    managed = union(index.of_pool(pool.ref) for pool in after.change.pools if pool.auto_mode)
    today = NodeIndex(after.before.snapshot.nodes if daemons else ())
    for impact in (each for each in daemons if after.is_reported(each.workload.ref)):
        spec = daemon_spec(impact.workload)
        if barred := impact.lost_nodes & index.elastic:
            taints = [taint for taint, nodes in index.untolerated(spec.tolerations).items() if nodes & barred]
            remedy = tolerate_remedy(str(impact.workload.ref), taints)
            idle = impact.role is DEVICE_PLUGIN and not any(
                has_accelerators(node.status.allocatable) for node in index.members(barred)
            )
            severity: Severity = "warning" if idle else "error"
            yield _finding(after, impact, barred, severity, f"it does not tolerate {some(taints)}", remedy)
        unselected = _expected_on(after, today, impact) & ~index.selected(spec)
        if impact.role in (*BASICS, CSI_NODE):
            unselected &= ~managed
        if impact.role in BASICS:
            unselected &= ~union(map(index.open_to, _stand_ins(today, impact, daemons)))
        if unselected:
            # Where it follows some pools and not others, its selector may well be meant.
            follows = index.selected(spec) & index.elastic
            essential = impact.role in (*BASICS, CSI_NODE) or (impact.retired and not follows)
            text = "Widen its node selector or affinity, or give the pool the labels that it asks for."
            remedy = Remedy("change-selector", str(impact.workload.ref), text)
            cause = f"it selects only {_unmet(index, spec, unselected)}"
            yield _finding(after, impact, unselected, "error" if essential else "warning", cause, remedy)


def _stand_ins(today: NodeIndex, impact: WorkloadImpact, daemons: list[WorkloadImpact]) -> Iterator[PodSpec]:
    """Those that do its work on other nodes. One that runs beside it, as Istio's or Multus does, builds on it."""
    serves = today.selected(daemon_spec(impact.workload))
    for other in daemons:
        if other.role is impact.role and not today.selected(spec := daemon_spec(other.workload)) & serves:
            yield spec


def _expected_on(after: Simulation, today: NodeIndex, impact: WorkloadImpact) -> NodeSet:
    """The pool nodes that it should serve, to judge by the nodes that it serves today."""
    index, spec = after.index, daemon_spec(impact.workload)
    serves = today.selected(spec)
    systems = tuple(name for name, nodes in today.domains(OS).items() if nodes & serves)
    alike = Requirement(OS, "In", systems) if systems else Requirement(OS, "NotIn", ("windows",))
    candidates = today.labelled((alike, Requirement(COMPUTE_TYPE, "NotIn", ("fargate",))))
    everywhere = serves and not candidates & ~serves
    abandoned = serves & today.named(after.change.removed) and not index.selected(spec) & index.elastic
    # Plain manifests have no nodes to judge by.
    needed = impact.role in BASICS and (serves or not today.nodes)
    return index.elastic & index.meeting(alike) if everywhere or abandoned or needed else 0


def _unmet(index: NodeIndex, spec: PodSpec, nodes: NodeSet) -> str:
    return some([each for each in spec.node_requirements if nodes & ~index.meeting(each)]) or "certain nodes by name"


def _finding(
    after: Simulation, impact: WorkloadImpact, nodes: NodeSet, severity: Severity, cause: str, remedy: Remedy
) -> Finding:
    assert impact.role
    return Finding(
        code="daemonset-missing-from-pool",
        severity=severity,
        subject=str(impact.workload.ref),
        message=(
            f"It will be missing from {some(after.index.places(nodes))}: {cause}. "
            f"So {impact.role.loss.format(where='the new nodes')}."
        ),
        evidence=(f"not on {some(after.index.names(nodes), 2)}",),
        remedy=remedy,
    )
