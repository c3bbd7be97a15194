"""Updating EKS add-ons: read, merge, validate, update and wait. Every update starts before any is awaited."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from threading import Event

import msgspec

from tolerate.apply import patches
from tolerate.apply.live import Live
from tolerate.apply.patches import Patch
from tolerate.clients.eks import Eks, EksError
from tolerate.clients.waiting import ticks
from tolerate.kube.base import Ref
from tolerate.kube.controllers import Controller
from tolerate.kube.errors import TolerateError
from tolerate.kube.wording import some
from tolerate.plan.addon_plans import AddonEdit, AddonPlanner, with_health
from tolerate.results.addons import Addon
from tolerate.results.plans import KeeperStep
from tolerate.results.record import Configured, read_record
from tolerate.scheduler.matching import tolerates_for_ever

_BUSY = ("CREATING", "UPDATING")
_LONGEST_PAUSE = 5


class AddonUpdater:
    def __init__(self, eks: Eks, live: Live, planner: AddonPlanner, say: Callable[[str], None], *, wait: bool) -> None:
        self._eks, self._live, self._planner, self._say, self._wait = eks, live, planner, say, wait

    def run(self, steps: Iterable[KeeperStep], timeout: float, stop: Event) -> tuple[KeeperStep, ...]:
        results = {step.name: step for step in steps}
        under_way = {name: self._update(name) for name, step in results.items() if step.result == "planned"}
        results |= {name: KeeperStep(name, "failed", "interrupted before it was started") for name in under_way}
        for _ in ticks(timeout, _LONGEST_PAUSE):
            for name, update in list(under_way.items()):
                try:
                    if not stop.is_set():
                        results[name] = next(update)
                except StopIteration:
                    del under_way[name]
                except TolerateError as error:
                    results[name] = KeeperStep(name, "failed", str(error))
                    del under_way[name]
            if stop.is_set() or not under_way:
                break
        return tuple(results.values())

    def _update(self, name: str) -> Iterator[KeeperStep]:
        """Yields what the result would be if the waiting ended there."""
        while (started := self._start(name)) is None:
            yield KeeperStep(name, "failed", "another update of it is still under way; run this again afterwards")
        addon, edit, update_id = started
        step = edit.step
        if update_id and self._wait:
            self._say(f"Waiting for update {update_id} of the add-on {name}")
            while (update := self._eks.update(addon, update_id)).status == "InProgress":
                yield _in_progress(step, update_id)
            addon = self._eks.addon(name)
            if update.status != "Successful":
                errors = f": {some(update.errors)}" if update.errors else ""
                step = KeeperStep(name, "failed", f"its update {update_id} ended as {update.status}{errors}")
            elif stripped := self._stripped(step):
                step = KeeperStep(name, "failed", f"updated, but {some(stripped)} lost the toleration; run fix again")
        if step.result == "planned":
            if self._planner.undoing:
                self._record(name, edit.records)
            step = _in_progress(step, update_id) if update_id and not self._wait else replace(step, result="patched")
        yield with_health(step, addon)

    def _start(self, name: str) -> tuple[Addon, AddonEdit, str | None] | None:
        """None while the add-on is busy. EKS has no conditional write, so the values are read just before."""
        addon = self._eks.addon(name)
        if addon.status in _BUSY:
            return None
        edit = self._planner.edit(addon, self._eks.schema(addon), self._fresh(name))
        if edit.values is None:
            return addon, edit, None
        # Recorded first and forgotten last, so that a kill leaves nothing that undo does not know of.
        if not self._planner.undoing:
            self._record(name, edit.records)
        try:
            return addon, edit, self._eks.configure(addon, edit.values).id
        except EksError as error:
            if not error.busy:
                raise
        return None

    def _fresh(self, name: str) -> list[Controller]:
        return [self._live.get(controller) for controller in self._planner.controllers(name)]

    def _record(self, name: str, records: Mapping[Ref, Configured | None]) -> None:
        def patch_for(controller: Controller) -> Patch:
            old = read_record(controller.metadata)
            new = msgspec.structs.replace(old, configured=records[controller.ref])
            return [] if new == old else patches.as_read(controller) + patches.recording(controller, new)

        for controller in self._fresh(name):
            if controller.ref in records:
                self._live.release(self._live.retry_on_conflict(controller, patch_for))

    def _stripped(self, step: KeeperStep) -> list[str]:
        """What EKS makes of a list that was also patched by hand is not documented, so it is looked at."""
        lists = {controller.ref: controller.template.spec.tolerations for controller in self._fresh(step.name)}
        return sorted({str(ref) for ref, taint in step.covers if not tolerates_for_ever(lists[ref], taint)})


def _in_progress(step: KeeperStep, update_id: str) -> KeeperStep:
    return replace(step, result="patched", reason=f"{step.reason}; its update {update_id} is still in progress")
