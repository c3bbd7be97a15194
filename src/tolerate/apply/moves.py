"""Evicting the replicas that still share a node or zone, one at a time, so that the scheduler places them anew."""

import time
from collections.abc import Callable
from threading import Event

from tolerate.apply.dry_run import NotAdmittedError, admitted_pod
from tolerate.apply.live import Live
from tolerate.checks.colocated_replicas import replicas_by_domain
from tolerate.clients.kube import ApiError
from tolerate.clients.waiting import ticks
from tolerate.cluster.state import ClusterState
from tolerate.kube.errors import TolerateError
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.workloads import Workload
from tolerate.plan.spread import moves
from tolerate.scheduler.rollouts import progress
from tolerate.simulate.rollout import Restarts

_INTERRUPTED = "it was interrupted"


class StuckError(TolerateError):
    """A pod was evicted, and its replacement did not become ready."""


class Mover:
    def __init__(
        self, live: Live, read: Callable[[], Snapshot], key: str, say: Callable[[str], None], stop: Event
    ) -> None:
        self._live, self._read, self._key, self._say, self._stop = live, read, key, say, stop
        self.moved = 0

    def run(self, snapshot: Snapshot, workload: Workload, most: int, timeout: float) -> str | None:
        """Why it stopped while a replica could still be moved; None if none is left to move."""
        deadline = time.monotonic() + timeout
        current = self._live.reread(workload)
        if next(moves(snapshot.replacing(workload.all_pods, current.all_pods), current, self._key), None) is None:
            return None
        if not self._at_rest(workload, deadline):
            late = "not all of its pods were ready, and the old ones gone, within the timeout"
            return _INTERRUPTED if self._stop.is_set() else late
        while True:
            # A pod is evicted only on fresh word that its replacement is admitted and fits.
            snapshot = self._read()
            workload = snapshot.workloads.get(workload.ref, workload)
            if (pod := next(moves(snapshot, workload, self._key), None)) is None:
                return None
            if self._stop.is_set():
                return _INTERRUPTED
            if self.moved == most:
                return "that takes more evictions than the plan showed"
            if time.monotonic() >= deadline:
                return "the timeout ran out"
            if harm := self._harm_of_moving(snapshot, workload, pod):
                return f"moving {pod.name} would {harm}"
            domains = len(replicas_by_domain(snapshot, workload, self._key))
            if refusal := self._evict(pod):
                return refusal
            rested = self._at_rest(workload, deadline, without=pod)
            if self._stop.is_set():
                return _INTERRUPTED
            if rested is None:
                raise StuckError(f"evicted {pod.name} to move it, but its replacement was not ready in time")
            if len(replicas_by_domain(snapshot, rested, self._key)) <= domains:
                return "the scheduler put a moved pod back, so another of its preferences weighs more"

    def _harm_of_moving(self, snapshot: Snapshot, workload: Workload, pod: Pod) -> str | None:
        try:
            admitted = admitted_pod(self._live, workload)
        except NotAdmittedError as error:
            return str(error)
        hazard = Restarts(ClusterState(snapshot)).eviction_hazard(workload, pod, admitted)
        return hazard.text if hazard else None

    def _evict(self, pod: Pod) -> str | None:
        """The eviction API honours disruption budgets. Returns its refusal, if any."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
        }
        try:
            self._live.api.request("POST", f"{pod.url}/eviction", eviction)
        except ApiError as error:
            if error.code not in (404, 409):
                return f"the eviction of {pod.name} was refused: {str(error).rstrip('.')}"
        self.moved += 1
        self._say(f"Moving {pod.name} off {pod.spec.node_name}")
        return None

    def _at_rest(self, workload: Workload, deadline: float, without: Pod | None = None) -> Workload | None:
        """The workload once every replica is ready. A terminating pod still sways the scheduler, so none is left."""
        for _ in ticks(deadline - time.monotonic()):
            now = self._live.reread(workload)
            assert now.controller
            pods = [pod for pod in now.all_pods if not pod.finished]
            whole = len(pods) == now.controller.spec.replicas and all(pod.ready for pod in pods)
            lingers = without and any(pod.metadata.uid == without.metadata.uid for pod in pods)
            if whole and not lingers and progress(now.controller).done:
                return now
            if self._stop.is_set():
                break
        return None
