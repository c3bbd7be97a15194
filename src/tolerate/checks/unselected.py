"""A DaemonSet whose selector leaves nodes out. That is a fault where it leaves them no network or Service routing."""

from functools import lru_cache

from tolerate.cluster.state import ClusterState
from tolerate.kube.labels import OS
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import Requirement
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Provides
from tolerate.platforms.eks import COMPUTE_TYPE
from tolerate.platforms.roles import POD_NETWORK, SERVICE_ROUTING
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy, Severity
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeSet, union
from tolerate.simulate.simulation import Simulation

# Other nodes get their network from the platform, and not from a DaemonSet.
_ORDINARY = (
    Requirement(OS, "NotIn", ("windows",)),
    Requirement(COMPUTE_TYPE, "NotIn", ("fargate", "auto")),
    Requirement("type", "NotIn", ("virtual-kubelet",)),
)


def left_out(state: Simulation, workload: Workload, among: NodeSet = EVERYWHERE) -> Steps:
    return not_selected(state, workload, abandoned(state, workload) & among, "error")


@lru_cache(maxsize=256)
def abandoned(state: ClusterState, workload: Workload) -> NodeSet:
    """The nodes that it does not select, and on which nothing else does its work."""
    role = state.roles.get(workload.ref)
    if role not in (POD_NETWORK, SERVICE_ROUTING):
        return 0
    selected = {each: state.index.selected(daemon_spec(each)) for each in state.agents.with_role(role)}
    # Of one DaemonSet for each architecture, say, the widest answers for all.
    if workload is not max(selected, key=lambda each: selected[each].bit_count(), default=None):
        return 0
    bare = state.index.labelled(_ORDINARY) & ~union(selected.values())
    # One that selects no node at all may be switched off on purpose, as platforms and eBPF set-ups do.
    dormant = not selected[workload]
    if role is POD_NETWORK:
        return state.index.named(n.name for n in state.index.members(bare) if not dormant or _starts_no_pod(state, n))
    if dormant and not state.snapshot.saw(Pod):
        return 0
    routers = state.agents.providing(
        Provides.SERVICE_ROUTING, *([Provides.OPTIONAL_SERVICE_ROUTING] if dormant else [])
    )
    bare &= ~union(state.index.selected(daemon_spec(each)) for each in routers)
    return state.index.named(node.name for node in state.index.members(bare) if not _has_static_proxy(state, node))


def _starts_no_pod(state: ClusterState, node: Node) -> bool:
    pods = (pod for pod in state.snapshot.pods_on.get(node.name, ()) if pod.active and not pod.spec.host_network)
    phases = {pod.status.phase for pod in pods}
    return "Running" not in phases and ("Pending" in phases or not node.ready)


def _has_static_proxy(state: ClusterState, node: Node) -> bool:
    return any(pod.name.startswith("kube-proxy") and pod.mirror for pod in state.snapshot.pods_on.get(node.name, ()))


def not_selected(state: Simulation, workload: Workload, among: NodeSet, severity: Severity) -> Steps:
    spec = daemon_spec(workload)
    nodes = among & ~state.index.selected(spec)
    if not nodes:
        return
    wants = [f"{key}={value}" for key, value in spec.node_selector.items()]
    wants += [str(spec.node_affinity)] if spec.node_affinity else []
    message = f"Does not select {state.spell(nodes)}: it asks for nodes with {' and '.join(wants) or spec.node_name}."
    text = "If it should run there, label the nodes or widen its selector."
    if (role := state.roles.get(workload.ref)) and not nodes & ~abandoned(state, workload):
        loss = role.loss.format(where=count(nodes.bit_count(), "node"))
        message += f" Nothing else does its work there, so {loss}."
        text = "Widen its selector or affinity, or label the nodes."
    node = state.first(nodes)
    unmet = {
        requirement.key: None
        for requirement in spec.node_requirements
        if not state.index.meeting(requirement) & state.index.named([node.name])
    }
    yield Diagnosis(
        code="daemonset-not-selected",
        severity=severity,
        subject=str(workload.ref),
        message=message,
        evidence=tuple(
            f"{node.name} has {key}={node.labels[key]}" if key in node.labels else f"{node.name} has no label {key}"
            for key in unmet
        ),
        remedy=Remedy("label-nodes", str(workload.ref), f"{text} No toleration does that."),
    )
