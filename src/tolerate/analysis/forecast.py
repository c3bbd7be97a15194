"""Plays a scenario out: which pods are evicted, and what becomes of their replacements."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from tolerate.analysis.replacements import Batch, batches, spell_reasons
from tolerate.analysis.roles import Role, Roles
from tolerate.analysis.scenario import Scenario
from tolerate.analysis.tolerations import tolerating
from tolerate.model.base import Ref, condition
from tolerate.model.controllers import Job
from tolerate.model.impacts import Eviction, Impact, Outcome
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import NO_EXECUTE, Tolerations
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec, new_pod
from tolerate.rules.matching import evicted_after, soonest, tolerates_for_ever
from tolerate.rules.nodeindex import NodeIndex, NodeSet, union
from tolerate.rules.resources import requests
from tolerate.rules.scheduler import Scheduler


@dataclass(eq=False)
class Fate:
    """What a scenario does to one workload."""

    workload: Workload
    role: Role | None
    evicted_after: int | None
    evictions: list[tuple[Pod, int]] = field(default_factory=list)
    stranded: int = 0
    # Pods that the taint, being there already, keeps from running now.
    missing: int = 0
    # The nodes that a DaemonSet is, or will be, kept off.
    lost_nodes: NodeSet = 0
    moves_to: NodeSet = 0
    loops: bool = False
    # Some pod that stays for now would have no place if it restarted.
    fragile: bool = False
    # Some pod has no lasting place away from the taints.
    cornered: bool = False
    # False where the nodes or pods that an outcome needs were not read.
    judged: bool = True
    # Why a pod has no place, and what could not be modelled.
    reasons: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> Outcome:
        if self.stranded or self.missing:
            bound = sum(1 for pod in self.workload.pods if pod.spec.node_name)
            return "down" if self.stranded >= bound else "degraded"
        if self.loops:
            return "loops"
        if self.fragile and not self.evictions:
            return "fragile"
        if self.doubts or not self.judged:
            return "unknown"
        return "moves" if self.evictions else "unaffected"


class Forecast:
    def __init__(self, snapshot: Snapshot, roles: Roles, scenario: Scenario) -> None:
        self.snapshot, self.scenario = snapshot, scenario
        self.index = NodeIndex(scenario.applied_to(snapshot.nodes))
        self.reach = {taint: self.index.named(names) for taint, names in scenario.reach.items()}
        self._carrying = self.index.named(
            node.name for node in snapshot.nodes if set(node.taints) & set(scenario.taints_on.get(node.name, ()))
        )
        self.fates: dict[Ref, Fate] = {
            ref: self._evict(workload, roles.get(ref)) for ref, workload in snapshot.workloads.items()
        }
        evicted = {id(pod) for fate in self.fates.values() for pod, _ in fate.evictions}
        staying = (pod for pod in snapshot.pods if id(pod) not in evicted and pod.active)
        self.scheduler = Scheduler(snapshot, self.index, staying)
        if snapshot.nodes:
            self._replace_evicted()
            for fate in self.fates.values():
                (self._judge_nodes if fate.workload.is_daemon_set else self._judge_restarts)(fate)

    def impact(self, fate: Fate) -> Impact:
        evictions = sorted((pod.name, pod.spec.node_name, after) for pod, after in fate.evictions)
        return Impact(
            str(fate.workload.ref),
            fate.role.name if fate.role else None,
            fate.evicted_after,
            fate.outcome,
            fate.stranded,
            tuple(Eviction(*eviction) for eviction in evictions),
            tuple(self.index.names(fate.moves_to)),
        )

    def _evict(self, workload: Workload, role: Role | None) -> Fate:
        if workload.is_static:
            return Fate(workload, role, None, judged=bool(self.snapshot.nodes))
        lists = {
            new_pod(self.snapshot, workload).spec.tolerations,
            *(p.spec.tolerations for p in workload.pods),
        }
        # The DaemonSet controller deletes a pod whose template lacks the toleration, whatever the pod has.
        template = daemon_spec(workload).tolerations if workload.is_daemon_set else None
        if template is not None:
            lists.add(template)
        fate = Fate(workload, role, soonest(evicted_after(each, self.scenario.taints) for each in lists))
        fate.judged = bool(self.snapshot.nodes) and (self.snapshot.saw(Pod) or fate.evicted_after is None)
        for pod in workload.pods if fate.evicted_after is not None else ():
            if taints := self.scenario.taints_on.get(pod.spec.node_name):
                after = evicted_after(pod.spec.tolerations, taints)
                if template is not None and evicted_after(template, taints) == 0:
                    after = 0
                if after is not None:
                    fate.evictions.append((pod, after))
        return fate

    def _replace_evicted(self) -> None:
        waiting = sorted(self._replacements(), key=self._turn)
        while waiting:
            left = [(fate, Batch(b.pod, rest)) for fate, b in waiting if (rest := self._place(fate, b))]
            stalled = sum(len(b.replaced) for _, b in left) == sum(len(b.replaced) for _, b in waiting)
            waiting = []
            for fate, batch in left:
                # Only a pod that wants company can be helped by others being placed after it.
                if not stalled and (batch.pod.spec.pod_affinity or batch.pod.spec.topology_spread_constraints):
                    waiting.append((fate, batch))
                else:
                    self._strand(fate, batch)

    def _replacements(self) -> Iterator[tuple[Fate, Batch]]:
        for fate in self.fates.values():
            if not (pods := [pod for pod, _ in fate.evictions]):
                continue
            if reason := _never_replaced(fate.workload, pods):
                fate.stranded, fate.cornered, fate.reasons = len(pods), True, [reason]
            else:
                yield from ((fate, batch) for batch in batches(self.snapshot, fate.workload, pods))

    def _turn(self, entry: tuple[Fate, Batch]) -> tuple[int, ...]:
        """The scheduler goes by priority, then by chance. Among equals, assume the worst for system pods."""
        fate, spec = entry[0], entry[1].pod.spec
        delay = fate.evictions[0][1]
        size = requests(spec).get("cpu", 0)
        return not fate.workload.is_daemon_set, delay, -(spec.priority or 0), fate.role is not None, -size

    def _place(self, fate: Fate, batch: Batch) -> list[Pod]:
        """Place a batch, and return the pods whose replacements found no place."""
        pod, scheduler = batch.pod, self.scheduler
        timed = self._timed(pod.spec.tolerations)
        if fate.workload.is_daemon_set:
            # Each goes back to its own node, into the room that it left.
            open_nodes = self.index.open_to(daemon_spec(fate.workload))
            homes = self.index.named(old.spec.node_name for old in batch.replaced) & open_nodes
            placed = [
                at for name in self.index.names(homes) for at in scheduler.place(pod, 1, self.index.named([name]))
            ]
            fate.loops |= bool(homes & timed)
        else:
            fate.loops |= scheduler.fits(pod, timed)
            placed = scheduler.place(pod, len(batch.replaced), ~timed)
            fate.cornered |= bool(timed) and len(placed) < len(batch.replaced)
            placed += scheduler.place(pod, len(batch.replaced) - len(placed), timed)
            fate.doubts += scheduler.unmodelled(pod)
        fate.moves_to |= union(1 << position for position in placed)
        return batch.replaced[len(placed) :]

    def _strand(self, fate: Fate, batch: Batch) -> None:
        fate.cornered = True
        if fate.workload.is_daemon_set:
            fate.stranded += len(batch.replaced)
        elif self.scheduler.fits_by_preempting(batch.pod):
            fate.doubts.append("it fits only by preempting pods of lower priority")
        else:
            fate.stranded += len(batch.replaced)
            fate.reasons = fate.reasons or spell_reasons(self.scheduler.why_not(batch.pod))

    def _judge_nodes(self, fate: Fate) -> None:
        """A DaemonSet serves each node from that node, so what counts is the nodes that it is kept off."""
        spec, index = daemon_spec(fate.workload), self.index
        wanted = index.open_to(replace(spec, tolerations=tolerating(spec.tolerations, self.reach)))
        served = index.named(pod.spec.node_name for pod in fate.workload.pods)
        evicted = index.named(pod.spec.node_name for pod, _ in fate.evictions)
        # A pod that another taint already keeps from coming back is no worse off until it is evicted.
        closed = wanted & index.closed_to(spec.tolerations)
        fate.lost_nodes = closed | (evicted & ~fate.moves_to)
        fate.fragile = bool(closed)
        if self.snapshot.saw(Pod):
            fate.missing = (closed & self._carrying & ~served).bit_count()

    def _judge_restarts(self, fate: Fate) -> None:
        """The pods that are not evicted: can those that wait, or that restart later, be placed?"""
        workload, scheduler = fate.workload, self.scheduler
        if workload.is_static or fate.stranded:
            return
        evicted = {id(pod) for pod, _ in fate.evictions}
        groups = batches(self.snapshot, workload, (pod for pod in workload.pods if id(pod) not in evicted))
        if not workload.pods and _wants_pods(workload):
            pod = new_pod(self.snapshot, workload)
            groups = [Batch(pod, [replace(pod, spec=replace(pod.spec, node_name=""))])]
        for pod, members in groups:
            tolerant = replace(pod, spec=replace(pod.spec, tolerations=tolerating(pod.spec.tolerations, self.reach)))
            if tolerant.spec.tolerations == pod.spec.tolerations:
                continue
            timed = self._timed(pod.spec.tolerations)
            closed = self.index.closed_to(pod.spec.tolerations) | timed
            waiting = [each for each in members if not each.spec.node_name]
            exposed = [] if workload.is_bare else [p for p in members if self.index.named([p.spec.node_name]) & closed]
            if not (need := len(waiting) + len(exposed)):
                continue
            with scheduler.trial():
                scheduler.remove(exposed)
                with scheduler.trial():
                    without_taints = len(scheduler.place(tolerant, need))
                lasting = len(scheduler.place(pod, need, ~timed))
                placed = lasting + len(scheduler.place(pod, need - lasting, timed))
                fate.cornered |= lasting < without_taints
                if placed >= without_taints:
                    fate.doubts += scheduler.unmodelled(pod) if exposed else []
                elif scheduler.fits_by_preempting(pod):
                    fate.doubts.append("it fits only by preempting pods of lower priority")
                else:
                    fate.fragile, fate.reasons = True, spell_reasons(scheduler.why_not(pod))
                    if workload.pods and scheduler.fits(tolerant, self._carrying):
                        fate.missing += min(len(waiting), without_taints - placed)

    def _timed(self, tolerations: Tolerations) -> NodeSet:
        """The reached nodes that these tolerations do not hold on to for ever."""
        return union(
            nodes
            for taint, nodes in self.reach.items()
            if taint.effect == NO_EXECUTE and not tolerates_for_ever(tolerations, taint)
        )


def _never_replaced(workload: Workload, evicted: list[Pod]) -> str | None:
    if workload.is_bare:
        return "it is a bare pod, so nothing recreates it"
    job = workload.maker_of(evicted[0])
    if isinstance(job, Job) and job.spec.pod_failure_policy is None:
        failures = job.status.failed + sum(1 for pod in evicted if workload.maker_of(pod) is job)
        if failures > job.spec.backoff_limit:
            return f"evictions count as failures, and pass the Job's backoffLimit of {job.spec.backoff_limit}"
    return None


def _wants_pods(workload: Workload) -> bool:
    controller = workload.controller
    if controller is None or controller.spec.suspend or not controller.spec.replicas:
        return False
    return all(condition(controller.status.conditions, end).status != "True" for end in ("Complete", "Failed"))
