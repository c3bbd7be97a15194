"""The text form of a plan, of its result, and of its export."""

from collections import defaultdict

from tolerate.kube.wording import count, some
from tolerate.report import text
from tolerate.results.plans import Change, ChangeReport, ExportedFile, ExportReport, Keeper

_COLOURS = {"planned": "cyan", "patched": "green", "failed": "red"}


def render_changes(report: ChangeReport, wide: bool = False) -> str:
    if isinstance(report, ExportReport):
        said: set[str] = set()
        verdict, entries = _export_verdict(report), [_file(file, said, wide) for file in report.files]
        entries += [_not_lasting(report, wide), _by_reason(report, "failed", wide)]
    else:
        verdict, entries = _verdict(report), [_change(each) for each in report.changes if each.result != "skipped"]
        entries += (_persistence("Admission policy", policy) for policy in report.policies)
        entries += (_persistence("EKS add-on", addon) for addon in report.addons)
    return text.paragraphs(
        text.heading(report, verdict, report.scope),
        *entries,
        _by_reason(report, "skipped", wide),
        *text.findings(report, wide),
        text.unseen(report, wide),
        () if isinstance(report, ExportReport) else _lifetime(report),
        [f"{result.title()}: {number}" for result, number in report.summary.items() if number or result != "planned"],
    )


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
    reason = change.reason[:1].upper() + change.reason[1:]
    if change.result == "failed":
        return lines + text.wrap(reason, "  ")
    verb = "Rolls" if change.method == "rollout" else "Restarts"
    how = f"{verb} {count(change.restarts, 'pod')}" if change.restarts else "No restart"
    how = "Changed in place, with no restart" if change.method == "in-place" else how
    lines += text.wrap(f"{reason}. {how}.", "  ")
    if change.lasts:
        lines += text.wrap(f"Owner: {change.owner}. Lasts through its upgrades.", "  ")
    elif change.to_last:
        impact = "may strip this" if change.lasts is None else "strips this"
        lines += text.wrap(f"Owner: {change.owner}. Its next upgrade {impact}: {change.to_last}.", "  ")
    return lines


def _persistence(kind: str, keeper: Keeper) -> list[str]:
    lines = text.wrap(f"{kind} {keeper.name}", f"{keeper.result:<8}", colour=_COLOURS.get(keeper.result))
    return lines + text.wrap(f"{keeper.reason[:1].upper()}{keeper.reason[1:].rstrip('.')}.", "  ")


def _by_reason(report: ChangeReport, result: str, wide: bool) -> list[str]:
    by_reason = defaultdict(list)
    for change in report.changes:
        if change.result == result:
            by_reason[change.reason].append(change.ref)
    sentences = (f"{reason}: {some(refs, text.limit(9, wide))}" for reason, refs in by_reason.items())
    return [line for sentence in sentences for line in text.wrap(sentence, f"{result:<8}")]


def _export_verdict(report: ExportReport) -> str:
    if not report.files:
        return "Nothing to export: no file was written."
    what = f"{count(len(report.files), 'file')} for {count(report.summary['planned'], 'workload')}"
    restarts = sum(change.restarts for change in report.changes)
    cost = f" Applying the export restarts {count(restarts, 'pod')}." if restarts else ""
    return f"{'Wrote' if report.written else 'Would write'} {what}. The cluster was not changed.{cost}"


def _file(file: ExportedFile, said: set[str], wide: bool) -> list[str]:
    """Advice that an earlier file has given is not repeated."""
    state = {"replaced": ", in place of an earlier export", "unchanged": ", as before"}.get(file.state, "")
    lines = text.wrap(f"{file.path} ({file.format}{state})", "", "    ", colour="cyan")
    lines += text.wrap(f"For {some(file.workloads, text.limit(9, wide))}.", "  ")
    if file.how not in said:
        lines += text.wrap(file.how, "  ")
    said.add(file.how)
    return lines + (text.command(file.command, "    ") if file.command else [])


def _not_lasting(report: ExportReport, wide: bool) -> list[str]:
    by_owner = defaultdict(list)
    for change in report.changes:
        if change.result == "planned" and change.lasts is False:
            by_owner[change.owner, change.to_last].append(change.ref)
    lines, most = [], text.limit(3, wide)
    for (owner, to_last), refs in by_owner.items():
        lines += text.wrap(f"{some(refs, most)}: this does not reach its owner, {owner}; {to_last}.", "note    ")
    return lines
