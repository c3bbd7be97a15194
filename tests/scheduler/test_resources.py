import msgspec
import pytest

from tests.support.objects import container
from tolerate.kube.pods import PodSpec
from tolerate.scheduler.resources import host_ports, requests, thousandths


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("100m", 100),
        ("1.5", 1500),
        (2, 2000),
        (0.1, 100),
        ("1Ki", 1_024_000),
        ("1e3", 10**6),
        ("1E", 10**21),
        ("1n", 1),
    ],
)
def test_quantities(quantity, expected):
    assert thousandths(quantity) == expected


def cpu(amount, **fields):
    return container(requests={"cpu": amount}, **fields)


def sidecar(amount):
    return cpu(amount, restart_policy="Always")


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        pytest.param({"containers": [cpu(1), cpu(2)]}, 3, id="containers add up"),
        pytest.param({"containers": [cpu(1)], "initContainers": [cpu(4), cpu(2)]}, 4, id="the largest init wins"),
        pytest.param({"containers": [cpu(1)], "initContainers": [sidecar(2)]}, 3, id="a sidecar adds"),
        pytest.param({"containers": [cpu(1)], "initContainers": [sidecar(2), cpu(4)]}, 6, id="also to a later init"),
        pytest.param({"containers": [cpu(1)], "initContainers": [cpu(4), sidecar(2)]}, 4, id="not to an earlier one"),
        pytest.param({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2, id="a limit stands in"),
        pytest.param({"containers": [cpu(1)], "overhead": {"cpu": 1}}, 2, id="overhead adds"),
        pytest.param({"containers": [cpu(1)], "resources": {"requests": {"cpu": 5}}}, 5, id="the pod's own wins"),
    ],
)
def test_requests(spec, cores):
    assert requests(msgspec.convert(spec, PodSpec))["cpu"] == cores * 1000


@pytest.mark.parametrize(("host_network", "expected"), [(True, [("53/UDP", "")]), (False, [])])
def test_the_host_network_makes_every_port_a_host_port(host_network, expected):
    spec = {"hostNetwork": host_network, "containers": [{"ports": [{"containerPort": 53, "protocol": "UDP"}]}]}
    assert host_ports(msgspec.convert(spec, PodSpec)) == expected
