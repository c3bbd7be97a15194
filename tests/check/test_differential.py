"""Predict, apply the taint, and compare with what the real controllers and scheduler then do."""

import os
from contextlib import suppress
from random import Random

import pytest

from tests.support import objects as o
from tests.support.random_clusters import random_cluster

TAINT = "t=1:NoExecute"
SEEDS = range(int(os.environ.get("TOLERATE_SEEDS", "8")))


def bound(cluster):
    """For each workload's name, its bound pods' names by uid."""
    found = {}
    for pod in cluster.pods():
        if pod["spec"].get("nodeName"):
            name = pod["metadata"]["name"]
            found.setdefault(name.split("-")[0], {})[pod["metadata"]["uid"]] = name
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_the_real_controllers_do_as_predicted(cluster, tolerate, seed):
    random = Random(seed)
    nodes, workloads = random_cluster(random)
    cluster.create(nodes)
    cluster.create(workloads)
    # A replica that is Pending already would compete with the replacements, so scale each to what runs.
    running = bound(cluster)
    for item in o.flatten(workloads):
        if "replicas" in item["spec"] and item["kind"] != "StatefulSet":
            name = item["metadata"]["name"]
            cluster.patch(f"{item['kind']}/default/{name}", {"spec": {"replicas": len(running.get(name, ()))}})
    cluster.settle()
    before = bound(cluster)
    chosen = random.sample([node["metadata"]["name"] for node in nodes], random.randint(1, len(nodes) - 1))

    report = tolerate("check", TAINT, *(f"--node={name}" for name in chosen), "-o", "json").json
    # Barred meanwhile, a node takes no replacement in the moment before its own taint lands.
    cluster.taint(*chosen, taint=o.taint(TAINT.replace("NoExecute", "NoSchedule")), settle=False)
    cluster.taint(*chosen, taint=o.taint(TAINT))
    cluster.untaint(*chosen, taint=o.taint(TAINT.replace("NoExecute", "NoSchedule")))

    def actual():
        after = bound(cluster)
        return {
            name: (sorted(pods[uid] for uid in pods.keys() - after.get(name, {})), len(pods) - len(after.get(name, {})))
            for name, pods in before.items()
        }

    predicted = {
        name: ([eviction["pod"] for eviction in entry["evictions"]], entry["stranded"])
        for entry in report["workloads"]
        if (name := entry["ref"].split("/")[-1]) in before
    }
    # On a busy machine the scheduler can seem to have finished before it has.
    with suppress(AssertionError):
        cluster.wait_until(lambda: actual() == predicted, 10)
    cluster.settle()
    assert (report["unseen"], predicted) == ([], actual())
    assert any(evicted for evicted, _ in predicted.values())


def test_a_timer_evicts_when_predicted_and_then_loops(cluster, tolerate):
    cluster.create(o.node("n"), o.deployment("w", tolerations=[o.toleration(":NoExecute", 2)]))
    (entry,) = tolerate("check", TAINT, "-o", "json").json["workloads"]
    assert (entry["outcome"], entry["evictions"][0]["after"]) == ("loops", 2)
    seen = cluster.uids()
    cluster.taint(taint=o.taint(TAINT), settle=False)
    cluster.wait_until(lambda: seen.update(cluster.uids()) or len(seen) >= 3)


@pytest.mark.parametrize(("policy", "stranded"), [("OrderedReady", 2), ("Parallel", 1)])
def test_a_stateful_set_waits_for_an_earlier_pod(cluster, tolerate, policy, stranded):
    """Only the volume of the middle pod is tied to the tainted node."""
    cluster.create(o.node("a", labels={o.ZONE: "1"}))
    for n in range(3):
        cluster.create(o.pv(f"v{n}", {o.ZONE: "1"} if n == 1 else None), o.pvc(f"data-w-{n}", f"v{n}"))
    claim = {"metadata": {"name": "data"}, "spec": o.pvc("data")["spec"]}
    spec = {"podManagementPolicy": policy, "volumeClaimTemplates": [claim]}
    cluster.create(o.statefulset("w", 3, spec=spec, termination_grace_period_seconds=0))
    cluster.wait_until(lambda: len(bound(cluster).get("w", ())) == 3)
    cluster.create(o.node("b", labels={o.ZONE: "2"}))
    (entry,) = tolerate("check", TAINT, "--node=a", "-o", "json").json["workloads"]
    cluster.taint("a", taint=o.taint(TAINT))
    cluster.wait_until(lambda: [pod["spec"].get("nodeName") for pod in cluster.pods()].count("b") == 3 - stranded)
    cluster.settle()
    assert (entry["stranded"], len(bound(cluster)["w"])) == (stranded, 3 - stranded)
