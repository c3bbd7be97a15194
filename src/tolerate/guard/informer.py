"""A copy of the cluster that lists once and then follows watches."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache, partial
from threading import Event, Lock
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tolerate.clients.kube import Api, ApiError, decode_json
from tolerate.guard import metrics
from tolerate.guard.tasks import Tasks, log
from tolerate.kube import nodes
from tolerate.kube.base import Condition, Metadata, Object, condition
from tolerate.kube.errors import NoAnswerError
from tolerate.kube.kinds import FIX_KINDS
from tolerate.kube.pods import Pod, PodSpec, PodStatus
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.unreadable import identify

K = TypeVar("K", bound=Object)
# Told of an object before and after a change; None where it did not exist. It must not block or take a snapshot.
Listener = Callable[[Any, Any], None]

# Small, since a page is held whole and the guard runs under a memory limit.
_PAGE_SIZE = 500
_LONGEST_PAUSE = 1
# A right that was taken away does not come back soon, and each try costs a listing.
_PAUSE_WHEN_FORBIDDEN = 30


class VersionedMetadata(Metadata, frozen=True):
    resource_version: str = ""


class Node(nodes.Node, frozen=True):
    """With the version that tells one arrival of a taint from the next."""

    metadata: VersionedMetadata = msgspec.field(default_factory=VersionedMetadata)


class _Version(msgspec.Struct, rename="camel"):
    resource_version: str


class _Versioned(msgspec.Struct):
    metadata: _Version


def _decode(raw: msgspec.Raw, kind: type[Object]) -> Object | None:
    """One tenant's odd object must not stop the guard."""
    try:
        return _held_form(raw, kind)
    except msgspec.ValidationError as error:
        found = identify(raw, kind, error)
        log.warning(f"{found.ref} is passed over: {found.reason}." if found else f"A {kind.__name__} is passed over.")
        return None


