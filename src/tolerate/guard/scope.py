"""What the guard answers for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tolerate.api.repairs import TaintSet
from tolerate.cluster.state import ClusterState
from tolerate.cluster.vouching import SYSTEM_NAMESPACE
from tolerate.kube.base import Ref
from tolerate.kube.nodes import Node
from tolerate.kube.references import matches
from tolerate.kube.selectors import parse_selector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.plan.policy import tolerates_by_key
from tolerate.platforms.locks import is_required, lockable_nodes
from tolerate.scheduler.matching import selects
from tolerate.simulate.change import NodeChange
from tolerate.simulate.request import change_for

HOME = SYSTEM_NAMESPACE


class Orders(NamedTuple):
    """What the command line asked for."""

    taints: TaintSet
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


class Scope:
    def __init__(self, orders: Orders, start: Snapshot) -> None:
        self._orders, self.taints = orders, orders.taints
        # Fixed for good, so that nothing that a tenant creates later can add to it.
        self.taints_in: dict[str, TaintSet] = dict.fromkeys(orders.homes, orders.taints)
        state = ClusterState(start)
        for workload, eligible in () if orders.confined else self.system_workloads(state):
            known = self.taints_in.get(workload.ref.namespace, ())
            inviting = [taint for taint in eligible if tolerates_by_key(state, workload, taint)]
            if taints := tuple(taint for taint in orders.taints if taint in (*known, *inviting)):
                self.taints_in[workload.ref.namespace] = taints
        self._placed: set[Taint] = set()
        self.note_taints(taint for node in start.nodes for taint in node.taints)

    def system_workloads(self, state: ClusterState) -> Iterator[tuple[Workload, TaintSet]]:
        """Each with the taints for which something vouches for it, or it was named."""
        orders, vouching = self._orders, state.vouching
        for ref, workload in state.snapshot.workloads.items():
            if any(matches(ref, pattern) for pattern in orders.exclude):
                continue
            if any(matches(ref, pattern) for pattern in orders.include):
                yield workload, orders.taints
            elif ref in state.roles or is_required(workload, orders.taints):
                yield workload, tuple(taint for taint in orders.taints if vouching.holds(workload, taint))

    def note_taints(self, carried: Iterable[Taint]) -> None:
        self._placed.update(taint for taint in carried if taint in self._orders.taints)

    def scenario(self, snapshot: Snapshot) -> NodeChange:
        """As for `fix`, except that nodes come and go: having none just now never means having all."""
        orders = self._orders
        if orders.selector or orders.nodes:
            if names := [node.name for node in snapshot.nodes if orders.names(node)]:
                return change_for(snapshot, orders.taints, None, names)
            return NodeChange(dict.fromkeys(orders.taints, frozenset()), ("No node is among those named just now.",))
        scenario = change_for(snapshot, orders.taints)
        present = {taint for node in snapshot.nodes for taint in node.taints}
        present.update(taint for taint in orders.taints if lockable_nodes(snapshot, taint))
        self.note_taints(present)
        return replace(scenario, reach={**scenario.reach, **dict.fromkeys(self._placed - present, frozenset())})
