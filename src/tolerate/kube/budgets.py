"""Disruption budgets. A drain honours them; a taint does not."""

from msgspec import field

from tolerate.kube.base import Object, Struct
from tolerate.kube.controllers import CountOrPercent
from tolerate.kube.selectors import LabelSelector


class BudgetSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    min_available: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    unhealthy_pod_eviction_policy: str = ""


class PodDisruptionBudget(Object, frozen=True):
    API, PLURAL = "policy/v1", "poddisruptionbudgets"

    spec: BudgetSpec = field(default_factory=BudgetSpec)
