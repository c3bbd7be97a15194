"""The sandbox as its users see it, and a sample cluster to put in it."""

from collections.abc import Iterable
from contextlib import ExitStack
from importlib.resources import files
from typing import Self

import yaml

from tolerate.clients.kube import ApiError
from tolerate.clients.proxy import Connection
from tolerate.platforms.locks import LOCKS, parse_taint
from tolerate.sandbox.binaries import DEFAULT_VERSION
from tolerate.sandbox.control_plane import ControlPlane
from tolerate.sandbox.kubelet import Kubelet
from tolerate.sandbox.resources import MERGE_PATCH, Object, Resources
from tolerate.sandbox.settling import settle


class Sandbox:
    """A cluster that exists for the length of a `with` block."""

    def __init__(
        self, version: str = DEFAULT_VERSION, *, admission_policies: bool = False, flow_control: bool = False
    ) -> None:
        self.plane = ControlPlane(version, admission_policies, flow_control)
        self.kubectl = self.plane.programs / "kubectl"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.plane.running())
            self.api = self.plane.api
            self.kubeconfig = self.plane.kubeconfig
            self.connection = Connection(kubeconfig=str(self.kubeconfig), kubectl=str(self.kubectl))
            self.resources = Resources(self.api)
            self.kubelet = Kubelet(self.api)
            stack.enter_context(self.kubelet.running())
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def create(self, objects: Iterable[Object]) -> list[Object]:
        return self.resources.create(objects)

    def taint(self, nodes: Iterable[str], taint: Object) -> None:
        """Add the taint, in place of any with the same key and effect."""
        for node in nodes:
            self._replace_taint(node, taint, [taint])

    def untaint(self, nodes: Iterable[str], taint: Object) -> None:
        for node in nodes:
            self._replace_taint(node, taint, [])

    def settle(self, seconds: float = 60) -> None:
        """Wait until nothing is left to do, apart from timers and what the kubelet is told to hold."""
        settle(self.plane, self.kubelet, seconds)

    def restart_api_server(self) -> None:
        """Kill it, and return once a new one is ready at the same address. Eviction timers start again."""
        self.plane.restart_api_server()

    def _replace_taint(self, name: str, old: Object, new: list[Object]) -> None:
        path = f"/api/v1/nodes/{name}"
        while True:
            node = self.api.get(path, Object)
            taints = node["spec"].get("taints", ())
            kept = [taint for taint in taints if (taint["key"], taint["effect"]) != (old["key"], old["effect"])]
            precondition = {"resourceVersion": node["metadata"]["resourceVersion"]}
            patch = {"metadata": precondition, "spec": {"taints": kept + new}}
            try:
                self.api.request("PATCH", path, patch, {"fieldManager": "sandbox"}, MERGE_PATCH)
                return
            except ApiError as error:
                if error.code != 409:
                    raise


LOCK = parse_taint("sunk")


def sample() -> list[Object]:
    """The manifests of a small cluster in the manner of SUNK on EKS, for `Sandbox.create`."""
    text = files("tolerate.sandbox").joinpath("sample.yaml").read_text()
    items: list[Object] = yaml.safe_load(text)["items"]
    return items


def compute_nodes() -> list[str]:
    """The nodes that SUNK would lock."""
    nodes = [item["metadata"] for item in sample() if item["kind"] == "Node"]
    return [node["name"] for node in nodes if LOCKS[LOCK].node_label in node["labels"]]
