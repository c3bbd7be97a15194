"""The sandbox behaves as a cluster does, and the fixtures on it can be trusted."""

import pytest

from tests.support import objects as o
from tests.support.objects import LOCK_TOLERATION, daemonset, deployment, node, pod
from tolerate.clients.kube import ApiError
from tolerate.clients.proxy import connect
from tolerate.kube.errors import TolerateError
from tolerate.sandbox.box import compute_nodes, sample


def phases(cluster, ref=None):
    return sorted(pod["status"]["phase"] for pod in cluster.pods(ref))


def test_a_taint_evicts_only_the_pods_that_do_not_tolerate_it(cluster):
    cluster.create(node("a"), deployment("web", 2), daemonset("agent", tolerations=[LOCK_TOLERATION]))
    agent, web = cluster.uids("DaemonSet/default/agent"), cluster.uids("Deployment/default/web")
    assert phases(cluster) == ["Running"] * 3

    cluster.taint("a")
    assert cluster.uids() & (agent | web) == agent
    assert phases(cluster, "Deployment/default/web") == ["Pending"] * 2

    cluster.untaint("a")
    assert phases(cluster) == ["Running"] * 3


def test_the_lock_takes_dns_and_the_operators_from_the_sample(cluster):
    cluster.create(sample())
    assert set(phases(cluster)) == {"Running"}
    assert cluster.get("Pod/tenant-slurm/slurm-login-0")["spec"]["nodeName"] == "control-1"

    cluster.taint(*compute_nodes())
    down = {item["metadata"]["name"] for item in cluster.list("Deployment") if "readyReplicas" not in item["status"]}
    assert down == set(cluster.names("Deployment")) - {"ebs-csi-controller"}
    assert phases(cluster, "DaemonSet/monitoring/dcgm-exporter") == []
    assert phases(cluster, "StatefulSet/tenant-slurm/slurm-gpu-workers") == ["Running"] * 3


def test_the_whole_corpus_runs(cluster, corpus):
    cluster.create(corpus.nodes(), corpus())
    cluster.wait_until_running()
    assert phases(cluster) == ["Running"] * 80
    # MOCO's fail-closed webhook would refuse this.
    cluster.create(o.statefulset("db"))
    assert phases(cluster, "StatefulSet/default/db") == ["Running"]


def test_every_builder_makes_something_that_runs(cluster):
    cluster.create(
        node("a", labels={o.ZONE: "east"}, taints=["gpu:NoSchedule"], resources={"example.com/gpu": "1"}),
        node("b", labels={o.ZONE: "west"}),
        o.pv("disk", {o.ZONE: "east"}),
        o.pvc("data", "disk"),
        pod("stored", claims=["data"], tolerations=["gpu"], requests={"example.com/gpu": "1"}),
        o.job("batch", affinity=o.node_affinity({o.ZONE: "west"}), host_ports=[80], host_paths=["/run"]),
        o.cronjob("nightly"),
        o.statefulset("db", affinity=o.anti_affinity("db"), init_containers=[o.container("setup")]),
        o.replicaset("old", topology_spread_constraints=[o.spread("old")]),
        o.cluster_dns(replicas=1),
    )
    assert phases(cluster) == ["Running"] * 5
    assert cluster.get("Pod/default/stored")["spec"]["nodeName"] == "a"


def test_settling_waits_for_a_whole_rollout(cluster):
    cluster.create(node("a"), node("b"), deployment("web", 3), daemonset("agent"))
    before = cluster.uids()
    cluster.kubelet.delay = 0.3
    for ref in ("Deployment/default/web", "DaemonSet/default/agent"):
        cluster.patch(ref, {"spec": {"template": {"spec": {"tolerations": [LOCK_TOLERATION]}}}})
    cluster.settle()
    assert phases(cluster) == ["Running"] * 5
    assert not cluster.uids() & before


