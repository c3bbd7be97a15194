"""What a new pod looks like once its controller and admission are done with it."""

from functools import lru_cache

from msgspec.structs import replace

from tolerate.kube.admission import LimitRange, PriorityClass
from tolerate.kube.base import Labels, Metadata
from tolerate.kube.controllers import REVISION_LABEL, Controller, ControllerRevision, StatefulSet
from tolerate.kube.nodes import RuntimeClass
from tolerate.kube.pods import Container, Pod, PodSpec, Resources, Template
from tolerate.kube.services import MutatingWebhookConfiguration
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, UNREACHABLE, Toleration, Tolerations
from tolerate.kube.workloads import Workload
from tolerate.scheduler.limits import with_defaults
from tolerate.scheduler.resources import requests, thousandths

DEFAULT_SECONDS = 300
CRITICAL_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_CONTROLLERS_LABELS = (
    *("statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.kubernetes.io/", "topology.kubernetes.io/"),
    *("pod-template-", "controller-", "job-name"),
)


@lru_cache(maxsize=1024)
def with_daemon_tolerations(tolerations: Tolerations, host_network: bool) -> Tolerations:
    """Mirrors `AddOrUpdateDaemonPodTolerations`, which overwrites a timed entry of the same shape."""
    conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
    if host_network:
        conditions.append("network-unavailable")
    added = [Toleration(key, "Exists", effect=NO_EXECUTE) for key in (NOT_READY, UNREACHABLE)]
    added += [Toleration(f"node.kubernetes.io/{name}", "Exists", effect=NO_SCHEDULE) for name in conditions]
    own = [untimed if (untimed := replace(t, toleration_seconds=None)) in added else t for t in tolerations]
    return (*own, *(toleration for toleration in added if toleration not in own))


@lru_cache(maxsize=1024)
def with_default_timers(tolerations: Tolerations) -> Tolerations:
    """Mirrors the DefaultTolerationSeconds plugin, which does not look at values."""
    return tolerations + tuple(
        Toleration(key, "Exists", "", NO_EXECUTE, DEFAULT_SECONDS)
        for key in (NOT_READY, UNREACHABLE)
        if not any(t.key in ("", key) and t.effect in ("", NO_EXECUTE) for t in tolerations)
    )


def daemon_spec(workload: Workload, template: Template | None = None) -> PodSpec:
    """What the DaemonSet controller judges nodes by: the template, before admission adds to it."""
    spec = (template or workload.template).spec
    if workload.controller is None:
        # Only its pods were read, and each of those is pinned to its own node.
        spec = replace(spec, node_name="", affinity=None)
    return replace(spec, tolerations=with_daemon_tolerations(spec.tolerations, spec.host_network))


def new_pod(snapshot: Snapshot, workload: Workload, template: Template | None = None) -> Pod:
    """A pod as it would be made now from `template`, by default the workload's own."""
    template = template or workload.template
    spec = template.spec
    if workload.is_daemon_set:
        spec = replace(spec, tolerations=with_daemon_tolerations(spec.tolerations, spec.host_network))
    tolerations = with_default_timers(spec.tolerations)
    if spec.runtime_class_name and (runtime := snapshot.get(RuntimeClass, spec.runtime_class_name)):
        tolerations += runtime.scheduling.tolerations
        selector = runtime.scheduling.node_selector | spec.node_selector
        spec = replace(spec, node_selector=selector, overhead=runtime.overhead.pod_fixed)
    priority = CRITICAL_PRIORITIES.get(spec.priority_class_name)
    if sibling := next(iter(workload.pods), None):
        tolerations += _for_extended_resources(sibling, tolerations)
        priority = sibling.spec.priority
    spec = replace(spec, tolerations=tolerations, priority=priority)
    spec = with_defaults(_with_priority_class(snapshot, spec), snapshot.within(LimitRange, workload.ref.namespace))
    if workload.controller is None:
        spec = replace(spec, node_name="")
    return Pod(Metadata(workload.ref.name, workload.ref.namespace, labels=template.metadata.labels), spec)


