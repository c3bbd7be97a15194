"""The audit: what is wrong now, and the faults in a workload that do no harm yet."""

from collections.abc import Iterator

from msgspec.structs import replace

from tolerate.checks.daemonsets import daemon_findings
from tolerate.checks.diagnoser import Diagnoser
from tolerate.checks.near_misses import near_miss
from tolerate.checks.registry import On, check
from tolerate.checks.remedies import may_tolerate, tolerate
from tolerate.checks.shortfall import not_created
from tolerate.checks.wildcard_toleration import narrow
from tolerate.cluster.owners import is_unfinished, record_of
from tolerate.kube.pods import Pod
from tolerate.kube.taints import CORDON, NO_EXECUTE, PREFER_NO_SCHEDULE, UNREACHABLE, Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Diagnosis, Finding, Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import first_match, tolerates_for_ever
from tolerate.scheduler.rollouts import missing_replicas
from tolerate.simulate.replacements import spell_reasons
from tolerate.simulate.simulation import Simulation

_WILDCARD_HARMS = {
    Taint(UNREACHABLE, "", NO_EXECUTE): "its pods are never moved off a dead node",
    CORDON: "its pods can land on a node that is being drained",
}


@check("blanket-toleration", "nowhere-to-restart", on=On.NO_CHANGE, rank=20, diagnoses=True)
def present_faults(state: Simulation) -> Iterator[Finding]:
    """Nodes that are out of order, then each workload's faults, by the causes that `why` knows."""
    diagnoser = Diagnoser(state)
    if state.namespace is None:
        yield from (finding for finding in diagnoser.unfit_nodes(state.index.nodes) if finding.severity == "error")
    for workload in state.by_stage(each for ref, each in state.snapshot.workloads.items() if state.is_reported(ref)):
        yield from _risks(diagnoser, workload)


def _risks(diagnoser: Diagnoser, workload: Workload) -> Iterator[Finding]:
    state = diagnoser.state
    seen = list(daemon_findings(state, workload) if workload.is_daemon_set else _unplaced(diagnoser, workload))
    yield from seen
    if any(finding.severity == "error" for finding in seen):
        return
    doubtful = workload.is_daemon_set or missing_replicas(workload) or not all(pod.ready for pod in workload.pods)
    if doubtful and state.snapshot.saw(Pod):
        # What else `why` would find is no risk to the cluster as a whole, but "nothing is at risk" would be false.
        found = diagnoser.resolve(diagnoser.workload(workload, asked=False, past=False))
        faults, known = (
            ("error", "warning") if workload.ref in state.roles else ("error",),
            {(f.code, f.subject) for f in seen},
        )
        new = (each for each in found if each.severity in faults and (each.code, each.subject) not in known)
        yield from (replace(finding, severity="warning") for finding in new)
    if not workload.is_daemon_set:
        yield from near_misses(state, workload)
        yield from wildcard_toleration(state, workload)
        yield from nowhere_to_restart(state, workload)


def _unplaced(diagnoser: Diagnoser, workload: Workload) -> Iterator[Finding]:
    """The pods that cannot stay where they are and, of a system workload, those that have no node."""
    state = diagnoser.state
    yield from diagnoser.resolve(diagnoser.placement(pod for pod in workload.pods if pod.spec.node_name))
    if workload.ref in state.roles and state.index.nodes and state.snapshot.saw(Pod):
        if state.is_down(workload) and not workload.pods:
            yield from diagnoser.resolve(not_created(state, workload))
        yield from diagnoser.resolve(diagnoser.pods(pod for pod in workload.pods if not pod.spec.node_name))


def near_misses(state: Simulation, workload: Workload) -> Iterator[Diagnosis]:
    spec = workload.template.spec
    if not spec.tolerations or not (workload.controller or workload.pods):
        return
    selected = state.index.selected(spec)
    for taint, nodes in state.index.taints.items():
        if taint.effect == PREFER_NO_SCHEDULE or not nodes & selected or state.taints.is_transient(taint):
            continue
        if (miss := near_miss(state, spec.tolerations, taint)) and (miss.slip or miss.renamed):
            yield Diagnosis(
                code=miss.code,
                severity="warning" if miss.slip else "info",
                certainty="inferred",
                subject=str(workload.ref),
                message=f"It seems meant for the nodes with {taint}, but {miss.text}.",
                evidence=(f"{taint} is on {state.spell(nodes)}",),
                remedy=tolerate(state, workload, [taint], "If it should run there, "),
            )
            return


def wildcard_toleration(state: Simulation, workload: Workload) -> Iterator[Diagnosis]:
    if workload.ref.kind not in ("Deployment", "StatefulSet", "ReplicaSet"):
        return
    tolerations = workload.template.spec.tolerations
    matches = {taint: first_match(tolerations, taint) for taint in _WILDCARD_HARMS}
    wide = {t: match for t, match in matches.items() if match and not match.key and tolerates_for_ever(tolerations, t)}
    if wide:
        yield Diagnosis(
            code="blanket-toleration",
            # Some system components ship this way, to start before the nodes are ready.
            severity="info" if workload.ref in state.roles else "warning",
            subject=str(workload.ref),
            message=f"It tolerates every key, so {some([_WILDCARD_HARMS[taint] for taint in wide])}.",
            evidence=(f"its template has {some(dict.fromkeys(wide.values()))}",),
            remedy=narrow(str(workload.ref), "in its owner's source"),
        )


def nowhere_to_restart(state: Simulation, workload: Workload) -> Iterator[Diagnosis]:
    impact, ref = state.impacts[workload.ref], str(workload.ref)
    if not (impact.fragile and impact.role and workload.pods):
        return
    spec = new_pod(state.snapshot, workload).spec
    hosts = state.index.named(pod.spec.node_name for pod in workload.pods)
    taints = [taint for taint, nodes in state.index.untolerated(spec.tolerations).items() if nodes & hosts]
    remedy = Remedy("add-nodes", ref, "Give it a node that it can start on, before anything restarts it.")
    if taints and all(not state.taints.is_transient(t) and may_tolerate(state, workload, spec, t) for t in taints):
        remedy = tolerate(state, workload, taints)
    yield Diagnosis(
        code="nowhere-to-restart",
        severity="error",
        subject=ref,
        message=f"It runs now, but a pod that restarts has no place. "
        f"Once all have, {impact.role.loss.format(where='its nodes')}.",
        evidence=tuple(f"no place: {reason}" for reason in spell_reasons(impact.failures)),
        remedy=remedy,
    )


@check("change-unfinished", rank=55)
def unfinished_changes(after: Simulation) -> Iterator[Finding]:
    for workload in filter(is_unfinished, (impact.workload for impact in after.reported)):
        frozen, ref = record_of(workload).frozen, str(workload.ref)
        effect = "its rollouts are still held" if frozen else "its owner's next server-side apply may conflict"
        yield Finding(
            code="change-unfinished",
            severity="error" if frozen else "warning",
            subject=ref,
            message=f"A change by tolerate was cut short, and {effect}.",
            remedy=Remedy("finish", ref, "Run `tolerate fix` or `tolerate undo` again; either finishes it."),
        )
