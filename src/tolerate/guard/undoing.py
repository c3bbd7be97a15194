"""Tells `tolerate undo` from an owner's upgrade, so that the guard does not put back what was taken away on purpose."""

from tolerate.cluster.owners import holds_ownership
from tolerate.guard.scope import TaintSet
from tolerate.guard.tasks import log
from tolerate.kube.base import Object
from tolerate.kube.controllers import Controller
from tolerate.kube.taints import Taint
from tolerate.scheduler.matching import tolerates_for_ever


class Undone:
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
