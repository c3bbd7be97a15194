"""The text form of a plan, and of its result."""

from collections import defaultdict

from tolerate.model.plans import Change, ChangeReport
from tolerate.model.wording import count, some
from tolerate.report import text

_COLOURS = {"planned": "cyan", "patched": "green", "failed": "red"}


def render_changes(report: ChangeReport) -> str:
    summary = report.summary
    return text.paragraphs(
        text.wrap(_verdict(report), bold=True) + [line for s in report.scope for line in text.wrap(s)],
        *(_change(change) for change in report.changes if change.result != "skipped"),
        _skipped(report),
        *text.findings(report.findings),
        text.unseen(report),
        [f"{result.title()}: {number}" for result, number in summary.items() if number or result != "planned"],
    )


def _verdict(report: ChangeReport) -> str:
    summary = report.summary
    restarts = count(sum(c.restarts for c in report.changes if c.result != "failed"), "pod")
    failures = f" {count(summary['failed'], 'change')} failed." if summary["failed"] else ""
    if summary["planned"]:
        refusals = f" {summary['failed']} cannot be changed." if failures else ""
        return f"Plan: change {count(summary['planned'], 'workload')}, restarting {restarts}.{refusals}"
    if summary["patched"]:
        return f"Changed {count(summary['patched'], 'workload')}, restarting {restarts}.{failures}"
    return failures.strip() or "Nothing to change."


def _change(change: Change) -> list[str]:
    role = f" ({change.role})" if change.role else ""
    lines = text.wrap(change.ref + role, f"{change.result:<8}", colour=_COLOURS[change.result])
    reason = change.reason if change.reason.startswith(change.ref) else change.reason[:1].upper() + change.reason[1:]
    if change.result == "failed":
        return lines + text.wrap(reason, "  ")
    how = f"Rolls {count(change.restarts, 'pod')}" if change.restarts else "No restart"
    lines += text.wrap(
        f"{reason}. {'Changed in place, with no restart' if change.method == 'in-place' else how}.", "  "
    )
    if change.lasts:
        lines += text.wrap(f"Owner: {change.owner}. Lasts through its upgrades.", "  ")
    elif change.to_last:
        fate = "may strip this" if change.lasts is None else "strips this"
        lines += text.wrap(f"Owner: {change.owner}. Its next upgrade {fate}: {change.to_last}.", "  ")
    return lines


def _skipped(report: ChangeReport) -> list[str]:
    by_reason = defaultdict(list)
    for change in report.changes:
        if change.result == "skipped":
            by_reason[change.reason].append(change.ref)
    return [line for reason, refs in by_reason.items() for line in text.wrap(f"{reason}: {some(refs, 9)}", "skipped ")]
