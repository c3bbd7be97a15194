"""Which workloads stand behind a Service, and which webhooks stand in the way of a pod."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.services import (
    EndpointSlice,
    MutatingWebhookConfiguration,
    Service,
    ServiceReference,
    ValidatingWebhookConfiguration,
    Webhook,
    WebhookConfiguration,
)
from tolerate.kube.snapshot import NAMESPACE_LABEL, Snapshot
from tolerate.kube.workloads import Workload
from tolerate.scheduler.matching import selects

# The API server gives up on a create after 34 s, and three of the default timeouts are known to be too much.
FATAL_DELAY = 30


class Hook(NamedTuple):
    configuration: WebhookConfiguration
    webhook: Webhook

    @property
    def service(self) -> ServiceReference | None:
        return self.webhook.client_config.service

    @property
    def fails_closed(self) -> bool:
        return self.webhook.failure_policy == "Fail"


class Services:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        configurations = [
            *snapshot.all(MutatingWebhookConfiguration),
            *snapshot.all(ValidatingWebhookConfiguration),
        ]
        self.hooks = [Hook(each, webhook) for each in configurations for webhook in each.webhooks]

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

    def called_for(self, pod: Pod) -> Iterator[Hook]:
        """The webhooks that the creation of this pod is sent to, unless their match conditions spare it."""
        namespace = self._snapshot.namespaces.get(pod.namespace, {NAMESPACE_LABEL: pod.namespace})
        for hook in self.hooks:
            if (
                covers_pod_creation(hook.webhook)
                and selects(hook.webhook.namespace_selector.requirements, namespace)
                and selects(hook.webhook.object_selector.requirements, pod.labels)
            ):
                yield hook

    def refusing(self, pod: Pod) -> list[Hook]:
        """The webhooks that keep this pod from being created, because they cannot answer."""
        return [hook for hook in self.called_for(pod) if hook.fails_closed and self.is_down(hook.service)]

    @cached_property
    def _by_namespace(self) -> dict[str, list[Workload]]:
        found = defaultdict(list)
        for ref, workload in self._snapshot.workloads.items():
            found[ref.namespace].append(workload)
        return found


def covers_pod_creation(webhook: Webhook) -> bool:
    return any(
        {"*", ""} & set(rule.api_groups)
        and {"*", "CREATE"} & set(rule.operations)
        and {"*", "*/*", "pods", "pods/*"} & set(rule.resources)
        and rule.scope != "Cluster"
        for rule in webhook.rules
    )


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
