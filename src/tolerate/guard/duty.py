"""What the guard answers for, and the plans by which it keeps that. Nothing here does I/O."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tolerate.analysis.impact.scenario import Scenario, scenario_for
from tolerate.analysis.planning.fix import plan_fix, tolerate
from tolerate.analysis.planning.policy import keeps
from tolerate.analysis.planning.steps import Choice, StepMaker
from tolerate.analysis.roles import Roles, roles_of
from tolerate.analysis.sunk import always_needed, compute_nodes
from tolerate.model.base import Ref
from tolerate.model.nodes import Node
from tolerate.model.plans import Change, Plan, Step
from tolerate.model.record import PodField, Record
from tolerate.model.selectors import parse_selector
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK, Taint
from tolerate.model.workloads import Workload
from tolerate.rules.rollouts import progress
from tolerate.rules.selecting import selects

Taints = tuple[Taint, ...]
HOME = "kube-system"


class Orders(NamedTuple):
    """What the command line asked for."""

    taints: Taints
    namespaces: tuple[str, ...] = ()
    # Guard no namespace but kube-system and those named.
    confined: bool = False
    selector: str | None = None
    nodes: tuple[str, ...] = ()
    exclude: tuple[Ref, ...] = ()

    def names(self, node: Node) -> bool:
        labelled = self.selector is not None and selects(parse_selector(self.selector), node.labels)
        return labelled or node.name in self.nodes


class Duty:
    def __init__(self, orders: Orders, start: Snapshot) -> None:
        self._orders, self.taints = orders, orders.taints
        # Fixed for good, so that nothing that a tenant creates later can add to it.
        self.taints_in: dict[str, Taints] = dict.fromkeys((HOME, *orders.namespaces), orders.taints)
        for workload in () if orders.confined else self.system_workloads(start, roles_of(start)):
            known = self.taints_in.get(workload.ref.namespace, ())
            if taints := tuple(t for t in orders.taints if t in known or tolerates_by_key(start, workload, t)):
                self.taints_in[workload.ref.namespace] = taints
        self._placed: set[Taint] = set()
        self.note_taints(taint for node in start.nodes for taint in node.taints)

    def system_workloads(self, snapshot: Snapshot, roles: Roles) -> Iterator[Workload]:
        nine = always_needed(self._orders.taints)
        for ref, workload in snapshot.workloads.items():
            if (ref in roles or ref in nine) and ref not in self._orders.exclude:
                yield workload

    def note_taints(self, carried: Iterable[Taint]) -> None:
        self._placed.update(taint for taint in carried if taint in self._orders.taints)

    def scenario(self, snapshot: Snapshot) -> Scenario:
        """As for `fix`, except that nodes come and go: having none just now never means having all."""
        orders = self._orders
        if orders.selector or orders.nodes:
            if names := [node.name for node in snapshot.nodes if orders.names(node)]:
                return scenario_for(snapshot, orders.taints, None, names)
            return Scenario(dict.fromkeys(orders.taints, frozenset()), ("No node is among those named just now.",))
        scenario = scenario_for(snapshot, orders.taints)
        present = {taint for node in snapshot.nodes for taint in node.taints}
        if compute_nodes(snapshot):
            present.add(LOCK)
        self.note_taints(present)
        return replace(scenario, reach={**scenario.reach, **dict.fromkeys(self._placed - present, frozenset())})

    def survey(self, snapshot: Snapshot, wanted: Mapping[Ref, Taints]) -> Iterator[Plan]:
        """What `fix` would do to these workloads. It needs the whole cluster."""
        scenario = self.scenario(snapshot)
        for taints in set(wanted.values()):
            among = _Among(refs={ref for ref in wanted if wanted[ref] == taints})
            yield plan_fix(snapshot, Scenario({taint: scenario.reach[taint] for taint in taints}), among)


@dataclass(frozen=True)
class _Among(Choice):
    """Unlike `only`, it leaves to `fix` whether each needs the toleration."""

    refs: Collection[Ref] = ()

    def covers(self, ref: Ref) -> bool:
        return ref in self.refs


def tolerates_by_key(snapshot: Snapshot, workload: Workload, taint: Taint) -> bool:
    """Someone chose that it stays under the taint: the admission policy would keep it so, with no change made."""
    unchanged = Step(Change(str(workload.ref), "skipped", ""), workload)
    return bool(keeps(Plan(snapshot, (unchanged,), lambda _, step: step), taint))


def plan_restoring(
    whole: Callable[[], Snapshot], part: Snapshot, roles: Roles, ref: Ref, lost: Taints, *, pods_only: bool = False
) -> Plan:
    """Give a workload back what it had. There is nothing to forecast, so its namespace is enough to go on."""

    def step_for(snapshot: Snapshot) -> Step:
        maker = _Restorer(whole, snapshot, roles, pods_only)
        return tolerate(maker, snapshot.workloads[ref], lost, "it had lost it")

    return Plan(part, (step_for(part),), lambda fresh, _: step_for(fresh))


class _Restorer(StepMaker):
    def __init__(self, whole: Callable[[], Snapshot], part: Snapshot, roles: Roles, pods_only: bool) -> None:
        super().__init__(part, roles)
        self._whole, self._pods_only = whole, pods_only

    def editing(
        self,
        workload: Workload,
        reason: str,
        field: PodField,
        rewrite: Callable[[Any], Any],
        record: Record,
        *,
        in_place: bool = False,
        force: bool = False,
    ) -> Step:
        assert workload.controller
        if self._pods_only:
            return self.bare(workload, "planned", reason)
        state = progress(workload.controller)
        # The owner's edit has started a rollout already. Ours starts no other, and often calls that one off.
        rolling = not state.observed or state.outdated > 0
        maker = StepMaker(self.snapshot if rolling else self._whole(), self.roles)
        return maker.editing(workload, reason, field, rewrite, record, in_place=in_place, force=force or rolling)
