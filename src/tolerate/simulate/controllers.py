"""What the controllers do about pods that go, and in which order the scheduler gets their replacements."""

from collections import Counter
from collections.abc import Callable, Container, Iterable

from tolerate.cluster.services import DELETE
from tolerate.kube.base import Ref, condition
from tolerate.kube.controllers import Job, StatefulSet
from tolerate.kube.nodes import HOSTNAME
from tolerate.kube.pods import Pod
from tolerate.kube.taints import OUT_OF_SERVICE
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import ordinal
from tolerate.scheduler.jobs import Effect, awaits_termination, on_eviction
from tolerate.simulate.admission import FREE_ITS_PODS, LET_IT_FINISH
from tolerate.simulate.binder import Binder
from tolerate.simulate.choices import Choices
from tolerate.simulate.impact import NeverReplaced, WorkloadImpact
from tolerate.simulate.launcher import Launcher
from tolerate.simulate.replicas import Ending, Replica, Replicas
from tolerate.simulate.setup import Setup

# Replicas that take their turns together: the alike ones of a workload, or all of an ordered StatefulSet's.
Batch = list[Replica]
_TERMINATING = NeverReplaced(
    "its pod stays Terminating, since no kubelet confirms that it stopped, and is not replaced until then",
    FREE_ITS_PODS,
)


