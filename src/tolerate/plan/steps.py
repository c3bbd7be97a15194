"""Turns a wanted edit into a step that makes nothing worse. Every kind of change is planned through here."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tolerate.cluster.owners import is_half_changed, is_unfinished, lasts, owner_of
from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.controllers import Deployment
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import NODE_AGENT
from tolerate.results.plans import Change, Edit, Result, Step
from tolerate.results.record import PodField, Record
from tolerate.scheduler.rollouts import has_revisions, restarted_by_a_change
from tolerate.simulate.rollout import Restarts


@dataclass(frozen=True)
class Choice:
    """Which workloads the user lets a change touch."""

    only: Collection[Ref] = ()
    exclude: Collection[Ref] = ()
    namespace: str | None = None

    def covers(self, ref: Ref) -> bool:
        return ref in self.only if self.only else self.namespace in (None, ref.namespace)

    def vouches_for(self, ref: Ref) -> bool:
        return ref in self.only


class StepMaker:
    def __init__(self, state: ClusterState) -> None:
        self.state, self.snapshot, self.roles = state, state.snapshot, state.roles

    @cached_property
    def restarts(self) -> Restarts:
        return Restarts(self.state)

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
        self, workload: Workload, reason: str, field: PodField, after: Any, record: Record, *, restart: bool = False
    ) -> Step:
        """Give one field of the template a new value: in place, or with `restart` by a rollout that does no harm."""
        controller = workload.controller
        assert controller
        wanted = Edit(controller, field, after)
        edit = wanted if wanted.changes else None
        step = replace(self.bare(workload, "planned", reason), edit=edit, record=record)
        if edit is None or not has_revisions(controller) or _is_between_replica_sets(workload):
            return step
        pods = restarted_by_a_change(workload) if restart and not is_half_changed(workload) else ()
        if not pods:
            return _with_surge_pods(step.saying(method="in-place"), workload)
        if hazard := self.restarts.hazard(workload, edit.template):
            return _with_surge_pods(step.in_place(hazard.text), workload)
        return step.saying(method="rollout", restarts=len(pods))

    def with_lifetime(self, step: Step, field: PodField) -> Step:
        """Say whether the change outlives its owner's next upgrade, and what would make it."""
        assert step.workload
        owner = owner_of(step.workload)
        lasting = lasts(step.workload, owner, field)
        return step.saying(lasts=lasting, to_last=None if lasting else owner.to_keep(field))


def excluded(step: Step) -> Step:
    """All that is left of it is what says which workload it was for."""
    bare = Step(step.change, step.workload, stage=step.stage, left_out=True)
    return bare.saying(result="skipped", reason="excluded", restarts=0, method=None)


def _with_surge_pods(step: Step, workload: Workload) -> Step:
    """Whatever changes a DaemonSet's template, its controller keeps only the oldest pod on each node."""
    nodes = [pod.spec.node_name for pod in workload.pods if pod.spec.node_name and workload.is_daemon_set]
    if surging := len(nodes) - len(set(nodes)):
        return step.adding(f"its rollout starts {count(surging, 'surge pod')} again", restarts=surging)
    return step


def _is_between_replica_sets(workload: Workload) -> bool:
    """A Recreate Deployment has stopped its old pods. Pausing it would start new ones beside them."""
    controller = workload.controller
    if not isinstance(controller, Deployment) or controller.spec.paused or not controller.spec.replicas:
        return False
    return bool(workload.children) and not any(child.spec.replicas for child in workload.children)
