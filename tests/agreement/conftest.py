"""Seeded dumps of clusters in which something is wrong, and every name in them that a user is free to choose."""

from random import Random

import pytest

from tests.support import objects as o

TAINTS = (
    "sunk.coreweave.com/lock=true:NoExecute",
    "free-key=free-value:NoExecute",
    "free-key=free-other:NoSchedule",
    "node.cloudprovider.kubernetes.io/shutdown:NoSchedule",
    "karpenter.sh/disrupted:NoSchedule",
    "node.kubernetes.io/unreachable:NoExecute",
)
SIGNS = (
    {},
    {},
    {"priority_class_name": "system-cluster-critical"},
    {"host_paths": ["/var/log"]},
    {"host_paths": ["/opt/cni/bin"], "host_network": True},
)


def troubled(random):
    """Every free name starts with `free-`."""
    taint = random.choice(TAINTS)
    nodes = [
        o.node(
            f"free-node{n}",
            labels={"free-label": random.choice(["free-left", "free-right"])},
            taints=[taint] if random.random() < 0.6 else None,
            cpu=random.choice([4, 16]),
        )
        for n in range(random.randint(2, 5))
    ]
    return [*nodes, *(_workload(random, n, nodes, taint) for n in range(random.randint(3, 7)))]


def _workload(random, number, nodes, taint):
    name = f"{random.choice(['kube-system', 'free-team'])}/free-work{number}"
    tolerations = random.choice([None, None, [taint], [o.toleration(":NoExecute", 300)], [o.EVERYTHING]])
    selector = random.choice([None, None, {"free-label": "free-left"}])
    fields = {"tolerations": tolerations, "node_selector": selector, **random.choice(SIGNS)}
    # NoSchedule leaves a pod that was there first.
    stays = tolerations or not taint.endswith("NoExecute")
    homes = [
        node["metadata"]["name"]
        for node in nodes
        if (selector or {}).items() <= node["metadata"]["labels"].items() and (stays or not node["spec"].get("taints"))
    ]
    build = random.choice([o.daemonset, o.deployment, o.deployment, o.statefulset, o.job])
    if build is o.daemonset:
        return o.with_pods(build(name, **fields), *homes)
    hook = [o.service(name), o.webhook(name)] if random.random() < 0.2 else []
    return [*o.with_pods(build(name, **fields), random.choice(homes or [None])), *hook]


@pytest.fixture(params=range(60))
def objects(request):
    return list(o.flatten(troubled(Random(request.param))))
