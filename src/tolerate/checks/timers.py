"""A NoExecute taint and the timer of the toleration that answers for it, while it runs and once it has."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.checks.near_misses import NEAR_MISSES, near_miss
from tolerate.checks.node_health import added_at
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import fix_first, may_tolerate, tolerate
from tolerate.cluster.events import clock, timeline
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.base import condition
from tolerate.kube.nodes import Node
from tolerate.kube.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint, Toleration
from tolerate.kube.wording import some, when
from tolerate.platforms.locks import LOCKS
from tolerate.results.findings import Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import evicted_after, first_match, tolerates_for_ever
from tolerate.scheduler.resources import requests, spell_amount
from tolerate.simulate.simulation import Simulation

_CENTURY = 100 * 365 * 86400
# Timestamps are whole seconds, and controllers take a moment.
SLACK = timedelta(seconds=3)
# The not-ready taint outlasts the condition by up to a few of the node controller's 5 s rounds.
_TAINT_LAG = timedelta(seconds=15)
_FIXED_IN = {17: 12, 18: 9}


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
        text = fix_first(history.owner, f"node {history.node_name}").text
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


def stale_timer(history: PodHistory) -> Steps:
    """An eviction from a healthy node, by the timer of a taint that had long gone.

    The controller cancels or keeps a timer, and never moves it. Before the fix it cancelled one only when the
    node had no NoExecute taint left. Since then it still keeps one while any remaining taint has a time limit.
    """
    node, deleted, bound = history.node, history.deleted_at, history.bound_at
    if not (node and deleted and bound) or history.pod.disruption.reason not in ("", "DeletionByTaintManager"):
        return
    remaining = [taint for taint in node.taints if taint.effect == NO_EXECUTE]
    running = timers_on(history)
    if not remaining or any((timer.earliest_end(history) or deleted) <= deleted + SLACK for timer in running):
        return
    if not running and _has_the_fix(node):
        return
    fitting = [timer for timer in _vanished(history, node) if _fits(history, node, timer, bound, deleted)]
    if not fitting:
        return
    timer = min(fitting, key=lambda timer: abs((deleted - bound).total_seconds() - timer.seconds))
    started = deleted - timedelta(seconds=timer.seconds)
    if running:
        kept = f"the pod {running[0]}, and a running timer is never moved to a later deadline"
        text = (
            f"Current releases still do this (Kubernetes issue 102993). Drop tolerationSeconds from the toleration "
            f"for {running[0].taint}, so that the timer is cancelled; or keep the pod off those nodes."
        )
    else:
        kept = (
            f"the node still had {some(remaining)}, "
            "and old releases cancel a timer only when no NoExecute taint is left"
        )
        text = (
            "Upgrade the control plane: this is fixed in 1.17.12, 1.18.9 and 1.19 (Kubernetes issue 90794). "
            f"Until then, as a workaround, make {some(remaining)} NoSchedule, "
            f"or drop tolerationSeconds for {timer.taint.key}, which leaves the pod on a node that really fails."
        )
    ready = condition(node.status.conditions, "Ready")
    yield Diagnosis(
        code="stale-eviction-timer",
        severity="error",
        certainty="inferred",
        subject=history.subject,
        message=(
            f"Evicted from {node.name} by a stale timer. It met the taint {timer.taint}, which it tolerates "
            f"for {timer.seconds} s. That taint went, but the timer ran on: {kept}."
        ),
        evidence=(
            *timeline(
                (bound, f"scheduled to {node.name}"),
                (ready.last_transition_time if node.ready else None, "the node turns Ready"),
                (deleted, "deleted"),
            ),
            *_arithmetic(history, timer, started, deleted),
            *([f"its kubelet is {version}"] if (version := node.status.node_info.kubelet_version) else []),
        ),
        remedy=Remedy("change-toleration" if running else "upgrade", history.owner, text),
    )
    if history.grace > max(timer.seconds, 60):
        yield _runaway_scale_up(history, timer)


def _vanished(history: PodHistory, node: Node) -> Iterator[Timer]:
    """The timers of the taints that the pod expects, and that the node does not have."""
    keys = {NOT_READY: "", UNREACHABLE: ""} | {t.key: t.value for t in history.pod.spec.tolerations if t.key}
    for key, value in keys.items():
        timer = timer_for(history, Taint(key, value, NO_EXECUTE))
        if timer and timer.seconds and not any(t.key == key and t.effect == NO_EXECUTE for t in node.taints):
            yield timer


def _fits(history: PodHistory, node: Node, timer: Timer, bound: datetime, deleted: datetime) -> bool:
    if timer.seconds > (deleted - bound + SLACK).total_seconds():
        return False
    started = deleted - timedelta(seconds=timer.seconds)
    on_arrival = started <= bound + SLACK
    recovered = condition(node.status.conditions, "Ready").last_transition_time
    if timer.taint.key not in (NOT_READY, UNREACHABLE) or recovered is None:
        # Nothing dates this taint. An untolerated one that came and went would look the same, but for the timing.
        return on_arrival or (history.evicted_by_taint and bool(timers_on(history)))
    if not node.ready or recovered > deleted:
        return False
    if on_arrival:
        return bound <= recovered + _TAINT_LAG
    return history.evicted_by_taint and started <= recovered + (_TAINT_LAG if timers_on(history) else timedelta())


def _has_the_fix(node: Node) -> bool:
    """A control plane is never older than its kubelets."""
    found = re.match(r"v?1\.(\d{1,4})\.(\d{1,4})", node.status.node_info.kubelet_version)
    if not found:
        return False
    minor, patch = int(found[1]), int(found[2])
    return minor >= 19 or (minor in _FIXED_IN and patch >= _FIXED_IN[minor])


def _arithmetic(history: PodHistory, timer: Timer, started: datetime, deleted: datetime) -> Iterator[str]:
    if deadline := history.pod.metadata.deletion_timestamp:
        yield f"deletionTimestamp {clock(deadline)} - {history.grace} s of grace = deleted at {clock(deleted)}"
    yield f"timer started {clock(started)} + tolerationSeconds {timer.seconds} = {clock(deleted)}"


def _runaway_scale_up(history: PodHistory, timer: Timer) -> Diagnosis:
    cpu = requests(history.pod.spec).get("cpu")
    held = f"its request of {spell_amount('cpu', cpu)} CPU" if cpu else "its place"
    return Diagnosis(
        code="runaway-scale-up",
        severity="warning",
        certainty="inferred",
        subject=history.subject,
        message=(
            f"Its grace period of {history.grace} s keeps {held} reserved on {history.node_name} while it terminates. "
            "So its replacement may not fit, the autoscaler adds a new node, and there the same happens "
            f"{timer.seconds} s later: a scale-up without end."
        ),
        remedy=Remedy(
            "review", history.owner, "Stop the evictions, then delete the terminating pods or shorten the grace period."
        ),
    )
