"""A pod that waits for a virtual node, or that cannot run on one."""

from tolerate.checks.autoscaler import autoscalers_down
from tolerate.checks.obstacles import said_of
from tolerate.checks.registry import About, cause
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.nodes import Node
from tolerate.platforms.catalogue import SERVERLESS, Serverless
from tolerate.platforms.roles import AUTOSCALER
from tolerate.results.findings import Diagnosis, Remedy, Steps
from tolerate.simulate.simulation import Simulation


@cause("daemonset-on-fargate", "pending-on-fargate", about=About.UNBOUND, rank=10)
def serverless(state: Simulation, history: PodHistory) -> Steps:
    for service in SERVERLESS:
        virtual = state.index.all & ~state.index.meeting(service.label.absent)
        chosen = state.index.selected(history.pod.spec) if history.is_daemon else 0
        if chosen and not chosen & ~virtual:
            yield _daemon_on(service, state.first(chosen), history)
        else:
            yield from _pending(state, history, service, only_virtual=virtual == state.index.all)


def _daemon_on(service: Serverless, node: Node, history: PodHistory) -> Diagnosis:
    name, label = service.name, service.label
    return Diagnosis(
        code="daemonset-on-fargate",
        severity="error",
        subject=history.subject,
        message=f"Pending: it tolerates the taint of the {name} node {node.name}, but {name} runs no DaemonSets.",
        evidence=(f"it tolerates {', '.join(map(str, history.pod.spec.tolerations[:3]))}", *said_of(history)),
        remedy=Remedy(
            "change-selector", history.owner, f"Give it the node affinity {label.key} NotIn [{label.value}]."
        ),
    )


def _pending(state: Simulation, history: PodHistory, service: Serverless, *, only_virtual: bool) -> Steps:
    pod, name, key, machines = history.pod, service.name, service.label.key, service.machines
    opted_out = pod.metadata.known_annotations.compute_type == machines.lower()
    if pod.spec.scheduler_name == service.scheduler:
        reason, text = f"{name} took it, and has made no node for it", "Correct what the Event names."
    elif not (only_virtual and (state.index.nodes or opted_out)):
        return
    elif state.pools and history.workload and state.roles.get(history.workload.ref) is not AUTOSCALER:
        # A pool is there to launch ordinary nodes for it.
        return
    elif opted_out:
        reason = f"its annotation {key}: {machines.lower()} keeps it off {name}, and there is no {machines} node"
        text = (
            f"Remove that annotation from the template, with a {name} profile that selects it; or add {machines} nodes."
        )
    else:
        reason = f"there are only {name} nodes, and no {name} profile selected it when it was created"
        text = (
            f"Add a {name} profile for the namespace {pod.namespace} and its labels, then recreate the pod; "
            f"or add {machines} nodes."
        )
        yield from autoscalers_down(state, history)
    yield Diagnosis(
        code="pending-on-fargate",
        severity="error",
        subject=history.subject,
        message=f"Pending: {reason}.",
        evidence=(f"its scheduler is {pod.spec.scheduler_name}", *said_of(history)),
        remedy=Remedy(
            "add-nodes", history.owner, f"{text} Tolerating {key} does not help: each {name} node holds one pod."
        ),
    )
