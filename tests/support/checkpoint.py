"""Putting a sandbox back as it was, straight in etcd.

One transaction removes everything at once, with no finalizer, grace period or webhook in the way. The API
server and the controllers see ordinary deletions.
"""

import base64
import json
import time

from tolerate.clients.kube import SocketPool

# The API server's own bookkeeping, which must not go back in time.
_LEFT_ALONE = (
    b"/registry/leases/kube-system/apiserver-",
    b"/registry/ranges/",
    b"/registry/peerserverleases/",
)
_EVERY_OBJECT = {
    "key": base64.b64encode(b"/registry/").decode(),
    "range_end": base64.b64encode(b"/registry0").decode(),
}
_QUIET_SECONDS = 0.06


class Checkpoint:
    def __init__(self, etcd_socket):
        self._etcd = SocketPool(etcd_socket, timeout=30)
        self._saved = {entry["key"]: entry for entry in self._entries()}

    def restore(self, seconds=30):
        """Repeats until it holds, since a controller may act once more on what it last saw."""
        deadline = time.monotonic() + seconds
        while operations := self._differences():
            assert time.monotonic() < deadline, "Something keeps writing to the sandbox."
            revision = self._call("txn", success=operations)["header"]["revision"]
            for put in (operation["request_put"] for operation in operations if "request_put" in operation):
                self._saved[put["key"]]["mod_revision"] = revision
            time.sleep(_QUIET_SECONDS)

    def _differences(self):
        now = {entry["key"]: entry["mod_revision"] for entry in self._entries(keys_only=True)}
        return [{"request_delete_range": {"key": key}} for key in now.keys() - self._saved.keys()] + [
            {"request_put": {"key": key, "value": entry["value"]}}
            for key, entry in self._saved.items()
            if now.get(key) != entry["mod_revision"]
        ]

    def _entries(self, **options):
        entries = self._call("range", **_EVERY_OBJECT, **options)["kvs"]
        return [entry for entry in entries if not base64.b64decode(entry["key"]).startswith(_LEFT_ALONE)]

    def _call(self, method, **request):
        reply = self._etcd.request("POST", f"/v3/kv/{method}", body=json.dumps(request))
        assert reply.status == 200, reply.data
        return reply.json()
