"""What each format covers, and where it puts it."""

import pytest

from tests.support.exports import (
    AWKWARD_ADDED,
    AWKWARD_TAINT,
    AWKWARD_TOLERATIONS,
    awkward_workloads,
    critical,
    documents,
    from_chart,
    tolerations_by_ref,
)
from tests.support.objects import EVERYTHING, LOCK_TOLERATION, daemonset, deployment, manifest, owned_by, toleration

OURS = {"tolerations": [LOCK_TOLERATION]}


def written(out):
    return {path.name.partition(".tolerations")[0]: documents(path.read_text())[0] for path in out.iterdir()}


def reasons(report):
    return {change["ref"]: change["reason"] for change in report["changes"] if change["result"] == "skipped"}


def test_the_corpus_charts_are_recognised(export, corpus, out):
    report = export("helm", corpus())
    values = written(out)
    assert values["cert-manager.cert-manager"] == OURS | {"webhook": OURS, "cainjector": OURS}
    assert values["moco-system.moco"] == OURS
    assert values["datadog.datadog"] == {"agents": OURS}
    assert values["ingress-nginx.ingress-nginx"] == {"controller": OURS}
    assert list(values["kube-system.cilium"]) == ["operator"]
    assert values["kube-system.aws-ebs-csi-driver"] == {
        "controller": {
            "tolerations": [LOCK_TOLERATION, toleration("CriticalAddonsOnly"), toleration(":NoExecute", 300)]
        }
    }
    assert "--export eks-addon" in reasons(report)["Deployment/kube-system/coredns"]
    assert "--export kustomize" in reasons(report)["Deployment/kube-system/cluster-autoscaler"]


def test_named_workloads_of_the_corpus_charts_find_their_values(export, corpus, out):
    refs = ["kyverno/kyverno-cleanup-controller", "datadog/datadog-cluster-agent"]
    export("helm", corpus(), command=("fix", "sunk", *(f"--only=Deployment/{ref}" for ref in refs)))
    assert written(out) == {"kyverno.kyverno": {"cleanupController": OURS}, "datadog.datadog": {"clusterAgent": OURS}}


def test_auto_covers_all_that_fix_plans_for_the_corpus(export, corpus):
    everything = export("kustomize", corpus())["files"][0]["workloads"]
    files = export("auto", corpus())["files"]
    formats = {ref: file["format"] for file in files for ref in file["workloads"]}
    assert sorted(formats) == sorted(everything)
    assert formats["Deployment/kube-system/coredns"] == "eks-addon"
    assert formats["Deployment/moco-system/moco-controller"] == "helm"
    assert formats["Deployment/kube-system/cluster-autoscaler"] == "kustomize"


@pytest.mark.parametrize(
    ("workloads", "expected"),
    [
        pytest.param(
            [from_chart(daemonset(f"{name}-controller"), "ingress-nginx", name) for name in ("inner", "outer")],
            {"default.inner": {"controller": OURS}, "default.outer": {"controller": OURS}},
            id="two releases of a chart get a file each",
        ),
        pytest.param(
            [
                from_chart(daemonset("exporter"), "prometheus-node-exporter", "mon"),
                from_chart(critical("mon-operator"), "kube-prometheus-stack", "mon"),
            ],
            {"default.mon": {"prometheus-node-exporter": OURS, "prometheusOperator": OURS}},
            id="a subchart's values go under its name",
        ),
        pytest.param(
            [from_chart(daemonset("logs"), "fluent-bit", "all"), from_chart(deployment("shop"), "shop", "all")],
            {"default.all": {"fluent-bit": OURS}},
            id="so do those of a chart under an unknown umbrella",
        ),
        pytest.param(
            [
                from_chart(daemonset("plugin"), "nvidia-device-plugin", "gpus"),
                from_chart(daemonset("gpus-node-feature-discovery-worker"), "nfd", "gpus"),
                from_chart(daemonset("gpus-gpu-feature-discovery"), "gfd", "gpus"),
            ],
            {"default.gpus": OURS | {"nfd": {"worker": OURS}}},
            id="an aliased subchart's go under its alias",
        ),
        pytest.param(
            [from_chart(daemonset(name), "aws-ebs-csi-driver", "ebs") for name in ("node", "node-windows")],
            {"default.ebs": {"node": {"tolerateAllTaints": False} | OURS}},
            id="a value that would hide the list is turned off",
        ),
    ],
)
def test_helm_values(export, out, workloads, expected):
    export("helm", workloads)
    assert written(out) == expected


