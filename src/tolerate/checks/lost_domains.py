"""What goes dark with each node, zone or pool."""

from collections.abc import Callable, Iterator

from tolerate.checks.impact import spell_failures
from tolerate.checks.registry import On, check
from tolerate.checks.remedies import remedy_for
from tolerate.cluster.state import per_state
from tolerate.kube.wording import some
from tolerate.results.findings import Finding, Remedy
from tolerate.results.impacts import DomainResult
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation


@per_state
def domain_results(after: Simulation) -> tuple[DomainResult, ...]:
    """Worst first: by the system workloads that go down, then by all."""
    system = {str(ref) for ref in after.roles} if after.change.losses else set()

    def harm(result: DomainResult) -> list[int]:
        lists = (result.down, result.degraded, result.at_risk, result.interrupted)
        return [-len(system.intersection(result.down)), *(-len(refs) for refs in lists)]

    return tuple(sorted((_result(after, name) for name in after.change.losses), key=harm))


def _result(after: Simulation, name: str) -> DomainResult:
    impacts = after.forecast.losses[name].run.impacts

    def having(test: Callable[[WorkloadImpact], bool]) -> tuple[str, ...]:
        found = sorted((ref for ref, impact in impacts.items() if test(impact) and after.is_reported(ref)))
        return tuple(str(each.ref) for each in after.by_stage(impacts[ref].workload for ref in found))

    return DomainResult(
        name,
        len(after.change.losses[name].nodes),
        down=having(lambda each: bool(each.stranded) and each.outcome == "down"),
        degraded=having(lambda each: bool(each.stranded) and each.outcome == "degraded"),
        interrupted=having(lambda each: not each.stranded and each.has_gap),
        at_risk=having(lambda each: not each.stranded and (each.is_at_risk or bool(each.preempted))),
    )


@check("workload-down", "workload-degraded", "no-ready-pod", "tight-fit", on=On.NODES, rank=20)
def lost_domains(after: Simulation) -> Iterator[Finding]:
    """One finding for each workload and kind of harm, however many domains would cause it."""
    domains: dict[tuple[str, str], list[str]] = {}
    for result in domain_results(after):
        harms = zip(_HARMS, (result.down, result.degraded, result.at_risk, result.interrupted), strict=True)
        for key in ((code, ref) for code, refs in harms for ref in refs):
            domains.setdefault(key, []).append(result.name)
    refs = {str(ref): ref for ref in after.impacts} if domains else {}
    for (code, subject), names in domains.items():
        impact = after.forecast.losses[names[0]].run.impacts[refs[subject]]
        lost = f"If {after.change.domain} {some(names).replace(' and ', ' or ')} is lost"
        remedy = Remedy("add-replicas", subject, f"Spread its replicas by {after.change.domain}, with room to spare.")
        yield Finding(
            code=code,
            severity="error" if impact.stranded else "warning",
            subject=subject,
            message=f"{lost}, {_HARMS[code]}.",
            evidence=tuple(f"no place: {reason}" for reason in spell_failures(after, impact))
            if impact.stranded
            else (),
            remedy=remedy_for(after, impact) if impact.stranded else remedy,
        )


_HARMS = {
    "workload-down": "it has no pod left",
    "workload-degraded": "some of its pods get no replacement",
    "tight-fit": "its pods compete for room, and may be preempted or get no place",
    "no-ready-pod": "it has no ready pod until its pods there are evicted and replaced",
}
