"""A model of the scheduler's filters: where a pod can go, and every reason why it cannot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Literal, NamedTuple

from tolerate.kube.nodes import Namespace, RuntimeClass
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import selector_of
from tolerate.kube.snapshot import NAMESPACE_LABEL, Snapshot
from tolerate.kube.storage import PersistentVolumeClaim
from tolerate.kube.taints import NO_EXECUTE, Taint
from tolerate.scheduler.capacity import Capacity, HostPorts
from tolerate.scheduler.journal import Entry, Reader
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeIndex, NodeSet, positions, union
from tolerate.scheduler.resources import host_ports, thousandths
from tolerate.scheduler.topology import Topology, hard_spread
from tolerate.scheduler.volumes import ClaimUsers, claimed_volumes, nodes_binding, nodes_reaching, unbound_claims

Rule = Literal[
    "node-name", "node-selector", "node-affinity", "taint", "volume", "unbound-claim", "deleted-claim", "not-ready",
    "claim-in-use", "host-port", "pod-affinity", "pod-anti-affinity", "spread", "resource",
    "no-driver", "attached-elsewhere", "no-launch", "pool-limit",
]  # fmt: skip


class FilterFailure(NamedTuple):
    """One reason why a pod cannot go to a node."""

    rule: Rule
    # The taint, requirement, claim, port, topology key or resource.
    what: object

    def __str__(self) -> str:
        return _PHRASES[self.rule].format(self.what)


_PHRASES: dict[Rule, str] = {
    "node-name": "it is pinned to {}",
    "node-selector": "no label {} for its node selector",
    "node-affinity": "its node affinity needs {}",
    "taint": "untolerated taint {}",
    "volume": "the volume of claim {} is out of reach",
    "unbound-claim": "no volume can be found or made there for its claim {}",
    "claim-in-use": "another pod has its ReadWriteOncePod claim {}",
    "deleted-claim": "its claim {} is being deleted",
    "not-ready": "the node is down",
    "host-port": "host port {} is taken",
    "pod-affinity": "no pod there meets its pod affinity by {}",
    "pod-anti-affinity": "pod anti-affinity by {}",
    "spread": "topology spread by {}",
    "resource": "not enough {}",
    "no-driver": "the CSI driver {} does not run there",
    "attached-elsewhere": "the ReadWriteOnce volume of claim {} is attached to another node",
    "no-launch": "{}",
    "pool-limit": "it is full ({})",
}


class Scheduler:
    """Starts with `pods` on their nodes, and follows the pods that are then placed and removed."""

    def __init__(self, snapshot: Snapshot, index: NodeIndex, pods: Iterable[Pod]) -> None:
        self.snapshot, self.index = snapshot, index
        at = index.position
        self._journal: list[Entry] = [(p, at[p.spec.node_name], 1) for p in pods if p.spec.node_name in at]
        self.capacity = Capacity(snapshot, index, self._journal)
        self._ports = HostPorts(self._journal)
        self.topology = Topology(snapshot, index, self._journal)
        self.claim_users = ClaimUsers(snapshot, self._journal)
        self._residents: tuple[Reader, dict[int, list[Pod]]] = Reader(self._journal), defaultdict(list)
        self._suited: dict[int, tuple[Pod, NodeSet]] = {}
        self._next = 0
        self._without_lower: dict[int, tuple[Scheduler, Reader]] = {}

    def remove(self, pods: Iterable[Pod]) -> None:
        at = self.index.position
        self._journal += ((pod, at[pod.spec.node_name], -1) for pod in pods if pod.spec.node_name in at)

    def bind(self, pod: Pod, position: int) -> None:
        self._journal.append((pod, position, 1))
        self._next = position + 1

    def unbind(self, pod: Pod, position: int) -> None:
        self._journal.append((pod, position, -1))

    def residents(self, position: int) -> list[Pod]:
        reader, by_node = self._residents
        for pod, at, sign in reader.news():
            if sign > 0:
                by_node[at].append(pod)
            else:
                del by_node[at][[*map(id, by_node[at])].index(id(pod))]
        return by_node[position]

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is placed or removed inside is put back afterwards."""
        start, turn = len(self._journal), self._next
        yield
        self._next = turn
        self._journal += [(pod, position, -sign) for pod, position, sign in reversed(self._journal[start:])]

    def fits(self, pod: Pod, among: NodeSet = EVERYWHERE) -> bool:
        return self.find(pod, among) is not None

    def find(self, pod: Pod, among: NodeSet = EVERYWHERE, start: int | None = None) -> int | None:
        """A node that it fits. Unless told where to start, nodes take turns, which spreads pods much as scores do."""
        if not (nodes := self.feasible(pod, among)):
            return None
        return self.capacity.first_fit(nodes, self.capacity.asked(pod), self._next if start is None else start)

    def feasible(self, pod: Pod, among: NodeSet = EVERYWHERE) -> NodeSet:
        """By every rule but resources."""
        allowed = among & self.allowed(pod)
        return allowed and allowed & ~union(nodes for _, nodes in self.pod_failures(pod))

    def place(self, pod: Pod, copies: int = 1, among: NodeSet = EVERYWHERE) -> list[int]:
        """Place as many of the copies as fit, and return their nodes' positions."""
        placed: list[int] = []
        while len(placed) < copies and (position := self.find(pod, among)) is not None:
            self.bind(pod, position)
            placed.append(position)
        return placed

    def why_not(self, pod: Pod, more: Iterable[tuple[FilterFailure, NodeSet]] = ()) -> dict[FilterFailure, NodeSet]:
        """For a pod that fits nowhere, the first reason for each node. The later a reason, the nearer its nodes are."""
        found: dict[FilterFailure, NodeSet] = defaultdict(int)
        left = self.index.all & ~self.index.absent
        for failure, nodes in (*self._node_failures(pod), *self.pod_failures(pod), *more):
            if nodes & left:
                found[failure] |= nodes & left
                left &= ~nodes
        if left:
            asked = self.capacity.asked(pod)
            short = {name for at in islice(positions(left), 10) for name in self.capacity.lacking(at, asked)}
            found[FilterFailure("resource", " or ".join(sorted(short)))] = left
        return found

    def fits_by_preempting(self, pod: Pod, among: NodeSet = EVERYWHERE) -> bool:
        """Whether it would fit with every pod of lower priority gone."""
        priority = pod.spec.priority or 0
        if pod.spec.preemption_policy == "Never" or pod.spec.node_name or not among & self.allowed(pod):
            return False
        if priority not in self._without_lower:
            self._without_lower[priority] = Scheduler(self.snapshot, self.index, ()), Reader(self._journal)
        emptier, reader = self._without_lower[priority]
        emptier._journal += (entry for entry in reader.news() if (entry[0].spec.priority or 0) >= priority)
        return emptier.fits(pod, among)

    def unmodelled(self, pod: Pod) -> list[str]:
        """What else could decide this pod's placement."""
        spec, snapshot = pod.spec, self.snapshot
        terms = spec.pod_affinity + spec.pod_anti_affinity
        scopes = [r for term in terms if term.namespace_selector for r in term.namespace_selector.requirements]
        runtime = spec.runtime_class_name
        doubts: dict[str, object] = {
            f"its scheduler is {spec.scheduler_name}": spec.scheduler_name not in ("", "default-scheduler"),
            f"it sets {' and '.join(spec.unknown_fields)}, which the model has never heard of": spec.unknown_fields,
            "it has scheduling gates": spec.scheduling_gates,
            "it claims devices through dynamic resource allocation": spec.resource_claims,
            "its pod affinity selects namespaces, which were not read": (
                not snapshot.saw(Namespace) and any(scope.key != NAMESPACE_LABEL for scope in scopes)
            ),
            f"its runtime class {runtime} was not read": runtime and not snapshot.get(RuntimeClass, runtime),
        }
        unbound = {claim.name: claim.follows_pod for claim in unbound_claims(snapshot, pod)}
        unknown = {name: False for name, volume in claimed_volumes(snapshot, pod) if volume is None} | unbound
        doubts |= {f"the volume of claim {name} is not bound, or was not read": not ok for name, ok in unknown.items()}
        return [doubt for doubt, applies in doubts.items() if applies]

    def allowed(self, pod: Pod) -> NodeSet:
        """The nodes that would suit it if they were empty."""
        index = self.index
        if id(pod) not in self._suited:
            failures = (*self._selector_failures(pod), *self._volume_failures(pod))
            self._suited[id(pod)] = pod, index.all & ~union(nodes for _, nodes in failures)
        # There may be as many taints as nodes, so they are not gone through where that can be helped.
        closed = (
            union(n for _, n in self._taint_failures(pod))
            if pod.spec.node_name
            else index.closed_to(pod.spec.tolerations)
        )
        return self._suited[id(pod)][1] & ~closed & ~index.absent

    def _node_failures(self, pod: Pod) -> Iterator[tuple[FilterFailure, NodeSet]]:
        """The reasons that do not depend on other pods."""
        return chain(self._selector_failures(pod), self._taint_failures(pod), self._volume_failures(pod))

    def _selector_failures(self, pod: Pod) -> Iterator[tuple[FilterFailure, NodeSet]]:
        spec, index = pod.spec, self.index
        if spec.node_name:
            yield FilterFailure("node-name", spec.node_name), ~index.named([spec.node_name])
        for requirement in selector_of(spec.node_selector):
            yield FilterFailure("node-selector", requirement), ~index.meeting(requirement)
        if spec.node_affinity:
            yield FilterFailure("node-affinity", spec.node_affinity), ~index.matching(spec.node_affinity)

    def _taint_failures(self, pod: Pod) -> Iterator[tuple[FilterFailure, NodeSet]]:
        untolerated = self.index.untolerated(pod.spec.tolerations).items()
        return ((FilterFailure("taint", taint), nodes) for taint, nodes in untolerated if _applies(taint, pod))

    def _volume_failures(self, pod: Pod) -> Iterator[tuple[FilterFailure, NodeSet]]:
        snapshot, index = self.snapshot, self.index
        for name, volume in claimed_volumes(snapshot, pod):
            if volume:
                yield FilterFailure("volume", name), ~nodes_reaching(index, volume)
            if (
                found := snapshot.get(PersistentVolumeClaim, name, pod.namespace)
            ) and found.metadata.deletion_timestamp:
                yield FilterFailure("deleted-claim", name), EVERYWHERE
        for claim in unbound_claims(snapshot, pod):
            if claim.follows_pod:
                yield FilterFailure("unbound-claim", claim.name), ~nodes_binding(snapshot, index, claim)

    def pod_failures(self, pod: Pod) -> Iterator[tuple[FilterFailure, NodeSet]]:
        """The reasons that depend on other pods, resources apart."""
        spec, topology, fresh = pod.spec, self.topology, self.index.fresh_domains
        for port, address in host_ports(spec):
            yield FilterFailure("host-port", port), self._ports.taken(port, address) & ~self.index.elastic
        for claim in self.claim_users.in_use(pod):
            yield FilterFailure("claim-in-use", claim), EVERYWHERE
        if spec.node_name:
            return
        if spec.pod_affinity:
            yield FilterFailure("pod-affinity", spec.pod_affinity[0].topology_key), topology.violates_affinity(pod)
        for term in spec.pod_anti_affinity:
            yield (
                FilterFailure("pod-anti-affinity", term.topology_key),
                topology.violates_anti_affinity(pod, term) & ~fresh(term.topology_key),
            )
        for key, nodes in topology.repelling(pod):
            yield FilterFailure("pod-anti-affinity", key), nodes & ~fresh(key)
        for constraint in hard_spread(pod):
            key = constraint.topology_key
            yield FilterFailure("spread", key), topology.skewed(pod, constraint) & ~fresh(key)


