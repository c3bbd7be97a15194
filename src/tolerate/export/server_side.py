"""Partial manifests for `kubectl apply --server-side`."""

from collections.abc import Sequence

from tolerate.export.entries import Context, Document, Entry, File
from tolerate.export.spelling import as_yaml
from tolerate.kube.controllers import Job
from tolerate.platforms.eks import with_setting
from tolerate.results.commands import command


def obstacle(entry: Entry, context: Context) -> str | None:
    return "a Job's template cannot be patched once it exists" if isinstance(entry.controller, Job) else None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    field = entries[0].field
    name = f"{field}.server-side.yaml"
    # An apply drops whatever its manager set before and now leaves out, so each field has a manager of its own.
    flags = ["--server-side", "--force-conflicts", f"--field-manager=tolerate-{field}"]
    how = (
        "Keep this field manager: under the owner's name, the apply would remove the owner's other fields. "
        f"An owner that applies other {field} server-side must then force conflicts."
    )
    apply = command("kubectl", "apply", *flags, "-f", context.path(name))
    return [File(name, as_yaml(*map(partial_manifest, entries)), entries, how + namespace_caveat(entries), apply)]


def partial_manifest(entry: Entry) -> Document:
    """With the uid, the server refuses to create the object, or to touch another of the same name."""
    controller = entry.controller
    metadata = {"name": controller.name, "namespace": controller.namespace}
    if controller.metadata.uid:
        metadata["uid"] = controller.metadata.uid
    spec = with_setting({}, (*controller.POD_SPEC.strip("/").split("/"), entry.field), entry.overriding())
    return {"apiVersion": controller.API, "kind": controller.kind, "metadata": metadata} | spec


def namespace_caveat(entries: Sequence[Entry]) -> str:
    if all(entry.controller.metadata.namespace for entry in entries):
        return ""
    return " Where the input names no namespace, the file says default: correct that if it is wrong."
