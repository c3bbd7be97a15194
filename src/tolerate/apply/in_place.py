"""Changing a template with no restart: hold the controller, mark the pods as up to date, let it go.

The hold is written to the undo record in the same request, so any later run can finish the job.
"""

import time
from typing import Any

from msgspec.structs import replace

from tolerate.analysis.planning.unfinished import is_frozen
from tolerate.apply import patches
from tolerate.apply.live import Live, clause
from tolerate.apply.patches import Patch
from tolerate.apply.waiting import ticks
from tolerate.clients.kube import ApiError, RequestError
from tolerate.model.controllers import REVISION_LABEL, Controller, ControllerRevision, Deployment, StatefulSet
from tolerate.model.errors import TolerateError
from tolerate.model.labels import TEMPLATE_HASH
from tolerate.model.plans import Edit, Step
from tolerate.model.pods import Pod
from tolerate.model.record import Frozen, PodField, read_record
from tolerate.model.taints import Taint
from tolerate.model.workloads import Workload
from tolerate.rules.rollouts import progress

# How long a controller may take to notice a change.
PATIENCE = 30
# A DaemonSet's status does not count its pods on tainted nodes, so it cannot show that their labels were seen.
_CACHE_LAG = 0.5
_PARTITION = "/spec/updateStrategy/rollingUpdate/partition"
STILL_HELD = "its rollouts are still held, so run this again"


def change_in_place(live: Live, step: Step) -> Controller:
    workload, edit, record = step.workload, step.edit, step.record
    assert workload and edit and record
    controller = edit.target
    held = replace(record, frozen=Frozen(edit.field, controller.partition))
    patch = patches.as_read(controller) + patches.editing(edit) + patches.recording(controller, held)
    try:
        live.patch(controller, patch + _holding(controller))
    except RequestError as error:
        if not error.may_have_landed or live.get(controller).metadata.notes.record != held.encode():
            raise
    try:
        return finish(live, workload, step.protect)
    except TolerateError as error:
        # Letting go as things stand would start the very rollout that this is meant to avoid.
        try:
            now = live.reread(workload)
            assert now.controller
            if not is_frozen(now):
                # Another run finished it, or only the reply to the last write was lost.
                return now.controller
            _take_back(live, workload, now, edit)
        except TolerateError:
            raise TolerateError(f"{clause(error)}; {STILL_HELD}") from error
        raise TolerateError(f"{clause(error)}; its template was put back as it was") from error


def finish(live: Live, workload: Workload, protect: tuple[Taint, ...] = ()) -> Controller:
    """Bring the pods of a held workload up to date, and let it go."""
    for _ in ticks(PATIENCE, 0.25):
        workload = live.reread(workload)
        controller = workload.controller
        assert controller
        if (frozen := read_record(controller.metadata).frozen) is None:
            return controller
        if not progress(controller).observed:
            continue
        live.protect(workload.pods, protect)
        adopt = _adopt_replica_set if isinstance(controller, Deployment) else _adopt_pods
        try:
            if adopt(live, workload, frozen.field):
                record = replace(read_record(controller.metadata), frozen=None)
                patch = patches.as_read(controller) + patches.recording(controller, record)
                return live.patch(controller, patch + _letting_go(controller, frozen))
        except ApiError as error:
            if not error.conflict:
                raise
    raise TolerateError(f"its controller did not take up the change within {PATIENCE} s")


def _adopt_replica_set(live: Live, workload: Workload, field: PodField) -> bool:
    """Give the running ReplicaSet the new template. True once the controller counts its pods as updated."""
    assert workload.controller
    edits = _aligning(live, workload, field, getattr(workload.template.spec, field))
    if edits is None:
        # Its owner changed something else meanwhile, and that must roll out.
        return True
    for edit in edits:
        live.edit(edit)
    return not edits and not progress(workload.controller).outdated


def _aligning(live: Live, workload: Workload, field: PodField, value: Any) -> list[Edit] | None:
    """The edits that make the running ReplicaSet the only one with this value; None if it differs in more."""
    assert workload.controller
    wanted = _raw(live, workload.controller.url)["spec"]["template"]
    edits = [Edit(child, field, value) for child in workload.children if child.spec.replicas]
    twins = [Edit(child, field, value) for child in workload.children if not child.spec.replicas]

    def alike(edit: Edit) -> bool:
        return _same_but_for(field, _raw(live, edit.target.url)["spec"]["template"], wanted)

    if not (running := next(filter(alike, edits), None)):
        return None
    if running.before == value:
        return []
    # The controller would pick an older, idle ReplicaSet with the same template, so the two trade values.
    traded = [Edit(twin.target, field, running.before) for twin in twins if twin.before == value and alike(twin)]
    return [*traded, running]


