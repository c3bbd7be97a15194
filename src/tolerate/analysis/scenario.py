"""The change to the nodes that a command is asked about."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from tolerate.analysis.sunk import compute_nodes
from tolerate.model.base import Ref
from tolerate.model.errors import InputError
from tolerate.model.nodes import Node, NodeTaint
from tolerate.model.references import resolve
from tolerate.model.selectors import parse_selector
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK, Taint
from tolerate.model.wording import count, some
from tolerate.rules.selecting import selects


@dataclass(frozen=True)
class Scenario:
    # The names of the nodes that each taint reaches.
    reach: Mapping[Taint, frozenset[str]]
    # Which nodes were taken and why, in sentences.
    scope: tuple[str, ...] = ()
    # The flags that chose the nodes, for the commands that a report suggests.
    flags: tuple[str, ...] = ()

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

    @property
    def title(self) -> str:
        return "the lock" if self.taints == (LOCK,) else "the taint" if len(self.taints) == 1 else "the change"

    def command(self, verb: str, *more: str) -> str:
        return shlex.join(["tolerate", verb, *(taint.argument for taint in self.taints), *self.flags, *more])

    def applied_to(self, nodes: Iterable[Node]) -> list[Node]:
        return [_tainted(node, self.taints_on.get(node.name, ())) for node in nodes]


def scenario_for(
    snapshot: Snapshot, taints: Sequence[Taint], selector: str | None = None, names: Sequence[str] = ()
) -> Scenario:
    """Each taint reaches the nodes named; else those that it is on, or for the lock may come to; else all."""
    named = _named(snapshot, selector, names)
    flags = (("-l", selector) if selector else ()) + tuple(word for name in names for word in ("--node", name))
    reach, scope = {}, []
    for taint in dict.fromkeys(taints):
        carrying = {node.name for node in snapshot.nodes if taint in node.taints}
        lockable = compute_nodes(snapshot) - carrying if taint == LOCK else set()
        if flags:
            nodes, basis = named, "those named"
        elif lockable:
            nodes, basis = (
                carrying | lockable,
                "SUNK's compute nodes" + " and any that carry it" * bool(carrying),
            )
        elif carrying:
            nodes, basis = carrying, "those that carry it now"
        else:
            nodes, basis = (
                {node.name for node in snapshot.nodes},
                "all nodes, as none carries it or was named",
            )
        reach[taint] = frozenset(nodes)
        scope.append(
            f"{taint} reaches {len(nodes):,} of {count(len(snapshot.nodes), 'node')} ({basis}): {some(sorted(nodes))}."
            if snapshot.nodes
            else f"{taint} is judged by tolerations alone, as no nodes were read."
        )
    return Scenario(reach, tuple(scope), flags)


def _named(snapshot: Snapshot, selector: str | None, names: Sequence[str]) -> set[str]:
    requirements = None if selector is None else parse_selector(selector)
    if Node in snapshot.unread:
        return set()
    known = {node.ref for node in snapshot.nodes}
    named = {resolve(Ref("Node", "", name), known).name for name in names}
    if requirements is not None:
        if not (labelled := {node.name for node in snapshot.nodes if selects(requirements, node.labels)}):
            raise InputError(f"The selector {selector!r} matches none of the {count(len(known), 'node')} read.")
        named |= labelled
    return named


def _tainted(node: Node, taints: tuple[Taint, ...]) -> Node:
    if not taints:
        return node
    # A node holds one taint for each key and effect, so a new value replaces the old.
    kept = [old for old in node.spec.taints if all((old.key, old.effect) != (t.key, t.effect) for t in taints)]
    added = [NodeTaint(taint.key, taint.value, taint.effect) for taint in taints]
    return replace(node, spec=replace(node.spec, taints=(*kept, *added)))
