"""Every reason why a pod fits no node, for each group of alike nodes, and which group is nearest to taking it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tolerate.checks.near_misses import near_miss
from tolerate.cluster.events import latest, quote
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.vouching import SYSTEM_NAMESPACE
from tolerate.kube.base import condition
from tolerate.kube.messages import understood
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import Requirement
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import DISCOVERED_LABELS, Provides, TaintClass
from tolerate.platforms.locks import LOCKS, is_required
from tolerate.results.findings import UpstreamCause
from tolerate.scheduler.matching import first_match
from tolerate.scheduler.nodeindex import NodeSet, partition, union
from tolerate.scheduler.scheduler import FilterFailure
from tolerate.simulate.simulation import Simulation

SELECTING = ("node-name", "node-selector", "node-affinity")


class Group(NamedTuple):
    nodes: NodeSet
    failures: tuple[FilterFailure, ...]

    @property
    def taints(self) -> list[Taint]:
        return [failure.what for failure in self.failures if isinstance(failure.what, Taint)]

    def having(self, *rules: str) -> list[FilterFailure]:
        return [failure for failure in self.failures if failure.rule in rules]


class Obstacles:
    def __init__(self, state: Simulation, history: PodHistory) -> None:
        self._state, self._history = state, history
        failures = state.scheduler.failures(history.pod)
        # A DaemonSet's pod is made for one node, so the others are beside the point.
        among = (state.index.selected(history.pod.spec) if history.is_daemon else 0) or state.index.all
        groups = [
            Group(part, tuple(failure for failure, nodes in failures.items() if nodes & part))
            for part in partition(among, failures.values())
        ]
        self.groups = sorted(groups, key=lambda group: (self._distance(group), -group.nodes.bit_count()))
        self.nearest = self.groups[0]

    @property
    def evidence(self) -> tuple[str, ...]:
        lines = [
            f"{count(group.nodes.bit_count(), 'node')} ({self._state.spell(group.nodes)}): "
            + ("; ".join(map(str, group.failures)) or "it fits")
            for group in self.groups[:8]
        ]
        if rest := self.groups[8:]:
            lines.append(
                f"{count(len(rest), 'more group')}: {some(dict.fromkeys(m for g in rest for m in g.failures))}"
            )
        return (*lines, *said_of(self._history))

    def _distance(self, group: Group) -> int:
        """How far the change that would let it run here is from what its author and the nodes' owner meant.

        Nodes that it asks for and is welcome on come first, even if they are full or down just now. Nodes
        that are set aside for others come next. Giving up what it asks for comes last.
        """
        state = self._state
        costs = [100] * len(group.having(*SELECTING)) + [50] * len(group.having("volume", "pod-affinity"))
        costs += [60 for m in group.having("resource") if lacks_device(state, group.nodes, str(m.what))]
        if group.having("resource", "host-port", "pod-anti-affinity", "spread"):
            costs.append(8)
        if any(state.taints.is_transient(taint) for taint in group.taints):
            costs.append(5)
        lasting = [taint for taint in group.taints if not state.taints.is_transient(taint)]
        return sum(costs) + sum(_taint_cost(state, self._history, taint, group.nodes) for taint in lasting)


def _taint_cost(state: Simulation, history: PodHistory, taint: Taint, nodes: NodeSet) -> int:
    pod, workload = history.pod, history.workload
    if miss := near_miss(state, pod.spec.tolerations, taint):
        return 3 if miss.slip else 15
    if taint in LOCKS and workload and (workload.ref in state.roles or is_required(workload, [taint])):
        # A lock is not meant for system pods.
        return 10
    kind = state.taints.class_of(taint)
    if kind is TaintClass.DEDICATED:
        return 6 if _half_tolerated(state, pod, taint, nodes) else 20
    if kind is TaintClass.SYSTEM:
        return 18 if pod.namespace == SYSTEM_NAMESPACE else 30
    return 40


def _half_tolerated(state: Simulation, pod: Pod, taint: Taint, nodes: NodeSet) -> bool:
    """It names another taint of these nodes that never comes without this one, and so is no use to it alone."""
    taints = state.index.taints
    companions = (other for other in state.first(nodes).taints if not taints.get(other, 0) & ~taints[taint])
    matches = (
        first_match(pod.spec.tolerations, other)
        for other in companions
        if state.taints.class_of(other) is TaintClass.DEDICATED
    )
    return any(match and match.key for match in matches)


def lacks_device(state: Simulation, nodes: NodeSet, resource: str) -> bool:
    """None of these nodes offers any of an extended resource."""
    return "/" in resource and not nodes & state.scheduler.offering(resource)


def said_of(history: PodHistory) -> tuple[str, ...]:
    """What the scheduler and the autoscalers last said."""
    # An autoscaler may use the same reason as the scheduler, whose message starts with its count of nodes.
    failures = (event for event in history.events if event.reason == "FailedScheduling")
    by_source = {understood(event.message).startswith("0/"): event for event in failures}
    said = [line for event in by_source.values() for line in quote(event)]
    if not said and (message := condition(history.pod.status.conditions, "PodScheduled").message):
        said.append(f"the scheduler says: {understood(message)[:500]}")
    return (
        *said,
        *quote(latest(history.events, "NotTriggerScaleUp", "TriggeredScaleUp", "FailedScaleUp", "Nominated")),
    )


def kept_off(state: Simulation, daemon_sets: Iterable[Workload], among: NodeSet) -> UpstreamCause | None:
    """The first of them that a taint keeps off one of these nodes."""
    for daemon_set in daemon_sets:
        if closed := union(state.barriers(daemon_set, among).values()):
            return UpstreamCause(daemon_set.ref, state.first(closed).name)
    return None


def label_agents(state: Simulation, unmet: Iterable[Requirement], among: NodeSet) -> Iterator[UpstreamCause]:
    """A label that an agent on the node publishes is absent where that agent is."""
    if any(each.key.startswith(DISCOVERED_LABELS) and not state.index.meeting(each) & among for each in unmet):
        agents = (each for each in state.agents.providing(Provides.NODE_LABELS) if each.is_daemon_set)
        yield from filter(None, [kept_off(state, agents, among)])
