import msgspec
import pytest

from tests.support.objects import toleration
from tests.support.offline import LOCK
from tolerate.kube.taints import NOT_READY, Taint, Toleration, Tolerations
from tolerate.platforms.locks import parse_taint
from tolerate.scheduler.admission import with_daemon_tolerations, with_default_timers
from tolerate.scheduler.matching import evicted_after, matches

GPU = parse_taint("gpu=true:NoExecute")
DEAD = Taint(NOT_READY, "", "NoExecute")


def listed(*entries):
    return msgspec.convert(
        [toleration(*entry) if isinstance(entry, tuple) else toleration(entry) for entry in entries], Tolerations
    )


@pytest.mark.parametrize(
    ("fields", "taint", "expected"),
    [
        pytest.param({"operator": "Exists"}, GPU, True, id="no key and no effect match everything"),
        pytest.param({"key": "gpu", "operator": "Exists"}, GPU, True, id="no effect matches any"),
        pytest.param({"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}, GPU, False, id="wrong effect"),
        pytest.param({"key": "gpu"}, GPU, False, id="a bare key means the empty value"),
        pytest.param({"key": "gpu"}, Taint("gpu", "", "NoSchedule"), True, id="which matches a taint without one"),
        pytest.param({"key": "gpu", "value": "true"}, GPU, True, id="Equal is the default"),
        pytest.param({"key": "gpu", "value": "True"}, GPU, False, id="values are case-sensitive"),
        pytest.param({"key": "GPU", "operator": "Exists"}, GPU, False, id="keys are case-sensitive"),
        pytest.param({"key": "gpu", "operator": "exists"}, GPU, False, id="an unknown operator matches nothing"),
        pytest.param({"key": "sla", "operator": "Gt", "value": "9"}, Taint("sla", "10", "NoSchedule"), True, id="Gt"),
        pytest.param({"key": "sla", "operator": "Lt", "value": "9"}, Taint("sla", "10", "NoSchedule"), False, id="Lt"),
    ],
)
def test_matching(fields, taint, expected):
    assert matches(Toleration(**fields), taint) is expected


@pytest.mark.parametrize(
    ("entries", "taints", "seconds"),
    [
        pytest.param([], (GPU,), 0, id="no match is at once"),
        pytest.param([], (parse_taint("gpu:NoSchedule"),), None, id="NoSchedule evicts nothing"),
        pytest.param([(":NoExecute", 300), "gpu"], (GPU,), 300, id="a timed wildcard shadows what follows"),
        pytest.param(["gpu", (":NoExecute", 300)], (GPU,), None, id="but not what comes before"),
        pytest.param([("gpu:NoExecute", -5)], (GPU,), 0, id="negative seconds are at once"),
        pytest.param([("gpu:NoExecute", 60), (":NoExecute", 7)], (GPU, LOCK), 7, id="the shortest timer wins"),
        pytest.param(["gpu"], (GPU, LOCK), 0, id="one untolerated taint is enough"),
    ],
)
def test_timers(entries, taints, seconds):
    assert evicted_after(listed(*entries), taints) == seconds


def test_admission_adds_a_timer_unless_the_key_is_covered():
    assert evicted_after(with_default_timers(()), (DEAD,)) == 300
    assert evicted_after(with_default_timers(listed((f"{NOT_READY}:NoExecute", 20))), (DEAD,)) == 20
    # The value is not looked at, so this entry keeps the default away without matching.
    assert evicted_after(with_default_timers(listed(f"{NOT_READY}=x:NoExecute")), (DEAD,)) == 0


def test_the_daemon_set_controller_overwrites_a_timed_entry_but_not_a_wildcard():
    assert evicted_after(with_daemon_tolerations(listed((f"{NOT_READY}:NoExecute", 20)), False), (DEAD,)) is None
    assert evicted_after(with_daemon_tolerations(listed((":NoExecute", 20)), False), (DEAD,)) == 20


@pytest.mark.parametrize("host_network", [True, False])
def test_only_a_host_network_daemon_tolerates_an_unavailable_network(host_network):
    keys = [entry.key for entry in with_daemon_tolerations((), host_network)]
    assert ("node.kubernetes.io/network-unavailable" in keys) is host_network
