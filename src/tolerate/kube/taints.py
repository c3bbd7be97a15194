"""Taints and tolerations, and how people spell them."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import msgspec

from tolerate.kube.base import Struct
from tolerate.kube.errors import InputError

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

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
NETWORK_UNAVAILABLE = "node.kubernetes.io/network-unavailable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
CORDON = Taint("node.kubernetes.io/unschedulable", "", NO_SCHEDULE)


def read_taint(text: str, aliases: Sequence[str] = ()) -> Taint:
    """Read `key[=value]:Effect` as `kubectl taint` does. An error mentions the `aliases` that the caller takes too."""
    pair, colon, effect = text.partition(":")
    key, _, value = pair.partition("=")
    if not colon:
        problem = f"write {', or '.join(['key[=value]:Effect', *aliases])}."
    elif effect not in EFFECTS:
        close = get_close_matches(effect.lower(), [known.lower() for known in EFFECTS], 1)
        guess = next((known for known in EFFECTS if [known.lower()] == close), "")
        problem = f"did you mean {pair}:{guess}?" if guess else f"its effect must be one of {', '.join(EFFECTS)}."
    elif not LABEL_KEY.fullmatch(key):
        problem = "its key must be a label key, such as example.com/pool."
    elif not LABEL_VALUE.fullmatch(value):
        problem = "its value may have up to 63 letters, digits, '-', '_' and '.'."
    else:
        return Taint(key, value, effect)
    raise InputError(f"{text!r} is not a taint: {problem}")
