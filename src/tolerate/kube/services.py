"""Services, and the webhooks and APIs that the control plane reaches through them."""

from msgspec import field

from tolerate.kube.base import Labels, Object, Struct
from tolerate.kube.pods import Present
from tolerate.kube.selectors import LabelSelector


class ServicePort(Struct, frozen=True):
    port: int = 0


class ServiceSpec(Struct, frozen=True):
    type: str = ""
    selector: Labels = {}
    ports: tuple[ServicePort, ...] = ()


class Service(Object, frozen=True):
    PLURAL = "services"

    spec: ServiceSpec = field(default_factory=ServiceSpec)


class ServiceReference(Struct, frozen=True):
    namespace: str = ""
    name: str = ""


class ServiceTarget(Struct, frozen=True):
    service: ServiceReference | None = None


class WebhookRule(Struct, frozen=True):
    api_groups: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    scope: str = "*"

    def covers_pods(self, operation: str, subresource: str = "") -> bool:
        """Mirrors the admission plugins' `rules.Matcher`."""
        parts = (each.partition("/")[::2] for each in self.resources)
        return (
            any(resource in ("*", "pods") and below in ("*", subresource) for resource, below in parts)
            and not {"*", ""}.isdisjoint(self.api_groups)
            and not {"*", operation}.isdisjoint(self.operations)
            and self.scope != "Cluster"
        )


class Webhook(Struct, frozen=True):
    name: str = ""
    client_config: ServiceTarget = ServiceTarget()
    failure_policy: str = "Fail"
    timeout_seconds: int = 10
    rules: tuple[WebhookRule, ...] = ()
    namespace_selector: LabelSelector = field(default_factory=LabelSelector)
    object_selector: LabelSelector = field(default_factory=LabelSelector)
    match_conditions: tuple[Present, ...] = ()


class WebhookConfiguration(Object, frozen=True):
    API, NAMESPACED = "admissionregistration.k8s.io/v1", False

    webhooks: tuple[Webhook, ...] = ()


class MutatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    PLURAL = "mutatingwebhookconfigurations"


class ValidatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    PLURAL = "validatingwebhookconfigurations"


class APIService(Object, frozen=True):
    API, PLURAL, NAMESPACED = "apiregistration.k8s.io/v1", "apiservices", False

    spec: ServiceTarget = ServiceTarget()


class EndpointConditions(Struct, frozen=True):
    ready: bool | None = None


class Endpoint(Struct, frozen=True):
    conditions: EndpointConditions = EndpointConditions()


class EndpointSlice(Object, frozen=True):
    API, PLURAL = "discovery.k8s.io/v1", "endpointslices"

    endpoints: tuple[Endpoint, ...] | None = None

    @property
    def service_name(self) -> str:
        return self.labels.get("kubernetes.io/service-name", "")

    @property
    def ready(self) -> int:
        # An endpoint whose readiness is not stated counts as ready.
        return sum(endpoint.conditions.ready is not False for endpoint in self.endpoints or ())
