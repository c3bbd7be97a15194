"""Mirrors the ResourceQuota admission plugin, for pods."""

from tolerate.kube.admission import ResourceQuota, Scope
from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.selectors import Requirement
from tolerate.kube.snapshot import Snapshot
from tolerate.scheduler.matching import accepts
from tolerate.scheduler.resources import ONE, Amounts, add, amounts, limits, requests, spell_amount

# A quota on one of these makes every container state it.
_MUST_STATE = ("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")
_OBJECTS = "count/pods"


class Quotas:
    """Follows what each quota has left as pods go and come."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._at_start: dict[Ref, Amounts] = {}
        self._used: dict[Ref, Amounts] = {}

    def afresh(self) -> "Quotas":
        """Another that starts from the snapshot, without counting its pods again."""
        other = Quotas(self._snapshot)
        other._at_start = self._at_start
        return other

    def release(self, pod: Pod, *, stays: bool = False) -> None:
        """One that `stays` Terminating frees all but its place in the count of objects."""
        for quota in self._covering(pod):
            add(self._used_of(quota), _usage(pod.spec) | ({_OBJECTS: 0} if stays else {}), -1)

    def admit(self, pod: Pod) -> str | None:
        """Charge a new pod, or say why it is refused."""
        if not (quotas := self._covering(pod)):
            return None
        usage = _usage(pod.spec)
        for quota in quotas:
            for name, hard in amounts(quota.spec.hard).items():
                if name in _MUST_STATE and not _states(pod.spec, name):
                    return f"the ResourceQuota {quota.name} refuses its new pods, which must specify {name}"
                if usage.get(name) and self._used_of(quota).get(name, 0) + usage[name] > hard:
                    most = spell_amount(name.rpartition(".")[2], hard)
                    return f"the ResourceQuota {quota.name} refuses its new pods, which exceed {name}={most}"
        for quota in quotas:
            add(self._used_of(quota), usage)
        return None

    def _covering(self, pod: Pod) -> list[ResourceQuota]:
        return [quota for quota in self._snapshot.within(ResourceQuota, pod.namespace) if _covers(quota, pod.spec)]

    def _used_of(self, quota: ResourceQuota) -> Amounts:
        if quota.ref not in self._used:
            self._used[quota.ref] = dict(self._used_at_start(quota))
        return self._used[quota.ref]

    def _used_at_start(self, quota: ResourceQuota) -> Amounts:
        """By its status, which counts terminating pods until their grace period ends. Those will be gone."""
        if quota.ref not in self._at_start:
            used = self._at_start[quota.ref] = amounts(quota.status.used)
            for pod in self._snapshot.within(Pod, quota.namespace):
                if not (pod.finished or self._snapshot.is_overdue(pod)) and _covers(quota, pod.spec):
                    add(used, _usage(pod.spec), -(not pod.active) if quota.status.used else pod.active)
        return self._at_start[quota.ref]


def _usage(spec: PodSpec) -> Amounts:
    asked = requests(spec)
    prefixed = {f"requests.{name}": amount for name, amount in asked.items()}
    return asked | prefixed | {f"limits.{name}": amount for name, amount in limits(spec).items()} | {_OBJECTS: ONE}


def _states(spec: PodSpec, name: str) -> bool:
    containers = (PodSpec(containers=(each,)) for each in (*spec.init_containers, *spec.containers))
    return spec.resources is not None or all(name in _usage(each) for each in containers)


def _covers(quota: ResourceQuota, spec: PodSpec) -> bool:
    scopes = (*map(Scope, quota.spec.scopes), *quota.spec.scope_selector.match_expressions)
    return all(_in_scope(scope, spec) for scope in scopes)


def _in_scope(scope: Scope, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "PriorityClass":
            return accepts(Requirement("", scope.operator, scope.values), spec.priority_class_name or None)
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return any(map(requests(spec).get, ("cpu", "memory"))) != (scope.scope_name == "BestEffort")
        case "CrossNamespacePodAffinity":
            return any(
                term.namespaces or term.namespace_selector for term in spec.pod_affinity + spec.pod_anti_affinity
            )
    return False
