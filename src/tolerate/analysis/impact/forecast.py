"""Plays a scenario out: which pods are evicted, and what becomes of their replacements."""

from collections.abc import Iterator

from tolerate.analysis.impact.aftermath import Aftermath
from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.kept_off import KeptOff
from tolerate.analysis.impact.ordered import is_ordered, queue_of
from tolerate.analysis.impact.replacements import Batch, batches, tolerant
from tolerate.analysis.impact.scenario import Scenario
from tolerate.analysis.roles import Role, Roles
from tolerate.model.controllers import Job
from tolerate.model.impacts import Eviction, Impact
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec, new_pod, ordinal
from tolerate.rules.matching import evicted_after, soonest
from tolerate.rules.nodeindex import positions, union
from tolerate.rules.resources import requests


class Forecast:
    def __init__(self, snapshot: Snapshot, roles: Roles, scenario: Scenario) -> None:
        self.snapshot, self.scenario = snapshot, scenario
        self.has_nodes = bool(snapshot.nodes or scenario.added)
        self.fates = {ref: self._evict(workload, roles.get(ref)) for ref, workload in snapshot.workloads.items()}
        evicted = {id(pod) for fate in self.fates.values() for pod, _ in fate.evictions}
        self.after = Aftermath(snapshot, scenario, (p for p in snapshot.pods if id(p) not in evicted and p.active))
        self.index, self.scheduler = self.after.index, self.after.scheduler
        self._queues: dict[Fate, list[Pod]] = {}
        if self.has_nodes:
            self._start_daemons_on_pools()
            self._replace_evicted()
            kept_off = KeptOff(self.after)
            for fate in self.fates.values():
                kept_off.judge(fate)

    def impact(self, fate: Fate) -> Impact:
        going = (*fate.evictions, *((pod, 0) for pod in fate.retired))
        evictions = sorted((pod.name, pod.spec.node_name, after) for pod, after in going)
        return Impact(
            str(fate.workload.ref),
            fate.role.name if fate.role else None,
            fate.evicted_after,
            fate.outcome,
            fate.stranded,
            tuple(Eviction(*eviction) for eviction in evictions),
            tuple(self.index.places(fate.moves_to)),
        )

    def _evict(self, workload: Workload, role: Role | None) -> Fate:
        scenario = self.scenario
        # The DaemonSet controller deletes a pod whose template lacks the toleration, whatever the pod has.
        template = daemon_spec(workload).tolerations if workload.is_daemon_set else None
        lists = {new_pod(self.snapshot, workload).spec.tolerations, *(pod.spec.tolerations for pod in workload.pods)}
        timers = [evicted_after(each, scenario.taints) for each in (*lists, template) if each is not None]
        fate = Fate(workload, role, None if workload.is_static else soonest(timers))
        needs_pods = self.snapshot.nodes and (fate.evicted_after is not None or scenario.removed)
        fate.judged = self.has_nodes and (self.snapshot.saw(Pod) or not needs_pods)
        if unreadable := self.snapshot.unreadable_controller(workload):
            fate.doubts.append(f"{unreadable} cannot be read")
        for pod in workload.pods:
            if pod.spec.node_name in scenario.removed:
                if workload.is_daemon_set or workload.is_static:
                    fate.retired.append(pod)
                else:
                    fate.evictions.append((pod, 0))
            elif fate.evicted_after is not None and (taints := scenario.taints_on.get(pod.spec.node_name)):
                deleted = template is not None and evicted_after(template, taints) == 0
                if (after := 0 if deleted else evicted_after(pod.spec.tolerations, taints)) is not None:
                    fate.evictions.append((pod, after))
        return fate

    def _start_daemons_on_pools(self) -> None:
        """Other pods may want their company."""
        if not self.index.elastic:
            return
        for workload in self.snapshot.workloads.values():
            if workload.is_daemon_set:
                for position in positions(self.index.open_to(daemon_spec(workload)) & self.index.elastic):
                    self.scheduler.place(new_pod(self.snapshot, workload), 1, 1 << position)

    def _replace_evicted(self) -> None:
        waiting = sorted(self._replacements(), key=_turn)
        while waiting:
            left = [(fate, Batch(batch.pod, rest)) for fate, batch in waiting if (rest := self._place(fate, batch))]
            stalled = sum(len(batch.replaced) for _, batch in left) == sum(len(batch.replaced) for _, batch in waiting)
            waiting = []
            for fate, batch in left:
                # Only a pod that wants company, or awaits its turn, can be helped by others being placed after it.
                wants_company = batch.pod.spec.pod_affinity or batch.pod.spec.topology_spread_constraints
                if not stalled and (wants_company or self._awaits_turn(fate, batch)):
                    waiting.append((fate, batch))
                else:
                    self._strand(fate, batch)

    def _replacements(self) -> Iterator[tuple[Fate, Batch]]:
        for fate in self.fates.values():
            if pods := [pod for pod, _ in fate.evictions]:
                fate.never_replaced = _never_replaced(fate.workload, pods)
                if fate.never_replaced:
                    fate.stranded, fate.cornered = len(pods), self._by_taint(pods)
                elif is_ordered(fate):
                    self._queues[fate] = queue_of(fate, pools_come=bool(self.scenario.added))
                    for pod in sorted(pods, key=ordinal):
                        yield fate, batches(self.snapshot, fate.workload, [pod])[0]
                else:
                    yield from ((fate, batch) for batch in batches(self.snapshot, fate.workload, pods))

    def _place(self, fate: Fate, batch: Batch) -> list[Pod]:
        """Place a batch, and return the pods whose replacements found no place."""
        if self._awaits_turn(fate, batch):
            return batch.replaced
        pod, scheduler, timed = batch.pod, self.scheduler, self.after.timed(batch.pod)
        if fate.workload.is_daemon_set:
            homes = self.index.named(old.spec.node_name for old in batch.replaced)
            homes &= self.index.open_to(daemon_spec(fate.workload))
            placed = [at for home in positions(homes) for at in scheduler.place(pod, 1, 1 << home)]
            fate.loops |= bool(homes & timed)
        else:
            fate.loops |= bool(timed) and scheduler.fits(pod, timed)
            placed, lasting = self.after.place(pod, len(batch.replaced))
            fate.cornered |= lasting < len(placed)
            fate.loops |= lasting < len(placed)
            fate.doubts += scheduler.unmodelled(pod)
        fate.moves_to |= union(1 << position for position in placed)
        if placed and fate in self._queues:
            self._queues[fate].pop()
        return batch.replaced[len(placed) :]

    def _awaits_turn(self, fate: Fate, batch: Batch) -> bool:
        return fate in self._queues and self._queues[fate][-1] is not batch.replaced[0]

    def _strand(self, fate: Fate, batch: Batch) -> None:
        fate.cornered |= self._by_taint(batch.replaced) or self.scheduler.fits(tolerant(batch.pod, self.after.reach))
        if self._awaits_turn(fate, batch):
            # It shares the lot of the pod that it waits for, which may be in doubt.
            if fate.stranded or not fate.doubts:
                fate.stranded += 1
                fate.held_up_by = self._queues[fate][-1].name
        elif fate.workload.is_daemon_set or self.after.explain(fate, batch.pod):
            fate.stranded += len(batch.replaced)

    def _by_taint(self, evicted: list[Pod]) -> bool:
        return any(pod.spec.node_name not in self.scenario.removed for pod in evicted)


def _turn(entry: tuple[Fate, Batch]) -> tuple[int, ...]:
    """The scheduler goes by priority, then by chance. Among equals, assume the worst for system pods."""
    fate, spec = entry[0], entry[1].pod.spec
    delay, size = fate.evictions[0][1], requests(spec).get("cpu", 0)
    return not fate.workload.is_daemon_set, delay, -(spec.priority or 0), fate.role is not None, -size


def _never_replaced(workload: Workload, evicted: list[Pod]) -> str | None:
    if workload.is_bare:
        return "it is a bare pod, so nothing recreates it"
    job = workload.maker_of(evicted[0])
    if isinstance(job, Job) and job.spec.pod_failure_policy is None:
        failures = job.status.failed + sum(1 for pod in evicted if workload.maker_of(pod) is job)
        if failures > job.spec.backoff_limit:
            return f"evictions count as failures, and pass the Job's backoffLimit of {job.spec.backoff_limit}"
    return None
