"""How often `check` is right about drains, rolls and lost zones, against a real control plane and `kubectl drain`."""

import os
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.scenes import play
from tolerate.sandbox import Sandbox

_AT_ONCE = 20


def predictions():
    first, played = int(os.environ.get("FIRST_SCENE", "9000")), []
    with Sandbox() as box, tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(box)
        for seed in range(first, first + 240, _AT_ONCE):
            played += play(cluster, range(seed, seed + _AT_ONCE), Path(folder))
            cluster.wipe()
    columns = [
        Counter(note for each in played if each.scene.mixed is mixed for note in _notes(each))
        for mixed in (False, True)
    ]
    print("\nPredictions\n\n| | pods of one size | mixed sizes |\n| --- | --- | --- |")
    for note in dict.fromkeys((*columns[0], *columns[1])):
        print(f"| {note} | {columns[0][note]} | {columns[1][note]} |")
    print("Faults:", {each.scene.name: each.faults for each in played if each.faults} or "none")


def _notes(played):
    notes = {
        "scenes": True,
        "harm came": played.harm_came,
        "Safe": played.report["verdict"].startswith("Safe"),
        "no warning of chance": not played.warned_of_chance,
        "warned of a tight fit, and all went well": played.warned_of_chance and not played.harm_came,
    }
    return [note for note, applies in notes.items() if applies] + played.faults
