"""Waiting until the controllers, the scheduler and the kubelet have nothing left to do."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from tolerate.clients.kube import Api
from tolerate.kube.errors import TolerateError
from tolerate.sandbox.control_plane import ControlPlane
from tolerate.sandbox.kubelet import Kubelet
from tolerate.sandbox.resources import Object

_QUIET_SECONDS = 0.15
_PATIENT_SECONDS = 2.5


class Chore(NamedTuple):
    subject: Object
    state: str
    certain: bool = True
    """False where the state may be final, as when a webhook refuses a controller's pods."""

    def __str__(self) -> str:
        return f"{self.subject['metadata']['namespace']}/{self.subject['metadata']['name']} {self.state}"


def settle(plane: ControlPlane, kubelet: Kubelet, seconds: float) -> None:
    """Return once nothing has been written for a moment, and no object shows that a write is to come."""
    deadline = time.monotonic() + seconds
    revision, since = "", 0.0
    chores: list[Chore] | None = None
    while (now := time.monotonic()) < deadline:
        plane.processes.check()
        if (latest := _revision(plane.api)) != revision:
            revision, since, chores = latest, time.monotonic(), None
        elif chores is not None and now - since > (_PATIENT_SECONDS if chores else _QUIET_SECONDS):
            if not any(chore.certain for chore in chores):
                return
            chores = None
        elif chores is None and now - since > _QUIET_SECONDS / 2:
            chores = [*_pod_chores(plane, kubelet), *_controller_chores(plane.api)]
        time.sleep(0.025)
    left = [*_pod_chores(plane, kubelet), *_controller_chores(plane.api)]
    reason = "; ".join(map(str, left[:5])) or "objects keep changing"
    raise TolerateError(f"The sandbox did not settle within {seconds:g} seconds: {reason}.")


def _revision(api: Api) -> str:
    """Any list carries etcd's revision, which every write to any kind advances."""
    return str(api.get("/api/v1/podtemplates", Object, {"limit": 1})["metadata"]["resourceVersion"])


def _pod_chores(plane: ControlPlane, kubelet: Kubelet) -> Iterator[Chore]:
    nodes, _ = plane.api.list("/api/v1/nodes", Object)
    taints = {node["metadata"]["name"]: node["spec"].get("taints", ()) for node in nodes}
    for pod in plane.api.list("/api/v1/pods", Object)[0]:
        spec = pod["spec"]
        if kubelet.owes(pod):
            yield Chore(pod, "waits for the kubelet")
        elif "deletionTimestamp" in pod["metadata"]:
            continue
        elif "nodeName" in spec:
            if any(_surely_evicts(taint, spec) for taint in taints.get(spec["nodeName"], ())):
                yield Chore(pod, "waits to be evicted")
        elif spec["schedulerName"] == "default-scheduler" and pod["status"]["phase"] == "Pending":
            conditions = pod["status"].get("conditions")
            # A pod that was tried before the scheduler knew of any node sits out a back-off.
            too_early = nodes and conditions and conditions[0].get("message", "").startswith("no nodes available")
            if not conditions or too_early or "nominatedNodeName" in pod["status"]:
                yield Chore(pod, "waits for the scheduler")
            elif plane.minor < 33:
                # Until then, even an idle scheduler sits out a pod's back-off.
                yield Chore(pod, "may be scheduled yet", certain=False)


def _surely_evicts(taint: Object, spec: Object) -> bool:
    """Only the plain case: tests compare our rules with the cluster, so the sandbox must not share them."""
    keys = {t.get("key") for t in spec.get("tolerations", ()) if t.get("effect", "NoExecute") == "NoExecute"}
    return taint["effect"] == "NoExecute" and not keys & {taint["key"], None}


def _controller_chores(api: Api) -> Iterator[Chore]:
    for plural in ("deployments", "replicasets", "daemonsets", "statefulsets"):
        for item in api.list(f"/apis/apps/v1/{plural}", Object)[0]:
            status = item["status"]
            if status.get("observedGeneration", 0) < item["metadata"]["generation"]:
                yield Chore(item, f"waits for the controller of {plural}", certain=plural != "statefulsets")
            elif _lacks_pods(plural, item):
                yield Chore(item, "has too few or too many pods", certain=False)
    for job in api.list("/apis/batch/v1/jobs", Object)[0]:
        if not job["status"]:
            yield Chore(job, "waits for the controller of jobs", certain=False)
    for claim in api.list("/api/v1/persistentvolumeclaims", Object)[0]:
        if "volumeName" in claim["spec"] and claim["status"]["phase"] == "Pending":
            yield Chore(claim, "waits for its volume", certain=False)


def _lacks_pods(plural: str, item: Object) -> bool:
    status = item["status"]
    if plural == "daemonsets":
        return bool(status["currentNumberScheduled"] != status["desiredNumberScheduled"])
    refused = any(condition["type"] == "ReplicaFailure" for condition in status.get("conditions", ()))
    return plural == "replicasets" and not refused and status["replicas"] != item["spec"]["replicas"]
