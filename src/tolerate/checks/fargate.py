"""Fargate makes a node for each pod that a profile selects, and runs nothing else there."""

from tolerate.checks import autoscaler
from tolerate.checks.obstacles import said_of
from tolerate.checks.registry import About, cause
from tolerate.cluster.pod_history import PodHistory
from tolerate.platforms.eks import COMPUTE_TYPE, is_fargate
from tolerate.platforms.karpenter import NodePool
from tolerate.platforms.roles import AUTOSCALER
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy
from tolerate.simulate.simulation import Simulation


@cause("daemonset-on-fargate", "pending-on-fargate", about=About.UNBOUND, rank=10)
def fargate(state: Simulation, history: PodHistory) -> Steps:
    pod, nodes = history.pod, state.index.nodes
    chosen = state.index.members(state.index.selected(pod.spec)) if history.is_daemon else []
    if chosen and all(map(is_fargate, chosen)):
        yield Diagnosis(
            code="daemonset-on-fargate",
            severity="error",
            subject=history.subject,
            message=(
                f"Pending for ever: it tolerates the taint of the Fargate node {chosen[0].name}, "
                "but Fargate runs no DaemonSets."
            ),
            evidence=(f"it tolerates {', '.join(map(str, pod.spec.tolerations[:3]))}", *said_of(history)),
            remedy=Remedy(
                "change-selector", history.owner, f"Give it the node affinity {COMPUTE_TYPE} NotIn [fargate]."
            ),
        )
        return
    wants_ec2 = pod.metadata.known_annotations.compute_type == "ec2"
    if pod.spec.scheduler_name == "fargate-scheduler":
        reason, text = "Fargate took it, and has made no node for it", "Correct what the Event names."
    elif not (all(map(is_fargate, nodes)) and (nodes or wants_ec2)):
        return
    elif state.snapshot.all(NodePool) and history.workload and state.roles.get(history.workload.ref) is not AUTOSCALER:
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
        yield from autoscaler.down(state, history)
    yield Diagnosis(
        code="pending-on-fargate",
        severity="error",
        subject=history.subject,
        message=f"Pending: {reason}.",
        evidence=(f"its scheduler is {pod.spec.scheduler_name}", *said_of(history)),
        remedy=Remedy(
            "add-nodes",
            history.owner,
            f"{text} Tolerating {COMPUTE_TYPE} does not help: each Fargate node holds one pod.",
        ),
    )
