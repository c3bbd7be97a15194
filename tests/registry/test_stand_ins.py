"""Tokens, redirects, stalls, nonsense, TLS and ECR, against stand-ins on loopback."""

import ipaddress
import json
import ssl
import sys
import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.registry import LOGIN, PASSWORD, digest, platform_fields
from tolerate.clients.registry import inspect_images
from tolerate.clients.registry.inspection import AT_ONCE
from tolerate.clients.registry.keychain import Keychain
from tolerate.clients.registry.transport import LARGEST_REPLY
from tolerate.results.images import Platforms

ARM = "linux/arm64"
BASIC = f"Basic {LOGIN}"
CONFIG = json.dumps(platform_fields(ARM)).encode()
SINGLE = json.dumps({"config": {"digest": digest(CONFIG)}}).encode()
ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"


def index(*platforms):
    return {"manifests": [{"digest": digest(SINGLE), "platform": platform_fields(each)} for each in platforms]}


def image(request):
    return 200, {}, CONFIG if "/blobs/" in request.path else SINGLE


def behind(challenge, authorization, answer=image):
    def guarded(request):
        if request.authorization == authorization:
            return answer(request)
        return 401, {"WWW-Authenticate": challenge}, {}

    return guarded


def behind_token(realm):
    return behind(f'Bearer realm="{realm.url}/token?v=2",service="hub"', "Bearer granted")


def grant(request):
    return 200, {}, {"token": "granted"}


def redirect_to(server):
    return lambda request: (307, {"Location": server.url + request.path}, b"")


def look_up(server, timeout=30):
    (found,) = inspect_images([f"{server.host}/team/app"], timeout).values()
    return found


def authorizations(server):
    return [request.authorization for request in server.requests]


@pytest.mark.parametrize("field", ["token", "access_token"])
def test_an_anonymous_token_serves_the_whole_look_up(stand_in, docker_home, field):
    realm = stand_in(lambda _: (200, {}, {field: "granted"}))
    # The realm is also a registry that the user is logged in to, which another registry must not exploit.
    docker_home.log_in(realm.host)
    assert look_up(stand_in(behind_token(realm))).known == {ARM}
    assert authorizations(realm) == [None]
    query = dict(parse_qsl(urlsplit(realm.requests[0].path).query))
    assert query == {"v": "2", "service": "hub", "scope": "repository:team/app:pull"}


@pytest.mark.parametrize(("accepted", "tried"), [(BASIC, [BASIC]), (None, [BASIC, None])])
def test_the_login_is_tried_before_anonymous_access(stand_in, docker_home, accepted, tried):
    realm = stand_in(behind("Basic", accepted, grant))
    server = stand_in(behind_token(realm))
    docker_home.log_in(server.host)
    assert look_up(server).known == {ARM}
    assert authorizations(realm) == tried


def test_an_identity_token_is_exchanged(stand_in, docker_home):
    realm = stand_in(grant)
    server = stand_in(behind_token(realm))
    docker_home.configure(auths={server.host: {"identitytoken": "a&b"}})
    assert look_up(server).known == {ARM}
    form = dict(parse_qsl(realm.requests[0].body))
    assert (form["grant_type"], form["refresh_token"]) == ("refresh_token", "a&b")


def test_a_stuck_helper_does_not_hide_a_public_image(stand_in, docker_home):
    docker_home.add_helper("stuck", "exec sleep 60")
    docker_home.configure(credsStore="stuck")
    assert look_up(stand_in(behind_token(stand_in(grant))), timeout=6).known == {ARM}


@pytest.mark.parametrize("reply", [b"<html>", {}, {"token": "a\r\nX-Extra: b"}])
def test_a_bad_token_is_not_sent(stand_in, reply):
    server = stand_in(behind_token(stand_in(lambda _: (200, {}, reply))))
    assert look_up(server) == Platforms(None, "its registry's token service sent no valid token")
    assert authorizations(server) == [None]


def test_a_redirect_carries_no_credential(stand_in, docker_home):
    storage = stand_in(image)
    server = stand_in(behind("Basic", BASIC, redirect_to(storage)))
    docker_home.log_in(server.host)
    assert look_up(server).known == {ARM}
    assert authorizations(storage) == [None, None]


def test_a_redirect_cannot_ask_for_the_login(stand_in, docker_home):
    realm = stand_in(grant)
    mirror, greedy = stand_in(behind_token(realm)), stand_in(behind("Basic", BASIC))
    for target, known in ((mirror, {ARM}), (greedy, None)):
        server = stand_in(behind("Basic", BASIC, redirect_to(target)))
        docker_home.log_in(server.host)
        assert look_up(server).known == known
    assert authorizations(realm) == authorizations(greedy) == [None]


