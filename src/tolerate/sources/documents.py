"""The Kubernetes objects in one input, whether JSON or YAML, alone or in lists."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tolerate.kube.base import Object, Ref
from tolerate.kube.controllers import Controller
from tolerate.kube.snapshot import Place
from tolerate.kube.unreadable import CustomPods, Unreadable, note_unknown_fields, reason_for
from tolerate.platforms.resources import Resource, pod_maker
from tolerate.sources.json_values import json_pieces
from tolerate.sources.kinds import KINDS
from tolerate.sources.saved import HEADER_API, Header, read_header
from tolerate.sources.streams import TOO_DEEP, Piece, Stream


class PodMaker(NamedTuple):
    """An object of another kind that makes pods."""

    ref: Ref
    resource: Resource
    pods: tuple[CustomPods, ...]
    # It has metadata that only the API server sets.
    stored: bool


# A kind stands for a list of that kind. None stands for any other list, and for an object that no analysis reads.
Entry = Object | Unreadable | PodMaker | Header | type[Object] | None

_MAX_NESTED_LISTS = 8
# YAML may start with a bracket too, but hardly with a quoted key.
_JSON_START = re.compile(rb'[\s\[]*+\{\s*["}]|\s*\[\s*[\["]')
# As kubectl starts every object. It spares a pass over the rest.
_KIND_FIRST = re.compile(rb'\{\s*"apiVersion":\s*"([\w./]*)",\s*"kind":\s*"(\w*)"')


class _Outline(msgspec.Struct, rename="camel", gc=False):
    api_version: Any = None
    kind: Any = None
    items: list[Raw] | dict[str, Raw] | None = None


class _Other(msgspec.Struct, rename="camel", gc=False):
    """The data of a Secret or a ConfigMap is not even decoded."""

    metadata: Any = None
    spec: Any = None
    # Of a kustomization file.
    helm_charts: Any = None
    resources: Any = None


_OUTLINE = msgspec.json.Decoder(_Outline | list[Raw] | str | float | bool | None)
_OTHER = msgspec.json.Decoder(_Other, float_hook=float)
_DECODERS = {kind: msgspec.json.Decoder(kind) for kind in KINDS.values()}


def documents_in(stream: Stream) -> Iterator[tuple[Place, Any]]:
    """Each document and list item, as plain values."""
    return ((Place(stream.name, line), _without_nulls(msgspec.json.decode(text))) for text, line, _ in _pieces(stream))


def entries_in(stream: Stream) -> Iterator[tuple[Place, Entry]]:
    for text, outline, line, depth in _outlined(stream):
        try:
            yield from _unpack(text, outline, Place(stream.name, line), depth)
        except _FAULTS as error:
            raise stream.refusal(_problem(error), line) from error


def _outlined(stream: Stream) -> Iterator[tuple[bytes, _Outline, int, int]]:
    """Each piece with its kind, line and depth. A typed list names its items' kind once, and perhaps after them."""
    waiting: list[tuple[bytes, int]] = []
    last_item, head = 0, _Outline()
    for text, line, list_head in _pieces(stream):
        try:
            outline = _outline(text)
            head = _outline(list_head) if list_head and not last_item else head
        except _FAULTS as error:
            raise stream.refusal(_problem(error), line) from error
        if list_head:
            last_item = line
            if outline.kind or (head.kind and head.api_version):
                yield text, _inheriting(outline, head), line, 1
            else:
                waiting.append((msgspec.json.format(text, indent=-1), line))
            continue
        if last_item and outline.api_version and not outline.kind:
            # kubectl writes `kind: List` last.
            raise stream.refusal("the list has no kind, so the file is cut short", last_item)
        yield from ((item, _inheriting(_outline(item), outline), at, 1) for item, at in waiting)
        waiting, last_item = [], 0
        yield text, outline, line, 0


class _InvalidError(Exception):
    """What is wrong with one object."""


_FAULTS = (_InvalidError, RecursionError, UnicodeError, msgspec.DecodeError)


def _problem(error: Exception) -> str:
    if isinstance(error, _InvalidError):
        return str(error)
    # The syntax has been checked, so what is left is depth and the text inside strings.
    return TOO_DEEP if isinstance(error, RecursionError) else "it is not UTF-8 or UTF-16 text"


def _pieces(stream: Stream) -> Iterator[Piece]:
    if _JSON_START.match(stream.start):
        return json_pieces(stream)
    from tolerate.sources.yaml_values import yaml_pieces

    return yaml_pieces(stream)


def _outline(text: bytes | Raw) -> _Outline:
    if (head := _KIND_FIRST.match(text)) and (kind := head[2].decode()) in KINDS:
        return _Outline(head[1].decode(), kind)
    try:
        found = _OUTLINE.decode(text)
    except msgspec.ValidationError:
        return _Outline()
    if isinstance(found, list):
        return _Outline(items=found)
    return found if isinstance(found, _Outline) else _Outline()


def _inheriting(item: _Outline, parent: _Outline) -> _Outline:
    if item.kind or not str(parent.kind).endswith("List"):
        return item
    return _Outline(item.api_version or parent.api_version, parent.kind.removesuffix("List"), item.items)


