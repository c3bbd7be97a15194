"""Node `a` is drained. What its replacement is made from, whether it is admitted, and where its volumes let it run."""

import pytest

from tests.support import objects as o
from tests.support.checked import budget, changed, policy, unready, w
from tests.support.objects import HOSTNAME, ZONE
from tests.support.stories import at

A, B, C = (o.node(name, labels={ZONE: name}, cpu=4) for name in "abc")
DRIVER = "disk.example.com"
STORAGE = "storage.k8s.io/v1"


def storage_class(provisioner=DRIVER, *zones, **fields):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}] if zones else None
    own = {"volume_binding_mode": "WaitForFirstConsumer", "allowed_topologies": allowed} | fields
    return o.manifest(STORAGE, "StorageClass", "s", namespaced=False, provisioner=provisioner, **own)


def ephemeral(*nodes, **spec):
    claim = {"storageClassName": "s", "resources": {"requests": {"storage": "1Gi"}}} | spec
    return w(*nodes, volumes=[{"name": "e", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}])


def free_volume(node):
    return changed([o.pv("free", {HOSTNAME: node})], spec={"storageClassName": "s"})


def drivers(node, *names):
    return o.manifest(STORAGE, "CSINode", node, namespaced=False, spec={"drivers": [{"name": name} for name in names]})


def resized(cpu, to):
    return changed(w("a", cpu=cpu), spec={"containers": [o.container(requests={"cpu": to})]})


def quota(used=None, scopes=None, **hard):
    spec = {"hard": {name.replace("_", "."): amount for name, amount in hard.items()}, "scopes": scopes}
    return o.manifest("v1", "ResourceQuota", "q", spec=spec, status={"used": used})


def limit_range(**bounds):
    return o.manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Container", **bounds}]})


def enforcing(level):
    return o.namespace("default", labels={"pod-security.kubernetes.io/enforce": level})


def priority_class(name, value=1):
    return o.manifest("scheduling.k8s.io/v1", "PriorityClass", name, namespaced=False, value=value)


LOCAL = storage_class("kubernetes.io/no-provisioner")
DISK = [o.pvc("d", "v"), o.pv("v")]
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
CASES = {
    "its driver is on the other node": (
        [w("a", claims=["d"]), DISK, drivers("a", DRIVER), drivers("b", DRIVER)], ("moves", 0),
    ),
    "its driver is not": ([w("a", claims=["d"]), DISK, drivers("a", DRIVER), drivers("b")], ("down", 1)),
    "a new volume can be made anywhere": ([ephemeral("a"), storage_class()], ("moves", 0)),
    "or only in the drained zone": ([ephemeral("a"), storage_class(DRIVER, "a")], ("down", 1)),
    "as the default class has it": (
        [ephemeral("a", storageClassName=None), storage_class(DRIVER, "a", annotations=DEFAULT)], ("down", 1),
    ),
    "an unbound claim follows its pod too": (
        [w("a", claims=["d"]), o.pvc("d", storage_class_name="s"), storage_class(DRIVER, "b")], ("moves", 0),
    ),
    "no local volume is free": ([ephemeral("a"), LOCAL], ("down", 1)),
    "one is, for two pods": ([ephemeral("a", "a"), LOCAL, free_volume("b")], ("degraded", 1)),
    "one is, and too small": (
        [ephemeral("a", resources={"requests": {"storage": "2Gi"}}), LOCAL, free_volume("b")], ("down", 1),
    ),
    "the pod was made smaller than its template": ([resized(5, 1)], ("down", 1)),
    "or larger": ([resized(1, 5)], ("moves", 0)),
    "by a webhook, perhaps": ([resized(1, 5), o.webhook("vpa", mutating=True)], ("down", 1)),
    "a full quota has room once the old pod has gone": ([w("a", "b", cpu=1), quota(cpu=2)], ("moves", 0)),
    "one that was lowered has not": ([w("a", "a", "b", cpu=1), quota(requests_cpu=2)], ("degraded", 1)),
    "its status counts": ([w("a"), quota({"pods": "3"}, pods=2)], ("down", 1)),
    "a quota on what the template omits": ([w("a"), quota(limits_memory="9Gi")], ("down", 1)),
    "which a LimitRange fills in": (
        [w("a"), quota(limits_memory="9Gi"), limit_range(default={"memory": "1Gi"})], ("moves", 0),
    ),
    "a quota of another scope": ([w("a", cpu=1), quota(scopes=["BestEffort"], pods=0)], ("moves", 0)),
    "a newer LimitRange makes it too large": ([w("a"), limit_range(defaultRequest={"cpu": 5})], ("down", 1)),
    "its request is over the default limit": ([w("a", cpu=2), limit_range(default={"cpu": 1})], ("down", 1)),
    "its PriorityClass is gone": ([w("a", priority_class_name="gone"), priority_class("other")], ("down", 1)),
    "Pod Security came later": ([w("a", host_paths=["/var"]), enforcing("baseline")], ("down", 1)),
    "and a level that it meets": ([w("a"), enforcing("baseline")], ("moves", 0)),
    "or does not": ([w("a"), enforcing("restricted")], ("down", 1)),
    "it is scaled to zero": ([o.deployment("w", 0, node_selector={ZONE: "a"}), w("b", name="x")], ("fragile", 0)),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "fate"), CASES.values(), ids=CASES)
