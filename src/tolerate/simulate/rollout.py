"""Whether a workload's pods can be replaced with no harm. What cannot be shown to be harmless is a hazard."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tolerate.cluster.state import ClusterState
from tolerate.kube.controllers import TEMPLATE_HASH, Deployment
from tolerate.kube.pods import Pod, Template
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.kube.storage import PersistentVolumeClaim
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.kinds import NODE_CLASS_KINDS
from tolerate.platforms.roles import CLUSTER_DNS, NETWORKING, NODE_DNS_CACHE, WEBHOOK_BACKEND
from tolerate.scheduler.admission import daemon_spec, new_pod
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeSet, positions, union
from tolerate.scheduler.rollouts import (
    is_mid_rollout,
    most_surge,
    most_unavailable,
    progress,
    restarted_by_a_change,
    rolls_on_change,
)
from tolerate.scheduler.scheduler import Scheduler
from tolerate.simulate.placement import Placement
from tolerate.simulate.replacements import Batch, batches, spell_reasons


class Hazard(NamedTuple):
    # Completes "a rollout would ...".
    text: str
    # False where it would only fail to finish, or is not shown to be harmless.
    loses_pods: bool = True


class _Replacing(NamedTuple):
    """Some pods of one workload, and the pods that would take their places."""

    workload: Workload
    template: Template
    pods: list[Pod]
    batches: list[Batch]
    # How many old pods may be gone before a new one is ready, and how many new ones may start beside the old.
    unavailable: int
    surge: int


class Restarts:
    """Judges the cluster as it is now, since that is where the pods would be replaced.

    `admitted` is the new pod as a dry run returned it. Admission may add to what it requests.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state, self._snapshot, self._roles, self._services = state, state.snapshot, state.roles, state.services

    def hazard(self, workload: Workload, template: Template, admitted: Pod | None = None) -> Hazard | None:
        """Of a rollout to this template."""
        controller, total = workload.controller, len(workload.pods)
        assert controller
        if not (pods := restarted_by_a_change(workload)) or not self._snapshot.nodes:
            return None
        groups = self._batches(workload, pods, template, admitted)
        pace = most_unavailable(controller, total), most_surge(controller, total)
        return self._worst(_Replacing(workload, template, pods, groups, *pace))

    def eviction_hazard(self, workload: Workload, pod: Pod, admitted: Pod | None = None) -> Hazard | None:
        groups = self._batches(workload, [pod], workload.template, admitted)
        return self._worst(_Replacing(workload, workload.template, [pod], groups, 1, 0))

    def _worst(self, replacing: _Replacing) -> Hazard | None:
        placement = self._on_own_nodes if replacing.workload.is_daemon_set else self._anywhere
        checks = (
            self._refused,
            self._stalled,
            placement,
            self._contested,
            self._gap,
            self._over_budget,
            self._unproven,
        )
        found = []
        for check in checks:
            with self._scheduler.trial():
                found += list(check(replacing))
        return max(found, key=lambda hazard: hazard.loses_pods, default=None)

    def _batches(self, workload: Workload, pods: list[Pod], template: Template, admitted: Pod | None) -> list[Batch]:
        groups = batches(self._snapshot, workload, pods, template)
        if admitted is None:
            return groups
        names = ("containers", "init_containers", "overhead", "priority", "node_selector")
        fields = {name: getattr(admitted.spec, name) for name in names}
        return [Batch(replace(pod, spec=replace(pod.spec, **fields)), replaced) for pod, replaced in groups]

    @cached_property
    def _placement(self) -> Placement:
        return Placement.as_it_stands(self._state)

    @property
    def _scheduler(self) -> Scheduler:
        return self._placement.scheduler

    def _refused(self, replacing: _Replacing) -> Iterator[Hazard]:
        for hook in self._services.refusing(new_pod(self._snapshot, replacing.workload, replacing.template)):
            text = f"lose pods, since the webhook {hook.webhook.name} is down and refuses new ones"
            yield Hazard(text, any(pod.spec.node_name for pod in replacing.pods))

    def _on_own_nodes(self, replacing: _Replacing) -> Iterator[Hazard]:
        scheduler, index = self._scheduler, self._scheduler.index
        spec = daemon_spec(replacing.workload, replacing.template)
        open_nodes = index.open_to(spec)

        def without_room() -> NodeSet:
            with scheduler.trial():
                return union(
                    home
                    for pod, replaced in replacing.batches
                    for old in replaced
                    if (home := index.named([old.spec.node_name])) and not scheduler.place(pod, 1, home & open_nodes)
                )

        if replacing.surge and (crowded := without_room() & open_nodes):
            yield from self._no_surge(replacing, replacing.batches[0].pod, crowded)
        scheduler.remove(replacing.pods)
        if lost := without_room():
            first = 1 << next(positions(lost))
            taints = [taint for taint, nodes in index.untolerated(spec.tolerations).items() if nodes & first]
            cause = f"the taint {taints[0]} keeps a new one off" if taints else "a new one would not fit"
            yield Hazard(f"lose its pod on {some(index.names(lost))}, where {cause}")

    def _anywhere(self, replacing: _Replacing) -> Iterator[Hazard]:
        scheduler = self._scheduler
        # A surge pod belongs to a new ReplicaSet, and so has another hash than the pods beside it.
        first = replacing.batches[0].pod
        extra = replace(first, metadata=replace(first.metadata, labels=first.labels | {TEMPLATE_HASH: ""}))
        with scheduler.trial():
            surged = len(scheduler.place(extra, replacing.surge))
            if surged < replacing.surge:
                yield from self._no_surge(replacing._replace(unavailable=replacing.unavailable + surged), extra)
        scheduler.remove(replacing.pods)
        for pod, replaced in replacing.batches:
            bound = sum(1 for old in replaced if old.spec.node_name)
            if bound and (doubts := scheduler.unmodelled(pod)):
                yield Hazard(f"risk its pods: their placement is not modelled, since {doubts[0]}")
            if (fitting := len(self._placement.place(pod, len(replaced))[0])) < bound:
                reasons = "; ".join(spell_reasons(scheduler.why_not(pod), 2))
                yield Hazard(f"lose {count(bound - fitting, 'pod')} with no place ({reasons})")

    def _no_surge(self, replacing: _Replacing, pod: Pod, among: NodeSet = EVERYWHERE) -> Iterator[Hazard]:
        if self._scheduler.fits_by_preempting(pod, among):
            yield Hazard("preempt other pods, since it starts a new pod first and that has no room")
        elif not replacing.unavailable:
            yield Hazard("never finish, since it must start a new pod first and that has no place", False)

    def _contested(self, replacing: _Replacing) -> Iterator[Hazard]:
        """The scheduler hands freed room to a Pending pod before the replacement exists, whatever their priorities."""
        scheduler = self._scheduler
        hosts = scheduler.index.named(pod.spec.node_name for pod in replacing.pods)
        own = {pod.ref for pod in replacing.workload.pods}
        waiting = [batch for batch in self._pending if batch.pod.ref not in own]
        unplaced = [pod for pod, replaced in waiting if len(scheduler.place(pod, len(replaced))) < len(replaced)]
        scheduler.remove(replacing.pods)
        if rival := next((pod for pod in unplaced if scheduler.fits(pod, hosts)), None):
            yield Hazard(f"lose pods, since the Pending {rival.ref} would take the room that an old one frees")

    @cached_property
    def _pending(self) -> list[Batch]:
        """The pods that wait for a node, with alike ones judged once."""
        alike: dict[bytes, list[Pod]] = {}
        for pod in self._snapshot.pods_on.get("", ()):
            if pod.active:
                alike.setdefault(msgspec.msgpack.encode((pod.namespace, pod.spec, pod.labels)), []).append(pod)
        return [Batch(pods[0], pods) for pods in alike.values()]

    def _gap(self, replacing: _Replacing) -> Iterator[Hazard]:
        workload, role = replacing.workload, self._roles.get(replacing.workload.ref)
        ready = sum(pod.ready for pod in workload.pods)
        # A DaemonSet leaves each node in turn without its pod. That costs a request only if it answers any.
        serves = not workload.is_daemon_set or role in (WEBHOOK_BACKEND, CLUSTER_DNS)
        if serves and 0 < ready <= min(replacing.unavailable, len(replacing.pods)):
            yield Hazard("leave it with no ready pod for a time")
        elif role == NODE_DNS_CACHE and ready and replacing.unavailable:
            yield Hazard("leave each node in turn without DNS")

    def _over_budget(self, replacing: _Replacing) -> Iterator[Hazard]:
        """No controller asks a budget before it rolls."""
        down = min(replacing.unavailable, len(replacing.pods))
        for covered in self._state.budgets_of(replacing.workload):
            if (allowed := covered.allowed(covered.healthy)) < down:
                limit = f"its disruption budget {covered.budget.name} allows {allowed or 'none'}"
                yield Hazard(f"stop {count(down, 'pod')} at a time, and {limit}")

    def _stalled(self, replacing: _Replacing) -> Iterator[Hazard]:
        index, pod = self._scheduler.index, replacing.batches[0].pod
        used = index.named(old.spec.node_name for old in replacing.workload.pods) | self._scheduler.allowed(pod)
        if dead := [node.name for node in index.members(used) if not node.ready]:
            yield Hazard(f"stall on {some(dead)}, which {'is' if len(dead) == 1 else 'are'} not Ready", False)
        # A StatefulSet's pod is gone before its replacement is made, and a DaemonSet's stays on its node.
        moving = isinstance(replacing.workload.controller, Deployment) or replacing.workload.ref.kind == "ReplicaSet"
        for name in pod.spec.claims:
            claim = self._snapshot.get(PersistentVolumeClaim, name, pod.namespace)
            modes = set(claim.spec.access_modes) if claim else set()
            shared = replacing.surge or len(replacing.workload.pods) > 1
            if "ReadWriteOncePod" in modes and replacing.surge:
                yield Hazard(f"stall, since only one pod at a time can use the ReadWriteOncePod claim {name}", False)
            elif modes == {"ReadWriteOnce"} and moving and shared:
                yield Hazard(f"stall if a new pod lands on another node than the ReadWriteOnce claim {name}", False)

    def _unproven(self, replacing: _Replacing) -> Iterator[Hazard]:
        workload = replacing.workload
        unread = [kind.PLURAL for kind in self._snapshot.unread if kind not in (ClusterRoleBinding, *NODE_CLASS_KINDS)]
        # Of another namespace's objects, only its pods bear on these.
        near = ("", workload.ref.namespace)
        unread += [str(ref) for ref in self._snapshot.unreadable if ref.kind == "Pod" or ref.namespace in near]
        if unread:
            yield Hazard(f"be unproven, since {some(unread)} could not be read", False)
        if self._snapshot.taken is None:
            # Files may have no status, and a plan from them is judged again before it is applied.
            return
        if is_mid_rollout(workload):
            yield Hazard("run into the one that is under way", False)
        if not all(pod.ready for pod in workload.pods):
            yield Hazard("stall, since not all of its pods are ready", False)
        if others := [str(each.ref) for each in self._unsteady_networking if each.ref != workload.ref]:
            yield Hazard(f"risk requests while {some(others)} is rolling or short of pods", False)

    @cached_property
    def _unsteady_networking(self) -> list[Workload]:
        """While one of these restarts, nodes go on sending requests to pods that are gone."""
        found = []
        for ref, workload in self._snapshot.workloads.items():
            if self._roles.get(ref) in NETWORKING and (controller := workload.controller):
                state = progress(controller)
                if state.available < state.wanted or (rolls_on_change(controller) and not state.done):
                    found.append(workload)
        return found
