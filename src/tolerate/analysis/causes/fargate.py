"""Fargate makes a node for each pod that a profile selects, and runs nothing else there."""

from tolerate.analysis.causes import autoscaler
from tolerate.analysis.causes.case import Case, Steps
from tolerate.analysis.causes.duties import duty_of
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.obstacles import said_of
from tolerate.analysis.causes.taint_kinds import is_fargate
from tolerate.analysis.roles import AUTOSCALER
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.karpenter import NodePool
from tolerate.model.labels import COMPUTE_TYPE


def fargate(case: Case, life: Life) -> Steps:
    pod, nodes = life.pod, case.index.nodes
    chosen = case.index.members(case.index.selected(pod.spec)) if life.is_daemon else []
    if chosen and all(map(is_fargate, chosen)):
        yield Diagnosis(
            code="daemonset-on-fargate",
            severity="error",
            subject=life.subject,
            message=(
                f"Pending for ever: it tolerates the taint of the Fargate node {chosen[0].name}, "
                "but Fargate runs no DaemonSets."
            ),
            evidence=(f"it tolerates {', '.join(map(str, pod.spec.tolerations[:3]))}", *said_of(life)),
            remedy=Remedy("change-selector", life.owner, f"Give it the node affinity {COMPUTE_TYPE} NotIn [fargate]."),
        )
        return
    wants_ec2 = pod.metadata.notes.compute_type == "ec2"
    if pod.spec.scheduler_name == "fargate-scheduler":
        reason, text = "Fargate took it, and has made no node for it", "Correct what the Event names."
    elif not (all(map(is_fargate, nodes)) and (nodes or wants_ec2)):
        return
    elif case.snapshot.all(NodePool) and life.workload and duty_of(case, life.workload) is not AUTOSCALER:
        # Karpenter is there to make EC2 nodes for it.
        return
    elif wants_ec2:
        reason = f"its annotation {COMPUTE_TYPE}: ec2 keeps it off Fargate, and there is no EC2 node"
        text = "Remove that annotation from the template, with a Fargate profile that selects it; or add EC2 nodes."
    else:
        reason = "there are only Fargate nodes, and no Fargate profile selected it when it was created"
        text = (
            f"Add a Fargate profile for the namespace {pod.namespace} and its labels, then recreate the pod; "
            "or add EC2 nodes."
        )
        yield from autoscaler.down(case, life)
    yield Diagnosis(
        code="pending-on-fargate",
        severity="error",
        subject=life.subject,
        message=f"Pending: {reason}.",
        evidence=(f"its scheduler is {pod.spec.scheduler_name}", *said_of(life)),
        remedy=Remedy(
            "add-nodes", life.owner, f"{text} Tolerating {COMPUTE_TYPE} does not help: each Fargate node holds one pod."
        ),
    )
