"""The text form of `check` and `verify` across clusters."""

from collections.abc import Callable
from typing import Any

from tolerate.report import text
from tolerate.results.fleet import ClusterResult, FleetReport, R

_STATUS = {0: "PASSED", 1: "FAILED", 3: "UNSEEN"}


def render_cluster(cluster: ClusterResult[R], render: Callable[[R], str]) -> str:
    body = [render(cluster.report)] if cluster.report else text.wrap(cluster.error or "", colour="yellow")
    return "\n".join([*text.wrap(cluster.context, "== ", bold=True), *body, ""])


def render_summary(report: FleetReport[Any]) -> str:
    return text.paragraphs(
        text.wrap(report.verdict, "== ", colour=text.verdict_colour(report.exit_code()), bold=True),
        [line for cluster in report.clusters for line in _line(cluster)],
        _next(report),
    )


def _line(cluster: ClusterResult[Any]) -> list[str]:
    said = f"{cluster.context}: {cluster.report.verdict if cluster.report else cluster.error}"
    return text.wrap(said, f"{_STATUS[cluster.exit_code]:<8}", colour=text.verdict_colour(cluster.exit_code))


def _next(report: FleetReport[Any]) -> list[str]:
    if report.next_command:
        return text.command(report.next_command, "Next: ")
    if report.failed:
        return ["Next: follow the remedies above."]
    return ["Next: restore access to what was not seen, and run it again." if report.unseen else "Next: nothing to do."]
