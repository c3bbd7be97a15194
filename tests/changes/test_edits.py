"""`--add` names a pool that the cluster has."""

import pytest

from tests.support import objects as o
from tests.support.checked import w
from tests.support.migration import karpenter, node_pool
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE

LABELS = {"eks.amazonaws.com/nodegroup": "g", INSTANCE_TYPE: "m5.large", "team": "a"}
GROUP = [o.node("g1", labels=LABELS), o.node("g2", labels=LABELS), o.node("other")]
ON_TEAM = {"node_selector": {"team": "a"}}


def group(**fields):
    return {"nodegroup": {"nodegroupName": "g", "instanceTypes": ["m5.large"], "labels": {"team": "a"}} | fields}


ONE_LARGER = group(instanceTypes=["m5.xlarge"], scalingConfig={"desiredSize": 1})
EDITS = {
    "nothing changes": (group(), w("g1", **ON_TEAM), "unaffected"),
    "a taint that evicts": (group(taints=[{"key": "t", "effect": "NO_EXECUTE"}]), w("g1", **ON_TEAM), "down"),
    "one that does not": (group(taints=[{"key": "t", "effect": "NO_SCHEDULE"}]), w("g1", **ON_TEAM), "fragile"),
    "a label changes": (group(labels={"team": "b"}), w("g1", **ON_TEAM), "fragile"),
    "a label goes": (group(labels={}), w("g1", **ON_TEAM), "fragile"),
    "a DaemonSet's label goes": (group(labels={}), w("g1", "g2", kind=o.daemonset, **ON_TEAM), "down"),
    "a new type replaces the nodes": (
        ONE_LARGER, w("g1", "g2", cpu=3, **ON_TEAM), "degraded",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("edit", "objects", "outcome"), EDITS.values(), ids=EDITS)
def test_a_node_group(check, edit, objects, outcome):
    assert check("", GROUP, objects, add=edit)["w"]["outcome"] == outcome


def test_a_node_group_that_shrinks_is_not_safe(check):
    answer = check("", GROUP, w("g1", "other"), add=group(scalingConfig={"desiredSize": 1, "maxSize": 3}))
    assert (answer.code, "desiredSize of 1" in answer.unseen[0]) == (3, True)


AMD = (ARCH, "In", "amd64")
MEMBERS = [
    o.node(name, labels={"karpenter.sh/nodepool": "p", INSTANCE_TYPE: kind})
    for name, kind in (("m", "m5.large"), ("c", "c5.large"))
]
FIXED = [o.node("fixed", taints=["CriticalAddonsOnly:NoSchedule"]), o.with_pods(karpenter(tolerations=[""]), "fixed")]
NOW = node_pool("p", AMD)
DRIFTS = {
    "a limit drifts no node": (NOW | {"spec": NOW["spec"] | {"limits": {"cpu": 99}}}, [], "unaffected"),
    "a requirement drifts those that fail it": (node_pool("p", AMD, (INSTANCE_TYPE, "In", "m5.large")), ["c"], "moves"),
    "a label drifts all": (node_pool("p", AMD, labels={"team": "a"}), ["m", "c"], "moves"),
    "and so does a taint": (node_pool("p", AMD, taints=["t:NoSchedule"]), ["m", "c"], "down"),
}


@pytest.mark.parametrize("present", [[NOW], []], ids=["with the old NodePool", "by its nodes alone"])
@pytest.mark.parametrize(("edit", "drifted", "outcome"), DRIFTS.values(), ids=DRIFTS)
def test_a_node_pool(check, present, edit, drifted, outcome):
    entry = check("", MEMBERS, FIXED, present, w("m", "c"), add=edit)["w"]
    assert ([eviction["node"] for eviction in entry["evictions"]], entry["outcome"]) == (drifted, outcome)
