"""Changing a template with no restart: hold the controller, mark the pods as up to date, let it go.

The hold is written to the undo record in the same request, so any later run can finish the job.
"""

from msgspec.structs import replace

from tolerate.apply import patches
from tolerate.apply.live import Live, clause, is_gone
from tolerate.apply.patches import Patch
from tolerate.apply.revisions import Json, Revisions, Whole
from tolerate.clients.kube import ApiError
from tolerate.clients.waiting import polls
from tolerate.cluster.owners import is_half_changed
from tolerate.kube.controllers import Controller, Deployment, StatefulSet
from tolerate.kube.errors import TolerateError
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.results.plans import Edit, Step
from tolerate.results.record import Frozen, Replaced, read_record
from tolerate.scheduler.rollouts import most_surge, progress, rolls_on_change, settled_revision

# How long a controller may take to notice a change. A webhook that hangs can keep it busy for over half of that.
PATIENCE = 60
_PARTITION = "/spec/updateStrategy/rollingUpdate/partition"
_MAX_SURGE = "/spec/strategy/rollingUpdate/maxSurge"
_STILL_HELD = "its change in place is not finished, and its rollouts may be held, so run this again"


class LeftHalfChangedError(TolerateError):
    """Its message says what state the workload is in."""


def hold(live: Live, step: Step) -> Controller:
    """Change the template, in the same request that keeps the controller from acting on it."""
    workload, edit, record = step.workload, step.edit, step.record
    assert workload and edit and record
    controller = edit.target
    replaced = Replaced(edit.field, edit.before or None, settled_revision(workload), controller.metadata.generation + 1)
    # One that its owner holds already is left so.
    frozen, holding = _holding(workload, edit) if rolls_on_change(controller) else (None, [])
    patch = patches.applying(edit) + patches.recording(controller, replace(record, frozen=frozen, replaced=replaced))
    return live.patch(controller, patch + holding)


def finish(
    live: Live, workload: Workload, protect: tuple[Taint, ...], edit: Edit | None = None
) -> tuple[Controller, str]:
    """Mark the pods of a held workload as up to date, and let it go. Returns it, and the pods' revision.

    If that fails, and this run made `edit`, the template is put back: letting go as things stand would start the very
    rollout that this is meant to avoid.
    """
    try:
        return _adopt_and_let_go(live, workload, protect)
    except TolerateError as error:
        if is_gone(error):
            raise
        outcome = _STILL_HELD
        try:
            if edit and _take_back(live, workload, edit):
                outcome = "its template was put back as it was"
        except TolerateError:
            pass
        raise LeftHalfChangedError(f"{clause(error)}; {outcome}") from error


def let_go(live: Live, controller: Controller) -> Controller:
    """With its pods not marked, the controller rolls them."""
    record = read_record(controller.metadata)
    patch = patches.as_read(controller) + patches.recording(controller, replace(record, frozen=None, replaced=None))
    return live.patch(controller, patch + _letting_go(controller, record.frozen))


def protect_replica_sets(live: Live, deployment: Deployment, protect: tuple[Taint, ...]) -> None:
    """For a template that needs no change: older ReplicaSets may still be making pods without the toleration."""
    unchanged = Replaced("tolerations", deployment.template.spec.tolerations)
    Revisions(live, "tolerations", unchanged, protect).adopt(_whole(live, deployment))


def _adopt_and_let_go(live: Live, workload: Workload, protect: tuple[Taint, ...]) -> tuple[Controller, str]:
    assert workload.controller
    for _ in polls(PATIENCE):
        now = _whole(live, workload.controller)
        record = read_record(now.item.metadata)
        if not (change := record.replaced or record.frozen):
            # Another run finished it, or only the reply to the last write was lost.
            return now.item, ""
        if not progress(now.item).observed:
            continue
        revisions = Revisions(live, change.field, record.replaced, protect)
        try:
            if revisions.adopt(now):
                return let_go(live, now.item), revisions.current
        except ApiError as error:
            if not error.conflict:
                raise
    raise TolerateError(f"its controller did not take up the change within {PATIENCE} s")


def _take_back(live: Live, read: Workload, edit: Edit) -> bool:
    now = live.reread(read)
    controller = now.controller
    if controller is None or not is_half_changed(now):
        return False
    Revisions(live, edit.field, None, ()).restore(read, now)
    patch = patches.applying(Edit(controller, edit.field, edit.before))
    patch += patches.recording(controller, read_record(edit.target.metadata))
    live.release(live.patch(controller, patch + _letting_go(controller, read_record(controller.metadata).frozen)))
    return True


def _whole(live: Live, controller: Controller) -> Whole[Controller]:
    return Whole.of(type(controller), live.get_as(controller, Json))


def _holding(workload: Workload, edit: Edit) -> tuple[Frozen, Patch]:
    controller = edit.target
    frozen = Frozen(edit.field, controller.partition)
    if _takes_partition(controller):
        held_at = max(controller.spec.replicas, controller.partition)
        return replace(frozen, held_at=held_at), patches.put(_PARTITION, held_at)
    if not isinstance(controller, Deployment):
        return frozen, patches.put("/spec/updateStrategy/type", "OnDelete")
    pausing, rolling = patches.put("/spec/paused", True), controller.spec.strategy.rolling_update
    # Paused in mid-rollout, it scales up to the whole of its surge, and afterwards down again by any of its pods.
    sizes = [child.spec.replicas for child in workload.children if child.spec.replicas]
    in_use = sum(sizes) - controller.spec.replicas
    if rolling and len(sizes) > 1 and 0 < in_use < most_surge(controller, controller.spec.replicas):
        return replace(frozen, held_at=in_use, max_surge=rolling.max_surge), pausing + patches.put(_MAX_SURGE, in_use)
    return frozen, pausing


def _letting_go(controller: Controller, frozen: Frozen | None) -> Patch:
    """A setting that its owner has changed during the hold is the owner's now, and stays."""
    if frozen is None:
        return []
    if isinstance(controller, Deployment):
        rolling = controller.spec.strategy.rolling_update
        lowered = frozen.max_surge is not None and rolling and rolling.max_surge == frozen.held_at
        return patches.put("/spec/paused", False) + (patches.put(_MAX_SURGE, frozen.max_surge) if lowered else [])
    if _takes_partition(controller):
        held_at = max(controller.spec.replicas, frozen.partition) if frozen.held_at is None else frozen.held_at
        return patches.put(_PARTITION, frozen.partition) if controller.partition == held_at else []
    return patches.put("/spec/updateStrategy/type", "RollingUpdate") if frozen.held_at is None else []


def _takes_partition(controller: Controller) -> bool:
    """A StatefulSet with `rollingUpdate` settings may not be OnDelete; one without must not be left with any."""
    return isinstance(controller, StatefulSet) and controller.spec.update_strategy.rolling_update is not None
