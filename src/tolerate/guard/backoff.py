"""When the guard holds back a repair: after reverts, after failures, and after `tolerate undo`."""

from dataclasses import dataclass

from tolerate.api.repairs import TaintSet
from tolerate.cluster.owners import holds_ownership
from tolerate.guard.tasks import log
from tolerate.kube.base import Object
from tolerate.kube.controllers import Controller
from tolerate.kube.taints import Taint
from tolerate.scheduler.matching import tolerates_for_ever

# Repairs that follow each other at once, before the owner is taken to be reverting them.
FREE_REPAIRS = 5
_FIRST_WAIT = 10
_LONGEST_WAIT = 600
# A repair that lasts this long ends the quarrel.
_PEACE = 600
_LONGEST_RETRY = 60


@dataclass
class Backoff:
    # How often its template has lost the toleration since a repair last held.
    reverts: int = 0
    # The generation that was last counted, since a workload is looked at many times in each.
    generation: int = 0
    held_until: float = 0
    failures: int = 0
    retry_at: float = 0

    def note_revert(self, generation: int, now: float) -> float:
        """Returns the seconds for which the guard now backs off; 0 for none, or if that is no news."""
        if generation == self.generation or now < self.held_until:
            self.generation = generation
            return 0
        self.reverts = 1 if now > self.held_until + _PEACE else self.reverts + 1
        self.generation, self.held_until = generation, now
        if self.reverts > FREE_REPAIRS:
            self.held_until += min(_FIRST_WAIT << min(self.reverts - FREE_REPAIRS - 1, 10), _LONGEST_WAIT)
        return self.held_until - now

    def note_result(self, failed: bool, now: float) -> None:
        self.failures = self.failures + 1 if failed else 0
        self.retry_at = now + min(0.5 * 2 ** min(self.failures, 10), _LONGEST_RETRY) if failed else 0


class Undone:
    """Tells `tolerate undo` from an owner's upgrade, so that what was taken away on purpose is not put back."""

    def __init__(self, taints: TaintSet) -> None:
        self._taints = taints
        self._left: set[tuple[str, Taint]] = set()

    def notice(self, old: Object | None, new: Object | None) -> None:
        if not isinstance(old, Controller):
            return
        for taint in self._taints:
            if not isinstance(new, Controller) or _tolerates(new, taint):
                self._left.discard((old.metadata.uid, taint))
            # Ownership is released a moment later, so only the write itself shows who made it.
            elif _tolerates(old, taint) and holds_ownership(new) and not holds_ownership(old):
                self._left.add((old.metadata.uid, taint))
                log.info(f"{old.ref}: undo took its toleration for {taint}, so it is left alone until it has it again.")

    def wanted(self, uid: str, taints: TaintSet) -> TaintSet:
        return tuple(taint for taint in taints if (uid, taint) not in self._left)


def _tolerates(controller: Controller, taint: Taint) -> bool:
    return tolerates_for_ever(controller.template.spec.tolerations, taint)
