import json
from pathlib import Path

import pytest

from tests.support import migration
from tests.support.fake_eks import FakeEks

EXAMPLES = Path(__file__).parents[2] / "examples/karpenter"


def about(report, subject):
    return " ".join(json.dumps(finding) for finding in report["findings"] if finding["subject"] == subject)


def test_all_four_faults_are_named_beforehand(tolerate, dump, snapshot):
    path = dump(migration.before(faulty=True))
    change = ["--remove", migration.OLD, "--add", "nodepool-first-try.yaml"]
    result = tolerate("check", *change, "-f", path, "-o", "json", cwd=EXAMPLES)
    report = result.json
    assert result.code == 1
    assert "nodegroup=workers" in about(report, "Deployment/kube-system/coredns")
    assert "get no IP address" in about(report, "DaemonSet/kube-system/aws-node")
    assert "add up to 30 s" in about(report, "MutatingWebhookConfiguration/datadog-webhook")
    assert "arm64" in about(report, "NodePool/general")
    assert "tolerate" not in {finding["remedy"]["action"] for finding in report["findings"]}
    assert tolerate("check", *change, "-f", "-", stdin=path.read_text(), cwd=EXAMPLES).stdout == snapshot


def test_the_corrected_plan_passes(tolerate, dump):
    pools = ["--add", EXAMPLES / "nodepool.yaml", "--add", EXAMPLES / "system-nodegroup.json"]
    result = tolerate("check", "--remove", migration.OLD, *pools, "-f", dump(migration.before(faulty=False)), "-o=json")
    worse = {finding["code"] for finding in result.json["findings"] if finding["severity"] != "info"}
    assert (result.code, worse) == (0, {"no-ready-pod"})


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        ("Deployment/kube-system/coredns", "eks.amazonaws.com/nodegroup"),
        ("DaemonSet/kube-system/aws-node", "eks.amazonaws.com/nodegroup"),
        ("Node/new-1", "aws-node"),
        ("Deployment/shop/jobs", "datadog-webhook"),
        ("Pod/shop/web-0", "arm64"),
    ],
)
def test_why_names_each_afterwards(tolerate, dump, subject, words):
    result = tolerate("why", subject, "-f", dump(migration.afterwards()), "-o", "json")
    assert (result.code, words in json.dumps(result.json["findings"][:3])) == (1, True)


@pytest.mark.parametrize("command", [["check"], ["why"], ["check", "sunk"]])
def test_a_degraded_add_on_is_tied_to_its_cause(tolerate, dump, command):
    eks = FakeEks()
    issue = {"code": "InsufficientNumberOfReplicas", "message": "not enough replicas"}
    eks.add("coredns", status="DEGRADED", health={"issues": [issue]})
    eks.add("kube-proxy")
    flags = ["--eks", "--eks-cluster", "prod", "--region", "us-east-1", "-f", dump(migration.afterwards()), "-o=json"]
    with eks.serving():
        report = tolerate(*command, *flags, env=eks.env).json
    told = about(report, "Addon/coredns")
    assert all(words in told for words in ("nodegroup", "InsufficientNumberOfReplicas", "solves no scheduling problem"))
    assert about(report, "Addon/kube-proxy") == ""
