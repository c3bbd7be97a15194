"""Which workloads do a job that others wait for: by their role, by the catalogue, or by what their pods mention."""

from collections.abc import Iterable, Mapping, Sequence

from tolerate.cluster.roles import Roles
from tolerate.cluster.taints import Taints
from tolerate.kube.base import Ref
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import NETWORK_UNAVAILABLE, NOT_READY, Taint
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Component, Provides, TaintClass, has_known_remover, matches_any
from tolerate.platforms.roles import BASICS, POD_NETWORK, SERVICE_ROUTING, Role


class Agents:
    def __init__(
        self, snapshot: Snapshot, roles: Roles, components: Mapping[Ref, Sequence[Component]], taints: Taints
    ) -> None:
        self._workloads, self._roles, self._components, self._taints = snapshot.workloads, roles, components, taints
        self._removers: dict[str, list[Workload]] = {}

    def with_role(self, role: Role) -> list[Workload]:
        found = (self._workloads[ref] for ref, its in self._roles.items() if its is role and ref.kind != "Job")
        return [workload for workload in found if workload.is_daemon_set or role not in BASICS]

    def static(self, role: Role) -> list[Workload]:
        return [
            self._workloads[ref] for ref, its in self._roles.items() if its is role and self._workloads[ref].is_static
        ]

    def providing(self, *wanted: Provides) -> list[Workload]:
        known = self._components.items()
        return [self._workloads[ref] for ref, own in known if any(p in wanted for each in own for p in each.provides)]

    def serving(self, workloads: Iterable[Workload], name: str) -> list[Workload]:
        """Those of them that serve a CSI driver or an extended resource."""
        return [
            workload
            for workload in workloads
            if any(matches_any(each.serves, name) for each in self._components.get(workload.ref, ()))
            or _mentions(workload, name)
        ]

    def removers(self, taint: Taint) -> list[Workload]:
        """The workloads that must run before this taint leaves a new node, DaemonSets first."""
        if taint.key not in self._removers:
            self._removers[taint.key] = sorted(self._find_removers(taint), key=lambda each: not each.is_daemon_set)
        return self._removers[taint.key]

    def starts_nodes(self, workload: Workload, taints: Iterable[Taint]) -> bool:
        """It must run on a node that is not ready yet, or that node never will be."""
        basic = workload.is_daemon_set and self._roles.get(workload.ref) in (POD_NETWORK, SERVICE_ROUTING)
        return basic or any(workload.ref == remover.ref for taint in taints for remover in self.removers(taint))

    def _find_removers(self, taint: Taint) -> list[Workload]:
        known = self._components.items()
        listed = [self._workloads[ref] for ref, own in known if any(matches_any(c.removes, taint.key) for c in own)]
        if taint.key in (NOT_READY, NETWORK_UNAVAILABLE):
            # The network's DaemonSet may be yet to be made, by an operator that needs no network itself.
            return [*self.with_role(POD_NETWORK), *listed] or self._tolerating(taint, host_network=True)
        if self._taints.class_of(taint) is not TaintClass.STARTING:
            return []
        driver = taint.key.partition("/")[0]
        names = (taint.key, driver) if ".csi." in driver else (taint.key,)
        mentioning = [each for each in self._workloads.values() if any(_mentions(each, name) for name in names)]
        # Many tolerate the taint of a well-known agent. Any other is named only by the agent that it waits for.
        by_toleration = (
            [] if has_known_remover(taint) else [each for each in self._tolerating(taint) if each.is_daemon_set]
        )
        return listed or mentioning or by_toleration

    def _tolerating(self, taint: Taint, *, host_network: bool = False) -> list[Workload]:
        specs = ((each, each.template.spec) for each in self._workloads.values() if each.controller)
        if host_network:
            return [each for each, spec in specs if spec.host_network and each.ref.kind == "Deployment"]
        return [each for each, spec in specs if any(toleration.key == taint.key for toleration in spec.tolerations)]


def _mentions(workload: Workload, name: str) -> bool:
    spec = workload.template.spec
    paths = [volume.host_path.path for volume in spec.volumes if volume.host_path]
    return (
        name.lower()
        in " ".join(paths + [word for each in spec.containers for word in each.command + each.args]).lower()
    )
