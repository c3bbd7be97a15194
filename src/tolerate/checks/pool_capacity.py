"""How many nodes each pool has to launch, and how many it may."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tolerate.checks.registry import On, check
from tolerate.cluster.state import per_state
from tolerate.kube.nodes import ZONE
from tolerate.kube.wording import count, some
from tolerate.platforms.node_classes import fault_of
from tolerate.platforms.pools import Pool
from tolerate.results.findings import Finding, Remedy
from tolerate.results.impacts import PoolResult
from tolerate.scheduler.nodeindex import first_of
from tolerate.scheduler.resources import ONE, requests
from tolerate.simulate.launcher import NodeClaim
from tolerate.simulate.simulation import Simulation


@per_state
def _claims(after: Simulation) -> dict[str, list[NodeClaim]]:
    claims = defaultdict(list)
    for claim in after.forecast.unlimited.launcher.claims if after.change.pools else ():
        claims[claim.offer.pool.ref].append(claim)
    return claims


@per_state
def pool_results(after: Simulation) -> dict[str, PoolResult]:
    claims = _claims(after)
    pools = (pool for pool in after.change.pools if claims[pool.ref] or not pool.standby)
    return {pool.ref: _result(after, pool, claims[pool.ref]) for pool in pools}


def _result(after: Simulation, pool: Pool, claims: list[NodeClaim]) -> PoolResult:
    """A limit on capacity allows as many nodes as it has room for, of the size that is needed."""
    offers, allowed = after.forecast.setup.offers, []
    for resource, left in offers.left(pool, after.change.removed).items():
        if resource == "nodes":
            allowed.append(max(left, 0) // ONE)
        elif needed := sum(claim.offering.capacity.get(resource, 0) for claim in claims):
            allowed.append(max(left, 0) * len(claims) // needed)
    types = Counter(claim.offering.name or "unknown" for claim in claims)
    zones = Counter(claim.offer.node.labels.get(ZONE, "unknown") for claim in claims)
    most = 0 if offers.fault(pool) else min(allowed, default=None)
    return PoolResult(pool.ref, len(claims), most, dict(types.most_common()), dict(sorted(zones.items())))


@check("pool-too-small", "pool-launches-nodes", "pool-launches-nothing", on=On.ANY_CHANGE, rank=9)
def pool_sizes(after: Simulation) -> Iterator[Finding]:
    offers, launcher = after.forecast.setup.offers, after.forecast.outlook.run.launcher
    for pool in after.change.pools:
        result = pool_results(after).get(pool.ref)
        needs = f"It needs {_spell_nodes(result)}" if result and result.nodes_needed else "It is needed"
        if pool.on_demand and (claims := _claims(after)[pool.ref]) and claims[0].offering.is_known:
            needs += f", or others with {sum(claim.offering.capacity.get('cpu', 0) for claim in claims) // ONE:,} CPUs"
        # Karpenter launches a node's replacement first, and leaves a node that it can launch none for.
        replaced = filter(None, map(after.before.node, after.change.unlike | after.change.drifted))
        if pool.ref in launcher.at_limit or (pool.ref in launcher.was_full and any(map(pool.has, replaced))):
            grows = pool.max_size and (size := offers.size(pool)) and size.nodes < pool.max_size.nodes
            advice = " A node group grows to its maximum only through an autoscaler." if grows else ""
            yield Finding(
                code="pool-too-small",
                severity="error" if after.change.moves_nodes else "warning",
                subject=pool.ref,
                message=f"{needs}; {offers.spell_limits(pool)}{_has_already(after, pool)}.",
                remedy=Remedy("change-pool", pool.ref, f"Raise that first, or give the pods another pool.{advice}"),
            )
        elif (fault := fault_of(pool, after.before.snapshot)) and (pool.ref in launcher.asked or not pool.standby):
            yield Finding(
                code="pool-launches-nothing",
                severity="error" if pool.ref in launcher.asked and after.change.moves_nodes else "warning",
                subject=pool.ref,
                message=f"It {fault}, so it launches no node.",
                remedy=Remedy("change-pool", pool.ref, "Read its conditions, and those of its node class."),
            )
        elif result and result.nodes_needed:
            limit = f"; {limits}" if (limits := offers.spell_limits(pool)) else ""
            remedy = Remedy("none", pool.ref, "The cloud must have that capacity, and the subnets the addresses.")
            message = f"{needs}{limit}."
            yield Finding(code="pool-launches-nodes", severity="info", subject=pool.ref, message=message, remedy=remedy)


@check("pool-too-small", on=On.NODES, rank=10)
def overfull_types(after: Simulation) -> Iterator[Finding]:
    """A node group launches any of its types, and Karpenter one that is large enough if it has one."""
    offers = {each.pool.ref: each for each in after.forecast.setup.offers.at.values() if not each.pool.standby}
    for ref, offer in offers.items():
        if offer.overfull == offer.node.types.all or (offer.overfull and not offer.pool.is_node_pool):
            position = first_of(offer.overfull)
            short = [name for name, amount in offer.rooms[position].items() if amount < 0]
            largest = max(
                offer.daemon_pods,
                key=lambda each: requests(offer.daemon_pods[each].spec).get(short[0], 0),
                default=None,
            )
            yield Finding(
                code="pool-too-small",
                severity="error",
                subject=ref,
                message=f"A {offer.node.offering(position).name} has too little {some(short)} for its DaemonSets.",
                evidence=(f"{largest.ref} asks for the most",) if largest else (),
                remedy=Remedy("change-pool", ref, "Give it larger instance types, or lower those requests."),
            )


def _spell_nodes(result: PoolResult) -> str:
    types = some([f"{number:,} {name}" for name, number in result.instance_types.items()])
    zones = {zone: number for zone, number in result.zones.items() if zone != "unknown"}
    if "unknown" in result.instance_types:
        return f"at least {count(result.nodes_needed, 'node')}"
    if len(zones) < 2:
        return f"{types} in {some(zones)}" if zones else types
    if len(numbers := set(zones.values())) == 1:
        return f"{types}, {numbers.pop():,} in each zone"
    return f"{types} ({some([f'{number:,} in {zone}' for zone, number in zones.items()])})"


def _has_already(after: Simulation, pool: Pool) -> str:
    nodes = sum(map(pool.has, after.before.snapshot.nodes))
    return f", and it has {count(nodes, 'node')} now" if nodes else ""
