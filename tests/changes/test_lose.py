"""Nodes become unreachable."""

from random import Random

import pytest

from tests.support import objects as o
from tests.support.checked import budget, fits_schema, w
from tests.support.migration import karpenter, node_pool
from tests.support.objects import ZONE

NODES = [o.node(name, labels={ZONE: name[0]}, cpu=4) for name in ("a1", "a2", "a3", "a4", "b1")]
UNREACHABLE = "node.kubernetes.io/unreachable:NoExecute"
ONE_POD = [o.pv("v"), o.pvc("d", "v") | {"spec": {"volumeName": "v", "accessModes": ["ReadWriteOncePod"]}}]
CASES = {
    "no budget holds it": ("a1", [w("a1"), budget(minAvailable=1)], ("moves", 0)),
    "a StatefulSet's pod stays Terminating": ("a1", w("a1", "b1", kind=o.statefulset), ("degraded", 1)),
    "so does that of a Job which waits for it": (
        "a1", w("a1", kind=o.job, spec={"podReplacementPolicy": "Failed"}), ("down", 1),
    ),
    "any other Job replaces it": ("a1", w("a1", kind=o.job), ("moves", 0)),
    "it tolerates the dead node for ever": ("a1", w("a1", tolerations=[UNREACHABLE]), ("down", 1)),
    "a DaemonSet's pod is no loss": ("a1", w("a1", "b1", kind=o.daemonset), ("unaffected", 0)),
    "the terminating pod keeps its zone": ("a1", w("a1", "b1", affinity=o.anti_affinity("w", ZONE)), ("degraded", 1)),
    "but does not count for spread": (
        "a1", w("a1", "b1", topology_spread_constraints=[o.spread("w", ZONE)]), ("moves", 0),
    ),
    "it keeps a ReadWriteOncePod claim": ("a1", [w("a1", claims=["d"]), ONE_POD], ("down", 1)),
    "and in the end gives up a ReadWriteOnce one": (
        "a1", [w("a1", claims=["d"]), o.pv("v"), o.pvc("d", "v")], ("moves", 0),
    ),
    "half of a zone": ("a1,a2", w("a1"), ("moves", 0)),
    "three of a zone's four halt evictions": ("a1,a2,a3", w("a1"), ("down", 1)),
    "the whole zone does not": (f"{ZONE}=a", w("a1"), ("moves", 0)),
}  # fmt: skip


@pytest.mark.parametrize(("lost", "objects", "fate"), CASES.values(), ids=CASES)
def test_outcome(check, lost, objects, fate):
    answer = check(f"--lose {lost}", NODES, objects)
    assert (answer.fate(), answer.drain, answer.code) == (fate, None, int(fate[1] > 0))
    assert "tolerate" not in [finding["remedy"]["action"] for finding in answer.report["findings"]]


def test_pods_stop_at_once_and_are_evicted_by_their_timers(check):
    answer = check("--lose a1", NODES, w("a1"), w("a1", name="quick", tolerations=[o.toleration(UNREACHABLE, 20)]))
    assert [(answer[name]["fewestReady"], answer[name]["evictions"][0]["after"]) for name in ("w", "quick")] == [
        (0, 300),
        (0, 20),
    ]


def test_each_domain_is_lost_in_turn_and_the_worst_is_first(check):
    pinned = w("b1", name="dns", node_selector={ZONE: "b"}, priority_class_name="system-cluster-critical")
    objects = w("a1", "a2", name="db", kind=o.statefulset), w("a2", name="lone"), w("a3", "a4", name="web"), pinned
    answer = check("--lose-each node", NODES, objects)
    assert [(d["name"], d["down"], d["degraded"], d["interrupted"]) for d in answer.report["domains"]] == [
        ("b1", ["Deployment/default/dns"], [], []),
        ("a2", [], ["StatefulSet/default/db"], ["Deployment/default/lone"]),
        ("a1", [], ["StatefulSet/default/db"], []),
        ("a3", [], [], []),
        ("a4", [], [], []),
    ]
    assert (answer.code, answer.fate("db"), fits_schema(answer)) == (1, ("degraded", 1), True)


@pytest.mark.parametrize("seed", range(4))
def test_each_row_is_the_answer_of_lose(check, seed):
    random = Random(seed)
    names = [node["metadata"]["name"] for node in NODES]
    rules = [{}, {"kind": o.statefulset}, {"node_selector": {ZONE: "a"}}]
    objects = [w(*random.sample(names, 2), name=f"w{n}", cpu=1, **random.choice(rules)) for n in range(8)]
    for row in check("--lose-each node", NODES, objects).report["domains"]:
        alone = check(f"--lose {row['name']}", NODES, objects).report["workloads"]
        assert {each["ref"] for each in alone if each["stranded"]} == {*row["down"], *row["degraded"]}


def test_capacity_types_have_one_spelling(check):
    labels = {"a": {"karpenter.sh/capacity-type": "spot"}, "b": {"eks.amazonaws.com/capacityType": "SPOT"}}
    nodes = [o.node(name, labels=labels.get(name, {"eks.amazonaws.com/capacityType": "ON_DEMAND"})) for name in "abc"]
    rows = check("--lose-each capacity-type", nodes, w("a", "b")).report["domains"]
    assert [(row["name"], row["nodes"], row["interrupted"]) for row in rows] == [
        ("spot", 2, ["Deployment/default/w"]),
        ("on-demand", 1, []),
    ]


def test_a_pool_launches_nothing_once_karpenter_is_lost(check):
    pinned = o.with_pods(karpenter(node_selector={o.HOSTNAME: "a"}), "a")
    answer = check("--lose-each node", o.node("a"), o.node("b", cpu=4), node_pool(), pinned, w("a", "b", cpu=3))
    assert {each["name"]: each["degraded"] for each in answer.report["domains"]} == {
        "a": ["Deployment/default/w"],
        "b": [],
    }
