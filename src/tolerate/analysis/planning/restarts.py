"""Whether a workload's pods can safely be replaced from a new template."""

from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.analysis.impact.replacements import batches, spell_reasons
from tolerate.analysis.roles import CLUSTER_DNS, WEBHOOK_BACKEND, Role
from tolerate.analysis.services import Services
from tolerate.model.controllers import Deployment
from tolerate.model.labels import TEMPLATE_HASH
from tolerate.model.pods import Pod, Template
from tolerate.model.snapshot import Snapshot
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec, new_pod
from tolerate.rules.nodeindex import NodeIndex
from tolerate.rules.rollouts import most_unavailable, restarted_by_a_change
from tolerate.rules.scheduler import Scheduler


class Hazard(NamedTuple):
    # Completes "a rollout would ...".
    text: str
    # False where the rollout would only fail to finish.
    loses_pods: bool = True


class Restarts:
    """Judges rollouts on the cluster as it is now, since that is where they would run."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._services = Services(snapshot)

    @cached_property
    def _scheduler(self) -> Scheduler:
        snapshot = self._snapshot
        return Scheduler(snapshot, NodeIndex(snapshot.nodes), (pod for pod in snapshot.pods if pod.active))

    def hazard(self, workload: Workload, role: Role | None, template: Template) -> Hazard | None:
        assert workload.controller
        pods = restarted_by_a_change(workload)
        if not pods or not self._snapshot.nodes:
            return None
        if hooks := self._services.refusing(new_pod(self._snapshot, workload, template)):
            # Pending pods count too: once patched they can run, and nothing could replace them.
            text = f"lose pods, since the webhook {hooks[0].webhook.name} is down and refuses new ones"
            return Hazard(text, any(pod.spec.node_name for pod in pods))
        total = len(workload.pods)
        serving = role in (WEBHOOK_BACKEND, CLUSTER_DNS) and not workload.is_daemon_set
        if serving and any(pod.ready for pod in pods) and most_unavailable(workload.controller, total) >= total:
            return Hazard("stop all of its pods at once, and others depend on it")
        with self._scheduler.trial():
            judge = self._on_own_nodes if workload.is_daemon_set else self._anywhere
            return judge(workload, pods, template)

    def _on_own_nodes(self, workload: Workload, pods: list[Pod], template: Template) -> Hazard | None:
        assert workload.controller
        scheduler, index = self._scheduler, self._scheduler.index
        open_nodes = index.open_to(daemon_spec(workload, template))
        groups = batches(self._snapshot, workload, pods, template)

        def homeless() -> list[str]:
            with scheduler.trial():
                return sorted(
                    old.spec.node_name
                    for pod, replaced in groups
                    for old in replaced
                    if (home := index.named([old.spec.node_name])) and not scheduler.place(pod, 1, home & open_nodes)
                )

        crowded = [] if most_unavailable(workload.controller, len(pods)) else homeless()
        scheduler.remove(pods)
        if not (lost := homeless()):
            stall = f"never finish, since it must start a new pod first and that has no place on {some(crowded)}"
            return Hazard(stall, False) if crowded else None
        first = index.named(lost[:1])
        taints = [
            t for t, nodes in index.untolerated(daemon_spec(workload, template).tolerations).items() if nodes & first
        ]
        cause = f"the taint {taints[0]} keeps a new one off" if taints else "a new one would not fit"
        return Hazard(f"lose its pod on {some(lost)}, where {cause}")

    def _anywhere(self, workload: Workload, pods: list[Pod], template: Template) -> Hazard | None:
        assert workload.controller
        scheduler = self._scheduler
        groups = batches(self._snapshot, workload, pods, template)
        scheduler.remove(pods)
        placed, reasons = 0, []
        for pod, replaced in groups:
            bound = sum(1 for old in replaced if old.spec.node_name)
            if bound and (doubts := scheduler.unmodelled(pod)):
                return Hazard(f"risk its pods: their placement is not modelled, since {doubts[0]}")
            fitting = len(scheduler.place(pod, len(replaced)))
            placed += fitting
            if fitting < len(replaced):
                reasons = spell_reasons(scheduler.why_not(pod), 2)
            if fitting < bound:
                return Hazard(f"lose {count(bound - fitting, 'pod')} with no place ({'; '.join(reasons)})")
        if 0 < placed < len(pods):
            return Hazard(f"never finish, since not every replica has a place ({'; '.join(reasons)})", False)
        surges = isinstance(workload.controller, Deployment) and not most_unavailable(workload.controller, len(pods))
        # The surge pod belongs to a new ReplicaSet, and so has another hash than the pods beside it.
        first = groups[0].pod
        extra = replace(first, metadata=replace(first.metadata, labels=first.labels | {TEMPLATE_HASH: ""}))
        if placed and surges and not scheduler.fits(extra):
            return Hazard("never finish, since it must start a new pod first and that has no place", False)
        return None
