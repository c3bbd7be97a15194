import json
import os
import signal
import time

import pytest
import yaml

from tests.support import objects as o
from tests.support.command import run
from tests.support.guards import events
from tests.support.objects import LOCK_TOLERATION
from tolerate.guard.backoff import FREE_REPAIRS
from tolerate.sandbox import binaries

DNS, AGENT = "Deployment/kube-system/coredns", "DaemonSet/kube-system/agent"
OWN = o.toleration("CriticalAddonsOnly")
NODES = [o.node("gpu-1", labels=o.COMPUTE), o.node("gpu-2", labels=o.COMPUTE)]


def strip(cluster, ref, tolerations=(OWN,)):
    cluster.patch(ref, {"spec": {"template": {"spec": {"tolerations": [*tolerations]}}}})


def repaired(cluster, ref):
    return cluster.wait_until(lambda: cluster.tolerations(ref) == [LOCK_TOLERATION, OWN])


def owned(cluster, ref):
    return "tolerate" in [entry["manager"] for entry in cluster.get(ref)["metadata"]["managedFields"]]


def running(cluster, ref):
    cluster.settle()
    return [pod["status"]["phase"] for pod in cluster.pods(ref)]


def test_it_fixes_at_the_start_outlasts_a_forced_apply_and_then_writes_nothing(cluster, guard):
    dns, service = o.cluster_dns(tolerations=[OWN])
    cluster.apply(dns)
    cluster.create(NODES, service)
    started = guard("sunk")
    repaired(cluster, DNS)
    cluster.taint()

    assert cluster.apply(dns, force=True)["spec"]["template"]["spec"]["tolerations"] == [OWN]
    repaired(cluster, DNS)
    assert running(cluster, DNS) == ["Running"] * 2
    cluster.wait_until(lambda: len(events(cluster, "TolerationRestored")) == 2)
    assert not owned(cluster, DNS)
    assert started.metric("repairs_total", result="patched") == 2

    time.sleep(0.7)
    cluster.forget_writes()
    # Long enough for the survey that the taints set off.
    time.sleep(2.5)
    assert [started.fetch(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert started.url.startswith("http://127.0.0.1:")
    assert started.stop() == 0
    assert cluster.writes() == []


def test_it_outlasts_a_helm_upgrade(cluster, guard, tolerate, tmp_path):
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: agent, version: 1.0.0}")
    agent = o.daemonset("monitoring/agent", host_paths=["/var/log"], image="agent:{{ .Values.tag }}", tolerations=[OWN])
    (chart / "templates" / "agent.yaml").write_text(json.dumps(agent))
    homes = {f"HELM_{name}_HOME": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}

    def upgrade(tag):
        helm = binaries.program("helm", "3.19", "kubernetes-helm")
        flags = ["--install", "--create-namespace", "--namespace=monitoring", f"--set=tag={tag}"]
        done = run([helm, "upgrade", "agent", chart, *flags], env=os.environ | cluster.env | homes)
        assert done.code == 0, done.stderr

    ref = "DaemonSet/monitoring/agent"
    cluster.create(NODES)
    upgrade("one")
    assert tolerate("fix", "sunk", "--yes").code == 0
    cluster.taint()
    guard("sunk")
    upgrade("two")
    repaired(cluster, ref)
    assert running(cluster, ref) == ["Running"] * 2
    assert {pod["spec"]["containers"][0]["image"] for pod in cluster.pods(ref)} == {"agent:two"}
    [event] = cluster.wait_until(lambda: events(cluster, "TolerationRestored"))
    assert "release's values" in event["message"]


def test_it_changes_only_system_workloads_and_only_where_it_was_invited(cluster, guard):
    cluster.create(
        NODES,
        o.vouching("chosen", "wildcard", "other-taint", "named", "too", "late", "tenant"),
        o.daemonset("chosen/old", tolerations=[LOCK_TOLERATION]),
        o.daemonset("wildcard/old", tolerations=[o.EVERYTHING]),
        o.deployment("tenant/job", tolerations=[LOCK_TOLERATION]),
        o.deployment("kube-system/web", tolerations=[LOCK_TOLERATION]),
        o.daemonset("other-taint/old", tolerations=["gpu:NoSchedule"]),
    )
    started = guard("sunk", "gpu:NoSchedule", "-n", "named", "-n", "too", "--exclude", "ds/named/left-out")
    invited, others = ["chosen", "kube-system", "named", "too"], ["wildcard", "tenant", "late", "other-taint"]
    cluster.create(o.daemonset("late/bait", tolerations=[LOCK_TOLERATION]))
    strip(cluster, "Deployment/kube-system/web")
    cluster.create(
        o.daemonset("named/left-out"),
        [o.daemonset(f"{name}/new", priority_class_name="system-node-critical") for name in others + invited],
    )
    for name in invited:
        cluster.wait_until(lambda name=name: LOCK_TOLERATION in (cluster.tolerations(f"DaemonSet/{name}/new") or ()))
    cluster.wait_until(lambda: cluster.tolerations("DaemonSet/other-taint/new"))
    assert started.stop() == 0
    changed = {(w.namespace, w.name) for w in cluster.writes() if w.resource in ("daemonsets", "deployments")}
    assert changed == {(name, "new") for name in (*invited, "other-taint")}
    assert cluster.tolerations("DaemonSet/other-taint/new") == [o.toleration("gpu:NoSchedule")]


def test_a_look_alike_neither_invites_it_nor_is_repaired_unless_it_is_included(cluster, guard):
    cluster.create(NODES, o.look_alikes("tenant"), o.daemonset("tenant/bait", tolerations=[LOCK_TOLERATION]))
    cluster.create(o.look_alikes("named"), o.daemonset("named/stripped", tolerations=[LOCK_TOLERATION]))
    cluster.create(o.daemonset("named/real", host_network=True), o.daemonset("ours/agent"), o.daemonset("ours/other"))
    started = guard("sunk", "-n", "named", "--include", "ds/ours/ag*")
    strip(cluster, "DaemonSet/named/stripped")
    cluster.wait_until(lambda: len(events(cluster, "TolerationRestored")) == 2)
    assert started.stop() == 0
    assert "NoExecute in kube-system, named, ours." in started.log
    changed = {(w.namespace, w.name) for w in cluster.writes() if w.resource in ("daemonsets", "deployments")}
    assert changed == {("named", "real"), ("ours", "agent")}


def test_its_repair_leaves_pending_pods_no_room_to_take(cluster, guard):
    big = {"requests": {"cpu": "10"}}
    cluster.create(NODES, o.daemonset("kube-system/agent", tolerations=[OWN], **big))
    cluster.create(o.deployment("tenant/batch", 2, **big))
    pods = cluster.uids(AGENT)
    guard("sunk")
    cluster.wait_until(lambda: events(cluster, "TolerationRestored"))
    cluster.taint()
    assert cluster.uids(AGENT) == pods


def test_it_calls_off_the_rollout_that_a_strip_has_started(cluster, guard):
    cluster.create(NODES, o.cluster_dns(tolerations=[LOCK_TOLERATION, OWN]))
    pods = cluster.uids(DNS)
    cluster.kubelet.hold = lambda pod: True
    guard("sunk")
    strip(cluster, DNS)
    cluster.wait_until(lambda: events(cluster, "TolerationRestored") and cluster.uids(DNS) == pods)
    cluster.kubelet.reset()
    cluster.taint()
    assert cluster.uids(DNS) == pods


def test_it_restores_what_fix_would_not_start_and_never_widens_to_all_nodes(cluster, guard):
    pool, toleration = o.taint("pool=gpu:NoSchedule"), o.toleration("pool=gpu:NoSchedule")
    cluster.create(
        o.node("cpu"),
        o.node("gpu", taints=[pool]),
        o.cluster_dns(replicas=1, tolerations=[toleration], spec={"strategy": {"type": "Recreate"}}),
        o.deployment("kube-system/scaler", priority_class_name="system-cluster-critical"),
    )
    started = guard("pool=gpu:NoSchedule")
    # Its one pod is Ready and cannot be replaced without a gap, but the owner has begun that already.
    cluster.kubelet.hold_terminating = lambda pod: True
    strip(cluster, DNS)
    cluster.wait_until(lambda: cluster.tolerations(DNS) == [toleration, OWN])
    surveys = started.metric("surveys_total")
    cluster.untaint("gpu", taint=pool, settle=False)
    cluster.wait_until(lambda: started.metric("surveys_total") > surveys)
    time.sleep(0.3)
    assert started.stop() == 0
    assert cluster.tolerations("Deployment/kube-system/scaler") is None


def test_it_backs_off_from_an_owner_that_keeps_reverting_but_keeps_the_pods_running(cluster, guard):
    cluster.create(NODES, o.cluster_dns(tolerations=[LOCK_TOLERATION, OWN]))
    cluster.taint()
    started = guard("sunk")
    for _ in range(FREE_REPAIRS):
        strip(cluster, DNS)
        repaired(cluster, DNS)
    assert events(cluster, "RepairBackOff") == []
    strip(cluster, DNS)
    [event] = cluster.wait_until(lambda: events(cluster, "RepairBackOff"))
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "coredns")
    assert started.metric("unprotected_workloads", cause="backing-off") == 1
    cluster.wait_until(lambda: running(cluster, DNS) == ["Running"] * 2)
    assert cluster.tolerations(DNS) == [OWN]


