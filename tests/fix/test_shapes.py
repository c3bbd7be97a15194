"""Workloads and clusters in awkward states, and other writers at work."""

import pytest

from tests.support import objects as o
from tests.support import webhooks
from tests.support.changes import change
from tests.support.faults import serving
from tests.support.objects import LOCK_TOLERATION, daemonset, deployment, node, statefulset

pytestmark = pytest.mark.usefixtures("vouched")

CRITICAL = {"priority_class_name": "system-cluster-critical"}
W, AGENT, DB = "Deployment/default/w", "DaemonSet/default/agent", "StatefulSet/default/db"
LIST = "/spec/template/spec/tolerations"


@pytest.fixture
def hook(tmp_path):
    with serving(webhooks.Webhook(tmp_path)) as server:
        yield server


def admits(cluster, *arguments):
    return cluster.kubectl(*arguments, "--dry-run=server", check=False).code == 0


NEW_POD = ("run", "probe", "--image=app")


@pytest.mark.parametrize("screen", ["a denying webhook", "a dead webhook", "pod security"])
def test_no_rollout_where_admission_would_refuse_the_new_pods(cluster, fix, hook, closed_port, screen):
    cluster.create(node("a"), daemonset("agent"))
    hook.judge = webhooks.deny
    if screen == "pod security":
        cluster.kubectl("label", "namespace/default", "pod-security.kubernetes.io/enforce=restricted")
    else:
        cluster.create(hook.configuration(closed_port if "dead" in screen else None, resources=["pods"]))
    cluster.wait_until(lambda: not admits(cluster, *NEW_POD))
    pods = cluster.uids()
    done = change(fix("--restart", "--timeout=2"), AGENT)
    assert (done["result"], done["method"], done["restarts"]) == ("patched", "in-place", 0)
    cluster.taint()
    assert cluster.uids() == pods


def test_a_webhook_that_admits_them_is_no_reason_not_to_roll(cluster, fix, hook):
    claim = {"metadata": {"name": "data"}, "spec": o.pvc("data")["spec"] | {"storageClassName": ""}}
    main = o.container(volume_mounts=[{"name": "data", "mountPath": "/data"}])
    db = statefulset("db", 2, containers=[main], spec={"volumeClaimTemplates": [claim]}, **CRITICAL)
    cluster.create(
        node("a"), o.pv("disk"), o.pv("disk-2"), daemonset("agent"), db, hook.configuration(resources=["pods"])
    )
    cluster.wait_until(lambda: [pod["status"]["phase"] for pod in cluster.pods()] == ["Running"] * 3)
    cluster.settle()
    result = fix("--restart", "--no-wait")
    assert [change(result, ref)["method"] for ref in (AGENT, DB)] == ["rollout", "rollout"]
    assert [write.code for write in cluster.writes() if write.dry_run] == [201, 201]


def test_where_pods_may_not_be_patched_the_rollout_protects_them(cluster, fix):
    rights = o.rights("sam", (["get", "list"], ["*"]), (["patch"], ["deployments"]), (["create"], ["pods"]))
    cluster.create(node("a"), deployment("w", **CRITICAL), deployment("slow", **CRITICAL), rights)
    cluster.kubelet.hold = lambda pod: pod["metadata"]["labels"]["app"] == "slow"
    assert fix("--restart", "--as=sam", f"--only={W}").code == 0
    cluster.settle()
    assert [LOCK_TOLERATION in pod["spec"]["tolerations"] for pod in cluster.pods(W)] == [True]
    result = fix("--restart", "--as=sam", "--no-wait")
    assert (result.code, "old pods are not protected" in change(result, "Deployment/default/slow")["reason"]) == (
        1,
        True,
    )


def test_a_template_that_admission_strips_is_no_success(cluster, fix, hook):
    hook.judge = webhooks.patching([{"op": "add", "path": LIST, "value": []}])
    stripper = hook.configuration(resources=["daemonsets"], operations=["UPDATE"], mutating=True)
    cluster.create(node("a"), daemonset("agent"), stripper)
    cluster.wait_until(lambda: admits(cluster, "label", "ds/agent", "a=b") and hook.asked)
    result = fix("--no-wait")
    assert (result.code, "put back" in change(result, AGENT)["reason"]) == (1, True)


def test_an_owner_that_reverts_during_the_wait_is_no_success(cluster, tolerate):
    cluster.create(node("a"), deployment("w", **CRITICAL))
    cluster.kubelet.hold = lambda pod: True
    run = tolerate.start("fix", "sunk", "--yes", "--restart")
    next(line for line in run.stderr if "Waiting" in line)
    cluster.patch(W, [{"op": "remove", "path": LIST}])
    assert ("put its template back" in run.communicate()[0], run.returncode) == (True, 1)


def test_pods_that_the_old_replica_set_makes_during_the_wait_are_protected(cluster, tolerate):
    cluster.create(node("a"), deployment("w", **CRITICAL))
    (old,) = cluster.names("Pod")
    cluster.kubelet.hold = lambda pod: True
    run = tolerate.start("fix", "sunk", "--yes", "--restart")
    next(line for line in run.stderr if "Waiting" in line)
    cluster.delete(f"Pod/default/{old}")
    cluster.settle()
    run.terminate()
    run.communicate()
    assert [LOCK_TOLERATION in pod["spec"]["tolerations"] for pod in cluster.pods()] == [True, True]


