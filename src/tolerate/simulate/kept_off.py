"""What a change does besides evicting: the pods that it keeps from starting, now or at their next restart."""

from msgspec.structs import replace

from tolerate.cluster.state import Barrier, ClusterState
from tolerate.cluster.taints import tolerating
from tolerate.kube.controllers import Deployment, StatefulSet
from tolerate.kube.pods import Pod
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import daemon_spec, new_pod
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeSet, positions, union
from tolerate.scheduler.resources import requests, thousandths
from tolerate.scheduler.scheduler import Scheduler
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.placement import Placement
from tolerate.simulate.replacements import Batch, batches, tolerant


class KeptOff:
    def __init__(self, before: ClusterState, placement: Placement) -> None:
        self._before, self._placement = before, placement
        # A pod on one of these can always restart where it is.
        untainted = {node.name for node in placement.index.nodes if not node.scheduling_taints}
        # And a pod that a drain did not evict is reported as its blocker.
        self._unchanged = untainted.difference(placement.change.edited) | placement.change.cordoned

    def judge(self, impact: WorkloadImpact) -> None:
        now = self._placement.change.is_empty
        if impact.workload.is_daemon_set:
            (self._judge_nodes_now if now else self._judge_nodes)(impact)
        elif not (impact.workload.is_static or impact.stranded):
            for batch in self._not_evicted(impact):
                (self._judge_restarts_now if now else self._judge_restarts)(impact, batch)

    def _judge_nodes_now(self, impact: WorkloadImpact) -> None:
        state, workload = self._before, impact.workload
        needed = state.barriers_by_kind(workload)[Barrier.FAULT]
        evicted = state.index.named(pod.spec.node_name for pod, _ in impact.evictions)
        impact.lost_nodes = union(needed.values()) | (evicted & ~impact.moves_to)
        impact.missing = (union(needed.values()) & ~evicted & ~state.lingering(workload, needed)).bit_count()
        impact.fragile = bool(impact.lost_nodes)

    def _judge_restarts_now(self, impact: WorkloadImpact, batch: Batch) -> None:
        placement, pod = self._placement, batch.pod
        waiting = [each for each in batch.replaced if not each.spec.node_name]
        if waiting and impact.workload.pods and not placement.scheduler.fits(waiting[0]):
            impact.missing += len(waiting) if placement.explain(impact, waiting[0]) else 0
        elif not impact.workload.pods and placement.index.selected(pod.spec) and not placement.index.open_to(pod.spec):
            impact.fragile = placement.explain(impact, pod)
        # Any other pod could simply take its own place again.
        closed = placement.index.all & ~placement.index.open_to(pod.spec)
        exposed = next((each for each in batch.replaced if placement.index.named([each.spec.node_name]) & closed), None)
        if exposed and not impact.workload.is_bare:
            with placement.scheduler.trial():
                placement.scheduler.remove([exposed])
                if not placement.has_place(pod):
                    impact.fragile = placement.explain(impact, pod)

    def _judge_nodes(self, impact: WorkloadImpact) -> None:
        """A DaemonSet serves each node from that node, so what counts is the nodes that it is kept off."""
        placement, index, spec = self._placement, self._placement.index, daemon_spec(impact.workload)
        # Where another taint keeps it from coming back already, this change changes nothing until it evicts.
        wanted = index.open_to(replace(spec, tolerations=tolerating(spec.tolerations, placement.reach)))
        wanted = wanted & ~index.elastic | index.selected(spec) & placement.incoming
        closed = wanted & index.closed_to(spec.tolerations)
        evicted = index.named(pod.spec.node_name for pod, _ in impact.evictions)
        impact.lost_nodes = closed | (evicted & ~impact.moves_to)
        impact.fragile = bool(closed)
        if closed & placement.carrying and placement.snapshot.saw(Pod):
            served = index.named(pod.spec.node_name for pod in impact.workload.pods)
            impact.missing = (closed & placement.carrying & ~served).bit_count()

    def _not_evicted(self, impact: WorkloadImpact) -> list[Batch]:
        snapshot, workload = self._placement.snapshot, impact.workload
        if not workload.pods and (
            _wants_pods(workload) or (is_switched_off(workload) and self._placement.change.moves_nodes)
        ):
            pod = new_pod(snapshot, workload)
            return [Batch(pod, [replace(pod, spec=replace(pod.spec, node_name=""))])]
        moved = set(map(id, (*impact.displaced, *(each.old for each in impact.replacements))))
        at_risk = (pod for pod in workload.pods if pod.spec.node_name not in self._unchanged and id(pod) not in moved)
        return batches(snapshot, workload, at_risk)

    def _judge_restarts(self, impact: WorkloadImpact, batch: Batch) -> None:
        """Would the pods that wait, and those on nodes now closed to them, all find a place?"""
        placement, scheduler, pod = self._placement, self._placement.scheduler, batch.pod
        closed = (
            ~placement.index.open_to(pod.spec)
            if placement.change.edited
            else placement.index.closed_to(pod.spec.tolerations)
        )
        closed |= placement.timed(pod)
        waiting = [each for each in batch.replaced if not each.spec.node_name]
        restartable = [] if impact.workload.is_bare else batch.replaced
        exposed = [each for each in restartable if placement.index.named([each.spec.node_name]) & closed]
        if not (need := len(waiting) + len(exposed)):
            return
        untainted = tolerant(pod, placement.reach)
        idle = placement.change.moves_nodes and not impact.workload.pods
        too_small = idle and _could_hold(self._before.scheduler, pod) and not _could_hold(scheduler, untainted)
        if too_small or (not scheduler.allowed(untainted) and self._had_a_place(untainted)):
            impact.fragile |= placement.explain(impact, pod)
            return
        if untainted.spec.tolerations == pod.spec.tolerations:
            return
        with scheduler.trial():
            scheduler.remove(exposed)
            with scheduler.trial():
                possible = len(scheduler.place(untainted, need))
            placed, lasting = placement.place(pod, need)
            impact.needs_toleration |= lasting < possible
            # Other pods may have taken the room that the taint freed, and it is still the taint that keeps these off.
            barred = len(placed) < len(waiting) and _could_hold(scheduler, untainted, placement.carrying & closed)
            impact.needs_toleration |= barred
            if len(placed) < len(waiting):
                impact.needs_toleration |= not scheduler.allowed(pod) and bool(scheduler.allowed(untainted))
            if len(placed) >= possible and not barred:
                impact.doubts += scheduler.unmodelled(pod) if exposed else []
            elif placement.explain(impact, pod):
                impact.fragile = True
                if impact.workload.pods and barred:
                    impact.missing += min(len(waiting), (possible if possible > len(placed) else need) - len(placed))

    def _had_a_place(self, pod: Pod) -> bool:
        """Whether it is the change that leaves it with no node of the kind that it asks for."""
        before = self._before
        return not before.snapshot.nodes or bool(self._placement.change.moves_nodes and before.index.open_to(pod.spec))


def _could_hold(scheduler: Scheduler, pod: Pod, among: NodeSet = EVERYWHERE) -> bool:
    """Some node that suits it is large enough, were it empty."""
    asked = requests(pod.spec).items()
    nodes = positions(scheduler.allowed(pod) & among)
    sizes = (scheduler.index.nodes[position].status.allocatable for position in nodes)
    return any(all(amount <= thousandths(size.get(name, 0)) for name, amount in asked) for size in sizes)


def is_switched_off(workload: Workload) -> bool:
    """Scaled to zero, or suspended."""
    controller = workload.controller
    if isinstance(controller, Deployment | StatefulSet):
        return not controller.spec.replicas
    return controller is not None and controller.spec.suspend and not controller.ended


def _wants_pods(workload: Workload) -> bool:
    controller = workload.controller
    if controller is None or controller.spec.suspend or not controller.spec.replicas:
        return False
    return not controller.ended
