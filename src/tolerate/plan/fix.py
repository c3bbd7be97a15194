"""`fix`: which workloads get a toleration, and the plan that gives it to them."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from tolerate.checks.unseen import unseen_by_fix
from tolerate.cluster.owners import is_unfinished
from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import lacking, tolerating, toleration_for, without
from tolerate.kube.controllers import Deployment, Job
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import PREFER_NO_SCHEDULE, Taint, Tolerations
from tolerate.kube.workloads import Workload
from tolerate.plan.policy import tolerates_by_key
from tolerate.plan.starts import Starts
from tolerate.plan.steps import Choice, StepMaker, excluded
from tolerate.platforms.locks import LOCKS, is_required, platform_of, required_refs
from tolerate.platforms.roles import NETWORKING
from tolerate.results.plans import Change, Plan, Replanner, Step
from tolerate.results.record import Added, RecordError, read_record
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import tolerates_for_ever
from tolerate.scheduler.rollouts import settled_revision
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation, simulate

_REFUSAL = "refused: {} marks a node as unfit for pods, so only a DaemonSet may tolerate it"
_UNVOUCHED = "nothing that only an administrator can grant vouches for it; to change it, name it with --only"


def plan_fix(snapshot: Snapshot, change: NodeChange, choice: Choice, *, restart: bool = False) -> Plan:
    state = ClusterState(snapshot)
    after, planner = simulate(state, change), _Planner(state, choice)
    steps = [
        planner.step_for(after, impact, restart)
        for ref, impact in after.impacts.items()
        if choice.covers(ref) and (after.is_system(impact.workload) or choice.only or is_unfinished(impact.workload))
    ]
    repaired = {step.workload.ref for step in steps if step.workload and step.protect}
    starts = Starts(state, repaired)
    steps = [planner.with_starts(starts, step) for step in sorted(steps, key=lambda step: step.stage)]
    steps += [
        Step(Change(str(ref), "skipped", "cannot be read" if ref in snapshot.unreadable else "not found"))
        for ref in required_refs(change.taints)
        if choice.covers(ref) and ref not in after.impacts
    ]

    def replanner(fresh: Snapshot) -> Replanner:
        state = ClusterState(fresh)
        planner, starts = _Planner(state, choice), Starts(state, repaired)

        def replan(old: Step) -> Step:
            assert old.workload
            rolls = old.change.method == "rollout"
            step = planner.tolerate(fresh.workloads[old.workload.ref], old.protect, old.motive, rolls)
            return replace(planner.with_starts(starts, step), keeps=() if step.left_out or step.refusal else old.keeps)

        return replan

    missed = any(step.left_out and step.workload and step.workload.ref not in choice.exclude for step in steps)
    unseen = unseen_by_fix(after, named=bool(choice.only), unvouched=missed, restart=restart)
    return Plan(snapshot, tuple(steps), replanner, change.scope, unseen=unseen)


class _Planner:
    def __init__(self, state: ClusterState, choice: Choice) -> None:
        self._state, self._maker, self._choice = state, StepMaker(state), choice

    def step_for(self, after: Simulation, impact: WorkloadImpact, restart: bool) -> Step:
        step, workload = self._step_for(after, impact, restart), impact.workload
        # One that tolerates the taint by its key already is kept so too.
        kept = [t for t in after.change.taints if t in step.protect or tolerates_by_key(self._state, workload, t)]
        return step if step.left_out or step.refusal else replace(step, keeps=tuple(self._vouched(workload, kept)))

    def _step_for(self, after: Simulation, impact: WorkloadImpact, restart: bool) -> Step:
        workload, taints, maker = impact.workload, after.change.taints, self._maker
        if workload.ref in self._choice.exclude:
            return excluded(maker.nothing_to_do(workload, ""))
        exposed = [taint for taint in taints if not is_safe_from(workload, taint)]
        refused = [taint for taint in exposed if _is_refused(after, workload, taint)]
        refusal = _REFUSAL.format(refused[0].key) if refused else ""
        if self._choice.only and refused:
            return maker.bare(workload, "failed", refusal)
        if self._choice.only:
            return self.tolerate(workload, taints, "named with --only", restart)
        if reasons := {taint: reason for taint in exposed if (reason := reason_to_tolerate(after, impact, taint))}:
            return self.tolerate(workload, list(reasons), next(iter(reasons.values())), restart)
        if not exposed:
            reason = _why_safe(workload)
        elif all(taint.effect == PREFER_NO_SCHEDULE for taint in exposed):
            reason = "PreferNoSchedule keeps no pod off a node"
        else:
            reason = refusal or ("selects no tainted node" if workload.is_daemon_set else "has other nodes to run on")
        return maker.nothing_to_do(workload, reason)

    def tolerate(self, workload: Workload, taints: Sequence[Taint], reason: str, restart: bool) -> Step:
        if taints and not (taints := self._vouched(workload, taints)):
            return replace(self._maker.nothing_to_do(workload, _UNVOUCHED), left_out=True)
        return tolerate(self._maker, workload, taints, reason, restart=restart)

    def with_starts(self, starts: Starts, step: Step) -> Step:
        assert step.workload
        named = step.workload.ref in self._choice.only
        return with_starts(starts, step, may_preempt=named or is_essential(self._state, step.workload, step.protect))

    def _vouched(self, workload: Workload, taints: Sequence[Taint]) -> list[Taint]:
        return [t for t in taints if self._choice.vouches_for(workload.ref) or _is_vouched(self._state, workload, t)]


def is_essential(state: ClusterState, workload: Workload, taints: Sequence[Taint]) -> bool:
    """No pod works without it, so none that it preempts would have."""
    return state.roles.get(workload.ref) in NETWORKING or is_required(workload, taints)


def with_starts(starts: Starts, step: Step, *, may_preempt: bool) -> Step:
    noted = starts.noted(step, may_preempt=may_preempt)
    return _pods_alone(noted, noted.refusal) if noted.refusal and not step.refusal else noted


def would_change(after: Simulation, impact: WorkloadImpact) -> bool:
    """Whether `fix` gives the workload a toleration without its being named."""
    needed = (taint for taint in after.change.taints if reason_to_tolerate(after, impact, taint))
    return any(_is_vouched(after.before, impact.workload, taint) for taint in needed)


def _is_vouched(state: ClusterState, workload: Workload, taint: Taint) -> bool:
    # Manifests with no nodes are their author's own.
    return not state.snapshot.nodes or state.vouching.holds(workload, taint)


def reason_to_tolerate(after: Simulation, impact: WorkloadImpact, taint: Taint) -> str | None:
    """Why a workload that nobody named gets the toleration; None if it does not."""
    workload = impact.workload
    if is_safe_from(workload, taint) or taint.effect == PREFER_NO_SCHEDULE or _is_refused(after, workload, taint):
        return None
    if is_required(workload, [taint]):
        return f"{platform_of(LOCKS[taint])} depends on it"
    if impact.role is None:
        return None
    if not after.has_nodes:
        return "it is a system workload"
    if workload.is_daemon_set:
        selected = after.index.selected(daemon_spec(workload))
        if taint in LOCKS:
            return "each node needs its own pod"
        if selected & after.placement.reach[taint]:
            return "it serves a tainted node"
        return None if selected else "it selects no node yet, so it may be meant for a tainted pool"
    if (
        impact.pool_taints_to_tolerate
        and taint not in impact.pool_taints_to_tolerate
        and not after.placement.reach[taint] & ~after.index.elastic
    ):
        # One new pool is enough to run on.
        return None
    if impact.needs_toleration or impact.outcome == "unknown":
        return "it has no other node to run on" if impact.needs_toleration else "it is not known to have another node"
    if not workload.pods and _selects_only(after, workload, taint):
        return "it has no other node to run on"
    if taint in LOCKS and any(pod.spec.node_name in after.change.reach[taint] for pod in workload.pods):
        return "it runs on a node that can be locked"
    if taint in LOCKS and impact.evicted_after:
        return "it tolerates the lock only for a time"
    return "an earlier fix is incomplete" if _was_fixed(workload, taint) else None


def _why_safe(workload: Workload) -> str:
    if workload.is_static:
        return "a static pod is not evicted"
    return "already tolerates it" if _toleration_lists(workload) else "has no pod, and no template that can change"


def _selects_only(after: Simulation, workload: Workload, taint: Taint) -> bool:
    selected = after.index.selected(workload.template.spec)
    return bool(selected) and not selected & ~after.placement.reach[taint]


def is_safe_from(workload: Workload, taint: Taint) -> bool:
    """Its pods, and those that it will make, tolerate the taint for ever."""
    return workload.is_static or all(tolerates_for_ever(each, taint) for each in _toleration_lists(workload))


def tolerate(
    maker: StepMaker, workload: Workload, taints: Sequence[Taint], reason: str, *, restart: bool = False
) -> Step:
    """The step that makes one workload tolerate these taints."""
    needed = tuple(taint for taint in taints if not is_safe_from(workload, taint))
    if not needed:
        return maker.nothing_to_do(workload, _why_safe(workload))
    pods_alone = replace(maker.bare(workload, "planned", reason), protect=needed, motive=reason)
    if unreadable := maker.snapshot.unreadable_controller(workload):
        return _pods_alone(pods_alone.saying(owner=None), f"{unreadable} cannot be read")
    try:
        record = read_record(workload.metadata)
    except RecordError as error:
        return _pods_alone(pods_alone, str(error))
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
        after = tolerating(without(own, stale), needed)
        step = maker.editing(workload, reason, "tolerations", after, record, restart=restart)
        if step.edit and step.edit.target.partition and not _moves_whole(step, workload):
            step = step.adding("pods below its partition lose the toleration if they restart")
    return replace(maker.with_lifetime(step, "tolerations"), protect=needed, motive=reason)


def _pods_alone(step: Step, refusal: str) -> Step:
    """Whatever stops the template's change, the pods are protected. With none left to protect, it only fails."""
    step = replace(step, refusal=refusal, keeps=()).saying(method="direct", restarts=0, lasts=None, to_last=None)
    assert step.workload
    if any(lacking(pod.spec.tolerations, step.protect) for pod in step.pods_to_protect(step.workload.pods)):
        return step.saying(reason=f"only its pods can be protected, since {refusal}")
    return step.ended("failed", refusal)


