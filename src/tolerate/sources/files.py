"""Files, folders and standard input as a snapshot."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tolerate.model.base import Object
from tolerate.model.errors import InputError
from tolerate.model.snapshot import Snapshot
from tolerate.sources.documents import advice, objects_in

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_MANIFEST_START = re.compile(r"""(?:[\s\[{-]|\#.*+)*+"?(apiVersion|kind|metadata|items)"?\s*:""")


def read_files(paths: Sequence[str]) -> Snapshot:
    """An object given twice counts once, as it was last given."""
    found: dict[type[Object], dict[tuple[str, str], Object]] = defaultdict(dict)
    for path in paths:
        for item in _read(path):
            found[type(item)][item.namespace, item.name] = item
    return Snapshot({kind: list(items.values()) for kind, items in found.items()})


def _read(path: str) -> Iterator[Object]:
    data, empty = b"", True
    for name, data in contents(path):
        for item in objects_in(data, name):
            empty = False
            if item:
                yield item
    if empty:
        raise InputError(f"{'stdin' if path == '-' else path}: holds no Kubernetes object. {advice(data)}")


def contents(path: str) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of a file, of standard input, or of each manifest in a folder."""
    root = Path(path)
    try:
        if path == "-":
            yield "stdin", sys.stdin.buffer.read()
        elif not root.is_dir():
            yield path, root.read_bytes()
        else:
            for file in sorted(root.rglob("*")):
                hidden = any(part.startswith(".") for part in file.relative_to(root).parts)
                if not hidden and file.is_file() and _is_manifest(file):
                    yield str(file), file.read_bytes()
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _is_manifest(file: Path) -> bool:
    """In a folder, a file of another name counts if it starts as a manifest does."""
    if file.suffix.lower() in _MANIFEST_SUFFIXES:
        return True
    with file.open("rb") as stream:
        start = stream.read(8192)
    return bool(_MANIFEST_START.match(start.decode(json.detect_encoding(start), "ignore")))
