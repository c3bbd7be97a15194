"""The `kubectl proxy` child lives exactly as long as `tolerate` does. A real kubectl, and a stand-in API server."""

import fcntl
import json
import os
import pty
import signal
import ssl
import subprocess
import sys
import termios
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import psutil
import pytest

from tests.support.cluster import wait_until
from tolerate.clients.proxy import Connection, connect
from tolerate.kube.errors import NoAnswerError
from tolerate.sandbox import binaries
from tolerate.sandbox.control_plane import write_certificate

# Like a command in the middle of a change, it goes on after a signal. It makes a request for each SIGUSR1.
CLIENT = """
import signal
from tolerate.clients.proxy import Connection, connect
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
with connect(Connection(), writes=True) as api:
    while True:
        print(api.request("GET", "/whoami").decode(), flush=True)
        signal.sigwait([signal.SIGUSR1])
"""
PROMPTING_PLUGIN = """
import json
token = open("/dev/tty").readline().strip()
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}))
"""  # noqa: E501


class WhoAmI(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.headers["Authorization"].encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """Its entry for a kubeconfig. kubectl sends credentials only over TLS."""
    write_certificate(tmp_path / "crt", tmp_path / "key")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    with ThreadingHTTPServer(("127.0.0.1", 0), WhoAmI) as listener:
        listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        Thread(target=listener.serve_forever, args=(0.02,)).start()
        yield {"server": f"https://127.0.0.1:{listener.server_port}", "certificate-authority": str(tmp_path / "crt")}
        listener.shutdown()


class Client:
    """Only kubectl is on its PATH."""

    def __init__(self, folder, server, user, terminal):
        (folder / "bin").mkdir()
        (folder / "bin/kubectl").symlink_to(binaries.control_plane() / "kubectl")
        self.temporary = folder / "t"
        self.temporary.mkdir()
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": user}],
        }
        (folder / "config").write_text(json.dumps(config))
        self.keyboard, self._tty = pty.openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-c", CLIENT],
            env={"PATH": folder / "bin", "TMPDIR": self.temporary, "KUBECONFIG": folder / "config"},
            stdin=self._tty if terminal else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if terminal else None,
        )

    def answer(self):
        return self.process.stdout.readline().strip()

    def children(self):
        return psutil.Process(self.process.pid).children()

    def kill(self):
        self.process.kill()
        self.process.communicate()
        os.close(self.keyboard)
        os.close(self._tty)


@pytest.fixture
def client(server, tmp_path_factory):
    started = []

    def start(user=None, *, terminal):
        started.append(Client(tmp_path_factory.mktemp("c"), server, user or {"token": "fixed"}, terminal))
        return started[-1]

    yield start
    for each in started:
        each.kill()


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("terminal", [True, False], ids=["at a terminal", "in a script"])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_requests_go_on_after_a_signal_to_the_group_and_sigkill_leaves_nothing(client, number, terminal):
    running = client(terminal=terminal)
    assert running.answer() == "Bearer fixed"
    before = running.children()
    os.killpg(running.process.pid, number)
    running.process.send_signal(signal.SIGUSR1)
    assert running.answer() == "Bearer fixed"
    if terminal and number == signal.SIGTERM:
        wait_until(lambda: set(running.children()) - set(before))
    else:
        assert running.children() == before

    children = running.children()
    assert (len(children), len([*running.temporary.iterdir()])) == (2, 1)
    running.process.kill()
    wait_until(lambda: not any(map(alive, children)) and not [*running.temporary.iterdir()])


def test_a_login_plugin_can_prompt_at_the_terminal(client):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Always",
        "command": sys.executable,
        "args": ["-S", "-c", PROMPTING_PLUGIN],
    }
    running = client({"exec": plugin}, terminal=True)
    os.write(running.keyboard, b"typed\n")
    assert running.answer() == "Bearer typed"


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"\0not a program", "Cannot run kubectl: Exec format error"), (b"#!/bin/false\n", "code 1 and no message")],
)
def test_a_kubectl_that_cannot_start(tolerate, tmp_path, content, said):
    (tmp_path / "kubectl").write_bytes(content)
    (tmp_path / "kubectl").chmod(0o755)
    result = tolerate("check", "sunk", env={"PATH": tmp_path, "TMPDIR": tmp_path})
    assert (result.code, said in result.stderr, result.stderr.count("\n")) == (3, True, 1), result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["kubectl"]


def test_a_temporary_folder_whose_path_is_too_long_for_a_socket(tolerate, kubectl_on_path, tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    result = tolerate("check", "sunk", env={"TMPDIR": folder})
    assert (result.code, "Set TMPDIR" in result.stderr, result.stderr.count("\n")) == (3, True, 1), result.stderr
    assert [*folder.iterdir()] == []


def test_a_temporary_folder_that_takes_nothing(kubectl_on_path, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(NoAnswerError, match="Set TMPDIR"), connect(Connection()):
        pass
