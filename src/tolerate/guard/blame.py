"""Which taint evicted a pod. Kubernetes never says, so it is worked out from when each was on the node."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tolerate.kube.taints import NO_EXECUTE, Taint, Tolerations
from tolerate.scheduler.matching import evicted_after

# Nodes and pods come by separate watches, so a cause may be seen this long after its effect.
SKEW = 0.25
# A controller may act on what it saw this long ago.
LAG = 2
# How long the taint manager may take to get through the pods of nodes that were tainted together.
_BACKLOG = 60


class Span(NamedTuple):
    """When a taint was on a node, by the guard's clock."""

    added: float = -math.inf
    removed: float = math.inf

    def covers(self, time: float) -> bool:
        return self.added - SKEW <= time <= self.removed + LAG


Spans = Mapping[Taint, Span]


def untolerated(tolerations: Tolerations, spans: Spans, time: float) -> Taint | None:
    """A taint that was there at that time, and that these tolerations do not match at all."""
    found = [taint for taint, span in spans.items() if span.covers(time) and evicted_after(tolerations, (taint,)) == 0]
    return min(found, key=lambda taint: (spans[taint].removed < time, spans[taint].added, taint), default=None)


def culprit(tolerations: Tolerations, spans: Spans, time: float) -> Taint | None:
    """For a pod that is known to have been evicted by some taint."""
    if taint := untolerated(tolerations, spans, time):
        return taint
    timers = {taint: seconds for taint in spans if (seconds := evicted_after(tolerations, (taint,)))}
    deadlines = {taint: spans[taint].added + seconds for taint, seconds in timers.items()}
    if due := [taint for taint in timers if spans[taint].covers(time) and deadlines[taint] <= time + LAG]:
        return min(due, key=lambda taint: (deadlines[taint], timers[taint], taint))
    # A running timer is never moved, so it can outlive the taint that started it, by no more than its length.
    if running := [taint for taint, seconds in timers.items() if time <= spans[taint].removed + seconds + LAG]:
        return min(running, key=lambda taint: (abs(deadlines[taint] - time), -spans[taint].removed, taint))
    # The pod got its toleration just too late. A taint that it had long lived with is no suspect.
    recent = (taint for taint, span in spans.items() if span.covers(time) and time <= span.added + _BACKLOG)
    present = [taint for taint in recent if taint.effect == NO_EXECUTE]
    return present[0] if len(present) == 1 else None
