"""Waiting for the rollouts that a plan started."""

from collections.abc import Callable, Iterable
from threading import Event

from tolerate.apply.live import Live
from tolerate.apply.waiting import ticks
from tolerate.clients.kube import ApiError
from tolerate.model.base import condition
from tolerate.model.controllers import Controller
from tolerate.model.errors import TolerateError
from tolerate.model.plans import Edit, Step
from tolerate.model.wording import some
from tolerate.rules.rollouts import Progress, progress

# How long the API server may be away, as it is for a restart, before a rollout counts as unseen.
_BLIND_SECONDS = 20


def await_rollouts(
    live: Live, steps: Iterable[Step], timeout: float, stop: Event, say: Callable[[str], None]
) -> list[Step]:
    """The steps whose rollouts did not finish, or whose change did not stay, each saying why."""
    watched = [_Watch(step) for step in steps if step.change.result == "patched" and step.edit]
    if rolling := [watch.step.change.ref for watch in watched if watch.rolls]:
        say(f"Waiting up to {timeout:g} s for the rollouts of {some(rolling)}")
    unfinished = []
    for gone in ticks(timeout):
        for watch in list(watched):
            if (ended := watch.look(live, gone, timeout, stop.is_set())) is None:
                continue
            watched.remove(watch)
            if ended is not watch.step:
                unfinished.append(ended)
            elif watch.rolls:
                say(f"{ended.change.ref} rolled out")
        if not watched:
            break
    return unfinished


def is_reverted(edit: Edit, now: Controller) -> bool:
    return bool(getattr(now.template.spec, edit.field) == edit.before)


class _Watch:
    def __init__(self, step: Step) -> None:
        self.step, self.rolls = step, step.change.method == "rollout"
        # The most pods that it has had new and available, and when it got there.
        self._renewed, self._advanced = 0, float("-inf")
        self._seen = 0.0

    def look(self, live: Live, gone: float, timeout: float, stopping: bool) -> Step | None:
        """The step as it ends, or None while there is reason to wait."""
        step, late = self.step, gone >= timeout
        assert step.edit
        try:
            controller = live.get(step.edit.target)
        except TolerateError as error:
            if isinstance(error, ApiError) and error.code == 404:
                return step.saying(result="skipped", reason="it was deleted meanwhile", restarts=0)
            if late or stopping or gone - self._seen >= _BLIND_SECONDS:
                return step.saying(result="failed", reason=f"patched, but its rollout was not seen: {error}")
            return None
        self._seen, state = gone, progress(controller)
        if is_reverted(step.edit, controller):
            advice = step.change.to_last or "change it at its source"
            return step.saying(result="failed", reason=f"patched, but something put its template back: {advice}")
        if state.done or not self.rolls:
            return step
        if state.renewed > self._renewed:
            self._renewed, self._advanced = state.renewed, gone
        if stopping or (late and (self._advanced >= timeout / 2 or not timeout)):
            return step.saying(reason=f"{step.change.reason}; still rolling out ({_tally(state)})")
        if late or (state.observed and _gave_up(controller)):
            reason = f"patched, but its rollout is stuck ({_tally(state)}){_obstacle(live, step, controller)}"
            return step.saying(result="failed", reason=reason)
        return None


def _tally(state: Progress) -> str:
    return f"{state.renewed} of {state.wanted} pods new and available"


def _gave_up(controller: Controller) -> bool:
    return condition(controller.status.conditions, "Progressing").reason == "ProgressDeadlineExceeded"


def _obstacle(live: Live, step: Step, controller: Controller) -> str:
    """What Kubernetes itself says is in the way."""
    assert step.workload
    said = [condition(controller.status.conditions, "ReplicaFailure").message]
    try:
        waiting = [pod for pod in live.reread(step.workload).pods if not pod.ready]
    except TolerateError:
        waiting = []
    for pod in waiting:
        reasons = [status.state.waiting.reason for status in pod.status.container_statuses if status.state.waiting]
        reason = condition(pod.status.conditions, "PodScheduled").message or next(iter(reasons), "not ready")
        said.append(f"pod {pod.name}: {reason}")
    return next((f": {text}" for text in said if text), "")
