"""Where an operator's custom resource sets the pod spec of a workload that it makes."""

from tolerate.kube.base import Ref
from tolerate.results.commands import Operand, command
from tolerate.results.record import PodField

_POD_SPEC = "spec.template.spec"
# For each kind of custom resource: the end of a workload's name, and what holds its fields. The first fit counts.
_HOLDERS: dict[str, dict[str, str]] = {
    "Alertmanager": {"": "spec"},
    "ClusterPolicy": {"": "spec.daemonsets"},
    "DatadogAgent": {
        "cluster-agent": "spec.override.clusterAgent",
        "cluster-checks-runner": "spec.override.clusterChecksRunner",
        "": "spec.override.nodeAgent",
    },
    "Installation": {
        "calico-node": f"spec.calicoNodeDaemonSet.{_POD_SPEC}",
        "calico-typha": f"spec.typhaDeployment.{_POD_SPEC}",
        "calico-kube-controllers": f"spec.calicoKubeControllersDeployment.{_POD_SPEC}",
        "csi-node-driver": f"spec.csiNodeDriverDaemonSet.{_POD_SPEC}",
    },
    "MySQLCluster": {"": "spec.podTemplate.spec"},
    "NVIDIADriver": {"": "spec"},
    "Prometheus": {"": "spec"},
    "ThanosRuler": {"": "spec"},
}


def where_to_set(resource: str, workload: Ref, field: PodField) -> str:
    """`resource` is the owner, as `Kind/name`."""
    kind = resource.partition("/")[0]
    for ending, holder in _HOLDERS.get(kind, {}).items():
        if workload.name.endswith(ending):
            return f"set {holder}.{field} in {resource}"
    explain = command("kubectl", "explain", Operand(kind), "--recursive")
    return f"set the {field} in {resource} ({explain} shows where)"
