"""Admission webhooks that will keep replacement pods from being created at all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tolerate.checks.registry import On, check
from tolerate.cluster.services import FATAL_DELAY, Hook, covers_pod_creation, delay
from tolerate.kube.base import Ref
from tolerate.kube.wording import some
from tolerate.platforms.roles import POD_NETWORK
from tolerate.results.findings import Finding, Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation


class Outage(NamedTuple):
    """Why a webhook will not answer."""

    cause: str
    # False where the backend comes back by itself, or a slow drain avoids the outage.
    certain: bool = True


@dataclass
class Blockage:
    """One configuration's silent webhooks, and the workloads whose pods they block."""

    hooks: dict[str, Hook] = field(default_factory=dict)
    victims: dict[Ref, WorkloadImpact] = field(default_factory=dict)
    # The longest that a create waits for silent webhooks, those of other configurations too.
    delay: int = 0


@check("webhook-will-block-pods", on=On.ANY_CHANGE, rank=10)
def blocking_webhooks(after: Simulation) -> Iterator[Finding]:
    return Webhooks(after).blocking()


class Webhooks:
    def __init__(self, after: Simulation) -> None:
        self._after = after
        self._services = after.before.services
        makes_pods = after.change.added or any(impact.evictions for impact in after.impacts.values())
        self._hooks = [h for h in self._services.hooks if makes_pods and h.service and covers_pod_creation(h.webhook)]

    def blocking(self) -> Iterator[Finding]:
        outages = {id(hook.webhook): outage for hook in self._hooks if (outage := self._outage(hook))}
        if not outages:
            return
        blockages: dict[Ref, Blockage] = {}
        for ref, impact in self._after.impacts.items():
            if not (impact.role or impact.evictions):
                continue
            silent = _fatal([hook for hook in self._called_for(impact) if id(hook.webhook) in outages])
            for hook in silent:
                blockage = blockages.setdefault(hook.configuration.ref, Blockage())
                blockage.hooks[hook.webhook.name], blockage.victims[ref] = hook, impact
                blockage.delay = max(blockage.delay, delay(silent))
        for subject, blockage in blockages.items():
            worst = max((outages[id(hook.webhook)] for hook in blockage.hooks.values()), key=lambda each: each.certain)
            yield _finding(subject, blockage, worst)

    def _outage(self, hook: Hook) -> Outage | None:
        services, after = self._services, self._after
        if hook.service and services.is_down(hook.service):
            return Outage(f"its Service {hook.service.namespace}/{hook.service.name} has no ready pod")
        backends = [after.impacts[workload.ref] for workload in services.backends(services.find(hook.service))]
        serving = [impact for impact in backends if impact.workload.pods]
        if not serving or any(pod.ready for impact in serving for pod in impact.surviving):
            return None
        backend = serving[0]
        its_backend = f"its backend, {backend.workload.ref},"
        if all(impact.outcome == "down" for impact in serving):
            return Outage(f"{its_backend} goes down in this change")
        # A taint takes the replicas together. A drain honours budgets, and can go node by node.
        homes = {pod.spec.node_name for impact in serving for pod, _ in impact.evictions}
        drained = homes <= after.change.removed
        if drained and any(impact.fewest_ready for impact in serving):
            return None
        avoidable = drained and len(homes) > 1
        loses = f"{its_backend} loses every pod{' if its nodes are drained together' if avoidable else ''}"
        if self._blocks(hook, backend):
            return Outage(f"{loses}, and must admit their replacements itself", certain=not avoidable)
        if hook.fails_closed and (network := self._network_awaited(hook, serving)):
            cause = f"{loses}, and waits for a new node that is not ready until {network} is admitted"
            return Outage(cause, certain=not avoidable)
        return Outage(f"{loses}, and is away until a replacement is ready", certain=False)

    def _network_awaited(self, hook: Hook, backends: list[WorkloadImpact]) -> Ref | None:
        """The pod network that it blocks, if the backend can come back only on a node that is yet to be launched."""
        on_demand = self._after.placement.on_demand
        if not all(impact.moves_to and not impact.moves_to & ~on_demand for impact in backends):
            return None
        networks = (impact for impact in self._after.impacts.values() if impact.role is POD_NETWORK)
        return next((impact.workload.ref for impact in networks if self._blocks(hook, impact)), None)

    def _blocks(self, hook: Hook, impact: WorkloadImpact) -> bool:
        """Whether that workload's pods cannot be created while this webhook's backend is away."""
        return hook in _fatal([each for each in self._called_for(impact) if each.service == hook.service])

    def _called_for(self, impact: WorkloadImpact) -> Iterator[Hook]:
        return self._services.called_for(new_pod(self._after.before.snapshot, impact.workload))


def _fatal(silent: list[Hook]) -> list[Hook]:
    """Of the webhooks that one pod is sent to and that do not answer, those that make its creation fail."""
    closed = [hook for hook in silent if hook.fails_closed]
    return closed or (silent if delay(silent) >= FATAL_DELAY else [])


def _finding(subject: Ref, blockage: Blockage, outage: Outage) -> Finding:
    hooks = blockage.hooks.values()
    system = [ref for ref, impact in blockage.victims.items() if impact.role]
    victims = system or list(blockage.victims)
    if closed := [hook.webhook.name for hook in hooks if hook.fails_closed]:
        how = f"The failurePolicy of {some(closed)} is Fail."
    else:
        how = (
            f"The failurePolicy of {some(blockage.hooks)} is Ignore, "
            f"but the timeouts add up to {blockage.delay} s and the create times out."
        )
    namespaces = some(sorted({ref.namespace for ref in victims}))
    certain = system and outage.certain and not all(hook.webhook.match_conditions for hook in hooks)
    return Finding(
        code="webhook-will-block-pods",
        severity="error" if certain else "warning",
        subject=str(subject),
        message=f"New pods in {namespaces} cannot be created: {outage.cause}. {how}",
        evidence=(f"covers the pods of {some(victims)}",),
        remedy=Remedy(
            "narrow-webhook",
            str(subject),
            "Keep its backend running, and leave system namespaces and its own out with a namespaceSelector, "
            "or limit it to pods that opt in by label.",
        ),
    )
