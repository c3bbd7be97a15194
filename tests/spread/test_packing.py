"""What counts as packed, and what `spread` plans, from files."""

import json

import pytest
from click.testing import CliRunner

from tests.support.objects import ZONE, anti_affinity, cluster_dns, daemonset, deployment, node, pod_affinity, with_pods
from tolerate.checks.colocated_replicas import colocated_replicas
from tolerate.cli.main import tolerate
from tolerate.cluster.state import ClusterState
from tolerate.simulate.simulation import simulate
from tolerate.sources.files import read_files

NODES = [node("a"), node("b")]
DNS, SERVICE = cluster_dns()
SLIP = deployment("web", 2, affinity=pod_affinity("web"))
ELSEWHERE = pod_affinity("web")
ELSEWHERE["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaces"] = ["other"]
SLIPPED, SHARED = ("pod-affinity-to-itself", "warning"), ("replicas-on-one-node", "warning")

CASES = {
    "a slip shows in plain manifests": ([SLIP], [SLIPPED]),
    "by zone it may be meant": ([deployment("web", 2, affinity=pod_affinity("web", ZONE))], [(SLIPPED[0], "info")]),
    "affinity to another workload is no slip": ([deployment("web", 2, affinity=pod_affinity("db"))], []),
    "nor is one to a namesake elsewhere": ([deployment("web", 2, affinity=ELSEWHERE)], []),
    "nor one that also selects another workload": ([SLIP, deployment("cache", labels={"app": "web"})], []),
    "system replicas on one node": ([NODES, SERVICE, with_pods(DNS, "a", "a")], [SHARED]),
    "apart": ([NODES, SERVICE, with_pods(DNS, "a", "b")], []),
    "one node is all there is": ([node("a"), SERVICE, with_pods(DNS, "a", "a")], []),
    "the other is closed": ([node("a"), node("b", taints=["x:NoSchedule"]), SERVICE, with_pods(DNS, "a", "a")], []),
    "an application may share a node": ([NODES, with_pods(deployment("web", 2), "a", "a")], []),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_findings(dump, manifests, expected):
    snapshot = read_files([str(dump(manifests))])
    assert [(f.code, f.severity) for f in colocated_replicas(simulate(ClusterState(snapshot)))] == expected


def spread(*arguments):
    return CliRunner().invoke(tolerate, ["spread", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["ds/agent"], "one pod on each of its nodes"),
        (["deploy/coredns"], "not in default; did you mean kube-system?"),
        (["deploy/web", "--across", "zone"], f"did you mean {ZONE}?"),
        (["deploy/web", "--across", "a b"], "not a label key"),
        (["deploy/web", "--undo", "--export", "helm", "--dir", "out"], "cannot be exported"),
    ],
)
def test_wrong_usage(dump, arguments, said):
    result = spread(*arguments, "--dry-run", "-f", dump(node("a", labels={ZONE: "z"}), SLIP, DNS, daemonset("agent")))
    assert result.exit_code == 2
    assert said in result.stderr


def test_undo_without_a_record_changes_nothing(dump):
    result = spread("deploy/web", "--undo", "--dry-run", "-o", "json", "-f", dump(SLIP))
    assert json.loads(result.stdout)["summary"] == {"planned": 0, "patched": 0, "skipped": 1, "failed": 0}


def test_the_plan_as_text(tolerate, dump, snapshot):
    assert tolerate("spread", "deploy/web", "--dry-run", "-f", dump(NODES, with_pods(SLIP, "a", "a"))).text == snapshot


def test_no_replica_is_moved_while_another_is_not_ready(dump):
    web = deployment("web", 3, affinity=anti_affinity("web", ZONE))
    nodes = [node(name, labels={ZONE: name}) for name in "ab"]
    arguments = ["deploy/web", "--across", ZONE, "--dry-run", "-o", "json", "-f"]
    healthy = json.loads(spread(*arguments, dump(nodes, with_pods(web, "a", "a"))).stdout)
    ailing = json.loads(spread(*arguments, dump(nodes, with_pods(web, "a", "a", None))).stdout)
    assert [report["changes"][0]["restarts"] for report in (healthy, ailing)] == [1, 0]
    assert "not ready" in ailing["findings"][0]["message"]
