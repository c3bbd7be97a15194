"""Waiting for the pods that a plan has started: those of a rollout, and those that a taint kept from running."""

from collections.abc import Callable, Iterable
from threading import Event

from tolerate.apply.live import Live, is_gone
from tolerate.apply.workload import is_reverted
from tolerate.clients.waiting import ticks
from tolerate.kube.base import condition
from tolerate.kube.errors import TolerateError
from tolerate.kube.messages import understood
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.results.plans import DELETED, Step
from tolerate.scheduler.rollouts import Progress, missing_replicas, progress

# How long the API server may be away, as it is for a restart, before the pods count as unseen.
_BLIND_SECONDS = 90


def await_pods(
    live: Live, steps: Iterable[Step], timeout: float, patience: float, stop: Event, say: Callable[[str], None]
) -> dict[str, Step]:
    """The steps whose pods did not all come up, or whose change did not stay, each saying why.

    At the timeout, one is stuck if it has gained no pod for `patience` seconds.
    """
    patched = (step for step in steps if step.change.result == "patched")
    watched = [_Watch(step, patience) for step in patched if step.starts or step.change.method == "rollout"]
    if watched:
        say(f"Waiting up to {timeout:.0f} s for the new pods of {some([watch.step.change.ref for watch in watched])}")
    unfinished = {}
    for gone in ticks(timeout):
        for watch in list(watched):
            if (ended := watch.look(live, gone, timeout, stop.is_set())) is None:
                continue
            watched.remove(watch)
            if ended is watch.step:
                say(f"{ended.change.ref} {'rolled out' if watch.rolls else 'is running'}")
            else:
                unfinished[ended.change.ref] = ended
        if not watched:
            break
    return unfinished


class _Watch:
    def __init__(self, step: Step, patience: float) -> None:
        assert step.workload
        self._patience = patience
        self.step, self.rolls = step, step.change.method == "rollout"
        self._workload = step.workload
        self._bound = {pod.metadata.uid for pod in step.workload.pods if pod.spec.node_name}
        # The most pods that it has had new and available, and when it got there.
        self._renewed, self._advanced = 0, 0.0
        self._seen = 0.0

    def look(self, live: Live, gone: float, timeout: float, stopping: bool) -> Step | None:
        """The step as it ends, or None while there is reason to wait."""
        step, late = self.step, gone >= timeout
        try:
            now = live.reread(self._workload)
        except TolerateError as error:
            if is_gone(error):
                return step.ended("skipped", DELETED)
            if late or stopping or gone - self._seen >= _BLIND_SECONDS:
                return step.saying(result="failed", reason=f"patched, but its new pods were not seen: {error}")
            return None
        self._seen = gone
        if step.edit and now.controller and is_reverted(step.edit, now.controller):
            advice = step.change.to_last or "change it at its source"
            return step.saying(result="failed", reason=f"patched, but something put its template back: {advice}")
        if step.starts:
            # Below a partition, a StatefulSet makes each missing pod from its old template.
            live.protect(now.pods, step.protect)
        state = self._progress(now)
        if state.done:
            return step
        if state.renewed > self._renewed:
            self._renewed, self._advanced = state.renewed, gone
        if stopping or (late and gone - self._advanced < self._patience):
            return step.adding(f"still {'rolling out' if self.rolls else 'starting'} ({_tally(state)})")
        if late or (self.rolls and state.observed and _gave_up(now)):
            stuck = "its rollout is stuck" if self.rolls else "its new pods are stuck"
            return step.saying(result="failed", reason=f"patched, but {stuck} ({_tally(state)}){_obstacle(now)}")
        return None

    def _progress(self, now: Workload) -> Progress:
        if self.rolls and now.controller:
            return progress(now.controller)
        # Pods that were not ready for another reason, as on a dead node, are not waited for.
        started = sum(pod.ready and pod.metadata.uid not in self._bound for pod in now.pods)
        if not now.is_daemon_set and not missing_replicas(now) and all(pod.ready for pod in now.pods):
            # It may have been scaled down, or have finished.
            started = self.step.starts
        return Progress(True, self.step.starts, 0, started)


def _tally(state: Progress) -> str:
    return f"{state.renewed} of {state.wanted} pods new and available"


def _gave_up(workload: Workload) -> bool:
    conditions = workload.controller.status.conditions if workload.controller else ()
    return condition(conditions, "Progressing").reason == "ProgressDeadlineExceeded"


def _obstacle(workload: Workload) -> str:
    """What Kubernetes itself says is in the way."""
    conditions = workload.controller.status.conditions if workload.controller else ()
    said = [understood(condition(conditions, "ReplicaFailure").message)]
    for pod in workload.pods:
        if not pod.ready:
            reasons = [status.state.waiting.reason for status in pod.status.container_statuses if status.state.waiting]
            unschedulable = understood(condition(pod.status.conditions, "PodScheduled").message)
            reason = unschedulable or next(iter(reasons), "not ready")
            said.append(f"pod {pod.name}: {reason}")
    return next((f": {text}" for text in said if text), "")
