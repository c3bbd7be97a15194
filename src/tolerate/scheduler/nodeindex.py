"""Sets of nodes as the bits of one integer, so that a rule is judged for all nodes at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import attrgetter, or_
from typing import Any

from tolerate.kube.nodes import HOSTNAME, ElasticNode, Node
from tolerate.kube.pods import PodSpec
from tolerate.kube.selectors import NodeSelector, Requirement, Selector, selector_of
from tolerate.kube.taints import NO_EXECUTE, NO_SCHEDULE, Taint, Tolerations
from tolerate.scheduler.matching import accepts, first_match

NodeSet = int
EVERYWHERE: NodeSet = ~0


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def positions(nodes: NodeSet) -> Iterator[int]:
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def first_of(nodes: NodeSet) -> int:
    return (nodes & -nodes).bit_length() - 1


def partition(nodes: NodeSet, cuts: Iterable[NodeSet]) -> list[NodeSet]:
    """`nodes` in parts, each wholly inside or wholly outside every cut."""
    parts = [nodes] if nodes else []
    for cut in {cut & nodes for cut in cuts} - {0, nodes}:
        parts = [piece for part in parts for piece in (part & cut, part & ~cut) if piece]
    return sorted(parts, key=lambda part: part & -part)


class NodeIndex:
    def __init__(self, nodes: Iterable[Node], order: Callable[[Node], Any] = attrgetter("name")) -> None:
        self.nodes = sorted(nodes, key=order)
        self.position = {node.name: position for position, node in enumerate(self.nodes)}
        self.all: NodeSet = (1 << len(self.nodes)) - 1
        self.taints: dict[Taint, NodeSet] = defaultdict(int)
        for position, node in enumerate(self.nodes):
            for taint in node.scheduling_taints:
                self.taints[taint] |= 1 << position
        self.taints = dict(self.taints)
        # Those that stand for a pool, which launches a fresh node for any pod that needs one.
        self._pool_nodes = {at: node for at, node in enumerate(self.nodes) if isinstance(node, ElasticNode)}
        self.elastic = union(1 << position for position in self._pool_nodes)
        # Those that a change has yet to add, or has taken away.
        self.absent: NodeSet = 0
        self._domains: dict[str, dict[str, NodeSet]] = {}
        self._closed: dict[Tolerations, NodeSet] = {}
        self._meeting: dict[Requirement, NodeSet] = {}
        self._untolerated: dict[Tolerations, dict[Taint, NodeSet]] = {}

    def mark(self, taint: Taint, nodes: NodeSet) -> None:
        """More nodes get the taint. Call it inside a `trial`."""
        self._set_taints(self.taints | {taint: self.taints.get(taint, 0) | nodes})

    @contextmanager
    def trial(self) -> Iterator[None]:
        """The taints and the absent nodes are put back afterwards."""
        taints, absent = self.taints, self.absent
        yield
        self.absent = absent
        if self.taints is not taints:
            self._set_taints(taints)

    def _set_taints(self, taints: dict[Taint, NodeSet]) -> None:
        self.taints, self._closed, self._untolerated = taints, {}, {}

    def named(self, names: Iterable[str]) -> NodeSet:
        return union(1 << self.position[name] for name in names if name in self.position)

    def members(self, nodes: NodeSet) -> list[Node]:
        return [self.nodes[position] for position in positions(nodes)]

    def names(self, nodes: NodeSet) -> list[str]:
        return [node.name for node in self.members(nodes)]

    def places(self, nodes: NodeSet) -> list[str]:
        """Like `names`, with each pool named once."""
        return list(dict.fromkeys(n.pool_ref if isinstance(n, ElasticNode) else n.name for n in self.members(nodes)))

    def of_pool(self, ref: str) -> NodeSet:
        return union(1 << at for at, node in self._pool_nodes.items() if node.pool_ref == ref)

    def domains(self, key: str) -> dict[str, NodeSet]:
        """The nodes with each value of a label."""
        if key not in self._domains:
            found: dict[str, NodeSet] = defaultdict(int)
            for position, node in enumerate(self.nodes):
                if key in node.labels:
                    found[node.labels[key]] |= 1 << position
            self._domains[key] = dict(found)
        return self._domains[key]

    def meeting(self, requirement: Requirement) -> NodeSet:
        if requirement not in self._meeting:
            domains = self.domains(requirement.key)
            # Only the values that a list names can differ from an absent label, which spares a pass over all.
            values = requirement.values if requirement.operator in ("In", "NotIn") else domains
            absent = accepts(requirement, None)
            differing = union(domains.get(value, 0) for value in values if accepts(requirement, value) != absent)
            nodes = self.all & ~differing if absent else differing
            self._meeting[requirement] = nodes & ~self.elastic | self._pools_meeting((requirement,))
        return self._meeting[requirement]

    def labelled(self, selector: Selector) -> NodeSet:
        nodes = self.all
        for requirement in selector:
            nodes &= self.meeting(requirement)
            # A pool may offer a value for each of two requirements, and none for both.
            if nodes & self.elastic and len(together := tuple(r for r in selector if r.key == requirement.key)) > 1:
                nodes &= ~self.elastic | self._pools_meeting(together)
        return nodes

    def fresh_domains(self, key: str) -> NodeSet:
        """The pool nodes that stand for any number of this label's domains, so that no other pod is in the way."""
        if key == HOSTNAME or not self.elastic:
            return self.elastic
        return self.elastic & self.meeting(Requirement(key, "Exists")) & ~union(self.domains(key).values())

    def _pools_meeting(self, requirements: Selector) -> NodeSet:
        return union(1 << at for at, node in self._pool_nodes.items() if node.could_meet(requirements))

    def matching(self, selector: NodeSelector | None) -> NodeSet:
        """Mirrors `nodeaffinity.NodeSelector.Match`: any term will do, and an empty one matches nothing."""
        if selector is None:
            return self.all
        found = 0
        for term in selector.node_selector_terms:
            nodes = self.labelled(term.match_expressions) if term.match_expressions or term.match_fields else 0
            for name in term.match_fields:
                nodes &= self.named(name.values) if name.operator == "In" else ~self.named(name.values)
            found |= nodes
        return found

    def selected(self, spec: PodSpec) -> NodeSet:
        """The nodes that a pod asks for, by name, node selector and required node affinity."""
        nodes = self.named([spec.node_name]) if spec.node_name else self.all
        return nodes & self.labelled(selector_of(spec.node_selector)) & self.matching(spec.node_affinity)

    def untolerated(self, tolerations: Tolerations) -> dict[Taint, NodeSet]:
        """The taints that keep a new pod off, and their nodes. Mirrors `FindMatchingUntoleratedTaint`."""
        if tolerations not in self._untolerated:
            self._untolerated[tolerations] = {
                taint: nodes
                for taint, nodes in self.taints.items()
                if taint.effect in (NO_SCHEDULE, NO_EXECUTE) and first_match(tolerations, taint) is None
            }
        return self._untolerated[tolerations]

    def closed_to(self, tolerations: Tolerations) -> NodeSet:
        if tolerations not in self._closed:
            self._closed[tolerations] = union(self.untolerated(tolerations).values())
        return self._closed[tolerations]

    def open_to(self, spec: PodSpec) -> NodeSet:
        """Selected, and behind no taint. For a DaemonSet this mirrors `NodeShouldRunDaemonPod`."""
        return self.selected(spec) & ~self.closed_to(spec.tolerations)
