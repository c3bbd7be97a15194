"""A pod that no node takes: the cause on the nodes nearest to taking it, and the smallest change."""

from msgspec.structs import replace

from tolerate.checks import autoscaler
from tolerate.checks.devices import missing_device
from tolerate.checks.insufficient_resources import no_room
from tolerate.checks.labels import unmatched
from tolerate.checks.obstacles import SELECTING, Obstacles, said_of
from tolerate.checks.pending_taints import barred
from tolerate.checks.remedies import kubectl
from tolerate.checks.volumes import out_of_reach
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.nodes import Node
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy
from tolerate.simulate.simulation import Simulation


def not_for_the_scheduler(state: Simulation, history: PodHistory) -> Steps:
    spec = history.pod.spec
    if spec.scheduling_gates:
        reason, text = (
            "it has scheduling gates (schedulingGates)",
            "The controller that set the gates must remove them.",
        )
    elif spec.scheduler_name not in ("", "default-scheduler") and not said_of(history):
        reason = f"it asks for the scheduler {spec.scheduler_name}, which has said nothing about it"
        text = "Get that scheduler running, or remove schedulerName."
    else:
        return
    yield Diagnosis(
        code="pending-not-considered",
        severity="error",
        subject=history.subject,
        message=f"Pending, and no node has been considered: {reason}.",
        remedy=Remedy("review", history.owner, text, kubectl("describe", history.pod.ref)),
    )


def pending(state: Simulation, history: PodHistory) -> Steps:
    if not state.index.nodes:
        yield from _without_nodes(state, history)
        return
    obstacles = Obstacles(state, history)
    steps = list(_nearest_cause(state, history, obstacles))
    for step in autoscaler.in_light_of(state, history, obstacles, steps):
        if isinstance(step, Diagnosis) and step.subject == history.subject:
            step = replace(step, evidence=step.evidence + obstacles.evidence)
        yield step


def _nearest_cause(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Steps:
    nearest = obstacles.nearest
    if not nearest.failures:
        yield _fits(state, history, obstacles)
    elif device := list(missing_device(state, history, obstacles)):
        yield from device
    elif nearest.having(*SELECTING):
        yield from unmatched(state, history, nearest)
    elif zone := list(out_of_reach(state, history, obstacles)):
        yield from zone
    elif nearest.taints:
        yield from barred(state, history, nearest)
    else:
        yield from no_room(state, history, obstacles)


def _fits(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Diagnosis:
    doubts = state.scheduler.unmodelled(history.pod)
    if history.pod.unschedulable and not doubts:
        doubts = ["the scheduler rejects it, though it fits a node by what was read"]
    for doubt in doubts:
        state.note_unseen(f"{history.subject}: placement is not modelled, since {doubt}")
    return Diagnosis(
        code="pending-unexplained",
        severity="warning",
        certainty="inferred",
        subject=history.subject,
        message=(
            f"Pending, though by what was read it fits {state.spell(obstacles.nearest.nodes)}. No taint is to blame."
        ),
        evidence=tuple(doubts),
        remedy=Remedy(
            "review",
            history.owner,
            "If it is not scheduled soon, check that the scheduler runs.",
            kubectl("describe", history.pod.ref),
        ),
    )


def _without_nodes(state: Simulation, history: PodHistory) -> Steps:
    said = said_of(history)
    if any("no nodes available" in line for line in said) or state.needs(Node):
        yield from autoscaler.down(state, history)
        yield Diagnosis(
            code="pending-no-nodes",
            severity="error",
            subject=history.subject,
            message="Pending: the cluster has no nodes.",
            evidence=said,
            remedy=Remedy("add-nodes", history.owner, "Add a node group, or find out why its nodes do not join."),
        )
    else:
        yield Diagnosis(
            code="pending-unexplained",
            severity="warning",
            certainty="inferred",
            subject=history.subject,
            message="Pending. Without the nodes, only the scheduler's own words are known.",
            evidence=said,
            remedy=Remedy("review", history.owner, "Add the nodes to the input."),
        )
