"""What a pool's instance types have for pods once its DaemonSets run, and which of them suit a pod."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from tolerate.kube.controllers import DaemonSet
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.selectors import NodeSelector, NodeSelectorTerm, Requirement, selector_of
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import DISCOVERED_LABELS
from tolerate.platforms.ec2 import DEVICES
from tolerate.platforms.offerings import TYPE_KEYS
from tolerate.platforms.pool_nodes import PoolNode
from tolerate.platforms.roles import DEVICE_PLUGIN
from tolerate.scheduler.admission import daemon_spec, new_pod, replacement
from tolerate.scheduler.capacity import Ladder, is_volume_slot
from tolerate.scheduler.nodeindex import NodeSet, positions, union
from tolerate.scheduler.resources import ONE, Amounts, add, requests
from tolerate.simulate.placement import Placement

# The fewest that a current instance type attaches.
_MOST_VOLUMES = 25 * ONE
_FOR_ANY_POD = ("cpu", "memory", "pods")


class Offer:
    """For a pool in one zone and of one architecture. A set of its types is a set of positions in `node.types`."""

    def __init__(self, placement: Placement, position: int) -> None:
        node = placement.index.nodes[position]
        assert isinstance(node, PoolNode)
        self._placement, self.position, self.node, self.pool = placement, position, node, node.pool
        self._ladders: dict[tuple[str, str], Ladder] = {}

    def suiting(self, spec: PodSpec) -> NodeSet:
        by_terms = (self.node.types_meeting(each.match_expressions) for each in self._terms_met(spec))
        return self.node.types_meeting(selector_of(spec.node_selector)) & union(by_terms)

    def open_requirements(self, spec: PodSpec) -> set[Requirement]:
        """What a pod asks of the labels that differ among its nodes, and that no type decides."""
        term = next(self._terms_met(spec), NodeSelectorTerm())
        wanted = (*selector_of(spec.node_selector), *term.match_expressions)
        keys = ((each, self.pool.usual_key(each.key)) for each in wanted)
        return {each for each, key in keys if key not in self.node.labels and key not in TYPE_KEYS}

    def _terms_met(self, spec: PodSpec) -> Iterator[NodeSelectorTerm]:
        index = self._placement.index
        terms = (each for each in spec.node_terms if index.matching(NodeSelector((each,))) >> self.position & 1)
        return terms if spec.node_terms else iter([NodeSelectorTerm()])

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
        short = union(self.short_of(name, amount) for name, amount in asked.items())
        # Karpenter launches no type that is too small for its DaemonSets.
        return self.node.types.all & ~short & ~(self.overfull if self.pool.on_demand else 0)

    @cached_property
    def overfull(self) -> NodeSet:
        """The types that cannot hold all of their DaemonSets."""
        return union(1 << at for at, room in enumerate(self.rooms) if any(room[name] < 0 for name in _FOR_ANY_POD))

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
    def daemon_pods(self) -> dict[Workload, Pod]:
        placement, found = self._placement, {}
        for daemon_set in placement.before.daemon_sets:
            if placement.served_by(daemon_set) >> self.position & 1:
                pods = (replacement(placement.snapshot, daemon_set, pod) for pod in daemon_set.pods)
                found[daemon_set] = next(pods, None) or new_pod(placement.snapshot, daemon_set)
        return found

    @cached_property
    def rooms(self) -> list[Amounts]:
        """For each type, less its DaemonSets, and less the devices whose plugin is not among those."""
        rooms = [dict(self.node.offering(position).room) for position in positions(self.node.types.all)]
        for daemon_set, pod in self.daemon_pods.items():
            asked = requests(pod.spec)
            for position in positions(self.suiting(daemon_spec(daemon_set))):
                add(rooms[position], asked, -1)
        for device in filter(self.lacks_plugin, DEVICES.values()):
            for room in rooms:
                room.pop(device, None)
        return rooms

    def lacks_plugin(self, device: str) -> bool:
        state = self._placement.before
        plugins = state.agents.with_role(DEVICE_PLUGIN)
        serving = state.agents.serving(plugins, device)
        needs_one = serving or (self.pool.node_class.needs_device_plugin and state.snapshot.saw(DaemonSet))
        if self.pool.auto_mode or not needs_one:
            return False
        # One that the catalogue lacks could serve any device, and an agent may give the node a label later.
        could_serve = serving or [each for each in plugins if not state.components.get(each.ref)]
        return not any(each in self.daemon_pods or _awaits_label(each) for each in could_serve)


def _awaits_label(daemon_set: Workload) -> bool:
    return any(each.key.startswith(DISCOVERED_LABELS) for each in daemon_spec(daemon_set).node_requirements)
