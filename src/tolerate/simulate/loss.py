"""Nodes that become unreachable: what the node lifecycle controller does, and which pods are replaced."""

from collections import defaultdict
from functools import cached_property

from tolerate.cluster.services import DELETE
from tolerate.kube.nodes import REGION, ZONE
from tolerate.kube.taints import NO_EXECUTE, UNREACHABLE, Taint
from tolerate.platforms.roles import CONTROL_PLANE
from tolerate.scheduler.admission import with_default_timers
from tolerate.scheduler.matching import evicted_after, selects
from tolerate.scheduler.nodeindex import NodeSet, positions, union
from tolerate.simulate.admission import FREE_ITS_PODS, REPAIR_WEBHOOK
from tolerate.simulate.change import LOST, Loss
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.impact import NeverReplaced
from tolerate.simulate.replicas import Replica
from tolerate.simulate.setup import Setup

_EVICTING = (Taint(UNREACHABLE, "", NO_EXECUTE),)
# kube-controller-manager's defaults.
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50
_HALTED = NeverReplaced(
    "with so many of a zone's nodes down, the node controller evicts no pod, so none is replaced", FREE_ITS_PODS
)
_NEVER_EVICTED = NeverReplaced(
    "it tolerates an unreachable node for ever, so its pod there is never evicted or replaced",
    "Give its toleration for unreachable nodes a time limit, or name only the taints that it needs.",
)


class Losses:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._index = setup, setup.index

    def lose(self, controllers: Controllers, loss: Loss) -> None:
        index, replicas = self._index, controllers.replicas
        lost = index.named(loss.nodes)
        pools = (node for node in index.members(index.elastic) if any(selects(s, node.labels) for s in loss.selectors))
        index.absent |= index.named(node.name for node in pools)
        index.mark(LOST, lost)
        controllers.binder.dead |= lost
        controllers.launcher.lose(loss.nodes)
        halted = self._halted(controllers.binder.dead)
        struck = [replica for position in positions(lost) for replica in replicas.on(position)]
        for replica in struck:
            replicas.set_ready(replica, False)
        by_delay: dict[int, list[Replica]] = defaultdict(list)
        for replica in struck:
            workload, position = replica.workload, replica.position
            assert position is not None
            after = evicted_after(with_default_timers(replica.original.spec.tolerations), _EVICTING)
            if workload.is_daemon_set or (workload.is_static and replica.impact.role is not CONTROL_PLANE):
                replica.impact.retired.append(replica.original)
            elif not workload.is_bare and (why := self._never_deleted(replica, after, halted >> position & 1)):
                replica.impact.never_replaced = why
                controllers.strand(replica, after or 0)
                # It is never deleted, so it still counts for spread and affinity.
                self._setup.scheduler.bind(replica.original, position)
            else:
                by_delay[after or 0].append(replica)
        for after, due in sorted(by_delay.items()):
            controllers.evict_together(due, after)

    def _never_deleted(self, replica: Replica, after: int | None, is_halted: int) -> NeverReplaced | None:
        if hook := self._setup.before.services.surely_refusing(replica.original, *DELETE):
            reason = f"the webhook {hook.webhook.name} is down, so its pod there is never deleted or replaced"
            return NeverReplaced(reason, REPAIR_WEBHOOK)
        return _NEVER_EVICTED if after is None else _HALTED if is_halted else None

    def _halted(self, down: NodeSet) -> NodeSet:
        """The zones in which no node gets the NoExecute taint. Mirrors `ComputeZoneState` and `handleDisruption`."""
        if not any(zone & ~down for zone in self._zones):
            return down
        return union(
            zone
            for zone in self._zones
            if zone & ~down
            and zone.bit_count() <= _LARGE_ZONE
            and (unready := (zone & down).bit_count()) > 2
            and unready >= _UNHEALTHY_SHARE * zone.bit_count()
        )

    @cached_property
    def _zones(self) -> list[NodeSet]:
        found: dict[object, NodeSet] = defaultdict(int)
        for node in self._setup.snapshot.nodes:
            if "node.kubernetes.io/exclude-disruption" not in node.labels:
                found[node.labels.get(REGION), node.labels.get(ZONE)] |= self._index.named([node.name])
        return list(found.values())
