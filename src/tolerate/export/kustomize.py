"""A kustomize Component."""

import re
from collections import Counter
from collections.abc import Sequence

from tolerate.export.entries import Context, Document, Entry, File
from tolerate.export.spelling import Block, as_yaml
from tolerate.platforms.locks import argument
from tolerate.results.commands import command


def obstacle(entry: Entry, context: Context) -> str | None:
    return None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    name_counts = Counter((ref.kind, ref.name) for ref in context.snapshot.workloads)
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": [_patch(entry, name_counts[entry.controller.kind, entry.controller.name] == 1) for entry in entries],
    }
    how = (
        "List its folder, by a relative path, under components: in the kustomization that holds these workloads "
        "or post-renders their chart. "
        f"Each patch sets a workload's {entries[0].field} whole, so export again when the base changes that field."
    )
    # kustomize says nothing when a patch matches no object, so the result is worth a look.
    taints = dict.fromkeys(argument(taint) for entry in entries for taint in entry.taints)
    build = command("kustomize", "build", "OVERLAY")
    if taints:
        build += f" | {command('tolerate', 'check', *taints, '-f', '-')}"
    return [File("kustomization.yaml", as_yaml(component), entries, how, build)]


def _patch(entry: Entry, unique: bool) -> Document:
    """It sets the whole value. Inserting would fail on a base with no list, and double an entry that is there."""
    controller = entry.controller
    # A base often leaves the namespace to its overlay or to Helm, and kustomize then takes it for `default`.
    namespaces = dict.fromkeys([controller.namespace, "default"] if unique else [controller.namespace])
    target = {
        "group": controller.group(),
        "kind": controller.kind,
        "name": _literally(controller.name),
        "namespace": "|".join(map(_literally, namespaces)),
    }
    operation = {"op": "add", "path": f"{controller.POD_SPEC}/{entry.field}", "value": entry.value}
    return {"target": target, "patch": Block(as_yaml([operation]))}


def _literally(name: str) -> str:
    """A target's names are regular expressions."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name)
