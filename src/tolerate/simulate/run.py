"""One run of a change, from the first eviction until nothing more moves."""

from functools import cached_property
from typing import NamedTuple

from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.simulate.change import Loss, Roll
from tolerate.simulate.choices import Choices
from tolerate.simulate.conclusion import conclude
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.drain import Blocked, Drain
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.launcher import Launcher
from tolerate.simulate.loss import Losses
from tolerate.simulate.room import Room
from tolerate.simulate.setup import Setup
from tolerate.simulate.taint_evictions import due_evictions, evict_by_timers


class Run(NamedTuple):
    # Of the workloads that it touched.
    impacts: dict[Ref, WorkloadImpact]
    blocked: list[Blocked]
    stalled_wave: int | None
    launcher: Launcher
    # How often a pod was tried, and how many nodes were searched for victims.
    work: int
    # The replacements whose place is not certain.
    exposed: list[Pod]

    @property
    def does_harm(self) -> bool:
        return bool(self.blocked) or any(impact.stranded for impact in self.impacts.values())


class Runner:
    def __init__(self, setup: Setup) -> None:
        self.setup, self._losses, self._room = setup, Losses(setup), Room(setup)

    def run(
        self, choices: Choices, loss: Loss | None = None, roll: Roll | None = None, *, unlimited: bool = False
    ) -> Run:
        """`loss` comes after the change, and `roll` stands in for its own."""
        setup, change, roll = self.setup, self.setup.change, roll or self.setup.change.roll
        if self._due or change.moves_nodes or change.added:
            _ = setup.left_at_start
        with setup.trial():
            controllers = Controllers(setup, choices, unlimited=unlimited)
            drain = Drain(controllers)
            searched = setup.preemption.searched
            if self._pending:
                controllers.offer_room(self._pending)
                controllers.schedule()
            evict_by_timers(controllers, self._due)
            if change.loss.nodes:
                self._losses.lose(controllers, change.loss)
            if change.drained or change.removed:
                drain.drain(change.drained, change.removed)
            drain.drift(change.drifts)
            if roll.nodes:
                drain.roll(roll)
            controllers.settle()
            if loss:
                self._losses.lose(controllers, loss)
                controllers.settle()
            moved = [each for each in controllers.replicas.touched.values() if each.new or each.is_displaced]
            conclude(controllers, moved)
            exposed = [] if choices.by_chance else self._room.exposed(controllers, moved, roll)
        exposed += [each.original for each in drain.contending[:1]]
        work = max(controllers.binder.tries, len(moved)) + setup.preemption.searched - searched
        return Run(controllers.replicas.impacts, drain.blocked, drain.stalled_wave, controllers.launcher, work, exposed)

    @cached_property
    def _due(self) -> list[tuple[Pod, int]]:
        return due_evictions(self.setup)

    @cached_property
    def _pending(self) -> list[Pod]:
        """Those that the change could give a place. One that the scheduler rejects and the model would not stays."""
        setup, change, scheduler = self.setup, self.setup.change, self.setup.scheduler
        if change.is_empty or not (self._due or change.moves_nodes or change.added):
            return []
        pods = (pod for pod in setup.snapshot.pods_on.get("", ()) if pod.active and not scheduler.unmodelled(pod))
        waiting = (pod for pod in pods if not setup.snapshot.workload_of(pod).is_daemon_set and pod.status.phase)
        waiting = (pod for pod in waiting if not (pod.unschedulable and setup.before.scheduler.fits(pod)))
        if change.added or change.edited or change.roll.nodes:
            return list(waiting)
        # With no new node, only the moves of other pods can help it.
        return [pod for pod in waiting if scheduler.fits(pod) or scheduler.feasible(pod) != scheduler.allowed(pod)]
