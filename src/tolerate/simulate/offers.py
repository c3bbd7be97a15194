"""What a pool's instance types have for pods once its DaemonSets run, and which of them suit a pod."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.selectors import NodeSelector, NodeSelectorTerm, selector_of
from tolerate.kube.wording import some
from tolerate.platforms.catalogue import Provides
from tolerate.platforms.pool_nodes import PoolNode
from tolerate.platforms.pools import LAUNCHER, Pool, Size
from tolerate.scheduler.admission import daemon_spec, new_pod, replacement
from tolerate.scheduler.capacity import Ladder, is_volume_slot
from tolerate.scheduler.matching import evicted_after
from tolerate.scheduler.nodeindex import NodeSet, positions, union
from tolerate.scheduler.resources import ONE, Amounts, add, amounts, requests
from tolerate.simulate.placement import Placement

# The fewest that a current instance type attaches.
_MOST_VOLUMES = 25 * ONE


class Offer:
    """For a pool in one zone and of one architecture. A set of its types is a set of positions in `node.types`."""

    def __init__(self, placement: Placement, position: int) -> None:
        node = placement.index.nodes[position]
        assert isinstance(node, PoolNode)
        self._placement, self.position, self.node, self.pool = placement, position, node, node.pool
        self._ladders: dict[tuple[str, str], Ladder] = {}

    def suiting(self, spec: PodSpec) -> NodeSet:
        index, node = self._placement.index, self.node
        terms = (each for each in spec.node_terms if index.matching(NodeSelector((each,))) >> self.position & 1)
        by_terms = (
            node.types_meeting(each.match_expressions) for each in (terms if spec.node_terms else [NodeSelectorTerm()])
        )
        return node.types_meeting(selector_of(spec.node_selector)) & union(by_terms)

    def is_covered_by(self, specs: Iterable[PodSpec]) -> bool:
        """Whether one of these selects each node that the pool can launch here."""
        types = 0
        for spec in specs:
            for term in spec.node_terms or [NodeSelectorTerm()]:
                wanted = (*selector_of(spec.node_selector), *term.match_expressions)
                if not term.match_fields and all(map(self.node.always_meets, wanted)):
                    types |= self.node.types_meeting(wanted)
        return types == self.node.types.all

    def holding(self, asked: Amounts) -> NodeSet:
        return self.node.types.all & ~union(self.short_of(name, amount) for name, amount in asked.items())

    def short_of(self, resource: str, amount: int) -> NodeSet:
        if is_volume_slot(resource):
            return self.node.types.all if amount > _MOST_VOLUMES else 0
        if ("room", resource) not in self._ladders:
            self._ladders["room", resource] = Ladder(room.get(resource, 0) for room in self.rooms)
        return self._ladders["room", resource].short_of(amount)

    def within(self, left: Amounts) -> NodeSet:
        """The types whose capacity keeps within what is left of the limits."""
        types = self.node.types.all
        for resource, amount in left.items():
            if ("capacity", resource) not in self._ladders:
                capacities = (self.node.offering(at).capacity.get(resource, 0) for at in range(len(self.rooms)))
                self._ladders["capacity", resource] = Ladder(capacities)
            types &= self._ladders["capacity", resource].short_of(max(amount, 0) + 1)
        return types

    def too_few_values(self, types: NodeSet) -> str | None:
        """The label of which these types have fewer values than the pool's `minValues`."""
        for key, least in self.pool.min_values.items():
            domains = self.node.types.domains(self.pool.usual_key(key)).values()
            if domains and sum(1 for own in domains if own & types) < least:
                return key
        return None

    @cached_property
    def rooms(self) -> list[Amounts]:
        """For each type, less its DaemonSets."""
        placement, types = self._placement, self.node.types
        rooms = [dict(self.node.offering(position).room) for position in positions(types.all)]
        for daemon_set in placement.before.daemon_sets:
            if placement.served_by(daemon_set) >> self.position & 1:
                pods = (replacement(placement.snapshot, daemon_set, pod) for pod in daemon_set.pods)
                asked = requests((next(pods, None) or new_pod(placement.snapshot, daemon_set)).spec)
                for position in positions(self.suiting(daemon_spec(daemon_set))):
                    add(rooms[position], asked, -1)
        return rooms


class Offers:
    def __init__(self, placement: Placement) -> None:
        self._placement, self._state = placement, placement.before
        self.at = {position: Offer(placement, position) for position in positions(placement.index.elastic)}

    def size(self, pool: Pool) -> Size | None:
        """How many nodes it may have. A node group grows only through an autoscaler."""
        return (pool.max_size or pool.size) if self._scaler_survives else pool.size

    def left(self, pool: Pool, gone: frozenset[str]) -> Amounts:
        """Of its limits, once these nodes have gone. A size is a limit on nodes."""
        nodes = [node for node in self._state.snapshot.nodes if pool.has(node)]
        left, size, used = amounts(pool.limits), self.size(pool), {"nodes": len(nodes) * ONE}
        for node in nodes:
            add(used, amounts(node.status.capacity or node.status.allocatable))
        own = next((each for each in self._state.pools if each.ref == pool.ref), pool)
        # Its status also counts the nodes that have yet to join.
        used |= {name: max(amount, used.get(name, 0)) for name, amount in amounts(own.used).items()}
        for node in nodes:
            # A node group replaces a node only after it has gone, but its size then counts the new one.
            if node.name in (gone if pool.is_node_pool else self._placement.change.removed):
                add(used, amounts(node.status.capacity or node.status.allocatable) | {"nodes": ONE}, -1)
        left |= {"nodes": min(size.nodes * ONE, left.get("nodes", size.nodes * ONE))} if size else {}
        return {name: amount - used.get(name, 0) for name, amount in left.items()}

    def spell_limits(self, pool: Pool) -> str:
        size = self.size(pool)
        # A size that is also the maximum is best known by that name.
        size = pool.max_size if size and pool.max_size and pool.max_size.nodes == size.nodes else size
        limits = [f"limits.{name} allows {amount}" for name, amount in pool.limits.items()]
        return some([*limits, *([f"{size.field} allows {size.nodes}"] if size else [])])

    def fault(self, pool: Pool) -> str:
        """Why it launches nothing, whatever the pod."""
        if pool.fault:
            return f"it {pool.fault}"
        if pool.standby and pool.size:
            return "it is static"
        return (
            ""
            if pool.auto_mode or not pool.is_node_pool or self._launcher_survives
            else f"{LAUNCHER} will not be running"
        )

    @cached_property
    def _launcher_survives(self) -> bool:
        snapshot = self._state.snapshot
        # Plain manifests need not be everything that the cluster runs.
        return not (snapshot.nodes and snapshot.saw(Pod)) or any(self._survivors(Provides.NODE_POOLS))

    @cached_property
    def _scaler_survives(self) -> bool:
        return any(self._survivors(Provides.NODE_GROUP_SCALING))

    def _survivors(self, job: Provides) -> Iterator[bool]:
        """For each ready pod that does this job: whether it stays, or may run on a node that needs no launch."""
        placement, change = self._placement, self._placement.change
        vacated = change.drained | change.removed | change.loss.nodes
        fixed = ~(placement.on_demand | placement.dead | placement.index.named(vacated))
        for workload in self._state.agents.providing(job):
            for pod in (each for each in workload.pods if each.ready):
                taints = change.taints_on.get(pod.spec.node_name, ())
                stays = pod.spec.node_name not in vacated and evicted_after(pod.spec.tolerations, taints) is None
                yield stays or bool(placement.scheduler.allowed(replacement(placement.snapshot, workload, pod)) & fixed)
