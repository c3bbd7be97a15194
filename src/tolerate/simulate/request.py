"""From what was asked for to a change: which nodes the flags name, in this cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import ARCH, ZONE, Node
from tolerate.kube.references import resolve
from tolerate.kube.selectors import Requirement, Selector, parse_selector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count, some
from tolerate.platforms.catalogue import CAPACITY_LABELS, POOL_LABELS
from tolerate.platforms.locks import LOCKS, lockable_nodes, platform_of
from tolerate.platforms.pool_nodes import PoolNode
from tolerate.platforms.pools import Pool
from tolerate.scheduler.matching import selects
from tolerate.simulate.change import Loss, NodeChange, Roll
from tolerate.simulate.pool_edits import with_pools

_BY_KIND = re.compile(r"(?i:no|nodes?)/(.+)")
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")
_DOMAINS = {
    "zone": (ZONE, "failure-domain.beta.kubernetes.io/zone"),
    "pool": (*POOL_LABELS, "pool"),
    "capacity-type": CAPACITY_LABELS,
}


class Operations(NamedTuple):
    """All but the taints. Nodes are named as on the command line: by name, `node/NAME` or label selector."""

    remove: tuple[str, ...] = ()
    pools: tuple[Pool, ...] = ()
    # Where the pools were read from.
    files: tuple[str, ...] = ()
    drain: tuple[str, ...] = ()
    roll: tuple[str, ...] = ()
    surge: int = 1
    max_unavailable: int = 0
    lose: tuple[str, ...] = ()
    lose_each: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.remove or self.pools or self.drain or self.roll or self.lose or self.lose_each)


def validate_nodes(text: str) -> None:
    """Raises if it could name nodes in no cluster."""
    if not (_BY_KIND.fullmatch(text) or _NAME.fullmatch(text)):
        parse_selector(text)


def change_for(
    snapshot: Snapshot,
    taints: Sequence[Taint],
    selector: str | None = None,
    names: Sequence[str] = (),
    change: Operations = Operations(),  # noqa: B008
) -> NodeChange:
    """Each taint reaches the nodes named; else those that it is on, or for the lock may come to; else all."""
    blind = Node in snapshot.unread
    found = with_pools(NodeChange({}) if blind else _on_nodes(snapshot.nodes, change), change.pools, snapshot)
    nodes = [
        found.edited.get(node.name, node) for node in (*snapshot.nodes, *found.added) if node.name not in found.removed
    ]
    scope = [
        *found.scope,
        *(_spell_pool(pool, found.added) for pool in found.pools if not any(map(pool.has, snapshot.nodes))),
    ]

    named = None
    if not blind and (selector is not None or names):
        named = {_by_name(nodes, name) for name in names}
        named |= _labelled(nodes, selector) if selector is not None else set()
    reach = dict(found.reach)
    for taint in dict.fromkeys(taints):
        reached, basis = (named, "those named") if named else _reached_by_default(snapshot, nodes, taint)
        reach[taint] = frozenset(reached).union(reach.get(taint, ()))
        scope.append(
            f"{taint} reaches {len(reached):,} of {count(len(nodes), 'node')} ({basis}): {some(sorted(reached))}."
            if nodes
            else f"{taint} is judged by tolerations alone, as no nodes were read."
        )

    given = {"-l": [selector] if selector else [], "--node": names, "--remove": change.remove, "--add": change.files}
    only_check = {"--drain": change.drain, "--roll": change.roll, "--lose": change.lose}
    only_check["--lose-each"] = (change.lose_each,) if change.lose_each else ()
    texts = (*given["-l"], *change.remove, *change.drain, *change.roll, *change.lose)
    keys = frozenset(each.key for selector in _selectors(texts) for each in selector)
    flags, check_flags = _words(given), _words(only_check)
    return replace(found, reach=reach, scope=tuple(scope), flags=flags, check_flags=check_flags, selector_keys=keys)


def _words(flags: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    return tuple(word for flag, values in flags.items() for value in values for word in (flag, value))


def _on_nodes(nodes: Sequence[Node], asked: Operations) -> NodeChange:
    texts = {"Loses": asked.lose, "Drains": asked.drain, "Removes": asked.remove, "Rolls": asked.roll}
    lost, drained, removed, rolled = named = [
        frozenset(name for text in own for name in _named(nodes, text)) for own in texts.values()
    ]
    if twice := rolled & (lost | drained | removed):
        raise InputError(f"--roll replaces {some(sorted(twice))}, so no other flag can drain, remove or lose it.")
    scope = [
        f"{verb} {len(own):,} of {count(len(nodes), 'node')}: {some(sorted(own))}."
        for verb, own in zip(texts, named, strict=True)
        if own
    ]
    if rolled:
        scope.append(f"Each wave has a surge of {asked.surge}, and {asked.max_unavailable} unavailable.")
    losses = _domains(nodes, asked.lose_each) if asked.lose_each else {}
    if losses:
        scope.append(f"Loses each {asked.lose_each} in turn: {some(losses)}.")
    return NodeChange(
        {},
        tuple(scope),
        drained=drained - removed,
        removed=removed,
        roll=Roll(rolled, asked.surge, asked.max_unavailable),
        loss=Loss(lost, _selectors(asked.lose)),
        losses=losses,
        domain=asked.lose_each or "",
    )


def _selectors(texts: Iterable[str]) -> tuple[Selector, ...]:
    """Those that ask for a label's value, and so cannot be names."""
    return tuple(parse_selector(text) for text in texts if "=" in text or "(" in text)


