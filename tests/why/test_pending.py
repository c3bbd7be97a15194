"""Why a pod is pending, and whether a toleration is the cure."""

import pytest

from tests.support import objects as o
from tests.support.stories import (
    CONTROL_PLANE,
    NOT_READY,
    UNREACHABLE,
    Story,
    daemon_pending_for,
    dead_node,
    event,
    karpenter,
    networkless_node,
    node,
    node_pool,
    pending,
    running,
)

POD, APP = "Pod/shop/cart-0", "Deployment/shop/cart"
GPU = "nvidia.com/gpu"
MASTER = node("master", CONTROL_PLANE, labels={"node-role.kubernetes.io/control-plane": ""})
FARGATE = node(
    "fargate-1",
    "eks.amazonaws.com/compute-type=fargate:NoSchedule",
    labels={"eks.amazonaws.com/compute-type": "fargate"},
    pods=1,
)
POOL = node("pool-1", "team=risk:NoSchedule", labels={"team": "risk"})
GPU_NODE = node("gpu-1", f"{GPU}=present:NoSchedule", "tier=ml:NoSchedule")
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"


def cart(**fields):
    return pending(o.deployment("shop/cart", **fields))


def on_pool(*tolerations):
    return [POOL, node("plain"), cart(node_selector={"team": "risk"}, tolerations=list(tolerations))]


def plugin(**fields):
    return o.daemonset("gpu/advertiser", host_paths=["/var/lib/kubelet/device-plugins"], **fields)


def network(**fields):
    return o.daemonset("net/mesh", host_paths=["/opt/cni/bin"], host_network=True, **fields)


TRAINER = cart(requests={GPU: 1}, tolerations=[GPU, "tier"])
DNS = o.cluster_dns(replicas=1)

