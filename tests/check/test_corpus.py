"""Real projects' manifests, against what the lock was measured to do to them."""

import pytest

from tests.support.command import Tolerate
from tests.support.offline import THE_NINE


@pytest.fixture(scope="module")
def workloads(corpus):
    result = Tolerate()("check", "sunk", "-f", corpus.folder, "-o", "json")
    assert (result.code, result.json["unseen"]) == (1, [])
    return {entry["ref"]: entry for entry in result.json["workloads"]}


def test_every_measured_verdict(workloads, corpus):
    lines = (corpus.folder / "lock-verdicts.txt").read_text().splitlines()
    measured = dict(line.split(": ") for line in lines if not line.startswith("#"))
    words = {None: "stays", 0: "evicted"}
    after = {ref: workloads[ref]["evictedAfter"] for ref in measured}
    assert len(measured) > 30
    assert {ref: words.get(seconds, str(seconds)) for ref, seconds in after.items()} == measured


def test_the_nine_have_roles(workloads):
    assert [workloads[str(ref)]["role"] for ref in THE_NINE] == [
        "pod-network", "service-routing", "csi-node", "cluster-dns", "sibling", "sibling",
        "webhook-backend", "webhook-backend", "critical",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("pod-network", {"aws-node", "calico-node", "cilium", "kube-flannel-ds"}),
        ("node-dns-cache", {"node-local-dns"}),
        ("csi-node", {"ebs-csi-node", "efs-csi-node", "ebs-csi-node-windows"}),
        ("csi-controller", {"ebs-csi-controller", "efs-csi-controller"}),
        ("device-plugin", {"nvidia-device-plugin-daemonset", "aws-efa-k8s-device-plugin"}),
        ("aggregated-api", {"metrics-server"}),
        ("autoscaler", {"karpenter", "cluster-autoscaler"}),
        ("node-agent", {"node-problem-detector", "prometheus-node-exporter", "fluent-bit", "datadog"}),
    ],
)
def test_roles_come_from_structure(workloads, role, names):
    assert {ref.split("/")[-1] for ref, entry in workloads.items() if entry["role"] == role} == names
