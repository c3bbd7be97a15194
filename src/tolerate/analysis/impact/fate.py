"""What a scenario does to one workload."""

from dataclasses import dataclass, field

from tolerate.analysis.roles import Role
from tolerate.model.impacts import Outcome
from tolerate.model.pods import Pod
from tolerate.model.taints import Taint
from tolerate.model.workloads import Workload
from tolerate.rules.nodeindex import NodeSet
from tolerate.rules.scheduler import Misfit


@dataclass(eq=False)
class Fate:
    workload: Workload
    role: Role | None
    evicted_after: int | None
    # The pods that need a replacement, each with its delay.
    evictions: list[tuple[Pod, int]] = field(default_factory=list)
    # The pods that serve only their own node, and go with it.
    retired: list[Pod] = field(default_factory=list)
    stranded: int = 0
    # Pods that the taint, being there already, keeps from running now.
    missing: int = 0
    # The nodes that a DaemonSet is, or will be, kept off.
    lost_nodes: NodeSet = 0
    moves_to: NodeSet = 0
    loops: bool = False
    # Some pod that stays for now would have no place if it restarted.
    fragile: bool = False
    # Some pod has no lasting place, and tolerating the scenario's taints would give it one.
    cornered: bool = False
    # The taints of a new pool, where tolerating them is all that it needs.
    pool_cure: tuple[Taint, ...] = ()
    # False where the nodes or pods that an outcome needs were not read.
    judged: bool = True
    # Why a pod has no place: the scheduler's reasons, or why none is even made.
    misfits: dict[Misfit, NodeSet] = field(default_factory=dict)
    never_replaced: str | None = None
    # The pod of a StatefulSet that has to be ready before the later ones are made.
    held_up_by: str | None = None
    # What could not be modelled.
    doubts: list[str] = field(default_factory=list)

    @property
    def surviving(self) -> list[Pod]:
        """The pods that are on a node now and stay there."""
        going = {id(pod) for pod, _ in self.evictions} | set(map(id, self.retired))
        return [pod for pod in self.workload.pods if pod.spec.node_name and id(pod) not in going]

    @property
    def outcome(self) -> Outcome:
        if self.stranded or self.missing:
            return "down" if self.stranded >= len(self.evictions) and not self.surviving else "degraded"
        if self.loops:
            return "loops"
        if self.fragile and not self.evictions:
            return "fragile"
        if self.doubts or not self.judged:
            return "unknown"
        return "moves" if self.evictions else "unaffected"
