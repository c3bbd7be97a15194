"""The guard in a pod: its printed manifests, and an image made by the Dockerfile's steps."""

import json

import pytest

from tests.nodes.harness.cluster import SYSTEM
from tests.nodes.harness.layout import API_PORT, API_SERVER
from tests.nodes.harness.lookups import Lookups

pytestmark = pytest.mark.nodes

GUARD = "deployment/tolerate-guard"


def deploy_guard(nodes, *flags):
    printed = nodes.tolerate("guard", "sunk", "--manifests", "--image=localhost/tolerate:test", *flags)
    nodes.kubectl("apply", "--filename=-", stdin=printed.stdout)
    nodes.wait_for_rollouts([GUARD])


def wait_for_repairs(nodes, count):
    def repairs():
        return len(nodes.list("events", "--field-selector=reason=TolerationRestored"))

    nodes.wait_for("the repairs", lambda: repairs() >= count and nodes.tolerating() == SYSTEM)


def test_its_repairs_restart_nothing(nodes):
    def patch_coredns(spec):
        nodes.kubectl("patch", "deployment/coredns", "--type=merge", f"--patch={json.dumps({'spec': spec})}")

    patch_coredns({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}})
    containers, lookups = nodes.containers(), Lookups(nodes)
    assert (len(containers), nodes.tolerating()) == (6, ())
    # No server has this port, so the guard must fall back on the kubernetes Service.
    deploy_guard(nodes, "--pod-network", f"--api-server=https://{API_SERVER}:1")
    assert "Using the kubernetes Service" in nodes.kubectl("logs", GUARD)
    wait_for_repairs(nodes, len(SYSTEM))
    lookups.assert_none_failed()
    assert nodes.containers() == containers

    # As an owner's upgrade does. The pod that its rollout adds may come and go, but no other.
    lookups = Lookups(nodes)
    patch_coredns({"template": {"spec": {"tolerations": None}}})
    wait_for_repairs(nodes, len(SYSTEM) + 1)
    nodes.wait_for_rollouts()
    nodes.lock_and_see_it_evict()
    lookups.assert_none_failed()
    assert nodes.containers() == containers
    assert "forbidden" not in nodes.kubectl("logs", GUARD)


def test_it_starts_and_repairs_with_no_kube_proxy_no_pod_network_and_no_dns(nodes):
    def service_answers():
        connect = ["busybox", "nc", "-w", "1", "10.96.0.1", "443"]
        return [nodes.run(*connect, node=node["metadata"]["name"]).code == 0 for node in nodes.list("nodes")]

    def not_ready():
        keys = [[taint["key"] for taint in node["spec"]["taints"]] for node in nodes.list("nodes")]
        return all("node.kubernetes.io/not-ready" in each for each in keys)

    assert service_answers() == [True, True]
    lookups = Lookups(nodes)
    nodes.lock()
    nodes.wait_for("the evictions", lambda: not nodes.list("pods", "--selector=k8s-app in (aws-node, kube-proxy)"))
    # As after a reboot: neither leaves anything behind.
    for table in ("nat", "filter"):
        nodes.on_each_node("iptables-nft", "--table", table, "--flush")
    nodes.on_each_node("rm", "/var/lib/cni/net.d/pods.conflist")
    nodes.wait_for("the nodes to lose their pod network", not_ready)
    assert service_answers() == [False, False]
    lookups.wait_for_streak("failed", 1)

    deploy_guard(nodes)
    assert f"Using the API server at https://{API_SERVER}:{API_PORT}" in nodes.kubectl("logs", GUARD)
    wait_for_repairs(nodes, len(SYSTEM))
    nodes.wait_for_rollouts()
    lookups.wait_for_streak("answered", 20)
    verified = nodes.tolerate("verify", "sunk")
    assert verified.code == 0, verified.stdout
