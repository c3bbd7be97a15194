"""Replacements from node `a` preempt other pods, or compete with each other for room."""

import pytest

from tests.support import objects as o
from tests.support.checked import budget, changed, w
from tests.support.stories import at

A, B, C = (o.node(name, cpu=4) for name in "abc")
HIGH = w("a", name="high", cpu=2, priority=100)


def preempted(answer):
    return {each["ref"].split("/")[-1]: each["preempted"] for each in answer.report["workloads"] if each["preempted"]}


def test_only_as_many_go_as_are_needed_and_the_lowest_first(check):
    answer = check("--drain a", A, B, HIGH, w("b", "b", name="low", cpu=1, priority=-1), w("b", "b", cpu=1))
    assert (preempted(answer), answer.fate("low"), answer.fate("high")) == ({"low": 2}, ("down", 2), ("moves", 0))


def test_a_victims_replacement_may_fit_where_the_preemptor_did_not(check):
    answer = check("--drain a", A, B, C, HIGH, w("b", "b", "b", "b", cpu=1), w("c", name="big", cpu=3, priority=100))
    assert (preempted(answer), answer.fate()) == ({"w": 2}, ("degraded", 1))


def test_a_victim_preempts_in_its_turn(check):
    lower = w("b", name="middle", cpu=4, priority=50), w("c", name="low", cpu=4)
    answer = check(
        "--drain a", A, B, C, w("a", name="high", cpu=2, priority=100, node_selector={o.HOSTNAME: "b"}), lower
    )
    assert (preempted(answer), answer.fate("middle"), answer.fate("low")) == (
        {"middle": 1, "low": 1},
        ("moves", 0),
        ("down", 1),
    )


def test_a_budget_is_only_a_preference(check):
    guarded = w("b", cpu=4, priority=-1), budget(maxUnavailable=0)
    assert preempted(
        check("--drain a", A, B, C, HIGH, guarded, w("c", name="other", cpu=4, preemption_policy="Never"))
    ) == {"other": 1}
    assert preempted(check("--drain a", A, B, HIGH, guarded)) == {"w": 1}


def test_the_latest_to_start_is_the_victim(check):
    older, newer = (
        changed(w(node, name=name, cpu=4), status={"startTime": f"2026-01-0{day}T00:00:00Z"})
        for node, name, day in (("b", "older", 1), ("c", "newer", 2))
    )
    answer = check("--drain a", A, B, C, HIGH, older, newer)
    assert (preempted(answer), "tight-fit" in answer.codes) == ({"newer": 1}, False)


def test_a_tie_between_victims_is_said(check):
    answer = check("--drain a", A, B, C, HIGH, w("b", name="one", cpu=4), w("c", name="two", cpu=4))
    assert (preempted(answer), answer.finding("tight-fit")["subject"]) == ({"one": 1}, "Deployment/default/two")


def test_a_pod_that_never_preempts(check):
    polite = w("a", cpu=2, priority=100, preemption_policy="Never")
    assert check("--drain a", A, B, polite, w("b", name="low", cpu=4)).fate() == ("down", 1)


def gaps(*free):
    """Nodes `b` and `c` with this much free, and a replica of both workloads on each, so that no spread decides."""
    nodes = [o.node(name, cpu=3 + cpu) for name, cpu in zip("bc", free, strict=True)]
    return A, nodes, w("a", "b", "c", name="large", cpu=2), w("a", "b", "c", name="small", cpu=1)


def test_a_small_pod_may_take_the_only_gap_that_a_large_one_needs(check):
    answer = check("--drain a", gaps(2, 1))
    assert (answer.fate("large"), answer.finding("tight-fit")["subject"]) == (("moves", 0), "Deployment/default/large")
    assert answer.verdict.startswith("Tight fit")


def test_a_fit_that_no_order_spoils_is_safe(check):
    assert [check("--drain a", gaps(*free)).verdict[:4] for free in ((3, 0), (2, 2), (3, 1))] == ["Safe"] * 3


def test_a_drain_that_may_hang_is_not_said_to_finish(check):
    """The budget holds the pod on `z` until the one from `a` has a place."""
    _, nodes, _, small = gaps(2, 1)
    large = w("a", "b", "c", name="large", cpu=2), w("z", name="tiny", labels={"app": "large"})
    answer = check("--drain a,z", A, nodes, o.node("z"), large, small, budget(app="large", maxUnavailable=1))
    assert (answer.drain["finishes"], "may hang" in answer.words) == (None, True)


def test_a_taint_has_tight_fits_too(check):
    assert "tight-fit" in check("t:NoExecute --node a", gaps(2, 1)).codes


