"""Each command answers from a snapshot as it does from the cluster."""

import json

from tests.support import objects as o
from tolerate.platforms.kinds import ALL_KINDS
from tolerate.sandbox.box import compute_nodes, sample


def answers(tolerate, command, saved, *flags):
    """But for the suggested commands, which say where to read from."""

    def without_commands(value):
        return {key: inner for key, inner in value.items() if key not in ("command", "nextCommand", "source")}

    results = [tolerate(*command, "-o", "json", *source) for source in (flags, ("-f", saved))]
    return [(result.code, json.loads(result.stdout, object_hook=without_commands)) for result in results]


def test_the_same_answers_under_the_lock(cluster, tolerate, tmp_path, subtests):
    saved = tmp_path / "saved.json"
    cluster.create(sample())
    assert tolerate("fix", "sunk", "--only", "DaemonSet/kube-system/aws-node", "--yes").code == 0
    cluster.taint(*compute_nodes())
    cluster.forget_writes()
    assert tolerate("snapshot", saved).code == 0
    assert not cluster.writes()
    for command in [
        ("check", "sunk"),
        ("check", "--remove", "kubernetes.io/hostname=gpu-1"),
        ("check",),
        ("coverage",),
        ("why",),
        ("why", "Deployment/kube-system/coredns"),
        ("verify", "sunk", "--no-probe"),
        ("fix", "sunk", "--dry-run"),
        ("undo", "sunk", "--dry-run", "--force"),
        ("spread", "Deployment/kube-system/coredns", "--dry-run"),
    ]:
        with subtests.test(" ".join(command)):
            live, offline = answers(tolerate, command, saved)
            assert live == offline


def test_what_was_unread_stays_unseen(cluster, tolerate, tmp_path):
    allowed = [kind.PLURAL for kind in ALL_KINDS if kind.PLURAL != "services"]
    cluster.create(o.node("a"), o.deployment("web"), o.rights("reader", (["list"], allowed)))
    taken = tolerate("snapshot", "--as", "reader")
    assert taken.code == 3 and "lacks services" in taken.stderr
    (tmp_path / "saved.json").write_text(taken.stdout)
    live, offline = answers(tolerate, ("check", "sunk"), tmp_path / "saved.json", "--as", "reader")
    assert live == offline
    assert live[0] == 3 and "forbidden" in live[1]["unseen"][0]
    # It reads no Services, so its answer is whole.
    live, offline = answers(tolerate, ("coverage",), tmp_path / "saved.json", "--as", "reader")
    assert live == offline and live[0] == 0
