"""Whom a pod that fits nowhere preempts. Mirrors the DefaultPreemption plugin."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from tolerate.kube.pods import Pod
from tolerate.scheduler.nodeindex import NodeSet, positions
from tolerate.scheduler.scheduler import Scheduler

# The scheduler compares at least this many nodes, and on a larger cluster which ones is chance.
MOST_CANDIDATES = 100
_NOT_STARTED = datetime(9999, 1, 1, tzinfo=UTC)

# For each of these pods in turn, whether its budgets have no disruption left for it.
Violating = Callable[[list[Pod]], list[bool]]
# Decides among pods of one priority that started in the same second.
Order = Callable[[list[Pod]], list[Pod]]
# Pods in the order in which they are put back, each with that answer.
Ranked = list[tuple[bool, Pod]]


class Cost(NamedTuple):
    """What `pickOneNodeForPreemption` compares, in its order."""

    violations: int
    top_priority: int
    priorities: int
    victims: int
    # The later that its top victims started, the less is lost.
    head_start: float


class Candidate(NamedTuple):
    position: int
    victims: list[Pod]
    cost: Cost


class Preemption:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # How many nodes' victims have been worked out, which is what preemption costs.
        self.searched = 0

    def best_candidates(self, pod: Pod, among: NodeSet, violating: Violating, shuffled: Order) -> list[Candidate]:
        """Several where they tie, and none where no preemption helps."""
        scheduler = self._scheduler
        if not scheduler.fits_by_preempting(pod, among):
            return []
        # On these only room is lacking, and taking pods away breaks no rule.
        by_room = 0 if pod.spec.pod_affinity else scheduler.feasible(pod, among)
        nodes = positions(among & scheduler.allowed(pod))
        ranked = ((at, _ranked(pod, shuffled(self._removable(at)), violating)) for at in nodes)
        candidates = (self._candidate(pod, at, lower, by_room=bool(by_room >> at & 1)) for at, lower in ranked)
        found = list(islice(filter(None, candidates), MOST_CANDIDATES))
        self.searched += len(found)
        least = min((each.cost for each in found), default=None)
        return [each for each in found if each.cost == least]

    def _removable(self, position: int) -> list[Pod]:
        snapshot = self._scheduler.snapshot
        return [pod for pod in self._scheduler.residents(position) if not (pod.mirror or snapshot.is_overdue(pod))]

    def _candidate(self, pod: Pod, position: int, ranked: Ranked, *, by_room: bool) -> Candidate | None:
        victims = (self._short_of_room if by_room else self._in_the_way)(pod, position, ranked)
        if not victims:
            return None
        pods = [each for _, each in victims]
        top = max(map(_priority, pods))
        started = min(_started(each) for each in pods if _priority(each) == top).timestamp()
        priorities = sum(_priority(each) + 2**31 for each in pods)
        violations = sum(violates for violates, _ in victims)
        return Candidate(position, pods, Cost(violations, top, priorities, len(pods), -started))

    def _in_the_way(self, pod: Pod, position: int, ranked: Ranked) -> Ranked:
        """Mirrors `SelectVictimsOnNode`: all of lower priority go, and those that can are put back."""
        scheduler, here, victims = self._scheduler, 1 << position, []
        if not (ranked and scheduler.fits_by_preempting(pod, here)):
            return []
        with scheduler.trial():
            for _, each in ranked:
                scheduler.unbind(each, position)
            for violates, each in ranked if scheduler.fits(pod, here) else ():
                scheduler.bind(each, position)
                if not scheduler.fits(pod, here):
                    scheduler.unbind(each, position)
                    victims.append((violates, each))
        return victims

    def _short_of_room(self, pod: Pod, position: int, ranked: Ranked) -> Ranked:
        """The same by arithmetic, which costs a tenth."""
        capacity, victims = self._scheduler.capacity, []
        sizes = [capacity.asked(each) for _, each in ranked]
        spare = {
            name: capacity.left(position, name) - amount + sum(size.get(name, 0) for size in sizes)
            for name, amount in capacity.asked(pod).items()
        }
        for entry, size in zip(ranked, sizes, strict=True) if min(spare.values()) >= 0 else ():
            if min((left := {name: amount - size.get(name, 0) for name, amount in spare.items()}).values()) >= 0:
                spare = left
            else:
                victims.append(entry)
        return victims


def _ranked(pod: Pod, residents: list[Pod], violating: Violating) -> Ranked:
    priority = _priority(pod)
    lower = [each for each in residents if _priority(each) < priority]
    lower.sort(key=lambda each: (-_priority(each), _started(each)))
    return sorted(zip(violating(lower), lower, strict=True), key=lambda pair: not pair[0])


def _priority(pod: Pod) -> int:
    return pod.spec.priority or 0


def _started(pod: Pod) -> datetime:
    return pod.status.start_time or _NOT_STARTED
