"""What admits a new pod now, and may not once other pods have moved: a webhook's backend, or a quota's last room."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from tolerate.cluster.services import Hook, covers_pod_creation, fatal
from tolerate.cluster.state import ClusterState
from tolerate.kube.admission import ResourceQuota
from tolerate.kube.base import Ref
from tolerate.kube.pods import Pod
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.jobs import job_lacks_pods
from tolerate.scheduler.quotas import Quotas
from tolerate.scheduler.rollouts import missing_replicas


class Gates:
    def __init__(self, state: ClusterState) -> None:
        self._snapshot, self._services = state.snapshot, state.services
        self.quotas = Quotas(state.snapshot)

    def silenced(self, pod: Pod, ready: Callable[[Workload], int]) -> Hook | None:
        """A webhook whose backends have no ready pod left, where that makes the pod's creation fail."""
        silent = [hook for hook, backends in self._served if not any(map(ready, backends))]
        failing = fatal(hook for hook in self._services.called_for(pod) if hook in silent) if silent else []
        return failing[0] if failing else None

    @cached_property
    def _served(self) -> list[tuple[Hook, list[Workload]]]:
        services = self._services
        hooks = (each for each in services.hooks if not each.webhook.match_conditions)
        answering = (each for each in hooks if covers_pod_creation(each.webhook) and services.answers(each.service))
        return [(hook, backends) for hook in answering if (backends := services.backends(services.find(hook.service)))]

    def quota_rival(self, workload: Workload) -> Ref | None:
        """Another workload that a quota refuses now, and would admit with this one's pods gone."""
        if not (refused := [each for each in self._refused.get(workload.ref.namespace, ()) if each is not workload]):
            return None
        quotas = self.quotas.afresh()
        for pod in workload.pods:
            quotas.release(pod)
        return next((each.ref for each in refused if not quotas.admit(new_pod(self._snapshot, each))), None)

    @cached_property
    def _refused(self) -> dict[str, list[Workload]]:
        snapshot, found = self._snapshot, defaultdict(list)
        for ref, workload in snapshot.workloads.items() if snapshot.all(ResourceQuota) else ():
            waits = missing_replicas(workload) or job_lacks_pods(workload)
            if waits and self.quotas.afresh().admit(new_pod(snapshot, workload)):
                found[ref.namespace].append(workload)
        return found
