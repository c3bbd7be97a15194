"""The main job, on the real manifests of the nine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import objects as o
from tests.support.corpus import EKS
from tests.support.offline import THE_NINE

CONTROLLER = "Deployment/kube-system/ebs-csi-controller"
SYSTEM = [*map(str, THE_NINE), CONTROLLER]
TOLERANT = {"aws-node", "kube-proxy", "ebs-csi-node"}
APPLICATION = "Deployment/shop/web"
SCRIPT = Path(__file__).parents[2] / "infrastructure/eks/patch-eks-tolerations.sh"


@pytest.fixture
def eks(cluster, corpus):
    cluster.create(corpus.nodes(), corpus(*EKS), o.deployment("shop/web", 2))
    return cluster


def test_fix_protects_the_system_and_undo_restores_it(eks, tolerate):
    originals = {ref: eks.tolerations(ref) for ref in SYSTEM}

    result = tolerate("fix", "sunk", "--yes")

    assert (result.code, result.stdout.splitlines()[-3:]) == (0, ["Patched: 7", "Skipped: 4", "Failed: 0"])
    written = {write.name for write in eks.writes()}
    assert not any(name.startswith((*TOLERANT, "web")) for name in written)
    assert eks.tolerations(CONTROLLER) == [o.LOCK_TOLERATION, *originals[CONTROLLER]]

    eks.settle()
    system_pods = {ref: eks.uids(ref) for ref in SYSTEM}
    application_pods = eks.uids(APPLICATION)
    eks.taint()
    assert {ref: eks.uids(ref) for ref in SYSTEM} == system_pods
    assert not eks.uids(APPLICATION) & application_pods

    eks.forget_writes()
    assert tolerate("fix", "sunk", "--yes").code == 0
    assert tolerate("check", "sunk").code == 0
    refused = tolerate("undo", "sunk", "--yes", "-o", "json")
    assert (refused.code, refused.json["summary"]["failed"]) == (1, 7)
    assert eks.writes() == []

    eks.untaint()
    assert tolerate("undo", "sunk", "--yes").code == 0
    assert {ref: eks.tolerations(ref) for ref in SYSTEM} == originals
    assert not any("tolerate" in str(eks.get(ref)["metadata"]).replace("tolerations", "") for ref in SYSTEM)


def test_the_runbook_script_ends_an_outage(eks, tolerate):
    wanted = {ref: len(eks.uids(ref)) for ref in SYSTEM}
    eks.taint()
    outcomes = {entry["ref"]: entry["outcome"] for entry in tolerate("check", "sunk", "-o", "json").json["workloads"]}
    assert outcomes["Deployment/kube-system/coredns"] == outcomes["DaemonSet/monitoring/dcgm-exporter"] == "down"

    result = subprocess.run([SCRIPT], env=script_environment(eks), capture_output=True, text=True)

    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "Failed: 0")
    eks.settle()
    assert {ref: [pod["status"]["phase"] for pod in eks.pods(ref)] for ref in SYSTEM} == {
        ref: ["Running"] * number for ref, number in wanted.items()
    }


def test_the_runbook_script_fails_when_the_cluster_is_unreachable(kubectl_on_path):
    result = subprocess.run([SCRIPT], env=script_environment(), capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "")


def script_environment(cluster=None):
    env = os.environ | (cluster.env if cluster else {})
    return env | {"PATH": f"{env['PATH']}:{Path(sys.executable).parent}"}
