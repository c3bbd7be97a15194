"""What the nodes have and what their pods request, before and after a change, as the simulation left them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from tolerate.cluster.state import ClusterState
from tolerate.kube.nodes import INSTANCE_TYPE, ZONE, ElasticNode, Node
from tolerate.kube.pods import Pod
from tolerate.kube.taints import CORDON
from tolerate.platforms.catalogue import POOL_LABELS
from tolerate.results.impacts import CapacityResult, DomainResult, Usage
from tolerate.scheduler.nodeindex import first_of
from tolerate.scheduler.resources import ONE, Amounts, thousandths
from tolerate.simulate.launcher import NodeClaim
from tolerate.simulate.run import Run
from tolerate.simulate.setup import Setup
from tolerate.simulate.simulation import Simulation

ZONE_LABELS = (ZONE, "failure-domain.beta.kubernetes.io/zone")
_POOL_LABELS = (*POOL_LABELS, "pool", INSTANCE_TYPE)
_RESOURCES = ("cpu", "memory")


class Location(NamedTuple):
    pool: str | None
    zone: str | None


def location_of(node: Node) -> Location:
    return Location(*(next(filter(None, map(node.labels.get, keys)), None) for keys in (_POOL_LABELS, ZONE_LABELS)))


def total(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*map(astuple, usages), strict=True)))


def capacity_results(after: Simulation, domains: Sequence[DomainResult]) -> tuple[CapacityResult, ...]:
    """`domains` are those that are lost in turn, worst first."""
    before, forecast = after.before, after.forecast
    if after.change.is_empty or not before.snapshot.nodes or not before.snapshot.saw(Pod):
        return ()
    run = (forecast.losses[domains[0].name] if domains else forecast.outlook).run
    lost = after.change.losses[domains[0].name].nodes if domains else frozenset()
    moved = _moved(forecast.setup, run)
    old: dict[Location, list[Usage]] = defaultdict(list)
    new: dict[Location, list[Usage]] = defaultdict(list)
    for node in _schedulable(before):
        old[location_of(node)].append(_of_node(forecast.setup, node, Counter()))
    for node in _schedulable(after):
        if node.name not in lost:
            new[location_of(node)].append(_of_node(forecast.setup, node, moved[node.name]))
    for claim in run.launcher.claims:
        new[location_of(claim.offer.node)].append(_of_claim(claim))
    locations = sorted(old.keys() | new.keys(), key=lambda each: (each.pool or "", each.zone or ""))
    # The simulation's nodes are those of a roll that finishes, while its pods stay where a stalled one leaves them.
    ends = {} if run.stalled_wave else {each: total(new[each]) for each in locations}
    return tuple(CapacityResult(each.pool, each.zone, total(old[each]), ends.get(each)) for each in locations)


def _schedulable(state: ClusterState) -> Iterator[Node]:
    for node in state.index.nodes:
        if not (isinstance(node, ElasticNode) or CORDON in node.scheduling_taints or state.taints.is_dead(node)):
            yield node


def _moved(setup: Setup, run: Run) -> defaultdict[str, Counter[str]]:
    """By how much the requests on each node grow."""
    moved: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for impact in run.impacts.values():
        leaving = [(pod, pod.spec.node_name, -1) for pod in (*impact.displaced, *impact.retired)]
        for pod, node, sign in leaving + [(each.new, each.node, 1) for each in impact.replacements]:
            asked = setup.scheduler.capacity.asked(pod)
            for resource in _RESOURCES:
                moved[node][resource] += sign * asked.get(resource, 0)
    return moved


def _of_node(setup: Setup, node: Node, moved: Counter[str]) -> Usage:
    """The scheduler's model has counted the pods that it starts with, and a new node's DaemonSet pods."""
    stated, position = node.status.allocatable or node.status.capacity, setup.index.position[node.name]
    allocatable = {name: thousandths(stated.get(name, 0)) for name in _RESOURCES}
    requested = {name: allocatable[name] - int(setup.free(name)[position]) + moved[name] for name in _RESOURCES}
    return _usage(requested, allocatable if stated else None)


def _of_claim(claim: NodeClaim) -> Usage:
    allocatable, after_daemon_sets = claim.offering.room, claim.offer.rooms[first_of(claim.types)]
    requested = {name: allocatable[name] - after_daemon_sets[name] + claim.asked.get(name, 0) for name in _RESOURCES}
    return _usage(requested, allocatable if claim.offering.is_known else None)


def _usage(requested: Amounts, allocatable: Amounts | None) -> Usage:
    return Usage(
        nodes=1,
        cpu_requested=requested["cpu"],
        cpu_allocatable=allocatable["cpu"] if allocatable else 0,
        memory_requested=requested["memory"] // ONE,
        memory_allocatable=allocatable["memory"] // ONE if allocatable else 0,
        nodes_of_unknown_size=0 if allocatable else 1,
    )
