"""The nodes that pools launch for the pods that have no other place. Mirrors Karpenter's provisioning scheduler."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tolerate.kube.nodes import HOSTNAME, ZONE
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import Requirement
from tolerate.kube.wording import some
from tolerate.platforms.ec2 import DEVICES
from tolerate.platforms.karpenter import ignored_because
from tolerate.platforms.offerings import Offering
from tolerate.platforms.pools import Pool
from tolerate.scheduler.nodeindex import NodeSet, first_of, positions
from tolerate.scheduler.resources import ONE, Amounts, add, host_ports
from tolerate.scheduler.scheduler import FilterFailure
from tolerate.scheduler.topology import hard_spread, spread_peers
from tolerate.simulate.choices import Choices
from tolerate.simulate.offer import Offer
from tolerate.simulate.setup import Setup

# Older nodes than these are taken to be full, or a large migration would cost pods times nodes.
_OPEN_NODES = 100


@dataclass(eq=False)
class NodeClaim:
    offer: Offer
    # The types that it could still be. It will be the cheapest.
    types: NodeSet
    asked: Amounts = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)
    # What they ask of the labels whose values the pool leaves open.
    wanted: set[Requirement] = field(default_factory=set)

    @property
    def offering(self) -> Offering:
        return self.offer.node.offering(first_of(self.types))


class Launcher:
    """With `unlimited` it ignores limits and sizes, to show what the pods need."""

    def __init__(self, setup: Setup, choices: Choices, *, unlimited: bool = False) -> None:
        self._setup, self._offers, self._choices, self._unlimited = setup, setup.offers, choices, unlimited
        self.claims: list[NodeClaim] = []
        # The pools that had no node for a pod that suits them; and those of them that had reached a limit.
        self.asked: set[str] = set()
        self.at_limit: set[str] = set()
        # Those at whose limit a pod had to wait, if only for a time.
        self.was_full: set[str] = set()
        self._left: dict[str, Amounts] = {}
        self._gone = self._lost = frozenset[str]()
        self._in_zone: Counter[tuple[str, str]] = Counter()
        self._refused: dict[int, set[NodeClaim]] = defaultdict(set)
        self._sealed, self._is_planning = 0, False

    def take(self, pod: Pod, among: NodeSet) -> NodeClaim | None:
        """The node that gets the pod: one that is coming already, or else one more."""
        feasible = self._setup.scheduler.feasible(pod, among)
        offers = [self._offers.at[position] for position in positions(feasible)]
        # A node group's nodes are all there from the start, so the scheduler need not fill one before the next.
        spreads = offers and not offers[0].pool.on_demand and self._choices.varies()
        claim = (spreads and self._open(pod, offers)) or self._join(pod, feasible) or self._open(pod, offers)
        if claim and self._choices.varies():
            self.seal()
        return claim or None

    def seal(self) -> None:
        """The nodes have been launched, so their types are settled."""
        if not self._is_planning:
            for claim in self.claims[self._sealed :]:
                claim.types &= -claim.types
            self._sealed = len(self.claims)

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Karpenter sizes what replaces a node for all of its pods together, however slowly they then move."""
        self._is_planning = True
        yield
        self._is_planning = False
        self.seal()

    def release(self, nodes: frozenset[str]) -> None:
        """These have gone, and count against no limit."""
        self._gone, self._left = self._gone | nodes, {}

    def lose(self, nodes: frozenset[str]) -> None:
        """Whatever launches nodes may be lost with these."""
        self._lost, self._left = self._lost | nodes, {}

    def failures(self, pod: Pod) -> Iterator[tuple[FilterFailure, NodeSet]]:
        for position in positions(self._setup.scheduler.feasible(pod, self._setup.index.elastic)):
            offer = self._offers.at[position]
            if isinstance(found := self._types_for(pod, offer), FilterFailure):
                self.asked.add(offer.pool.ref)
                self.at_limit |= {offer.pool.ref} if found.rule == "pool-limit" else set()
                yield found, 1 << position

    def _join(self, pod: Pod, feasible: NodeSet) -> NodeClaim | None:
        refused, asked = self._refused[id(pod)], self._setup.scheduler.capacity.asked(pod)
        for claim in self._choices.shuffled(self.claims[-_OPEN_NODES:]):
            offer = claim.offer
            if claim in refused or not feasible >> offer.position & 1:
                continue
            total = {name: claim.asked.get(name, 0) + amount for name, amount in asked.items()}
            types = claim.types & offer.holding(total)
            if types and offer.pool.on_demand:
                left = self._left_of(offer.pool)
                types &= offer.suiting(pod.spec)
                types &= offer.within({name: left[name] + claim.offering.capacity.get(name, 0) for name in left})
            elif types != claim.types or types & ~offer.suiting(pod.spec):
                types = 0
            if types and not offer.too_few_values(types) and self._may_share(pod, claim):
                self._charge(claim, 1)
                return self._put(pod, claim, types)
            refused.add(claim)
        return None

    def _open(self, pod: Pod, offers: list[Offer]) -> NodeClaim | None:
        """From the pool of the highest weight, then of the last name; in the zone where it has the fewest."""
        ranked = sorted(self._choices.shuffled(offers), key=lambda offer: self._in_zone[_zone(offer)])
        full = set[str]()
        for offer in sorted(ranked, key=lambda offer: (offer.pool.weight, offer.pool.name), reverse=True):
            if not isinstance(types := self._types_for(pod, offer), FilterFailure):
                self.claims.append(claim := NodeClaim(offer, types))
                self._in_zone[_zone(offer)] += 1
                return self._put(pod, claim, types)
            full |= {offer.pool.ref} if types.rule == "pool-limit" else set()
        self.was_full |= full
        return None

    def _put(self, pod: Pod, claim: NodeClaim, types: NodeSet) -> NodeClaim:
        claim.types = types
        claim.pods.append(pod)
        claim.wanted |= claim.offer.open_requirements(pod.spec)
        add(claim.asked, self._setup.scheduler.capacity.asked(pod))
        self._charge(claim, -1)
        return claim

    def _charge(self, claim: NodeClaim, sign: int) -> None:
        if left := self._left.get(claim.offer.pool.ref):
            add(left, {name: claim.offering.capacity.get(name, 0) for name in left}, sign)

    def _left_of(self, pool: Pool) -> Amounts:
        if pool.ref not in self._left:
            self._left[pool.ref] = {} if self._unlimited else self._offers.left(pool, self._gone, self._lost)
            for claim in (each for each in self.claims if each.offer.pool is pool):
                self._charge(claim, -1)
        return self._left[pool.ref]

    def _types_for(self, pod: Pod, offer: Offer) -> NodeSet | FilterFailure:
        """Those that a new node for this pod could be."""
        pool, asked = offer.pool, self._setup.scheduler.capacity.asked(pod)
        if fault := self._offers.fault(pool, self._lost) or (pool.on_demand and ignored_because(pod.spec)):
            return FilterFailure("no-launch", fault)
        if failure := self._beside(pod, offer, []):
            return failure
        # Only Karpenter picks a type for the pod. A node group may launch any of its own.
        suiting = offer.suiting(pod.spec)
        possible = suiting if pool.on_demand else offer.node.types.all if not pool.is_node_pool else 1
        if not suiting or possible & ~suiting:
            return FilterFailure("no-launch", "no instance type that it is sure to launch has all the labels asked for")
        types = possible & offer.holding(asked)
        if not types or (types != possible and not pool.on_demand):
            enough = (name for name, amount in asked.items() if possible & ~offer.short_of(name, amount))
            short = set(asked).difference(enough) or {n for n in asked if possible & offer.short_of(n, asked[n])}
            if devices := [name for name in DEVICES.values() if name in short and offer.lacks_plugin(name)]:
                return FilterFailure("no-launch", f"no device plugin for {some(devices)} would run there")
            return FilterFailure("resource", some(sorted(short)) or "room for its DaemonSets")
        if key := offer.too_few_values(types):
            return FilterFailure("no-launch", f"too few values of {key} suit the pod for the pool's minValues")
        types &= offer.within(self._left_of(pool)) & offer.within(self._left_of_totals(pool))
        if not types or offer.too_few_values(types) or self._zone_is_full(offer):
            return FilterFailure("pool-limit", self._offers.spell_limits(pool))
        scaling = self._offers.scaling(pool, self._lost)
        if scaling and (pod.spec.priority or 0) < scaling.cutoff and pool.size and not self._awaited(pool):
            return FilterFailure("no-launch", f"the autoscaler adds no node for a priority below {scaling.cutoff}")
        return types

    def _awaited(self, pool: Pool) -> int:
        """The nodes of its desired size that have no pod yet. They come whatever the autoscaler does."""
        if not (pool.size and (most := self._offers.size(pool, self._lost))):
            return 0
        left = self._left_of(pool).get("nodes", most.nodes * ONE) // ONE
        return max(left - (most.nodes - pool.size.nodes), 0)

    def _left_of_totals(self, pool: Pool) -> Amounts:
        """All pools draw on the autoscaler's limits."""
        left = self._offers.left_of_totals(pool, self._lost)
        if not left or self._unlimited or self._awaited(pool):
            return {}
        offers = {each.pool.ref: each for each in self._offers.at.values()}.values()
        coming = [(each.node.offering(0), self._awaited(each.pool)) for each in offers]
        for offering, number in coming + [(claim.offering, 1) for claim in self.claims]:
            add(left, {name: offering.capacity.get(name, 0) for name in left}, -number)
        return left

    def _zone_is_full(self, offer: Offer) -> bool:
        """A node group balances its nodes across its zones."""
        pool = offer.pool
        if pool.is_node_pool or "nodes" not in (left := self._left_of(pool)):
            return False
        zones = {_zone(each) for each in self._offers.at.values() if each.pool is pool}
        nodes = left["nodes"] // ONE + sum(self._in_zone[zone] for zone in zones)
        # Which zones get the odd ones is chance.
        gets_one = self._choices.among_first(_zone(offer), sorted(zones), nodes % len(zones))
        return self._in_zone[_zone(offer)] >= nodes // len(zones) + gets_one

    def _may_share(self, pod: Pod, claim: NodeClaim) -> bool:
        offer, wanted = claim.offer, claim.offer.open_requirements(pod.spec)
        agreed = wanted <= claim.wanted or self._setup.index.labelled((*wanted, *claim.wanted)) >> offer.position & 1
        ignored = offer.pool.on_demand and ignored_because(pod.spec)
        return bool(agreed) and not ignored and not self._beside(pod, offer, claim.pods)

    def _beside(self, pod: Pod, offer: Offer, pods: list[Pod]) -> FilterFailure | None:
        """The scheduler's model has judged all the rules but those within one node, which has these pods."""
        topology, others = self._setup.scheduler.topology, [*offer.daemon_pods.values(), *pods]

        def repels(one: Pod, other: Pod) -> bool:
            terms = (term for term in one.spec.pod_anti_affinity if term.topology_key == HOSTNAME)
            return any(topology.peers(one, term).include(other) for term in terms)

        ports = dict(host_ports(pod.spec))
        if taken := next(
            (port for other in others if ports for port, _ in host_ports(other.spec) if port in ports), None
        ):
            return FilterFailure("host-port", taken)
        if any(repels(pod, other) or repels(other, pod) for other in others):
            return FilterFailure("pod-anti-affinity", HOSTNAME)
        wanted = [topology.peers(pod, term) for term in pod.spec.pod_affinity if term.topology_key == HOSTNAME]
        if wanted and not (topology.is_first(pod) or any(all(each.include(o) for each in wanted) for o in others)):
            return FilterFailure("pod-affinity", HOSTNAME)
        spreads = (each for each in hard_spread(pod) if each.topology_key == HOSTNAME)
        if any(sum(map(spread_peers(pod, each).include, pods)) >= each.max_skew for each in spreads):
            return FilterFailure("spread", HOSTNAME)
        return None


def _zone(offer: Offer) -> tuple[str, str]:
    return offer.pool.ref, offer.node.labels.get(ZONE, "")
