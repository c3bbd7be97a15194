"""Admission webhooks that cannot answer, now or after a change, and so keep pods from being created."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tolerate.checks.registry import About, On, cause, check
from tolerate.checks.remedies import kubectl
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.services import Hook, covers_pod_creation, delay, fatal
from tolerate.cluster.taints import lacks_network
from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.kube.services import MutatingWebhookConfiguration, Service
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import API_TUNNEL, POD_NETWORK
from tolerate.results.findings import Diagnosis, Finding, Remedy, Steps, UpstreamCause
from tolerate.scheduler.admission import new_pod
from tolerate.simulate.simulation import Simulation

CALL_FAILED = re.compile(r'failed calling (?:admission )?webhook \\?"([\w.-]{1,253})')
_TIMED_OUT = re.compile(r"deadline exceeded|timeout|did not complete within", re.I)


def webhook_refusals(state: Simulation, workload: Workload, said: str, evidence: tuple[str, ...]) -> Steps:
    """`said` is the API server's refusal, if its controller recorded one."""
    pod, named = new_pod(state.snapshot, workload), CALL_FAILED.search(said)
    hooks = [hook for hook in state.services.hooks if named and hook.webhook.name == named[1]]
    if hooks := hooks or ([] if said else state.services.refusing(pod)):
        yield from _blocked(state, workload, hooks[0], said, evidence)
    elif named:
        state.needs(MutatingWebhookConfiguration, Service)
    elif _TIMED_OUT.search(said) and (slow := _slow(state, pod)):
        yield from _timeouts(state, workload, slow, evidence)


@cause("webhook-blocks-pods", "webhook-deadlock", about=About.FAILING, rank=30)
def calls_dead_webhook(state: Simulation, history: PodHistory) -> Steps:
    """A pod that fails because its own writes are refused."""
    named = None if history.pod.ready else CALL_FAILED.search(history.complaints)
    if not (named and history.workload):
        return
    for hook in state.services.hooks:
        if hook.webhook.name == named[1]:
            yield from _blocked(state, history.workload, hook, named[0], (), "Its writes are refused")
            return


def _backends(state: Simulation, hook: Hook) -> list[Workload]:
    if hook.service:
        state.needs(Service)
    return state.services.backends(state.services.find(hook.service))


def _blocked(
    state: Simulation,
    workload: Workload,
    hook: Hook,
    said: str,
    evidence: tuple[str, ...],
    effect: str = "Its pods cannot be created",
) -> Steps:
    backends, configuration = _backends(state, hook), hook.configuration.ref
    service = f"Service {hook.service.namespace}/{hook.service.name}" if hook.service else "URL"
    webhook = f"the webhook {hook.webhook.name} of {configuration} has failurePolicy Fail"
    idle = [each for each in backends if not any(pod.ready for pod in each.pods)]
    for backend in idle if len(idle) == len(backends) else ():
        if not backend.pods and _blocks(state, hook, backend):
            message = (
                f"It blocks its own pods: {webhook} and covers them, and its {service} has no endpoint "
                "until one of them runs."
            )
            yield _deadlock(backend, hook, message, evidence)
            if backend is workload:
                return
        elif state.roles.get(workload.ref) is POD_NETWORK and _awaits_network(state, backend):
            message = (
                f"The pod network and a webhook wait for each other: {webhook} and refuses its pods, while "
                f"{backend.ref}, behind its {service}, has no node with a network to run on."
            )
            yield _deadlock(workload, hook, message, evidence)
            return
        else:
            yield UpstreamCause(backend.ref)
    if backends and len(idle) == len(backends):
        fault, text = f"has no ready pod of {some([each.ref for each in idle])}", "Get that backend running."
    elif backends or not hook.service or not state.snapshot.saw(Service):
        yield from _tunnels(state)
        fault, text = "does not answer", "Check the route from the API server to it, and its certificate."
    else:
        fault, text = "has no workload behind it", "If its product was uninstalled, delete the configuration."
    yield Diagnosis(
        code="webhook-blocks-pods",
        severity="error",
        certainty="proven" if said else "inferred",
        subject=str(workload.ref),
        message=f"{effect}: {webhook}, and its {service} {fault}.",
        evidence=evidence,
        remedy=Remedy(
            "repair-webhook",
            str(configuration),
            f"{text} Setting failurePolicy to Ignore unblocks pods, but skips its checks.",
        ),
    )


