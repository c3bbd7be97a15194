"""Which labels a pool's nodes could have. Mirrors Karpenter's `Requirements.Compatible`."""

import re

from tolerate.kube.base import Labels, Quantity, Struct
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE, OS, REGION, ZONE, ElasticNode
from tolerate.kube.pods import PodSpec
from tolerate.kube.selectors import Selector
from tolerate.kube.taints import Taint
from tolerate.platforms.ec2 import FAMILY, MANUFACTURER, implied_labels
from tolerate.scheduler.matching import accepts

NODE_POOL = "karpenter.sh/nodepool"
# For messages: what launches a NodePool's nodes, and where that can itself run.
LAUNCHER = "Karpenter"
FIXED_NODES = "a small managed node group, or a Fargate profile"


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
    limits: dict[str, Quantity] = {}
    # A NodePool launches nodes only for pods that wait; a node group has them beforehand.
    is_node_pool: bool = False
    # EKS Auto Mode runs Karpenter outside the cluster.
    auto_mode: bool = False
    # A limit of zero, which is how a NodePool is kept from launching anything.
    switched_off: bool = False
    # Read from a file that describes a whole cluster, and so may list groups that it has already.
    from_cluster_config: bool = False
    # The fields and statuses that the model has never heard of, each as a phrase.
    unmodelled: tuple[str, ...] = ()

    @property
    def ref(self) -> str:
        return f"{'NodePool' if self.is_node_pool else 'NodeGroup'}/{self.name}"


class PoolNode(ElasticNode, frozen=True, kw_only=True):
    """A pool's nodes in one zone and of one architecture."""

    pool: Pool

    @property
    def pool_ref(self) -> str:
        return self.pool.ref

    def could_meet(self, wanted: Selector) -> bool:
        pool = self.pool
        key = _usual_key(pool, wanted[0].key)
        if key in self.labels:
            return all(accepts(requirement, self.labels[key]) for requirement in wanted)
        if pool.auto_mode and wanted[0].key.startswith(_OF_KARPENTER):
            return all(accepts(requirement, None) for requirement in wanted)
        limits = bounds(pool, key)
        rules = (*limits, *wanted)
        if key not in _ON_ANY_NODE and all(accepts(rule, None) for rule in rules):
            return True
        # A well-known label is open unless it is bounded; any other exists only if the pool names it.
        if not (limits or key in _ON_ANY_NODE or (pool.is_node_pool and key.startswith(_ON_KARPENTER_NODES))):
            return False
        return any(
            all(accepts(rule, value) for rule in wanted) and allows(pool, key, value) and _consistent(self, key, value)
            for value in _candidates(rules)
        )


# Kubernetes compares 64-bit integers, and Python refuses to convert thousands of digits.
_NUMBER = re.compile("[0-9]{1,19}")
# Older names of the same labels, which Karpenter treats as the current ones.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
}
_ON_ANY_NODE = (ARCH, OS, ZONE, REGION, INSTANCE_TYPE, "topology.k8s.aws/zone-id")
_OF_KARPENTER = "karpenter.k8s.aws/"
_OF_AUTO_MODE = "eks.amazonaws.com/"
_ON_KARPENTER_NODES = ("karpenter.sh/capacity-type", _OF_KARPENTER)


def _usual_key(pool: Pool, key: str) -> str:
    """Auto Mode has Karpenter's instance labels under a prefix of its own."""
    if pool.auto_mode and key.startswith(f"{_OF_AUTO_MODE}instance-"):
        return _OF_KARPENTER + key.removeprefix(_OF_AUTO_MODE)
    return ALIASES.get(key, key)


def bounds(pool: Pool, key: str) -> Selector:
    return tuple(each for each in pool.requirements if _usual_key(pool, each.key) == key)


def named_values(pool: Pool, key: str) -> list[str] | None:
    """The values that the pool lists for a label; None if it lists none."""
    if key in pool.labels:
        return [pool.labels[key]]
    limits = bounds(pool, key)
    listed = next((limit.values for limit in limits if limit.operator == "In"), None)
    return None if listed is None else [value for value in listed if all(accepts(limit, value) for limit in limits)]


def ceiling(pool: Pool, key: str) -> int | None:
    """The most that the pool allows of a numeric label; None if it sets no upper bound."""
    numbers = [int(value) for value in _candidates(bounds(pool, key)) if _NUMBER.fullmatch(value)]
    if not numbers or allows(pool, key, str(max(numbers) + 1)):
        return None
    return max((number for number in numbers if allows(pool, key, str(number))), default=None)


def allows(pool: Pool, key: str, value: str) -> bool:
    """Whether the pool itself rules this value out, directly or through the instance types that it lists."""
    if key in pool.labels:
        return pool.labels[key] == value
    if not all(accepts(limit, value) for limit in bounds(pool, key)):
        return False
    for source in {INSTANCE_TYPE, FAMILY, MANUFACTURER} - {key}:
        implied = [implied_labels(source, each).get(key, value) for each in named_values(pool, source) or ()]
        if implied and value not in implied:
            return False
    return True


def _candidates(rules: Selector) -> set[str]:
    """If any value meets all the rules, one of these does."""
    named = {value for rule in rules for value in rule.values}
    return (
        named | {str(int(value) + step) for value in named if _NUMBER.fullmatch(value) for step in (-1, 1)} | {"other"}
    )


def _consistent(node: PoolNode, key: str, value: str) -> bool:
    implied = implied_labels(key, value).items()
    return all(node.labels.get(other, its) == its and allows(node.pool, other, its) for other, its in implied)


def avoids_node_pools(spec: PodSpec) -> bool:
    """It keeps off the nodes that Karpenter launches, as Karpenter itself must."""
    labels = (NODE_POOL, "karpenter.sh/provisioner-name")
    return any(each.key in labels and each.operator == "DoesNotExist" for each in spec.node_requirements)
