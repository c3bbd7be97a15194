"""A real image registry on loopback, and small stand-ins for what it cannot do.

Import the fixtures into a conftest.py, as tests/registry does.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
import urllib3

USER, PASSWORD = "reader", "open-sesame"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
# bcrypt of PASSWORD, at the lowest cost.
_HTPASSWD = f"{USER}:$2b$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G\n"
_MEDIA_TYPES = {
    "oci": ("oci.image.index.v1", "oci.image.manifest.v1", "oci.image.config.v1"),
    "docker": ("docker.distribution.manifest.list.v2", "docker.distribution.manifest.v2", "docker.container.image.v1"),
}


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def platform_fields(platform):
    return dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))


class Registry:
    def __init__(self, host):
        self.host = host

    def push(self, name, *platforms, index=False, style="oci", pinned=False):
        """Push `name` ("team/app:1") and return its full name. Several platforms, or `index`, make an index."""
        repository, _, tag = name.partition(":")
        index_type, manifest_type, config_type = (f"application/vnd.{each}+json" for each in _MEDIA_TYPES[style])
        entries = []
        for platform in platforms:
            config = self._put_blob(repository, config_type, platform_fields(platform))
            manifest = {"schemaVersion": 2, "mediaType": manifest_type, "config": config, "layers": []}
            entries.append({**self._put_manifest(repository, manifest), "platform": platform_fields(platform)})
        if index or len(platforms) > 1:
            manifest = {"schemaVersion": 2, "mediaType": index_type, "manifests": entries}
        top = self._put_manifest(repository, manifest, tag or "latest")
        return f"{self.host}/{repository}@{top['digest']}" if pinned else f"{self.host}/{name}"

    def _put_blob(self, repository, media_type, document):
        content = json.dumps(document).encode()
        upload = self._send("POST", f"http://{self.host}/v2/{repository}/blobs/uploads/").headers["Location"]
        self._send("PUT", f"{upload}&digest={digest(content)}", content)
        return {"mediaType": media_type, "digest": digest(content), "size": len(content)}

    def _put_manifest(self, repository, manifest, tag=None):
        content = json.dumps(manifest).encode()
        url = f"http://{self.host}/v2/{repository}/manifests/{tag or digest(content)}"
        self._send("PUT", url, content, manifest["mediaType"])
        return {"mediaType": manifest["mediaType"], "digest": digest(content), "size": len(content)}

    def _send(self, method, url, body=None, media_type="application/octet-stream"):
        headers = {"Authorization": f"Basic {LOGIN}", "Content-Type": media_type}
        reply = urllib3.request(method, url, body=body, headers=headers, timeout=30)
        assert reply.status in (201, 202), reply.data
        return reply


@contextmanager
def _running_registry(folder, **settings):
    program = shutil.which("docker-registry")
    if not program:
        pytest.fail("These tests need a registry. Install it with: apt-get install docker-registry", pytrace=False)
    storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
    config, log = folder / "config.yml", folder / "log"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}, **settings}))
    with log.open("w") as output:
        # From version 3 on, it would send traces to a collector.
        environment = {"OTEL_TRACES_EXPORTER": "none"}
        process = subprocess.Popen([program, "serve", config], stdout=output, stderr=output, env=environment)
    try:
        deadline = time.monotonic() + 60
        while not (listening := re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        yield Registry(listening[1])
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def _open_registry(tmp_path_factory):
    with _running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(scope="session")
def _locked_registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    (folder / "htpasswd").write_text(_HTPASSWD)
    with _running_registry(folder, auth={"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}) as running:
        yield running


class DockerHome:
    """The test's own Docker configuration and image cache."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache" / "tolerate" / "images"

    def configure(self, **config):
        (self.folder / "config.json").write_text(json.dumps(config))

    def log_in(self, host):
        self.configure(auths={host: {"auth": LOGIN}})

    def add_helper(self, name, script):
        helper = self.folder / f"docker-credential-{name}"
        helper.write_text(f"#!/bin/sh\n{script}\n")
        helper.chmod(0o755)


@pytest.fixture
def docker_home(tmp_path_factory, monkeypatch):
    """Hides the user's logins and cached images, but not the programs that `binaries` has fetched."""
    home = DockerHome(tmp_path_factory.mktemp("docker"))
    home.cache.parent.mkdir(parents=True)
    for fetched in Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").glob("tolerate/*/.complete"):
        (home.cache.parent / fetched.parent.name).symlink_to(fetched.parent.resolve())
    monkeypatch.setenv("DOCKER_CONFIG", str(home.folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home.folder / "cache"))
    monkeypatch.setenv("PATH", str(home.folder), prepend=os.pathsep)
    return home


@pytest.fixture
def registry(_open_registry, docker_home):
    """A real registry that anyone may read. It keeps its images from one test to the next."""
    return _open_registry


@pytest.fixture
def private_registry(_locked_registry, docker_home):
    """A real registry that needs `docker_home.log_in(private_registry.host)`."""
    return _locked_registry


class Request(NamedTuple):
    path: str
    authorization: str | None
    body: str


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = Request(self.path, self.headers["Authorization"], body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if callable(answer):
            answer(self.wfile)
            return
        status, headers, content = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """`answer(request)` gives (status, headers, bytes or JSON), or a function that writes to the socket."""

    request_queue_size = 64

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def handle_error(self, *_):
        """Clients hang up on it by design."""


@pytest.fixture
def stand_in(docker_home):
    with ExitStack() as stack:

        def start(answer, tls=None):
            server = stack.enter_context(StandIn(answer, tls))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start
