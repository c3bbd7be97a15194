"""Prometheus' alerting rules for the guard's metrics."""

from typing import Any


def _alert(name: str, severity: str, expression: str, summary: str, description: str) -> dict[str, Any]:
    return {
        "alert": name,
        "expr": expression,
        "for": "5m",
        "labels": {"severity": severity},
        "annotations": {"summary": summary, "description": description},
    }


_LOG = "kubectl -n kube-system logs deployment/tolerate-guard"

ALERTS = [
    _alert(
        "TolerateGuardDown",
        "warning",
        "absent(tolerate_guard_in_touch == 1)",
        "No guard is watching the cluster.",
        f"The guard is not running, is not scraped, or cannot reach the API server. See: {_LOG}",
    ),
    _alert(
        "TolerateWorkloadUnprotected",
        "critical",
        "max by (cause) (tolerate_guard_unprotected_workloads) > 0",
        "A system workload lacks a toleration, and the guard cannot keep it repaired.",
        "Workloads: {{ $value }}; cause: {{ $labels.cause }}. The Events RepairFailed and RepairBackOff name them.",
    ),
    _alert(
        "TolerateGuardEventsLost",
        "info",
        "sum(increase(tolerate_guard_events_lost_total[15m])) > 0",
        "The guard cannot write Events.",
        f"Evictions and repairs may be recorded only in its log. See: {_LOG}",
    ),
]