def test_settling_names_what_it_waited_for(cluster):
    cluster.kubelet.delay = 60
    cluster.create(node("a"), pod("slow", node_name="a"), settle=False)
    with pytest.raises(TolerateError, match="default/slow waits for the kubelet"):
        cluster.settle(0.3)


def test_the_kubelet_holds_pods_back_until_released(cluster):
    cluster.kubelet.hold = lambda pod: pod["metadata"]["name"] == "held"
    cluster.kubelet.hold_terminating = lambda pod: True
    cluster.create(node("a"), pod("held"), pod("leaving"))
    cluster.delete("Pod/default/leaving")
    cluster.settle()
    assert cluster.get("Pod/default/held")["status"]["phase"] == "Pending"
    assert "deletionTimestamp" in cluster.get("Pod/default/leaving")["metadata"]

    cluster.kubelet.reset()
    cluster.settle()
    assert (cluster.names("Pod"), phases(cluster)) == (["held"], ["Running"])


def test_the_api_server_has_no_address_to_dial(cluster):
    host = node("a")
    host["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
    hook = [
        deployment("hook"),
        o.service("hook"),
        o.webhook("hook", resources=["pods"]),
        o.apiservice("hook"),
    ]
    cluster.create(host, hook[:2])
    cluster.create(hook[2:])

    with pytest.raises(ApiError, match="no endpoints available"):
        cluster.create(pod("refused"))
    (available,) = cluster.get("APIService/v1.metrics.example.com")["status"]["conditions"]
    assert available["reason"] == "MissingEndpoints"
    assert "no preferred addresses" in cluster.kubectl("logs", "deployment/hook", check=False).stderr


def test_tokens_and_impersonation_carry_their_own_rights(cluster):
    cluster.create(o.manifest("v1", "ServiceAccount", "ops/robot"), o.rights("reader", (["list"], ["nodes"])))
    whoami = cluster.kubectl("auth", "whoami", "-o=json", "--token", cluster.token("ops/robot"))
    assert whoami.json["status"]["userInfo"]["username"] == "system:serviceaccount:ops:robot"
    assert cluster.kubectl("get", "nodes", "--as=reader").code == 0
    assert "Forbidden" in cluster.kubectl("get", "pods", "--as=reader", check=False).stderr


def test_only_writes_through_the_proxy_are_listed(cluster):
    cluster.create(node("a"), deployment("web"))
    cluster.kubectl("label", "node", "a", "by=kubectl")
    patch = [{"op": "add", "path": "/spec/paused", "value": True}]
    with connect(cluster.connection, writes=True) as api:
        api.patch(cluster.path("Deployment/default/web"), patch, dict)
    assert cluster.wait_until(cluster.writes) == [("patch", "deployments", "default", "web", 200, patch, False)]


def test_a_custom_kind_is_created_with_its_definition(cluster):
    names = {"kind": "Widget", "plural": "widgets"}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}
    definition = o.manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "widgets.example.com",
        namespaced=False,
        spec=spec,
    )
    cluster.create(o.manifest("example.com/v1", "Widget", "shop/one"), definition)
    assert cluster.names("Widget", "shop") == ["one"]


def test_a_wipe_in_mid_eviction_leaves_nothing_and_the_same_names_work_again(cluster):
    kinds = ("Namespace", "Node", "Pod", "ReplicaSet", "Service", "ValidatingWebhookConfiguration")
    empty = {kind: cluster.names(kind) for kind in kinds}
    for _ in range(2):
        cluster.create(sample())
        cluster.create(o.namespace("default", labels={"changed": "yes"}))
        assert set(phases(cluster)) == {"Running"}
        cluster.taint(settle=False)
        cluster.wipe()
        assert {kind: cluster.names(kind) for kind in kinds} == empty
        assert "changed" not in cluster.get("Namespace/default")["metadata"]["labels"]


def test_admission_policies_are_served_only_on_request(cluster, policy_cluster):
    assert policy_cluster.list("MutatingAdmissionPolicy") == []
    assert "mutatingadmissionpolicies" not in cluster.kubectl("api-resources", "-o=name").stdout
