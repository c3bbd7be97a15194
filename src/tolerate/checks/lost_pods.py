"""Recent evictions, and whether a system pod is still lost to one.

The taint manager deletes its victims, so most are known only from Events.
"""

from collections import defaultdict

from tolerate.checks.availability import Health, replicas
from tolerate.kube.base import Ref
from tolerate.kube.events import Event
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.results.commands import why_command
from tolerate.results.findings import Finding, Remedy
from tolerate.results.verification import Check, Judged, PastEviction

_NAME = "evictions"


def recent_evictions(health: Health, namespace: str | None) -> tuple[PastEviction, ...]:
    """One for each pod: those still lost first, and then the newest."""
    state = health.after.before
    ended = (pod for pod in state.snapshot.pods if not pod.active and pod.status.phase != "Succeeded")
    gone = (history for histories in state.histories.removed.values() for history in histories)
    by_pod = {history.pod.ref: history for history in (*gone, *map(state.histories.of, ended)) if history.evictor}
    losses, found = _Losses(health), []
    for ref, history in by_pod.items():
        if namespace in (None, ref.namespace):
            workload, node = history.workload, history.pod.spec.node_name
            lost = workload is not None and workload.ref in health.system and losses.lacks(workload, node)
            owner = str(workload.ref) if workload else None
            found.append(PastEviction(str(ref), owner, node or None, history.deleted_at, history.evicted_by, lost))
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
        nodes = self._health.after.index.names(self._health.unserved(workload))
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
