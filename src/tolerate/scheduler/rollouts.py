"""How each controller replaces pods, and how far it has got."""

import math
from typing import NamedTuple

from tolerate.kube.controllers import (
    REVISION_LABEL,
    TEMPLATE_HASH,
    Controller,
    CountOrPercent,
    DaemonSet,
    Deployment,
    ReplicaSet,
    RollingUpdate,
    StatefulSet,
)
from tolerate.kube.pods import Pod
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import ordinal

_GENERATION = "pod-template-generation"


def has_revisions(controller: Controller) -> bool:
    """Whether it tells the pods of its present template from those of earlier ones."""
    return isinstance(controller, Deployment | DaemonSet | StatefulSet)


def rolls_on_change(controller: Controller) -> bool:
    held = controller.spec.paused or controller.spec.update_strategy.type == "OnDelete"
    return has_revisions(controller) and not held


def revision_of(pod: Pod) -> str:
    return pod.labels.get(REVISION_LABEL) or pod.labels.get(TEMPLATE_HASH, "")


def is_mid_rollout(workload: Workload) -> bool:
    """Some of its pods are, or may be, of an earlier template."""
    assert workload.controller
    state = progress(workload.controller)
    return not state.observed or state.outdated > 0 or len(set(map(revision_of, workload.pods))) > 1


def settled_revision(workload: Workload) -> str:
    """The revision of its pods, if its controller says that they are all up to date."""
    assert workload.controller
    status = workload.controller.status
    counted = status.updated_replicas or status.updated_number_scheduled
    return revision_of(workload.pods[0]) if workload.pods and counted and not is_mid_rollout(workload) else ""


def failing_revision(workload: Workload) -> Pod | None:
    """A pod of a StatefulSet's or DaemonSet's present template, if those that have nodes are all unready."""
    controller, pods = workload.controller, [pod for pod in workload.pods if pod.spec.node_name]
    if isinstance(controller, StatefulSet):
        newest = [pod for pod in pods if revision_of(pod) == controller.status.update_revision != ""]
    elif isinstance(controller, DaemonSet) and controller.status.updated_number_scheduled:
        last = max(pods, key=lambda pod: (len(number := pod.labels.get(_GENERATION, "")), number), default=None)
        newest = [pod for pod in pods if last and revision_of(pod) == revision_of(last)]
    else:
        return None
    return newest[0] if 0 < len(newest) < len(pods) and not any(pod.ready for pod in newest) else None


def restarted_by_a_change(workload: Workload) -> list[Pod]:
    """The pods that a change to the template replaces."""
    controller = workload.controller
    if controller is None or not rolls_on_change(controller):
        return []
    return [pod for pod in workload.pods if ordinal(pod) >= controller.partition]


def missing_replicas(workload: Workload) -> int:
    """How many pods its controller has yet to make, or was refused."""
    controller = workload.controller
    scales = isinstance(controller, Deployment | StatefulSet | ReplicaSet)
    return max(controller.spec.replicas - len(workload.pods), 0) if controller and scales else 0


def most_unavailable(controller: Controller, pods: int) -> int:
    """How many of its pods a rollout may take down before a new one is ready. Mirrors `ResolveFenceposts`."""
    if controller.spec.strategy.type == "Recreate":
        return pods
    stated = _rolling_update(controller).max_unavailable
    if isinstance(controller, Deployment):
        return math.floor(scaled("25%" if stated is None else stated, pods)) or int(not most_surge(controller, pods))
    return math.ceil(scaled(1 if stated is None else stated, pods))


def most_surge(controller: Controller, pods: int) -> int:
    """How many new pods a rollout may start beside the old ones."""
    stated = _rolling_update(controller).max_surge
    if stated is None:
        stated = "25%" if isinstance(controller, Deployment) and controller.spec.strategy.type != "Recreate" else 0
    return min(math.ceil(scaled(stated, pods)), pods)


def _rolling_update(controller: Controller) -> RollingUpdate:
    strategy = controller.spec.strategy if isinstance(controller, Deployment) else controller.spec.update_strategy
    return strategy.rolling_update or RollingUpdate()


def scaled(stated: CountOrPercent, total: int) -> float:
    text = str(stated)
    return int(text[:-1]) * total / 100 if text.endswith("%") else int(text)


class Progress(NamedTuple):
    observed: bool
    wanted: int
    # Pods of an earlier template that are still there.
    outdated: int
    available: int

    @property
    def done(self) -> bool:
        """Mirrors `kubectl rollout status`."""
        return self.observed and not self.outdated and self.available >= self.wanted

    @property
    def renewed(self) -> int:
        """At least this many pods are both new and available."""
        return max(self.available - self.outdated, 0) if self.observed else 0


def progress(controller: Controller) -> Progress:
    status = controller.status
    observed = status.observed_generation >= controller.metadata.generation
    if isinstance(controller, DaemonSet):
        outdated = status.current_number_scheduled - status.updated_number_scheduled
        return Progress(observed, status.desired_number_scheduled, outdated, status.number_available)
    outdated = max(status.replicas - status.updated_replicas - controller.partition, 0)
    available = status.available_replicas if isinstance(controller, Deployment) else status.ready_replicas
    return Progress(observed, controller.spec.replicas, outdated, available)
