"""A pool as nodes that the scheduler's model can place pods on: one for each zone and architecture."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from msgspec.structs import replace

from tolerate.kube.base import Condition, Metadata, Quantity
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import (
    ARCH,
    HOSTNAME,
    INSTANCE_TYPE,
    OS,
    REGION,
    ZONE,
    ElasticNode,
    NodeSpec,
    NodeStatus,
    NodeTaint,
)
from tolerate.kube.selectors import Requirement, Selector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.storage import PersistentVolume
from tolerate.platforms.ec2 import DEVICES
from tolerate.platforms.karpenter import CAPACITY_TYPE, NodePool, pool_of
from tolerate.platforms.offerings import TYPE_KEYS, Offering, offerings
from tolerate.platforms.pools import ALIASES, ZONE_NAME, Pool
from tolerate.scheduler.matching import accepts
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet

# Kubernetes compares 64-bit integers, and Python refuses to convert thousands of digits.
_NUMBER = re.compile("[0-9]{1,19}")
_ON_ANY_NODE = (ARCH, OS, ZONE, REGION, INSTANCE_TYPE, "topology.k8s.aws/zone-id")
_OF_KARPENTER = "karpenter.k8s.aws/"
_ON_KARPENTER_NODES = (CAPACITY_TYPE, _OF_KARPENTER)


class PoolNode(ElasticNode, frozen=True, kw_only=True):
    """A pool's nodes in one zone and of one architecture."""

    pool: Pool
    # Its offerings, the cheapest first.
    types: NodeIndex

    @property
    def pool_ref(self) -> str:
        return self.pool.ref

    def offering(self, position: int) -> Offering:
        found = self.types.nodes[position]
        assert isinstance(found, Offering)
        return found

    def could_meet(self, wanted: Selector) -> bool:
        """Mirrors Karpenter's `Requirements.Compatible`."""
        pool = self.pool
        key = pool.usual_key(wanted[0].key)
        if key in self.labels:
            return all(accepts(requirement, self.labels[key]) for requirement in wanted)
        if wanted[0].key.startswith(_OF_KARPENTER) and (pool.auto_mode or not pool.is_node_pool):
            return all(accepts(requirement, None) for requirement in wanted)
        if key in TYPE_KEYS and self.types.nodes[0].name:
            return bool(self.types_meeting(wanted))
        limits = pool.bounds(key)
        rules = (*limits, *wanted)
        if key not in _ON_ANY_NODE and all(accepts(rule, None) for rule in rules):
            return True
        # A well-known label is open unless it is bounded; any other exists only if the pool names it.
        if not (limits or _is_set(pool, key)):
            return False
        return any(all(accepts(rule, value) for rule in rules) for value in _candidates(rules))

    def always_meets(self, wanted: Requirement) -> bool:
        """Where the instance type decides, it is enough that some type does: ask `types_meeting` which."""
        key, pool = self.pool.usual_key(wanted.key), self.pool
        if key in TYPE_KEYS and self.types.nodes[0].name:
            return self.could_meet((wanted,))
        if key in self.labels or not (pool.bounds(key) or _is_set(pool, key)):
            return self.could_meet((wanted,))
        values = (value for value in _candidates((wanted, *pool.bounds(key))) if pool.allows(key, value))
        # Nothing says which region a pool is in, but it is the cluster's.
        return key == REGION or all(accepts(wanted, value) for value in values)

    def types_meeting(self, wanted: Selector) -> NodeSet:
        """By those of the requirements that an instance type decides."""
        usual = (replace(each, key=self.pool.usual_key(each.key)) for each in wanted if self.types.nodes[0].name)
        return self.types.labelled(tuple(each for each in usual if each.key in TYPE_KEYS))


def _is_set(pool: Pool, key: str) -> bool:
    return key in _ON_ANY_NODE or (pool.is_node_pool and key.startswith(_ON_KARPENTER_NODES))


def _candidates(rules: Selector) -> set[str]:
    """If any value meets all the rules, one of these does."""
    named = {value for rule in rules for value in rule.values}
    near = {str(int(value) + step) for value in named if _NUMBER.fullmatch(value) for step in (-1, 1)}
    return named | near | {"other"}


