"""The cluster just after a change's evictions, on which replacements are tried."""

from collections.abc import Iterable, Iterator

from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import Taints
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint, Tolerations
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import tolerates_for_ever
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union
from tolerate.scheduler.scheduler import FilterFailure, Scheduler
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.replacements import tolerant


class Placement:
    @classmethod
    def as_it_stands(cls, state: ClusterState) -> "Placement":
        """With no pod evicted."""
        staying = (pod for pod in state.snapshot.pods if pod.active)
        return cls(state.snapshot, NodeChange({}), state.index, state.taints, staying)

    def __init__(
        self, snapshot: Snapshot, change: NodeChange, index: NodeIndex, taints: Taints, staying: Iterable[Pod]
    ) -> None:
        self.snapshot, self.change, self.index, self.taints = snapshot, change, index, taints
        self._timed: dict[Tolerations, NodeSet] = {}
        self.scheduler = Scheduler(snapshot, index, staying)
        self.reach = {taint: index.named(names) for taint, names in change.reach.items()}
        # The reached nodes on which the taint is no forecast, but has landed.
        self.carrying = index.named(
            node.name for node in snapshot.nodes if set(node.taints) & set(change.taints_on.get(node.name, ()))
        )
        # The scheduler may bind a pod to one of these, but it would not run.
        self._dead = index.named(node.name for node in snapshot.nodes if taints.is_dead(node))
        # The nodes that exist only once an autoscaler has seen a pod waiting for them.
        self.on_demand = union(index.of_pool(pool.ref) for pool in change.pools if pool.is_node_pool)

    def timed(self, pod: Pod) -> NodeSet:
        """The nodes that this pod cannot stay on for ever."""
        if (listed := pod.spec.tolerations) not in self._timed:
            self._timed[listed] = union(self.taints.evicting(listed, self.change.reach).values())
        return self._timed[listed]

    def place(self, pod: Pod, copies: int) -> tuple[list[int], int]:
        """The positions of the copies that fit, and how many of them can stay there for ever."""
        timed, alive = self.timed(pod), ~self._dead
        placed = self.scheduler.place(pod, copies, alive & ~timed & ~self.on_demand)
        if self.on_demand:
            placed += self.scheduler.place(pod, copies - len(placed), alive & ~timed)
        lasting = len(placed)
        # On any node, since a pod that lands on the taint can even out a spread and so open another.
        return placed + (self.scheduler.place(pod, copies - lasting, alive) if timed else []), lasting

    def start(self, pods: Iterable[tuple[Pod, NodeSet]]) -> tuple[int, NodeSet]:
        """Place each pod among its nodes. How many of them will start, and the nodes on which the others preempt."""
        starting, preempting, scheduler = 0, 0, self.scheduler
        for pod, among in pods:
            if placed := scheduler.place(pod, 1, among):
                starting += self.index.nodes[placed[0]].ready and not scheduler.unmodelled(pod)
            elif scheduler.fits_by_preempting(pod, among):
                preempting |= among & scheduler.allowed(pod)
        return starting, preempting

    def move(self, pod: Pod, successor: Pod, among: NodeSet) -> int | None:
        """Replace the pod if its successor is sure of a lasting place among these nodes, and say where."""
        scheduler, among = self.scheduler, among & ~self._dead & ~self.timed(successor)
        with scheduler.trial():
            scheduler.remove([pod])
            fits = not scheduler.unmodelled(successor) and scheduler.fits(successor, among)
        scheduler.remove([pod] if fits else [])
        return scheduler.place(successor, 1, among)[0] if fits else None

    def awaits_launch(self, impact: WorkloadImpact) -> bool:
        """None of its pods stays, and no replacement has a node that is there without an autoscaler."""
        fixed = ~self.on_demand
        if not impact.workload.pods or impact.surviving or impact.doubts or impact.moves_to & fixed:
            return False
        # The scheduler does not wait for a launch where it can make room by preempting.
        pod = new_pod(self.snapshot, impact.workload)
        return not (self.scheduler.fits(pod, fixed) or self.scheduler.fits_by_preempting(pod, fixed))

    def explain(self, impact: WorkloadImpact, pod: Pod) -> bool:
        """Note why a pod has no place. False if it might yet make itself one, by preemption."""
        if self.scheduler.fits_by_preempting(pod, ~self._dead):
            impact.doubts.append("it fits only by preempting pods of lower priority")
            return False
        if not impact.failures:
            down = self._dead & self.scheduler.allowed(pod)
            impact.failures = {
                why: rest for why, nodes in self.scheduler.why_not(pod).items() if (rest := nodes & ~down)
            }
            impact.failures |= {FilterFailure("not-ready", None): down} if down else {}
            impact.pool_taints_to_tolerate = min(self._pool_taints(pod), key=len, default=())
        return True

    def _pool_taints(self, pod: Pod) -> Iterator[tuple[Taint, ...]]:
        """For each pool that only its taints keep this pod off, those taints."""
        for pool in self.change.pools:
            barring = tuple(taint for taint in pool.taints if not tolerates_for_ever(pod.spec.tolerations, taint))
            if barring and self.scheduler.fits(tolerant(pod, barring), self.index.of_pool(pool.ref)):
                yield barring