def test_outcome(check, objects, fate):
    answer = check("--drain a", A, B, objects)
    assert (answer.fate(), answer.unseen) == (fate, [])


def test_the_scheduler_may_pick_a_node_that_lacks_the_driver(check):
    registered = [drivers(name, DRIVER) for name in "ab"], drivers("c")
    answer = check("--drain a", A, B, C, w("a", claims=["d"]), DISK, registered)
    assert "disk.example.com does not run there" in answer.finding("tight-fit")["remedy"]["text"]


def test_a_shared_read_write_once_volume_holds_the_drain(check):
    answer = check("--drain a", A, B, w("a", "a", claims=["d"]), DISK, budget(maxUnavailable=1))
    assert (answer.drain["finishes"], "attached to another node" in answer.words) == (False, True)


def test_the_remedy_names_the_volumes_zone_and_not_the_commonest_reason(check):
    nodes = [
        o.node(name, labels={ZONE: zone, "role": role}) for name, zone, role in ("a1d", "b2d", "c1w", "d1w", "e1w")
    ]
    objects = w("a", claims=["d"], node_selector={"role": "d"}), o.pvc("d", "v"), o.pv("v", {ZONE: "1"})
    remedy = check("--drain a", nodes, objects).finding("workload-down")["remedy"]
    assert (remedy["action"], f"{ZONE}=1" in remedy["text"]) == ("add-nodes", True)


def test_a_timer_that_runs_already_takes_the_other_replica(check):
    taint = o.taint("t:NoExecute") | {"timeAdded": at(-100)}
    tainted = changed(
        [o.node("b", taints=[taint], unschedulable=True)],
        status={"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": at(0)}]},
    )
    answer = check("--drain a", A, tainted, C, w("a", "b", tolerations=[o.toleration("t", 300)]))
    assert [eviction["after"] for eviction in answer["w"]["evictions"]] == [0, 200]


def test_a_stateful_set_comes_back_from_the_revision_that_fails(check):
    objects = changed(unready(w("a", "b", "b", kind=o.statefulset)), at=0, status={"updateRevision": "new"})
    for position, revision in enumerate(("old", "old", "new"), 1):
        changed(objects, at=position, metadata={"labels": {"app": "w", "controller-revision-hash": revision}})
    answer = check("--drain a", A, B, objects)
    assert (answer.fate(), "the revision of w-2" in answer.words) == (("degraded", 1), True)


NOT_REPLACED = {
    "its controller is being deleted": changed(w("a", kind=o.statefulset), at=0, metadata={"deletionTimestamp": at(0)}),
    "its RuntimeClass is gone": w("a", runtime_class_name="gone"),
    "its StorageClass is gone": [storage_class(), ephemeral("a", storageClassName="gone")],
    "a Job's work queue is empty": changed(w("a", kind=o.job, spec={"parallelism": 2}), at=0, status={"succeeded": 1}),
}


@pytest.mark.parametrize("objects", NOT_REPLACED.values(), ids=NOT_REPLACED)
def test_no_replacement_comes(check, objects):
    assert check("--drain a", A, B, objects).fate() == ("down", 1)


@pytest.mark.parametrize(
    ("made", "action", "resource", "outcome"),
    [
        (2, "Deny", "pods", "unknown"),
        (0, "Deny", "pods", "moves"),
        (2, "Warn", "pods", "moves"),
        (2, "Deny", "secrets", "moves"),
    ],
)
def test_a_policy_that_is_newer_than_the_pod_may_refuse_its_replacement(check, made, action, resource, outcome):
    newer = changed(policy(resource, action=action), metadata={"creationTimestamp": f"202{made}-01-01T00:00:00Z"})
    objects = changed(w("a"), metadata={"creationTimestamp": "2021-01-01T00:00:00Z"})
    assert check("--drain a", A, B, objects, newer).fate() == (outcome, 0)


def test_the_remedy_names_min_domains(check):
    spread = o.spread("w", ZONE, min_domains=3, node_taints_policy="Honor")
    answer = check("--drain a", A, B, C, w("a", "b", "c", topology_spread_constraints=[spread]))
    assert answer.finding("workload-degraded")["remedy"]["text"].endswith("or lower its minDomains of 3.")
