"""A plan: the changes as the user sees them, each with the writes that carry it out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import msgspec

from tolerate.model.base import Ref
from tolerate.model.controllers import Controller
from tolerate.model.findings import Finding, Report, Value
from tolerate.model.record import PodField, Record
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import Taint
from tolerate.model.workloads import Workload

Result = Literal["planned", "patched", "skipped", "failed"]
# rollout: the controller replaces the pods. in-place: it is kept from doing so. direct: it would not anyway.
Method = Literal["rollout", "in-place", "direct"]


class Change(Value, frozen=True):
    ref: str
    result: Result
    reason: str
    restarts: int = 0
    owner: str | None = None
    # Whether it outlives the owner's next upgrade; null where that cannot be told.
    lasts: bool | None = None
    to_last: str | None = None
    role: str | None = None
    method: Method | None = None


@dataclass(frozen=True)
class Edit:
    """A new value for one field of a controller's pod template."""

    target: Controller
    field: PodField
    after: Any

    @property
    def before(self) -> Any:
        return getattr(self.target.template.spec, self.field)


@dataclass(frozen=True)
class Step:
    change: Change
    # None for a workload that was looked for and is not there.
    workload: Workload | None = None
    # The taints that its live pods must come to tolerate.
    protect: tuple[Taint, ...] = ()
    edit: Edit | None = None
    # For ReplicaSets that the Deployment's controller would leave as they are.
    child_edits: tuple[Edit, ...] = ()
    # None leaves the record alone.
    record: Record | None = None
    # Lower stages are applied first.
    stage: int = 0

    @property
    def planned(self) -> bool:
        return self.change.result == "planned"

    def saying(self, **fields: Any) -> "Step":
        return replace(self, change=msgspec.structs.replace(self.change, **fields))


class Keeper(Value, frozen=True):
    """A change to something that keeps tolerations through upgrades: an admission policy or an EKS add-on."""

    name: str
    result: Result
    reason: str
    # The workloads that it keeps a toleration on afterwards.
    workloads: tuple[str, ...] = ()


@dataclass(frozen=True)
class KeeperStep:
    name: str
    result: Result
    reason: str
    # Each workload, with each taint, that it keeps once this step has the result above.
    covers: frozenset[tuple[Ref, Taint]] = frozenset()
    findings: tuple[Finding, ...] = ()

    @property
    def change(self) -> Keeper:
        return Keeper(self.name, self.result, self.reason, tuple(sorted({str(ref) for ref, _ in self.covers})))


@dataclass(frozen=True)
class Plan:
    snapshot: Snapshot
    steps: tuple[Step, ...]
    # Plans one workload again after a conflict, from a snapshot that holds it as it now is.
    again: Callable[[Snapshot, Step], Step]
    # What the plan is for, in sentences.
    scope: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    unseen: tuple[str, ...] = ()
    policies: tuple[KeeperStep, ...] = ()
    addons: tuple[KeeperStep, ...] = ()

    @property
    def pending(self) -> bool:
        keepers = self.policies + self.addons
        return any(step.planned for step in self.steps) or any(keeper.result == "planned" for keeper in keepers)

    def report(self, steps: Iterable[Step] | None = None) -> "ChangeReport":
        keepers = self.policies + self.addons
        covers = {cover for keeper in keepers for cover in keeper.covers}
        changes = tuple(_with_cover(step, covers).change for step in (self.steps if steps is None else steps))
        counts = Counter(change.result for change in changes)
        summary = {result: counts[result] for result in get_args(Result)}
        return ChangeReport(
            scope=self.scope,
            changes=changes,
            summary=summary,
            policies=tuple(step.change for step in self.policies),
            addons=tuple(step.change for step in self.addons),
            findings=self.findings + tuple(finding for keeper in keepers for finding in keeper.findings),
            unseen=self.unseen,
        )


def _with_cover(step: Step, covers: set[tuple[Ref, Taint]]) -> Step:
    if step.workload and step.protect and covers >= {(step.workload.ref, taint) for taint in step.protect}:
        return step.saying(lasts=True, to_last=None)
    return step


class ChangeReport(Report, frozen=True, kw_only=True):
    scope: tuple[str, ...]
    changes: tuple[Change, ...]
    # Counts `changes` alone.
    summary: dict[str, int]
    policies: tuple[Keeper, ...] = ()
    addons: tuple[Keeper, ...] = ()

    @property
    def failed(self) -> bool:
        return self.summary["failed"] > 0 or any(keeper.result == "failed" for keeper in self.policies + self.addons)
