"""What `fix` and `undo` do beyond the workloads: the admission policy and the EKS add-ons, in the right order."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from tolerate.analysis.planning.addon_plans import AddonPlanner, left_in_addons, with_health
from tolerate.analysis.planning.policy_plans import plan_cover, plan_uncover
from tolerate.analysis.planning.steps import Choice
from tolerate.cli.changes import Changing
from tolerate.cli.eks import EksAccess
from tolerate.cli.output import say
from tolerate.cli.source import Source
from tolerate.model.errors import InputError, NoAnswerError
from tolerate.model.plans import KeeperStep, Plan, Step
from tolerate.model.policies import StoredPolicy
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import Taint

if TYPE_CHECKING:
    from tolerate.apply.policy import PolicyWriter


class Keeping:
    def __init__(
        self, taints: Sequence[Taint], changing: Changing, eks: EksAccess, source: Source, *, force: bool = False
    ) -> None:
        self._taints, self._changing, self._eks, self._source, self._force = taints, changing, eks, source, force
        self._stored: list[StoredPolicy] = []
        self._policies: list[tuple[StoredPolicy, KeeperStep]] = []
        self._installed: list[str] = []

    def read(self) -> Snapshot:
        """The policies are read beside the snapshot, so that asking for them costs no time."""
        source = self._source
        if self._eks.wanted:
            self._eks.client(source)
        elif any(self._eks.given):
            raise InputError("--eks-cluster, --region and --profile are for --eks. Add it, or leave them out.")
        if source.files:
            return self._changing.read(source)
        source.writes = not self._changing.dry_run
        api = source.api
        from tolerate.sources.policies import read_policies

        # Not a `with` block, which would make Ctrl-C wait for a request that has stalled.
        pool = ThreadPoolExecutor(1)
        policies = pool.submit(read_policies, api, self._taints)
        pool.shutdown(wait=False)
        snapshot = self._changing.read(source)
        self._stored = policies.result()
        return snapshot

    def plan_fix(self, plan: Plan, *, policy: bool) -> Plan:
        self._policies = [(each, step) for each in self._stored if (step := plan_cover(plan, each, wanted=policy))]
        return self._with_keepers(plan, undoing=False)

    def plan_undo(self, plan: Plan, choice: Choice) -> Plan:
        self._policies = [(each, step) for each in self._stored if (step := plan_uncover(plan, each, choice))]
        if not self._eks.wanted:
            plan = replace(plan, findings=(*plan.findings, *left_in_addons(plan, self._taints)))
        return self._with_keepers(plan, undoing=True)

    def fix(self, plan: Plan) -> Plan:
        """The plan with its results. The policy goes in first, and becomes active while the workloads are patched."""
        writers = self._writers()
        for writer in writers:
            writer.cover(plan)
        plan = replace(plan, steps=tuple(self._changing.apply(plan, self._source)))
        for writer in writers:
            writer.prove(plan)
        return self._finish(plan, writers, undoing=False)

    def undo(self, plan: Plan, choice: Choice) -> Plan:
        writers = self._writers()
        still_covered = {str(ref) for writer in writers for ref in writer.uncover(plan, choice)}
        plan = replace(plan, steps=tuple(_held_back(s) if s.change.ref in still_covered else s for s in plan.steps))
        plan = replace(plan, steps=tuple(self._changing.apply(plan, self._source)))
        for writer in writers:
            writer.cover_again(plan)
        return self._finish(plan, writers, undoing=True)

    def _with_keepers(self, plan: Plan, *, undoing: bool) -> Plan:
        plan = replace(plan, policies=tuple(step for _, step in self._policies))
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

    def _writers(self) -> list[PolicyWriter]:
        from tolerate.apply.policy import PolicyWriter

        return [PolicyWriter(self._source.api, stored, step) for stored, step in self._policies]

    def _finish(self, plan: Plan, writers: list[PolicyWriter], *, undoing: bool) -> Plan:
        """Add-ons come last. Their workloads then have the list that the new values give, so nothing rolls twice."""
        plan = replace(plan, policies=tuple(writer.step for writer in writers))
        if not plan.addons:
            return plan
        from tolerate.apply.addons import AddonUpdater
        from tolerate.apply.live import Live

        changing, eks, live = self._changing, self._eks.client(self._source), Live(self._source.api)
        updater = AddonUpdater(eks, live, self._planner(plan, undoing), say, wait=not changing.no_wait)
        return replace(plan, addons=updater.run(plan.addons, changing.timeout, changing.stop))

    def _planner(self, plan: Plan, undoing: bool) -> AddonPlanner:
        return AddonPlanner(plan, self._taints, self._installed, undoing=undoing, force=self._force)


def _held_back(step: Step) -> Step:
    reason = "not changed, since the admission policy still covers it and would bring the toleration back"
    return step.saying(result="failed", reason=reason, restarts=0) if step.planned else step
