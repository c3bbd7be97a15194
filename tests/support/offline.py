"""Snapshots straight from manifests, for testing the pure code in process."""

import io
import json
from collections import defaultdict

from tests.support.objects import flatten
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.locks import LOCKS, parse_taint
from tolerate.sources.documents import entries_in
from tolerate.sources.kinds import ALL_KINDS
from tolerate.sources.streams import Stream


def whole(objects):
    """The objects, and if they are a cluster's, an empty list of each other kind: the cluster has none of those.

    Pods, Events, EndpointSlices and the kinds that the objects refer to are not vouched for: leaving those out makes a
    partial dump.
    """
    items = [*flatten(objects)]
    text = json.dumps(items)
    references = {"Service": '"service":', "PersistentVolumeClaim": '"claimName":'}
    absent = [
        kind
        for kind in ALL_KINDS
        if any(item.get("kind") == "Node" for item in items)
        and kind.__name__ not in ("Pod", "Event", "EndpointSlice")
        and f'"kind": "{kind.__name__}"' not in text
        and (kind.__name__ not in references or references[kind.__name__] not in text)
    ]
    return items + [{"apiVersion": kind.API, "kind": f"{kind.__name__}List", "items": []} for kind in absent]


def snapshot_of(*objects, complete=True):
    found = defaultdict(list)
    items = whole(objects) if complete else [*flatten(objects)]
    for _, item in entries_in(Stream(io.BytesIO(json.dumps(items).encode()), "test")):
        if isinstance(item, type):
            found.setdefault(item, [])
        elif item:
            found[type(item)].append(item)
    return Snapshot(dict(found))


LOCK = parse_taint("sunk")
THE_NINE = LOCKS[LOCK].required
