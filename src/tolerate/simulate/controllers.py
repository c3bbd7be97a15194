"""What the controllers do about a change: which pods are evicted, and what becomes of their replacements."""

from collections import Counter
from collections.abc import Iterator

from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import Taints
from tolerate.kube.base import condition
from tolerate.kube.controllers import Job, StatefulSet
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.taints import Tolerations
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import CONTROL_PLANE, Role
from tolerate.scheduler.admission import daemon_spec, new_pod, ordinal
from tolerate.scheduler.matching import evicted_after, soonest
from tolerate.scheduler.nodeindex import NodeIndex, positions, union
from tolerate.scheduler.resources import requests
from tolerate.scheduler.rollouts import desired_healthy
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import Replacement, WorkloadImpact
from tolerate.simulate.kept_off import KeptOff
from tolerate.simulate.placement import Placement
from tolerate.simulate.replacements import Batch, batches, tolerant


class Controllers:
    def __init__(self, before: ClusterState, change: NodeChange, index: NodeIndex, taints: Taints) -> None:
        self.snapshot, self.change, self.index = before.snapshot, change, index
        self._services = before.services
        self._has_nodes = bool(self.snapshot.nodes or change.added)
        # With no change, the timers that run now are played out.
        present = {node.name: node.taints for node in index.nodes if node.spec.taints} if change.is_empty else {}
        self._taints_on = present or change.taints_on
        self.impacts = {ref: self._evict(each, before.roles.get(ref)) for ref, each in self.snapshot.workloads.items()}
        evicted = {id(pod) for impact in self.impacts.values() for pod, _ in impact.evictions}
        staying = (pod for pod in self.snapshot.pods if id(pod) not in evicted and pod.active)
        self.placement = Placement(self.snapshot, change, index, taints, staying)
        self.scheduler = self.placement.scheduler
        self._queues: dict[WorkloadImpact, list[Pod]] = {}
        if self._has_nodes:
            self._start_daemons_on_pools()
            self._replace_evicted()
            kept_off = KeptOff(before, self.placement)
            for impact in self.impacts.values():
                kept_off.judge(impact)
                impact.fewest_ready = _fewest_ready(impact, before, change)

    def _evict(self, workload: Workload, role: Role | None) -> WorkloadImpact:
        change = self.change
        # The DaemonSet controller deletes a pod whose template lacks the toleration, whatever the pod has.
        template = daemon_spec(workload).tolerations if workload.is_daemon_set else None
        impact = WorkloadImpact(workload, role, self._evicted_after(workload, template))
        needs_pods = self.snapshot.nodes and (impact.evicted_after is not None or change.removed)
        impact.judged = self._has_nodes and (self.snapshot.saw(Pod) or not needs_pods)
        if unreadable := self.snapshot.unreadable_controller(workload):
            impact.doubts.append(f"{unreadable} cannot be read")
        exposed = not workload.is_static and (impact.evicted_after is not None or change.is_empty)
        for pod in workload.pods:
            if pod.spec.node_name in change.removed:
                if workload.is_daemon_set or (workload.is_static and role is not CONTROL_PLANE):
                    impact.retired.append(pod)
                else:
                    impact.evictions.append((pod, 0))
            elif exposed and (taints := self._taints_on.get(pod.spec.node_name)):
                deleted = template is not None and evicted_after(template, taints) == 0
                if (after := 0 if deleted else evicted_after(pod.spec.tolerations, taints)) is not None:
                    impact.evictions.append((pod, after))
        return impact

    def _evicted_after(self, workload: Workload, template: Tolerations | None) -> int | None:
        if workload.is_static or not self.change.taints:
            return None
        lists = {new_pod(self.snapshot, workload).spec.tolerations, *(pod.spec.tolerations for pod in workload.pods)}
        return soonest(evicted_after(each, self.change.taints) for each in (*lists, template) if each is not None)

    def _start_daemons_on_pools(self) -> None:
        """Other pods may have affinity to them."""
        if not self.index.elastic:
            return
        for workload in self.snapshot.workloads.values():
            if workload.is_daemon_set:
                for position in positions(self.index.open_to(daemon_spec(workload)) & self.index.elastic):
                    self.scheduler.place(new_pod(self.snapshot, workload), 1, 1 << position)

    def _replace_evicted(self) -> None:
        waiting = sorted(self._replacements(), key=_turn)
        while waiting:
            left = [
                (impact, Batch(batch.pod, rest)) for impact, batch in waiting if (rest := self._place(impact, batch))
            ]
            stalled = sum(len(batch.replaced) for _, batch in left) == sum(len(batch.replaced) for _, batch in waiting)
            waiting = []
            for impact, batch in left:
                # Only affinity, a spread constraint or a StatefulSet's order makes a pod depend on later ones.
                depends_on_others = batch.pod.spec.pod_affinity or batch.pod.spec.topology_spread_constraints
                if not stalled and (depends_on_others or self._awaits_turn(impact, batch)):
                    waiting.append((impact, batch))
                else:
                    self._strand(impact, batch)

    def _replacements(self) -> Iterator[tuple[WorkloadImpact, Batch]]:
        for impact in self.impacts.values():
            if pods := [pod for pod, _ in impact.evictions]:
                impact.never_replaced = _never_replaced(impact.workload, pods) or self._refused(impact.workload)
                impact.doubts += _doubts_of_replacing(impact.workload, pods)
                if impact.never_replaced:
                    impact.stranded, impact.needs_toleration = len(pods), self._by_taint(pods)
                elif is_ordered(impact):
                    self._queues[impact] = queue_of(impact, pools_come=bool(self.change.added))
                    for pod in sorted(pods, key=ordinal):
                        yield impact, batches(self.snapshot, impact.workload, [pod])[0]
                else:
                    yield from ((impact, batch) for batch in batches(self.snapshot, impact.workload, pods))

    def _refused(self, workload: Workload) -> str | None:
        """A webhook's match conditions may spare the pod, and are not evaluated."""
        hooks = self._services.refusing(new_pod(self.snapshot, workload)) if self._services.hooks else ()
        name = next((hook.webhook.name for hook in hooks if not hook.webhook.match_conditions), None)
        return name and f"the webhook {name} is down, and refuses new pods"

    def _place(self, impact: WorkloadImpact, batch: Batch) -> list[Pod]:
        """Place a batch, and return the pods whose replacements found no place."""
        if self._awaits_turn(impact, batch):
            return batch.replaced
        pod, scheduler, timed = batch.pod, self.scheduler, self.placement.timed(batch.pod)
        if impact.workload.is_daemon_set:
            homes = self.index.named(old.spec.node_name for old in batch.replaced)
            homes &= self.index.open_to(daemon_spec(impact.workload))
            placed = [at for home in positions(homes) for at in scheduler.place(pod, 1, 1 << home)]
            impact.loops |= bool(homes & timed)
        else:
            impact.loops |= bool(timed) and scheduler.fits(pod, timed)
            placed, lasting = self.placement.place(pod, len(batch.replaced))
            impact.needs_toleration |= lasting < len(placed)
            impact.loops |= lasting < len(placed)
            impact.doubts += scheduler.unmodelled(pod)
        impact.replacements += (Replacement(old, pod, at) for old, at in zip(batch.replaced, placed, strict=False))
        impact.moves_to |= union(1 << position for position in placed)
        if placed and impact in self._queues:
            self._queues[impact].pop()
        return batch.replaced[len(placed) :]

    def _awaits_turn(self, impact: WorkloadImpact, batch: Batch) -> bool:
        return impact in self._queues and self._queues[impact][-1] is not batch.replaced[0]

    def _strand(self, impact: WorkloadImpact, batch: Batch) -> None:
        impact.needs_toleration |= self._by_taint(batch.replaced) or self.scheduler.fits(
            tolerant(batch.pod, self.placement.reach)
        )
        if self._awaits_turn(impact, batch):
            # It has the outcome of the pod that it waits for, which may be in doubt.
            if impact.stranded or not impact.doubts:
                impact.stranded += 1
                impact.held_up_by = self._queues[impact][-1].name
        elif impact.workload.is_daemon_set:
            impact.stranded += len(batch.replaced)
        elif resource := self._unlisted_resource(batch):
            impact.doubts.append(f"its node lists no {resource}, so dynamic resource allocation must serve that")
        elif self.placement.explain(impact, batch.pod):
            impact.stranded += len(batch.replaced)
            impact.replacements += (Replacement(old, batch.pod, None) for old in batch.replaced)

    def _unlisted_resource(self, batch: Batch) -> str | None:
        node = self.snapshot.get(Node, batch.replaced[0].spec.node_name)
        extended = (name for name in requests(batch.replaced[0].spec) if "/" in name)
        return next((name for name in extended if node and name not in node.status.allocatable), None)

    def _by_taint(self, evicted: list[Pod]) -> bool:
        return any(pod.spec.node_name not in self.change.removed for pod in evicted)


