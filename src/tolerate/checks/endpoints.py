"""Whether cluster DNS, and the webhooks that fail closed, have something behind them to answer."""

from collections import defaultdict

from tolerate.cluster.roles import is_cluster_dns
from tolerate.cluster.services import Hook, Services
from tolerate.kube.pods import Pod
from tolerate.kube.services import (
    EndpointSlice,
    MutatingWebhookConfiguration,
    Service,
    ServiceReference,
    ValidatingWebhookConfiguration,
)
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.results.commands import why_command
from tolerate.results.findings import Finding, Remedy
from tolerate.results.verification import Check, Judged

_DNS, _WEBHOOKS = "cluster-dns", "webhooks"


class Endpoints:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._services = snapshot, Services(snapshot)
        self._dns = [service for service in snapshot.all(Service) if is_cluster_dns(service)]
        self._hooks: dict[ServiceReference, list[Hook]] = defaultdict(list)
        for hook in self._services.hooks:
            if hook.fails_closed and hook.service:
                self._hooks[hook.service].append(hook)

    def need_slices(self) -> bool:
        """Only a Service without a selector cannot be judged by its pods."""
        services = [*self._dns, *map(self._services.find, self._hooks)]
        return any(service and not service.spec.selector for service in services)

    def cluster_dns(self) -> Judged:
        if not self._snapshot.saw(Service):
            return Judged(Check(_DNS, "skipped", "No services were read."))
        if not self._dns:
            message = "Cluster DNS is not installed: no Service on port 53 is labelled k8s-app=kube-dns."
            subject = "Service/kube-system/kube-dns"
            remedy = Remedy("install", subject, "Install CoreDNS, or its add-on.")
            finding = Finding(code="dns-missing", severity="error", subject=subject, message=message, remedy=remedy)
            return Judged(Check(_DNS, "failed", message), (finding,))
        return self._check(_DNS, {ServiceReference(s.namespace, s.name): "names do not resolve" for s in self._dns})

    def webhooks(self, namespace: str | None) -> Judged:
        losses = {
            service: f"writes sent to {some(sorted({hook.webhook.name for hook in hooks}), 2)} are rejected"
            for service, hooks in self._hooks.items()
            if namespace in (None, service.namespace)
        }
        judged = self._check(_WEBHOOKS, losses)
        if judged.check.status == "failed":
            return judged
        for kind in (MutatingWebhookConfiguration, ValidatingWebhookConfiguration):
            if kind in self._snapshot.unread:
                return Judged(Check(_WEBHOOKS, "skipped", f"No {kind.PLURAL} were read."))
        return judged if losses else Judged(Check(_WEBHOOKS, "passed", "No fail-closed webhook calls a Service."))

    def _check(self, name: str, losses: dict[ServiceReference, str]) -> Judged:
        answers = {service: self._answers(service) for service in losses}
        if down := [service for service, answer in answers.items() if answer is False]:
            detail = "; ".join(f"{_ref(service)} {self._fault(service)}" for service in down)
            return Judged(Check(name, "failed", f"{detail}."), tuple(self._finding(s, losses[s]) for s in down))
        if unknown := [_ref(service) for service, answer in answers.items() if answer is None]:
            return Judged(Check(name, "skipped", f"What stands behind {some(unknown)} was not read."))
        names = some([_ref(service) for service in losses])
        return Judged(Check(name, "passed", f"{count(len(losses), 'Service')} with ready endpoints: {names}."))

    def _answers(self, reference: ServiceReference) -> bool | None:
        """None where that cannot be told."""
        snapshot, service = self._snapshot, self._services.find(reference)
        if service is None:
            return False if snapshot.saw(Service) else None
        if service.spec.type == "ExternalName":
            return None
        if service.spec.selector:
            return not self._services.is_down(reference) if snapshot.saw(Pod) else None
        if not snapshot.saw(EndpointSlice):
            return None
        own = (service.namespace, service.name)
        return any(each.ready for each in snapshot.all(EndpointSlice) if (each.namespace, each.service_name) == own)

    def _backends(self, reference: ServiceReference) -> list[str]:
        return [str(workload.ref) for workload in self._services.backends(self._services.find(reference))]

    def _fault(self, reference: ServiceReference) -> str:
        if self._services.find(reference) is None:
            return "does not exist"
        backends = self._backends(reference)
        return "has no ready endpoints" + (f" from {some(backends)}" if backends else "")

    def _finding(self, reference: ServiceReference, loss: str) -> Finding:
        subject, backends = _ref(reference), self._backends(reference)
        if backends:
            remedy = Remedy("investigate", backends[0], f"Bring back {backends[0]}.", why_command(backends[0]))
        else:
            remedy = Remedy("install", subject, "Install what should answer it, or remove what calls it.")
        message = f"It {self._fault(reference)}, so {loss}."
        return Finding(code="no-ready-endpoints", severity="error", subject=subject, message=message, remedy=remedy)


def _ref(service: ServiceReference) -> str:
    return f"Service/{service.namespace}/{service.name}"
