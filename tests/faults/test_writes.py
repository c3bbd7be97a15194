"""Faults and signals at each write of `fix` and `undo`. Nothing is lost or doubled, and the report is true."""

import json
import os
import signal
from itertools import count

import pytest

from tests.support import faults as f
from tests.support import objects as o

pytestmark = pytest.mark.usefixtures("vouched")

CRITICAL = {"priority_class_name": "system-cluster-critical"}
WORKLOADS = {
    "Deployment": o.deployment("w", **CRITICAL),
    "DaemonSet": o.daemonset("w"),
    "StatefulSet": o.statefulset("w", **CRITICAL),
}
ROUTES = [("Deployment", "rollout"), ("DaemonSet", "rollout"), *((kind, "in-place") for kind in WORKLOADS)]
# Every route meets every mishap with FAULTS=all, which takes some minutes.
EXHAUSTIVE = os.environ.get("FAULTS") == "all"


def writes(exchange):
    return exchange.writes


class Trial:
    """One workload, taken through `fix` and `undo` again and again."""

    def __init__(self, cluster, proxy, kind, method):
        self.cluster, self.proxy, self.ref = cluster, proxy, f"{kind}/default/w"
        self.in_place = method == "in-place"
        cluster.create(o.node("a"), WORKLOADS[kind])
        self.spec = cluster.get(self.ref)["spec"]

    def command(self, verb):
        return [verb, "sunk", "--yes", "-o", "json", "--in-place" if self.in_place else "--restart"]

    def result(self, stdout):
        return next(change for change in json.loads(stdout)["changes"] if change["ref"] == self.ref)

    def at_each_write(self, mishap):
        """`mishap(verb, turn)` runs the command, and says whether it claimed to be done."""
        hits = {"fix": 0, "undo": 0}
        for turn in count():
            for verb in hits:
                pods = self.cluster.uids()
                claimed = mishap(self, verb, turn)
                hits[verb] += bool(self.proxy.injected)
                self.proxy.heal()
                self.proxy.assert_nothing_left()
                if not claimed:
                    assert self.proxy.tolerate(*self.command(verb)).code == 0
                self.assert_whole(verb, pods)
            if max(hits.values()) <= turn:
                break
            if self.in_place:
                # Live pods keep a toleration for ever, and new ones need that write again.
                self.cluster.delete("Pod/default/" + self.cluster.names("Pod")[0])
                self.cluster.settle()
        print(f"Mishaps: {sum(hits.values())}")
        assert hits["fix"] >= 3
        assert hits["undo"] >= (3 if self.in_place else 1)

    def assert_whole(self, verb, pods):
        self.cluster.settle()
        now = self.cluster.get(self.ref)
        ours = [o.LOCK_TOLERATION] if verb == "fix" else None
        assert now["spec"]["template"]["spec"].pop("tolerations", None) == ours
        assert now["spec"] == self.spec
        record = json.loads(now["metadata"].get("annotations", {}).get("kubectl-tolerate/undo", "null"))
        assert record == (ours and {"version": 1, "added": [{"toleration": o.LOCK_TOLERATION}]})
        assert "tolerate" not in [entry["manager"] for entry in now["metadata"]["managedFields"]]
        if ours:
            assert [pod["spec"]["tolerations"].count(o.LOCK_TOLERATION) for pod in self.cluster.pods()] == [1]
        if self.in_place:
            assert self.cluster.uids() == pods


def ridden_out(fault):
    def mishap(trial, verb, turn):
        trial.proxy.inject(fault, writes, turns={turn})
        result = trial.proxy.tolerate(*trial.command(verb))
        assert (result.code, trial.result(result.stdout)["result"]) == (0, "patched"), result.stdout
        return True

    return mishap


def owned_up_to(fault):
    def mishap(trial, verb, turn):
        trial.proxy.inject(fault, writes, turns={turn})
        result = trial.proxy.tolerate(*trial.command(verb), "--request-timeout=2")
        change = trial.result(result.stdout)
        assert (result.code, change["result"]) in [(0, "patched"), (1, "failed")]
        assert result.code == 0 or "run this again" in change["reason"] or "put back" in change["reason"]
        return result.code == 0

    return mishap


