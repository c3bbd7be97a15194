"""Full nodes are replaced by like ones."""

import pytest

from tests.support import objects as o
from tests.support.checked import budget, changed, unready, w
from tests.support.migration import karpenter, node_pool
from tests.support.objects import HOSTNAME
from tolerate.kube.nodes import INSTANCE_TYPE

EKS, KARPENTER = "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool"
FULL = [w("a", "a", "b", "b", cpu=2), budget(maxUnavailable=1)]
NO_SURGE = "--surge 0 --max-unavailable 1"


def nodes(key="pool", cpu=4):
    return [o.node(name, labels={key: "old"}, cpu=cpu) for name in "ab"]


def test_a_surge_node_takes_all_that_its_predecessor_held(check):
    agent = w("a", "b", name="agent", kind=o.daemonset, cpu=1)
    answer = check("--roll pool=old", nodes(cpu=5), FULL, agent)
    assert (answer.verdict.startswith("Safe"), answer["w"]["fewestReady"]) == (True, 3)
    assert (answer["w"]["movesTo"], answer["agent"]["fewestReady"]) == (["a (new)", "b (new)"], 2)


def test_without_a_surge_a_budget_stalls_it(check):
    answer = check(f"--roll pool=old {NO_SURGE}", nodes(), FULL)
    assert [answer.drain[key] for key in ("finishes", "stalledWave", "leastSurge")] == [False, 1, 1]
    assert answer.report["nextCommand"].endswith("--roll pool=old --surge 1 --max-unavailable 0")


def test_without_a_budget_the_pods_wait_for_the_new_node(check):
    answer = check(f"--roll pool=old {NO_SURGE}", nodes(), FULL[0])
    assert (answer.drain["finishes"], answer.fate(), answer["w"]["fewestReady"]) == (True, ("moves", 0), 2)


def test_pods_that_wait_already_take_the_surge_node(check):
    answer = check("--roll pool=old", nodes(), FULL, w(None, None, name="queued", cpu=2))
    assert [answer.drain[key] for key in ("finishes", "stalledWave", "leastSurge")] == [False, 1, None]


def test_a_later_waves_blocker_is_named_too(check):
    singles = [[w(node, name=node), budget(node, node, minAvailable=1)] for node in "ab"]
    answer = check("--roll pool=old", nodes(), singles)
    assert ([each["node"] for each in answer.drain["blockers"]], answer.drain["leastSurge"]) == (["a", "b"], None)


@pytest.mark.parametrize(("key", "finishes"), [("pool", True), (EKS, False)])
def test_eks_cordons_the_whole_group_first(check, key, finishes):
    assert check(f"--roll {key}=old {NO_SURGE}", nodes(key, cpu=8), FULL).drain["finishes"] is finishes


@pytest.mark.parametrize(
    ("key", "words"),
    [
        (EKS, "PodEvictionFailure after 15 minutes"),
        (KARPENTER, "terminationGracePeriod"),
        ("cloud.google.com/gke-nodepool", "forces the drain after 1 hour"),
        ("kubernetes.azure.com/agentpool", "after 30 minutes"),
    ],
)
def test_what_each_platform_does_with_a_blocked_drain(check, key, words):
    answer = check(f"--roll {key}=old", nodes(key), w("a"), budget(minAvailable=1))
    assert words in answer.finding("budget-blocks-drain")["message"]


def test_a_grace_period_that_outlasts_the_platforms_patience(check):
    slow = w("a", "b", termination_grace_period_seconds=1000)
    assert ["drain-outlasts-timeout" in check("--roll a", nodes(key), slow).codes for key in (EKS, "pool")] == [
        True,
        False,
    ]


def test_karpenter_waits_for_an_annotated_pod(check):
    pods = changed(w("b", "a"), metadata={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    (blocker,) = check("--roll a", nodes(KARPENTER), pods).drain["blockers"]
    assert (blocker["pod"], blocker["by"]) == ("Pod/default/w-1", "karpenter.sh/do-not-disrupt")


def test_a_local_volume_goes_with_its_node(check):
    objects = w("a", kind=o.statefulset, claims=["d"]), o.pvc("d", "v"), o.pv("v", {HOSTNAME: "a"})
    assert check("--roll a", nodes(), objects).fate() == ("down", 1)


def test_a_budget_counts_the_daemon_set_pods_of_new_nodes(check):
    agent = w("a", "b", name="agent", kind=o.daemonset)
    answer = check("--roll pool=old", nodes(), w("b", "b"), agent, budget(selector={}, minAvailable=3))
    assert answer.drain["finishes"] is True


def test_new_nodes_get_the_daemon_set_revision_that_fails(check):
    agent = changed(unready(w("a", "b", kind=o.daemonset)), at=0, status={"updatedNumberScheduled": 1})
    for position, generation in ((1, "9"), (2, "10")):
        labels = {"app": "w", "controller-revision-hash": generation, "pod-template-generation": generation}
        changed(agent, at=position, metadata={"labels": labels})
    assert check("--roll pool=old", nodes(), agent).fate() == ("down", 1)


def test_a_surge_pod_that_starts_takes_an_old_pods_place(check):
    objects = changed(w("a", "b", None, affinity=o.anti_affinity("w")), at=0, spec={"replicas": 2})
    assert check("--roll a", nodes(), objects)["w"]["fewestReady"] == 1


def test_new_nodes_have_the_taint_that_their_group_gains(check):
    edit = {"nodegroup": {"nodegroupName": "old", "taints": [{"key": "t", "effect": "NO_SCHEDULE"}]}}
    assert check(f"--roll {EKS}=old", nodes(EKS), FULL, add=edit).drain["finishes"] is False


def test_a_label_that_only_some_nodes_of_a_group_have_is_lost(check):
    labelled = changed(nodes(EKS), metadata={"labels": {EKS: "old", "db": "1"}})
    assert "label-lost-in-roll" in check(f"--roll {EKS}=old", labelled, w("b", node_selector={"db": "1"})).codes


OWN = node_pool("old", (INSTANCE_TYPE, "In", "m5.2xlarge"))
LAUNCHER = o.with_pods(karpenter(tolerations=[""]), "fixed")
NODE_POOLS = {
    "it launches a like node": ([OWN, LAUNCHER], []),
    "Karpenter does not run": ([OWN], ["karpenter-missing"]),
    "it is not Ready": (
        [OWN | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, LAUNCHER], ["pool-launches-nothing"],
    ),
    "it is at its limit": ([OWN | {"spec": OWN["spec"] | {"limits": {"cpu": 8}}}, LAUNCHER], ["pool-too-small"]),
    "nothing removes its start-up taint": (
        [node_pool("old", start_up=["node.cilium.io/agent-not-ready:NoExecute"]), LAUNCHER],
        ["start-up-taint-will-stay"],
    ),
    "its template has a taint now": ([node_pool("old", taints=["t:NoSchedule"]), LAUNCHER], ["roll-stalls"]),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "codes"), NODE_POOLS.values(), ids=NODE_POOLS)
def test_a_node_pool_makes_the_new_nodes(check, objects, codes):
    answer = check(f"--roll {KARPENTER}=old", nodes(KARPENTER), o.node("fixed", taints=["f:NoSchedule"]), FULL, objects)
    assert (answer.verdict.startswith("Safe"), set(codes) - set(answer.codes)) == (not codes, set())
