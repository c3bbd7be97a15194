"""The migration on real charts. The sound plan passes, and each fault alone is named alone."""

import json

import pytest

from tests.support import objects as o
from tests.support.migration import OLD, ON_OLD, node_pool, old_nodes
from tests.support.offline import snapshot_of
from tolerate.api.check import check
from tolerate.simulate.request import Operations, change_for
from tolerate.sources.pools import read_pools

CHARTS = ("aws-node", "kube-proxy", "coredns", "ebs-csi", "karpenter", "datadog", "cert-manager", "metrics-server")
AMD = ("kubernetes.io/arch", "In", "amd64")
SYSTEM = {"nodegroup": {"nodegroupName": "system", "amiType": "AL2023_x86_64_STANDARD", "instanceTypes": ["m5.large"]}}
SOUND = [node_pool("general", AMD, start_up=["ebs.csi.aws.com/agent-not-ready:NoExecute"]), SYSTEM]
PINNED, IN_ANY_GROUP = (
    {"nodeSelector": ON_OLD},
    {"affinity": o.node_affinity({OLD.split("=")[0]: ["workers", "system"]})},
)


def running(item, edits):
    if item["kind"] not in ("Deployment", "DaemonSet"):
        return item
    name = item["metadata"]["name"]
    item["spec"]["template"]["spec"] |= edits.get(name, {})
    copies = item["spec"].setdefault("replicas", 1) if item["kind"] == "Deployment" else 2 * ("windows" not in name)
    return o.with_pods(item, *["old-1", "old-2"][:copies])


def datadog_webhook(operator, value):
    selector = {
        "matchExpressions": [{"key": "admission.datadoghq.com/enabled", "operator": operator, "values": [value]}]
    }
    service = "datadog/datadog-cluster-agent-admission-controller"
    return o.webhook(service, resources=["pods"], mutating=True, object_selector=selector)


OPT_IN, UNLABELLED = datadog_webhook("In", "true"), datadog_webhook("NotIn", "false")
PLANS = {
    "sound": (SOUND, {}, OPT_IN, set()),
    "CoreDNS selects the old group": (
        SOUND, {"coredns": PINNED}, OPT_IN, {"workload-down", "karpenter-waits-for-dns"},
    ),
    "the CNI selects the old group": (SOUND, {"aws-node": PINNED}, OPT_IN, {"daemonset-missing-from-pool"}),
    "the CNI selects node groups": (SOUND, {"aws-node": IN_ANY_GROUP}, OPT_IN, {"daemonset-missing-from-pool"}),
    "so does the EBS driver": (
        SOUND, {"ebs-csi-node": IN_ANY_GROUP}, OPT_IN, {"daemonset-missing-from-pool", "start-up-taint-will-stay"},
    ),
    "the webhook's backend has no place": (
        SOUND,
        {"datadog-cluster-agent": PINNED},
        UNLABELLED,
        {"workload-down", "webhook-will-block-pods", "workload-degraded", "budget-blocks-drain", "tight-fit"},
    ),
    "the webhook's backend waits for a node": (
        SOUND,
        {"datadog-cluster-agent": {"nodeSelector": {"karpenter.sh/nodepool": "general"}}},
        UNLABELLED,
        {"webhook-will-block-pods"},
    ),
    "Graviton by family": (
        [node_pool("general", ("karpenter.k8s.aws/instance-family", "In", "t4g")), SYSTEM],
        {},
        OPT_IN,
        {"architecture-unproven"},
    ),
}  # fmt: skip


@pytest.mark.parametrize(("pools", "edits", "webhook", "codes"), PLANS.values(), ids=PLANS)
def test_the_faults_named(corpus, tmp_path, pools, edits, webhook, codes):
    (tmp_path / "pools").write_text(json.dumps(pools))
    snapshot = snapshot_of(old_nodes(), webhook, [running(item, edits) for item in corpus(*CHARTS)])
    report = check(snapshot, change_for(snapshot, [], change=Operations((OLD,), read_pools([str(tmp_path / "pools")]))))
    # Every old node is drained, so each plan loses emptyDirs. One that finishes has a moment with no ready pod.
    usual = {"empty-dir-lost"} if "budget-blocks-drain" in codes else {"empty-dir-lost", "no-ready-pod"}
    assert {finding.code for finding in report.findings if finding.severity != "info"} == codes | usual
    assert bool(report.exit_code()) == bool(codes)
