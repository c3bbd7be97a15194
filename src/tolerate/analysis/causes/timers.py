"""A NoExecute taint and the timer of the toleration that answers for it, while it runs and once it has."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows, may_tolerate, tolerate
from tolerate.analysis.causes.evidence import timeline
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.node_health import added_at
from tolerate.analysis.causes.taint_kinds import passes
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.taints import LOCK, NO_EXECUTE, PREFER_NO_SCHEDULE, Taint, Toleration
from tolerate.model.wording import when
from tolerate.rules.admission import new_pod
from tolerate.rules.matching import evicted_after, first_match, tolerates_for_ever
from tolerate.rules.nodeindex import union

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

    def earliest_end(self, life: Life) -> datetime | None:
        """It starts once pod and taint meet. A restart of the controller can only make it later."""
        start = max(filter(None, (self.added, life.bound_at)), default=None)
        return start and start + timedelta(seconds=min(self.seconds, _CENTURY))


def timer_for(life: Life, taint: Taint) -> Timer | None:
    tolerations = life.pod.spec.tolerations
    if (seconds := evicted_after(tolerations, (taint,))) is None:
        return None
    return Timer(taint, first_match(tolerations, taint), seconds, added_at(life.node, taint) if life.node else None)


def timers_on(life: Life) -> list[Timer]:
    """Those of the taints that its node has now, the shortest first."""
    found = (timer_for(life, taint) for taint in (life.node.taints if life.node else ()))
    return sorted(filter(None, found), key=lambda timer: timer.seconds)


def timer_running(case: Case, life: Life) -> Steps:
    if life.pod.mirror or not life.node or not (timers := timers_on(life)):
        return
    timer = timers[0]
    due = timer.earliest_end(life)
    if passes(case, timer.taint):
        yield Lead(life.node.ref)
    evidence = timeline(*moments(life, timer), (due, "due for eviction, at the earliest"))
    if due and (timer.added or not timer.seconds) and (case.snapshot.now - due).total_seconds() > 60:
        evidence += ("it is overdue: a restart of kube-controller-manager starts every timer again",)
    yield from explain_timer(
        case,
        life,
        timer,
        Diagnosis(
            code="eviction-timer-running",
            severity="warning",
            subject=life.subject,
            message=f"Is to be evicted from {life.node_name}: it {timer}.",
            evidence=evidence,
            remedy=cure(case, life, timer),
        ),
    )


def moments(life: Life, timer: Timer) -> list[tuple[datetime | None, str]]:
    return [(life.bound_at, f"scheduled to {life.node_name}"), (timer.added, f"the node is tainted {timer.taint}")]


def explain_timer(case: Case, life: Life, timer: Timer, plain: Diagnosis) -> Iterator[Diagnosis]:
    """`plain`, made more exact where a toleration just misses or the eviction repeats."""
    miss = near_miss(case, life.pod.spec.tolerations, timer.taint)
    code, severity, message = plain.code, plain.severity, plain.message
    if loops(case, life, timer):
        code, severity = "eviction-loop", "error"
        message += (
            f" The same toleration lets each replacement land there, to be evicted {when(timer.seconds)} in turn."
        )
    if miss:
        code, message = miss.code, f"{message} Note that {miss.text}."
    yield replace(plain, code=code, severity=severity, message=message)


def loops(case: Case, life: Life, timer: Timer) -> bool:
    if not life.workload or life.workload.is_bare or not life.node or timer.taint not in life.node.taints:
        return False
    spec = new_pod(case.snapshot, life.workload).spec
    returns = case.index.open_to(spec) & case.index.named([life.node.name])
    return bool(returns) and not tolerates_for_ever(spec.tolerations, timer.taint) and not passes(case, timer.taint)


def cure(case: Case, life: Life, timer: Timer) -> Remedy:
    workload, taint = life.workload, timer.taint
    if passes(case, taint):
        text = follows(life.owner, f"node {life.node_name}").text
        if timer.toleration and life.node and life.node.ready and taint not in life.node.taints:
            text = f"Find out why {life.node_name} was away. To outlast such an outage, raise tolerationSeconds."
        elif timer.toleration:
            text = (
                f"Put node {life.node_name} right. For quicker failover, lower tolerationSeconds or run more replicas."
            )
        return Remedy("none", life.owner, text)
    if workload is None:
        return Remedy("review", life.owner, f"Run it on other nodes, or tolerate {taint} if it belongs on these.")
    spec = new_pod(case.snapshot, workload).spec
    if tolerates_for_ever(spec.tolerations, taint):
        return Remedy("none", life.owner, "Its template tolerates the taint by now, so the replacement stays.")
    miss = near_miss(case, spec.tolerations, taint)
    barred = union(
        nodes
        for other, nodes in case.index.taints.items()
        if other.effect != PREFER_NO_SCHEDULE
        and not passes(case, other)
        and not tolerates_for_ever(spec.tolerations, other)
    )
    cornered = not case.index.selected(spec) & ~barred and may_tolerate(case, workload, spec, taint)
    if workload.is_daemon_set or cornered or (miss and miss.slip) or (taint == LOCK and workload.ref in case.roles):
        return tolerate(case, workload, [taint])
    if timer.toleration and not timer.toleration.key:
        text = (
            f"Replace the keyless {NO_EXECUTE} toleration with ones for not-ready and unreachable only, "
            "or keep it off those nodes with node affinity. It has other nodes, so it needs no new toleration."
        )
        return Remedy("narrow-toleration", life.owner, text)
    if timer.toleration:
        text = "Remove that toleration to keep it on other nodes; or, if it belongs there, drop tolerationSeconds."
        return Remedy("narrow-toleration", life.owner, text)
    again = "Nothing recreates a bare pod, so create it again" if workload.is_bare else "It has other nodes to run on"
    return Remedy(
        "none", life.owner, f"{again}. The taint did what it is for; tolerate it only if the pod belongs there."
    )
