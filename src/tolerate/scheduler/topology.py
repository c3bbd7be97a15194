"""Where pods are, by topology domain. Mirrors the InterPodAffinity and PodTopologySpread plugins."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tolerate.kube.pods import Pod, PodAffinityTerm, SpreadConstraint
from tolerate.kube.selectors import Requirement, Selector
from tolerate.kube.snapshot import Snapshot
from tolerate.scheduler.journal import Entry, Reader
from tolerate.scheduler.matching import selects
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union

_NO_POD: Selector = (Requirement("", "In"),)


class Peers(NamedTuple):
    """The pods that a term is about."""

    namespaces: frozenset[str]
    selector: Selector
    # Affinity counts a pod until it is gone, and a spread constraint does not.
    terminating: bool = True

    def include(self, pod: Pod) -> bool:
        return pod.namespace in self.namespaces and selects(self.selector, pod.labels)


class Tally:
    """A count for each domain of one label, kept as the nodes at each count."""

    def __init__(self, index: NodeIndex, key: str, eligible: NodeSet) -> None:
        self._index, self._key = index, key
        self.eligible = eligible & index.meeting(Requirement(key, "Exists"))
        self.levels: dict[int, NodeSet] = {0: self.eligible} if self.eligible else {}
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, position: int, number: int) -> None:
        value = self._index.nodes[position].labels.get(self._key)
        if number and value is not None and self.eligible >> position & 1:
            domain = self._index.domains(self._key)[value] & self.eligible
            old = self._counts[value]
            new = self._counts[value] = old + number
            if rest := self.levels.pop(old) ^ domain:
                self.levels[old] = rest
            self.levels[new] = self.levels.get(new, 0) | domain

    @property
    def occupied(self) -> NodeSet:
        return self.eligible ^ self.levels.get(0, 0)


class _Places(NamedTuple):
    """Where some peers are: how many on each node, and each change to that."""

    label: str
    readers: list[Reader]
    on_node: dict[int, int]
    moves: list[tuple[int, int]]


class Topology:
    def __init__(self, snapshot: Snapshot, index: NodeIndex, journal: list[Entry]) -> None:
        self._snapshot, self._index, self._journal = snapshot, index, journal
        # The journal split by one label's value and by namespace, so that a tally reads only likely pods.
        self._splits: dict[str, tuple[Reader, dict[tuple[str, str], list[Entry]]]] = {}
        self._tallies: dict[tuple[Peers, str, NodeSet], tuple[Tally, int]] = {}
        self._places: dict[Peers, _Places] = {}
        # The anti-affinity terms of placed pods, filed under a label that a pod must have to be repelled.
        self._repellers: dict[tuple[str, str], dict[tuple[Peers, str], Tally]] = defaultdict(dict)
        self._repeller_news = Reader(journal)
        self._scopes: dict[Selector, frozenset[str]] = {}

    def peers(self, pod: Pod, term: PodAffinityTerm) -> Peers:
        namespaces = frozenset(term.namespaces)
        if term.namespace_selector is not None:
            namespaces |= self._scope(term.namespace_selector.requirements)
        elif not namespaces:
            namespaces = frozenset([pod.namespace])
        if term.label_selector is None:
            return Peers(namespaces, _NO_POD)
        own = _own(pod, term.match_label_keys, "In") + _own(pod, term.mismatch_label_keys, "NotIn")
        return Peers(namespaces, term.label_selector.requirements + own)

    def violates_affinity(self, pod: Pod) -> NodeSet:
        """The nodes that fail required pod affinity, for which only pods that match every term count."""
        first, tallies = self.is_first(pod), self._attracting(pod)[1]
        return self._index.all & union(~(tally.eligible if first else tally.occupied) for tally in tallies)

    def is_first(self, pod: Pod) -> bool:
        """The first pod of a group that wants only itself may go anywhere."""
        peers, tallies = self._attracting(pod)
        return peers.include(pod) and not any(tally.occupied for tally in tallies)

    def _attracting(self, pod: Pod) -> tuple[Peers, list[Tally]]:
        wanted = [self.peers(pod, term) for term in pod.spec.pod_affinity]
        peers = Peers(
            frozenset.intersection(*(each.namespaces for each in wanted)),
            tuple(requirement for each in wanted for requirement in each.selector),
        )
        return peers, [self._tally(peers, term.topology_key, self._index.all) for term in pod.spec.pod_affinity]

    def violates_anti_affinity(self, pod: Pod, term: PodAffinityTerm) -> NodeSet:
        """The nodes that fail one of the pod's own anti-affinity terms."""
        return self._tally(self.peers(pod, term), term.topology_key, self._index.all).occupied

    def repelling(self, pod: Pod) -> Iterator[tuple[str, NodeSet]]:
        """Each topology key, and its nodes, where another pod's anti-affinity keeps this pod out."""
        for other, position, sign in self._repeller_news.news():
            for term in other.spec.pod_anti_affinity:
                self._repeller(self.peers(other, term), term.topology_key).add(position, sign)
        for label in (("", ""), *pod.labels.items()):
            for (peers, key), tally in self._repellers.get(label, {}).items():
                if peers.include(pod):
                    yield key, tally.occupied

    def levels(self, pod: Pod, constraint: SpreadConstraint) -> dict[int, NodeSet]:
        """The nodes by how many of its peers their domain has. By default, tainted nodes still count as domains."""
        index, spec = self._index, pod.spec
        eligible = index.labelled(tuple(Requirement(c.topology_key, "Exists") for c in hard_spread(pod)))
        eligible &= ~index.absent & ~index.fresh_domains(constraint.topology_key)
        if constraint.node_affinity_policy != "Ignore":
            eligible &= index.selected(spec)
        if constraint.node_taints_policy == "Honor":
            eligible &= ~index.closed_to(spec.tolerations)
        return self._tally(spread_peers(pod, constraint), constraint.topology_key, eligible).levels

    def skewed(self, pod: Pod, constraint: SpreadConstraint) -> NodeSet:
        """The nodes that fail a hard spread constraint."""
        index, levels, peers = self._index, self.levels(pod, constraint), spread_peers(pod, constraint)
        least = min(levels, default=0)
        if constraint.min_domains > 1:
            domains = index.domains(constraint.topology_key).values()
            eligible = union(levels.values())
            if sum(1 for nodes in domains if nodes & eligible) < constraint.min_domains:
                least = 0
        most = least + constraint.max_skew - peers.include(pod)
        unlabelled = index.all & ~index.meeting(Requirement(constraint.topology_key, "Exists"))
        return unlabelled | union(nodes for count, nodes in levels.items() if count > most)

    def _scope(self, selector: Selector) -> frozenset[str]:
        if selector not in self._scopes:
            known = self._snapshot.namespaces.items()
            self._scopes[selector] = frozenset(name for name, labels in known if selects(selector, labels))
        return self._scopes[selector]

    def _repeller(self, peers: Peers, key: str) -> Tally:
        needed = [(r.key, r.values[0]) for r in peers.selector if r.operator == "In" and len(r.values) == 1]
        filed = self._repellers[needed[-1] if needed else ("", "")]
        if (peers, key) not in filed:
            filed[peers, key] = Tally(self._index, key, self._index.all)
        return filed[peers, key]

    def _tally(self, peers: Peers, key: str, eligible: NodeSet) -> Tally:
        """A roll asks for a new one at each wave, so it starts from where the peers are and not from their history."""
        if peers not in self._places:
            options = [(r.key, r.values) for r in peers.selector if r.operator == "In"] or [("", ("",))]
            label, feeds = min(
                ((label, self._feeds(label, values, peers.namespaces)) for label, values in options),
                key=lambda option: sum(map(len, option[1])),
            )
            self._places[peers] = _Places(label, [*map(Reader, feeds)], defaultdict(int), [])
        label, readers, counts, moves = self._places[peers]
        self._split(label)
        for reader in readers:
            for pod, position, sign in reader.news():
                if selects(peers.selector, pod.labels) and (peers.terminating or pod.active):
                    counts[position] += sign
                    moves.append((position, sign))
        tally, seen = self._tallies.get((peers, key, eligible), (None, 0))
        is_stale = tally is None or len(moves) - seen > len(counts)
        tally = Tally(self._index, key, eligible) if tally is None or is_stale else tally
        for position, number in counts.items() if is_stale else moves[seen:]:
            tally.add(position, number)
        self._tallies[peers, key, eligible] = tally, len(moves)
        return tally

    def _feeds(self, label: str, values: tuple[str, ...], namespaces: frozenset[str]) -> list[list[Entry]]:
        split = self._split(label)
        return [split[value, namespace] for value in set(values) for namespace in namespaces]

    def _split(self, label: str) -> dict[tuple[str, str], list[Entry]]:
        if label not in self._splits:
            self._splits[label] = Reader(self._journal), defaultdict(list)
        reader, split = self._splits[label]
        for entry in reader.news():
            split[entry[0].metadata.labels.get(label, ""), entry[0].namespace].append(entry)
        return split


def hard_spread(pod: Pod) -> list[SpreadConstraint]:
    return [c for c in pod.spec.topology_spread_constraints if c.when_unsatisfiable == "DoNotSchedule"]


def spread_peers(pod: Pod, constraint: SpreadConstraint) -> Peers:
    stated = constraint.label_selector
    selector = (stated.requirements + _own(pod, constraint.match_label_keys, "In")) if stated else ()
    return Peers(frozenset([pod.namespace]), selector or _NO_POD, terminating=False)


def _own(pod: Pod, keys: tuple[str, ...], operator: str) -> Selector:
    return tuple(Requirement(key, operator, (pod.labels[key],)) for key in keys if key in pod.labels)
