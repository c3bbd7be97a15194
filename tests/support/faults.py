"""A loopback proxy in front of the sandbox's API server, which spoils the requests that a test picks.

A fault is a function of one `Exchange`. It may answer, pass the request on, do both, or do neither, which cuts
the connection.
"""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

import urllib3


class Exchange(BaseHTTPRequestHandler):
    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        self.resource, self.query = url.path, dict(parse_qsl(url.query))
        with suppress(ConnectionError):
            self.server.fault_for(self)(self)

    do_GET = do_PATCH = do_POST = do_PUT = do_DELETE = serve

    @property
    def writes(self):
        return self.command != "GET" and "dryRun" not in self.query

    def forward(self):
        headers = {"Content-Type": self.headers["Content-Type"] or "", **self.server.upstream.headers}
        url = f"{self.resource}?{urlencode(self.query)}"
        return self.server.upstream.urlopen(self.command, url, self.body, headers, retries=False)

    def answer(self, code, data, headers=None):
        self.send_response(code)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(data)} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def passing(exchange):
    reply = exchange.forward()
    exchange.answer(reply.status, reply.data)


def status(code, message="injected", headers=None):
    body = json.dumps({"kind": "Status", "status": "Failure", "code": code, "message": message}).encode()
    return lambda exchange: exchange.answer(code, body, headers)


def page(code):
    """What a load balancer or a login portal sends."""
    return lambda exchange: exchange.answer(code, b"<html>Not Kubernetes</html>", {"Content-Type": "text/html"})


def cut(exchange):
    exchange.connection.shutdown(socket.SHUT_RDWR)


def cut_halfway(exchange):
    reply = exchange.forward()
    exchange.answer(reply.status, reply.data[: len(reply.data) // 2], {"Content-Length": len(reply.data)})


def stall(exchange):
    """Say nothing until the client hangs up."""
    exchange.rfile.read(1)


def after_landing(fault):
    def land(exchange):
        exchange.forward()
        fault(exchange)

    return land


class FaultProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, cluster, folder):
        super().__init__(("127.0.0.1", 0), Exchange)
        config = json.loads(cluster.kubeconfig.read_text())
        real = config["clusters"][0]["cluster"]
        self.upstream = urllib3.connection_from_url(
            real["server"],
            ca_certs=real["certificate-authority"],
            headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
            maxsize=32,
        )
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        config["users"][0]["user"] = {}
        (folder / "kubeconfig").write_text(json.dumps(config))
        self._cluster, self._scratch = cluster, folder / "t"
        self._scratch.mkdir()
        self._env = {"KUBECONFIG": folder / "kubeconfig", "TMPDIR": self._scratch}
        self._lock = threading.Lock()
        self.heal()

    def inject(self, fault, where=lambda exchange: True, *, turns=None):
        """Spoil the requests that `where` picks: all, or those whose turn among them, from 0, is in `turns`."""
        self._rule, self.injected = (fault, where, turns, count()), 0

    def heal(self):
        self.inject(passing, lambda exchange: False)

    def fault_for(self, exchange):
        with self._lock:
            fault, where, turns, turn = self._rule
            if where(exchange) and (turns is None or next(turn) in turns):
                self.injected += 1
                return fault
        return passing

    def tolerate(self, *arguments):
        result = self._cluster.tolerate(*arguments, env=self._env)
        assert "Traceback" not in result.stderr, result.stderr
        self.assert_nothing_left()
        return result

    def start(self, *arguments, env=None, **options):
        """In a process group of its own, as a shell starts it."""
        return self._cluster.tolerate.start(*arguments, env=self._env | (env or {}), start_new_session=True, **options)

    def assert_nothing_left(self):
        """Each child of `tolerate` has its temporary folder among its arguments."""

        def clean():
            commands = subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True, check=True).stdout
            return str(self._scratch) not in commands and not any(self._scratch.iterdir())

        self._cluster.wait_until(clean, 10)


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
