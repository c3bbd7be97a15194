"""The text form of `why`."""

from msgspec.structs import replace

from tolerate.report import text
from tolerate.results.findings import Diagnosis, Finding, WhyReport


def render_why(report: WhyReport) -> str:
    faulty = any(finding.severity != "info" for finding in report.findings)
    colour = "red" if report.exit_code() == 1 else "yellow" if faulty or report.unseen else "green"
    return text.paragraphs(
        text.wrap(report.verdict, colour=colour, bold=True),
        *text.findings(map(_with_certainty, report.findings)),
        text.unseen(report),
        text.next_step(report),
    )


def _with_certainty(finding: Finding) -> Finding:
    if isinstance(finding, Diagnosis) and finding.severity != "info":
        return replace(finding, message=f"{finding.message} ({finding.certainty.capitalize()}.)")
    return finding
