"""What `fix` and `undo` do beyond the workloads: the admission policy and the EKS add-ons, in the right order."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from tolerate.cli.changes import Changing
from tolerate.cli.eks import EksAccess
from tolerate.cli.output import say
from tolerate.cli.source import Source
from tolerate.clients.background import in_background
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
from tolerate.kube.kinds import Kinds
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.plan.addon_plans import AddonPlanner, left_in_addons, with_health
from tolerate.plan.policy_plans import abandoned, plan_cover, plan_uncover, unanswered
from tolerate.plan.steps import Choice
from tolerate.results.plans import KeeperStep, Plan
from tolerate.results.policies import StoredPolicy

if TYPE_CHECKING:
    from tolerate.apply.policy import PolicyWriter

# How long a plan that is to be shown waits for the policy. One that is applied at once does not wait at all.
_POLICY_GRACE = 2
# After this long, undo looks at the cluster again before it takes a toleration away.
_STALE = timedelta(seconds=2)


class Keeping:
    def __init__(
        self, taints: Sequence[Taint], changing: Changing, eks: EksAccess, source: Source, *, force: bool = False
    ) -> None:
        self._taints, self._changing, self._eks, self._source, self._force = taints, changing, eks, source, force
        self._stored: Future[list[StoredPolicy]] = Future()
        self._installed: list[str] = []

    def read(self, kinds: Kinds, *, may_roll: bool) -> Snapshot:
        """The policies are read beside the snapshot, so that asking for them costs no time."""
        source = self._source
        if self._eks.wanted:
            self._eks.client(source)
        elif any(self._eks.given):
            raise InputError("--eks-cluster, --region and --profile are for --eks. Add it, or leave them out.")
        if source.files:
            self._stored.set_result([])
        else:
            source.writes = not self._changing.dry_run
            api = source.api
            from tolerate.sources.policies import read_policies

            self._stored = in_background(lambda: read_policies(api, self._taints))
        # An add-on's update may roll its workloads.
        return self._changing.read(source, kinds, may_roll=may_roll or self._eks.wanted)

    def has_policy(self, ref: Ref) -> bool:
        return any(each.unread or ref in each.in_force for each in self._stored.result())

    def plan_fix(self, plan: Plan, *, policy: bool) -> Plan:
        if plan.pending and not self._changing.dry_run:
            wait([self._stored], 0 if self._changing.yes else _POLICY_GRACE)
            if not self._stored.done():
                steps = [unanswered(taint) for taint in self._taints] if policy else []
                return self._with_keepers(plan, steps, undoing=False)
        return self._with_keepers(plan, [step for _, step in self._covering(plan, policy)], undoing=False)

    def plan_undo(self, plan: Plan, choice: Choice) -> Plan:
        if not self._eks.wanted:
            plan = replace(plan, findings=(*plan.findings, *left_in_addons(plan, self._taints)))
        return self._with_keepers(plan, [step for _, step in self._uncovering(plan, choice)], undoing=True)

    def fix(self, plan: Plan, *, policy: bool) -> Plan:
        """The plan with its results. The policy is written beside the workloads, which never wait for it."""

        def cover() -> list[PolicyWriter]:
            writers = self._writers(self._covering(plan, policy))
            for writer in writers:
                writer.cover(plan)
            return writers

        def prove() -> list[KeeperStep]:
            for writer in covering.result():
                writer.prove(applied)
            return [writer.step for writer in covering.result()]

        covering = in_background(cover)
        applied = replace(plan, steps=tuple(self._changing.apply(plan, self._source)))
        proving = in_background(prove)
        deadline = time.monotonic() + (max(self._changing.timeout, _POLICY_GRACE) if policy else _POLICY_GRACE)
        while not wait([proving], 0.2).done:
            if self._changing.stop.is_set() or time.monotonic() > deadline:
                return self._finish(applied, [abandoned(taint) for taint in self._taints if policy], undoing=False)
        return self._finish(applied, proving.result(), undoing=False)

    def undo(self, plan: Plan, choice: Choice) -> Plan:
        writers = self._writers(self._uncovering(plan, choice))
        still_covered = {str(ref) for writer in writers for ref in writer.uncover(plan, choice)}
        reason = "not changed, since the admission policy still covers it and would bring the toleration back"
        plan = _failing(plan, still_covered, reason)
        if plan.snapshot.taken and datetime.now(UTC) - plan.snapshot.taken > _STALE:
            try:
                plan = plan.rechecked(self._changing.read_again(self._source))
            except TolerateError as error:
                plan = _failing(plan, {step.change.ref for step in plan.steps}, str(error))
        plan = replace(plan, steps=tuple(self._changing.apply(plan, self._source)))
        for writer in writers:
            writer.cover_again(plan)
        return self._finish(plan, [writer.step for writer in writers], undoing=True)

    def _covering(self, plan: Plan, wanted: bool) -> list[tuple[StoredPolicy, KeeperStep]]:
        return [(each, step) for each in self._stored.result() if (step := plan_cover(plan, each, wanted=wanted))]

    def _uncovering(self, plan: Plan, choice: Choice) -> list[tuple[StoredPolicy, KeeperStep]]:
        return [(each, step) for each in self._stored.result() if (step := plan_uncover(plan, each, choice))]

    def _with_keepers(self, plan: Plan, policies: list[KeeperStep], *, undoing: bool) -> Plan:
        plan = replace(plan, policies=tuple(policies))
        if not self._eks.wanted:
            return plan
        eks = self._eks.client(self._source)
        try:
            self._installed = eks.addon_names()
            planner = self._planner(plan, undoing)
            addons = map(eks.addon, planner.names)
            steps = tuple(with_health(planner.edit(addon, eks.schema(addon)).step, addon) for addon in addons)
        except NoAnswerError as error:
            # In an outage the workloads still need their patches.
            return replace(plan, unseen=(*plan.unseen, f"EKS add-ons, so none is changed: {error}"))
        scope = f"Its add-ons are those of EKS cluster {eks.cluster} in {eks.region}."
        return replace(plan, addons=steps, scope=(*plan.scope, scope))

    def _writers(self, steps: list[tuple[StoredPolicy, KeeperStep]]) -> list[PolicyWriter]:
        from tolerate.apply.policy import PolicyWriter

        return [PolicyWriter(self._source.api, stored, step) for stored, step in steps]

    def _finish(self, plan: Plan, policies: list[KeeperStep], *, undoing: bool) -> Plan:
        """Add-ons come last. Their workloads then have the list that the new values give, so nothing rolls twice."""
        plan = replace(plan, policies=tuple(policies))
        if not plan.addons:
            return plan
        from tolerate.apply.addons import AddonUpdater
        from tolerate.apply.live import Live

        changing, eks, live = self._changing, self._eks.client(self._source), Live(self._source.api)
        updater = AddonUpdater(eks, live, self._planner(plan, undoing), say, wait=not changing.no_wait)
        return replace(plan, addons=updater.run(plan.addons, changing.timeout, changing.stop))

    def _planner(self, plan: Plan, undoing: bool) -> AddonPlanner:
        return AddonPlanner(plan, self._taints, self._installed, undoing=undoing, force=self._force)


def _failing(plan: Plan, refs: Collection[str], reason: str) -> Plan:
    steps = (step.ended("failed", reason) if step.planned and step.change.ref in refs else step for step in plan.steps)
    return replace(plan, steps=tuple(steps))
