"""The text form of `check` with no change."""

from tolerate.model.impacts import CheckReport
from tolerate.report import text


def render_audit(report: CheckReport) -> str:
    return text.paragraphs(
        text.heading(report.verdict, report.scope, report.exit_code()),
        *text.findings(report.findings),
        text.unseen(report),
        text.next_step(report),
    )