def _blocks(state: Simulation, hook: Hook, workload: Workload) -> bool:
    """Whether the workload's pods cannot be created while this webhook's backend is away."""
    return hook in fatal(each for each in _called_for(state, workload) if each.service == hook.service)


def _called_for(state: Simulation, workload: Workload) -> Iterator[Hook]:
    return state.before.services.called_for(new_pod(state.before.snapshot, workload))


def _awaits_network(state: Simulation, backend: Workload) -> bool:
    """It can run only on nodes that have no pod network yet."""
    if not state.change.is_empty:
        moves_to = state.impacts[backend.ref].moves_to
        return bool(moves_to) and not moves_to & ~state.placement.on_demand
    spec = backend.template.spec
    networkless = state.index.named(node.name for node in state.index.nodes if lacks_network(node))
    return not state.index.open_to(spec) & ~networkless and bool(state.index.selected(spec) & networkless)


def _deadlock(refused: Workload, hook: Hook, message: str, evidence: tuple[str, ...]) -> Diagnosis:
    configuration = hook.configuration.ref
    text = (
        "Set failurePolicy to Ignore until the pod is up, which skips the webhook's checks meanwhile. "
        f"Then exclude the namespace {refused.ref.namespace} with a namespaceSelector."
    )
    return Diagnosis(
        code="webhook-deadlock",
        severity="error",
        subject=str(refused.ref),
        message=message,
        evidence=evidence,
        remedy=Remedy("relax-webhook", str(configuration), text, kubectl("edit", configuration)),
    )


def _tunnels(state: Simulation) -> Iterator[UpstreamCause]:
    """Some control planes reach Services only through an agent in the cluster."""
    agents = state.agents.with_role(API_TUNNEL)
    return (UpstreamCause(agent.ref) for agent in agents if state.is_down(agent))


def _slow(state: Simulation, pod: Pod) -> list[Hook]:
    ignored = [hook for hook in state.services.called_for(pod) if not hook.fails_closed]
    return fatal(hook for hook in ignored if state.services.is_down(hook.service)) or ignored


def _timeouts(state: Simulation, workload: Workload, hooks: list[Hook], evidence: tuple[str, ...]) -> Steps:
    backends = {backend: None for hook in hooks for backend in _backends(state, hook)}
    yield from (UpstreamCause(backend.ref) for backend in backends if state.is_down(backend))
    yield from _tunnels(state)
    configurations = {hook.configuration.ref: None for hook in hooks}
    yield Diagnosis(
        code="webhook-timeouts",
        severity="error",
        certainty="inferred",
        subject=str(workload.ref),
        message=(
            f"Creating its pods times out: {count(len(hooks), 'webhook')} of {some(configurations)} can wait "
            f"{delay(hooks)} s in all. failurePolicy Ignore skips a webhook only once its timeout has passed."
        ),
        evidence=(
            *(
                f"{h.webhook.name} waits {h.webhook.timeout_seconds} s for {h.service.name if h.service else 'its URL'}"
                for h in hooks[:6]
            ),
            *evidence,
        ),
        remedy=Remedy(
            "repair-webhook",
            str(hooks[0].configuration.ref),
            "Make the backend reachable from the API server, or lower timeoutSeconds.",
        ),
    )


class Outage(NamedTuple):
    """Why a webhook will not answer."""

    cause: str
    # False where the backend comes back by itself, or a slow drain avoids the outage.
    certain: bool = True


