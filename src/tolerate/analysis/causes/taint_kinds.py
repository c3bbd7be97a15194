"""What a taint says about its node. That decides whether tolerating it can be right."""

import re
from functools import lru_cache
from typing import Literal

from tolerate.analysis.causes.case import Case
from tolerate.analysis.tolerations import is_start_up, is_transient
from tolerate.model.karpenter import NodePool
from tolerate.model.labels import COMPUTE_TYPE
from tolerate.model.nodes import Node
from tolerate.model.taints import NOT_READY, UNREACHABLE, Taint

# dead, starting, draining and pressure pass; control-plane, system, foreign and dedicated are there to stay.
Kind = Literal["dead", "starting", "draining", "pressure", "control-plane", "system", "foreign", "dedicated"]

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
NO_NETWORK = "node.kubernetes.io/network-unavailable"

_DEAD = (NOT_READY, UNREACHABLE, "node.kubernetes.io/out-of-service", "node.cloudprovider.kubernetes.io/shutdown")
_STARTING = re.compile(r"not-?ready|start-?up|uninitiali[sz]ed|initiali[sz]ing|unregistered|^readiness\.k8s\.io/", re.I)
_DRAINING = re.compile(r"impending-node-termination|kured|node\.cluster\.x-k8s\.io/outdated|^kubevirt\.io/drain")
_TROUBLE = re.compile(r"maintenance|quarantine|decommission|unhealthy|node-problem|faulty|repair|draining", re.I)
_CONTROL_PLANE = re.compile(r"node-role\.kubernetes\.io/(master|control-?plane|etcd)")
_FOREIGN = re.compile(r"(.+/)?(os|arch)|virtual-kubelet\.io/provider")


@lru_cache(maxsize=16384)
def kind_of(case: Case, taint: Taint) -> Kind:
    key = taint.key
    if key in _DEAD:
        return "dead"
    if key == NO_NETWORK or is_start_up(taint) or _STARTING.search(key) or key in _start_up_keys(case):
        return "starting"
    if is_transient(taint) or _DRAINING.search(key):
        return "pressure" if key.endswith("-pressure") else "draining"
    if _CONTROL_PLANE.fullmatch(key):
        return "control-plane"
    if _FOREIGN.fullmatch(key) or (key, taint.value) == (COMPUTE_TYPE, "fargate"):
        return "foreign"
    return "system" if key == "CriticalAddonsOnly" else "dedicated"


def passes(case: Case, taint: Taint) -> bool:
    """It reports a state of the node, which is to be put right rather than tolerated."""
    return kind_of(case, taint) in ("dead", "starting", "draining", "pressure")


def marks_trouble(taint: Taint) -> bool:
    """By its words, someone set it to keep pods off a node that is out of order, and not to reserve that node."""
    return bool(_TROUBLE.search(f"{taint.key}={taint.value}"))


def is_fargate(node: Node) -> bool:
    return node.labels.get(COMPUTE_TYPE) == "fargate"


def _start_up_keys(case: Case) -> set[str]:
    return {taint.key for pool in case.snapshot.all(NodePool) for taint in pool.spec.template.spec.startup_taints}
