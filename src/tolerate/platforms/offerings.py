"""The instance types that a pool can launch, each as a node with its labels and what it has for pods."""

from collections.abc import Iterator

from msgspec.structs import replace

from tolerate.kube.base import Metadata, Quantity
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE, Node
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.ec2 import DEVICES, TRAIT, TRAITS, InstanceType, Kubelet, instance_types
from tolerate.platforms.pools import Pool
from tolerate.scheduler.matching import accepts
from tolerate.scheduler.resources import ONE, Amounts, amounts

# The labels that a node's instance type decides.
TYPE_KEYS = frozenset((INSTANCE_TYPE, ARCH, *(TRAIT + name for name in TRAITS)))
_PLENTY, _LARGEST_DISK = 10**15, 64 * 1024
_UNLISTED = (InstanceType("g4ad", device_maker="amd"), InstanceType("dl1", device_maker="habana"))
# Karpenter counts on no other, whatever a node turns out to have.
_KNOWN_TO_KARPENTER = (
    *("cpu", "memory", "pods", "ephemeral-storage", *DEVICES.values(), "aws.amazon.com/neuroncore"),
    *("vpc.amazonaws.com/efa", "vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"),
)


class Offering(Node, frozen=True, kw_only=True):
    """Named after its type."""

    instance_type: InstanceType
    room: Amounts
    # What it counts for against a NodePool's limits.
    capacity: Amounts
    # False where neither the table nor a node says how large it is.
    is_known: bool = True
    knows_disk: bool = True


def offerings(pool: Pool, snapshot: Snapshot) -> list[Offering]:
    """A live node's figures come before the table's, and those of the pool's own nodes first."""
    custom = pool.node_class.kubelet != Kubelet()
    nodes = sorted((node for node in snapshot.nodes if node.status.allocatable and node.ready), key=pool.has)
    live = {
        node.labels.get(INSTANCE_TYPE): node for node in nodes if not (pool.is_resized if pool.has(node) else custom)
    }
    return [_offering(pool, each, live.get(each.name)) for each in _allowed(pool)]


def _allowed(pool: Pool) -> Iterator[InstanceType]:
    table, names = instance_types(), pool.named_values(INSTANCE_TYPE)
    if names is None and not pool.is_node_pool:
        # A launch template names it.
        names = [""]
    known_families = {name.partition(".")[0] for name in table}
    families = [name for name in pool.named_values(f"{TRAIT}family") or () if name not in known_families]
    for name in (*table, *families) if names is None else names:
        if _allows(pool, each := table.get(name) or InstanceType(name)):
            yield each


def _allows(pool: Pool, each: InstanceType) -> bool:
    """A type that is not listed is judged by what its name tells."""
    labels, rules = each.labels, ((pool.usual_key(rule.key), rule) for rule in pool.rules)
    judged = ((rule, labels.get(key)) for key, rule in rules if key in labels or (each.vcpus and key in TYPE_KEYS))
    return all(accepts(*pair) for pair in judged) and (not each.name or pool.allows(ARCH, labels[ARCH]))


def unlisted_with(pool: Pool, asked: Amounts) -> str | None:
    """A family that the table lacks, that has a device of these, and that the pool could launch."""
    found = (each for each in _UNLISTED if DEVICES[each.device_maker] in asked and _allows(pool, each))
    return next((each.name for each in found if pool.is_node_pool), None)


def _offering(pool: Pool, each: InstanceType, node: Node | None) -> Offering:
    own, kubelet = pool.node_class, pool.node_class.kubelet
    if kubelet.max_pods is None and (pool.auto_mode or not pool.is_node_pool):
        # Auto Mode and a managed group cap what the addresses would allow.
        kubelet = replace(kubelet, max_pods=min(each.pods, 250 if each.vcpus > 30 and not pool.auto_mode else 110))
    disk = each.nvme * 10**9 // 2**30 if own.uses_instance_store and each.nvme else own.disk or _LARGEST_DISK
    room, capacity = each.allocatable(kubelet, disk), each.capacity(kubelet, disk)
    if node:
        room = room | _stated(pool, each, node, node.status.allocatable)
        capacity = capacity | _stated(pool, each, node, node.status.capacity or node.status.allocatable)
    elif not each.vcpus:
        room = dict.fromkeys(_KNOWN_TO_KARPENTER, _PLENTY)
    elif each.hypervisor == "nitro" and not each.name.startswith("t"):
        # Pods with security groups of their own. The table has no count, and it is seldom what binds.
        room["vpc.amazonaws.com/pod-eni"] = room["pods"]
    return Offering(
        Metadata(each.name, labels=each.labels),
        instance_type=each,
        room=room,
        capacity=capacity | {"nodes": ONE},
        is_known=bool(node or each.vcpus),
        knows_disk=bool(own.disk or (node and pool.has(node))),
    )


def _stated(pool: Pool, each: InstanceType, node: Node, figures: dict[str, Quantity]) -> Amounts:
    """Another pool's node of the same type has the same processors and memory, and its own disk and plugins."""
    # Karpenter goes by its own count of pods, whatever the network plugin allows.
    borrowed = ("cpu", "memory") if pool.is_node_pool and each.vcpus else ("cpu", "memory", "pods")
    names = borrowed if not pool.has(node) else _KNOWN_TO_KARPENTER if pool.is_node_pool else figures
    return amounts({name: figures[name] for name in names if name in figures})
