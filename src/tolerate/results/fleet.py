"""One report for many clusters."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from tolerate.kube.wording import count, some
from tolerate.results.findings import Finding, Report, Value, worst_first
from tolerate.results.impacts import CheckReport
from tolerate.results.verification import VerifyReport

R = TypeVar("R", bound=CheckReport | VerifyReport)


class FleetFinding(Finding, frozen=True, kw_only=True):
    context: str


class ClusterResult(Value, Generic[R], frozen=True):
    context: str
    exit_code: int
    # Exactly one of the two is null.
    report: R | None
    error: str | None


class FleetReport(Report, Generic[R], frozen=True, kw_only=True):
    findings: tuple[FleetFinding, ...] = ()
    verdict: str
    clusters: tuple[ClusterResult[R], ...]

    @property
    def failed(self) -> bool:
        return any(cluster.exit_code == 1 for cluster in self.clusters)


def fleet_report(results: Iterable[ClusterResult[R]]) -> FleetReport[R]:
    clusters = tuple(results)
    reports = {cluster.context: cluster.report for cluster in clusters if cluster.report}
    findings = [_in_context(finding, context) for context, report in reports.items() for finding in report.findings]
    unseen = [
        f"{cluster.context}: {item}"
        for cluster in clusters
        for item in (cluster.report.unseen if cluster.report else [cluster.error])
    ]
    failing_first = sorted(clusters, key=lambda cluster: cluster.exit_code != 1)
    commands = (cluster.report.next_command for cluster in failing_first if cluster.report)
    return FleetReport(
        source=f"the clusters of contexts {some([cluster.context for cluster in clusters])}",
        verdict=_verdict(clusters),
        unseen=tuple(unseen),
        findings=worst_first(findings),
        clusters=clusters,
        next_command=next(filter(None, commands), None),
    )


def _in_context(finding: Finding, context: str) -> FleetFinding:
    return FleetFinding(context=context, **{name: getattr(finding, name) for name in Finding.__struct_fields__})


def _verdict(clusters: tuple[ClusterResult[Any], ...]) -> str:
    total = count(len(clusters), "cluster")
    failing, unanswered = ([cluster.context for cluster in clusters if cluster.exit_code == code] for code in (1, 3))
    sentences = [f"Failed in {len(failing)} of {total}: {some(failing)}."] if failing else []
    if unanswered:
        sentences.append(f"No full answer for {len(unanswered)} of {total}: {some(unanswered)}.")
    return " ".join(sentences) or f"Passed in {len(clusters)} of {total}."
