"""Changing a template with no restart, on the oldest and the newest control plane."""

import json
from contextlib import suppress
from itertools import count

import pytest

from tests.support import objects as o
from tests.support.cluster import Cluster
from tests.support.offline import LOCK
from tolerate.apply.plan import Applier, Options
from tolerate.kube.kinds import FIX_KINDS
from tolerate.plan.fix import plan_fix
from tolerate.plan.steps import Choice
from tolerate.plan.undo import plan_undo
from tolerate.sandbox import Sandbox
from tolerate.sandbox.binaries import OLDEST_VERSION
from tolerate.simulate.request import change_for
from tolerate.sources.cluster import read_cluster

CRITICAL = {"priority_class_name": "system-cluster-critical"}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
WORKLOADS = {
    "Deployment/kube-system/web": o.deployment("kube-system/web", 2, **CRITICAL),
    "DaemonSet/kube-system/agent": o.daemonset("kube-system/agent"),
    "StatefulSet/kube-system/db": o.statefulset("kube-system/db", 2, **CRITICAL),
}
HELD_BY_OWNER = {
    "DaemonSet/kube-system/driver": o.daemonset("kube-system/driver", spec=ON_DELETE),
    "StatefulSet/kube-system/manual": o.statefulset("kube-system/manual", 2, spec=ON_DELETE, **CRITICAL),
}
EVERY = WORKLOADS | HELD_BY_OWNER
RECORD = "kubectl-tolerate/undo"


@pytest.fixture(scope="module")
def _oldest():
    with Sandbox(OLDEST_VERSION) as box:
        yield Cluster(box)


@pytest.fixture(params=["newest", "oldest"])
def plane(request):
    cluster = request.getfixturevalue("_oldest" if request.param == "oldest" else "_plain_cluster")
    yield cluster
    cluster.wipe()


def without_tolerations(cluster, ref):
    spec = cluster.get(ref)["spec"]
    spec["template"]["spec"].pop("tolerations", None)
    return spec


def up_to_date(cluster, ref):
    status = cluster.get(ref)["status"]
    return status.get("updatedNumberScheduled", status.get("updatedReplicas", 0))


def set_image(cluster, ref):
    kind, namespace, name = ref.split("/")
    cluster.kubectl("set", "image", "-n", namespace, f"{kind}/{name}", "main=app:2")


def run(cluster, verb, *more):
    result = cluster.tolerate(verb, "sunk", "--yes", "-o", "json", *more)
    assert result.code == 0, result.stdout
    return result.json


def test_every_pod_is_kept_and_counts_as_up_to_date(plane):
    plane.create(o.node("a"), o.node("b"), EVERY.values())
    pods, specs = plane.uids(), {ref: without_tolerations(plane, ref) for ref in EVERY}
    for verb, expected in (("fix", [o.LOCK_TOLERATION]), ("undo", None), ("fix", [o.LOCK_TOLERATION])):
        report = run(plane, verb)
        done = [(each["method"], each["restarts"]) for each in report["changes"] if each["result"] == "patched"]
        assert (done, report["findings"]) == ([("in-place", 0)] * 5, [])
        plane.settle()
        assert [(plane.tolerations(ref), up_to_date(plane, ref)) for ref in EVERY] == [(expected, 2)] * 5
    plane.taint()
    assert plane.uids() == pods
    assert {ref: without_tolerations(plane, ref) for ref in EVERY} == specs
    for ref in WORKLOADS:
        kind, _, name = ref.split("/")
        old = plane.uids(ref)
        plane.kubectl("rollout", "status", "-n", "kube-system", f"{kind}/{name}", "--timeout=10s")
        set_image(plane, ref)
        plane.wait_until(lambda ref=ref, old=old: not plane.uids(ref) & old)


@pytest.mark.parametrize("pending", ["image", "toleration"])
def test_an_update_that_waits_under_on_delete_is_not_hidden(cluster, pending):
    cluster.create(o.node("a"), o.node("b"), HELD_BY_OWNER.values())
    for ref in HELD_BY_OWNER:
        if pending == "image":
            set_image(cluster, ref)
        else:
            cluster.patch(ref, {"spec": {"template": {"spec": {"tolerations": [o.toleration("theirs")]}}}})
    cluster.settle()
    for ref in HELD_BY_OWNER:
        cluster.delete("Pod/kube-system/" + cluster.pods(ref)[0]["metadata"]["name"])
    cluster.settle()
    pods = cluster.uids()
    run(cluster, "fix")
    cluster.taint()
    assert (cluster.uids(), [up_to_date(cluster, ref) for ref in HELD_BY_OWNER]) == (pods, [1, 1])


