"""The pods that a toleration lets start at once, where the taint is on nodes already."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import msgspec

from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import lacking
from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Finding, Remedy
from tolerate.results.plans import Step
from tolerate.scheduler.admission import daemon_spec, new_pod
from tolerate.scheduler.nodeindex import NodeSet, positions, union
from tolerate.scheduler.scheduler import Scheduler
from tolerate.simulate.replacements import tolerant

# The most that a PriorityClass of an administrator's own may have.
_HIGHEST_PRIORITY = 1_000_000_000


class Starts:
    """Ask in the order of the stages, since each step's pods take room from the next."""

    def __init__(self, state: ClusterState, repaired: Collection[Ref]) -> None:
        self._snapshot, self._index, self._services, self._repaired = (
            state.snapshot,
            state.index,
            state.services,
            repaired,
        )

    def noted(self, step: Step, *, may_preempt: bool) -> Step:
        """The step with the number of pods to wait for; or refused, if they would cost running pods their place."""
        tainted = union(self._index.taints.get(taint, 0) for taint in step.protect)
        workload = step.workload
        if not (step.planned and workload and tainted):
            return step
        starting, preempting = 0, 0
        for pod, among in self._waiting(step, workload, tainted):
            if placed := self._scheduler.place(pod, 1, among):
                starting += self._index.nodes[placed[0]].ready and not self._scheduler.unmodelled(pod)
            elif self._scheduler.fits_by_preempting(pod, among):
                preempting |= among & self._scheduler.allowed(pod)
        if preempting and not may_preempt:
            harm = f"would preempt running pods on {some(self._index.names(preempting))}"
            refusal = f"with the toleration it {harm}; make room there, or name it with --only"
            return replace(step, edit=None, record=None, refusal=refusal, bound_pods_only=True)
        if preempting:
            step = replace(step, findings=(_preemption(step.change.ref, self._index.names(preempting)),))
        if starting and workload.is_daemon_set and (webhook := self._dead_webhook(workload)):
            return step.adding(f"its missing pods cannot be created until the webhook {webhook} answers")
        return replace(step, starts=starting)

    def _waiting(self, step: Step, workload: Workload, tainted: NodeSet) -> list[tuple[Pod, NodeSet]]:
        """Each pod that the taints keep from running, as it is afterwards, with the nodes that open to it."""
        if not workload.is_daemon_set:
            pending = (pod for pod in workload.pods if not pod.spec.node_name)
            return [(tolerant(p, step.protect), tainted) for p in pending if lacking(p.spec.tolerations, step.protect)]
        if step.edit is None:
            return []
        index, template = self._index, workload.template.having(tolerations=step.edit.after)
        opened = index.open_to(daemon_spec(workload, template)) & ~index.open_to(daemon_spec(workload))
        opened &= ~index.named(pod.spec.node_name for pod in workload.pods)
        pod = self._with_priority(new_pod(self._snapshot, workload, template))
        return [(pod, 1 << position) for position in positions(opened)]

    def _with_priority(self, pod: Pod) -> Pod:
        """Only a pod shows a class's value. With none to ask, it may be any."""
        if pod.spec.priority is not None or not (name := pod.spec.priority_class_name):
            return pod
        values = (other.spec.priority for other in self._snapshot.pods if other.spec.priority_class_name == name)
        spec = msgspec.structs.replace(pod.spec, priority=next(values, _HIGHEST_PRIORITY))
        return msgspec.structs.replace(pod, spec=spec)

    def _dead_webhook(self, workload: Workload) -> str | None:
        services = self._services
        for hook in services.refusing(new_pod(self._snapshot, workload)):
            if not any(backend.ref in self._repaired for backend in services.backends(services.find(hook.service))):
                return hook.webhook.name
        return None

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self._snapshot, self._index, (pod for pod in self._snapshot.pods if pod.active))


def _preemption(ref: str, nodes: list[str]) -> Finding:
    return Finding(
        code="repair-preempts",
        severity="warning",
        subject=ref,
        message=f"Its pods have no room on {some(nodes)}, so the scheduler will preempt pods of lower priority.",
        remedy=Remedy("add-nodes", ref, "Make room first, or leave it out with --exclude."),
    )
