"""The shipped roles, on a real API server, with every command that each is meant for."""

import pytest

from tests.support import objects as o
from tests.support.policies import await_no_policy
from tests.support.schemas import schema_errors

AGENT, WEB = "DaemonSet/kube-system/agent", "StatefulSet/default/web"


@pytest.fixture
def box(policy_cluster, root):
    policy_cluster.kubectl("apply", "-f", root / "deploy/rbac.yaml")
    for user in ("reader", "fixer"):
        bind(policy_cluster, user, user)
    await_no_policy(policy_cluster)
    web = o.statefulset("web", 2, affinity=o.pod_affinity("web"))
    policy_cluster.create(o.node("a", labels=o.COMPUTE), o.daemonset("kube-system/agent"), o.cluster_dns(), web)
    policy_cluster.create(o.node("b", labels=o.COMPUTE), o.cronjob("nightly"))
    return policy_cluster


def bind(box, role, user):
    fields = {
        "roleRef": {"kind": "ClusterRole", "name": f"tolerate-{role}"},
        "subjects": [{"kind": "User", "name": user}],
    }
    name = f"{user}-as-{role}"
    box.create(o.manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name, namespaced=False, **fields))


def report_of(box, user, command, *arguments):
    """A report that lacks nothing for want of a right, and fits its schema."""
    result = box.tolerate(command, *arguments, f"--as={user}", "-o=json")
    assert "forbidden" not in result.stdout + result.stderr
    assert (result.json["unseen"], schema_errors(command, result.json)) == ([], [])
    return result.json


def test_the_reader_can_ask_everything_and_change_nothing(box, tmp_path):
    for arguments in (
        ["check"],
        ["check", "sunk", "--remove", f"{o.HOSTNAME}=b"],
        ["why", AGENT],
        ["coverage"],
        ["verify", "sunk", "--no-probe"],
        ["fix", "sunk", "--dry-run"],
        ["fix", "sunk", "--export=policy", "--dir", tmp_path / "out"],
        ["undo", "sunk", "--dry-run"],
        ["spread", WEB, "--dry-run"],
    ):
        report_of(box, "reader", *arguments)
    assert box.tolerate("snapshot", "--as=reader").code == 0

    refused = box.tolerate("fix", "sunk", "--yes", "--as=reader", "-o=json")
    assert (refused.code, refused.json["summary"]["patched"], box.tolerations(AGENT)) == (1, 0, None)
    assert box.kubectl("auth", "can-i", "get", "secrets", "--as=reader", check=False).stdout == "no\n"


def test_the_fixer_can_make_and_undo_every_change(box):
    def changed(*arguments):
        report = report_of(box, "fixer", *arguments, "--yes")
        assert report["summary"]["patched"] and not report["summary"]["failed"], report
        return report

    assert [policy["result"] for policy in changed("fix", "sunk")["policies"]] == ["patched"]
    changed("fix", "sunk", "--in-place", "--only", WEB, "--only", "CronJob/default/nightly")
    assert box.tolerations(AGENT) == box.tolerations(WEB) == [o.LOCK_TOLERATION]
    changed("undo", "sunk", "--in-place", "--force")
    assert (box.tolerations(AGENT), box.list("MutatingAdmissionPolicy")) == (None, [])
    box.settle()
    assert sorted(replica["node"] for replica in changed("spread", WEB)["replicas"]) == ["a", "b"]


def test_only_the_prober_gets_as_far_as_the_kubelet(box):
    def exec_check():
        report = box.tolerate("verify", "sunk", "--probe-pod", WEB, "--as=reader", "-o=json").json
        return next(check for check in report["checks"] if check["name"] == "exec")

    assert "pods/exec" in exec_check()["detail"]
    bind(box, "prober", "reader")
    # The sandbox has no kubelet to answer.
    reached = exec_check()
    assert (reached["status"], "orbidden" in reached["detail"]) == ("failed", False)
