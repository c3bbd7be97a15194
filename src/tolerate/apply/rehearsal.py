"""Asking the API server, by a dry run, whether it would admit the pods that a rollout is about to make."""

from typing import Any

import msgspec

from tolerate.analysis.planning.steps import is_mid_rollout, refusal_in_mid_rollout
from tolerate.analysis.services import Services
from tolerate.clients.kube import Api, ApiError
from tolerate.model.errors import TolerateError
from tolerate.model.plans import Edit, Step
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot

_POD_SECURITY = "pod-security.kubernetes.io/enforce"


class Rehearsal:
    """What admission will say is in no snapshot, and a rollout deletes pods before it finds out."""

    def __init__(self, api: Api, snapshot: Snapshot) -> None:
        self._api, self._snapshot, self._services = api, snapshot, Services(snapshot)

    def vet(self, step: Step) -> Step:
        """The step as it is, or changed in place if its new pods would be refused."""
        workload, edit = step.workload, step.edit
        # A new affinity does nothing without a restart, so in place is no way out for it.
        if not (workload and edit and edit.field == "tolerations" and step.change.restarts):
            return step
        if not self._is_screened(workload.pods[0]) or not (refusal := self._refusal(edit)):
            return step
        harm = f"lose pods, since a new one is refused ({refusal})"
        if is_mid_rollout(workload):
            raise TolerateError(refusal_in_mid_rollout(harm))
        return step.saying(method="in-place", restarts=0, reason=f"{step.change.reason}; a rollout would {harm}")

    def _is_screened(self, pod: Pod) -> bool:
        level = self._snapshot.namespaces.get(pod.namespace, {}).get(_POD_SECURITY, "privileged")
        return level != "privileged" or any(self._services.called_for(pod))

    def _refusal(self, edit: Edit) -> str | None:
        spec = self._api.get(edit.target.url, dict[str, Any])["spec"]
        metadata = spec["template"]["metadata"] | {"generateName": f"{edit.target.name}-"}
        pod_spec = spec["template"]["spec"] | {"tolerations": msgspec.to_builtins(edit.after)}
        claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", ())]
        volumes = {volume["name"]: volume for volume in pod_spec.get("volumes", ())}
        volumes |= {name: {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims}
        pod = {"metadata": metadata, "spec": pod_spec | {"volumes": list(volumes.values())}}
        try:
            self._api.request("POST", Pod.path(edit.target.namespace), pod, {"dryRun": "All"})
        except ApiError as error:
            # Lacking the right to ask says nothing of what the controller may do.
            return str(error) if error.refused and "cannot create resource" not in str(error) else None
        return None
