"""DaemonSets that new pools will lack."""

from collections.abc import Iterator

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.remedies import tolerate_remedy
from tolerate.analysis.roles import BASICS, CSI_NODE, DEVICE_PLUGIN
from tolerate.model.findings import Finding, Remedy, Severity
from tolerate.model.labels import COMPUTE_TYPE, OS
from tolerate.model.nodes import Node
from tolerate.model.pods import PodSpec
from tolerate.model.selectors import Requirement
from tolerate.model.wording import some
from tolerate.rules.admission import daemon_spec
from tolerate.rules.instances import ACCELERATORS
from tolerate.rules.nodeindex import NodeIndex, NodeSet, union


def missing_daemons(forecast: Forecast) -> Iterator[Finding]:
    index = forecast.index
    daemons = [fate for fate in forecast.fates.values() if fate.workload.is_daemon_set and index.elastic]
    # Auto Mode brings its own network, DNS and storage.
    managed = union(index.of_pool(pool) for pool in forecast.scenario.pools if pool.auto_mode)
    today = NodeIndex(forecast.snapshot.nodes if daemons else ())
    for fate in daemons:
        spec = daemon_spec(fate.workload)
        if barred := fate.lost_nodes & index.elastic:
            taints = [taint for taint, nodes in index.untolerated(spec.tolerations).items() if nodes & barred]
            remedy = tolerate_remedy(str(fate.workload.ref), taints)
            idle = fate.role is DEVICE_PLUGIN and not any(map(_may_have_accelerators, index.members(barred)))
            severity: Severity = "warning" if idle else "error"
            yield _finding(forecast, fate, barred, severity, f"it does not tolerate {some(taints)}", remedy)
        unselected = _expected_on(forecast, today, fate) & ~index.selected(spec)
        if fate.role in (*BASICS, CSI_NODE):
            unselected &= ~managed
        if fate.role in BASICS:
            unselected &= ~union(map(index.open_to, _stand_ins(today, fate, daemons)))
        if unselected:
            # Where it follows some pools and not others, its selector may well be meant.
            follows = index.selected(spec) & index.elastic
            essential = fate.role in (*BASICS, CSI_NODE) or (fate.retired and not follows)
            text = "Widen its node selector or affinity, or give the pool the labels that it asks for."
            remedy = Remedy("change-selector", str(fate.workload.ref), text)
            cause = f"it selects only {_unmet(index, spec, unselected)}"
            yield _finding(forecast, fate, unselected, "error" if essential else "warning", cause, remedy)


def _may_have_accelerators(node: Node) -> bool:
    return any(resource.startswith(tuple(ACCELERATORS)) for resource in node.status.allocatable)


def _stand_ins(today: NodeIndex, fate: Fate, daemons: list[Fate]) -> Iterator[PodSpec]:
    """Those that do its work on other nodes. One that runs beside it, as Istio's or Multus does, builds on it."""
    serves = today.selected(daemon_spec(fate.workload))
    for other in daemons:
        if other.role is fate.role and not today.selected(spec := daemon_spec(other.workload)) & serves:
            yield spec


def _expected_on(forecast: Forecast, today: NodeIndex, fate: Fate) -> NodeSet:
    """The pool nodes that it should serve, to judge by the nodes that it serves today."""
    index, spec = forecast.index, daemon_spec(fate.workload)
    serves = today.selected(spec)
    systems = tuple(name for name, nodes in today.domains(OS).items() if nodes & serves)
    alike = Requirement(OS, "In", systems) if systems else Requirement(OS, "NotIn", ("windows",))
    candidates = today.labelled((alike, Requirement(COMPUTE_TYPE, "NotIn", ("fargate",))))
    everywhere = serves and not candidates & ~serves
    abandoned = serves & today.named(forecast.scenario.removed) and not index.selected(spec) & index.elastic
    # Plain manifests have no nodes to judge by.
    needed = fate.role in BASICS and (serves or not today.nodes)
    return index.elastic & index.meeting(alike) if everywhere or abandoned or needed else 0


def _unmet(index: NodeIndex, spec: PodSpec, nodes: NodeSet) -> str:
    return some([each for each in spec.wishes if nodes & ~index.meeting(each)]) or "certain nodes by name"


def _finding(forecast: Forecast, fate: Fate, nodes: NodeSet, severity: Severity, cause: str, remedy: Remedy) -> Finding:
    assert fate.role
    return Finding(
        code="daemonset-missing-from-pool",
        severity=severity,
        subject=str(fate.workload.ref),
        message=(
            f"It will be missing from {some(forecast.index.places(nodes))}: {cause}. "
            f"So {fate.role.loss.format(where='the new nodes')}."
        ),
        evidence=(f"not on {some(forecast.index.names(nodes), 2)}",),
        remedy=remedy,
    )