@check("webhook-will-block-pods", on=On.ANY_CHANGE, rank=10)
def blocking_webhooks(after: Simulation) -> Iterator[Finding]:
    makes_pods = after.change.added or any(impact.evictions for impact in after.impacts.values())
    makes_pods = makes_pods and not after.change.losses
    hooks = [h for h in after.before.services.hooks if makes_pods and h.service and covers_pod_creation(h.webhook)]
    if hooks and after.before.snapshot.nodes:
        after.needs(Service)
    outages = {id(hook.webhook): outage for hook in hooks if (outage := _outage(after, hook))}
    # For each configuration: the workloads that it blocks, each with all the silent webhooks that its pods are sent to.
    blocked: dict[Ref, dict[Ref, list[Hook]]] = defaultdict(dict)
    for ref, impact in after.impacts.items():
        if outages and (impact.role or impact.evictions):
            silent = fatal(hook for hook in _called_for(after, impact.workload) if id(hook.webhook) in outages)
            for hook in silent:
                blocked[hook.configuration.ref][ref] = silent
    for subject, victims in blocked.items():
        own = {h.webhook.name: h for silent in victims.values() for h in silent if h.configuration.ref == subject}
        outage = max((outages[id(hook.webhook)] for hook in own.values()), key=lambda each: each.certain)
        if closed := [name for name, hook in own.items() if hook.fails_closed]:
            how = f"The failurePolicy of {some(closed)} is Fail."
        else:
            seconds = max(map(delay, victims.values()))
            how = f"The failurePolicy of {some(own)} is Ignore, but the timeouts add up to {seconds} s"
            how += " and the create times out."
        system = [ref for ref in victims if ref in after.roles]
        namespaces = some(sorted({ref.namespace for ref in system or victims}))
        certain = system and outage.certain and not all(hook.webhook.match_conditions for hook in own.values())
        yield Finding(
            code="webhook-will-block-pods",
            severity="error" if certain else "warning",
            subject=str(subject),
            message=f"New pods in {namespaces} cannot be created: {outage.cause}. {how}",
            evidence=(f"covers the pods of {some(system or victims)}",),
            remedy=Remedy(
                "narrow-webhook",
                str(subject),
                "Keep its backend running, and leave system namespaces and its own out with a namespaceSelector, "
                "or limit it to pods that opt in by label.",
            ),
        )


def _outage(after: Simulation, hook: Hook) -> Outage | None:
    services = after.before.services
    if hook.service and services.is_down(hook.service):
        return Outage(f"its Service {hook.service.namespace}/{hook.service.name} has no ready pod")
    serving = [after.impacts[each.ref] for each in services.backends(services.find(hook.service)) if each.pods]
    if not serving or any(pod.ready for impact in serving for pod in impact.surviving):
        return None
    backend = serving[0].workload
    is_refused = any(impact.never_replaced for impact in serving) and _blocks(after, hook, backend)
    if all(impact.outcome == "down" for impact in serving) and not is_refused:
        return Outage(f"its backend, {backend.ref}, goes down in this change")
    # A taint takes the replicas together. A drain honours budgets, and can go node by node.
    homes = {pod.spec.node_name for impact in serving for pod, _ in impact.evictions}
    drained = homes <= after.change.cordoned
    if drained and any(impact.fewest_ready for impact in serving):
        return None
    avoidable = drained and len(homes) > 1 and not homes & after.change.roll.nodes
    loses = f"its backend, {backend.ref}, loses every pod{' if its nodes are drained together' if avoidable else ''}"
    if _blocks(after, hook, backend):
        return Outage(f"{loses}, and must admit their replacements itself", certain=not avoidable)
    if hook.fails_closed and all(_awaits_network(after, impact.workload) for impact in serving):
        for network in after.before.agents.with_role(POD_NETWORK):
            if _blocks(after, hook, network):
                waits = f"waits for a new node that is not ready until {network.ref} is admitted"
                return Outage(f"{loses}, and {waits}", certain=not avoidable)
    return Outage(f"{loses}, and is away until a replacement is ready", certain=False)
