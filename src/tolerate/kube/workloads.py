"""Workloads: pods grouped under the object that a person would edit."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tolerate.kube.base import Object, OwnerReference, Ref, TemplateMetadata
from tolerate.kube.controllers import TEMPLATE_HASH, Controller, Job, ReplicaSet
from tolerate.kube.pods import Pod, Template

_BUILT_IN_GROUPS = ("apps", "batch", "extensions")


@dataclass(frozen=True, eq=False)
class Workload:
    ref: Ref
    # None for a bare pod, and for a controller that is not among the objects read.
    controller: Controller | None
    # A Deployment's ReplicaSets, or a CronJob's Jobs.
    children: tuple[Controller, ...]
    # Finished and terminating ones too.
    all_pods: tuple[Pod, ...]

    @cached_property
    def pods(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.all_pods if pod.active)

    @cached_property
    def template(self) -> Template:
        """Without a controller to ask, one of the pods stands in."""
        if self.controller:
            return self.controller.template
        pod = (self.pods or self.all_pods or self.children)[0]
        return pod.template if isinstance(pod, Controller) else Template(pod.metadata, pod.spec)

    @property
    def metadata(self) -> TemplateMetadata:
        return (self.controller or self.template).metadata

    @property
    def objects(self) -> list[Object]:
        return [*filter(None, [self.controller]), *self.children, *self.all_pods]

    @property
    def is_daemon_set(self) -> bool:
        return self.ref.kind == "DaemonSet"

    @property
    def is_bare(self) -> bool:
        return self.ref.kind == "Pod"

    @property
    def is_static(self) -> bool:
        return self.is_bare and self.all_pods[0].mirror

    def controller_of(self, pod: Pod) -> Controller | None:
        """The controller whose template the pod's replacement comes from."""
        owner = pod.metadata.controller
        return self._children.get(owner.name, self.controller) if owner else None

    @cached_property
    def _children(self) -> dict[str, Controller]:
        return {child.name: child for child in self.children}


def group_workloads(controllers: Iterable[Controller], pods: Iterable[Pod]) -> dict[Ref, Workload]:
    known = {controller.ref: controller for controller in controllers}
    parents: dict[Ref, Ref] = {}
    children: dict[Ref, list[Controller]] = defaultdict(list)
    for ref, controller in known.items():
        owner = controller.metadata.controller
        # An operator's Job stays a workload of its own, since its template is all there is to edit.
        if owner and (isinstance(controller, ReplicaSet) or (isinstance(controller, Job) and owner.kind == "CronJob")):
            parents[ref] = _owner_ref(controller, owner)
            children[parents[ref]].append(controller)

    members: dict[Ref, list[Pod]] = defaultdict(list)
    tops: dict[tuple[str, OwnerReference], Ref] = {}
    for pod in pods:
        owner = pod.metadata.controller
        if owner is None or pod.mirror:
            members[pod.ref].append(pod)
            continue
        key = (pod.metadata.namespace, owner)
        if key not in tops:
            ref = _owner_ref(pod, owner)
            tops[key] = parents.get(ref, ref) if ref in known else _top_of_unread(ref, pod)
        members[tops[key]].append(pod)

    return {
        ref: Workload(ref, known.get(ref), tuple(children.get(ref, ())), tuple(members.get(ref, ())))
        for ref in sorted((known.keys() - parents.keys()) | children.keys() | members.keys())
    }


def _owner_ref(child: Object, owner: OwnerReference) -> Ref:
    # Other projects reuse the built-in kinds' names, and must not be taken for them.
    reused = owner.kind in ("DaemonSet", "Deployment", "StatefulSet", "Job", "CronJob")
    # A workload of the kind Pod is a bare pod, and never an owner.
    foreign = owner.kind == "Pod" or (reused and owner.api_version and owner.group not in _BUILT_IN_GROUPS)
    return Ref(f"{owner.kind}.{owner.group or 'core'}" if foreign else owner.kind, child.namespace, owner.name)


def _top_of_unread(owner: Ref, pod: Pod) -> Ref:
    """A Deployment names its ReplicaSets after itself and the template's hash, so dumps may omit them."""
    suffix = f"-{pod.labels.get(TEMPLATE_HASH)}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return Ref("Deployment", owner.namespace, owner.name.removesuffix(suffix))
    return owner
