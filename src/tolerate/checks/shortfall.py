"""A workload with fewer pods than it should have, so that there is no pod to ask about."""

from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import kubectl
from tolerate.checks.webhooks import not_created
from tolerate.kube.base import condition
from tolerate.kube.controllers import Controller
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy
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
            remedy=Remedy(
                "review",
                str(workload.ref),
                "Read its Events, and check that kube-controller-manager runs.",
                kubectl("describe", workload.ref),
            ),
        )


def _wanted(state: Simulation, workload: Workload, controller: Controller) -> int:
    if workload.is_daemon_set:
        return state.index.open_to(daemon_spec(workload)).bit_count()
    if workload.ref.kind not in ("Job", "CronJob"):
        return controller.spec.replicas
    jobs = workload.children if workload.ref.kind == "CronJob" else (controller,)
    return int(not controller.spec.suspend and not all(job.ended for job in jobs) and not workload.all_pods)
