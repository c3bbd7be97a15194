"""`undo`: the plan that takes away what `fix` added, and nothing else."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from tolerate.cluster.owners import has_adopted, is_unfinished
from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import toleration_for, without
from tolerate.kube.base import Ref
from tolerate.kube.kinds import ROLE_KINDS
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import NO_EXECUTE, NO_SCHEDULE, Taint, Tolerations
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.plan.steps import Choice, StepMaker, excluded
from tolerate.platforms.catalogue import Lock
from tolerate.platforms.locks import LOCKS, is_required, lockable_nodes
from tolerate.results.commands import command
from tolerate.results.findings import Finding, Remedy
from tolerate.results.plans import Plan, Replanner, Step
from tolerate.results.record import RecordError, read_record
from tolerate.scheduler.matching import tolerates_for_ever


def plan_undo(
    snapshot: Snapshot,
    taints: Sequence[Taint],
    choice: Choice,
    *,
    force: bool = False,
    restart: bool = False,
    has_policy: Callable[[Ref], bool] = lambda _: False,
) -> Plan:
    """`has_policy` says whether an admission policy of ours may have put a workload's toleration back."""

    def undoer(current: Snapshot) -> Callable[[Ref, bool], Step]:
        maker = StepMaker(ClusterState(current))
        return lambda ref, rolls: _take_back(maker, current.workloads[ref], taints, force, rolls, has_policy(ref))

    def replanner(fresh: Snapshot) -> Replanner:
        undo = undoer(fresh)
        return lambda old: undo(old.workload.ref, old.change.method == "rollout") if old.workload else old

    undo, steps = undoer(snapshot), []
    for ref, workload in snapshot.workloads.items():
        if choice.covers(ref) and (
            choice.only or workload.metadata.known_annotations.record or is_unfinished(workload)
        ):
            step = undo(ref, restart)
            steps.append(excluded(step) if ref in choice.exclude else step)

    scope = (f"Takes back what fix added for {some(taints)}.",)
    return Plan(
        snapshot,
        tuple(sorted(steps, key=lambda step: step.stage)),
        replanner,
        scope,
        findings=tuple(
            found for taint in taints if taint in LOCKS for found in _next_job_evicts(snapshot, steps, LOCKS[taint])
        ),
        unseen=tuple(snapshot.unseen),
    )


def _next_job_evicts(snapshot: Snapshot, steps: list[Step], lock: Lock) -> Iterator[Finding]:
    """An idle compute node carries no lock, so nothing is refused. But the lock comes back with the next job."""
    lockable = lockable_nodes(snapshot, lock.taint)
    exposed = [
        step.workload.ref
        for step in steps
        if step.edit and step.workload and step.change.role
        if any(pod.spec.node_name in lockable for pod in step.workload.pods)
    ]
    if exposed:
        yield Finding(
            code="undo-exposes-to-lock",
            severity="warning",
            subject=str(lock.taint),
            message=f"After this, the next {lock.job} can evict {some(exposed)}.",
            remedy=Remedy(
                "review",
                str(lock.taint),
                "Run fix again before any job starts.",
                command("tolerate", "fix", lock.alias),
            ),
        )


def _take_back(
    maker: StepMaker, workload: Workload, taints: Sequence[Taint], force: bool, restart: bool, has_policy: bool
) -> Step:
    try:
        record = read_record(workload.metadata)
    except RecordError as error:
        return maker.bare(workload, "failed", str(error))
    ours = [added for added in record.added if added.toleration in map(toleration_for, taints)]
    if not ours or workload.controller is None:
        return maker.nothing_to_do(workload, "fix added nothing to its template for this")
    adopted = [added for added in ours if has_adopted(workload, added, has_policy=has_policy)]
    before = workload.template.spec.tolerations
    after = without(before, [added for added in ours if added not in adopted])
    # A kind that could not be read may be the one that gives it a role.
    system = workload.ref in maker.roles or is_required(workload, taints) or maker.snapshot.unread.keys() & ROLE_KINDS
    if system and not force and (nodes := _evicting(maker.snapshot, workload, before, after)):
        harm = "be evicted from" if any(taint.effect == NO_EXECUTE for taint in taints) else "get no new pod on"
        reason = f"refused: it would {harm} {some(nodes)}; remove the taint first, or use --force"
        # A hold that a killed run has left is ended first.
        return dataclasses.replace(
            maker.bare(workload, "planned" if is_unfinished(workload) else "failed", reason), refusal=reason
        )
    if after != before:
        reason = "removes the toleration"
    elif adopted:
        reason = "its owner has adopted the toleration, so that stays; removes the record"
    else:
        reason = "the toleration is gone already; removes the record"
    record = replace(record, added=tuple(added for added in record.added if added not in ours))
    step = maker.editing(workload, reason, "tolerations", after, record, restart=restart)
    stays = step.edit and workload.pods and step.change.method != "rollout"
    return step.adding("its pods keep it until they are replaced") if stays else step


def _evicting(snapshot: Snapshot, workload: Workload, before: Tolerations, after: Tolerations) -> list[str]:
    """The workload's nodes that its pods could no longer stay on. One toleration may answer several taints."""
    # A DaemonSet cannot move, so for it a taint that only bars new pods is as bad.
    effects = (NO_EXECUTE, NO_SCHEDULE) if workload.is_daemon_set else (NO_EXECUTE,)

    def harms(taint: Taint) -> bool:
        return taint.effect in effects and tolerates_for_ever(before, taint) and not tolerates_for_ever(after, taint)

    hosts = {pod.spec.node_name for pod in workload.pods}
    tainted = {node.name for node in snapshot.nodes if any(map(harms, node.taints))}
    unknown = {ref.name for ref in snapshot.unreadable if ref.kind == "Node" and after != before}
    return sorted(hosts & (tainted | unknown))
