"""The safety rules, against the real controllers."""

import json
import os

import pytest

from tests.support import objects as o
from tests.support.changes import change
from tests.support.objects import LOCK_TOLERATION, daemonset, deployment, node

pytestmark = pytest.mark.usefixtures("vouched")

CRITICAL = {"priority_class_name": "system-cluster-critical"}
W, AGENT = "Deployment/default/w", "DaemonSet/default/agent"
RECORD = "kubectl-tolerate/undo"


@pytest.fixture
def undo(tolerate):
    return lambda *more: tolerate("undo", "sunk", "--yes", "-o", "json", *more)


@pytest.mark.parametrize(
    "before",
    [None, [o.toleration("sunk.coreweave.com/lock:NoSchedule")], [o.toleration(":NoExecute", 300), LOCK_TOLERATION]],
    ids=["no list", "the wrong effect", "ours is there, but shadowed"],
)
def test_the_toleration_goes_first_and_nothing_else_changes(cluster, fix, undo, before):
    cluster.create(node("a"), deployment("w", tolerations=before, **CRITICAL))
    spec = cluster.get(W)["spec"]
    assert fix().code == 0
    patched = cluster.get(W)["spec"]
    assert patched["template"]["spec"].pop("tolerations") == [LOCK_TOLERATION, *(before or ())]
    assert patched["template"]["spec"] | ({"tolerations": before} if before else {}) == spec["template"]["spec"]
    assert undo().code == 0
    assert cluster.get(W)["spec"] == spec


def test_pods_come_before_the_template_and_the_network_before_the_rest(cluster, fix):
    cluster.create(
        node("a"), o.cluster_dns(replicas=1), daemonset("agent"), daemonset("z/cni", host_paths=["/opt/cni/bin"])
    )
    fix("--no-wait")
    order = list(dict.fromkeys((write.resource, write.name.split("-")[0]) for write in cluster.writes()))
    assert order[:2] == [("pods", "cni"), ("daemonsets", "cni")]
    assert order.index(("pods", "coredns")) < order.index(("deployments", "coredns")) < len(order) - 1
    assert order.index(("deployments", "coredns")) < order.index(("daemonsets", "agent"))
    assert set(order[2:]) == {(kind, "coredns") for kind in ("pods", "deployments", "replicasets")} | {
        ("pods", "agent"),
        ("daemonsets", "agent"),
    }
    assert all(write.body[0]["op"] == "test" for write in cluster.writes())


def test_a_paused_deployment_keeps_its_pods_and_makes_tolerant_ones(cluster, fix, undo):
    cluster.create(node("a"), deployment("w", 2, **CRITICAL))
    cluster.patch(W, {"spec": {"paused": True}})
    pods = cluster.uids(W)
    assert change(fix(), W)["restarts"] == 0
    cluster.taint()
    assert cluster.uids(W) == pods
    cluster.delete("Pod/default/" + cluster.names("Pod")[0])
    cluster.settle()
    assert [pod["status"]["phase"] for pod in cluster.pods(W)] == ["Running"] * 2
    cluster.untaint()
    assert undo().code == 0
    (replica_set,) = cluster.names("ReplicaSet")
    assert (cluster.tolerations(f"ReplicaSet/default/{replica_set}"), cluster.get(W)["spec"]["paused"]) == (None, True)


def test_on_delete_keeps_its_pods(cluster, fix):
    cluster.create(node("a"), node("b"), daemonset("agent", spec={"updateStrategy": {"type": "OnDelete"}}))
    pods = cluster.uids()
    assert change(fix(), AGENT)["restarts"] == 0
    cluster.taint()
    assert cluster.uids() == pods


def test_a_daemon_pod_behind_another_taint_is_not_rolled_away(cluster, fix, undo):
    cluster.create(node("a"), node("b"), daemonset("agent"))
    cluster.taint("b", taint=o.taint("other:NoSchedule"))
    pods = cluster.uids()
    done = change(fix("--restart"), AGENT)
    assert (done["result"], done["method"], done["restarts"]) == ("patched", "in-place", 0)
    assert "other:NoSchedule" in done["reason"]
    cluster.taint()
    assert cluster.uids() == pods
    cluster.untaint()
    assert undo("--restart").code == 0
    cluster.settle()
    assert (cluster.uids(), cluster.tolerations(AGENT)) == (pods, None)


@pytest.mark.parametrize(
    ("objects", "cordon"),
    [
        pytest.param([deployment("w", spec={"strategy": {"type": "Recreate"}}, **CRITICAL)], True, id="no place"),
        pytest.param([deployment("w", host_ports=[80], **CRITICAL)], False, id="no place for the surge pod"),
        pytest.param(
            [deployment("w", spec={"strategy": {"type": "Recreate"}}), o.service("w"), o.webhook("w")],
            False,
            id="a webhook would stop answering",
        ),
    ],
)
def test_a_harmful_rollout_is_not_started(cluster, fix, objects, cordon):
    cluster.create(node("a"), objects)
    cluster.patch("Node/a", {"spec": {"unschedulable": cordon}})
    pods = cluster.uids()
    assert change(fix("--restart"), W)["method"] == "in-place"
    cluster.taint()
    assert cluster.uids() == pods


def test_no_rollout_while_a_webhook_refuses_new_pods(cluster, fix):
    cluster.create(node("a"), daemonset("agent"))
    cluster.create(o.service("hook"), o.webhook("hook", resources=["pods"]))
    pods = cluster.uids()
    assert "hook.example.com" in change(fix("--restart"), AGENT)["reason"]
    cluster.taint()
    assert cluster.uids() == pods


