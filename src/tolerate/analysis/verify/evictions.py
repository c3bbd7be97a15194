"""Recent evictions, and whether a system pod is still lost to one.

The taint manager deletes its victims, so most are known only from Events.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.lives import Lives
from tolerate.analysis.verify.workloads import Health, replicas
from tolerate.model.base import Ref, condition
from tolerate.model.commands import why_command
from tolerate.model.events import GUARD_REASON, Event
from tolerate.model.findings import Finding, Remedy
from tolerate.model.messages import understood
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.verification import Check, Judged, PastEviction
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload

_NAME = "evictions"
_BY_TAINT, _BY_KUBELET = "a NoExecute taint", "the kubelet"
# The guard's comes first, since it alone names the taint.
EVENT_REASONS = (GUARD_REASON, "TaintManagerEviction", "Evicted")
_POD_REASONS = {
    "DeletionByTaintManager": _BY_TAINT,
    "TaintToleration": _BY_TAINT,
    "Evicted": _BY_KUBELET,
    "EvictionByEvictionAPI": "a drain or another eviction request",
    "PreemptionByScheduler": "preemption",
}


class _Trace(NamedTuple):
    pod: Ref
    node: str
    time: datetime | None
    cause: str


def recent_evictions(health: Health, namespace: str | None) -> tuple[PastEviction, ...]:
    """One for each pod: those still lost first, and then the newest."""
    snapshot = health.forecast.snapshot
    merged: dict[Ref, _Trace] = {}
    for trace in _traces(snapshot):
        if namespace in (None, trace.pod.namespace):
            first = merged.get(trace.pod, trace)
            merged[trace.pod] = first._replace(node=first.node or trace.node, time=first.time or trace.time)
    if not merged:
        return ()
    case = Case(snapshot)
    lives, losses, found = Lives(case), _Losses(health), []
    for trace in merged.values():
        workload = _maker(case, lives, trace.pod)
        lost = workload is not None and workload.ref in health.system and losses.lacks(workload, trace.node)
        maker = str(workload.ref) if workload else None
        found.append(PastEviction(str(trace.pod), maker, trace.node or None, trace.time, trace.cause, lost))
    return tuple(sorted(found, key=lambda e: (not e.lost, -e.time.timestamp() if e.time else 0, e.pod)))


def check_evictions(snapshot: Snapshot, evictions: tuple[PastEviction, ...]) -> Judged:
    if not snapshot.saw(Pod):
        return Judged(Check(_NAME, "skipped", "No pods were read."))
    lost = defaultdict(list)
    for eviction in evictions:
        if eviction.lost:
            lost[str(eviction.workload)].append(eviction)
    if lost:
        detail = f"Evicted and not replaced: pods of {', '.join(sorted(lost))}."
        return Judged(Check(_NAME, "failed", detail), tuple(_finding(ref, lost[ref]) for ref in sorted(lost)))
    if Event in snapshot.unread:
        return Judged(Check(_NAME, "skipped", "No events were read, and an evicted pod leaves no other trace."))
    pods = some([eviction.pod for eviction in evictions], 2)
    detail = f"No system pod is still lost to {count(len(evictions), 'recent eviction')} ({pods})."
    basis = "" if snapshot.saw(Event) else " The input holds no events."
    return Judged(Check(_NAME, "passed", (detail if evictions else "No recent eviction was found.") + basis))


def _traces(snapshot: Snapshot) -> Iterator[_Trace]:
    events = [event for event in snapshot.all(Event) if event.reason in EVENT_REASONS and event.about.kind == "Pod"]
    events.sort(key=lambda event: (EVENT_REASONS.index(event.reason), -(event.time or snapshot.now).timestamp()))
    for event in events:
        if event.reason == GUARD_REASON:
            taint = understood(event.message).removeprefix("Taint ").partition(" ")[0]
            yield _Trace(event.about, event.source.host, event.time, f"the taint {taint}")
        elif event.reason == "Evicted":
            yield _Trace(event.about, event.source.host, event.time, _BY_KUBELET)
        elif event.message.startswith("Marking for deletion"):
            yield _Trace(event.about, "", event.time, _BY_TAINT)
    for pod in snapshot.pods:
        if not pod.active and pod.status.phase != "Succeeded":
            mark = condition(pod.status.conditions, "DisruptionTarget")
            if cause := _POD_REASONS.get(pod.status.reason) or _POD_REASONS.get(pod.disruption.reason):
                yield _Trace(pod.ref, pod.spec.node_name, mark.last_transition_time, cause)


def _maker(case: Case, lives: Lives, ref: Ref) -> Workload | None:
    if pod := case.snapshot.get(Pod, ref.name, ref.namespace):
        return case.workload_of(pod)
    life = lives.before(ref)
    return life.workload if life else None


class _Losses:
    """Judges each workload once, however many of its pods were evicted."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._known: dict[Ref, set[str]] = {}

    def lacks(self, workload: Workload, node: str) -> bool:
        if workload.ref not in self._known:
            self._known[workload.ref] = self._gaps(workload)
        return (node if workload.is_daemon_set else "") in self._known[workload.ref]

    def _gaps(self, workload: Workload) -> set[str]:
        """The nodes where it should run and lacks a pod, and the empty name if it lacks one anywhere."""
        if not workload.is_daemon_set:
            ready, wanted = replicas(workload)
            return {""} if ready < max(wanted, workload.is_bare) else set()
        nodes = self._health.forecast.index.names(self._health.unserved(workload))
        return {"", *nodes} if nodes else set()


def _finding(ref: str, evictions: list[PastEviction]) -> Finding:
    causes = some(sorted({eviction.cause for eviction in evictions}))
    return Finding(
        code="lost-to-eviction",
        severity="error",
        subject=ref,
        message=f"It is still short of Ready pods after {count(len(evictions), 'eviction')} by {causes}.",
        evidence=(f"evicted: {some([eviction.pod.rpartition('/')[2] for eviction in evictions])}",),
        remedy=Remedy("investigate", ref, "Find out why no pod has taken their place.", why_command(ref)),
    )
