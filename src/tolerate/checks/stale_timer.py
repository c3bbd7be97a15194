"""An eviction from a healthy node, by the timer of a taint that had long gone.

The controller cancels or keeps a timer, and never moves it. Before the fix it cancelled one only when the
node had no NoExecute taint left. Since then it still keeps one while any remaining taint has a time limit.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from tolerate.checks.timers import Timer, timer_for, timers_on
from tolerate.cluster.events import clock, timeline
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.base import condition
from tolerate.kube.nodes import Node
from tolerate.kube.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint
from tolerate.kube.wording import some
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy
from tolerate.scheduler.resources import requests, spell_amount
from tolerate.simulate.simulation import Simulation

# Timestamps are whole seconds, and controllers take a moment.
SLACK = timedelta(seconds=3)
# The not-ready taint outlasts the condition by up to a few of the node controller's 5 s rounds.
_TAINT_LAG = timedelta(seconds=15)
_FIXED_IN = {17: 12, 18: 9}


def stale_timer(state: Simulation, history: PodHistory) -> Steps:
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
        yield _runaway(history, timer)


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


def _runaway(history: PodHistory, timer: Timer) -> Diagnosis:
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
