"""Seeded clusters with objects of a realistic size, and a mix of affinities, spread constraints and pools."""

from collections.abc import Iterator
from random import Random

from tests.support import objects as o
from tolerate.sandbox.box import sample

POOLS = ("general", "memory", "compute")
ZONES = ("us-west-2a", "us-west-2b", "us-west-2c")
TAINT, SELECTOR = "dedicated=batch:NoExecute", "pool=compute"
PODS_PER_NODE = 30
TIME = "2026-01-05T10:00:00Z"


def nodes(number, *, unique=False):
    """A third of them are in the pool that the taint reaches."""
    return [_node(index, unique) for index in range(number)]


def _node(index, unique):
    pool, zone = POOLS[index % 3], ZONES[index // 3 % 3]
    labels = {"pool": pool, o.ZONE: zone, "eks.amazonaws.com/nodegroup": pool}
    labels |= {f"example.com/feature-{n}": "true" for n in range(12)}
    taints = [f"example.com/own-{index}=1:NoSchedule"] if unique and index % 10 == 9 else None
    node = o.node(
        f"ip-10-0-{index // 250}-{index % 250}", labels=labels, taints=taints, cpu=f"{32000 + index * unique}m"
    )
    conditions = [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")]
    node["status"]["conditions"] = [
        {
            "type": kind,
            "status": status,
            "reason": f"Kubelet{kind}",
            "lastHeartbeatTime": TIME,
            "lastTransitionTime": TIME,
        }
        for kind, status in conditions
    ]
    node["status"]["images"] = [
        {"names": [f"registry.example.com/image-{n}@sha256:{n:064}"], "sizeBytes": 10**8} for n in range(20)
    ]
    return node


def system():
    """The nine and their Services, as in the demo, free to run on any node."""
    kept = ("DaemonSet", "Deployment", "Service")
    items = [item for item in sample() if item["kind"] in kept and item["metadata"]["namespace"] in _SYSTEM_NAMESPACES]
    for item in items:
        item["spec"].get("template", {}).get("spec", {}).pop("nodeSelector", None)
    return [item for item in items if "nvidia" not in item["metadata"]["name"]]


_SYSTEM_NAMESPACES = ("kube-system", "cert-manager", "moco-system", "monitoring")


def applications(pods, seed, *, replicas=None):
    """Deployments with this many pods in all."""
    random, index = Random(seed), 0
    while pods > 0:
        count = min(replicas or random.choice([1, 2, 2, 3, 3, 5, 8, 12, 20, 60]), pods)
        yield _application(random, f"team-{index % 60}", f"service-{index}", count)
        pods, index = pods - count, index + 1


def _application(random, namespace, name, replicas):
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10, "timeoutSeconds": 1}
    main = o.container(
        image=f"registry.example.com/{namespace}/{name}:1.{random.randint(0, 99)}.0",
        requests={"cpu": f"{random.randint(20, 400)}m", "memory": f"{random.randint(64, 900)}Mi"},
        args=["--listen=:8080", "--log-format=json"],
        env=[{"name": f"SETTING_{n}", "value": f"value-{random.getrandbits(64):x}"} for n in range(8)],
        ports=[{"name": "http", "containerPort": 8080}],
        readiness_probe=probe,
        liveness_probe=probe,
        volume_mounts=[{"name": "config", "mountPath": "/etc/service"}],
    )
    rules = [
        {},
        {},
        {"node_selector": {"pool": random.choice(POOLS)}},
        {"affinity": o.node_affinity({o.ZONE: random.sample(ZONES, 2)})},
        {"affinity": o.anti_affinity(name)},
        {"topology_spread_constraints": [o.spread(name, o.ZONE)]},
        {"topology_spread_constraints": [o.spread(name, max_skew=3)]},
        {"tolerations": ["dedicated=batch:NoExecute"]},
    ]
    return o.deployment(
        f"{namespace}/{name}",
        replicas,
        labels={"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": namespace, "version": "v1"},
        containers=[main],
        volumes=[{"name": "config", "configMap": {"name": name}}],
        **(random.choice(rules) if replicas < 1000 else rules[6]),
    )


def dump(pods, seed=1, shape="mixed") -> Iterator[dict]:
    """A running cluster as kubectl would list it. `shape` is mixed, unique-pods, unique-nodes or one-workload."""
    hosts = nodes(max(pods // PODS_PER_NODE, 3), unique=shape == "unique-nodes")
    yield from hosts
    names = [node["metadata"]["name"] for node in hosts]
    by_pool = {pool: names[index::3] for index, pool in enumerate(POOLS)}
    daemons = sum(item["kind"] == "DaemonSet" for item in system())
    replicas = {"unique-pods": 1, "one-workload": pods}.get(shape)
    turn = 0
    for item in (*system(), *applications(pods - daemons * len(names), seed, replicas=replicas)):
        if item["kind"] == "Service":
            yield item
            continue
        spec = item["spec"]
        allowed = by_pool.get(spec["template"]["spec"].get("nodeSelector", {}).get("pool"), names)
        count = len(names) if item["kind"] == "DaemonSet" else spec.setdefault("replicas", 1)
        homes = [allowed[(turn + n) % len(allowed)] for n in range(count)]
        turn += count
        for each in o.with_pods(item, *homes):
            yield _running(each) if each["kind"] == "Pod" else each


def _running(pod):
    """With what the API server and the kubelet add."""
    name, spec = pod["metadata"]["name"], pod["spec"]
    pod["metadata"] |= {"uid": f"{abs(hash(name)):036}", "creationTimestamp": TIME, "resourceVersion": "123456789"}
    defaults = [o.toleration(f"node.kubernetes.io/{key}:NoExecute", 300) for key in ("not-ready", "unreachable")]
    token = {"name": "kube-api-access", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    spec |= {"tolerations": [*spec.get("tolerations", ()), *defaults], "volumes": [*spec.get("volumes", ()), token]}
    spec |= {
        "dnsPolicy": "ClusterFirst",
        "priority": 0,
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
    }
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    pod["status"] |= {
        "conditions": [{"type": k, "status": "True", "lastProbeTime": None, "lastTransitionTime": TIME} for k in kinds],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "containerID": f"containerd://{abs(hash(name)):064}",
                "ready": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": TIME}},
            }
            for container in spec["containers"]
        ],
        "qosClass": "Burstable",
        "startTime": TIME,
    }
    return pod


def is_evicted(pod, tainted):
    """Worked out apart from the product, so that each timed run's answer can be checked."""
    safe = any(
        each.get("key") in (None, "dedicated")
        and each.get("effect") in (None, "NoExecute")
        and "tolerationSeconds" not in each
        for each in pod["spec"].get("tolerations", ())
    )
    return pod["spec"].get("nodeName") in tainted and not safe
