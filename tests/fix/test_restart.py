"""Clusters on which a rollout does harm. By default none starts, and `--restart` says why it starts none either."""

import os
import signal

import pytest

from tests.support import objects as o
from tests.support.changes import change
from tests.support.objects import LOCK_TOLERATION, daemonset, deployment, node, statefulset

pytestmark = pytest.mark.usefixtures("vouched")

CRITICAL = {"priority_class_name": "system-cluster-critical"}
RECREATE = {"strategy": {"type": "Recreate"}}
ONE_AT_A_TIME = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
NODES = [node("a"), node("b")]
POLICY_API = "admissionregistration.k8s.io/v1"


def limit_range(**limit):
    return o.manifest("v1", "LimitRange", "limits", spec={"limits": [{"type": "Container", **limit}]})


def budget(**spec):
    return o.manifest("policy/v1", "PodDisruptionBudget", "w", spec={"selector": {"matchLabels": {"app": "w"}}, **spec})


def claim(mode):
    volume, wanted = o.pv("disk"), o.pvc("data", "disk")
    volume["spec"]["accessModes"] = wanted["spec"]["accessModes"] = [mode]
    return [volume, wanted]


def denying_new_pods():
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
    binding = {"policyName": "no-pods", "validationActions": ["Deny"]}
    return [
        o.manifest(POLICY_API, "ValidatingAdmissionPolicy", "no-pods", namespaced=False, spec=spec),
        o.manifest(POLICY_API, "ValidatingAdmissionPolicyBinding", "no-pods", namespaced=False, spec=binding),
    ]


def admits_pods(cluster):
    return cluster.kubectl("run", "probe", "--image=app", "--dry-run=server", check=False).code == 0


def adding(*objects, refusing=False):
    def add(cluster):
        cluster.create(objects)
        if refusing:
            cluster.wait_until(lambda: not admits_pods(cluster))

    return add


def kill_node(cluster):
    cluster.patch("Node/b", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, subresource="status")
    cluster.kubelet.hold = cluster.kubelet.hold_terminating = lambda pod: pod["spec"]["nodeName"] == "b"


def limit_memory_to_one_pod(cluster):
    cluster.create(limit_range(defaultRequest={"memory": "1Gi"}), QUOTA)
    cluster.wait_until(lambda: admits_pods(cluster))


PRIORITY = o.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", namespaced=False, value=1000)
QUOTA = o.manifest("v1", "ResourceQuota", "quota", spec={"hard": {"requests.memory": "1Gi"}})
W = deployment("w", 2, spec=ONE_AT_A_TIME, **CRITICAL)
HARMS = {
    "Pending pods take the room": (
        [daemonset("w", requests={"cpu": "10"})],
        adding(deployment("tenant/batch", 2, requests={"cpu": "10"})),
        "would take the room",
    ),
    "a quota on what the pods do not state": ([W], adding(QUOTA, refusing=True), "quota"),
    "a quota, under Recreate": (
        [deployment("w", 2, spec=RECREATE, **CRITICAL)],
        adding(QUOTA, refusing=True),
        "no ready pod",
    ),
    "a LimitRange": (
        [deployment("w", 2, requests={"cpu": "1"}, spec=ONE_AT_A_TIME, **CRITICAL)],
        adding(limit_range(min={"cpu": "2"})),
        "a new one is refused",
    ),
    "a LimitRange whose default does not fit": (
        [daemonset("w")],
        adding(limit_range(defaultRequest={"cpu": "20"})),
        "would not fit",
    ),
    "a quota with room for one new pod": ([W], limit_memory_to_one_pod, "the quota quota applies"),
    "a claim that is being deleted": (
        [claim("ReadWriteMany"), deployment("w", 2, claims=["data"], spec=ONE_AT_A_TIME, **CRITICAL)],
        lambda cluster: cluster.delete("PersistentVolumeClaim/default/data"),
        "data is being deleted",
    ),
    "an admission policy": ([W], adding(denying_new_pods(), refusing=True), "no-pods"),
    "a deleted PriorityClass": (
        [PRIORITY, daemonset("w", priority_class_name="high")],
        lambda cluster: cluster.delete("PriorityClass/high"),
        "a new one is refused",
    ),
    "a lone database in a webhook's release": (
        [
            statefulset("w", labels={"app.kubernetes.io/instance": "r"}),
            deployment("hook", labels={"app.kubernetes.io/instance": "r"}, tolerations=[LOCK_TOLERATION]),
            [o.service("hook"), o.webhook("hook"), budget(maxUnavailable=0)],
        ],
        adding(),
        "no ready pod",
    ),
    "a budget": ([statefulset("w", 3, **CRITICAL), budget(maxUnavailable=0)], adding(), "w allows none"),
    "a budget on a DaemonSet": ([daemonset("w"), budget(minAvailable=2)], adding(), "w allows none"),
    "a dead node": ([daemonset("w")], kill_node, "b, which is not Ready"),
    "a ReadWriteOncePod claim": (
        [claim("ReadWriteOncePod"), deployment("w", claims=["data"], **CRITICAL)],
        adding(),
        "ReadWriteOncePod claim data",
    ),
    "a ReadWriteOnce claim": (
        [claim("ReadWriteOnce"), deployment("w", claims=["data"], **CRITICAL)],
        adding(),
        "ReadWriteOnce claim data",
    ),
    "a surge pod that preempts": (
        [deployment("w", requests={"cpu": "6"}, node_selector={o.HOSTNAME: "a"}, **CRITICAL)],
        adding(deployment("tenant/job", requests={"cpu": "6"}, node_selector={o.HOSTNAME: "a"})),
        "preempt other pods",
    ),
}


