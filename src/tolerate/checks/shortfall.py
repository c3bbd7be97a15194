"""A workload with fewer pods than it should have, so that there is no pod to ask about."""

from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import ADVICE, describing
from tolerate.checks.webhooks import webhook_refusals
from tolerate.cluster.events import LONG_AGO, latest
from tolerate.kube.base import condition
from tolerate.kube.controllers import Controller
from tolerate.kube.messages import understood
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Diagnosis, Steps
from tolerate.scheduler.admission import daemon_spec
from tolerate.simulate.simulation import Simulation


@cause(
    *("pods-missing", "creation-refused", "webhook-blocks-pods", "webhook-deadlock", "webhook-timeouts"),
    about=About.WORKLOAD,
)
def shortfall(state: Simulation, workload: Workload) -> Steps:
    controller = workload.controller
    if controller is None:
        return
    missing = _wanted(state, workload, controller) - len(workload.pods)
    # A rollout can be refused while the old pods still make up the number.
    if missing <= 0 and condition(controller.status.conditions, "ReplicaFailure").status != "True":
        return
    if refused := list(not_created(state, workload)):
        yield from refused
    elif state.needs(Pod) and all(pod.ready for pod in workload.all_pods):
        if max(controller.status.ready_replicas, controller.status.number_available) > len(workload.pods):
            state.note_unseen(f"pods: {workload.ref} counts more than were read; add `kubectl get pods -A -o json`")
            return
        yield Diagnosis(
            code="pods-missing",
            severity="warning",
            certainty="inferred",
            subject=str(workload.ref),
            message=f"It lacks {count(missing, 'pod')}, and nothing that was read says why.",
            remedy=describing("review", workload.ref, "Read its Events, and check that kube-controller-manager runs."),
        )


def _wanted(state: Simulation, workload: Workload, controller: Controller) -> int:
    if workload.is_daemon_set:
        return state.index.open_to(daemon_spec(workload)).bit_count()
    if workload.ref.kind not in ("Job", "CronJob"):
        return controller.spec.replicas
    jobs = workload.children if workload.ref.kind == "CronJob" else (controller,)
    return int(not controller.spec.suspend and not all(job.ended for job in jobs) and not workload.all_pods)


def not_created(state: Simulation, workload: Workload) -> Steps:
    """For a workload that has fewer pods than it should."""
    said = _refusal(state, workload)
    evidence = (f"its controller says: {said[:600]}",) if said else ()
    if by_webhooks := list(webhook_refusals(state, workload, said, evidence)):
        yield from by_webhooks
    elif said:
        known = (advice for words, advice in ADVICE.creation_refused.items() if words in said)
        text = next(known, "Correct what the message names.")
        yield Diagnosis(
            code="creation-refused",
            severity="error",
            subject=str(workload.ref),
            message="The API server refuses to create its pods, so there is none for a taint to act on.",
            evidence=evidence,
            remedy=describing("review", workload.ref, text),
        )


def _refusal(state: Simulation, workload: Workload) -> str:
    controllers = [each for each in (workload.controller, *workload.children) if each]
    for controller in controllers:
        failure = condition(controller.status.conditions, "ReplicaFailure")
        if failure.status == "True" and failure.message:
            return understood(failure.message)
    events = [
        event for ref in {workload.ref, *(m.ref for m in controllers)} for event in state.histories.events.get(ref, ())
    ]
    failed = latest(sorted(events, key=lambda event: event.time or LONG_AGO), "FailedCreate")
    return understood(failed.message) if failed else ""
