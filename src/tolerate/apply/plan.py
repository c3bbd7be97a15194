"""Carrying a plan out: stage by stage, every patch before any wait."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from threading import Event

from tolerate.analysis.roles import WEBHOOK_BACKEND
from tolerate.analysis.unfinished import is_frozen
from tolerate.apply import in_place, patches
from tolerate.apply.live import ATTEMPTS, GoneError, Live
from tolerate.apply.rollouts import await_rollouts
from tolerate.apply.waiting import ticks
from tolerate.clients.kube import Api, ApiError
from tolerate.model.base import Object
from tolerate.model.errors import TolerateError
from tolerate.model.plans import Plan, Step
from tolerate.model.workloads import Workload

_PARALLEL_WORKLOADS = 8
# How long a webhook whose backend was just repaired may take to answer again.
_WEBHOOK_RECOVERY = 30


class Applier:
    def __init__(self, api: Api, plan: Plan, say: Callable[[str], None] = lambda _: None) -> None:
        self._live, self._plan, self._say = Live(api), plan, say
        # Once set, workloads that are under way are finished and no others are started.
        self.stop = Event()
        self._refused_by_webhook: dict[str, Step] = {}

    def run(self, timeout: float | None) -> list[Step]:
        """Every step of the plan with its result. With no timeout, rollouts are not awaited."""
        results = {step.change.ref: step for step in self._plan.steps}

        def note(steps: Iterable[Step]) -> list[Step]:
            results.update(done := {step.change.ref: step for step in steps})
            return list(done.values())

        def wait(steps: list[Step]) -> None:
            if timeout is not None:
                note(await_rollouts(self._live, steps, timeout, self.stop, self._say))

        sent = note(self._send(step for step in self._plan.steps if step.planned))
        wait(sent)
        if any(step.change.role == WEBHOOK_BACKEND.name and step.change.result == "patched" for step in sent):
            # In an outage, a webhook that was down may have refused the very changes sent before its own.
            resent: list[Step] = []
            for _ in ticks(min(timeout or 0, _WEBHOOK_RECOVERY)):
                refused, self._refused_by_webhook = self._refused_by_webhook, {}
                if not refused:
                    break
                resent += note(self._send(refused.values()))
            wait(resent)
        return list(results.values())

    def _send(self, steps: Iterable[Step]) -> list[Step]:
        stages = groupby(sorted(steps, key=lambda step: step.stage), lambda step: step.stage)
        with ThreadPoolExecutor(_PARALLEL_WORKLOADS) as pool:
            return [done for _, stage in stages for done in pool.map(self._attempt, stage)]

    def _attempt(self, step: Step) -> Step:
        if self.stop.is_set():
            return step.saying(result="failed", reason="interrupted before it was started", restarts=0)
        try:
            done = self._converge(step)
        except TolerateError as error:
            if isinstance(error, GoneError) or (isinstance(error, ApiError) and error.code == 404):
                return step.saying(result="skipped", reason="it was deleted meanwhile", restarts=0)
            if isinstance(error, ApiError) and error.webhook_down:
                self._refused_by_webhook[step.change.ref] = step
            return step.saying(result="failed", reason=str(error), restarts=0)
        if done.change.result == "patched":
            self._say(f"{step.change.ref} patched")
        return done

    def _converge(self, confirmed: Step) -> Step:
        step, wrote = confirmed, False
        for _ in range(ATTEMPTS):
            assert step.workload
            try:
                if is_frozen(step.workload):
                    self._live.release(in_place.finish(self._live, step.workload))
                    wrote = True
                else:
                    self._write(step)
                    # If only loose ends were left, the edit landed in a request whose reply was lost.
                    return (step if step.edit else confirmed).saying(result="patched")
            except ApiError as error:
                if not error.conflict:
                    raise
            step = self._replan(step.workload, confirmed)
            if not step.planned:
                return confirmed.saying(result="patched") if wrote and step.change.result == "skipped" else step
        raise TolerateError(f"it changed under each of {ATTEMPTS} attempts; something else keeps writing to it")

    def _replan(self, read: Workload, confirmed: Step) -> Step:
        assert confirmed.workload
        fresh = self._plan.snapshot.replacing(_objects(confirmed.workload), _objects(self._live.reread(read)))
        return self._plan.again(fresh, confirmed)

    def _write(self, step: Step) -> None:
        live, workload = self._live, step.workload
        assert workload
        try:
            live.protect(workload.pods, step.protect)
        except ApiError as error:
            # A webhook that is down may refuse pod updates, and then the template is the way to bring it back.
            if not (error.webhook_down and step.change.method == "rollout"):
                raise
        if (controller := workload.controller) is None:
            return
        for edit in step.child_edits:
            live.edit(edit)
        if step.change.method == "in-place":
            controller = in_place.change_in_place(live, step)
        elif step.record and (step.edit or step.record.encode() != controller.metadata.notes.record):
            patch = patches.as_read(controller) + patches.recording(controller, step.record)
            controller = live.patch(controller, patch + (patches.editing(step.edit) if step.edit else []))
        live.release(controller)
        if step.protect:
            live.protect(live.current_pods(workload), step.protect)


def _objects(workload: Workload) -> list[Object]:
    return [*filter(None, [workload.controller]), *workload.children, *workload.all_pods]
