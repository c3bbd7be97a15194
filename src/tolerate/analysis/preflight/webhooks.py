"""Admission webhooks that will keep replacement pods from being created at all."""

from collections import defaultdict
from collections.abc import Iterator

from tolerate.analysis.forecast import Forecast
from tolerate.analysis.services import Hook, Services, covers_pod_creation
from tolerate.model.base import Ref
from tolerate.model.findings import Finding, Remedy, Severity
from tolerate.model.services import MutatingWebhookConfiguration
from tolerate.model.wording import some
from tolerate.rules.admission import new_pod

# The API server gives up on a create after 34 s, and three of the default timeouts are known to be too much.
_FATAL_DELAY = 30


def blocking_webhooks(forecast: Forecast) -> Iterator[Finding]:
    services = Services(forecast.snapshot)
    if not (forecast.scenario.added or any(fate.evictions for fate in forecast.fates.values())):
        return
    causes = {
        id(hook.webhook): cause
        for hook in services.hooks
        if covers_pod_creation(hook.webhook) and (cause := _why_down(forecast, services, hook))
    }
    # For each configuration, its silent webhooks and the workloads whose pods they block.
    blocked: dict[Ref, tuple[dict[str, Hook], set[Ref]]] = defaultdict(lambda: ({}, set()))
    for ref, fate in forecast.fates.items() if causes else ():
        if fate.role or fate.evictions:
            called = services.called_for(new_pod(forecast.snapshot, fate.workload))
            for hook in _blocking([hook for hook in called if id(hook.webhook) in causes]):
                blocked[hook.configuration.ref][0][hook.webhook.name] = hook
                blocked[hook.configuration.ref][1].add(ref)
    for subject, (named, victims) in blocked.items():
        hooks = list(named.values())
        system = sorted(ref for ref in victims if forecast.fates[ref].role)
        certain = system and not all(hook.webhook.match_conditions for hook in hooks)
        yield _finding(
            subject, hooks, causes[id(hooks[0].webhook)], system or sorted(victims), "error" if certain else "warning"
        )


def _why_down(forecast: Forecast, services: Services, hook: Hook) -> str | None:
    if hook.service is None:
        return None
    if services.is_down(hook.service):
        return f"its Service {hook.service.namespace}/{hook.service.name} has no ready pod"
    fates = [forecast.fates[workload.ref] for workload in services.backends(services.find(hook.service))]
    if not any(fate.evictions for fate in fates) or any(fate.surviving for fate in fates):
        return None
    backend = fates[0].workload
    if all(fate.outcome == "down" for fate in fates):
        return f"its backend, {backend.ref}, goes down in this change"
    # A drain can take replicas one at a time. A taint takes them together.
    together = len(backend.pods) == 1 or not forecast.scenario.removed
    own = list(services.called_for(new_pod(forecast.snapshot, backend)))
    if together and hook in _blocking([each for each in own if each.service == hook.service]):
        return f"every pod of its backend, {backend.ref}, is evicted, and it must admit their replacements itself"
    return None


def _blocking(silent: list[Hook]) -> list[Hook]:
    """Of the webhooks that one pod is sent to and that do not answer, those that make its creation fail."""
    if closed := [hook for hook in silent if hook.fails_closed]:
        return closed
    # Mutating webhooks are called one after another, and validating ones together.
    serial = [hook for hook in silent if isinstance(hook.configuration, MutatingWebhookConfiguration)]
    parallel = max((hook.webhook.timeout_seconds for hook in silent if hook not in serial), default=0)
    return silent if sum(hook.webhook.timeout_seconds for hook in serial) + parallel >= _FATAL_DELAY else []


def _finding(subject: Ref, hooks: list[Hook], cause: str, victims: list[Ref], severity: Severity) -> Finding:
    names = some([hook.webhook.name for hook in hooks])
    if hooks[0].fails_closed:
        how = f"{names} has failurePolicy Fail"
    else:
        seconds = sum(hook.webhook.timeout_seconds for hook in hooks)
        how = f"{names} have failurePolicy Ignore, but their timeouts add up to {seconds} s and the create times out"
    namespaces = some(sorted({ref.namespace for ref in victims}))
    return Finding(
        code="webhook-will-block-pods",
        severity=severity,
        subject=str(subject),
        message=f"New pods in {namespaces} cannot be created: {cause}, and {how}.",
        evidence=(f"covers the pods of {some(victims)}",),
        remedy=Remedy(
            "narrow-webhook",
            str(subject),
            "Keep its backend running, and leave system namespaces and its own out with a namespaceSelector, "
            "or limit it to pods that opt in by label.",
        ),
    )
