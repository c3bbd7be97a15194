"""Tolerations that were meant for a taint, and miss it."""

from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.cluster.state import per_state
from tolerate.kube.taints import NO_EXECUTE, Taint, Toleration, Tolerations
from tolerate.platforms.catalogue import RENAMED_KEYS
from tolerate.scheduler.matching import first_match, matches
from tolerate.simulate.simulation import Simulation

_SLIPS = ("wrong-effect", "wrong-value", "wrong-case", "no-value", "misspelt-key", "retired-key", "shadowed")
NEAR_MISSES = tuple(f"toleration-{slip}" for slip in _SLIPS)


class NearMiss(NamedTuple):
    code: str
    # Completes a sentence about the workload.
    text: str
    # False where the toleration may well be meant for other nodes, or came with a chart.
    slip: bool = True
    renamed: bool = False


@per_state
def near_miss(state: Simulation, tolerations: Tolerations, taint: Taint) -> NearMiss | None:
    if match := first_match(tolerations, taint):
        return _shadowed(tolerations, match, taint)
    found = (_compare(state, toleration, taint) for toleration in tolerations)
    return max(filter(None, found), key=lambda miss: miss.slip, default=None)


def _shadowed(tolerations: Tolerations, match: Toleration, taint: Taint) -> NearMiss | None:
    seconds = match.toleration_seconds
    if taint.effect != NO_EXECUTE or seconds is None:
        return None
    longer = tuple(each for each in tolerations if each.toleration_seconds is None or each.toleration_seconds > seconds)
    if hidden := first_match(longer, taint):
        text = f"its toleration {hidden} is shadowed by {match}, which comes earlier, and only the first match counts"
        return NearMiss(code="toleration-shadowed", text=text, slip=hidden.toleration_seconds is None)
    return next(filter(None, (_renamed(each, taint) for each in tolerations)), None)


def _renamed(toleration: Toleration, taint: Taint) -> NearMiss | None:
    if frozenset((toleration.key, taint.key)) not in RENAMED_KEYS:
        return None
    text = f"it tolerates {toleration.key}, but these nodes use the key {taint.key} for the same thing"
    return NearMiss(code="toleration-retired-key", text=text, slip=False, renamed=True)


def _compare(state: Simulation, toleration: Toleration, taint: Taint) -> NearMiss | None:
    key, value = toleration.key, toleration.value
    if renamed := _renamed(toleration, taint):
        return renamed
    if state.taints.is_transient(taint):
        return None
    if matches(replace(toleration, effect=""), taint):
        text = (
            f"it tolerates {key or 'every key'} with the effect {toleration.effect}, "
            f"but the taint's effect is {taint.effect}"
        )
        return NearMiss(code="toleration-wrong-effect", text=text, slip=bool(key))
    if not key or any(matches(toleration, other) for other in state.index.taints):
        # It does its job on other nodes.
        return None
    same_value = toleration.operator == "Exists" or value.lower() == taint.value.lower()
    if key.lower() == taint.key.lower() and same_value:
        text = f"its toleration {toleration} differs from the taint in letter case, and matching is case-sensitive"
        return NearMiss(code="toleration-wrong-case", text=text)
    if key == taint.key and not value:
        text = (
            f"its toleration {toleration} means operator Equal with an empty value, "
            f"but the taint's value is {taint.value}"
        )
        return NearMiss(code="toleration-no-value", text=f"{text}; use that value, or operator Exists")
    if key == taint.key:
        text = f"it tolerates {key} with the value {value}, but the taint's value is {taint.value or 'empty'}"
        return NearMiss(code="toleration-wrong-value", text=text, slip=not taint.value or _alike(value, taint.value))
    if _misspelt(key, taint.key) or (key, value) == (taint.value, taint.key):
        return NearMiss(
            code="toleration-misspelt-key", text=f"it tolerates the key {key}, but the taint's key is {taint.key}"
        )
    return None


def _misspelt(key: str, right: str) -> bool:
    # Domain and name are judged apart, since a shared domain makes any two keys look alike.
    (domain, _, name), (right_domain, _, right_name) = key.rpartition("/"), right.rpartition("/")
    if name == right_name and not (domain and right_domain):
        return True
    return _alike(name, right_name) and _alike(domain, right_domain)


def _alike(one: str, other: str) -> bool:
    one, other = one.lower(), other.lower()
    # Two letters swapped cost a short word more than the ratio allows.
    swaps = (one[:at] + one[at + 1] + one[at] + one[at + 2 :] for at in range(len(one) - 1))
    return SequenceMatcher(None, one, other).ratio() >= 0.8 or (one.isalpha() and other in swaps)
