"""A plan: the changes as the user sees them, each with the writes that carry it out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import msgspec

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

    def report(self, steps: Iterable[Step] | None = None) -> "ChangeReport":
        changes = tuple(step.change for step in (self.steps if steps is None else steps))
        counts = Counter(change.result for change in changes)
        summary = {result: counts[result] for result in get_args(Result)}
        return ChangeReport(
            scope=self.scope, changes=changes, summary=summary, findings=self.findings, unseen=self.unseen
        )


class ChangeReport(Report, frozen=True, kw_only=True):
    scope: tuple[str, ...]
    changes: tuple[Change, ...]
    summary: dict[str, int]

    @property
    def failed(self) -> bool:
        return self.summary["failed"] > 0
