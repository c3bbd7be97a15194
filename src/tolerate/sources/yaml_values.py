"""YAML to plain values, as Kubernetes reads it, built from parser events so that hostile input is bounded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import events

MAX_DEPTH = 200
# Values reached through aliases, in one file.
MAX_ALIASED = 5_000_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")
# An exponent is left as text: only quantities may be fractions, and they read it either way.
_FRACTION = re.compile(r"[-+]?[0-9]{0,30}\.[0-9]{1,30}")


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    anchor: str | None
    size_before: int
    key: str | None = None


def yaml_documents(data: bytes) -> Iterator[tuple[int, Any]]:
    """Each document with its first line. A key whose value is null is left out, as the API server does."""
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int]] = {}
    size = aliased = line = 0
    event: Any
    for event in yaml.parse(data, yaml.CSafeLoader):
        kind = type(event)
        size += 1
        if kind is events.ScalarEvent:
            value = event.value
            is_key = stack and stack[-1].key is None and type(stack[-1].value) is dict
            if event.implicit[0] and not is_key:
                value = _scalar(value)
            if event.anchor:
                anchors[event.anchor] = value, 1
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            if len(stack) == MAX_DEPTH:
                raise _refusal(f"it nests deeper than {MAX_DEPTH} levels", event)
            if not stack:
                line = event.start_mark.line + 1
            stack.append(_Open({} if kind is events.MappingStartEvent else [], event.anchor, size))
            continue
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            closed = stack.pop()
            value = closed.value
            if closed.anchor:
                anchors[closed.anchor] = value, size - closed.size_before
        elif kind is events.AliasEvent:
            if event.anchor not in anchors:
                raise _refusal(f"the alias *{event.anchor} has no anchor before it", event)
            value, weight = anchors[event.anchor]
            size += weight
            if (aliased := aliased + weight) > MAX_ALIASED:
                raise _refusal(f"its aliases expand to more than {MAX_ALIASED:,} values", event)
        else:
            continue
        if stack:
            _store(stack[-1], value, event)
        elif value is not None:
            yield line, value


def _store(parent: _Open, value: Any, event: events.Event) -> None:
    if type(parent.value) is list:
        parent.value.append(value)
    elif parent.key is None:
        if isinstance(value, dict | list):
            raise _refusal("a key is not text", event)
        parent.key = str(value)
    else:
        key, parent.key = parent.key, None
        if key == "<<":
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _refusal("only mappings can be merged with <<", event)
                for name, inherited in merged.items():
                    parent.value.setdefault(name, inherited)
        elif value is None:
            parent.value.pop(key, None)
        else:
            parent.value[key] = value


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789":
        if _INTEGER.fullmatch(text):
            return int(text)
        if _FRACTION.fullmatch(text):
            return float(text)
    return text


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
