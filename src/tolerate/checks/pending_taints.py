"""A pod that taints keep pending, and whether it should tolerate them."""

from tolerate.checks.near_misses import near_miss
from tolerate.checks.obstacles import Group
from tolerate.checks.remedies import follows, kubectl, may_tolerate, tolerate
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import first_match
from tolerate.simulate.simulation import Simulation

_INSTEAD = {
    TaintClass.HARDWARE: "Add a general pool: these nodes are kept for pods that use their hardware.",
    TaintClass.CONTROL_PLANE: "Add worker nodes. If the cluster is meant to have none, remove the taint.",
    TaintClass.SYSTEM: "Add a pool for applications: these nodes are kept for system add-ons.",
    TaintClass.FOREIGN: "Add ordinary nodes: these run another system or architecture, or no ordinary pods at all.",
}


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
            remedy=follows(history.subject, node.ref),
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
        remedy=_cure(state, history, workload, group.taints),
    )


def _cure(state: Simulation, history: PodHistory, workload: Workload, taints: list[Taint]) -> Remedy:
    fresh = new_pod(state.snapshot, workload).spec.tolerations
    if workload.controller and all(first_match(fresh, taint) for taint in taints):
        text = "Its template tolerates this by now, but the pod is older. Delete the pod, or resume the rollout."
        return Remedy("recreate-pod", history.subject, text, kubectl("delete", history.pod.ref))
    for taint in taints:
        if not state.taints.is_transient(taint) and not may_tolerate(state, workload, history.pod.spec, taint):
            return Remedy("add-nodes", history.owner, _INSTEAD[state.taints.class_of(taint)])
    remedy = tolerate(state, workload, taints)
    tied = (
        history.pod.spec.pod_affinity
        or state.index.selected(history.pod.spec) != state.index.all
        or history.pod.spec.claims
    )
    if tied or any(state.taints.is_transient(taint) for taint in taints):
        return remedy
    return Remedy(remedy.action, remedy.target, f"{remedy.text} Or add an untainted pool.", remedy.command)
