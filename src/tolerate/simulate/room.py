"""Whether the replacements have so much room that no choice of the scheduler could strand one.

To keep a pod off a node, the other pods must use up what that node has to spare. Each amount is taken as a share of
what an average node has free, a pod weighs its largest share, and a node holds its smallest. If the nodes that suit a
pod hold more than all the moving pods weigh, one of them always has room.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tolerate.kube.nodes import HOSTNAME
from tolerate.kube.pods import Pod
from tolerate.scheduler.capacity import Ladder
from tolerate.scheduler.nodeindex import NodeSet, union
from tolerate.scheduler.resources import Amounts
from tolerate.scheduler.topology import hard_spread
from tolerate.simulate.change import Roll
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.replicas import Replica
from tolerate.simulate.setup import Setup

# The shares at which the nodes are counted.
_LEVELS = tuple(2 ** (power / 2) for power in range(-14, 7))


class Room:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._index = setup, setup.index
        self._averages: dict[str, float] = {}
        self._ladders: dict[str, Ladder] = {}
        self._levels: dict[frozenset[str], list[NodeSet]] = {}
        self._weights: dict[int, float] = {}

    def exposed(self, controllers: Controllers, moved: list[Replica], roll: Roll) -> list[Pod]:
        """The replacements for which this cannot be shown, each once."""
        alike: dict[int, list[Replica]] = defaultdict(list)
        for replica in (each for each in moved if each.new):
            alike[id(replica.new)].append(replica)
        pods = [(replicas[0].new.pod, replicas) for replicas in alike.values() if replicas[0].new]
        movers = sum(len(replicas) for _, replicas in pods)
        weight = sum(self._weight(pod) * len(replicas) for pod, replicas in pods)
        # One like node at a time has room for all that its predecessor held.
        one_by_one = roll.nodes and roll[1:] == (1, 0) and roll.nodes == self._setup.change.vacated
        by_like_nodes = one_by_one and all(each.is_displaced for each in moved)
        preempts = any(impact.preempted for impact in controllers.replicas.impacts.values())
        return [
            pod
            for pod, replicas in pods
            if preempts or not self._is_certain(controllers, pod, replicas, movers, weight, bool(by_like_nodes))
        ]

    def _is_certain(
        self,
        controllers: Controllers,
        pod: Pod,
        replicas: list[Replica],
        movers: int,
        weight: float,
        by_like_nodes: bool,
    ) -> bool:
        setup, index = self._setup, self._index
        if replicas[0].workload.is_daemon_set:
            return True
        nodes = setup.scheduler.allowed(pod) & ~controllers.binder.dead & ~controllers.binder.cordoned
        if any(lacking & nodes & ~index.elastic for _, lacking in setup.placement.cannot_mount(pod)):
            return False
        landed = union(1 << each.position for each in replicas if each.position is not None)
        with_room = nodes & ~index.elastic & self._with_room(pod)
        if any(each.position is None for each in replicas):
            # With no room to compete for, it is stranded whatever the others do.
            return not (landed or with_room or nodes & (index.elastic | setup.placement.successors))
        offers = setup.offers.at
        unlimited = union(1 << at for at in offers if offers[at].pool.on_demand and not offers[at].pool.limits)
        alone = movers == 1 and not landed & index.elastic & ~unlimited
        keys, self_contained = self._topology(pod)
        if not self_contained or len(keys) > 1:
            return alone
        if by_like_nodes and not keys:
            return True
        by_host = (n for why, n in setup.scheduler.pod_failures(pod) if why.rule == "host-port" or why.what == HOSTNAME)
        free = with_room & ~union(by_host) & ~setup.placement.successors
        cells = [cell for key in keys for cell in index.domains(key).values() if cell & landed] or [index.all]
        return alone or all(
            cell & landed & unlimited or (cell & free).bit_count() >= movers or self._holds(pod, cell & free) >= weight
            for cell in cells
        )

    def _topology(self, pod: Pod) -> tuple[set[str], bool]:
        """The keys wider than a node by which its rules go, and whether those count only its like."""
        spec, peers = pod.spec, self._setup.scheduler.topology.peers
        keys = {each.topology_key for each in hard_spread(pod)} | {term.topology_key for term in spec.pod_anti_affinity}
        return keys - {HOSTNAME}, not spec.pod_affinity and all(
            peers(pod, term).include(pod) for term in spec.pod_anti_affinity
        )

    def _asked(self, pod: Pod) -> Iterator[tuple[str, int, list[float]]]:
        asked: Amounts = self._setup.scheduler.capacity.asked(pod)
        return ((name, amount, self._setup.free(name)) for name, amount in asked.items())

    def _with_room(self, pod: Pod) -> NodeSet:
        nodes = self._index.all
        for name, amount, free in self._asked(pod):
            if name not in self._ladders:
                self._ladders[name] = Ladder(free)
            nodes &= ~self._ladders[name].short_of(amount)
        return nodes

    def _weight(self, pod: Pod) -> float:
        if id(pod) not in self._weights:
            self._weights[id(pod)] = max(amount / self._average(name) for name, amount, _ in self._asked(pod))
        return self._weights[id(pod)]

    def _holds(self, pod: Pod, nodes: NodeSet) -> float:
        """The weight that it takes to leave none of these nodes with room for the pod, at the least."""
        columns = {name: free for name, _, free in self._asked(pod)}
        if (names := frozenset(columns)) not in self._levels:
            shares = ([amount / self._average(name) for amount in free] for name, free in columns.items())
            ladder = Ladder(map(min, zip(*shares, strict=True)))
            self._levels[names] = [~ladder.short_of(level) for level in _LEVELS]
        own = self._weight(pod)
        steps = zip(pairwise((0, *_LEVELS)), self._levels[names], strict=True)
        return sum((high - max(low, own)) * (nodes & above).bit_count() for (low, high), above in steps if high > own)

    def _average(self, resource: str) -> float:
        if resource not in self._averages:
            existing = (free for at, free in enumerate(self._setup.free(resource)) if not self._index.elastic >> at & 1)
            amounts = [free for free in existing if 0 < free < float("inf")]
            self._averages[resource] = sum(amounts) / len(amounts) if amounts else float(10**18)
        return self._averages[resource]
