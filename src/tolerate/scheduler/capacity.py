"""What is left on each node. Mirrors the NodeResourcesFit, NodeVolumeLimits and NodePorts plugins."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from operator import or_

from tolerate.kube.nodes import ElasticNode
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.storage import CSINode, PersistentVolume, StorageClass
from tolerate.scheduler.journal import Entry, Reader
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, positions, union
from tolerate.scheduler.resources import ONE, Amounts, host_ports, requests, thousandths
from tolerate.scheduler.volumes import claimed_volumes, free_volumes, nodes_reaching, unbound_claims

_VOLUMES = "volumes of "
_FREE_VOLUMES = "free volumes of the StorageClass "


class Ladder:
    """The nodes in the order of what they have free of one resource."""

    def __init__(self, free: Iterable[float]) -> None:
        rungs = sorted((amount, position) for position, amount in enumerate(free))
        self._amounts = [amount for amount, _ in rungs]
        self._below = list(accumulate((1 << position for _, position in rungs), or_, initial=0))

    def short_of(self, amount: float) -> NodeSet:
        return self._below[bisect_left(self._amounts, amount)]

    def most_among(self, nodes: NodeSet) -> float:
        return self._amounts[bisect_left(self._below, True, key=lambda lower: not nodes & ~lower) - 1]


class Capacity:
    def __init__(self, snapshot: Snapshot, index: NodeIndex, journal: list[Entry]) -> None:
        self._snapshot, self._index, self._journal = snapshot, index, Reader(journal)
        self._has_volumes = bool(snapshot.all(PersistentVolume) or snapshot.all(StorageClass))
        self._uncounted: dict[int, list[Entry]] = defaultdict(list)
        self._free: dict[int, Amounts] = {}
        self._asked: dict[tuple[int, ...], tuple[PodSpec, Amounts]] = {}
        # For each resource, the nodes sorted by what they had free at one time. See `_maybe_roomy`.
        self._ladders: dict[str, Ladder] = {}
        self._freed: NodeSet = 0
        self._misses = 0

    def asked(self, pod: Pod) -> Amounts:
        """The pod's requests, with its volumes counted as more resources."""
        spec = pod.spec
        # A workload's pods share their containers, and the first of them keeps those from being freed.
        key = id(spec.containers), id(spec.init_containers), id(spec.resources), id(spec.overhead)
        if key not in self._asked:
            self._asked[key] = spec, {resource: amount for resource, amount in requests(spec).items() if amount}
        amounts = self._asked[key][1]
        for slot in self._volume_slots(pod) if self._has_volumes else ():
            amounts = amounts | {slot: amounts.get(slot, 0) + ONE}
        return amounts

    def _volume_slots(self, pod: Pod) -> Iterator[str]:
        for _, volume in claimed_volumes(self._snapshot, pod):
            if volume and volume.spec.driver:
                yield _VOLUMES + volume.spec.driver
        for *_, kind in unbound_claims(self._snapshot, pod):
            if kind and kind.provisions:
                yield _VOLUMES + kind.provisioner
            elif kind and not pod.spec.node_name:
                yield _FREE_VOLUMES + kind.name

    @cached_property
    def _free_volumes(self) -> dict[int, Counter[str]]:
        found: dict[int, Counter[str]] = defaultdict(Counter)
        for kind in (each for each in self._snapshot.all(StorageClass) if not each.provisions):
            for volume in free_volumes(self._snapshot, kind.name):
                for position in positions(nodes_reaching(self._index, volume)):
                    found[position][_FREE_VOLUMES + kind.name] += ONE
        return found

    def left(self, position: int, resource: str) -> float:
        return self._counted(position).get(resource, _unlisted(resource))

    def copy(self) -> Callable[[int, str], float]:
        """Like `left`, as things stand now."""
        free = [dict(self._counted(position)) for position in range(len(self._index.nodes))]
        return lambda position, resource: free[position].get(resource, _unlisted(resource))

    def ladder(self, resource: str) -> Ladder:
        return Ladder(self.left(position, resource) for position in range(len(self._index.nodes)))

    def lacking(self, position: int, asked: Amounts) -> list[str]:
        free = self._counted(position)
        return [name for name, amount in asked.items() if amount > free.get(name, _unlisted(name))]

    def first_fit(self, nodes: NodeSet, asked: Amounts, start: int) -> int | None:
        """The first of `nodes` with room, going round from position `start`."""
        self._catch_up()
        nodes &= self._maybe_roomy(asked)
        later = nodes >> start << start
        for part in (later, nodes ^ later):
            for position in positions(part):
                if not self.lacking(position, asked):
                    return position
                self._misses += 1
        return None

    def _maybe_roomy(self, asked: Amounts) -> NodeSet:
        """Rule full nodes out wholesale, or a full cluster would cost pods times nodes.

        A ladder may be out of date, but only ever too hopeful. They are rebuilt once the nodes tried in
        vain have cost as much as rebuilding does.
        """
        nodes = self._index.all
        if self._misses > len(self._index.nodes):
            self._ladders = {resource: self.ladder(resource) for resource in {*asked, *self._ladders}}
            self._misses = self._freed = 0
        for resource in asked.keys() & self._ladders.keys():
            nodes &= ~self._ladders[resource].short_of(asked[resource])
        return nodes | self._freed

    def _catch_up(self) -> None:
        for entry in self._journal.news():
            if not isinstance(self._index.nodes[entry[1]], ElasticNode):
                self._uncounted[entry[1]].append(entry)
            if entry[2] < 0:
                self._freed |= 1 << entry[1]

    def _counted(self, position: int) -> Amounts:
        self._catch_up()
        if position not in self._free:
            self._free[position] = self._allocatable(position)
        free = self._free[position]
        for pod, _, sign in self._uncounted.pop(position, ()):
            for resource, amount in self.asked(pod).items():
                if resource in free:
                    free[resource] -= sign * amount
        return free

    def _allocatable(self, position: int) -> Amounts:
        node = self._index.nodes[position]
        stated = node.status.allocatable or node.status.capacity
        amounts = {resource: thousandths(quantity) for resource, quantity in stated.items()}
        drivers = self._snapshot.get(CSINode, node.like)
        for driver in (drivers and drivers.spec.drivers) or ():
            if driver.allocatable.count is not None:
                amounts[_VOLUMES + driver.name] = driver.allocatable.count * ONE
        return amounts | self._free_volumes[position]


def is_volume_slot(resource: str) -> bool:
    return resource.startswith((_VOLUMES, _FREE_VOLUMES))


def _unlisted(resource: str) -> float:
    """How much a node has of a resource that it does not list."""
    return float("inf") if resource.startswith(_VOLUMES) else 0


class HostPorts:
    def __init__(self, journal: list[Entry]) -> None:
        self._journal = Reader(journal)
        self._taken: dict[str, dict[str, NodeSet]] = defaultdict(lambda: defaultdict(int))
        # A preemptor holds a port together with its victim, until that has stopped.
        self._holders: Counter[tuple[str, str, int]] = Counter()

    def taken(self, port: str, address: str) -> NodeSet:
        for pod, position, sign in self._journal.news():
            for used, bound_to in host_ports(pod.spec):
                self._holders[used, bound_to, position] += sign
                others = self._taken[used][bound_to] & ~(1 << position)
                self._taken[used][bound_to] = others | (self._holders[used, bound_to, position] > 0) << position
        holders = self._taken[port].items()
        return union(nodes for other, nodes in holders if not address or other in ("", address))
