"""`fix --add POOL` with no TAINT takes the pool's own."""

import pytest

from tests.support.exports import critical, documents, tolerations_by_ref
from tests.support.migration import node_pool
from tests.support.objects import daemonset, node, node_affinity, pod, vouching
from tolerate.plan.policy import covered_by

CLUSTER = [
    node("a"),
    pod("other", node_name="a"),
    vouching("default"),
    daemonset("agent"),
    critical("dns", affinity=node_affinity({"kubernetes.io/os": "linux"})),
]
TAINTED = node_pool(taints=["gpu=a:NoSchedule", "spot:PreferNoSchedule"], start_up=["x.io/agent-not-ready:NoExecute"])


def test_only_the_taints_that_keep_pods_off_for_good_are_tolerated(export, dump, out):
    export("server-side", CLUSTER, command=("fix", "--add", dump(TAINTED, name="pool.json")))
    (path,) = out.iterdir()
    assert tolerations_by_ref(documents(path.read_text())) == {
        "DaemonSet/default/agent": [{"key": "gpu", "operator": "Equal", "value": "a", "effect": "NoSchedule"}]
    }


def test_the_policy_is_written_for_them(export, dump, out):
    export("policy", CLUSTER, command=("fix", "--add", dump(TAINTED, name="pool.json")))
    (path,) = out.iterdir()
    policy, _ = documents(path.read_text())
    assert path.name.startswith("tolerate-gpu-")
    assert [*map(str, covered_by(policy))] == ["DaemonSet/default/agent"]


@pytest.mark.parametrize(
    ("pool", "flags", "said"),
    [
        (node_pool(), [], "No taint keeps pods off NodePool/general"),
        (node_pool(taints=["spot:PreferNoSchedule"]), [], "No taint keeps pods off NodePool/general"),
        (TAINTED, ["--node", "a"], "need a TAINT"),
    ],
)
def test_with_no_taint_to_take_nothing_is_written(invoke, dump, out, pool, flags, said):
    files = ["--add", dump(pool, name="pool.json"), "-f", dump(CLUSTER)]
    result = invoke("fix", *files, *flags, "--export", "kustomize", "--dir", out)
    assert (result.exit_code, out.exists()) == (2, False)
    assert said in result.stderr