class Informer:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = Lock()
        # By kind, namespace and name, so that one namespace can be read without a pass over the rest.
        self._objects: dict[type[Object], dict[str, dict[str, Any]]] = {kind: {} for kind in FIX_KINDS}
        self._versions: dict[type[Object], str] = {}
        self._broken_since: dict[type[Object], float] = {}
        self._listeners: list[Listener] = []

    def load(self, stop: Event) -> None:
        for kind in FIX_KINDS:
            if stop.is_set():
                return
            try:
                self._list(kind)
            except ApiError as error:
                advice = "`tolerate guard --manifests` prints the rights that it needs."
                problem = f"The guard cannot list {kind.PLURAL}: {error}. {advice}"
                if kind is not ClusterRoleBinding or error.code != 403:
                    raise NoAnswerError(problem) from error
                # They only ever vouch for more workloads, so the rest can be guarded without them.
                log.warning(f"{problem} Until then, it leaves out the workloads that only a binding vouches for.")
                del self._objects[kind]

    def follow(self, tasks: Tasks, *listeners: Listener) -> None:
        self._listeners += listeners
        for kind in self._objects:
            tasks.start(partial(self._follow, kind, tasks))

    def get(self, kind: type[K], name: str, namespace: str = "") -> K | None:
        return self._objects[kind].get(namespace, {}).get(name)

    def snapshot(self, namespace: str | None = None) -> Snapshot:
        """The whole cluster, or one namespace with the objects that belong to none."""
        with self._lock:
            objects = {kind: list(self._items(kind, namespace)) for kind in self._objects}
        return Snapshot(objects, taken=datetime.now(UTC))

    def out_of_touch(self) -> float:
        """The seconds for which some watch has been down; 0 while all are up."""
        now = time.monotonic()
        return now - min(self._broken_since.copy().values(), default=now)

    def _items(self, kind: type[Object], namespace: str | None = None) -> Iterator[Any]:
        spaces = self._objects[kind]
        for name in spaces if namespace is None or not kind.NAMESPACED else [namespace]:
            yield from spaces.get(name, {}).values()

    def _follow(self, kind: type[Object], tasks: Tasks) -> None:
        pause, stale = 0.0, False
        while not tasks.stop.wait(pause):
            began = time.monotonic()
            try:
                if stale:
                    self._list(kind)
                    stale = False
                elif kind in self._broken_since:
                    # A quiet watch says nothing, so only an answer shows that the server is back.
                    self._api.request("GET", kind.path(), query={"limit": 1})
                if self._broken_since.pop(kind, None) and not self._broken_since:
                    log.info("In touch with the cluster again.")
                self._watch(kind)
            except NoAnswerError as error:
                code = error.code if isinstance(error, ApiError) else None
                # 410 is a version that is too old, and 504 one too new, as after etcd is restored.
                stale |= code in (410, 504)
                if code != 410 and not tasks.stop.is_set():
                    self._note_break(kind, error)
                # A server that is still starting refuses everyone for a moment.
                if code == 403 and pause >= _LONGEST_PAUSE:
                    tasks.stop.wait(_PAUSE_WHEN_FORBIDDEN)
            lasted = time.monotonic() - began
            pause = 0 if lasted > 10 else min(pause * 2 + 0.02, _LONGEST_PAUSE)

    def _note_break(self, kind: type[Object], error: NoAnswerError) -> None:
        if not self._broken_since:
            log.warning(f"Out of touch with the cluster, and trying again: {error}")
        self._broken_since.setdefault(kind, time.monotonic())

    def _list(self, kind: type[Object]) -> None:
        decode = partial(_decode, kind=kind)
        decoded: list[Any]
        decoded, self._versions[kind] = self._api.list(kind.path(), msgspec.Raw, {"limit": _PAGE_SIZE}, decode)
        items = [*filter(None, decoded)]
        metrics.LISTS.labels(kind.PLURAL).inc()
        listed: dict[str, dict[str, Any]] = defaultdict(dict)
        for item in items:
            listed[item.namespace][item.name] = item
        with self._lock:
            before = {(item.namespace, item.name): item for item in self._items(kind)}
            self._objects[kind] = dict(listed)
        self._tell((before.pop((item.namespace, item.name), None), item) for item in items)
        self._tell((item, None) for item in before.values())

    def _watch(self, kind: type[Object]) -> None:
        for event in self._api.watch(kind.path(), self._versions[kind]):
            if event.type != "BOOKMARK" and (item := _decode(event.object, kind)):
                self._store(kind, item, gone=event.type == "DELETED")
            self._versions[kind] = decode_json(event.object, _Versioned).metadata.resource_version

    def _store(self, kind: type[Object], item: Object, gone: bool) -> None:
        with self._lock:
            space = self._objects[kind].setdefault(item.namespace, {})
            old, space[item.name] = space.get(item.name), item
            if gone:
                del space[item.name]
            if not space:
                del self._objects[kind][item.namespace]
            # Told under the lock, so that no snapshot shows a change before the listeners know of it.
            # A deletion carries the object's last state, which may be the only news of why it went.
            self._tell([(old, item), (item, None)] if gone else [(old, item)])

    def _tell(self, changes: Iterable[tuple[Object | None, Object | None]]) -> None:
        for old, new in changes:
            if old and new and old.metadata.uid != new.metadata.uid:
                self._tell([(old, None), (None, new)])
            elif old != new:
                for listener in self._listeners:
                    listener(old, new)


def _slim(pod: Pod) -> Pod:
    spec, status = pod.spec, pod.status
    common = _shared_spec(msgspec.msgpack.encode(replace(spec, node_name="", affinity=None)))
    ready = condition(status.conditions, "Ready").status
    marks = tuple(each for each in status.conditions if each.type == "DisruptionTarget")
    return Pod(
        pod.metadata,
        replace(common, node_name=spec.node_name, affinity=spec.affinity),
        _shared_status(status.phase, status.reason, ready, marks),
    )


@lru_cache(maxsize=2048)
def _shared_spec(encoded: bytes) -> PodSpec:
    return msgspec.msgpack.decode(encoded, type=PodSpec)


@lru_cache(maxsize=64)
def _shared_status(phase: str, reason: str, ready: str, marks: tuple[Condition, ...]) -> PodStatus:
    """All that planning and recording ask of a pod's status."""
    return PodStatus(phase, reason, conditions=(Condition("Ready", ready), *marks))


def _held_form(raw: msgspec.Raw, kind: type[Object]) -> Object:
    """Pods are made small, since the guard holds every one for as long as it runs."""
    item = decode_json(raw, Node if kind is nodes.Node else kind)
    return _slim(item) if isinstance(item, Pod) else item
