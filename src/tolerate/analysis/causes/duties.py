"""Which workloads do a job that others wait for.

A role says so where the structure shows it. A dump may lack what shows it, such as a Service, so the
words in a workload's name and images count too. What is found that way is only ever inferred.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from tolerate.analysis import roles
from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.taint_kinds import NO_NETWORK, UNINITIALIZED, kind_of
from tolerate.analysis.namesakes import likeness, may_remove, names_of
from tolerate.analysis.roles import Role
from tolerate.model.taints import NOT_READY, Taint
from tolerate.model.workloads import Workload

_WORDS = {
    roles.POD_NETWORK: r"\b(cni|cilium|canal|aws-node(?!-))\b|flannel|calico-node|weave-net|kube-router|antrea",
    roles.SERVICE_ROUTING: r"kube-proxy",
    roles.NODE_DNS_CACHE: r"node-?local-?dns|dns-node-cache",
    roles.CLUSTER_DNS: r"\b(coredns|kube-dns)\b(?!-autoscaler)",
    roles.CSI_NODE: r"node-driver-registrar",
    roles.CSI_CONTROLLER: r"csi-controller|provisioner",
    roles.DEVICE_PLUGIN: r"device-plugin",
    roles.AUTOSCALER: r"karpenter|cluster-autoscaler",
}
_ON_EACH_NODE = (*roles.BASICS, roles.CSI_NODE, roles.DEVICE_PLUGIN)
_CLOUD_CONTROLLER = r"cloud-controller|cloud-provider|cloud-node-manager|\bccm\b|\bcpi\b"
_NETWORK_OPERATOR = r"(tigera|calico|cilium|network|cni)-operator"


def duty_of(case: Case, workload: Workload) -> Role | None:
    role = case.roles.get(workload.ref)
    if role in _WORDS:
        return role
    for duty, words in _WORDS.items():
        if workload.is_daemon_set == (duty in _ON_EACH_NODE) and re.search(words, names_of(workload)):
            return duty
    return role


@lru_cache(maxsize=32)
def doing(case: Case, duty: Role) -> list[Workload]:
    pool = case.daemon_sets if duty in _ON_EACH_NODE else case.snapshot.workloads.values()
    return [workload for workload in pool if workload.ref.kind != "Job" and duty_of(case, workload) is duty]


def called(workloads: Iterable[Workload], pattern: str) -> list[Workload]:
    return [workload for workload in workloads if re.search(pattern, names_of(workload))]


def serving(workloads: Iterable[Workload], name: str) -> list[Workload]:
    """Those that mention a driver, resource or taint key: in full, or else by its telling words."""
    texts = {workload: _mentions(workload) for workload in workloads}
    if exact := [workload for workload, text in texts.items() if name.lower() in text]:
        return exact
    scores = {workload: likeness(workload, name) for workload in texts}
    return [workload for workload, score in scores.items() if score and score == max(scores.values())]


@lru_cache(maxsize=64)
def removers(case: Case, taint: Taint) -> list[Workload]:
    """The workloads that must run before this taint leaves a new node."""
    everything = case.snapshot.workloads.values()
    if taint.key == UNINITIALIZED:
        return called(everything, _CLOUD_CONTROLLER)
    if taint.key in (NOT_READY, NO_NETWORK):
        if agents := doing(case, roles.POD_NETWORK):
            return agents + called(everything, _NETWORK_OPERATOR)
        # The network's DaemonSet may be yet to be made, by an operator that needs no network itself.
        operators = [w for w in called(everything, "operator") if w.template.spec.host_network]
        return called(everything, _NETWORK_OPERATOR) or operators
    if kind_of(case, taint) != "starting":
        return []
    agents = serving(case.daemon_sets, taint.key.partition("/")[0]) if ".csi." in taint.key else []
    agents = agents or serving(case.daemon_sets, taint.key)
    agents = agents or [w for w in case.daemon_sets if may_remove(w, taint)]
    if not agents and re.search("cni|cilium|network|csi|agent-not-ready", taint.key):
        agents = doing(case, roles.CSI_NODE if "csi" in taint.key else roles.POD_NETWORK)
    central = [w for w in called(everything, r"operator|istiod|karpenter") if not w.is_daemon_set]
    return agents + serving(central, taint.key) + (called(central, "istiod") if "istio" in taint.key else [])


def starts_nodes(case: Case, workload: Workload, taints: Iterable[Taint]) -> bool:
    """It must run on a node that is not ready yet, or that node never will be."""
    basic = workload.is_daemon_set and duty_of(case, workload) in (roles.POD_NETWORK, roles.SERVICE_ROUTING)
    return basic or any(workload in removers(case, taint) for taint in taints)


def _mentions(workload: Workload) -> str:
    spec = workload.template.spec
    paths = [volume.host_path.path for volume in spec.volumes if volume.host_path]
    return " ".join(paths + [word for each in spec.containers for word in each.command + each.args]).lower()
