"""A pod that a NoExecute taint evicted. Kubernetes records that, but never which taint."""

from datetime import timedelta

from tolerate.checks.near_misses import NEAR_MISSES
from tolerate.checks.registry import About, cause
from tolerate.checks.timers import SLACK, Timer, explain_timer, moments, stale_timer, timer_for, timer_remedy, timers_on
from tolerate.cluster.events import latest, quote, timeline
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.base import Ref, condition
from tolerate.kube.events import GUARD_REASON
from tolerate.kube.nodes import Node
from tolerate.kube.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint
from tolerate.kube.wording import some
from tolerate.platforms.catalogue import TaintClass
from tolerate.platforms.locks import LOCKS, platform_of
from tolerate.platforms.pools import NODE_POOL
from tolerate.results.findings import Certainty, Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.simulate.simulation import Simulation

_JUST_BORN = timedelta(minutes=5)


@cause(
    *("evicted-by-taint", "evicted-by-unknown-taint", "eviction-loop", "stale-eviction-timer", "runaway-scale-up"),
    *NEAR_MISSES,
    about=About.ENDED,
)
def evicted(state: Simulation, history: PodHistory) -> Steps:
    if taint := history.recorded_taint:
        record = quote(latest(history.events, GUARD_REASON))
        yield from _by(state, history, timer_for(history, taint) or Timer(taint, None, 0), "proven", record)
    elif timer := _still_there(history):
        alone = len(timers_on(history)) == 1 and history.workload is not None
        yield from _by(state, history, timer, "proven" if history.evicted_by_taint and alone else "inferred")
    elif stale := list(stale_timer(history)):
        yield from stale
    elif history.evicted_by_taint and (guess := _gone_since(state, history)):
        yield from _by(state, history, guess[0], "inferred", (guess[1],))
    elif history.evicted_by_taint:
        yield _by_unknown_taint(state, history)


def _still_there(history: PodHistory) -> Timer | None:
    """The taint on its node whose timer accounts for the deletion."""
    deleted = history.deleted_at
    for timer in timers_on(history):
        due = timer.earliest_end(history)
        if due and deleted and due > deleted + SLACK:
            continue
        on_time = due and deleted and deleted <= due + SLACK
        if history.evicted_by_taint or on_time or not timer.seconds:
            return timer
    return None


def _gone_since(state: Simulation, history: PodHistory) -> tuple[Timer, str] | None:
    """A taint that comes and goes, and the sign that it was there."""
    name, node, deleted = history.pod.spec.node_name, history.node, history.deleted_at
    outage = latest(history.events, "NodeNotReady") or latest(
        state.histories.events.get(Ref("Node", "", name), ()), "NodeNotReady"
    )
    if outage and outage.time and deleted and outage.time > deleted:
        outage = None
    recovered = condition(node.status.conditions, "Ready").last_transition_time if node and node.ready else None
    was_down = recovered >= deleted if recovered and deleted else outage is not None
    signs: list[tuple[Taint, str]] = []
    born = node and node.metadata.creation_timestamp
    if node and born and deleted and deleted - born < _JUST_BORN:
        at_launch = (
            taint for pool in state.pools if pool.name == node.labels.get(NODE_POOL) for taint in pool.startup_taints
        )
        signs += [(taint, "the node was new, and its NodePool starts nodes with this taint") for taint in at_launch]
    if was_down:
        since = timeline(
            (outage.time if outage else None, "the node stops being Ready"), (recovered, "it is Ready again")
        )
        sign = "; ".join([*since, f"an outage brings {UNREACHABLE} or {NOT_READY}, and recovery removes it"])
        signs += [(Taint(key, "", NO_EXECUTE), sign) for key in (UNREACHABLE, NOT_READY)]
    if not name and history.workload and len(suspects := _suspects(state, history)) == 1:
        signs.append((suspects[0], "no Event names its node, and no other taint in the cluster would evict it"))
    for taint, lock in LOCKS.items():
        if name in state.lockable[taint]:
            sign = f"{name} is a {platform_of(lock)} compute node, which is locked only while a {lock.job} runs"
            signs.append((taint, sign))
    return next(((timer, sign) for taint, sign in signs if (timer := timer_for(history, taint))), None)


def _by(
    state: Simulation, history: PodHistory, timer: Timer, certainty: Certainty, more: tuple[str, ...] = ()
) -> Steps:
    node = history.node
    present = node is not None and timer.taint in node.taints
    if node and present and state.taints.is_transient(timer.taint):
        yield UpstreamCause(node.ref)
    # Without its workload, a pod that is gone leaves no tolerations to read.
    reason = f"it {timer}" if history.workload else f"the node had the taint {timer.taint}"
    message = f"Evicted from {history.node_name}: {reason}."
    if history.workload is None and certainty == "inferred":
        more += ("nothing is left of its tolerations, so a taint that has gone since could be to blame instead",)
    if history.pod.spec.node_name and not present:
        message += " The taint has gone since." if node else " That node is not among those read."
    if not history.gone and node and not node.ready and state.taints.class_of(timer.taint) is TaintClass.DEAD:
        message += " It stays Terminating, since the kubelet cannot confirm that it stopped."
        if history.workload and history.workload.ref.kind == "StatefulSet":
            message += " Its StatefulSet makes no replacement until the node is deleted or tainted out-of-service."
    plain = Diagnosis(
        code="evicted-by-taint",
        severity="warning" if history.gone else "error",
        certainty=certainty,
        subject=history.subject,
        message=message,
        evidence=timeline(*moments(history, timer), (history.deleted_at, "deleted"))
        + more
        + history.eviction_record
        + _replacement(history),
        remedy=timer_remedy(state, history, timer),
    )
    yield from explain_timer(state, history, timer, plain)


def _replacement(history: PodHistory) -> tuple[str, ...]:
    if history.workload is None or history.is_daemon or history.deleted_at is None:
        return ()
    for pod in history.workload.pods:
        born = pod.metadata.creation_timestamp
        if pod.ready and born and born >= history.deleted_at and pod.spec.node_name != history.pod.spec.node_name:
            return (f"a replacement, {pod.name}, is ready on {pod.spec.node_name}",)
    return ()


def _suspects(state: Simulation, history: PodHistory) -> list[Taint]:
    own = history.node.taints if history.node else ()
    return [taint for taint in state.index.taints if taint not in own and timer_for(history, taint)]


def _by_unknown_taint(state: Simulation, history: PodHistory) -> Diagnosis:
    evidence = (
        timeline((history.bound_at, f"scheduled to {history.node_name}"), (history.deleted_at, "deleted"))
        + history.eviction_record
    )
    if history.node:
        whereabouts = "no taint that the node has now accounts for it: that taint has gone, or its template has changed"
    elif history.pod.spec.node_name and state.needs(Node):
        whereabouts = "that node has been removed since"
    else:
        whereabouts = "its node is not known"
    if suspects := _suspects(state, history):
        evidence += (f"taints elsewhere in the cluster that would evict it: {some(suspects)}",)
    return Diagnosis(
        code="evicted-by-unknown-taint",
        severity="warning",
        subject=history.subject,
        message=f"A NoExecute taint evicted it from {history.node_name}. Nothing records which, and {whereabouts}.",
        evidence=evidence,
        remedy=Remedy(
            "review",
            history.owner,
            "Look for updates of the node in the audit log. `tolerate guard` records the taint next time.",
        ),
    )
