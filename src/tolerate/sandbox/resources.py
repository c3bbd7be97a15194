"""Objects of any kind as plain dicts: where the API serves them, and creating many at once."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from tolerate.clients.kube import Api, ApiError
from tolerate.kube.errors import TolerateError

Object = dict[str, Any]
MERGE_PATCH = "application/merge-patch+json"

# What pods depend on comes before them, and what could refuse a write comes last.
_STAGES = (
    {"Namespace", "CustomResourceDefinition"},
    {"Node", "PriorityClass", "RuntimeClass", "StorageClass", "PersistentVolume", "LimitRange"},
    {"PersistentVolumeClaim", "Service", "ServiceAccount"},
    # These have no choice of node, so they take their room first.
    {"DaemonSet"},
    None,
    {"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"},
)
_DISCOVERY_SECONDS = 10


class Resources:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._served: dict[tuple[str, str], Object] = {}

    def path(self, api_version: str, kind: str, namespace: str | None = None) -> str:
        """The collection's path. Without a namespace it spans them all."""
        resource = self._resource(api_version, kind)
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{_root(api_version)}{scope}/{resource['name']}"

    def discover(self, api_version: str) -> list[str]:
        """The kinds that are served in a group version just now."""
        try:
            listed = self._api.get(_root(api_version), Object)["resources"]
        except ApiError:
            return []
        served = {(api_version, item["kind"]): item for item in listed if "/" not in item["name"]}
        self._served |= served
        return [kind for _, kind in served]

    def create(self, objects: Iterable[Object]) -> list[Object]:
        """Create the objects and the namespaces that they name; return them as stored, in the same order."""
        given = list(objects)
        namespaces = {item["metadata"].get("namespace") for item in given} - {None}
        implied = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in namespaces]
        items = given + implied
        stored: dict[int, Object] = {}
        with ThreadPoolExecutor(8) as pool:
            for stage in range(len(_STAGES)):
                indexes = [index for index, item in enumerate(items) if _stage(item["kind"]) == stage]
                stored.update(zip(indexes, pool.map(self._create, [items[i] for i in indexes]), strict=True))
        return [stored[index] for index in range(len(given))]

    def _create(self, item: Object) -> Object:
        metadata = {**item["metadata"], "resourceVersion": None}
        path = self.path(item["apiVersion"], item["kind"], metadata.get("namespace") or "default")
        body, query = {**item, "metadata": metadata}, {"fieldManager": "sandbox"}
        try:
            reply = self._api.request("POST", path, body, query)
        except ApiError as error:
            if (item["kind"], error.code) != ("Namespace", 409):
                raise
            reply = self._api.request("PATCH", f"{path}/{metadata['name']}", item, query, MERGE_PATCH)
        return msgspec.json.decode(reply, type=Object)

    def _resource(self, api_version: str, kind: str) -> Object:
        # A custom kind is served a moment after its definition is stored.
        deadline = time.monotonic() + _DISCOVERY_SECONDS
        while (api_version, kind) not in self._served and kind not in self.discover(api_version):
            if time.monotonic() > deadline:
                raise TolerateError(f"The sandbox does not serve {kind} in {api_version}.")
            time.sleep(0.02)
        return self._served[api_version, kind]


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _stage(kind: str) -> int:
    return next((index for index, kinds in enumerate(_STAGES) if kinds and kind in kinds), _STAGES.index(None))
