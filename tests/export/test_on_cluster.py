"""Exports from a real cluster, applied to it with the very commands that the report prints."""

import json
import shlex

import pytest

from tests.support.exports import AWKWARD_ADDED, AWKWARD_TAINT, critical, succeed
from tests.support.objects import LOCK_TOLERATION, daemonset, deployment, node, node_affinity, pod_affinity, toleration
from tolerate.plan.policy import covered_by
from tolerate.sandbox import binaries

pytestmark = pytest.mark.usefixtures("vouched")

AGENT, WEB = "DaemonSet/default/agent", "Deployment/default/web"
TIMED = toleration(":NoExecute", 300)
NUMERIC = [toleration("true=010:NoSchedule"), toleration("no=0x1F")]


def exported(tolerate, out, form, *command):
    result = tolerate(*command, "--export", form, "--dir", out, "-o", "json")
    assert result.code == 0, result.stdout + result.stderr
    return result.json


def apply(cluster, report, **options):
    (file,) = report["files"]
    result = cluster.kubectl(*shlex.split(file["command"])[1:], **options)
    cluster.settle()
    return result


def write_chart(folder):
    """A chart that is named and laid out as cert-manager's is, with a default of its own."""
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: cert-manager, version: 0.1.0}")
    values = {"tolerations": [TIMED], "affinity": pod_affinity("certs"), "webhook": {"tolerations": NUMERIC}}
    (folder / "values.yaml").write_text(json.dumps(values))
    labels = {"helm.sh/chart": "cert-manager-0.1.0"}
    for name, path in (("certs", ".Values"), ("certs-webhook", ".Values.webhook")):
        workload = critical(name, 2, labels=labels)
        workload["spec"]["template"]["spec"] |= {"tolerations": "TOLERATIONS", "affinity": "AFFINITY"}
        text = json.dumps(workload, indent=1)
        for field in ("tolerations", "affinity"):
            text = text.replace(f'"{field.upper()}"', f"{{{{ toJson {path}.{field} }}}}")
        (folder / "templates" / f"{name}.yaml").write_text(text)


@pytest.mark.parametrize("version", ["3.19", pytest.param("4", marks=pytest.mark.tools)])
def test_helm_upgrade_takes_the_values_and_keeps_the_charts_defaults(cluster, tolerate, out, tmp_path, version):
    home = {f"HELM_{kind}_HOME": str(tmp_path / "helm") for kind in ("CACHE", "CONFIG", "DATA")}

    def helm(*arguments):
        succeed(binaries.program("helm", version, "kubernetes-helm"), *arguments, env=cluster.env | home)
        cluster.settle()

    def upgrade(*command):
        (file,) = exported(tolerate, out, "auto", *command)["files"]
        helm(*shlex.split(file["command"].replace("REPO", str(tmp_path)))[1:])

    cluster.create(node("a"), node("b"))
    write_chart(tmp_path / "cert-manager")
    helm("install", "pki", tmp_path / "cert-manager")
    assert tolerate("check", AWKWARD_TAINT).code == 1

    upgrade("fix", AWKWARD_TAINT)
    assert cluster.writes() == []
    # The chart still has the podAffinity that this takes off the cluster.
    assert tolerate("spread", "deploy/certs", "--yes").code == 0
    upgrade("spread", "deploy/certs")

    assert cluster.tolerations("Deployment/default/certs") == [AWKWARD_ADDED, TIMED]
    assert cluster.tolerations("Deployment/default/certs-webhook") == [AWKWARD_ADDED, *NUMERIC]
    affinity = cluster.get("Deployment/default/certs")["spec"]["template"]["spec"]["affinity"]
    assert affinity["podAntiAffinity"]
    assert not affinity.get("podAffinity")
    assert tolerate("check", AWKWARD_TAINT).code == 0


def test_partial_manifests_take_the_list_from_its_owner(cluster, tolerate, out):
    cluster.create(node("a"))
    cluster.apply(daemonset("agent", tolerations=[TIMED, *NUMERIC]))
    cluster.settle()
    apply(cluster, exported(tolerate, out, "server-side", "fix", AWKWARD_TAINT))
    assert cluster.tolerations(AGENT) == [AWKWARD_ADDED, TIMED, *NUMERIC]
    assert tolerate("check", AWKWARD_TAINT).code == 0


def test_partial_manifests_never_create_anything(cluster, tolerate, out):
    cluster.create(node("a"), daemonset("agent"))
    report = exported(tolerate, out, "server-side", "fix", "sunk")
    cluster.delete(AGENT)
    assert "uid" in apply(cluster, report, check=False).stderr
    assert cluster.names("DaemonSet") == []


def test_a_partial_affinity_removes_the_slip_and_leaves_exported_tolerations(cluster, tolerate, out):
    linux = node_affinity({"kubernetes.io/os": "linux"})
    cluster.create(node("a"), node("b"), deployment("web", 2, affinity=pod_affinity("web") | linux))
    apply(cluster, exported(tolerate, out, "server-side", "fix", "sunk", "--only", WEB))
    apply(cluster, exported(tolerate, out, "server-side", "spread", WEB))
    spec = cluster.get(WEB)["spec"]["template"]["spec"]
    assert spec["tolerations"] == [LOCK_TOLERATION]
    assert spec["affinity"]["nodeAffinity"] == linux["nodeAffinity"]
    assert spec["affinity"]["podAntiAffinity"]
    assert not spec["affinity"].get("podAffinity")


def test_the_policy_puts_the_toleration_into_the_owners_next_upgrade(policy_cluster, tolerate, out):
    cluster = policy_cluster
    cluster.create(node("a"))
    cluster.apply(daemonset("agent", tolerations=NUMERIC))
    cluster.settle()
    apply(cluster, exported(tolerate, out, "policy", "fix", AWKWARD_TAINT))
    images = (f"app:{number}" for number in range(10_000))

    def upgraded():
        cluster.apply(daemonset("agent", image=next(images), tolerations=NUMERIC))
        return cluster.tolerations(AGENT) == [AWKWARD_ADDED, *NUMERIC]

    cluster.wait_until(upgraded)
    cluster.settle()
    assert tolerate("check", AWKWARD_TAINT).code == 0


def test_an_exported_policy_keeps_whom_the_installed_one_covers(policy_cluster, tolerate, out):
    policy_cluster.create(daemonset("agent"), deployment("web", 0))
    assert tolerate("fix", "sunk", "--only", WEB, "--yes").code == 0
    apply(policy_cluster, exported(tolerate, out, "policy", "fix", "sunk", "--only", AGENT))
    (policy,) = policy_cluster.list("MutatingAdmissionPolicy")
    assert sorted(map(str, covered_by(policy))) == [AGENT, WEB]


def test_a_rollout_that_fix_would_avoid_is_a_warning_and_its_remedy_works(cluster, tolerate, out):
    cluster.create(node("a"), daemonset("agent"))
    cluster.taint(taint={"key": "gpu", "effect": "NoSchedule"})
    pods = cluster.uids(AGENT)
    (finding,) = exported(tolerate, out, "server-side", "fix", "sunk")["findings"]
    assert finding["code"] == "export-rolls-unsafely"

    assert tolerate(*shlex.split(finding["remedy"]["command"])[1:], "--yes").code == 0
    report = exported(tolerate, out, "server-side", "fix", "sunk")
    assert (report["findings"], report["changes"][0]["restarts"]) == ([], 0)
    apply(cluster, report)
    assert cluster.uids(AGENT) == pods
