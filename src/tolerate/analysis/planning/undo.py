"""`undo`: the plan that takes away what `fix` added, and nothing else."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tolerate.analysis.planning.steps import Choice, StepMaker
from tolerate.analysis.planning.unfinished import is_unfinished
from tolerate.analysis.roles import roles_of
from tolerate.analysis.sunk import THE_NINE, compute_nodes
from tolerate.analysis.tolerations import toleration_for, without
from tolerate.model.findings import Finding, Remedy
from tolerate.model.plans import Plan, Step
from tolerate.model.record import RecordError, read_record
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK, NO_EXECUTE, NO_SCHEDULE, Taint, Tolerations
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.matching import tolerates_for_ever


def plan_undo(
    snapshot: Snapshot,
    taints: Sequence[Taint],
    choice: Choice,
    *,
    force: bool = False,
    in_place: bool = False,
) -> Plan:
    roles = roles_of(snapshot)
    maker = StepMaker(snapshot, roles)
    steps = []
    for ref, workload in snapshot.workloads.items():
        if choice.covers(ref) and (choice.only or workload.metadata.notes.record or is_unfinished(workload)):
            step = _take_back(maker, workload, taints, force, in_place)
            steps.append(maker.bare(workload, "skipped", "excluded") if ref in choice.exclude else step)

    def again(fresh: Snapshot, old: Step) -> Step:
        assert old.workload
        gently = in_place or old.change.method == "in-place"
        return _take_back(StepMaker(fresh, roles), fresh.workloads[old.workload.ref], taints, force, gently)

    scope = (f"Takes back what fix added for {some(taints)}.",)
    return Plan(
        snapshot,
        tuple(sorted(steps, key=lambda step: step.stage)),
        again,
        scope,
        findings=tuple(_next_job_evicts(maker, steps)) if LOCK in taints else (),
        unseen=tuple(snapshot.unseen),
    )


def _next_job_evicts(maker: StepMaker, steps: list[Step]) -> Iterator[Finding]:
    """An idle compute node carries no lock, so nothing is refused. But the lock comes back with the next job."""
    lockable = compute_nodes(maker.snapshot)
    exposed = [
        step.workload.ref
        for step in steps
        if step.edit and step.workload and step.workload.ref in maker.roles
        if any(pod.spec.node_name in lockable for pod in step.workload.pods)
    ]
    if exposed:
        yield Finding(
            code="undo-exposes-to-lock",
            severity="warning",
            subject=str(LOCK),
            message=f"After this, the next Slurm job can evict {some(exposed)}.",
            remedy=Remedy("review", str(LOCK), "Run fix again before any job starts.", "tolerate fix sunk"),
        )


def _take_back(maker: StepMaker, workload: Workload, taints: Sequence[Taint], force: bool, in_place: bool) -> Step:
    try:
        record = read_record(workload.metadata)
    except RecordError as error:
        return maker.bare(workload, "failed", str(error))
    ours = [added for added in record.added if added.toleration in map(toleration_for, taints)]
    if not ours or workload.controller is None:
        return maker.nothing_to_do(workload, "fix added nothing to its template for this")
    before = workload.template.spec.tolerations
    after = without(before, ours)
    system = workload.ref in maker.roles or workload.ref in THE_NINE
    if system and not force and (nodes := _evicting(maker.snapshot, workload, before, after)):
        reason = f"refused: it would be evicted from {some(nodes)}; remove the taint first, or use --force"
        return maker.bare(workload, "failed", reason)
    return maker.editing(
        workload,
        "removes the toleration" if after != before else "the toleration is gone already; removes the record",
        "tolerations",
        lambda old: without(old, ours),
        replace(record, added=tuple(added for added in record.added if added not in ours)),
        in_place=in_place,
        force=force,
    )


def _evicting(snapshot: Snapshot, workload: Workload, before: Tolerations, after: Tolerations) -> list[str]:
    """The workload's nodes that its pods could no longer stay on. One toleration may answer several taints."""
    # A DaemonSet cannot move, so for it a taint that only bars new pods is as bad.
    effects = (NO_EXECUTE, NO_SCHEDULE) if workload.is_daemon_set else (NO_EXECUTE,)

    def harms(taint: Taint) -> bool:
        return taint.effect in effects and tolerates_for_ever(before, taint) and not tolerates_for_ever(after, taint)

    hosts = {pod.spec.node_name for pod in workload.pods}
    return sorted(node.name for node in snapshot.nodes if node.name in hosts and any(map(harms, node.taints)))