def _fewest_ready(impact: WorkloadImpact, before: ClusterState, change: NodeChange) -> int:
    """Pods that go at one time go together, and their replacements are ready before the next timer runs out."""
    ready = sum(pod.ready for pod in impact.workload.pods) - sum(pod.ready for pod in impact.retired)
    by_delay = Counter(after for pod, after in impact.evictions if pod.ready)
    fewest = ready - min(max(impact.stranded, *by_delay.values(), 0), by_delay.total())
    if by_delay and all(pod.spec.node_name in change.removed for pod, _ in impact.evictions):
        # A drain honours budgets, though it may then never end.
        own = before.budgets_of(impact.workload)
        return max(
            fewest, min(ready, max((desired_healthy(each.budget.spec, each.workloads) for each in own), default=0))
        )
    return fewest


def _turn(entry: tuple[WorkloadImpact, Batch]) -> tuple[int, ...]:
    """The scheduler goes by priority, then by chance. Among equals, assume the worst for system pods."""
    impact, spec = entry[0], entry[1].pod.spec
    delay, size = impact.evictions[0][1], requests(spec).get("cpu", 0)
    return not impact.workload.is_daemon_set, delay, -(spec.priority or 0), impact.role is not None, -size


def _doubts_of_replacing(workload: Workload, evicted: list[Pod]) -> Iterator[str]:
    controllers = filter(None, (workload.controller, *workload.children))
    if any(condition(each.status.conditions, "ReplicaFailure").status == "True" for each in controllers):
        yield "the API server has been refusing its new pods"
    if isinstance(job := workload.controller_of(evicted[0]), Job):
        policy = job.spec.pod_failure_policy
        if not policy.ignores_evictions if policy else job.spec.backoff_limit_per_index is not None:
            yield "its podFailurePolicy or backoffLimitPerIndex may fail the Job for an eviction"


