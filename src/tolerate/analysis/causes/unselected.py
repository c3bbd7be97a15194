"""A DaemonSet whose selector leaves nodes out. That is a fault where it leaves them no network or Service routing."""

from functools import lru_cache

from tolerate.analysis.causes.case import Case, Steps
from tolerate.analysis.causes.duties import called, doing, duty_of
from tolerate.analysis.roles import POD_NETWORK, SERVICE_ROUTING
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy, Severity
from tolerate.model.labels import COMPUTE_TYPE, OS
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.selectors import Requirement
from tolerate.model.wording import count
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.nodeindex import EVERYWHERE, NodeSet, union

# Other nodes get their network from the platform, and not from a DaemonSet.
_ORDINARY = (
    Requirement(OS, "NotIn", ("windows",)),
    Requirement(COMPUTE_TYPE, "NotIn", ("fargate", "auto")),
    Requirement("type", "NotIn", ("virtual-kubelet",)),
)
_USUALLY_ROUTE = "cilium|anetd|kube-router|ovn"
_MAY_ROUTE = f"{_USUALLY_ROUTE}|calico|antrea"


def left_out(case: Case, workload: Workload, among: NodeSet = EVERYWHERE) -> Steps:
    return not_selected(case, workload, abandoned(case, workload) & among, "error")


@lru_cache(maxsize=256)
def abandoned(case: Case, workload: Workload) -> NodeSet:
    """The nodes that it does not select, and on which nothing else does its work."""
    duty = duty_of(case, workload)
    if duty not in (POD_NETWORK, SERVICE_ROUTING):
        return 0
    selected = {each: case.index.selected(daemon_spec(each)) for each in doing(case, duty)}
    # Of one DaemonSet for each architecture, say, the widest answers for all.
    if workload is not max(selected, key=lambda each: selected[each].bit_count(), default=None):
        return 0
    bare = case.index.labelled(_ORDINARY) & ~union(selected.values())
    # One that selects no node at all may be switched off on purpose, as platforms and eBPF set-ups do.
    dormant = not selected[workload]
    if duty is POD_NETWORK:
        return case.index.named(n.name for n in case.index.members(bare) if not dormant or _starts_no_pod(case, n))
    if dormant and not case.snapshot.saw(Pod):
        return 0
    routers = called(doing(case, POD_NETWORK), _MAY_ROUTE if dormant else _USUALLY_ROUTE)
    bare &= ~union(case.index.selected(daemon_spec(each)) for each in routers)
    return case.index.named(node.name for node in case.index.members(bare) if not _has_static_proxy(case, node))


def _starts_no_pod(case: Case, node: Node) -> bool:
    pods = (pod for pod in case.snapshot.pods_on.get(node.name, ()) if pod.active and not pod.spec.host_network)
    phases = {pod.status.phase for pod in pods}
    return "Running" not in phases and ("Pending" in phases or not node.ready)


def _has_static_proxy(case: Case, node: Node) -> bool:
    return any(pod.name.startswith("kube-proxy") and pod.mirror for pod in case.snapshot.pods_on.get(node.name, ()))


def not_selected(case: Case, workload: Workload, among: NodeSet, severity: Severity) -> Steps:
    spec = daemon_spec(workload)
    nodes = among & ~case.index.selected(spec)
    if not nodes:
        return
    wants = [f"{key}={value}" for key, value in spec.node_selector.items()]
    wants += [str(spec.node_affinity)] if spec.node_affinity else []
    message = f"Does not select {case.spell(nodes)}: it asks for nodes with {' and '.join(wants) or spec.node_name}."
    text = "If it should run there, label the nodes or widen its selector."
    if (duty := duty_of(case, workload)) and not nodes & ~abandoned(case, workload):
        loss = duty.loss.format(where=count(nodes.bit_count(), "node"))
        message += f" Nothing else does its work there, so {loss}."
        text = "Widen its selector or affinity, or label the nodes."
    node = case.first(nodes)
    unmet = {wish.key: None for wish in spec.wishes if not case.index.meeting(wish) & case.index.named([node.name])}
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
