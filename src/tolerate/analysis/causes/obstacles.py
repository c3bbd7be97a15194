"""Every reason why a pod fits no node, for each group of alike nodes, and which group is nearest to taking it."""

from typing import NamedTuple

from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.evidence import latest, quote
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.taint_kinds import kind_of, passes
from tolerate.model.base import condition
from tolerate.model.messages import understood
from tolerate.model.pods import Pod
from tolerate.model.taints import Taint
from tolerate.model.wording import count, some
from tolerate.rules.matching import first_match
from tolerate.rules.nodeindex import NodeSet, partition
from tolerate.rules.scheduler import Misfit

SELECTING = ("node-name", "node-selector", "node-affinity")


class Group(NamedTuple):
    nodes: NodeSet
    misfits: tuple[Misfit, ...]

    @property
    def taints(self) -> list[Taint]:
        return [misfit.what for misfit in self.misfits if isinstance(misfit.what, Taint)]

    def having(self, *rules: str) -> list[Misfit]:
        return [misfit for misfit in self.misfits if misfit.rule in rules]


class Obstacles:
    def __init__(self, case: Case, life: Life) -> None:
        self._case, self._life = case, life
        misfits = case.scheduler.misfits(life.pod)
        # A DaemonSet's pod is made for one node, so the others are beside the point.
        among = (case.index.selected(life.pod.spec) if life.is_daemon else 0) or case.index.all
        groups = [
            Group(part, tuple(misfit for misfit, nodes in misfits.items() if nodes & part))
            for part in partition(among, misfits.values())
        ]
        self.groups = sorted(groups, key=lambda group: (self._distance(group), -group.nodes.bit_count()))
        self.nearest = self.groups[0]

    @property
    def evidence(self) -> tuple[str, ...]:
        lines = [
            f"{count(group.nodes.bit_count(), 'node')} ({self._case.spell(group.nodes)}): "
            + ("; ".join(map(str, group.misfits)) or "it fits")
            for group in self.groups[:8]
        ]
        if rest := self.groups[8:]:
            lines.append(f"{count(len(rest), 'more group')}: {some(dict.fromkeys(m for g in rest for m in g.misfits))}")
        return (*lines, *said_of(self._life))

    def _distance(self, group: Group) -> int:
        """How far the change that would let it run here is from what its author and the nodes' owner meant.

        Nodes that it asks for and is welcome on come first, even if they are full or down just now. Nodes
        that are set aside for others come next. Giving up what it asks for comes last.
        """
        case, pod = self._case, self._life.pod
        costs = [100] * len(group.having(*SELECTING)) + [50] * len(group.having("volume", "pod-affinity"))
        costs += [60 for m in group.having("resource") if lacks_device(case, group.nodes, str(m.what))]
        if group.having("resource", "host-port", "pod-anti-affinity", "spread"):
            costs.append(8)
        if any(passes(case, taint) for taint in group.taints):
            costs.append(5)
        lasting = [taint for taint in group.taints if not passes(case, taint)]
        return sum(costs) + sum(_taint_cost(case, pod, taint, group.nodes) for taint in lasting)


def _taint_cost(case: Case, pod: Pod, taint: Taint, nodes: NodeSet) -> int:
    if miss := near_miss(case, pod.spec.tolerations, taint):
        return 3 if miss.slip else 15
    if kind_of(case, taint) == "dedicated" and _half_tolerated(case, pod, taint, nodes):
        return 6
    return {"dedicated": 20, "system": 18 if pod.namespace == "kube-system" else 30}.get(kind_of(case, taint), 40)


def _half_tolerated(case: Case, pod: Pod, taint: Taint, nodes: NodeSet) -> bool:
    """It names another taint of these nodes that never comes without this one, and so is no use to it alone."""
    taints = case.index.taints
    companions = (other for other in case.first(nodes).taints if not taints.get(other, 0) & ~taints[taint])
    matches = (first_match(pod.spec.tolerations, other) for other in companions if kind_of(case, other) == "dedicated")
    return any(match and match.key for match in matches)


def lacks_device(case: Case, nodes: NodeSet, resource: str) -> bool:
    """None of these nodes offers any of an extended resource."""
    return "/" in resource and not nodes & case.scheduler.offering(resource)


def said_of(life: Life) -> tuple[str, ...]:
    """What the scheduler and the autoscalers last said."""
    # Karpenter uses the same reason as the scheduler, whose message starts with its count of nodes.
    failures = (event for event in life.events if event.reason == "FailedScheduling")
    by_source = {understood(event.message).startswith("0/"): event for event in failures}
    said = [line for event in by_source.values() for line in quote(event)]
    if not said and (message := condition(life.pod.status.conditions, "PodScheduled").message):
        said.append(f"the scheduler says: {understood(message)[:500]}")
    return (*said, *quote(latest(life.events, "NotTriggerScaleUp", "TriggeredScaleUp", "FailedScaleUp", "Nominated")))