def test_a_pending_pod_takes_the_room_that_it_waits_for(check):
    leaving = changed(w("b", name="old", cpu=4), metadata={"deletionTimestamp": at(0)})
    answer = check("--drain a", A, B, leaving, w(None, name="waiting", cpu=4, priority=100), w("a", cpu=2))
    assert answer.fate() == ("down", 1)


def test_a_pending_pod_follows_a_replacement_and_preempts(check):
    on_b = {"node_selector": {o.HOSTNAME: "b"}, "cpu": 3}
    follower = w(None, name="follower", priority=100, affinity=o.pod_affinity("w"), **on_b)
    answer = check("--drain a", A, B, w("a", priority=100), w("b", name="batch", **on_b), follower)
    assert (preempted(answer), answer.fate("batch")) == ({"batch": 1}, ("down", 1))


@pytest.mark.parametrize(("grace", "victims"), [(10, {"batch": 1}), (0, {})])
def test_a_terminating_pod_keeps_its_replacement_out_of_its_zone(check, grace, victims):
    nodes = [o.node(name, labels={o.ZONE: zone}, cpu=4) for name, zone in (("a", "x"), ("b", "x"), ("c", "y"))]
    repelling = {"affinity": o.anti_affinity("w", o.ZONE), "termination_grace_period_seconds": grace}
    answer = check("--drain a", nodes, w("a", cpu=1, priority=100, **repelling), w("c", name="batch", cpu=4))
    assert preempted(answer) == victims


def test_a_preempted_daemon_set_needs_a_priority(check):
    answer = check("--drain a", A, B, HIGH, w("b", name="agent", kind=o.daemonset, cpu=3))
    assert "higher priority" in answer.finding("workload-down")["remedy"]["text"]


def test_which_of_two_equal_pods_is_preempted_is_chance(check):
    answer = check("--drain a", A, B, HIGH, w("b", name="one", cpu=2), w("b", name="other", cpu=2))
    assert (len(preempted(answer)), "tight-fit" in answer.codes) == (1, True)


def test_the_scheduler_rounds_its_spread_scores(check):
    """By one point `two` then prefers the only node that `w` could go to. A real control plane has done so."""
    nodes = [o.node(name, labels={o.ZONE: zone}, cpu=4) for name, zone in zip("abcde", "xyzxy", strict=True)]
    placed = {"one": "ab", "two": "abcd", "three": "cde", "four": "e"}
    others = [w(*on, name=name, cpu=1) for name, on in placed.items()]
    answer = check("--drain a", nodes, others, w(*"abce", cpu=1, affinity=o.anti_affinity("w")))
    assert answer.verdict.startswith("Tight fit")


@pytest.mark.parametrize(("grace", "at_risk"), [(30, True), (0, False)])
def test_a_victim_that_is_still_stopping_counts_in_the_next_preemption(check, grace, at_risk):
    """`large` has the fewest victims on `b`, unless the pod that `small` took from there is counted again."""

    def low(node, name, cpu, day):
        pods = w(node, name=name, cpu=cpu, priority=-1, termination_grace_period_seconds=grace)
        return changed(pods, status={"startTime": f"2026-01-0{day}T00:00:00Z"})

    on_b = low("b", "oldest", 2, 1), low("b", "newest", 1, 9), w("b", name="stays", cpu=1)
    on_c = low("c", "one", 1, 5), low("c", "two", 1, 5), w("c", name="rest", cpu=2)
    answer = check("--drain a", A, B, C, on_b, on_c, w("a", name="small", cpu=1), w("a", name="large", cpu=1.5))
    assert (preempted(answer), "tight-fit" in answer.codes) == ({"oldest": 1, "newest": 1}, at_risk)


def test_a_victims_host_port_goes_to_one_preemptor(check):
    port = {"host_ports": [80]}
    rivals = [w(node, name=f"on-{node}", priority=100, **port) for node in "ac"]
    answer = check("--drain a,c", A, B, C, w("b", name="low", **port), rivals)
    assert (answer.fate("on-a"), answer.fate("on-c")) == (("moves", 0), ("down", 1))
    assert "tight-fit" not in answer.codes


@pytest.mark.parametrize("change", ["--lose a1,a2", "t:NoExecute --node a1 --node a2"])
def test_a_replacement_may_come_while_its_sibling_still_counts_for_spread(check, change):
    """Zone `a` then counts as holding a pod, so zone `b` may take a second."""
    nodes = [o.node(name, labels={o.ZONE: name[0]}) for name in ("a1", "a2", "b1")]
    answer = check(change, nodes, w("a1", "a2", "b1", topology_spread_constraints=[o.spread("w", o.ZONE)]))
    assert (answer.fate(), "tight-fit" in answer.codes) == (("degraded", 2), True)
