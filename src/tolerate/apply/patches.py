"""The JSON Patches. Each starts with tests, so it lands only on the object as it was read."""

from typing import Any

from tolerate.kube.base import FIELD_MANAGER, RECORD_ANNOTATION
from tolerate.kube.controllers import REVISION_LABEL, TEMPLATE_HASH, Controller
from tolerate.kube.pods import Pod
from tolerate.kube.taints import Tolerations
from tolerate.results.plans import Edit
from tolerate.results.record import Record, is_spent

Patch = list[dict[str, Any]]

_RECORD_PATH = "/metadata/annotations/" + RECORD_ANNOTATION.replace("/", "~1")


def expect(path: str, value: object) -> Patch:
    """None stands for a field that is absent."""
    return [{"op": "test", "path": path, "value": value}]


def put(path: str, value: object) -> Patch:
    return [{"op": "remove", "path": path} if value is None else {"op": "add", "path": path, "value": value}]


def swap(path: str, before: object, after: object) -> Patch:
    return expect(path, before) + (put(path, after) if after != before else [])


def as_read(controller: Controller) -> Patch:
    """The generation moves with any change to the spec, and not with the status, which changes all the time."""
    metadata = controller.metadata
    return expect("/metadata/uid", metadata.uid) + expect("/metadata/generation", metadata.generation or None)


def applying(edit: Edit) -> Patch:
    return as_read(edit.target) + swap(f"{edit.target.POD_SPEC}/{edit.field}", edit.before or None, edit.after or None)


def retemplating(replica_set: Controller, template: dict[str, Any]) -> Patch:
    """It keeps the hash that it selects its pods by."""
    own = {key: value for key, value in replica_set.template.metadata.labels.items() if key == TEMPLATE_HASH}
    metadata = template["metadata"] | {"labels": template["metadata"]["labels"] | own}
    return as_read(replica_set) + put("/spec/template", template | {"metadata": metadata})


def recording(controller: Controller, record: Record) -> Patch:
    """An empty record stays until `releasing`. It marks the write as ours, which a removal alone would not."""
    annotations, text = controller.metadata.annotations, record.encode()
    if annotations is None:
        return swap("/metadata/annotations", None, {RECORD_ANNOTATION: text})
    return swap(_RECORD_PATH, annotations.record, text)


def releasing(controller: Controller) -> Patch:
    """Drop our managed-fields entries. It cannot share a request with the change, which would claim them again."""
    ours = [at for at, entry in enumerate(controller.metadata.managed_fields) if entry.manager == FIELD_MANAGER]
    paths = [f"/metadata/managedFields/{at}" for at in reversed(ours)]
    patch = [operation for path in paths for operation in expect(f"{path}/manager", FIELD_MANAGER) + put(path, None)]
    if is_spent(controller.metadata):
        patch += swap(_RECORD_PATH, controller.metadata.known_annotations.record, None)
    return patch


def retolerating(pod: Pod, tolerations: Tolerations) -> Patch:
    return expect("/metadata/uid", pod.metadata.uid) + swap(
        "/spec/tolerations", pod.spec.tolerations or None, tolerations
    )


def relabelling(pod: Pod, revision: str) -> Patch:
    label = f"/metadata/labels/{REVISION_LABEL}"
    return expect("/metadata/uid", pod.metadata.uid) + swap(label, pod.labels.get(REVISION_LABEL), revision)
