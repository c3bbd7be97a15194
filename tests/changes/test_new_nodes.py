"""The node `old` goes. What a pool's new nodes are like, and which pods can share one."""

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.checked import w
from tests.support.migration import ON_OLD, node_class
from tests.support.objects import ZONE
from tests.support.pools import KARPENTER, LARGE, NODES, REMOVE, TRAIT, group, pods, pool
from tolerate.kube.nodes import INSTANCE_TYPE, OS, REGION

CAPACITY = "karpenter.sh/capacity-type"
BIG_DISK = {"requests": {"ephemeral-storage": "50Gi"}}
GPU = {"requests": {"nvidia.com/gpu": 1}}
UUID = "7ec5a1b2-1111-2222-3333-444455556666"
AUTO_MODE = {"nodeClassRef": {"group": "eks.amazonaws.com", "name": "default"}}


def classed(*requirements, name="default", **fields):
    return [pool(*requirements or [LARGE], template={"nodeClassRef": {"name": "default"}}), node_class(name, **fields)]


def image(alias, *requirements, **fields):
    return classed(*requirements, amiSelectorTerms=[{"alias": f"{alias}@latest"}], **fields)


def described(kind="m5.large", **fields):
    return {"nodegroup": {"nodegroupName": "new", "instanceTypes": [kind], **fields}}


DISKS = [
    {"deviceName": f"/dev/xvd{letter}", "ebs": {"volumeSize": size}} for letter, size in (("a", "20Gi"), ("b", "99Gi"))
]
SMALL_AUTO = o.manifest(
    "eks.amazonaws.com/v1", "NodeClass", "default", namespaced=False, spec={"ephemeralStorage": {"size": "20Gi"}}
)
PLUGIN = w("old", name="kube-system/plugin", kind=o.daemonset, image="nvidia/k8s-device-plugin", node_selector=ON_OLD)
OWN_PLUGIN = w("old", name="kube-system/own", kind=o.daemonset, host_paths=["/var/lib/kubelet/device-plugins"])
G5 = (INSTANCE_TYPE, "In", "g5.xlarge")
FATES = {
    "its class is not Ready": (classed(status={"conditions": [{"type": "Ready", "status": "False"}]}), pods(), "down"),
    "its class does not exist": (classed()[:1], [pods(), node_class("other")], "down"),
    "its subnets are elsewhere": (
        classed(status={"subnets": [{"zone": "z2"}]}), pods(node_selector={ZONE: "z1"}), "down",
    ),
    "its image is Windows": (image("windows2022"), pods(node_selector={OS: "linux"}), "down"),
    "Amazon Linux writes to its first disk": (image("al2023", blockDeviceMappings=DISKS), pods(**BIG_DISK), "down"),
    "Bottlerocket to its second": (image("bottlerocket", blockDeviceMappings=DISKS), pods(**BIG_DISK), "moves"),
    "the instance store": (
        classed((INSTANCE_TYPE, "In", "m5d.xlarge"), instanceStorePolicy="RAID0"), pods(**BIG_DISK), "moves",
    ),
    "Auto Mode's own disk": (pool(template=AUTO_MODE), pods(**BIG_DISK), "moves"),
    "and its class's": ([pool(template=AUTO_MODE), SMALL_AUTO], pods(**BIG_DISK), "down"),
    "Auto Mode has no small type": (
        pool(template=AUTO_MODE), pods(node_selector={"eks.amazonaws.com/instance-size": "small"}), "down",
    ),
    "nor more than 110 pods": (
        pool((INSTANCE_TYPE, "In", "m5.4xlarge"), template=AUTO_MODE, limits={"cpu": 16}), pods(111), "degraded",
    ),
    "another class is selected": (classed(), pods(node_selector={"karpenter.k8s.aws/ec2nodeclass": "gpu"}), "down"),
    "another region": (pool(), [o.node("x", labels={REGION: "r1"}), pods(node_selector={REGION: "r2"})], "down"),
    "a trait that the table lacks": (pool(), pods(node_selector={f"{TRAIT}network-bandwidth": "9"}), "unknown"),
    "only reservations": (pool((CAPACITY, "In", "reserved")), pods(), "unknown"),
    "a launch template has the disk": (described(launchTemplate={"id": "lt"}), pods(**BIG_DISK), "unknown"),
    "eksctl's reservation": (group(kubeletExtraConfig={"kubeReserved": {"cpu": "1500m"}}), pods(cpu=3), "down"),
    "eksctl's own bootstrap": (group(overrideBootstrapCommand="sh"), pods(), "unknown"),
    "an image with no driver": (
        described("g5.xlarge", amiType="AL2023_x86_64_STANDARD"), [OWN_PLUGIN, pods(**GPU)], "unknown",
    ),
    "Amazon Linux has no device plugin": (described("g5.xlarge", amiType="AL2023_x86_64_NVIDIA"), pods(**GPU), "down"),
    "nor has it by a node class": (image("al2023", G5), pods(**GPU), "down"),
    "unless the cluster brings one": (image("al2023", G5), [OWN_PLUGIN, pods(**GPU)], "moves"),
    "Bottlerocket has its own": (image("bottlerocket", G5), pods(**GPU), "moves"),
    "the device plugin stays behind": (pool(), [PLUGIN, pods(**GPU)], "down"),
    "fewer subnets than zones": (
        described(subnets=["s"]), [o.node("x", labels={ZONE: "z2"}), pods(node_selector={ZONE: "z1"})], "unknown",
    ),
    "a DaemonSet holds the port": (
        group(), [w(name="agent", kind=o.daemonset, host_ports=[80]), pods(host_ports=[80])], "down",
    ),
    "no room beside its peer": (
        group(desiredCapacity=4), [pods(name="peer", cpu=3), pods(cpu=2, affinity=o.pod_affinity("peer"))], "down",
    ),
    "Karpenter picks a type for both": (
        pool(), [pods(name="peer", cpu=3), pods(cpu=2, affinity=o.pod_affinity("peer"))], "moves",
    ),
    "a node has one capacity type": (
        pool(LARGE, limits={"cpu": 2}),
        [pods(name="first", cpu=1, node_selector={CAPACITY: "spot"}), pods(node_selector={CAPACITY: "on-demand"})],
        "down",
    ),
    "Karpenter goes by its own count of pods": (
        pool(LARGE, limits={"cpu": 2}),
        [o.node("x", labels={INSTANCE_TYPE: "m5.large"}, cpu=2, pods=110, taints=["x:NoSchedule"]), pods(30)],
        "degraded",
    ),
    "too large for any new node, and scaled to zero": (group(), w(cpu=12), "fragile"),
    "a suspended Job": (group(), o.job("w", spec={"suspend": True}, node_selector=ON_OLD), "fragile"),
}  # fmt: skip