STORIES = [
    Story("GPU nodes are not for a web application", POD, "pending-on-taint", ["general pool"], GPU_NODE, cart()),
    Story(
        "but they are for the hook of a chart that lives there",
        POD,
        "pending-on-taint",
        [GPU],
        GPU_NODE,
        running(o.deployment("shop/main", tolerations=[GPU, "tier"]), "gpu-1"),
        cart(),
        tolerate=APP,
    ),
    Story(
        "a pool could launch a node for it",
        POD,
        "pending-on-launch",
        ["NodePool/general"],
        POOL,
        node_pool("general"),
        cart(),
    ),
    Story(
        "but Karpenter is kept off the nodes there are",
        POD,
        "pending-on-taint pending-on-launch",
        ["team=risk"],
        POOL,
        node_pool("general"),
        pending(karpenter()),
        cart(),
        tolerate="Deployment/scaling/launcher",
    ),
    Story(
        "the GPU pool is at zero, and tainted",
        POD,
        "pending-on-pool-taint",
        [GPU],
        node("w"),
        plugin(node_selector={"accel": "yes"}),
        node_pool("gpus", taints=[f"{GPU}:NoSchedule"]),
        cart(requests={GPU: 1}),
        tolerate=APP,
    ),
    Story("it selects a pool whose taint it lacks", POD, "pending-on-taint", ["team=risk"], on_pool(), tolerate=APP),
    Story("wrong effect", POD, "toleration-wrong-effect", ["NoExecute"], on_pool("team=risk:NoExecute"), tolerate=APP),
    Story("wrong value", POD, "toleration-wrong-value", ["fraud"], on_pool("team=fraud"), tolerate=APP),
    Story("wrong case", POD, "toleration-wrong-case", ["Risk"], on_pool("team=Risk"), tolerate=APP),
    Story("Equal with no value", POD, "toleration-no-value", ["Exists"], on_pool({"key": "team"}), tolerate=APP),
    Story("misspelt key", POD, "toleration-misspelt-key", ["teams"], on_pool("teams=risk"), tolerate=APP),
    Story(
        "one of two taints is tolerated",
        POD,
        "pending-on-taint",
        ["tier=ml"],
        node("g", f"{GPU}:NoSchedule", "tier=ml:NoSchedule", resources={GPU: 1}),
        node("plain"),
        cart(requests={GPU: 1}, tolerations=[GPU]),
        tolerate=APP,
    ),
    Story(
        "full workers are no reason to enter another team's pool",
        POD,
        "pending-no-room",
        ["cpu", "lower its request to 2"],
        MASTER,
        POOL,
        node("small", cpu=2),
        cart(requests={"cpu": 4}),
    ),
    Story(
        "nor is a retired key that came with the chart",
        POD,
        "pending-no-room",
        ["memory"],
        MASTER,
        node("small", memory="1Gi"),
        cart(requests={"memory": "2Gi"}, tolerations=["node-role.kubernetes.io/master"]),
    ),
    Story(
        "nor a toleration for its own, full, pool",
        POD,
        "pending-no-room",
        ["cpu"],
        POOL,
        node("own", "team=web:NoSchedule", cpu=1),
        cart(requests={"cpu": 4}, tolerations=["team=web"]),
    ),
    Story("an application on a cluster with no workers", POD, "pending-on-taint", ["Add worker nodes"], MASTER, cart()),
    Story(
        "one that asks for the control plane",
        POD,
        "pending-on-taint",
        ["control-plane"],
        MASTER,
        node("w"),
        cart(node_selector={"node-role.kubernetes.io/control-plane": ""}),
        tolerate=APP,
    ),
    Story(
        "only a system pool",
        POD,
        "pending-on-taint",
        ["CriticalAddonsOnly"],
        node("s", "CriticalAddonsOnly=true:NoSchedule"),
        cart(),
    ),
    Story(
        "the template has it and the pod does not",
        POD,
        "pending-on-taint",
        ["Delete the pod"],
        POOL,
        pending(o.statefulset("shop/cart", tolerations=["team"]), spec={"tolerations": []}),
    ),
    Story(
        "a taint is not a label",
        POD,
        "pending-on-selector",
        ["a taint is not a label"],
        node("a", "disk=ssd:NoSchedule"),
        cart(node_selector={"disk": "ssd"}, tolerations=["disk"]),
    ),
    Story(
        "affinity for a zone with no node",
        POD,
        "pending-on-selector",
        ["west", "east"],
        node("a", labels={o.ZONE: "east"}),
        MASTER,
        cart(affinity=o.node_affinity({o.ZONE: "west"})),
    ),
    Story(
        "more replicas than workers",
        APP,
        "pending-no-room",
        ["anti-affinity"],
        MASTER,
        node("w"),
        running(o.deployment("shop/cart", 2, affinity=o.anti_affinity("cart")), None, "w"),
    ),
    Story(
        "a tainted node counts as a spread domain",
        POD,
        "pending-no-room",
        ["nodeTaintsPolicy"],
        MASTER,
        node("w"),
        running(o.deployment("shop/cart", 2, topology_spread_constraints=[o.spread("cart")]), None, "w"),
    ),
    Story(
        "a host port",
        POD,
        "pending-no-room",
        ["8443", "Pod/edge/proxy"],
        node("w"),
        o.pod("edge/proxy", node_name="w", host_ports=[8443]),
        cart(host_ports=[8443]),
    ),
    Story(
        "too many pods", POD, "pending-no-room", ["maxPods"], node("w", pods=1), o.pod("other", node_name="w"), cart()
    ),
    Story(
        "the only worker is cordoned",
        POD,
        "node-draining pending-on-unfit-nodes",
        ["unschedulable"],
        MASTER,
        node("w", unschedulable=True),
        cart(),
    ),
    Story(
        "or short of disk",
        POD,
        "node-pressure",
        ["disk-pressure"],
        POOL,
        node("w", "node.kubernetes.io/disk-pressure:NoSchedule"),
        cart(),
    ),
    Story("or dead", POD, "node-down", [UNREACHABLE], POOL, dead_node("w"), cart()),
    Story(
        "its volume's zone has no node",
        POD,
        "pending-on-volume-zone",
        ["west", "data"],
        node("w", labels={o.ZONE: "east"}),
        o.pv("disk", {o.ZONE: "west"}),
        o.pvc("shop/data", "disk"),
        cart(claims=["data"]),
    ),
    Story(
        "or only another team's",
        POD,
        "pending-on-volume-zone",
        ["west", "team=risk"],
        node("w", labels={o.ZONE: "east"}),
        node("p", "team=risk:NoSchedule", labels={o.ZONE: "west"}),
        o.pv("disk", {o.ZONE: "west"}),
        o.pvc("shop/data", "disk"),
        cart(claims=["data"]),
    ),
    Story(
        "the provisioner is pending on a taint",
        POD,
        "pending-on-taint pending-on-claim",
        ["data", "team=risk"],
        POOL,
        o.pvc("shop/data"),
        cart(claims=["data"], tolerations=["team"]),
        pending(o.deployment("disks/maker", image="csi-provisioner")),
        tolerate="Deployment/disks/maker",
    ),
    Story(
        "a claim that waits for its pod is not the cause",
        POD,
        "pending-on-taint",
        ["team=risk"],
        POOL,
        o.pvc("shop/data"),
        cart(claims=["data"]),
        tolerate=APP,
    ),
    Story(
        "no GPU, since a taint keeps the plugin off",
        POD,
        "daemonset-kept-off pending-no-device",
        ["tier=ml", GPU],
        GPU_NODE,
        node("plain"),
        running(plugin(tolerations=[GPU]), "plain"),
        TRAINER,
        tolerate="DaemonSet/gpu/advertiser",
    ),
    Story(
        "since the plugin wants a label",
        POD,
        "daemonset-not-selected pending-no-device",
        ["accel=yes"],
        GPU_NODE,
        plugin(node_selector={"accel": "yes"}),
        TRAINER,
    ),
    Story(
        "since the agent that sets that label is kept off",
        POD,
        "daemonset-kept-off",
        ["node-feature-discovery", "tier=ml"],
        GPU_NODE,
        plugin(node_selector={"nvidia.com/gpu.present": "true"}, tolerations=[""]),
        o.daemonset("gpu/node-feature-discovery", image="nfd/node-feature-discovery"),
        TRAINER,
        tolerate="DaemonSet/gpu/node-feature-discovery",
    ),
    Story(
        "since the plugin crashes",
        POD,
        "pod-not-ready pending-no-device",
        ["advertiser"],
        GPU_NODE,
        running(plugin(tolerations=[""]), "gpu-1", crash="no driver"),
        TRAINER,
    ),
    Story("since there is no plugin", POD, "pending-no-device", ["no device plugin"], GPU_NODE, TRAINER),
    Story(
        "all GPUs are in use",
        POD,
        "pending-no-room",
        ["Pod/ml/hog"],
        node("g", resources={GPU: 1}),
        POOL,
        running(plugin(), "g"),
        o.pod("ml/hog", node_name="g", requests={GPU: 1}),
        TRAINER,
    ),
    Story("no Fargate profile", POD, "pending-on-fargate", ["profile", "shop"], FARGATE, cart()),
    Story(
        "an annotation keeps it off Fargate",
        POD,
        "pending-on-fargate",
        ["compute-type: ec2"],
        pending(o.deployment("shop/cart"), notes={"eks.amazonaws.com/compute-type": "ec2"}),
    ),
    Story(
        "a DaemonSet tolerates Fargate",
        "DaemonSet/logs/tail",
        "daemonset-on-fargate",
        ["NotIn"],
        FARGATE,
        daemon_pending_for(o.daemonset("logs/tail", tolerations=[""]), "fargate-1"),
    ),
    Story(
        "a DaemonSet's pod finds its node full",
        "DaemonSet/logs/tail",
        "pending-no-room",
        ["PriorityClass"],
        node("w", cpu=1),
        daemon_pending_for(o.daemonset("logs/tail", requests={"cpu": 2}), "w"),
    ),
    Story(
        "the agent that removes a start-up taint is kept off by another",
        POD,
        "daemonset-kept-off start-up-taint-stuck pending-on-unfit-nodes",
        ["team=risk", "agent-not-ready"],
        node("w", "nas.csi.example.com/agent-not-ready:NoExecute", "team=risk:NoSchedule"),
        o.daemonset(
            "disks/mounter",
            host_paths=["/plugins/nas.csi.example.com"],
            tolerations=["nas.csi.example.com/agent-not-ready"],
        ),
        cart(tolerations=["team"]),
        tolerate="DaemonSet/disks/mounter",
    ),
    Story(
        "or runs and leaves it",
        POD,
        "start-up-taint-stuck",
        ["DaemonSet/net/mesh", "may patch nodes"],
        node("w", "node.cilium.io/agent-not-ready=true:NoSchedule"),
        running(network(image="cilium/cilium", tolerations=[""]), "w"),
        cart(),
    ),
    Story(
        "a NodePool's start-up taint has no agent",
        POD,
        "start-up-taint-stuck",
        ["example.com/warming"],
        node("w", "example.com/warming:NoSchedule"),
        node_pool("p", startup_taints=["example.com/warming:NoSchedule"]),
        cart(),
    ),
    Story(
        "no cloud controller",
        POD,
        "start-up-taint-stuck",
        ["cloud-controller-manager"],
        node("w", UNINITIALIZED),
        cart(),
    ),
    Story(
        "the cloud controller waits for itself",
        POD,
        "pending-on-taint start-up-taint-stuck",
        ["uninitialized"],
        node("w", UNINITIALIZED),
        cart(),
        pending(
            o.deployment("kube-system/acme-cloud-controller", containers=[o.container(args=["--cloud-provider=acme"])])
        ),
        tolerate="Deployment/kube-system/acme-cloud-controller",
    ),
    Story("no network plugin", POD, "node-without-network", ["CNI", NOT_READY], networkless_node("w"), cart()),
    Story(
        "the network plugin does not tolerate not-ready",
        POD,
        "daemonset-kept-off node-without-network",
        [NOT_READY],
        networkless_node("w"),
        network(),
        cart(),
        tolerate="DaemonSet/net/mesh",
    ),
    Story(
        "the network's operator does not either",
        POD,
        "pending-on-taint node-without-network",
        [NOT_READY],
        networkless_node("w"),
        pending(o.deployment("net/fabric-operator", host_network=True)),
        cart(),
        tolerate="Deployment/net/fabric-operator",
    ),
    Story(
        "the autoscaler has only its own nodes",
        POD,
        "autoscaler-stranded pending-no-room",
        ["karpenter.sh/nodepool"],
        node("k", labels={"karpenter.sh/nodepool": "p"}, cpu=1),
        pending(karpenter()),
        cart(requests={"cpu": 2}),
    ),
    Story(
        "or a tainted pool that is not",
        "Deployment/scaling/launcher",
        "pending-on-taint",
        ["team=risk"],
        POOL,
        node("k", labels={"karpenter.sh/nodepool": "p"}),
        pending(karpenter()),
        tolerate="Deployment/scaling/launcher",
    ),
    *(
        Story(
            f"Karpenter and CoreDNS wait for each other, asked of {subject}",
            subject,
            "autoscaler-dns-deadlock",
            ["dnsPolicy", "coredns"],
            FARGATE,
            pending(DNS[0]),
            DNS[1],
            running(
                karpenter(tolerations=["eks.amazonaws.com/compute-type"]), "fargate-1", crash="lookup sts: i/o timeout"
            ),
        )
        for subject in ("Deployment/kube-system/coredns", "Deployment/scaling/launcher")
    ),
    Story(
        "the pool that could make its node is tainted",
        POD,
        "pending-on-pool-taint",
        ["NodePool batch", "work=batch"],
        node("w"),
        node_pool("batch", labels={"work": "batch"}, taints=["work=batch:NoSchedule"]),
        node_pool("other"),
        cart(node_selector={"work": "batch"}),
        tolerate=APP,
    ),
    Story(
        "no pool offers its label",
        POD,
        "pending-on-selector",
        ["nodegroup"],
        node("w"),
        node_pool("p", taints=["a=b:NoSchedule"]),
        cart(node_selector={"eks.amazonaws.com/nodegroup": "old"}),
    ),
    Story(
        "a node group at zero is tainted",
        POD,
        "pending-on-pool-taint",
        ["work=batch"],
        node("w"),
        cart(node_selector={"work": "batch"}),
        event(POD, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 node(s) had untolerated taint {work: batch}"),
        tolerate=APP,
    ),
    Story(
        "a scheduling gate", POD, "pending-not-considered", ["gates"], POOL, cart(scheduling_gates=[{"name": "quota"}])
    ),
    Story(
        "a scheduler that is not there", POD, "pending-not-considered", ["gang"], node("w"), cart(scheduler_name="gang")
    ),
]


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.name)
def test_pending(tells, story):
    tells(story)


def test_every_reason_is_given_for_each_group_of_nodes(why):
    small = [node(f"small-{n}", "team=risk:NoSchedule", cpu=1) for n in range(2)]
    answer = why(POD, small, node("big"), cart(requests={"cpu": 2}, node_selector={"disk": "ssd"}))
    assert answer.findings[0]["evidence"][-2:] == [
        "1 node (big): no label disk=ssd for its node selector",
        "2 nodes (small-0 and small-1): no label disk=ssd for its node selector; "
        "untolerated taint team=risk:NoSchedule; not enough cpu",
    ]
