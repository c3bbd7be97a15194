"""`spread`: a workload's replicas on different nodes."""

import time

from msgspec.structs import asdict, replace

from tolerate.api.changes import PlannedChange, Purpose, Waiting
from tolerate.api.source import Source
from tolerate.kube.errors import NoAnswerError, TolerateError
from tolerate.kube.kinds import IMPACT_KINDS
from tolerate.kube.nodes import HOSTNAME
from tolerate.plan import spread
from tolerate.plan.placement import SpreadReport, with_placement


def plan_spread(
    source: Source, ref: str, *, across: str = HOSTNAME, undo: bool = False, purpose: Purpose = Purpose.REVIEW
) -> PlannedChange:
    """The plan that spreads a workload across the values of a node label, or with `undo` restores its affinity."""
    return _Spread(source, ref, across, undo, purpose)


class _Spread(PlannedChange):
    def __init__(self, source: Source, ref: str, across: str, undo: bool, purpose: Purpose) -> None:
        super().__init__(source, IMPACT_KINDS, purpose, may_roll=not undo)
        self._across, self._undo, snapshot = across, undo, self.read()
        found = source.find(ref, {*snapshot.workloads, *snapshot.unreadable})
        if found in snapshot.unreadable:
            raise NoAnswerError(f"{found} cannot be changed: {snapshot.unreadable[found]}.")
        self.plan = spread.plan_unspread(snapshot, found) if undo else spread.plan_spread(snapshot, found, across)

    def report(self) -> SpreadReport:
        plan, (step,) = self.plan, self.plan.steps
        assert step.workload
        judge = not self._undo and step.change.result == "skipped"
        report = with_placement(plan.report(), plan.snapshot, step.workload, self._across, judge=judge)
        return self.source.named_in(report)

    def carry_out(self, waiting: Waiting) -> SpreadReport:
        """Apply the plan, move the replicas that the rollout left together, and say where they all are."""
        from tolerate.apply.live import Live
        from tolerate.apply.moves import Mover

        plan, key, deadline = self.plan, self._across, time.monotonic() + waiting.timeout
        (step,) = self._write_workloads(plan, waiting)
        workload, most = plan.steps[0].workload, spread.most_evictions(plan.steps[0])
        assert workload
        live = Live(self.source.api)
        mover = Mover(live, self.read, key, self.source.say, waiting.stop)
        awaited = step.change.result == "patched" and not self._undo and (waiting.wanted or not step.edit)
        obstacle = None
        try:
            if awaited and most and step.change.restarts:
                try:
                    obstacle = mover.run(plan.snapshot, workload, most, deadline - time.monotonic())
                except TolerateError as error:
                    step = step.saying(result="failed", reason=str(error))
                step = step.saying(restarts=mover.moved + (step.change.restarts if step.edit else 0))
                if obstacle and not step.edit and not mover.moved:
                    step = step.saying(result="failed", reason=obstacle)
            now = live.reread(workload)
        except TolerateError as error:
            report = replace(plan.report([step]), unseen=(*plan.unseen, f"where its replicas are: {error}"))
            return SpreadReport(**asdict(report), across=key, replicas=())
        snapshot = plan.snapshot.replacing(workload.all_pods, now.all_pods)
        return with_placement(plan.report([step]), snapshot, now, key, judge=awaited, obstacle=obstacle)
