"""A pod that a NoExecute taint evicted. Kubernetes records that, but never which taint."""

import re
from datetime import timedelta

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.evidence import latest, quote, timeline
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.stale_timer import SLACK, stale_timer
from tolerate.analysis.causes.taint_kinds import kind_of, passes
from tolerate.analysis.causes.timers import Timer, cure, explain_timer, moments, timer_for, timers_on
from tolerate.model.base import Ref, condition
from tolerate.model.diagnoses import Certainty, Diagnosis
from tolerate.model.events import GUARD_REASON
from tolerate.model.findings import Remedy
from tolerate.model.karpenter import NodePool
from tolerate.model.labels import NODE_POOL
from tolerate.model.messages import understood
from tolerate.model.nodes import Node
from tolerate.model.taints import LOCK, NO_EXECUTE, NOT_READY, UNREACHABLE, Taint
from tolerate.model.wording import some

_RECORDED = re.compile(r"Taint ([^\s=:]+)(?:=([^\s:]*))?:(\w+) on node \S+ evicted this pod")
_JUST_BORN = timedelta(minutes=5)


def evicted(case: Case, life: Life) -> Steps:
    guard = latest(life.events, GUARD_REASON)
    if guard and (found := _RECORDED.match(understood(guard.message))):
        taint = Taint(found[1], found[2] or "", found[3])
        yield from _by(case, life, timer_for(life, taint) or Timer(taint, None, 0), "proven", quote(guard))
    elif timer := _still_there(life):
        alone = len(timers_on(life)) == 1 and life.workload is not None
        yield from _by(case, life, timer, "proven" if life.evicted_by_taint and alone else "inferred")
    elif stale := list(stale_timer(case, life)):
        yield from stale
    elif life.evicted_by_taint and (guess := _gone_since(case, life)):
        yield from _by(case, life, guess[0], "inferred", (guess[1],))
    elif life.evicted_by_taint:
        yield _by_unknown_taint(case, life)


def _still_there(life: Life) -> Timer | None:
    """The taint on its node whose timer accounts for the deletion."""
    deleted = life.deleted_at
    for timer in timers_on(life):
        due = timer.earliest_end(life)
        if due and deleted and due > deleted + SLACK:
            continue
        on_time = due and deleted and deleted <= due + SLACK
        if life.evicted_by_taint or on_time or not timer.seconds:
            return timer
    return None


def _gone_since(case: Case, life: Life) -> tuple[Timer, str] | None:
    """A taint that comes and goes, and the sign that it was there."""
    name, node, deleted = life.pod.spec.node_name, life.node, life.deleted_at
    outage = latest(life.events, "NodeNotReady") or latest(case.events.get(Ref("Node", "", name), ()), "NodeNotReady")
    if outage and outage.time and deleted and outage.time > deleted:
        outage = None
    recovered = condition(node.status.conditions, "Ready").last_transition_time if node and node.ready else None
    was_down = recovered >= deleted if recovered and deleted else outage is not None
    signs: list[tuple[Taint, str]] = []
    born = node and node.metadata.creation_timestamp
    if node and born and deleted and deleted - born < _JUST_BORN:
        pool = case.snapshot.get(NodePool, node.labels.get(NODE_POOL, ""))
        at_launch = pool.spec.template.spec.startup_taints if pool else ()
        signs += [(taint, "the node was new, and its NodePool starts nodes with this taint") for taint in at_launch]
    if was_down:
        since = timeline(
            (outage.time if outage else None, "the node stops being Ready"), (recovered, "it is Ready again")
        )
        sign = "; ".join([*since, f"an outage brings {UNREACHABLE} or {NOT_READY}, and recovery removes it"])
        signs += [(Taint(key, "", NO_EXECUTE), sign) for key in (UNREACHABLE, NOT_READY)]
    if not name and life.workload and len(suspects := _suspects(case, life)) == 1:
        signs.append((suspects[0], "no Event names its node, and no other taint in the cluster would evict it"))
    if name in case.lockable:
        signs.append((LOCK, f"{name} is a SUNK compute node, which is locked only while a Slurm job runs"))
    return next(((timer, sign) for taint, sign in signs if (timer := timer_for(life, taint))), None)


def _by(case: Case, life: Life, timer: Timer, certainty: Certainty, more: tuple[str, ...] = ()) -> Steps:
    node = life.node
    present = node is not None and timer.taint in node.taints
    if node and present and passes(case, timer.taint):
        yield Lead(node.ref)
    # Without its workload, a pod that is gone leaves no tolerations to read.
    reason = f"it {timer}" if life.workload else f"the node had the taint {timer.taint}"
    message = f"Evicted from {life.node_name}: {reason}."
    if life.workload is None and certainty == "inferred":
        more += ("nothing is left of its tolerations, so a taint that has gone since could be to blame instead",)
    if life.pod.spec.node_name and not present:
        message += " The taint has gone since." if node else " That node is not among those read."
    if not life.gone and node and not node.ready and kind_of(case, timer.taint) == "dead":
        message += " It stays Terminating, since the kubelet cannot confirm that it stopped."
        if life.workload and life.workload.ref.kind == "StatefulSet":
            message += " Its StatefulSet makes no replacement until the node is deleted or tainted out-of-service."
    plain = Diagnosis(
        code="evicted-by-taint",
        severity="warning" if life.gone else "error",
        certainty=certainty,
        subject=life.subject,
        message=message,
        evidence=timeline(*moments(life, timer), (life.deleted_at, "deleted")) + more + _record(life) + _heir(life),
        remedy=cure(case, life, timer),
    )
    yield from explain_timer(case, life, timer, plain)


def _record(life: Life) -> tuple[str, ...]:
    if life.pod.disruption.reason == "DeletionByTaintManager":
        return ("its DisruptionTarget condition says DeletionByTaintManager",)
    return quote(life.marked)


def _heir(life: Life) -> tuple[str, ...]:
    if life.workload is None or life.is_daemon or life.deleted_at is None:
        return ()
    for pod in life.workload.pods:
        born = pod.metadata.creation_timestamp
        if pod.ready and born and born >= life.deleted_at and pod.spec.node_name != life.pod.spec.node_name:
            return (f"a replacement, {pod.name}, is ready on {pod.spec.node_name}",)
    return ()


def _suspects(case: Case, life: Life) -> list[Taint]:
    own = life.node.taints if life.node else ()
    return [taint for taint in case.index.taints if taint not in own and timer_for(life, taint)]


def _by_unknown_taint(case: Case, life: Life) -> Diagnosis:
    evidence = timeline((life.bound_at, f"scheduled to {life.node_name}"), (life.deleted_at, "deleted")) + _record(life)
    if life.node:
        whereabouts = "no taint that the node has now accounts for it, so that taint has gone"
    elif life.pod.spec.node_name and case.needs(Node):
        whereabouts = "that node has been removed since"
    else:
        whereabouts = "its node is not known"
    if suspects := _suspects(case, life):
        evidence += (f"taints elsewhere in the cluster that would evict it: {some(suspects)}",)
    return Diagnosis(
        code="evicted-by-unknown-taint",
        severity="warning",
        subject=life.subject,
        message=f"A NoExecute taint evicted it from {life.node_name}. Nothing records which, and {whereabouts}.",
        evidence=evidence,
        remedy=Remedy(
            "review",
            life.owner,
            "Look for updates of the node in the audit log. `tolerate guard` records the taint next time.",
        ),
    )
