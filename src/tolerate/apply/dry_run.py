"""Asking the API server whether it would admit a workload's new pod. No snapshot shows what admission will say."""

from typing import Any

import msgspec

from tolerate.apply.live import Live, clause
from tolerate.apply.revisions import Json
from tolerate.clients.kube import ApiError, RequestError
from tolerate.kube.controllers import Controller
from tolerate.kube.errors import TolerateError
from tolerate.kube.pods import Pod


class NotAdmittedError(TolerateError):
    """Its message completes "a rollout would ..."."""


def admitted_pod(live: Live, controller: Controller, **fields: Any) -> Pod:
    """A new pod as the API server would store it, from the present template with these fields of its spec changed."""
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
        return msgspec.json.decode(reply, type=Pod)
    except (RequestError, msgspec.ValidationError) as error:
        # Lacking the right to ask says nothing of what the controller may do.
        if isinstance(error, ApiError) and error.refused and "cannot create resource" not in error.status.message:
            raise NotAdmittedError(f"lose pods, since a new one is refused ({clause(error)})") from error
        cause = clause(error) if isinstance(error, RequestError) else "its answer cannot be read"
        raise NotAdmittedError(f"be unproven, since the dry run of a new pod failed ({cause})") from error
