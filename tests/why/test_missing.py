"""Why a pod is missing from a node, was never created, or is stuck where it is."""

import pytest

from tests.support import objects as o
from tests.support.stories import (
    CONTROL_PLANE,
    Story,
    event,
    networkless_node,
    node,
    pending,
    running,
)

POD, APP = "Pod/shop/cart-0", "Deployment/shop/cart"
AGENT = "DaemonSet/sys/agent"
NODES = [node("pool", "team=risk:NoSchedule"), node("plain")]
CREATING = ("ContainerCreating", "")
ARM = node("pool", labels={"kubernetes.io/arch": "arm64"})
UNANSWERED = 'Error creating: failed calling webhook "guard.example.com": no endpoints available for service "guard"'


def cart(*nodes, **changes):
    return running(o.deployment("shop/cart", len(nodes) or 1, tolerations=["team"]), *nodes, **changes)


def agent(*nodes, crash=None, **fields):
    return running(o.daemonset("sys/agent", **fields), *nodes, **({"crash": crash} if crash else {}))


def guard(**fields):
    return [o.webhook("policy/guard", resources=["pods"], **fields), o.service("policy/guard")]


def refused(message):
    return [cart(), event("ReplicaSet/shop/cart-1", "FailedCreate", message)]


def injectors():
    configuration, service = guard(mutating=True, failure_policy="Ignore")
    hooks = [configuration["webhooks"][0] | {"name": f"{name}.example.com"} for name in ("tags", "config", "libs")]
    return [configuration | {"webhooks": hooks}, service]


