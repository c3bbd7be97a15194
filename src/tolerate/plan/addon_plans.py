"""What `fix` and `undo` change in each managed add-on, and when they must not."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.controllers import Controller
from tolerate.kube.errors import TolerateError
from tolerate.kube.taints import Taint, Tolerations
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.plan.addon_edits import added_for, configuring, effective_list, restoring
from tolerate.plan.policy import keeps
from tolerate.platforms.catalogue import AddonPart
from tolerate.platforms.eks import ADDONS_FLAG, PLATFORM, Path, installed_part
from tolerate.results.addons import Addon, Values
from tolerate.results.findings import Finding, Remedy
from tolerate.results.plans import KeeperStep, Plan
from tolerate.results.record import Configured, Record, RecordError, read_record
from tolerate.scheduler.matching import first_match, tolerates_for_ever
from tolerate.simulate.rollout import Restarts


class Schema(Protocol):
    def declares(self, path: Path) -> bool: ...
    def violations(self, values: Values) -> list[str]: ...


@dataclass(frozen=True)
class AddonEdit:
    step: KeeperStep
    # None where the add-on needs no update.
    values: Values | None = field(default=None, repr=False)
    # What each workload's record is to say.
    records: Mapping[Ref, Configured | None] = field(default_factory=dict)


class _Member(NamedTuple):
    """A workload of an add-on, with its list and record as the plan leaves them."""

    workload: Workload
    part: AddonPart
    tolerations: Tolerations
    record: Record


class AddonPlanner:
    def __init__(
        self, plan: Plan, taints: Sequence[Taint], installed: Collection[str], *, undoing: bool, force: bool = False
    ) -> None:
        self.plan, self.undoing, self._taints, self._force = plan, undoing, taints, force
        self._steps = {step.workload.ref: step for step in plan.steps if step.workload}
        self._restarts = Restarts(ClusterState(plan.snapshot))
        self._kept = {taint: set() if undoing else {each.ref for each in keeps(plan, taint)} for taint in taints}
        self._parts: dict[str, dict[Workload, AddonPart]] = defaultdict(dict)
        for workload in plan.snapshot.workloads.values():
            if workload.controller and (part := installed_part(workload, installed)):
                self._parts[part.addon][workload] = part

    @property
    def names(self) -> list[str]:
        """The add-ons that have a workload in the plan."""
        return sorted(name for name, parts in self._parts.items() if any(each.ref in self._steps for each in parts))

    def controllers(self, name: str) -> list[Controller]:
        return [workload.controller for workload in self._parts[name] if workload.controller]

    def edit(self, addon: Addon, schema: Schema, fresh: Sequence[Controller] = ()) -> AddonEdit:
        """`fresh` is the add-on's workloads once they are patched. Without it, the plan says what they will be."""
        try:
            members = list(self._members(addon.name, {controller.ref: controller for controller in fresh}))
            edit = self._undo(addon, members) if self.undoing else self._fix(addon, schema, members)
            if edit.values is not None:
                self._vet(edit.values, schema, members)
        except TolerateError as error:
            return AddonEdit(KeeperStep(addon.name, "failed", str(error)))
        return edit

    def _members(self, name: str, fresh: Mapping[Ref, Controller]) -> Iterator[_Member]:
        for workload, part in self._parts[name].items():
            controller, step = fresh.get(workload.ref, workload.controller), self._steps.get(workload.ref)
            assert controller
            tolerations, record = controller.template.spec.tolerations, read_record(controller.metadata)
            if step and step.planned:
                tolerations, record = step.edit.after if step.edit else tolerations, step.record or record
            yield _Member(workload, part, tolerations, record)

    def _fix(self, addon: Addon, schema: Schema, members: list[_Member]) -> AddonEdit:
        values, records, findings = addon.values, {}, []
        covers: set[tuple[Ref, Taint]] = set()
        for workload, part, live, record in members:
            # A keyless entry is the add-on's own, and so is not stripped.
            taints = [t for t in self._taints if workload.ref in self._kept[t] and not _by_wildcard(live, t)]
            if not taints:
                continue
            path, listed = part.path("tolerations"), effective_list(values, part) or ()
            if path is None or not schema.declares(path):
                findings.append(_not_configurable(addon, workload))
                continue
            covers |= {(workload.ref, taint) for taint in taints}
            # After a failed update the values may say one thing, and the cluster another.
            retrying = addon.status == "UPDATE_FAILED" and added_for(record.configured, taints)
            if retrying or not all(tolerates_for_ever(listed, taint) for taint in taints):
                values, records[workload.ref] = configuring(values, part, live, record, taints)
        if records:
            reason = f"adds the toleration to its configuration values, for {some([*map(str, records)])}"
            step = KeeperStep(addon.name, "planned", reason, frozenset(covers), tuple(findings))
            return AddonEdit(step, values, records)
        reason = "has no setting for it" if findings else "its configuration values need no change"
        return AddonEdit(KeeperStep(addon.name, "skipped", reason, frozenset(covers), tuple(findings)))

    def _undo(self, addon: Addon, members: list[_Member]) -> AddonEdit:
        values, records = addon.values, {}
        for workload, part, _, record in members:
            step = self._steps.get(workload.ref)
            spared = step is None or step.change.result == "failed" or step.left_out
            if record.configured and added_for(record.configured, self._taints) and not spared:
                values, records[workload.ref] = restoring(values, part, record.configured, self._taints)
        if not records:
            return AddonEdit(KeeperStep(addon.name, "skipped", "its configuration values stay as they are"))
        if values == addon.values and addon.status != "UPDATE_FAILED":
            reason = "the toleration is gone from its configuration values already; removes the record"
            return AddonEdit(KeeperStep(addon.name, "planned", reason), None, records)
        reason = f"removes the toleration from its configuration values, for {some([*map(str, records)])}"
        return AddonEdit(KeeperStep(addon.name, "planned", reason), values, records)

    def _vet(self, values: Values, schema: Schema, members: list[_Member]) -> None:
        if violations := schema.violations(values):
            raise TolerateError(f"its schema refuses the new values: {some(violations)}")
        if self._force:
            return
        # The platform applies the whole add-on again, and any workload of it may roll.
        for member in members:
            workload = member.workload
            template = workload.template.having(tolerations=_rendered(member, values))
            hazard = self._restarts.hazard(workload, template)
            if hazard and hazard.loses_pods:
                raise TolerateError(f"refused: its update may roll {workload.ref}, and a rollout would {hazard.text}")


