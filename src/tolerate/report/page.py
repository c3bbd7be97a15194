"""The HTML form of `check` and `coverage`: one page that loads nothing, with a heat map of workloads by pool."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tolerate.kube.nodes import INSTANCE_TYPE, Node
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some, when
from tolerate.platforms.catalogue import POOL_LABELS
from tolerate.report.text import harmless, harmless_command, verdict_colour
from tolerate.results.coverage import CoverageReport, Row
from tolerate.results.impacts import CheckReport, Impact
from tolerate.simulate.change import NodeChange

Tone = Literal["bad", "risky", "unknown", "moves", "fine"]

_MOST_ROWS = 1000
_WORST_FIRST: tuple[Tone, ...] = ("bad", "risky", "unknown", "moves", "fine")
_MOST_POOLS = 24
_NAMING_LABELS = (*POOL_LABELS, "pool", INSTANCE_TYPE)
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


def render_page(report: CheckReport | CoverageReport, snapshot: Snapshot, change: NodeChange) -> str:
    if isinstance(report, CheckReport):
        heat = _check_map(report, snapshot, change)
    else:
        heat = _coverage_map(report, snapshot, change)
    rows = sorted(heat.rows if heat else (), key=lambda row: (_WORST_FIRST.index(row.tone), row.role is None, row.ref))
    page = _TEMPLATES.get_template("page.html").render(
        report=report, heat=heat, rows=rows[:_MOST_ROWS], left_out=Counter(row.status for row in rows[_MOST_ROWS:])
    )
    # In ASCII, it survives whatever encoding a shell redirects it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _shown(value: object) -> object:
    """Markup is the page's own. Any other text may be a cluster's."""
    return f"{value:,}" if isinstance(value, int) else value if isinstance(value, Markup) else harmless(str(value))


_TEMPLATES = Environment(
    loader=PackageLoader("tolerate.report", "."), autoescape=True, finalize=_shown, undefined=StrictUndefined
)
_TEMPLATES.filters.update(digest=_digest, count=count, command=harmless_command, colour=verdict_colour)


def _check_map(report: CheckReport, snapshot: Snapshot, change: NodeChange) -> HeatMap | None:
    if not snapshot.nodes:
        return _template_map(report) if change.taints else None
    pool_of = _pools(snapshot.nodes)
    workloads = {str(ref): workload for ref, workload in snapshot.workloads.items()}
    rows = []
    for impact in report.workloads:
        pods = Counter(pool_of.get(pod.spec.node_name, _UNPLACED) for pod in workloads[impact.ref].pods)
        evicted = Counter(pool_of.get(eviction.node, _UNPLACED) for eviction in impact.evictions)
        cells = {pool: _pods_cell(impact, pool, evicted[pool], total) for pool, total in pods.items()}
        rows.append(HeatRow(impact.ref, impact.role, impact.outcome, _OUTCOMES[impact.outcome], cells))
    columns = dict(Counter(pool_of.values()).most_common())
    if any(_UNPLACED in row.cells for row in rows):
        columns[_UNPLACED] = 0
    caption = "Each cell counts a workload's pods in a pool. 2/5 means that 2 of the 5 are evicted."
    legend: dict[Tone, str] = {
        "bad": "pods are lost, or loop",
        "risky": "no place to restart",
        "unknown": "not known",
        "moves": "evicted, with room elsewhere",
        "fine": "not evicted",
    }
    return HeatMap(columns, rows, caption, legend)


def _pods_cell(impact: Impact, pool: str, evicted: int, total: int) -> Heat:
    tone, pods = _OUTCOMES[impact.outcome], count(total, "pod")
    if evicted:
        return Heat(f"{evicted:,}/{total:,}", tone, evicted / total, f"{evicted:,} of {pods} evicted")
    if pool == _UNPLACED:
        return Heat(f"{total:,}", "unknown", 1, f"{pods} pending, or on a node that was not read")
    return Heat(f"{total:,}", tone if tone in ("risky", "unknown") else "fine", 0, f"{pods}, none evicted")


def _template_map(report: CheckReport) -> HeatMap:
    column, rows = "on a tainted node", []
    for impact in report.workloads:
        after = impact.evicted_after
        tone: Tone = "fine" if after is None else "bad" if impact.role else "risky"
        cell = Heat("stays" if after is None else f"evicted {when(after)}", tone, after is not None, "")
        rows.append(HeatRow(impact.ref, impact.role, "stays" if after is None else "evicted", tone, {column: cell}))
    legend: dict[Tone, str] = {"bad": "system workload evicted", "risky": "application evicted", "fine": "not evicted"}
    return HeatMap({column: 0}, rows, "No nodes were read, so this goes by tolerations alone.", legend)


def _coverage_map(report: CoverageReport, snapshot: Snapshot, change: NodeChange) -> HeatMap | None:
    pool_of = _pools(change.applied_to(snapshot.nodes))
    if not pool_of:
        return None
    shares = [Counter(pool_of[name] for name in group.nodes) for group in report.groups]
    caption = "Each cell counts the nodes that a DaemonSet selects in a pool. 2/5 means that it can run on 2 of the 5."
    legend: dict[Tone, str] = {"bad": "kept off, or loops", "risky": "lost at its next restart", "fine": "runs"}
    rows = [_coverage_row(row, shares) for row in report.matrix]
    return HeatMap(dict(Counter(pool_of.values()).most_common()), rows, caption, legend)


def _coverage_row(row: Row, shares: Sequence[Counter[str]]) -> HeatRow:
    states: dict[str, Counter[str]] = defaultdict(Counter)
    taints: dict[str, set[str]] = defaultdict(set)
    for cell, pools in zip(row.cells, shares, strict=True):
        for pool, nodes in pools.items() if cell.state in _STATES else ():
            states[pool][cell.state] += nodes
            taints[pool].update(cell.untolerated)
    cells = {pool: _nodes_cell(counts, taints[pool]) for pool, counts in states.items()}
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


def _pools(nodes: Sequence[Node]) -> dict[str, str]:
    """Each node's column. Past a screenful, the smallest pools share one."""
    named = {node.name: next(filter(None, map(node.labels.get, _NAMING_LABELS)), "no pool") for node in nodes}
    sizes = Counter(named.values())
    if len(sizes) <= _MOST_POOLS:
        return named
    kept = dict(sizes.most_common(_MOST_POOLS - 1))
    rest = count(len(sizes) - len(kept), "smaller pool")
    return {name: pool if pool in kept else rest for name, pool in named.items()}
