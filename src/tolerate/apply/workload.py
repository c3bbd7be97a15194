"""Carrying one step out: the pods, then the template, then the pods that were born in between."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tolerate.apply import in_place, patches
from tolerate.apply.live import ATTEMPTS, Live, clause, is_gone
from tolerate.clients.kube import ApiError, RequestError
from tolerate.clients.waiting import polls
from tolerate.cluster.owners import is_half_changed
from tolerate.kube.controllers import Controller, Deployment
from tolerate.kube.errors import TolerateError
from tolerate.kube.nodes import Node
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Finding, Remedy
from tolerate.results.plans import DELETED, Edit, Plan, Step
from tolerate.results.record import read_record
from tolerate.scheduler.rollouts import progress, revision_of, rolls_on_change, settled_revision

# How long a controller gets to show what it makes of a write.
_CATCHING_UP = 5


class Writer:
    """`step` is planned until it has a result. `live` gives up sooner than `persistent`, which is for templates."""

    def __init__(self, live: Live, persistent: Live, plan: Plan, step: Step) -> None:
        self._live, self._persistent, self._plan = live, persistent, plan
        self._confirmed = self.step = step
        self.error: TolerateError | None = None
        # The DaemonSet as it was held, while it waits for its rollout.
        self.held: Controller | None = None
        self._pods_refused: ApiError | None = None
        self._pods_patched = 0
        self._edited = False

    def protect_pods(self) -> None:
        assert self.step.workload
        with self._reporting():
            self._protect(self.step.workload)

    def change_template(self, written: Callable[[], None] = lambda: None) -> None:
        """`written` is called as soon as the template has its new value."""
        with self._reporting():
            self._end(self._converge(written))

    def hold_for_rollout(self) -> None:
        """A DaemonSet's pods are protected only once its template is, and that must not wait for other rollouts."""
        assert self.step.workload
        if self.step.workload.is_daemon_set and not self._pods_refused:
            with self._reporting():
                try:
                    self.held, self._edited = in_place.hold(self._persistent, self.step), True
                except ApiError as error:
                    if not error.conflict:
                        raise
                    self.step = self.step.in_place("be unproven, since it changed meanwhile")
                    self._end(self._converge(lambda: None))

    def roll(self) -> None:
        if self.held is None:
            return self.change_template()
        with self._reporting():
            try:
                self._persistent.release(in_place.let_go(self._persistent, self.held))
            except ApiError as error:
                if not error.conflict:
                    raise
                return self.change_in_place("be unproven, since it changed meanwhile")
            self._end(self.step.saying(result="patched"))
        return None

    def change_in_place(self, harm: str) -> None:
        self._confirmed = self.step = self.step.in_place(harm)
        if self.held is None:
            return self.change_template()
        with self._reporting():
            self._end(self._finish(self.step))
        return None

    def protect_old_pods(self) -> None:
        """Until a rollout ends, old pods remain, and an old ReplicaSet makes more."""
        assert self.step.workload
        with self._reporting():
            self._pods_refused = None
            self._protect(self._live.reread(self.step.workload))
            if self._pods_refused and self.step.change.result == "patched":
                raise self._pods_refused

    def fail(self, reason: str) -> None:
        self._end(self.step.ended("failed", f"{reason}{self._done()}"))

    def _converge(self, written: Callable[[], None]) -> Step:
        step, wrote = self.step, False
        for _ in range(ATTEMPTS):
            assert step.workload
            try:
                if is_half_changed(step.workload):
                    self._persistent.release(in_place.finish(self._persistent, step.workload, step.protect)[0])
                    wrote = True
                elif not _may_be_recreating(step):
                    done = self._write(step, written)
                    # If only loose ends were left, the edit landed in a request whose reply was lost.
                    return done if step.edit or not self._confirmed.edit else self._confirmed.saying(result="patched")
            except ApiError as error:
                if not error.conflict:
                    raise
                wrote |= error.may_have_landed
            step = self._replanned(step)
            if not step.planned:
                return self._confirmed.saying(result="patched") if wrote and step.change.result == "skipped" else step
        raise TolerateError(f"it changed under each of {ATTEMPTS} attempts; something else keeps writing to it")

    def _replanned(self, step: Step) -> Step:
        read, snapshot = self._confirmed.workload, self._plan.snapshot
        assert read
        now = self._caught_up(read) if _may_be_recreating(step) else self._persistent.reread(read)
        # A toleration is taken away only on fresh word of the taints.
        nodes = [] if step.protect else self._persistent.all(Node)
        fresh = snapshot.replacing(read.objects, [*now.objects, *nodes])
        step = self._plan.replanner(fresh)(self._confirmed)
        if step.change.method == "rollout":
            step = step.in_place("be unproven, since it changed meanwhile")
        if step.planned:
            self.step = step
            self._protect(now)
        return step

    def _write(self, step: Step, written: Callable[[], None]) -> Step:
        live, workload = self._persistent, step.workload
        assert workload
        if step.refusal:
            raise TolerateError(step.refusal)
        controller, method = workload.controller, step.change.method
        # Pods that may not be patched cannot be relabelled either. Only a Deployment does without that.
        if self._pods_refused and method != "rollout" and not (step.edit and isinstance(controller, Deployment)):
            raise self._pods_refused
        if controller is None:
            return step.saying(result="patched")
        if method == "in-place":
            in_place.hold(live, step)
            self._edited = True
            written()
            return self._finish(step)
        if step.record and (step.edit or step.record != read_record(controller.metadata)):
            patch = patches.applying(step.edit) if step.edit else patches.as_read(controller)
            controller = live.patch(controller, patch + patches.recording(controller, step.record))
            self._edited = step.edit is not None
        written()
        live.release(controller)
        self._require_kept(step, controller)
        if step.protect:
            if isinstance(controller, Deployment) and step.edit is None:
                in_place.protect_replica_sets(live, controller, step.protect)
            self._protect(live.reread(workload))
        return self._patched(step)

    def _finish(self, step: Step) -> Step:
        live, read = self._persistent, step.workload
        assert read
        controller, revision = in_place.finish(live, read, step.protect, step.edit)
        live.release(controller)
        now = self._caught_up(read)
        assert now.controller
        self._require_kept(step, now.controller)
        self._protect(now)
        return _with_any_rollout(self._patched(step), read, now, revision)

    def _caught_up(self, workload: Workload) -> Workload:
        assert workload.controller
        for _ in polls(_CATCHING_UP):
            if progress(self._persistent.get(workload.controller)).observed:
                break
        return self._persistent.reread(workload)

    def _protect(self, workload: Workload) -> None:
        patched, error = self._live.protect(self.step.pods_to_protect(workload.pods), self.step.protect)
        self._pods_patched += patched
        if isinstance(error, ApiError) and error.refused:
            self._pods_refused = error
        elif error:
            raise error

    def _patched(self, step: Step) -> Step:
        # Where pods may not be patched, a rollout is the way left to protect them.
        if self._pods_refused and step.change.method != "rollout":
            raise self._pods_refused
        return step.saying(result="patched")

    def _require_kept(self, step: Step, now: Controller) -> None:
        if step.edit and is_reverted(step.edit, now):
            self._edited = False
            raise TolerateError("its template was put back at once, by admission control or by its owner")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """A failure becomes the step's result, with what it leaves behind."""
        try:
            yield
        except TolerateError as error:
            self.error = error
            if is_gone(error):
                self._end(self.step.ended("skipped", DELETED))
            elif isinstance(error, in_place.LeftHalfChangedError):
                self._edited = False
                self.fail(str(error))
            elif self._pods_refused and error is self._pods_refused:
                self.fail(f"its old pods are not protected ({clause(error)}); {self._advice(self._pods_refused)}")
            elif self._edited:
                self.fail(f"{clause(error)}; run this again to finish")
            elif isinstance(error, RequestError) and error.may_have_landed:
                self.fail(f"{clause(error)}; the last write may have landed, so run this again")
            else:
                self.fail(clause(error))

    def _advice(self, refusal: ApiError) -> str:
        if refusal.webhook_down:
            return "start that webhook's backend, or set its failurePolicy to Ignore, and run this again"
        if self._edited or not self.step.edit:
            return "replace them to protect them, as with kubectl rollout restart"
        if self.step.harm:
            return f"allow that write, since a rollout would {self.step.harm}"
        return "only a rollout can (--restart)"

    def _done(self) -> str:
        done = [f"the toleration was added to {count(self._pods_patched, 'live pod')}"] if self._pods_patched else []
        return "".join(f"; {each}" for each in (*done, *(["its template is changed"] if self._edited else [])))

    def _end(self, step: Step) -> None:
        self.step = step.saying(pods_patched=self._pods_patched)