@pytest.mark.parametrize(("added", "objects", "outcome"), FATES.values(), ids=FATES)
def test_what_becomes_of_a_workload(check, added, objects, outcome):
    assert check(REMOVE, NODES, KARPENTER, objects, add=added)["w"]["outcome"] == outcome


def test_the_remedy_names_the_missing_device_plugin(check):
    answer = check(REMOVE, NODES, KARPENTER, pods(**GPU), add=image("al2023", G5))
    assert "no device plugin for nvidia.com/gpu" in answer.finding("workload-down")["remedy"]["text"]


def test_a_type_that_cannot_hold_its_daemon_sets(check):
    agent = w("old", name="agent", kind=o.daemonset, requests={"memory": "32Gi"})
    finding = check(REMOVE, NODES, agent, add=group()).finding("pool-too-small")
    assert finding["message"] == "A m5.xlarge has too little memory for its DaemonSets."


@pytest.mark.parametrize(
    ("flags", "priority", "outcome"),
    [
        ([], 0, "moves"),
        ([], -11, "down"),
        (["--expendable-pods-priority-cutoff=-20"], -11, "moves"),
        (["--nodes=1:5:eks-old-1"], 0, "down"),
        (["--nodes=1:5:eks-old-1", "--nodes", f"0:5:eks-new-{UUID}"], 0, "moves"),
        (["--nodes=0:5:eks-new-gpu-1"], 0, "down"),
        ([f"--nodes=0:0:eks-new-{UUID}"], 0, "down"),
        ([f"--nodes=0:5:eks-new-b-{UUID}"], 0, "down"),
        (["--max-nodes-total=2"], 0, "down"),
        (["--cores-total=0:70"], 0, "down"),
    ],
)
def test_the_autoscaler_grows_a_group_by_its_flags(check, flags, priority, outcome):
    scaler = w("fixed", name="kube-system/scaler", containers=[o.container(image="cluster-autoscaler", args=flags)])
    answer = check(REMOVE, NODES, scaler, pods(priority=priority), add=group(desiredCapacity=0, maxSize=5))
    assert answer["w"]["outcome"] == outcome


@pytest.mark.parametrize(
    ("flag", "most", "stranded"),
    [
        ("--max-nodes-total=6", 5, 0),
        ("--max-nodes-total=5", 5, 1),
        ("--cores-total=0:14", 5, 1),
        (f"--nodes=0:9:eks-one-{UUID}", 2, 1),
    ],
)
def test_all_groups_share_the_autoscalers_totals_and_keep_to_their_own_maximum(check, flag, most, stranded):
    nodes = o.node("old", labels=ON_OLD, cpu=6), o.node("fixed", cpu=1)
    scaler = w("fixed", name="kube-system/scaler", containers=[o.container(image="cluster-autoscaler", args=[flag])])
    sized = {"instanceType": "m5.large", "desiredCapacity": 1, "maxSize": most}
    groups = [{"name": name} | sized for name in ("one", "two")]
    added = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "managedNodeGroups": groups}
    assert check(REMOVE, nodes, scaler, pods(4, cpu=1.5), add=added)["w"]["stranded"] == stranded


@pytest.mark.parametrize("requirement", [(CAPACITY, "In", "ondemand"), (ZONE, "In", "us-west-2a")])
def test_a_pool_that_can_launch_no_node_is_refused(dump, requirement):
    added = dump(pool(requirement), name="pool.json", complete=False)
    result = ask("check", "--add", added, "-f", dump(o.node("a", labels={REGION: "us-east-1"}), w("a")))
    assert (result.code, f"no value of {requirement[0]}" in " ".join(result.stderr.split())) == (2, True)
