"""A pod that no node takes: the cause on the nodes nearest to taking it, and the smallest change."""

from difflib import get_close_matches

from msgspec.structs import replace

from tolerate.checks.autoscaler import autoscalers_down, with_autoscaling
from tolerate.checks.insufficient_resources import missing_device, no_room
from tolerate.checks.near_misses import NEAR_MISSES, near_miss
from tolerate.checks.obstacles import SELECTING, Group, Obstacles, label_agents, said_of
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import ADVICE, BELOW_PARTITION, fix_first, kubectl, may_tolerate, tolerate
from tolerate.checks.volumes import out_of_reach
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.state import per_state
from tolerate.kube.nodes import Node
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass
from tolerate.results.findings import Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.admission import held_back, new_pod
from tolerate.scheduler.matching import first_match
from tolerate.simulate.simulation import Simulation


@cause("pending-not-considered", about=About.UNBOUND, rank=20)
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


@cause(
    *("pending-on-taint", "pending-on-unfit-nodes", "pending-on-selector", "pending-no-room", "pending-no-device"),
    *("pending-on-volume-zone", "pending-on-pool-taint", "pending-on-launch", "pending-no-nodes"),
    *("pending-unexplained", "autoscaler-stranded", "autoscaler-dns-deadlock"),
    *NEAR_MISSES,
    about=About.UNBOUND,
    rank=90,
)
def pending(state: Simulation, history: PodHistory) -> Steps:
    if not state.index.nodes:
        yield from _without_nodes(state, history)
        return
    obstacles = Obstacles(state, history)
    steps = list(_nearest_cause(state, history, obstacles))
    for step in with_autoscaling(state, history, obstacles, steps):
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
        yield from autoscalers_down(state, history)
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


def unmatched(state: Simulation, history: PodHistory, group: Group) -> Steps:
    spec = history.pod.spec
    unmet = [
        requirement for requirement in spec.node_requirements if not state.index.meeting(requirement) & group.nodes
    ]
    yield from label_agents(state, unmet, state.index.all & ~state.index.closed_to(spec.tolerations))
    text = "Correct or remove what it asks for, or give nodes that label. A toleration would not help."
    if group.taints:
        text = f"Correct what it asks for, or label nodes. Those nearest to it also have {some(group.taints)}."
    yield Diagnosis(
        code="pending-on-selector",
        severity="error",
        subject=history.subject,
        message=f"Pending: no node is what it asks for, tainted or not ({some(group.having(*SELECTING))}).",
        evidence=tuple(
            _what_nodes_have(state, key) for key in dict.fromkeys(requirement.key for requirement in unmet[:3])
        ),
        remedy=Remedy("change-selector", history.owner, text),
    )


@per_state
def _what_nodes_have(state: Simulation, key: str) -> str:
    if values := state.index.domains(key):
        return f"nodes have {key} with {some([value or 'an empty value' for value in sorted(values)], 5)}"
    if any(taint.key == key for taint in state.index.taints):
        return f"no node has the label {key}; it is a taint's key, and a taint is not a label"
    renamed = [other for other in _keys(state) if key.endswith("/master") and other.endswith("/control-plane")]
    close = renamed or get_close_matches(key, _keys(state), 1, 0.85)
    return f"no node has the label {key}" + (f"; the nearest is {close[0]}" if close else "")


@per_state
def _keys(state: Simulation) -> set[str]:
    return {key for node in state.index.nodes for key in node.labels}


def barred(state: Simulation, history: PodHistory, group: Group) -> Steps:
    workload, node = state.snapshot.workload_of(history.pod), state.first(group.nodes)
    passing = [taint for taint in group.taints if state.taints.is_transient(taint)]
    at_start = all(
        state.taints.class_of(taint) in (TaintClass.STARTING, TaintClass.DEAD) for taint in passing
    ) and not state.taints.is_dead(node)
    if passing and not (at_start and state.agents.starts_nodes(workload, node.taints)):
        yield UpstreamCause(node.ref)
        also = [failure for failure in group.failures if failure.what not in passing]
        yield Diagnosis(
            code="pending-on-unfit-nodes",
            severity="error",
            subject=history.subject,
            message=(
                f"Pending: it would run on {state.spell(group.nodes)}, but "
                f"{some(passing)} marks them as unfit for pods."
            )
            + (f" Also in the way: {some(also)}." if also else ""),
            remedy=fix_first(history.subject, node.ref),
        )
        return
    misses = [miss for taint in group.taints if (miss := near_miss(state, history.pod.spec.tolerations, taint))]
    message = (
        f"Pending: it does not tolerate {some(group.taints)} on {state.spell(group.nodes)}, and no other node suits it."
    )
    message += "".join(f" Note that {miss.text}." for miss in misses[:2])
    if passing:
        message += " The taint stays until this very workload runs."
    elif (role := state.roles.get(workload.ref)) and not workload.is_daemon_set and state.is_down(workload):
        message += f" So {role.loss.format(where='its nodes')}."
    if also := [failure for failure in group.failures if failure.rule != "taint"]:
        message += f" Also in the way: {some(also)}."
    yield Diagnosis(
        code=misses[0].code if misses else "pending-on-taint",
        severity="error",
        subject=history.subject,
        message=message,
        remedy=_remedy(state, history, workload, group.taints),
    )


def _remedy(state: Simulation, history: PodHistory, workload: Workload, taints: list[Taint]) -> Remedy:
    fresh = new_pod(state.snapshot, workload).spec.tolerations
    if workload.controller and all(first_match(fresh, taint) for taint in taints):
        if any(pod is history.pod for pod in held_back(workload)):
            return Remedy("review", history.owner, BELOW_PARTITION)
        text = "Its template tolerates this by now, but the pod is older. Delete the pod, or resume the rollout."
        return Remedy("recreate-pod", history.subject, text, kubectl("delete", history.pod.ref))
    for taint in taints:
        if not state.taints.is_transient(taint) and not may_tolerate(state, workload, history.pod.spec, taint):
            return Remedy("add-nodes", history.owner, ADVICE.instead_of_tolerating[state.taints.class_of(taint)])
    remedy = tolerate(state, workload, taints)
    tied = (
        history.pod.spec.pod_affinity
        or state.index.selected(history.pod.spec) != state.index.all
        or history.pod.spec.claims
    )
    if tied or any(state.taints.is_transient(taint) for taint in taints):
        return remedy
    return replace(remedy, text=f"{remedy.text} Or add an untainted pool.")
