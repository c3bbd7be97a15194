"""Changing a template with no restart."""

from contextlib import suppress
from itertools import count

import pytest

from tests.support import objects as o
from tests.support.cluster import Cluster
from tolerate.analysis.impact.scenario import scenario_for
from tolerate.analysis.planning.fix import plan_fix
from tolerate.analysis.planning.steps import Choice
from tolerate.apply.plan import Applier
from tolerate.model.kinds import IMPACT_KINDS
from tolerate.model.taints import LOCK
from tolerate.sandbox import Sandbox
from tolerate.sandbox.binaries import OLDEST_VERSION
from tolerate.sources.cluster import read_cluster

CRITICAL = {"priority_class_name": "system-cluster-critical"}
WORKLOADS = {
    "Deployment/default/web": o.deployment("web", 2, **CRITICAL),
    "DaemonSet/default/agent": o.daemonset("agent"),
    "StatefulSet/default/db": o.statefulset("db", 2, **CRITICAL),
}


def without_tolerations(cluster, ref):
    spec = cluster.get(ref)["spec"]
    spec["template"]["spec"].pop("tolerations", None)
    return spec


def keeps_every_pod(cluster):
    cluster.create(o.node("a"), o.node("b"), WORKLOADS.values())
    pods, specs = cluster.uids(), {ref: without_tolerations(cluster, ref) for ref in WORKLOADS}
    result = cluster.tolerate("fix", "sunk", "--yes", "--in-place", "-o", "json")
    assert (result.code, result.json["summary"]["patched"]) == (0, 3)
    cluster.taint()
    assert cluster.uids() == pods
    assert {ref: without_tolerations(cluster, ref) for ref in WORKLOADS} == specs
    for ref in WORKLOADS:
        kind, _, name = ref.split("/")
        cluster.kubectl("rollout", "status", f"{kind}/{name}", "--timeout=10s")
        cluster.kubectl("set", "image", f"{kind}/{name}", "main=app:2")
    cluster.wait_until(lambda: not cluster.uids() & pods)


def test_every_pod_is_kept_on_the_newest_control_plane(cluster):
    keeps_every_pod(cluster)


def test_every_pod_is_kept_on_the_oldest_control_plane():
    with Sandbox(OLDEST_VERSION) as box:
        keeps_every_pod(Cluster(box))


def test_undo_in_place_after_a_rollout_does_not_wake_the_old_replica_set(cluster, tolerate):
    cluster.create(o.node("a"), WORKLOADS.values())
    assert tolerate("fix", "sunk", "--yes").code == 0
    cluster.settle()
    pods = cluster.uids()
    for verb, expected in (("undo", None), ("fix", [o.LOCK_TOLERATION])):
        assert tolerate(verb, "sunk", "--yes", "--in-place").code == 0
        cluster.settle()
        assert (cluster.uids(), [cluster.tolerations(ref) for ref in WORKLOADS]) == (pods, [expected] * 3)


def test_a_workload_in_mid_rollout_is_refused(cluster, tolerate):
    cluster.create(o.node("a"), WORKLOADS["Deployment/default/web"])
    cluster.kubelet.hold = lambda pod: True
    cluster.kubectl("set", "image", "deployment/web", "main=app:2")
    cluster.settle()
    result = tolerate("fix", "sunk", "--yes", "--in-place")
    assert (result.code, "mid-rollout" in result.stdout) == (1, True)
    assert cluster.tolerations("Deployment/default/web") is None


def test_a_failure_halfway_puts_the_template_back_and_lets_go(cluster, tolerate):
    ref = "Deployment/default/web"
    cluster.create(
        o.node("a"), WORKLOADS[ref], o.rights("sam", (["get", "list"], ["*"]), (["patch"], ["pods", "deployments"]))
    )
    pods, spec = cluster.uids(), cluster.get(ref)["spec"]
    result = tolerate("fix", "sunk", "--yes", "--in-place", "--as", "sam")
    cluster.settle()
    assert (result.code, "put back" in " ".join(result.stdout.split())) == (1, True)
    assert (cluster.uids(), cluster.get(ref)["spec"]) == (pods, spec)


class Killed(BaseException):
    """Like SIGKILL, it is caught by nothing."""


class DyingApi:
    def __init__(self, api, writes):
        self._api, self._left = api, iter(range(writes))
        self.get, self.list = api.get, api.list

    def patch(self, *arguments):
        if next(self._left, None) is None:
            raise Killed
        return self._api.patch(*arguments)


@pytest.mark.parametrize("ref", WORKLOADS)
def test_killed_before_any_write_the_next_run_finishes(cluster, tolerate, ref):
    held = 0
    for writes in count(1):
        cluster.create(o.node("a"), o.node("b"), WORKLOADS[ref])
        pods, spec = cluster.uids(), without_tolerations(cluster, ref)
        snapshot = read_cluster(cluster.api, IMPACT_KINDS)
        plan = plan_fix(snapshot, scenario_for(snapshot, [LOCK]), Choice(), in_place=True)
        with suppress(Killed):
            Applier(DyingApi(cluster.api, writes), plan).run(None)
            break
        if without_tolerations(cluster, ref) != spec:
            held += 1
            codes = [finding["code"] for finding in tolerate("check", "sunk", "-o", "json").json["findings"]]
            assert "change-unfinished" in codes
        assert tolerate("fix", "sunk", "--yes", "--in-place").code == 0
        cluster.taint()
        assert (cluster.uids(), without_tolerations(cluster, ref)) == (pods, spec)
        assert cluster.tolerations(ref) == [o.LOCK_TOLERATION]
        assert "tolerate" not in [entry["manager"] for entry in cluster.get(ref)["metadata"]["managedFields"]]
        cluster.wipe()
    assert held >= 2