def running(cluster):
    return {pod["metadata"]["uid"] for pod in cluster.list("Pod", fields="status.phase=Running")}


@pytest.mark.parametrize(("objects", "then", "words"), HARMS.values(), ids=HARMS)
def test_every_pod_is_kept_with_and_without_restart(cluster, tolerate, fix, objects, then, words):
    cluster.wait_until(lambda: admits_pods(cluster))
    cluster.create(NODES, objects)
    (ref,) = [
        f"{each['kind']}/default/w"
        for each in o.flatten(objects)
        if "template" in each.get("spec", ()) and each["metadata"]["name"] == "w"
    ]
    cluster.wait_until_running(ref)
    then(cluster)
    cluster.settle()
    everyone, own = running(cluster), cluster.uids(ref)
    for flags in ([], ["--restart"]):
        result = fix("--timeout=10", *flags)
        done = change(result, ref)
        assert (result.code, done["result"], done["method"], done["restarts"]) == (0, "patched", "in-place", 0), done
        assert words in done["reason"] or not flags
        cluster.settle()
        assert running(cluster) == everyone
        if not flags:
            assert tolerate("undo", "sunk", "--yes").code == 0
    cluster.taint()
    assert cluster.uids(ref) == own


def test_where_it_does_no_harm_restart_rolls_and_undo_rolls_back(cluster, fix, tolerate):
    cluster.create(NODES, W, daemonset("agent"), statefulset("db", 3, **CRITICAL), budget(maxUnavailable=1))
    pods = cluster.uids()
    done = [(each["method"], each["restarts"]) for each in fix("--restart").json["changes"][:3]]
    assert (done, cluster.uids() & pods) == ([("rollout", 2), ("rollout", 2), ("rollout", 3)], set())
    assert tolerate("undo", "sunk", "--yes", "--restart").code == 0
    cluster.settle()
    assert [LOCK_TOLERATION in pod["spec"]["tolerations"] for pod in cluster.pods()] == [False] * 7


def test_without_the_right_to_a_dry_run_nothing_rolls(cluster, fix):
    cluster.create(NODES, W, o.rights("sam", (["get", "list", "patch"], ["*"])))
    done = change(fix("--restart", "--as=sam"), "Deployment/default/w")
    assert (done["method"], "the dry run of a new pod failed" in done["reason"]) == ("in-place", True)


PROXY, DNS, AGENT = "DaemonSet/kube-system/kube-proxy", "Deployment/kube-system/coredns", "DaemonSet/default/agent"


@pytest.fixture
def slow_proxy(cluster):
    proxy = daemonset("kube-system/kube-proxy", host_network=True, host_paths=["/run/xtables.lock"])
    cluster.create(NODES, proxy, o.cluster_dns(), daemonset("agent"))
    cluster.kubelet.hold = lambda pod: pod["metadata"]["labels"]["app"] == "kube-proxy"
    return cluster.uids(DNS) | cluster.uids(AGENT)


def test_dns_rolls_only_after_kube_proxy_and_everything_is_protected_meanwhile(cluster, tolerate, slow_proxy):
    run = tolerate.start("fix", "sunk", "--yes", "--restart")
    next(line for line in run.stderr if "Waiting" in line)
    cluster.taint()
    assert cluster.uids(DNS) | cluster.uids(AGENT) == slow_proxy
    cluster.kubelet.reset()
    assert (run.communicate()[0].splitlines()[-3], run.returncode) == ("Patched: 3", 0)
    assert not (cluster.uids(DNS) | cluster.uids(AGENT)) & slow_proxy


def test_after_a_rollout_that_is_stuck_the_rest_is_changed_in_place(cluster, fix, slow_proxy):
    result = fix("--restart", "--timeout=1")
    done = [(change(result, ref)["result"], change(result, ref)["method"]) for ref in (PROXY, DNS, AGENT)]
    assert done == [("failed", "rollout"), ("patched", "in-place"), ("patched", "in-place")]
    cluster.taint()
    assert cluster.uids(DNS) | cluster.uids(AGENT) == slow_proxy


def test_resuming_after_a_kill_makes_the_same_checks(cluster, tolerate, fix, slow_proxy):
    run = tolerate.start("fix", "sunk", "--yes", "--restart")
    next(line for line in run.stderr if "Waiting" in line)
    os.kill(run.pid, signal.SIGKILL)
    run.communicate()
    result = fix("--restart")
    assert (result.code, f"while {PROXY} is rolling" in change(result, DNS)["reason"]) == (0, True)
    cluster.taint()
    assert cluster.uids(DNS) | cluster.uids(AGENT) == slow_proxy
    assert cluster.get(AGENT)["spec"]["updateStrategy"]["type"] == "RollingUpdate"


def test_a_rollout_that_starts_late_is_not_stuck_at_the_timeout(cluster, fix):
    cluster.create(NODES, deployment("first", **CRITICAL), deployment("second", **CRITICAL))
    cluster.kubelet.delay = 4
    result = fix("--restart", "--timeout=6")
    assert (result.code, result.json["summary"]["patched"]) == (0, 2)
