"""Everything that was read, from a cluster or from files. It never changes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace as replace_fields

from tolerate.kube.base import Labels, Object, Ref
from tolerate.kube.controllers import CONTROLLERS
from tolerate.kube.events import Event
from tolerate.kube.nodes import Namespace, Node
from tolerate.kube.pods import Pod, PodStatus
from tolerate.kube.unreadable import CustomPods
from tolerate.kube.workloads import Workload, group_workloads

K = TypeVar("K", bound=Object)
_OVERDUE = timedelta(minutes=1)
NAMESPACE_LABEL = "kubernetes.io/metadata.name"


class Place(NamedTuple):
    """Where an object starts. The file is named as it was given, or is `stdin`."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, eq=False)
class Snapshot:
    objects: Mapping[type[Object], Sequence[Any]]
    # The kinds that the cluster would not list, each with its reason.
    unread: Mapping[type[Object], str] = field(default_factory=dict)
    # When the cluster was read; None for dumps and manifests.
    taken: datetime | None = None
    # Empty for a live cluster.
    places: Mapping[Ref, Place] = field(default_factory=dict)
    # The objects that were passed over, each with its reason. None of them is in `objects`.
    unreadable: Mapping[Ref, str] = field(default_factory=dict)
    # What is known of the pods of those among them that are custom resources.
    custom_pods: Sequence[CustomPods] = ()
    # It was saved in format 1, which holds no emptyDir, security context or annotation against eviction.
    has_fewer_fields: bool = False
    _by_name: dict[type[Object], dict[tuple[str, str], Any]] = field(default_factory=dict, init=False)
    _by_namespace: dict[type[Object], dict[str, list[Any]]] = field(default_factory=dict, init=False)

    def all(self, kind: type[K]) -> Sequence[K]:
        return self.objects.get(kind, ())

    def get(self, kind: type[K], name: str, namespace: str = "") -> K | None:
        if kind not in self._by_name:
            self._by_name[kind] = {(item.namespace, item.name): item for item in self.all(kind)}
        found: K | None = self._by_name[kind].get((namespace, name))
        return found

    def within(self, kind: type[K], namespace: str) -> Sequence[K]:
        if kind not in self._by_namespace:
            found = defaultdict(list)
            for item in self.all(kind):
                found[item.namespace].append(item)
            self._by_namespace[kind] = found
        return self._by_namespace[kind].get(namespace, ())

    def saw(self, kind: type[Object]) -> bool:
        """Whether having none of a kind means that there are none."""
        return kind in self.objects

    @property
    def unseen(self) -> list[str]:
        kinds = [f"{kind.PLURAL}: {reason}" for kind, reason in self.unread.items()]
        return kinds + [f"{ref}: {reason}" for ref, reason in sorted(self.unreadable.items())]

    def unreadable_controller(self, workload: Workload) -> Ref | None:
        """Its own controller, or one that makes its pods. What would replace those pods is then unknown."""
        if not self.unreadable:
            return None
        owners = filter(None, (pod.metadata.controller for pod in workload.all_pods))
        refs = (workload.ref, *(Ref(owner.kind, workload.ref.namespace, owner.name) for owner in owners))
        return next((ref for ref in refs if ref in self.unreadable), None)

    @property
    def nodes(self) -> Sequence[Node]:
        return self.all(Node)

    @property
    def pods(self) -> Sequence[Pod]:
        return self.all(Pod)

    @cached_property
    def workloads(self) -> dict[Ref, Workload]:
        return group_workloads((item for kind in CONTROLLERS for item in self.all(kind)), self.pods)

    def workload_of(self, pod: Pod) -> Workload:
        return self._workload_of[id(pod)]

    @cached_property
    def _workload_of(self) -> dict[int, Workload]:
        return {id(pod): workload for workload in self.workloads.values() for pod in workload.all_pods}

    @cached_property
    def pods_on(self) -> Mapping[str, Sequence[Pod]]:
        """By node name; the unbound ones are under the empty name."""
        found: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.pods:
            found[pod.spec.node_name].append(pod)
        return dict(found)

    @cached_property
    def namespaces(self) -> Mapping[str, Labels]:
        """The labels of every namespace in use. One that was not read has the label that they all have."""
        labels: dict[str, Labels] = {ref.namespace: {} for ref in (*self.workloads, *self.unreadable) if ref.namespace}
        labels |= {namespace.name: namespace.labels for namespace in self.all(Namespace)}
        return {name: {**own, NAMESPACE_LABEL: name} for name, own in labels.items()}

    @cached_property
    def now(self) -> datetime:
        """For files, the newest heartbeat, event or condition time in them."""
        if self.taken:
            return self.taken
        times = [event.time for event in self.all(Event)]
        for kind in (Node, Pod, *CONTROLLERS):
            for item in self.objects.get(kind, ()):
                for condition in item.status.conditions:
                    times += (condition.last_heartbeat_time, condition.last_transition_time)
        return max(filter(None, times), default=datetime.fromtimestamp(0, UTC))

    def is_overdue(self, pod: Pod) -> bool:
        """It is Terminating so far past its grace period that it is not going by itself."""
        deadline = pod.metadata.deletion_timestamp
        return deadline is not None and self.now - deadline > _OVERDUE

    def with_pods(self, nodes: Sequence[Node], pods: Mapping[Ref, Sequence[Pod]]) -> "Snapshot":
        """A copy with these nodes, in which some workloads have other pods. The rest are not grouped again."""
        workloads = dict(self.workloads)
        for ref, own in pods.items():
            # One that is known only by its pods must keep one to be known by.
            ended = [replace_fields(pod, status=PodStatus("Failed")) for pod in workloads[ref].all_pods[:1]]
            workloads[ref] = replace(workloads[ref], all_pods=tuple(own or ended))
        everyone: dict[type[Object], Sequence[Any]] = (
            {Pod: [pod for each in workloads.values() for pod in each.all_pods]} if self.saw(Pod) else {}
        )
        copy = replace(self, objects={**self.objects, **everyone, Node: nodes})
        vars(copy).update(workloads=workloads, now=self.now)
        return copy

    def replacing(self, old: Iterable[Object], new: Iterable[Object]) -> "Snapshot":
        """A copy without `old`, and with `new` in place of any object of the same name."""
        added = list(new)
        dropped: dict[type[Object], set[tuple[str, str]]] = defaultdict(set)
        for item in (*old, *added):
            dropped[type(item)].add((item.namespace, item.name))
        objects = dict(self.objects)
        for kind, names in dropped.items():
            kept = [item for item in self.all(kind) if (item.namespace, item.name) not in names]
            objects[kind] = kept + [item for item in added if type(item) is kind]
        readable = {item.ref for item in added} if self.unreadable else set()
        unreadable = {ref: reason for ref, reason in self.unreadable.items() if ref not in readable}
        return replace(self, objects=objects, unreadable=unreadable)