class Controllers:
    def __init__(self, setup: Setup, choices: Choices, *, unlimited: bool = False) -> None:
        self.setup, self.choices, self.replicas = setup, choices, Replicas(setup)
        self.launcher = Launcher(setup, choices, unlimited=unlimited)
        self.binder = Binder(setup, choices, self.replicas, self.launcher, lambda victim, by: self.evict(victim, by=by))
        self._queue: dict[object, Batch] = {}
        self._unplaced: dict[object, Batch] = {}
        self._refused: dict[WorkloadImpact, NeverReplaced] = {}
        self._job_failures: Counter[tuple[Ref, Effect]] = Counter()
        self._failed_jobs: set[Ref] = set()

    def evict(self, replica: Replica, after: int = 0, *, by: Ref | None = None) -> None:
        """`by` is the workload that preempts it."""
        ending = self._victims_ending(replica) if by else self._ending(replica)
        self.strand(replica, after, ending, by)
        replica.new = self.setup.new_pod(replica.workload, replica.original)
        waits = ending is Ending.NEVER and _awaits_end(replica)
        if refusal := _TERMINATING if waits else replica.new.refusal or self._job_refusal(replica, after):
            replica.impact.never_replaced, replica.new = refusal, None
        else:
            self._enqueue(replica)

    def evict_together(self, replicas: list[Replica], after: int) -> None:
        """Pods whose timers run out at one time. The first replacements may come while the last still count."""
        self.replicas.start()
        due = [(replica, replica.pod) for replica in self.choices.shuffled(replicas)]
        # One of them may have been preempted before its turn.
        for replica in (replica for replica, pod in due if replica.pod is pod):
            self.evict(replica, after)
            if self.choices.varies():
                self.schedule()
        self.schedule()

    def _victims_ending(self, replica: Replica) -> Ending:
        """While it stops, the next preemption counts it among the victims again."""
        lingers = replica.original.spec.termination_grace_period_seconds != 0 and self.choices.varies()
        return Ending.AFTER_GRACE if lingers else Ending.AT_ONCE

    def _ending(self, replica: Replica) -> Ending:
        """On a dead node no kubelet confirms that it has stopped. Elsewhere only a wide anti-affinity is missed."""
        position, spec = replica.position, replica.original.spec
        if position is not None and self.binder.dead >> position & 1:
            is_off = any(taint.key == OUT_OF_SERVICE for taint in self.setup.index.nodes[position].taints)
            return Ending.AT_ONCE if is_off else Ending.NEVER
        if self.setup.before.services.surely_refusing(replica.original, *DELETE):
            return Ending.NEVER
        repels = any(term.topology_key != HOSTNAME for term in spec.pod_anti_affinity)
        lingers = repels and spec.termination_grace_period_seconds and not _awaits_end(replica)
        return Ending.AFTER_GRACE if lingers else Ending.AT_ONCE

    def strand(self, replica: Replica, after: int = 0, ending: Ending = Ending.AT_ONCE, by: Ref | None = None) -> None:
        """The pod goes, and nothing replaces it."""
        self.replicas.remove(replica, ending)
        if not replica.is_displaced and replica.original.spec.node_name:
            replica.is_displaced = True
            if by:
                replica.impact.preempted.append((replica.original, by))
            else:
                replica.impact.evictions.append((replica.original, after))

    def offer_room(self, pending: Iterable[Pod]) -> None:
        """Pods that wait already are ahead of any replacement."""
        for pod in pending:
            replica = self.replicas.of(pod)
            replica.new = self.setup.new_pod(replica.workload, pod)
            self._enqueue(replica)

    def schedule(self) -> bool:
        """Place what is new in the queue. False if nothing found a node."""
        progress, again = False, dict[object, None]()
        if self._queue and self.choices.varies():
            self._requeue_all(_was_pending)
        while self._queue:
            queue, self._queue, placed = self._queue, {}, False
            # Alike pods fare alike until some pod is placed.
            failed = set[object]()
            for key, batch in self._in_turn(queue):
                left = batch if key in failed and not batch[0].workload.is_daemon_set else self._place(batch)
                placed |= len(left) < len(batch)
                if len(left) < len(batch):
                    failed.clear()
                if left:
                    failed.add(key)
                    self._unplaced.setdefault(key, []).extend(left)
                    # Only affinity or a spread constraint makes a pod depend on later ones.
                    spec = left[0].original.spec
                    again |= {key: None} if spec.pod_affinity or spec.topology_spread_constraints else {}
            for key in [key for key in again if placed and key in self._unplaced]:
                self._requeue(key)
            progress |= placed
        return progress

    def wait(self, workloads: Container[Workload] | None = None) -> bool:
        """Time passes: new pods become ready, and those with no place are tried again. False if nothing changes."""
        if self.await_termination():
            return True
        self.launcher.seal()
        if self.replicas.start():
            return True
        return self._retry(lambda each: workloads is None or each.workload in workloads or _was_pending(each))

    def await_termination(self) -> bool:
        """The evicted pods are gone. False if that gives no pod a place."""
        return self.replicas.stop() and self._retry(lambda each: bool(each.original.spec.pod_anti_affinity))

    def retry_pending(self) -> None:
        """What kept a pod Pending before the change may have gone, or what it must run beside may have come."""
        self._retry(_was_pending)

    def _retry(self, test: Callable[[Replica], bool]) -> bool:
        self._requeue_all(test)
        return self.schedule()

    def _requeue_all(self, test: Callable[[Replica], bool]) -> None:
        for key in [key for key, batch in self._unplaced.items() if test(batch[0])]:
            self._requeue(key)

    def settle(self) -> None:
        self.schedule()
        while self.wait():
            pass

    def held_up_by(self, replica: Replica) -> Pod | None:
        """An ordered StatefulSet makes no pod while an earlier one is not ready."""
        if not _is_ordered(replica.workload):
            return None
        earlier = (pod for pod in replica.workload.pods if ordinal(pod) < ordinal(replica.original))
        return min(filter(self._stays_unready, earlier), key=ordinal, default=None)

    def _stays_unready(self, pod: Pod) -> bool:
        replica = self.replicas.of(pod)
        failing = not pod.ready and condition(pod.status.conditions, "Ready").status == "False"
        recovers = replica.pod is not pod and self.replicas.can_start(replica)
        return (
            replica.is_stranded or (replica.position is None and not pod.spec.node_name) or (failing and not recovers)
        )

    def _enqueue(self, replica: Replica) -> None:
        key = replica.workload if _is_ordered(replica.workload) else id(replica.new)
        self._queue.setdefault(key, self._unplaced.pop(key, [])).append(replica)

    def _requeue(self, key: object) -> None:
        self._queue[key] = self._unplaced.pop(key) + self._queue.get(key, [])

    def _in_turn(self, queue: dict[object, Batch]) -> list[tuple[object, Batch]]:
        """The scheduler goes by priority among the pods that it has, but they reach it in any order."""
        # A Job that has failed makes no pod, even for one that went earlier.
        queue = {key: left for key, batch in queue.items() if (left := [each for each in batch if each.new])}
        if not self.choices.by_chance:
            return sorted(queue.items(), key=lambda entry: self._turn(entry[1][0]))
        parts = [
            (key, part)
            for key, batch in queue.items()
            for part in ([batch] if isinstance(key, Workload) else ([replica] for replica in batch))
        ]
        ordered = sorted(self.choices.shuffled(parts), key=lambda entry: self.choices.is_last(entry[1][0].next_pod))
        return sorted(ordered, key=lambda entry: _awaits_end(entry[1][0]))

    def _turn(self, replica: Replica) -> tuple[int, ...]:
        """Among equals, assume the worst for system pods."""
        pod, impact = replica.next_pod, replica.impact
        asked = self.setup.scheduler.capacity.asked(pod)
        rank = (
            not impact.workload.is_daemon_set,
            _awaits_end(replica),
            -(pod.spec.priority or 0),
            impact.role is not None,
        )
        return *rank, -asked.get("cpu", 0), -asked.get("memory", 0)

    def _place(self, batch: Batch) -> Batch:
        """Returns those that found no place."""
        batch = [each for each in batch if each.new]
        if ordered := bool(batch) and _is_ordered(batch[0].workload):
            batch.sort(key=lambda each: ordinal(each.original))
            waiting = {id(each.original) for each in batch}
            others = (pod for pod in batch[0].workload.pods if id(pod) not in waiting)
            first_unready = min(map(ordinal, filter(self._stays_unready, others)), default=None)
        left: Batch = []
        for at, replica in enumerate(batch):
            held = (
                ordered and not replica.pod and first_unready is not None and ordinal(replica.original) > first_unready
            )
            if held or not (self._create(replica) and self.binder.bind(replica)):
                # Each of a DaemonSet's pods has a node of its own.
                if not replica.workload.is_daemon_set:
                    return batch[at:]
                left.append(replica)
        return left

    def _create(self, replica: Replica) -> bool:
        impact = replica.impact
        if replica.pod is None and (refusal := self._admission_refusal(replica)):
            impact.never_replaced = self._refused[impact] = refusal
            return False
        if self._refused and impact.never_replaced is self._refused.pop(impact, None):
            impact.never_replaced = None
        replica.pod = replica.next_pod
        return True

    def _admission_refusal(self, replica: Replica) -> NeverReplaced | None:
        """One that may pass. A taint evicts pods so nearly together that theirs may be made before a backend goes."""
        hook = None if replica.by_taint else self.setup.gates.silenced(replica.next_pod, self.replicas.ready)
        # Where no node suits the pod anyway, that is the cause to name.
        if hook and self.setup.scheduler.allowed(replica.next_pod):
            reason = f"the webhook {hook.webhook.name} has no ready pod by then, so new pods cannot be created"
            return NeverReplaced(reason, "Give that webhook a replica that stays, and exempt its own namespace.")
        if exceeded := self.replicas.quotas.admit(replica.next_pod):
            return NeverReplaced(exceeded, "Raise that quota, or set requests and limits that fit it.")
        return None

    def _job_refusal(self, replica: Replica, after: int) -> NeverReplaced | None:
        workload, failures = replica.workload, self._job_failures
        job = workload.controller_of(replica.original)
        if not isinstance(job, Job):
            return None
        if job.ref in self._failed_jobs:
            return replica.impact.never_replaced
        indexes = failures[job.ref, Effect.INDEX_FAILS]
        effect, reason = on_eviction(job, replica.original, failures[job.ref, Effect.COUNTED] + indexes, indexes)
        failures[job.ref, effect] += 1
        if effect is Effect.JOB_FAILS:
            self._failed_jobs.add(job.ref)
            # The controller then deletes all of its pods.
            for other in (self.replicas.of(pod) for pod in workload.pods if workload.controller_of(pod) is job):
                self.strand(other, after)
                other.new = None
        fails = effect in (Effect.JOB_FAILS, Effect.INDEX_FAILS)
        advice = " A podFailurePolicy that ignores DisruptionTarget spares the next Job." if fails else ""
        return NeverReplaced(reason, LET_IT_FINISH + advice) if reason else None


def _awaits_end(replica: Replica) -> bool:
    """Its controller replaces a pod only once that has stopped, and so after the pods of others."""
    job = replica.workload.controller_of(replica.original)
    return replica.workload.ref.kind.startswith("StatefulSet") or (isinstance(job, Job) and awaits_termination(job))


def _was_pending(replica: Replica) -> bool:
    return not replica.original.spec.node_name


def _is_ordered(workload: Workload) -> bool:
    controller = workload.controller
    return isinstance(controller, StatefulSet) and controller.spec.pod_management_policy != "Parallel"