def _moves_whole(step: Step, workload: Workload) -> bool:
    """A StatefulSet takes the new revision for those below its partition only once all its pods are ready on it."""
    in_place = step.change.method == "in-place"
    return in_place and bool(settled_revision(workload)) and all(pod.ready for pod in workload.pods)


def _toleration_lists(workload: Workload) -> set[Tolerations]:
    lists = {pod.spec.tolerations for pod in workload.pods}
    controller = workload.controller
    if controller and _has_editable_template(workload):
        lists.add((daemon_spec(workload) if workload.is_daemon_set else workload.template.spec).tolerations)
    if isinstance(controller, Deployment):
        # Older ReplicaSets go on making pods. One that differs only by its tolerations is being replaced for them.
        rest = controller.template.having(tolerations=()).spec
        running = (child.template for child in workload.children if child.spec.replicas)
        older = (each for each in running if controller.spec.paused or each.having(tolerations=()).spec != rest)
        lists |= {template.spec.tolerations for template in older}
    return lists


def _has_editable_template(workload: Workload) -> bool:
    """A Job's template is immutable once it is on a cluster, and a controller that is being deleted makes no pod."""
    controller = workload.controller
    if controller is None or controller.metadata.deletion_timestamp:
        return False
    return not (isinstance(controller, Job) and controller.metadata.uid)


def _is_refused(state: ClusterState, workload: Workload, taint: Taint) -> bool:
    return state.taints.is_transient(taint) and not workload.is_daemon_set


def _was_fixed(workload: Workload, taint: Taint) -> bool:
    try:
        return any(added.toleration == toleration_for(taint) for added in read_record(workload.metadata).added)
    except RecordError:
        return False
