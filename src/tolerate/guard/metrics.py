"""What the guard counts, and the endpoints for metrics and health.

No label names a pod or a node, so the number of series stays flat.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from tolerate.kube.errors import InputError

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_PREFIX = "tolerate_guard"

REPAIRS = Counter("repairs", "Repairs, by result.", ["result"], _PREFIX, registry=REGISTRY)
REPAIR_SECONDS = Histogram("repair_seconds", "From seeing a workload to patching it.", (), _PREFIX, registry=REGISTRY)
UNPROTECTED = Gauge("unprotected_workloads", "Workloads that wait for a repair.", ["cause"], _PREFIX, registry=REGISTRY)
SURVEYS = Counter("surveys", "Plans of the whole cluster.", (), _PREFIX, registry=REGISTRY)
EVICTIONS = Counter("evictions", "Pods evicted, by the taint's key.", ["key"], _PREFIX, registry=REGISTRY)
TAINT_CHANGES = Counter("taint_changes", "Taints added and removed.", ["key", "change"], _PREFIX, registry=REGISTRY)
LISTS = Counter("lists", "Full listings: the first, and one for each lost watch.", ["kind"], _PREFIX, registry=REGISTRY)
EVENTS_LOST = Counter("events_lost", "Events that could not be written.", (), _PREFIX, registry=REGISTRY)
IN_TOUCH = Gauge("in_touch", "1 while every watch is up.", (), _PREFIX, registry=REGISTRY)

# So that the first failure shows as an increase.
for _result in ("patched", "failed"):
    REPAIRS.labels(_result)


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
                self._reply(200, generate_latest(REGISTRY), CONTENT_TYPE_LATEST)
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