def _unpack(text: bytes | Raw, outline: _Outline, place: Place, depth: int) -> Iterator[tuple[Place, Entry]]:
    kind, version = str(outline.kind or ""), str(outline.api_version or "")
    if (known := KINDS.get(kind)) and _is_served_as(known, version or known.API):
        if found := _decode(text, known, place, versioned=bool(version), listed=bool(depth)):
            yield place, found if isinstance(found, Unreadable) else _checked(found, alone=not depth)
    elif version == HEADER_API:
        yield place, read_header(text, place)
    elif kind.endswith("List"):
        listed = KINDS.get(kind.removesuffix("List"))
        yield place, listed if listed and _is_served_as(listed, version or listed.API) else None
    elif (kind or version) and ((other := _other(text, kind, version, place)) or (kind and version)):
        yield place, other
    if isinstance(outline.items, list) and (not kind or kind.endswith("List")):
        if depth > _MAX_NESTED_LISTS:
            raise _InvalidError(TOO_DEEP)
        for item in outline.items:
            yield from _unpack(item, _inheriting(_outline(item), outline), place, depth + 1)


def _is_served_as(kind: type[Object], version: str) -> bool:
    """Custom resources reuse kind names, so the group decides. Workloads were once under `extensions`."""
    group, own = version.rpartition("/")[0], kind.group()
    return group == own or (group, own) == ("extensions", "apps")


def _decode(
    text: bytes | Raw, kind: type[Object], place: Place, *, versioned: bool, listed: bool
) -> Object | Unreadable | None:
    with suppress(msgspec.ValidationError):
        found = _DECODERS[kind].decode(text)
        if found.metadata.name:
            note_unknown_fields(found, text)
            return found
    # Written by hand, then: null stands for absent, 2.0 for 2, and a name may be left for the server to finish.
    ref = Ref(kind.__name__, "", f"(at {place})")
    try:
        plain = _without_nulls(msgspec.json.Decoder(float_hook=_number).decode(text))
        if "metadata" not in plain and not versioned:
            # A chart's values may say `kind: DaemonSet`.
            return None
        if not (named := _named(kind.__name__, plain.get("metadata"))):
            if listed or plain.keys() - {"apiVersion", "kind", "metadata"}:
                return Unreadable(ref, "it has no metadata.name")
            raise _InvalidError(f"a {kind.__name__} has no metadata.name; the file may be cut short")
        ref = named
        plain["metadata"].setdefault("name", ref.name)
        found = msgspec.convert(plain, kind)
        note_unknown_fields(found, text)
        return found
    except msgspec.ValidationError as error:
        if "{{" in str(ref):
            raise _InvalidError(f"a {kind.__name__}'s name or namespace is not filled in") from error
        return Unreadable(ref, reason_for(error))


def _named(kind: str, metadata: Any) -> Ref | None:
    if not isinstance(metadata, dict):
        return None
    name, namespace = metadata.get("name") or metadata.get("generateName"), metadata.get("namespace")
    if isinstance(name, dict) or isinstance(namespace, dict):
        # This is how YAML reads `{{ .Release.Name }}`.
        raise _InvalidError(f"a {kind}'s name or namespace is not filled in")
    if known := KINDS.get(kind):
        namespace = (namespace or "default") if known.NAMESPACED else ""
    return Ref(kind, str(namespace or ""), str(name)) if name else None


def _other(text: bytes | Raw, kind: str, version: str, place: Place) -> Unreadable | PodMaker | None:
    """An object of a kind that the model does not hold counts if the kind is misspelt, or if it makes pods."""
    group = version.rpartition("/")[0]
    try:
        other = _OTHER.decode(text)
        meant, resource = _meant(kind, group), pod_maker(group, kind, other.spec)
    except msgspec.ValidationError:
        return None
    except RecursionError:
        return Unreadable(Ref(kind, "", f"(at {place})"), TOO_DEEP)
    if kind == "Kustomization" and (other.helm_charts or "://" in str(other.resources)):
        return Unreadable(
            Ref(kind, "", f"(at {place})"), "it brings in charts or remote files; give `kustomize build`'s output"
        )
    if not ((meant or resource or not kind) and (ref := _named(kind or "Object", other.metadata))):
        return None
    if meant:
        return Unreadable(ref, f"its kind or apiVersion is misspelt; {meant.API} has the kind {meant.__name__}")
    if not (kind and resource):
        return Unreadable(ref, "it has no kind")
    stored = any(map(other.metadata.get, ("uid", "resourceVersion", "creationTimestamp")))
    try:
        return PodMaker(ref, resource, tuple(resource.pods_of(ref, {"spec": other.spec})), stored)
    except msgspec.ValidationError:
        return PodMaker(ref, resource, (), stored)


@lru_cache(maxsize=1024)
def _meant(kind: str, group: str) -> type[Object] | None:
    """A custom resource may have any name, but only in a group of its own, which has a dot."""
    near = (each for each in KINDS.values() if "." not in group or get_close_matches(group, [each.group()], 1, 0.9))
    names = {each.__name__.lower(): each for each in near}
    return next((names[name] for name in get_close_matches(kind.lower(), names, 1, 0.84)), None)


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _checked(found: Object, alone: bool) -> Object:
    metadata = found.metadata
    # The API server takes almost any name for an Event.
    if ("{{" in metadata.name or "{{" in metadata.namespace) and not metadata.uid:
        raise _InvalidError(f"a {found.kind}'s name or namespace is not filled in")
    if alone and isinstance(found, Controller) and found.kind != "ReplicaSet" and not found.template.spec.containers:
        raise _InvalidError(f"{found.ref} has no containers; it is cut short, or a patch for `kustomize build`")
    if metadata.namespace and not found.NAMESPACED:
        # Charts put a namespace on everything, and the API server ignores it here.
        return replace(found, metadata=replace(metadata, namespace=""))
    return found


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value] if isinstance(value, list) else value