@pytest.mark.parametrize("own", [[OWN], None], ids=["a list is left", "none is"])
def test_it_leaves_alone_what_undo_took_back_until_that_is_fixed_again(cluster, guard, tolerate, own):
    other = "DaemonSet/kube-system/other"
    cluster.create(NODES, [o.daemonset(f"kube-system/{name}", tolerations=own) for name in ("agent", "other")])
    started = guard("sunk")
    cluster.wait_until(lambda: len(events(cluster, "TolerationRestored")) == 2)
    cluster.settle()
    assert tolerate("undo", "sunk", "--yes", "--only", AGENT).code == 0
    # Its repair shows that the namespace has been reviewed since.
    strip(cluster, other)
    repaired(cluster, other)
    assert cluster.tolerations(AGENT) == own
    assert "left alone" in started.log

    assert tolerate("fix", "sunk", "--yes").code == 0
    strip(cluster, AGENT)
    repaired(cluster, AGENT)


def test_a_timed_toleration_is_not_taken_for_a_lost_one(cluster, guard):
    timed = [o.toleration("node.kubernetes.io/unreachable:NoExecute", 30)]
    cluster.create(NODES, o.cluster_dns(tolerations=timed), o.daemonset("tenant/agent", tolerations=timed))
    started = guard("node.kubernetes.io/unreachable:NoExecute")
    cluster.wait_until(lambda: started.metric("surveys_total"))
    assert started.stop() == 0
    assert "NoExecute in kube-system." in started.log
    assert cluster.writes() == []