def _never_replaced(workload: Workload, evicted: list[Pod]) -> str | None:
    if workload.is_static:
        return "it is a static pod, which runs on its own node alone"
    if workload.is_bare:
        return "it is a bare pod, so nothing recreates it"
    job = workload.controller_of(evicted[0])
    if isinstance(job, Job) and job.spec.pod_failure_policy is None and job.spec.backoff_limit_per_index is None:
        failures = job.status.failed + sum(1 for pod in evicted if workload.controller_of(pod) is job)
        if failures > job.spec.backoff_limit:
            return f"evictions count as failures, and pass the Job's backoffLimit of {job.spec.backoff_limit}"
    return None


def is_ordered(impact: WorkloadImpact) -> bool:
    controller = impact.workload.controller
    return isinstance(controller, StatefulSet) and controller.spec.pod_management_policy != "Parallel"


def queue_of(impact: WorkloadImpact, *, pools_come: bool) -> list[Pod]:
    """Its pods that will not be ready just after the change, with the first to be made last."""
    evicted = [pod for pod, _ in impact.evictions]
    failing = [pod for pod in impact.surviving if condition(pod.status.conditions, "Ready").status == "False"]
    # A new pool may be what a Pending pod waits for.
    pending = [pod for pod in impact.workload.pods if not (pod.spec.node_name or pools_come)]
    return sorted(evicted + failing + pending, key=ordinal, reverse=True)
