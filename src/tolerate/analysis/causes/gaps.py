"""A DaemonSet that taints keep off nodes that it selects."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows, tolerate
from tolerate.analysis.causes.duties import duty_of, starts_nodes
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.node_health import is_dead
from tolerate.analysis.causes.taint_kinds import kind_of, passes
from tolerate.analysis.causes.unselected import left_out
from tolerate.analysis.roles import BASICS, DEVICE_PLUGIN, NODE_AGENT
from tolerate.model.controllers import ControllerRevision
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy, Severity
from tolerate.model.taints import NO_EXECUTE, Taint, Tolerations
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.matching import evicted_after, first_match
from tolerate.rules.nodeindex import EVERYWHERE, NodeSet, union

Barriers = dict[Taint, NodeSet]
_Sort = Literal["unwanted", "control-plane", "passing", "foreign"]


def barriers(case: Case, workload: Workload, among: NodeSet = EVERYWHERE) -> Barriers:
    """The taints that keep it off nodes that it selects."""
    spec = daemon_spec(workload)
    selected = case.index.selected(spec) & among
    untolerated = case.index.untolerated(spec.tolerations)
    return {taint: nodes & selected for taint, nodes in sorted(untolerated.items()) if nodes & selected}


def lingering(case: Case, workload: Workload, found: Barriers) -> NodeSet:
    """Where its pod predates a NoSchedule taint, and so runs until it next restarts."""
    evicting = union(nodes for taint, nodes in found.items() if taint.effect == NO_EXECUTE)
    pods = (case.pod_on(workload, name) for name in case.index.names(union(found.values()) & ~evicting))
    return case.index.named(pod.spec.node_name for pod in pods if pod)


def gaps(
    case: Case, workload: Workload, among: NodeSet = EVERYWHERE, *, asked: bool = True, explained: bool = False
) -> Steps:
    """`asked` means that someone misses it there, and `explained` that another fault may be what they saw."""
    yield from left_out(case, workload, among)
    found = barriers(case, workload, among)
    sorts, staying = _sorted(case, workload, found), lingering(case, workload, found)
    duty = duty_of(case, workload)
    if unwanted := _within(sorts["unwanted"], ~staying):
        # A device plugin is missed only on nodes that have its device.
        certain = asked or duty is not DEVICE_PLUGIN or unwanted.keys() & set(case.scenario.taints)
        yield _kept_off(case, workload, unwanted, "error" if certain else "warning")
    if doomed := _within(sorts["unwanted"] | sorts["control-plane"], staying):
        yield _until_restart(case, workload, doomed, "error" if _within(sorts["unwanted"], staying) else "warning")
    if passing := _within(sorts["passing"], ~staying if asked else 0):
        yield from _node_unfit(case, workload, passing)
    if reserved := _within(sorts["control-plane"], ~staying):
        # Most agents are not meant for the control plane, so this is the answer only where there is no other.
        missed = (asked or duty in BASICS) and not (explained or passing)
        yield _kept_off(case, workload, reserved, "warning" if missed else "info")
    if asked and (foreign := _within(sorts["foreign"], ~staying)):
        yield _foreign(case, workload, foreign)


def _sorted(case: Case, workload: Workload, found: Barriers) -> dict[_Sort, Barriers]:
    sorts: dict[_Sort, Barriers] = defaultdict(dict)
    # A CPU architecture may well suit it; another system or a virtual node cannot.
    foreign = union(n for t, n in found.items() if kind_of(case, t) == "foreign" and not t.key.endswith("arch"))
    tolerations = workload.template.spec.tolerations
    for taint, nodes in found.items():
        kind, rest = kind_of(case, taint), nodes & ~foreign
        if kind == "foreign":
            sorts["foreign"][taint] = nodes & foreign
        if passes(case, taint):
            needed = 0
            if kind in ("starting", "dead"):
                alive = (node for node in case.index.members(rest) if not is_dead(case, node))
                needed = case.index.named(n.name for n in alive if starts_nodes(case, workload, n.taints))
            sorts["unwanted"][taint], sorts["passing"][taint] = needed, rest & ~needed
        elif kind == "control-plane" and taint not in case.scenario.taints and not _meant(case, tolerations, taint):
            sorts["control-plane"][taint] = rest
        else:
            sorts["unwanted"][taint] = rest
    return sorts


def _meant(case: Case, tolerations: Tolerations, taint: Taint) -> bool:
    miss = near_miss(case, tolerations, taint)
    return miss is not None and (miss.slip or miss.renamed)


def _within(found: Barriers, among: NodeSet) -> Barriers:
    return {taint: nodes & among for taint, nodes in found.items() if nodes & among}


def _evidence(case: Case, found: Barriers) -> tuple[str, ...]:
    return tuple(f"{taint} is on {case.spell(nodes)}" for taint, nodes in list(found.items())[:6])


def _loss(case: Case, workload: Workload, nodes: NodeSet) -> str:
    return (duty_of(case, workload) or NODE_AGENT).loss.format(where=count(nodes.bit_count(), "node"))


def _kept_off(case: Case, workload: Workload, found: Barriers, severity: Severity) -> Diagnosis:
    nodes, own = union(found.values()), workload.template.spec.tolerations
    misses = {taint: miss for taint in found if (miss := near_miss(case, own, taint))}
    reasons = [miss.text for miss in misses.values()][:2]
    if plain := [taint for taint in found if taint not in misses]:
        reasons.append(f"it does not tolerate {some(plain)}")
    remedy = tolerate(case, workload, found, "" if severity == "error" else "If it should run there, ")
    if severity == "info":
        remedy = Remedy("none", remedy.target, "That is usual for control-plane nodes.", remedy.command)
    return Diagnosis(
        code=next(iter(misses.values())).code if misses else "daemonset-kept-off",
        severity=severity,
        subject=str(workload.ref),
        message=f"Kept off {case.spell(nodes)}: {'; '.join(reasons)}. So {_loss(case, workload, nodes)}.",
        evidence=(
            *_evidence(case, found),
            f"its template tolerates {some(own, 6) or 'nothing'}",
            *_dropped(case, workload, found),
        ),
        remedy=remedy,
    )


def _dropped(case: Case, workload: Workload, found: Barriers) -> Iterator[str]:
    """An upgrade replaces the whole list, so an earlier revision may show what was lost."""
    mine = [
        revision
        for revision in case.snapshot.all(ControllerRevision)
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


def _until_restart(case: Case, workload: Workload, found: Barriers, severity: Severity) -> Diagnosis:
    nodes = union(found.values())
    return Diagnosis(
        code="daemonset-lost-at-restart",
        severity=severity,
        subject=str(workload.ref),
        message=(
            f"Runs on {case.spell(nodes)} only until its next restart or rollout: it does not tolerate "
            f"{some(found)}, which spares running pods but bars new ones. Then {_loss(case, workload, nodes)}."
        ),
        evidence=(*_evidence(case, found), *_dropped(case, workload, found)),
        remedy=tolerate(case, workload, found),
    )


def daemon_loop(case: Case, workload: Workload) -> Steps:
    """A timed toleration is enough for the controller to place a pod, and not for the pod to stay."""
    spec = daemon_spec(workload)
    welcome = case.index.open_to(spec)
    timed = {
        taint: nodes & welcome
        for taint, nodes in case.index.taints.items()
        if nodes & welcome and not passes(case, taint) and evicted_after(spec.tolerations, (taint,)) is not None
    }
    if timed:
        taint = next(iter(timed))
        miss = near_miss(case, spec.tolerations, taint)
        yield Diagnosis(
            code="eviction-loop",
            severity="error",
            subject=str(workload.ref),
            message=(
                f"Evicted from {case.spell(union(timed.values()))} and recreated without end: "
                f"it tolerates {taint} only for a time, through {first_match(spec.tolerations, taint)}."
            ),
            evidence=_evidence(case, timed) + ((miss.text,) if miss else ()),
            remedy=tolerate(case, workload, timed),
        )


def _node_unfit(case: Case, workload: Workload, found: Barriers) -> Steps:
    nodes = union(found.values())
    node = case.first(nodes)
    yield Lead(node.ref)
    yield Diagnosis(
        code="daemonset-awaits-node",
        severity="warning",
        subject=str(workload.ref),
        message=f"Kept off {case.spell(nodes)} by {some(found)}, which marks a node as unfit for pods just now.",
        evidence=_evidence(case, found),
        remedy=follows(str(workload.ref), node.ref),
    )


def _foreign(case: Case, workload: Workload, found: Barriers) -> Diagnosis:
    return Diagnosis(
        code="daemonset-not-for-node",
        severity="info",
        subject=str(workload.ref),
        message=f"Kept off {case.spell(union(found.values()))} by {some(found)}, and rightly so.",
        remedy=Remedy(
            "none",
            str(workload.ref),
            "Fargate and virtual nodes run no DaemonSets, so use a sidecar there. Another system needs its own image.",
        ),
    )
