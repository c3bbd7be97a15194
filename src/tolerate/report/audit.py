"""The text form of `check` with no change."""

from tolerate.model.impacts import CheckReport
from tolerate.report import text
from tolerate.report.why import next_step


def render_audit(report: CheckReport) -> str:
    colour = text.verdict_colour(report.exit_code())
    return text.paragraphs(
        text.wrap(report.verdict, colour=colour, bold=True) + [line for s in report.scope for line in text.wrap(s)],
        *text.findings(report.findings),
        text.unseen(report),
        next_step(report),
    )
