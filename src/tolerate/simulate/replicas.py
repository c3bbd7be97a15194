"""The pods of one run as they go and come: which are ready, and what that leaves of each budget and quota."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from tolerate.kube.base import Ref
from tolerate.kube.controllers import Deployment
from tolerate.kube.pods import Pod
from tolerate.kube.workloads import Workload
from tolerate.scheduler.budgets import Covered
from tolerate.scheduler.rollouts import revision_of
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.setup import NewPod, Setup


class Ending(Enum):
    """When a pod that is deleted is gone."""

    AT_ONCE = auto()
    AFTER_GRACE = auto()
    NEVER = auto()


@dataclass(eq=False, slots=True)
class Replica:
    """One of the snapshot's pods, and then each pod that takes its place."""

    impact: WorkloadImpact
    original: Pod
    # Its present pod, and that pod's node. None while there is no pod, and no node while it is Pending.
    pod: Pod | None
    position: int | None
    ready: bool
    # What its controller makes next.
    new: NewPod | None = None
    is_displaced: bool = False
    by_taint: bool = False
    # The scheduler has bound it to a node where it cannot start.
    stuck: bool = False

    @property
    def workload(self) -> Workload:
        return self.impact.workload

    @property
    def next_pod(self) -> Pod:
        assert self.new
        return self.new.pod

    @property
    def is_stranded(self) -> bool:
        return self.is_displaced and (self.position is None or self.stuck)


class Replicas:
    """Only those that the run touches are made, so that a small change costs little on a large cluster."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._scheduler = setup, setup.scheduler
        self.impacts: dict[Ref, WorkloadImpact] = {}
        self.touched: dict[int, Replica] = {}
        self.quotas = setup.gates.quotas.afresh()
        self._arrivals: dict[int, list[Replica]] = defaultdict(list)
        self._starting: list[Replica] = []
        self._stopping: list[tuple[Pod, int]] = []
        # How many more ready pods each workload and each budget has than at the start.
        self._more: Counter[Workload | Covered] = Counter()
        # How many of each workload's Pending pods are ready.
        self._started: Counter[Workload] = Counter()

    def of(self, pod: Pod) -> Replica:
        if id(pod) not in self.touched:
            position = self._setup.index.position.get(pod.spec.node_name)
            impact = self.impact(self._setup.snapshot.workload_of(pod))
            self.touched[id(pod)] = Replica(impact, pod, pod, position, pod.ready)
        return self.touched[id(pod)]

    def impact(self, workload: Workload) -> WorkloadImpact:
        if workload.ref not in self.impacts:
            self.impacts[workload.ref] = self._setup.impact(workload)
        return self.impacts[workload.ref]

    def on(self, position: int) -> list[Replica]:
        originals = self._setup.snapshot.pods_on.get(self._setup.index.nodes[position].name, ())
        found = (*(self.of(pod) for pod in originals if pod.active), *self._arrivals.get(position, ()))
        return [replica for replica in dict.fromkeys(found) if replica.position == position]

    def healthy(self, covered: Covered) -> int:
        return covered.healthy + self._more[covered]

    def budgets_of(self, replica: Replica) -> list[Covered]:
        """Those that select its present pod."""
        return replica.new.budgets if replica.new else self._setup.budgets_of(replica.original)

    def remove(self, replica: Replica, ending: Ending = Ending.AT_ONCE) -> None:
        """While a pod is Terminating it keeps its room, its claims and its anti-affinity."""
        pod, position = replica.pod, replica.position
        self.set_ready(replica, False)
        if pod and position is not None:
            self._scheduler.unbind(pod, position)
            if ending is not Ending.AT_ONCE:
                metadata = replace(pod.metadata, deletion_timestamp=self._setup.snapshot.now)
                terminating = Pod(metadata, pod.spec, pod.status)
                self._scheduler.bind(terminating, position)
                self._stopping += [(terminating, position)] if ending is Ending.AFTER_GRACE else []
        if pod:
            self.quotas.release(pod, stays=ending is Ending.NEVER)
        replica.pod, replica.position, replica.stuck = None, None, False

    def stop(self) -> bool:
        """The grace periods run out. False if no pod was in one."""
        stopping, self._stopping = self._stopping, []
        for pod, position in stopping:
            self._scheduler.unbind(pod, position)
        return bool(stopping)

    def bind(self, replica: Replica, position: int) -> None:
        assert replica.pod
        self._scheduler.bind(replica.pod, position)
        replica.position = position
        self._arrivals[position].append(replica)
        self._starting.append(replica)

    def start(self) -> bool:
        """Time passes, and the pods that have a node become ready. False if none does."""
        starting, self._starting = self._starting, []
        started = [each for each in starting if each.position is not None and not each.stuck and self.can_start(each)]
        for replica in started:
            self.set_ready(replica, True)
        return bool(started)

    def can_start(self, replica: Replica) -> bool:
        """A replacement has the fault of the pod that it replaces, and a Pending pod that of its revision."""
        pod = replica.original
        if not pod.spec.node_name:
            return revision_of(pod) not in self._setup.failing_revisions(replica.workload)
        return not self._setup.is_failing(pod)

    def ready(self, workload: Workload) -> int:
        return self._setup.ready(workload) + self._more[workload]

    def set_ready(self, replica: Replica, ready: bool) -> None:
        if replica.ready != ready:
            replica.ready, step = ready, 1 if ready else -1
            self._started[replica.workload] += 0 if replica.original.spec.node_name else step
            self.add_ready(replica.impact, self.budgets_of(replica), step)

    def add_ready(self, impact: WorkloadImpact, budgets: list[Covered], step: int) -> None:
        workload, before = impact.workload, self._setup.ready(impact.workload)
        now = self.ready(workload) + step
        if isinstance(workload.controller, Deployment):
            # Its rollout takes an old pod away for each surge pod that becomes ready.
            now = min(now, max(before, workload.controller.spec.replicas))
        for covered in budgets:
            self._more[covered] += now - self.ready(workload)
        self._more[workload] = now - before
        if impact.fewest_ready is not None:
            impact.fewest_ready = min(impact.fewest_ready, max(now, self._started[workload]))
