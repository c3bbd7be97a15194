"""The cluster at one moment of a change, on which new pods are tried."""

from collections.abc import Iterable, Iterator

from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import Taints
from tolerate.kube.nodes import Successor
from tolerate.kube.pods import Pod
from tolerate.kube.storage import CSINode
from tolerate.kube.taints import Taint, Tolerations
from tolerate.kube.workloads import Workload
from tolerate.platforms.karpenter import AUTO_MODE_DRIVER
from tolerate.platforms.pool_nodes import PoolNode
from tolerate.scheduler.admission import daemon_spec, new_pod
from tolerate.scheduler.matching import tolerates_for_ever
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeIndex, NodeSet, positions, union
from tolerate.scheduler.scheduler import FilterFailure, Scheduler
from tolerate.scheduler.volumes import drivers_of
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.replacements import tolerant

Failures = list[tuple[FilterFailure, NodeSet]]


class Placement:
    def __init__(self, before: ClusterState, change: NodeChange, index: NodeIndex, taints: Taints) -> None:
        self.before, self.snapshot = before, before.snapshot
        self.change, self.index, self.taints = change, index, taints
        self._timed: dict[Tolerations, NodeSet] = {}
        self._lacking_driver: dict[str, NodeSet] = {}
        staying = (pod for pod in self.snapshot.pods if pod.active or self._is_stuck(pod))
        self.scheduler = Scheduler(self.snapshot, index, staying)
        self.reach = {taint: index.named(names) for taint, names in change.reach.items()}
        nodes = self.snapshot.nodes
        # The reached nodes on which the taint is no forecast, but has landed.
        self.carrying = index.named(n.name for n in nodes if set(n.taints) & set(change.taints_on.get(n.name, ())))
        # The scheduler may bind a pod to one of these, but it would not run.
        self.dead = index.named(node.name for node in nodes if taints.is_dead(node)) | index.named(change.loss.nodes)
        # The nodes that exist only once an autoscaler has seen a pod waiting for them.
        self.on_demand = union(index.of_pool(pool.ref) for pool in change.pools if pool.on_demand)
        self.incoming = union(index.of_pool(pool.ref) for pool in change.new_pools)
        self.successors = index.named(node.name for node in index.nodes if isinstance(node, Successor))
        self.gone = index.named(change.gone)
        # They take room, and other pods may have affinity to them.
        for daemon_set in before.daemon_sets if index.elastic | self.successors else ():
            pod = new_pod(self.snapshot, daemon_set)
            for position in positions(self.served_by(daemon_set) & (index.elastic | self.successors)):
                self.scheduler.bind(pod, position)

    @classmethod
    def as_it_stands(cls, state: ClusterState) -> "Placement":
        """With no pod evicted."""
        return cls(state, NodeChange({}), state.index, state.taints)

    def _is_stuck(self, pod: Pod) -> bool:
        """It stays Terminating, and so keeps its room and its anti-affinity."""
        node = self.before.node(pod.spec.node_name)
        return not pod.finished and (self.snapshot.is_overdue(pod) or bool(node and self.taints.is_dead(node)))

    def served_by(self, daemon_set: Workload) -> NodeSet:
        return self.index.open_to(daemon_spec(daemon_set))

    def timed(self, pod: Pod) -> NodeSet:
        """The nodes that this pod cannot stay on for ever."""
        if (listed := pod.spec.tolerations) not in self._timed:
            self._timed[listed] = union(self.taints.evicting(listed, self.change.reach).values())
        return self._timed[listed]

    def cannot_mount(self, pod: Pod) -> Failures:
        """The scheduler may bind it to one of these nodes, where it would never start."""
        if not any(each.persistent_volume_claim or each.csi or each.ephemeral for each in pod.spec.volumes):
            return []
        drivers, attached = sorted(drivers_of(self.snapshot, pod)), self.scheduler.claim_users.attached(pod)
        return [
            *((FilterFailure("no-driver", driver), self._without(driver)) for driver in drivers),
            *((FilterFailure("attached-elsewhere", claim), ~nodes) for claim, nodes in attached),
        ]

    def place(self, pod: Pod, copies: int) -> tuple[list[int], int]:
        """The positions of the copies that fit, and how many of them can stay there for ever."""
        timed, usable = self.timed(pod), ~self.dead & ~union(nodes for _, nodes in self.cannot_mount(pod))
        placed = self.scheduler.place(pod, copies, usable & ~timed)
        lasting = len(placed)
        # On any node, since a pod that lands on the taint can even out a spread and so open another.
        return placed + (self.scheduler.place(pod, copies - lasting, usable) if timed else []), lasting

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
        scheduler, among = self.scheduler, among & ~self.dead & ~self.timed(successor)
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
        return not self.has_place(new_pod(self.snapshot, impact.workload), fixed)

    def has_place(self, pod: Pod, among: NodeSet = EVERYWHERE) -> bool:
        """The scheduler does not wait for a launch where it can make room by preempting."""
        among &= ~self.dead
        return self.scheduler.fits(pod, among) or self.scheduler.fits_by_preempting(pod, among)

    def explain(self, impact: WorkloadImpact, pod: Pod) -> bool:
        """Note why a pod that is yet to be made would have no place. False if it would make itself one."""
        if self.scheduler.fits_by_preempting(pod, ~self.dead):
            return False
        self.note_failures(impact, pod, [])
        return True

    def note_failures(self, impact: WorkloadImpact, pod: Pod, more: Failures) -> None:
        if not impact.failures:
            down = (FilterFailure("not-ready", None), self.dead)
            found = self.scheduler.why_not(pod, [down, *self.cannot_mount(pod), *more])
            impact.failures = {why: rest for why, nodes in found.items() if (rest := nodes & ~self.gone)}
            impact.unplaced = pod
            impact.pool_taints_to_tolerate = min(self._pool_taints(pod), key=len, default=())

    def _pool_taints(self, pod: Pod) -> Iterator[tuple[Taint, ...]]:
        """For each pool that only its taints keep this pod off, those taints."""
        for pool in self.change.new_pools:
            barring = tuple(taint for taint in pool.taints if not tolerates_for_ever(pod.spec.tolerations, taint))
            if barring and self.scheduler.fits(tolerant(pod, barring), self.index.of_pool(pool.ref)):
                yield barring

    def _without(self, driver: str) -> NodeSet:
        """By their CSINodes, unless none has the driver; and a pool's nodes by the DaemonSets that they will run."""
        if driver not in self._lacking_driver:
            index, agents = self.index, self.before.agents
            registered = (self.snapshot.get(CSINode, node.like) for node in index.nodes)
            has = [found and any(each.name == driver for each in found.spec.drivers or ()) for found in registered]
            lacking = union(1 << at for at, its in enumerate(has) if its is False) if any(has) else 0
            pools = (node for node in index.members(index.elastic) if isinstance(node, PoolNode))
            auto_mode = index.named(node.name for node in pools if node.pool.auto_mode)
            if driver == AUTO_MODE_DRIVER:
                lacking |= index.elastic & ~auto_mode
            elif plugins := agents.serving(self.before.daemon_sets, driver):
                lacking |= index.elastic & ~union(map(self.served_by, plugins))
            elif any(has):
                lacking |= auto_mode
            self._lacking_driver[driver] = lacking
        return self._lacking_driver[driver]
