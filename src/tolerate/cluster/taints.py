"""What a taint says about its node, which decides whether tolerating it can be right; and the toleration for it."""

from collections.abc import Collection, Iterable

from tolerate.kube.base import condition
from tolerate.kube.messages import understood
from tolerate.kube.nodes import Node
from tolerate.kube.taints import NO_EXECUTE, Taint, Toleration, Tolerations
from tolerate.platforms.catalogue import TaintClass, known_taint
from tolerate.platforms.locks import LOCKS
from tolerate.platforms.pool_nodes import has_accelerators
from tolerate.results.record import Added
from tolerate.scheduler.matching import tolerates_for_ever
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet

_NO_NETWORK = ("networkplugin", "network plugin", "cni", "networkready=false")


class Taints:
    """A well-known key decides; or a pool that lists it as a startup taint; or the nodes that carry it."""

    def __init__(self, index: NodeIndex, startup_keys: Collection[str]) -> None:
        self._index, self._startup_keys = index, startup_keys
        self._classes: dict[Taint, TaintClass] = {}

    def class_of(self, taint: Taint) -> TaintClass:
        if taint not in self._classes:
            self._classes[taint] = self._classified(taint)
        return self._classes[taint]

    def is_transient(self, taint: Taint) -> bool:
        return self.class_of(taint).is_transient

    def evicting(self, tolerations: Tolerations, landing: Collection[Taint] = ()) -> dict[Taint, NodeSet]:
        """The taints that evict a pod, at once or by a timer, and that last or are `landing`.

        A node that is unfit for now evicts a pod once, and takes no replacement.
        """
        return {
            taint: nodes
            for taint, nodes in self._index.taints.items()
            if taint.effect == NO_EXECUTE and (taint in landing or not self.is_transient(taint))
            if not tolerates_for_ever(tolerations, taint)
        }

    def of_class(self, node: Node, wanted: TaintClass) -> list[Taint]:
        return [taint for taint in node.scheduling_taints if self.class_of(taint) is wanted]

    def is_dead(self, node: Node) -> bool:
        """A node that only waits for its pod network is NotReady too, and is not dead."""
        down = condition(node.status.conditions, "Ready").status in ("False", "Unknown")
        return not lacks_network(node) and (down or bool(self.of_class(node, TaintClass.DEAD)))

    def _classified(self, taint: Taint) -> TaintClass:
        if known := known_taint(taint):
            return known.taint_class
        if taint.key in self._startup_keys:
            return TaintClass.STARTING
        carriers = self._index.members(self._index.taints.get(taint, 0) & ~self._index.elastic)
        if carriers and all(has_accelerators(node.status.allocatable) for node in carriers):
            return TaintClass.HARDWARE
        return TaintClass.DEDICATED


def lacks_network(node: Node) -> bool:
    ready = condition(node.status.conditions, "Ready")
    return ready.status == "False" and any(sign in understood(ready.message).lower() for sign in _NO_NETWORK)


def toleration_for(taint: Taint) -> Toleration:
    if taint in LOCKS or not taint.value:
        return Toleration(taint.key, "Exists", effect=taint.effect)
    return Toleration(taint.key, "Equal", taint.value, taint.effect)


def lacking(tolerations: Tolerations, taints: Iterable[Taint]) -> Tolerations:
    """What must go first in the list for all these taints to be tolerated for ever."""
    missing = (taint for taint in taints if not tolerates_for_ever(tolerations, taint))
    return tuple(dict.fromkeys(map(toleration_for, missing)))


def tolerating(tolerations: Tolerations, taints: Iterable[Taint]) -> Tolerations:
    return lacking(tolerations, taints) + tolerations


def without(tolerations: Tolerations, ours: Iterable[Added]) -> Tolerations:
    """The list less what was added to it. Equal entries that it had before stay."""
    rest = list(tolerations)
    for added in ours:
        if rest.count(added.toleration) > added.had:
            rest.remove(added.toleration)
    return tuple(rest)