STORIES = [
    Story(
        "the control plane is beside the point when a pod crashes",
        AGENT,
        "wrong-architecture",
        ["arm64"],
        node("m", CONTROL_PLANE),
        ARM,
        agent("pool", crash="exec format error"),
    ),
    Story(
        "no IP address",
        POD,
        "daemonset-kept-off dependency-missing",
        ["team=risk", "IP address"],
        NODES,
        agent("plain", host_paths=["/etc/cni/net.d"]),
        cart("pool", waiting=CREATING),
        event(POD, "FailedCreatePodSandBox", "failed to setup network for sandbox"),
        tolerate=AGENT,
    ),
    Story(
        "the network agent crashes",
        POD,
        "pod-not-ready dependency-missing",
        ["agent-0"],
        NODES,
        agent("pool", "plain", crash="panic", tolerations=[""], host_paths=["/opt/cni/bin"]),
        cart("pool", waiting=CREATING),
    ),
    Story(
        "no Service routing for a pod that looks well",
        POD,
        "daemonset-kept-off dependency-missing",
        ["ClusterIP"],
        NODES,
        agent("plain", host_network=True, host_paths=["/run/xtables.lock"]),
        cart("pool"),
        tolerate=AGENT,
    ),
    Story(
        "no DNS cache",
        POD,
        "daemonset-kept-off dependency-missing",
        ["resolve names"],
        NODES,
        agent("plain", host_network=True, host_ports=[53]),
        cart("pool"),
        tolerate=AGENT,
    ),
    Story(
        "no cluster DNS",
        POD,
        "pending-on-taint dependency-missing",
        ["resolve names"],
        NODES[0],
        pending(o.cluster_dns(replicas=1)[0]),
        o.cluster_dns()[1],
        cart("pool", crash="no such host"),
        tolerate="Deployment/kube-system/coredns",
    ),
    Story(
        "of two CSI plugins, the one for its driver",
        POD,
        "daemonset-kept-off dependency-missing",
        ["nas.example.com"],
        NODES,
        running(o.daemonset("sys/aaa", host_paths=["/plugins_registry", "/plugins/san.example.com"]), "plain"),
        agent("plain", host_paths=["/plugins_registry", "/plugins/nas.example.com"]),
        cart("pool", waiting=CREATING),
        event(POD, "FailedMount", "driver name nas.example.com not found in the list"),
        tolerate=AGENT,
    ),
    Story(
        "a CSI driver that is not installed",
        POD,
        "csi-driver-missing",
        ["nas.example.com"],
        NODES,
        cart("pool", waiting=CREATING),
        event(POD, "FailedMount", "driver name nas.example.com not found in the list"),
    ),
    Story(
        "an agent on a host port",
        POD,
        "daemonset-kept-off dependency-missing",
        [],
        NODES,
        agent("plain", host_ports=[8126]),
        cart("pool", crash="dial tcp 10.0.0.4:8126: connection refused"),
        tolerate=AGENT,
    ),
    Story(
        "a missing log shipper does not explain a crash",
        POD,
        "pod-not-ready",
        ["exit code 1"],
        NODES,
        agent("plain"),
        cart("pool", crash="bad config"),
    ),
    Story("nor trouble a healthy pod", POD, "nothing-wrong", [], NODES, agent("plain"), cart("pool")),
    Story(
        "but it is the node's trouble",
        "Node/pool",
        "daemonset-kept-off",
        ["team=risk"],
        NODES,
        agent("plain"),
        tolerate=AGENT,
    ),
    Story(
        "it runs until its next restart",
        AGENT,
        "daemonset-lost-at-restart",
        ["pool"],
        NODES,
        agent("plain", "pool"),
        tolerate=AGENT,
    ),
    Story(
        "missed on the control plane",
        AGENT,
        "daemonset-kept-off",
        ["control-plane"],
        node("m", CONTROL_PLANE),
        agent(),
        tolerate=AGENT,
    ),
    Story(
        "a start-up taint is not for other agents",
        AGENT,
        "start-up-taint-stuck daemonset-awaits-node",
        ["uninitialized"],
        node("w", "node.cloudprovider.kubernetes.io/uninitialized:NoSchedule"),
        agent(),
    ),
    Story(
        "nor is Fargate's",
        AGENT,
        "nothing-wrong",
        ["fargate"],
        node("f", "eks.amazonaws.com/compute-type=fargate:NoSchedule"),
        node("plain"),
        agent("plain"),
    ),
    Story(
        "it selects no node", AGENT, "daemonset-not-selected", ["logs=on"], NODES, agent(node_selector={"logs": "on"})
    ),
    Story(
        "a taint keeps the webhook's backend pending",
        APP,
        "pending-on-taint webhook-blocks-pods",
        ["guard.example.com", "team=risk"],
        NODES[0],
        guard(),
        pending(o.deployment("policy/guard")),
        refused(UNANSWERED),
        tolerate="Deployment/policy/guard",
    ),
    Story(
        "the backend is blocked too",
        APP,
        "webhook-deadlock webhook-blocks-pods",
        ["namespaceSelector"],
        NODES,
        guard(),
        o.deployment("policy/guard"),
        refused(UNANSWERED),
    ),
    Story(
        "with no Event to say so",
        APP,
        "webhook-deadlock",
        ["guard.example.com"],
        NODES,
        guard(),
        o.deployment("policy/guard"),
        cart(),
        o.pod("bystander", node_name="plain"),
    ),
    Story(
        "the backend was uninstalled", APP, "webhook-blocks-pods", ["uninstalled"], NODES, guard(), refused(UNANSWERED)
    ),
    Story(
        "the tunnel to the backend is down",
        APP,
        "pending-on-taint webhook-blocks-pods",
        ["konnectivity"],
        NODES[0],
        guard(),
        running(o.deployment("policy/guard"), "pool"),
        pending(o.deployment("kube-system/konnectivity-agent", image="kas-network-proxy/proxy-agent")),
        refused(UNANSWERED),
        tolerate="Deployment/kube-system/konnectivity-agent",
    ),
    Story(
        "the webhook blocks the network that its backend needs",
        APP,
        "webhook-deadlock",
        ["guard.example.com"],
        networkless_node("w"),
        guard(),
        pending(o.deployment("policy/guard")),
        agent(tolerations=[""], host_paths=["/opt/cni/bin"]),
        refused(UNANSWERED),
    ),
    Story(
        "Ignore webhooks whose timeouts add up",
        APP,
        "webhook-timeouts",
        ["30 s", "libs.example.com"],
        NODES,
        injectors(),
        running(o.deployment("policy/guard"), "plain"),
        refused(
            "Error creating: Timeout: request did not complete within requested timeout - context deadline exceeded"
        ),
    ),
    Story(
        "a quota",
        APP,
        "creation-refused",
        ["exceeded quota"],
        NODES,
        refused("Error creating: exceeded quota: compute"),
    ),
    *(
        Story(said, POD, "wrong-architecture", ["arm64", '"proven"'], ARM, cart("pool", waiting=("ErrImagePull", said)))
        for said in (
            "no match for platform in manifest: not found",
            "no matching manifest for linux/arm64/v8 in the manifest list entries",
            'no image found in manifest list for architecture arm64, variant "v8"',
        )
    ),
    Story(
        "a crash only on one architecture",
        POD,
        "wrong-architecture",
        ["arch=amd64", '"inferred"'],
        ARM,
        node("plain"),
        cart("pool", "plain", crash=""),
    ),
    Story(
        "a Linux image on Windows",
        POD,
        "wrong-architecture",
        ["kubernetes.io/os=linux"],
        node("pool", labels={"kubernetes.io/os": "windows"}),
        node("plain"),
        cart("pool", "plain", waiting=CREATING),
    ),
    Story(
        "a failed pull is no wrong architecture",
        POD,
        "pod-not-ready",
        ["ErrImagePull"],
        ARM,
        node("plain"),
        cart("pool", "plain", waiting=("ErrImagePull", "401")),
    ),
]


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.name)
def test_missing(tells, story):
    tells(story)


def test_a_containers_output_is_never_shown(why):
    answer = why(POD, ARM, cart("pool", crash="token=hunter2 exec format error"))
    assert answer.codes == ["wrong-architecture"]
    assert "hunter2" not in str(answer.report)
