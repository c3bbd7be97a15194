"""What `why` and `coverage` print, and what they say of input that cannot answer."""

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.stories import dead_node, event, node, node_pool, pending, running

ZONES = [
    node("x-1"),
    node("y-1", labels={"zone": "y"}),
    node("gpu-1", "gpu=true:NoExecute"),
    node("old-1", unschedulable=True),
]
AGENTS = [
    running(o.daemonset("kube-system/proxy", tolerations=[""]), "x-1", "y-1", "gpu-1", "old-1"),
    running(o.daemonset("logs/shipper", tolerations=["gpu:NoSchedule"]), "x-1", "y-1", "old-1"),
    running(o.daemonset("gpu/meter", tolerations=["gpu"], node_selector={o.HOSTNAME: "gpu-1"}), "gpu-1"),
    o.daemonset("disks/mounter", tolerations=[o.toleration(":NoExecute", 300), ":NoSchedule"]),
]


def test_coverage_text(dump, snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = ask("coverage", "zone=y:NoSchedule", "-l", "zone=y", "-f", dump(ZONES, AGENTS).name)
    assert result.code == 1
    assert result.stdout == snapshot


def test_coverage_of_a_pool_that_is_yet_to_come(dump):
    pool = dump(node_pool("batch", taints=["work=batch:NoSchedule"]), name="pool.json")
    cluster = dump(node("w"), running(o.daemonset("agent"), "w"))
    [gap] = ask("coverage", "--add", pool, "-f", cluster, "-o", "json").json["gaps"]
    assert (gap["ref"], gap["taints"]) == ("DaemonSet/default/agent", ["work=batch:NoSchedule"])


def test_why_text(dump, snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    objects = [
        node("gpu-1", "gpu=true:NoSchedule"),
        o.daemonset("gpu/advertiser", host_paths=["/device-plugins"]),
        pending(o.job("ml/train", requests={"nvidia.com/gpu": 1}, tolerations=["gpu"])),
    ]
    assert ask("why", "job/train", "-n", "ml", "-f", dump(objects).name).stdout == snapshot


def test_without_a_subject_alike_nodes_and_pods_are_told_once(why):
    answer = why(None, [dead_node(f"n{n}") for n in range(30)], running(o.deployment("cart", 40), *[None] * 40))
    assert answer.codes == ["node-down", "pending-on-unfit-nodes"]
    assert answer.lacks(["29 other nodes", "39 other pods"]) == []


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        ("Deployment/shop/crat", "did you mean Deployment/shop/cart?"),
        ("deploy/cart", "did you mean shop?"),
        ("Pod/shop/gone-x2x4q", "add `kubectl get events -A -o json`"),
        ("Node/w", "add `kubectl get nodes -A -o json`"),
        ("Service/shop/cart", "takes a pod, a workload or a node"),
    ],
)
def test_a_subject_that_is_not_there(dump, subject, message):
    result = ask("why", subject, "-f", dump(pending(o.deployment("shop/cart"))))
    assert (result.code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("subject", "objects", "kind"),
    [
        ("Pod/default/a", [o.pod("a")], "nodes"),
        ("Pod/default/a", [o.pod("a", node_name="w")], "nodes"),
        ("Pod/default/a", [o.pod("a", node_name="w"), node("other")], "nodes"),
        ("Pod/default/a", [o.pod("a", claims=["data"]), node("w")], "persistentvolumeclaims"),
        ("Deployment/default/a", [o.deployment("a"), node("w")], "pods"),
        ("DaemonSet/default/a", [o.daemonset("a")], "nodes"),
        ("Pod/default/a", [event("Pod/default/a", "TaintManagerEviction", "Marking for deletion", host="w")], "nodes"),
    ],
)
def test_a_dump_that_lacks_what_the_answer_needs(why, subject, objects, kind):
    answer = why(subject, objects)
    assert answer.code == 3
    assert any(f"kubectl get {kind}" in line for line in answer.report["unseen"])
    assert "nothing-wrong" not in answer.codes


def test_coverage_without_nodes_is_no_answer(dump):
    assert ask("coverage", "-f", dump(o.daemonset("a"))).code == 3


def test_coverage_owns_up_to_a_node_that_the_network_does_not_select(dump):
    network = o.daemonset("cni", host_paths=["/opt/cni/bin"], node_selector={"zone": "y"})
    result = ask("coverage", "-f", dump(ZONES[:2], running(network, "y-1")))
    assert result.code == 1
    assert "Selectors leave 1 node" in result.stdout
    assert result.stdout.endswith("Next: follow the first remedy.\n")
