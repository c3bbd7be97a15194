"""Disruption budgets that will block the drain."""

import math
from collections import defaultdict
from collections.abc import Iterator

from tolerate.analysis.fate import Fate
from tolerate.analysis.forecast import Forecast
from tolerate.model.budgets import PodDisruptionBudget
from tolerate.model.findings import Finding, Remedy
from tolerate.model.pods import Pod
from tolerate.model.wording import count, some
from tolerate.rules.rollouts import scaled
from tolerate.rules.selecting import selects


def blocking_budgets(forecast: Forecast) -> Iterator[Finding]:
    removed = forecast.scenario.removed
    budgets = [each for each in forecast.snapshot.all(PodDisruptionBudget) if removed and each.spec.selector]
    pods = _PodsByLabel(forecast) if budgets else None
    # The eviction API refuses a pod that two budgets cover.
    covered_by: dict[int, PodDisruptionBudget] = {}
    for budget in budgets:
        assert pods
        covered = pods.under(budget)
        drained = [
            (fate, pod)
            for fate, pod in covered
            if pod.spec.node_name in removed and pod.status.phase != "Pending" and pod not in fate.retired
        ]
        other = next((covered_by[id(pod)] for _, pod in drained if id(pod) in covered_by), None)
        covered_by |= {id(pod): budget for _, pod in drained}
        cause = f"{other.ref} covers the same pods, and then none can be evicted" if other else None
        if drained and (cause := cause or _shortfall(budget, covered, drained)):
            nodes = sorted({pod.spec.node_name for _, pod in drained})
            yield Finding(
                code="budget-blocks-drain",
                severity="error",
                subject=str(budget.ref),
                message=f"It will block the drain of {some(nodes)}: {cause}.",
                evidence=(f"covers {some(sorted({str(fate.workload.ref) for fate, _ in drained}))}",),
                remedy=Remedy(
                    "relax-budget",
                    str(budget.ref),
                    "Add a replica that has a place, or loosen the budget for the drain.",
                ),
            )


def _shortfall(
    budget: PodDisruptionBudget, covered: list[tuple[Fate, Pod]], drained: list[tuple[Fate, Pod]]
) -> str | None:
    """Mirrors the disruption controller's `getExpectedPodCount`, and the eviction API's use of it."""
    spec, fates = budget.spec, {fate for fate, _ in covered}
    expected = sum(_scale(fate) for fate in fates)
    if spec.max_unavailable is not None:
        needed = max(expected - math.ceil(scaled(spec.max_unavailable, expected)), 0)
    else:
        needed = math.ceil(scaled(spec.min_available or 0, expected))
    ready = sum(pod.ready for _, pod in covered)
    ready_drained = sum(pod.ready for _, pod in drained)
    if (ready <= needed and ready_drained) or (ready < needed and spec.unhealthy_pod_eviction_policy != "AlwaysAllow"):
        return f"it needs {count(needed, 'ready pod')} and has {ready}, so it allows no eviction"
    # Each eviction is made up for before the next, except those whose replacement has no place.
    lost = min(sum(fate.stranded for fate in fates), ready_drained)
    if lost and ready - lost < needed:
        return f"it needs {count(needed, 'ready pod')}, and only {ready - lost} will have a place"
    return None


def _scale(fate: Fate) -> int:
    controller = fate.workload.controller
    scalable = controller and controller.kind in ("Deployment", "StatefulSet", "ReplicaSet")
    return controller.spec.replicas if controller and scalable else len(fate.workload.pods)


class _PodsByLabel:
    """So that many budgets in one namespace do not each go through all of its pods."""

    def __init__(self, forecast: Forecast) -> None:
        self._pods: dict[tuple[str, ...], list[tuple[Fate, Pod]]] = defaultdict(list)
        for ref, fate in forecast.fates.items():
            for pod in fate.workload.pods:
                for label in ((), *pod.labels.items()):
                    self._pods[ref.namespace, *label].append((fate, pod))

    def under(self, budget: PodDisruptionBudget) -> list[tuple[Fate, Pod]]:
        assert budget.spec.selector
        selector = budget.spec.selector
        likely = min((self._pods[budget.namespace, *label] for label in ((), *selector.match_labels.items())), key=len)
        requirements = selector.requirements
        return [(fate, pod) for fate, pod in likely if selects(requirements, pod.labels)]