def _applies(taint: Taint, pod: Pod) -> bool:
    # A pod that names its node skips the scheduler, and the kubelet minds only NoExecute.
    return taint.effect == NO_EXECUTE or not pod.spec.node_name


class Survey(Scheduler):
    """For a cluster that stands still, so that no pending pod costs a pass over the nodes.

    Room is measured once, so ask about it only outside a trial.
    """

    def __init__(self, snapshot: Snapshot, index: NodeIndex) -> None:
        # A terminating pod keeps its place until it is gone.
        super().__init__(snapshot, index, (pod for pod in snapshot.pods if not pod.finished))
        self._ladder = cache(self.capacity.ladder)
        self._offering: dict[str, NodeSet] = {}

    def failures(self, pod: Pod) -> dict[FilterFailure, NodeSet]:
        """Every reason that applies to any node, with its nodes. The scheduler stops at a node's first."""
        found: dict[FilterFailure, NodeSet] = defaultdict(int)
        for failure, nodes in (*self._node_failures(pod), *self.pod_failures(pod)):
            found[failure] |= nodes & self.index.all
        for resource, amount in self.capacity.asked(pod).items():
            found[FilterFailure("resource", resource)] = self._ladder(resource).short_of(amount)
        return {failure: nodes for failure, nodes in found.items() if nodes}

    def most_free(self, resource: str, nodes: NodeSet) -> float:
        return self._ladder(resource).most_among(nodes)

    def offering(self, resource: str) -> NodeSet:
        """The nodes that have any, free or not."""
        if resource not in self._offering:
            amounts = (thousandths(node.status.allocatable.get(resource, 0)) for node in self.index.nodes)
            self._offering[resource] = union(1 << position for position, amount in enumerate(amounts) if amount)
        return self._offering[resource]
