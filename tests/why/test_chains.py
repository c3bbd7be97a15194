"""Causes that lie a step away from what the scheduler or the kubelet reports."""

import pytest

from tests.support import objects as o
from tests.support.stories import (
    UNREACHABLE,
    Story,
    daemon_pending_for,
    dead_node,
    event,
    evicted_events,
    networkless_node,
    node,
    node_pool,
    pending,
    running,
)

POD, APP, AGENT = "Pod/shop/cart-0", "Deployment/shop/cart", "DaemonSet/sys/agent"
CREATING = ("ContainerCreating", "")
ARCH = "kubernetes.io/arch"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"
OLD = {"group": "old"}
NETWORK = {"host_network": True, "host_paths": ["/opt/cni/bin"], "tolerations": [o.EVERYTHING]}
ROUTING = NETWORK | {"host_paths": ["/run/xtables.lock"]}
DISK = [o.pvc("shop/data", "disk"), o.pv("disk")]
MULTI_ATTACH = event(POD, "FailedAttachVolume", 'Multi-Attach error for volume "disk"')
DNS, DNS_SERVICE = o.cluster_dns()


def cart(replicas=1, **fields):
    return o.deployment("shop/cart", replicas, **fields)


def agent(**fields):
    return o.daemonset("sys/agent", **fields)


STORIES = [
    Story(
        "the network does not select a new node",
        "Node/new",
        "daemonset-not-selected",
        ["no IP address", "new has no label group"],
        [node("old", labels=OLD), node("new")],
        running(agent(**NETWORK, node_selector=OLD), "old"),
        running(cart(), "new", waiting=CREATING),
    ),
    Story(
        "routing does not select a pod's node",
        POD,
        "daemonset-not-selected dependency-missing",
        ["group=old", "ClusterIP"],
        [node("old", labels=OLD), node("new")],
        running(agent(**ROUTING, node_selector=OLD), "old"),
        running(cart(), "new", crash="timeout"),
    ),
    Story(
        "a node lacks the topology label of a driver that is kept off it",
        POD,
        "daemonset-kept-off pending-on-volume-zone",
        ["lacks that label"],
        [node("plain", labels={"disk.example.com/site": "x"}), node("db", "db:NoSchedule", labels={"pool": "db"})],
        running(agent(host_paths=["/kubelet/plugins_registry", "/kubelet/plugins/disk.example.com"]), "plain"),
        pending(cart(claims=["data"], tolerations=["db"], node_selector={"pool": "db"})),
        [o.pvc("shop/data", "disk"), o.pv("disk", {"disk.example.com/site": "x"})],
        tolerate=AGENT,
    ),
    Story(
        "a dead node holds the volume",
        POD,
        "node-down volume-attached-elsewhere",
        ["out-of-service", "cart-1"],
        [node("plain"), dead_node("dead"), DISK, MULTI_ATTACH],
        running(cart(claims=["data"]), "plain", "dead", waiting=CREATING),
    ),
    Story(
        "an older pod holds the volume",
        POD,
        "volume-attached-elsewhere",
        ["Recreate"],
        [node("plain"), node("other"), DISK, MULTI_ATTACH],
        running(cart(claims=["data"]), "plain", "other", waiting=CREATING),
    ),
    Story(
        "the cloud controller needs the DNS that waits for it",
        "Deployment/kube-system/coredns",
        "start-up-dns-deadlock start-up-taint-stuck",
        ["dnsPolicy"],
        [node("new", UNINITIALIZED), pending(DNS), DNS_SERVICE],
        running(
            o.deployment("sys/ccm", image="acme-cloud-controller-manager", tolerations=[UNINITIALIZED]),
            "new",
            crash="lookup",
        ),
    ),
    Story(
        "a webhook refuses the network that its backend waits for",
        "Node/new",
        "webhook-deadlock node-without-network",
        ["wait for each other", "namespace sys"],
        [networkless_node("new"), agent(**NETWORK), pending(o.deployment("policy/guard"))],
        [o.service("policy/guard"), o.webhook("policy/guard", resources=["pods"])],
    ),
    Story(
        "one of a pool's two taints is tolerated",
        POD,
        "pending-on-taint",
        ["second"],
        [node("small", cpu=1), node("big", "first:NoSchedule", "second:NoSchedule")],
        pending(cart(requests={"cpu": "4"}, tolerations=["first"])),
        tolerate=APP,
    ),
    Story(
        "the taint that it tolerates is on its own nodes too",
        POD,
        "pending-no-room",
        ["cpu"],
        [node("small", "first:NoSchedule", cpu=1), node("big", "first:NoSchedule", "second:NoSchedule")],
        pending(cart(requests={"cpu": "4"}, tolerations=["first"])),
    ),
    Story(
        "it must join a pod behind a taint",
        POD,
        "pending-on-taint",
        ["pod affinity"],
        [node("plain"), node("big", "memory:NoSchedule")],
        running(o.deployment("shop/cache", tolerations=["memory"]), "big"),
        pending(cart(affinity=o.pod_affinity("cache"))),
        tolerate=APP,
    ),
    Story(
        "its affinity asks for the tainted architecture",
        POD,
        "pending-on-taint",
        ["arm64"],
        [node("plain"), node("arm", f"{ARCH}=arm64:NoSchedule", labels={ARCH: "arm64"})],
        pending(cart(affinity=o.node_affinity({ARCH: "arm64"}))),
        tolerate=APP,
    ),
    Story(
        "two letters are swapped in a short key",
        POD,
        "toleration-misspelt-key",
        ["teir"],
        node("pool", "tier=web:NoSchedule"),
        pending(cart(tolerations=["teir=web:NoSchedule"])),
        tolerate=APP,
    ),
    Story(
        "a word in a taint says nothing of its node",
        POD,
        "pending-on-taint",
        ["maintenance=true"],
        node("only", "maintenance=true:NoSchedule"),
        pending(cart()),
        tolerate="Deployment/shop/cart",
    ),
    Story(
        "a scale-down was given up",
        POD,
        "node-draining",
        ["by hand"],
        node("only", "ToBeDeletedByClusterAutoscaler=1700000000:NoSchedule"),
        pending(cart()),
    ),
    Story(
        "a pool has the label that no node has",
        POD,
        "pending-on-launch",
        ["NodePool/render"],
        [node("plain"), node_pool("render", labels={"pool": "render"})],
        pending(cart(node_selector={"pool": "render"})),
    ),
    Story(
        "a rollout has no room for its extra pod",
        POD,
        "pending-no-room",
        ["maxSurge 0"],
        node("only"),
        running(cart(affinity=o.anti_affinity("cart")), None, "only"),
    ),
    Story(
        "another node is no help to a DaemonSet",
        AGENT,
        "pending-no-room",
        ["move pods away", "lower its request to 1"],
        node("only", cpu=1),
        daemon_pending_for(agent(requests={"cpu": "2"}), "only"),
    ),
    Story(
        "a named toleration has no time limit",
        POD,
        "held-on-dead-node",
        ["Give that toleration tolerationSeconds"],
        dead_node("dead"),
        running(cart(tolerations=[UNREACHABLE]), "dead"),
    ),
    Story(
        "nodeName leads past the scheduler",
        POD,
        "refused-by-kubelet",
        ["Replace nodeName"],
        node("full"),
        o.pod("shop/cart-0", node_name="full", owner=(pinned := cart(node_name="full")))
        | {"status": {"phase": "Failed", "reason": "OutOfcpu"}},
        pinned,
    ),
    Story(
        "the Job that makes its certificate is pending",
        POD,
        "pending-on-taint dependency-missing",
        ["lacks a secret"],
        [node("pool", "team:NoSchedule"), pending(o.job("shop/certgen"))],
        running(cart(tolerations=["team"]), "pool", waiting=CREATING),
        event(POD, "FailedMount", 'MountVolume.SetUp failed for volume "tls" : secret "cart-tls" not found'),
        tolerate="Job/shop/certgen",
    ),
    Story(
        "a device plugin on a node without the device",
        AGENT,
        "pod-not-ready",
        ["nodeSelector"],
        node("plain"),
        running(agent(host_paths=["/var/lib/kubelet/device-plugins"]), "plain", crash="no device"),
    ),
    Story(
        "a new DaemonSet preempts it",
        POD,
        "preempted",
        ["agent-0"],
        [node("only"), running(agent(priority=1000), "only", bound=890)],
        running(cart(), "only", deleted=900, disruption="PreemptionByScheduler"),
    ),
    Story(
        "a short outage outlasted a shorter timer",
        POD,
        "evicted-by-taint",
        ["raise tolerationSeconds"],
        [node("back", since=130), evicted_events(POD, "back", -900, 115)],
        running(cart(tolerations=[o.toleration(f"{UNREACHABLE}:NoExecute", 10)]), "back")[:2],
    ),
    Story(
        "the subnet is used up",
        POD,
        "pod-not-ready",
        ["run out of IP addresses"],
        [node("plain"), running(cart(), "plain", waiting=CREATING)],
        event(POD, "FailedCreatePodSandBox", "add cmd: failed to assign an IP address to container"),
    ),
]


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.name)
def test_chains(tells, story):
    tells(story)


