"""What a scenario does besides evicting: the pods that it keeps from starting, now or at their next restart."""

from functools import cached_property

from msgspec.structs import replace

from tolerate.analysis.impact.aftermath import Aftermath
from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.replacements import Batch, batches, tolerant
from tolerate.analysis.tolerations import tolerating
from tolerate.model.pods import Pod
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec, new_pod
from tolerate.rules.nodeindex import NodeIndex


class KeptOff:
    def __init__(self, aftermath: Aftermath) -> None:
        self._after = aftermath
        # A pod on one of these can always restart where it is.
        self._untainted = {node.name for node in aftermath.index.nodes if not node.scheduling_taints}

    def judge(self, fate: Fate) -> None:
        if fate.workload.is_daemon_set:
            self._judge_nodes(fate)
        elif not (fate.workload.is_static or fate.stranded):
            for batch in self._not_evicted(fate):
                self._judge_restarts(fate, batch)

    def _judge_nodes(self, fate: Fate) -> None:
        """A DaemonSet serves each node from that node, so what counts is the nodes that it is kept off."""
        after, index, spec = self._after, self._after.index, daemon_spec(fate.workload)
        # Where another taint keeps it from coming back already, this scenario changes nothing until it evicts.
        wanted = index.open_to(replace(spec, tolerations=tolerating(spec.tolerations, after.reach)))
        closed = (wanted | (index.selected(spec) & index.elastic)) & index.closed_to(spec.tolerations)
        evicted = index.named(pod.spec.node_name for pod, _ in fate.evictions)
        fate.lost_nodes = closed | (evicted & ~fate.moves_to)
        fate.fragile = bool(closed)
        if closed & after.carrying and after.snapshot.saw(Pod):
            served = index.named(pod.spec.node_name for pod in fate.workload.pods)
            fate.missing = (closed & after.carrying & ~served).bit_count()

    def _not_evicted(self, fate: Fate) -> list[Batch]:
        snapshot, workload = self._after.snapshot, fate.workload
        if not workload.pods and _wants_pods(workload):
            pod = new_pod(snapshot, workload)
            return [Batch(pod, [replace(pod, spec=replace(pod.spec, node_name=""))])]
        evicted = {id(pod) for pod, _ in fate.evictions}
        at_risk = (pod for pod in workload.pods if pod.spec.node_name not in self._untainted and id(pod) not in evicted)
        return batches(snapshot, workload, at_risk)

    def _judge_restarts(self, fate: Fate, batch: Batch) -> None:
        """Would the pods that wait, and those on nodes now closed to them, all find a place?"""
        after, scheduler, pod = self._after, self._after.scheduler, batch.pod
        closed = after.index.closed_to(pod.spec.tolerations) | after.timed(pod)
        waiting = [each for each in batch.replaced if not each.spec.node_name]
        restartable = [] if fate.workload.is_bare else batch.replaced
        exposed = [each for each in restartable if after.index.named([each.spec.node_name]) & closed]
        if not (need := len(waiting) + len(exposed)):
            return
        untainted = tolerant(pod, after.reach)
        if not scheduler.allowed(untainted) and self._had_a_place(untainted):
            fate.fragile |= after.explain(fate, pod)
            return
        if untainted.spec.tolerations == pod.spec.tolerations:
            return
        with scheduler.trial():
            scheduler.remove(exposed)
            with scheduler.trial():
                possible = len(scheduler.place(untainted, need))
            placed, lasting = after.place(pod, need)
            fate.cornered |= lasting < possible
            if len(placed) < len(waiting):
                fate.cornered |= not scheduler.allowed(pod) and bool(scheduler.allowed(untainted))
                fate.cornered |= scheduler.fits_by_preempting(untainted, after.carrying)
            if len(placed) >= possible:
                fate.doubts += scheduler.unmodelled(pod) if exposed else []
            elif after.explain(fate, pod):
                fate.fragile = True
                if fate.workload.pods and scheduler.fits(untainted, after.carrying):
                    fate.missing += min(len(waiting), possible - len(placed))

    def _had_a_place(self, pod: Pod) -> bool:
        """Whether it is the change of pools that leaves it with no node of the kind that it asks for."""
        snapshot, scenario = self._after.snapshot, self._after.scenario
        if not snapshot.nodes:
            return True
        return bool(scenario.removed and self._removed.open_to(pod.spec))

    @cached_property
    def _removed(self) -> NodeIndex:
        return NodeIndex([node for node in self._after.snapshot.nodes if node.name in self._after.scenario.removed])


def _wants_pods(workload: Workload) -> bool:
    controller = workload.controller
    if controller is None or controller.spec.suspend or not controller.spec.replicas:
        return False
    return not controller.ended
