"""A pool that `--add` names: a new one comes in, and one that the cluster has is edited."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec

from tolerate.kube.nodes import ARCH, INSTANCE_TYPE, OS, ZONE, Node
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count, some
from tolerate.platforms.catalogue import CAPACITY_LABELS, DISCOVERED_LABELS, OWN_LABELS, known_taint, matches_any
from tolerate.platforms.locks import LOCKS
from tolerate.platforms.node_classes import with_node_class
from tolerate.platforms.pool_nodes import nodes_of, pools_in
from tolerate.platforms.pools import LAUNCHER, Pool
from tolerate.scheduler.matching import accepts
from tolerate.scheduler.resources import ONE, thousandths
from tolerate.scheduler.rollouts import scaled
from tolerate.simulate.change import NodeChange


def with_pools(change: NodeChange, pools: Sequence[Pool], snapshot: Snapshot) -> NodeChange:
    members = {pool.ref: [node for node in snapshot.nodes if pool.has(node)] for pool in pools}
    staying = {ref: [node for node in own if node.name not in change.removed] for ref, own in members.items()}
    # A ClusterConfig lists the old group beside the new. Adding that back would hide what its removal breaks.
    kept = [p for p in pools if not p.from_cluster_config or len(staying[p.ref]) == len(members[p.ref])]
    existing, given = {pool.ref: pool for pool in pools_in(snapshot)}, kept or pools
    for pool in (with_node_class(each, snapshot) for each in (*given, *_sharing_a_class(given, existing.values()))):
        if nodes := [node for node in snapshot.nodes if pool.has(node) and node.name not in change.removed]:
            change = _edited(change, pool, existing.get(pool.ref), nodes, snapshot)
        else:
            change = _bringing(change, pool, snapshot)
    return change


def _sharing_a_class(given: Sequence[Pool], existing: Iterable[Pool]) -> Iterator[Pool]:
    """An edit of a node class is one of each pool that has it."""
    classes = {(pool.auto_mode, pool.node_class.name): pool.node_class for pool in given if pool.node_class.is_read}
    for pool in (each for each in existing if each.node_class.name and all(each.ref != other.ref for other in given)):
        new = classes.get((pool.auto_mode, pool.node_class.name))
        if new and new.drifts_from(pool.node_class):
            yield msgspec.structs.replace(pool, node_class=new)


def _edited(change: NodeChange, pool: Pool, old: Pool | None, nodes: list[Node], snapshot: Snapshot) -> NodeChange:
    pool = msgspec.structs.replace(pool, is_resized=_is_resized(pool, old, nodes))
    change, nodes = _shrunk(change, pool, nodes, snapshot)
    if not pool.is_node_pool:
        unlike = [node for node in nodes if not _could_be(pool, node)]
        if unlike:
            return _replacing(change, pool, unlike, snapshot)
        return _in_place(change, pool, nodes, snapshot) if nodes else _bringing(change, pool, snapshot)
    return _replacing(change, pool, _drifted(pool, old, nodes), snapshot)


def _is_resized(pool: Pool, old: Pool | None, nodes: list[Node]) -> bool:
    if old and old.node_class.is_read:
        return old.node_class.sizes != pool.node_class.sizes
    most = pool.node_class.kubelet.max_pods
    return most is not None and any(
        thousandths(each.status.allocatable.get("pods", most)) != most * ONE for each in nodes
    )


def _shrunk(change: NodeChange, pool: Pool, nodes: list[Node], snapshot: Snapshot) -> tuple[NodeChange, list[Node]]:
    """Also the nodes that stay. Which ones go is not known, so the emptiest do, and that is no ground for "Safe"."""
    # eksctl applies only the bounds to a group that exists.
    sizes = (pool.max_size, None if pool.from_cluster_config else pool.size)
    if not (size := min((each for each in sizes if each and each.nodes < len(nodes)), default=None)):
        return change, nodes
    ranked = sorted(nodes, key=lambda node: (-len(snapshot.pods_on.get(node.name, ())), node.name))
    going = frozenset(node.name for node in ranked[max(size.nodes, 0) :])
    ends = f"{pool.ref}: its {size.field} of {size.nodes} ends {len(going):,} of its {count(len(nodes), 'node')}"
    change = replace(
        change,
        removed=change.removed | going,
        forced=change.forced if pool.is_node_pool else change.forced | going,
        roll=change.roll._replace(nodes=change.roll.nodes - going),
        scope=(*change.scope, f"{ends}, taken to be {some(sorted(going))}."),
        doubts=change.doubts + (f"{ends}, and which ones is not known; name them with --remove",) * (size.nodes > 0),
    )
    return change, [node for node in nodes if node.name not in going]


def _bringing(change: NodeChange, pool: Pool, snapshot: Snapshot) -> NodeChange:
    return replace(change, added=(*change.added, *nodes_of(pool, snapshot)))


def _replacing(change: NodeChange, pool: Pool, nodes: list[Node], snapshot: Snapshot) -> NodeChange:
    names, drifts = frozenset(node.name for node in nodes), change.drifts
    if not names:
        sentence = f"Edits {pool.ref}, and none of its nodes drifts."
    elif pool.is_node_pool:
        members = sum(map(pool.has, snapshot.nodes))
        at_once = min((len(names), *(math.ceil(scaled(each, members)) for each in pool.drift_budgets)))
        pace = f"up to {at_once:,} at a time" if at_once else "once they expire or its disruption budgets allow any"
        replaced = f"{count(len(names), 'node')}, {pace}: {some(sorted(names))}"
        sentence, drifts = f"Edits {pool.ref}, so {LAUNCHER} replaces {replaced}.", {**drifts, names: max(at_once, 1)}
    else:
        sentence = (
            f"Replaces {count(len(names), 'node')} of {pool.ref}, since what kind of node it has cannot be edited."
        )
    roll = change.roll._replace(nodes=change.roll.nodes - names)
    change = replace(change, removed=change.removed | names, roll=roll, drifts=drifts, scope=(*change.scope, sentence))
    return _bringing(change, pool, snapshot)


def _drifted(pool: Pool, old: Pool | None, nodes: list[Node]) -> list[Node]:
    """All, if its template or class changes; otherwise those that no longer meet its requirements."""

    def template(each: Pool) -> object:
        return each.labels, set(each.taints), set(each.startup_taints), each.template

    if old and (template(old) != template(pool) or pool.node_class.drifts_from(old.node_class)):
        return nodes
    return [node for node in nodes if not (_could_be(pool, node) and (old or _shows_template(pool, node)))]


def _shows_template(pool: Pool, node: Node) -> bool:
    labelled = all(node.labels.get(key) == value for key, value in pool.labels.items() if is_users_label(key))
    return labelled and _lasting(node) - set(pool.startup_taints) == set(pool.taints)


def _could_be(pool: Pool, node: Node) -> bool:
    """A dump may have dropped a label that the platform sets."""
    labels = node.labels
    stated = (rule for rule in pool.rules if rule.key in labels or is_users_label(rule.key))
    kinds = (key for key in (ARCH, OS, INSTANCE_TYPE, ZONE, *CAPACITY_LABELS) if key in labels)
    is_allowed = all(accepts(r, labels.get(r.key)) for r in stated) and all(pool.allows(k, labels[k]) for k in kinds)
    return is_allowed and not pool.is_resized


def launches_like(pool: Pool, node: Node, snapshot: Snapshot) -> bool:
    """Whether a new node of this NodePool would be to this one's pods what it is."""
    pods = snapshot.pods_on.get(node.name, ())
    wanted = {each.key for pod in pods for each in pod.spec.node_requirements if each.key in node.labels}
    by_hand = any(is_users_label(key) and key not in pool.labels and not pool.bounds(key) for key in wanted)
    return not by_hand and _could_be(pool, node) and _shows_template(pool, node)


