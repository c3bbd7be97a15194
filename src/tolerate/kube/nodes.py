"""Nodes, and what else says where a pod may run."""

from msgspec import field

from tolerate.kube.base import Condition, Labels, Object, Quantity, Struct, Time, condition
from tolerate.kube.selectors import Selector
from tolerate.kube.taints import CORDON, Taint, Tolerations

# The well-known label keys that several rules go by.
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class NodeTaint(Taint, frozen=True):
    time_added: Time | None = None


class NodeSpec(Struct, frozen=True):
    taints: tuple[NodeTaint, ...] = ()
    unschedulable: bool = False


class NodeInfo(Struct, frozen=True):
    architecture: str = ""
    kubelet_version: str = ""


class NodeStatus(Struct, frozen=True):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    node_info: NodeInfo = NodeInfo()


class Node(Object, frozen=True):
    PLURAL, NAMESPACED = "nodes", False

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def taints(self) -> tuple[Taint, ...]:
        return tuple(Taint(taint.key, taint.value, taint.effect) for taint in self.spec.taints)

    @property
    def scheduling_taints(self) -> tuple[Taint, ...]:
        """The scheduler treats a cordon as its taint, whether or not that has been added yet."""
        taints = self.taints
        return (*taints, CORDON) if self.spec.unschedulable and CORDON not in taints else taints

    @property
    def ready(self) -> bool:
        return condition(self.status.conditions, "Ready").status == "True"

    @property
    def like(self) -> str:
        """The name of the node whose CSINode says which drivers it has."""
        return self.name


class RuntimeScheduling(Struct, frozen=True):
    node_selector: Labels = {}
    tolerations: Tolerations = ()


class RuntimeOverhead(Struct, frozen=True):
    pod_fixed: dict[str, Quantity] | None = None


class RuntimeClass(Object, frozen=True):
    API, PLURAL, NAMESPACED = "node.k8s.io/v1", "runtimeclasses", False

    scheduling: RuntimeScheduling = field(default_factory=RuntimeScheduling)
    overhead: RuntimeOverhead = RuntimeOverhead()


class Namespace(Object, frozen=True):
    PLURAL, NAMESPACED = "namespaces", False


class Successor(Node, frozen=True, kw_only=True):
    """The like node that replaces another."""

    replaces: str

    @property
    def like(self) -> str:
        return self.replaces


class ElasticNode(Node, frozen=True):
    """Stands for any number of a pool's nodes that do not exist yet. The scheduler's model never fills it."""

    @property
    def pool_ref(self) -> str:
        raise NotImplementedError

    def could_meet(self, wanted: Selector) -> bool:
        """Whether one of the nodes that it stands for meets all these requirements, which share a key."""
        raise NotImplementedError
