"""The Kubernetes objects in one file's bytes, whether JSON or YAML, alone or in lists."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from msgspec import Raw

from tolerate.model.base import Object
from tolerate.model.errors import InputError
from tolerate.model.kinds import KINDS
from tolerate.sources.yaml_values import yaml_documents

DUMP_COMMAND = "kubectl get nodes,ds,deploy,sts,rs,jobs,cronjobs,pods,svc,pvc,pv,events -A -o json"


class _Header(msgspec.Struct, rename="camel", gc=False):
    api_version: Any = None
    kind: Any = None
    items: list[Raw] | dict[str, Raw] | None = None


_ANY_VALUE = msgspec.json.Decoder(Raw)
_HEADER = msgspec.json.Decoder(_Header | list[Raw] | str | float | bool | None)
_DECODERS = {kind: msgspec.json.Decoder(kind) for kind in KINDS.values()}


def objects_in(data: bytes, name: str) -> Iterator[Object | None]:
    """Each object, or None for one of a kind that no analysis reads."""
    for place, document in documents_in(data, name):
        yield from _unpack(document, place, _Header())


def documents_in(data: bytes, name: str) -> list[tuple[str, Raw]]:
    """Each document as JSON, with its place for messages."""
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        if re.match(rb"\s*[\[{]", data):
            return [(name, document) for document in _ANY_VALUE.decode_lines(data)]
        return [(f"{name}:{line}", Raw(msgspec.json.encode(value))) for line, value in yaml_documents(data)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{name}:{line}: not valid YAML: {error.problem}. {advice(data)}") from error
    except msgspec.DecodeError as error:
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = data.count(b"\n", 0, int(at[1]) if at else len(data)) + 1
        raise InputError(f"{name}:{line}: not valid JSON: {error}. {advice(data)}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{name}: not UTF-8 or UTF-16 text. {advice(data)}") from error
    except RecursionError as error:
        raise InputError(f"{name}: it nests too deeply to be a Kubernetes object.") from error


def advice(data: bytes) -> str:
    """What a file that cannot be read seems to be, and how to get one that can."""
    start = data[:65536]
    if re.search(rb"^Name:\s+\S+\s*^\w+:", start, re.MULTILINE):
        return f"This looks like `kubectl describe` output; use `{DUMP_COMMAND}`."
    if re.match(rb"\s*(NAMESPACE|NAME|LAST SEEN) ", start):
        return f"This looks like kubectl's table output; use `{DUMP_COMMAND}`."
    if re.search(rb"\{\{-? *(\.|include|if|range|toYaml|template|with|\$)", start):
        return "This looks like an unrendered template; use the output of `helm template`."
    return f"Give manifests, or a whole dump such as that of `{DUMP_COMMAND}`."


def _unpack(document: Raw, place: str, inherited: _Header) -> Iterator[Object | None]:
    try:
        header = _HEADER.decode(document)
    except msgspec.ValidationError:
        return
    if isinstance(header, list):
        header = _Header(kind="List", items=header)
    if not isinstance(header, _Header):
        return
    kind, version = header.kind or inherited.kind, header.api_version or inherited.api_version
    if not kind and version and header.items:
        # kubectl writes `kind: List` last.
        raise InputError(f"{place}: the list has no kind, so the file is cut short. {advice(b'')}")
    if not isinstance(kind, str):
        return
    if kind.endswith("List") and isinstance(header.items, list):
        # The API's typed lists name their items' kind only once.
        of_items = _Header(version, kind.removesuffix("List"))
        for item in header.items:
            yield from _unpack(item, place, of_items)
    elif (known := KINDS.get(kind)) and _is_served_as(known, str(version or known.API)):
        yield _decode(document, known, place)
    else:
        yield None


def _is_served_as(kind: type[Object], version: str) -> bool:
    """Custom resources reuse kind names, so the group decides. Workloads were once under `extensions`."""
    group = version.rpartition("/")[0]
    return group == kind.group() or (group, kind.group()) == ("extensions", "apps")


def _decode(document: Raw, kind: type[Object], place: str) -> Object:
    try:
        found = _DECODERS[kind].decode(document)
        if found.metadata.name:
            return found
    except msgspec.ValidationError:
        pass
    # Written by hand, then: null stands for absent, and a name may be left for the server to finish.
    plain = without_nulls(msgspec.json.decode(document))
    metadata = plain.get("metadata")
    name = isinstance(metadata, dict) and metadata.setdefault("name", metadata.get("generateName"))
    if not name:
        raise InputError(f"{place}: a {kind.__name__} has no metadata.name. Is the file cut short?")
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        problem = re.sub(r"`str` matching regex .*(?= - at)", "a quantity such as 500m or 2Gi", str(error))
        raise InputError(f"{place}: {kind.__name__} {name} is not valid: {problem}.") from error


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value
