"""`fix` and `undo`: the workloads, the admission policy and the EKS add-ons, in the right order."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

from tolerate.api.changes import PlannedChange, Purpose, Waiting
from tolerate.api.source import DEFAULT_NODES, Nodes, Source
from tolerate.clients.background import in_background
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
from tolerate.kube.kinds import ADMISSION_KINDS, FIX_KINDS, IMPACT_KINDS, Kinds
from tolerate.kube.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.kube.wording import some
from tolerate.plan import fix, undo
from tolerate.plan.addon_plans import AddonPlanner, left_in_addons, with_health
from tolerate.plan.policy_plans import abandoned, plan_cover, plan_uncover, unanswered
from tolerate.plan.steps import Choice
from tolerate.platforms.kinds import PLATFORM_KINDS
from tolerate.results.plans import ChangeReport, KeeperStep, Plan
from tolerate.results.policies import StoredPolicy

if TYPE_CHECKING:
    from tolerate.apply.policy import PolicyWriter

# How long a plan that is to be reviewed waits for the policy. One that is applied at once does not wait at all.
_POLICY_GRACE = 2
# After this long, undo looks at the cluster again before it takes a toleration away.
_STALE = timedelta(seconds=2)


def plan_fix(
    source: Source,
    *taints: str | Taint,
    nodes: Nodes = DEFAULT_NODES,
    only: Sequence[str] = (),
    exclude: Sequence[str] = (),
    restart: bool = False,
    policy: bool = True,
    purpose: Purpose = Purpose.REVIEW,
) -> TolerationChange:
    """The plan that gives the system workloads a toleration for the taints, or for those of `nodes.add`."""
    parsed = nodes.taints(taints) or _taints_of_pools(nodes)
    change = _Fix(source, parsed, (*FIX_KINDS, *ADMISSION_KINDS, *PLATFORM_KINDS), purpose, restart)
    snapshot = change.read()
    plan = fix.plan_fix(snapshot, nodes.change(snapshot, parsed), _choice(source, only, exclude), restart=restart)
    return change.with_plan(plan, policy)


def plan_undo(
    source: Source,
    *taints: str | Taint,
    only: Sequence[str] = (),
    exclude: Sequence[str] = (),
    restart: bool = False,
    force: bool = False,
    purpose: Purpose = Purpose.REVIEW,
) -> TolerationChange:
    """The plan that removes what `fix` added for the taints. With `force`, even where that evicts a system pod."""
    if not (parsed := DEFAULT_NODES.taints(taints)):
        raise InputError("Name the TAINT to undo, such as sunk.")
    change = _Undo(source, parsed, IMPACT_KINDS, purpose, restart)
    snapshot, choice = change.read(), _choice(source, only, exclude)
    plan = undo.plan_undo(snapshot, parsed, choice, force=force, restart=restart, has_policy=change.has_policy)
    return change.with_plan(plan, choice, force)


def _choice(source: Source, only: Sequence[str], exclude: Sequence[str]) -> Choice:
    return Choice(source.find_all(only), source.find_all(exclude), source.namespace)


def _taints_of_pools(nodes: Nodes) -> tuple[Taint, ...]:
    if not (pools := nodes.operations.pools):
        raise InputError("Name a TAINT to tolerate, such as sunk, or a tainted pool with --add.")
    if not (taints := [taint for pool in pools for taint in pool.taints if taint.effect != PREFER_NO_SCHEDULE]):
        raise InputError(
            f"No taint keeps pods off {some([pool.ref for pool in pools])}, so there is nothing to tolerate. "
            "To see what else the change breaks, give the same flags to tolerate check."
        )
    return nodes.taints(taints)


class TolerationChange(PlannedChange):
    """A change to workloads, and to what makes it persist through upgrades: the policy and the add-ons."""

    _force = False

    def __init__(self, source: Source, taints: Sequence[Taint], kinds: Kinds, purpose: Purpose, restart: bool) -> None:
        # An add-on's update may roll its workloads.
        super().__init__(source, kinds, purpose, may_roll=restart or source.with_eks)
        self.taints = taints
        self._installed: list[str] = []
        self._stored: Future[list[StoredPolicy]] = Future()
        if source.with_eks:
            # Wrong flags are refused before the cluster is read.
            _ = source.eks
        elif any(source.eks_given) and purpose is not Purpose.EXPORT:
            raise InputError("--eks-cluster, --region and --profile are for --eks. Add it, or leave them out.")
        if source.files or purpose is Purpose.EXPORT:
            self._stored.set_result([])
        else:
            api = source.api
            from tolerate.sources.policies import read_policies

            # Beside the snapshot, so that asking for them costs no time.
            self._stored = in_background(lambda: read_policies(api, taints))

    def _with_persistence(self, policies: Iterable[KeeperStep]) -> Self:
        plan = self.plan = replace(self.plan, policies=tuple(policies))
        if not self.source.with_eks:
            return self
        eks = self.source.eks
        try:
            self._installed = eks.addon_names()
            planner = self._addon_planner(plan)
            addons = map(eks.addon, planner.names)
            steps = tuple(with_health(planner.edit(addon, eks.schema(addon)).step, addon) for addon in addons)
        except NoAnswerError as error:
            # In an outage the workloads still need their patches.
            self.plan = replace(plan, unseen=(*plan.unseen, f"EKS add-ons, so none is changed: {error}"))
            return self
        scope = f"Its add-ons are those of EKS cluster {eks.cluster} in {eks.region}."
        self.plan = replace(plan, addons=steps, scope=(*plan.scope, scope))
        return self

    def _policy_writers(self, steps: list[tuple[StoredPolicy, KeeperStep]]) -> list[PolicyWriter]:
        from tolerate.apply.policy import PolicyWriter

        return [PolicyWriter(self.source.api, stored, step) for stored, step in steps]

    def _write_addons(self, plan: Plan, policies: Iterable[KeeperStep], waiting: Waiting) -> ChangeReport:
        """Add-ons come last. Their workloads then have the list that the new values give, so nothing rolls twice."""
        plan, source = replace(plan, policies=tuple(policies)), self.source
        if not plan.addons:
            return plan.report()
        from tolerate.apply.addons import AddonUpdater
        from tolerate.apply.live import Live

        updater = AddonUpdater(source.eks, Live(source.api), self._addon_planner(plan), source.say, wait=waiting.wanted)
        return replace(plan, addons=updater.run(plan.addons, waiting.timeout, waiting.stop)).report()

    def _addon_planner(self, plan: Plan) -> AddonPlanner:
        return AddonPlanner(plan, self.taints, self._installed, undoing=isinstance(self, _Undo), force=self._force)


class _Fix(TolerationChange):
    def with_plan(self, plan: Plan, policy: bool) -> Self:
        self.plan, self._wants_policy = plan, policy
        if self.purpose is Purpose.EXPORT:
            return self
        if plan.pending and self.purpose is not Purpose.DRY_RUN:
            wait([self._stored], _POLICY_GRACE if self.purpose is Purpose.REVIEW else 0)
            if not self._stored.done():
                return self._with_persistence(map(unanswered, self.taints if policy else ()))
        return self._with_persistence(step for _, step in self._policy_steps())

    def carry_out(self, waiting: Waiting) -> ChangeReport:
        """The policy is written beside the workloads, which never wait for it."""

        def cover() -> list[PolicyWriter]:
            writers = self._policy_writers(self._policy_steps())
            for writer in writers:
                writer.cover(self.plan)
            return writers

        def prove() -> list[KeeperStep]:
            for writer in covering.result():
                writer.prove(applied)
            return [writer.step for writer in covering.result()]

        covering = in_background(cover)
        applied = replace(self.plan, steps=self._write_workloads(self.plan, waiting))
        proving = in_background(prove)
        deadline = time.monotonic() + max(waiting.timeout if self._wants_policy else 0, _POLICY_GRACE)
        while not wait([proving], 0.2).done:
            if waiting.stop.is_set() or time.monotonic() > deadline:
                return self._write_addons(applied, map(abandoned, self.taints if self._wants_policy else ()), waiting)
        return self._write_addons(applied, proving.result(), waiting)

    def _policy_steps(self) -> list[tuple[StoredPolicy, KeeperStep]]:
        stored = self._stored.result()
        return [(each, step) for each in stored if (step := plan_cover(self.plan, each, wanted=self._wants_policy))]


class _Undo(TolerationChange):
    def has_policy(self, ref: Ref) -> bool:
        return any(each.unread or ref in each.in_force for each in self._stored.result())

    def with_plan(self, plan: Plan, choice: Choice, force: bool) -> Self:
        left = () if self.source.with_eks else left_in_addons(plan, self.taints)
        self.plan, self._choice, self._force = replace(plan, findings=(*plan.findings, *left)), choice, force
        return self._with_persistence(step for _, step in self._policy_steps())

    def carry_out(self, waiting: Waiting) -> ChangeReport:
        writers = self._policy_writers(self._policy_steps())
        still_covered = {str(ref) for writer in writers for ref in writer.uncover(self.plan, self._choice)}
        reason = "not changed, since the admission policy still covers it and would bring the toleration back"
        plan = _failing(self.plan, still_covered, reason)
        if plan.snapshot.taken and datetime.now(UTC) - plan.snapshot.taken > _STALE:
            try:
                plan = plan.rechecked(self.read())
            except TolerateError as error:
                plan = _failing(plan, {step.change.ref for step in plan.steps}, str(error))
        plan = replace(plan, steps=self._write_workloads(plan, waiting))
        for writer in writers:
            writer.cover_again(plan)
        return self._write_addons(plan, [writer.step for writer in writers], waiting)

    def _policy_steps(self) -> list[tuple[StoredPolicy, KeeperStep]]:
        return [(each, step) for each in self._stored.result() if (step := plan_uncover(self.plan, each, self._choice))]


def _failing(plan: Plan, refs: Collection[str], reason: str) -> Plan:
    steps = (step.ended("failed", reason) if step.planned and step.change.ref in refs else step for step in plan.steps)
    return replace(plan, steps=tuple(steps))
