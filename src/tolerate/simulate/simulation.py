"""The cluster after a change: a state again, with what was evicted and placed."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from tolerate.cluster.pod_history import PodHistories
from tolerate.cluster.roles import Roles
from tolerate.cluster.state import Barriers, ClusterState, within
from tolerate.kube.base import Condition, Ref
from tolerate.kube.pods import Pod, PodSpec, PodStatus
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Component
from tolerate.platforms.locks import is_required
from tolerate.platforms.pools import Pool
from tolerate.scheduler.admission import daemon_spec, new_pod
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union
from tolerate.simulate.change import NodeChange
from tolerate.simulate.forecast import Forecast
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.kept_off import KeptOff
from tolerate.simulate.own_pools import with_own_pools, with_unlike_nodes
from tolerate.simulate.placement import Placement
from tolerate.simulate.setup import Setup

_RUNNING = PodStatus("Running", conditions=(Condition("Ready", "True"),))
_PENDING = PodStatus("Pending")


class Simulation(ClusterState):
    """Nothing is played out until it is asked for. `impacts` and `placement` speak of the pods of `before`.

    The empty change leaves every pod where it is. Its impacts are what the taints on the nodes now will do.
    """

    def __init__(self, before: ClusterState, change: NodeChange) -> None:
        super().__init__(before.snapshot, before.namespace, before.inspect)
        self.before, self.change = before, change
        # What is unseen is so of the input, whichever change showed it.
        self._unseen, self._lacking = before._unseen, before._lacking

    @cached_property
    def snapshot(self) -> Snapshot:
        if self.change.is_empty:
            return self._snapshot
        pods = {ref: self._pods_after(impact) for ref, impact in self.impacts.items() if impact.loses_pods}
        return self._snapshot.with_pods(self.index.nodes, pods)

    @cached_property
    def index(self) -> NodeIndex:
        return self.before.index if self.change.is_empty else NodeIndex(self.change.applied_to(self._snapshot.nodes))

    @cached_property
    def roles(self) -> Roles:
        return self.before.roles

    @cached_property
    def components(self) -> Mapping[Ref, list[Component]]:
        return self.before.components

    @cached_property
    def histories(self) -> PodHistories:
        return self.before.histories

    @cached_property
    def pools(self) -> list[Pool]:
        return list({pool.ref: pool for pool in (*self.before.pools, *self.change.pools)}.values())

    @cached_property
    def impacts(self) -> Mapping[Ref, WorkloadImpact]:
        impacts = self.forecast.impacts
        if self.has_nodes and not self.change.losses:
            kept_off = KeptOff(self.before, self.placement)
            for impact in impacts.values():
                kept_off.judge(impact)
        return impacts

    @cached_property
    def reported(self) -> list[WorkloadImpact]:
        """The impacts in the state's namespace, by stage."""
        workloads = (each for ref, each in self._snapshot.workloads.items() if self.is_reported(ref))
        return [self.impacts[workload.ref] for workload in self.by_stage(workloads)]

    @property
    def harm_elsewhere(self) -> str:
        """A sentence, if workloads break outside the namespace that the report is narrowed to."""
        outside = (each for ref, each in self.impacts.items() if not self.is_reported(ref))
        broken = [each.workload for each in outside if each.is_harmed or each.is_at_risk]
        refs = [each.ref for each in self.by_stage(broken)]
        return f"Outside {self.namespace}, {self.change.title} breaks {some(refs, 2)}; leave out -n." if refs else ""

    @cached_property
    def placement(self) -> Placement:
        """Once the change is done."""
        impacts = [each for each in self.forecast.outlook.run.impacts.values() if each.loses_pods]
        # After taints alone there is no further run, so the runs' own counts can be carried on with.
        placement = self.forecast.setup.placement
        if self.change.moves_nodes or self.change.added:
            placement = Placement(self.before, self.change, self.index, self.taints)
        placement.scheduler.remove(pod for impact in impacts for pod in impact.displaced)
        for _, pod, node in (each for impact in impacts for each in impact.replacements):
            if node in self.index.position:
                placement.scheduler.bind(pod, self.index.position[node])
        return placement

    @property
    def has_nodes(self) -> bool:
        return bool(self._snapshot.nodes or self.change.added)

    def is_system(self, workload: Workload) -> bool:
        return workload.ref in self.roles or is_required(workload, self.change.taints)

    def is_down(self, workload: Workload) -> bool:
        if self.change.is_empty or not self.impacts[workload.ref].loses_pods:
            return super().is_down(workload)
        return not any(pod.ready for pod in self.snapshot.workloads[workload.ref].pods)

    def awaits_node(self, workload: Workload) -> bool:
        """It is down until a node is added."""
        if self.change.is_empty:
            return self.is_down(workload) and any(not pod.spec.node_name for pod in workload.pods)
        return self.placement.awaits_launch(self.impacts[workload.ref])

    def eviction_loops(self, workload: Workload) -> Barriers:
        """The taints that let its next pod land and then evict it, each with those nodes."""
        spec = self._next_spec(workload)
        evicting = self.taints.evicting(spec.tolerations, self.change.reach)
        return {} if workload.is_bare else within(evicting, self.index.open_to(spec))

    def lasting_nodes(self, workload: Workload) -> NodeSet:
        """Where its next pod could stay for ever, once any node that is unfit has recovered."""
        spec = self._next_spec(workload)
        barring = self.index.untolerated(spec.tolerations) | self.taints.evicting(spec.tolerations)
        return self.index.selected(spec) & ~union(n for t, n in barring.items() if not self.taints.is_transient(t))

    def _next_spec(self, workload: Workload) -> PodSpec:
        return daemon_spec(workload) if workload.is_daemon_set else new_pod(self._snapshot, workload).spec

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(Setup(self.before, self.change, self.index, self.taints))

    def _pods_after(self, impact: WorkloadImpact) -> list[Pod]:
        """A replacement keeps the name of the pod that it replaces."""
        going = set(map(id, (*impact.retired, *impact.displaced, *(each.old for each in impact.replacements))))
        pods = [pod for pod in impact.workload.all_pods if id(pod) not in going]
        for old, new, node in impact.replacements:
            pods.append(Pod(old.metadata, replace(new.spec, node_name=node), _RUNNING if node else _PENDING))
        return pods


def simulate(before: ClusterState, change: NodeChange | None = None) -> Simulation:
    """The cluster's own NodePools come into it only where a pod needs them."""
    after = Simulation(before, with_unlike_nodes(change or NodeChange({}), before))
    if after.change.is_empty or not before.pools or not after.forecast.lacks_room:
        return after
    helped = Simulation(before, with_own_pools(after.change, before.snapshot))
    needed = helped.forecast.pools_needed
    added = tuple(node for node in helped.change.added if not node.pool.standby or node.pool.ref in needed)
    if len(added) == len(helped.change.added):
        return helped
    return (
        after
        if len(added) == len(after.change.added)
        else Simulation(before, dataclasses.replace(helped.change, added=added))
    )
