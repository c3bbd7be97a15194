"""A live cluster as a snapshot: every kind at once, each in pages."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from tolerate.clients.kube import Api, ApiError
from tolerate.model.base import Object
from tolerate.model.errors import NoAnswerError
from tolerate.model.kinds import Kinds
from tolerate.model.snapshot import Snapshot
from tolerate.sources.sharing import Sharing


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
