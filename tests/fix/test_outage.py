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
