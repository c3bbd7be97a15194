"""Which Helm release a workload belongs to, and where in that release's values it is set."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from tolerate.cluster.owners import owner_of
from tolerate.export.charts import CHARTS, Part
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.workloads import Workload

_CHART_LABEL = re.compile(r"(?P<name>.+?)-(?P<version>v?[0-9]+\.[0-9]+\.[0-9]+.*)")
# Under any other owner, a name that is also a chart's is no sign that the chart was used.
_RUN_HELM = ("helm", "flux-helm")
_MAY_RENDER_CHARTS = (*_RUN_HELM, "argo-cd", "unknown")


class ChartVersion(NamedTuple):
    name: str
    version: str = ""


class Release(NamedTuple):
    namespace: str
    name: str
    # None where the workloads come from the subcharts of a chart that is not known.
    chart: ChartVersion | None


class Place(NamedTuple):
    release: Release
    # The keys that lead to the workload's `tolerations` and `affinity`.
    path: tuple[str, ...]
    part: Part


def chart_of(workload: Workload) -> ChartVersion | None:
    """From the label that names it, and failing that from the names that a known chart gives."""
    labels = _labels(workload)
    if found := _CHART_LABEL.fullmatch(labels.get("helm.sh/chart") or labels.get("chart", "")):
        # A label cannot hold the `+` of a version.
        return ChartVersion(found["name"], found["version"].replace("_", "+"))
    tool = owner_of(workload).tool
    names = {labels.get("app.kubernetes.io/name")} if tool in _MAY_RENDER_CHARTS else set()
    if tool in _RUN_HELM:
        names.add(workload.ref.name)
    return next((ChartVersion(name) for name, chart in CHARTS.items() if names & {name, *chart.aliases}), None)


def place_of(workload: Workload, snapshot: Snapshot) -> Place | None:
    chart = chart_of(workload)
    if chart is None or chart.name not in CHARTS:
        return None
    part = next((part for part in CHARTS[chart.name].parts if _is(workload, part)), None)
    if part is None:
        return None
    release = _release_of(workload, chart)
    top = _top_chart(_charts_by_release(snapshot)[release])
    path = tuple(part.path.split(".")) if part.path else ()
    return Place(Release(*release, top), path if top and top.name == chart.name else (chart.name, *path), part)


def _is(workload: Workload, part: Part) -> bool:
    component, name = _labels(workload).get("app.kubernetes.io/component"), f"-{workload.ref.name}"
    marked = any(mark == component or name.endswith(f"-{mark}") for mark in part.marks)
    return part.kind == workload.ref.kind and (marked or not part.marks)


def _release_of(workload: Workload, chart: ChartVersion) -> tuple[str, str]:
    """Its namespace and name. Rendered manifests have only labels to tell them by."""
    labels, annotations = _labels(workload), workload.metadata.known_annotations
    instance = labels.get("app.kubernetes.io/instance") or labels.get("release", "")
    if chart.name in CHARTS and CHARTS[chart.name].instance_has_component:
        instance = instance.removesuffix(f"-{labels.get('app.kubernetes.io/component')}")
    return annotations.helm_namespace or workload.ref.namespace, annotations.helm_release or instance or chart.name


def _top_chart(charts: dict[str, ChartVersion]) -> ChartVersion | None:
    """The known chart that all the others of a release are subcharts of."""
    tops = (name for name in charts if name in CHARTS and charts.keys() <= {name, *CHARTS[name].subcharts})
    return next((charts[name] for name in tops), None)


@lru_cache(maxsize=1)
def _charts_by_release(snapshot: Snapshot) -> dict[tuple[str, str], dict[str, ChartVersion]]:
    found: dict[tuple[str, str], dict[str, ChartVersion]] = defaultdict(dict)
    for workload in snapshot.workloads.values():
        if workload.controller and (chart := chart_of(workload)):
            charts = found[_release_of(workload, chart)]
            charts[chart.name] = max(chart, charts.get(chart.name, chart))
    return found


def _labels(workload: Workload) -> dict[str, str]:
    return workload.template.metadata.labels | workload.metadata.labels
