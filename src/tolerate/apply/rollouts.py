"""Waiting for the rollouts that a plan started."""

from collections.abc import Callable, Iterable
from threading import Event

from tolerate.apply.live import Live
from tolerate.apply.waiting import ticks
from tolerate.clients.kube import ApiError
from tolerate.model.base import condition
from tolerate.model.controllers import Controller
from tolerate.model.errors import TolerateError
from tolerate.model.plans import Step
from tolerate.model.wording import some
from tolerate.rules.rollouts import Progress, progress


def await_rollouts(
    live: Live, steps: Iterable[Step], timeout: float, stop: Event, say: Callable[[str], None]
) -> list[Step]:
    """The steps whose rollouts did not finish, each saying why."""
    rolling = {
        step.change.ref: (step, step.workload.controller)
        for step in steps
        if step.change.result == "patched" and step.change.method == "rollout"
        if step.workload and step.workload.controller
    }
    if rolling:
        say(f"Waiting up to {timeout:g} s for the rollouts of {some(rolling)}")
    unfinished = []
    # The most pods that each has had new and available, and when it got there.
    best = dict.fromkeys(rolling, (0, float("-inf")))
    for gone in ticks(timeout):
        for ref, (step, controller) in list(rolling.items()):
            try:
                controller = live.get(controller)
            except TolerateError as error:
                if not (isinstance(error, ApiError) and error.code == 404):
                    unfinished.append(
                        step.saying(result="failed", reason=f"patched, but its rollout was not seen: {error}")
                    )
                del rolling[ref]
                continue
            state = progress(controller)
            if state.renewed > best[ref][0]:
                best[ref] = state.renewed, gone
            if state.done:
                say(f"{ref} rolled out")
            elif stop.is_set() or (gone >= timeout and (best[ref][1] >= timeout / 2 or not timeout)):
                unfinished.append(step.saying(reason=f"{step.change.reason}; still rolling out ({_tally(state)})"))
            elif gone >= timeout or (state.observed and _gave_up(controller)):
                reason = f"patched, but its rollout is stuck ({_tally(state)}){_obstacle(live, step, controller)}"
                unfinished.append(step.saying(result="failed", reason=reason))
            else:
                continue
            del rolling[ref]
        if not rolling:
            break
    return unfinished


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
