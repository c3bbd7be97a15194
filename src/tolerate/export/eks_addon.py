"""Configuration values for each EKS add-on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tolerate.export.entries import Context, Entry, File
from tolerate.export.spelling import as_yaml
from tolerate.platforms.eks import addon_of, merged
from tolerate.results.addons import Addon, Values
from tolerate.results.commands import command

MERGE_FIRST = (
    "EKS replaces an add-on's values whole, so these must be merged with its current ones first; --eks does that."
)
LOOK_FOR_SECRETS = "It holds the add-on's current values too; look for secrets before you commit it."


class AddonValues(NamedTuple):
    name: str
    values: Values
    entries: list[Entry]
    # None where EKS was not asked.
    current: Addon | None


def obstacle(entry: Entry, context: Context) -> str | None:
    part = addon_of(entry.workload)
    if part is None:
        return "it is not part of a known EKS add-on"
    if context.addons is not None and part.addon not in context.addons:
        return f"the add-on {part.addon} is not installed"
    if context.addons is None and entry.owner.tool != "eks" and entry.workload.metadata.known_annotations.helm_release:
        return "it belongs to a Helm release, and to no EKS add-on"
    if (path := part.path(entry.field)) is None:
        return f"the add-on {part.addon} has no setting for its {entry.field}"
    if context.addons:
        addon, schema = context.addons[part.addon]
        if not schema.declares(path):
            return f"the add-on {addon.name} {addon.version} has no setting {'.'.join(path)}"
        if problems := schema.violations(merged(addon.values, part, entry.field, entry.after)):
            return f"the add-on {addon.name} {addon.version} would refuse the values, where {problems[0]}"
    return None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    return [_file(each, context) for each in values_by_addon(entries, context)]


def values_by_addon(entries: Sequence[Entry], context: Context) -> Iterator[AddonValues]:
    addons = defaultdict(list)
    for entry in entries:
        part = addon_of(entry.workload)
        assert part
        addons[part.addon].append((part, entry))
    for name, members in addons.items():
        current = context.addons[name].addon if context.addons else None
        values = current.values if current else {}
        for part, entry in members:
            values = merged(values, part, entry.field, entry.after)
        yield AddonValues(name, values, [entry for _, entry in members], current)


def _file(found: AddonValues, context: Context) -> File:
    addon, values, entries, current = found
    name = f"{addon}.{entries[0].field}.eks-addon.yaml"
    words = ["aws", "eks", "update-addon", *context.eks_flags, "--addon-name", addon]
    words += ["--resolve-conflicts", "PRESERVE", "--configuration-values", f"file://{context.path(name)}"]
    if current is None:
        how = f"{MERGE_FIRST} If the add-on has a role, pass --service-account-role-arn too, or it is dropped."
        return File(name, as_yaml(values), entries, how, command(*words))
    words += ["--service-account-role-arn", current.role_arn] if current.role_arn else []
    return File(name, as_yaml(values), entries, LOOK_FOR_SECRETS, command(*words), private=True)
