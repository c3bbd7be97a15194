import time

from tests.support import objects as o
from tests.support.guards import events
from tolerate.guard.blame import LAG


def blamed(cluster):
    """By pod name: the node and the taint. Every message must have the form that `why` reads."""
    found = {}
    for event in events(cluster, "EvictedByTaint"):
        name, node, taint = event["involvedObject"]["name"], event["source"]["host"], event["message"].split()[1]
        assert event["message"].startswith(f"Taint {taint} on node {node} evicted this pod")
        assert event["source"]["component"] == "tolerate-guard"
        assert name not in found
        found[name] = node, taint
    return found


def test_two_guards_name_the_taint_behind_each_eviction_once(cluster, guard):
    cluster.create(
        [o.node(name) for name in ("a", "b", "c")],
        o.pod("tenant/at-once", node_name="a", termination_grace_period_seconds=0),
        o.pod("tenant/timed", node_name="b", tolerations=["slow:NoExecute", o.toleration("brief=x:NoExecute", 1)]),
        o.pod("tenant/stays", node_name="a", tolerations=[o.EVERYTHING]),
        o.daemonset("tenant/agent", node_selector={o.HOSTNAME: "c"}),
        o.daemonset("kube-system/agent", tolerations=[o.LOCK_TOLERATION, o.EVERYTHING]),
    )
    [agent] = cluster.pods("DaemonSet/tenant/agent")
    # Only the DaemonSet controller removes this one, since the pod itself is tolerant.
    cluster.patch(f"Pod/tenant/{agent['metadata']['name']}", [
        {"op": "add", "path": "/spec/tolerations/0", "value": o.LOCK_TOLERATION},
    ])  # fmt: skip
    guards = [guard("sunk"), guard("sunk")]
    cluster.taint("a", taint=o.taint("gone=soon:NoExecute"))
    cluster.untaint("a", taint=o.taint("gone=soon:NoExecute"))
    cluster.taint("b", taint=o.taint("slow:NoExecute"))
    cluster.taint("b", taint=o.taint("brief=x:NoExecute"))
    cluster.taint("c")
    cluster.patch("DaemonSet/kube-system/agent", [{"op": "remove", "path": "/spec/template/spec/tolerations"}])
    cluster.wait_until(lambda: cluster.tolerations("DaemonSet/kube-system/agent"))
    cluster.wait_until(lambda: {"at-once", "timed", agent["metadata"]["name"]} <= blamed(cluster).keys())
    cluster.wait_until(lambda: all(each.metric("evictions_total", key="brief") == 1 for each in guards))
    assert [each.stop() for each in guards] == [0, 0]

    found = blamed(cluster)
    assert found["at-once"] == ("a", "gone=soon:NoExecute")
    assert found["timed"] == ("b", "brief=x:NoExecute")
    assert found[agent["metadata"]["name"]] == ("c", "sunk.coreweave.com/lock=true:NoExecute")
    assert "stays" not in found
    assert cluster.tolerations("DaemonSet/kube-system/agent") == [o.LOCK_TOLERATION]
    assert len(events(cluster, "TaintAdded")) == 4
    assert [e["message"] for e in events(cluster, "TaintRemoved")] == [
        "Taint gone=soon:NoExecute was removed from node a."
    ]


def test_deletions_drains_and_rollouts_are_not_blamed_on_a_taint(cluster, guard):
    timed = [o.toleration("busy:NoExecute", 3600)]
    cluster.create(
        o.node("a", taints=["busy:NoExecute"]),
        o.node("b"),
        [o.pod(f"tenant/{name}", node_name="a", tolerations=timed) for name in ("deleted", "drained")],
        o.pod("tenant/slow-to-go", node_name="b"),
        o.deployment("tenant/web", 2, tolerations=timed, node_selector={o.HOSTNAME: "a"}),
        [o.daemonset(f"tenant/{n}", tolerations=timed, node_selector={o.HOSTNAME: "a"}) for n in ("rolls", "goes")],
    )
    started = guard("sunk")
    cluster.kubelet.hold_terminating = lambda pod: pod["metadata"]["name"] == "slow-to-go"
    for ref in ("Pod/tenant/deleted", "Pod/tenant/slow-to-go", "DaemonSet/tenant/goes"):
        cluster.delete(ref)
    for ref in ("Deployment/tenant/web", "DaemonSet/tenant/rolls"):
        cluster.patch(ref, {"spec": {"template": {"metadata": {"annotations": {"restart": "now"}}}}})
    cluster.settle()
    cluster.kubectl("drain", "a", "--force", "--ignore-daemonsets", "--skip-wait-for-delete-timeout=1")
    cluster.create(o.pod("tenant/control", node_name="b"))
    cluster.taint("b")
    cluster.wait_until(lambda: blamed(cluster))
    time.sleep(0.2)
    assert started.stop() == 0
    assert [*blamed(cluster)] == ["control"]


def test_a_taint_that_left_before_a_pod_came_is_not_blamed(cluster, guard):
    cluster.create(o.node("a", taints=[o.LOCK]), o.daemonset("tenant/agent"))
    started = guard("sunk")
    cluster.untaint()
    [pod] = cluster.pods("DaemonSet/tenant/agent")
    cluster.delete(f"Pod/tenant/{pod['metadata']['name']}")
    cluster.settle()
    assert started.stop() == 0
    assert blamed(cluster) == {}


def test_no_taint_is_blamed_for_what_it_came_too_late_to_do(cluster, guard):
    cluster.kubelet.hold_terminating = lambda pod: True
    first, second = o.taint("first:NoExecute"), o.taint("second:NoExecute")
    cluster.create(o.node("a"), o.node("reborn", taints=["old:NoExecute"]), o.pod("tenant/earlier", node_name="a"))
    cluster.taint("a", taint=first)
    cluster.wait_until(lambda: "deletionTimestamp" in cluster.get("Pod/tenant/earlier")["metadata"])
    cluster.untaint("a", taint=first)
    cluster.taint("a", taint=second)
    started = guard("sunk")
    cluster.delete("Node/reborn")
    cluster.create(o.node("reborn"))
    cluster.create(o.pod("tenant/later", node_name="reborn"))
    # No date can hold this grace period, and that must not stop the guard.
    cluster.create(o.pod("tenant/patient", node_name="reborn", termination_grace_period_seconds=2**62))
    time.sleep(LAG)
    cluster.taint("reborn", taint=second)
    cluster.wait_until(lambda: "later" in blamed(cluster))
    cluster.wait_until(lambda: "deletionTimestamp" in cluster.get("Pod/tenant/patient")["metadata"])
    assert started.stop() == 0
    assert blamed(cluster)["later"] == ("reborn", "second:NoExecute")
    assert "earlier" not in blamed(cluster)
