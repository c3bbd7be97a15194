"""An object or a field that is not understood is named, and never reads as harmless."""

import json

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.migration import node_pool

SAFE = o.deployment("shop/web", tolerations=[o.LOCK_TOLERATION])
NODES = [o.node("a"), o.node("b")]
SECRET = "hunter2"
TEMPLATE = {"spec": {"containers": [{"name": "main", "env": [{"name": "PASSWORD", "value": SECRET}]}]}}
RELEASE = o.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux/dns", spec={"values": {"password": SECRET}})
MOVE = "check t:NoExecute --node a --assume-complete"


def custom(version, kind, **spec):
    return o.manifest(version, kind, "ns/x", spec=spec)


def named(report):
    return [line.partition(":")[0] for line in report["unseen"]]


def outcomes(report):
    return [each["outcome"] for each in report["workloads"]]


@pytest.mark.parametrize(
    "item",
    [
        custom("apps/v1", "Daemonset"),
        custom("apps/v1", "Deploymnet"),
        custom("v1", "Deployment"),
        custom("app/v1", "StatefulSet"),
        custom("apps/v1", "CronJob"),
        custom("v1", "pod"),
        custom("v1", "Serivce"),
        custom("apps/v1", "DaemonSet", replicas=SECRET),
        RELEASE | {"metadata": {"namespace": "ns", "name": "x"}},
        custom("helm.toolkit.fluxcd.io/v2", "Helmrelease"),
        custom("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
        custom("argoproj.io/v1alpha1", "Application"),
        custom("argoproj.io/v1alpha1", "ApplicationSet"),
        custom("helm.cattle.io/v1", "HelmChart"),
        custom("v1", "ReplicationController", template=TEMPLATE),
        custom("serving.knative.dev/v1", "Service", template=TEMPLATE),
        custom("example.com/v1", "Widget", parts=[{"worker": TEMPLATE}]),
        custom("example.com/v1", "Cache", replicas=3),
        custom("monitoring.coreos.com/v1", "Prometheus", tolerations=SECRET),
    ],
    ids=lambda item: f"{item['apiVersion']} {item['kind']}",
)
def test_it_is_named_and_the_rest_is_judged(report, tmp_path, dump, item):
    answer = report("check sunk", SAFE, item)
    assert (answer["code"], named(answer), len(answer["workloads"])) == (3, [f"{item['kind']}/ns/x"], 1)
    saved = tmp_path / "saved.json"
    ask("snapshot", "-f", dump(SAFE, item), saved)
    assert ask("check", "sunk", "-f", saved, "-o", "json").json["unseen"] == answer["unseen"]
    assert SECRET not in answer["text"] + saved.read_text()


@pytest.mark.parametrize(
    "item",
    [
        custom("v1", "Endpoints"),
        custom("v1", "ServiceAccount"),
        custom("events.k8s.io/v1", "Event"),
        custom("rbac.authorization.k8s.io/v1", "RoleBinding"),
        custom("karpenter.sh/v1", "NodeClaim"),
        custom("longhorn.io/v1beta2", "Node"),
        custom("source.toolkit.fluxcd.io/v1", "HelmChart"),
        custom("kustomize.config.k8s.io/v1beta1", "Kustomization"),
        custom("kyverno.io/v1", "ClusterPolicy", rules=[{"pattern": TEMPLATE}]),
        custom("kueue.x-k8s.io/v1beta1", "ResourceFlavor", tolerations=[]),
        custom("monitoring.coreos.com/v1", "ServiceMonitor", endpoints=[]),
    ],
    ids=lambda item: f"{item['apiVersion']} {item['kind']}",
)
def test_what_makes_no_pods_is_passed_over(report, item):
    assert report("check sunk", SAFE, item)["verdict"].startswith("Safe")


@pytest.mark.parametrize("absent", ["kind", "metadata"])
def test_an_object_without_a_kind_or_a_name_is_unseen(report, absent):
    answer = report("check sunk", SAFE, {key: value for key, value in o.daemonset("x").items() if key != absent})
    assert (answer["code"], len(answer["unseen"])) == (3, 1)


@pytest.mark.parametrize("command", ["check sunk", "check", "fix sunk --dry-run", "verify sunk --no-probe", "coverage"])
def test_releases_alone_are_no_answer(report, command):
    answer = report(command, RELEASE)
    assert answer["code"] == 3 and "HelmRelease/flux/dns" in named(answer)


def test_it_is_not_unseen_where_its_pods_are_in_the_input(report):
    marks = {"helm.toolkit.fluxcd.io/name": "dns", "helm.toolkit.fluxcd.io/namespace": "flux"}
    elsewhere = marks | {"helm.toolkit.fluxcd.io/namespace": "other"}
    assert named(report("check sunk", RELEASE, o.deployment("dns", labels=marks))) == []
    assert named(report("check sunk", RELEASE, o.deployment("dns", labels=elsewhere))) == ["HelmRelease/flux/dns"]
    tracked = o.deployment("dns", annotations={"argocd.argoproj.io/tracking-id": "x:apps/Deployment:default/dns"})
    assert named(report("check sunk", custom("argoproj.io/v1alpha1", "Application"), tracked)) == []
    cache = custom("example.com/v1", "Cache", replicas=3)
    assert named(report("check sunk", o.owned_by(cache, o.statefulset("ns/cache")), cache)) == []
    stored = RELEASE | {"metadata": RELEASE["metadata"] | {"resourceVersion": "1"}}
    running = NODES, o.with_pods(SAFE, "a")
    assert [named(report(MOVE, running, each)) for each in (stored, RELEASE)] == [[], ["HelmRelease/flux/dns"]]


LOCK = [o.LOCK_TOLERATION]


@pytest.mark.parametrize(
    ("item", "severities"),
    [
        (custom("nvidia.com/v1", "ClusterPolicy"), ["error"]),
        (custom("nvidia.com/v1", "ClusterPolicy", daemonsets={"tolerations": LOCK}), []),
        (custom("nvidia.com/v1", "NVIDIADriver", tolerations=[o.toleration(":NoExecute", 60)]), ["error"]),
        (custom("monitoring.coreos.com/v1", "Prometheus"), ["warning"]),
        (custom("moco.cybozu.com/v1beta2", "MySQLCluster", podTemplate={"spec": {"tolerations": LOCK}}), []),
        (custom("datadoghq.com/v2alpha1", "DatadogAgent", override={"nodeAgent": {"tolerations": LOCK}}), ["error"]),
        (custom("operator.tigera.io/v1", "Installation", controlPlaneTolerations=LOCK), []),
        (custom("ceph.rook.io/v1", "CephCluster", placement={"all": {"tolerations": LOCK}}), []),
        (custom("kafka.strimzi.io/v1beta2", "Kafka", kafka={}, zookeeper={}), ["warning", "warning"]),
    ],
)
def test_tolerations_in_a_custom_resource_are_judged(report, dump, tmp_path, item, severities):
    answer = report("check sunk", item)
    assert ([each["severity"] for each in answer["findings"]], answer["unseen"]) == (severities, [])
    assert answer["verdict"].startswith("Safe") == (not severities)
    assert report("fix sunk --dry-run", item)["code"] == (3 if severities else 0)
    ask("snapshot", "-f", dump(item), tmp_path / "saved.json")
    assert ask("check", "sunk", "-f", tmp_path / "saved.json", "-o", "json").json["findings"] == answer["findings"]


@pytest.mark.parametrize(
    ("node", "fields", "outcome"),
    [
        ("a", {"scheduling_group": {"podGroupName": SECRET}}, "unknown"),
        ("b", {"scheduling_group": {"podGroupName": SECRET}}, "unaffected"),
        ("a", {"hostname": "web", "restart_policy": "Always", "os": {"name": "linux"}}, "moves"),
    ],
)
def test_a_pod_field_that_was_never_heard_of(report, dump, tmp_path, node, fields, outcome):
    objects = NODES, o.with_pods(o.deployment("web", **fields), node)
    answer = report(MOVE, objects)
    assert (outcomes(answer), "schedulingGroup" in str(answer["unseen"])) == ([outcome], outcome == "unknown")
    ask("snapshot", "-f", dump(objects), saved := tmp_path / "saved.json")
    assert ask(*MOVE.split(), "-f", saved, "-o", "json").json["unseen"] == answer["unseen"]
    assert SECRET not in answer["text"] + saved.read_text()


def test_the_api_server_adds_no_field_that_was_never_heard_of(cluster, tolerate):
    cluster.create(NODES, o.deployment("web", 2), o.statefulset("db"), o.job("once"), o.cronjob("nightly"))
    saved = tolerate("snapshot").stdout
    assert '"kind":"Pod"' in saved and "unknownFields" not in saved


def pool(spec=None, **fields):
    """Auto Mode's, which needs no Karpenter in the cluster."""
    plain = node_pool()
    plain["spec"]["template"]["spec"]["nodeClassRef"] = {"group": "eks.amazonaws.com"}
    return plain | {"spec": plain["spec"] | (spec or {})} | fields


GROUP = {"nodegroupName": "new", "amiType": "AL2023_x86_64_STANDARD", "instanceTypes": ["m5.large"]}
EKSCTL = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig"}


@pytest.mark.parametrize(
    ("added", "words"),
    [
        (pool({"weight": 1}, status={"conditions": [{"type": "Ready", "status": "True"}]}), None),
        (pool({"overflow": True}), "sets spec.overflow"),
        (GROUP | {"status": "ACTIVE", "health": {"issues": []}}, None),
        (GROUP | {"status": "DEGRADED"}, "DEGRADED"),
        (GROUP | {"health": {"issues": [{"code": "Ec2SubnetInvalidConfiguration"}]}}, "health.issues"),
        (EKSCTL | {"nodeGroups": [{"name": "new", "instanceType": "m5.large", "localZones": ["z"]}]}, "localZones"),
    ],
)
def test_a_pools_field_or_status_that_was_never_heard_of(report, tmp_path, added, words):
    (path := tmp_path / "pool.json").write_text(json.dumps(added))
    command = f"check --remove {o.HOSTNAME}=a --add {path} --assume-complete"
    answer = report(command, NODES[0], o.with_pods(o.deployment("web"), "a"))
    assert outcomes(answer) == ["unknown" if words else "moves"]
    doubts = [line for line in answer["unseen"] if line.startswith("Deployment/default/web")]
    assert [words in line for line in doubts] == ([True] if words else [])


@pytest.mark.parametrize("command", [MOVE, "check --assume-complete", "why deploy/web"])
@pytest.mark.parametrize("rejected", [True, False])
def test_the_scheduler_is_right(report, command, rejected):
    *objects, waiting = o.with_pods(o.deployment("web", 2), "a", None)
    if rejected:
        waiting["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    assert ("the scheduler rejects" in str(report(command, NODES, objects, waiting)["unseen"])) == rejected
