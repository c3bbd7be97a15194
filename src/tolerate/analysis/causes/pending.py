"""A pod that no node takes: the cause on the nodes nearest to taking it, and the smallest change."""

from msgspec.structs import replace

from tolerate.analysis.causes import autoscaler
from tolerate.analysis.causes.case import Case, Steps
from tolerate.analysis.causes.cures import kubectl
from tolerate.analysis.causes.devices import missing_device
from tolerate.analysis.causes.labels import unmatched
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.obstacles import SELECTING, Obstacles, said_of
from tolerate.analysis.causes.pending_taints import barred
from tolerate.analysis.causes.room import no_room
from tolerate.analysis.causes.volumes import out_of_reach
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.nodes import Node


def not_for_the_scheduler(case: Case, life: Life) -> Steps:
    spec = life.pod.spec
    if spec.scheduling_gates:
        reason, text = (
            "it has scheduling gates (schedulingGates)",
            "The controller that set the gates must remove them.",
        )
    elif spec.scheduler_name not in ("", "default-scheduler") and not said_of(life):
        reason = f"it asks for the scheduler {spec.scheduler_name}, which has said nothing about it"
        text = "Get that scheduler running, or remove schedulerName."
    else:
        return
    yield Diagnosis(
        code="pending-not-considered",
        severity="error",
        subject=life.subject,
        message=f"Pending, and no node has been considered: {reason}.",
        remedy=Remedy("review", life.owner, text, kubectl("describe", life.pod.ref)),
    )


def pending(case: Case, life: Life) -> Steps:
    if not case.index.nodes:
        yield from _without_nodes(case, life)
        return
    obstacles = Obstacles(case, life)
    steps = list(_nearest_cause(case, life, obstacles))
    for step in autoscaler.in_light_of(case, life, obstacles, steps):
        if isinstance(step, Diagnosis) and step.subject == life.subject:
            step = replace(step, evidence=step.evidence + obstacles.evidence)
        yield step


def _nearest_cause(case: Case, life: Life, obstacles: Obstacles) -> Steps:
    nearest = obstacles.nearest
    if not nearest.misfits:
        yield _fits(case, life, obstacles)
    elif device := list(missing_device(case, life, obstacles)):
        yield from device
    elif nearest.having(*SELECTING):
        yield from unmatched(case, life, nearest)
    elif zone := list(out_of_reach(case, life, obstacles)):
        yield from zone
    elif nearest.taints:
        yield from barred(case, life, nearest)
    else:
        yield from no_room(case, life, obstacles)


def _fits(case: Case, life: Life, obstacles: Obstacles) -> Diagnosis:
    doubts = case.scheduler.unmodelled(life.pod)
    for doubt in doubts:
        case.doubt(f"{life.subject}: placement is not modelled, since {doubt}")
    return Diagnosis(
        code="pending-unexplained",
        severity="warning",
        certainty="inferred",
        subject=life.subject,
        message=(
            f"Pending, though by what was read it fits {case.spell(obstacles.nearest.nodes)}. No taint is to blame."
        ),
        evidence=tuple(doubts),
        remedy=Remedy(
            "review",
            life.owner,
            "If it is not scheduled soon, check that the scheduler runs.",
            kubectl("describe", life.pod.ref),
        ),
    )


def _without_nodes(case: Case, life: Life) -> Steps:
    said = said_of(life)
    if any("no nodes available" in line for line in said) or case.needs(Node):
        yield from autoscaler.down(case, life)
        yield Diagnosis(
            code="pending-no-nodes",
            severity="error",
            subject=life.subject,
            message="Pending: the cluster has no nodes.",
            evidence=said,
            remedy=Remedy("add-nodes", life.owner, "Add a node group, or find out why its nodes do not join."),
        )
    else:
        yield Diagnosis(
            code="pending-unexplained",
            severity="warning",
            certainty="inferred",
            subject=life.subject,
            message="Pending. Without the nodes, only the scheduler's own words are known.",
            evidence=said,
            remedy=Remedy("review", life.owner, "Add the nodes to the input."),
        )
