"""YAML as Kubernetes reads it, built from parser events: a list's items go one by one, and bad input is bounded."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from yaml.events import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from tolerate.sources.streams import TOO_DEEP, Piece, Stream

MAX_DEPTH = 200
# The characters that one file's aliases stand for.
MAX_ALIASED = 20_000_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
# An exponent is left as text: only quantities may be fractions, and they read it either way.
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0o?[0-7]{1,21})|(?P<whole>0|[1-9](?:_?[0-9]){0,18}|0x[0-9a-fA-F]{1,15})"
    r"|[0-9]{0,30}\.[0-9]{1,30})"
)
# What the innermost collection takes next, where that is not the value of a key.
_KEY, _MEMBER, _DOCUMENT, _ITEM = range(4)


def yaml_pieces(stream: Stream) -> Iterator[Piece]:
    line = 1
    try:
        for value, line, list_head in _values(yaml.CSafeLoader(stream)):
            yield stream.piece(msgspec.json.encode(value), line, list_head)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        raise stream.refusal(f"not valid YAML: {error.problem}", line) from error
    except yaml.reader.ReaderError as error:
        seen = error.position < len(stream.start)
        line = stream.start.count(b"\n", 0, error.position) + 1 if seen else line
        raise stream.refusal(f"it is not UTF-8 or UTF-16 text ({error.reason})", line) from error
    except RecursionError as error:
        raise stream.refusal(TOO_DEEP, line) from error


def _values(parser: Any) -> Iterator[tuple[Any, int, bytes | None]]:
    """A key whose value is null is left out, as the API server does. One loop, since calls would double its cost."""
    outer: list[tuple[Any, Any, Any, int]] = []
    anchors: dict[str, tuple[Any, int]] = {}
    aliased, list_head = 0, b""
    inner: Any = None
    slot: Any = _DOCUMENT
    value: Any
    for event in iter(parser.get_event, None):
        kind, first = type(event), event
        if kind is ScalarEvent:
            value = event.value
            if event.anchor:
                anchors[event.anchor] = _scalar(value) if event.implicit[0] else value, len(value)
            if slot is _KEY:
                slot = value
                continue
            if event.implicit[0]:
                value = _scalar(value)
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            if len(outer) == MAX_DEPTH:
                raise _refusal(f"it nests deeper than {MAX_DEPTH} levels", event)
            outer.append((inner, slot, event, aliased))
            inner, slot = ({}, _KEY) if kind is MappingStartEvent else ([], _slot_of_list(outer))
            if slot is _ITEM:
                list_head = msgspec.json.encode(outer[-1][0])
            continue
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            value = inner
            inner, slot, first, aliased_before = outer.pop()
            if first.anchor:
                written = event.end_mark.index - first.start_mark.index
                anchors[first.anchor] = value, written + aliased - aliased_before
        elif kind is AliasEvent:
            if event.anchor not in anchors:
                raise _refusal("an alias has no anchor before it", event)
            value, length = anchors[event.anchor]
            if (aliased := aliased + length) > MAX_ALIASED:
                raise _refusal(f"its aliases expand to more than {MAX_ALIASED:,} characters", event)
        else:
            continue

        if type(slot) is str:
            if slot == "<<":
                _merge(inner, value, event)
            elif value is None:
                inner.pop(slot, None)
            else:
                inner[slot] = value
            slot = _KEY
        elif slot is _MEMBER:
            inner.append(value)
        elif slot is _KEY:
            if isinstance(value, dict | list):
                raise _refusal("a key is not text", first)
            slot = str(value)
        elif value is not None:
            yield value, first.start_mark.line + 1, list_head if slot is _ITEM else None


def _slot_of_list(outer: list[tuple[Any, Any, Any, int]]) -> int:
    """The members of a bare array and of a document's `items` are handed on, unless an alias may want them."""
    _, slot, start, _ = outer[-1]
    if start.anchor or slot not in (_DOCUMENT, "items"):
        return _MEMBER
    if slot == "items":
        _, above, document, _ = outer[-2]
        return _ITEM if above is _DOCUMENT and not document.anchor else _MEMBER
    return _DOCUMENT


def _merge(mapping: dict[str, Any], value: Any, event: Any) -> None:
    for merged in value if isinstance(value, list) else [value]:
        if not isinstance(merged, dict):
            raise _refusal("only mappings can be merged with <<", event)
        for name, inherited in merged.items():
            mapping.setdefault(name, inherited)


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and (number := _NUMBER.fullmatch(text)):
        if number["octal"]:
            return int(text, 8)
        return int(text, 0) if number["whole"] else float(text)
    return text


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
