"""A pod's history as far as it is known: from the pod, or only from the Events that it left."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from msgspec.structs import replace

from tolerate.cluster.events import LONG_AGO, latest, named_by, quote
from tolerate.cluster.taints import Taints
from tolerate.kube.base import Metadata, Ref, condition
from tolerate.kube.events import GUARD_REASON, Event
from tolerate.kube.messages import understood
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import CORDON, Taint
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass
from tolerate.scheduler.admission import new_pod

# What the kubelet, the scheduler and autoscalers record when they remove a pod.
REMOVALS = (GUARD_REASON, "Evicted", "Preempted", "Preempting", "ScaleDown")
# What is recorded on a node that is being emptied.
DRAINS = ("NodeNotSchedulable", "DisruptionTerminating", "ScaleDown", "SpotInterrupted", "CordonAndDrain")
_DRAIN_TIME = timedelta(minutes=30)
_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")
_RECORDED = re.compile(r"Taint ([^\s=:]+)(?:=([^\s:]*))?:(\w+) on node \S+ evicted this pod")
_BY_KUBELET = re.compile(r"low on resource|node had condition|ephemeral|emptydir|exceed", re.I)
_BY_DEVICE_TAINT = "DeviceTaintManagerEviction"
_NODE_ENDS = ("Terminated", "Shutdown", "NodeShutdown", "NodeLost")


class Evictor(StrEnum):
    """Each completes "evicted by ..."."""

    TAINT = "a NoExecute taint"
    DEVICE_TAINT = "a taint on its device"
    KUBELET = "the kubelet"
    PREEMPTION = "preemption"
    EVICTION_API = "a drain or another eviction request"
    NODE_LOSS = "the loss of its node"


@dataclass(frozen=True, eq=False)
class PodHistory:
    # For a pod that is gone, rebuilt from its workload's template.
    pod: Pod
    workload: Workload | None
    node: Node | None
    events: Sequence[Event]
    gone: bool = False

    @property
    def subject(self) -> str:
        return str(self.pod.ref)

    @property
    def owner(self) -> str:
        """What a person would edit."""
        return str((self.workload or self.pod).ref)

    @property
    def node_name(self) -> str:
        return self.pod.spec.node_name or "its node"

    @property
    def is_daemon(self) -> bool:
        return self.workload is not None and self.workload.is_daemon_set

    @cached_property
    def marked(self) -> Event | None:
        """The taint controller's record that it deleted the pod."""
        return next((event for event in reversed(self.events) if _is_marking(event, ("TaintManagerEviction",))), None)

    @property
    def recorded_taint(self) -> Taint | None:
        """The taint that the guard saw evict it."""
        event = latest(self.events, GUARD_REASON)
        found = event and _RECORDED.match(understood(event.message))
        return Taint(found[1], found[2] or "", found[3]) if found else None

    @property
    def eviction_record(self) -> tuple[str, ...]:
        if reason := self.pod.disruption.reason:
            return (f"its DisruptionTarget condition says {reason}",)
        return quote(self.marked or self.removal)

    @property
    def evicted_by_taint(self) -> bool:
        recorded = self.marked or latest(self.events, GUARD_REASON)
        return bool(recorded) or self.pod.disruption.reason == "DeletionByTaintManager"

    @property
    def removal(self) -> Event | None:
        """The record of its removal by anything but its own controller."""
        return next((event for event in reversed(self.events) if is_removal(event)), None)

    @cached_property
    def evictor(self) -> Evictor | None:
        """Who removed it, by the pod's own status and its Events. The more exact record counts."""
        status, mark, evicted = self.pod.status, self.pod.disruption.reason, latest(self.events, "Evicted")
        # An autoscaler may give its Events the kubelet's reason.
        if status.reason == "Evicted" or (evicted and _BY_KUBELET.search(understood(evicted.message))):
            return Evictor.KUBELET
        if (
            latest(self.events, "Preempted", "Preempting")
            or mark.startswith("Preemption")
            or status.reason == "Preempting"
        ):
            return Evictor.PREEMPTION
        if mark == "DeletionByDeviceTaintManager" or (self.removal and self.removal.reason == _BY_DEVICE_TAINT):
            return Evictor.DEVICE_TAINT
        if mark == "EvictionByEvictionAPI" or (self.removal and not self.evicted_by_taint):
            return Evictor.EVICTION_API
        if status.reason in _NODE_ENDS or mark in ("DeletionByPodGC", "TerminationByKubelet"):
            return Evictor.NODE_LOSS
        return Evictor.TAINT if self.evicted_by_taint or status.reason == "TaintToleration" else None

    @property
    def evicted_by(self) -> str:
        """Its evictor in words, by name where an Event gives one."""
        if self.evictor is Evictor.TAINT and self.recorded_taint:
            return f"the taint {self.recorded_taint}"
        if self.evictor is Evictor.EVICTION_API and self.removal and self.removal.source.component:
            return f"an eviction request from {self.removal.source.component}"
        return str(self.evictor or "")

    @property
    def was_removed(self) -> bool:
        return self.evicted_by_taint or self.removal is not None

    @property
    def bound_at(self) -> datetime | None:
        scheduled = condition(self.pod.status.conditions, "PodScheduled")
        if scheduled.status == "True" and scheduled.last_transition_time:
            return scheduled.last_transition_time
        event = latest(self.events, "Scheduled")
        return event.time if event else self.pod.status.start_time or self.pod.metadata.creation_timestamp

    @property
    def grace(self) -> int:
        stated = self.pod.metadata.deletion_grace_period_seconds
        return max(self.pod.spec.termination_grace_period_seconds if stated is None else stated, 0)

    @property
    def deleted_at(self) -> datetime | None:
        if deadline := self.pod.metadata.deletion_timestamp:
            return deadline - timedelta(seconds=min(self.grace, (deadline - LONG_AGO).total_seconds()))
        event = self.marked or self.removal or latest(self.events, "SuccessfulDelete") or latest(self.events, "Killing")
        return event.time if event else self.pod.disruption.last_transition_time

    @cached_property
    def complaints(self) -> str:
        """All that its containers and warnings say. It may hold logs, so it is searched and never shown."""
        states = [state for each in self.pod.status.containers for state in (each.state, each.last_state)]
        said = [detail.message for state in states for detail in (state.waiting, state.terminated) if detail]
        return "\n".join(said + [event.message for event in self.events if event.type != "Normal"])


