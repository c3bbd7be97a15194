"""Which of the nodes that a pod fits the scheduler prefers, with its default plugins and weights."""

import math

from tolerate.kube.controllers import REVISION_LABEL
from tolerate.kube.nodes import HOSTNAME, ZONE
from tolerate.kube.pods import Pod, SpreadConstraint
from tolerate.kube.selectors import LabelSelector
from tolerate.kube.taints import PREFER_NO_SCHEDULE
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, positions, union
from tolerate.scheduler.resources import thousandths
from tolerate.scheduler.scheduler import Scheduler
from tolerate.scheduler.topology import hard_spread

# Above this many nodes the scheduler scores only a sample.
_ALL_SCORED = 100
# A node this many points behind can still win, by having the pod's images.
_IMAGE_POINTS = 10
_DEFAULT_SKEWS = {HOSTNAME: 3, ZONE: 5}
_OF_ONE_POD = (REVISION_LABEL, "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


def likely_nodes(scheduler: Scheduler, pod: Pod, among: NodeSet) -> NodeSet:
    """Those of them that could score highest. All of them, where more than is modelled would decide."""
    feasible, capacity = scheduler.feasible(pod, among), scheduler.capacity
    if feasible.bit_count() > _ALL_SCORED or _has_preferences(scheduler, pod, feasible):
        return feasible
    fitting = [at for at in positions(feasible) if not capacity.lacking(at, capacity.asked(pod))]
    spread = _spread_scores(scheduler, pod, fitting)
    scores = {at: _resource_scores(scheduler, pod, at) + 2 * spread.get(at, 0) for at in fitting}
    least = max(scores.values(), default=0) - _IMAGE_POINTS
    return union(1 << at for at, score in scores.items() if score >= least)


def scoring_cost(index: NodeIndex) -> int:
    """Of a placement that is scored, in placements that are not."""
    return max(len(index.nodes) // 10, 1) if len(index.nodes) <= 2 * _ALL_SCORED else 1


def _has_preferences(scheduler: Scheduler, pod: Pod, nodes: NodeSet) -> bool:
    affinity = pod.spec.affinity
    kinds = (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity) if affinity else ()
    return (
        any(each and each.preferred for each in kinds)
        or len(hard_spread(pod)) < len(pod.spec.topology_spread_constraints)
        or any(taint.effect == PREFER_NO_SCHEDULE and own & nodes for taint, own in scheduler.index.taints.items())
    )


def _resource_scores(scheduler: Scheduler, pod: Pod, position: int) -> float:
    """Mirrors LeastAllocated and BalancedAllocation."""
    status, asked = scheduler.index.nodes[position].status, scheduler.capacity.asked(pod)
    cpu, memory = (
        (scheduler.capacity.left(position, name) - asked.get(name, 0))
        / (thousandths(status.allocatable.get(name, 0)) or 1)
        for name in ("cpu", "memory")
    )
    return 100 * (cpu + memory) / 2 + 100 * (1 - abs(cpu - memory) / 2)


def _spread_scores(scheduler: Scheduler, pod: Pod, fitting: list[int]) -> dict[int, float]:
    """Mirrors PodTopologySpread, with the constraints that a pod gets if it has none."""
    if pod.spec.topology_spread_constraints or not fitting:
        return {}
    own = LabelSelector({key: value for key, value in pod.labels.items() if key not in _OF_ONE_POD})
    costs = dict.fromkeys(fitting, 0.0)
    for key, skew in _DEFAULT_SKEWS.items():
        weight = math.log(len({scheduler.index.nodes[at].labels.get(key) for at in fitting}) + 2)
        for count, nodes in scheduler.topology.levels(pod, SpreadConstraint(skew, key, label_selector=own)).items():
            for at in (at for at in fitting if nodes >> at & 1):
                costs[at] += count * weight + skew - 1
    # So one peer more may count for one point or for two.
    costs = {at: round(cost) for at, cost in costs.items()}
    most, least = max(costs.values()), min(costs.values())
    return {at: 100 * (most + least - cost) / most for at, cost in costs.items()} if most else {}
