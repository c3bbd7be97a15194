"""A move from a managed node group to Karpenter that goes wrong four times over, and the same put right."""

from tests.support import objects as o

OLD = "eks.amazonaws.com/nodegroup=workers"
ON_OLD = {"eks.amazonaws.com/nodegroup": "workers"}
OFF_KARPENTER = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]}]
        }
    }
}


def ec2(name, zone="us-east-1a", instance="t3a.medium", arch="amd64", **labels):
    own = {o.ZONE: zone, "node.kubernetes.io/instance-type": instance, "kubernetes.io/arch": arch}
    return o.node(name, labels=own | labels, cpu=2, memory="4Gi")


def old_nodes():
    return [ec2("old-1", **ON_OLD), ec2("old-2", "us-east-1b", **ON_OLD)]


def node_pool(name="general", *requirements, labels=None, taints=(), start_up=(), version="v1", node_class=None):
    """A requirement is (key, operator, *values)."""
    spec = {
        "requirements": [{"key": key, "operator": op, "values": values} for key, op, *values in requirements],
        "taints": [*map(o.taint, taints)],
        "startupTaints": [*map(o.taint, start_up)],
    }
    spec |= {"nodeClassRef": {"name": node_class}} if node_class else {}
    template = {"metadata": {"labels": labels or {}}, "spec": spec}
    return o.manifest(f"karpenter.sh/{version}", "NodePool", name, namespaced=False, spec={"template": template})


def node_class(name="default", status=None, **spec):
    return o.manifest("karpenter.k8s.aws/v1", "EC2NodeClass", name, namespaced=False, spec=spec, status=status)


def karpenter(**fields):
    return o.deployment("kube-system/karpenter", image="karpenter/controller:1", affinity=OFF_KARPENTER, **fields)


def workloads(*, faulty):
    """By name. The faults: CoreDNS, the CNI and the webhook's backend all select the old node group."""
    pinned = {"node_selector": ON_OLD} if faulty else {}
    opting = {"operator": "NotIn", "values": ["false"]} if faulty else {"operator": "In", "values": ["true"]}
    selector = {"matchExpressions": [{"key": "admission.datadoghq.com/enabled", **opting}]}
    hooks = o.webhook("datadog/cluster-agent", name="datadog-webhook", resources=["pods"], mutating=True)
    hook = hooks["webhooks"][0] | {"failurePolicy": "Ignore", "objectSelector": selector}
    hooks["webhooks"] = [hook | {"name": f"datadog.webhook.{part}"} for part in ("config", "tags", "injection")]
    dns, dns_service = o.cluster_dns(image="coredns:1", **pinned)
    daemon = {"host_network": True, "tolerations": [o.EVERYTHING]}
    return {
        "cni": o.daemonset("kube-system/aws-node", image="cni:1", host_paths=["/opt/cni/bin"], **daemon, **pinned),
        "proxy": o.daemonset("kube-system/kube-proxy", image="proxy:1", host_paths=["/run/xtables.lock"], **daemon),
        "dns": dns,
        "karpenter": karpenter(),
        "datadog": o.deployment("datadog/cluster-agent", image="cluster-agent:7", **pinned),
        "shop": o.deployment("shop/web", 2, image="shop/web:3"),
        "other": [dns_service, o.service("datadog/cluster-agent"), hooks],
    }


def before(*, faulty):
    found = workloads(faulty=faulty)
    homes = dict.fromkeys(("cni", "proxy", "dns", "shop"), ("old-1", "old-2"))
    homes |= {"karpenter": ("old-1",), "datadog": ("old-2",)}
    return [old_nodes(), found["other"], *(o.with_pods(found[name], *nodes) for name, nodes in homes.items())]


def afterwards():
    """The old nodes are gone, one small node is left for Karpenter, and it has launched an Arm one."""
    found = workloads(faulty=True)
    homes = {"cni": (), "proxy": ("kept", "new-1"), "dns": (None, None), "karpenter": ("kept",), "datadog": (None,)}
    *owners, crashing = o.with_pods(found["shop"], "new-1")
    waiting = {"reason": "ImagePullBackOff", "message": "no match for platform in manifest: not found"}
    crashing["status"] = {"phase": "Pending", "containerStatuses": [{"name": "main", "state": {"waiting": waiting}}]}
    timeout = {"type": "ReplicaFailure", "status": "True", "message": "Timeout: context deadline exceeded"}
    stuck = o.with_pods(o.deployment("shop/jobs", image="shop/jobs:3") | {"status": {"conditions": [timeout]}})
    nodes = [ec2("kept"), ec2("new-1", instance="t4g.medium", arch="arm64", **{"karpenter.sh/nodepool": "general"})]
    running = (o.with_pods(found[name], *nodes) for name, nodes in homes.items())
    return [nodes, found["other"], owners, crashing, stuck, *running]
