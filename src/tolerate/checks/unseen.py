"""What the input leaves out, or the model does not know, that could change the answer."""

from collections.abc import Iterable, Iterator

from tolerate.checks.availability import replicas
from tolerate.checks.registry import On, check, kinds_read, subject
from tolerate.cluster.roles import releases_of
from tolerate.kube.admission import LimitRange, PriorityClass, ResourceQuota
from tolerate.kube.base import Object
from tolerate.kube.controllers import CONTROLLERS, ControllerRevision, DaemonSet, PodDisruptionBudget
from tolerate.kube.events import Event
from tolerate.kube.kinds import ADMISSION_KINDS, IMPACT_KINDS, POLICY_KINDS, ROLE_KINDS, Kinds
from tolerate.kube.nodes import Namespace, Node, RuntimeClass
from tolerate.kube.pods import Pod
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.kube.services import APIService, MutatingWebhookConfiguration, Service, ValidatingWebhookConfiguration
from tolerate.kube.snapshot import NAMESPACE_LABEL
from tolerate.kube.storage import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass
from tolerate.kube.taints import NO_SCHEDULE, PREFER_NO_SCHEDULE
from tolerate.kube.wording import some, when
from tolerate.kube.workloads import Workload
from tolerate.platforms.kinds import NODE_CLASS_KINDS, POOL_KINDS
from tolerate.platforms.node_classes import class_kind
from tolerate.platforms.pools import NODE_POOL
from tolerate.results.findings import Finding, Remedy
from tolerate.scheduler.admission import CRITICAL_PRIORITIES, held_back, with_default_timers
from tolerate.scheduler.matching import evicted_after, first_match
from tolerate.scheduler.volumes import unbound_claims
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation

_SELDOM_NEEDED: Kinds = (*ADMISSION_KINDS, *POLICY_KINDS, *NODE_CLASS_KINDS, ControllerRevision)
_WEBHOOKS: Kinds = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)


@check(reads=_SELDOM_NEEDED, rank=0)
def unread_and_unmodelled(after: Simulation) -> Iterable[Finding]:
    change = after.change
    _note_lacking(after, kinds_read(subject(bool(change.taints), change.moves_nodes)))
    for doubt in change.doubts:
        after.note_unseen(doubt)
    for ref, impact in after.impacts.items():
        if after.is_reported(ref) and (impact.evicted_after is not None or change.vacated):
            _note_cut(after, impact.workload)
        impact.doubts += _doubts(after, impact) if impact.moves_to or change.is_empty else ()
        if impact.doubts and impact.outcome != "down" and after.is_reported(ref):
            after.note_unseen(f"{ref}: placement is not modelled, since {impact.doubts[0]}")
    return ()


@check("would-be-evicted", "would-be-kept-off", on=On.TAINTS, rank=21)
def custom_resources(after: Simulation) -> Iterator[Finding]:
    """Their pods are not in the input, so tolerations are all that can be judged. That answers only for taints."""
    change = after.change
    for ref, path, listed, system in after.before.snapshot.custom_pods:
        if not change.moves_nodes:
            after.note_judged(ref)
        if not after.is_reported(ref):
            continue
        seconds = evicted_after(with_default_timers(listed), change.taints)
        barred = [taint for taint in change.taints if taint.effect == NO_SCHEDULE and not first_match(listed, taint)]
        if seconds is not None or barred:
            harm = "cannot start" if seconds is None else f"are evicted {when(seconds)}"
            yield Finding(
                code="would-be-kept-off" if seconds is None else "would-be-evicted",
                severity="error" if system and seconds is not None else "warning",
                subject=str(ref),
                message=f"On a node with {change.title}, the pods that take their tolerations from {path} {harm}.",
                remedy=Remedy("tolerate" if system else "review", str(ref), f"To run there, they need it in {path}."),
            )


