"""Node `a` gets the taint. Each row says what becomes of the workload `default/w`."""

import pytest

from tests.support import objects as o
from tests.support.objects import ZONE, daemonset, deployment, node, pod, with_pods
from tests.support.offline import snapshot_of
from tolerate.api.check import check
from tolerate.platforms.locks import parse_taint
from tolerate.simulate.request import change_for

A = node("a", labels={ZONE: "1"}, cpu=4, resources={"example.com/gpu": "1"})
B = node("b", labels={ZONE: "2"}, cpu=4)
TIMED = [o.toleration(":NoExecute", 300)]


def checked(*objects, taint="t=1:NoExecute", nodes=("a",)):
    snapshot = snapshot_of(*objects)
    return check(snapshot, change_for(snapshot, [parse_taint(taint)], names=nodes))


def subject(report):
    return next(impact for impact in report.workloads if impact.ref.endswith("/w"))


def w(*nodes, kind=deployment, **fields):
    return with_pods(kind("w", **fields), *nodes)


def retolerated(objects, *tolerations):
    """The same, with other tolerations on the live pods alone."""
    patched = {"tolerations": [o.toleration(each) for each in tolerations]}
    return [item | {"spec": item["spec"] | patched} if item["kind"] == "Pod" else item for item in objects]


CASES = {
    "it tolerates the taint": ([w("a", tolerations=["t"])], "unaffected", 0),
    "it runs elsewhere": ([w("b")], "unaffected", 0),
    "another node has room": ([w("a")], "moves", 0),
    "its selector pins it": ([w("a", node_selector={ZONE: "1"})], "down", 1),
    "its node affinity pins it": ([w("a", affinity=o.node_affinity({ZONE: "1"}))], "down", 1),
    "nothing recreates a bare pod": ([pod("w", node_name="a")], "down", 1),
    "room for one of two": ([w("a", "a", requests={"cpu": 3})], "degraded", 1),
    "a finished pod holds no room": (
        [w("a", requests={"cpu": 4}), pod("x", node_name="b", requests={"cpu": 4}, phase="Succeeded")], "moves", 0,
    ),
    "no other node has the device": ([w("a", requests={"example.com/gpu": 1})], "down", 1),
    "the host port is taken": ([w("a", host_ports=[80]), pod("x", node_name="b", host_ports=[80])], "down", 1),
    "it shuns its own pods": ([w("a", "b", affinity=o.anti_affinity("w"))], "degraded", 1),
    "another pod shuns it": ([w("a"), pod("x", node_name="b", affinity=o.anti_affinity("w"))], "down", 1),
    "a pod of another namespace does not": (
        [w("a"), pod("other/x", node_name="b", affinity=o.anti_affinity("w"))], "moves", 0,
    ),
    "its companion stays behind": (
        [w("a", affinity=o.pod_affinity("x")), with_pods(deployment("x", tolerations=["t"]), "a")], "down", 1,
    ),
    "its companion moves too": (
        [w("a", affinity=o.pod_affinity("x"), requests={"cpu": 1}), with_pods(deployment("x"), "a")], "moves", 0,
    ),
    "it wants only its own company": ([w("a", "a", affinity=o.pod_affinity("w"))], "moves", 0),
    "a tainted zone still counts for spread": (
        [w("a", "b", topology_spread_constraints=[o.spread("w", ZONE)])], "degraded", 1,
    ),
    "unless taints are honoured": (
        [w("a", "b", topology_spread_constraints=[o.spread("w", ZONE, node_taints_policy="Honor")])], "moves", 0,
    ),
    "its volume is in the tainted zone": (
        [w("a", claims=["data"]), o.pvc("data", "disk"), o.pv("disk", {ZONE: "1"})], "down", 1,
    ),
    "its volume was not read": ([w("a", claims=["data"])], "unknown", 0),
    "it has another scheduler": ([w("a", scheduler_name="volcano")], "unknown", 0),
    "it fits only by preemption": (
        [w("a", priority=10, requests={"cpu": 3}), pod("x", node_name="b", requests={"cpu": 3})], "moves", 0,
    ),
    "there is nothing lower to preempt": (
        [w("a", priority=9, requests={"cpu": 3}), pod("x", node_name="b", priority=9, requests={"cpu": 3})], "down", 1,
    ),
    "a timed toleration lets it back": ([w("a", tolerations=TIMED)], "loops", 0),
    "a Job out of retries": ([w("a", kind=o.job, spec={"backoffLimit": 0})], "down", 1),
    "a Job with retries": ([w("a", kind=o.job)], "moves", 0),
    "a static pod keeps running": (
        [pod("w", node_name="a", annotations={"kubernetes.io/config.mirror": "x"})], "unaffected", 0,
    ),
    "only its pods were patched": ([retolerated(w("a", node_selector={ZONE: "1"}), "t")], "fragile", 0),
    "a CronJob's next pod has no place": ([pod("x"), o.cronjob("w", node_selector={ZONE: "1"})], "fragile", 0),
    "it is scaled to zero": ([pod("x", node_name="b"), deployment("w", 0, node_selector={ZONE: "1"})], "unaffected", 0),
    "a DaemonSet cannot move": ([w("a", "b", kind=daemonset)], "degraded", 1),
    "a DaemonSet goes by its template": ([retolerated(w("a", "b", kind=daemonset), "t")], "degraded", 1),
    "a DaemonSet's stale pod is replaced": ([retolerated(w("a", kind=daemonset, tolerations=["t"]))], "moves", 0),
    "a DaemonSet with a timer": ([w("a", "b", kind=daemonset, tolerations=TIMED)], "loops", 0),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "outcome", "stranded"), CASES.values(), ids=CASES)