def test_three_runs_at_once_leave_one_toleration(cluster, tolerate):
    cluster.create(node("a"), node("b"), deployment("w", 3, **CRITICAL), daemonset("agent"))
    runs = [tolerate.start("fix", "sunk", "--yes") for _ in range(3)]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0, 0]
    cluster.settle()
    assert cluster.tolerations(W) == cluster.tolerations(AGENT) == [LOCK_TOLERATION]
    assert {pod["spec"]["tolerations"].count(LOCK_TOLERATION) for pod in cluster.pods()} == {1}
    assert json.loads(cluster.get(W)["metadata"]["annotations"][RECORD]) == {
        "version": 1,
        "added": [{"toleration": LOCK_TOLERATION}],
    }


@pytest.mark.parametrize(("own", "lasts"), [(["own"], False), (None, True)], ids=["it sets the list", "it does not"])
def test_the_owners_next_apply_succeeds_and_does_as_foretold(cluster, fix, undo, own, lasts):
    cluster.create(node("a"))
    cluster.apply(deployment("w", tolerations=own, **CRITICAL), manager="helm")
    cluster.settle()
    done = change(fix(), W)
    assert (done["owner"], done["lasts"]) == ("Helm release", lasts)
    cluster.apply(deployment("w", image="app:2", tolerations=own, **CRITICAL), manager="helm")
    assert (LOCK_TOLERATION in cluster.tolerations(W)) == lasts
    cluster.settle()
    assert fix().code == undo().code == 0
    cluster.apply(deployment("w", tolerations=["new"], **CRITICAL), manager="helm")
    assert cluster.tolerations(W) == [o.toleration("new")]


def test_undo_keeps_what_others_added_since(cluster, fix, undo):
    cluster.create(node("a"), deployment("w", **CRITICAL))
    fix()
    cluster.patch(W, [{"op": "add", "path": "/spec/template/spec/tolerations/0", "value": o.toleration("theirs")}])
    cluster.settle()
    assert undo().code == 0
    assert cluster.tolerations(W) == [o.toleration("theirs")]


def test_undo_with_force_goes_ahead_under_the_taint(cluster, fix, undo):
    cluster.create(node("a"), daemonset("agent"))
    fix()
    cluster.taint()
    assert [undo().code, undo("--force").code] == [1, 0]
    cluster.settle()
    assert cluster.pods() == []


@pytest.mark.parametrize("text", ['{"version": 99}', "not json"])
def test_a_record_that_cannot_be_read_is_never_overwritten_and_the_pods_are_protected(cluster, fix, undo, text):
    cluster.create(node("a"), daemonset("agent", annotations={RECORD: text}))
    assert [change(run(), AGENT)["result"] for run in (fix, undo)] == ["failed", "failed"]
    assert [write.resource for write in cluster.writes()] == ["pods"]
    assert cluster.pods()[0]["spec"]["tolerations"][0] == LOCK_TOLERATION


def test_every_other_kind(cluster, fix):
    kinds = {"StatefulSet": o.statefulset, "ReplicaSet": o.replicaset, "Job": o.job, "CronJob": o.cronjob, "Pod": o.pod}
    cluster.create(node("a"), [build(kind.lower()) for kind, build in kinds.items()])
    result = fix(*(f"--only={kind.lower()}/{kind.lower()}" for kind in kinds))
    assert (result.code, result.json["summary"]["patched"]) == (0, 5)
    assert cluster.tolerations("CronJob/default/cronjob") == [LOCK_TOLERATION]
    cluster.settle()
    pods = cluster.uids()
    cluster.taint()
    assert (cluster.uids(), len(pods)) == (pods, 4)


def test_a_stuck_rollout_fails_and_the_old_pods_are_safe(cluster, fix):
    cluster.create(node("a"), deployment("w", **CRITICAL))
    pods = cluster.uids()
    cluster.kubelet.hold = lambda pod: True
    result = fix("--restart", "--timeout", "1")
    assert (result.code, "stuck" in change(result, W)["reason"]) == (1, True)
    cluster.taint()
    assert pods < cluster.uids()


def test_a_rollout_that_is_still_advancing_is_no_failure(cluster, fix):
    cluster.create([node(f"n{n}") for n in range(20)], daemonset("agent"))
    cluster.kubelet.delay = 0.3
    result = fix("--restart", "--timeout", "4")
    assert (result.code, "still rolling out" in change(result, AGENT)["reason"]) == (0, True)


@pytest.mark.parametrize(("flags", "code"), [(["--dry-run"], 0), ([], 2)], ids=["dry run", "no terminal"])
def test_nothing_is_written_without_consent(cluster, tolerate, flags, code):
    cluster.create(node("a"), daemonset("agent"))
    result = tolerate("fix", "sunk", *flags)
    assert (result.code, AGENT in result.stdout, cluster.writes()) == (code, True, [])


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"n\n", 1)])
def test_at_a_terminal_it_asks(cluster, tolerate, answer, code):
    cluster.create(node("a"), daemonset("agent"))
    keyboard, terminal = os.openpty()
    run = tolerate.start("fix", "sunk", stdin=terminal)
    os.write(keyboard, answer)
    assert "Apply this plan?" in run.communicate()[1]
    assert (run.returncode, bool(cluster.writes())) == (code, code == 0)
    os.close(keyboard)
    os.close(terminal)


def test_undo_on_idle_compute_nodes_warns_of_the_next_job(cluster, fix, undo):
    cluster.create(node("a", labels=o.COMPUTE), daemonset("agent"))
    fix("--node", "a")
    result = undo("--node", "a")
    assert (result.code, [finding["code"] for finding in result.json["findings"]]) == (0, ["undo-exposes-to-lock"])
