"""A DaemonSet that taints keep off nodes that it selects."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from tolerate.checks.near_misses import NEAR_MISSES, near_miss
from tolerate.checks.registry import cause
from tolerate.checks.remedies import follows, tolerate
from tolerate.checks.unselected import left_out
from tolerate.cluster.state import Barriers
from tolerate.kube.controllers import ControllerRevision
from tolerate.kube.taints import Taint, Tolerations
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass
from tolerate.platforms.roles import BASICS, DEVICE_PLUGIN, NODE_AGENT
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy, Severity
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import evicted_after, first_match
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeSet, union
from tolerate.simulate.simulation import Simulation

_Sort = Literal["unwanted", "control-plane", "passing", "foreign"]


@cause(
    *("daemonset-kept-off", "daemonset-lost-at-restart", "daemonset-awaits-node", "daemonset-not-for-node"),
    "daemonset-not-selected",
    *NEAR_MISSES,
)
def gaps(
    state: Simulation, workload: Workload, among: NodeSet = EVERYWHERE, *, asked: bool = True, explained: bool = False
) -> Steps:
    """`asked` means that someone misses it there, and `explained` that another fault may be what they saw."""
    yield from left_out(state, workload, among)
    found = state.barriers(workload, among)
    sorts, staying = _sorted(state, workload, found), state.lingering(workload, found)
    role = state.roles.get(workload.ref)
    if unwanted := _within(sorts["unwanted"], ~staying):
        # A device plugin is missed only on nodes that have its device.
        certain = asked or role is not DEVICE_PLUGIN or unwanted.keys() & set(state.change.taints)
        yield _kept_off(state, workload, unwanted, "error" if certain else "warning")
    if doomed := _within(sorts["unwanted"] | sorts["control-plane"], staying):
        yield _until_restart(state, workload, doomed, "error" if _within(sorts["unwanted"], staying) else "warning")
    if passing := _within(sorts["passing"], ~staying if asked else 0):
        yield from _node_unfit(state, workload, passing)
    if reserved := _within(sorts["control-plane"], ~staying):
        # Most agents are not meant for the control plane, so this is the answer only where there is no other.
        missed = (asked or role in BASICS) and not (explained or passing)
        yield _kept_off(state, workload, reserved, "warning" if missed else "info")
    if asked and (foreign := _within(sorts["foreign"], ~staying)):
        yield _foreign(state, workload, foreign)


def _sorted(state: Simulation, workload: Workload, found: Barriers) -> dict[_Sort, Barriers]:
    sorts: dict[_Sort, Barriers] = defaultdict(dict)
    # A CPU architecture may well suit it; another system or a virtual node cannot.
    foreign = union(
        n for t, n in found.items() if state.taints.class_of(t) is TaintClass.FOREIGN and not t.key.endswith("arch")
    )
    tolerations = workload.template.spec.tolerations
    for taint, nodes in found.items():
        kind, rest = state.taints.class_of(taint), nodes & ~foreign
        if kind is TaintClass.FOREIGN:
            sorts["foreign"][taint] = nodes & foreign
        if state.taints.is_transient(taint):
            needed = 0
            if kind in (TaintClass.STARTING, TaintClass.DEAD):
                alive = (node for node in state.index.members(rest) if not state.taints.is_dead(node))
                needed = state.index.named(n.name for n in alive if state.agents.starts_nodes(workload, n.taints))
            sorts["unwanted"][taint], sorts["passing"][taint] = needed, rest & ~needed
        elif (
            kind is TaintClass.CONTROL_PLANE
            and taint not in state.change.taints
            and not _meant(state, tolerations, taint)
        ):
            sorts["control-plane"][taint] = rest
        else:
            sorts["unwanted"][taint] = rest
    return sorts


def _meant(state: Simulation, tolerations: Tolerations, taint: Taint) -> bool:
    miss = near_miss(state, tolerations, taint)
    return miss is not None and (miss.slip or miss.renamed)


def _within(found: Barriers, among: NodeSet) -> Barriers:
    return {taint: nodes & among for taint, nodes in found.items() if nodes & among}


def _evidence(state: Simulation, found: Barriers) -> tuple[str, ...]:
    return tuple(f"{taint} is on {state.spell(nodes)}" for taint, nodes in list(found.items())[:6])


def _loss(state: Simulation, workload: Workload, nodes: NodeSet) -> str:
    return (state.roles.get(workload.ref) or NODE_AGENT).loss.format(where=count(nodes.bit_count(), "node"))


def _kept_off(state: Simulation, workload: Workload, found: Barriers, severity: Severity) -> Diagnosis:
    nodes, own = union(found.values()), workload.template.spec.tolerations
    misses = {taint: miss for taint in found if (miss := near_miss(state, own, taint))}
    reasons = [miss.text for miss in misses.values()][:2]
    if plain := [taint for taint in found if taint not in misses]:
        reasons.append(f"it does not tolerate {some(plain)}")
    remedy = tolerate(state, workload, found, "" if severity == "error" else "If it should run there, ")
    if severity == "info":
        remedy = Remedy("none", remedy.target, "That is usual for control-plane nodes.", remedy.command)
    return Diagnosis(
        code=next(iter(misses.values())).code if misses else "daemonset-kept-off",
        severity=severity,
        subject=str(workload.ref),
        message=f"Kept off {state.spell(nodes)}: {'; '.join(reasons)}. So {_loss(state, workload, nodes)}.",
        evidence=(
            *_evidence(state, found),
            f"its template tolerates {some(own, 6) or 'nothing'}",
            *_dropped(state, workload, found),
        ),
        remedy=remedy,
    )


def _dropped(state: Simulation, workload: Workload, found: Barriers) -> Iterator[str]:
    """An upgrade replaces the whole list, so an earlier revision may show what was lost."""
    mine = [
        revision
        for revision in state.snapshot.all(ControllerRevision)
        if (owner := revision.metadata.controller) and (owner.kind, revision.namespace, owner.name) == workload.ref
    ]
    for revision in sorted(mine, key=lambda revision: -revision.revision):
        old = revision.data.spec.template.spec.tolerations
        if had := dict.fromkeys(filter(None, (first_match(old, taint) for taint in found))):
            yield (
                f"revision {revision.revision} had {some(had)}, and a later one dropped it: "
                "an upgrade or a list in Helm values replaces the whole list"
            )
            return


def _until_restart(state: Simulation, workload: Workload, found: Barriers, severity: Severity) -> Diagnosis:
    nodes = union(found.values())
    return Diagnosis(
        code="daemonset-lost-at-restart",
        severity=severity,
        subject=str(workload.ref),
        message=(
            f"Runs on {state.spell(nodes)} only until its next restart or rollout: it does not tolerate "
            f"{some(found)}, which spares running pods but bars new ones. Then {_loss(state, workload, nodes)}."
        ),
        evidence=(*_evidence(state, found), *_dropped(state, workload, found)),
        remedy=tolerate(state, workload, found),
    )


def daemon_loop(state: Simulation, workload: Workload) -> Steps:
    """A timed toleration is enough for the controller to place a pod, and not for the pod to stay."""
    spec = daemon_spec(workload)
    welcome = state.index.open_to(spec)
    timed = {
        taint: nodes & welcome
        for taint, nodes in state.index.taints.items()
        if nodes & welcome
        and not state.taints.is_transient(taint)
        and evicted_after(spec.tolerations, (taint,)) is not None
    }
    if timed:
        taint = next(iter(timed))
        miss = near_miss(state, spec.tolerations, taint)
        yield Diagnosis(
            code="eviction-loop",
            severity="error",
            subject=str(workload.ref),
            message=(
                f"Evicted from {state.spell(union(timed.values()))} and recreated without end: "
                f"it tolerates {taint} only for a time, through {first_match(spec.tolerations, taint)}."
            ),
            evidence=_evidence(state, timed) + ((miss.text,) if miss else ()),
            remedy=tolerate(state, workload, timed),
        )


def _node_unfit(state: Simulation, workload: Workload, found: Barriers) -> Steps:
    nodes = union(found.values())
    node = state.first(nodes)
    yield UpstreamCause(node.ref)
    yield Diagnosis(
        code="daemonset-awaits-node",
        severity="warning",
        subject=str(workload.ref),
        message=f"Kept off {state.spell(nodes)} by {some(found)}, which marks a node as unfit for pods just now.",
        evidence=_evidence(state, found),
        remedy=follows(str(workload.ref), node.ref),
    )


def _foreign(state: Simulation, workload: Workload, found: Barriers) -> Diagnosis:
    return Diagnosis(
        code="daemonset-not-for-node",
        severity="info",
        subject=str(workload.ref),
        message=f"Kept off {state.spell(union(found.values()))} by {some(found)}, and rightly so.",
        remedy=Remedy(
            "none",
            str(workload.ref),
            "Fargate and virtual nodes run no DaemonSets, so use a sidecar there. Another system needs its own image.",
        ),
    )


def daemon_findings(state: Simulation, workload: Workload) -> Iterator[Diagnosis]:
    for step in (*gaps(state, workload, asked=False), *daemon_loop(state, workload)):
        if isinstance(step, Diagnosis):
            yield step