def test_undo_in_place_after_a_rollout_does_not_wake_the_old_replica_set(cluster):
    cluster.create(o.node("a"), WORKLOADS.values())
    first = cluster.uids()
    run(cluster, "fix", "--restart")
    cluster.settle()
    pods = cluster.uids()
    assert not pods & first
    for verb, expected in (("undo", None), ("fix", [o.LOCK_TOLERATION])):
        run(cluster, verb)
        cluster.settle()
        assert (cluster.uids(), [cluster.tolerations(ref) for ref in WORKLOADS]) == (pods, [expected] * 3)


def test_in_mid_rollout_every_pod_is_kept_and_the_rollout_goes_on(plane):
    plane.create(o.node("a"), o.node("b"), WORKLOADS.values())
    plane.kubelet.hold = lambda pod: True
    for ref in WORKLOADS:
        set_image(plane, ref)
    plane.settle()
    pods = plane.uids()
    new = {pod["metadata"]["uid"] for pod in plane.pods() if pod["spec"]["containers"][0]["image"] == "app:2"}
    assert (len(pods), len(new)) == (7, 3)
    assert run(plane, "fix")["summary"]["patched"] == 3
    plane.taint()
    assert plane.uids() == pods
    running = [each for each in plane.list("ReplicaSet") if each["spec"]["replicas"]]
    assert [each["spec"]["template"]["spec"]["tolerations"] for each in running] == [[o.LOCK_TOLERATION]] * 2
    plane.kubelet.reset()

    def states():
        return [(pod["status"]["phase"], pod["spec"]["containers"][0]["image"]) for pod in plane.pods()]

    plane.wait_until(lambda: states() == [("Running", "app:2")] * 6)
    assert new < plane.uids()


