"""The Events and revisions that bear on one subject. A big cluster has far too many to list them all."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tolerate.clients.kube import Api, ApiError
from tolerate.model.base import Object, Ref
from tolerate.model.controllers import ControllerRevision
from tolerate.model.events import Event
from tolerate.model.snapshot import Snapshot

# A kind, the namespace to list it in (empty for all), and a field selector.
Listing = tuple[type[Object], str, str]


def with_history(api: Api, snapshot: Snapshot, subject: Ref | None) -> Snapshot:
    listings = _listings(subject)
    with ThreadPoolExecutor(len(listings)) as pool:
        replies = [
            (kind, pool.submit(api.list, kind.path(namespace), kind, {"fieldSelector": fields}))
            for kind, namespace, fields in listings
        ]
    found: dict[type[Object], dict[Ref, Object]] = {}
    unread = dict(snapshot.unread)
    for kind, reply in replies:
        try:
            found.setdefault(kind, {}).update((item.ref, item) for item in reply.result()[0])
        except ApiError as error:
            unread[kind] = str(error)
    objects = {**snapshot.objects, **{kind: list(items.values()) for kind, items in found.items()}}
    return replace(snapshot, objects=objects, unread=unread)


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
