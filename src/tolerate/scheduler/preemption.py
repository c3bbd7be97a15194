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


def best_candidates(scheduler: Scheduler, pod: Pod, among: NodeSet, violating: Violating) -> list[Candidate]:
    """Several where they tie, and none where no preemption helps."""
    if not scheduler.fits_by_preempting(pod, among):
        return []
    nodes = positions(among & scheduler.allowed(pod))
    found = list(
        islice(filter(None, (_select_victims(scheduler, pod, at, violating) for at in nodes)), MOST_CANDIDATES)
    )
    least = min((each.cost for each in found), default=None)
    return [each for each in found if each.cost == least]


def _select_victims(scheduler: Scheduler, pod: Pod, position: int, violating: Violating) -> Candidate | None:
    """Mirrors `SelectVictimsOnNode`: all of lower priority go, and those that can are put back."""
    here = 1 << position
    lower = [p for p in scheduler.residents(position) if _priority(p) < _priority(pod) and p.active and not p.mirror]
    if not (lower and scheduler.fits_by_preempting(pod, here)):
        return None
    lower.sort(key=lambda each: (-_priority(each), _started(each)))
    victims, violations = [], 0
    with scheduler.trial():
        for each in lower:
            scheduler.unbind(each, position)
        if not scheduler.fits(pod, here):
            return None
        for violates, each in sorted(zip(violating(lower), lower, strict=True), key=lambda pair: not pair[0]):
            scheduler.bind(each, position)
            if not scheduler.fits(pod, here):
                scheduler.unbind(each, position)
                victims.append(each)
                violations += violates
    if not victims:
        return None
    top = max(map(_priority, victims))
    started = min(_started(each) for each in victims if _priority(each) == top)
    priorities = sum(_priority(each) + 2**31 for each in victims)
    return Candidate(position, victims, Cost(violations, top, priorities, len(victims), -started.timestamp()))


def _priority(pod: Pod) -> int:
    return pod.spec.priority or 0


def _started(pod: Pod) -> datetime:
    return pod.status.start_time or _NOT_STARTED
