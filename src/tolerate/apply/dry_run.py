"""Asking the API server whether it would admit a workload's new pod. No snapshot shows what admission will say."""

import re
from typing import Any

import msgspec

from tolerate.apply.live import Live, clause
from tolerate.apply.revisions import Json
from tolerate.clients.kube import ApiError, RequestError
from tolerate.kube.errors import TolerateError
from tolerate.kube.pods import Pod
from tolerate.kube.workloads import Workload

_NO_RIGHT = re.compile("cannot (create|list) resource")
_QUOTAS = "/api/v1/namespaces/{}/resourcequotas"


class NotAdmittedError(TolerateError):
    """Its message completes "a rollout would ..."."""


def admitted_pod(live: Live, workload: Workload, **fields: Any) -> Pod:
    """A new pod as the API server would store it, from the present template with these fields of its spec changed."""
    controller = workload.controller
    assert controller
    try:
        spec = live.get_as(controller, Json)["spec"]
        pod_spec = spec["template"]["spec"] | msgspec.to_builtins(fields)
        claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", ())]
        volumes = {volume["name"]: volume for volume in pod_spec.get("volumes", ())}
        volumes |= {name: {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims}
        owner = {"apiVersion": controller.API, "kind": controller.kind, "name": controller.name, "controller": True}
        if controller.kind == "Deployment":
            owner["kind"] = "ReplicaSet"
        # Admission rules often go by a pod's owner.
        metadata = {
            "generateName": f"{controller.name}-",
            "ownerReferences": [owner | {"uid": controller.metadata.uid}],
        }
        template = {key: spec["template"]["metadata"].get(key) for key in ("labels", "annotations")}
        pod = {"metadata": template | metadata, "spec": pod_spec | {"volumes": list(volumes.values())}}
        reply = live.api.request("POST", Pod.path(controller.namespace), pod, {"dryRun": "All"})
        admitted = msgspec.json.decode(reply, type=Pod)
        # A quota that admits one pod admits them all only if each frees as much as its replacement takes.
        differs = any(_resources(old) != _resources(admitted) for old in workload.pods)
        if differs and (quotas := live.api.list(_QUOTAS.format(controller.namespace), Json)[0]):
            quota = quotas[0]["metadata"]["name"]
            raise NotAdmittedError(
                f"be unproven, since new pods ask for other resources, and the quota {quota} applies"
            )
        return admitted
    except (RequestError, msgspec.ValidationError) as error:
        # Lacking the right to ask says nothing of what the controller may do.
        if isinstance(error, ApiError) and error.refused and not _NO_RIGHT.search(error.status.message):
            raise NotAdmittedError(f"lose pods, since a new one is refused ({clause(error)})") from error
        cause = clause(error) if isinstance(error, RequestError) else "its answer cannot be read"
        raise NotAdmittedError(f"be unproven, since the dry run of a new pod failed ({cause})") from error


def _resources(pod: Pod) -> object:
    return [each.resources for each in (*pod.spec.init_containers, *pod.spec.containers)]