def signalled(number):
    """The signal goes to the whole process group, as a terminal's does, just as the write lands."""

    def mishap(trial, verb, turn):
        def fault(exchange):
            reply = exchange.forward()
            os.killpg(run.pid, number)
            exchange.answer(reply.status, reply.data)

        trial.proxy.inject(fault, writes, turns={turn})
        run = trial.proxy.start(*trial.command(verb))
        stdout, stderr = run.communicate(timeout=60)
        assert "Traceback" not in stderr
        if number == signal.SIGKILL and trial.proxy.injected:
            assert run.returncode == -number
            return False
        assert (run.returncode, trial.result(stdout)["result"]) == (0, "patched"), stdout
        return True

    return mishap


MISHAPS = {
    "429": ridden_out(f.status(429, headers={"Retry-After": 0})),
    "503": ridden_out(f.status(503)),
    "cut": ridden_out(f.cut),
    "reply lost": ridden_out(f.after_landing(f.cut)),
    "504 after landing": ridden_out(f.after_landing(f.status(504))),
    "stall": owned_up_to(f.stall),
    "stall after landing": owned_up_to(f.after_landing(f.stall)),
    "Ctrl-C": signalled(signal.SIGINT),
    "SIGTERM": signalled(signal.SIGTERM),
    "SIGHUP": signalled(signal.SIGHUP),
    "SIGKILL": signalled(signal.SIGKILL),
}
USUAL = [
    ("Deployment", "rollout", "reply lost"),
    ("Deployment", "rollout", "SIGKILL"),
    ("Deployment", "rollout", "Ctrl-C"),
    ("Deployment", "in-place", "SIGKILL"),
    ("DaemonSet", "in-place", "SIGHUP"),
]
EVERY = [(*route, mishap) for route in ROUTES for mishap in MISHAPS]


@pytest.mark.parametrize(("kind", "method", "mishap"), EVERY if EXHAUSTIVE else USUAL)
def test_a_mishap_at_each_write(cluster, proxy, kind, method, mishap):
    Trial(cluster, proxy, kind, method).at_each_write(MISHAPS[mishap])


@pytest.mark.parametrize(
    ("method", "mishap", "turn"),
    [("rollout", "SIGTERM", 0), ("rollout", "429", 1), ("in-place", "stall after landing", 1)],
)
def test_a_mishap_at_one_write(cluster, proxy, method, mishap, turn):
    trial = Trial(cluster, proxy, "Deployment", method)
    pods = cluster.uids()
    assert (MISHAPS[mishap](trial, "fix", turn), proxy.injected) == (True, 1)
    trial.assert_whole("fix", pods)


def template_writes(exchange):
    return exchange.writes and "/daemonsets/" in exchange.resource


def test_a_lost_reply_counts_as_patched_with_no_managed_fields_to_show_it(cluster, proxy):
    trial = Trial(cluster, proxy, "DaemonSet", "rollout")
    cluster.patch(trial.ref, {"metadata": {"managedFields": [{}]}})
    proxy.inject(f.after_landing(f.cut), template_writes, turns={0})
    assert trial.result(proxy.tolerate(*trial.command("fix")).stdout)["result"] == "patched"


@pytest.mark.parametrize("turn", range(3))
def test_a_template_write_that_is_never_answered_is_seen_through(cluster, proxy, turn):
    trial = Trial(cluster, proxy, "DaemonSet", "in-place")
    pods = cluster.uids()
    proxy.inject(f.after_landing(f.stall), template_writes, turns={turn})
    assert (proxy.tolerate(*trial.command("fix"), "--request-timeout=1").code, proxy.injected) == (0, 1)
    trial.assert_whole("fix", pods)


@pytest.mark.parametrize(
    ("fault", "where", "turn", "words"),
    [
        (f.after_landing(f.stall), writes, 0, "the last write may have landed, so run this again"),
        (f.status(403), template_writes, 0, "; the toleration was added to 1 live pod"),
        (f.status(403), template_writes, 2, "finish; the toleration was added to 1 live pod; its template is changed"),
    ],
)
def test_a_failure_says_what_it_leaves_behind(cluster, proxy, fault, where, turn, words):
    trial = Trial(cluster, proxy, "DaemonSet", "in-place")
    proxy.inject(fault, where, turns={turn})
    result = proxy.tolerate(*trial.command("fix"), "--request-timeout=1")
    assert (result.code, trial.result(result.stdout)["reason"].endswith(words)) == (1, True), result.stdout


def test_a_cluster_that_stops_answering_is_not_asked_for_every_pod(cluster, proxy):
    cluster.create(o.node("a"), o.deployment("w", 40, **CRITICAL))
    proxy.inject(f.stall, writes)
    assert proxy.tolerate("fix", "sunk", "--yes", "--request-timeout=2").code == 1
    assert proxy.injected <= 16