def test_a_refused_repair_is_reported_once_and_tried_again(cluster, guard):
    cluster.create(NODES, o.daemonset("kube-system/agent", tolerations=[LOCK_TOLERATION, OWN]))
    reading = (["get", "list", "watch"], ["*"]), (["create"], ["events"])
    cluster.create(o.rights("reader", *reading))
    started = guard("sunk", "--as", "reader")
    strip(cluster, AGENT)
    cluster.wait_until(lambda: started.metric("repairs_total", result="failed") >= 2)
    [event] = events(cluster, "RepairFailed")
    assert "forbidden" in event["message"]
    cluster.apply(o.rights("reader", *reading, (["patch"], ["*"]))[0], force=True)
    repaired(cluster, AGENT)


def test_it_survives_a_restart_of_the_api_server_which_expires_its_watches(cluster, guard):
    cluster.create(NODES, o.daemonset("kube-system/agent", tolerations=[LOCK_TOLERATION, OWN]))
    started = guard("sunk")
    cluster.restart_api_server()
    cluster.wait_until(lambda: "In touch with the cluster again" in started.log)
    strip(cluster, AGENT)
    repaired(cluster, AGENT)

    # Held while the server restarts, it comes back with a version that the new server has never had.
    lists = started.metric("lists_total", kind="daemonsets")
    started.process.send_signal(signal.SIGSTOP)
    cluster.restart_api_server()
    strip(cluster, AGENT)
    cluster.restart_api_server()
    started.process.send_signal(signal.SIGCONT)
    repaired(cluster, AGENT)
    assert started.metric("lists_total", kind="daemonsets") > lists
    cluster.wait_until(lambda: started.fetch("/readyz")[0] == 200)


