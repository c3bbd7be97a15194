"""Disruption budgets that will block the drain."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.model.budgets import BudgetSpec, PodDisruptionBudget
from tolerate.model.findings import Finding, Remedy
from tolerate.model.pods import Pod
from tolerate.model.selectors import LabelSelector
from tolerate.model.wording import count, some
from tolerate.rules.budgets import desired_healthy, lacking_scale
from tolerate.rules.selecting import selects

Members = list[tuple[Fate, Pod]]


class Obstacle(NamedTuple):
    cause: str
    cure: str
    action: str = "relax-budget"


class Budgets:
    """The budgets that a drain of the removed nodes meets."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._removed = forecast, forecast.scenario.removed
        budgets = forecast.snapshot.all(PodDisruptionBudget) if self._removed else ()
        self._covered = [(each, self._under(each.namespace, each.spec.selector)) for each in budgets]

    def keep_a_pod_of(self, fate: Fate) -> bool:
        """Whether the drain has to leave it a ready pod until a replacement is ready."""
        return fate in self._protected

    def blocking(self) -> Iterator[Finding]:
        covered_by: dict[int, PodDisruptionBudget] = {}
        for budget, covered in self._covered:
            drained = [(fate, pod) for fate, pod in covered if self._is_drained(fate, pod)]
            other = next((covered_by[id(pod)] for _, pod in drained if id(pod) in covered_by), None)
            covered_by |= {id(pod): budget for _, pod in drained}
            if other:
                cause = f"{other.ref} covers the same pods, and a pod under two budgets cannot be evicted"
                yield _finding(budget, drained, Obstacle(cause, "Delete one of the two, or narrow its selector."))
            elif drained and (obstacle := _obstacle(budget.spec, covered, drained)):
                yield _finding(budget, drained, obstacle)

    def _is_drained(self, fate: Fate, pod: Pod) -> bool:
        left_alone = fate.workload.is_daemon_set or fate.workload.is_static
        # The eviction API asks no budget about a Pending pod.
        return pod.spec.node_name in self._removed and not left_alone and pod.status.phase != "Pending"

    @cached_property
    def _protected(self) -> set[Fate]:
        return {fate for budget, covered in self._covered if _needed(budget.spec, covered) for fate, _ in covered}

    def _under(self, namespace: str, selector: LabelSelector | None) -> Members:
        if selector is None:
            return []
        likely = min((self._by_label[namespace, *label] for label in ((), *selector.match_labels.items())), key=len)
        requirements = selector.requirements
        return [(fate, pod) for fate, pod in likely if selects(requirements, pod.labels)]

    @cached_property
    def _by_label(self) -> dict[tuple[str, ...], Members]:
        """So that many budgets in one namespace do not each go through all of its pods."""
        found: dict[tuple[str, ...], Members] = defaultdict(list)
        for ref, fate in self._forecast.fates.items():
            for pod in fate.workload.pods:
                for label in ((), *pod.labels.items()):
                    found[ref.namespace, *label].append((fate, pod))
        return found


def _obstacle(spec: BudgetSpec, covered: Members, drained: Members) -> Obstacle | None:
    """Mirrors the eviction API's use of the budget's status."""
    fates = {fate for fate, _ in covered}
    ready = sum(pod.ready for _, pod in covered)
    ready_drained = sum(pod.ready for _, pod in drained)
    if ready_drained and (unscalable := lacking_scale(spec, [fate.workload for fate in fates])):
        cause = f"it is relative to a number of replicas, which {some(unscalable)} lacks, so it allows no eviction"
        return Obstacle(cause, "Give it a whole number as minAvailable, or delete it for the drain.")
    needed = _needed(spec, covered)
    needs = f"it needs {count(needed, 'ready pod')}"
    if (ready <= needed and ready_drained) or (ready < needed and spec.unhealthy_pod_eviction_policy != "AlwaysAllow"):
        cure = "Add a replica" if ready == len(covered) else "Repair the pods that are not ready"
        return Obstacle(f"{needs} and has {ready}, so it allows no eviction", f"{cure}, or loosen the budget for now.")
    # Each eviction is made up for before the next, except those whose replacement has no place.
    lost = min(sum(fate.stranded for fate in fates), ready_drained)
    if lost and ready - lost < needed:
        cure = "Give the replacements a place first. Loosening the budget would only let the outage happen."
        return Obstacle(f"{needs}, and {ready - lost or 'none'} will have a place", cure, "add-nodes")
    return None


def _needed(spec: BudgetSpec, covered: Members) -> int:
    return desired_healthy(spec, {fate.workload for fate, _ in covered})


def _finding(budget: PodDisruptionBudget, drained: Members, obstacle: Obstacle) -> Finding:
    nodes = sorted({pod.spec.node_name for _, pod in drained})
    return Finding(
        code="budget-blocks-drain",
        severity="error",
        subject=str(budget.ref),
        message=f"It will block the drain of {some(nodes)}: {obstacle.cause}.",
        evidence=(f"covers {some(sorted({str(fate.workload.ref) for fate, _ in drained}))}",),
        remedy=Remedy(obstacle.action, str(budget.ref), obstacle.cure),
    )