def test_the_wait_outlasts_a_short_absence_of_the_api_server(cluster, proxy):
    trial = Trial(cluster, proxy, "DaemonSet", "rollout")
    proxy.inject(f.status(503), lambda e: not e.writes and e.resource.endswith("/daemonsets/w"), turns=range(6))
    assert (proxy.tolerate(*trial.command("fix")).code, proxy.injected) == (0, 6)


def test_after_ctrl_c_the_report_tells_the_done_from_the_unstarted(cluster, proxy):
    cluster.create(o.node("a"), o.cluster_dns(replicas=1), o.daemonset("agent"))

    def interrupt(exchange):
        os.killpg(run.pid, signal.SIGINT)
        assert "Stopping" in run.stderr.readline()
        f.passing(exchange)

    proxy.inject(interrupt, lambda exchange: writes(exchange) and "/deployments/" in exchange.path, turns={0})
    run = proxy.start("fix", "sunk", "--yes", "-o", "json")
    report = json.loads(run.stdout.read())
    run.communicate()
    results = [(change["ref"], change["result"]) for change in report["changes"][:2]]
    assert results == [("Deployment/kube-system/coredns", "patched"), ("DaemonSet/default/agent", "failed")]
    assert (run.returncode, cluster.tolerations("DaemonSet/default/agent")) == (1, None)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_stalled_read_leaves_nothing(cluster, proxy, number):
    cluster.create(o.node("a"), o.daemonset("agent"))
    proxy.inject(f.stall, lambda exchange: exchange.resource == "/api/v1/pods")
    run = proxy.start("fix", "sunk", "--yes", "--request-timeout=0")
    cluster.wait_until(lambda: proxy.injected)
    os.killpg(run.pid, number)
    assert "Traceback" not in run.communicate(timeout=30)[1]
    proxy.assert_nothing_left()
    assert (run.returncode != 0, cluster.writes()) == (True, [])


def kill_during_the_hold(cluster, proxy, ref):
    plural = f"{ref.partition('/')[0].lower()}s"
    proxy.inject(f.after_landing(f.stall), lambda exchange: exchange.writes and plural in exchange.resource, turns={0})
    process = proxy.start("fix", "sunk", "--yes")
    cluster.wait_until(lambda: "kubectl-tolerate/undo" in cluster.get(ref)["metadata"].get("annotations", {}))
    process.kill()
    process.communicate()


@pytest.mark.parametrize(
    "strategy",
    [{"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}, {"type": "OnDelete"}],
    ids=["a partition", "OnDelete"],
)
def test_a_strategy_that_the_owner_sets_during_the_hold_stays(cluster, proxy, strategy):
    ref = "StatefulSet/default/w"
    cluster.create(o.node("a"), o.statefulset("w", 3, **CRITICAL))
    kill_during_the_hold(cluster, proxy, ref)
    cluster.patch(ref, [{"op": "replace", "path": "/spec/updateStrategy", "value": strategy}])
    assert cluster.tolerate("fix", "sunk", "--yes").code == 0
    assert cluster.get(ref)["spec"]["updateStrategy"] == strategy


def test_a_max_surge_that_the_owner_sets_during_the_hold_stays(cluster, proxy):
    ref, strategy = "Deployment/default/w", {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": "50%"}}
    cluster.create(o.node("a"), o.deployment("w", 4, spec={"strategy": strategy}, **CRITICAL))
    cluster.kubelet.hold = lambda pod: pod["spec"]["containers"][0]["image"] == "app:2"
    cluster.kubectl("set", "image", "deployment/w", "main=app:2")
    cluster.settle()
    kill_during_the_hold(cluster, proxy, ref)
    cluster.patch(ref, {"spec": {"strategy": {"rollingUpdate": {"maxSurge": "75%"}}}})
    assert cluster.tolerate("fix", "sunk", "--yes").code == 0
    assert cluster.get(ref)["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == "75%"


def test_an_undo_that_is_refused_still_ends_the_hold_of_a_killed_fix(cluster, proxy):
    ref = "DaemonSet/default/w"
    cluster.create(o.node("a"), WORKLOADS["DaemonSet"])
    pods = cluster.uids()
    kill_during_the_hold(cluster, proxy, ref)
    cluster.taint()
    assert cluster.tolerate("undo", "sunk", "--yes").code == 1
    assert (cluster.get(ref)["spec"]["updateStrategy"]["type"], cluster.uids()) == ("RollingUpdate", pods)
