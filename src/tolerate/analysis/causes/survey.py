"""The scheduler's model for a cluster that stands still, so that no pending pod costs a pass over the nodes."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from operator import or_

from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.rules.nodeindex import NodeIndex, NodeSet, union
from tolerate.rules.resources import thousandths
from tolerate.rules.scheduler import Misfit, Scheduler


class Survey(Scheduler):
    """Room is measured once, so ask about it only outside a trial."""

    def __init__(self, snapshot: Snapshot, index: NodeIndex) -> None:
        # A terminating pod keeps its place until it is gone.
        super().__init__(snapshot, index, (pod for pod in snapshot.pods if not pod.finished))
        self._ranked: dict[str, tuple[list[float], list[NodeSet]]] = {}
        self._offering: dict[str, NodeSet] = {}

    def misfits(self, pod: Pod) -> dict[Misfit, NodeSet]:
        found: dict[Misfit, NodeSet] = defaultdict(int)
        for misfit, nodes in (*self._fixed_misfits(pod), *self._company_misfits(pod)):
            found[misfit] |= nodes & self.index.all
        for resource, amount in self.capacity.asked(pod).items():
            free, below = self._ranking(resource)
            found[Misfit("resource", resource)] = below[bisect_left(free, amount)]
        return {misfit: nodes for misfit, nodes in found.items() if nodes}

    def most_free(self, resource: str, nodes: NodeSet) -> float:
        free, below = self._ranking(resource)
        return free[bisect_left(below, True, key=lambda lower: not nodes & ~lower) - 1]

    def offering(self, resource: str) -> NodeSet:
        """The nodes that have any, free or not."""
        if resource not in self._offering:
            amounts = (thousandths(node.status.allocatable.get(resource, 0)) for node in self.index.nodes)
            self._offering[resource] = union(1 << position for position, amount in enumerate(amounts) if amount)
        return self._offering[resource]

    def _ranking(self, resource: str) -> tuple[list[float], list[NodeSet]]:
        """What each node has free, least first, and the nodes that come before each."""
        if resource not in self._ranked:
            ranks = sorted((self.capacity.left(at, resource), at) for at in range(len(self.index.nodes)))
            below = accumulate((1 << at for _, at in ranks), or_, initial=0)
            self._ranked[resource] = [free for free, _ in ranks], list(below)
        return self._ranked[resource]
