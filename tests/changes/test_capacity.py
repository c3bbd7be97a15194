"""The node `old` goes, and pools launch real instance types for its pods."""

import csv

import pytest

from tests.support import objects as o
from tests.support.checked import budget, changed, fits_schema, w
from tests.support.migration import karpenter, node_pool
from tests.support.objects import HOSTNAME, ZONE
from tests.support.pools import KARPENTER, LARGE, NODES, REMOVE, SCALER, TRAIT, group, pods, pool
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE
from tolerate.platforms.ec2 import Kubelet, instance_types


def sized(answer):
    return [(each["nodesNeeded"], each["nodesAllowed"]) for each in answer.report["pools"]]


def test_the_table_gives_karpenters_own_figures(shared):
    with (shared / "facts/ec2-instance-types.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"] in instance_types()]
    differing = []
    for row in rows:
        each = instance_types()[row["name"]]
        left = each.allocatable(Kubelet(), 20)
        ours = (
            each.labels[ARCH],
            each.vcpus,
            each.mebibytes,
            left["cpu"],
            left["nvidia.com/gpu"] // 1000 if "nvidia.com/gpu" in left else 0,
        )
        assert ours == (
            row["architecture"],
            *(int(row[key] or 0) for key in ("vcpus", "memory_mib", "allocatable_cpu_m", "gpu_count")),
        )
        if (left["memory"] // 1000 // 2**20, each.pods) != (int(row["allocatable_memory_mib"]), int(row["pods"])):
            differing.append(each.name)
    # The two sources disagree about the network cards of a few of the largest.
    assert (len(rows), len(differing)) == (1352, 4)


def test_a_node_group_needs_more_nodes_than_it_may_have(check):
    added = group(zones=("z1", "z2", "z3"), desiredCapacity=1, maxSize=2)
    answer = check(REMOVE, NODES, SCALER, pods(12, cpu=1.5), add=added)
    assert answer.finding("pool-too-small")["message"] == "It needs 6 m5.xlarge, 2 in each zone; maxSize allows 2."
    assert (sized(answer), answer.fate(), fits_schema(answer)) == ([(6, 2)], ("degraded", 8), True)


def test_a_node_group_grows_only_through_an_autoscaler(check):
    answers = [
        check(REMOVE, NODES, more, pods(4, cpu=3), add=group(desiredCapacity=1, maxSize=4)) for more in ([], SCALER)
    ]
    assert [(sized(each), each.fate()) for each in answers] == [([(4, 1)], ("degraded", 3)), ([(4, 4)], ("moves", 0))]


def test_a_group_with_fewer_nodes_than_zones_may_miss_a_volumes_zone(check):
    objects = pods(kind=o.statefulset, claims=["d"]), o.pvc("d", "v"), o.pv("v", {ZONE: "z1"})
    codes = [check(REMOVE, NODES, objects, add=group(zones=("z1", "z2"), desiredCapacity=n)).codes for n in (1, 2)]
    assert ["tight-fit" in each for each in codes] == [True, False]


def test_the_need_counts_the_pods_that_a_budget_holds(check):
    answer = check(REMOVE, NODES, pods(6, cpu=3), budget(maxUnavailable=1), add=group(desiredCapacity=2))
    assert (sized(answer), answer.drain["finishes"]) == ([(6, 2)], False)


def wanting(*expressions, fields=()):
    def rules(given):
        return [{"key": key, "operator": operator, "values": values} for key, operator, *values in given]

    terms = [{"matchExpressions": rules(expressions), "matchFields": rules(fields)}]
    return pods(
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    )


def with_min_values(least):
    built = pool((f"{TRAIT}family", "In", "m5", "c5", "r5"))
    built["spec"]["template"]["spec"]["requirements"][-1]["minValues"] = least
    return built


LIVE = o.node("live", labels={INSTANCE_TYPE: "m5.large"}, cpu="1900m", memory="7400Mi", unschedulable=True)
NODE_CLASS = o.manifest(
    "karpenter.k8s.aws/v1", "EC2NodeClass", "c", namespaced=False, spec={"kubelet": {"systemReserved": {"cpu": "500m"}}}
)
OF_CLASS = pool(LARGE, template={"nodeClassRef": {"name": "c"}})
NVIDIA, AMD_GPU = ({"requests": {name: 1}} for name in ("nvidia.com/gpu", "amd.com/gpu"))
AGENT = w("old", name="d", kind=o.daemonset, cpu="50m")
LAUNCHES = {
    "all that is allocatable": (pool(LARGE), pods(cpu="1930m"), "moves"),
    "more than that": (pool(LARGE), pods(cpu="1931m"), "down"),
    "a DaemonSet's share": (pool(LARGE), [pods(cpu="1900m"), AGENT], "down"),
    "more memory than the estimate": (pool(LARGE), pods(requests={"memory": "7300Mi"}), "down"),
    "which a live node shows to be there": (pool(LARGE), [pods(requests={"memory": "7300Mi"}), LIVE], "moves"),
    "its node class in the file reserves more": ([OF_CLASS, NODE_CLASS], pods(cpu="1500m"), "down"),
    "or that in the cluster": (OF_CLASS, [pods(cpu="1500m"), NODE_CLASS], "down"),
    "more disk than a default node has": (pool(), pods(requests={"ephemeral-storage": "30Gi"}), "down"),
    "a type that is not listed": (pool((INSTANCE_TYPE, "In", "m99.large")), pods(), "unknown"),
    "a family that is not listed": (pool((f"{TRAIT}family", "In", "m99")), pods(), "unknown"),
    "a resource that no type has": (pool(), pods(requests={"hugepages-2Mi": "2Mi"}), "down"),
    "a GPU of the pool's maker": (pool((f"{TRAIT}family", "In", "g5")), pods(**NVIDIA), "moves"),
    "a GPU of another maker": (pool((f"{TRAIT}family", "In", "g5")), pods(**AMD_GPU), "down"),
    "a GPU that only an unlisted family has": (pool(), pods(**AMD_GPU), "unknown"),
    "no one type has both": (pool(), wanting((f"{TRAIT}family", "In", "t3"), (f"{TRAIT}cpu", "In", "64")), "down"),
    "a host name to keep off": (pool(), wanting((HOSTNAME, "NotIn", "x")), "down"),
    "which a node group does not mind": (group(), wanting((HOSTNAME, "NotIn", "x")), "moves"),
    "matchFields": (pool(), wanting(fields=[("metadata.name", "NotIn", "x")]), "down"),
    "too few families for minValues": (with_min_values(2), wanting((f"{TRAIT}family", "In", "m5")), "down"),
    "enough of them": (with_min_values(2), wanting((f"{TRAIT}family", "In", "m5", "c5")), "moves"),
    "a limit below the smallest type that fits": (pool(limits={"cpu": 3}), pods(cpu=2), "down"),
    "a limit on memory": (pool(limits={"memory": "4Gi"}), pods(requests={"memory": "5Gi"}), "down"),
    "a limit on nodes": (pool(limits={"nodes": 1}), pods(2, affinity=o.anti_affinity("w")), "degraded"),
    "a group may launch its smallest type": (group("", instanceTypes=["m5.large", "m5.4xlarge"]), pods(cpu=3), "down"),
    "a group's maxPods": (group(desiredCapacity=1, maxPodsPerNode=2), pods(3), "degraded"),
}  # fmt: skip


@pytest.mark.parametrize(("added", "objects", "outcome"), LAUNCHES.values(), ids=LAUNCHES)
def test_a_launch(check, added, objects, outcome):
    assert check(REMOVE, NODES, KARPENTER, objects, add=added)["w"]["outcome"] == outcome


@pytest.mark.parametrize(
    ("rule", "nodes"),
    [
        ({}, 1),
        ({"affinity": o.anti_affinity("w")}, 4),
        ({"host_ports": [80]}, 4),
        ({"topology_spread_constraints": [o.spread("w", max_skew=2, node_taints_policy="Honor")]}, 2),
    ],
)
def test_the_rules_within_a_node_count(check, rule, nodes):
    assert sized(check(REMOVE, NODES, KARPENTER, pods(4, **rule), add=pool())) == [(nodes, None)]


def test_the_pool_of_the_highest_weight_is_used_and_then_that_of_the_last_name(check):
    moved = [check(REMOVE, NODES, KARPENTER, pods(), add=[pool(name="a", weight=n), pool(name="z")]) for n in (0, 1)]
    assert [each["w"]["movesTo"] for each in moved] == [["NodePool/z"], ["NodePool/a"]]


MEMBER = o.node("member", labels={"karpenter.sh/nodepool": "p"}, cpu=8, unschedulable=True)
OWN = {
    "it launches": ([pool(), KARPENTER], "moves"),
    "Karpenter is not there": ([pool()], "down"),
    "Karpenter goes with the node": ([pool(), o.with_pods(karpenter(), "old")], "down"),
    "it is not Ready": ([pool(status={"conditions": [{"type": "Ready", "status": "False"}]}), KARPENTER], "down"),
    "it is static": ([pool(replicas=3), KARPENTER], "down"),
    "its status says that it is at its limit": (
        [pool(limits={"cpu": 8}, status={"resources": {"cpu": "8"}}), KARPENTER], "down",
    ),
    "its nodes say so": ([pool(limits={"cpu": 8}), MEMBER, KARPENTER], "down"),
    "it has some left": ([pool(limits={"cpu": 12}), MEMBER, KARPENTER], "moves"),
}  # fmt: skip


@pytest.mark.parametrize("flags", ["--drain old", "--lose old", "t:NoExecute --node old"])
@pytest.mark.parametrize(("objects", "outcome"), OWN.values(), ids=OWN)
def test_the_clusters_own_pool(check, flags, objects, outcome):
    assert check(flags, NODES, objects, pods(cpu=1))["w"]["outcome"] == outcome


def test_an_own_pool_that_no_pod_needs_is_not_looked_into(check):
    answer = check("--drain old", NODES, o.node("spare"), KARPENTER, node_pool(), w("old", "spare"))
    assert (answer.verdict[:4], answer.report["pools"]) == ("Safe", [])


def test_a_pool_launches_nothing_in_a_lost_zone(check):
    nodes = [NODES[0], o.node("fixed", labels={ZONE: "z2"}, taints=["CriticalAddonsOnly:NoSchedule"])]
    objects = nodes, KARPENTER, pool(), pods(node_selector={ZONE: "z1"})
    assert [check(f"--lose {lost}", objects).fate()[0] for lost in ("old", f"{ZONE}=z1")] == ["moves", "down"]


@pytest.mark.parametrize(
    ("selected", "allowed", "missing"),
    [
        ({INSTANCE_TYPE: "m5.large"}, (), True),
        ({INSTANCE_TYPE: "m5.large"}, [LARGE], False),
        (
            {"karpenter.sh/capacity-type": "on-demand"},
            [("karpenter.sh/capacity-type", "In", "spot", "on-demand")],
            True,
        ),
        ({"karpenter.sh/capacity-type": "on-demand"}, [("karpenter.sh/capacity-type", "In", "on-demand")], False),
        ({"kubernetes.io/os": "linux"}, (), False),
    ],
)
def test_the_pod_network_must_select_every_node_that_a_pool_can_launch(check, selected, allowed, missing):
    network = w("old", name="cni", kind=o.daemonset, host_paths=["/opt/cni/bin"], node_selector=selected)
    old = changed([dict(NODES[0])], metadata={"labels": NODES[0]["metadata"]["labels"] | selected})
    answer = check(REMOVE, old, NODES[1], KARPENTER, network, add=pool(*allowed))
    assert ("daemonset-missing-from-pool" in answer.codes) == missing
