"""Files, folders and standard input as a snapshot."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tolerate.kube.base import Object, Ref
from tolerate.kube.errors import InputError
from tolerate.kube.kinds import Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Place, Snapshot
from tolerate.kube.unreadable import Unreadable
from tolerate.sources.documents import PodMaker, entries_in
from tolerate.sources.kinds import ALL_KINDS, DUMP_COMMAND, KINDS
from tolerate.sources.saved import Header
from tolerate.sources.sharing import Sharing
from tolerate.sources.streams import FILE_TOO_LARGE, MAX_FILE, Stream

STDIN = "stdin"

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_MANIFEST_START = re.compile(r"""(?:[\s\[{-]|\#.*+)*+"?(apiVersion|kind|metadata|items)"?\s*:""")
_MANIFEST_KEY = re.compile(r"""\b(apiVersion|kind)["']?\s*:""")
_SAMPLE = 65536
_MAKES_PODS = "it makes pods that are not in the input; add its rendered manifests, or a dump of the cluster"


def read_files(paths: Sequence[str], kinds: Kinds = ALL_KINDS, *, assume_complete: bool = False) -> Snapshot:
    """An object given twice counts once, as it was last given.

    A saved snapshot stands for its cluster, so of that only `kinds` are taken, as of the cluster itself.
    An unreadable object of another kind cannot change the answer, so it is not recorded.
    With `assume_complete`, a kind that a dump lacks does not exist.
    """
    found: dict[type[Object], dict[Ref, Object]] = defaultdict(dict)
    places: dict[Ref, Place] = {}
    headers: list[Header] = []
    unreadable: dict[Ref, str] = {}
    makers: dict[Ref, PodMaker] = {}
    sharing = Sharing()
    for place, entry in (each for path in paths for each in _read(path, kinds)):
        if isinstance(entry, Object):
            ref = entry.ref
            unreadable.pop(ref, None)
            found[type(entry)][ref], places[ref] = sharing.share(entry), place
        elif isinstance(entry, Header):
            headers.append(entry)
        elif isinstance(entry, PodMaker):
            makers[entry.ref], places[entry.ref] = entry, place
        elif isinstance(entry, Unreadable):
            unreadable[entry.ref] = entry.reason
            if entry.ref.kind in KINDS:
                found[KINDS[entry.ref.kind]].pop(entry.ref, None)
        else:
            found.setdefault(entry, {})
    read = {KINDS.get(name) for header in headers for name in header.read}
    reasons = {KINDS.get(name): reason for header in headers for name, reason in header.unread.items()}
    snapshot = Snapshot(
        {kind: [] for kind in kinds if kind in read} | {kind: list(items.values()) for kind, items in found.items()},
        {kind: reasons[kind] for kind in kinds if kind in reasons and kind not in read},
        max((header.taken for header in headers if header.taken), default=None),
        places,
        {ref: reason for ref, reason in unreadable.items() if ref.kind not in KINDS or KINDS[ref.kind] in kinds},
        [pods for header in headers for pods in header.custom_pods if pods.maker not in makers],
        any(header.version == 1 for header in headers),
    )
    return _with_makers(_completed(snapshot, kinds) if assume_complete else snapshot, makers.values())


def _completed(snapshot: Snapshot, kinds: Kinds) -> Snapshot:
    """Plain manifests stay as they stand. A pod on a node shows that there are nodes."""
    if not (snapshot.nodes or any(pod.status.phase for pod in snapshot.pods)):
        return snapshot
    existing = {*snapshot.unread, *([Node] if any(pod.spec.node_name for pod in snapshot.pods) else [])}
    return replace(snapshot, objects={**{kind: [] for kind in kinds if kind not in existing}, **snapshot.objects})


def _with_makers(snapshot: Snapshot, makers: Collection[PodMaker]) -> Snapshot:
    """Those whose pods are not in the input are passed over. A cluster's dump has the pods of all that it stores."""
    unknown = [maker for maker in makers if not (maker.stored and snapshot.nodes and snapshot.saw(Pod))]
    if not unknown:
        return snapshot
    workloads = snapshot.workloads.values()
    owners = {
        Ref(owner.kind, namespace, owner.name)
        for item in (item for workload in workloads for item in workload.objects)
        for owner in item.metadata.owner_references
        for namespace in ("", item.namespace)
    }
    absent = [m for m in unknown if m.ref not in owners and not any(m.resource.marks(m.ref, w) for w in workloads)]
    return replace(
        snapshot,
        unreadable={**snapshot.unreadable, **{maker.ref: _MAKES_PODS for maker in absent}},
        custom_pods=[*snapshot.custom_pods, *(pods for maker in absent for pods in maker.pods)],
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


def _read(path: str, kinds: Kinds) -> Iterator[tuple[Place, Object | Unreadable | PodMaker | Header | type[Object]]]:
    stream, empty = None, True
    for stream in contents(path):
        header = None
        for place, entry in entries_in(stream):
            empty = False
            if isinstance(entry, Header):
                header = entry
                yield place, entry
                yield from ((place, each) for each in entry.unreadable)
            elif entry is None:
                # The List that a header speaks for has ended.
                header = None
            elif header is None or not isinstance(entry, Object):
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
