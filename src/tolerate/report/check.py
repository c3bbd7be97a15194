"""The text forms of `check`, `why` and `verify`, for one cluster and for several."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC
from textwrap import shorten
from typing import Any

from msgspec.structs import replace

from tolerate.kube.wording import count, some, when
from tolerate.report import text
from tolerate.results.findings import Diagnosis, Finding, WhyReport
from tolerate.results.fleet import ClusterResult, FleetReport, R
from tolerate.results.impacts import CheckReport
from tolerate.results.verification import Check, PastEviction, VerifyReport

_CLUSTER_STATUS = {0: "PASSED", 1: "FAILED", 3: "UNSEEN"}
_DETAIL_LENGTH = 220
_CHECK_COLOURS = {"failed": "red", "skipped": "yellow"}


def render_check(report: CheckReport, wide: bool = False) -> str:
    return text.paragraphs(
        text.heading(report, report.verdict, report.scope, report.exit_code()),
        _domains(report, wide),
        *text.findings(report, wide),
        ([] if report.domains else _applications(report, wide)) + _tally(report, wide),
        text.unseen(report, wide),
        text.next_step(report),
    )


def _domains(report: CheckReport, wide: bool) -> list[str]:
    """A row for each domain whose loss does any harm, while there is room."""
    harmful = [each for each in report.domains if each.down or each.degraded or each.interrupted or each.at_risk]
    shown, most = harmful[: text.limit(8, wide)], text.limit(1, wide)
    width = min(max((len(each.name) for each in shown), default=0), 44) + 2
    lines = [f"{'LOST':<{max(width, 6)}}DOWN  DEGRADED  INTERRUPTED  WORST"] if shown else []
    for each in shown:
        counts = f"{len(each.down):>4}  {len(each.degraded):>8}  {len(each.interrupted):>11}  "
        name = f"{text.harmless(each.name)[: width - 2]:<{max(width, 6)}}"
        lines += text.wrap(some(each.down or each.degraded or each.interrupted or each.at_risk, most), name + counts)
    if rest := len(harmful) - len(shown):
        lines.append(f"{rest:,} more do harm, all in -o wide.")
    if harmless := len(report.domains) - len(harmful):
        lines.append(f"{harmless:,} of {len(report.domains):,} can be lost with no harm.")
    return lines


def _applications(report: CheckReport, wide: bool) -> list[str]:
    """The applications that are evicted and have no finding of their own."""
    applications = [impact for impact in report.workloads if impact.role is None]
    lines, most = [], text.limit(3, wide)
    if moving := [impact for impact in applications if impact.outcome == "moves" and impact.evictions]:
        pods = sum(len(impact.evictions) for impact in moving)
        soonest = min(eviction.after for impact in moving for eviction in impact.evictions)
        nodes = sorted({node for impact in moving for node in impact.moves_to})
        lines += text.wrap(
            f"Applications that move: {some([impact.ref for impact in moving], most)} "
            f"({count(pods, 'pod')}, the first {when(soonest)}, with room on {some(nodes, most)})."
        )
    if exposed := [i.ref for i in applications if i.outcome == "unknown" and i.evicted_after is not None]:
        lines += text.wrap(f"Applications that a tainted node evicts: {some(exposed, most)}.")
    return lines


def _tally(report: CheckReport, wide: bool) -> list[str]:
    outcomes = Counter(impact.outcome for impact in report.workloads)
    parts = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.most_common())
    if outcomes.keys() == {"unknown"} and not any(impact.evictions for impact in report.workloads):
        parts = f"{sum(impact.evicted_after is None for impact in report.workloads):,} would not be evicted"
    lines = text.wrap(f"{count(len(report.workloads), 'workload')}: {parts or 'nothing to judge'}.")
    for impact in report.workloads if wide else ():
        lines += text.wrap(f"{impact.ref} ({impact.role or 'application'})", f"  {impact.outcome:<11}")
    return lines


def render_why(report: WhyReport, wide: bool = False) -> str:
    return text.paragraphs(
        # A warning or an incomplete answer is no reason for green.
        text.heading(report, report.verdict, (), report.exit_code() or (3 if report.exit_code("warning") else 0)),
        *text.findings(replace(report, findings=tuple(map(_with_certainty, report.findings))), wide),
        text.unseen(report, wide),
        text.next_step(report),
    )


def _with_certainty(finding: Finding) -> Finding:
    if isinstance(finding, Diagnosis) and finding.severity != "info":
        return replace(finding, message=f"{finding.message} ({finding.certainty.capitalize()}.)")
    return finding


def render_verify(report: VerifyReport, wide: bool = False) -> str:
    # The lists of checks and of evictions have said these already.
    said = {f"{check.name}: {check.detail}" for check in report.checks}
    unseen = tuple(item for item in report.unseen if item not in said)
    errors = tuple(f for f in report.findings if wide or (f.severity == "error" and f.code != "lost-to-eviction"))
    shown = replace(report, findings=errors, unseen=unseen)
    return text.paragraphs(
        text.heading(report, report.verdict, report.scope, report.exit_code()),
        [line for check in report.checks for line in _check(check, wide)],
        *text.findings(shown, wide),
        text.bullets("Recent evictions:", [_eviction(each) for each in report.evictions], text.limit(2, wide)),
        text.unseen(shown, wide),
        text.next_step(replace(report, findings=errors)),
    )


def _check(check: Check, wide: bool) -> list[str]:
    most = text.limit(_DETAIL_LENGTH, wide)
    detail = shorten(check.detail, most, placeholder=" ... all in -o wide", break_on_hyphens=False)
    return text.wrap(detail, f"{check.status.upper():<8}{check.name:<19}", colour=_CHECK_COLOURS.get(check.status))


def _eviction(eviction: PastEviction) -> str:
    node = f" from {eviction.node}" if eviction.node else ""
    time = f" at {eviction.time.astimezone(UTC):%H:%M:%S} UTC" if eviction.time else ""
    return f"{eviction.pod}{node}, by {eviction.cause}{time}{': still lost' if eviction.lost else ''}"


def render_cluster(cluster: ClusterResult[R], render: Callable[[R, bool], str], wide: bool = False) -> str:
    body = [render(cluster.report, wide)] if cluster.report else text.wrap(cluster.error or "", colour="yellow")
    return "\n".join([*text.wrap(cluster.context, "== ", bold=True), *body, ""])


def render_summary(report: FleetReport[Any], _wide: bool = False) -> str:
    lines = []
    for each in report.clusters:
        said = f"{each.context}: {each.report.verdict if each.report else each.error}"
        lines += text.wrap(said, f"{_CLUSTER_STATUS[each.exit_code]:<8}", colour=text.verdict_colour(each.exit_code))
    verdict = text.wrap(report.verdict, "== ", colour=text.verdict_colour(report.exit_code()), bold=True)
    return text.paragraphs(verdict, lines, text.next_step(report))
