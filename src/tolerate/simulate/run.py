"""One run of a change, from the first eviction until nothing more moves."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.kube.wording import some
from tolerate.platforms.offerings import unlisted_with
from tolerate.scheduler.nodeindex import positions
from tolerate.simulate.change import Loss, Roll
from tolerate.simulate.choices import Choices
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.drain import Blocked, Drain
from tolerate.simulate.impact import Replacement, WorkloadImpact
from tolerate.simulate.launcher import Launcher
from tolerate.simulate.loss import Losses
from tolerate.simulate.replacements import tolerant
from tolerate.simulate.replicas import Replica
from tolerate.simulate.room import Room
from tolerate.simulate.setup import Setup
from tolerate.simulate.taint_evictions import due_evictions, evict_by_timers


class Run(NamedTuple):
    # Of the workloads that it touched.
    impacts: dict[Ref, WorkloadImpact]
    blocked: list[Blocked]
    stalled_wave: int | None
    launcher: Launcher
    # How many pods needed a place, and those among their replacements whose place is not certain.
    moved: int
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
            if change.added or change.edited or roll.nodes:
                controllers.offer_room(self._pending)
                controllers.schedule()
            evict_by_timers(controllers, self._due)
            if change.loss.nodes:
                self._losses.lose(controllers, change.loss)
            if change.drained or change.removed:
                drain.drain(change.drained, change.removed)
            if roll.nodes:
                drain.roll(roll)
            controllers.settle()
            if loss:
                self._losses.lose(controllers, loss)
                controllers.settle()
            moved = [each for each in controllers.replicas.touched.values() if each.new or each.is_displaced]
            _conclude(controllers, moved)
            exposed = [] if choices.by_chance else self._room.exposed(controllers, moved, roll)
        return Run(
            controllers.replicas.impacts, drain.blocked, drain.stalled_wave, controllers.launcher, len(moved), exposed
        )

    @cached_property
    def _due(self) -> list[tuple[Pod, int]]:
        return due_evictions(self.setup)

    @cached_property
    def _pending(self) -> list[Pod]:
        """A pod that the scheduler rejects, though the model would place it, is left where it is."""
        snapshot, scheduler = self.setup.snapshot, self.setup.scheduler
        pods = (pod for pod in snapshot.pods_on.get("", ()) if pod.active and not scheduler.unmodelled(pod))
        waiting = (pod for pod in pods if not snapshot.workload_of(pod).is_daemon_set and pod.status.phase)
        return [pod for pod in waiting if not (pod.unschedulable and self.setup.before.scheduler.fits(pod))]


def _conclude(controllers: Controllers, moved: list[Replica]) -> None:
    """Write what became of each replica into its workload's impact."""
    index, by_workload = controllers.setup.index, defaultdict(list)
    for replica in moved:
        by_workload[replica.impact].append(replica)
    for impact, replicas in by_workload.items():
        # A pod that was Pending and has started makes up for one that is stranded.
        started = sum(not each.is_displaced and each.position is not None for each in replicas)
        stranded = [each for each in replicas if each.is_stranded][started:]
        for replica in replicas:
            node = "" if replica.position is None or replica.stuck else index.nodes[replica.position].name
            if replica.pod and (replica.is_displaced or node):
                impact.replacements.append(Replacement(replica.original, replica.pod, node))
            if node and replica.is_displaced:
                impact.moves_to |= index.named([node]) & ~controllers.setup.placement.gone
        impact.doubts += dict.fromkeys(doubt for each in replicas if each.new for doubt in each.new.doubts)
        if stranded and _explain(controllers, stranded):
            impact.stranded = len(stranded)
    doubts = {}
    for claim in (each for each in controllers.launcher.claims if not each.offering.is_known):
        name = claim.offering.name
        size = f"the size of {name} is not known" if name else "it names no instance type"
        for pod in claim.pods:
            doubts[id(pod)] = f"it goes to {claim.offer.pool.ref}, and {size}"
    for replica in (each for each in moved if each.is_displaced and id(each.pod) in doubts):
        replica.impact.doubts.append(doubts[id(replica.pod)])


def _explain(controllers: Controllers, stranded: list[Replica]) -> bool:
    """Note why they have no replacement. False if that is in doubt."""
    setup, impact = controllers.setup, stranded[0].impact
    placement, scheduler = setup.placement, setup.scheduler
    impact.needs_toleration |= any(each.by_taint for each in stranded)
    if held := next(filter(None, (controllers.held_up_by(each) for each in stranded[:2] if each.new)), None):
        impact.held_up_by = held.name
    replica = next((each for each in stranded if each.pod), None)
    if replica is None or replica.new is None or impact.workload.is_daemon_set:
        return True
    pod = replica.new.pod
    if placement.reach and not impact.needs_toleration:
        impact.needs_toleration = scheduler.fits(tolerant(pod, placement.reach), ~scheduler.allowed(pod))
    if resource := replica.new.unlisted_resource:
        impact.doubts.append(f"its node lists no {resource}, so dynamic resource allocation must serve that")
        return False
    pools = (setup.offers.at[at].pool for at in positions(scheduler.allowed(pod) & setup.index.elastic))
    if families := {name for pool in pools if (name := unlisted_with(pool, scheduler.capacity.asked(pod)))}:
        impact.doubts.append(f"only {some(sorted(families))} could have its device, and their sizes are not known")
        return False
    placement.note_failures(impact, pod, [*controllers.launcher.failures(pod)])
    return True
