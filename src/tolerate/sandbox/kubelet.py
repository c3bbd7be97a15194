"""One simulated kubelet for every node: it starts and stops pods, but runs nothing.

Pods get no IP address. Services therefore have no endpoints, and the API server has nothing to dial for a
webhook or an aggregated API.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec

from tolerate.clients.kube import Api, ApiError
from tolerate.kube.errors import NoAnswerError
from tolerate.sandbox.resources import Object

_PODS = "/api/v1/pods"
_BOUND = {"fieldSelector": "spec.nodeName!="}
_CONDITIONS = ("PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")
_RETRY_SECONDS = 0.05


class Kubelet:
    hold: Callable[[Object], bool]
    """Pods that stay Pending for now."""
    hold_terminating: Callable[[Object], bool]
    """Deleted pods that stay Terminating for now."""
    delay: float
    """The seconds that a pod takes to start."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: dict[str, tuple[Object, float]] = {}
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._stop = threading.Event()
        self.reset()

    def reset(self) -> None:
        self.hold = self.hold_terminating = lambda pod: False
        self.delay = 0

    def owes(self, pod: Object) -> bool:
        """Whether the pod is still to be started or stopped, and not held back."""
        held = self.hold_terminating if _terminating(pod) else self.hold
        return _needs_kubelet(pod) and not held(pod)

    @contextmanager
    def running(self) -> Iterator[None]:
        # The watch ends by itself when the API server goes.
        threading.Thread(target=self._watch, daemon=True).start()
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        try:
            yield
        finally:
            self._stop.set()
            self._wake.set()
            worker.join()

    def _watch(self) -> None:
        while not self._stop.wait(_RETRY_SECONDS):
            with suppress(NoAnswerError):
                pods, version = self._api.list(_PODS, Object, _BOUND)
                for pod in pods:
                    self._note(pod)
                for event in self._api.watch(_PODS, version, _BOUND, seconds=3600):
                    if event.type != "BOOKMARK":
                        self._note(msgspec.json.decode(event.object), gone=event.type == "DELETED")

    def _note(self, pod: Object, gone: bool = False) -> None:
        uid = pod["metadata"]["uid"]
        with self._lock:
            _, since = self._waiting.pop(uid, (pod, time.monotonic()))
            if _needs_kubelet(pod) and not gone:
                self._waiting[uid] = pod, since
                self._wake.set()

    def _work(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            while not self._stop.is_set():
                # A hold or a delay ends without any event, so waiting pods are polled.
                self._wake.wait(_RETRY_SECONDS if self._waiting else None)
                self._wake.clear()
                with self._lock:
                    waiting = list(self._waiting.values())
                ripe = time.monotonic() - self.delay
                due = [pod for pod, since in waiting if self.owes(pod) and (since <= ripe or _terminating(pod))]
                list(pool.map(self._advance, due))

    def _advance(self, pod: Object) -> None:
        if self._stop.is_set():
            return
        try:
            if _terminating(pod):
                self._finish(pod)
            else:
                self._report(pod, _running_status(pod["spec"]))
        except NoAnswerError as error:
            # The watch brings a pod that has changed; anything else is tried again.
            if not (isinstance(error, ApiError) and error.code in (404, 409)):
                return
        with self._lock:
            uid = pod["metadata"]["uid"]
            if uid in self._waiting and self._waiting[uid][0] is pod:
                del self._waiting[uid]

    def _finish(self, pod: Object) -> None:
        if pod["metadata"].get("finalizers") and pod["status"]["phase"] in ("Pending", "Running"):
            # The Job controller may keep its finalizer until the pod has ended.
            self._report(pod, {"phase": "Failed"})
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._api.request("DELETE", _path(pod), options)

    def _report(self, pod: Object, status: Object) -> None:
        patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        query = {"fieldManager": "kubelet"}
        self._api.request("PATCH", f"{_path(pod)}/status", patch, query, "application/strategic-merge-patch+json")


def _path(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def _terminating(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _needs_kubelet(pod: Object) -> bool:
    if _terminating(pod):
        return bool(pod["metadata"].get("deletionGracePeriodSeconds"))
    return "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending"


def _running_status(spec: Object) -> Object:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    completed = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}}

    def status(container: Object, runs: bool) -> Object:
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": True,
            "started": runs,
            "restartCount": 0,
            "state": {"running": {"startedAt": now}} if runs else completed,
        }

    return {
        "phase": "Running",
        "startTime": now,
        "conditions": [{"type": name, "status": "True", "lastTransitionTime": now} for name in _CONDITIONS],
        "containerStatuses": [status(container, True) for container in spec["containers"]],
        "initContainerStatuses": [
            status(container, container.get("restartPolicy") == "Always")
            for container in spec.get("initContainers", ())
        ],
    }
