"""`spread` on a real control plane, whose scheduler decides where the replicas land."""

import json
import os
import pty
import signal

import pytest

from tests.support.objects import HOSTNAME, ZONE, deployment, manifest, node, pod_affinity, statefulset

WEB, DNS = "Deployment/default/web", "Deployment/kube-system/coredns"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def preferred(labels, key=HOSTNAME):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": key}
    return {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}


def affinity(cluster, ref=WEB):
    return cluster.get(ref)["spec"]["template"]["spec"].get("affinity")


def hosts(cluster, ref=WEB):
    cluster.settle()
    return sorted(pod["spec"]["nodeName"] for pod in cluster.pods(ref))


def packed(cluster, workload, others="b"):
    """The workload starts while there is one node, and the others join afterwards."""
    cluster.create(node("a"), workload)
    cluster.create([node(name) for name in others])


@pytest.mark.parametrize(("strength", "nodes"), [(REQUIRED, 3), (PREFERRED, 2)])
def test_coredns_drawn_to_itself_ends_apart(cluster, tolerate, corpus, strength, nodes):
    service, coredns = corpus("coredns")
    own = coredns["spec"]["template"]["spec"]["affinity"]
    (slip,) = own.pop("podAntiAffinity")[PREFERRED]
    own["podAffinity"] = {strength: [slip if strength == PREFERRED else slip["podAffinityTerm"]]}
    first, *others = corpus.nodes()[:nodes]
    cluster.create(first, service, coredns)
    cluster.create(others)
    assert hosts(cluster, DNS) == ["gpu-1", "gpu-1"]

    result = tolerate("spread", "deploy/coredns", "-n", "kube-system", "--yes", "-o", "json")

    assert (result.code, result.json["findings"]) == (0, [])
    assert len(set(hosts(cluster, DNS))) == 2
    assert sorted(replica["node"] for replica in result.json["replicas"]) == hosts(cluster, DNS)
    selector = coredns["spec"]["selector"]["matchLabels"]
    assert affinity(cluster, DNS) == {"nodeAffinity": own["nodeAffinity"], "podAntiAffinity": preferred(selector)}


def test_a_stateful_sets_replicas_end_apart_and_the_plan_shows_the_evictions(cluster, tolerate):
    ref = "StatefulSet/default/web"
    packed(cluster, statefulset("web", 3, affinity=pod_affinity("web")), "bc")
    (change,) = tolerate("spread", ref, "--yes", "-o", "json").json["changes"]
    assert change["result"] == "patched" and "evicts up to 2 pods, one at a time" in change["reason"]
    assert hosts(cluster, ref) == ["a", "b", "c"]


def test_replicas_that_slow_old_pods_drove_together_are_moved_afterwards(cluster, tolerate):
    packed(cluster, deployment("web", 4, affinity=pod_affinity("web")), "bcd")
    old = cluster.uids(WEB)

    def rolled_out():
        pods = [pod for pod in cluster.pods(WEB) if "deletionTimestamp" not in pod["metadata"]]
        placed = {pod["metadata"]["uid"] for pod in pods if "nodeName" in pod["spec"]}
        return len(placed - old) == 4

    cluster.kubelet.hold_terminating = lambda pod: True
    with tolerate.start("spread", WEB, "--yes") as running:
        try:
            cluster.wait_until(rolled_out)
        finally:
            cluster.kubelet.hold_terminating = lambda pod: False
        assert running.wait(60) == 0
        assert "Moving web-" in running.stderr.read()
    assert hosts(cluster) == ["a", "b", "c", "d"]


def test_a_second_run_writes_nothing_and_undo_restores_the_affinity(cluster, tolerate):
    before = {"podAffinity": preferred({"app": "web"}), "podAntiAffinity": preferred({"app": "db"})}
    before["podAffinity"][PREFERRED] += preferred({"app": "cache"})[PREFERRED]
    packed(cluster, deployment("web", 2, affinity=before))

    assert "Replicas now: 1 on a and 1 on b." in tolerate("spread", WEB, "--yes").stdout
    apart = preferred({"app": "db"})[PREFERRED] + preferred({"app": "web"})[PREFERRED]
    assert affinity(cluster) == {"podAffinity": preferred({"app": "cache"}), "podAntiAffinity": {PREFERRED: apart}}
    cluster.forget_writes()
    assert tolerate("spread", WEB, "--yes", "-o", "json").json["summary"]["skipped"] == 1
    assert cluster.writes() == []

    assert tolerate("spread", WEB, "--undo", "--yes").code == 0
    assert affinity(cluster) == before
    assert "kubectl-tolerate/undo" not in cluster.get(WEB)["metadata"]["annotations"]


def test_zones_then_hosts_are_undone_together_and_the_owners_later_change_stays(cluster, tolerate):
    cluster.create([node(name, labels={ZONE: "east"}) for name in "ab"], deployment("web", 2))
    cluster.create(node("c", labels={ZONE: "west"}))
    report = tolerate("spread", WEB, "--across", ZONE, "--yes", "-o", "json").json
    assert sorted(replica["domain"] for replica in report["replicas"]) == ["east", "west"]
    assert tolerate("spread", WEB, "--yes").code == 0
    theirs = {"podAffinity": preferred({"app": "cache"})}
    cluster.patch(WEB, {"spec": {"template": {"spec": {"affinity": theirs}}}})
    cluster.settle()

    assert tolerate("spread", WEB, "--undo", "--yes").code == 0
    assert affinity(cluster) == theirs


