"""The node that one new pod gets: one with room, one where it preempts, or one that a pool launches."""

from collections import Counter
from collections.abc import Callable, Iterator

from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.scheduler.budgets import Covered
from tolerate.scheduler.nodeindex import NodeSet, union
from tolerate.simulate.choices import Choices
from tolerate.simulate.launcher import Launcher
from tolerate.simulate.replicas import Replica, Replicas
from tolerate.simulate.setup import Setup

# Takes a victim, and the workload that preempts it.
Evict = Callable[[Replica, Ref], None]


class Binder:
    def __init__(
        self,
        setup: Setup,
        choices: Choices,
        replicas: Replicas,
        launcher: Launcher,
        evict: Evict,
    ) -> None:
        self._setup, self._choices, self._replicas, self._evict = setup, choices, replicas, evict
        self._placement, self._scheduler, self._index = setup.placement, setup.scheduler, setup.index
        self._launcher = launcher
        # The nodes that the change has cordoned, and those that run no pod.
        self.cordoned, self.dead = 0, setup.placement.dead
        self.tries = 0

    def bind(self, replica: Replica) -> bool:
        pod, impact, placement, index = replica.next_pod, replica.impact, self._placement, self._index
        self.tries += 1
        timed, unmountable = placement.timed(pod), placement.cannot_mount(pod)
        usable = ~self.dead & ~union(nodes for _, nodes in unmountable)
        if impact.workload.is_daemon_set:
            usable &= index.named([replica.original.spec.node_name]) & placement.served_by(impact.workload)
        if replica.is_displaced:
            impact.loops |= bool(timed) and self._scheduler.fits(pod, timed & usable)
            impact.returns |= bool(self.cordoned) and self._scheduler.fits(pod, self.cordoned & usable)
        existing, lasting = usable & ~index.elastic, ~timed & ~self.cordoned
        # Nothing keeps the scheduler from a node where the pod cannot mount its volume.
        blind = ~self.dead & ~index.elastic if unmountable and self._choices.by_chance else existing
        position = self._choices.node(self._scheduler, pod, (existing | blind) & lasting)
        if position is None:
            position = next((at for at in self._last_resorts(replica, usable) if at is not None), None)
        if position is None:
            return False
        replica.stuck = any(nodes >> position & 1 for _, nodes in unmountable)
        if replica.new and replica.new.fault and replica.original.ready:
            replica.stuck, impact.never_replaced = True, replica.new.fault
        impact.needs_toleration |= (
            replica.is_displaced and not impact.workload.is_daemon_set and bool(timed >> position & 1)
        )
        self._replicas.bind(replica, position)
        return True

    def _last_resorts(self, replica: Replica, usable: NodeSet) -> Iterator[int | None]:
        """In turn. The scheduler preempts before an autoscaler has seen the pod wait."""
        pod, pools = replica.next_pod, usable & self._index.elastic
        timed = self._placement.timed(pod)
        yield self._launch(replica, pools & ~self._placement.on_demand & ~timed)
        yield self._choices.node(self._scheduler, pod, usable & ~pools & (timed | self.cordoned))
        yield self._preempt(replica, usable & ~pools)
        yield self._launch(replica, pools & self._placement.on_demand & ~timed)
        yield self._launch(replica, pools & timed)

    def _launch(self, replica: Replica, among: NodeSet) -> int | None:
        claim = self._launcher.take(replica.next_pod, among) if among else None
        return claim.offer.position if claim else None

    def _preempt(self, replica: Replica, among: NodeSet) -> int | None:
        if not (
            found := self._setup.preemption.best_candidates(
                replica.next_pod, among, self._violating, self._choices.shuffled
            )
        ):
            return None
        position, victims, _ = self._choices.shuffled(found)[0]
        residents = self._replicas.on(position)
        for pod in victims:
            # A new node's DaemonSet pods are no replicas, and a Terminating pod goes in its own time.
            if victim := next((each for each in residents if each.pod is pod and each.position == position), None):
                self._evict(victim, replica.workload.ref)
            elif pod.active:
                self._scheduler.unbind(pod, position)
        return position

    def _violating(self, pods: list[Pod]) -> list[bool]:
        """Mirrors `filterPodsWithPDBViolation`."""
        spent, found = Counter[Covered](), []
        for pod in pods:
            spent.update(budgets := self._setup.budgets_of(pod))
            found.append(any(spent[each] > each.allowed(self._replicas.healthy(each)) for each in budgets))
        return found