def _adopt_pods(live: Live, workload: Workload, field: PodField) -> bool:
    """Label the pods with the newest revision. True once the controller counts them as updated."""
    controller = workload.controller
    assert controller
    revisions = [
        revision
        for revision in live.owned(controller, ControllerRevision)
        if (owner := revision.metadata.controller) and owner.uid == controller.metadata.uid
    ]
    if not revisions:
        return False
    by_label = {each.labels[REVISION_LABEL] if workload.is_daemon_set else each.name: each for each in revisions}
    newest = max(by_label, key=lambda label: by_label[label].revision)
    in_use = {pod.labels.get(REVISION_LABEL, "") for pod in workload.pods} - {newest}
    if not in_use:
        # The partition that holds a StatefulSet must not excuse its pods from the count.
        uncounted = controller.status.replicas - controller.status.updated_replicas
        return not (progress(controller).outdated if workload.is_daemon_set else uncounted)
    templates = {
        label: _raw(live, by_label[label].url)["data"]["spec"]["template"]
        for label in by_label.keys() & {newest, *in_use}
    }
    # Relabelling a pod that differs in anything else would hide a real update.
    adoptable = {
        label for label in in_use & templates.keys() if _same_but_for(field, templates[label], templates[newest])
    }
    if not adoptable:
        return True

    def patch_for(pod: Pod) -> Patch:
        return patches.relabelling(pod, newest) if pod.labels.get(REVISION_LABEL) in adoptable else []

    live.patch_pods(workload.pods, patch_for)
    time.sleep(_CACHE_LAG)
    return False


def _take_back(live: Live, read: Workload, now: Workload, edit: Edit) -> None:
    controller, frozen = now.controller, read_record(now.metadata).frozen
    assert controller and frozen
    if isinstance(controller, Deployment):
        for undoing in _aligning(live, now, edit.field, edit.before) or ():
            live.edit(undoing)
    if original := read.pods[0].labels.get(REVISION_LABEL):
        known = {pod.metadata.uid for pod in read.pods}
        moved = [p for p in now.pods if p.metadata.uid in known and p.labels.get(REVISION_LABEL) != original]
        live.patch_pods(moved, lambda pod: patches.relabelling(pod, original))
        time.sleep(_CACHE_LAG)
    patch = patches.as_read(controller) + patches.editing(Edit(controller, edit.field, edit.before))
    patch += patches.recording(controller, read_record(edit.target.metadata))
    live.release(live.patch(controller, patch + _letting_go(controller, frozen)))


def _holding(controller: Controller) -> Patch:
    if isinstance(controller, Deployment):
        return patches.put("/spec/paused", True)
    if _takes_partition(controller):
        return patches.put(_PARTITION, controller.spec.replicas)
    return patches.put("/spec/updateStrategy/type", "OnDelete")


def _letting_go(controller: Controller, frozen: Frozen) -> Patch:
    if isinstance(controller, Deployment):
        return patches.put("/spec/paused", False)
    if _takes_partition(controller):
        return patches.put(_PARTITION, frozen.partition)
    return patches.put("/spec/updateStrategy/type", "RollingUpdate")


def _takes_partition(controller: Controller) -> bool:
    """A StatefulSet with `rollingUpdate` settings may not be OnDelete; one without must not be left with any."""
    return isinstance(controller, StatefulSet) and controller.spec.update_strategy.rolling_update is not None


def _raw(live: Live, url: str) -> dict[str, Any]:
    """The whole object. The typed one holds too few fields to tell that two templates are the same."""
    return live.api.get(url, dict[str, Any])


def _same_but_for(field: PodField, *templates: dict[str, Any]) -> bool:
    def rest(template: dict[str, Any]) -> object:
        metadata = template.get("metadata") or {}
        labels = (metadata.get("labels") or {}) | {TEMPLATE_HASH: None}
        return labels, metadata.get("annotations"), template["spec"] | {field: None}

    return rest(templates[0]) == rest(templates[1])
