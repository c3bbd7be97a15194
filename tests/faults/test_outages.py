"""What else can go wrong around a change: a long outage, a closed terminal, a full disk, a policy that hangs."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from tests.support import faults as f
from tests.support import objects as o

WORKLOADS = {
    "Deployment/kube-system/coredns": o.cluster_dns(),
    "DaemonSet/kube-system/agent": o.daemonset("kube-system/agent"),
    "StatefulSet/kube-system/db": o.statefulset("kube-system/db", 2, priority_class_name="system-cluster-critical"),
}
FIX = ("fix", "sunk", "--yes", "-o", "json")


class Scene:
    def __init__(self, cluster):
        self._cluster = cluster
        cluster.create(o.node("a"), o.node("b"), WORKLOADS.values())
        self._pods, self._specs = cluster.uids(), self._specs_now()

    def _specs_now(self):
        return [self._cluster.get(ref)["spec"] | {"template": None} for ref in WORKLOADS]

    def assert_nothing_is_held(self):
        self._cluster.settle()
        assert (self._specs_now(), self._cluster.uids()) == (self._specs, self._pods)

    def assert_repaired(self):
        self._cluster.taint()
        self.assert_nothing_is_held()
        assert [self._cluster.tolerations(ref) for ref in WORKLOADS] == [[o.LOCK_TOLERATION]] * 3


@pytest.fixture
def scene(cluster):
    return Scene(cluster)


def holds(exchange):
    return exchange.writes and b"/spec/paused" in exchange.body


def test_a_minute_of_503s_that_starts_while_a_deployment_is_paused(proxy, scene):
    ends = []

    def outage(exchange):
        if not ends and holds(exchange):
            exchange.forward()
            ends.append(time.monotonic() + 60)
        (f.status(503) if ends and time.monotonic() < ends[0] else f.passing)(exchange)

    proxy.inject(outage)
    result = proxy.tolerate(*FIX)
    assert (result.code, result.json["summary"]["patched"], "Trying again" in result.stderr) == (0, 3, True)
    scene.assert_repaired()


def test_a_terminal_that_closes_leaves_nothing_held_and_the_report_in_a_file(proxy, scene, tmp_path):
    screen, terminal = os.openpty()

    def hang_up(exchange):
        reply = exchange.forward()
        os.close(screen)
        for _ in range(2):
            os.killpg(run.pid, signal.SIGHUP)
            time.sleep(0.1)
        exchange.answer(reply.status, reply.data)

    proxy.inject(hang_up, holds, turns={0})
    run = proxy.start(*FIX, stdin=terminal, stdout=terminal, stderr=terminal, env={"XDG_CACHE_HOME": tmp_path})
    assert run.wait(60) == 1
    os.close(terminal)
    scene.assert_nothing_is_held()
    (saved,) = (tmp_path / "tolerate").iterdir()
    assert [each["result"] for each in json.loads(saved.read_text())["changes"][:3]] == ["patched", "failed", "failed"]


@pytest.mark.parametrize(("full", "code"), [(["stdout"], 3), (["stderr"], 0), (["stdout", "stderr"], 3)], ids=str)
def test_a_full_disk_stops_no_change_and_loses_no_report(proxy, scene, tmp_path, full, code):
    with Path("/dev/full").open("w") as disk:
        run = proxy.start(*FIX, env={"XDG_CACHE_HOME": tmp_path}, **dict.fromkeys(full, disk))
        stdout, stderr = run.communicate(timeout=60)
    report = stdout or next((tmp_path / "tolerate").iterdir()).read_text()
    assert (run.returncode, json.loads(report)["summary"]["patched"]) == (code, 3)
    assert full != ["stdout"] or report in stderr
    scene.assert_repaired()


def test_a_full_disk_is_one_message_for_a_command_that_only_reads(proxy, scene):
    with Path("/dev/full").open("w") as disk:
        run = proxy.start("fix", "sunk", "--dry-run", stdout=disk)
        stderr = run.communicate(timeout=60)[1]
    assert (run.returncode, stderr) == (3, "Error: Cannot write stdout: No space left on device.\n")


def test_a_template_that_stalls_keeps_no_other_pod_unprotected(cluster, proxy, scene):
    cluster.create(o.daemonset("kube-system/cni", host_paths=["/opt/cni/bin"]))
    proxy.inject(f.stall, lambda exchange: exchange.writes and exchange.resource.endswith("/daemonsets/cni"))
    run = proxy.start(*FIX, "--request-timeout=0")
    cluster.wait_until(lambda: all(o.LOCK_TOLERATION in pod["spec"]["tolerations"] for pod in cluster.pods()), 8)
    run.kill()
    run.communicate()


def about_policies(exchange):
    return "admissionregistration" in exchange.resource and "webhook" not in exchange.resource


@pytest.mark.parametrize("fault", [f.stall, f.status(429, headers={"Retry-After": 30})], ids=["stalled", "throttled"])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_policy_never_delays_the_repair(policy_cluster, policy_proxy, fault, method):
    scene = Scene(policy_cluster)
    policy_proxy.inject(fault, lambda exchange: about_policies(exchange) and exchange.command == method)
    result = policy_proxy.tolerate(*FIX, "--request-timeout=0", "--timeout=1")
    assert (result.code, result.json["summary"]["patched"]) == (0, 3)
    assert [finding["code"] for finding in result.json["findings"]] == ["policy-not-installed"]
    scene.assert_repaired()


@pytest.mark.parametrize("fault", [f.status(503), f.status(403), f.page(502)], ids=["503", "403", "502"])
def test_undo_is_no_success_if_it_cannot_ask_for_the_policy(proxy, scene, fault):
    assert proxy.tolerate(*FIX).code == 0
    proxy.inject(fault, about_policies)
    result = proxy.tolerate("undo", *FIX[1:])
    assert (result.code, result.json["policies"][0]["result"]) == (1, "failed")


def test_webhooks_that_could_not_be_listed_are_not_taken_to_be_none(cluster, proxy, scene):
    proxy.inject(f.status(503), lambda exchange: "webhookconfigurations" in exchange.resource)
    result = proxy.tolerate(*FIX, "--restart")
    reasons = [each["reason"] for each in result.json["changes"][:3]]
    assert (result.code, ["webhookconfigurations could not be read" in each for each in reasons]) == (3, [True] * 3)
    scene.assert_repaired()
