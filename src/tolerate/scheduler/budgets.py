"""A disruption budget's status, and the eviction API's use of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from tolerate.kube.base import condition
from tolerate.kube.controllers import PodDisruptionBudget
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import Selector
from tolerate.kube.workloads import Workload
from tolerate.scheduler.rollouts import scaled

# The disruption controller cannot ask these how many pods they want.
_WITHOUT_SCALE = ("Job", "CronJob", "DaemonSet")


class Refusal(StrEnum):
    TWO_BUDGETS = "two-budgets"
    NO_DISRUPTION = "no-disruption"
    # The controller cannot count the pods that it expects.
    SYNC_FAILED = "sync-failed"
    # The controller has not looked at its present spec.
    NOT_OBSERVED = "not-observed"


@dataclass(frozen=True, eq=False)
class Covered:
    """A budget with its pods, and its status now."""

    budget: PodDisruptionBudget
    pods: list[tuple[Workload, Pod]]
    healthy: int
    desired: int
    expected: int
    fault: Refusal | None = None

    @property
    def selector(self) -> Selector:
        assert self.budget.spec.selector is not None
        return self.budget.spec.selector.requirements

    @property
    def workloads(self) -> list[Workload]:
        return list(dict.fromkeys(workload for workload, _ in self.pods))

    def allowed(self, healthy: int) -> int:
        """`disruptionsAllowed`, with this many healthy pods."""
        return max(healthy - self.desired, 0) if self.expected and not self.fault else 0

    def refusal(self, healthy: int, *, ready: bool) -> Refusal | None:
        """Mirrors `EvictionREST.Create`, for a running pod under this budget alone."""
        if not ready and (
            self.budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or healthy >= self.desired > 0
        ):
            return None
        return self.fault or (None if self.allowed(healthy) else Refusal.NO_DISRUPTION)


def with_status(budget: PodDisruptionBudget, pods: list[tuple[Workload, Pod]]) -> Covered:
    """Its own status where it has one, which alone knows a custom controller's scale. Otherwise by its spec."""
    healthy, status = sum(pod.ready for _, pod in pods), budget.status
    if status is None or not (status.observed_generation or budget.metadata.generation or status.conditions):
        return _by_spec(budget, pods, healthy)
    if condition(status.conditions, "DisruptionAllowed").reason == "SyncFailed":
        return Covered(budget, pods, healthy, status.desired_healthy, status.expected_pods, Refusal.SYNC_FAILED)
    if status.observed_generation < budget.metadata.generation:
        return _by_spec(budget, pods, healthy, Refusal.NOT_OBSERVED)
    # An eviction that has just been granted is off `disruptionsAllowed` before it is off the others.
    healthy = min(healthy, status.current_healthy, status.desired_healthy + status.disruptions_allowed)
    return Covered(budget, pods, healthy, status.desired_healthy, status.expected_pods)


def _by_spec(
    budget: PodDisruptionBudget, pods: list[tuple[Workload, Pod]], healthy: int, fault: Refusal | None = None
) -> Covered:
    """Mirrors the disruption controller's `getExpectedPodCount`."""
    spec, workloads = budget.spec, [*dict.fromkeys(workload for workload, _ in pods if not workload.is_bare)]
    if spec.max_unavailable is None and not isinstance(spec.min_available, str):
        expected = 0 if spec.min_available is None else len(pods)
        return Covered(budget, pods, healthy, spec.min_available or 0, expected, fault)
    if lacking_scale(workloads):
        return Covered(budget, pods, healthy, 0, 0, Refusal.SYNC_FAILED)
    expected = sum(each.controller.spec.replicas if each.controller else len(each.pods) for each in workloads)
    if spec.max_unavailable is not None:
        desired = max(expected - math.ceil(scaled(spec.max_unavailable, expected)), 0)
    else:
        desired = math.ceil(scaled(spec.min_available or 0, expected))
    return Covered(budget, pods, healthy, desired, expected, fault)


def lacking_scale(workloads: Sequence[Workload]) -> list[Workload]:
    return [each for each in workloads if each.ref.kind in _WITHOUT_SCALE]
