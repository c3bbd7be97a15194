"""Whether something that only an administrator can grant speaks for a workload. Any tenant can copy a role's signs."""

from functools import cached_property

from tolerate.cluster.roles import releases_of
from tolerate.cluster.services import Services
from tolerate.kube.base import Ref
from tolerate.kube.nodes import Namespace
from tolerate.kube.pods import PodSpec
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.kube.services import APIService
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.platforms.locks import is_required

SYSTEM_NAMESPACE = "kube-system"
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


class Vouching:
    def __init__(self, snapshot: Snapshot, services: Services) -> None:
        self._snapshot, self._services = snapshot, services

    def holds(self, workload: Workload, taint: Taint) -> bool:
        """Whether the workload may be given a toleration for the taint without being named."""
        if is_required(workload, [taint]) or self._directly(workload):
            return True
        return not self._releases.isdisjoint(releases_of(workload))

    def _directly(self, workload: Workload) -> bool:
        namespace = workload.ref.namespace
        account = Ref("ServiceAccount", namespace, workload.template.spec.service_account_name or "default")
        return (
            namespace == SYSTEM_NAMESPACE
            or self._was_given_the_host(workload)
            or account in self._bound_accounts
            or workload in self._called_by_the_api_server
        )

    def _was_given_the_host(self, workload: Workload) -> bool:
        """Pod Security stores any template and refuses only its pods, so asking for the host is not enough."""
        if not _reaches_the_host(workload.template.spec):
            return False
        if any(_reaches_the_host(pod.spec) for pod in workload.pods):
            return True
        level = self._snapshot.namespaces[workload.ref.namespace].get(_POD_SECURITY, "privileged")
        return level == "privileged" and Namespace not in self._snapshot.unread

    @cached_property
    def _bound_accounts(self) -> set[Ref | None]:
        return {each.service_account for binding in self._snapshot.all(ClusterRoleBinding) for each in binding.subjects}

    @cached_property
    def _called_by_the_api_server(self) -> set[Workload]:
        services = self._services
        named = {hook.service for hook in services.hooks} | {api.spec.service for api in self._snapshot.all(APIService)}
        return {workload for reference in named for workload in services.backends(services.find(reference))}

    @cached_property
    def _releases(self) -> set[tuple[str, str]]:
        workloads = self._snapshot.workloads.values()
        return {release for each in workloads if self._directly(each) for release in releases_of(each)}


def _reaches_the_host(spec: PodSpec) -> bool:
    contexts = (container.security_context for container in spec.containers + spec.init_containers)
    return (
        spec.host_network
        or spec.host_pid
        or spec.host_ipc
        or any(volume.host_path for volume in spec.volumes)
        or any(context and context.privileged for context in contexts)
    )