def replacement(snapshot: Snapshot, workload: Workload, pod: Pod, template: Template | None = None) -> Pod:
    """The pod that takes the place of `pod`, made from `template` if one is given.

    A live pod shows what admission adds (sidecars, default requests, claims), so it is the better guide.
    Its tolerations and its size are not: a patch or a resize is not passed on.
    """
    maker = workload.controller_of(pod)
    if maker is None:
        return Pod(pod.metadata, replace(pod.spec, node_name=""))
    fresh = new_pod(snapshot, workload, template or maker.template).spec
    if is_outdated(maker, pod):
        # An outdated pod comes back from the new template, or from its old one below the partition.
        if ordinal(pod) < maker.partition:
            old = snapshot.get(ControllerRevision, maker.status.current_revision, pod.namespace)
            tolerations = (new_pod(snapshot, workload, old.template) if old else pod).spec.tolerations
            return Pod(pod.metadata, replace(pod.spec, node_name=fresh.node_name, tolerations=tolerations))
        return Pod(pod.metadata, replace(fresh, volumes=pod.spec.volumes))
    # A webhook that enlarged the pod, as a vertical autoscaler's does, will enlarge its replacement too.
    may_grow = bool(snapshot.all(MutatingWebhookConfiguration))
    spec = replace(
        _with_priority_class(snapshot, pod.spec),
        node_name=fresh.node_name,
        tolerations=fresh.tolerations,
        containers=_sized_as(pod.spec.containers, fresh.containers, may_grow),
        init_containers=_sized_as(pod.spec.init_containers, fresh.init_containers, may_grow),
        resources=fresh.resources or pod.spec.resources,
    )
    if template or workload.is_daemon_set:
        spec = replace(spec, affinity=fresh.affinity, node_selector=spec.node_selector | fresh.node_selector)
    return Pod(pod.metadata, spec)


def is_outdated(maker: Controller, pod: Pod) -> bool:
    """It is a StatefulSet's, and of an earlier template."""
    revision = maker.status.update_revision
    return isinstance(maker, StatefulSet) and bool(revision) and pod.labels.get(REVISION_LABEL) != revision


def held_back(workload: Workload) -> list[Pod]:
    """The pods that its partition keeps on an earlier template."""
    controller = workload.controller
    if not (controller and controller.partition):
        return []
    return [pod for pod in workload.pods if is_outdated(controller, pod) and ordinal(pod) < controller.partition]


def labels_passed_on(workload: Workload, pod: Pod) -> Labels:
    """Those that its controller gives the replacement too."""
    maker = workload.controller_of(pod)
    stated = maker.template.metadata.labels if maker else pod.labels
    return {key: value for key, value in pod.labels.items() if key.startswith(_CONTROLLERS_LABELS)} | stated


def _with_priority_class(snapshot: Snapshot, spec: PodSpec) -> PodSpec:
    """Mirrors the Priority plugin, where the class was read."""
    defaults = (each for each in snapshot.all(PriorityClass) if each.global_default)
    name = spec.priority_class_name
    if found := snapshot.get(PriorityClass, name) if name else next(defaults, None):
        return replace(spec, priority=found.value, preemption_policy=found.preemption_policy)
    return spec


def _sized_as(live: tuple[Container, ...], fresh: tuple[Container, ...], may_grow: bool) -> tuple[Container, ...]:
    """The live containers, with the resources that the template states. Any other was added by admission."""
    stated = {each.name: each.resources for each in fresh}

    def sized(container: Container) -> Container:
        own, new = container.resources or Resources(), stated.get(container.name)
        if new is None or new == own:
            return container
        asked = own.requests | new.limits | new.requests
        larger = [
            name for name in own.requests if may_grow and thousandths(own.requests[name]) > thousandths(asked[name])
        ]
        asked |= {name: own.requests[name] for name in larger}
        most = own.limits | new.limits | {name: own.limits[name] for name in larger if name in own.limits}
        return replace(container, resources=Resources(asked, most))

    return live if live == fresh else tuple(map(sized, live))


def ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


def _for_extended_resources(sibling: Pod, known: Tolerations) -> Tolerations:
    """The ExtendedResourceToleration plugin is optional. An existing pod shows whether it is on."""
    shaped = [t for t in sibling.spec.tolerations if t.effect == NO_SCHEDULE and t.operator == "Exists"]
    added = [toleration for toleration in shaped if "/" in toleration.key and toleration not in known]
    asked = requests(sibling.spec) if added else {}
    return tuple(toleration for toleration in added if toleration.key in asked)
