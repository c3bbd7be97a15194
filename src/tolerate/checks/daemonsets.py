"""A DaemonSet that taints or its own selector keep off nodes that need it, now or in a new pool."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tolerate.checks.near_misses import NEAR_MISSES, near_miss
from tolerate.checks.registry import On, cause, check
from tolerate.checks.remedies import fix_first, tolerate, tolerate_remedy
from tolerate.cluster.state import Barrier, Barriers, ClusterState, per_state, within
from tolerate.kube.controllers import ControllerRevision
from tolerate.kube.nodes import OS, Node
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import Requirement
from tolerate.kube.taints import Taint, Tolerations
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import NOT_MANAGED, NOT_VIRTUAL, Provides
from tolerate.platforms.pool_nodes import has_accelerators
from tolerate.platforms.roles import BASICS, CSI_NODE, DEVICE_PLUGIN, NODE_AGENT, POD_NETWORK, SERVICE_ROUTING
from tolerate.results.findings import Diagnosis, Finding, Remedy, Severity, Steps, UpstreamCause
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import first_match
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeSet, positions, union
from tolerate.simulate.simulation import Simulation

_NOT_WINDOWS = Requirement(OS, "NotIn", ("windows",))


@cause(
    *("daemonset-kept-off", "daemonset-lost-at-restart", "daemonset-awaits-node", "daemonset-not-for-node"),
    "daemonset-not-selected",
    *NEAR_MISSES,
)
def daemonset_coverage(
    state: Simulation, workload: Workload, among: NodeSet = EVERYWHERE, *, asked: bool = True, explained: bool = False
) -> Steps:
    """`asked` means that someone misses it there, and `explained` that another fault may be what they saw."""
    yield from left_out(state, workload, among)
    kinds, staying = state.barriers_by_kind(workload, among), state.lingering(workload, state.barriers(workload, among))
    faults, control_plane = kinds[Barrier.FAULT], kinds[Barrier.CONTROL_PLANE]
    for taint in list(control_plane):
        if taint in state.change.taints or _meant(state, workload.template.spec.tolerations, taint):
            faults[taint] = control_plane.pop(taint)
    role = state.roles.get(workload.ref)
    if unwanted := within(faults, ~staying):
        # A device plugin is missed only on nodes that have its device.
        certain = asked or role is not DEVICE_PLUGIN or unwanted.keys() & set(state.change.taints)
        yield _kept_off(state, workload, unwanted, "error" if certain else "warning")
    if until_restart := within(faults | control_plane, staying):
        yield _until_restart(state, workload, until_restart, "error" if within(faults, staying) else "warning")
    if passing := within(kinds[Barrier.UNFIT], ~staying if asked else 0):
        yield from _node_unfit(state, workload, passing)
    if reserved := within(control_plane, ~staying):
        # Most agents are not meant for the control plane, so this is the answer only where there is no other.
        missed = (asked or role in BASICS) and not (explained or passing)
        yield _kept_off(state, workload, reserved, "warning" if missed else "info")
    if asked and (foreign := within(kinds[Barrier.FOREIGN], ~staying)):
        yield _foreign(state, workload, foreign)


def _meant(state: Simulation, tolerations: Tolerations, taint: Taint) -> bool:
    miss = near_miss(state, tolerations, taint)
    return miss is not None and (miss.slip or miss.renamed)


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
        remedy = replace(remedy, action="none", text="That is usual for control-plane nodes.")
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
    if timed := state.eviction_loops(workload):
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
        remedy=fix_first(str(workload.ref), node.ref),
    )


def _foreign(state: Simulation, workload: Workload, found: Barriers) -> Diagnosis:
    return Diagnosis(
        code="daemonset-not-for-node",
        severity="info",
        subject=str(workload.ref),
        message=f"Kept off {state.spell(union(found.values()))} by {some(found)}, as is intended.",
        remedy=Remedy(
            "none",
            str(workload.ref),
            "Virtual nodes run no DaemonSets, so use a sidecar there. Another system needs its own image.",
        ),
    )


def daemon_findings(state: Simulation, workload: Workload) -> Iterator[Diagnosis]:
    for step in (*daemonset_coverage(state, workload, asked=False), *daemon_loop(state, workload)):
        if isinstance(step, Diagnosis):
            yield step


def left_out(state: Simulation, workload: Workload, among: NodeSet = EVERYWHERE) -> Steps:
    return not_selected(state, workload, abandoned(state, workload) & among, "error")


def _starts_no_pod(state: ClusterState, node: Node) -> bool:
    pods = (pod for pod in state.snapshot.pods_on.get(node.name, ()) if pod.active and not pod.spec.host_network)
    phases = {pod.status.phase for pod in pods}
    return "Running" not in phases and ("Pending" in phases or not node.ready)


def not_selected(state: Simulation, workload: Workload, among: NodeSet, severity: Severity) -> Steps:
    spec = daemon_spec(workload)
    nodes = among & ~state.index.selected(spec)
    if not nodes:
        return
    wants = [f"{key}={value}" for key, value in spec.node_selector.items()]
    wants += [str(spec.node_affinity)] if spec.node_affinity else []
    message = f"Does not select {state.spell(nodes)}: it asks for nodes with {' and '.join(wants) or spec.node_name}."
    text = "If it should run there, label the nodes or widen its selector."
    if not nodes & ~abandoned(state, workload):
        message += f" Nothing else does its work there, so {_loss(state, workload, nodes)}."
        text = "Widen its selector or affinity, or label the nodes."
    node = state.first(nodes)
    unmet = dict.fromkeys(each.key for each in _unmet(state, workload, state.index.named([node.name])))
    yield Diagnosis(
        code="daemonset-not-selected",
        severity=severity,
        subject=str(workload.ref),
        message=message,
        evidence=tuple(
            f"{node.name} has {key}={node.labels[key]}" if key in node.labels else f"{node.name} has no label {key}"
            for key in unmet
        ),
        remedy=Remedy("label-nodes", str(workload.ref), f"{text} No toleration does that."),
    )


def _unserved(state: ClusterState, workload: Workload, peers: Iterable[Workload]) -> NodeSet:
    """The nodes that it does not select, and where no peer, other component or platform does its work."""
    role, nodes = state.roles.get(workload.ref), state.index.all & ~state.selected(workload)
    if role in (*BASICS, CSI_NODE):
        nodes &= state.index.labelled(NOT_MANAGED)
    if role in BASICS:
        nodes &= ~union(map(state.selected, peers))
    if role is SERVICE_ROUTING and nodes:
        # One that selects no node at all may be switched off in favour of the pod network's routing.
        optional = [] if state.selected(workload) else [Provides.OPTIONAL_SERVICE_ROUTING]
        nodes &= ~union(map(state.selected, state.agents.providing(Provides.SERVICE_ROUTING, *optional)))
        nodes &= ~state.index.named(pod.spec.node_name for each in state.agents.static(role) for pod in each.pods)
    return nodes


@per_state
def abandoned(state: ClusterState, workload: Workload) -> NodeSet:
    """The nodes that its selector leaves without a pod network or Service routing."""
    role = state.roles.get(workload.ref)
    peers = state.agents.with_role(role) if role in (POD_NETWORK, SERVICE_ROUTING) else []
    # Of one DaemonSet for each architecture, say, the widest answers for all.
    if workload is not max(peers, key=lambda each: state.selected(each).bit_count(), default=None):
        return 0
    nodes = _unserved(state, workload, peers) & state.index.meeting(_NOT_WINDOWS)
    if state.selected(workload):
        return nodes
    # One that selects no node at all may be switched off on purpose, as platforms and eBPF set-ups do.
    if role is POD_NETWORK:
        return state.index.named(node.name for node in state.index.members(nodes) if _starts_no_pod(state, node))
    return nodes if state.snapshot.saw(Pod) else 0


@check("daemonset-missing-from-pool", on=On.NODES, rank=14)
def missing_from_pools(after: Simulation) -> Iterator[Finding]:
    index, today = after.index, after.before
    for impact in (each for each in after.reported if each.workload.is_daemon_set and index.elastic):
        workload, ref = impact.workload, str(impact.workload.ref)
        # Of a pool that the cluster has already, only what its pods cannot do without is news.
        pools = index.elastic if impact.role in BASICS else after.placement.incoming
        if barriers := after.barriers(workload, pools):
            nodes = union(barriers.values())
            has_devices = any(has_accelerators(node.status.allocatable) for node in index.members(nodes))
            severity: Severity = "warning" if impact.role is DEVICE_PLUGIN and not has_devices else "error"
            reason = f"it does not tolerate {some(barriers)}"
            yield _missing(after, workload, nodes, severity, reason, tolerate_remedy(ref, barriers))
        # One that runs beside it, as a chained CNI plugin does, builds on it and does not replace it.
        same_role = today.agents.with_role(impact.role) if impact.role in BASICS else []
        peers = [each for each in same_role if not today.selected(each) & today.selected(workload)]
        expected = _expected_on(after, workload) & pools
        if impact.role in (*BASICS, CSI_NODE) and (nodes := expected & _partly_served(after, workload, peers)):
            reason = f"it selects only {some(daemon_spec(workload).node_requirements)}, and they can be other nodes too"
            text = "Widen its node selector or affinity, or limit the pool to the nodes that it asks for."
            yield _missing(
                after, workload, nodes, "error", reason, Remedy("change-selector", ref, text), "some nodes of "
            )
        if nodes := expected & _unserved(after, workload, peers):
            # Where it follows some pools and not others, its selector may well be meant.
            follows = after.selected(workload) & index.elastic
            severity = "error" if impact.role in (*BASICS, CSI_NODE) or (impact.retired and not follows) else "warning"
            reason = f"it selects only {some(_unmet(after, workload, nodes)) or 'certain nodes by name'}"
            text = "Widen its node selector or affinity, or give the pool the labels that it asks for."
            yield _missing(after, workload, nodes, severity, reason, Remedy("change-selector", ref, text))


def _partly_served(after: Simulation, workload: Workload, peers: Iterable[Workload]) -> NodeSet:
    """The pool nodes that stand for some nodes that it selects, and for others that neither it nor a peer does."""
    index, specs = after.index, [daemon_spec(each) for each in (workload, *peers)]
    offers = after.forecast.setup.offers.at
    nodes = positions(after.selected(workload) & index.elastic & index.labelled(NOT_MANAGED))
    return union(1 << position for position in nodes if not offers[position].is_covered_by(specs))


def _expected_on(after: Simulation, workload: Workload) -> NodeSet:
    """The pool nodes that it should serve, to judge by the nodes that it serves today."""
    index, today, serves = after.index, after.before.index, after.before.selected(workload)
    systems = tuple(name for name, nodes in today.domains(OS).items() if nodes & serves)
    alike = Requirement(OS, "In", systems) if systems else _NOT_WINDOWS
    everywhere = serves and not today.labelled((alike, *NOT_VIRTUAL)) & ~serves
    left_behind = serves & today.named(after.change.removed) and not after.selected(workload) & index.elastic
    # Plain manifests have no nodes to judge by.
    needed = after.roles.get(workload.ref) in BASICS and (serves or not today.nodes)
    return index.elastic & index.meeting(alike) if everywhere or left_behind or needed else 0


def _unmet(state: Simulation, workload: Workload, nodes: NodeSet) -> list[Requirement]:
    return [each for each in daemon_spec(workload).node_requirements if nodes & ~state.index.meeting(each)]


def _missing(
    after: Simulation,
    workload: Workload,
    nodes: NodeSet,
    severity: Severity,
    reason: str,
    remedy: Remedy,
    part: str = "",
) -> Finding:
    loss = after.roles[workload.ref].loss.format(where="the new nodes")
    return Finding(
        code="daemonset-missing-from-pool",
        severity=severity,
        subject=str(workload.ref),
        message=f"It will be missing from {part}{some(after.index.places(nodes))}: {reason}. So {loss}.",
        evidence=(f"not on {some(after.index.names(nodes), 2)}",),
        remedy=remedy,
    )
