"""The cluster just after a scenario's evictions, on which replacements are tried."""

from collections.abc import Iterable, Iterator

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.replacements import tolerant
from tolerate.analysis.impact.scenario import Scenario
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import NO_EXECUTE, Taint
from tolerate.rules.matching import tolerates_for_ever
from tolerate.rules.nodeindex import NodeIndex, NodeSet, union
from tolerate.rules.scheduler import Scheduler


class Aftermath:
    def __init__(self, snapshot: Snapshot, scenario: Scenario, staying: Iterable[Pod]) -> None:
        self.snapshot, self.scenario = snapshot, scenario
        self.index = index = NodeIndex(scenario.applied_to(snapshot.nodes))
        self.scheduler = Scheduler(snapshot, index, staying)
        self.reach = {taint: index.named(names) for taint, names in scenario.reach.items()}
        # The reached nodes on which the taint is no forecast, but has landed.
        self.carrying = index.named(
            node.name for node in snapshot.nodes if set(node.taints) & set(scenario.taints_on.get(node.name, ()))
        )
        # The nodes that exist only once Karpenter has seen a pod waiting for them.
        self.on_demand = union(index.of_pool(pool) for pool in scenario.pools if pool.is_node_pool)

    def timed(self, pod: Pod) -> NodeSet:
        """The reached nodes, and the pools, that this pod cannot stay on for ever."""
        pools = [(taint, self.index.of_pool(pool)) for pool in self.scenario.pools for taint in pool.taints]
        return union(
            nodes
            for taint, nodes in (*self.reach.items(), *pools)
            if taint.effect == NO_EXECUTE and not tolerates_for_ever(pod.spec.tolerations, taint)
        )

    def place(self, pod: Pod, copies: int) -> tuple[list[int], int]:
        """The positions of the copies that fit, and how many of them can stay there for ever."""
        timed = self.timed(pod)
        placed = self.scheduler.place(pod, copies, ~timed & ~self.on_demand)
        if self.on_demand:
            placed += self.scheduler.place(pod, copies - len(placed), ~timed)
        lasting = len(placed)
        # On any node, since a pod that lands on the taint can even out a spread and so open another.
        return placed + (self.scheduler.place(pod, copies - lasting) if timed else []), lasting

    def explain(self, fate: Fate, pod: Pod) -> bool:
        """Note why a pod has no place. False if it might yet make itself one, by preemption."""
        if self.scheduler.fits_by_preempting(pod):
            fate.doubts.append("it fits only by preempting pods of lower priority")
            return False
        if not fate.misfits:
            fate.misfits = self.scheduler.why_not(pod)
            fate.pool_cure = min(self._pool_cures(pod), key=len, default=())
        return True

    def _pool_cures(self, pod: Pod) -> Iterator[tuple[Taint, ...]]:
        """For each pool that only its taints keep this pod off, those taints."""
        for pool in self.scenario.pools:
            barring = tuple(taint for taint in pool.taints if not tolerates_for_ever(pod.spec.tolerations, taint))
            if barring and self.scheduler.fits(tolerant(pod, barring), self.index.of_pool(pool)):
                yield barring
