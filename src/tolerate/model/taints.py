"""Taints and tolerations, and how people spell them."""

import re
from difflib import get_close_matches

import msgspec

from tolerate.model.base import Struct
from tolerate.model.errors import InputError

NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE = EFFECTS = ("NoExecute", "NoSchedule", "PreferNoSchedule")

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
LABEL_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
LABEL_VALUE = re.compile(rf"(?:{_NAME})?")


class Taint(Struct, frozen=True, order=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"

    @property
    def argument(self) -> str:
        """The shortest spelling that the command line takes."""
        return "sunk" if self == LOCK else str(self)


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def __str__(self) -> str:
        """As YAML that can be pasted. The value is quoted, or `true` and `1` would not stay text."""
        fields = msgspec.to_builtins(self) | ({"value": f'"{self.value}"'} if self.value else {})
        return "{" + ", ".join(f"{name}: {value}" for name, value in fields.items()) + "}"


Tolerations = tuple[Toleration, ...]

LOCK = Taint("sunk.coreweave.com/lock", "true", NO_EXECUTE)
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
CORDON = Taint("node.kubernetes.io/unschedulable", "", NO_SCHEDULE)


def parse_taint(text: str) -> Taint:
    """Read `key[=value]:Effect` as `kubectl taint` does, or `sunk`."""
    if text == "sunk":
        return LOCK
    pair, colon, effect = text.partition(":")
    key, _, value = pair.partition("=")
    if not colon:
        guess = "sunk" if key == LOCK.key or get_close_matches(text.lower(), ["sunk"], cutoff=0.7) else ""
        problem = f"did you mean {guess}?" if guess else "write key[=value]:Effect, or sunk."
    elif effect not in EFFECTS:
        close = get_close_matches(effect.lower(), [known.lower() for known in EFFECTS], 1)
        guess = next((known for known in EFFECTS if [known.lower()] == close), "")
        problem = f"did you mean {pair}:{guess}?" if guess else f"its effect must be one of {', '.join(EFFECTS)}."
    elif not LABEL_KEY.fullmatch(key):
        problem = "its key must be a label key, such as example.com/pool."
    elif not LABEL_VALUE.fullmatch(value):
        problem = "its value may have up to 63 letters, digits, '-', '_' and '.'."
    elif key != LOCK.key and _misspells_lock(key):
        problem = f"did you mean sunk, which is {LOCK}?"
    else:
        return Taint(key, value, effect)
    raise InputError(f"{text!r} is not a taint: {problem}")


def _misspells_lock(key: str) -> bool:
    # Domain and name are judged apart, since other keys under SUNK's domain are no slip.
    parts = zip(key.lower().partition("/")[::2], LOCK.key.split("/"), (0.9, 0.74), strict=True)
    return all(get_close_matches(part, [right], cutoff=cutoff) for part, right, cutoff in parts)
