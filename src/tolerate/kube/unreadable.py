"""Objects that the API server stores and the model cannot hold, such as an Event dated in the year 0."""

import re
from typing import NamedTuple

import msgspec

from tolerate.kube.base import Object, Ref, Struct

# msgspec spells a map's keys as `[...]`, so the path holds only the model's own field names.
_FIELD = re.compile(r" - at `\$\.([\w.\[\]:/-]+)`$")


class Unreadable(NamedTuple):
    ref: Ref
    # It names the field and never the value, which may be a secret.
    reason: str


class _Identity(Struct, frozen=True):
    name: str
    namespace: str | None = None


class _Identified(Struct, frozen=True):
    metadata: _Identity


def identify(text: bytes | msgspec.Raw, kind: type[Object], error: Exception) -> Unreadable | None:
    """The object whose decoding raised `error`; None if it does not even have a name."""
    try:
        identity = msgspec.json.decode(text, type=_Identified).metadata
    except msgspec.DecodeError:
        return None
    namespace = (identity.namespace or "default") if kind.NAMESPACED else ""
    field = found[1] if (found := _FIELD.search(str(error))) else "a field"
    return Unreadable(Ref(kind.__name__, namespace, identity.name), f"{field} has a value that cannot be read")
