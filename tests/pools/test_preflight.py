"""The node `old` goes, and a pool comes."""

import json

import pytest

from tests.support import objects as o
from tests.support.migration import OLD, ON_OLD, ec2, karpenter, node_pool
from tests.support.objects import ZONE, daemonset, deployment, with_pods
from tests.support.offline import snapshot_of
from tolerate.api.check import check
from tolerate.kube.errors import InputError
from tolerate.simulate.request import Operations, change_for
from tolerate.sources.pools import read_pools

AMD = ("kubernetes.io/arch", "In", "amd64")
TYPE, CATEGORY = "node.kubernetes.io/instance-type", "karpenter.k8s.aws/instance-category"
CPUS, AUTO_CATEGORY = "karpenter.k8s.aws/instance-cpu", "eks.amazonaws.com/instance-category"
KEPT = o.node("kept", labels={ZONE: "us-east-1b"}, taints=["CriticalAddonsOnly:NoSchedule"])
KARPENTER = with_pods(karpenter(tolerations=["CriticalAddonsOnly"]), "kept")
NETWORK = {"host_paths": ["/opt/cni/bin"], "host_network": True}


@pytest.fixture
def checked(tmp_path):
    def run(pool, *objects, base=(KEPT, KARPENTER)):
        (tmp_path / "pool").write_text(json.dumps(pool))
        snapshot = snapshot_of(ec2("old", **ON_OLD), base, objects)
        change = Operations((OLD,), read_pools([str(tmp_path / "pool")]))
        return check(snapshot, change_for(snapshot, [], change=change))

    return run


def w(copies=1, **fields):
    return with_pods(deployment("w", copies, **fields), *["old"] * copies)


def wanting(*expressions):
    terms = [{"matchExpressions": [{"key": k, "operator": op, "values": v} for k, op, *v in expressions]}]
    return w(
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    )


def nodegroup(**fields):
    return {"nodegroup": {"nodegroupName": "new", "amiType": "AL2_x86_64", "instanceTypes": ["t3a.medium"], **fields}}


