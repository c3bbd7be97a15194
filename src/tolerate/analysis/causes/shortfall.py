"""A workload with fewer pods than it should have, so that there is no pod to ask about."""

from tolerate.analysis.causes.case import Case, Steps
from tolerate.analysis.causes.cures import kubectl
from tolerate.analysis.causes.webhooks import not_created
from tolerate.model.base import condition
from tolerate.model.controllers import Controller
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.pods import Pod
from tolerate.model.wording import count
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec


def shortfall(case: Case, workload: Workload) -> Steps:
    controller = workload.controller
    if controller is None:
        return
    missing = _wanted(case, workload, controller) - len(workload.pods)
    # A rollout can be refused while the old pods still make up the number.
    if missing <= 0 and condition(controller.status.conditions, "ReplicaFailure").status != "True":
        return
    if refused := list(not_created(case, workload)):
        yield from refused
    elif case.needs(Pod) and all(pod.ready for pod in workload.all_pods):
        if max(controller.status.ready_replicas, controller.status.number_available) > len(workload.pods):
            case.doubt(f"pods: {workload.ref} counts more than were read; add `kubectl get pods -A -o json`")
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


def _wanted(case: Case, workload: Workload, controller: Controller) -> int:
    if workload.is_daemon_set:
        return case.index.open_to(daemon_spec(workload)).bit_count()
    if workload.ref.kind not in ("Job", "CronJob"):
        return controller.spec.replicas
    jobs = workload.children if workload.ref.kind == "CronJob" else (controller,)
    return int(not controller.spec.suspend and not all(job.ended for job in jobs) and not workload.all_pods)
