"""Files, folders and standard input as a snapshot."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tolerate.kube.base import Object, Ref
from tolerate.kube.errors import InputError
from tolerate.kube.kinds import Kinds
from tolerate.kube.snapshot import Place, Snapshot
from tolerate.kube.unreadable import Unreadable
from tolerate.platforms.kinds import ALL_KINDS, KINDS
from tolerate.sources.documents import entries_in
from tolerate.sources.saved import Header
from tolerate.sources.sharing import Sharing
from tolerate.sources.streams import DUMP_COMMAND, FILE_TOO_LARGE, MAX_FILE, Stream

STDIN = "stdin"

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_MANIFEST_START = re.compile(r"""(?:[\s\[{-]|\#.*+)*+"?(apiVersion|kind|metadata|items)"?\s*:""")
_MANIFEST_KEY = re.compile(r"""\b(apiVersion|kind)["']?\s*:""")
_SAMPLE = 65536


def read_files(paths: Sequence[str], kinds: Kinds = ALL_KINDS) -> Snapshot:
    """An object given twice counts once, as it was last given.

    A saved snapshot stands for its cluster, so of that only `kinds` are taken, as of the cluster itself.
    An unreadable object of another kind cannot change the answer, so it is not recorded.
    """
    found: dict[type[Object], dict[Ref, Object]] = defaultdict(dict)
    places: dict[Ref, Place] = {}
    headers: list[Header] = []
    unreadable: dict[Ref, str] = {}
    sharing = Sharing()
    for path in paths:
        for place, entry in _read(path, kinds):
            if isinstance(entry, Header):
                headers.append(entry)
            elif isinstance(entry, Unreadable):
                unreadable[entry.ref] = entry.reason
                found[KINDS[entry.ref.kind]].pop(entry.ref, None)
            else:
                ref = entry.ref
                unreadable.pop(ref, None)
                found[type(entry)][ref], places[ref] = sharing.share(entry), place
    read = {KINDS.get(name) for header in headers for name in header.read}
    reasons = {KINDS.get(name): reason for header in headers for name, reason in header.unread.items()}
    return Snapshot(
        {kind: [] for kind in kinds if kind in read} | {kind: list(items.values()) for kind, items in found.items()},
        {kind: reasons[kind] for kind in kinds if kind in reasons and kind not in read},
        max((header.taken for header in headers if header.taken), default=None),
        places,
        {ref: reason for ref, reason in unreadable.items() if KINDS[ref.kind] in kinds},
    )


def locate(snapshot: Snapshot, refs: Iterable[Ref]) -> dict[Ref, Place]:
    """Where each starts in the files. A workload that is known only by its parts is where the first of those is."""
    found = {}
    for ref in refs:
        workload = snapshot.workloads.get(ref)
        parts = [*workload.children[:1], *workload.all_pods[:1]] if workload else []
        places = (snapshot.places.get(each) for each in (ref, *(part.ref for part in parts)))
        if place := next(filter(None, places), None):
            found[ref] = place
    return found


def _read(path: str, kinds: Kinds) -> Iterator[tuple[Place, Object | Unreadable | Header]]:
    stream, empty = None, True
    for stream in contents(path):
        header = None
        for place, entry in entries_in(stream):
            empty = False
            if isinstance(entry, Header):
                header = entry
                yield place, entry
                yield from ((place, each) for each in entry.unreadable if KINDS.get(each.ref.kind) in kinds)
            elif entry is None:
                # The List that a header speaks for has ended.
                header = None
            elif header is None or isinstance(entry, Unreadable):
                yield place, entry
            elif header.taken is None or type(entry) in kinds:
                yield place, header.restored(entry)
    if empty and stream and stream.name in (path, STDIN):
        raise stream.refusal("it holds no Kubernetes object" if stream.start.strip() else "it is empty", 1)
    if empty:
        raise InputError(f"{path}: this folder holds no Kubernetes object. Give manifests, or `{DUMP_COMMAND}`.")


def contents(path: str) -> Iterator[Stream]:
    """The text of a file, of standard input, or of each manifest in a folder."""
    if path == "-":
        yield Stream(sys.stdin.buffer, STDIN)
        return
    try:
        for name in _manifests_under(Path(path)) if Path(path).is_dir() else [path]:
            with Path(name).open("rb") as file:
                stream = Stream(file, name)
                if Path(name).stat().st_size > MAX_FILE:
                    raise stream.refusal(FILE_TOO_LARGE)
                yield stream
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _manifests_under(folder: Path) -> Iterator[str]:
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if not hidden and file.is_file() and _is_manifest(file):
            yield str(file)


def _is_manifest(file: Path) -> bool:
    """It is named like a manifest and could hold one, or else starts as one does."""
    with file.open("rb") as stream:
        start = stream.read(_SAMPLE)
    text = start.decode(json.detect_encoding(start), "ignore")
    if file.suffix.lower() in _MANIFEST_SUFFIXES:
        return len(start) == _SAMPLE or bool(_MANIFEST_KEY.search(text))
    return "apiVersion" in text and bool(_MANIFEST_START.match(text))
