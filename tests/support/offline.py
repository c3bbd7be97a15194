"""Snapshots straight from manifests, for testing the pure code in process."""

import io
import json
from collections import defaultdict

from tests.support.objects import flatten
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.locks import LOCKS, parse_taint
from tolerate.sources.documents import entries_in
from tolerate.sources.streams import Stream


def snapshot_of(*objects):
    found = defaultdict(list)
    for _, item in entries_in(Stream(io.BytesIO(json.dumps([*flatten(objects)]).encode()), "test")):
        if item:
            found[type(item)].append(item)
    return Snapshot(dict(found))


LOCK = parse_taint("sunk")
THE_NINE = LOCKS[LOCK].required
