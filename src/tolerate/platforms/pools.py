"""A pool of nodes, as a NodePool or a node group describes it, and which labels its nodes could have."""

import re
from typing import NamedTuple

from tolerate.kube.base import Labels, Quantity, Struct
from tolerate.kube.controllers import CountOrPercent
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE, OS, REGION, ZONE, Node
from tolerate.kube.pods import PodSpec
from tolerate.kube.selectors import Requirement, Selector
from tolerate.kube.taints import Taint
from tolerate.platforms.catalogue import POOL_LABELS
from tolerate.platforms.ec2 import TRAIT, Kubelet
from tolerate.scheduler.matching import accepts

NODE_POOL = "karpenter.sh/nodepool"
# For messages: what launches a NodePool's nodes, and where that can itself run.
LAUNCHER = "Karpenter"
FIXED_NODES = "a small managed node group, or a Fargate profile"
# Older names of the same labels, which Karpenter treats as the current ones.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
    "topology.ebs.csi.eks.amazonaws.com/zone": ZONE,
}
ZONE_NAME = re.compile(r"[a-z]{2}(-[a-z]+)+-\d+[a-z]")
_AUTO_MODE_TRAIT = "eks.amazonaws.com/instance-"


class Size(NamedTuple):
    """A number of nodes, with the field that states it."""

    nodes: int
    field: str


class SelectorTerm(Struct, frozen=True):
    alias: str = ""
    id: str = ""
    name: str = ""
    ssm_parameter: str = ""
    tags: Labels = {}


class NodeSettings(Struct, frozen=True):
    """How a pool's nodes are set up: by its node class, or by a node group's own fields."""

    name: str = ""
    # False while only the name is known.
    is_read: bool = True
    kubelet: Kubelet = Kubelet()
    # The size in GiB of the volume that pods write to. None where only a launch template says.
    disk: int | None = 20
    # Pods write to the instance's own disks, where it has any.
    uses_instance_store: bool = False
    # What its image allows.
    requirements: Selector = ()
    # What selects its subnets, and its security groups; and the zone of each subnet that its status lists.
    subnet_terms: tuple[SelectorTerm, ...] = ()
    group_terms: tuple[SelectorTerm, ...] = ()
    zones: dict[str, str] = {}
    # The name of its image, if that has no driver for a GPU.
    plain_image: str = ""
    # Amazon Linux has none built in, as Bottlerocket has.
    needs_device_plugin: bool = False
    # Completes a sentence that says why no node comes of it.
    fault: str = ""
    # The other fields whose change makes nodes drift.
    template: tuple[object, ...] = ()

    @property
    def sizes(self) -> object:
        return self.kubelet, self.disk, self.uses_instance_store

    def drifts_from(self, old: "NodeSettings") -> bool:
        """A further subnet leaves the nodes as they are."""
        kept = all(term in self.subnet_terms for term in old.subnet_terms) and self.group_terms == old.group_terms
        return old.is_read and not (kept and (self.sizes, self.template) == (old.sizes, old.template))


class Pool(Struct, frozen=True):
    """The set of nodes that a NodePool or a node group could launch."""

    name: str
    # The labels that every one of its nodes has.
    labels: Labels = {}
    # Bounds on the labels that differ from node to node.
    requirements: Selector = ()
    taints: tuple[Taint, ...] = ()
    # An agent on the node is expected to remove these.
    startup_taints: tuple[Taint, ...] = ()
    # A NodePool launches nodes only for pods that wait; a node group has them beforehand.
    is_node_pool: bool = False
    # Of the capacity of all its nodes; and how much of that its status says they have.
    limits: dict[str, Quantity] = {}
    used: dict[str, Quantity] = {}
    # Without an autoscaler, and with one. A static NodePool has the first.
    size: Size | None = None
    max_size: Size | None = None
    weight: int = 0
    # The fewest values of a label that must be left to choose from.
    min_values: dict[str, int] = {}
    node_class: NodeSettings = NodeSettings()
    # An edit changes what a node has left, so the figures of its present nodes say nothing.
    is_resized: bool = False
    # The fewest that it could have, where their zones are not known.
    subnets: int = 0
    # EKS Auto Mode runs Karpenter outside the cluster.
    auto_mode: bool = False
    # Completes a sentence that says why it launches nothing.
    fault: str = ""
    # After this long a drain deletes the pods that are left.
    grace_period: str = ""
    # Each limits how many of its drifted nodes are replaced at once.
    drift_budgets: tuple[CountOrPercent, ...] = ()
    # The other fields whose change makes its nodes drift.
    template: tuple[object, ...] = ()
    # The cluster has it already, and the change leaves it as it is.
    standby: bool = False
    # Read from a file that describes a whole cluster, and so may list groups that it has already.
    from_cluster_config: bool = False
    # The fields and statuses that the model has never heard of, each as a phrase.
    unmodelled: tuple[str, ...] = ()

    @property
    def ref(self) -> str:
        return f"{'NodePool' if self.is_node_pool else 'NodeGroup'}/{self.name}"

    @property
    def on_demand(self) -> bool:
        return self.is_node_pool and self.size is None

    def has(self, node: Node) -> bool:
        keys = [key for key in POOL_LABELS if (key == NODE_POOL) == self.is_node_pool]
        return self.name in map(node.labels.get, keys)

    def usual_key(self, key: str) -> str:
        """Auto Mode has Karpenter's instance labels under a prefix of its own."""
        if self.auto_mode and key.startswith(_AUTO_MODE_TRAIT):
            return TRAIT + key.removeprefix(_AUTO_MODE_TRAIT)
        return ALIASES.get(key, key)

    @property
    def rules(self) -> Selector:
        zones = tuple(dict.fromkeys(self.node_class.zones.values()))
        return (*self.requirements, *self.node_class.requirements, *[Requirement(ZONE, "In", zones)] * bool(zones))

    def bounds(self, key: str) -> Selector:
        return tuple(each for each in self.rules if self.usual_key(each.key) == key)

    def allows(self, key: str, value: str | None) -> bool:
        return self.labels[key] == value if key in self.labels else all(accepts(r, value) for r in self.bounds(key))

    def named_values(self, key: str) -> list[str] | None:
        """The values that it lists for a label; None if it lists none."""
        if key in self.labels:
            return [self.labels[key]]
        listed = next((limit.values for limit in self.bounds(key) if limit.operator == "In"), None)
        return None if listed is None else [value for value in listed if self.allows(key, value)]


def pool_name(node: Node) -> str | None:
    return next(filter(None, map(node.labels.get, POOL_LABELS)), None)


def avoids_node_pools(spec: PodSpec) -> bool:
    """It keeps off the nodes that Karpenter launches, as Karpenter itself must."""
    labels = (NODE_POOL, "karpenter.sh/provisioner-name")
    return any(each.key in labels and each.operator == "DoesNotExist" for each in spec.node_requirements)
