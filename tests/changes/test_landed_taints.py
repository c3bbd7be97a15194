"""The taint is on node `a` already, or its toleration is only half there."""

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.checked import changed, w

TAINT = "t:NoExecute"
TAINTED = o.node("a", cpu=4, taints=[TAINT])
CRITICAL = {"name": "kube-system/w", "priority_class_name": "system-cluster-critical"}


@pytest.mark.parametrize("others", [[], [o.node("b", cpu=4), w("b", name="full", cpu=4)]])
def test_a_pod_that_it_keeps_pending_is_lost_though_another_has_taken_the_room(check, others):
    answer = check(TAINT, TAINTED, others, w("a", name="job", cpu=4, tolerations=[TAINT]), w(None, cpu=1))
    assert answer["w"]["outcome"] == "down"


def test_one_that_no_node_could_hold_is_not_its_victim(check):
    assert check(TAINT, TAINTED, o.node("b", cpu=4), w(None, cpu=5))["w"]["outcome"] == "unaffected"


def test_a_pod_below_the_partition_comes_back_without_the_toleration(check):
    strategy = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    objects = w("a", kind=o.statefulset, tolerations=[TAINT], spec=strategy)
    changed(objects, at=0, status={"currentRevision": "old", "updateRevision": "new"})
    old = o.manifest("apps/v1", "ControllerRevision", "old", data={"spec": {"template": {"spec": {}}}})
    answer = check(TAINT, TAINTED, objects, old)
    assert (answer["w"]["outcome"], "Finish the rollout" in answer.words) == ("fragile", True)


def test_a_loop_that_fix_would_leave_is_not_sent_to_fix(check):
    looping = w("b", tolerations=[o.toleration(TAINT, 60)], **CRITICAL)
    answer = check(f"{TAINT} --node b", o.node("b"), o.node("c"), looping)
    assert answer.finding("eviction-loop")["remedy"]["action"] == "narrow-toleration"


def test_why_does_not_warn_a_system_workload_off_the_lock(dump):
    nodes = o.node("a", taints=[o.LOCK]), o.node("b")
    said = ask("why", "-f", dump(nodes, w("b", None, affinity=o.anti_affinity("w"), **CRITICAL)), "-o", "json").stdout
    assert ("Or let it tolerate" in said, "Do not tolerate" in said) == (True, False)