class PodHistories:
    def __init__(self, snapshot: Snapshot, node: Callable[[str], Node | None], taints: Taints) -> None:
        self._snapshot, self._node, self._taints = snapshot, node, taints

    @cached_property
    def events(self) -> Mapping[Ref, Sequence[Event]]:
        """By the object that they are about, oldest first."""
        found: dict[Ref, list[Event]] = defaultdict(list)
        for event in sorted(self._snapshot.all(Event), key=lambda event: event.time or LONG_AGO):
            for ref in named_by(event):
                found[ref].append(event)
        return dict(found)

    def of(self, pod: Pod) -> PodHistory:
        events = [event for event in self.events.get(pod.ref, ()) if _is_about(event, pod)]
        return PodHistory(pod, self._snapshot.workload_of(pod), self._node(pod.spec.node_name), events)

    def before(self, ref: Ref) -> PodHistory | None:
        """The pod of this name that is gone. A StatefulSet reuses names, so another may have it now."""
        successor = self._snapshot.get(Pod, ref.name, ref.namespace)
        events = [event for event in self.events.get(ref, ()) if successor is None or not _is_about(event, successor)]
        # A pod that cannot be read is not gone.
        if not events or ref in self._snapshot.unreadable:
            return None
        workload = self._snapshot.workload_of(successor) if successor else self._controller_of(ref)
        # Of several pods by this name, the last that was removed is the one to explain.
        ends = [event.time or LONG_AGO for event in events if is_removal(event)]
        if ends:
            # The scheduler's times have fractions of a second, and the others do not.
            limit = ends[-1] + timedelta(seconds=1)
            events = [event for event in events if event.reason != "Scheduled" or (event.time or LONG_AGO) < limit]
        spec = new_pod(self._snapshot, workload).spec if workload else PodSpec()
        spec = replace(spec, node_name=_node_named_in(events) or spec.node_name)
        pod = Pod(Metadata(ref.name, ref.namespace), spec)
        return PodHistory(pod, workload, self._node(spec.node_name), events, gone=True)

    @cached_property
    def removed(self) -> dict[Ref | None, list[PodHistory]]:
        """The pods that were removed and are gone, by workload, the latest first."""
        found: dict[Ref | None, list[PodHistory]] = defaultdict(list)
        for ref, events in self.events.items():
            removal = ref.kind == "Pod" and any(is_removal(event) or event.reason == "Killing" for event in events)
            if removal and (history := self.before(ref)) and (history.was_removed or self.signs_of_drain(history)):
                found[history.workload.ref if history.workload else None].append(history)
        for histories in found.values():
            histories.sort(key=lambda history: history.deleted_at or LONG_AGO, reverse=True)
        return dict(found)

    def signs_of_drain(self, history: PodHistory) -> tuple[str, ...]:
        """That its node was being emptied when it was deleted. A drain leaves no Event of its own on a pod."""
        deleted = history.deleted_at
        if history.is_daemon or deleted is None or latest(history.events, "SuccessfulDelete"):
            return ()
        of_node = self.events.get(Ref("Node", "", history.pod.spec.node_name), ())
        recent = [event for event in of_node if event.time and deleted - _DRAIN_TIME <= event.time <= deleted]
        carried = history.node.scheduling_taints if history.node else ()
        marks = (
            f"the node {'is cordoned, and has' if taint == CORDON else 'has'} the taint {taint}"
            for taint in carried
            if self._taints.class_of(taint) is TaintClass.DRAINING
        )
        return (*quote(latest(recent, *DRAINS)), *marks)

    def _controller_of(self, ref: Ref) -> Workload | None:
        """A controller names its pods after itself, and adds up to two parts."""
        stem = ref.name
        for _ in range(2):
            stem = stem.rpartition("-")[0]
            if workload := self._by_name.get((ref.namespace, stem)):
                return workload
        # A long name is cut short before the random part is added.
        return self._by_name.get((ref.namespace, ref.name[:58]))

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Workload]:
        return {
            (ref.namespace, name[:58]): workload
            for ref, workload in self._snapshot.workloads.items()
            for name in (ref.name, *(child.name for child in workload.children))
            if not workload.is_bare
        }


def _is_marking(event: Event, reasons: tuple[str, ...] = ("TaintManagerEviction", _BY_DEVICE_TAINT)) -> bool:
    # The same reason is used for "Cancelling deletion".
    return event.reason in reasons and event.message.startswith("Marking")


def is_removal(event: Event) -> bool:
    # The descheduler gives its strategy as the reason.
    return _is_marking(event) or event.reason in REMOVALS or "sigs.k8s.io/descheduler" in event.message


def _is_about(event: Event, pod: Pod) -> bool:
    if event.involved_object.kind != "Pod":
        return not pod.active
    if event.involved_object.uid and pod.metadata.uid:
        return event.involved_object.uid == pod.metadata.uid
    if pod.active and (_is_marking(event) or event.reason == GUARD_REASON):
        return False
    born = pod.metadata.creation_timestamp
    return born is None or event.time is None or event.time >= born


def _node_named_in(events: Sequence[Event]) -> str:
    if (guard := latest(events, GUARD_REASON)) and guard.source.host:
        return guard.source.host
    if (scheduled := latest(events, "Scheduled")) and (found := _ASSIGNED.match(understood(scheduled.message))):
        return found[1]
    return next((event.source.host for event in reversed(events) if event.source.host), "")
