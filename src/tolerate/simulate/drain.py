"""Drains and rolls, step by step, through the eviction API."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from tolerate.cluster.services import EVICT
from tolerate.kube.pods import Pod
from tolerate.kube.taints import CORDON
from tolerate.platforms.catalogue import upgrade_of
from tolerate.platforms.karpenter import forbids_disruption
from tolerate.platforms.roles import CONTROL_PLANE
from tolerate.scheduler.budgets import Covered, Refusal
from tolerate.scheduler.nodeindex import NodeSet, positions, union
from tolerate.simulate.change import Roll, successor_name
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.impact import NeverReplaced
from tolerate.simulate.replicas import Replica


class Hold(StrEnum):
    """What keeps a pod on its node, other than a budget."""

    ANNOTATION = "annotation"
    NODE_DOWN = "node-down"
    TERMINATING = "terminating"
    WEBHOOK = "webhook"


class Blocked(NamedTuple):
    pod: Pod
    node: str
    cause: Refusal | Hold
    budgets: Sequence[Covered] = ()
    # How many healthy pods the first of them has by then.
    healthy: int = 0


class Drain:
    """Replacements are taken to be slower than the drain, so time passes only when it has to wait."""

    def __init__(self, controllers: Controllers) -> None:
        self._controllers, self._replicas, self._choices = controllers, controllers.replicas, controllers.choices
        self._setup, self._index = controllers.setup, controllers.setup.index
        self.blocked: list[Blocked] = []
        # The wave at which a roll stalls, counted from 1.
        self.stalled_wave: int | None = None
        # Those held by a budget that other workloads share, where the order of the evictions decides who waits.
        self.contending: list[Replica] = []

    def drain(self, drained: frozenset[str], removed: frozenset[str]) -> None:
        """As `kubectl drain` does: all are cordoned, and then emptied one by one, going on after one that fails."""
        index, drifted = self._index, self._setup.change.drifted
        self._cordon(nodes := index.named((drained | removed) - drifted))
        for position in sorted(positions(nodes), key=lambda position: index.nodes[position].name):
            self._empty([position])
        if not self.blocked:
            self._take_away(index.named(removed - drifted), replaced=False)

    def drift(self, drifts: Mapping[frozenset[str], int]) -> None:
        """As Karpenter does, in all pools together."""
        waves = defaultdict(list)
        for names, at_once in drifts.items():
            for number, position in enumerate(self._choices.shuffled([*positions(self._index.named(names))])):
                waves[number // at_once].append(position)
        for wave in waves.values():
            self._controllers.settle()
            for position in wave:
                self._replace(position)

    def _replace(self, position: int) -> None:
        """Each node frees its share of the limits for the next, and one that is held stays."""
        already = len(self.blocked)
        self._cordon(1 << position)
        with self._controllers.launcher.planning():
            self._empty([position])
        if len(self.blocked) == already:
            self._take_away(1 << position, replaced=False)

    def roll(self, roll: Roll) -> None:
        index, size = self._index, roll.surge + roll.max_unavailable
        old = self._choices.shuffled([*positions(index.named(roll.nodes))])
        upgrades = ((position, upgrade_of(index.nodes[position].labels)) for position in old)
        self._cordon(_set(position for position, upgrade in upgrades if upgrade and upgrade.cordons_all))
        for number, start in enumerate(range(0, len(old), size), 1):
            wave = old[start : start + size]
            self._bring_successors(wave[: roll.surge])
            self._cordon(_set(wave))
            self._empty(wave)
            if self.blocked:
                self.stalled_wave = number
                self._note_later_blockers(old[start + size :])
                return
            self._take_away(_set(wave), replaced=True)
            self._bring_successors(wave[roll.surge :])

    def _cordon(self, nodes: NodeSet) -> None:
        self._index.mark(CORDON, nodes)
        self._controllers.binder.cordoned |= nodes

    def _empty(self, nodes: list[int]) -> None:
        controllers, already = self._controllers, len(self.blocked)
        left = [replica for position in nodes for replica in self._drainable(position)]
        if self._choices.varies():
            self._replicas.start()
        while left:
            held = [replica for replica in self._choices.shuffled(left) if not self._evict(replica, nodes)]
            controllers.schedule()
            budgets = {covered for replica in held for covered in self._replicas.budgets_of(replica)}
            self.contending += held[:1] if any(each.workloads[1:] for each in budgets) else []
            if len(held) == len(left) and not controllers.wait({w for each in budgets for w in each.workloads}):
                self._give_up(held)
                break
            left = held
        controllers.await_termination()
        controllers.retry_pending()
        stopped = {id(each.pod) for each in self.blocked[already:]}
        self.blocked += (each for at in nodes for each in self._never_gone(at) if id(each.pod) not in stopped)

    def _give_up(self, held: list[Replica]) -> None:
        for replica in held:
            if (blocked := self._blocked(replica)) and blocked.node in self._setup.change.forced:
                self._controllers.evict(replica)
            elif blocked:
                self.blocked.append(blocked)
        self._controllers.schedule()

    def _never_gone(self, position: int) -> Iterator[Blocked]:
        """The drain waits for each pod to be gone, which takes a kubelet."""
        snapshot, name = self._setup.snapshot, self._index.nodes[position].name
        for pod in snapshot.pods_on.get(name, ()):
            if snapshot.workload_of(pod).is_daemon_set or pod.mirror:
                continue
            if self._controllers.binder.dead >> position & 1 and not pod.finished:
                yield Blocked(pod, name, Hold.NODE_DOWN)
            elif snapshot.is_overdue(pod):
                yield Blocked(pod, name, Hold.TERMINATING)
            elif self._setup.before.services.keeping(pod):
                yield Blocked(pod, name, Hold.WEBHOOK)

    def _drainable(self, position: int) -> list[Replica]:
        return [
            each for each in self._replicas.on(position) if not (each.workload.is_daemon_set or each.workload.is_static)
        ]

    def _evict(self, replica: Replica, nodes: list[int]) -> bool:
        """False if it stays."""
        if replica.position not in nodes:
            return True
        if self._blocked(replica):
            return False
        self._controllers.evict(replica)
        # The evictions race with the scheduling of their replacements.
        if self._choices.varies():
            self._controllers.schedule()
        return True

    def _blocked(self, replica: Replica) -> Blocked | None:
        assert replica.position is not None
        pod, node = replica.original, self._index.nodes[replica.position]
        change = self._setup.change
        upgrade = upgrade_of(node.labels) if node.name in change.roll.nodes or node.name in change.drifted else None
        is_kept = node.metadata.known_annotations.do_not_disrupt == "true"
        if upgrade and upgrade.heeds_annotations and (is_kept or forbids_disruption(pod, self._setup.snapshot.now)):
            return Blocked(pod, node.name, Hold.ANNOTATION)
        if self._setup.before.services.surely_refusing(pod, *EVICT):
            return Blocked(pod, node.name, Hold.WEBHOOK)
        # The eviction API asks no budget about a Pending pod.
        pending = replica.stuck or (replica.pod is pod and pod.status.phase == "Pending")
        if budgets := [] if pending else self._replicas.budgets_of(replica):
            healthy = self._replicas.healthy(budgets[0])
            if cause := Refusal.TWO_BUDGETS if budgets[1:] else budgets[0].refusal(healthy, ready=replica.ready):
                return Blocked(pod, node.name, cause, budgets, healthy)
        return None

    def _note_later_blockers(self, nodes: list[int]) -> None:
        """Those that do not follow from the stall, and so would stop the roll again."""
        for blocked in filter(None, (self._blocked(each) for position in nodes for each in self._drainable(position))):
            if blocked.cause is not Refusal.NO_DISRUPTION or blocked.healthy >= blocked.budgets[0].healthy:
                self.blocked.append(blocked)

    def _take_away(self, nodes: NodeSet, *, replaced: bool) -> None:
        """Pods that tolerate the cordon may have come back, and go with the node."""
        self._index.absent |= nodes
        for replica in (each for position in positions(nodes) for each in self._replicas.on(position)):
            workload = replica.workload
            if replaced and workload.is_daemon_set and replica.ready and (fault := self._daemon_fault(replica)):
                self._controllers.strand(replica)
                replica.impact.never_replaced = fault
            elif workload.is_daemon_set or (
                workload.is_static and (replaced or replica.impact.role is not CONTROL_PLANE)
            ):
                self._replicas.remove(replica)
                replica.impact.retired.append(replica.original)
            else:
                self._controllers.evict(replica)
        self._controllers.launcher.release(frozenset(self._index.names(nodes)))
        self._controllers.schedule()

    def _daemon_fault(self, replica: Replica) -> NeverReplaced | None:
        new = self._setup.new_pod(replica.workload, replica.original)
        return new.refusal or new.fault

    def _bring_successors(self, old: list[int]) -> None:
        """A new node takes minutes, in which the pods that have a place become ready."""
        if not old:
            return
        setup = self._setup
        new = self._index.named(successor_name(self._index.nodes[position].name) for position in old)
        self._index.absent &= ~new
        for daemon_set in setup.before.daemon_sets:
            made = next((setup.new_pod(daemon_set, pod) for pod in daemon_set.pods if pod.spec.node_name), None)
            if not (made and (made.refusal or made.fault)):
                started = (setup.placement.served_by(daemon_set) & new).bit_count()
                self._replicas.add_ready(self._replicas.impact(daemon_set), made.budgets if made else [], started)
        self._controllers.settle()


def _set(nodes: Iterable[int]) -> NodeSet:
    return union(1 << position for position in nodes)
