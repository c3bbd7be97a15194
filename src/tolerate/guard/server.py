"""The metrics and health endpoints."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tolerate.guard import metrics
from tolerate.kube.errors import InputError

Address = tuple[str, int]
PORT = 9797
_LOOPBACK = "127.0.0.1"


@contextmanager
def serving(address: Address | None, probes: dict[str, Callable[[], bool]]) -> Iterator[str]:
    """Serve `/metrics` and each probe's path. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._reply(200, generate_latest(metrics.REGISTRY), CONTENT_TYPE_LATEST)
            elif path not in probes:
                self._reply(404, b"not found\n")
            elif probes[path]():
                self._reply(200, b"ok\n")
            else:
                self._reply(503, b"out of touch with the cluster\n")

        def _reply(self, status: int, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with _bind(address, Handler) as server:
        Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        host, port = server.socket.getsockname()[:2]
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
        finally:
            server.shutdown()


def _bind(address: Address | None, handler: type[BaseHTTPRequestHandler]) -> ThreadingTCPServer:
    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if address and ":" in address[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: Any) -> None:
            """A client that hangs up is no news."""

    if address is None:
        # A second guard on the same machine must still start.
        with suppress(OSError):
            return Server((_LOOPBACK, PORT), handler)
        address = _LOOPBACK, 0
    try:
        return Server(address, handler)
    except OSError as error:
        raise InputError(f"Cannot listen on {address[0]}:{address[1]}: {error.strerror}.") from error
