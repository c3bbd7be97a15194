"""Terraform locals, as values for `aws_eks_addon` and `helm_release`."""

import textwrap
from collections.abc import Sequence

from tolerate.export import eks_addon, helm
from tolerate.export.entries import Context, Entry, File
from tolerate.export.spelling import as_hcl


def obstacle(entry: Entry, context: Context) -> str | None:
    if helm.obstacle(entry, context) and eks_addon.obstacle(entry, context):
        return "no setting of a known EKS add-on or Helm chart reaches it"
    return None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    field = entries[0].field
    addons = list(eks_addon.values_by_addon([each for each in entries if is_addon(each, context)], context))
    releases = list(helm.values_by_release([each for each in entries if not is_addon(each, context)], context))
    blocks, how = [], ["Copy it into the module that defines these add-ons and releases."]
    if addons:
        use = f'configuration_values = local.{field}_addon_values["{addons[0].name}"]'
        values = {each.name: f"jsonencode({as_hcl(each.values)})" for each in addons}
        blocks.append(_local(f"{field}_addon_values", "aws_eks_addon", use, values))
        how += [f"In each aws_eks_addon, set its entry, as in {use}."]
        how += [eks_addon.MERGE_FIRST if context.addons is None else eks_addon.LOOK_FOR_SECRETS]
    if releases:
        use = f'values = [..., local.{field}_helm_values["NAMESPACE/RELEASE"]]'
        values = {f"{r.namespace}/{r.name}": f"yamlencode({as_hcl(document)})" for r, document, _ in releases}
        blocks.append(_local(f"{field}_helm_values", "helm_release", use, values))
        caveat = max(helm.umbrella_caveat(each.release) for each in releases)
        how += [f"In each helm_release, put its entry last: {use}.{caveat}"]
    body = "locals {\n" + textwrap.indent("\n".join(blocks), "  ") + "}\n"
    private = any(each.current for each in addons)
    return [File(f"{field}.tf", body, entries, " ".join(how), "terraform plan", private)]


def is_addon(entry: Entry, context: Context) -> bool:
    """Some software comes both ways. Unless EKS says that it is an add-on, Helm's marks decide."""
    if eks_addon.obstacle(entry, context):
        return False
    from_helm = entry.owner.tool == "helm" and helm.obstacle(entry, context) is None
    return context.addons is not None or not from_helm


def _local(name: str, resource: str, use: str, values: dict[str, str]) -> str:
    members = "".join(f"{as_hcl(key)} = {expression}\n" for key, expression in values.items())
    return f"# In {resource}: {use}\n{name} = {{\n{textwrap.indent(members, '  ')}}}\n"
