"""`why` and `coverage` against the real controllers and scheduler."""

import re
from random import Random

import pytest

from tests.support import objects as o
from tests.support.asking import Answer
from tests.support.random_clusters import random_cluster
from tests.support.stories import NOT_READY

TAINTS = [
    "a=1:NoSchedule",
    "a=2:NoExecute",
    "b:NoSchedule",
    "b:NoExecute",
    "c=1:PreferNoSchedule",
    f"{NOT_READY}:NoExecute",
    "node.kubernetes.io/network-unavailable:NoSchedule",
    "node.kubernetes.io/disk-pressure:NoSchedule",
]
TOLERATIONS = [
    "a",
    "a=1",
    "a=2:NoExecute",
    "A=1",
    {"key": "a"},
    {"key": "b"},
    "b:NoSchedule",
    ":NoSchedule",
    ":NoExecute",
    "",
]
# The scheduler's words for the first filter that a node fails, in the order of its filters, and ours.
FILTERS = {
    "untolerated taint": "untolerated taint",
    "node affinity/selector": "node selector|node affinity needs",
    "free ports": "host port",
    "Insufficient": "not enough",
    "PersistentVolume's node affinity": "out of reach",
    "topology spread": "topology spread",
    "pod (anti-)?affinity rules|existing pods anti-affinity": "pod (anti-)?affinity",
}


@pytest.mark.parametrize("seed", range(3))
def test_coverage_agrees_with_the_daemonset_controller(cluster, tolerate, seed):
    random = Random(seed)
    nodes = [
        o.node(f"n{n}", labels={"pool": random.choice("xy")}, taints=random.sample(TAINTS, random.randint(0, 2)))
        for n in range(7)
    ]
    selectors = [{}, {}, {"node_selector": {"pool": "x"}}, {"affinity": o.node_affinity({"pool": "y"})}]
    agents = [
        o.daemonset(
            f"d{n}",
            tolerations=random.sample(TOLERATIONS, random.randint(0, 2)),
            host_network=random.random() < 0.4,
            **random.choice(selectors),
        )
        for n in range(10)
    ]
    cluster.create(nodes, agents)
    report = tolerate("coverage", "-o", "json").json
    groups = {group["name"]: group["nodes"] for group in report["groups"]}
    gaps = {gap["ref"]: gap["nodes"] for gap in report["gaps"]}
    assert gaps
    for row in report["matrix"]:
        nodes_in = {
            state: sorted(n for c in row["cells"] if c["state"] == state for n in groups[c["group"]])
            for state in ("runs", "kept-off")
        }
        assert nodes_in["runs"] == sorted(pod["spec"]["nodeName"] for pod in cluster.pods(row["ref"]))
        assert nodes_in["kept-off"] == gaps.get(row["ref"], [])
    assert len(report["matrix"]) == len(agents)


def test_coverage_foretells_a_split_into_zones_and_its_command_mends_it(cluster, tolerate):
    agent = "DaemonSet/kube-system/agent"
    cluster.create(
        o.node("x"),
        o.node("y", labels={"zone": "zone-y"}),
        o.daemonset("kube-system/agent"),
        o.daemonset("proxy", tolerations=[""]),
    )
    result = tolerate("coverage", "zone=zone-y:NoSchedule", "-l", "zone=zone-y", "-o", "json")
    assert (result.code, result.json["gaps"]) == (
        1,
        [{"ref": agent, "nodes": ["y"], "taints": ["zone=zone-y:NoSchedule"]}],
    )
    assert tolerate(*result.json["nextCommand"].split()[1:], "--yes").code == 0
    cluster.taint("y", taint=o.taint("zone=zone-y:NoSchedule"))
    assert tolerate("coverage", "-o", "json").json["gaps"] == []
    assert len(cluster.pods(agent)) == 2


