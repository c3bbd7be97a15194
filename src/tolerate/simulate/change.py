"""The change to the nodes that a command is asked about: taints, nodes taken away, and pools brought in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import ARCH, ZONE, Node, NodeTaint
from tolerate.kube.references import resolve
from tolerate.kube.selectors import parse_selector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count, some
from tolerate.platforms.catalogue import POOL_LABELS
from tolerate.platforms.locks import LOCKS, argument, lockable_nodes, platform_of
from tolerate.platforms.pool_nodes import nodes_of
from tolerate.platforms.pools import Pool, PoolNode, named_values
from tolerate.results.commands import Operand, command
from tolerate.scheduler.matching import selects


class PoolChange(NamedTuple):
    # The label selectors of the nodes that go.
    remove: tuple[str, ...] = ()
    pools: tuple[Pool, ...] = ()
    # Where the pools were read from.
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class NodeChange:
    # The names of the nodes that each taint reaches.
    reach: Mapping[Taint, frozenset[str]]
    # Which nodes were taken and why, in sentences.
    scope: tuple[str, ...] = ()
    # The flags that chose the nodes, for the commands that a report suggests.
    flags: tuple[str, ...] = ()
    removed: frozenset[str] = frozenset()
    added: tuple[PoolNode, ...] = ()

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

    @property
    def is_empty(self) -> bool:
        return not (self.reach or self.removed or self.added)

    @property
    def title(self) -> str:
        if len(self.taints) != 1 or self.removed or self.added:
            return "the change"
        return "the lock" if self.taints[0] in LOCKS else "the taint"

    def command(self, verb: str, *more: str) -> str:
        return command("tolerate", verb, *(Operand(argument(taint)) for taint in self.taints), *self.flags, *more)

    def applied_to(self, nodes: Iterable[Node]) -> list[Node]:
        after = (node for node in (*nodes, *self.added) if node.name not in self.removed)
        return [_tainted(node, self.taints_on.get(node.name, ())) for node in after]


def change_for(
    snapshot: Snapshot,
    taints: Sequence[Taint],
    selector: str | None = None,
    names: Sequence[str] = (),
    change: PoolChange = PoolChange(),  # noqa: B008
) -> NodeChange:
    """Each taint reaches the nodes named; else those that it is on, or for the lock may come to; else all."""
    blind = Node in snapshot.unread
    removed = set() if blind else {name for text in change.remove for name in _labelled(snapshot.nodes, text)}
    pools = _new_pools(change.pools, [node for node in snapshot.nodes if node.name in removed])
    added = [node for pool in pools for node in nodes_of(pool, snapshot)]
    nodes = [node for node in (*snapshot.nodes, *added) if node.name not in removed]
    scope = [_spell_pool(pool, added) for pool in pools]
    if removed:
        scope.insert(0, f"Removes {len(removed):,} of {count(len(snapshot.nodes), 'node')}: {some(sorted(removed))}.")

    named = None
    if not blind and (selector is not None or names):
        known = {Ref("Node", "", node.name) for node in nodes}
        named = {resolve(Ref("Node", "", name), known).name for name in names}
        named |= _labelled(nodes, selector) if selector is not None else set()
    reach = {}
    for taint in dict.fromkeys(taints):
        reached, basis = (named, "those named") if named else _reached_by_default(snapshot, nodes, taint)
        reach[taint] = frozenset(reached)
        scope.append(
            f"{taint} reaches {len(reached):,} of {count(len(nodes), 'node')} ({basis}): {some(sorted(reached))}."
            if nodes
            else f"{taint} is judged by tolerations alone, as no nodes were read."
        )

    given = {"-l": [selector] if selector else [], "--node": names, "--remove": change.remove, "--add": change.files}
    flags = tuple(word for flag, values in given.items() for value in values for word in (flag, value))
    return NodeChange(reach, tuple(scope), flags, frozenset(removed), tuple(added))


def _reached_by_default(snapshot: Snapshot, nodes: list[Node], taint: Taint) -> tuple[set[str], str]:
    carrying = {node.name for node in nodes if taint in _given_taints(node)}
    lock, compute = LOCKS.get(taint), lockable_nodes(snapshot, taint)
    lockable = {node.name for node in nodes if node.name in compute or (lock and lock.node_label in node.labels)}
    if lock and lockable - carrying:
        basis = f"{platform_of(lock)}'s compute nodes"
        return carrying | lockable, basis + (", and any that carry it" if carrying else "")
    if carrying:
        return carrying, "those that carry it now"
    return {node.name for node in nodes}, "all nodes, as none carries it or was named"


def _given_taints(node: Node) -> tuple[Taint, ...]:
    return node.taints + node.pool.startup_taints if isinstance(node, PoolNode) else node.taints


def _labelled(nodes: Sequence[Node], selector: str) -> set[str]:
    requirements = parse_selector(selector)
    if found := {node.name for node in nodes if selects(requirements, node.labels)}:
        return found
    key = requirements[0].key
    values = sorted({node.labels[key] for node in nodes if key in node.labels})
    hint = f" Their values of {key} are {some(values)}." if values else ""
    raise InputError(f"The selector {selector!r} matches none of the {count(len(nodes), 'node')} read.{hint}")


def _new_pools(pools: tuple[Pool, ...], removed: list[Node]) -> list[Pool]:
    """A ClusterConfig lists the old group beside the new. Adding that back would hide what its removal breaks."""
    leaving = {node.labels.get(key) for node in removed for key in POOL_LABELS}
    return [pool for pool in pools if not (pool.from_cluster_config and pool.name in leaving)] or list(pools)


def _spell_pool(pool: Pool, added: list[PoolNode]) -> str:
    if pool.switched_off:
        return f"{pool.ref} has a limit of 0, so it launches no node."
    own = [node for node in added if node.pool is pool]
    architectures, zones = (sorted({node.labels[key] for node in own if key in node.labels}) for key in (ARCH, ZONE))
    guessed = " like the cluster, as it names no zone" if zones and named_values(pool, ZONE) is None else ""
    traits = [" or ".join(architectures), some(zones) + guessed, f"tainted {some(pool.taints)}" if pool.taints else ""]
    return f"Adds {pool.ref} ({'; '.join(filter(None, traits))}), and assumes that it launches enough nodes."


def _tainted(node: Node, taints: tuple[Taint, ...]) -> Node:
    if not taints:
        return node
    # A node holds one taint for each key and effect, so a new value replaces the old.
    kept = [old for old in node.spec.taints if all((old.key, old.effect) != (t.key, t.effect) for t in taints)]
    added = [NodeTaint(taint.key, taint.value, taint.effect) for taint in taints]
    return replace(node, spec=replace(node.spec, taints=(*kept, *added)))
