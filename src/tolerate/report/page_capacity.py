"""The page's table of capacity before and after a change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tolerate.kube.wording import count
from tolerate.report.page_columns import Grouping
from tolerate.results.impacts import CapacityResult, CheckReport, Usage
from tolerate.simulate.change import NodeChange
from tolerate.simulate.usage import Location, total

_CORE, _GI = 1000, 2**30


class Gauge(NamedTuple):
    text: str
    # None where what is allocatable is nothing, or not known.
    percent: int | None = None


_UNKNOWN = Gauge("not known")


class CapacityRow(NamedTuple):
    name: str
    nodes_before: str
    nodes_after: str
    # CPU before and after, then memory before and after.
    gauges: tuple[Gauge, ...]


class CapacityTable(NamedTuple):
    # The last is the total.
    rows: list[CapacityRow]
    caption: str


def capacity_table(report: CheckReport, change: NodeChange, grouping: Grouping) -> CapacityTable | None:
    if not report.capacity:
        return None
    groups = defaultdict(list)
    for each in report.capacity:
        groups[grouping.name_for(Location(each.pool, each.zone))].append(each)
    rows = [_row(name, groups[name]) for name in sorted(groups)]
    return CapacityTable([*rows, _row("Total", report.capacity)], " ".join(_caption(report, change)))


def _caption(report: CheckReport, change: NodeChange) -> Iterator[str]:
    if report.domains:
        yield f"The figures after are for the worst loss, that of {report.domains[0].name}."
    yield "Shows what pods request of what is allocatable, on the nodes that are neither cordoned nor down."
    if change.taints:
        yield "Tainted nodes count, though only pods that tolerate their taints can use them."
    if report.pools:
        yield "A pool's new nodes count only where a pod needs them."
    if report.drain and report.drain.stalled_wave:
        yield "The roll stalls, so there are no figures for after it."
        return
    if report.drain and report.drain.blockers:
        yield "Pods that stay on a cordoned node are not counted."
    if any(impact.stranded for impact in report.workloads):
        yield "Pods that get no replacement are not counted."


def _row(name: str, results: Sequence[CapacityResult]) -> CapacityRow:
    before = total(each.before for each in results)
    known = [each.after for each in results if each.after is not None]
    after = total(known) if known else None
    gauges = (_cpu(before), _cpu(after), _memory(before), _memory(after))
    return CapacityRow(name, f"{before.nodes:,}", f"{after.nodes:,}" if after else _UNKNOWN.text, gauges)


def _cpu(usage: Usage | None) -> Gauge:
    return _gauge(usage, usage.cpu_requested / _CORE, usage.cpu_allocatable / _CORE, "") if usage else _UNKNOWN


def _memory(usage: Usage | None) -> Gauge:
    return _gauge(usage, usage.memory_requested / _GI, usage.memory_allocatable / _GI, "Gi") if usage else _UNKNOWN


def _gauge(usage: Usage, requested: float, allocatable: float, unit: str) -> Gauge:
    if usage.nodes_of_unknown_size:
        return Gauge(f"{_number(requested)}{unit}; {count(usage.nodes_of_unknown_size, 'node')} of unknown size")
    if not allocatable:
        return Gauge("none")
    percent = round(100 * requested / allocatable)
    return Gauge(f"{_number(requested)}{unit} of {_number(allocatable)}{unit} ({percent}%)", percent)


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{round(amount, 2):g}"