def with_health(step: KeeperStep, addon: Addon) -> KeeperStep:
    if not addon.issues:
        return step
    finding = Finding(
        code="addon-health-issue",
        severity="warning",
        subject=f"Addon/{addon.name}",
        message=f"{PLATFORM} reports health issues for this add-on, which is {addon.status}.",
        evidence=tuple(map(str, addon.issues)),
        remedy=Remedy("investigate", f"Addon/{addon.name}", "Run `tolerate why` for the causes on the cluster."),
    )
    return replace(step, findings=(*step.findings, finding))


def left_in_addons(plan: Plan, taints: Sequence[Taint]) -> Iterator[Finding]:
    """For an `undo` that leaves the add-ons out."""
    for step in plan.steps:
        try:
            configured = read_record(step.workload.metadata).configured if step.workload else None
        except RecordError:
            continue
        if added_for(configured, taints):
            yield Finding(
                code="addon-still-configured",
                severity="warning",
                subject=step.change.ref,
                message=f"fix {ADDONS_FLAG} put the toleration in its add-on's values, so an update brings it back.",
                remedy=Remedy("undo", step.change.ref, f"Run this again with {ADDONS_FLAG}."),
            )


def _by_wildcard(tolerations: Tolerations, taint: Taint) -> bool:
    match = first_match(tolerations, taint)
    return match is not None and not match.key and tolerates_for_ever(tolerations, taint)


def _rendered(member: _Member, values: Values) -> Tolerations:
    """The list that the add-on gives the workload. Its defaults are taken to be what tolerate did not add."""
    if (listed := effective_list(values, member.part)) is not None:
        return listed
    record = member.record
    ours = {added.toleration for added in record.added} | set(record.configured.added if record.configured else ())
    return tuple(each for each in member.tolerations if each not in ours)


def _not_configurable(addon: Addon, workload: Workload) -> Finding:
    return Finding(
        code="addon-not-configurable",
        severity="warning",
        subject=str(workload.ref),
        message=f"The add-on {addon.name} {addon.version} has no setting for its tolerations.",
        remedy=Remedy("guard", str(workload.ref), "Keep the toleration with the admission policy or the guard."),
    )
