"""Faults in a workload that do no harm yet."""

from collections.abc import Iterator

from tolerate.analysis.causes.blanket import narrow
from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.cures import may_tolerate, tolerate
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.taint_kinds import passes
from tolerate.analysis.impact.replacements import batches, spell_reasons
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.taints import CORDON, NO_EXECUTE, PREFER_NO_SCHEDULE, UNREACHABLE, Taint
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import replacement
from tolerate.rules.matching import first_match, tolerates_for_ever

_BLANKET_HARMS = {
    Taint(UNREACHABLE, "", NO_EXECUTE): "its pods are never moved off a dead node",
    CORDON: "its pods can land on a node that is being drained",
}


def near_misses(case: Case, workload: Workload) -> Iterator[Diagnosis]:
    spec = workload.template.spec
    if not spec.tolerations or not (workload.controller or workload.pods):
        return
    selected = case.index.selected(spec)
    for taint, nodes in case.index.taints.items():
        if taint.effect == PREFER_NO_SCHEDULE or not nodes & selected or passes(case, taint):
            continue
        if (miss := near_miss(case, spec.tolerations, taint)) and (miss.slip or miss.renamed):
            yield Diagnosis(
                code=miss.code,
                severity="warning" if miss.slip else "info",
                certainty="inferred",
                subject=str(workload.ref),
                message=f"It seems meant for the nodes with {taint}, but {miss.text}.",
                evidence=(f"{taint} is on {case.spell(nodes)}",),
                remedy=tolerate(case, workload, [taint], "If it should run there, "),
            )
            return


def blanket_toleration(case: Case, workload: Workload) -> Iterator[Diagnosis]:
    if workload.ref.kind not in ("Deployment", "StatefulSet", "ReplicaSet"):
        return
    tolerations = workload.template.spec.tolerations
    matches = {taint: first_match(tolerations, taint) for taint in _BLANKET_HARMS}
    wide = {t: match for t, match in matches.items() if match and not match.key and tolerates_for_ever(tolerations, t)}
    if wide:
        yield Diagnosis(
            code="blanket-toleration",
            # Some system components ship this way, to start before the nodes are ready.
            severity="info" if workload.ref in case.roles else "warning",
            subject=str(workload.ref),
            message=f"It tolerates every key, so {some([_BLANKET_HARMS[taint] for taint in wide])}.",
            evidence=(f"its template has {some(dict.fromkeys(wide.values()))}",),
            remedy=narrow(str(workload.ref), "in its owner's source"),
        )


def nowhere_to_restart(case: Case, workload: Workload) -> Iterator[Diagnosis]:
    if workload.is_bare or not case.index.nodes:
        return
    bound = [pod for pod in workload.pods if case.node(pod.spec.node_name)]
    for batch in batches(case.snapshot, workload, bound):
        welcome = case.index.open_to(batch.pod.spec)
        # Any other pod could simply take its own place again.
        exposed = [pod for pod in batch.replaced if not case.index.named([pod.spec.node_name]) & welcome]
        if not exposed or case.could_restart(workload, exposed[0]):
            continue
        pod, ref = exposed[0], str(workload.ref)
        fresh = replacement(case.snapshot, workload, pod)
        here = case.index.named([pod.spec.node_name])
        taints = [taint for taint, nodes in case.index.untolerated(fresh.spec.tolerations).items() if nodes & here]
        remedy = Remedy("add-nodes", ref, "Give it a node that it can start on, before anything restarts it.")
        if taints and all(not passes(case, t) and may_tolerate(case, workload, fresh.spec, t) for t in taints):
            remedy = tolerate(case, workload, taints)
        loss = case.roles[workload.ref].loss.format(where="its nodes")
        yield Diagnosis(
            code="nowhere-to-restart",
            severity="error",
            subject=ref,
            message=f"It runs now, but a pod that restarts has no place. Once all have, {loss}.",
            evidence=tuple(f"no place: {reason}" for reason in spell_reasons(case.scheduler.why_not(fresh))),
            remedy=remedy,
        )
        return
