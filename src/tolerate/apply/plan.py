"""Carrying a plan out: stage by stage, every patch before any wait."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tolerate.analysis.planning.unfinished import is_frozen
from tolerate.analysis.roles import WEBHOOK_BACKEND
from tolerate.apply import in_place, patches
from tolerate.apply.live import ATTEMPTS, GoneError, Live, clause
from tolerate.apply.rehearsal import Rehearsal
from tolerate.apply.rollouts import await_rollouts, is_reverted
from tolerate.apply.turns import Turns
from tolerate.apply.waiting import ticks
from tolerate.clients.kube import Api, ApiError, RequestError
from tolerate.model.base import Object
from tolerate.model.controllers import Controller
from tolerate.model.errors import TolerateError
from tolerate.model.plans import Plan, Step
from tolerate.model.pods import Pod
from tolerate.model.record import read_record
from tolerate.model.workloads import Workload
from tolerate.rules.rollouts import progress

_PARALLEL_WORKLOADS = 8
# How long a webhook whose backend was just repaired may take to answer again.
_WEBHOOK_RECOVERY = 30
# How long a controller gets to take in another's write, before the workload is planned again.
_CATCHING_UP = 3


class Applier:
    def __init__(self, api: Api, plan: Plan, say: Callable[[str], None] = lambda _: None) -> None:
        self._live, self._plan, self._say = Live(api), plan, say
        # Once set, the workloads whose turn has come are finished, and no other template is touched.
        self.stop = Event()
        self._refused_by_webhook: dict[str, Step] = {}
        self._turns = Turns(())
        self._rehearsal = Rehearsal(api, plan.snapshot)
        # Workloads whose template this run has changed, and those that may still have pods of the old one.
        self._edited: set[str] = set()
        self._exposed: set[str] = set()

    def run(self, timeout: float | None) -> list[Step]:
        """Every step of the plan with its result. With no timeout, rollouts are not awaited."""
        results = {step.change.ref: step for step in self._plan.steps}

        def note(steps: Iterable[Step]) -> list[Step]:
            results.update(done := {step.change.ref: step for step in steps})
            return list(done.values())

        def wait(steps: list[Step]) -> None:
            if timeout is not None:
                unfinished = note(await_rollouts(self._live, steps, timeout, self.stop, self._say))
                self._exposed.update(step.change.ref for step in unfinished if step.protect)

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
        note([self._sweep(results[ref]) for ref in self._exposed])
        return list(results.values())

    def _send(self, steps: Iterable[Step]) -> list[Step]:
        ordered = sorted(steps, key=lambda step: step.stage)
        self._turns = Turns(ordered)
        with ThreadPoolExecutor(_PARALLEL_WORKLOADS) as pool:
            return list(pool.map(self._in_turn, ordered))

    def _in_turn(self, step: Step) -> Step:
        try:
            self._turns.wait_to_start(step)
            return self._attempt(step)
        finally:
            self._turns.pass_on(step)

    def _attempt(self, step: Step) -> Step:
        if self.stop.is_set():
            return step.saying(result="failed", reason="interrupted before it was started", restarts=0)
        try:
            done = self._converge(self._rehearsal.vet(step))
        except TolerateError as error:
            if _is_gone(error):
                return step.saying(result="skipped", reason="it was deleted meanwhile", restarts=0)
            if isinstance(error, ApiError) and error.webhook_down:
                self._refused_by_webhook[step.change.ref] = step
            return step.saying(result="failed", reason=self._state_after(step, error), restarts=0)
        if done.change.result == "patched":
            self._say(f"{step.change.ref} patched")
        return done

    def _state_after(self, step: Step, error: TolerateError) -> str:
        """A failure, with what it leaves behind."""
        if step.change.ref in self._edited:
            return f"{clause(error)}; its template is changed, so run this again to finish"
        if isinstance(error, RequestError) and error.may_have_landed:
            return f"{clause(error)}; the last write may have landed, so run this again"
        return str(error)

    def _converge(self, confirmed: Step) -> Step:
        step, wrote = confirmed, False
        for _ in range(ATTEMPTS):
            assert step.workload
            try:
                if is_frozen(step.workload):
                    self._live.release(self._thaw(step))
                    wrote = True
                else:
                    self._write(step)
                    # If only loose ends were left, the edit landed in a request whose reply was lost.
                    return (step if step.edit else confirmed).saying(result="patched")
            except ApiError as error:
                if not error.conflict:
                    raise
                wrote |= error.may_have_landed
            step = self._replan(step.workload, confirmed)
            if not step.planned:
                return confirmed.saying(result="patched") if wrote and step.change.result == "skipped" else step
        raise TolerateError(f"it changed under each of {ATTEMPTS} attempts; something else keeps writing to it")

    def _thaw(self, step: Step) -> Controller:
        assert step.workload
        try:
            return in_place.finish(self._live, step.workload, step.protect)
        except TolerateError as error:
            if _is_gone(error):
                raise
            raise TolerateError(f"{clause(error)}; {in_place.STILL_HELD}") from error

    def _replan(self, read: Workload, confirmed: Step) -> Step:
        assert confirmed.workload
        # Until its controller has seen the write that beat ours, it would pass for being in mid-rollout.
        for _ in ticks(_CATCHING_UP if confirmed.change.method != "direct" else 0):
            now = self._live.reread(read)
            if now.controller is None or progress(now.controller).observed:
                break
        fresh = self._plan.snapshot.replacing(_objects(confirmed.workload), _objects(now))
        return self._plan.again(fresh, confirmed)

    def _write(self, step: Step) -> None:
        live, workload = self._live, step.workload
        assert workload
        self._protect(step, workload.pods)
        if workload.controller is None:
            return
        if self._turns.wait_to_edit(step) and self.stop.is_set():
            raise TolerateError("interrupted before its turn; only its pods were changed")
        # The record must outlast, at both ends, what a paused Deployment's ReplicaSets are given.
        first, last = ((), step.child_edits) if step.protect else (step.child_edits, ())
        for edit in first:
            live.edit(edit)
        controller = self._edit(step, workload.controller)
        for edit in last:
            live.edit(edit)
        self._turns.pass_on(step)
        live.release(controller)
        if step.protect:
            self._protect(step, live.current_pods(workload))

    def _edit(self, step: Step, controller: Controller) -> Controller:
        if step.change.method == "in-place":
            controller = in_place.change_in_place(self._live, step)
        elif step.record and (step.edit or step.record != read_record(controller.metadata)):
            patch = patches.as_read(controller) + patches.recording(controller, step.record)
            controller = self._live.patch(controller, patch + (patches.editing(step.edit) if step.edit else []))
        if step.edit and is_reverted(step.edit, controller):
            self._live.release(controller)
            raise TolerateError("its template was put back at once, by admission control or by its owner")
        if step.edit:
            self._edited.add(step.change.ref)
        return controller

    def _protect(self, step: Step, pods: Iterable[Pod]) -> None:
        try:
            self._live.protect(pods, step.protect)
        except ApiError as error:
            # Where pods may not be updated, a rollout is the way left to protect them.
            if not (error.refused and step.change.method == "rollout"):
                raise
            self._exposed.add(step.change.ref)

    def _sweep(self, step: Step) -> Step:
        """Until a rollout ends, old pods remain, and an old ReplicaSet makes more."""
        assert step.workload
        try:
            self._live.protect(self._live.current_pods(step.workload), step.protect)
        except TolerateError as error:
            if step.change.result == "patched":
                reason = f"its template is changed, but its old pods are not protected: {error}"
                return step.saying(result="failed", reason=reason)
        return step


def _is_gone(error: TolerateError) -> bool:
    return isinstance(error, GoneError) or (isinstance(error, ApiError) and error.code == 404)


def _objects(workload: Workload) -> list[Object]:
    return [*filter(None, [workload.controller]), *workload.children, *workload.all_pods]
