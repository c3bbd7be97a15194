"""`check` with no change."""

import pytest

from tests.support import objects as o
from tests.support.stories import CONTROL_PLANE, node, pending, running
from tolerate.api.check import check
from tolerate.report.check import render_check
from tolerate.sources.files import read_files

POOL, PLAIN = node("pool", "team=risk:NoExecute"), node("plain")
DNS, DNS_SERVICE = o.cluster_dns(replicas=1)
TIMED = [o.toleration(":NoExecute", 300)]

# Each has the objects, the findings, and the outcome of the first workload.
CASES = {
    "a gap": ([POOL, PLAIN, running(o.daemonset("a"), "plain")], ["error daemonset-kept-off"], "degraded"),
    "the control plane": (
        [node("m", CONTROL_PLANE), PLAIN, running(o.daemonset("a"), "plain")],
        ["info daemonset-kept-off"],
        "unaffected",
    ),
    "a near miss": (
        [POOL, PLAIN, running(o.deployment("a", tolerations=["team=Risk"]), "plain")],
        ["warning toleration-wrong-case"],
        "unaffected",
    ),
    "a timer": ([POOL, o.pod("a", node_name="pool", tolerations=TIMED)], ["warning eviction-timer-running"], "down"),
    "a loop": ([POOL, PLAIN, running(o.deployment("a", tolerations=TIMED), "pool")], ["error eviction-loop"], "loops"),
    "a blanket": (
        [PLAIN, running(o.deployment("a", tolerations=[""]), "plain")],
        ["warning blanket-toleration"],
        "unaffected",
    ),
    "no restart": (
        [node("w", "team:NoSchedule"), running(DNS, "w"), DNS_SERVICE],
        ["error nowhere-to-restart"],
        "fragile",
    ),
    "room elsewhere": ([node("w", "team:NoSchedule"), PLAIN, running(DNS, "w"), DNS_SERVICE], [], "unaffected"),
    "pending": ([POOL, pending(DNS), DNS_SERVICE], ["error pending-on-taint", "error no-ready-endpoints"], "down"),
    "an idle SUNK cluster": (
        [node("w", labels=o.COMPUTE), running(DNS, "w"), DNS_SERVICE],
        ["error exposed-to-lock"],
        "unaffected",
    ),
    "plain manifests": ([o.daemonset("a", tolerations=[""])], [], "unknown"),
}


@pytest.mark.parametrize(("objects", "findings", "outcome"), CASES.values(), ids=CASES)
def test_audit(dump, objects, findings, outcome):
    report = check(read_files([str(dump(objects))]))
    assert [f"{finding.severity} {finding.code}" for finding in report.findings] == findings
    assert (report.workloads[0].outcome, report.unseen) == (outcome, ())


def test_a_namespace_narrows_it(dump):
    report = check(
        read_files([str(dump(POOL, PLAIN, o.daemonset("logs/a"), o.pod("shop/b", node_name="plain")))]),
        namespace="shop",
    )
    assert (report.findings, [impact.ref for impact in report.workloads]) == ((), ["Pod/shop/b"])


def test_text(dump, snapshot):
    assert render_check(check(read_files([str(dump(CASES["no restart"][0]))]))) == snapshot


def test_a_healthy_stock_cluster_is_quiet(cluster, corpus, dump, tolerate):
    cluster.create(corpus.nodes(), corpus())
    kinds = "nodes,ds,deploy,rs,sts,jobs,pods,svc,validatingwebhookconfigurations,mutatingwebhookconfigurations"
    path = dump()
    path.write_text(cluster.kubectl("get", kinds, "-A", "-o", "json").stdout)
    report = check(read_files([str(path)]))
    assert [finding.code for finding in report.findings if finding.severity == "error"] == []
    assert len(report.findings) <= 3