def test_it_covers_what_tolerates_the_taint_by_key_and_nothing_that_needs_no_keeping(export, out):
    fixed = daemonset("fixed", tolerations=["gpu", LOCK_TOLERATION])
    others = [daemonset("all", tolerations=[EVERYTHING]), daemonset("left"), deployment("app")]
    export("server-side", fixed, others, command=("fix", "sunk", "--exclude", "ds/left"))
    (path,) = out.iterdir()
    assert tolerations_by_ref(documents(path.read_text())) == tolerations_by_ref([fixed])


@pytest.mark.parametrize("form", ["helm", "eks-addon", "server-side"])
def test_awkward_text_stays_text(export, invoke, out, form):
    export(form, awkward_workloads(), command=("fix", AWKWARD_TAINT))
    found = [item for path in out.iterdir() for item in documents(path.read_text())]
    lists = [*tolerations_by_ref(found).values()] or [item["tolerations"] for item in found]
    assert lists
    assert all(each == [AWKWARD_ADDED, *AWKWARD_TOLERATIONS] for each in lists)
    # PyYAML reads these as text even unquoted, and Kubernetes does not.
    assert all('"y"' in path.read_text() and '"1e3"' in path.read_text() for path in out.iterdir())


def test_add_on_values_say_that_they_must_be_merged(export, out):
    report = export("eks-addon", critical("kube-system/ebs-csi-controller"), daemonset("kube-system/kube-proxy"))
    assert written(out) == {"aws-ebs-csi-driver": {"controller": OURS}}
    assert "must be merged" in report["files"][0]["how"]
    assert "has no setting" in reasons(report)["DaemonSet/kube-system/kube-proxy"]


@pytest.mark.parametrize("form", ["auto", "kustomize", "server-side"])
def test_an_operators_workload_names_the_resource_and_field(export, out, form):
    policy = manifest("nvidia.com/v1", "ClusterPolicy", "gpus", namespaced=False)
    report = export(form, owned_by(policy, daemonset("plugin")))
    assert "spec.daemonsets.tolerations in ClusterPolicy/gpus" in reasons(report)["DaemonSet/default/plugin"]
    assert not out.exists()


def test_the_advice_for_spread_names_nothing_that_keeps_only_tolerations(export):
    dns = critical("dns", 2, labels={"eks.amazonaws.com/component": "coredns"})
    (change,) = export("pulumi", dns, command=("spread", "deploy/dns"))["changes"]
    assert change["toLast"] == "put it in the add-on's configuration with --export eks-addon"


def test_a_lifecycle_taint_is_refused_here_too(invoke, dump, out):
    arguments = ["node.kubernetes.io/unschedulable:NoSchedule", "--only", "deploy/web", "-f", dump(deployment("web"))]
    result = invoke("fix", *arguments, "--export", "kustomize", "--dir", out)
    assert (result.exit_code, out.exists()) == (1, False)
    assert "refused" in result.stdout


def test_a_workload_that_cannot_be_patched_today_is_exported_without_the_lifecycle_taint(export, out):
    dns = critical("dns")
    dns["metadata"]["annotations"] = {"kubectl-tolerate/undo": "unreadable"}
    export("server-side", dns, command=("fix", "sunk", "node.kubernetes.io/unschedulable:NoSchedule"))
    (path,) = out.iterdir()
    assert tolerations_by_ref(documents(path.read_text())) == {"Deployment/default/dns": [LOCK_TOLERATION]}


def test_the_text_report(invoke, dump, tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    dns = critical("kube-system/coredns", labels={"eks.amazonaws.com/component": "coredns"})
    plugin = owned_by(manifest("nvidia.com/v1", "ClusterPolicy", "gpus"), daemonset("plugin"))
    manifests = dump(dns, plugin, daemonset("agent"), from_chart(daemonset("logs/shipper"), "fluent-bit", "logs"))
    assert invoke("fix", "sunk", "-f", manifests.name, "--export", "auto", "--dir", "out").stdout == snapshot
