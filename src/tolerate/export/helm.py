"""A values file for each Helm release."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tolerate.cluster.taints import tolerating
from tolerate.export.charts import CHARTS, Part
from tolerate.export.entries import Context, Document, Entry, File, name_part
from tolerate.export.releases import Release, chart_of, place_of
from tolerate.export.spelling import as_yaml
from tolerate.kube.base import plain
from tolerate.platforms.eks import with_setting
from tolerate.results.commands import Operand, command, option
from tolerate.results.record import read_record

# Where the values go when a controller runs Helm.
_KEPT_IN = {
    "flux-helm": "Merge it into spec.values of the HelmRelease.",
    "argo-cd": "Merge it into spec.source.helm.valuesObject of the Application, or add it to valueFiles.",
}


class ReleaseValues(NamedTuple):
    release: Release
    values: Document
    entries: list[Entry]


def obstacle(entry: Entry, context: Context) -> str | None:
    if entry.owner.tool in ("eks", "aks", "addon-manager"):
        return "it is a managed add-on, and no Helm release"
    if (chart := chart_of(entry.workload)) is None:
        return "no label or name shows which Helm chart made it"
    if chart.name not in CHARTS:
        return f"the values of the chart {chart.name} are not known"
    place = place_of(entry.workload, context.snapshot)
    if place is None or (entry.field == "affinity" and not place.part.has_affinity):
        return f"no value of the chart {chart.name} is known to set its {entry.field}"
    return None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    return [_file(each, context) for each in values_by_release(entries, context)]


def values_by_release(entries: Sequence[Entry], context: Context) -> Iterator[ReleaseValues]:
    # Several workloads can be rendered from one value, as a chart's Linux and Windows agents are.
    releases: dict[Release, dict[tuple[tuple[str, ...], Part], list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        place = place_of(entry.workload, context.snapshot)
        assert place
        releases[place.release][place.path, place.part].append(entry)
    for release, places in releases.items():
        values: Document = {}
        for (path, part), sharing in places.items():
            field = sharing[0].field
            if part.switch and field == "tolerations":
                values = with_setting(values, (*path, part.switch), False)
            values = with_setting(values, (*path, field), _value(sharing))
        yield ReleaseValues(release, values, [entry for sharing in places.values() for entry in sharing])


def umbrella_caveat(release: Release) -> str:
    if release.chart:
        return ""
    return " The release holds several charts, so each one's values are under its name: mind any alias."


def affinity_value(entry: Entry) -> Any:
    """A podAffinity that `spread` has taken off the cluster is still in the release's values."""
    spread = read_record(entry.controller.metadata).spread
    return entry.overriding(spread.before if spread else None)


def _value(sharing: list[Entry]) -> Any:
    if sharing[0].field == "affinity":
        return affinity_value(sharing[0])
    # Without repeats, or an entry that the chart adds itself would multiply with each export.
    present = tuple(dict.fromkeys(toleration for entry in sharing for toleration in entry.before))
    return plain(tolerating(present, (taint for entry in sharing for taint in entry.taints)))


def _file(found: ReleaseValues, context: Context) -> File:
    release, values, entries = found
    name = f"{name_part(release.namespace)}.{name_part(release.name)}.{entries[0].field}.values.yaml"
    if how := _KEPT_IN.get(entries[0].owner.tool):
        return File(name, as_yaml(values), entries, how + umbrella_caveat(release))
    chart, version = release.chart or ("CHART", "")
    words = ["helm", "upgrade", Operand(release.name), Operand(f"REPO/{chart}")]
    words += [*option("--version", version or "VERSION"), *option("--namespace", release.namespace)]
    words += ["--reuse-values", "-f", context.path(name)]
    how = "Keep it with the release's values and pass it last at every upgrade. Fill in the words in capitals."
    return File(name, as_yaml(values), entries, how + umbrella_caveat(release), command(*words))
