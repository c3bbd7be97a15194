"""Writing a snapshot to a path: whole or not at all, private, and never over another kind of file."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkstemp

from tolerate.kube.errors import InputError
from tolerate.sources.saved import is_snapshot

# Whoever opened one of these holds the file itself, so a new file under its name would not reach them.
_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_SAMPLE = 4096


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
