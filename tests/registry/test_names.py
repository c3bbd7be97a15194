"""Names and addresses. Nothing here opens a connection."""

import pytest
from urllib3.util import parse_url

from tolerate.clients.registry.challenges import parse_challenges
from tolerate.clients.registry.keychain import ecr_region
from tolerate.clients.registry.transport import UnknownError, api_root, is_loopback, onward, origin, proxy_for
from tolerate.results.images import normalised, parse_image

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("name", "full"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("nginx:1.27", "docker.io/library/nginx:1.27"),
        ("docker.io/nginx", "docker.io/library/nginx:latest"),
        ("index.docker.io/library/nginx", "docker.io/library/nginx:latest"),
        ("team/app", "docker.io/team/app:latest"),
        ("localhost/app", "localhost/app:latest"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("[::1]:5000/a/b__c/d--e:V_1", "[::1]:5000/a/b__c/d--e:V_1"),
        ("Images.Example/app", "images.example/app:latest"),
        (f"nginx:1.27@{DIGEST}", f"docker.io/library/nginx@{DIGEST}"),
    ],
)
def test_each_image_has_one_spelling(name, full):
    assert normalised(name) == full
    assert parse_image(name) == parse_image(full)


@pytest.mark.parametrize(
    "name",
    ["", "App", "app:", "app\n", "a b", "{{ image }}", "a.test/../b", "a.test/b?c", "u:p@a.test/b", "a@sha256:1"],
)
def test_an_invalid_name_stays_as_it_is(name):
    assert parse_image(name) is None
    assert normalised(name) == name


def test_docker_hub_has_its_own_api_host():
    assert api_root("docker.io").url == "https://registry-1.docker.io/v2/"


@pytest.mark.parametrize(
    ("host", "loopback"),
    [
        ("localhost:5000", True),
        ("127.8.0.1", True),
        ("[::1]:5000", True),
        ("localhost.example", False),
        ("127.0.0.1.example", False),
        ("192.0.2.1", False),
    ],
)
def test_loopback(host, loopback):
    assert is_loopback(api_root(host)) is loopback


@pytest.mark.parametrize(
    ("source", "target", "complaint"),
    [
        ("https://a.example/", "http://a.example/token", "plain HTTP"),
        ("http://localhost/", "http://a.example/token", "plain HTTP"),
        ("https://a.example/", "http://127.0.0.1/token", "on this machine"),
        ("https://a.example/", "https://localhost/token", "on this machine"),
        ("https://a.example/", "file:///token", "invalid"),
        ("https://a.example/", "https://a.example@b.example/", "invalid"),
        ("https://a.example/", "https://[/", "invalid"),
    ],
)
def test_where_a_registry_may_not_send_us(source, target, complaint):
    with pytest.raises(UnknownError, match=complaint):
        onward(parse_url(source), target)


@pytest.mark.parametrize(
    ("target", "same"),
    [("/b", True), ("https://A.example:443/", True), ("https://a.example:444/", False), ("//b.a.example/", False)],
)
def test_an_origin_is_scheme_host_and_port(target, same):
    source = api_root("a.example")
    assert (origin(onward(source, target)) == origin(source)) is same


def test_the_proxy_serves_neither_loopback_nor_exempt_hosts(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.example")
    monkeypatch.setenv("no_proxy", "inside.example")
    proxies = [proxy_for(api_root(host)) for host in ("a.example", "inside.example:5000", "localhost")]
    assert proxies == ["http://proxy.example", None, None]


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", "eu-west-1"),
        ("123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("123456789012.dkr-ecr.us-east-2.on.aws", "us-east-2"),
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com.example", None),
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com:8443", None),
        ("123456789012.dkr.ecr.eu-west-1-amazonaws.com", None),
        ("123456789012.dkr.ecr.s3.amazonaws.com", None),
        ("123456789012.dkr.ecr.s3-eu-west-1.amazonaws.com", None),
        ("a.123456789012.dkr.ecr.eu-west-1.amazonaws.com", None),
    ],
)
def test_only_ecr_itself_counts_as_ecr(host, region):
    assert ecr_region(host) == region


def test_a_header_may_hold_several_challenges():
    header = 'Negotiate, Basic realm="a, b", BEARER Realm="/t?a=b",service=hub, scope="repository:a:pull,push"'
    assert parse_challenges(header) == {
        "negotiate": {},
        "basic": {"realm": "a, b"},
        "bearer": {"realm": "/t?a=b", "service": "hub", "scope": "repository:a:pull,push"},
    }
