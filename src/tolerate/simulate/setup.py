"""What every run of one change starts from, and what they can share."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import Taints
from tolerate.kube.base import condition
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.services import MutatingWebhookConfiguration
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import daemon_spec, is_outdated, labels_passed_on, new_pod, ordinal, replacement
from tolerate.scheduler.budgets import Covered
from tolerate.scheduler.matching import evicted_after, selects, soonest
from tolerate.scheduler.nodeindex import NodeIndex
from tolerate.scheduler.preemption import Preemption
from tolerate.scheduler.resources import requests
from tolerate.scheduler.rollouts import revision_of
from tolerate.simulate.admission import broken_revision, refusals
from tolerate.simulate.change import NodeChange
from tolerate.simulate.gates import Gates
from tolerate.simulate.impact import NeverReplaced, WorkloadImpact
from tolerate.simulate.offers import Offers
from tolerate.simulate.placement import Placement
from tolerate.simulate.replacements import likeness


class NewPod(NamedTuple):
    """It stands for the replacements of alike pods."""

    pod: Pod
    refusal: NeverReplaced | None
    # What could decide its placement and is not modelled.
    doubts: list[str]
    # Its node lists no such resource, so dynamic resource allocation must serve it.
    unlisted_resource: str | None
    # Those of the old pod's that select it too.
    budgets: list[Covered]
    # Why it will not become ready, though the old pod was.
    fault: NeverReplaced | None = None


class Setup:
    """`after` has the nodes once the change is done. Each has the same position in this `index`."""

    def __init__(self, before: ClusterState, change: NodeChange, after: NodeIndex, taints: Taints) -> None:
        self.before, self.snapshot, self.change = before, before.snapshot, change
        self.index = after
        if change.cordoned or change.loss.nodes:
            self.index = NodeIndex(change.begun_on(self.snapshot.nodes), lambda n: (n.name in change.gone, n.name))
        self.placement = Placement(before, change, self.index, taints)
        self.scheduler = self.placement.scheduler
        self.offers, self.preemption = Offers(self.placement), Preemption(self.scheduler)
        self.gates = Gates(before)
        self._new_pods: dict[tuple[Workload, bytes, bool], NewPod] = {}
        self._free: dict[str, list[float]] = {}
        self._ready: dict[Workload, int] = {}
        self._failing: dict[Workload, set[str]] = {}
        self._evicted_after: dict[Workload, int | None] = {}

    @contextmanager
    def trial(self) -> Iterator[None]:
        with self.index.trial(), self.scheduler.trial():
            self.index.absent = self.placement.successors
            yield

    @cached_property
    def left_at_start(self) -> Callable[[int, str], float]:
        """Ask for it before a trial that moves any pod."""
        return self.scheduler.capacity.copy()

    def free(self, resource: str) -> list[float]:
        """What each node has before the change."""
        if resource not in self._free:
            self._free[resource] = [self.left_at_start(at, resource) for at in range(len(self.index.nodes))]
        return self._free[resource]

    def new_pod(self, workload: Workload, old: Pod) -> NewPod:
        """For a Pending pod, that pod itself."""
        key = workload, likeness(workload, old), not old.spec.node_name
        if key not in self._new_pods:
            made = self._made(workload, old) if old.spec.node_name else None
            self._new_pods[key] = made or NewPod(old, None, [], None, self.budgets_of(old))
        return self._new_pods[key]

    def _made(self, workload: Workload, old: Pod) -> NewPod:
        pod, node = replacement(self.snapshot, workload, old), self.snapshot.get(Node, old.spec.node_name)
        doubts = [] if workload.is_daemon_set else self.scheduler.unmodelled(pod)
        controllers = filter(None, (workload.controller, *workload.children))
        if any(condition(each.status.conditions, "ReplicaFailure").status == "True" for each in controllers):
            doubts.append("the API server has been refusing its new pods")
        unlisted = (name for name in requests(old.spec) if "/" in name and node and name not in node.status.allocatable)
        policies = (each.policy for each in self.before.services.policies_on(old) if each.is_newer_than(old))
        doubts += [f"{policy.ref} is newer than its pods, and may refuse new ones" for policy in policies]
        if rival := self.gates.quota_rival(workload):
            doubts.append(f"{rival} may take the quota that its pods free")
        maker, refusal = workload.controller_of(old), next(refusals(self.before, workload, pod), None)
        updated = maker and (workload.is_daemon_set or (is_outdated(maker, old) and ordinal(old) >= maker.partition))
        fault = broken_revision(workload) if updated else None
        return NewPod(pod, refusal, doubts, next(unlisted, None), self._budgets_passed_on(workload, old), fault)

    def _budgets_passed_on(self, workload: Workload, old: Pod) -> list[Covered]:
        """A label that the template lacks may come from a webhook. Otherwise it was put on the pod."""
        budgets, hooks = self.budgets_of(old), self.before.services.called_for(old)
        if not budgets or any(isinstance(hook.configuration, MutatingWebhookConfiguration) for hook in hooks):
            return budgets
        labels = labels_passed_on(workload, old)
        return [each for each in budgets if selects(each.selector, labels)]

    def impact(self, workload: Workload) -> WorkloadImpact:
        """With nothing done to it yet."""
        snapshot, change = self.snapshot, self.change
        impact = WorkloadImpact(workload, self.before.roles.get(workload.ref), self.evicted_after(workload))
        needs_pods = snapshot.nodes and (impact.evicted_after is not None or change.vacated)
        if has_nodes := bool(snapshot.nodes or change.added):
            impact.fewest_ready = self.ready(workload)
        impact.judged = has_nodes and (snapshot.saw(Pod) or not needs_pods)
        if unreadable := snapshot.unreadable_controller(workload):
            impact.doubts.append(f"{unreadable} cannot be read")
        return impact

    def ready(self, workload: Workload) -> int:
        if workload not in self._ready:
            self._ready[workload] = sum(pod.ready for pod in workload.pods)
        return self._ready[workload]

    def is_failing(self, pod: Pod) -> bool:
        """It runs on a sound node and is not ready, so the fault is its own."""
        return not (pod.ready or self.placement.dead & self.index.named([pod.spec.node_name]))

    def failing_revisions(self, workload: Workload) -> set[str]:
        """Those of which every pod that has a node is failing."""
        if workload not in self._failing:
            placed = [(revision_of(pod), self.is_failing(pod)) for pod in workload.pods if pod.spec.node_name]
            self._failing[workload] = {name for name, _ in placed} - {name for name, fails in placed if not fails}
        return self._failing[workload]

    def evicted_after(self, workload: Workload) -> int | None:
        if workload.is_static or not self.change.taints:
            return None
        if workload not in self._evicted_after:
            lists = {
                new_pod(self.snapshot, workload).spec.tolerations,
                *(pod.spec.tolerations for pod in workload.pods),
            }
            lists |= {daemon_spec(workload).tolerations} if workload.is_daemon_set else set()
            self._evicted_after[workload] = soonest(evicted_after(each, self.change.taints) for each in lists)
        return self._evicted_after[workload]

    def budgets_of(self, pod: Pod) -> list[Covered]:
        """Of a replacement too, which has the metadata of a pod that it replaces."""
        return self._budgets.get(id(pod.metadata), [])

    @cached_property
    def _budgets(self) -> dict[int, list[Covered]]:
        found = defaultdict(list)
        for covered in self.before.budgets:
            for _, pod in covered.pods:
                found[id(pod.metadata)].append(covered)
        return found
