"""`fix`: which workloads get a toleration, and the plan that gives it to them."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.scenario import Scenario
from tolerate.analysis.planning.steps import Choice, StepMaker
from tolerate.analysis.planning.unfinished import is_unfinished
from tolerate.analysis.roles import roles_of
from tolerate.analysis.sunk import THE_NINE, always_needed
from tolerate.analysis.tolerations import is_transient, lacking, tolerating, toleration_for, without
from tolerate.model.controllers import Job
from tolerate.model.plans import Change, Plan, Step
from tolerate.model.record import Added, RecordError, read_record
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK, PREFER_NO_SCHEDULE, Taint, Tolerations
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.matching import tolerates_for_ever

_REFUSAL = "refused: {} marks a node as unfit for pods, so only a DaemonSet may tolerate it"


def plan_fix(snapshot: Snapshot, scenario: Scenario, choice: Choice, *, in_place: bool = False) -> Plan:
    roles = roles_of(snapshot)
    forecast, maker = Forecast(snapshot, roles, scenario), StepMaker(snapshot, roles)
    nine = always_needed(scenario.taints)
    steps = [
        _step_for(forecast, maker, fate, choice, in_place)
        for ref, fate in forecast.fates.items()
        if choice.covers(ref) and (fate.role or ref in nine or choice.only or is_unfinished(fate.workload))
    ]
    steps.sort(key=lambda step: step.stage)
    steps += [
        Step(Change(str(ref), "skipped", "not found"))
        for ref in nine
        if choice.covers(ref) and ref not in forecast.fates
    ]

    def again(fresh: Snapshot, old: Step) -> Step:
        assert old.workload
        # The user agreed to no restarts for this one, so a new plan must not bring any.
        gently = in_place or old.change.method == "in-place"
        return tolerate(
            StepMaker(fresh, roles),
            fresh.workloads[old.workload.ref],
            old.protect,
            reasons[old.change.ref],
            gently,
        )

    reasons = {step.change.ref: step.change.reason.partition(";")[0] for step in steps}
    return Plan(snapshot, tuple(steps), again, scenario.scope, unseen=tuple(snapshot.unseen))


def reason_to_tolerate(forecast: Forecast, fate: Fate, taint: Taint) -> str | None:
    """Why a workload that nobody named gets the toleration; None if it does not."""
    workload = fate.workload
    if is_safe_from(workload, taint) or taint.effect == PREFER_NO_SCHEDULE or _is_refused(workload, taint):
        return None
    if taint == LOCK and workload.ref in THE_NINE:
        return "SUNK depends on it"
    if fate.role is None:
        return None
    if not forecast.has_nodes:
        return "it is a system workload"
    if workload.is_daemon_set:
        selected = forecast.index.selected(daemon_spec(workload))
        if taint == LOCK:
            return "each node needs its own pod"
        if selected & forecast.after.reach[taint]:
            return "it serves a tainted node"
        return None if selected else "it selects no node yet, so it may be meant for a tainted pool"
    if fate.pool_cure and taint not in fate.pool_cure and not forecast.after.reach[taint] & ~forecast.index.elastic:
        # One new pool is enough to run on.
        return None
    if fate.cornered or fate.outcome == "unknown":
        return "it has no other node to run on" if fate.cornered else "it is not known to have another node"
    if taint == LOCK and any(pod.spec.node_name in forecast.scenario.reach[taint] for pod in workload.pods):
        return "it runs on a node that can be locked"
    if taint == LOCK and fate.evicted_after:
        return "it tolerates the lock only for a time"
    return "an earlier fix is incomplete" if _was_fixed(workload, taint) else None


def is_safe_from(workload: Workload, taint: Taint) -> bool:
    """Its pods, and those that it will make, tolerate the taint for ever."""
    return workload.is_static or all(tolerates_for_ever(each, taint) for each in _toleration_lists(workload))


def tolerate(
    maker: StepMaker, workload: Workload, taints: Sequence[Taint], reason: str, in_place: bool = False
) -> Step:
    """The step that makes one workload tolerate these taints."""
    needed = tuple(taint for taint in taints if not is_safe_from(workload, taint))
    if not needed:
        return maker.nothing_to_do(workload, "already tolerates it")
    try:
        record = read_record(workload.metadata)
    except RecordError as error:
        return maker.bare(workload, "failed", str(error))
    if not _has_editable_template(workload):
        step = maker.bare(workload, "planned", f"{reason}; it has no template that can change, so only its pods do")
    else:
        own = workload.template.spec.tolerations
        new = lacking(own, needed)
        # One that was added before, and has been shadowed since, is moved to the front and not doubled.
        stale = [entry for entry in record.added if entry.toleration in new]
        added = [entry for entry in record.added if entry not in stale]
        added += [Added(toleration, without(own, stale).count(toleration)) for toleration in new]
        record = msgspec.structs.replace(record, added=tuple(added))

        def rewrite(old: Tolerations) -> Tolerations:
            return tolerating(without(old, stale), needed)

        step = maker.editing(workload, reason, "tolerations", rewrite, record, in_place=in_place)
        if step.change.method == "rollout" and workload.controller and workload.controller.partition:
            step = step.saying(reason=f"{reason}; pods below its partition lose the toleration if they restart")
    return replace(maker.with_lifetime(step, "tolerations"), protect=needed) if step.planned else step


def _step_for(forecast: Forecast, maker: StepMaker, fate: Fate, choice: Choice, in_place: bool) -> Step:
    workload, taints = fate.workload, forecast.scenario.taints
    if workload.ref in choice.exclude:
        return maker.bare(workload, "skipped", "excluded")
    exposed = [taint for taint in taints if not is_safe_from(workload, taint)]
    refused = [taint for taint in exposed if _is_refused(workload, taint)]
    refusal = _REFUSAL.format(refused[0].key) if refused else ""
    if choice.only and refused:
        return maker.bare(workload, "failed", refusal)
    if choice.only:
        return tolerate(maker, workload, taints, "named with --only", in_place)
    reasons = {taint: reason for taint in exposed if (reason := reason_to_tolerate(forecast, fate, taint))}
    if reasons:
        return tolerate(maker, workload, list(reasons), next(iter(reasons.values())), in_place)
    if not exposed:
        return maker.nothing_to_do(
            workload, "a static pod is not evicted" if workload.is_static else "already tolerates it"
        )
    if all(taint.effect == PREFER_NO_SCHEDULE for taint in exposed):
        return maker.nothing_to_do(workload, "PreferNoSchedule keeps no pod off a node")
    elsewhere = "selects no tainted node" if workload.is_daemon_set else "has other nodes to run on"
    return maker.nothing_to_do(workload, refusal or elsewhere)


def _toleration_lists(workload: Workload) -> set[Tolerations]:
    lists = {pod.spec.tolerations for pod in workload.pods}
    if workload.controller and _has_editable_template(workload):
        lists.add((daemon_spec(workload) if workload.is_daemon_set else workload.template.spec).tolerations)
        if workload.controller.spec.paused:
            lists |= {child.template.spec.tolerations for child in workload.children if child.spec.replicas}
    return lists


def _has_editable_template(workload: Workload) -> bool:
    """A Job's template is immutable once it is on a cluster."""
    controller = workload.controller
    return controller is not None and not (isinstance(controller, Job) and controller.metadata.uid)


def _is_refused(workload: Workload, taint: Taint) -> bool:
    return is_transient(taint) and not workload.is_daemon_set


def _was_fixed(workload: Workload, taint: Taint) -> bool:
    try:
        return any(added.toleration == toleration_for(taint) for added in read_record(workload.metadata).added)
    except RecordError:
        return False
