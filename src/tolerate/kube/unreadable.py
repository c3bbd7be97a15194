"""What the model cannot hold: an object such as an Event dated in the year 0, or a field that it has never heard of."""

import re
from collections.abc import Set
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import force_setattr

from tolerate.kube.base import Object, Ref, Struct
from tolerate.kube.controllers import Controller
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.taints import Tolerations

# msgspec spells a map's keys as `[...]`, so the path holds only the model's own field names.
_FIELD = re.compile(r" - at `\$\.([\w.\[\]:/-]+)`$")
# Those that the model holds, and those that are known to have no part in placement or eviction.
_POD_FIELDS = frozenset(PodSpec.__struct_encode_fields__) | {
    *("automountServiceAccountToken", "dnsConfig", "enableServiceLinks", "hostAliases"),
    *("ephemeralContainers", "hostUsers", "hostname", "hostnameOverride", "imagePullSecrets", "os", "readinessGates"),
    *("restartPolicy", "serviceAccount", "setHostnameAsFQDN", "shareProcessNamespace", "subdomain"),
}


class Unreadable(NamedTuple):
    ref: Ref
    # It names the field and never the value, which may be a secret.
    reason: str


class CustomPods(NamedTuple):
    """Pods that a custom resource makes, of which only the tolerations are known."""

    maker: Ref
    # The field that holds the tolerations.
    path: str
    tolerations: Tolerations
    system: bool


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
    return Unreadable(Ref(kind.__name__, namespace, identity.name), reason_for(error))


def reason_for(error: Exception) -> str:
    return f"{found[1] if (found := _FIELD.search(str(error))) else 'a field'} has a value that cannot be read"


class _Fields(Struct, frozen=True):
    spec: dict[str, msgspec.Raw] | None = None


_FIELDS = msgspec.json.Decoder(_Fields | None)


def _spec_in(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw]:
    return (found.spec if (found := _FIELDS.decode(text)) else None) or {}


def note_unknown_fields(item: object, text: bytes | msgspec.Raw) -> None:
    """For a pod or a controller that was just decoded from `text`, and that nothing else holds yet."""
    if not isinstance(item, (Pod, Controller)):
        return
    fields = _spec_in(text)
    for key in () if isinstance(item, Pod) else ("jobTemplate", "template"):
        if key == "template" or key in fields:
            fields = _spec_in(fields.get(key, b"null"))
    if not _POD_FIELDS.issuperset(fields):
        spec = item.spec if isinstance(item, Pod) else item.template.spec
        values = {name: raw for name, raw in fields.items() if bytes(raw) != b"null"}
        force_setattr(spec, "unknown_fields", unknown_fields(values, _POD_FIELDS))


def unknown_fields(value: Any, known: Set[str]) -> tuple[str, ...]:
    """Those that are set. A key that is not shaped like a field's name may be a stray value, so it is not repeated."""
    names = (name for name, inner in value.items() if inner not in (None, "", [])) if isinstance(value, dict) else ()
    return tuple(sorted(name if re.fullmatch("[a-zA-Z]{1,63}", name) else "a field" for name in set(names) - known))


# No field in use lies nearly this deep.
_DEEPEST = 64
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(?P<open>[\[{])|(?P<close>[\]}])')


def flattened(text: bytes) -> bytes:
    """The same JSON, with the objects and arrays at the greatest depth emptied.

    A tenant can nest an object's managedFields deeper than Python decodes, which would cost the whole list.
    """
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "open":
            depth += 1
            if depth == _DEEPEST:
                kept.append(text[start : token.end()])
                start = len(text)
        elif token.lastgroup == "close":
            if depth == _DEEPEST:
                start = token.start()
            depth -= 1
    return b"".join([*kept, text[start:]])
