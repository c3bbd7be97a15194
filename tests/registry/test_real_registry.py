import json
import os
import time

import pytest

from tests.support.registry import LOGIN, PASSWORD, USER
from tolerate.clients.registry import inspect_images
from tolerate.clients.registry.inspection import TAG_SECONDS
from tolerate.results.images import Platforms

AMD, ARM = "linux/amd64", "linux/arm64"
HELPER_REPLY = json.dumps({"Username": USER, "Secret": PASSWORD})


def look_up(image):
    return inspect_images([image], 30)[image]


def age(docker_home, seconds):
    for entry in docker_home.cache.iterdir():
        os.utime(entry, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("style", ["oci", "docker"])
def test_indexes_and_single_manifests(registry, style):
    expected = {
        registry.push(f"{style}/single", AMD, style=style): {AMD},
        registry.push(f"{style}/listed:1", AMD, index=True, style=style): {AMD},
        registry.push(f"{style}/multi:1", AMD, "linux/arm64/v8", "unknown/unknown", style=style): {AMD, ARM},
        registry.push(f"{style}/pinned", "linux/aarch64", style=style, pinned=True): {ARM},
        registry.push(f"{style}/windows", "windows/amd64", style=style): {"windows/amd64"},
    }
    assert {name: found.known for name, found in inspect_images(expected, 30).items()} == expected


def test_what_cannot_be_read_is_unknown(registry, closed_port):
    registry.push("present:1", AMD)
    expected = {
        f"{registry.host}/absent": f"{registry.host} has no such image",
        f"{registry.host}/present:2": f"{registry.host} has no such image",
        registry.push("attestation", "unknown/unknown", index=True): "its manifest states no platform",
        f"127.0.0.1:{closed_port}/app": f"127.0.0.1:{closed_port} cannot be reached",
        "127.0.0.1:99999/app": "127.0.0.1:99999 is not a valid registry address",
        f"{registry.host}/Not Valid": "it is not a valid image name",
    }
    assert inspect_images(expected, 30) == {name: Platforms(None, reason) for name, reason in expected.items()}


def test_a_refusal_is_not_remembered_and_neither_is_the_login(private_registry, docker_home):
    image = private_registry.push("private", AMD)
    assert look_up(image) == Platforms(None, f"{private_registry.host} refused access: you are not logged in")
    docker_home.log_in(private_registry.host)
    assert look_up(image).known == {AMD}
    assert [entry.read_text() for entry in docker_home.cache.iterdir()] == ['["linux/amd64"]']


@pytest.mark.parametrize(
    "config",
    [
        lambda host: {"auths": {f"https://{host}/v2/": {"auth": LOGIN}}},
        lambda host: {"auths": {host: {"username": USER, "password": PASSWORD}}},
        lambda host: {"auths": {host: {}}, "credsStore": "good"},
        lambda host: {"credHelpers": {host: "good"}, "credsStore": "empty"},
        lambda host: {"auths": {host: {"auth": LOGIN}}, "credsStore": "empty"},
    ],
)
def test_each_place_where_docker_keeps_a_login(private_registry, docker_home, config):
    docker_home.add_helper("good", f"[ \"$1 $(cat)\" = 'get {private_registry.host}' ] && echo '{HELPER_REPLY}'")
    docker_home.add_helper("empty", "echo credentials not found in native keychain; exit 1")
    docker_home.configure(**config(private_registry.host))
    assert look_up(private_registry.push("private", AMD)).known == {AMD}


@pytest.mark.parametrize(
    ("config", "ending"),
    [
        (lambda host: {"auths": {host: {"username": USER, "password": "stale"}}}, "was not accepted for it"),
        (lambda host: {"auths": {"127.0.0.1": {"auth": LOGIN}, f"{host}0": {"auth": LOGIN}}}, "not logged in"),
        (lambda host: {"auths": {host: {"auth": PASSWORD}}}, "config.json cannot be read"),
        (lambda host: {"auths": PASSWORD}, "config.json cannot be read"),
        (lambda host: {"credsStore": "absent"}, "docker-credential-absent is not on PATH"),
        (lambda host: {"credsStore": "chatty"}, "docker-credential-chatty failed"),
    ],
)
def test_a_refusal_says_what_to_mend(private_registry, docker_home, config, ending, capfd):
    docker_home.add_helper("chatty", f"echo {PASSWORD}; echo {PASSWORD} >&2")
    docker_home.configure(**config(private_registry.host))
    found = look_up(private_registry.push("private", AMD))
    assert found.known is None
    assert found.reason.endswith(ending)
    assert PASSWORD not in found.reason + "".join(capfd.readouterr())


def test_a_helper_runs_once_and_only_for_a_registry_that_asks(registry, private_registry, docker_home):
    asked = docker_home.folder / "asked"
    docker_home.add_helper("counting", f"cat >> {asked}; echo '{HELPER_REPLY}'")
    docker_home.configure(credsStore="counting")
    images = [each.push(f"app:{tag}", AMD) for each in (registry, private_registry) for tag in range(3)]
    assert [found.known for found in inspect_images(images, 30).values()] == [{AMD}] * 6
    assert asked.read_text() == private_registry.host


def test_a_tag_is_remembered_briefly(registry, docker_home):
    image = registry.push("moving", AMD)
    look_up(image)
    registry.push("moving", AMD, ARM)
    assert look_up(image).known == {AMD}
    age(docker_home, TAG_SECONDS + 1)
    assert look_up(image).known == {AMD, ARM}


def test_a_digest_is_remembered_for_ever(private_registry, docker_home):
    image = private_registry.push("fixed", ARM, pinned=True)
    docker_home.log_in(private_registry.host)
    look_up(image)
    docker_home.configure()
    age(docker_home, 10**8)
    assert look_up(image).known == {ARM}


@pytest.mark.parametrize("damage", ["", "[]", '["linux/', "{}"])
def test_a_damaged_entry_is_read_again(registry, docker_home, damage):
    image = registry.push("damaged", AMD)
    look_up(image)
    (entry,) = docker_home.cache.iterdir()
    entry.write_text(damage)
    assert look_up(image).known == {AMD}


def test_the_cache_need_not_be_writable(registry, docker_home):
    docker_home.cache.write_text("a file, where the folder would go")
    assert look_up(registry.push("uncached", AMD)).known == {AMD}
