"""An admission webhook on loopback that really answers."""

import base64
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import objects as o
from tolerate.sandbox.control_plane import write_certificate


class _Review(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.asked += 1
        body = json.dumps(review | {"response": {"uid": request["uid"], **self.server.judge(request)}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def allow(request):
    return {"allowed": True}


def deny(request):
    return {"allowed": False, "status": {"message": "not on my watch"}}


def patching(operations):
    patch = base64.b64encode(json.dumps(operations).encode()).decode()
    return lambda request: {"allowed": True, "patchType": "JSONPatch", "patch": patch}


class Webhook(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Review)
        self._certificate = folder / "hook.crt"
        write_certificate(self._certificate, folder / "hook.key")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._certificate, folder / "hook.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.judge, self.asked = allow, 0

    def configuration(self, port=None, **fields):
        bundle = base64.b64encode(self._certificate.read_bytes()).decode()
        client = {"url": f"https://127.0.0.1:{port or self.server_port}/", "caBundle": bundle}
        return o.webhook("hook", client_config=client, **fields)
