"""What admission goes by when a pod is created: priority classes, quotas and limit ranges."""

from msgspec import field

from tolerate.kube.base import Object, Quantity, Struct


class PriorityClass(Object, frozen=True):
    API, PLURAL, NAMESPACED = "scheduling.k8s.io/v1", "priorityclasses", False

    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class Scope(Struct, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Struct, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Struct, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Struct, frozen=True):
    used: dict[str, Quantity] = {}


class ResourceQuota(Object, frozen=True):
    PLURAL = "resourcequotas"

    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)


class Limits(Struct, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Struct, frozen=True):
    limits: tuple[Limits, ...] = ()


class LimitRange(Object, frozen=True):
    PLURAL = "limitranges"

    spec: LimitRangeSpec = LimitRangeSpec()