@pytest.mark.parametrize(("cpu", "method"), [("10", "in-place"), ("1", "rollout")])
def test_a_surging_daemon_set_needs_room_for_two(cluster, fix, cpu, method):
    surge = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    cluster.create(node("a"), daemonset("agent", requests={"cpu": cpu}, spec=surge))
    result = fix("--restart", "--timeout=20")
    assert (result.code, change(result, AGENT)["method"]) == (0, method)


@pytest.mark.parametrize("strategy", [{"type": "RollingUpdate"}, {"rollingUpdate": {"partition": 1}}])
def test_a_stateful_set_keeps_its_pods_and_its_strategy(cluster, fix, strategy):
    cluster.create(node("a"), statefulset("db", 3, spec={"updateStrategy": strategy}, **CRITICAL))
    pods, before = cluster.uids(), cluster.get(DB)["spec"]["updateStrategy"]
    assert fix().code == 0
    cluster.taint()
    assert (cluster.uids(), cluster.get(DB)["spec"]["updateStrategy"]) == (pods, before)
    cluster.delete("Pod/default/db-0")
    cluster.settle()
    assert [pod["status"]["phase"] for pod in cluster.pods()] == ["Running"] * 3


def test_a_paused_deployment_keeps_its_pending_change_pending(cluster, fix):
    cluster.create(node("a"), deployment("w", 2, **CRITICAL))
    cluster.patch(W, {"spec": {"paused": True}})
    cluster.kubectl("set", "image", "deployment/w", "main=app:2")
    cluster.taint()
    assert fix().code == 0
    cluster.settle()
    states = [(pod["status"]["phase"], pod["spec"]["containers"][0]["image"]) for pod in cluster.pods()]
    assert states == [("Running", "app")] * 2


def test_three_runs_in_place_at_once_restart_nothing(cluster, tolerate):
    cluster.create(node("a"), node("b"), deployment("w", 3, **CRITICAL), daemonset("agent"))
    cluster.create(statefulset("db", 2, **CRITICAL))
    pods = cluster.uids()
    for verb, expected in (("fix", [LOCK_TOLERATION]), ("undo", None)):
        runs = [tolerate.start(verb, "sunk", "--yes") for _ in range(3)]
        reports = [run.communicate()[0] for run in runs]
        assert [run.returncode for run in runs] == [0, 0, 0], reports
        cluster.settle()
        assert (cluster.uids(), [cluster.tolerations(ref) for ref in (W, AGENT, DB)]) == (pods, [expected] * 3)


def test_in_place_ends_an_outage(cluster, fix):
    cluster.create(node("a"), deployment("w", 2, **CRITICAL), daemonset("agent"), statefulset("db", 3, **CRITICAL))
    cluster.taint()
    result = fix()
    assert result.code == 0, result.stdout
    cluster.settle()
    assert [pod["status"]["phase"] for pod in cluster.pods()] == ["Running"] * 6


def test_a_toleration_that_was_shadowed_since_is_moved_and_not_doubled(cluster, fix, tolerate):
    timed = o.toleration(":NoExecute", 300)
    cluster.create(node("a"), daemonset("agent"))
    fix()
    cluster.patch(AGENT, [{"op": "add", "path": f"{LIST}/0", "value": timed}])
    cluster.settle()
    assert (fix().code, cluster.tolerations(AGENT)) == (0, [LOCK_TOLERATION, timed])
    assert (tolerate("undo", "sunk", "--yes").code, cluster.tolerations(AGENT)) == (0, [timed])


def test_of_two_taints_one_can_be_undone(cluster, fix, tolerate):
    cluster.create(node("a"), daemonset("agent"))
    assert fix("gpu=true:NoExecute").code == 0
    cluster.taint(taint=o.taint("gpu=true:NoExecute"))
    assert [tolerate("undo", taint, "--yes").code for taint in ("gpu=true:NoExecute", "sunk")] == [1, 0]
    assert cluster.tolerations(AGENT) == [o.toleration("gpu=true:NoExecute")]


def test_undo_sees_another_taint_that_the_same_toleration_answers(cluster, tolerate):
    cluster.create(node("a"), daemonset("agent"))
    assert tolerate("fix", "gpu:NoExecute", "--yes").code == 0
    cluster.taint(taint=o.taint("gpu=a100:NoExecute"))
    result = tolerate("undo", "gpu:NoExecute", "--yes")
    assert (result.code, "would be evicted" in result.stdout) == (1, True)


def test_a_tenants_odd_objects_are_named_and_the_repair_goes_on(cluster, fix, tolerate):
    surge = {"strategy": {"rollingUpdate": {"maxSurge": "1000000000%"}}}
    deep = {"kubectl-tolerate/undo": '{"x":' + "[" * 5000}
    cluster.create(node("a"), daemonset("agent"), deployment("w", spec=surge, **CRITICAL))
    cluster.create(daemonset("tenant/deep", annotations=deep))
    result = fix()
    assert [gap.partition(":")[0] for gap in result.json["unseen"]] == [W]
    assert [change(result, ref)["result"] for ref in (AGENT, W)] == ["patched", "failed"]
    assert LOCK_TOLERATION in cluster.pods(W)[0]["spec"]["tolerations"]
    assert [tolerate(*command).code for command in (["check"], ["snapshot"], ["spread", W, "--yes"])] == [3, 3, 3]
