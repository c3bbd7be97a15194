"""What the commands that write share: a plan is made, shown, checked again, and applied."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from threading import Event
from typing import NamedTuple

from tolerate.api.source import Source
from tolerate.kube.controllers import DaemonSet, Deployment, PodDisruptionBudget, ReplicaSet, StatefulSet
from tolerate.kube.errors import InputError, NoAnswerError
from tolerate.kube.kinds import Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.results.plans import ChangeReport, Plan, Step

# Without these there is no telling which pods belong to which template, or where they run.
_ESSENTIAL: Kinds = (Node, Pod, DaemonSet, Deployment, StatefulSet, ReplicaSet)


class Purpose(Enum):
    """What a plan is made for."""

    DRY_RUN = auto()
    EXPORT = auto()
    # Someone reads it before it is applied.
    REVIEW = auto()
    APPLY_AT_ONCE = auto()


class Waiting(NamedTuple):
    wanted: bool
    timeout: float
    stop: Event


class PlannedChange(ABC):
    """A change that has written nothing yet. `report()` shows it, and `apply` carries it out."""

    plan: Plan

    def __init__(self, source: Source, kinds: Kinds, purpose: Purpose, *, may_roll: bool) -> None:
        self.source, self.purpose = source, purpose
        self._kinds: Kinds = (*kinds, PodDisruptionBudget) if may_roll or purpose is Purpose.EXPORT else kinds
        source.writes = purpose in (Purpose.REVIEW, Purpose.APPLY_AT_ONCE)

    def report(self) -> ChangeReport:
        """What `--dry-run` prints."""
        return self.source.named_in(self.plan.report())

    def read(self) -> Snapshot:
        snapshot = self.source.read(self._kinds)
        for kind in _ESSENTIAL:
            if (reason := snapshot.unread.get(kind)) is not None:
                raise NoAnswerError(f"Nothing was changed, since {kind.PLURAL} could not be read: {reason}")
        return snapshot

    def recheck(self) -> None:
        """Judge the same workloads on the cluster as it is now. None is added."""
        self.plan = self.plan.rechecked(self.read())

    @abstractmethod
    def carry_out(self, waiting: Waiting) -> ChangeReport: ...

    def _write_workloads(self, plan: Plan, waiting: Waiting) -> tuple[Step, ...]:
        from tolerate.apply.plan import Applier, Options

        source = self.source
        options = Options(waiting.timeout, waiting.wanted, waiting.stop, source.say, lambda: source.read(self._kinds))
        with source.working("applying the plan"):
            return tuple(Applier(source.api, plan, options).run())


def apply(
    change: PlannedChange, *, wait: bool = True, timeout: float = 300, stop: Event | None = None, recheck: bool = True
) -> ChangeReport:
    """Write a plan to its cluster without asking, and wait up to `timeout` seconds for the pods that it starts.

    With `recheck`, the cluster is first read again, since any time may have passed.
    Once `stop` is set, the workloads under way are finished and no other is touched.
    """
    if change.source.files:
        raise InputError("Files are never changed. Add --dry-run for the plan alone, or leave out -f.")
    if not change.plan.pending:
        return change.report()
    change.source.writes = True
    if recheck:
        change.recheck()
    return change.source.named_in(change.carry_out(Waiting(wait, timeout, stop or Event())))
