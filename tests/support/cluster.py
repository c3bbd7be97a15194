"""A sandbox as tests use it. Objects are named as reports name them: `Kind/namespace/name` or `Node/name`."""

import json
import os
import time
from typing import NamedTuple

from tests.support.checkpoint import Checkpoint
from tests.support.command import Tolerate, run
from tests.support.objects import LOCK, flatten
from tolerate.sandbox.resources import MERGE_PATCH, Object


class Write(NamedTuple):
    verb: str
    resource: str
    namespace: str | None
    name: str | None
    code: int
    body: object
    dry_run: bool


def wait_until(condition, seconds=20):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still {value!r} after {seconds} seconds."
        time.sleep(0.03)
    return value


class Cluster:
    wait_until = staticmethod(wait_until)

    def __init__(self, box):
        self.box, self.api, self.kubelet = box, box.api, box.kubelet
        self.kubeconfig, self.connection = box.kubeconfig, box.connection
        self.settle = box.settle
        self.env = {"KUBECONFIG": str(box.kubeconfig), "PATH": f"{box.kubectl.parent}:{os.environ['PATH']}"}
        self.tolerate = Tolerate(self.env)
        self._api_versions = {}
        self.forget_writes()
        box.settle()
        self._empty = Checkpoint(box.plane.etcd_socket)

    def wipe(self):
        self._empty.restore()
        self.kubelet.reset()
        self.forget_writes()

    def create(self, *objects, settle=True):
        """Takes manifests and lists of them, and returns them as first stored."""
        created = self.box.create(flatten(objects))
        if settle:
            self.settle()
        return created

    def taint(self, *nodes, taint=LOCK, settle=True):
        """With no names, every node."""
        self.box.taint(nodes or self.names("Node"), taint)
        if settle:
            self.settle()

    def untaint(self, *nodes, taint=LOCK, settle=True):
        self.box.untaint(nodes or self.names("Node"), taint)
        if settle:
            self.settle()

    def restart_api_server(self):
        self.box.restart_api_server()

    def get(self, ref):
        return self.api.get(self.path(ref), Object)

    def list(self, kind, namespace=None, *, labels="", fields=""):
        """Complete with `apiVersion` and `kind`, so that they make a dump."""
        api_version = self._api_version(kind)
        path = self.box.resources.path(api_version, kind, namespace)
        items, _ = self.api.list(path, Object, {"labelSelector": labels, "fieldSelector": fields})
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def names(self, kind, namespace=None, **selectors):
        return [item["metadata"]["name"] for item in self.list(kind, namespace, **selectors)]

    def pods(self, ref=None):
        """The pods that a workload selects, or all."""
        if ref is None:
            return self.list("Pod")
        workload = self.get(ref)
        labels = ",".join(map("=".join, workload["spec"]["selector"]["matchLabels"].items()))
        return self.list("Pod", workload["metadata"]["namespace"], labels=labels)

    def wait_until_running(self, ref=None):
        """Fails with what the scheduler says of the pods that do not start."""
        try:
            wait_until(lambda: {pod["status"]["phase"] for pod in self.pods(ref)} == {"Running"})
        except AssertionError:
            raise AssertionError([pod["status"] for pod in self.pods(ref)]) from None

    def uids(self, ref=None):
        return {pod["metadata"]["uid"] for pod in self.pods(ref)}

    def tolerations(self, ref):
        """Those of a pod or of a workload's template; None where there is no list."""
        spec = self.get(ref)["spec"]
        for wrapper in ("jobTemplate", "template"):
            spec = spec[wrapper]["spec"] if wrapper in spec else spec
        return spec.get("tolerations")

    def patch(self, ref, patch, *, subresource="", manager="test"):
        """A dict is a merge patch; a list is a JSON Patch."""
        content_type = MERGE_PATCH if isinstance(patch, dict) else "application/json-patch+json"
        path = f"{self.path(ref)}/{subresource}".rstrip("/")
        return json.loads(self.api.request("PATCH", path, patch, {"fieldManager": manager}, content_type))

    def apply(self, item, *, manager="owner", force=False):
        """Server-side apply, as a workload's owner would. A conflict is an ApiError."""
        namespace = item["metadata"].get("namespace", "default")
        self.box.create([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}])
        collection = self.box.resources.path(item["apiVersion"], item["kind"], namespace)
        query = {"fieldManager": manager, "force": str(force).lower()}
        path = f"{collection}/{item['metadata']['name']}"
        return json.loads(self.api.request("PATCH", path, item, query, "application/apply-patch+yaml"))

    def delete(self, ref):
        self.api.request("DELETE", self.path(ref), {"propagationPolicy": "Background"})

    def path(self, ref):
        kind, *namespace, name = ref.split("/")
        return f"{self.box.resources.path(self._api_version(kind), kind, *namespace)}/{name}"

    def token(self, service_account):
        """A bearer token for `namespace/name`."""
        path = f"{self.path(f'ServiceAccount/{service_account}')}/token"
        return json.loads(self.api.request("POST", path, {"spec": {}}))["status"]["token"]

    def kubectl(self, *arguments, check=True, **options):
        result = run([self.box.kubectl, *arguments], env=os.environ | self.env, **options)
        assert result.code == 0 or not check, result.stderr
        return result

    def writes(self):
        """Every write that `tolerate` has sent, refused ones too, in the order in which they ended."""
        with self.box.plane.audit_log.open() as log:
            log.seek(self._audit_start)
            entries = [json.loads(line) for line in log if line.endswith("\n")]
        return [_write(entry) for entry in entries if not entry["userAgent"].startswith(("kubectl/", "Helm/"))]

    def forget_writes(self):
        self._audit_start = self.box.plane.audit_log.stat().st_size

    def _api_version(self, kind):
        if kind not in self._api_versions:
            groups = self.api.get("/apis", Object)["groups"]
            versions = [version["groupVersion"] for group in groups for version in group["versions"]]
            # Nothing in a sandbox answers for an API that a Service should serve.
            apis, _ = self.api.list("/apis/apiregistration.k8s.io/v1/apiservices", Object)
            unanswered = ["{group}/{version}".format_map(api["spec"]) for api in apis if api["spec"].get("service")]
            for version in ["v1", *(version for version in versions if version not in unanswered)]:
                for served in self.box.resources.discover(version):
                    self._api_versions.setdefault(served, version)
        return self._api_versions[kind]


def _write(entry):
    target = entry.get("objectRef", {})
    return Write(
        verb=entry["verb"],
        resource="/".join(target[part] for part in ("resource", "subresource") if part in target),
        namespace=target.get("namespace"),
        name=target.get("name"),
        code=entry["responseStatus"]["code"],
        body=entry.get("requestObject"),
        dry_run="dryRun=" in entry["requestURI"],
    )
