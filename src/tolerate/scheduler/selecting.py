"""Whether labels satisfy a selector."""

import re
from operator import ge, gt, le, lt

from tolerate.kube.base import Labels
from tolerate.kube.selectors import Requirement, Selector

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
# Only Karpenter has the last two.
_COMPARISONS = {"Gt": gt, "Lt": lt, "Gte": ge, "Lte": le}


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
        case operator, (bound,) if operator in _COMPARISONS and value and all(map(_INTEGER.fullmatch, (value, bound))):
            return bool(_COMPARISONS[operator](int(value), int(bound)))
    return False


def selects(selector: Selector, labels: Labels) -> bool:
    return all(accepts(requirement, labels.get(requirement.key)) for requirement in selector)