def _named(nodes: Sequence[Node], text: str) -> set[str]:
    if found := _BY_KIND.fullmatch(text):
        return {_by_name(nodes, found[1])}
    parts = text.split(",")
    is_key = any(parts[0] in node.labels for node in nodes) and all(node.name != parts[0] for node in nodes)
    if all(map(_NAME.fullmatch, parts)) and not is_key:
        return {_by_name(nodes, name) for name in parts}
    return _labelled(nodes, text)


def _by_name(nodes: Sequence[Node], name: str) -> str:
    return resolve(Ref("Node", "", name), {Ref("Node", "", node.name) for node in nodes}).name


def _labelled(nodes: Sequence[Node], selector: str) -> set[str]:
    requirements = parse_selector(selector)
    if found := {node.name for node in nodes if selects(requirements, node.labels)}:
        return found
    key = requirements[0].key
    values = sorted({node.labels[key] for node in nodes if key in node.labels})
    hint = f" Their values of {key} are {some(values)}." if values else ""
    raise InputError(f"The selector {selector!r} matches none of the {count(len(nodes), 'node')} read.{hint}")


def _domains(nodes: Sequence[Node], domain: str) -> dict[str, Loss]:
    if domain == "node" and nodes:
        return {node.name: Loss(frozenset([node.name])) for node in sorted(nodes, key=lambda node: node.name)}
    keys = _DOMAINS.get(domain, (domain,))
    members: dict[str, dict[str, Requirement]] = defaultdict(dict)
    for node in nodes:
        if key := next((key for key in keys if key in node.labels), None):
            value = node.labels[key]
            # Each platform has its own spelling of a capacity type.
            name = value.lower().replace("_", "-") if keys is CAPACITY_LABELS else value
            members[name][node.name] = Requirement(key, "In", (value,))
    if not members:
        raise InputError(
            f"None of the {count(len(nodes), 'node')} read has the label {some(keys).replace(' and ', ' or ')}. "
            f"--lose-each takes node, {', '.join(_DOMAINS)} or a label key."
        )
    return {
        name: Loss(frozenset(own), tuple({(each,) for each in own.values()})) for name, own in sorted(members.items())
    }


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


def _spell_pool(pool: Pool, added: Sequence[PoolNode]) -> str:
    own = [node for node in added if node.pool is pool]
    architectures, zones = (sorted({node.labels[key] for node in own if key in node.labels}) for key in (ARCH, ZONE))
    guessed = " like the cluster, as it names no zone" if zones and pool.named_values(ZONE) is None else ""
    traits = [" or ".join(architectures), some(zones) + guessed, f"tainted {some(pool.taints)}" if pool.taints else ""]
    return f"Adds {pool.ref} ({'; '.join(filter(None, traits))})."
