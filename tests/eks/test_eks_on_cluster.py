import json

import pytest

from tests.support import objects as o
from tests.support.fake_eks import FakeEks, Refusal, schema, section
from tests.support.policies import await_no_policy
from tolerate.kube.base import RECORD_ANNOTATION

OURS, CRITICAL, TIMED = o.LOCK_TOLERATION, o.toleration("CriticalAddonsOnly"), o.toleration(":NoExecute", 300)
DNS, EBS = "Deployment/kube-system/coredns", "Deployment/kube-system/ebs-csi-controller"
LIST, TEXT = {"type": "array"}, {"type": "string"}
SECRET, ROLE = "s3cr3t-token", "arn:aws:iam::111122223333:role/ebs"
DNS_VALUES = f'{{"corefile":"{SECRET}"}}'


@pytest.fixture
def eks(request):
    """CoreDNS as a managed add-on, on two compute nodes."""
    box = request.getfixturevalue("policy_cluster" if "policy_cluster" in request.fixturenames else "cluster")
    box.create([o.node(name, labels=o.COMPUTE) for name in ("gpu-1", "gpu-2")], o.cluster_dns()[1], settle=False)
    await_no_policy(box)

    def deploy(values):
        box.apply(o.cluster_dns(tolerations=values.get("tolerations", [CRITICAL]))[0], manager="eks", force=True)

    def change(*arguments, code=0):
        box.settle()
        flags = ("--yes", "--eks", "--eks-cluster", "prod", "--region", "us-west-2", "-o", "json")
        result = box.tolerate(*arguments, *flags, env=fake.env)
        assert result.code == code, result.stdout + result.stderr
        assert SECRET not in result.stdout + result.stderr
        return result.json

    with FakeEks().serving() as fake:
        fake.add("coredns", schema(tolerations=LIST, corefile=TEXT), DNS_VALUES, deploy)
        fake.change = change
        yield fake


def add_ebs(eks, cluster, values=None, **fields):
    def deploy(values):
        tolerations = values.get("controller", {}).get("tolerations", [CRITICAL, TIMED])
        controller = o.deployment("kube-system/ebs-csi-controller", image="csi-provisioner", tolerations=tolerations)
        for item in (controller, o.daemonset("kube-system/ebs-csi-node", tolerations=[o.EVERYTHING])):
            cluster.apply(item, manager="eks", force=True)

    settings = schema(controller=section(tolerations=LIST, token=TEXT), node=section(tolerations=LIST))
    eks.add("aws-ebs-csi-driver", settings, values, deploy, **fields)


def results(report):
    return {addon["name"]: addon["result"] for addon in report["addons"]}


def test_fix_merges_into_each_add_on_and_undo_restores_it(cluster, eks):
    ebs_values, identities = f"controller:\n  token: '{SECRET}'\n", ["arn:aws:eks:::podidentityassociation/a"]
    add_ebs(eks, cluster, ebs_values, serviceAccountRoleArn=ROLE, podIdentityAssociations=identities)
    eks.add("unrelated")
    eks.refusals["ListAddons"].append(Refusal("ThrottlingException", "Rate exceeded"))

    plan = eks.change("fix", "sunk", "--dry-run")
    assert results(plan) == {"aws-ebs-csi-driver": "planned", "coredns": "planned"}
    assert [call.get("nextToken") for call in eks.requests("ListAddons")] == [None, None, "1", "2"]
    assert eks.requests("UpdateAddon") == cluster.writes() == []

    report = eks.change("fix", "sunk")
    assert set(results(report).values()) == {"patched"}
    assert {change["lasts"] for change in report["changes"] if change["result"] == "patched"} == {True}
    assert eks.values("coredns") == {"corefile": SECRET, "tolerations": [OURS, CRITICAL]}
    assert eks.values("aws-ebs-csi-driver") == {"controller": {"token": SECRET, "tolerations": [OURS, CRITICAL, TIMED]}}
    assert {call["resolveConflicts"] for call in eks.requests("UpdateAddon")} == {"PRESERVE"}
    assert SECRET not in json.dumps(cluster.get(DNS))
    # No rollout, though both the patch and the update set the list.
    assert len(cluster.names("ReplicaSet", labels="app=coredns")) == 1

    cluster.forget_writes()
    assert set(results(eks.change("fix", "sunk")).values()) == {"skipped"}
    assert len(eks.requests("UpdateAddon")) == 2 and cluster.writes() == []

    eks.change("undo", "sunk")
    ebs = eks.addons["aws-ebs-csi-driver"]
    assert (eks.addons["coredns"]["configurationValues"], ebs["configurationValues"]) == (DNS_VALUES, ebs_values)
    assert (ebs["serviceAccountRoleArn"], ebs["podIdentityAssociations"]) == (ROLE, identities)
    assert cluster.tolerations(EBS) == [CRITICAL, TIMED]
    assert RECORD_ANNOTATION not in cluster.get(EBS)["metadata"]["annotations"]


