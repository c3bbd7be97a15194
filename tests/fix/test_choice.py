"""Which workloads get the toleration, and which toleration."""

import pytest

from tests.support import objects as o
from tests.support.objects import daemonset, deployment, node, with_pods
from tests.support.offline import snapshot_of
from tolerate.cluster.taints import toleration_for
from tolerate.kube.base import Ref
from tolerate.kube.taints import Toleration
from tolerate.plan.fix import plan_fix
from tolerate.plan.steps import Choice
from tolerate.platforms.locks import parse_taint
from tolerate.simulate.request import change_for

GPU = "gpu=yes:NoExecute"
HOT, COLD = node("hot", labels={"pool": "hot", **o.COMPUTE}, taints=[]), node("cold", labels={"pool": "cold"})
TIMED = [o.toleration(":NoExecute", 300)]
W = Ref("Deployment", "default", "w")


def system(*nodes, name="w", **fields):
    return with_pods(deployment(name, priority_class_name="system-cluster-critical", **fields), *nodes)


def results(taint, *objects, **choice):
    snapshot = snapshot_of(*objects, o.vouching("default"))
    scenario = change_for(snapshot, [parse_taint(taint)], names=["hot"] if snapshot.nodes else [])
    return {step.change.ref: step.change for step in plan_fix(snapshot, scenario, Choice(**choice)).steps}


CASES = {
    "it tolerates everything": ("sunk", system("hot", tolerations=[o.EVERYTHING]), False),
    "lock: any DaemonSet": ("sunk", with_pods(daemonset("w", node_selector={"pool": "cold"}), "cold"), True),
    "lock: one of the nine": ("sunk", with_pods(deployment("kube-system/coredns"), "cold"), True),
    "lock: on a compute node": ("sunk", system("hot"), True),
    "lock: elsewhere": ("sunk", system("cold"), False),
    "lock: elsewhere, with a timer": ("sunk", system("cold", tolerations=TIMED), True),
    "lock: an application": ("sunk", with_pods(deployment("w"), "hot"), False),
    "a DaemonSet on a reached node": (GPU, with_pods(daemonset("w"), "hot", "cold"), True),
    "a DaemonSet elsewhere": (GPU, with_pods(daemonset("w", node_selector={"pool": "cold"}), "cold"), False),
    "a DaemonSet for a pool at zero": (GPU, [daemonset("w", node_selector={"pool": "none"})], True),
    "it can move": (GPU, system("hot"), False),
    "it can move, with a timer": (GPU, system("hot", tolerations=TIMED), False),
    "it cannot move": (GPU, system("hot", node_selector={"pool": "hot"}), True),
    "it cannot move, with a timer": (GPU, system("hot", node_selector={"pool": "hot"}, tolerations=TIMED), True),
    "it could not restart": ("gpu:NoSchedule", system("hot", node_selector={"pool": "hot"}), True),
    "a preference bars nothing": ("gpu:PreferNoSchedule", with_pods(daemonset("w"), "hot"), False),
    "a start-up taint, DaemonSet": ("x.io/agent-not-ready:NoExecute", with_pods(daemonset("w"), "hot"), True),
    "the same, Deployment": ("x.io/agent-not-ready:NoExecute", system("hot", node_selector={"pool": "hot"}), False),
}  # fmt: skip


@pytest.mark.parametrize(("taint", "objects", "planned"), CASES.values(), ids=CASES)
def test_who_is_changed(taint, objects, planned):
    changes = results(taint, HOT, COLD, objects).values()
    assert sum(change.result == "planned" for change in changes) == planned


def test_without_nodes_every_system_workload_is_changed():
    assert list(results(GPU, system(), deployment("app"))) == [str(W)]


def test_absent_ones_of_the_nine_are_listed():
    changes = results("sunk", HOT, daemonset("kube-system/aws-node"))
    assert sum(change.reason == "not found" for change in changes.values()) == 8


def test_only_and_exclude():
    objects = [HOT, with_pods(deployment("w"), "hot"), system("hot", name="other")]
    assert [(ref, c.result) for ref, c in results(GPU, objects, only=[W]).items()] == [(str(W), "planned")]
    assert results(GPU, objects, exclude=[W._replace(name="other")])["Deployment/default/other"].result == "skipped"


def test_a_lifecycle_taint_is_refused_even_by_name():
    change = results("node.kubernetes.io/unreachable:NoExecute", HOT, system("hot"), only=[W])[str(W)]
    assert (change.result, change.reason.split(":")[0]) == ("failed", "refused")


@pytest.mark.parametrize(
    ("taint", "expected"),
    [
        ("sunk", Toleration("sunk.coreweave.com/lock", "Exists", "", "NoExecute")),
        ("sunk.coreweave.com/lock=true:NoExecute", Toleration("sunk.coreweave.com/lock", "Exists", "", "NoExecute")),
        ("gpu=yes:NoSchedule", Toleration("gpu", "Equal", "yes", "NoSchedule")),
        ("gpu:NoSchedule", Toleration("gpu", "Exists", "", "NoSchedule")),
    ],
)
def test_the_toleration_is_as_narrow_as_the_taint(taint, expected):
    assert toleration_for(parse_taint(taint)) == expected
