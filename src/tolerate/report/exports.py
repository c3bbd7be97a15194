"""The text form of an export."""

from collections import defaultdict

from tolerate.kube.wording import count, some
from tolerate.report import text
from tolerate.report.changes import left_out, scope
from tolerate.results.exports import ExportedFile, ExportReport


def render_export(report: ExportReport) -> str:
    said: set[str] = set()
    return text.paragraphs(
        text.heading(_verdict(report), scope(report)),
        *(_file(file, said) for file in report.files),
        _not_lasting(report),
        left_out(report, "skipped") + left_out(report, "failed"),
        *text.findings(report.findings),
        text.unseen(report),
        [f"{result.title()}: {number}" for result, number in report.summary.items()],
    )


def _verdict(report: ExportReport) -> str:
    if not report.files:
        return "Nothing to export: no file was written."
    what = f"{count(len(report.files), 'file')} for {count(report.summary['planned'], 'workload')}"
    restarts = sum(change.restarts for change in report.changes)
    cost = f" Applying the export restarts {count(restarts, 'pod')}." if restarts else ""
    return f"{'Wrote' if report.written else 'Would write'} {what}. The cluster was not changed.{cost}"


def _file(file: ExportedFile, said: set[str]) -> list[str]:
    """Advice that an earlier file has given is not repeated."""
    state = {"replaced": ", in place of an earlier export", "unchanged": ", as before"}.get(file.state, "")
    lines = text.wrap(f"{file.path} ({file.format}{state})", "", "    ", colour="cyan")
    lines += text.wrap(f"For {some(file.workloads, 9)}.", "  ")
    if file.how not in said:
        lines += text.wrap(file.how, "  ")
    said.add(file.how)
    return lines + (text.command(file.command, "    ") if file.command else [])


def _not_lasting(report: ExportReport) -> list[str]:
    by_owner = defaultdict(list)
    for change in report.changes:
        if change.result == "planned" and change.lasts is False:
            by_owner[change.owner, change.to_last].append(change.ref)
    return [
        line
        for (owner, to_last), refs in by_owner.items()
        for line in text.wrap(f"{some(refs)}: this does not reach its owner, {owner}; {to_last}.", "note    ")
    ]
