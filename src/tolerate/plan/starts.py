"""The pods that a toleration lets start at once, where the taint is on nodes already."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import msgspec

from tolerate.cluster.services import Hook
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
from tolerate.scheduler.rollouts import missing_replicas
from tolerate.simulate.placement import Placement
from tolerate.simulate.replacements import tolerant

# The most that a PriorityClass of an administrator's own may have.
_HIGHEST_PRIORITY = 1_000_000_000


class Starts:
    """Ask in the order of the stages, since each step's pods take room from the next."""

    def __init__(self, state: ClusterState, repaired: Collection[Ref]) -> None:
        self._snapshot, self._index, self._services = state.snapshot, state.index, state.services
        self._state, self._repaired = state, repaired

    def noted(self, step: Step, *, may_preempt: bool) -> Step:
        """The step with the number of pods to wait for; or refused, if they would cost running pods their place."""
        tainted = union(self._index.taints.get(taint, 0) for taint in step.protect)
        workload = step.workload
        if not (step.planned and workload and tainted):
            return step
        unbound = (pod for pod in workload.pods if not pod.spec.node_name and not workload.is_daemon_set)
        pending = [(tolerant(p, step.protect), tainted) for p in unbound if lacking(p.spec.tolerations, step.protect)]
        starting, preempting = self._placement.start(pending)
        unmade, more = self._placement.start(self._unmade(step, workload, tainted))
        if preempting := preempting | more:
            nodes = self._index.names(preempting)
            if not may_preempt:
                harm = f"would preempt running pods on {some(nodes)}"
                refusal = f"with the toleration it {harm}; make room there, or name it with --only"
                return replace(step, edit=None, record=None, refusal=refusal, bound_pods_only=True)
            step = replace(step, findings=(_preemption(step.change.ref, nodes),))
        refusing = self._services.refusing(new_pod(self._snapshot, workload)) if unmade else []
        if dead := next((hook for hook in refusing if not self._comes_back(hook)), None):
            return _behind(replace(step, starts=starting), dead, has_pods=bool(workload.pods))
        # Pods that are missing for a reason that this repair leaves as it is are not waited for.
        in_turn = workload.ref.kind == "StatefulSet" and starting == sum(not pod.ready for pod in workload.pods) > 0
        return replace(step, starts=starting + (unmade if workload.is_daemon_set or refusing or in_turn else 0))

    def _unmade(self, step: Step, workload: Workload, tainted: NodeSet) -> list[tuple[Pod, NodeSet]]:
        """The pods that its controller has yet to make, each with the nodes that the toleration opens to it."""
        if step.edit is None:
            return []
        index, template = self._index, workload.template.having(tolerations=step.edit.after)
        if workload.is_daemon_set:
            opened = index.open_to(daemon_spec(workload, template)) & ~index.open_to(daemon_spec(workload))
            homes = [1 << at for at in positions(opened & ~index.named(pod.spec.node_name for pod in workload.pods))]
        else:
            homes = [tainted] * missing_replicas(workload)
        pod = self._with_priority(new_pod(self._snapshot, workload, template))
        return [(pod, nodes) for nodes in homes]

    def _with_priority(self, pod: Pod) -> Pod:
        """Only a pod shows a class's value. With none to ask, it may be any."""
        if pod.spec.priority is not None or not (name := pod.spec.priority_class_name):
            return pod
        values = (other.spec.priority for other in self._snapshot.pods if other.spec.priority_class_name == name)
        spec = msgspec.structs.replace(pod.spec, priority=next(values, _HIGHEST_PRIORITY))
        return msgspec.structs.replace(pod, spec=spec)

    def _comes_back(self, hook: Hook) -> bool:
        """Its backend is being repaired, and has a pod or can make one."""
        return any(
            backend.ref in self._repaired
            and (backend.pods or hook not in self._services.refusing(new_pod(self._snapshot, backend)))
            for backend in self._services.backends(self._services.find(hook.service))
        )

    @cached_property
    def _placement(self) -> Placement:
        return Placement.as_it_stands(self._state)


def _behind(step: Step, hook: Hook, *, has_pods: bool) -> Step:
    name = hook.webhook.name
    finding = Finding(
        code="webhook-blocks-pods",
        severity="warning" if has_pods else "error",
        subject=step.change.ref,
        message=f"The toleration cannot bring its missing pods back: the webhook {name} is down and refuses them.",
        remedy=Remedy("review", str(hook.configuration.ref), "Set its failurePolicy to Ignore until its backend runs."),
    )
    step = step.adding(f"its missing pods cannot be created until the webhook {name} answers")
    return replace(step, findings=(*step.findings, finding))


def _preemption(ref: str, nodes: list[str]) -> Finding:
    return Finding(
        code="repair-preempts",
        severity="warning",
        subject=ref,
        message=f"Its pods have no room on {some(nodes)}, so the scheduler will preempt pods of lower priority.",
        remedy=Remedy("add-nodes", ref, "Make room first, or leave it out with --exclude."),
    )
