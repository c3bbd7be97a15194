"""Repairs made while the taint is on the nodes."""

import pytest

from tests.support import objects as o
from tests.support import webhooks
from tests.support.changes import change
from tests.support.faults import serving

DNS, AGENT = "Deployment/kube-system/coredns", "DaemonSet/kube-system/agent"
NODES = [o.node("a"), o.node("b")]


def phases(cluster):
    return sorted(pod["status"]["phase"] for pod in cluster.pods())


def test_it_returns_once_the_pods_that_it_starts_are_ready(cluster, fix):
    cluster.create(NODES, o.cluster_dns(), o.daemonset("kube-system/agent"))
    cluster.taint()
    cluster.kubelet.delay = 1
    assert (fix().code, phases(cluster)) == (0, ["Running"] * 4)


def test_pods_that_it_starts_and_that_never_get_ready_are_a_failure(cluster, fix):
    cluster.create(NODES, o.cluster_dns())
    cluster.taint()
    cluster.kubelet.hold = lambda pod: True
    result = fix("--timeout=1")
    assert (result.code, "new pods are stuck (0 of 2" in change(result, DNS)["reason"]) == (1, True)


def test_it_waits_for_no_pod_on_a_dead_node_and_none_that_has_no_place(cluster, fix):
    cluster.create(o.node("a"), o.node("b", ready=False), o.daemonset("kube-system/agent"))
    cluster.create(o.cluster_dns(node_selector={"no": "node"}))
    cluster.taint()
    cluster.kubelet.hold = lambda pod: pod["spec"]["nodeName"] == "b"
    result = fix("--timeout=10")
    assert (result.code, result.json["summary"]["patched"]) == (0, 2)


@pytest.mark.parametrize("build", [o.daemonset, o.deployment])
def test_a_repair_that_would_preempt_a_job_is_made_only_when_named(cluster, fix, build):
    big = {"requests": {"cpu": "10"}}
    agent = build("kube-system/agent", priority_class_name="system-node-critical", **big)
    ref = f"{agent['kind']}/kube-system/agent"
    cluster.create(o.node("a", taints=[o.LOCK]), o.deployment("slurm/job", tolerations=[o.LOCK_TOLERATION], **big))
    cluster.create(agent)
    job = cluster.uids("Deployment/slurm/job")
    result = fix()
    cluster.settle()
    assert (result.code, "would preempt running pods on a" in change(result, ref)["reason"]) == (1, True)
    assert cluster.uids("Deployment/slurm/job") == job
    named = fix("--only", ref)
    assert (named.code, [finding["code"] for finding in named.json["findings"]]) == (0, ["repair-preempts"])
    cluster.wait_until(lambda: not cluster.uids("Deployment/slurm/job") & job)


@pytest.fixture
def hook(tmp_path):
    with serving(webhooks.Webhook(tmp_path)) as server:
        yield server


def stamping(cluster, hook, values):
    """A mutating webhook that sets an annotation in the template at each update."""
    path = "/spec/template/metadata/annotations"
    hook.judge = lambda request: webhooks.patching([{"op": "add", "path": path, "value": {"stamp": values(request)}}])(
        request
    )
    cluster.create(hook.configuration(resources=["daemonsets", "deployments"], operations=["UPDATE"], mutating=True))
    label = ("label", "-n", "kube-system", "ds/agent", "a=b", "--dry-run=server")
    cluster.wait_until(lambda: cluster.kubectl(*label) and hook.asked)


def test_what_admission_adds_to_the_template_starts_no_rollout(cluster, fix, hook):
    cluster.create(NODES, o.cluster_dns(), o.daemonset("kube-system/agent"))
    stamping(cluster, hook, lambda request: "same")
    pods = cluster.uids()
    result = fix()
    cluster.taint()
    assert (result.code, result.json["findings"], cluster.uids()) == (0, [], pods)


def test_a_rollout_that_starts_all_the_same_is_reported(cluster, fix, hook):
    cluster.create(NODES, o.cluster_dns(), o.daemonset("kube-system/agent"))
    stamping(cluster, hook, lambda request: request["uid"])
    result = fix()
    assert [change(result, ref)["method"] for ref in (DNS, AGENT)] == ["rollout"] * 2
    assert [finding["code"] for finding in result.json["findings"]] == ["rollout-started"] * 2


CRITICAL = {"priority_class_name": "system-cluster-critical"}


def test_replicas_that_are_yet_to_be_made_count_as_preempting(cluster, fix):
    cluster.create(o.node("a", cpu=4), o.statefulset("kube-system/db", 3, requests={"cpu": "1"}, **CRITICAL))
    cluster.taint()
    cluster.create(o.pod("job", requests={"cpu": "3"}, tolerations=[o.LOCK_TOLERATION]))
    assert "would preempt running pods on a" in change(fix(), "StatefulSet/kube-system/db")["reason"]
    cluster.settle()
    assert cluster.get("Pod/default/job")["status"]["phase"] == "Running"


def test_a_partitioned_stateful_set_gets_all_of_its_pods_back(cluster, fix):
    held = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}
    cluster.create(NODES, o.statefulset("kube-system/db", 3, spec=held, **CRITICAL))
    cluster.taint()
    cluster.kubelet.delay = 0.5
    assert (fix().code, phases(cluster)) == (0, ["Running"] * 3)


def test_a_webhook_that_refuses_its_own_backend_is_named_and_fails_the_repair(cluster, fix):
    cluster.create(NODES, o.cluster_dns(), o.deployment("policy/hook", 2), o.service("policy/hook"))
    cluster.create(o.webhook("policy/hook", resources=("pods",)))
    cluster.wait_until(lambda: cluster.kubectl("run", "probe", "--image=app", "--dry-run=server", check=False).code)
    cluster.taint()
    result = fix()
    found = {(each["code"], each["subject"]) for each in result.json["findings"]}
    assert (result.code, ("webhook-blocks-pods", DNS) in found) == (1, True)


def test_the_advice_for_pods_that_a_dead_webhook_guards_is_about_the_webhook(cluster, fix):
    cluster.create(NODES, o.daemonset("kube-system/agent"), o.pod("probe"))
    cluster.create(o.webhook("policy/hook", resources=("pods",), operations=("UPDATE",)))
    cluster.wait_until(lambda: cluster.kubectl("label", "pod/probe", "a=b", "--dry-run=server", check=False).code)
    assert "failurePolicy to Ignore" in change(fix(), AGENT)["reason"]


def test_a_workload_scaled_to_zero_that_has_only_locked_nodes_is_repaired(cluster, fix):
    idle = o.deployment("kube-system/idle", 0, node_selector=o.COMPUTE, **CRITICAL)
    cluster.create(o.node("a", labels=o.COMPUTE), o.node("b"), idle)
    assert change(fix(), "Deployment/kube-system/idle")["result"] == "patched"


def test_a_daemon_set_that_is_being_deleted_keeps_its_template(cluster, fix):
    agent = o.daemonset("kube-system/agent")
    agent["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.create(NODES, agent)
    cluster.delete(AGENT)
    result, tolerations = fix(), cluster.tolerations(AGENT)
    cluster.patch(AGENT, {"metadata": {"finalizers": None}})
    assert (result.code, tolerations) == (0, None)
