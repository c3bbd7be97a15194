"""Clusters on which "Safe", or "Nothing is at risk", would be false."""

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.stories import running

TAINT = ("t=1:NoExecute", "--node", "a")
A, B = o.node("a", labels={"n": "a"}), o.node("b")
WEB = running(o.deployment("shop/web", 2), "a", "b")
HOOK = [o.service("policy/hook"), o.webhook("policy/hook", resources=["pods"])]
MEMBER = {"node-role.kubernetes.io/control-plane": "true"}


def with_status(workload, **status):
    return workload | {"status": status}


def custom(api_version, kind, **fields):
    return o.manifest(api_version, kind, "x", **fields)


def job_that(action):
    rule = {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}
    return running(o.job("j", spec={"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}), "a", "b")


REFUSED = with_status(WEB[0], conditions=[{"type": "ReplicaFailure", "status": "True"}])
STAYS = o.deployment("web", tolerations=[""])
CASES = {
    "the only other node is down": (
        ("--remove", "n=a"),
        [A, o.node("b", ready="Unknown"), running(o.deployment("web", tolerations=[""]), "a")],
        "the node is down",
    ),
    "a dead webhook refuses the replacement": (TAINT, [A, B, WEB, HOOK], "is down, and refuses new pods"),
    "its new pods are being refused": (TAINT, [A, B, REFUSED, WEB[1:]], "has been refusing"),
    "that dead node gets a lifecycle taint too": (
        ("karpenter.sh/disrupted:NoSchedule", "--node", "b", "--remove", "n=a"),
        [A, o.node("b", ready="Unknown"), running(o.deployment("web", tolerations=[""]), "a")],
        "the node is down",
    ),
    "a Job that an eviction fails": (TAINT, [A, B, job_that("FailJob")], "podFailurePolicy fails it"),
    "a Job with a limit for each index": (
        TAINT,
        [A, B, running(o.job("j", spec={"backoffLimitPerIndex": 0}), "a", "b")],
        "fails its index",
    ),
    "a control plane without pods": (
        ("--remove", "n=a"),
        [o.node("a", labels={"n": "a", **MEMBER}), B, running(o.deployment("web"), "b")],
        "control-plane-lost",
    ),
    "the dump lacks some pods": (
        TAINT,
        [A, B, with_status(WEB[0], readyReplicas=2), running(o.deployment("other"), "b")],
        "counts more than were read",
    ),
    "the dump lacks a node": (
        ("t=1:NoExecute",),
        [o.node("a", taints=["t=1:NoExecute"]), B, running(o.deployment("web"), "c")],
        "c is not among those read",
    ),
    "replicas deep in a custom resource": (
        TAINT[:1],
        [STAYS, custom("db.example.com/v1", "Database", spec={"instances": [{"replicas": 2}]})],
        "Database",
    ),
    "a chart in a custom resource": (
        TAINT[:1],
        [STAYS, custom("argoproj.io/v1alpha1", "Aplication", spec={"source": {"chart": "x"}})],
        "Aplication",
    ),
    "a kustomization with a chart": (
        TAINT[:1],
        [STAYS, {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "helmCharts": [{}]}],
        "kustomize build",
    ),
    "DNS breaks outside the namespace": (
        (*TAINT, "-n", "shop"),
        [A, B, running(o.deployment("shop/web"), "b"), running(o.daemonset("kube-system/dns"), "a")],
        "Outside shop, the taint breaks DaemonSet/kube-system/dns",
    ),
}


@pytest.mark.parametrize(("change", "objects", "words"), CASES.values(), ids=CASES)
def test_it_is_not_safe_and_says_why(dump, change, objects, words):
    result = ask("check", *change, "-f", dump(objects), "--assume-complete", "-o", "json")
    assert (result.json["verdict"].startswith("Safe"), words in result.stdout) == (False, True)


@pytest.mark.parametrize("objects", [WEB, job_that("Ignore")], ids=["a Deployment", "a Job that ignores evictions"])
def test_the_same_cluster_with_nothing_wrong_is_safe(dump, objects):
    assert ask("check", *TAINT, "-f", dump(A, B, objects), "--assume-complete").stdout.startswith("Safe")


@pytest.mark.parametrize("objects", [HOOK, o.cluster_dns(replicas=0)], ids=["a webhook", "DNS"])
def test_the_audit_fails_on_a_service_that_verify_fails_on(dump, objects):
    result = ask("check", "-f", dump(A, B, WEB, objects), "--assume-complete", "-o", "json")
    assert (result.code, result.json["findings"][0]["code"]) == (1, "no-ready-endpoints")


def test_why_for_a_namespace_names_the_dead_node_under_its_pods(dump):
    result = ask("why", "-n", "shop", "-f", dump(A, o.node("b", ready="Unknown"), WEB), "-o", "json")
    assert (result.code, result.json["findings"][0]["subject"]) == (1, "Node/b")


def test_a_job_whose_pods_are_protected_is_not_sent_to_fix_again(cluster, tolerate):
    cluster.create(o.node("a", labels=o.COMPUTE), o.job("kube-system/j", priority_class_name="system-cluster-critical"))
    assert tolerate("fix", "sunk", "--yes").code == 0
    assert tolerate("check", "sunk", "-o", "json").json["nextCommand"] is None
