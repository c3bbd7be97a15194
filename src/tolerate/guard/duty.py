"""What the guard answers for, and the plans by which it keeps that. Nothing here does I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tolerate.analysis.impact.scenario import Scenario, scenario_for
from tolerate.analysis.planning.fix import plan_fix, tolerate
from tolerate.analysis.planning.policy import tolerates_by_key
from tolerate.analysis.planning.steps import Choice, StepMaker
from tolerate.analysis.roles import Roles, roles_of
from tolerate.analysis.sunk import always_needed, compute_nodes
from tolerate.analysis.vouching import SYSTEM_NAMESPACE, Vouching
from tolerate.model.base import Ref
from tolerate.model.nodes import Node
from tolerate.model.plans import Plan, Step
from tolerate.model.references import matches
from tolerate.model.selectors import parse_selector
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK, Taint
from tolerate.model.workloads import Workload
from tolerate.rules.selecting import selects

Taints = tuple[Taint, ...]
HOME = SYSTEM_NAMESPACE


class Orders(NamedTuple):
    """What the command line asked for."""

    taints: Taints
    namespaces: tuple[str, ...] = ()
    # Guard no namespace but kube-system and those named.
    confined: bool = False
    selector: str | None = None
    nodes: tuple[str, ...] = ()
    exclude: tuple[Ref, ...] = ()
    # Guarded though nothing vouches for them. Like `exclude`, these may be patterns.
    include: tuple[Ref, ...] = ()

    @property
    def homes(self) -> list[str]:
        """The namespaces that are guarded whatever the cluster holds."""
        return list(dict.fromkeys((HOME, *self.namespaces, *(ref.namespace for ref in self.include))))

    def names(self, node: Node) -> bool:
        labelled = self.selector is not None and selects(parse_selector(self.selector), node.labels)
        return labelled or node.name in self.nodes


class Duty:
    def __init__(self, orders: Orders, start: Snapshot) -> None:
        self._orders, self.taints = orders, orders.taints
        # Fixed for good, so that nothing that a tenant creates later can add to it.
        self.taints_in: dict[str, Taints] = dict.fromkeys(orders.homes, orders.taints)
        for workload, eligible in () if orders.confined else self.system_workloads(start, roles_of(start)):
            known = self.taints_in.get(workload.ref.namespace, ())
            inviting = [taint for taint in eligible if tolerates_by_key(workload, taint)]
            if taints := tuple(taint for taint in orders.taints if taint in (*known, *inviting)):
                self.taints_in[workload.ref.namespace] = taints
        self._placed: set[Taint] = set()
        self.note_taints(taint for node in start.nodes for taint in node.taints)

    def system_workloads(self, snapshot: Snapshot, roles: Roles) -> Iterator[tuple[Workload, Taints]]:
        """Each with the taints for which something vouches for it, or it was named."""
        orders, vouching = self._orders, Vouching(snapshot)
        nine = always_needed(orders.taints)
        for ref, workload in snapshot.workloads.items():
            if any(matches(ref, pattern) for pattern in orders.exclude):
                continue
            if any(matches(ref, pattern) for pattern in orders.include):
                yield workload, orders.taints
            elif ref in roles or ref in nine:
                yield workload, tuple(taint for taint in orders.taints if vouching.holds(workload, taint))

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

    def vouches_for(self, ref: Ref) -> bool:
        return ref in self.refs


def plan_restoring(part: Snapshot, roles: Roles, ref: Ref, lost: Taints, *, pods_only: bool = False) -> Plan:
    """Give a workload back what it had. There is nothing to forecast, so its namespace is enough to go on."""

    def step_for(snapshot: Snapshot) -> Step:
        step = tolerate(StepMaker(snapshot, roles), snapshot.workloads[ref], lost, "it had lost it")
        return replace(step, edit=None, record=None).saying(method="direct") if pods_only else step

    return Plan(part, (step_for(part),), lambda fresh: lambda _: step_for(fresh))
