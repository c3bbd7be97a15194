"""Seeded clusters that use every placement rule, and whose outcome does not hang on the scheduler's luck."""

from tests.support import objects as o
from tests.support.objects import HOSTNAME, ZONE

ZONES = ("z1", "z2", "z3")
TOLERATIONS = (
    None, None, None, None, ["t=1:NoExecute"], ["t:NoSchedule"], ["t=2:NoExecute"], [":NoExecute"], ["old"],
    ["old", "t"], [{"key": "t"}], [o.EVERYTHING],
)  # fmt: skip


def random_cluster(random):
    """Workloads do not compete: each counts a resource and a port of its own."""
    count = random.randint(10, 14)
    nodes = [
        o.node(
            f"n{n}",
            labels={ZONE: random.choice(ZONES), "pool": random.choice("xy")},
            taints=["old:NoSchedule"] if random.random() < 0.2 else None,
            resources={f"example.com/r{index}": str(random.randint(0, 4)) for index in range(count)},
        )
        for n in range(random.randint(4, 7))
    ]
    return nodes, [o.daemonset("plain", tolerations=["old"]), *(_workload(random, index) for index in range(count))]


def _workload(random, index):
    name = f"w{index}"
    fields = {"tolerations": random.choice(TOLERATIONS), "termination_grace_period_seconds": 0}
    fields |= random.choice([{}, {}, {"node_selector": {"pool": random.choice("xy")}}])
    kind = random.choice([o.deployment] * 4 + [o.replicaset, o.statefulset, o.daemonset, o.daemonset, o.pod])
    if kind is o.daemonset or kind is o.pod:
        return [kind(name, **fields)]
    resource, zone = f"example.com/r{index}", random.choice(ZONES)
    sidecar = o.container("side", requests={resource: 1}, restart_policy="Always")
    policy = random.choice(["Honor", "Ignore"])
    rule = random.choice(
        [
            {},
            {"requests": {resource: random.randint(1, 2)}},
            {"requests": {resource: 1}, "init_containers": [sidecar]},
            {"requests": {resource: 1}, "init_containers": [o.container("init", requests={resource: 3})]},
            {"host_ports": [8000 + index]},
            {"affinity": o.anti_affinity(name, random.choice([HOSTNAME, ZONE]))},
            {"affinity": o.pod_affinity(name, random.choice([HOSTNAME, ZONE]))},
            {"affinity": o.node_affinity({ZONE: random.sample(ZONES, 2)})},
            {
                "topology_spread_constraints": [
                    o.spread(name, random.choice([HOSTNAME, ZONE]), node_taints_policy=policy)
                ]
            },
            {"claims": [name]},
        ]
    )
    spec = {"podManagementPolicy": "Parallel"} if kind is o.statefulset else None
    volumes = [o.pv(name, {ZONE: zone}), o.pvc(name, name)] if "claims" in rule else []
    return [*volumes, kind(name, random.randint(1, 4), spec=spec, **fields, **rule)]
