"""A fail-closed webhook that is down already, or whose backend the change takes away."""

import pytest

from tests.support import objects as o
from tests.support.checked import budget, changed, w

A, B = o.node("a"), o.node("b")


def hook(*nodes, resources=("pods",), **fields):
    return w(*nodes, name="hooks/hook"), o.service("hooks/hook"), o.webhook("hooks/hook", resources=resources, **fields)


def test_a_backend_that_must_admit_its_own_replacement_hangs_the_drain(check):
    answer = check("--drain a", A, B, hook("a"), w("a", "a", "a"), budget(maxUnavailable=1))
    assert (answer.fate("hook"), answer.fate(), answer.drain["finishes"]) == (("down", 1), ("degraded", 1), False)
    assert "must admit their replacements itself" in answer.finding("webhook-will-block-pods")["message"]


@pytest.mark.parametrize("change", ["--lose a", "--lose-each node"])
def test_nor_does_it_come_back_from_a_lost_node(check, change):
    answer = check(change, A, B, hook("a"), w("a"))
    assert (answer.code, answer.fate("hook"), answer.fate()) == (1, ("down", 1), ("down", 1))


@pytest.mark.parametrize("change", ["--lose a", "--lose-each node"])
@pytest.mark.parametrize(("seconds", "code", "fate"), [(30, 1, ("down", 1)), (5, 0, ("moves", 0))])
def test_one_that_is_ignored_fails_the_create_by_its_timeout(check, change, seconds, code, fate):
    answer = check(change, A, B, hook("a", failure_policy="Ignore", timeout_seconds=seconds))
    assert (answer.code, answer.fate("hook")) == (code, fate)


def test_pods_wait_for_a_backend_that_comes_back(check):
    others = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["hooks"]}]}
    answer = check("--drain a", A, B, hook("a", namespace_selector=others), w("a", "a"), budget(maxUnavailable=1))
    assert (answer.fate("hook"), answer.fate(), answer.drain["finishes"]) == (("moves", 0), ("moves", 0), True)


def test_a_backend_with_no_other_node_is_told_that_first(check):
    pinned = w("a", name="hooks/hook", node_selector={o.HOSTNAME: "a"})
    answer = check("--drain a", A, B, pinned, hook()[1:])
    assert "node selector" in str(answer.finding("workload-down")["evidence"])


def test_a_replica_that_stays_admits_them(check):
    assert check("--drain a", A, B, hook("a", "b"), w("a", "b")).verdict.startswith("Safe")


def test_one_that_is_down_and_judges_bindings(check):
    assert check("--drain a", A, B, hook(resources=["pods/binding"]), w("a")).fate() == ("down", 1)


@pytest.mark.parametrize(("finalizers", "finishes"), [(["batch.kubernetes.io/job-tracking"], False), ([], True)])
def test_one_that_is_down_and_judges_updates_keeps_a_finalizer_on(check, finalizers, finishes):
    job = changed(w("a", kind=o.job), metadata={"finalizers": finalizers})
    assert check("--drain a", A, B, hook(operations=["UPDATE"]), job).drain["finishes"] is finishes