@pytest.mark.parametrize("seed", range(3))
def test_pending_reasons_agree_with_the_scheduler(cluster, tolerate, seed):
    random = Random(seed)
    nodes, workloads = random_cluster(random)
    for node in nodes:
        node["spec"]["taints"] = [
            o.taint(text) for text in random.choice([[], [], ["old:NoSchedule"], ["t=1:NoExecute"]])
        ]
    cluster.create(nodes)
    cluster.create(workloads, o.deployment("huge", requests={"cpu": 99}))
    # The scheduler's message is from its last try, so have each pending pod made again now that the rest are placed.
    cluster.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=", "--wait=false")
    cluster.settle()
    findings = tolerate("why", "-o", "json").json["findings"]
    # A controller that still sees the last test's nodes can place a pod that is then rightly evicted.
    explained = [each for each in findings if each["subject"].startswith("Pod/") and each["code"] != "evicted-by-taint"]
    assert explained
    assert "pending-unexplained" not in {finding["code"] for finding in explained}
    for finding in explained:
        ours = dict.fromkeys(FILTERS, 0)
        for number, reasons in re.findall(r"^(\d+) nodes? \(.*?\): (.*)$", "\n".join(finding["evidence"]), re.M):
            ours[next(theirs for theirs, words in FILTERS.items() if re.search(words, reasons))] += int(number)
        assert sum(ours.values()) == len(nodes), finding
        assert agree(ours, cluster.get(finding["subject"])), finding


def agree(ours, pod):
    message = pod["status"]["conditions"][0]["message"].partition(": ")[2].partition(". ")[0]
    said = [part.split(" ", 1) for part in message.replace("Too many pods", "Insufficient pods").split(", ")]
    theirs = {words: sum(int(number) for number, text in said if re.search(words, text)) for words in FILTERS}
    # A node that lacks two resources is counted for each.
    return all(
        theirs[words] == number or (words == "Insufficient" and theirs[words] > number > 0)
        for words, number in ours.items()
    )


def test_the_stale_timer_of_current_releases(cluster, tolerate):
    tolerations = [o.toleration(f"{NOT_READY}:NoExecute", 3), o.toleration("special:NoExecute", 5000)]
    cluster.create(o.node("new", taints=[f"{NOT_READY}:NoExecute", "special=true:NoExecute"]))
    cluster.create(o.deployment("worker", tolerations=tolerations), settle=False)
    pod = cluster.wait_until(lambda: cluster.names("Pod", fields="spec.nodeName=new"))[0]
    cluster.untaint("new", taint=o.taint(f"{NOT_READY}:NoExecute"), settle=False)
    cluster.wait_until(lambda: pod not in cluster.names("Pod"))
    cluster.wait_until(lambda: cluster.names("Event", fields="reason=TaintManagerEviction"))

    answer = Answer(tolerate("why", f"pod/{pod}", "-o", "json"))
    assert (answer.code, answer.codes[0], answer.tolerating) == (1, "stale-eviction-timer", set())
    assert answer.lacks([NOT_READY, "tolerationSeconds 3", "special=true"]) == []


def test_a_deleted_pod_is_explained_from_its_events(cluster, tolerate):
    cluster.create(o.node("only"), o.deployment("shop/cart"))
    [pod] = cluster.names("Pod")
    cluster.taint(taint=o.taint("team=risk:NoExecute"))
    cluster.wait_until(lambda: cluster.names("Event", fields="reason=TaintManagerEviction"))

    answer = Answer(tolerate("why", f"pod/{pod}", "-n", "shop", "-o", "json"))
    assert answer.codes == ["evicted-by-taint", "pending-on-taint"]
    assert answer.findings[0]["certainty"] == "proven"
    assert tolerate(*answer.report["nextCommand"].split()[1:], "--yes").code == 0
    assert [each["spec"]["nodeName"] for each in cluster.pods() if "deletionTimestamp" not in each["metadata"]] == [
        "only"
    ]


def test_a_webhook_that_blocks_its_own_backend(cluster, tolerate):
    cluster.create(o.node("only"), o.service("policy/guard"), o.webhook("policy/guard", resources=["pods"]))
    cluster.wait_until(lambda: cluster.kubectl("run", "probe", "--image=x", "--dry-run=server", check=False).code)
    cluster.create(o.deployment("policy/guard"), settle=False)
    cluster.wait_until(lambda: cluster.names("Event", fields="reason=FailedCreate"))
    assert Answer(tolerate("why", "Deployment/policy/guard", "-o", "json")).codes == ["webhook-deadlock"]


def test_events_that_cannot_be_read_are_unseen(cluster, tolerate):
    cluster.create(o.node("only"), o.pod("fine"), o.rights("reader", (["list"], ["pods", "nodes"])))
    result = tolerate("why", "pod/fine", "--as", "reader", "-o", "json")
    assert result.code == 3
    assert any(line.startswith("events:") for line in result.json["unseen"])
    assert tolerate("why", "pod/gone", "--as", "reader").code == 3
