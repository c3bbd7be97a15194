"""The text form of `verify`."""

from datetime import UTC

from msgspec.structs import replace

from tolerate.report import text
from tolerate.results.verification import Check, PastEviction, VerifyReport

_COLOURS = {"failed": "red", "skipped": "yellow"}
_EVICTIONS_SHOWN = 8


def render_verify(report: VerifyReport) -> str:
    # The list of checks has said these already.
    said = tuple(f"{check.name}: " for check in report.checks)
    unseen = tuple(item for item in report.unseen if not item.startswith(said))
    errors = (f for f in report.findings if f.severity == "error" and f.code != "lost-to-eviction")
    return text.paragraphs(
        text.heading(report.verdict, report.scope, report.exit_code()),
        [line for check in report.checks for line in _check(check)],
        *text.findings(errors, remedies=False),
        _evictions(report.evictions),
        text.unseen(replace(report, unseen=unseen)),
        _next(report),
    )


def _check(check: Check) -> list[str]:
    opening = f"{check.status.upper():<8}{check.name:<19}"
    colour = _COLOURS.get(check.status)
    # A failure's detail is a list of workloads, which reads best one to a line.
    parts = check.problems or [check.detail]
    openings = [opening, *[" " * len(opening)] * (len(parts) - 1)]
    return [line for part, first in zip(parts, openings, strict=True) for line in text.wrap(part, first, colour=colour)]


def _evictions(evictions: tuple[PastEviction, ...]) -> list[str]:
    lines = ["Recent evictions:"] if evictions else []
    for eviction in evictions[:_EVICTIONS_SHOWN]:
        node = f" from {eviction.node}" if eviction.node else ""
        time = f" at {eviction.time.astimezone(UTC):%H:%M:%S} UTC" if eviction.time else ""
        lost = ": still lost" if eviction.lost else ""
        lines += text.wrap(f"{eviction.pod}{node}, by {eviction.cause}{time}{lost}", "  - ")
    if (rest := len(evictions) - _EVICTIONS_SHOWN) > 0:
        lines.append(f"  - {rest:,} more, all in -o json")
    return lines


def _next(report: VerifyReport) -> list[str]:
    if report.next_command:
        return text.command(report.next_command, "Next: ")
    if report.failed:
        return ["Next: follow the remedy above, and verify again."]
    return ["Next: supply what the skipped checks need, and verify again." if report.unseen else "Next: nothing to do."]
