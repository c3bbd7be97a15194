"""The file that `snapshot` writes: a List in which a header comes before the objects.

It is written whole or not at all, private, and never over another kind of file.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkstemp
from typing import get_args

import msgspec
from msgspec.structs import replace

from tolerate.kube.base import Annotations, Object, Struct, Time
from tolerate.kube.errors import InputError
from tolerate.kube.snapshot import Place, Snapshot
from tolerate.kube.unreadable import CustomPods, Unreadable
from tolerate.results.record import PodField
from tolerate.sources.kinds import ALL_KINDS

VERSION = 2
HEADER_API = "kubectl-tolerate/snapshot"
_START = b'{"apiVersion":"v1","kind":"List","items":['
# Whoever opened one of these holds the file itself, so a new file under its name would not reach them.
_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_SAMPLE = 4096


class _Versioned(Struct, frozen=True):
    version: int


class Header(_Versioned, frozen=True):
    # None if it was made from files.
    taken: Time | None = None
    # The kinds that were read, even if there was none of one; and those that were not, with the reason.
    read: tuple[str, ...] = ()
    unread: dict[str, str] = {}
    # In place of last-applied annotations: the objects that had one, and which of the pod's fields it set.
    applied: dict[str, tuple[PodField, ...]] = {}
    unreadable: tuple[Unreadable, ...] = ()
    custom_pods: tuple[CustomPods, ...] = ()

    def restored(self, item: Object) -> Object:
        """With an annotation that tells the analyses what the real one did."""
        if (fields := self.applied.get(str(item.ref))) is None:
            return item
        notes = replace(
            item.metadata.known_annotations, last_applied=msgspec.json.encode(dict.fromkeys(fields)).decode()
        )
        return _annotated(item, notes)


def read_header(text: bytes | msgspec.Raw, place: Place) -> Header:
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) not in range(1, VERSION + 1):
            raise InputError(
                f"{place}: this snapshot has format version {version}, and this tolerate reads 1 to {VERSION}. "
                "Upgrade tolerate, or take the snapshot again with this one."
            )
        return msgspec.json.decode(text, type=Header)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: the snapshot's header is damaged: {error}. Take the snapshot again.") from error


def is_snapshot(start: bytes) -> bool:
    """By a file's first bytes, of any version, and even if it has been indented since."""
    return re.sub(rb"\s", b"", start).startswith(_START + f'{{"apiVersion":"{HEADER_API}"'.encode())


def saved_lines(snapshot: Snapshot) -> Iterator[bytes]:
    """One object to a line, so that it can be searched and compared."""
    items = [item for kind in ALL_KINDS for item in snapshot.all(kind)]
    applied = {
        str(item.ref): tuple(field for field in get_args(PodField) if f'"{field}":' in text)
        for item in items
        if (text := item.metadata.known_annotations.last_applied)
    }
    read = tuple(kind.__name__ for kind in ALL_KINDS if snapshot.saw(kind))
    unread = {kind.__name__: reason for kind, reason in snapshot.unread.items()}
    unreadable = tuple(Unreadable(*each) for each in sorted(snapshot.unreadable.items()))
    yield _START + b"\n"
    version = 1 if snapshot.has_fewer_fields else VERSION
    header = Header(version, snapshot.taken, read, unread, applied, unreadable, tuple(snapshot.custom_pods))
    yield _typed(HEADER_API, "Snapshot", header)
    for item in items:
        notes = item.metadata.known_annotations
        bare = _annotated(item, replace(notes, last_applied="")) if notes.last_applied else item
        yield b",\n" + _typed(item.API, item.kind, bare)
    yield b"\n]}\n"


def _annotated(item: Object, notes: Annotations) -> Object:
    return replace(item, metadata=replace(item.metadata, annotations=notes))


def _typed(api_version: str, kind: str, value: Struct) -> bytes:
    return f'{{"apiVersion":"{api_version}","kind":"{kind}",'.encode() + msgspec.json.encode(value)[1:]


def check_target(path: Path) -> None:
    """Raises unless a snapshot may be written there. An empty file, as from mktemp, holds nothing to lose."""
    if _is_stream(path):
        return
    if path.exists() and not (path.is_file() and _is_replaceable(path)):
        raise InputError(f"{path} exists and is not a snapshot, so it is left alone. Name another file, or remove it.")
    if not os.access(folder := _real(path).parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that may be written to.")


def save(path: Path, lines: Iterable[bytes]) -> None:
    """A symbolic link stays, and the file that it leads to is replaced."""
    if _is_stream(path):
        with path.open("ab") as stream:
            stream.writelines(lines)
        return
    target = _real(path)
    # Its mode is 0600. It is hidden so that, if a kill leaves it behind, `-f FOLDER` does not read it.
    descriptor, temporary = mkstemp(prefix=".tolerate-", dir=target.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(descriptor)
        # Another file may have come while the cluster was read.
        check_target(path)
        Path(temporary).replace(target)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or bool(_DESCRIPTOR.fullmatch(str(path)))


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_SAMPLE)
    return not start or is_snapshot(start)