def pools_in(snapshot: Snapshot) -> list[Pool]:
    return [pool_of(each, snapshot) for each in snapshot.all(NodePool)]


def nodes_of(pool: Pool, snapshot: Snapshot) -> list[PoolNode]:
    offered = offerings(pool, snapshot)
    by_architecture = {
        name: own
        for name in ("amd64", "arm64")
        if pool.allows(ARCH, name) and (own := [each for each in offered if each.labels.get(ARCH, name) == name])
    }
    systems = [name for name in ("linux", "windows") if pool.allows(OS, name)][:1]
    zones = pool.named_values(ZONE)
    if zones is None:
        zones = [zone for zone in sorted(set(_zones_in_use(pool, snapshot))) if pool.allows(ZONE, zone)] or [""]
    region = _region(snapshot)
    zones = [zone for zone in zones if not (region and ZONE_NAME.fullmatch(zone)) or zone.startswith(region)]
    choices = {f"value of {rule.key}": pool.named_values(rule.key) != [] for rule in pool.requirements}
    choices |= {
        "instance type": bool(by_architecture),
        f"value of {OS}": bool(systems),
        f"value of {ZONE}": bool(zones),
    }
    for what, values in choices.items():
        if not values:
            raise InputError(f"{pool.ref} can launch no node: no {what} meets all that it requires.")
    spec = NodeSpec(tuple(NodeTaint(taint.key, taint.value, taint.effect) for taint in pool.taints))
    listed = {rule.key: pool.named_values(rule.key) or [] for rule in pool.requirements}
    fixed = {key: values[0] for key, values in listed.items() if len(values) == 1 and key not in TYPE_KEYS}
    kinds = {name: _types_and_status(own) for name, own in by_architecture.items()}
    nodes = []
    for zone, (architecture, (types, status)) in product(zones, kinds.items()):
        name = f"{pool.ref} ({', '.join(filter(None, (zone, architecture)))})"
        labels = fixed | pool.labels | {HOSTNAME: name, ARCH: architecture, OS: systems[0]}
        labels |= {key: value for key, value in ((ZONE, zone), (REGION, region)) if value}
        labels |= {alias: labels[key] for alias, key in ALIASES.items() if key in labels}
        nodes.append(PoolNode(Metadata(name, labels=labels), spec, status, pool=pool, types=types))
    return nodes


def _types_and_status(offered: list[Offering]) -> tuple[NodeIndex, NodeStatus]:
    """The status has the most that one pod could get."""
    ranks = {each.name: (not each.is_known, each.instance_type.price_rank, each.name) for each in offered}
    names = {name for each in offered for name in each.room}
    most: dict[str, Quantity] = {name: f"{max(each.room.get(name, 0) for each in offered)}m" for name in sorted(names)}
    return NodeIndex(offered, lambda each: ranks[each.name]), NodeStatus(most, conditions=(Condition("Ready", "True"),))


def _region(snapshot: Snapshot) -> str:
    regions = {node.labels[REGION] for node in snapshot.nodes if REGION in node.labels}
    return regions.pop() if len(regions) == 1 else ""


def _zones_in_use(pool: Pool, snapshot: Snapshot) -> Iterator[str]:
    """A pool that names no zone launches wherever its subnets are, which is taken to be where the cluster is."""
    own = [node for node in snapshot.nodes if pool.has(node) and ZONE in node.labels and not pool.is_node_pool]
    yield from (node.labels[ZONE] for node in own or snapshot.nodes if ZONE in node.labels)
    for volume in () if own else snapshot.all(PersistentVolume):
        required = volume.spec.node_affinity.required
        for term in required.node_selector_terms if required else ():
            for each in term.match_expressions:
                if ALIASES.get(each.key, each.key) == ZONE:
                    yield from each.values


def has_accelerators(resources: Iterable[str]) -> bool:
    vendors = tuple(name.removesuffix("gpu") for name in DEVICES.values())
    return any(resource.startswith(vendors) for resource in resources)