def is_reverted(edit: Edit, now: Controller) -> bool:
    return bool(getattr(now.template.spec, edit.field) == edit.before)


def _may_be_recreating(step: Step) -> bool:
    """Whether a Recreate Deployment may be held shows only once its controller has seen its owner's last write."""
    return bool(
        step.edit and step.edit.target.spec.strategy.type == "Recreate" and not progress(step.edit.target).observed
    )


def _with_any_rollout(step: Step, read: Workload, now: Workload, revision: str) -> Step:
    """The step, with what its controller really did once it was let go."""
    assert now.controller
    if not progress(now.controller).observed:
        return step.adding("its controller has not yet confirmed that it starts no rollout")
    others = [pod for pod in now.all_pods if not pod.finished and revision and revision_of(pod) != revision]
    if settled_revision(read) and (others or progress(now.controller).outdated) and rolls_on_change(now.controller):
        finding = Finding(
            code="rollout-started",
            severity="warning",
            subject=step.change.ref,
            message="It was changed in place, but its controller started a rollout all the same.",
            remedy=Remedy("review", step.change.ref, "Look for an owner or a webhook that changes its template."),
        )
        step = step.adding("its controller started a rollout all the same", method="rollout", restarts=len(read.pods))
        return replace(step, findings=(*step.findings, finding))
    remaining = {pod.metadata.uid for pod in now.pods}
    gone = sum(pod.metadata.uid not in remaining for pod in read.pods)
    return step.adding(f"{count(gone, 'pod')} of it went meanwhile") if gone else step
