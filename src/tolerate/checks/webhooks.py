"""Pods that are never created, most often because an admission webhook cannot answer."""

import re
from collections.abc import Iterator

from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import kubectl
from tolerate.cluster.events import LONG_AGO, latest
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.services import FATAL_DELAY, Hook, delay
from tolerate.cluster.taints import lacks_network
from tolerate.kube.base import condition
from tolerate.kube.messages import understood
from tolerate.kube.services import MutatingWebhookConfiguration, Service
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import API_TUNNEL, POD_NETWORK
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.simulate.simulation import Simulation

CALL_FAILED = re.compile(r'failed calling (?:admission )?webhook \\?"([\w.-]{1,253})')
_TIMED_OUT = re.compile(r"deadline exceeded|timeout|did not complete within", re.I)
# By a word of the API server's refusal.
_CURES = {
    "whitelist": (
        "Allow its tolerations in the namespace's scheduler.alpha.kubernetes.io/tolerationsWhitelist, or drop them."
    ),
    "insufficient quota to match these scopes": (
        "Give the namespace a ResourceQuota whose scope covers its PriorityClass, or use another class."
    ),
    "quota": "Raise the namespace's ResourceQuota, or set requests and limits that fit it.",
    "violates PodSecurity": "Meet that Pod Security level, or change the namespace's pod-security enforce label.",
}


def not_created(state: Simulation, workload: Workload) -> Steps:
    """For a workload that has fewer pods than it should."""
    said = _refusal(state, workload)
    evidence = (f"its controller says: {said[:600]}",) if said else ()
    pod = new_pod(state.snapshot, workload)
    named = CALL_FAILED.search(said)
    hooks = [hook for hook in state.services.hooks if named and hook.webhook.name == named[1]]
    if hooks := hooks or ([] if said else state.services.refusing(pod)):
        yield from _blocked(state, workload, hooks[0], said, evidence)
    elif not named and _TIMED_OUT.search(said) and (slow := _slow(state, list(state.services.called_for(pod)))):
        yield from _timeouts(state, workload, slow, evidence)
    elif said:
        if named:
            state.needs(MutatingWebhookConfiguration, Service)
        text = next((cure for word, cure in _CURES.items() if word in said), "Correct what the message names.")
        yield Diagnosis(
            code="creation-refused",
            severity="error",
            subject=str(workload.ref),
            message="The API server refuses to create its pods, so there is none for a taint to act on.",
            evidence=evidence,
            remedy=Remedy("review", str(workload.ref), text, kubectl("describe", workload.ref)),
        )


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


def _refusal(state: Simulation, workload: Workload) -> str:
    makers = [each for each in (workload.controller, *workload.children) if each]
    for maker in makers:
        failure = condition(maker.status.conditions, "ReplicaFailure")
        if failure.status == "True" and failure.message:
            return understood(failure.message)
    events = [
        event for ref in {workload.ref, *(m.ref for m in makers)} for event in state.histories.events.get(ref, ())
    ]
    failed = latest(sorted(events, key=lambda event: event.time or LONG_AGO), "FailedCreate")
    return understood(failed.message) if failed else ""


def _backends(state: Simulation, hook: Hook) -> list[Workload]:
    service = state.services.find(hook.service)
    if service or not hook.service or state.needs(Service):
        return state.services.backends(service)
    namesake = (hook.service.namespace, hook.service.name)
    return [workload for ref, workload in state.snapshot.workloads.items() if ref[1:] == namesake]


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
        if not backend.pods and hook in state.services.called_for(new_pod(state.snapshot, backend)):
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
    elif backends or not hook.service:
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


def _awaits_network(state: Simulation, backend: Workload) -> bool:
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


def _slow(state: Simulation, hooks: list[Hook]) -> list[Hook]:
    ignored = [hook for hook in hooks if not hook.fails_closed]
    down = [hook for hook in ignored if state.services.is_down(hook.service)]
    return down if delay(down) >= FATAL_DELAY else ignored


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
