"""Keeps system workloads tolerant.

A change leads to a review of its namespace, which is cheap. A workload that has lost what it had is repaired from
that alone. Whether any other needs the toleration takes a survey of the cluster, which is made only when that
workload or the nodes have changed.
"""

import gc
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, Queue

from tolerate.api.repairs import Repairs, TaintSet
from tolerate.clients.kube import Api
from tolerate.cluster.owners import is_unfinished
from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import lacking
from tolerate.guard import metrics
from tolerate.guard.backoff import Backoff, Undone
from tolerate.guard.events import Events
from tolerate.guard.informer import Informer
from tolerate.guard.scope import Scope
from tolerate.guard.tasks import Tasks
from tolerate.kube.base import Object, Ref
from tolerate.kube.controllers import Controller
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.plan.fix import is_safe_from
from tolerate.plan.policy import tolerates_by_key
from tolerate.results.plans import Step

# Pods change all the time, so their news is gathered for this long.
_GATHER_PODS = 0.5
_GATHER_NODES = 2
# In a large cluster nodes change all the time too, so a survey is followed by a rest this many times as long.
_REST = 10
# Room on other nodes changes with every pod, so what depends on it is judged again only this often.
_RESYNC = 60


@dataclass
class Guarded:
    """What is remembered of one system workload."""

    uid: str
    taints: TaintSet = ()
    # The taints that its template has been seen to tolerate by their keys.
    had: set[Taint] = field(default_factory=set)
    backoff: Backoff = field(default_factory=Backoff)
    # Its state when it was last planned. Planning it again would give the same answer.
    planned_as: object = None
    busy: bool = False


