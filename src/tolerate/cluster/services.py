"""Which workloads stand behind a Service, and which webhooks and policies stand in the way of a pod."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tolerate.kube.admission import MatchResources, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.services import (
    EndpointSlice,
    MutatingWebhookConfiguration,
    Service,
    ServiceReference,
    ValidatingWebhookConfiguration,
    Webhook,
    WebhookConfiguration,
    WebhookRule,
)
from tolerate.kube.snapshot import NAMESPACE_LABEL, Snapshot
from tolerate.kube.workloads import Workload
from tolerate.scheduler.matching import selects

# The API server gives up on a create after 34 s, and three of the default timeouts are known to be too much.
FATAL_DELAY = 30
# A drain's request, and the one with which the kubelet ends it. A taint's eviction is the latter alone.
EVICT, DELETE = ("CREATE", "eviction"), ("DELETE", "")
# The scheduler's request.
BIND = ("CREATE", "binding")


class Hook(NamedTuple):
    configuration: WebhookConfiguration
    webhook: Webhook

    @property
    def service(self) -> ServiceReference | None:
        return self.webhook.client_config.service

    @property
    def fails_closed(self) -> bool:
        return self.webhook.failure_policy == "Fail"


class Policy(NamedTuple):
    policy: ValidatingAdmissionPolicy
    binding: ValidatingAdmissionPolicyBinding

    def is_newer_than(self, pod: Pod) -> bool:
        made = pod.metadata.creation_timestamp
        return made is not None and any((each.metadata.creation_timestamp or made) > made for each in self)


class Services:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        configurations = [
            *snapshot.all(MutatingWebhookConfiguration),
            *snapshot.all(ValidatingWebhookConfiguration),
        ]
        self.hooks = [Hook(each, webhook) for each in configurations for webhook in each.webhooks]
        self._covering: dict[tuple[str, str], list[Hook]] = {}

    def find(self, reference: ServiceReference | None) -> Service | None:
        return self._snapshot.get(Service, reference.name, reference.namespace) if reference else None

    def backends(self, service: Service | None) -> list[Workload]:
        if service is None or not (selector := service.spec.selector.items()):
            return []
        neighbours = self._by_namespace.get(service.namespace, ())
        return [workload for workload in neighbours if selector <= workload.template.metadata.labels.items()]

    def answers(self, reference: ServiceReference | None) -> bool | None:
        """Whether it has a ready endpoint. None for a URL, an ExternalName, or where what decides was not read."""
        snapshot, service = self._snapshot, self.find(reference)
        if service is None:
            return False if reference and snapshot.saw(Service) else None
        selector = service.spec.selector.items()
        if service.spec.type == "ExternalName" or not snapshot.saw(Pod if selector else EndpointSlice):
            return None
        if not selector:
            own = (service.namespace, service.name)
            return any(each.ready for each in snapshot.all(EndpointSlice) if (each.namespace, each.service_name) == own)
        pods = (pod for workload in self._by_namespace.get(service.namespace, ()) for pod in workload.pods)
        return any(selector <= pod.labels.items() and pod.ready for pod in pods)

    def is_down(self, reference: ServiceReference | None) -> bool:
        return self.answers(reference) is False

    def called_for(self, pod: Pod, operation: str = "CREATE", subresource: str = "") -> Iterator[Hook]:
        """The webhooks that this request about the pod is sent to, unless their match conditions spare it."""
        if (request := (operation, subresource)) not in self._covering:
            self._covering[request] = [each for each in self.hooks if _covers(each.webhook.rules, *request)]
        return (hook for hook in self._covering[request] if self._selects(hook.webhook, pod, subresource))

    def refusing(self, pod: Pod, operation: str = "CREATE", subresource: str = "") -> list[Hook]:
        """Those of them that make it fail, because they cannot answer."""
        hooks = self.called_for(pod, operation, subresource)
        return [hook for hook in hooks if hook.fails_closed and self.is_down(hook.service)]

    def surely_refusing(self, pod: Pod, operation: str = "CREATE", subresource: str = "") -> Hook | None:
        """Match conditions may spare the pod, and are not evaluated."""
        hooks = self.refusing(pod, operation, subresource) if self.hooks else ()
        return next((hook for hook in hooks if not hook.webhook.match_conditions), None)

    def keeping(self, pod: Pod) -> Hook | None:
        """One that keeps the pod from being gone. It takes an update to remove a finalizer."""
        updating = self.surely_refusing(pod, "UPDATE") if pod.metadata.finalizers else None
        return self.surely_refusing(pod, *DELETE) or updating

    def policies_on(self, pod: Pod, operation: str = "CREATE", subresource: str = "") -> Iterator[Policy]:
        """Those that may deny this request about the pod."""
        for binding in self._snapshot.all(ValidatingAdmissionPolicyBinding):
            policy = self._snapshot.get(ValidatingAdmissionPolicy, binding.spec.policy_name)
            if (
                policy
                and "Deny" in binding.spec.validation_actions
                and all(
                    self._selects(match, pod, subresource)
                    and (not match.resource_rules or _covers(match.resource_rules, operation, subresource))
                    and not _covers(match.exclude_resource_rules, operation, subresource)
                    for match in (policy.spec.match_constraints, binding.spec.match_resources)
                )
            ):
                yield Policy(policy, binding)

    def _selects(self, match: Webhook | MatchResources, pod: Pod, subresource: str) -> bool:
        namespace = self._snapshot.namespaces.get(pod.namespace, {NAMESPACE_LABEL: pod.namespace})
        in_scope = selects(match.namespace_selector.requirements, namespace)
        # An Eviction is an object of its own, with no labels.
        return in_scope and selects(match.object_selector.requirements, {} if subresource else pod.labels)

    @cached_property
    def _by_namespace(self) -> dict[str, list[Workload]]:
        found = defaultdict(list)
        for ref, workload in self._snapshot.workloads.items():
            found[ref.namespace].append(workload)
        return found


def covers_pod_creation(webhook: Webhook) -> bool:
    return _covers(webhook.rules, "CREATE", "")


def _covers(rules: Iterable[WebhookRule], operation: str, subresource: str) -> bool:
    return any(rule.covers_pods(operation, subresource) for rule in rules)


def delay(silent: Iterable[Hook]) -> int:
    """How long a create waits for these. Mutating webhooks are called one after another, validating ones together."""
    serial: list[int] = []
    parallel = [0]
    for hook in silent:
        mutating = isinstance(hook.configuration, MutatingWebhookConfiguration)
        (serial if mutating else parallel).append(hook.webhook.timeout_seconds)
    return sum(serial) + max(parallel)


def uses_cluster_dns(spec: PodSpec) -> bool:
    return spec.dns_policy == "ClusterFirstWithHostNet" or (spec.dns_policy == "ClusterFirst" and not spec.host_network)


def fatal(silent: Iterable[Hook]) -> list[Hook]:
    """Of the webhooks that one pod is sent to and that do not answer, those that make its creation fail."""
    hooks = list(silent)
    return [hook for hook in hooks if hook.fails_closed] or (hooks if delay(hooks) >= FATAL_DELAY else [])
