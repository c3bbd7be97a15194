"""The text form of a plan, and of its result."""

from collections import defaultdict

from tolerate.kube.wording import count, some
from tolerate.report import text
from tolerate.results.plans import Change, ChangeReport, Keeper

_COLOURS = {"planned": "cyan", "patched": "green", "failed": "red"}


def render_changes(report: ChangeReport) -> str:
    summary = report.summary
    return text.paragraphs(
        text.heading(_verdict(report), scope(report)),
        *(_change(change) for change in report.changes if change.result != "skipped"),
        *(_keeper("Admission policy", keeper) for keeper in report.policies),
        *(_keeper("EKS add-on", keeper) for keeper in report.addons),
        left_out(report, "skipped"),
        *text.findings(report.findings),
        text.unseen(report),
        _lifetime(report),
        [f"{result.title()}: {number}" for result, number in summary.items() if number or result != "planned"],
    )


def scope(report: ChangeReport) -> tuple[str, ...]:
    return f"Source: {report.source}.", *report.scope


def _lifetime(report: ChangeReport) -> list[str]:
    repairs = [change for change in report.changes if change.result != "failed" and (change.lasts or change.to_last)]
    if not repairs:
        return []
    stripped = sum(change.lasts is False for change in repairs)
    doubtful = sum(change.lasts is None for change in repairs)
    sentence = f"The next upgrade will strip {stripped} of {count(len(repairs), 'repair')}"
    sentence += f", and may strip {doubtful} more." if doubtful else "."
    return text.wrap(sentence + (" Each entry says what makes it last." if stripped or doubtful else ""))


def _verdict(report: ChangeReport) -> str:
    sentences = [_workloads_verdict(report)]
    for result, opening in (("planned", "To update:"), ("patched", "Updated"), ("failed", "Cannot update")):
        names = [f"the admission policy {keeper.name}" for keeper in report.policies if keeper.result == result]
        names += [f"the add-on {keeper.name}" for keeper in report.addons if keeper.result == result]
        if names:
            sentences.append(f"{opening} {some(names)}.")
    if not sentences[0] and sentences[1:]:
        sentences[0] = "No workload to change."
    return " ".join(sentences) or "Nothing to change."


def _workloads_verdict(report: ChangeReport) -> str:
    summary = report.summary
    restarts = count(sum(c.restarts for c in report.changes if c.result != "failed"), "pod")
    failures = f" {count(summary['failed'], 'change')} failed." if summary["failed"] else ""
    if summary["planned"]:
        refusals = f" {summary['failed']} cannot be changed." if failures else ""
        return f"Plan: change {count(summary['planned'], 'workload')}, restarting {restarts}.{refusals}"
    if summary["patched"]:
        return f"Changed {count(summary['patched'], 'workload')}, restarting {restarts}.{failures}"
    return failures.strip()


def _change(change: Change) -> list[str]:
    role = f" ({change.role})" if change.role else ""
    lines = text.wrap(change.ref + role, f"{change.result:<8}", colour=_COLOURS[change.result])
    reason = change.reason if change.reason.startswith(change.ref) else change.reason[:1].upper() + change.reason[1:]
    if change.result == "failed":
        return lines + text.wrap(reason, "  ")
    verb = "Rolls" if change.method == "rollout" else "Restarts"
    how = f"{verb} {count(change.restarts, 'pod')}" if change.restarts else "No restart"
    lines += text.wrap(
        f"{reason}. {'Changed in place, with no restart' if change.method == 'in-place' else how}.", "  "
    )
    if change.lasts:
        lines += text.wrap(f"Owner: {change.owner}. Lasts through its upgrades.", "  ")
    elif change.to_last:
        impact = "may strip this" if change.lasts is None else "strips this"
        lines += text.wrap(f"Owner: {change.owner}. Its next upgrade {impact}: {change.to_last}.", "  ")
    return lines


def _keeper(kind: str, keeper: Keeper) -> list[str]:
    lines = text.wrap(f"{kind} {keeper.name}", f"{keeper.result:<8}", colour=_COLOURS.get(keeper.result))
    return lines + text.wrap(f"{keeper.reason[:1].upper()}{keeper.reason[1:].rstrip('.')}.", "  ")


def left_out(report: ChangeReport, result: str) -> list[str]:
    by_reason = defaultdict(list)
    for change in report.changes:
        if change.result == result:
            by_reason[change.reason].append(change.ref)
    return [line for why, refs in by_reason.items() for line in text.wrap(f"{why}: {some(refs, 9)}", f"{result:<8}")]