class Reconciler:
    """All its state belongs to the thread that calls `run`. Other threads send it messages."""

    def __init__(self, api: Api, informer: Informer, scope: Scope, events: Events, tasks: Tasks) -> None:
        self._informer, self._scope, self._events, self._tasks = informer, scope, events, tasks
        self._repairs = Repairs(api, informer.snapshot, tasks.stop)
        # Not a SimpleQueue, whose `get` waits for ever if a signal comes just as its timeout ends.
        self._inbox: Queue[Callable[[], None]] = Queue()
        self._cases: dict[str, dict[Ref, Guarded]] = defaultdict(dict)
        # The names of the objects that make system pods, so that other pods' churn costs nothing.
        self._makers: dict[str, set[str]] = {}
        self._due: dict[str, float] = {}
        self._resync_at = self._rested_at = 0.0
        self._jobs, self._surveying = 0, False
        self._to_survey: dict[Ref, Guarded] = {}
        self._undone = Undone(scope.taints)
        # Learnt before any watch starts, so that no strip can come first.
        for namespace in scope.taints_in:
            self._open_cases(namespace)

    def notice(self, old: Object | None, new: Object | None) -> None:
        item = new or old
        assert item
        if isinstance(item, Node):
            if not (isinstance(old, Node) and isinstance(new, Node) and _placement(old) == _placement(new)):
                self._inbox.put(partial(self._nodes_changed, item))
        elif taints := self._scope.taints_in.get(item.namespace):
            if isinstance(new, Pod):
                if new.active and lacking(new.spec.tolerations, taints):
                    self._inbox.put(partial(self._pod_exposed, new))
            elif not isinstance(item, Pod):
                # Not by message, or a review could see the change before it knew who had made it.
                self._undone.notice(old, new)
                same_spec = isinstance(old, Controller) and isinstance(new, Controller) and old.spec == new.spec
                self._inbox.put(partial(self._review_in, item.namespace, _GATHER_PODS if same_spec else 0))

    def run(self) -> None:
        while not self._tasks.stop.is_set():
            self._read_inbox(min(self._resync_at, *self._due.values(), time.monotonic() + 0.2))
            if time.monotonic() >= self._resync_at:
                self._resync()
            for namespace in [name for name, due in self._due.items() if due <= time.monotonic()]:
                del self._due[namespace]
                self._review(namespace)
            if self._to_survey and not self._surveying:
                cases, self._to_survey, self._surveying = self._to_survey, {}, True
                wanted = {ref: case.taints for ref, case in cases.items() if case.taints}
                self._start(cases, partial(self._survey, wanted), survey=True)
        # A change in place must not be left half made.
        while self._jobs and not self._tasks.fault:
            self._read_inbox(time.monotonic() + 0.2)

    def _read_inbox(self, until: float) -> None:
        try:
            self._inbox.get(timeout=max(until - time.monotonic(), 0))()
        except Empty:
            return
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()

    def _review_in(self, namespace: str, seconds: float) -> None:
        self._due[namespace] = min(self._due.get(namespace, math.inf), time.monotonic() + seconds)

    def _pod_exposed(self, pod: Pod) -> None:
        owner = pod.metadata.controller
        if owner and owner.name in self._makers[pod.namespace]:
            self._review_in(pod.namespace, _GATHER_PODS)

    def _nodes_changed(self, node: Node) -> None:
        self._scope.note_taints(node.taints)
        self._resync_at = min(self._resync_at, max(time.monotonic() + _GATHER_NODES, self._rested_at))

    def _resync(self) -> None:
        self._resync_at = time.monotonic() + _RESYNC
        for namespace, cases in self._cases.items():
            self._review_in(namespace, 0)
            for case in cases.values():
                case.planned_as = None
        # An error's traceback can hold a whole snapshot in a cycle.
        gc.collect()

    def _open_cases(self, namespace: str) -> Snapshot:
        snapshot, known = self._informer.snapshot(namespace), self._cases[namespace]
        state, cases, makers = ClusterState(snapshot), {}, set[str]()
        for workload, eligible in self._scope.system_workloads(state):
            case = known.get(workload.ref) or Guarded(workload.metadata.uid)
            if case.uid != workload.metadata.uid:
                case.uid, case.backoff.generation = workload.metadata.uid, 0
            guarded = tuple(taint for taint in self._scope.taints_in[namespace] if taint in eligible)
            case.taints = self._undone.wanted(case.uid, guarded)
            case.had.update(
                taint for taint in case.taints if workload.controller and tolerates_by_key(state, workload, taint)
            )
            cases[workload.ref] = case
            makers.update([workload.ref.name], (child.name for child in workload.children))
        self._cases[namespace], self._makers[namespace] = cases, makers
        return snapshot

    def _review(self, namespace: str) -> None:
        snapshot = self._open_cases(namespace)
        for ref, case in self._cases[namespace].items():
            workload, now = snapshot.workloads[ref], time.monotonic()
            exposed = [taint for taint in case.taints if not is_safe_from(workload, taint)]
            if case.busy:
                continue
            # Every change looks unfinished while it is being made, so those are left to the next resync.
            if not exposed and not (case.taints and case.planned_as is None and is_unfinished(workload)):
                case.planned_as = "safe"
                case.backoff.note_result(False, now)
                continue
            lost = tuple(taint for taint in exposed if taint in case.had)
            self._note_revert(workload, case, lost, now)
            held = now < case.backoff.held_until
            for moment in (case.backoff.held_until, case.backoff.retry_at):
                if now < moment:
                    self._review_in(namespace, moment - now)
            state = _state(workload), held
            if state == case.planned_as or now < case.backoff.retry_at:
                continue
            case.planned_as, case.busy = state, True
            if lost:
                # During backoff, still patch the pods: a Pending one runs once it tolerates the taint.
                self._start({ref: case}, partial(self._repairs.restore, snapshot, ref, lost, pods_only=held))
            else:
                self._to_survey[ref] = case
        self._count_unprotected()

    def _note_revert(self, workload: Workload, case: Guarded, lost: TaintSet, now: float) -> None:
        controller = workload.controller
        if controller is None or not lacking(controller.template.spec.tolerations, lost):
            return
        if seconds := case.backoff.note_revert(controller.metadata.generation, now):
            message = (
                f"Its toleration for {some(lost)} was removed {case.backoff.reverts} times in a row, so the guard is "
                f"backing off for {seconds:.0f} s. Put the toleration where its owner defines the workload."
            )
            self._events.record(controller, "RepairBackOff", message, occasion=controller.metadata.generation)

    def _count_unprotected(self) -> None:
        now = time.monotonic()
        backoffs = [case.backoff for cases in self._cases.values() for case in cases.values()]
        metrics.UNPROTECTED.labels("backing-off").set(sum(now < backoff.held_until for backoff in backoffs))
        metrics.UNPROTECTED.labels("failed").set(sum(backoff.failures > 0 for backoff in backoffs))

    def _start(self, cases: dict[Ref, Guarded], job: Callable[[], list[Step]], survey: bool = False) -> None:
        began = time.monotonic()
        self._jobs += 1
        self._tasks.start(lambda: self._inbox.put(partial(self._finished, cases, job(), began, survey)))

    def _survey(self, wanted: dict[Ref, TaintSet]) -> list[Step]:
        metrics.SURVEYS.inc()
        return self._repairs.fix(self._scope.scenario, wanted)

    def _finished(self, cases: dict[Ref, Guarded], steps: list[Step], began: float, survey: bool) -> None:
        self._jobs -= 1
        if survey:
            now = time.monotonic()
            self._surveying, self._rested_at = False, now + _REST * (now - began)
        for step in steps:
            if step.workload:
                self._report(step, step.workload, cases[step.workload.ref], began)
        for ref, case in cases.items():
            case.busy = False
            self._review_in(ref.namespace, 0)

    def _report(self, step: Step, workload: Workload, case: Guarded, began: float) -> None:
        change, subject = step.change, workload.controller or workload.all_pods[0]
        generation = workload.controller.metadata.generation if workload.controller else 0
        if change.result == "failed" and self._tasks.stop.is_set():
            return
        case.backoff.note_result(change.result == "failed", time.monotonic())
        if change.result == "failed":
            metrics.REPAIRS.labels("failed").inc()
            case.planned_as = None
            if case.backoff.failures == 1:
                self._events.record(subject, "RepairFailed", f"Not repaired: {change.reason}", occasion=generation)
        elif change.result == "patched" and step.edit:
            metrics.REPAIRS.labels("patched").inc()
            metrics.REPAIR_SECONDS.observe(time.monotonic() - began)
            lasting = f" To make it last, {change.to_last}." if change.to_last else ""
            message = f"Added a toleration for {some(step.protect)}: {change.reason}.{lasting}"
            self._events.record(subject, "TolerationRestored", message, occasion=generation, warning=False)


def _placement(node: Node) -> object:
    return node.labels, node.scheduling_taints


def _state(workload: Workload) -> int:
    """A digest of what the plan for it depends on."""
    controller = workload.controller
    pods = frozenset((pod.metadata.uid, pod.spec.node_name, pod.spec.tolerations) for pod in workload.pods)
    return hash((workload.metadata.uid, controller and controller.metadata.generation, pods))
