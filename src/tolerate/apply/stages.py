"""The order among steps that run side by side. A step that is stuck holds the others up only for a moment."""

import time
from collections.abc import Iterable
from threading import Event

from tolerate.platforms.roles import POD_NETWORK
from tolerate.results.plans import Step

_LONGEST_WAIT_OF_PODS = 1
_LONGEST_WAIT_OF_TEMPLATES = 10


class Stages:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._written = {step.change.ref: (step.stage, Event()) for step in steps}
        self._began = time.monotonic()

    def wait_to_patch_pods(self, step: Step) -> None:
        """A Pending pod that is patched starts at once, and first of all needs the pod network."""
        self._wait_for_stages_below(min(step.stage, POD_NETWORK.stage + 1), _LONGEST_WAIT_OF_PODS)

    def wait_to_edit(self, step: Step) -> bool:
        """Whether any step came before it."""
        self._wait_for_stages_below(step.stage, _LONGEST_WAIT_OF_TEMPLATES)
        return any(stage < step.stage for stage, _ in self._written.values())

    def pass_on(self, step: Step) -> None:
        self._written[step.change.ref][1].set()

    def _wait_for_stages_below(self, limit: int, seconds: float) -> None:
        for stage, written in self._written.values():
            if stage < limit:
                written.wait(max(self._began + seconds - time.monotonic(), 0))
