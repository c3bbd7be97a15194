"""What admission goes by when a pod is created: priority classes, quotas, limit ranges and policies."""

from msgspec import field

from tolerate.kube.base import Object, Quantity, Struct
from tolerate.kube.selectors import LabelSelector
from tolerate.kube.services import WebhookRule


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


class MatchResources(Struct, frozen=True):
    resource_rules: tuple[WebhookRule, ...] = ()
    exclude_resource_rules: tuple[WebhookRule, ...] = ()
    namespace_selector: LabelSelector = field(default_factory=LabelSelector)
    object_selector: LabelSelector = field(default_factory=LabelSelector)


class PolicySpec(Struct, frozen=True):
    match_constraints: MatchResources = field(default_factory=MatchResources)


class ValidatingAdmissionPolicy(Object, frozen=True):
    """Its expressions are not read."""

    API, PLURAL, NAMESPACED, OPTIONAL = "admissionregistration.k8s.io/v1", "validatingadmissionpolicies", False, True

    spec: PolicySpec = field(default_factory=PolicySpec)


class BindingSpec(Struct, frozen=True):
    policy_name: str = ""
    validation_actions: tuple[str, ...] = ()
    match_resources: MatchResources = field(default_factory=MatchResources)


class ValidatingAdmissionPolicyBinding(Object, frozen=True):
    API, NAMESPACED, OPTIONAL = ValidatingAdmissionPolicy.API, False, True
    PLURAL = "validatingadmissionpolicybindings"

    spec: BindingSpec = field(default_factory=BindingSpec)