def test_a_restart_that_is_stuck_behind_a_dead_webhook_leaves_dns_protected(cluster):
    dns = "Deployment/kube-system/coredns"
    cluster.create(o.node("a"), o.node("b"), o.cluster_dns(spec={"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}))
    cluster.create(o.service("hook"), o.webhook("hook", resources=["pods"]))
    cluster.wait_until(lambda: cluster.kubectl("run", "x", "--image=app", "--dry-run=server", check=False).code)
    cluster.kubectl("rollout", "restart", "-n", "kube-system", "deployment/coredns")
    cluster.wait_until(lambda: len(cluster.uids(dns)) == 1)
    pods = cluster.uids(dns)
    run(cluster, "fix")
    cluster.taint()
    assert (cluster.uids(dns), len(cluster.names("ReplicaSet")), "paused" in cluster.get(dns)["spec"]) == (
        pods,
        2,
        False,
    )


def test_an_old_replica_set_is_protected_though_the_new_template_needs_nothing(cluster):
    ref = "Deployment/kube-system/web"
    cluster.create(o.node("a"), WORKLOADS[ref])
    cluster.kubelet.hold = lambda pod: pod["spec"]["containers"][0]["image"] == "app:2"
    upgrade = o.deployment("kube-system/web", 2, image="app:2", tolerations=[o.LOCK_TOLERATION], **CRITICAL)
    cluster.apply(upgrade, force=True)
    cluster.settle()
    assert [run(cluster, "fix")["summary"]["patched"] for _ in range(2)] == [1, 0]
    cluster.taint()
    cluster.delete("Pod/kube-system/" + cluster.names("Pod", fields="status.phase=Running")[0])
    cluster.settle()
    assert len(cluster.names("Pod", fields="status.phase=Running")) == 2


def test_a_recreate_deployment_whose_old_pod_is_stopping_gets_no_second_one(cluster):
    ref = "Deployment/kube-system/web"
    cluster.create(o.node("a"), o.deployment("kube-system/web", spec={"strategy": {"type": "Recreate"}}, **CRITICAL))
    cluster.kubelet.hold_terminating = lambda pod: True
    set_image(cluster, ref)
    cluster.settle()
    pods = cluster.uids()
    run(cluster, "fix", "--only", ref)
    cluster.settle()
    assert (cluster.uids(), cluster.tolerations(ref)) == (pods, [o.LOCK_TOLERATION])


def test_a_failure_halfway_puts_the_template_back_and_says_what_was_done(cluster):
    ref = "Deployment/kube-system/web"
    rights = o.rights("sam", (["get", "list"], ["*"]), (["patch"], ["pods", "deployments"]))
    cluster.create(o.node("a"), WORKLOADS[ref], rights)
    pods, spec = cluster.uids(), cluster.get(ref)["spec"]
    result = cluster.tolerate("fix", "sunk", "--yes", "--as", "sam", "-o", "json")
    cluster.settle()
    failed = result.json["changes"][0]
    assert (result.code, failed["result"], failed["podsPatched"]) == (1, "failed", 2)
    assert failed["reason"].endswith("its template was put back as it was; the toleration was added to 2 live pods")
    assert (cluster.uids(), cluster.get(ref)["spec"]) == (pods, spec)


def test_a_hold_left_by_the_first_release_is_finished(cluster):
    record = {"version": 1, "added": [{"toleration": o.LOCK_TOLERATION}], "frozen": {"field": "tolerations"}}
    holds = [{"paused": True}, ON_DELETE, {"updateStrategy": {"rollingUpdate": {"partition": 2}}}]
    cluster.create(o.node("a"), o.node("b"), WORKLOADS.values())
    pods, specs = cluster.uids(), {ref: without_tolerations(cluster, ref) for ref in WORKLOADS}
    for ref, hold in zip(WORKLOADS, holds, strict=True):
        spec = hold | {"template": {"spec": {"tolerations": [o.LOCK_TOLERATION]}}}
        cluster.patch(
            ref, {"metadata": {"annotations": {RECORD: json.dumps(record)}}, "spec": spec}, manager="tolerate"
        )
    cluster.settle()
    run(cluster, "fix")
    cluster.taint()
    assert (cluster.uids(), {ref: without_tolerations(cluster, ref) for ref in WORKLOADS}) == (pods, specs)


class Killed(BaseException):
    """Like SIGKILL, it is caught by nothing."""


class DyingApi:
    """Each workload's writes stop after the same number, so that one run tries that step of every kind."""

    def __init__(self, api, writes):
        self._api, self._left = api, {ref.split("/")[2]: iter(range(writes)) for ref in EVERY}
        self.get, self.list = api.get, api.list

    def patch(self, path, *arguments):
        if next(self._left[path.rpartition("/")[2].split("-")[0]], None) is None:
            raise Killed
        return self._api.patch(path, *arguments)


def killed_after(cluster, verb, writes):
    snapshot = read_cluster(cluster.api, FIX_KINDS)
    if verb == "fix":
        plan = plan_fix(snapshot, change_for(snapshot, [LOCK]), Choice())
    else:
        plan = plan_undo(snapshot, [LOCK], Choice())
    with suppress(Killed):
        Applier(DyingApi(cluster.api, writes), plan, Options()).run()
        return False
    return True


def test_killed_at_each_step_the_next_run_finishes(plane):
    held = {"fix": 0, "undo": 0}
    for writes in count(1):
        plane.create(o.node("a"), o.node("b"), EVERY.values())
        pods, specs = plane.uids(), {ref: without_tolerations(plane, ref) for ref in EVERY}
        kills = 0
        for verb, expected in (("fix", [o.LOCK_TOLERATION]), ("undo", None)):
            kills += killed_after(plane, verb, writes)
            if any(without_tolerations(plane, ref) != spec for ref, spec in specs.items()):
                held[verb] += 1
                findings = plane.tolerate("check", "sunk", "-o", "json").json["findings"]
                assert "change-unfinished" in [finding["code"] for finding in findings]
            run(plane, verb)
            if expected:
                plane.taint()
            plane.untaint()
            assert plane.uids() == pods
            for ref, spec in specs.items():
                assert (without_tolerations(plane, ref), plane.tolerations(ref)) == (spec, expected)
                assert up_to_date(plane, ref) == 2
                assert "tolerate" not in [entry["manager"] for entry in plane.get(ref)["metadata"]["managedFields"]]
        if not kills:
            break
        plane.wipe()
    assert held == {"fix": 3, "undo": 3}


def test_pods_from_before_a_strip_count_as_up_to_date_wherever_they_have_the_toleration(cluster):
    own, ref = o.toleration("own"), "DaemonSet/kube-system/driver"
    driver = o.daemonset("kube-system/driver", tolerations=[own, o.LOCK_TOLERATION], spec=ON_DELETE)
    cluster.create(o.node("a"), o.node("b"), driver)
    cluster.patch(ref, {"spec": {"template": {"spec": {"tolerations": [own]}}}})
    cluster.settle()
    run(cluster, "fix")
    cluster.settle()
    assert up_to_date(cluster, ref) == 2


def test_the_hold_does_not_rescale_a_deployment_in_mid_rollout(cluster):
    ref, strategy = "Deployment/kube-system/web", {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": "50%"}}
    cluster.create(
        o.node("a"), o.node("b"), o.deployment("kube-system/web", 4, spec={"strategy": strategy}, **CRITICAL)
    )
    cluster.kubelet.hold = lambda pod: pod["spec"]["containers"][0]["image"] == "app:2"
    set_image(cluster, ref)
    cluster.settle()
    before = (
        cluster.uids(),
        without_tolerations(cluster, ref),
        len(cluster.list("Event", fields="reason=SuccessfulCreate")),
    )
    run(cluster, "fix")
    cluster.settle()
    assert (
        cluster.uids(),
        without_tolerations(cluster, ref),
        len(cluster.list("Event", fields="reason=SuccessfulCreate")),
    ) == before
