"""No answer hangs on a name that a user is free to choose."""

import json
import re
from random import Random

from tests.support.asking import ask

# Words that would mislead whatever judged by them.
LOADED = ["provisioner", "gpu", "h100", "karpenter", "coredns", "csi", "webhook", "spot", "cni", "operator", "system"]
FREE = re.compile(r"free-[a-z]+\d*")
COMMANDS = [
    ("check",),
    ("check", "sunk"),
    ("why",),
    ("coverage",),
    ("verify", "sunk", "--no-probe"),
    ("fix", "sunk", "--dry-run"),
]


def judgements(report):
    """Without sentences, whose lists are in the order of the names."""
    return sorted(
        [
            *(
                [each["code"], each["severity"], each["subject"], each["remedy"]["action"]]
                for each in report["findings"]
            ),
            *([each["ref"], str(each["role"]), each["outcome"]] for each in report.get("workloads", ())),
            *([each["ref"], each["result"]] for each in report.get("changes", ())),
            *([each["name"], each["status"]] for each in report.get("checks", ())),
        ]
    )


def test_the_answers_are_the_same_under_other_names(dump, objects):
    text = json.dumps(objects)
    random = Random(text)
    # In the same order, since the scheduler's model breaks ties by name.
    free = sorted(set(FREE.findall(text)))
    names = {old: f"n{at:02}-{random.choice(LOADED)}-{random.choice(LOADED)}" for at, old in enumerate(free)}

    def renamed(value):
        return json.loads(FREE.sub(lambda match: names[match[0]], json.dumps(value)))

    plain, other = dump(objects, name="plain.json"), dump(renamed(objects), name="other.json")
    for command in COMMANDS:
        before, after = (ask(*command, "-f", path, "-o", "json") for path in (plain, other))
        assert (before.code, judgements(renamed(before.json))) == (after.code, judgements(after.json)), command
