"""Carrying a plan out: every pod, then every change in place, then any rollouts one at a time, then the waiting."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event

from tolerate.apply.dry_run import NotAdmittedError, admitted_pod
from tolerate.apply.live import Live, clause
from tolerate.apply.rollouts import await_pods
from tolerate.apply.stages import Stages
from tolerate.apply.workload import Writer
from tolerate.clients.kube import Api, ApiError
from tolerate.clients.waiting import Retrying, ticks
from tolerate.cluster.state import ClusterState
from tolerate.kube.errors import TolerateError
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.roles import WEBHOOK_BACKEND
from tolerate.results.plans import Plan, Step
from tolerate.simulate.rollout import Restarts

_PARALLEL_WORKLOADS = 16
# How long a webhook whose backend was just repaired may take to answer again.
_WEBHOOK_RECOVERY = 30
# How long the API server may be away, as it is for a restart.
_OUTAGE = 90


@dataclass(frozen=True)
class Options:
    # How long to wait for pods, all told. With none, as in the guard, nothing is waited for that can be given up.
    timeout: float = 0
    # False leaves the last rollout, and the pods that a repair starts, to themselves.
    wait: bool = True
    # Once set, the templates under way are finished, and no other is touched.
    stop: Event = field(default_factory=Event)
    say: Callable[[str], None] = lambda _: None
    # Reads the whole cluster again, as each rollout needs.
    read: Callable[[], Snapshot] | None = None


class Applier:
    def __init__(self, api: Api, plan: Plan, options: Options) -> None:
        self._plan, self._options, self._stop = plan, options, options.stop
        self._live = Live(api, Retrying(min(options.timeout, _OUTAGE), options.stop, options.say))
        # A template's change must not be left half made.
        self._persistent = Live(api, Retrying(max(options.timeout, _OUTAGE), None, options.say))
        self._deadline = time.monotonic() + options.timeout

    def run(self) -> list[Step]:
        """Every step of the plan with its result."""
        planned = sorted((step for step in self._plan.steps if step.planned), key=lambda step: step.stage)
        writers = self._send(planned)
        self._deadline = time.monotonic() + self._options.timeout
        self._resend_after_webhooks(writers)
        written = [writer for writer in writers.values() if not writer.step.planned]
        self._roll([writer for writer in writers.values() if writer.step.planned])
        self._await(written)
        return [writers[step.change.ref].step if step.planned else step for step in self._plan.steps]

    def _send(self, steps: Sequence[Step]) -> dict[str, Writer]:
        """Those that are to be rolled are still planned afterwards."""
        stages = Stages(steps)
        writers = [Writer(self._live, self._persistent, self._plan, step) for step in steps]

        def protect(writer: Writer) -> None:
            stages.wait_to_patch_pods(writer.step)
            if self._stop.is_set():
                return writer.fail("interrupted before it was started")
            return writer.protect_pods()

        def change(writer: Writer, protecting: Future[None]) -> None:
            try:
                protecting.result()
                if writer.step.planned:
                    self._change(writer, stages)
            finally:
                stages.pass_on(writer.step)

        # Apart, so that no pod waits behind a template.
        with ThreadPoolExecutor(_PARALLEL_WORKLOADS) as pods, ThreadPoolExecutor(_PARALLEL_WORKLOADS) as templates:
            list(templates.map(change, writers, [pods.submit(protect, writer) for writer in writers]))
        return {writer.step.change.ref: writer for writer in writers}

    def _change(self, writer: Writer, stages: Stages) -> None:
        if stages.wait_to_edit(writer.step) and self._stop.is_set():
            writer.fail("interrupted before its template was changed")
        elif writer.step.change.method == "rollout":
            writer.hold_for_rollout()
        else:
            writer.change_template(lambda: stages.pass_on(writer.step))
        if writer.step.change.result == "patched":
            self._options.say(f"{writer.step.change.ref} patched")

    def _resend_after_webhooks(self, writers: dict[str, Writer]) -> None:
        """In an outage, a webhook that was down may have refused the very changes sent beside its own repair."""
        changes = (writer.step.change for writer in writers.values())
        if not any(each.role == WEBHOOK_BACKEND.name and each.result == "patched" for each in changes):
            return
        for _ in ticks(min(self._options.timeout, _WEBHOOK_RECOVERY) if self._options.wait else 0):
            refused = {ref for ref, writer in writers.items() if _met_a_dead_webhook(writer)}
            if not refused or self._stop.is_set():
                return
            writers |= self._send([step for step in self._plan.steps if step.change.ref in refused])

    def _roll(self, writers: Sequence[Writer]) -> None:
        """One at a time, since each is proven on the cluster as the one before has left it."""
        unfinished = ""
        for writer in writers:
            if harm := unfinished or self._harm_of_rolling(writer):
                writer.change_in_place(harm)
                continue
            writer.roll()
            if writer.step.change.result != "patched":
                continue
            if writer.step.change.method == "rollout":
                self._options.say(f"{writer.step.change.ref} patched, and rolling")
                if not self._await([writer], always=writer is not writers[-1]):
                    unfinished = f"overlap with that of {writer.step.change.ref}, which has not finished"
                    writer.protect_old_pods()

    def _harm_of_rolling(self, writer: Writer) -> str:
        edit, read = writer.step.edit, self._options.read
        assert edit and read and writer.step.workload
        try:
            admitted = admitted_pod(self._live, writer.step.workload, **{edit.field: edit.after})
            snapshot = read()
        except NotAdmittedError as error:
            return str(error)
        except TolerateError as error:
            return f"be unproven, since the cluster could not be read again ({clause(error)})"
        if self._stop.is_set():
            return "start after the interrupt"
        if writer.held:
            snapshot = snapshot.replacing((), [edit.target])
        if (workload := snapshot.workloads.get(edit.target.ref)) is None or workload.controller is None:
            return "be unproven, since it could not be read again"
        hazard = Restarts(ClusterState(snapshot)).hazard(workload, edit.template, admitted)
        return hazard.text if hazard else ""

    def _await(self, writers: Sequence[Writer], *, always: bool = False) -> bool:
        """Whether all their pods came up."""
        if not (self._options.timeout and (self._options.wait or always)):
            return False
        left = max(self._deadline - time.monotonic(), 0)
        steps = [writer.step for writer in writers]
        ended = await_pods(Live(self._live.api), steps, left, self._options.timeout / 2, self._stop, self._options.say)
        for writer in writers:
            writer.step = ended.get(writer.step.change.ref, writer.step)
        return not ended


def _met_a_dead_webhook(writer: Writer) -> bool:
    errors = (writer.error, writer.error and writer.error.__cause__)
    return any(isinstance(error, ApiError) and error.webhook_down for error in errors)
