"""Writing an export: all of its files or none, and never over somebody else's."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from tolerate.export.entries import Entry, File
from tolerate.kube.errors import InputError
from tolerate.kube.pods import Affinity
from tolerate.kube.wording import some
from tolerate.platforms.locks import argument, parse_taint
from tolerate.results.findings import Finding, Remedy
from tolerate.scheduler.matching import tolerates_for_ever

State = Literal["new", "replaced", "unchanged"]

_STAMP = re.compile(rb"(?:#|//) Written by tolerate, which replaces it only while unedited\. Checksum: (\w+)\r?\n")
# A field, a workload, and the taints that the field is set for.
_SETS = re.compile(rb"^(?:#|//) Sets (\[.*\])\r?$", re.MULTILINE)


def stamped(file: File) -> bytes:
    """Its opening comments are how a later export knows the file as its own, and what it holds."""
    comment = "//" if file.name.endswith(".ts") else "#"
    sets = ([each.field, str(each.workload.ref), *(argument(taint) for taint in each.taints)] for each in file.entries)
    body = ("".join(f"{comment} Sets {json.dumps(each)}\n" for each in sets) + file.body).encode()
    stamp = f"{comment} Written by tolerate, which replaces it only while unedited. Checksum: {_checksum(body)}\n"
    return stamp.encode() + body


def states(folder: Path, files: Sequence[File]) -> dict[str, State]:
    """What writing each file would do. One that is not ours is an error."""
    try:
        return {file.name: _state(folder / file.name, file) for file in files}
    except OSError as error:
        raise InputError(f"Nothing was written: cannot read {error.filename}: {error.strerror}.") from error


def losses(folder: Path, files: Sequence[File]) -> Iterator[Finding]:
    """What an earlier export holds and its replacement does not. The owner would take that off the cluster."""
    for file in files:
        path = folder / file.name
        entries, also = {str(each.workload.ref): each for each in file.entries}, set(map(str, file.also))
        lost = [
            f"{ref} for {some(taints)}" if taints else ref
            for _, ref, *taints in _settings(path.read_bytes() if path.exists() else b"")
            if ref not in also and not _still_holds(entries.get(ref), taints)
        ]
        if lost:
            yield Finding(
                code="export-drops-earlier-change",
                severity="warning",
                subject=str(path),
                message=f"It replaces an earlier export, and no longer covers {some(lost, 9)}.",
                remedy=Remedy("export", str(path), "To keep both, export them in one run, or to different folders."),
            )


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


def _still_holds(entry: Entry | None, taints: Sequence[str]) -> bool:
    if entry is None:
        return False
    return isinstance(entry.after, Affinity) or all(tolerates_for_ever(entry.after, parse_taint(t)) for t in taints)


def _settings(content: bytes) -> list[list[str]]:
    return [json.loads(found) for found in _SETS.findall(content)]


def _state(path: Path, file: File) -> State:
    if not os.path.lexists(path):
        return "new"
    present = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    stamp = _STAMP.match(present)
    if stamp is None:
        problem = "tolerate did not write it"
    elif stamp[1].decode() != _checksum(present[stamp.end() :]):
        problem = "it was edited after tolerate wrote it"
    elif others := {field for field, *_ in _settings(present)} - {file.entries[0].field}:
        problem = f"the {others.pop()} that it sets would be lost"
    else:
        return "unchanged" if present == stamped(file) else "replaced"
    raise InputError(f"Nothing was written: {path} exists, and {problem}. Move it, or choose another --dir.")


def _checksum(body: bytes) -> str:
    # Git may change line endings, which is no edit.
    return hashlib.sha256(body.replace(b"\r\n", b"\n")).hexdigest()[:16]
