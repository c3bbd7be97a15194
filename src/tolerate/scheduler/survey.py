"""The scheduler's model for a cluster that stands still, so that no pending pod costs a pass over the nodes."""

from collections import defaultdict
from functools import cache

from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union
from tolerate.scheduler.resources import thousandths
from tolerate.scheduler.scheduler import FilterFailure, Scheduler


class Survey(Scheduler):
    """Room is measured once, so ask about it only outside a trial."""

    def __init__(self, snapshot: Snapshot, index: NodeIndex) -> None:
        # A terminating pod keeps its place until it is gone.
        super().__init__(snapshot, index, (pod for pod in snapshot.pods if not pod.finished))
        self._ladder = cache(self.capacity.ladder)
        self._offering: dict[str, NodeSet] = {}

    def failures(self, pod: Pod) -> dict[FilterFailure, NodeSet]:
        """Every reason that applies to any node, with its nodes. The scheduler stops at a node's first."""
        found: dict[FilterFailure, NodeSet] = defaultdict(int)
        for failure, nodes in (*self._node_failures(pod), *self._pod_failures(pod)):
            found[failure] |= nodes & self.index.all
        for resource, amount in self.capacity.asked(pod).items():
            found[FilterFailure("resource", resource)] = self._ladder(resource).short_of(amount)
        return {failure: nodes for failure, nodes in found.items() if nodes}

    def most_free(self, resource: str, nodes: NodeSet) -> float:
        return self._ladder(resource).most_among(nodes)

    def offering(self, resource: str) -> NodeSet:
        """The nodes that have any, free or not."""
        if resource not in self._offering:
            amounts = (thousandths(node.status.allocatable.get(resource, 0)) for node in self.index.nodes)
            self._offering[resource] = union(1 << position for position, amount in enumerate(amounts) if amount)
        return self._offering[resource]