def eksctl(key="managedNodeGroups", *groups):
    return {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": {"name": "c"}, key: groups}


def pool(*requirements, **fields):
    return node_pool("p", AMD, *requirements, **fields)


def auto_mode(*requirements):
    built = pool(*requirements)
    built["spec"]["template"]["spec"]["nodeClassRef"] = {"group": "eks.amazonaws.com"}
    return built


def limited(**limits):
    built = pool()
    built["spec"]["limits"] = limits
    return built


def in_subnets(subnets, *chosen):
    group = {"name": "new", "privateNetworking": True, "subnets": chosen}
    return eksctl("managedNodeGroups", group) | {"vpc": {"subnets": {"private": subnets}}}


VOLUME_IN_A = [w(claims=["d"]), o.pvc("d", "v"), o.pv("v", {"topology.ebs.csi.aws.com/zone": "us-east-1a"})]
ON_A_GPU = [
    o.node("gpu", labels=ON_OLD, resources={"nvidia.com/gpu": "1"}),
    with_pods(deployment("w", requests={"nvidia.com/gpu": 1}), "gpu"),
]
PLACES = {
    "it asks for nothing": (pool(), w(), True),
    "the old group's label": (pool(), w(node_selector=ON_OLD), False),
    "a label that the pool sets": (pool(labels={"team": "a"}), w(node_selector={"team": "a"}), True),
    "a custom label that it does not know": (pool(), w(node_selector={"team": "a"}), False),
    "one that it says exists": (pool(("team", "Exists")), w(node_selector={"team": "a"}), True),
    "the absence of an unknown label": (pool(), wanting(("team", "DoesNotExist")), True),
    "the absence of a label that it sets": (pool(("team", "In", "a")), wanting(("team", "DoesNotExist")), False),
    "an open well-known label": (pool(), w(node_selector={TYPE: "m5.large"}), True),
    "a type outside its categories": (pool((CATEGORY, "In", "c")), w(node_selector={TYPE: "m5.large"}), False),
    "a type of the other architecture": (pool(), w(node_selector={TYPE: "m7g.large"}), False),
    "no value for both": (pool(("x", "In", "a", "b")), wanting(("x", "In", "a"), ("x", "NotIn", "a")), False),
    "numbers in range": (pool(("n", "Gte", "4")), wanting(("n", "Lt", "5")), True),
    "numbers out of range": (pool(("n", "Gt", "4")), wanting(("n", "Lt", "5")), False),
    "an old spelling": (pool(version="v1beta1"), w(node_selector={"beta.kubernetes.io/arch": "amd64"}), True),
    "Auto Mode's categories": (auto_mode((AUTO_CATEGORY, "In", "c")), w(node_selector={TYPE: "m5.large"}), False),
    "Auto Mode's own label": (auto_mode(), w(node_selector={AUTO_CATEGORY: "c"}), True),
    "Karpenter's label on Auto Mode": (auto_mode(), w(node_selector={CATEGORY: "c"}), False),
    "Auto Mode's label on Karpenter": (pool(), w(node_selector={AUTO_CATEGORY: "c"}), False),
    "too large for its CPU counts": (pool((CPUS, "In", "2", "4")), w(requests={"cpu": 6}), False),
    "too large for its CPU bound": (pool((CPUS, "Lt", "5")), w(requests={"cpu": 6}), False),
    "only a lower bound": (pool((CPUS, "Gt", "2")), w(requests={"cpu": 6}), True),
    "a limit of zero": (limited(cpu="0"), w(), False),
    "a limit with room": (limited(cpu=1000, memory="1000Gi"), w(), True),
    "a taint": (pool(taints=["t:NoSchedule"]), w(), False),
    "a start-up taint bars no launch": (pool(start_up=["t:NoSchedule"]), w(), True),
    "a volume in another zone": (pool((ZONE, "In", "us-east-1c")), VOLUME_IN_A, False),
    "a volume outside eksctl's subnets": (in_subnets({"us-east-1c": {"id": "s-1"}}), VOLUME_IN_A, False),
    "or outside those that the group names": (
        in_subnets({"a": {"az": "us-east-1a"}, "c": {"id": "s-1", "az": "us-east-1c"}}, "s-1"), VOLUME_IN_A, False,
    ),
    "subnets of unknown zones": (in_subnets({"one": {"id": "s-1"}}), VOLUME_IN_A, True),
    "a volume in an open zone": (pool(), VOLUME_IN_A, True),
    "a node for each replica": (pool(), w(9, affinity=o.anti_affinity("w"), host_ports=[80]), True),
    "but only so many zones": (pool(), w(3, affinity=o.anti_affinity("w", ZONE)), False),
    "spread over types": (pool(), w(3, topology_spread_constraints=[o.spread("w", TYPE)]), True),
    "a GPU from an open pool": (pool(), w(requests={"nvidia.com/gpu": 1}), True),
    "a GPU from general categories": (pool((CATEGORY, "In", "c", "m")), ON_A_GPU, False),
    "a pod too large for the type": (nodegroup(), w(requests={"memory": "6Gi"}), False),
    "a node group's own label": (nodegroup(), w(node_selector={"eks.amazonaws.com/nodegroup": "new"}), True),
    "Karpenter's label on a node group": (nodegroup(), w(node_selector={"karpenter.sh/capacity-type": "spot"}), False),
    "a node group's taint": (nodegroup(taints=[{"key": "t", "effect": "NO_SCHEDULE"}]), w(), False),
    "eksctl's taint map": (eksctl("nodeGroups", {"name": "n", "taints": {"t": "1:NoSchedule"}}), w(), False),
    "tolerated": (eksctl("nodeGroups", {"name": "n", "taints": {"t": "1:NoSchedule"}}), w(tolerations=["t=1"]), True),
    "eksctl lists the old group too": (
        eksctl("managedNodeGroups", {"name": "workers"}, {"name": "new"}), w(node_selector=ON_OLD), False,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("added", "objects", "placed"), PLACES.values(), ids=PLACES)
def test_a_place_on_the_pool(checked, added, objects, placed):
    (impact,) = (each for each in checked(added, objects).workloads if each.ref.endswith("/w"))
    assert (impact.outcome == "moves", impact.stranded == 0) == (placed, placed)


def agent(name="agent", **fields):
    return with_pods(daemonset(name, **fields), "old")


def budget(name="b", **spec):
    return o.manifest(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": "w"}}, **spec}
    )


def hooked(*nodes, backend=None, **fields):
    served = with_pods(deployment("hook", **backend or {}), *nodes)
    return [served, o.service("hook"), o.webhook("hook", resources=["pods"], **fields)]


DNS = o.cluster_dns()
EBS = "ebs.csi.aws.com/agent-not-ready:NoExecute"
ONLY_APPS = {"matchLabels": {"kubernetes.io/metadata.name": "apps"}}
ONLY_SYSTEM = {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}
ERRORS = {
    "all is well": (pool(), [w(), agent()], set()),
    "a stranded application is an error": (pool(), w(node_selector=ON_OLD), {"workload-down"}),
    "a DaemonSet lacks the toleration": (pool(taints=["t:NoSchedule"]), agent(), {"daemonset-missing-from-pool"}),
    "a DaemonSet selects the old group": (pool(), agent(node_selector=ON_OLD), {"daemonset-missing-from-pool"}),
    "another network takes over": (
        pool(labels={"cni": "new"}),
        [agent(node_selector=ON_OLD, **NETWORK), daemonset("new", node_selector={"cni": "new"}, **NETWORK)],
        set(),
    ),
    "a network that routes Services stands in for kube-proxy": (
        pool(),
        [agent(node_selector=ON_OLD, image="kube-proxy"), agent("cni", image="cilium/cilium", **NETWORK)],
        set(),
    ),
    "a chained plugin is no network": (
        pool(), [agent(node_selector=ON_OLD, **NETWORK), agent("mesh", **NETWORK)], {"daemonset-missing-from-pool"},
    ),
    "a device plugin misses a pool with GPUs": (
        pool(taints=["t:NoSchedule"]), agent(host_paths=["/device-plugins"]), {"daemonset-missing-from-pool"},
    ),
    "and one without": (
        pool((CATEGORY, "In", "m"), taints=["t:NoSchedule"]), agent(host_paths=["/device-plugins"]), set(),
    ),
    "a DaemonSet for Windows": (pool(), daemonset("win", node_selector={"kubernetes.io/os": "windows"}), set()),
    "nothing removes the start-up taint": (pool(start_up=[EBS]), agent(tolerations=[""]), {"start-up-taint-will-stay"}),
    "its driver does": (pool(start_up=[EBS]), agent(image="aws-ebs-csi-driver", tolerations=[""]), set()),
    "its driver cannot start": (pool(start_up=[EBS]), agent(image="aws-ebs-csi-driver"), {"start-up-taint-will-stay"}),
    "a name that only contains the driver's": (
        pool(start_up=[EBS]), agent("websocket", tolerations=[""]), {"start-up-taint-will-stay"},
    ),
    "the network removes no custom taint": (
        pool(start_up=["example.com/warm:NoSchedule"]),
        agent(tolerations=[""], **NETWORK),
        {"start-up-taint-will-stay"},
    ),
    "a network that is known to remove one may, since its key is a setting": (
        pool(start_up=["startup-taint.cluster-autoscaler.kubernetes.io/cilium-not-ready:NoSchedule"]),
        agent(image="quay.io/cilium/cilium:v1.17", tolerations=[""], **NETWORK),
        set(),
    ),
    "the control plane removes its own": (pool(start_up=["node.kubernetes.io/not-ready:NoSchedule"]), w(), set()),
    "CoreDNS preempts, and so does not wait": (
        pool(),
        [
            with_pods(o.cluster_dns(tolerations=[""], requests={"cpu": 1}, priority=2_000_000_000)[0], "old"),
            DNS[1],
            with_pods(deployment("filler", requests={"cpu": 16}), "kept"),
        ],
        set(),
    ),
    "CoreDNS and Karpenter wait": (pool(), [with_pods(DNS[0], "old"), DNS[1]], {"karpenter-waits-for-dns"}),
    "a budget allows nothing": (pool(), [w(2), budget(minAvailable=2)], {"budget-blocks-drain"}),
    "a budget allows one": (pool(), [w(2), budget(maxUnavailable="10%")], set()),
    "two budgets": (pool(), [w(2), budget(minAvailable=1), budget("c", minAvailable=1)], {"budget-blocks-drain"}),
    "a budget and no place": (
        pool(), [w(2, node_selector=ON_OLD), budget(minAvailable=1)], {"budget-blocks-drain", "workload-degraded"},
    ),
    "a webhook is down already": (pool(), [w(), hooked()], {"webhook-will-block-pods", "workload-down"}),
    "a webhook must admit itself": (pool(), hooked("old"), {"webhook-will-block-pods", "workload-down"}),
    "so must two replicas on one node": (pool(), hooked("old", "old"), {"webhook-will-block-pods"}),
    "unless a budget keeps one": (
        pool(),
        [hooked("old", "old", backend={"replicas": 2}), budget(minAvailable=1, selector={})],
        set(),
    ),
    "a webhook blocks the network of the node that it waits for": (
        pool(),
        [hooked("old", namespace_selector=ONLY_SYSTEM), agent("kube-system/cni", **NETWORK)],
        {"webhook-will-block-pods"},
    ),
    "a node group is ready beforehand": (
        nodegroup(), [hooked("old", namespace_selector=ONLY_SYSTEM), agent("kube-system/cni", **NETWORK)], set(),
    ),
    "a webhook keeps a replica": (pool(), hooked("old", "kept"), set()),
    "a webhook spares the system": (pool(), hooked("old", namespace_selector=ONLY_APPS), set()),
    "one short Ignore": (pool(), [w(), hooked(failure_policy="Ignore")], set()),
}  # fmt: skip


@pytest.mark.parametrize(("added", "objects", "codes"), ERRORS.values(), ids=ERRORS)
def test_errors(checked, added, objects, codes):
    assert {finding.code for finding in checked(added, objects).findings if finding.severity == "error"} == codes


@pytest.mark.parametrize(
    ("base", "code"), [([KEPT, w()], "karpenter-missing"), (with_pods(karpenter(), "old"), "karpenter-stranded")]
)
def test_karpenter_must_have_a_node(checked, base, code):
    assert code in [finding.code for finding in checked(pool(), base=base).findings]


def test_a_tool_for_karpenter_is_not_karpenter(checked):
    base = [KEPT, with_pods(deployment("costs", image="example/karpenter-exporter:1"), "kept")]
    assert "karpenter-missing" in [finding.code for finding in checked(pool(), base=base).findings]


def test_a_webhook_that_a_slow_drain_spares_is_a_warning(checked):
    report = checked(pool(), ec2("old-2", **ON_OLD), hooked("old", "old-2"))
    assert (report.findings[0].severity, "drained together" in report.findings[0].message) == ("warning", True)
    assert report.verdict.startswith("Every workload comes back after the change, but 1 will have no ready pod")


def test_a_webhook_whose_service_was_not_read_is_unseen(checked):
    report = checked(pool(), w(), o.webhook("hook", resources=["pods"]))
    assert (report.exit_code(), report.unseen[0].partition(":")[0]) == (3, "services")


def test_a_budget_is_not_loosened_for_pods_that_have_no_place(checked):
    report = checked(pool(), w(2, node_selector=ON_OLD), budget(minAvailable=1))
    assert [f.remedy.action for f in report.findings if f.code == "budget-blocks-drain"] == ["add-nodes"]


def test_the_pool_with_the_fewest_taints_to_tolerate_is_advised(checked):
    pools = [
        pool(taints=["a:NoSchedule", "b:NoSchedule"]),
        node_pool("q", AMD, taints=["c:NoSchedule", "d:NoSchedule"]),
    ]
    report = checked(pools, w(tolerations=["c"]))
    assert report.findings[0].remedy.command == "tolerate fix d:NoSchedule --only Deployment/default/w"


def test_a_start_up_taint_is_tolerated_by_name(checked):
    report = checked(pool(start_up=[EBS]), agent(image="aws-ebs-csi-driver"))
    assert report.next_command == f"tolerate fix {EBS} --only DaemonSet/default/agent"


def test_plain_manifests_show_a_network_that_misses_the_pool(tolerate, dump):
    manifests = dump(daemonset("cni", node_selector=ON_OLD, **NETWORK))
    result = tolerate("check", "--add", dump(nodegroup(), name="pool.json"), "-f", manifests, "-o=json")
    assert (result.code, result.json["findings"][0]["code"]) == (1, "daemonset-missing-from-pool")


def test_karpenter_with_its_own_dns_does_not_wait(checked):
    base = [KEPT, with_pods(karpenter(tolerations=[""], dns_policy="Default"), "kept")]
    assert checked(pool(), with_pods(DNS[0], "old"), DNS[1], base=base).exit_code() == 0


def test_a_toleration_is_advised_only_where_it_is_enough(checked):
    critical = {"priority_class_name": "system-cluster-critical"}
    actions = [
        next(
            f.remedy.action
            for f in checked(pool(taints=["t:NoSchedule"]), objects).findings
            if f.subject.endswith("/w")
        )
        for objects in (w(**critical), w(node_selector=ON_OLD, **critical))
    ]
    assert actions == ["tolerate", "change-selector"]


@pytest.mark.parametrize(
    ("added", "unproven"),
    [
        (node_pool(), True),
        (pool(), False),
        (nodegroup(amiType="AL2_ARM_64", instanceTypes=None), True),
        (node_pool("p", ("karpenter.k8s.aws/instance-cpu-manufacturer", "In", "intel", "amd")), False),
    ],
)
def test_a_new_architecture_is_unverified(checked, added, unproven):
    report = checked(added, w())
    assert ("architecture-unproven" in [f.code for f in report.findings], report.exit_code()) == (
        unproven,
        3 * unproven,
    )


@pytest.mark.parametrize(
    "objects",
    [
        w(node_selector={"kubernetes.io/arch": "amd64"}),
        [w(image="web"), ec2("arm", arch="arm64"), o.pod("x", image="docker.io/library/web:latest", node_name="arm")],
    ],
    ids=["pinned", "seen running there"],
)
def test_a_workload_that_is_pinned_or_proven_is_not(checked, objects):
    assert checked(node_pool(), objects).unseen == ()


def test_an_idle_workload_is_not_unverified_on_the_only_platform_open_to_it(checked):
    assert checked(pool(), ec2("arm", arch="arm64") | {"spec": KEPT["spec"]}, o.cronjob("nightly")).unseen == ()


def test_an_injected_sidecar_has_to_be_verified_too(checked):
    *owners, pod = w()
    pod["spec"]["containers"] = [*pod["spec"]["containers"], o.container("proxy", image="mesh/proxy:1")]
    assert "mesh/proxy:1" in checked(node_pool(), owners, pod).unseen[0]


@pytest.mark.parametrize(
    ("added", "words"),
    [
        (deployment("w"), "holds no node pool, only Deployment"),
        (pool() | {"spec": {}}, "has no spec.template"),
        (eksctl(), "holds no node pool"),
        (pool((TYPE, "In", "m7g.large")), "can launch no node"),
        (pool(("x", "Within", "a")), "unknown operator"),
        (pool(taints=["t:NoSchedul"]), "whose effect"),
        (nodegroup(labels=["a"]), r"not a valid node group: .*\$.labels"),
    ],
)
def test_a_bad_pool_file_is_an_error(checked, added, words):
    with pytest.raises(InputError, match=words):
        checked(added, w())


def test_a_selector_that_matches_no_node_is_an_error(tolerate, dump):
    result = tolerate("check", "--remove", OLD + "x", "-f", dump(ec2("old", **ON_OLD), w()))
    assert (result.code, "are workers" in result.stderr) == (2, True)


def test_fix_gives_a_deployment_the_taints_of_one_pool_only(tolerate, dump):
    pools = [node_pool(name, AMD, taints=[f"{name}:NoSchedule"]) for name in ("system", "gpu")]
    path = dump(ec2("old", **ON_OLD), w(priority_class_name="system-cluster-critical"), o.vouching("default"))
    out = path.with_name("out")
    change = ["--remove", OLD, "--add", "-", "-f", path, "--export", "server-side", "--dir", out]
    assert tolerate("fix", *change, stdin=json.dumps(pools)).code == 0
    written = "".join(file.read_text() for file in out.rglob("*.yaml"))
    assert ("key: system" in written, "key: gpu" in written) == (True, False)