def note_lacking_to_verify(after: Simulation) -> None:
    """Any webhook may be down now. Events say whether a pod that a system workload is short of was evicted."""
    system = (each for each in after.before.snapshot.workloads.values() if after.is_system(each))
    short = any(ready < wanted for ready, wanted in map(replicas, system))
    roleless = any(not after.is_system(each.workload) for each in after.impacts.values())
    always: Kinds = (*_WEBHOOKS, *([APIService] if roleless else []), *([Event] if short else []))
    _note_lacking(after, (*IMPACT_KINDS, *_SELDOM_NEEDED), always)


def unseen_by_fix(after: Simulation, *, named: bool, unvouched: bool, restart: bool) -> tuple[str, ...]:
    """Workloads that are named need no role. The bindings only ever vouch, so they count where nothing else did."""
    vouching: Kinds = (ClusterRoleBinding, *ROLE_KINDS) if unvouched else ()
    always: Kinds = (*vouching, PodDisruptionBudget) if restart else vouching
    _note_lacking(after, (Node, Pod) if named else (*IMPACT_KINDS, *POOL_KINDS), always)
    intolerant = {finding.subject for finding in custom_resources(after)}
    skipped = (f"{ref}: fix cannot edit it; tolerate check names the field" for ref in sorted(intolerant))
    needed: dict[type[Object], bool]
    needed = {ClusterRoleBinding: unvouched, **dict.fromkeys(POOL_KINDS, _pools_matter(after))}
    after.note_harmless((*_SELDOM_NEEDED, *(kind for kind, is_needed in needed.items() if not is_needed)))
    return (*after.unseen, *(() if named else skipped))


def _note_cut(after: Simulation, workload: Workload) -> None:
    """A dump may hold only some of a kind. A live cluster's lists differ only by the moment between them."""
    snapshot, controller = after.before.snapshot, workload.controller
    if snapshot.taken or not (snapshot.nodes and snapshot.saw(Pod)):
        return
    if controller and max(controller.status.ready_replicas, controller.status.number_available) > len(workload.pods):
        after.note_unseen(f"pods: {workload.ref} counts more than were read; add `kubectl get pods -A -o json`")
    for name in {pod.spec.node_name for pod in workload.pods} if not after.change.flags else ():
        if name and after.before.node(name) is None:
            after.note_unseen(f"nodes: {name} is not among those read; see `kubectl get nodes`")


def _note_lacking(after: Simulation, kinds: Kinds, always: Kinds = ()) -> None:
    """Of `kinds`, only those count that could change what becomes of a workload."""
    snapshot = after.before.snapshot
    lacking = [kind for kind in (*kinds, *always) if not snapshot.saw(kind)]
    # Plain manifests have neither nodes nor pods, and are judged as they stand.
    if lacking and (snapshot.nodes or any(pod.spec.node_name for pod in snapshot.pods)):
        matters = _could_matter(after)
        after.needs(*(kind for kind in lacking if kind in always or matters.get(kind, True)))
        # Few answers hang on these, so the lack of a right to list one is worth a word only where one does.
        after.note_harmless(kind for kind in _SELDOM_NEEDED if not matters[kind])


