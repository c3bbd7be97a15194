import click
import pytest
from click.testing import CliRunner

from tests.support import objects as o
from tests.support.objects import LOCK_TOLERATION
from tests.support.offline import LOCK, snapshot_of
from tolerate.api.verify import verify
from tolerate.cli.main import tolerate
from tolerate.report.check import render_verify
from tolerate.simulate.request import change_for

SAFE = {"tolerations": [LOCK_TOLERATION]}
CRITICAL = {"priority_class_name": "system-cluster-critical"}
NODES = [o.node("cpu"), o.node("gpu", labels=o.COMPUTE, taints=[o.LOCK])]
DNS_DEPLOYMENT, DNS_SERVICE = o.cluster_dns(replicas=1, **SAFE)
BASE = [NODES, o.with_pods(DNS_DEPLOYMENT, "cpu"), DNS_SERVICE]


def agent(*nodes, **fields):
    return o.with_pods(o.daemonset("system/agent", **fields), *nodes)


def scaler(replicas, *nodes, **fields):
    return o.with_pods(o.deployment("system/scaler", replicas, **CRITICAL, **fields), *nodes)


def event(pod, reason="TaintManagerEviction", message="Marking for deletion Pod", host=""):
    namespace, name = pod.split("/")
    return o.manifest(
        "v1",
        "Event",
        f"{pod}.{reason}",
        involved_object={"kind": "Pod", "namespace": namespace, "name": name},
        reason=reason,
        message=message,
        source={"host": host},
        last_timestamp="2026-03-01T10:00:00Z",
    )


def endpoints(service, ready):
    labels = {"kubernetes.io/service-name": service}
    entries = [{"conditions": {"ready": ready}}]
    return o.manifest("discovery.k8s.io/v1", "EndpointSlice", f"system/{service}-1", labels=labels, endpoints=entries)


def verified(*objects, namespace=None, complete=True):
    snapshot = snapshot_of(*objects, complete=complete)
    return verify(snapshot, change_for(snapshot, [LOCK]), None, namespace)


def not_passed(report):
    return {c.name: c.status for c in report.checks if c.status != "passed" and "--no-probe" not in c.detail}


