"""Disruption budgets that will block the drain."""

from collections.abc import Iterator
from typing import NamedTuple

from tolerate.checks.registry import On, check
from tolerate.kube.controllers import BudgetSpec, PodDisruptionBudget
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count, some
from tolerate.results.findings import Action, Finding, Remedy
from tolerate.scheduler.rollouts import desired_healthy, lacking_scale
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation

Members = list[tuple[WorkloadImpact, Pod]]


class Obstacle(NamedTuple):
    cause: str
    advice: str
    action: Action = "relax-budget"


@check("budget-blocks-drain", reads=(PodDisruptionBudget,), on=On.POOLS, rank=30)
def blocking_budgets(after: Simulation) -> Iterator[Finding]:
    covered_by: dict[int, PodDisruptionBudget] = {}
    for budget, pods in after.before.budgets if after.change.removed else ():
        covered = [(after.impacts[workload.ref], pod) for workload, pod in pods]
        drained = [(impact, pod) for impact, pod in covered if _is_drained(after, impact, pod)]
        other = next((covered_by[id(pod)] for _, pod in drained if id(pod) in covered_by), None)
        covered_by |= {id(pod): budget for _, pod in drained}
        if not after.is_reported(budget.ref):
            continue
        if other:
            cause = f"{other.ref} covers the same pods, and a pod under two budgets cannot be evicted"
            yield _finding(budget, drained, Obstacle(cause, "Delete one of the two, or narrow its selector."))
        elif drained and (obstacle := _obstacle(budget.spec, covered, drained)):
            yield _finding(budget, drained, obstacle)


def _is_drained(after: Simulation, impact: WorkloadImpact, pod: Pod) -> bool:
    left_alone = impact.workload.is_daemon_set or impact.workload.is_static
    # The eviction API asks no budget about a Pending pod.
    return pod.spec.node_name in after.change.removed and not left_alone and pod.status.phase != "Pending"


def _obstacle(spec: BudgetSpec, covered: Members, drained: Members) -> Obstacle | None:
    """Mirrors the eviction API's use of the budget's status."""
    impacts = {impact for impact, _ in covered}
    workloads = {impact.workload for impact in impacts}
    ready = sum(pod.ready for _, pod in covered)
    ready_drained = sum(pod.ready for _, pod in drained)
    if ready_drained and (unscalable := lacking_scale(spec, workloads)):
        cause = f"it is relative to a number of replicas, which {some(unscalable)} lacks, so it allows no eviction"
        return Obstacle(cause, "Give it a whole number as minAvailable, or delete it for the drain.")
    needed = desired_healthy(spec, workloads)
    needs = f"it needs {count(needed, 'ready pod')}"
    if (ready <= needed and ready_drained) or (ready < needed and spec.unhealthy_pod_eviction_policy != "AlwaysAllow"):
        advice = "Add a replica" if ready == len(covered) else "Repair the pods that are not ready"
        return Obstacle(
            f"{needs} and has {ready}, so it allows no eviction", f"{advice}, or loosen the budget for now."
        )
    # Each eviction is made up for before the next, except those whose replacement has no place.
    lost = min(sum(impact.stranded for impact in impacts), ready_drained)
    if lost and ready - lost < needed:
        advice = "Give the replacements a place first. Loosening the budget would only let the outage happen."
        return Obstacle(f"{needs}, and {ready - lost or 'none'} will have a place", advice, "add-nodes")
    return None


def _finding(budget: PodDisruptionBudget, drained: Members, obstacle: Obstacle) -> Finding:
    nodes = sorted({pod.spec.node_name for _, pod in drained})
    return Finding(
        code="budget-blocks-drain",
        severity="error",
        subject=str(budget.ref),
        message=f"It will block the drain of {some(nodes)}: {obstacle.cause}.",
        evidence=(f"covers {some(sorted({str(impact.workload.ref) for impact, _ in drained}))}",),
        remedy=Remedy(obstacle.action, str(budget.ref), obstacle.advice),
    )