def test_a_conflict_is_waited_out_and_health_issues_are_reported(cluster, eks):
    eks.refusals["UpdateAddon"] += [Refusal("ResourceInUseException", "busy"), Refusal("ThrottlingException", "slow")]
    eks.addons["coredns"]["health"] = {"issues": [{"code": "InsufficientNumberOfReplicas", "message": "too few"}]}
    report = eks.change("fix", "sunk")
    assert results(report) == {"coredns": "patched"}
    assert [f["evidence"] for f in report["findings"]] == [["InsufficientNumberOfReplicas: too few"]]
    first, throttled, repeated = (call["clientRequestToken"] for call in eks.requests("UpdateAddon"))
    assert first != throttled == repeated


def test_a_failed_update_fails_the_run_and_the_next_run_sends_it_again(cluster, eks):
    eks.failing["coredns"] = {"errorCode": "ConfigurationConflict", "errorMessage": f"cannot apply {SECRET}"}
    report = eks.change("fix", "sunk", code=1)
    assert "ConfigurationConflict: cannot apply [value]" in report["addons"][0]["reason"]
    assert (report["changes"][0]["result"], report["changes"][0]["lasts"]) == ("patched", False)
    eks.failing.clear()
    assert results(eks.change("fix", "sunk")) == {"coredns": "patched"}
    eks.change("undo", "sunk")
    assert eks.addons["coredns"]["configurationValues"] == DNS_VALUES


def test_waiting_ends_with_the_timeout(cluster, eks):
    eks.polls = 1000
    report = eks.change("fix", "sunk", "--in-place", "--timeout", "0.3")
    assert report["addons"][0]["reason"].endswith("is still in progress")
    report = eks.change("undo", "sunk", "--in-place", "--timeout", "0.3", code=1)
    assert "another update" in report["addons"][0]["reason"]


def test_the_schema_decides_what_is_sent(cluster, eks):
    eks.add("coredns", schema(tolerations=LIST, corefile={"type": "integer"}), DNS_VALUES)
    cluster.apply(o.daemonset("kube-system/kube-proxy"), manager="eks")
    cluster.apply(o.daemonset("kube-system/aws-node"), manager="eks")
    eks.add("kube-proxy")
    eks.add("vpc-cni", schema(env=TEXT))
    report = eks.change("fix", "sunk", "--no-wait", code=1)
    assert results(report) == {"coredns": "failed", "kube-proxy": "skipped", "vpc-cni": "skipped"}
    assert "$.corefile breaks `type`" in report["addons"][0]["reason"]
    assert [f["code"] for f in report["findings"]] == ["addon-not-configurable"] * 2
    assert eks.requests("UpdateAddon") == [] and report["summary"]["patched"] == 3


def test_no_update_starts_where_a_rollout_would_lose_a_pod(cluster, eks):
    cluster.settle()
    cluster.taint(taint=o.taint("other:NoSchedule"))
    pods = cluster.uids()
    report = eks.change("fix", "sunk", code=1)
    assert report["changes"][0]["method"] == "in-place" and "would lose 2 pods" in report["addons"][0]["reason"]
    assert eks.requests("UpdateAddon") == [] and cluster.uids() == pods


def test_a_refused_undo_and_one_without_eks_leave_the_add_on_to_a_later_one(policy_cluster, eks):
    eks.change("fix", "sunk")
    policy_cluster.taint()
    assert results(eks.change("undo", "sunk", code=1)) == {"coredns": "skipped"}
    assert eks.values("coredns")["tolerations"] == [OURS, CRITICAL]
    policy_cluster.untaint()
    report = policy_cluster.tolerate("undo", "sunk", "--yes", "-o", "json").json
    assert [f["code"] for f in report["findings"]] == ["undo-exposes-to-lock", "addon-still-configured"]
    assert results(eks.change("undo", "sunk")) == {"coredns": "patched"}
    assert eks.addons["coredns"]["configurationValues"] == DNS_VALUES
    assert policy_cluster.tolerations(DNS) == [CRITICAL]


def test_the_workloads_are_patched_even_if_aws_refuses(cluster, eks):
    eks.refusals["ListAddons"].append(Refusal("AccessDeniedException", "not authorized"))
    report = eks.change("fix", "sunk", "--no-wait", code=3)
    assert "AccessDeniedException" in report["unseen"][0] and report["summary"]["patched"] == 1


def test_the_cluster_and_region_come_from_the_kubeconfig(cluster, eks, tmp_path, snapshot):
    cluster.settle()
    refused = cluster.tolerate("fix", "sunk", "--eks", "--yes", env=eks.env)
    assert refused.code == 2 and "--eks-cluster" in refused.stderr and cluster.writes() == []

    config = json.loads(cluster.kubectl("config", "view", "--flatten", "--minify", "-o=json").stdout)
    arn = "arn:aws:eks:eu-north-1:111122223333:cluster/prod"
    config["clusters"][0]["name"] = config["contexts"][0]["context"]["cluster"] = arn
    (tmp_path / "config").write_text(json.dumps(config))
    result = cluster.tolerate("fix", "sunk", "--eks", "--dry-run", "--kubeconfig", tmp_path / "config", env=eks.env)
    assert "/eu-north-1/eks/" in eks.authorization
    assert result.text == snapshot
