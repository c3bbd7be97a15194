"""Replacements that compete for room: those that preempt, and those whose fate the scheduler's choices decide."""

from collections.abc import Iterator

from tolerate.checks.impact import spell_failures
from tolerate.checks.registry import On, check
from tolerate.kube.wording import count, some
from tolerate.results.findings import Finding, Remedy
from tolerate.simulate.simulation import Simulation

_ADD_ROOM = "Add a node first, or move the largest pods first, so that every order of the replacements fits."


@check("pods-preempted", on=On.ANY_CHANGE, rank=22)
def preemptions(after: Simulation) -> Iterator[Finding]:
    for impact in (each for each in after.reported if each.preempted and not (each.stranded or after.change.losses)):
        ref, preemptors = str(impact.workload.ref), sorted({by for _, by in impact.preempted})
        yield Finding(
            code="pods-preempted",
            severity="warning",
            subject=ref,
            message=f"The replacements of {some(preemptors)} preempt {count(len(impact.preempted), 'pod')} of it.",
            evidence=(f"preempted: {some([f'{pod.name} on {pod.spec.node_name}' for pod, _ in impact.preempted])}",),
            remedy=Remedy("add-nodes", ref, "Add room first: preemption asks no disruption budget."),
        )


@check("tight-fit", on=On.ANY_CHANGE, rank=23)
def tight_fits(after: Simulation) -> Iterator[Finding]:
    outlook = after.forecast.outlook
    at_risk = [each for each in after.reported if each.is_at_risk and not after.change.losses]
    for impact in at_risk:
        ref, more = str(impact.workload.ref), " more" * bool(impact.stranded)
        harm = (
            f"{impact.may_strand:,}{more} of its pods may get no place"
            if impact.may_strand
            else "all of its ready pods may be preempted"
        )
        unmountable = [failure for failure in impact.failures if failure.rule in ("no-driver", "attached-elsewhere")]
        advice = f"Keep it off the nodes where {unmountable[0]}." if unmountable else _ADD_ROOM
        yield Finding(
            code="tight-fit",
            severity="warning",
            subject=ref,
            message=f"Depending on the scheduler's choice of order and nodes, {harm}.",
            evidence=tuple(f"no place then: {reason}" for reason in spell_failures(after, impact) if impact.may_strand),
            remedy=Remedy("add-nodes", ref, advice),
        )
    if outlook.may_block or outlook.may_finish or (outlook.varies and not at_risk):
        blocked = outlook.may_block or outlook.run.blocked
        stranded = (each.workload.ref for each in outlook.run.impacts.values() if each.stranded)
        subject = str(
            next(iter([*(each.budgets[0].budget.ref for each in blocked if each.budgets), *stranded]), "the change")
        )
        ending = "the drain may hang here" if outlook.may_block else "the change may do less harm than is shown"
        message = f"Depending on the scheduler's choice of order and nodes, {ending}."
        remedy = Remedy("add-nodes", subject, _ADD_ROOM)
        yield Finding(code="tight-fit", severity="warning", subject=subject, message=message, remedy=remedy)
