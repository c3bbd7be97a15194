"""What `undo` must not take away."""

import json
import os

import pytest

from tests.support import objects as o
from tests.support.changes import change
from tests.support.objects import LOCK_TOLERATION

NAME, AGENT = "kube-system/aws-node", "DaemonSet/kube-system/aws-node"
OWN = o.toleration("CriticalAddonsOnly")


def server_side(cluster, item):
    cluster.apply(item)


def client_side(cluster, item):
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(item))


def undo(tolerate):
    return tolerate("undo", "sunk", "--yes", "-o", "json")


@pytest.mark.parametrize("apply", [server_side, client_side])
@pytest.mark.parametrize("listed", [[LOCK_TOLERATION, OWN], [OWN, LOCK_TOLERATION]], ids=["first", "last"])
def test_a_toleration_that_the_owner_has_adopted_stays(cluster, fix, tolerate, apply, listed):
    cluster.create(o.node("a"))
    apply(cluster, o.daemonset(NAME, tolerations=[OWN]))
    cluster.settle()
    assert fix().code == 0
    apply(cluster, o.daemonset(NAME, tolerations=listed))
    cluster.taint()
    result = undo(tolerate)
    assert (result.code, "adopted" in change(result, AGENT)["reason"], cluster.tolerations(AGENT)) == (0, True, listed)
    assert "kubectl-tolerate/undo" not in cluster.get(AGENT)["metadata"]["annotations"]


@pytest.mark.parametrize("apply", [server_side, client_side])
def test_an_owner_that_only_had_a_list_before_has_adopted_nothing(cluster, fix, tolerate, apply):
    cluster.create(o.node("a"))
    apply(cluster, o.daemonset(NAME, tolerations=[OWN]))
    cluster.settle()
    assert (fix().code, undo(tolerate).code, cluster.tolerations(AGENT)) == (0, 0, [OWN])


def test_a_lock_that_lands_at_the_prompt_is_seen(cluster, fix, tolerate):
    cluster.create(o.node("a"), o.node("b"), o.daemonset(NAME))
    fix()
    pods = cluster.uids()
    keyboard, terminal = os.openpty()
    run = tolerate.start("undo", "sunk", stdin=terminal)
    next(line for line in run.stderr if line.startswith("This changes the cluster of context sandbox, at https://127."))
    cluster.taint()
    os.write(keyboard, b"y\n")
    assert ("would be evicted from a and b" in run.communicate()[0], run.returncode) == (True, 1)
    cluster.settle()
    assert cluster.uids() == pods
    os.close(keyboard)
    os.close(terminal)


def test_a_workload_that_comes_at_the_prompt_is_not_changed(cluster, tolerate):
    cluster.create(o.node("a"), o.daemonset(NAME), o.daemonset("kube-system/going"))
    keyboard, terminal = os.openpty()
    run = tolerate.start("fix", "sunk", "-o", "json", stdin=terminal)
    next(line for line in run.stderr if line.startswith("This changes"))
    cluster.delete("DaemonSet/kube-system/going")
    cluster.create(o.daemonset("kube-system/late"))
    os.write(keyboard, b"y\n")
    report = json.loads(run.communicate()[0].lstrip())
    assert [each["result"] for each in report["changes"][:2]] == ["patched", "skipped"]
    assert cluster.tolerations("DaemonSet/kube-system/late") is None
    os.close(keyboard)
    os.close(terminal)
