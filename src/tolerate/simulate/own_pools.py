"""What the NodePools that the cluster has, and that a change leaves as they are, do in that change."""

from contextlib import suppress
from dataclasses import replace

import msgspec

from tolerate.cluster.state import ClusterState
from tolerate.kube.errors import InputError
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.catalogue import Provides
from tolerate.platforms.node_classes import fault_of
from tolerate.platforms.pool_nodes import nodes_of, pools_in
from tolerate.platforms.pools import NODE_POOL, Pool
from tolerate.scheduler.resources import add
from tolerate.simulate.change import NodeChange
from tolerate.simulate.offers import capacity_of, left_of_limits
from tolerate.simulate.pool_edits import launches_like


def with_own_pools(change: NodeChange, snapshot: Snapshot) -> NodeChange:
    """With the NodePools that the cluster has, and that the change leaves as they are."""
    given, nodes = {pool.ref for pool in change.pools}, []
    for pool in (each for each in pools_in(snapshot) if each.ref not in given):
        own = {node.name for node in snapshot.nodes if pool.has(node)}
        # To remove all of a pool's nodes by its name is to delete the pool.
        retired = own and own <= change.removed and NODE_POOL in change.selector_keys
        # One whose requirements contradict each other launches nothing.
        with suppress(InputError):
            nodes += [] if retired else nodes_of(msgspec.structs.replace(pool, standby=True), snapshot)
    # A taint that is meant for every node, or for every node of a pool, is taken to come to its new ones too.
    reach = {}
    for taint, names in change.reach.items():
        spared = {node.pool.ref for node in nodes if not _reaches_pool(names, node.pool, snapshot)}
        reach[taint] = names | {node.name for node in nodes if node.pool.ref not in spared}
    return replace(change, reach=reach, added=(*change.added, *nodes))


def with_unlike_nodes(change: NodeChange, state: ClusterState) -> NodeChange:
    """A NodePool gives a like node only if its template has not changed, and it can launch one more."""
    snapshot, unlike, added = state.snapshot, set[str](), list(change.added)
    pools = {pool.ref: pool for pool in (*state.pools, *change.pools) if pool.is_node_pool} if change.roll.nodes else {}
    launchers = state.agents.providing(Provides.NODE_POOLS) if pools else []
    runs = not snapshot.saw(Pod) or any(pod.ready for each in launchers for pod in each.pods)
    for pool in pools.values():
        rolled = [node for node in snapshot.nodes if node.name in change.roll.nodes and pool.has(node)]
        left, launches = left_of_limits(pool, state), (runs or pool.auto_mode) and not fault_of(pool, snapshot)
        for node in rolled[: change.roll.surge]:
            add(left, {name: amount for name, amount in capacity_of(node).items() if name in left}, -1)
        launches = launches and min(left.values(), default=0) >= 0
        own = {node.name for node in rolled if not (launches and launches_like(pool, node, snapshot))}
        unlike |= own
        # A static pool launches nothing on demand, but does make up its number.
        added += nodes_of(pool, snapshot) if own and pool.size and pool not in change.pools else []
    return replace(change, unlike=frozenset(unlike), added=tuple(added)) if unlike else change


def _reaches_pool(reached: frozenset[str], pool: Pool, snapshot: Snapshot) -> bool:
    own = [node for node in snapshot.nodes if pool.has(node)]
    return all(node.name in reached for node in (own if len(own) > 1 else snapshot.nodes))
