"""Turns a wanted edit into a step that makes nothing worse. Every kind of change is planned through here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from tolerate.analysis.owners import lasts, owner_of
from tolerate.analysis.planning.restarts import Restarts
from tolerate.analysis.planning.unfinished import is_frozen, is_unfinished
from tolerate.analysis.roles import NODE_AGENT, Roles
from tolerate.model.base import Ref
from tolerate.model.controllers import REVISION_LABEL, Controller, Deployment
from tolerate.model.plans import Change, Edit, Result, Step
from tolerate.model.record import PodField, Record
from tolerate.model.snapshot import Snapshot
from tolerate.model.workloads import Workload
from tolerate.rules.rollouts import progress, restarted_by_a_change, rolls_on_change


@dataclass(frozen=True)
class Choice:
    """Which workloads the user lets a change touch."""

    only: Collection[Ref] = ()
    exclude: Collection[Ref] = ()
    namespace: str | None = None

    def covers(self, ref: Ref) -> bool:
        return ref in self.only if self.only else self.namespace in (None, ref.namespace)


class StepMaker:
    def __init__(self, snapshot: Snapshot, roles: Roles) -> None:
        self.snapshot, self.roles = snapshot, roles
        self._restarts = Restarts(snapshot)

    def bare(self, workload: Workload, result: Result, reason: str) -> Step:
        """A step that edits no template."""
        role = self.roles.get(workload.ref)
        change = Change(
            str(workload.ref),
            result,
            reason,
            owner=str(owner_of(workload)),
            role=role.name if role else None,
            method="direct" if result == "planned" else None,
        )
        return Step(change, workload, stage=(role or NODE_AGENT).stage)

    def nothing_to_do(self, workload: Workload, reason: str) -> Step:
        if is_unfinished(workload):
            return self.bare(workload, "planned", "finishes a change that was cut short")
        return self.bare(workload, "skipped", reason)

    def editing(
        self,
        workload: Workload,
        reason: str,
        field: PodField,
        rewrite: Callable[[Any], Any],
        record: Record,
        *,
        in_place: bool = False,
        force: bool = False,
    ) -> Step:
        """Rewrite one field of the template: by a rollout where that is safe, and else in place."""
        controller = workload.controller
        assert controller
        edit = _edit(controller, field, rewrite)
        step = replace(self.bare(workload, "planned", reason), edit=edit, record=record)
        if isinstance(controller, Deployment) and controller.spec.paused and not is_frozen(workload):
            # Paused, it goes on making pods from the ReplicaSets that it has.
            edits = (_edit(child, field, rewrite) for child in workload.children if child.spec.replicas)
            step = replace(step, child_edits=tuple(filter(None, edits)))
        restarts = len(restarted_by_a_change(workload))
        if edit is None or not rolls_on_change(controller):
            return step
        template = controller.template.having(**{field: edit.after})
        hazard = None if force else self._restarts.hazard(workload, self.roles.get(workload.ref), template)
        if restarts and (hazard or in_place) and not is_mid_rollout(workload):
            why = f"{reason}; a rollout would {hazard.text}" if hazard else reason
            return step.saying(method="in-place", reason=why)
        if (restarts and in_place) or (hazard and hazard.loses_pods):
            return self.bare(workload, "failed", refusal_in_mid_rollout(hazard.text if hazard else None))
        return step.saying(method="rollout", restarts=restarts)

    def with_lifetime(self, step: Step, field: PodField) -> Step:
        """Say whether the change outlives its owner's next upgrade, and what would make it."""
        assert step.workload
        owner = owner_of(step.workload)
        lasting = lasts(step.workload, owner, field)
        return step.saying(lasts=lasting, to_last=None if lasting else owner.to_last)


def _edit(target: Controller, field: PodField, rewrite: Callable[[Any], Any]) -> Edit | None:
    before = getattr(target.template.spec, field)
    after = rewrite(before)
    return None if after == before else Edit(target, field, after)


def is_mid_rollout(workload: Workload) -> bool:
    assert workload.controller
    state = progress(workload.controller)
    revisions = {pod.labels.get(REVISION_LABEL) for pod in workload.pods}
    return not state.observed or state.outdated > 0 or len(revisions) > 1


def refusal_in_mid_rollout(harm: str | None) -> str:
    opening = f"a rollout would {harm}, and it" if harm else "it"
    return f"{opening} cannot be changed in place in mid-rollout; let that finish, or roll it back, and run this again"
