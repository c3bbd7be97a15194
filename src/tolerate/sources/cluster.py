"""A live cluster as a snapshot: every kind at once, each in pages."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from tolerate.clients.kube import Api, ApiError, RequestError, UnreachableError
from tolerate.kube.base import Object, Ref
from tolerate.kube.controllers import ControllerRevision
from tolerate.kube.errors import NoAnswerError
from tolerate.kube.events import Event
from tolerate.kube.kinds import Kinds
from tolerate.kube.snapshot import Snapshot
from tolerate.sources.sharing import Sharing

# A kind, the namespace to list it in (empty for all), and a field selector.
Listing = tuple[type[Object], str, str]


def read_cluster(api: Api, kinds: Kinds) -> Snapshot:
    """A kind whose list fails is recorded as unread; a cluster that gives no object at all is an error."""
    snapshot, failures = _listed(api, Snapshot({}), [(kind, "", "") for kind in kinds])
    if failures and not any(snapshot.objects.values()):
        first = failures[0]
        raise first if isinstance(first, UnreachableError) else NoAnswerError(f"Cannot read the cluster: {first}")
    return replace(snapshot, taken=datetime.now(UTC))


def with_listings(api: Api, snapshot: Snapshot, listings: Sequence[Listing]) -> Snapshot:
    """With parts of the kinds that are too many to read whole. An object that two listings give counts once."""
    return _listed(api, snapshot, listings)[0]


def _listed(api: Api, snapshot: Snapshot, listings: Sequence[Listing]) -> tuple[Snapshot, list[RequestError]]:
    unread, unreadable, failures = dict(snapshot.unread), dict(snapshot.unreadable), []
    ask = partial(api.list, keep=Sharing().share, unreadable=unreadable)
    # Not a `with` block, which would make Ctrl-C wait for a request that has stalled.
    pool = ThreadPoolExecutor(len(listings))
    replies = [
        (kind, pool.submit(ask, kind.path(namespace), kind, {"fieldSelector": fields} if fields else None))
        for kind, namespace, fields in listings
    ]
    pool.shutdown(wait=False)
    found: dict[type[Object], list[Any]] = {}
    for kind, reply in replies:
        try:
            items = reply.result()[0]
            found[kind] = [*{each.ref: each for each in found[kind] + items}.values()] if kind in found else items
        except RequestError as error:
            if isinstance(error, ApiError) and error.code == 404 and kind.OPTIONAL:
                found[kind] = []
            else:
                unread[kind] = str(error)
                failures.append(error)
    return replace(snapshot, objects={**snapshot.objects, **found}, unread=unread, unreadable=unreadable), failures


def with_history(api: Api, snapshot: Snapshot, subject: Ref | None) -> Snapshot:
    """With the Events and revisions that bear on one subject. A big cluster has far too many to list them all."""
    return with_listings(api, snapshot, _listings(subject))


def _listings(subject: Ref | None) -> list[Listing]:
    if subject is None or subject.kind == "Node":
        # Any pod's Events may count here, but for those that every start leaves.
        return [(Event, "", "reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,reason!=SuccessfulCreate")]
    # A chain can lead anywhere, and what it needs there is warnings.
    listings: list[Listing] = [
        (Event, "", "type=Warning,reason!=FailedScheduling,reason!=BackOff"),
        (Event, "", "involvedObject.kind=Node"),
        (Event, subject.namespace, "involvedObject.kind=PersistentVolumeClaim"),
    ]
    if subject.kind == "Pod":
        listings.append((Event, subject.namespace, f"involvedObject.name={subject.name}"))
        listings.append((Event, subject.namespace, "reason=SuccessfulDelete"))
    else:
        listings.append((Event, subject.namespace, "reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started"))
    if subject.kind == "DaemonSet":
        listings.append((ControllerRevision, subject.namespace, ""))
    return listings
