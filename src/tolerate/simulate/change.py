"""A change to the nodes: taints, drains, rolls, losses, and pools that come in or are edited."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.kube.base import Condition, Metadata
from tolerate.kube.nodes import HOSTNAME, Node, NodeTaint, Successor
from tolerate.kube.selectors import Selector
from tolerate.kube.taints import CORDON, NO_SCHEDULE, UNREACHABLE, Taint
from tolerate.platforms.catalogue import known_taint
from tolerate.platforms.locks import LOCKS, argument
from tolerate.platforms.pool_nodes import PoolNode
from tolerate.platforms.pools import Pool
from tolerate.results.commands import Operand, command

LOST = Taint(UNREACHABLE, "", NO_SCHEDULE)


class Loss(NamedTuple):
    nodes: frozenset[str] = frozenset()
    # A pool launches no node that one of these would select, as in a zone that is lost.
    selectors: tuple[Selector, ...] = ()


class Roll(NamedTuple):
    nodes: frozenset[str] = frozenset()
    surge: int = 1
    max_unavailable: int = 0


@dataclass(frozen=True)
class NodeChange:
    """Taints and losses land first, then the drains run, and the roll is last. Nodes are given by name."""

    # The nodes that each taint reaches.
    reach: Mapping[Taint, frozenset[str]]
    # Which nodes were taken and why, in sentences.
    scope: tuple[str, ...] = ()
    # The flags that chose the nodes, for the commands that a report suggests; and those that only `check` takes.
    flags: tuple[str, ...] = ()
    check_flags: tuple[str, ...] = ()
    # The label keys by which the flags chose them.
    selector_keys: frozenset[str] = frozenset()
    drained: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    # Those of the removed that their own NodePool replaces, pool by pool, and how many at once.
    drifts: Mapping[frozenset[str], int] = field(default_factory=dict)
    # Those of the removed that go whatever their pods' budgets, as those of a node group that shrinks do.
    forced: frozenset[str] = frozenset()
    roll: Roll = field(default_factory=Roll)
    # Those of the rolled that get no like node. Their NodePool launches what it can for their pods.
    unlike: frozenset[str] = frozenset()
    loss: Loss = field(default_factory=Loss)
    # Each is lost in turn, after the rest of the change. `domain` says what they are.
    losses: Mapping[str, Loss] = field(default_factory=dict)
    domain: str = ""
    added: tuple[PoolNode, ...] = ()
    # With the labels and taints that an edit of their node group leaves them.
    edited: Mapping[str, Node] = field(default_factory=dict)
    # What the change may do that is not modelled.
    doubts: tuple[str, ...] = ()

    @cached_property
    def taints(self) -> tuple[Taint, ...]:
        return tuple(self.reach)

    @cached_property
    def taints_on(self) -> dict[str, tuple[Taint, ...]]:
        """For each reached node."""
        found: dict[str, tuple[Taint, ...]] = {}
        for taint, names in self.reach.items():
            for name in names:
                found[name] = (*found.get(name, ()), taint)
        return found

    @cached_property
    def pools(self) -> tuple[Pool, ...]:
        return tuple({node.pool.ref: node.pool for node in self.added}.values())

    @cached_property
    def new_pools(self) -> tuple[Pool, ...]:
        return tuple(pool for pool in self.pools if not pool.standby)

    @cached_property
    def drifted(self) -> frozenset[str]:
        return frozenset[str]().union(*self.drifts)

    @cached_property
    def gone(self) -> frozenset[str]:
        return self.removed | self.roll.nodes

    @cached_property
    def cordoned(self) -> frozenset[str]:
        return self.drained | self.gone

    @cached_property
    def vacated(self) -> frozenset[str]:
        """The nodes whose pods go, whatever they tolerate."""
        return self.cordoned.union(self.loss.nodes, *(each.nodes for each in self.losses.values()))

    @property
    def moves_nodes(self) -> bool:
        """It is more than taints."""
        return bool(self.vacated or self.new_pools or self.edited)

    @property
    def is_empty(self) -> bool:
        return not (self.reach or self.moves_nodes)

    @property
    def title(self) -> str:
        if not self.moves_nodes and len(self.taints) == 1:
            return "the lock" if self.taints[0] in LOCKS else "the taint"
        parts = {"the drain": self.drained, "the roll": self.roll.nodes, "the loss": self.loss.nodes or self.losses}
        named = [name for name, nodes in parts.items() if nodes]
        alone = len(named) == 1 and not (self.reach or self.removed or self.new_pools or self.edited)
        return named[0] if alone else "the change"

    def command(self, verb: str, *more: str) -> str:
        pace = ("--surge", str(self.roll.surge), "--max-unavailable", str(self.roll.max_unavailable))
        flags = self.flags + (self.check_flags + pace * bool(self.roll.nodes) if verb == "check" else ())
        return command("tolerate", verb, *(Operand(argument(taint)) for taint in self.taints), *flags, *more)

    def applied_to(self, nodes: Iterable[Node]) -> list[Node]:
        """The nodes once the change is done."""
        left = (node for node in self.begun_on(nodes) if node.name not in self.gone)
        marks = ((CORDON, self.drained), (LOST, self.loss.nodes))
        return [_tainted(node, tuple(taint for taint, names in marks if node.name in names)) for node in left]

    def begun_on(self, nodes: Iterable[Node]) -> list[Node]:
        """Every node that has a part in the change, with its taints and edits."""
        present = [self.edited.get(node.name, node) for node in (*nodes, *self.added)]
        tainted = [_tainted(node, self.taints_on.get(node.name, ())) for node in present]
        succeeded = self.roll.nodes - self.unlike
        return tainted + [_successor(node) for node in tainted if node.name in succeeded]


def successor_name(name: str) -> str:
    return f"{name} (new)"


def _successor(node: Node) -> Successor:
    name = successor_name(node.name)
    own = node.labels.get(HOSTNAME)
    # A driver for local volumes repeats the host name under a key of its own.
    labels = {key: name if value in (own, node.name) and "/" in key else value for key, value in node.labels.items()}
    lasting = (t for t in node.spec.taints if not ((known := known_taint(t)) and known.taint_class.is_transient))
    spec = replace(node.spec, taints=tuple(lasting), unschedulable=False)
    status = replace(node.status, conditions=(Condition("Ready", "True"),))
    return Successor(Metadata(name, labels=labels), spec, status, replaces=node.name)


def _tainted(node: Node, taints: tuple[Taint, ...]) -> Node:
    if not (new := [taint for taint in taints if taint not in node.taints]):
        return node
    # A node holds one taint for each key and effect, so a new value replaces the old.
    kept = [old for old in node.spec.taints if all((old.key, old.effect) != (t.key, t.effect) for t in new)]
    added = [NodeTaint(taint.key, taint.value, taint.effect) for taint in new]
    return replace(node, spec=replace(node.spec, taints=(*kept, *added)))
