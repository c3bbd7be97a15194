"""A plan: the changes as the user sees them, each with the writes that carry it out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import msgspec

from tolerate.kube.base import Ref
from tolerate.kube.controllers import Controller
from tolerate.kube.pods import Pod, Template
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Finding, Report, Value
from tolerate.results.record import PodField, Record

Result = Literal["planned", "patched", "skipped", "failed"]
# rollout: the controller replaces the pods. in-place: it is kept from doing so. direct: it would not anyway.
Method = Literal["rollout", "in-place", "direct"]
DELETED = "it was deleted meanwhile"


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
    # How many live pods were given the toleration, even if the rest of the change failed.
    pods_patched: int = 0


@dataclass(frozen=True)
class Edit:
    """A new value for one field of a controller's pod template."""

    target: Controller
    field: PodField
    after: Any

    @property
    def before(self) -> Any:
        return getattr(self.target.template.spec, self.field)

    @property
    def changes(self) -> bool:
        return bool((self.after or None) != (self.before or None))

    @property
    def template(self) -> Template:
        return self.target.template.having(**{self.field: self.after})


@dataclass(frozen=True)
class Step:
    change: Change
    # None for a workload that was looked for and is not there.
    workload: Workload | None = None
    # The taints that its live pods must come to tolerate.
    protect: tuple[Taint, ...] = ()
    # The taints that the policy, an add-on or an export is to keep it tolerating.
    keeps: tuple[Taint, ...] = ()
    edit: Edit | None = None
    # None leaves the record alone.
    record: Record | None = None
    # Lower stages are applied first.
    stage: int = 0
    # Why it gets the toleration, for when it is planned again.
    motive: str = ""
    # Excluded, or not vouched for.
    left_out: bool = False
    # Why the template stays as it is. The pods are still protected, and the step then fails.
    refusal: str = ""
    # What a rollout would do, where one was asked for and is not made.
    harm: str = ""
    # Its Pending pods would preempt others, so only those on nodes are protected.
    bound_pods_only: bool = False
    # How many pods that a taint now keeps from running are to start.
    starts: int = 0
    findings: tuple[Finding, ...] = ()

    @property
    def planned(self) -> bool:
        return self.change.result == "planned"

    def pods_to_protect(self, pods: Iterable[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.spec.node_name or not self.bound_pods_only]

    def saying(self, **fields: Any) -> "Step":
        return replace(self, change=msgspec.structs.replace(self.change, **fields))

    def adding(self, clause: str, **fields: Any) -> "Step":
        return self.saying(reason=f"{self.change.reason}; {clause}", **fields)

    def ended(self, result: Result, reason: str) -> "Step":
        return self.saying(result=result, reason=reason, restarts=0)

    def in_place(self, harm: str) -> "Step":
        """In place of a rollout. `harm` completes "a rollout would ..."."""
        return replace(self, harm=harm).adding(f"a rollout would {harm}", method="in-place", restarts=0)


# Plans a step again, on the snapshot that it was made for. It never brings a restart that the step did not have.
Replanner = Callable[[Step], Step]


class Keeper(Value, frozen=True):
    """A change to something that keeps tolerations through upgrades: an admission policy or a managed add-on."""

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
    replanner: Callable[[Snapshot], Replanner]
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

    def rechecked(self, fresh: Snapshot) -> "Plan":
        """The same workloads, judged on the cluster as it is now. None is added, since nobody has agreed to that."""
        replan = self.replanner(fresh)

        def recheck(step: Step) -> Step:
            if not (step.planned and step.workload):
                return step
            return replan(step) if step.workload.ref in fresh.workloads else step.ended("skipped", DELETED)

        unseen = tuple(dict.fromkeys((*self.unseen, *(gap for gap in fresh.unseen if gap not in self.snapshot.unseen))))
        return replace(self, snapshot=fresh, steps=tuple(map(recheck, self.steps)), unseen=unseen)

    def report(self, steps: Iterable[Step] | None = None) -> "ChangeReport":
        keepers = self.policies + self.addons
        covers = {cover for keeper in keepers for cover in keeper.covers}
        steps = [_with_cover(step, covers) for step in (self.steps if steps is None else steps)]
        changes = tuple(step.change for step in steps)
        parts: list[Step | KeeperStep] = [*steps, *keepers]
        counts = Counter(change.result for change in changes)
        summary = {result: counts[result] for result in get_args(Result)}
        return ChangeReport(
            scope=self.scope,
            changes=changes,
            summary=summary,
            policies=tuple(step.change for step in self.policies),
            addons=tuple(step.change for step in self.addons),
            findings=self.findings + tuple(finding for each in parts for finding in each.findings),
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


class ExportedFile(Value, frozen=True):
    path: str
    format: str
    # new, replaced or unchanged.
    state: str
    workloads: tuple[str, ...]
    how: str
    command: str | None


class ExportReport(ChangeReport, frozen=True, kw_only=True):
    files: tuple[ExportedFile, ...]
    # False under --dry-run.
    written: bool
