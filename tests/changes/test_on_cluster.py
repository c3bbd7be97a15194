"""Predict, make the change on a real control plane, and compare."""

from tests.support import objects as o
from tests.support.checked import Checked
from tests.support.scenes import play


def test_seeded_drains_rolls_and_losses_go_as_predicted(cluster, tmp_path):
    """`python -m bench scenes` plays many more."""
    played = play(cluster, range(20), tmp_path)
    assert [(each.scene.name, each.faults, each.predicted, each.stranded) for each in played if each.faults] == []
    assert {each.harm_came for each in played} == {True, False}


def limit_range(**bounds):
    return o.manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Container", **bounds}]})


def quota(**hard):
    return o.manifest("v1", "ResourceQuota", "q", spec={"hard": hard})


RESTRICTED = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        o.container(security_context={"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}})
    ],
}
ONE_CPU = {"requests": {"cpu": 1}}
# For each namespace: its pods, what comes after them, and whether they are still replaced.
LATER = {
    "full-quota": (ONE_CPU, quota(cpu=1), True),
    "lowered-quota": (ONE_CPU, quota(cpu="500m"), False),
    "unstated": (ONE_CPU, quota(memory="1Gi"), False),
    "default-limit": (ONE_CPU, limit_range(default={"cpu": "500m"}), False),
    "maximum": (ONE_CPU, limit_range(max={"cpu": 2}), True),
    "minimum": (ONE_CPU, limit_range(min={"cpu": 2}), False),
    "ratio": (ONE_CPU, limit_range(maxLimitRequestRatio={"cpu": 2}, default={"cpu": 3}), False),
    "large-default": ({}, limit_range(defaultRequest={"cpu": 99}), False),
    "baseline-met": ({}, "baseline", True),
    "baseline-failed": ({"host_network": True}, "baseline", False),
    "restricted-met": (RESTRICTED, "restricted", True),
    "restricted-failed": ({}, "restricted", False),
}


def test_admission_refuses_the_predicted_replacements(cluster, tolerate):
    cluster.create(o.node("a"), [o.deployment(f"{name}/w", **fields) for name, (fields, *_) in LATER.items()])
    for name, (_, later, _) in LATER.items():
        if isinstance(later, str):
            cluster.patch(f"Namespace/{name}", {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": later}}})
        else:
            cluster.create(later | {"metadata": later["metadata"] | {"namespace": name}}, settle=False)
    cluster.create(o.node("b"))
    cluster.wait_until(lambda: all(each["status"] for each in cluster.list("ResourceQuota")))
    answer = Checked(tolerate("check", "--drain", "a", "-o", "json"))
    predicted = {each["ref"].split("/")[1] for each in answer.report["workloads"] if each["outcome"] == "moves"}
    assert (predicted, answer.unseen) == ({name for name, (*_, replaced) in LATER.items() if replaced}, [])

    cluster.kubectl("drain", "a")

    def replaced():
        return {pod["metadata"]["namespace"] for pod in cluster.pods() if pod["spec"].get("nodeName") == "b"}

    cluster.wait_until(lambda: replaced() >= predicted, 30)
    cluster.settle()
    assert replaced() == predicted


def ignoring(action):
    return {"podFailurePolicy": {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}}


JOBS = {
    "retries": {"backoffLimit": 1},
    "no-retries": {"backoffLimit": 0},
    "ignores": {"backoffLimit": 0, **ignoring("Ignore")},
    "counts": {"backoffLimit": 0, **ignoring("Count")},
    "fails": ignoring("FailJob"),
    "index": {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 0},
}


def test_the_job_controller_fails_the_predicted_jobs(cluster, tolerate):
    cluster.create(o.node("a"), [o.job(name, spec=spec) for name, spec in JOBS.items()])
    cluster.create(o.node("b"))
    answer = Checked(tolerate("check", "--drain", "a", "-o", "json"))
    predicted = {name for name in JOBS if answer.fate(name)[0] == "down"}
    cluster.kubectl("drain", "a")

    def failed():
        return {job["metadata"]["name"] for job in cluster.list("Job") if job["status"].get("conditions")}

    cluster.wait_until(lambda: failed() >= predicted)
    cluster.settle()
    assert failed() == predicted == {"no-retries", "counts", "fails", "index"}