HOOK, BY_HAND = o.webhook("system/hook"), o.service("system/hook", selector={})
IDLE = o.node("gpu", labels=o.COMPUTE)
CASES = {
    "what is not installed passes": ([], {}),
    "an agent Ready on the reached nodes passes": ([agent("gpu", **SAFE)], {}),
    "a pod network kept off": ([agent("cpu", host_paths=["/opt/cni/bin"])], {"pod-network": "failed"}),
    "kube-proxy kept off": (
        [agent("cpu", host_network=True, host_paths=["/run/xtables.lock"])],
        {"kube-proxy": "failed"},
    ),
    "a CSI driver that tolerates but is not Ready": (
        [agent("cpu", None, host_paths=["/var/lib/kubelet/plugins_registry"], **SAFE)],
        {"csi-node-drivers": "failed"},
    ),
    "an agent that the next job will evict": ([IDLE, agent("cpu", "gpu")], {"system-daemonsets": "failed"}),
    "a node that the agent does not select": ([agent("cpu", node_selector={o.HOSTNAME: "cpu"})], {}),
    "a node that is not Ready": (
        [o.node("dead", labels=o.COMPUTE, ready=False), agent("gpu", **SAFE)],
        {"nodes": "failed"},
    ),
    "one that the lock does not reach": ([o.node("dead", ready=False)], {}),
    "one of each": ([o.node("a", ready=False), o.node("b", labels=o.COMPUTE, ready=False)], {"nodes": "failed"}),
    "a component of SUNK that is Pending": (
        [o.with_pods(o.deployment("slurm/a", image="slurm-containers/controller", **SAFE), None)],
        {"system-workloads": "failed"},
    ),
    "an error of the audit": (
        [scaler(4, "cpu", "cpu", "cpu", None, node_selector={"a": "b"}, **SAFE)],
        {"system-workloads": "failed"},
    ),
    "a node that another taint keeps it off": (
        [o.node("own", labels=o.COMPUTE, taints=["own:NoSchedule"]), agent("gpu", **SAFE)],
        {},
    ),
    "no reached node is Ready": (
        [o.node("gpu", labels=o.COMPUTE, ready=False), agent(**SAFE)],
        {"nodes": "failed", "system-daemonsets": "skipped"},
    ),
    "a system workload with no Ready pod": ([scaler(1, None, **SAFE)], {"system-workloads": "failed"}),
    "one short of four is still available": (
        [scaler(4, "cpu", "cpu", "cpu", None, **SAFE), event("a/b", "Pulled")],
        {},
    ),
    "one scaled to zero": ([scaler(0)], {}),
    "one that would move": ([IDLE, scaler(1, "gpu")], {}),
    "one that would have nowhere to go": (
        [IDLE, scaler(1, "gpu", node_selector=o.COMPUTE)],
        {"system-workloads": "failed"},
    ),
    "an application that is down": ([o.with_pods(o.deployment("shop/web"), None), event("shop/web-1-abcde")], {}),
    "a webhook with no pod": ([HOOK, o.service("system/hook")], {"webhooks": "failed"}),
    "a webhook with no Service": ([HOOK], {"webhooks": "failed"}),
    "a webhook that fails open": ([o.webhook("system/hook", failure_policy="Ignore")], {}),
    "ready endpoints set by hand": ([HOOK, BY_HAND, endpoints("hook", True)], {}),
    "unready ones": ([HOOK, BY_HAND, endpoints("hook", False), endpoints("other", True)], {"webhooks": "failed"}),
    "unread ones": ([HOOK, BY_HAND], {"webhooks": "skipped"}),
    "an eviction that was made good": ([scaler(1, "cpu"), event("system/scaler-1-abcde")], {}),
    "an eviction that was not": (
        [scaler(4, "cpu", "cpu", "cpu", **SAFE), event("system/scaler-1-abcde")],
        {"evictions": "failed"},
    ),
    "one that was called off": (
        [scaler(4, "cpu", "cpu", "cpu", **SAFE), event("system/scaler-1-abcde", message="Cancelling deletion of")],
        {},
    ),
    "an agent evicted from a node that the lock does not reach": (
        [agent("gpu", **SAFE), event("system/agent-abcde", "Evicted", host="cpu")],
        {"evictions": "failed"},
    ),
    "an agent evicted from a node that another taint now keeps it off": (
        [
            o.node("own", taints=["own:NoExecute"]),
            agent("cpu", "gpu", **SAFE),
            event("system/agent-abcde", "EvictedByTaint", "Taint own:NoExecute on node own evicted this pod", "own"),
        ],
        {},
    ),
    "a bare system pod that the kubelet evicted": (
        [o.pod("system/one", node_name="cpu", **CRITICAL) | {"status": {"phase": "Failed", "reason": "Evicted"}}],
        {"evictions": "failed"},
    ),
    "pods whose DaemonSets were left out": (
        [agent("gpu", **SAFE)[1:]],
        dict.fromkeys(["pod-network", "kube-proxy", "csi-node-drivers", "system-daemonsets"], "skipped"),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_checks(objects, expected):
    # As with files, a later object replaces an earlier one of its name.
    unique = {(item["kind"], str(item["metadata"]["name"])): item for item in o.flatten([BASE, objects])}
    report = verified(*unique.values())
    assert not_passed(report) == expected
    assert report.exit_code() == (1 if "failed" in expected.values() else 3 if expected else 0)
    assert any(finding.severity == "error" for finding in report.findings) == report.failed


def test_cluster_dns_must_be_installed():
    assert not_passed(verified(NODES, o.pod("web", node_name="cpu"), o.service("web"))) == {"cluster-dns": "failed"}


def test_without_pods_an_eviction_is_not_taken_for_a_loss():
    report = verified(NODES, o.deployment("system/scaler", **CRITICAL), event("system/scaler-1-abcde"), complete=False)
    assert (not_passed(report)["evictions"], report.exit_code()) == ("skipped", 3)


def test_an_error_of_the_audit_on_other_nodes_is_a_warning():
    report = verified(BASE, o.node("dead", ready=False))
    assert ([(each.code, each.severity) for each in report.findings], report.failed) == (
        [("node-down", "warning")],
        False,
    )


def test_plain_manifests_prove_nothing():
    assert {check.status for check in verified(o.daemonset("system/agent")).checks} == {"skipped", "passed"}
    assert verified(o.daemonset("system/agent")).exit_code() == 3


def test_a_namespace_narrows_the_checks():
    assert not_passed(verified(BASE, agent("cpu"), namespace="kube-system")) == {}


def test_with_files_the_probes_are_skipped_and_that_counts_unless_asked_for(dump):
    arguments = ["verify", "sunk", "-f", str(dump(BASE))]
    assert CliRunner().invoke(tolerate, arguments).exit_code == 3
    assert CliRunner().invoke(tolerate, [*arguments, "--no-probe"]).exit_code == 0


def test_the_text_of_a_failure(snapshot):
    named = f"Taint {LOCK} on node gpu evicted this pod because it did not tolerate the taint."
    traces = [event("system/agent-abcde"), event("system/agent-abcde", "EvictedByTaint", named, "gpu")]
    report = verified(BASE, agent("cpu", host_paths=["/opt/cni/bin"]), HOOK, traces, event("shop/web-0"))
    assert click.unstyle(render_verify(report)) == snapshot


def test_the_text_of_a_pass(snapshot):
    assert click.unstyle(render_verify(verified(BASE, agent("gpu", **SAFE)))) == snapshot
