"""A cluster whose node `old` goes, and pools to take its pods."""

from tests.support import objects as o
from tests.support.checked import w
from tests.support.migration import OLD, ON_OLD, karpenter, node_pool
from tests.support.objects import ZONE
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE

REMOVE, AMD = f"--remove {OLD}", (ARCH, "In", "amd64")
TRAIT = "karpenter.k8s.aws/instance-"
DEVICES = {"nvidia.com/gpu": "8", "amd.com/gpu": "8", "hugepages-2Mi": "1Gi"}
NODES = [
    o.node("old", labels={**ON_OLD, ZONE: "z1"}, cpu=64, memory="512Gi", resources=DEVICES),
    o.node("fixed", labels={ZONE: "z1"}, taints=["CriticalAddonsOnly:NoSchedule"]),
]
KARPENTER = o.with_pods(karpenter(tolerations=["CriticalAddonsOnly"]), "fixed")
SCALER = w("fixed", name="kube-system/scaler", image="cluster-autoscaler")
LARGE = (INSTANCE_TYPE, "In", "m5.large")


def pool(*requirements, name="p", status=None, template=None, **spec):
    built = node_pool(name, AMD, *requirements)
    built["spec"]["template"]["spec"] |= template or {}
    return built | {"spec": built["spec"] | spec} | ({"status": status} if status else {})


def group(kind="m5.xlarge", zones=("z1",), **fields):
    own = {"name": "new", "instanceType": kind, "availabilityZones": zones, **fields}
    return {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "managedNodeGroups": [own]}


def pods(number=1, **fields):
    return w(*["old"] * number, **fields)
