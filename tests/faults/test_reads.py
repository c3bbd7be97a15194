"""Faults while the cluster is read: the same answer, or an honest lack of one."""

import time

import pytest

from tests.support import faults as f
from tests.support import objects as o

pytestmark = pytest.mark.usefixtures("vouched")

CHECK = ("check", "sunk", "-o", "json")
FIX = ("fix", "sunk", "--yes", "-o", "json")
PASSING = {
    "500": f.status(500),
    "503": f.status(503),
    "a load balancer's 502": f.page(502),
    "cut": f.cut,
    "cut halfway": f.cut_halfway,
}


def pods(exchange):
    return exchange.resource == "/api/v1/pods"


@pytest.fixture(autouse=True)
def _workloads(cluster):
    cluster.create(o.node("a"), o.node("b"), o.daemonset("agent"), o.cluster_dns())


def test_a_passing_fault_changes_nothing_in_the_answer(proxy):
    clean = proxy.tolerate(*CHECK)
    for name, fault in PASSING.items():
        proxy.inject(fault, pods, turns={0, 1})
        assert (proxy.tolerate(*CHECK), proxy.injected) == (clean, 2), name


def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(proxy):
    asked = []

    def busy(exchange):
        asked.append(time.monotonic())
        f.status(429, headers={"Retry-After": 1 if len(asked) == 1 else 0})(exchange)

    proxy.inject(busy, pods, turns=range(7))
    assert (proxy.tolerate(*CHECK).json["unseen"], len(asked)) == ([], 7)
    assert asked[1] - asked[0] >= 1


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        pytest.param(f.status(429, "too many", {"Retry-After": 0}), "too many", id="429"),
        pytest.param(f.status(500, "etcd is down"), "etcd is down", id="500"),
        pytest.param(f.cut, "Cannot reach", id="cut"),
        pytest.param(f.stall, "--request-timeout", id="stall"),
        pytest.param(f.page(200), "not a Kubernetes API server", id="a login portal"),
    ],
)
def test_a_lasting_fault_is_one_message_and_no_write(cluster, proxy, fault, words):
    proxy.inject(fault, pods)
    result = proxy.tolerate(*FIX, "--request-timeout=2")
    assert (result.code, result.stderr.count("\n"), words in result.stderr) == (3, 1, True), result.stderr
    assert cluster.writes() == []


def in_pages_that_expire(times):
    expiries = iter([True] * times)

    def fault(exchange):
        exchange.query["limit"] = 1
        expired = "continue" in exchange.query and next(expiries, False)
        (f.status(410, "the token has expired") if expired else f.passing)(exchange)

    return fault


def test_an_expired_page_token_loses_and_doubles_no_pod(proxy):
    clean = proxy.tolerate(*CHECK)
    proxy.inject(in_pages_that_expire(1), pods)
    assert (proxy.tolerate(*CHECK), proxy.injected) == (clean, 6)


def test_page_tokens_that_keep_expiring_leave_the_kind_unseen(proxy):
    proxy.inject(in_pages_that_expire(99), pods)
    result = proxy.tolerate(*CHECK)
    assert (result.code != 0, ["expired" in entry for entry in result.json["unseen"]]) == (True, [True])


def test_a_forbidden_kind_is_listed_as_unseen_and_the_rest_is_fixed(cluster, proxy):
    proxy.inject(f.status(403, "forbidden"), lambda exchange: exchange.resource.endswith("/cronjobs"))
    result = proxy.tolerate(*FIX)
    assert (result.code, result.json["summary"]["patched"]) == (3, 2)
    assert [entry.startswith("cronjobs") for entry in result.json["unseen"]] == [True]
