"""How each controller replaces pods when its template changes, and how far it has got."""

import math
from typing import NamedTuple

from tolerate.model.controllers import (
    Controller,
    CountOrPercent,
    DaemonSet,
    Deployment,
    RollingUpdate,
    StatefulSet,
)
from tolerate.model.pods import Pod
from tolerate.model.workloads import Workload
from tolerate.rules.admission import ordinal


def rolls_on_change(controller: Controller) -> bool:
    held = controller.spec.paused or controller.spec.update_strategy.type == "OnDelete"
    return isinstance(controller, Deployment | DaemonSet | StatefulSet) and not held


def restarted_by_a_change(workload: Workload) -> list[Pod]:
    """The pods that a change to the template replaces."""
    controller = workload.controller
    if controller is None or not rolls_on_change(controller):
        return []
    return [pod for pod in workload.pods if ordinal(pod) >= controller.partition]


def most_unavailable(controller: Controller, pods: int) -> int:
    """How many of its pods a rollout may take down before a new one is ready. Mirrors `ResolveFenceposts`."""
    if controller.spec.strategy.type == "Recreate":
        return pods
    strategy = controller.spec.strategy if isinstance(controller, Deployment) else controller.spec.update_strategy
    rolling = strategy.rolling_update or RollingUpdate()
    default: CountOrPercent = "25%" if isinstance(controller, Deployment) else 1
    surge, unavailable = (
        scaled(default if n is None else n, pods) for n in (rolling.max_surge, rolling.max_unavailable)
    )
    if isinstance(controller, Deployment):
        return math.floor(unavailable) or int(not surge)
    return math.ceil(unavailable)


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