def test_it_runs_with_exactly_its_printed_rights(cluster, guard, tolerate, tmp_path):
    flags = ["sunk", "--confined", "-n", "monitoring"]
    printed = tolerate("guard", *flags, "--manifests", "--image", "example.com/tolerate:1").stdout
    cluster.create(NODES, o.namespace("monitoring"), o.cluster_dns(tolerations=[OWN]))
    cluster.create(o.daemonset("monitoring/agent", tolerations=[OWN]), o.vouching("monitoring"))
    cluster.taint("gpu-2", taint=o.taint("other:NoSchedule"))
    pods = cluster.uids("DaemonSet/monitoring/agent")
    cluster.kubectl("apply", "-f", "-", stdin=printed)
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.token("kube-system/tolerate-guard")}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))

    started = guard(*flags, "--kubeconfig", kubeconfig)
    cluster.wait_until(lambda: len(events(cluster, "TolerationRestored")) == 2)
    assert cluster.uids("DaemonSet/monitoring/agent") == pods
    cluster.create(o.pod("tenant/victim", node_name="gpu-1"))
    cluster.taint()
    strip(cluster, DNS)
    repaired(cluster, DNS)
    cluster.wait_until(lambda: events(cluster, "EvictedByTaint"))
    assert running(cluster, "Deployment/kube-system/tolerate-guard") == ["Running"]
    assert started.stop() == 0
    assert "forbidden" not in started.log
    assert 403 not in [write.code for write in cluster.writes()]
    for asked in ("get secrets -A", "delete pods -n kube-system", "patch nodes", "patch deployments -n tenant"):
        answer = cluster.kubectl("--kubeconfig", kubeconfig, "auth", "can-i", *asked.split(), check=False)
        assert answer.stdout.strip() == "no", asked


def test_without_the_rights_to_read_it_says_which_and_stops(cluster, tolerate):
    result = tolerate("guard", "sunk", "--as", "nobody", "--listen", "0")
    assert result.code == 3
    assert "cannot list pods" in result.stderr


def test_an_object_that_it_cannot_read_does_not_stop_it(cluster, guard):
    def create_odd(name):
        cluster.create(o.pod(f"tenant/{name}", scheduler_name="none"), settle=False)
        cluster.patch(f"Pod/tenant/{name}", {"status": {"startTime": "0000-01-01T00:00:00Z"}}, subresource="status")

    cluster.create(NODES, o.daemonset("kube-system/agent", tolerations=[LOCK_TOLERATION, OWN]), settle=False)
    create_odd("listed")
    started = guard("sunk")
    create_odd("watched")
    strip(cluster, AGENT)
    repaired(cluster, AGENT)
    assert started.stop() == 0


def test_a_repair_that_would_preempt_a_job_is_refused(cluster, guard):
    big = {"requests": {"cpu": "10"}, "tolerations": [LOCK_TOLERATION]}
    agent = o.daemonset(
        "kube-system/agent", priority_class_name="system-node-critical", node_selector={"a": "b"}, **big
    )
    cluster.create(o.node("gpu-1", labels=o.COMPUTE, taints=[o.LOCK]), agent, o.pod("job", **big))
    guard("sunk")
    cluster.patch(AGENT, {"spec": {"template": {"spec": {"tolerations": None, "nodeSelector": None}}}})
    cluster.wait_until(lambda: events(cluster, "RepairFailed"))
    cluster.settle()
    assert cluster.get("Pod/default/job")["status"]["phase"] == "Running"
