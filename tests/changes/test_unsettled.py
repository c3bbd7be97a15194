"""The cluster is not at rest when the change comes: a rollout is stuck, pods will not go, or others wait for quota."""

import pytest

from tests.support import objects as o
from tests.support.checked import budget, changed, unready, w
from tests.support.objects import ZONE
from tests.support.stories import at

A, B = (o.node(name, labels={ZONE: name}, cpu=4) for name in "ab")
APART = {"affinity": o.anti_affinity("w")}


def of_new_revision(objects, *positions):
    for position in positions:
        changed(objects, at=position, metadata={"labels": {"app": "w", "pod-template-hash": "new"}})
    return objects


@pytest.mark.parametrize(("health", "fate"), [(unready, ("degraded", 1)), (lambda pods, _: pods, ("moves", 0))])
def test_a_pending_pod_makes_up_for_a_lost_one_unless_its_revision_fails(check, health, fate):
    pods = health(of_new_revision(w("a", "b", None, **APART), -2, -1), -2)
    assert check("--roll a", A, B, pods).fate() == fate


def test_a_surge_pod_gives_a_budget_nothing_to_spare(check):
    """Once it is ready, the rollout takes an old pod away."""
    pods = changed(of_new_revision(w("a", "b", None, **APART), -1), at=0, spec={"replicas": 2})
    assert check("--roll a", A, B, pods, budget(minAvailable=2)).drain["finishes"] is False


def test_no_pod_of_a_stateful_set_makes_up_for_another(check):
    assert check("--roll a", A, B, w("a", "b", None, kind=o.statefulset, **APART)).fate() == ("degraded", 1)


def terminating(objects, since):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": at(600)}
    return changed(objects, metadata={"deletionTimestamp": at(600 - since)}, status={"conditions": [ready]})


@pytest.mark.parametrize("priority", [0, 100])
@pytest.mark.parametrize(("since", "fate"), [(10, ("moves", 0)), (300, ("down", 1))])
def test_a_pod_that_is_stuck_terminating_keeps_its_room(check, since, fate, priority):
    stuck = terminating(w("b", name="old", cpu=3), since)
    assert check("--drain a", A, B, stuck, w("a", cpu=2, priority=priority)).fate() == fate


def test_one_on_a_dead_node_keeps_its_anti_affinity(check):
    dead = o.node("dead", labels={ZONE: "b"}, taints=["node.kubernetes.io/unreachable:NoSchedule"])
    stuck = terminating(w("dead", name="old", affinity=o.anti_affinity("w", ZONE)), 0)
    assert check("--drain a", A, B, dead, stuck, w("a")).fate() == ("down", 1)


def quota(name, amount):
    return o.manifest("v1", "ResourceQuota", "q", spec={"hard": {name: amount}})


@pytest.mark.parametrize(("name", "fate"), [("pods", ("moves", 0)), ("count/pods", ("down", 1))])
def test_a_lost_nodes_pod_is_still_counted_as_an_object(check, name, fate):
    assert check("--lose a", A, B, w("a"), quota(name, 1)).fate() == fate


RIVALS = {
    "a Deployment": (changed(w("b", name="rival"), at=0, spec={"replicas": 2}), 2, "unknown"),
    "a Job": (w("b", name="rival", kind=o.job, spec={"parallelism": 2}), 2, "unknown"),
    "a Job on its last pod": (w("b", name="rival", kind=o.job, spec={"parallelism": 2, "completions": 1}), 2, "moves"),
    "one that the quota does not hold back": (changed(w("b", name="rival"), at=0, spec={"replicas": 2}), 3, "moves"),
}


@pytest.mark.parametrize(("rival", "most", "outcome"), RIVALS.values(), ids=RIVALS)
def test_another_workload_may_take_the_quota_that_an_eviction_frees(check, rival, most, outcome):
    assert check("--drain a", A, B, w("a"), rival, quota("pods", most))["w"]["outcome"] == outcome
