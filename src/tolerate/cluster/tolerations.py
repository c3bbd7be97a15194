"""The toleration that `tolerate` adds for a taint."""

from collections.abc import Iterable

from tolerate.kube.taints import Taint, Toleration, Tolerations
from tolerate.platforms.locks import LOCKS
from tolerate.results.record import Added
from tolerate.scheduler.matching import tolerates_for_ever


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
