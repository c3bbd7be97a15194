"""The page's heat map: workloads by node pool, or by zone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some, when
from tolerate.report.page_columns import Grouping, columns_of, loses_each_zone
from tolerate.results.coverage import CoverageReport, Row
from tolerate.results.impacts import CheckReport, DomainResult, Impact
from tolerate.simulate.change import NodeChange

Tone = Literal["bad", "risky", "unknown", "moves", "fine"]

_WORST_FIRST: tuple[Tone, ...] = ("bad", "risky", "unknown", "moves", "fine")
_PREEMPTED = "preempted pods"
_UNPLACED = "no known node"
_OUTCOMES: dict[str, Tone] = {
    "down": "bad",
    "degraded": "bad",
    "loops": "bad",
    "fragile": "risky",
    "unknown": "unknown",
    "moves": "moves",
    "unaffected": "fine",
}
_STATES: dict[str, tuple[Tone, str]] = {
    "kept-off": ("bad", "kept off"),
    "loops": ("bad", "loops"),
    "until-restart": ("risky", "lost at restart"),
    "runs": ("fine", "runs"),
}


class Heat(NamedTuple):
    text: str
    tone: Tone
    # How much of the cell is affected, from 0 to 1.
    share: float
    detail: str


class HeatRow(NamedTuple):
    ref: str
    role: str | None
    status: str
    tone: Tone
    cells: dict[str, Heat]


class HeatMap(NamedTuple):
    # Each column's name, with the number of its nodes.
    columns: dict[str, int]
    rows: list[HeatRow]
    caption: str
    legend: dict[Tone, str]

    @property
    def worst_first(self) -> list[HeatRow]:
        return sorted(self.rows, key=lambda row: (_WORST_FIRST.index(row.tone), row.role is None, row.ref))


def check_map(report: CheckReport, snapshot: Snapshot, change: NodeChange, grouping: Grouping) -> HeatMap | None:
    if not snapshot.nodes:
        return _template_map(report) if change.taints else None
    column_of = columns_of(snapshot.nodes, grouping)
    workloads = {str(ref): workload for ref, workload in snapshot.workloads.items()}
    each_zone = loses_each_zone(change)
    harms = _harms_by_workload(report.domains if each_zone else ())
    rows = []
    for impact in report.workloads:
        pods = Counter(column_of.get(pod.spec.node_name, _UNPLACED) for pod in workloads[impact.ref].pods)
        if each_zone:
            cells = dict(_zone_cells(impact, pods, harms[impact.ref]))
        else:
            evicted = Counter(column_of.get(eviction.node, _UNPLACED) for eviction in impact.evictions)
            cells = {column: _pods_cell(impact, column, evicted[column], total) for column, total in pods.items()}
        if impact.preempted:
            cells[_PREEMPTED] = _preempted_cell(impact, pods.total())
        rows.append(HeatRow(impact.ref, impact.role, impact.outcome, _OUTCOMES[impact.outcome], cells))
    columns = _sized(column_of, grouping)
    columns |= {extra: 0 for extra in (_UNPLACED, _PREEMPTED) if any(extra in row.cells for row in rows)}
    legend: dict[Tone, str] = {
        "bad": "pods are lost, or loop",
        "risky": "at risk, or no ready pod for a time" if each_zone else "no place to restart",
        "unknown": "not known",
        "moves": "evicted, with room elsewhere",
        "fine": "not evicted",
    }
    return HeatMap(columns, rows, _check_caption(change, grouping), legend)


def _check_caption(change: NodeChange, grouping: Grouping) -> str:
    counts = f"Each cell counts a workload's pods in a {grouping.value}"
    if loses_each_zone(change):
        return f"{counts}, and says what happens to the workload if that zone is lost."
    worst = f" Each row shows the loss of the {change.domain} that is worst for that workload." if change.losses else ""
    return f"{counts}. 2/5 means that 2 of the 5 are evicted.{worst}"


def _sized(column_of: dict[str, str], grouping: Grouping) -> dict[str, int]:
    sizes = Counter(column_of.values())
    return dict(sorted(sizes.items()) if grouping is Grouping.ZONE else sizes.most_common())


def _pods_cell(impact: Impact, column: str, evicted: int, total: int) -> Heat:
    tone, pods = _OUTCOMES[impact.outcome], count(total, "pod")
    if evicted:
        return Heat(f"{evicted:,}/{total:,}", tone, evicted / total, f"{evicted:,} of {pods} evicted")
    if column == _UNPLACED:
        return Heat(f"{total:,}", "unknown", 1, f"{pods} pending, or on a node that was not read")
    # The report does not say where the preempted pods are, so no column of theirs is shown as fine.
    if impact.preempted:
        return Heat(f"{total:,}", tone, 0, f"{pods}, which may be among the preempted")
    return Heat(f"{total:,}", tone if tone in ("risky", "unknown") else "fine", 0, f"{pods}, none evicted")


def _preempted_cell(impact: Impact, total: int) -> Heat:
    detail = f"{impact.preempted:,} of {count(total, 'pod')} preempted by other workloads' replacements"
    return Heat(f"{impact.preempted:,}/{total:,}", _OUTCOMES[impact.outcome], impact.preempted / total, detail)


class _Harm(NamedTuple):
    name: str
    tone: Tone
    share: float


def _harms_by_workload(domains: Sequence[DomainResult]) -> defaultdict[str, dict[str, _Harm]]:
    found: defaultdict[str, dict[str, _Harm]] = defaultdict(dict)
    for domain in domains:
        worst_first = {
            _Harm("down", "bad", 1): domain.down,
            _Harm("degraded", "bad", 0.5): domain.degraded,
            _Harm("at risk", "risky", 0.5): domain.at_risk,
            _Harm("interrupted", "risky", 0.5): domain.interrupted,
        }
        for harm, refs in worst_first.items():
            for ref in refs:
                found[ref].setdefault(domain.name, harm)
    return found


def _zone_cells(impact: Impact, pods: Counter[str], harms: dict[str, _Harm]) -> Iterator[tuple[str, Heat]]:
    for zone in pods.keys() | harms.keys():
        here = count(pods[zone], "pod")
        if harm := harms.get(zone):
            yield (
                zone,
                Heat(
                    f"{pods[zone]:,} ({harm.name})", harm.tone, harm.share, f"{here}; {harm.name} if the zone is lost"
                ),
            )
        elif zone == _UNPLACED or impact.outcome in ("unaffected", "unknown"):
            yield zone, _pods_cell(impact, zone, 0, pods[zone])
        else:
            yield zone, Heat(f"{pods[zone]:,}", "moves", 0, here)


def _template_map(report: CheckReport) -> HeatMap:
    column, rows = "on a tainted node", []
    for impact in report.workloads:
        after = impact.evicted_after
        tone: Tone = "fine" if after is None else "bad" if impact.role else "risky"
        cell = Heat("stays" if after is None else f"evicted {when(after)}", tone, after is not None, "")
        rows.append(HeatRow(impact.ref, impact.role, "stays" if after is None else "evicted", tone, {column: cell}))
    legend: dict[Tone, str] = {"bad": "system workload evicted", "risky": "application evicted", "fine": "not evicted"}
    return HeatMap({column: 0}, rows, "No nodes were read, so this goes by tolerations alone.", legend)


def coverage_map(report: CoverageReport, snapshot: Snapshot, change: NodeChange, grouping: Grouping) -> HeatMap | None:
    column_of = columns_of(change.applied_to(snapshot.nodes), grouping)
    if not column_of:
        return None
    shares = [Counter(column_of[name] for name in group.nodes) for group in report.groups]
    caption = (
        f"Each cell counts the nodes that a DaemonSet selects in a {grouping.value}. "
        "2/5 means that it can run on 2 of the 5."
    )
    legend: dict[Tone, str] = {"bad": "kept off, or loops", "risky": "lost at its next restart", "fine": "runs"}
    rows = [_coverage_row(row, shares) for row in report.matrix]
    return HeatMap(_sized(column_of, grouping), rows, caption, legend)


def _coverage_row(row: Row, shares: Sequence[Counter[str]]) -> HeatRow:
    states: dict[str, Counter[str]] = defaultdict(Counter)
    taints: dict[str, set[str]] = defaultdict(set)
    for cell, columns in zip(row.cells, shares, strict=True):
        for column, nodes in columns.items() if cell.state in _STATES else ():
            states[column][cell.state] += nodes
            taints[column].update(cell.untolerated)
    cells = {column: _nodes_cell(counts, taints[column]) for column, counts in states.items()}
    tone, status = _worst(cell.state for cell in row.cells)
    return HeatRow(row.ref, row.role, status, tone, cells)


def _nodes_cell(states: Counter[str], taints: set[str]) -> Heat:
    total, running = states.total(), states["runs"]
    detail = ", ".join(f"{_STATES[state][1]}: {count(nodes, 'node')}" for state, nodes in states.items())
    if taints:
        detail += f"; does not tolerate {some(sorted(taints))}"
    return Heat(f"{running:,}/{total:,}", _worst(states)[0], 1 - running / total, detail)


def _worst(states: Iterable[str]) -> tuple[Tone, str]:
    present = set(states)
    return next((shown for state, shown in _STATES.items() if state in present), ("unknown", "selects no node"))
