"""What SUNK's lock would break. It comes with any Slurm job, so an idle cluster is no safer than a busy one."""

from collections.abc import Iterator

from tolerate.analysis.causes.case import Case
from tolerate.analysis.impact.findings import ImpactFindings
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.scenario import scenario_for
from tolerate.model.findings import Finding, Remedy
from tolerate.model.taints import LOCK
from tolerate.model.workloads import Workload


def lock_exposure(case: Case, workloads: list[Workload]) -> Iterator[Finding]:
    if not case.lockable and LOCK not in case.index.taints:
        return
    scenario = scenario_for(case.snapshot, [LOCK])
    forecast = Forecast(case.snapshot, case.roles, scenario)
    describe = ImpactFindings(forecast)
    for workload in case.by_stage(each for each in workloads if each.ref in case.roles):
        for finding in describe.of(forecast.fates[workload.ref]):
            if finding.severity == "error":
                yield Finding(
                    code="exposed-to-lock",
                    severity="error",
                    subject=finding.subject,
                    message=f"When Slurm jobs lock SUNK's compute nodes with {LOCK}: {finding.message}",
                    evidence=finding.evidence,
                    remedy=Remedy("tolerate", finding.subject, "Tolerate the lock.", scenario.command("fix")),
                )
