"""A NoExecute taint and the timer of the toleration that answers for it, while it runs and once it has."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.checks.near_misses import NEAR_MISSES, near_miss
from tolerate.checks.node_health import added_at
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import follows, may_tolerate, tolerate
from tolerate.cluster.events import timeline
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.taints import NO_EXECUTE, Taint, Toleration
from tolerate.kube.wording import when
from tolerate.platforms.locks import LOCKS
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import evicted_after, first_match, tolerates_for_ever
from tolerate.simulate.simulation import Simulation

_CENTURY = 100 * 365 * 86400


class Timer(NamedTuple):
    taint: Taint
    toleration: Toleration | None
    seconds: int
    # When the taint came, if the node says.
    added: datetime | None = None

    def __str__(self) -> str:
        if self.toleration is None:
            return f"does not tolerate {self.taint}"
        return f"tolerates {self.taint} for only {self.seconds} s, through {self.toleration}"

    def earliest_end(self, history: PodHistory) -> datetime | None:
        """It starts once pod and taint meet. A restart of the controller can only make it later."""
        start = max(filter(None, (self.added, history.bound_at)), default=None)
        return start and start + timedelta(seconds=min(self.seconds, _CENTURY))


def timer_for(history: PodHistory, taint: Taint) -> Timer | None:
    tolerations = history.pod.spec.tolerations
    if (seconds := evicted_after(tolerations, (taint,))) is None:
        return None
    return Timer(
        taint, first_match(tolerations, taint), seconds, added_at(history.node, taint) if history.node else None
    )


def timers_on(history: PodHistory) -> list[Timer]:
    """Those of the taints that its node has now, the shortest first."""
    found = (timer_for(history, taint) for taint in (history.node.taints if history.node else ()))
    return sorted(filter(None, found), key=lambda timer: timer.seconds)


@cause("eviction-timer-running", "eviction-loop", *NEAR_MISSES, about=About.MISPLACED, rank=20)
def timer_running(state: Simulation, history: PodHistory) -> Steps:
    if history.pod.mirror or not history.node or not (timers := timers_on(history)):
        return
    timer = timers[0]
    due = timer.earliest_end(history)
    if state.taints.is_transient(timer.taint):
        yield UpstreamCause(history.node.ref)
    evidence = timeline(*moments(history, timer), (due, "due for eviction, at the earliest"))
    if due and (timer.added or not timer.seconds) and (state.snapshot.now - due).total_seconds() > 60:
        evidence += ("it is overdue: a restart of kube-controller-manager starts every timer again",)
    yield from explain_timer(
        state,
        history,
        timer,
        Diagnosis(
            code="eviction-timer-running",
            severity="warning",
            subject=history.subject,
            message=f"Is to be evicted from {history.node_name}: it {timer}.",
            evidence=evidence,
            remedy=timer_remedy(state, history, timer),
        ),
    )


def moments(history: PodHistory, timer: Timer) -> list[tuple[datetime | None, str]]:
    return [
        (history.bound_at, f"scheduled to {history.node_name}"),
        (timer.added, f"the node is tainted {timer.taint}"),
    ]


def explain_timer(state: Simulation, history: PodHistory, timer: Timer, plain: Diagnosis) -> Iterator[Diagnosis]:
    """`plain`, made more exact where a toleration just misses or the eviction repeats."""
    miss = near_miss(state, history.pod.spec.tolerations, timer.taint)
    code, severity, message = plain.code, plain.severity, plain.message
    loops = state.eviction_loops(history.workload) if history.workload else {}
    if loops.get(timer.taint, 0) & state.index.named([history.pod.spec.node_name]):
        code, severity = "eviction-loop", "error"
        message += (
            f" The same toleration lets each replacement land there, to be evicted {when(timer.seconds)} in turn."
        )
    if miss:
        code, message = miss.code, f"{message} Note that {miss.text}."
    yield replace(plain, code=code, severity=severity, message=message)


def timer_remedy(state: Simulation, history: PodHistory, timer: Timer) -> Remedy:
    workload, taint = history.workload, timer.taint
    if state.taints.is_transient(taint):
        text = follows(history.owner, f"node {history.node_name}").text
        if timer.toleration and history.node and history.node.ready and taint not in history.node.taints:
            text = f"Find out why {history.node_name} was away. To outlast such an outage, raise tolerationSeconds."
        elif timer.toleration:
            text = f"Repair node {history.node_name}. For quicker failover, lower tolerationSeconds or add replicas."
        return Remedy("none", history.owner, text)
    if workload is None:
        return Remedy("review", history.owner, f"Run it on other nodes, or tolerate {taint} if it belongs on these.")
    spec = new_pod(state.snapshot, workload).spec
    if tolerates_for_ever(spec.tolerations, taint):
        return Remedy("none", history.owner, "Its template tolerates the taint by now, so the replacement stays.")
    miss = near_miss(state, spec.tolerations, taint)
    needs_toleration = not state.lasting_nodes(workload) and may_tolerate(state, workload, spec, taint)
    if (
        workload.is_daemon_set
        or needs_toleration
        or (miss and miss.slip)
        or (taint in LOCKS and workload.ref in state.roles)
    ):
        return tolerate(state, workload, [taint])
    if timer.toleration and not timer.toleration.key:
        text = (
            f"Replace the keyless {NO_EXECUTE} toleration with ones for not-ready and unreachable only, "
            "or keep it off those nodes with node affinity. It has other nodes, so it needs no new toleration."
        )
        return Remedy("narrow-toleration", history.owner, text)
    if timer.toleration:
        text = "Remove that toleration to keep it on other nodes; or, if it belongs there, drop tolerationSeconds."
        return Remedy("narrow-toleration", history.owner, text)
    again = "Nothing recreates a bare pod, so create it again" if workload.is_bare else "It has other nodes to run on"
    return Remedy(
        "none", history.owner, f"{again}. The taint did what it is for; tolerate it only if the pod belongs there."
    )
