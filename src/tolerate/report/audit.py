"""The text form of `check` with no change."""

from tolerate.report import text
from tolerate.results.impacts import CheckReport


def render_audit(report: CheckReport) -> str:
    return text.paragraphs(
        text.heading(report.verdict, report.scope, report.exit_code()),
        *text.findings(report.findings),
        text.unseen(report),
        text.next_step(report),
    )
