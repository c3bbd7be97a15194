"""How many nodes each pool may launch, and whether whatever launches them still runs."""

from functools import cached_property

from tolerate.cluster.state import ClusterState
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Provides
from tolerate.platforms.cluster_autoscaler import Scaling, scaling_of
from tolerate.platforms.node_classes import fault_of
from tolerate.platforms.pools import LAUNCHER, Pool, Size
from tolerate.scheduler.admission import replacement
from tolerate.scheduler.matching import evicted_after
from tolerate.scheduler.nodeindex import positions
from tolerate.scheduler.resources import ONE, Amounts, add, amounts
from tolerate.simulate.offer import Offer
from tolerate.simulate.placement import Placement


def capacity_of(node: Node) -> Amounts:
    """What it counts for against a pool's limits."""
    return amounts(node.status.capacity or node.status.allocatable) | {"nodes": ONE}


def left_of_limits(pool: Pool, state: ClusterState, size: int | None = None) -> Amounts:
    """As things stand. A size is a limit on nodes."""
    limits, used = amounts(pool.limits), dict[str, int]()
    limits |= {} if size is None else {"nodes": min(size * ONE, limits.get("nodes", size * ONE))}
    for node in filter(pool.has, state.snapshot.nodes):
        add(used, capacity_of(node))
    # Its status also counts the nodes that have yet to join.
    stated = amounts(next((each for each in state.pools if each.ref == pool.ref), pool).used)
    return {name: amount - max(used.get(name, 0), stated.get(name, 0)) for name, amount in limits.items()}


class Offers:
    def __init__(self, placement: Placement) -> None:
        self._placement, self._state = placement, placement.before
        self.at = {position: Offer(placement, position) for position in positions(placement.index.elastic)}
        self._survivors: dict[tuple[Provides, frozenset[str]], list[Workload]] = {}

    def scaling(self, pool: Pool, lost: frozenset[str] = frozenset()) -> Scaling | None:
        """Of the autoscaler that grows this node group."""
        scalers = () if pool.is_node_pool else self._surviving(Provides.NODE_GROUP_SCALING, lost)
        return next(filter(None, (scaling_of(each.template.spec, pool.name) for each in scalers)), None)

    def size(self, pool: Pool, lost: frozenset[str] = frozenset()) -> Size | None:
        """How many nodes it may have. A node group grows only through an autoscaler."""
        scaling = self.scaling(pool, lost)
        if not (scaling and (most := min(filter(None, (scaling.max_size, pool.max_size)), default=None))):
            return pool.size
        if scaling.most_nodes is not None:
            others = sum(not pool.has(node) for node in self._state.snapshot.nodes)
            most = min(most, Size(max(scaling.most_nodes - others, 0), "the autoscaler's --max-nodes-total"))
        return max(most, pool.size or most) if scaling.most_nodes else most

    def left(self, pool: Pool, gone: frozenset[str], lost: frozenset[str] = frozenset()) -> Amounts:
        """Of its limits, once these nodes have gone."""
        size, change = self.size(pool, lost), self._placement.change
        left = left_of_limits(pool, self._state, size.nodes if size else None)
        # A node group replaces a node only after it has gone, but its size then counts the new one.
        freed = gone - (change.roll.nodes - change.unlike) if pool.is_node_pool else change.removed
        for node in (each for each in self._state.snapshot.nodes if each.name in freed and pool.has(each)):
            add(left, {name: amount for name, amount in capacity_of(node).items() if name in left})
        return left

    def left_of_totals(self, pool: Pool, lost: frozenset[str]) -> Amounts:
        """Of the limits that its autoscaler has for the whole cluster."""
        if not (scaling := self.scaling(pool, lost)):
            return {}
        totals = amounts(scaling.limits) | ({"nodes": scaling.most_nodes * ONE} if scaling.most_nodes else {})
        return {name: total - self._capacity.get(name, 0) for name, total in totals.items()}

    @cached_property
    def _capacity(self) -> Amounts:
        total: Amounts = {}
        for node in self._state.snapshot.nodes:
            add(total, capacity_of(node))
        return total

    def spell_limits(self, pool: Pool) -> str:
        size = self.size(pool)
        # A size that is also the maximum is best known by that name.
        size = pool.max_size if size and pool.max_size and pool.max_size.nodes == size.nodes else size
        limits = [f"limits.{name} allows {amount}" for name, amount in pool.limits.items()]
        scaling = self.scaling(pool)
        limits += [
            f"the autoscaler allows {n} of {name} in all" for name, n in (scaling.limits if scaling else {}).items()
        ]
        return some([*limits, *([f"{size.field} allows {size.nodes}"] if size else [])])

    def fault(self, pool: Pool, lost: frozenset[str] = frozenset()) -> str:
        """Why it launches nothing, whatever the pod. `lost` are nodes that are lost beyond the change."""
        snapshot = self._state.snapshot
        if fault := fault_of(pool, snapshot):
            return f"it {fault}"
        if pool.standby and pool.size:
            return "it is static"
        # One who adds a pool before installing Karpenter is told so, and still learns what else would break.
        is_there = pool.standby or self._state.agents.providing(Provides.NODE_POOLS)
        needs_launcher = is_there and pool.is_node_pool and not pool.auto_mode and snapshot.nodes and snapshot.saw(Pod)
        return (
            f"{LAUNCHER} will not be running"
            if needs_launcher and not self._surviving(Provides.NODE_POOLS, lost)
            else ""
        )

    def _surviving(self, job: Provides, lost: frozenset[str]) -> list[Workload]:
        if (job, lost) not in self._survivors:
            doing = self._state.agents.providing(job)
            self._survivors[job, lost] = [
                each for each in doing if any(self._survives(each, pod, lost) for pod in each.pods)
            ]
        return self._survivors[job, lost]

    def _survives(self, workload: Workload, pod: Pod, lost: frozenset[str]) -> bool:
        """It is ready, and stays or may run on a node that needs no launch."""
        placement, change = self._placement, self._placement.change
        vacated = change.drained | change.removed | change.loss.nodes | change.unlike | lost
        fixed = ~(placement.on_demand | placement.dead | placement.index.named(vacated))
        taints = change.taints_on.get(pod.spec.node_name, ())
        stays = pod.spec.node_name not in vacated and evicted_after(pod.spec.tolerations, taints) is None
        return pod.ready and (
            stays or bool(placement.scheduler.allowed(replacement(placement.snapshot, workload, pod)) & fixed)
        )
