"""By default a StatefulSet makes no pod until every pod before it is ready."""

from tolerate.analysis.impact.fate import Fate
from tolerate.model.base import condition
from tolerate.model.controllers import StatefulSet
from tolerate.model.pods import Pod
from tolerate.rules.admission import ordinal


def is_ordered(fate: Fate) -> bool:
    controller = fate.workload.controller
    return isinstance(controller, StatefulSet) and controller.spec.pod_management_policy != "Parallel"


def queue_of(fate: Fate, *, pools_come: bool) -> list[Pod]:
    """Its pods that will not be ready just after the change, with the first to be made last."""
    evicted = [pod for pod, _ in fate.evictions]
    failing = [pod for pod in fate.surviving if condition(pod.status.conditions, "Ready").status == "False"]
    # A new pool may be what a Pending pod waits for.
    pending = [pod for pod in fate.workload.pods if not (pod.spec.node_name or pools_come)]
    return sorted(evicted + failing + pending, key=ordinal, reverse=True)