def test_outcome(objects, outcome, stranded):
    report = checked(A, B, objects)
    assert (subject(report).outcome, subject(report).stranded) == (outcome, stranded)
    assert bool(report.unseen) == (outcome == "unknown")


@pytest.mark.parametrize(
    ("objects", "outcome"),
    [(w("a"), "unaffected"), (w("a", node_selector={ZONE: "1"}), "fragile"), (w("a", "b", kind=daemonset), "fragile")],
)
def test_no_schedule_evicts_nothing(objects, outcome):
    impact = subject(checked(A, B, objects, taint="t=1:NoSchedule"))
    assert (impact.outcome, impact.evictions, impact.evicted_after) == (outcome, (), None)


def test_a_cordoned_node_takes_no_replacement():
    assert subject(checked(A, node("b", unschedulable=True), w("a"))).outcome == "down"


def test_a_node_at_its_volume_limit_takes_no_replacement():
    drivers = {"drivers": [{"name": "disk.example.com", "allocatable": {"count": 1}}]}
    limit = o.manifest("storage.k8s.io/v1", "CSINode", "b", namespaced=False, spec=drivers)
    disks = [[o.pvc(name, name), o.pv(name)] for name in ("one", "two")]
    objects = [A, B, disks, w("a", claims=["one"]), pod("x", node_name="b", claims=["two"])]
    assert [subject(checked(objects, *more)).outcome for more in ([], [limit])] == ["moves", "down"]


@pytest.mark.parametrize(
    ("objects", "outcome"),
    [(w(None), "down"), (w("b", kind=daemonset), "degraded"), (w(None, requests={"cpu": 99}), "unaffected")],
)
def test_in_the_outage_pods_that_are_already_gone_count(objects, outcome):
    others = node("b", taints=["other:NoSchedule"]) if objects[0]["kind"] == "Deployment" else B
    assert subject(checked(node("a", taints=["t=1:NoExecute"]), others, objects)).outcome == outcome


def test_a_lost_application_is_a_warning_and_a_lost_system_workload_an_error():
    application = checked(A, w("a"))
    system = checked(A, w("a", priority_class_name="system-cluster-critical"))
    assert [(r.exit_code(), r.findings[0].remedy.action) for r in (application, system)] == [
        (0, "add-nodes"),
        (1, "tolerate"),
    ]
    assert application.exit_code("warning") == 1


def test_pods_of_another_controller_are_grouped_under_it():
    owner = o.manifest("apps.kruise.io/v1", "StatefulSet", "w")
    report = checked(A, B, [pod(f"w-{n}", owner=owner, node_name="a") for n in range(2)])
    assert [(i.ref, i.outcome, len(i.evictions)) for i in report.workloads] == [
        ("StatefulSet.apps.kruise.io/default/w", "moves", 2)
    ]


def test_an_autoscaler_is_mentioned_and_not_counted_on():
    scaler = deployment("scaler", containers=[o.container(args=["--node-group-auto-discovery=x"])])
    report = checked(A, B, w("a", node_selector={ZONE: "1"}), with_pods(scaler, "b"))
    assert subject(report).outcome == "down"
    assert "autoscaler-may-help" in [finding.code for finding in report.findings]


@pytest.mark.parametrize(("objects", "kind"), [([A, deployment("w")], "pods"), (w("a"), "nodes")])
def test_half_a_dump_is_not_called_safe(objects, kind):
    report = checked(objects, nodes=())
    assert report.exit_code() == 3
    assert report.unseen[0].startswith(kind)


@pytest.mark.parametrize(
    ("taint", "nodes", "reached"),
    [
        ("sunk", [node("c", labels=o.COMPUTE), node("d", taints=[o.LOCK])], {"c", "d"}),
        ("sunk", [node("c"), pod("slurmd", labels=o.COMPUTE, node_name="c")], {"c"}),
        ("t:NoExecute", [node("c", labels=o.COMPUTE), node("d", taints=["t:NoExecute"])], {"d"}),
        ("sunk", [node("c")], {"a", "c"}),
    ],
)
def test_the_nodes_that_a_taint_reaches(taint, nodes, reached):
    assert set(change_for(snapshot_of(A, nodes), [parse_taint(taint)]).taints_on) == reached
