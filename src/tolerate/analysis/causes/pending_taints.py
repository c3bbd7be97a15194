"""A pod that taints keep pending, and whether it should tolerate them."""

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows, kubectl, may_tolerate, tolerate
from tolerate.analysis.causes.duties import duty_of, starts_nodes
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.node_health import is_dead
from tolerate.analysis.causes.obstacles import Group
from tolerate.analysis.causes.taint_kinds import kind_of, marks_trouble, passes
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.taints import Taint
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import new_pod
from tolerate.rules.matching import first_match

_INSTEAD = {
    "dedicated": "Add a general pool: these nodes are kept for pods that use their hardware.",
    "control-plane": "Add worker nodes. On a cluster that is meant to have none, remove the control-plane taint.",
    "system": "Add a pool for applications: these nodes are kept for system add-ons.",
    "foreign": "Add ordinary nodes: these run another system or architecture, or no ordinary pods at all.",
}


def barred(case: Case, life: Life, group: Group) -> Steps:
    workload, node = case.workload_of(life.pod), case.first(group.nodes)
    passing = [taint for taint in group.taints if passes(case, taint)]
    at_start = all(kind_of(case, taint) in ("starting", "dead") for taint in passing) and not is_dead(case, node)
    if passing and not (at_start and starts_nodes(case, workload, node.taints)):
        yield Lead(node.ref)
        also = [misfit for misfit in group.misfits if misfit.what not in passing]
        yield Diagnosis(
            code="pending-on-unfit-nodes",
            severity="error",
            subject=life.subject,
            message=(
                f"Pending: it would run on {case.spell(group.nodes)}, but {some(passing)} marks them as unfit for pods."
            )
            + (f" Also in the way: {some(also)}." if also else ""),
            remedy=follows(life.subject, node.ref),
        )
        return
    misses = [miss for taint in group.taints if (miss := near_miss(case, life.pod.spec.tolerations, taint))]
    message = (
        f"Pending: it does not tolerate {some(group.taints)} on {case.spell(group.nodes)}, and no other node suits it."
    )
    message += "".join(f" Note that {miss.text}." for miss in misses[:2])
    if passing:
        message += " The taint stays until this very workload runs."
    elif (duty := duty_of(case, workload)) and not workload.is_daemon_set and case.is_down(workload):
        message += f" So {duty.loss.format(where='its nodes')}."
    if also := [misfit for misfit in group.misfits if misfit.rule != "taint"]:
        message += f" Also in the way: {some(also)}."
    yield Diagnosis(
        code=misses[0].code if misses else "pending-on-taint",
        severity="error",
        subject=life.subject,
        message=message,
        remedy=_cure(case, life, workload, group.taints),
    )


def _cure(case: Case, life: Life, workload: Workload, taints: list[Taint]) -> Remedy:
    fresh = new_pod(case.snapshot, workload).spec.tolerations
    if workload.controller and all(first_match(fresh, taint) for taint in taints):
        text = "Its template tolerates this by now, but the pod is older. Delete the pod, or resume the rollout."
        return Remedy("recreate-pod", life.subject, text, kubectl("delete", life.pod.ref))
    for taint in taints:
        if not passes(case, taint) and not may_tolerate(case, workload, life.pod.spec, taint):
            if marks_trouble(taint):
                text = f"Remove {taint} once the nodes are fit again, or add others. It is not there to be tolerated."
                return Remedy("repair-node", str(case.first(case.index.taints[taint]).ref), text)
            return Remedy("add-nodes", life.owner, _INSTEAD[kind_of(case, taint)])
    remedy = tolerate(case, workload, taints)
    tied = life.pod.spec.pod_affinity or case.index.selected(life.pod.spec) != case.index.all or life.pod.spec.claims
    if tied or any(passes(case, taint) for taint in taints):
        return remedy
    return Remedy(remedy.action, remedy.target, f"{remedy.text} Or add an untainted pool.", remedy.command)
