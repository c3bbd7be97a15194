"""Repairs that ask nobody and read nothing, for a caller that follows the cluster itself, as the guard does."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple

from tolerate.apply.plan import Applier, Options
from tolerate.clients.kube import Api
from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.plan.fix import is_essential, plan_fix, tolerate, with_starts
from tolerate.plan.starts import Starts
from tolerate.plan.steps import Choice, StepMaker
from tolerate.results.plans import Plan, Step
from tolerate.simulate.change import NodeChange

TaintSet = tuple[Taint, ...]


class Repairs(NamedTuple):
    api: Api
    # Gives the whole cluster as it is now.
    whole: Callable[[], Snapshot]
    stop: Event

    def fix(self, change_for: Callable[[Snapshot], NodeChange], wanted: Mapping[Ref, TaintSet]) -> list[Step]:
        """What `fix` would do to these workloads, each for its own taints."""
        snapshot, steps = self.whole(), []
        reach = change_for(snapshot).reach
        for taints in set(wanted.values()):
            among = _Among(refs={ref for ref in wanted if wanted[ref] == taints})
            steps += self._apply(plan_fix(snapshot, NodeChange({taint: reach[taint] for taint in taints}), among))
        return steps

    def restore(self, part: Snapshot, ref: Ref, lost: TaintSet, *, pods_only: bool) -> list[Step]:
        return self._apply(plan_restoring(part, self.whole, ref, lost, pods_only=pods_only))

    def _apply(self, plan: Plan) -> list[Step]:
        return list(Applier(self.api, plan, Options(stop=self.stop)).run())


@dataclass(frozen=True)
class _Among(Choice):
    """Unlike `only`, it leaves to `fix` whether each needs the toleration."""

    refs: Collection[Ref] = ()

    def covers(self, ref: Ref) -> bool:
        return ref in self.refs

    def vouches_for(self, ref: Ref) -> bool:
        return ref in self.refs


def plan_restoring(
    part: Snapshot, whole: Callable[[], Snapshot], ref: Ref, lost: TaintSet, *, pods_only: bool = False
) -> Plan:
    """Give a workload back what it had. Its namespace is enough to go on, unless its pods could preempt others."""
    workload = part.workloads[ref]
    in_force = any(taint in node.taints for node in part.nodes for taint in lost)
    may_preempt = is_essential(ClusterState(part), workload, lost)
    if in_force and workload.template.spec.priority_class_name and not may_preempt:
        part = whole().replacing((), workload.objects)

    def step_for(snapshot: Snapshot) -> Step:
        state = ClusterState(snapshot)
        step = tolerate(StepMaker(state), snapshot.workloads[ref], lost, "it had lost it")
        step = replace(step, edit=None, record=None).saying(method="direct") if pods_only else step
        return step if may_preempt else with_starts(Starts(state, ()), step, may_preempt=False)

    return Plan(part, (step_for(part),), lambda fresh: lambda _: step_for(fresh))