def test_a_realm_cannot_pass_the_login_on(stand_in, docker_home):
    elsewhere = stand_in(grant)
    server = stand_in(behind_token(stand_in(redirect_to(elsewhere))))
    docker_home.log_in(server.host)
    assert look_up(server).known == {ARM}
    assert authorizations(elsewhere) == [None]


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        ((429, {}, {}), "is rate-limiting requests"),
        ((403, {}, {}), "refused access: you are not logged in"),
        ((401, {"WWW-Authenticate": "Bearer"}, {}), "refused access: you are not logged in"),
        ((500, {}, {"errors": [{"message": PASSWORD}]}), "answered HTTP 500"),
        ((302, {"Location": "/again"}, b""), "redirects too often"),
        ((302, {"Location": "ftp://127.0.0.1/"}, b""), "points to an invalid address"),
        ((200, {}, b"<html>"), "not an image manifest"),
        ((200, {}, b'{"a":' + b"[" * 100_000), "not an image manifest"),
        ((200, {}, {"schemaVersion": 1, "architecture": "amd64"}), "not an image manifest"),
        ((200, {}, {"config": {"digest": "../../other"}}), "not an image manifest"),
        ((200, {}, index("linux/\x1b[2J")), "not an image manifest"),
        ((200, {}, index()), "states no platform"),
        ((200, {}, SINGLE), "does not match its digest"),
        ((200, {}, b" " * (LARGEST_REPLY + 1)), "more than 4 MiB"),
        (lambda socket: socket.write(b"not HTTP\r\n"), "failed"),
    ],
)
def test_refusals_and_nonsense_are_unknown(stand_in, docker_home, reply, ending):
    found = look_up(stand_in(lambda _: reply))
    assert found.known is None
    assert found.reason.endswith(ending)
    assert not docker_home.cache.exists()


def test_an_index_entry_without_a_platform_is_read(stand_in):
    mixed = {"manifests": [*index("linux/amd64")["manifests"], {"digest": digest(SINGLE)}]}
    server = stand_in(lambda request: (200, {}, mixed) if request.path.endswith("latest") else image(request))
    assert look_up(server).known == {"linux/amd64", ARM}


def test_each_image_is_read_once_and_all_at_the_same_time(stand_in):
    together = threading.Barrier(3, timeout=20)

    def answer(_):
        together.wait()
        return 200, {}, index(ARM)

    server = stand_in(answer)
    names = [f"{server.host}/{name}" for name in ("a", "a:latest", "b", "b", "c")]
    assert inspect_images(iter(names), 30) == dict.fromkeys(names, Platforms(frozenset([ARM])))
    assert len(server.requests) == 3


@pytest.fixture
def finished():
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("opening", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_reply_that_trickles_in_runs_out_of_time(stand_in, finished, opening):
    def trickle(socket):
        socket.write(opening)
        while not finished.wait(0.05):
            socket.write(b" ")

    server = stand_in(lambda _: trickle)
    assert look_up(server, timeout=0.5) == Platforms(None, f"{server.host} did not answer within 0.5 s")


def test_a_silent_registry_is_given_up_and_hides_no_other(stand_in, finished):
    silent, sound = stand_in(lambda _: lambda _: finished.wait()), stand_in(image)
    found = inspect_images([f"{sound.host}/app", *(f"{silent.host}/app:{tag}" for tag in range(200))], 2)
    assert found.pop(f"{sound.host}/app").known == {ARM}
    assert set(found.values()) == {Platforms(None, f"{silent.host} did not answer within 2 s")}
    assert len(silent.requests) < 2 * AT_ONCE


def self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=registry")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


def test_certificates_are_verified(stand_in, tmp_path, monkeypatch):
    server = stand_in(image, tls=self_signed(tmp_path / "registry.pem"))
    assert "is not trusted" in look_up(server).reason
    assert not server.requests
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "registry.pem"))
    assert look_up(server).known == {ARM}


@pytest.fixture
def aws(stand_in, monkeypatch):
    server = stand_in(lambda _: (200, {}, {"authorizationData": [{"authorizationToken": LOGIN}]}))
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    return server


def test_ecr_is_asked_once_in_its_region_after_dockers_login(aws, docker_home):
    docker_home.configure(auths={ECR: {"username": "AWS", "password": "expired"}})
    keychain = Keychain(ECR, 30)
    assert next(iter(keychain)).secret == "AWS:expired"
    assert not aws.requests
    assert list(keychain)[1].basic == list(keychain)[1].basic == BASIC
    (request,) = aws.requests
    assert "/eu-west-1/ecr/" in request.authorization
    assert PASSWORD not in repr(list(keychain))


def test_a_look_alike_gets_no_ecr_login(aws):
    assert list(Keychain(f"{ECR}.example", 30)) == []
    assert not aws.requests


@pytest.mark.parametrize(
    ("reply", "shortfall"),
    [
        ((400, {}, {"__type": "AccessDeniedException"}), "AWS refused ecr:GetAuthorizationToken in eu-west-1"),
        ((200, {}, {}), "AWS gave no ECR login in eu-west-1 (KeyError)"),
    ],
)
def test_why_there_is_no_ecr_login(aws, reply, shortfall):
    aws.answer = lambda _: reply
    keychain = Keychain(ECR, 30)
    assert (list(keychain), keychain.shortfall) == ([], shortfall)


def test_ecr_without_boto3_names_the_extra(docker_home, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    keychain = Keychain(ECR, 30)
    assert list(keychain) == []
    assert "kubectl-tolerate[eks]" in keychain.shortfall


def test_docker_hubs_login_is_found_under_its_old_address(docker_home):
    docker_home.log_in("https://index.docker.io/v1/")
    assert [login.basic for login in Keychain("docker.io", 30)] == [BASIC]