def _in_place(change: NodeChange, pool: Pool, nodes: list[Node], snapshot: Snapshot) -> NodeChange:
    """What all its nodes have, and the platform did not set, is taken to be the group's."""
    labels = {key: value for key, value in pool.labels.items() if is_users_label(key) or key.startswith("node-role.")}
    shared = set.intersection(*({key for key in node.labels if is_users_label(key)} for node in nodes))
    dropped_labels = sorted(shared - labels.keys())
    dropped_taints = sorted(set.intersection(*map(_lasting, nodes)) - set(pool.taints))
    new_labels = [f"{key}={value}" for key, value in labels.items() if any(n.labels.get(key) != value for n in nodes)]
    new_taints = [taint for taint in pool.taints if any(taint not in node.taints for node in nodes)]

    def edited(node: Node) -> Node:
        kept = {key: value for key, value in node.labels.items() if key not in dropped_labels}
        taints = tuple(
            own for own, taint in zip(node.spec.taints, node.taints, strict=True) if taint not in dropped_taints
        )
        with_fields = msgspec.structs.replace
        return Node(
            with_fields(node.metadata, labels=kept | labels), with_fields(node.spec, taints=taints), node.status
        )

    names = frozenset(node.name for node in nodes)
    edits = {"gain": [*new_taints, *new_labels], "lose": [*dropped_taints, *dropped_labels]}
    effect = ", and ".join(f"{verb} {some(items)}" for verb, items in edits.items() if items) or "stay as they are"
    change = replace(
        change,
        reach={**change.reach, **{taint: names.union(change.reach.get(taint, ())) for taint in new_taints}},
        edited={**change.edited, **{node.name: edited(node) for node in nodes}},
        scope=(*change.scope, f"Edits {pool.ref} in place: its {count(len(nodes), 'node')} {effect}."),
    )
    grows = any(size and size.nodes > len(nodes) for size in (pool.size, pool.max_size))
    return _bringing(change, pool, snapshot) if grows else change


def is_users_label(key: str) -> bool:
    locks = (lock.node_label for lock in LOCKS.values())
    return not (matches_any(OWN_LABELS, key) or key.startswith((*DISCOVERED_LABELS, *locks)))


def _lasting(node: Node) -> set[Taint]:
    passing = (taint for taint in node.taints if (known := known_taint(taint)) and known.taint_class.is_transient)
    return set(node.taints).difference(passing, LOCKS)
