"""A live cluster as a snapshot: every kind at once, each in pages."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tolerate.clients.kube import Api, ApiError
from tolerate.model.base import Object, Ref
from tolerate.model.errors import NoAnswerError
from tolerate.model.kinds import Kinds
from tolerate.model.snapshot import Snapshot
from tolerate.sources.sharing import Sharing

# A kind, the namespace to list it in (empty for all), and a field selector.
Listing = tuple[type[Object], str, str]


def read_cluster(api: Api, kinds: Kinds) -> Snapshot:
    """A kind that the server refuses is recorded as unread; a cluster that does not answer is an error."""
    # Not a `with` block, which would make Ctrl-C wait for a request that has stalled.
    pool = ThreadPoolExecutor(len(kinds))
    share = Sharing().share
    lists = {kind: pool.submit(api.list, kind.path(), kind, keep=share) for kind in kinds}
    pool.shutdown(wait=False)
    objects: dict[type[Object], list[Any]] = {}
    unread: dict[type[Object], str] = {}
    for kind, listing in lists.items():
        try:
            objects[kind] = listing.result()[0]
        except ApiError as error:
            if error.code == 404 and kind.OPTIONAL:
                objects[kind] = []
            else:
                unread[kind] = str(error)
    if not any(objects.values()) and unread:
        raise NoAnswerError(f"Cannot read the cluster: {next(iter(unread.values()))}")
    return Snapshot(objects, unread, datetime.now(UTC))


def with_listings(api: Api, snapshot: Snapshot, listings: Sequence[Listing]) -> Snapshot:
    """With parts of the kinds that are too many to read whole. An object that two listings give counts once."""
    pool = ThreadPoolExecutor(len(listings))
    replies = [
        (kind, pool.submit(api.list, kind.path(namespace), kind, {"fieldSelector": fields}))
        for kind, namespace, fields in listings
    ]
    pool.shutdown(wait=False)
    found: dict[type[Object], dict[Ref, Object]] = {}
    unread = dict(snapshot.unread)
    for kind, reply in replies:
        try:
            items, _ = reply.result()
        except ApiError as error:
            unread[kind] = str(error)
        else:
            found.setdefault(kind, {}).update((item.ref, item) for item in items)
    objects = {**snapshot.objects, **{kind: list(by_ref.values()) for kind, by_ref in found.items()}}
    return replace(snapshot, objects=objects, unread=unread)
