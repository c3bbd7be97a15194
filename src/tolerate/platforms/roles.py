"""What a system workload does for the cluster, and what users lose without it."""

from typing import NamedTuple


class Role(NamedTuple):
    name: str
    # Completes a sentence. `{where}` is the nodes that have lost it.
    loss: str
    # Repairs and reports go in this order, since each stage needs the ones before it.
    stage: int = 5


CONTROL_PLANE = Role("control-plane", "the control plane loses a member, and the API stops if that was its last", -1)
POD_NETWORK = Role("pod-network", "new pods on {where} get no IP address", 0)
SERVICE_ROUTING = Role("service-routing", "Service routing goes stale on {where}", 1)
NODE_DNS_CACHE = Role("node-dns-cache", "DNS lookups can fail on {where}", 2)
CLUSTER_DNS = Role("cluster-dns", "names stop resolving across the cluster", 3)
WEBHOOK_BACKEND = Role("webhook-backend", "its webhooks stop answering", 4)
API_TUNNEL = Role("api-tunnel", "the API server cannot reach pods, so exec, logs and webhooks fail", 4)
CSI_NODE = Role("csi-node", "its volumes cannot be mounted or unmounted on {where}")
CSI_CONTROLLER = Role("csi-controller", "its volumes cannot be created, attached or resized")
DEVICE_PLUGIN = Role("device-plugin", "new pods on {where} cannot get its devices")
AGGREGATED_API = Role("aggregated-api", "the API that it serves fails, and namespace deletion stalls")
AUTOSCALER = Role("autoscaler", "no new nodes are launched, not even one for itself")
CLOUD_CONTROLLER = Role("cloud-controller", "new nodes are never initialised, and load balancers go stale")
JOB_SCHEDULER = Role("job-scheduler", "batch jobs cannot be submitted, started or accounted for")
CRITICAL = Role("critical", "whatever depends on this critical component fails")
SIBLING = Role("sibling", "part of a system component's release stops, often with a delayed effect")
NODE_AGENT = Role("node-agent", "its logs, metrics or other work stop on {where}")

ROLES = {role.name: role for role in globals().values() if isinstance(role, Role)}
# No node works without these, or without another DaemonSet of the same role.
BASICS = (POD_NETWORK, SERVICE_ROUTING, NODE_DNS_CACHE)
# Every request between pods depends on these.
NETWORKING = (*BASICS, CLUSTER_DNS)
# These say that a workload matters and not why, so any other role comes first.
GENERIC = (CRITICAL, SIBLING)
