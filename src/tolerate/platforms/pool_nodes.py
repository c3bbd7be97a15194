"""A pool as nodes that the scheduler's model can place pods on: one for each zone and architecture."""

from collections.abc import Iterable, Iterator
from itertools import product

from tolerate.kube.base import Condition, Metadata
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import ARCH, HOSTNAME, INSTANCE_TYPE, OS, ZONE, NodeSpec, NodeStatus, NodeTaint
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.storage import PersistentVolume
from tolerate.platforms.ec2 import ACCELERATORS, CATEGORY, CPUS, MEBIBYTES, implied_labels, largest
from tolerate.platforms.karpenter import NodePool, pool_of
from tolerate.platforms.pools import ALIASES, Pool, PoolNode, allows, bounds, ceiling, named_values

_PLENTY = 10**18
_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage", "nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron")


def pools_in(snapshot: Snapshot) -> list[Pool]:
    return [pool_of(each) for each in snapshot.all(NodePool)]


def nodes_of(pool: Pool, snapshot: Snapshot) -> list[PoolNode]:
    if pool.switched_off:
        return []
    architectures = [name for name in ("amd64", "arm64") if allows(pool, ARCH, name)]
    systems = [name for name in ("linux", "windows") if allows(pool, OS, name)][:1]
    zones = named_values(pool, ZONE)
    if zones is None:
        zones = [zone for zone in sorted(set(_zones_in_use(snapshot))) if allows(pool, ZONE, zone)] or [""]
    for key, values in ((ARCH, architectures), (OS, systems), (ZONE, zones)):
        if not values:
            raise InputError(f"{pool.ref} can launch no node: no value of {key} meets all that it requires.")
    spec = NodeSpec(tuple(NodeTaint(taint.key, taint.value, taint.effect) for taint in pool.taints))
    status = NodeStatus({**_room(pool, snapshot)}, conditions=(Condition("Ready", "True"),))
    nodes = []
    for zone, architecture in product(zones, architectures):
        name = f"{pool.ref} ({', '.join(filter(None, (zone, architecture)))})"
        labels = pool.labels | {HOSTNAME: name, ARCH: architecture, OS: systems[0]} | ({ZONE: zone} if zone else {})
        labels |= {alias: labels[key] for alias, key in ALIASES.items() if key in labels}
        nodes.append(PoolNode(Metadata(name, labels=labels), spec, status, pool=pool))
    return nodes


def _zones_in_use(snapshot: Snapshot) -> Iterator[str]:
    """A pool that names no zone launches wherever its subnets are, which is taken to be where the cluster is."""
    yield from (node.labels[ZONE] for node in snapshot.nodes if ZONE in node.labels)
    for volume in snapshot.all(PersistentVolume):
        required = volume.spec.node_affinity.required
        for term in required.node_selector_terms if required else ():
            for each in term.match_expressions:
                if ALIASES.get(each.key, each.key) == ZONE:
                    yield from each.values


def _room(pool: Pool, snapshot: Snapshot) -> dict[str, int]:
    """The most that one pod could get. Without instance types to go by, there is no bound."""
    names = {*_RESOURCES, *(name for node in snapshot.nodes for name in node.status.allocatable)}
    room = {name: _PLENTY for name in names if _could_have(pool, name)}
    sizes = [largest(name) for name in named_values(pool, INSTANCE_TYPE) or ()]
    for resource in ("cpu", "memory") if sizes else ():
        room[resource] = int(max(size.get(resource, _PLENTY) for size in sizes))
    for resource, key, unit in (("cpu", CPUS, 1), ("memory", MEBIBYTES, 2**20)):
        if most := ceiling(pool, key):
            room[resource] = min(room[resource], most * unit)
    return room


def _could_have(pool: Pool, resource: str) -> bool:
    categories = next((found for prefix, found in ACCELERATORS.items() if resource.startswith(prefix)), None)
    if categories is None:
        return True
    if types := named_values(pool, INSTANCE_TYPE):
        return any(implied_labels(INSTANCE_TYPE, name).get(CATEGORY) in categories for name in types)
    ruled_out = any(rule.operator == "DoesNotExist" for rule in bounds(pool, "karpenter.k8s.aws/instance-gpu-count"))
    return not ruled_out and any(allows(pool, CATEGORY, category) for category in categories)


def has_accelerators(resources: Iterable[str]) -> bool:
    return any(resource.startswith(tuple(ACCELERATORS)) for resource in resources)
