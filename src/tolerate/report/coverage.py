"""The text form of `coverage`."""

from itertools import islice
from string import ascii_uppercase

from tolerate.kube.wording import count, some
from tolerate.report import text
from tolerate.results.coverage import Cell, CoverageReport

_MOST_GROUPS = 24
_NAME_WIDTH = 46
_CELL_WIDTH = 13
_PER_TABLE = (text.WIDTH - _NAME_WIDTH) // _CELL_WIDTH
_STATES = {"kept-off": "OFF", "until-restart": "RESTART", "loops": "LOOPS", "not-selected": "-"}
_LEGEND = {
    "runs": "no taint is in its way",
    "own": "runs, by a toleration of its own for that key",
    "keyless": "runs, by a keyless operator: Exists, which matches every taint's key",
    "added": "runs, by a toleration that the DaemonSet controller adds",
    "OFF": "kept off by the taints with those numbers",
    "RESTART": "running now, but lost at its next restart",
    "LOOPS": "evicted by a timed toleration, and recreated, without end",
    "-": "not selected",
}


def render_coverage(report: CoverageReport, wide: bool = False) -> str:
    groups = report.groups[: text.limit(_MOST_GROUPS, wide)]
    numbers = {taint: n for n, taint in enumerate(dict.fromkeys(t for group in groups for t in group.taints), 1)}
    starts = range(0, len(groups) if report.matrix else 0, _PER_TABLE)
    return text.paragraphs(
        text.heading(report, report.verdict, report.scope, report.exit_code()),
        _groups(report, numbers, wide),
        *(_table(report, range(start, min(start + _PER_TABLE, len(groups))), numbers) for start in starts),
        _legend(report, len(groups)),
        *text.findings(report, wide),
        text.unseen(report, wide),
        text.next_step(report),
    )


def _letter(column: int) -> str:
    return f"{ascii_uppercase[column % 26]}{column // 26 or ''}"


def _groups(report: CoverageReport, numbers: dict[str, int], wide: bool) -> list[str]:
    lines, most = [], text.limit(_MOST_GROUPS, wide)
    for column, group in enumerate(report.groups[:most]):
        pool = "" if group.name in group.nodes else f" of {group.name}"
        taints = ", ".join(f"[{numbers[taint]}] {taint}" for taint in group.taints) or "no taint"
        said = f"{count(len(group.nodes), 'node')}{pool} ({some(group.nodes, text.limit(2, wide))}): {taints}"
        lines += text.wrap(said, f"{_letter(column)}  ")
    if (rest := len(report.groups) - most) > 0:
        lines.append(f"{count(rest, 'more group')}, all in -o wide")
    return lines


def _table(report: CoverageReport, columns: range, numbers: dict[str, int]) -> list[str]:
    def line(name: str, cells: list[str]) -> str:
        name = name if len(name) < _NAME_WIDTH else f"...{name[4 - _NAME_WIDTH :]}"
        return (name.ljust(_NAME_WIDTH) + "".join(cell.ljust(_CELL_WIDTH) for cell in cells)).rstrip()

    rows = [line("DAEMONSET", [_letter(column) for column in columns])]
    for row in report.matrix:
        name = text.harmless(row.ref.removeprefix("DaemonSet/"))
        rows.append(line(name, [_spell(row.cells[column], numbers) for column in columns]))
    return rows


def _words(cell: Cell) -> list[str]:
    if cell.state != "runs":
        return [_STATES[cell.state]]
    return sorted({"added" if each.origin == "controller" else each.origin for each in cell.tolerated}) or ["runs"]


def _spell(cell: Cell, numbers: dict[str, int]) -> str:
    which = ",".join(str(numbers[taint]) for taint in cell.untolerated)
    spelt = f"{'+'.join(_words(cell))} {which}".strip()
    return spelt if len(spelt) < _CELL_WIDTH else f"{spelt[: _CELL_WIDTH - 3]}.."


def _legend(report: CoverageReport, columns: int) -> list[str]:
    used = {word for row in report.matrix for cell in islice(row.cells, columns) for word in _words(cell)}
    return [f"{word:<9}{meaning}" for word, meaning in _LEGEND.items() if word in used]
