"""Pulumi Patch resources, in TypeScript."""

import textwrap
from collections.abc import Sequence

from tolerate.export import server_side
from tolerate.export.entries import Context, Entry, File
from tolerate.export.spelling import as_typescript

obstacle = server_side.obstacle

_OPENING = """\
import * as k8s from "@pulumi/kubernetes";

// Give it the kubeconfig of your cluster if that is not the ambient one.
const provider = new k8s.Provider("tolerate-{field}", {{ enableServerSideApply: true }});

// Deleting a Patch would take the field's original entries with it.
const options = {{ provider, retainOnDelete: true }};
"""


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    field = entries[0].field
    body = "\n".join([_OPENING.format(field=field), *map(_resource, entries)])
    how = f'Copy it into your Pulumi program, and add the line import "./{field}"; to index.ts.'
    return [File(f"{field}.ts", body, entries, how + server_side.namespace_caveat(entries), "pulumi up")]


def _resource(entry: Entry) -> str:
    controller = entry.controller
    manifest = server_side.partial_manifest(entry)
    manifest["metadata"]["annotations"] = {"pulumi.com/patchForce": "true"}
    name = f"{entry.field}/{controller.namespace}/{controller.name}"
    arguments = "".join(f"{argument},\n" for argument in (as_typescript(name), as_typescript(manifest), "options"))
    return f"new k8s.{controller.API.replace('/', '.')}.{controller.kind}Patch(\n{textwrap.indent(arguments, '  ')});\n"