def test_the_owners_next_apply_succeeds(cluster, tolerate):
    cluster.create(node("a"), node("b"))
    cluster.apply(deployment("web", 2, affinity={"podAntiAffinity": preferred({"app": "db"})}))
    cluster.settle()
    (change,) = tolerate("spread", WEB, "--yes", "-o", "json").json["changes"]
    assert (change["result"], change["lasts"]) == ("patched", False)

    theirs = {"podAntiAffinity": preferred({"app": "queue"})}
    cluster.apply(deployment("web", 2, affinity=theirs))
    assert affinity(cluster) == theirs


def test_with_the_anti_affinity_in_place_only_the_surplus_pod_moves(cluster, tolerate):
    packed(cluster, deployment("web", 2, affinity={"podAntiAffinity": preferred({"app": "web"})}))
    before = cluster.uids(WEB)
    (change,) = tolerate("spread", WEB, "--yes", "-o", "json").json["changes"]
    assert (change["result"], change["restarts"]) == ("patched", 1)
    assert hosts(cluster) == ["a", "b"]
    assert len(before & cluster.uids(WEB)) == 1
    assert [(w.resource, w.dry_run) for w in cluster.writes()] == [("pods", True), ("pods/eviction", False)]


def test_no_more_pods_are_evicted_than_the_plan_showed(cluster, tolerate):
    packed(cluster, deployment("web", 3, affinity={"podAntiAffinity": preferred({"app": "web"})}))
    keyboard, terminal = pty.openpty()
    with tolerate.start("spread", WEB, "-o", "json", stdin=terminal) as running:
        assert any("evicts 1 pod" in line for line in running.stderr)
        cluster.create(node("c"))
        os.write(keyboard, b"y\n")
        output, _ = running.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert "more evictions than the plan showed" in output
    assert [(w.resource, w.dry_run) for w in cluster.writes()] == [("pods", True), ("pods/eviction", False)]


def test_after_ctrl_c_no_further_pod_is_evicted(cluster, tolerate):
    packed(cluster, deployment("web", 3, affinity={"podAntiAffinity": preferred({"app": "web"})}), "bc")
    cluster.kubelet.hold_terminating = lambda pod: True
    with tolerate.start("spread", WEB, "--yes", "-o", "json") as running:
        assert any("Moving" in line for line in running.stderr)
        running.send_signal(signal.SIGINT)
        cluster.kubelet.hold_terminating = lambda pod: False
        output, _ = running.communicate(timeout=60)
    assert "interrupted" in json.loads(output)["findings"][0]["message"]
    assert [(w.resource, w.dry_run) for w in cluster.writes()] == [("pods", True), ("pods/eviction", False)]


def test_a_disruption_budget_stops_a_move(cluster, tolerate):
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}
    web = deployment("web", 2, affinity={"podAntiAffinity": preferred({"app": "web"})})
    packed(cluster, [web, manifest("policy/v1", "PodDisruptionBudget", "web", spec=spec)])
    before = cluster.uids(WEB)
    result = tolerate("spread", WEB, "--yes", "-o", "json")
    assert result.code == 1
    assert "disruption budget" in result.json["changes"][0]["reason"]
    assert cluster.uids(WEB) == before


def test_without_room_it_says_so_and_evicts_nothing(cluster, tolerate):
    cluster.create(node("a"), node("b", taints=["gpu:NoSchedule"]), deployment("web", 2))
    result = tolerate("spread", WEB, "--yes", "-o", "json")
    assert result.code == 0
    assert [(f["code"], f["remedy"]["action"]) for f in result.json["findings"]] == [
        ("replicas-still-together", "add-capacity")
    ]
    assert "pods/eviction" not in {write.resource for write in cluster.writes()}


def test_a_rollout_that_would_lose_pods_is_not_started(cluster, tolerate):
    cluster.create(node("a"), deployment("web", 2))
    cluster.taint(taint={"key": "gpu", "effect": "NoSchedule"})
    before = cluster.uids(WEB)
    (change,) = tolerate("spread", WEB, "--yes", "-o", "json").json["changes"]
    assert (change["result"], change["method"], change["restarts"]) == ("patched", "in-place", 0)
    cluster.settle()
    assert cluster.uids(WEB) == before
    assert affinity(cluster) == {"podAntiAffinity": preferred({"app": "web"})}


def test_a_name_in_another_namespace_is_pointed_out(cluster, tolerate):
    cluster.create(deployment("kube-system/coredns", 0))
    for arguments in (["spread", "deploy/coredns"], ["fix", "sunk", "--only", "deploy/coredns"]):
        result = tolerate(*arguments, "--yes")
        assert result.code == 2
        assert "not in default; did you mean kube-system?" in result.stderr
    assert cluster.writes() == []
