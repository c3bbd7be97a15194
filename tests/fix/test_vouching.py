"""A role alone earns no toleration."""

import pytest

from tests.support import objects as o
from tests.support.changes import change
from tests.support.offline import LOCK, snapshot_of
from tolerate.cluster.state import ClusterState
from tolerate.platforms.locks import parse_taint

PCI = "dedicated=pci:NoSchedule"
RELEASE = {"app.kubernetes.io/instance": "r"}
PRIVILEGED = o.container(security_context={"privileged": True})
BASELINE = o.namespace("t", labels={"pod-security.kubernetes.io/enforce": "baseline"})


def binding(**subject):
    return o.vouching("x") | {"subjects": [subject]}


def agent(name="t/w", **fields):
    return o.daemonset(name, **fields)


CASES = {
    "nothing": ([agent()], False),
    "kube-system": ([agent("kube-system/w")], True),
    "a host path": ([agent(host_paths=["/var/log"])], True),
    "the host's network": ([agent(host_network=True)], True),
    "the host's processes": ([agent(hostPID=True)], True),
    "the host's IPC": ([agent(hostIPC=True)], True),
    "a privileged init container": ([agent(init_containers=[PRIVILEGED])], True),
    "a host path that Pod Security refuses": ([BASELINE, agent(host_paths=["/"])], False),
    "a host path that it let through": ([BASELINE, o.with_pods(agent(host_paths=["/"]), "a")], True),
    "a webhook": ([agent(), o.service("t/w"), o.webhook("t/w")], True),
    "a webhook of a like name elsewhere": ([agent(), o.service("t/w"), o.webhook("other/w")], False),
    "an APIService": ([agent(), o.service("t/w"), o.apiservice("t/w")], True),
    "its account": ([agent(service_account_name="s"), binding(kind="ServiceAccount", namespace="t", name="s")], True),
    "its account as a user": ([agent(), binding(kind="User", name="system:serviceaccount:t:default")], True),
    "a like account elsewhere": ([agent(), binding(kind="ServiceAccount", namespace="u", name="default")], False),
    "a group of accounts": ([agent(), binding(kind="Group", name="system:serviceaccounts")], False),
    "its release": ([agent(labels=RELEASE), agent("t/other", host_network=True, labels=RELEASE)], True),
    "a like release elsewhere": ([agent(labels=RELEASE), agent("kube-system/other", labels=RELEASE)], False),
    "a release of look-alikes": ([agent(labels=RELEASE), agent("t/other", labels=RELEASE)], False),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "vouched"), CASES.values(), ids=CASES)
def test_what_vouches(objects, vouched):
    snapshot = snapshot_of(*objects)
    (workload,) = (each for ref, each in snapshot.workloads.items() if ref.name == "w")
    assert ClusterState(snapshot).vouching.holds(workload, parse_taint(PCI)) == vouched


def test_the_nine_need_nothing_more_but_only_for_the_lock():
    snapshot = snapshot_of(agent("monitoring/dcgm-exporter"))
    (workload,) = snapshot.workloads.values()
    assert [ClusterState(snapshot).vouching.holds(workload, taint) for taint in (LOCK, parse_taint(PCI))] == [
        True,
        False,
    ]


def test_no_look_alike_gets_onto_the_node_or_into_the_policy_until_it_is_named(policy_cluster, tolerate):
    cluster = policy_cluster
    cluster.create(
        o.node("pci", taints=[PCI]), o.look_alikes("tenant"), agent("logging/shipper", host_paths=["/var/log"])
    )
    cluster.create(agent("tenant/tolerant", tolerations=[PCI], node_selector={"no": "node"}))
    result = tolerate("fix", PCI, "--yes", "-o", "json")
    skipped = [each for each in result.json["changes"] if "--only" in each["reason"]]
    assert (result.code, [each["result"] for each in skipped]) == (0, ["skipped"] * 5)
    assert result.json["policies"][0]["workloads"] == ["DaemonSet/logging/shipper"]
    cluster.settle()
    assert [pod["metadata"]["namespace"] for pod in cluster.list("Pod", fields="spec.nodeName=pci")] == ["logging"]

    named = tolerate("fix", PCI, "--yes", "-o", "json", "--only", "Deployment/tenant/*", "--exclude", "*/tenant/dns")
    assert (named.json["summary"]["patched"], change(named, "Deployment/tenant/dns")["reason"]) == (3, "excluded")
    assert len(cluster.list("Pod", "tenant", fields="spec.nodeName=pci")) == 3


def test_a_pattern_that_matches_nothing_is_an_error(tolerate, dump):
    result = tolerate("fix", "sunk", "--dry-run", "-f", dump(agent()), "--only", "ds/nowhere/*")
    assert (result.code, result.stderr) == (2, "Error: DaemonSet/nowhere/* matches no workload.\n")


def test_bindings_that_cannot_be_listed_are_unseen_only_where_they_could_vouch(cluster, tolerate):
    kinds = ["pods", "nodes", "namespaces", "services", "daemonsets", "deployments", "statefulsets", "replicasets"]
    kinds += ["jobs", "cronjobs", "controllerrevisions", "persistentvolumes", "persistentvolumeclaims", "csinodes"]
    kinds += ["runtimeclasses", "apiservices", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
    cluster.create(o.node("a"), agent("kube-system/w"), o.rights("sam", (["get", "list", "patch"], kinds)))
    assert tolerate("fix", "sunk", "--yes", "--as=sam").code == 0
    cluster.create(agent(), o.vouching("t"))
    result = tolerate("fix", "sunk", "--yes", "--as=sam", "-o", "json")
    assert (result.code, [gap.partition(":")[0] for gap in result.json["unseen"]]) == (3, ["clusterrolebindings"])


def test_check_suggests_a_command_that_would_change_the_workload(tolerate, dump):
    path = dump(o.node("a"), o.with_pods(agent(), "a"))
    assert tolerate("check", "sunk", "-f", path, "-o", "json").json["nextCommand"].endswith("--only DaemonSet/t/w")
