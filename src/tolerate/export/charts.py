"""Where each known Helm chart, or operator's custom resource, takes a workload's tolerations and affinity."""

from importlib.resources import files

from tolerate.kube.base import Ref
from tolerate.platforms.catalogue import Entry, read_data
from tolerate.results.commands import Operand, command
from tolerate.results.record import PodField


class Part(Entry, frozen=True):
    """One workload of a chart."""

    kind: str
    # The values that hold its `tolerations` and `affinity`, dotted; empty for the top level.
    path: str = ""
    # Its component label, or the end of its name. With none, it is any workload of that kind.
    marks: tuple[str, ...] = ()
    # A value beside `tolerations` that must be false for the list to be used.
    switch: str = ""
    has_affinity: bool = True


class Chart(Entry, frozen=True):
    parts: tuple[Part, ...]
    # Their values go under their own names.
    subcharts: tuple[str, ...] = ()
    # Its `app.kubernetes.io/name` or workload name, where that is not the chart's.
    aliases: tuple[str, ...] = ()
    # Its `app.kubernetes.io/instance` is the release's name with the component after it.
    instance_has_component: bool = False


class _Known(Entry, frozen=True):
    charts: dict[str, Chart]
    # For each kind of custom resource: the end of a workload's name, and what holds its fields. The first fit counts.
    holders: dict[str, dict[str, str]]


_KNOWN = read_data(files(__package__) / "charts.toml", _Known)
CHARTS = _KNOWN.charts


def where_to_set(resource: str, workload: Ref, field: PodField) -> str:
    """`resource` is the owner, as `Kind/name`."""
    kind = resource.partition("/")[0]
    for ending, holder in _KNOWN.holders.get(kind, {}).items():
        if workload.name.endswith(ending):
            return f"set {holder}.{field} in {resource}"
    explain = command("kubectl", "explain", Operand(kind), "--recursive")
    return f"set the {field} in {resource} ({explain} shows where)"
