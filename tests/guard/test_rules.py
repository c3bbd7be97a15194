from threading import Event

import pytest
import yaml
from click.testing import CliRunner

from tolerate.cli.main import tolerate
from tolerate.guard import service
from tolerate.guard.backoff import FREE_REPAIRS, Backoff
from tolerate.guard.blame import Span, culprit
from tolerate.guard.scope import Orders
from tolerate.kube.taints import Taint, Toleration

A, B, SOFT = Taint("a", "", "NoExecute"), Taint("b", "", "NoExecute"), Taint("a", "", "NoSchedule")


def lasting(key, seconds=None):
    return Toleration(key, "Exists", effect="NoExecute", toleration_seconds=seconds)


EVICTED_AT_100 = {
    "the one not tolerated": ([lasting("a")], {A: Span(), B: Span(100)}, B),
    "not an older one whose timer still runs": ([lasting("a", 300)], {A: Span(), B: Span(100)}, B),
    "the first of two not tolerated": ([], {A: Span(99.9), B: Span(99.8)}, B),
    "one removed a moment ago": ([], {A: Span(99, 99.5)}, A),
    "not one long gone": ([], {A: Span(10, 20), B: Span(100)}, B),
    "not one that came afterwards": ([lasting("a", 5)], {A: Span(95), B: Span(100.4)}, A),
    "the timer that ran out": ([lasting("a", 60), lasting("b", 30)], {A: Span(40), B: Span(90)}, A),
    "the shorter timer, of two older than the guard": ([lasting("a", 60), lasting("b", 30)], {A: Span(), B: Span()}, B),
    "a timer that outlived its taint": ([lasting("a", 30), lasting("b", 500)], {A: Span(70, 80), B: Span(75)}, A),
    "the only one there, for a pod patched too late": ([lasting("a")], {A: Span(100)}, A),
    "that one too, beside one long gone": ([lasting("a")], {A: Span(100), B: Span(10, 20)}, A),
    "no guess between two": ([lasting("")], {A: Span(100), B: Span(100)}, None),
    "not one that it had long lived with": ([lasting("a")], {A: Span()}, None),
    "not a timer that must have ended long ago": ([lasting("a", 5)], {A: Span(10, 20)}, None),
    "never NoSchedule": ([], {SOFT: Span(100)}, None),
}


@pytest.mark.parametrize(("tolerations", "spans", "expected"), EVICTED_AT_100.values(), ids=EVICTED_AT_100)
def test_the_taint_to_blame(tolerations, spans, expected):
    assert culprit(tuple(tolerations), spans, 100) == expected


def test_waits_double_up_to_a_limit_and_end_once_a_repair_has_held():
    pacing, now, waits = Backoff(), 1000, []
    for generation in range(1, FREE_REPAIRS + 9):
        waits.append(pacing.note_revert(generation, now))
        assert pacing.note_revert(generation, now) == 0
        now += waits[-1] + 1
    assert waits == [0] * FREE_REPAIRS + [10, 20, 40, 80, 160, 320, 600, 600]
    assert pacing.note_revert(99, now + 600) == 0


def test_told_to_stop_while_it_starts_it_reads_no_more(caplog):
    stop = Event()

    class Api:
        def list(self, *_):
            assert not stop.is_set()
            stop.set()
            return [], "1"

    with caplog.at_level("INFO"):
        service.guard(Api(), Orders((A,)), ("127.0.0.1", 0), stop)
    assert caplog.messages[1:] == ["Stopped."]


def guard(*arguments):
    return CliRunner().invoke(tolerate, ["guard", *arguments])


def test_the_manifests_pass_the_orders_on_and_need_no_cluster():
    flags = ["--namespace=logs", "--selector=pool in (a,b)", "--exclude=DaemonSet/logs/x"]
    printing = ["--manifests", "--image", "example.com/tolerate@sha256:0a", "--pod-network"]
    result = guard("sunk", "on=y:NoSchedule", *flags, *printing)
    *rbac, deployment = yaml.safe_load_all(result.stdout)
    pod = deployment["spec"]["template"]["spec"]
    assert pod["containers"][0]["args"][:-1] == ["guard", "sunk", "on=y:NoSchedule", *flags]
    assert pod["tolerations"] == [
        {"key": "sunk.coreweave.com/lock", "operator": "Exists", "effect": "NoExecute"},
        {"key": "on", "operator": "Equal", "value": "y", "effect": "NoSchedule"},
    ]
    assert pod["dnsPolicy"] == "Default"
    rules = [rule for item in rbac for rule in item.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch", "patch", "create"}
    assert [rule["resources"] for rule in rules if "create" in rule["verbs"]] == [["events"]]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--manifests"], "--image"),
        (["--image", "x"], "--manifests"),
        (["--manifests", "--image", "two words"], "--image"),
        (["-n", "a,b"], "not a namespace"),
        (["--listen", "70000"], "not an address"),
        (["--exclude", "ds/agent"], "DaemonSet/NAMESPACE/agent"),
        (["-l", "a b"], "not a label selector"),
    ],
)
def test_wrong_usage(arguments, said):
    result = guard("sunk", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_an_unreachable_cluster_is_no_answer(tolerate, kubectl_on_path):
    result = tolerate("guard", "sunk", "--listen", "0")
    assert result.code == 3
    assert "Cannot reach the cluster" in result.stderr
