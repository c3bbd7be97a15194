"""A pool that `--add` names: a new one comes in, and one that the cluster has is edited."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from tolerate.kube.nodes import ARCH, INSTANCE_TYPE, ZONE, Node
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count, some
from tolerate.platforms.catalogue import DISCOVERED_LABELS, OWN_LABELS, known_taint, matches_any
from tolerate.platforms.karpenter import with_node_class
from tolerate.platforms.locks import LOCKS
from tolerate.platforms.pool_nodes import nodes_of, pools_in
from tolerate.platforms.pools import LAUNCHER, Pool
from tolerate.scheduler.matching import accepts
from tolerate.simulate.change import NodeChange


def with_pools(change: NodeChange, pools: Sequence[Pool], snapshot: Snapshot) -> NodeChange:
    members = {pool.ref: [node for node in snapshot.nodes if pool.has(node)] for pool in pools}
    staying = {ref: [node for node in own if node.name not in change.removed] for ref, own in members.items()}
    # A ClusterConfig lists the old group beside the new. Adding that back would hide what its removal breaks.
    kept = [p for p in pools if not p.from_cluster_config or len(staying[p.ref]) == len(members[p.ref])]
    for pool in (with_node_class(each, snapshot) for each in kept or pools):
        nodes = staying[pool.ref]
        if not nodes:
            change = _bringing(change, pool, snapshot)
        elif pool.is_node_pool:
            change = _replacing(change, pool, _drifted(pool, nodes, snapshot), snapshot)
        elif unlike := [node for node in nodes if not _could_be(pool, node)]:
            change = _replacing(change, pool, unlike, snapshot)
        else:
            change = _in_place(change, pool, nodes, snapshot)
    return change


def _bringing(change: NodeChange, pool: Pool, snapshot: Snapshot) -> NodeChange:
    return replace(change, added=(*change.added, *nodes_of(pool, snapshot)))


def _replacing(change: NodeChange, pool: Pool, nodes: list[Node], snapshot: Snapshot) -> NodeChange:
    names = frozenset(node.name for node in nodes)
    if not names:
        sentence = f"Edits {pool.ref}, and none of its nodes drifts."
    elif pool.is_node_pool:
        sentence = f"Edits {pool.ref}, so {LAUNCHER} replaces {count(len(names), 'node')}: {some(sorted(names))}."
    else:
        sentence = f"Replaces {count(len(names), 'node')} of {pool.ref}, since their type or zone cannot be edited."
    drifted = change.drifted | names if pool.is_node_pool else change.drifted
    change = replace(change, removed=change.removed | names, drifted=drifted, scope=(*change.scope, sentence))
    return _bringing(change, pool, snapshot)


def _drifted(pool: Pool, nodes: list[Node], snapshot: Snapshot) -> list[Node]:
    """All, if its template changes; otherwise those that no longer meet its requirements."""

    def template(each: Pool) -> object:
        return each.labels, set(each.taints), set(each.startup_taints), each.template, each.kubelet, each.disk

    def shows_template(node: Node) -> bool:
        labelled = all(node.labels.get(key) == value for key, value in pool.labels.items() if _is_users(key))
        return labelled and _lasting(node) - set(pool.startup_taints) == set(pool.taints)

    old = next((each for each in pools_in(snapshot) if each.ref == pool.ref), None)
    if old and template(old) != template(pool):
        return nodes
    return [node for node in nodes if not (_could_be(pool, node) and (old or shows_template(node)))]


def _could_be(pool: Pool, node: Node) -> bool:
    """A dump may have dropped a label that the platform sets."""
    labels = node.labels
    stated = (rule for rule in pool.requirements if rule.key in labels or _is_users(rule.key))
    kinds = (key for key in (ARCH, INSTANCE_TYPE, ZONE) if key in labels)
    return all(accepts(r, labels.get(r.key)) for r in stated) and all(pool.allows(key, labels[key]) for key in kinds)


def _in_place(change: NodeChange, pool: Pool, nodes: list[Node], snapshot: Snapshot) -> NodeChange:
    """What all its nodes have, and the platform did not set, is taken to be the group's."""
    labels = {key: value for key, value in pool.labels.items() if _is_users(key) or key.startswith("node-role.")}
    shared = set.intersection(*({key for key in node.labels if _is_users(key)} for node in nodes))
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
    shrinks = [size for size in (pool.max_size, pool.size) if size and size.nodes < len(nodes)]
    change = replace(
        change,
        reach={**change.reach, **{taint: names.union(change.reach.get(taint, ())) for taint in new_taints}},
        edited={**change.edited, **{node.name: edited(node) for node in nodes}},
        scope=(*change.scope, f"Edits {pool.ref} in place: its {count(len(nodes), 'node')} {effect}."),
        doubts=change.doubts
        + tuple(
            f"{pool.ref}: its {size.field} of {size.nodes} ends some of its {len(nodes)} nodes; name them with --remove"
            for size in shrinks[:1]
            # eksctl applies only the bounds to a group that exists.
            if size is pool.max_size or not pool.from_cluster_config
        ),
    )
    grows = any(size and size.nodes > len(nodes) for size in (pool.size, pool.max_size))
    return _bringing(change, pool, snapshot) if grows else change


def _is_users(key: str) -> bool:
    locks = (lock.node_label for lock in LOCKS.values())
    return not (matches_any(OWN_LABELS, key) or key.startswith((*DISCOVERED_LABELS, *locks)))


def _lasting(node: Node) -> set[Taint]:
    passing = (taint for taint in node.taints if (known := known_taint(taint)) and known.taint_class.is_transient)
    return set(node.taints).difference(passing, LOCKS)
