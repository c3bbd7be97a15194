"""How many ready pods a disruption budget needs."""

import math
from collections.abc import Collection

from tolerate.kube.budgets import BudgetSpec
from tolerate.kube.workloads import Workload
from tolerate.scheduler.rollouts import scaled

# The disruption controller cannot ask these how many pods they want.
_WITHOUT_SCALE = ("Pod", "Job", "CronJob", "DaemonSet")


def desired_healthy(spec: BudgetSpec, covered: Collection[Workload]) -> int:
    """Mirrors the disruption controller's `getExpectedPodCount`."""
    expected = sum(map(_scale, covered))
    if spec.max_unavailable is not None:
        return max(expected - math.ceil(scaled(spec.max_unavailable, expected)), 0)
    return math.ceil(scaled(spec.min_available or 0, expected))


def lacking_scale(spec: BudgetSpec, covered: Collection[Workload]) -> list[str]:
    """The workloads that fail a budget which is relative to their replicas, so that it allows no disruption."""
    if spec.max_unavailable is None and not isinstance(spec.min_available, str):
        return []
    refs = [workload.ref for workload in covered]
    # Bare pods are left out of the count, which matters only if there is nothing else.
    counted = [ref for ref in refs if ref.kind != "Pod"] or refs
    return sorted(str(ref) for ref in counted if ref.kind in _WITHOUT_SCALE)


def _scale(workload: Workload) -> int:
    if workload.ref.kind in _WITHOUT_SCALE:
        return 0
    return workload.controller.spec.replicas if workload.controller else len(workload.pods)
