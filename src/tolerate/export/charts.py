"""Where each known Helm chart, or operator's custom resource, takes a workload's tolerations and affinity."""

from typing import NamedTuple

from tolerate.kube.base import Ref
from tolerate.results.commands import Operand, command
from tolerate.results.record import PodField


class Part(NamedTuple):
    """One workload of a chart."""

    kind: str
    # The values that hold its `tolerations` and `affinity`, dotted; empty for the top level.
    path: str = ""
    # Its component label, or the end of its name. With none, it is any workload of that kind.
    marks: tuple[str, ...] = ()
    # A value beside `tolerations` that must be false for the list to be used.
    switch: str = ""
    has_affinity: bool = True


class Chart(NamedTuple):
    parts: tuple[Part, ...]
    # Their values go under their own names.
    subcharts: tuple[str, ...] = ()
    # Its `app.kubernetes.io/name` or workload name, where that is not the chart's.
    aliases: tuple[str, ...] = ()
    # Its `app.kubernetes.io/instance` is the release's name with the component after it.
    instance_has_component: bool = False


_DEPLOYMENT, _DAEMON_SET = Chart((Part("Deployment"),)), Chart((Part("DaemonSet"),))
_EITHER = Chart((Part("DaemonSet"), Part("Deployment")))
_FEATURE_DISCOVERY = Chart(
    (
        Part("DaemonSet", "worker", ("worker",)),
        Part("Deployment", "master", ("master",)),
        Part("Deployment", "gc", ("gc",)),
    )
)

CHARTS: dict[str, Chart] = {
    "aws-ebs-csi-driver": Chart(
        (
            Part("Deployment", "controller", ("controller",)),
            Part("DaemonSet", "node", ("node", "node-windows"), switch="tolerateAllTaints"),
        )
    ),
    "aws-efa-k8s-device-plugin": _DAEMON_SET,
    "aws-efs-csi-driver": Chart((Part("Deployment", "controller"), Part("DaemonSet", "node"))),
    "aws-for-fluent-bit": _DAEMON_SET,
    "aws-load-balancer-controller": _DEPLOYMENT,
    "aws-vpc-cni": _DAEMON_SET._replace(aliases=("aws-node",)),
    "cert-manager": Chart(
        (
            Part("Deployment", "webhook", ("webhook",)),
            Part("Deployment", "cainjector", ("cainjector",)),
            Part("Deployment"),
            Part("Job", "startupapicheck", ("startupapicheck",)),
        ),
        aliases=("cert-manager-webhook", "cert-manager-cainjector"),
    ),
    "cilium": Chart(
        (
            Part("DaemonSet", "envoy", ("envoy",)),
            Part("DaemonSet", "", ("cilium",)),
            Part("Deployment", "operator", ("operator",)),
        ),
        aliases=("cilium-agent", "cilium-envoy", "cilium-operator"),
    ),
    "coredns": Chart((Part("Deployment", "autoscaler", ("autoscaler",)), Part("Deployment"))),
    "datadog": Chart(
        (
            Part("DaemonSet", "agents"),
            Part("Deployment", "clusterAgent", ("cluster-agent",)),
            Part("Deployment", "clusterChecksRunner", ("clusterchecks", "clusterchecks-agent")),
        ),
        subcharts=("kube-state-metrics", "datadog-operator", "operator", "datadog-csi-driver"),
        instance_has_component=True,
    ),
    "dcgm-exporter": _DAEMON_SET,
    "eks-pod-identity-agent": _DAEMON_SET,
    "external-dns": _DEPLOYMENT,
    "fluent-bit": _EITHER,
    "gpu-operator": Chart((Part("Deployment", "operator"),), subcharts=("node-feature-discovery",)),
    "ingress-nginx": Chart(
        (
            Part("Deployment", "defaultBackend", ("default-backend", "defaultbackend")),
            Part("Deployment", "controller"),
            Part("DaemonSet", "controller"),
            Part("Job", "controller.admissionWebhooks.patch", has_affinity=False),
        )
    ),
    "karpenter": _DEPLOYMENT,
    "kube-prometheus-stack": Chart(
        (Part("Deployment", "prometheusOperator", ("operator", "prometheus-operator")),),
        subcharts=("kube-state-metrics", "prometheus-node-exporter", "grafana", "prometheus-windows-exporter"),
    ),
    "kube-state-metrics": Chart((Part("Deployment"), Part("StatefulSet"))),
    "grafana": Chart((Part("Deployment", "", ("grafana",)), Part("StatefulSet"))),
    "kyverno": Chart(
        tuple(
            Part("Deployment", f"{name}Controller", (f"{name}-controller",), has_affinity=False)
            for name in ("admission", "background", "cleanup", "reports")
        )
    ),
    "metrics-server": _DEPLOYMENT,
    "moco": _DEPLOYMENT._replace(aliases=("moco-controller",)),
    "node-feature-discovery": _FEATURE_DISCOVERY,
    # Its alias under nvidia-device-plugin. Helm names an aliased subchart by the alias, in its label too.
    "nfd": _FEATURE_DISCOVERY,
    "nvidia-device-plugin": _DAEMON_SET._replace(subcharts=("nfd", "gfd")),
    "prometheus-node-exporter": _DAEMON_SET,
}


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
