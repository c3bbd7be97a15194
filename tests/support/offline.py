"""Snapshots straight from manifests, for testing the pure code in process."""

import json
from collections import defaultdict

from tests.support.objects import flatten
from tolerate.model.snapshot import Snapshot
from tolerate.sources.documents import objects_in


def snapshot_of(*objects):
    found = defaultdict(list)
    for item in filter(None, objects_in(json.dumps([*flatten(objects)]).encode(), "test")):
        found[type(item)].append(item)
    return Snapshot(dict(found))
