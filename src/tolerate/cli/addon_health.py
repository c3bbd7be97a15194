"""`--eks` for the commands that only read."""

from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import replace

from tolerate.cli.eks import EksAccess
from tolerate.cli.source import Source
from tolerate.kube.errors import NoAnswerError
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import some
from tolerate.results.findings import Finding, WhyReport, worst_first
from tolerate.results.impacts import CheckReport

R = TypeVar("R", CheckReport, WhyReport)


def with_addon_health(report: R, snapshot: Snapshot, eks: EksAccess, source: Source) -> R:
    """What the cluster showed still stands if AWS cannot be asked."""
    if not eks.wanted:
        return report
    from tolerate.api.addon_health import addon_findings

    client = eks.client(source)
    try:
        with ThreadPoolExecutor(8) as pool:
            addons = list(pool.map(client.addon, client.addon_names()))
    except NoAnswerError as error:
        verdict = f"{report.verdict} The add-ons were not seen."
        return replace(report, verdict=verdict, unseen=(*report.unseen, f"add-ons: {error}"))
    found: list[Finding] = list(addon_findings(snapshot, addons))
    if not found:
        return report
    # First, since the verdict may go on to call the change itself safe.
    verdict = f"Unhealthy in EKS: {some([finding.subject for finding in found])}. {report.verdict}"
    findings = (*report.findings, *found)
    # `why` puts the root cause first, whatever its severity.
    return replace(
        report, verdict=verdict, findings=findings if isinstance(report, WhyReport) else worst_first(findings)
    )
