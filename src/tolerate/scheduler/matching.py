"""Which toleration answers for a taint, and for how long; and whether labels satisfy a selector."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import ge, gt, le, lt

from tolerate.kube.base import Labels
from tolerate.kube.selectors import Requirement, Selector
from tolerate.kube.taints import NO_EXECUTE, PREFER_NO_SCHEDULE, Taint, Toleration, Tolerations

_TAINT_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_LABEL_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
# Only a pool's requirements have the last two.
_COMPARISONS = {"Gt": gt, "Lt": lt, "Gte": ge, "Lte": le}


def matches(toleration: Toleration, taint: Taint) -> bool:
    """Mirrors `Toleration.ToleratesTaint`."""
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("Gt", "Lt"):
        if not (_TAINT_INTEGER.fullmatch(taint.value) and _TAINT_INTEGER.fullmatch(toleration.value)):
            return False
        difference = int(taint.value) - int(toleration.value)
        return difference > 0 if toleration.operator == "Gt" else difference < 0
    return toleration.operator == "Exists" or (toleration.operator in ("", "Equal") and toleration.value == taint.value)


def first_match(tolerations: Tolerations, taint: Taint) -> Toleration | None:
    """Mirrors `GetMatchingTolerations`: only the first match counts, so it shadows any later one."""
    for toleration in tolerations:
        if matches(toleration, taint):
            return toleration
    return None


@lru_cache(maxsize=4096)
def evicted_after(tolerations: Tolerations, taints: tuple[Taint, ...]) -> int | None:
    """The seconds that a pod lasts on a node with these taints; None for ever. Mirrors `processPodOnNode`."""
    used = (first_match(tolerations, taint) for taint in taints if taint.effect == NO_EXECUTE)
    seconds = soonest(0 if match is None else match.toleration_seconds for match in used)
    return None if seconds is None else max(seconds, 0)


def soonest(timers: Iterable[int | None]) -> int | None:
    return min((seconds for seconds in timers if seconds is not None), default=None)


def tolerates_for_ever(tolerations: Tolerations, taint: Taint) -> bool:
    match = first_match(tolerations, taint)
    return match is not None and (taint.effect != NO_EXECUTE or match.toleration_seconds is None)


def barring(tolerations: Tolerations, taints: Iterable[Taint]) -> list[Taint]:
    """Those that keep a new pod off."""
    return [taint for taint in taints if taint.effect != PREFER_NO_SCHEDULE and not first_match(tolerations, taint)]


def accepts(requirement: Requirement, value: str | None) -> bool:
    """Mirrors `labels.Requirement.Matches`, for a label's value; None where the label is absent."""
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case operator, (bound,) if operator in _COMPARISONS and value:
            numeric = all(map(_LABEL_INTEGER.fullmatch, (value, bound)))
            return numeric and bool(_COMPARISONS[operator](int(value), int(bound)))
    return False


def selects(selector: Selector, labels: Labels) -> bool:
    return all(accepts(requirement, labels.get(requirement.key)) for requirement in selector)
