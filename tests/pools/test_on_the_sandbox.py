import json
from random import Random

import pytest

from tests.support import objects as o
from tests.support.migration import node_pool
from tests.support.random_clusters import ZONES, random_cluster

# More than any workload has replicas, since the pool has no limit.
NODES_PER_ZONE = 5


def bound(cluster):
    return [pod["metadata"]["name"].split("-")[0] for pod in cluster.pods() if pod["spec"].get("nodeName")]


@pytest.mark.parametrize("seed", range(3))
def test_swapping_the_nodes_strands_the_predicted_workloads(cluster, tolerate, seed):
    random = Random(seed)
    nodes, workloads = random_cluster(random)
    cluster.create(nodes)
    cluster.create(workloads)
    running = bound(cluster)
    zones, labels = random.sample(ZONES, 2), {"pool": random.choice("xy")}
    pool = node_pool("new", ("kubernetes.io/arch", "In", "amd64"), (o.ZONE, "In", *zones), labels=labels)

    report = tolerate("check", "--remove", "pool", "--add", "-", "-o", "json", stdin=json.dumps(pool)).json

    # They lack the workloads' own resources, as Karpenter launches no node for a resource that no instance type has.
    cluster.create(
        [o.node(f"new-{zone}-{n}", labels={o.ZONE: zone, **labels}) for zone in zones for n in range(NODES_PER_ZONE)],
        settle=False,
    )
    for node in nodes:
        cluster.delete(f"Node/{node['metadata']['name']}")
    cluster.settle()
    for pod in cluster.pods():
        if pod["spec"].get("nodeName", "new").startswith(tuple(node["metadata"]["name"] for node in nodes)):
            cluster.delete(f"Pod/default/{pod['metadata']['name']}")
    cluster.settle()

    after = bound(cluster)
    movable = [entry for entry in report["workloads"] if not entry["ref"].startswith("DaemonSet")]
    names = {entry["ref"].split("/")[-1]: entry["stranded"] > 0 for entry in movable}
    assert names == {name: after.count(name) < running.count(name) for name in names}
    assert set(names.values()) == {True, False}
