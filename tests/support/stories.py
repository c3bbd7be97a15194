"""Builders for dumps of things gone wrong. Times are seconds after an arbitrary noon."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.support import objects as o

CONTROL_PLANE = "node-role.kubernetes.io/control-plane:NoSchedule"
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
DEFAULT_TIMERS = [o.toleration(f"{key}:NoExecute", 300) for key in (NOT_READY, UNREACHABLE)]
_serial = count()


def at(seconds):
    return f"{datetime(2026, 3, 1, 12, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def event(ref, reason, message, time=0, *, source=None, host=None):
    kind, *namespace, name = ref.split("/")
    return o.manifest(
        "v1",
        "Event",
        f"{namespace[0] if namespace else 'default'}/event-{next(_serial)}",
        involved_object={"kind": kind, "namespace": "".join(namespace), "name": name},
        reason=reason,
        message=message,
        type="Warning" if reason.startswith(("Fail", "Network", "Unhealthy")) else "Normal",
        last_timestamp=at(time),
        source={"component": source, "host": host},
    )


def evicted_events(ref, node, bound, deleted):
    """All that a taint eviction leaves of a pod."""
    name = ref.removeprefix("Pod/")
    return [
        event(ref, "Scheduled", f"Successfully assigned {name} to {node}", bound),
        event(ref, "TaintManagerEviction", f"Marking for deletion Pod {name}", deleted),
    ]


def node(name, *taints, ready="True", since=-9000, message="", added=None, version="v1.33.2", **fields):
    built = o.node(
        name, taints=[o.taint(t) | ({"timeAdded": at(added)} if added is not None else {}) for t in taints], **fields
    )
    built["status"]["nodeInfo"] = {"kubeletVersion": version}
    built["status"]["conditions"] = [
        {
            "type": "Ready",
            "status": ready,
            "message": message,
            "lastTransitionTime": at(since),
            "lastHeartbeatTime": at(1000),
        }
    ]
    return built


def dead_node(name, **fields):
    taints = (f"{UNREACHABLE}:NoSchedule", f"{UNREACHABLE}:NoExecute")
    return node(name, *taints, ready="Unknown", since=0, added=0, **fields)


def networkless_node(name, *taints):
    message = "container runtime network not ready: NetworkReady=false message:cni plugin not initialized"
    return node(name, f"{NOT_READY}:NoSchedule", *taints, ready="False", message=message)


def running(workload, *nodes, bound=-5000, **changes):
    """The workload with a pod on each node, and `changes` made to the first."""
    items = deepcopy(o.with_pods(workload, *nodes))
    pods = [item for item in items if item["kind"] == "Pod"]
    for pod in pods:
        if pod["spec"].get("nodeName"):
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": at(bound)}
            pod["status"]["conditions"].append(scheduled)
            pod["metadata"]["creationTimestamp"] = at(bound)
    if changes:
        _change(pods[0], **changes)
    return items


def pending(workload, **changes):
    return running(workload, None, **changes)


def daemon_pending_for(workload, node_name):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return pending(workload, spec={"affinity": {"nodeAffinity": required}})


def _change(
    pod, *, deleted=None, grace=30, disruption=None, waiting=None, crash=None, failed=None, spec=None, notes=None
):
    status = pod["status"]
    pod["spec"] |= spec or {}
    pod["metadata"]["annotations"] = notes
    if deleted is not None:
        pod["metadata"] |= {"deletionTimestamp": at(deleted + grace), "deletionGracePeriodSeconds": grace}
    if disruption:
        status["conditions"].append({"type": "DisruptionTarget", "status": "True", "reason": disruption})
    if waiting or crash is not None or failed:
        status["conditions"][0]["status"] = "False"
    if waiting:
        state = {"waiting": {"reason": waiting[0], "message": waiting[1]}}
        status |= {"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]}
    if crash is not None:
        states = {
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1, "message": crash}},
        }
        status["containerStatuses"] = [{"name": "main", **states}]
    if failed:
        status |= {"phase": "Failed", "reason": failed[0], "message": failed[1]}


def node_pool(name, *, labels=None, taints=(), startup_taints=()):
    spec = {"taints": [*map(o.taint, taints)], "startupTaints": [*map(o.taint, startup_taints)]}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return o.manifest("karpenter.sh/v1", "NodePool", name, namespaced=False, spec={"template": template})


def karpenter(**fields):
    term = {"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return o.deployment("scaling/launcher", image="karpenter/controller", affinity={"nodeAffinity": required}, **fields)


class Story:
    """A dump, the subject asked about, and the right answer: its first codes, words and whom to give a toleration."""

    def __init__(self, name, subject, codes, mentions, *objects, tolerate=None):
        self.name, self.subject, self.codes, self.mentions = name, subject, codes.split(), mentions
        self.objects, self.tolerate = objects, tolerate
