"""Writing an export: all of its files or none, and never over somebody else's."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from tolerate.export.entries import File
from tolerate.model.errors import InputError

State = Literal["new", "replaced", "unchanged"]

_STAMP = re.compile(rb"(?:#|//) Written by tolerate, which replaces it only while unedited\. Checksum: (\w+)\r?\n")


def stamped(file: File) -> bytes:
    """Its first line is how a later export knows the file as its own."""
    body = file.body.encode()
    comment = "//" if file.name.endswith(".ts") else "#"
    stamp = f"{comment} Written by tolerate, which replaces it only while unedited. Checksum: {_checksum(body)}\n"
    return stamp.encode() + body


def states(folder: Path, files: Sequence[File]) -> dict[str, State]:
    """What writing each file would do. One that is not ours is an error."""
    try:
        return {file.name: _state(folder / file.name, stamped(file)) for file in files}
    except OSError as error:
        raise InputError(f"Nothing was written: cannot read {error.filename}: {error.strerror}.") from error


def write(folder: Path, files: Sequence[File]) -> None:
    """Every file is written aside before the first is moved into place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".tolerate-", dir=folder) as aside:
            for file in files:
                draft = Path(aside, file.name)
                draft.touch(0o600 if file.private else 0o666)
                draft.write_bytes(stamped(file))
            for file in files:
                Path(aside, file.name).replace(folder / file.name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def _state(path: Path, content: bytes) -> State:
    if not os.path.lexists(path):
        return "new"
    present = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    stamp = _STAMP.match(present)
    if stamp is None:
        problem = "tolerate did not write it"
    elif stamp[1].decode() != _checksum(present[stamp.end() :]):
        problem = "it was edited after tolerate wrote it"
    else:
        return "unchanged" if present == content else "replaced"
    raise InputError(f"Nothing was written: {path} exists, and {problem}. Move it, or choose another --dir.")


def _checksum(body: bytes) -> str:
    # Git may change line endings, which is no edit.
    return hashlib.sha256(body.replace(b"\r\n", b"\n")).hexdigest()[:16]
