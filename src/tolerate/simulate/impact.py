"""What a change does to one workload."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import Role
from tolerate.results.impacts import Eviction, Impact, Outcome
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet
from tolerate.scheduler.scheduler import FilterFailure


class Replacement(NamedTuple):
    old: Pod
    new: Pod
    # Empty while it is Pending.
    node: str


class NeverReplaced(NamedTuple):
    reason: str
    remedy: str


@dataclass(eq=False)
class WorkloadImpact:
    workload: Workload
    role: Role | None
    evicted_after: int | None
    # The pods that need a replacement, each with its delay.
    evictions: list[tuple[Pod, int]] = field(default_factory=list)
    # The pods that serve only their own node, and go with it.
    retired: list[Pod] = field(default_factory=list)
    # The other pods that make way for another workload's, each with that workload.
    preempted: list[tuple[Pod, Ref]] = field(default_factory=list)
    replacements: list[Replacement] = field(default_factory=list)
    stranded: int = 0
    # None where there are no nodes.
    fewest_ready: int | None = None
    # How many more are stranded or preempted where the scheduler chooses otherwise.
    may_strand: int = 0
    may_be_preempted: bool = False
    # Pods that the taint, being there already, keeps from running now.
    missing: int = 0
    # The nodes that a DaemonSet is, or will be, kept off.
    lost_nodes: NodeSet = 0
    moves_to: NodeSet = 0
    loops: bool = False
    # It tolerates the cordon, so a replacement can land on a node that is being drained.
    returns: bool = False
    # Some pod that stays for now would have no place if it restarted.
    fragile: bool = False
    # Some pod has no lasting place, and tolerating the change's taints would give it one.
    needs_toleration: bool = False
    # The taints of a new pool, where tolerating them is all that it needs.
    pool_taints_to_tolerate: tuple[Taint, ...] = ()
    # False where the nodes or pods that an outcome needs were not read.
    judged: bool = True
    # Why a pod has no place: the scheduler's reasons, or why none is even made.
    failures: dict[FilterFailure, NodeSet] = field(default_factory=dict)
    unplaced: Pod | None = None
    never_replaced: NeverReplaced | None = None
    # The pod of a StatefulSet that has to be ready before the later ones are made.
    held_up_by: str | None = None
    # What could not be modelled.
    doubts: list[str] = field(default_factory=list)

    @property
    def loses_pods(self) -> bool:
        return bool(self.evictions or self.retired or self.preempted or self.replacements)

    @property
    def displaced(self) -> list[Pod]:
        return [pod for pod, _ in (*self.evictions, *self.preempted)]

    @property
    def is_harmed(self) -> bool:
        return self.outcome in ("down", "degraded", "loops", "fragile")

    @property
    def is_at_risk(self) -> bool:
        """Other choices of the scheduler would do it more harm."""
        return bool(self.may_strand or self.may_be_preempted)

    @property
    def has_gap(self) -> bool:
        """It has a ready pod now, and for a moment will have none. A DaemonSet's pods serve only their own nodes."""
        return self.fewest_ready == 0 and not self.workload.is_daemon_set and any(pod.ready for pod in self.displaced)

    def reported(self, index: NodeIndex) -> Impact:
        going = (*self.evictions, *((pod, 0) for pod in self.retired))
        evictions = sorted((pod.name, pod.spec.node_name, after) for pod, after in going)
        return Impact(
            str(self.workload.ref),
            self.role.name if self.role else None,
            self.evicted_after,
            self.outcome,
            self.stranded,
            tuple(Eviction(*eviction) for eviction in evictions),
            tuple(index.places(self.moves_to)),
            self.fewest_ready,
            len(self.preempted),
        )

    @property
    def surviving(self) -> list[Pod]:
        """The pods that are on a node now and stay there."""
        going = set(map(id, (*self.displaced, *self.retired)))
        return [pod for pod in self.workload.pods if pod.spec.node_name and id(pod) not in going]

    @property
    def outcome(self) -> Outcome:
        if self.stranded or self.missing:
            return "down" if self.stranded >= len(self.displaced) and not self.surviving else "degraded"
        if self.loops:
            return "loops"
        if self.fragile and not self.evictions:
            return "fragile"
        if self.doubts or not self.judged:
            return "unknown"
        return "moves" if self.evictions or self.preempted else "unaffected"