def _could_matter(after: Simulation) -> dict[type[Object], bool]:
    """A kind that is not named here matters whenever a check that reads it runs."""
    change, before, snapshot = after.change, after.before, after.before.snapshot
    impacts = list(after.impacts.values())
    affected = [each.workload for each in impacts if change.is_empty or each.outcome != "unaffected"]
    # A controller may have no pod just now, so the pods do not show that there is none.
    closes_nodes = (
        change.is_empty
        or bool(change.vacated or change.edited)
        or any(t.effect != PREFER_NO_SCHEDULE for t in change.taints)
    )
    makes_pods = bool(change.added) or any(each.evictions or each.missing for each in impacts)

    # An application may be a system workload, by a Service that selects it or another workload of its release.
    served = {workload for service in snapshot.all(Service) for workload in before.services.backends(service)}
    releases = {release for workload in served for release in releases_of(workload)}
    applications = [each for each in affected if not after.is_system(each)]
    hides_role = any(
        not snapshot.saw(Service) or each in served or releases & releases_of(each) for each in applications
    )

    placed = [each.workload for each in impacts if _is_placed(after, each)]
    hooks = before.services.hooks if makes_pods else []
    scopes = [hook.webhook.namespace_selector for hook in hooks]
    for spec in (each.workload.template.spec for each in impacts if placed):
        scopes += filter(None, (term.namespace_selector for term in spec.pod_affinity + spec.pod_anti_affinity))
    specs = [spec for w in placed for spec in (w.template.spec, *(pod.spec for pod in w.pods))]
    admission = _admission_matters(after)
    classes = {class_kind(pool) for pool in change.pools if pool.standby and not pool.node_class.is_read}
    return {
        **dict.fromkeys(CONTROLLERS, closes_nodes),
        **dict.fromkeys((Pod, DaemonSet), closes_nodes or change.moves_nodes),
        **dict.fromkeys(_WEBHOOKS, makes_pods or hides_role),
        **dict.fromkeys((PersistentVolumeClaim, PersistentVolume, CSINode), any(spec.claims for spec in specs)),
        Service: hides_role or any(hook.service for hook in hooks),
        APIService: hides_role,
        # Its labels set the level of Pod Security.
        Namespace: admission[LimitRange]
        or any(r.key != NAMESPACE_LABEL for scope in scopes for r in scope.requirements),
        RuntimeClass: any(spec.runtime_class_name for spec in specs),
        PodDisruptionBudget: any(each.preempted for each in impacts)
        or any(pod.spec.node_name in change.cordoned for each in impacts for pod, _ in each.evictions),
        **admission,
        ControllerRevision: any(map(held_back, placed)),
        **dict.fromkeys(POOL_KINDS, _pools_matter(after)),
        **{kind: kind in classes for kind in NODE_CLASS_KINDS},
    }


def _admission_matters(after: Simulation) -> dict[type[Object], bool]:
    """For the pods that are said to come back."""
    snapshot = after.before.snapshot
    pods = (
        [] if after.change.is_empty else [each.replacements[0].new for each in after.impacts.values() if each.moves_to]
    )
    classes = {pod.spec.priority_class_name for pod in pods} - {"", *CRITICAL_PRIORITIES}
    unbound = any(any(unbound_claims(snapshot, pod)) for pod in pods)
    always: Kinds = (ResourceQuota, LimitRange, *POLICY_KINDS)
    return dict.fromkeys(always, bool(pods)) | {PriorityClass: bool(classes), StorageClass: unbound}


def _pools_matter(after: Simulation) -> bool:
    """A pool says which of its nodes' taints an agent will remove."""
    return any(NODE_POOL in node.labels and node.spec.taints for node in after.before.index.nodes)


def _is_placed(after: Simulation, impact: WorkloadImpact) -> bool:
    """A pod of it needs a place now, or could not take its own again if it restarted."""
    nodes = {pod.spec.node_name for pod in impact.workload.pods}
    if impact.outcome != "unaffected" or not nodes or "" in nodes:
        return True
    closed = after.index.closed_to(impact.workload.template.spec.tolerations)
    return bool(closed and closed & after.index.named(nodes))


def _doubts(after: Simulation, impact: WorkloadImpact) -> Iterator[str]:
    """Why the places that the model found for its pods may not exist."""
    for pool in after.change.pools:
        if pool.unmodelled and impact.moves_to & after.index.of_pool(pool.ref):
            yield f"{pool.ref} {some(pool.unmodelled)}"
    rejected = next((pod for pod in impact.workload.pods if pod.unschedulable), None)
    if rejected and after.before.scheduler.fits(rejected):
        yield f"the scheduler rejects {rejected.ref}, which fits a node by what was read"
