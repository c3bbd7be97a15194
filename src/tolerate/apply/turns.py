"""The order among steps that run side by side."""

from collections.abc import Iterable
from threading import Event

from tolerate.analysis.roles import POD_NETWORK
from tolerate.model.plans import Step


class Turns:
    """Start the steps in the order of their stages, or one could wait for another that never gets a thread."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._taken = {step.change.ref: (step.stage, Event()) for step in steps}

    def wait_to_start(self, step: Step) -> None:
        """Protecting pods restarts nothing, so it waits only for the pod network."""
        self._wait_for_stages_below(min(step.stage, POD_NETWORK.stage + 1))

    def wait_to_edit(self, step: Step) -> bool:
        """Whether any step came before it."""
        return self._wait_for_stages_below(step.stage)

    def pass_on(self, step: Step) -> None:
        self._taken[step.change.ref][1].set()

    def _wait_for_stages_below(self, limit: int) -> bool:
        earlier = [taken for stage, taken in self._taken.values() if stage < limit]
        for taken in earlier:
            taken.wait()
        return bool(earlier)