STATIC_PROXY = o.pod("sys/proxy", image="kube-proxy", node_name="new", annotations={"kubernetes.io/config.mirror": "1"})


@pytest.mark.parametrize(
    ("role", "others"),
    [
        pytest.param(NETWORK, [node("new")], id="switched off, and pods run"),
        pytest.param(ROUTING, [node("new"), STATIC_PROXY], id="a static proxy"),
        pytest.param(
            ROUTING,
            [node("new"), running(o.daemonset("sys/cilium", image="cilium/cilium", **NETWORK), "new")],
            id="eBPF",
        ),
        pytest.param(ROUTING, [node("new", labels={"kubernetes.io/os": "windows"})], id="Windows"),
        pytest.param(ROUTING, [node("new", labels={"eks.amazonaws.com/compute-type": "auto"})], id="Auto Mode"),
    ],
)
def test_a_node_that_is_served_otherwise_is_not_left_out(why, role, others):
    assert why(None, agent(**role, node_selector=OLD), others, running(cart(), "new")).healthy


def test_an_evicted_pods_replacement_is_named(why):
    evicted = running(cart(), "closed", "plain", deleted=0, disruption="DeletionByTaintManager")
    evicted[-1]["metadata"]["creationTimestamp"] = evicted[-2]["metadata"]["deletionTimestamp"]
    answer = why(POD, node("closed", "team:NoExecute"), node("plain"), evicted)
    assert "a replacement, cart-1, is ready on plain" in answer.findings[0]["evidence"]
