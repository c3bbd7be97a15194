"""Putting a sandbox back as it was, straight in etcd.

No finalizer, grace period or webhook is in the way, and the API server and the controllers see ordinary deletions.
Each has a revision of its own. The API server ends a watch that falls behind, and its client resumes after the last
revision that it saw, so it would miss the rest of a transaction: the scheduler would keep pods that are gone.
"""

import base64
import json
import time

from tolerate.clients.kube import SocketPool

# The API server's own bookkeeping, which must not go back in time.
_LEFT_ALONE = (
    "/registry/leases/kube-system/apiserver-",
    "/registry/peerserverleases/",
    "/registry/ranges/",
    "/registry/servicecidrs/",
)
# Each late Event for a missing namespace would stall its sender, and a living one regrows its account.
_DELETED_LAST = ("/registry/namespaces/", "/registry/serviceaccounts/")
_OWNED = (("/registry/replicasets/", "/registry/jobs/", "/registry/controllerrevisions/"), "/registry/pods/")
_QUIET_SECONDS = 0.06


class Checkpoint:
    def __init__(self, etcd_socket):
        self._etcd = SocketPool(etcd_socket, timeout=30)
        self._saved = self._entries()

    def restore(self, seconds=30):
        deadline = time.monotonic() + seconds
        # A controller may act once more on what it last saw, so repeat until nothing comes back.
        while added := (now := self._entries(keys_only=True)).keys() - self._saved.keys():
            assert time.monotonic() < deadline, f"Something keeps creating {added}."
            doomed = [key for key in added if not key.startswith(_DELETED_LAST)] or added
            for key in sorted(doomed, key=_turn):
                self._call("deleterange", key=_encode(key))
            time.sleep(_QUIET_SECONDS)
        for key, entry in self._saved.items():
            if now.get(key, {}).get("mod_revision") != entry["mod_revision"]:
                reply = self._call("put", key=entry["key"], value=entry["value"])
                entry["mod_revision"] = reply["header"]["revision"]

    def _entries(self, **options):
        listed = self._call("range", key=_encode("/registry/"), range_end=_encode("/registry0"), **options)
        entries = {base64.b64decode(entry["key"]).decode(): entry for entry in listed["kvs"]}
        return {key: entry for key, entry in entries.items() if not key.startswith(_LEFT_ALONE)}

    def _call(self, method, **request):
        reply = self._etcd.request("POST", f"/v3/kv/{method}", body=json.dumps(request))
        assert reply.status == 200, reply.data
        return reply.json()


def _turn(key):
    """Owners go first, or they would replace what they own."""
    return next((turn for turn, prefix in enumerate(_OWNED, 1) if key.startswith(prefix)), 0)


def _encode(key):
    return base64.b64encode(key.encode()).decode()
