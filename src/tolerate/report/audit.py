"""The text form of `check` with no change."""

from tolerate.model.impacts import CheckReport
from tolerate.report import text


def render_audit(report: CheckReport) -> str:
    colour = {0: "green", 1: "red", 3: "yellow"}[report.exit_code()]
    faulty = any(finding.severity != "info" for finding in report.findings)
    otherwise = "Next: follow the first remedy." if faulty else "Next: nothing to fix."
    return text.paragraphs(
        text.wrap(report.verdict, colour=colour, bold=True) + [line for s in report.scope for line in text.wrap(s)],
        *text.findings(report.findings),
        text.unseen(report),
        text.command(report.next_command, "Next: ") if report.next_command else [otherwise],
    )
