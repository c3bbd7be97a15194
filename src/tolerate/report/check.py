"""The text form of `check`."""

from collections import Counter

from msgspec.structs import replace

from tolerate.kube.wording import count, some, when
from tolerate.report import text
from tolerate.results.findings import Finding
from tolerate.results.impacts import CheckReport


def render_check(report: CheckReport) -> str:
    return text.paragraphs(
        text.heading(report.verdict, report.scope, report.exit_code()),
        # The closing command covers the tolerations, so they are not repeated under each finding.
        *text.findings(_condensed(report.findings), remedies=False),
        _applications(report) + _tally(report),
        text.unseen(report),
        _next(report),
    )


def _next(report: CheckReport) -> list[str]:
    if report.next_command:
        return text.command(report.next_command, "Next: ")
    if report.unseen:
        return ["Next: settle what was not seen, and check again."]
    # The add-ons' findings come after the next command is chosen.
    pressing = any(finding.severity != "info" for finding in report.findings)
    return ["Next: follow the remedies above." if pressing else "Next: nothing to fix."]


def _condensed(findings: tuple[Finding, ...]) -> list[Finding]:
    """Many workloads that merely move would bury the rest. Without their pods' names, alike ones share a paragraph."""
    if sum(finding.code == "workload-moves" for finding in findings) <= 3:
        return list(findings)
    return [replace(finding, evidence=()) if finding.code == "workload-moves" else finding for finding in findings]


def _applications(report: CheckReport) -> list[str]:
    """The applications that are evicted and have no finding of their own."""
    applications = [impact for impact in report.workloads if impact.role is None]
    lines = []
    if moving := [impact for impact in applications if impact.outcome == "moves"]:
        pods = sum(len(impact.evictions) for impact in moving)
        soonest = min(eviction.after for impact in moving for eviction in impact.evictions)
        nodes = sorted({node for impact in moving for node in impact.moves_to})
        lines += text.wrap(
            f"Applications that move: {some([impact.ref for impact in moving])} "
            f"({count(pods, 'pod')}, the first {when(soonest)}, with room on {some(nodes)})."
        )
    if exposed := [i.ref for i in applications if i.outcome == "unknown" and i.evicted_after is not None]:
        lines += text.wrap(f"Applications that a tainted node evicts: {some(exposed)}.")
    return lines


def _tally(report: CheckReport) -> list[str]:
    outcomes = Counter(impact.outcome for impact in report.workloads)
    if outcomes.keys() == {"unknown"}:
        staying = sum(1 for impact in report.workloads if impact.evicted_after is None)
        return text.wrap(f"{count(len(report.workloads), 'workload')}: {staying:,} would not be evicted.")
    parts = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.most_common())
    return text.wrap(f"{count(len(report.workloads), 'workload')}: {parts or 'nothing to judge'}.")
