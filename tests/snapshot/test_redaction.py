"""A snapshot holds no secret, and still gives the answers of what it was made from."""

import json

import pytest
import yaml

from tests.support import objects as o
from tests.support import stories
from tests.support.asking import ask
from tolerate.kube.base import RECORD_ANNOTATION

SECRET = "hunter2"
APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
COMMANDS = [
    ("check",),
    ("check", "sunk"),
    ("coverage",),
    ("why",),
    ("verify", "sunk", "--no-probe"),
    ("fix", "sunk", "--dry-run"),
    ("undo", "sunk", "--dry-run"),
]


def saved_from(source, tmp_path):
    assert ask("snapshot", "-f", source, tmp_path / "saved.json").code == 0
    return tmp_path / "saved.json"


def assert_same(command, source, saved):
    first, second = (ask(*command, "-f", path, "-o", "json") for path in (source, saved))
    assert (first.code, first.stdout.replace(str(source), str(saved))) == (second.code, second.stdout)
    return second.json


def leaky(*arguments):
    one = o.container(
        command=["run", SECRET], args=[f"--key={SECRET}", *arguments], env=[{"name": "A", "value": SECRET}]
    )
    return {"containers": [one], "init_containers": [one], "volumes": [{"secret": {"secretName": SECRET}}]}


def crashed(name, message):
    pod = o.pod(name, node_name="a", annotations={APPLIED: SECRET, "note": SECRET}, **leaky())
    state = {"waiting": {"reason": "CrashLoopBackOff", "message": SECRET}}
    last = {"terminated": {"exitCode": 1, "message": f"{SECRET} {message} {SECRET}"}}
    pod["status"]["conditions"] = [{"type": "Ready", "status": "False", "message": SECRET}]
    pod["status"]["containerStatuses"] = [{"name": "main", "state": state, "lastState": last}]
    pod["status"]["initContainerStatuses"] = [{"name": "main", "ready": True, "state": last}]
    return pod


@pytest.fixture
def source(dump):
    applied = {APPLIED: json.dumps({"tolerations": [], "env": SECRET})}
    agent = o.daemonset("agent", annotations=applied, **leaky())
    agent["spec"]["template"]["metadata"]["annotations"] = applied
    revision = o.manifest("apps/v1", "ControllerRevision", "agent-1", data={"spec": agent["spec"]})
    return dump(
        o.node("a"),
        o.vouching("default"),
        o.manifest("v1", "Secret", "key", string_data={"key": SECRET}),
        o.with_pods(agent, "a"),
        o.owned_by(agent, revision),
        o.with_pods(o.daemonset("plain", annotations={APPLIED: json.dumps({"env": SECRET})}), "a"),
        o.with_pods(o.deployment("scaler", **leaky(f"--node-group-auto-discovery={SECRET}")), "a"),
        o.cronjob("nightly", annotations={RECORD_ANNOTATION: json.dumps({"version": 1, "x": SECRET})}, **leaky()),
        o.deployment("newer", 0, annotations={RECORD_ANNOTATION: json.dumps({"version": 7, "x": SECRET})}),
        o.service("probed", annotations={RECORD_ANNOTATION: SECRET, APPLIED: SECRET}),
        crashed("foreign", "exec format error"),
        crashed("lonely", f"cannot setup {SECRET} network"),
        stories.event("Pod/default/lonely", "Unhealthy", f"Liveness probe failed: {SECRET}"),
        stories.event("Pod/default/lonely", "FailedPreStopHook", f"Exec lifecycle hook ([{SECRET}]) failed"),
    )


def test_no_secret_is_saved(source, tmp_path):
    text = saved_from(source, tmp_path).read_text()
    assert SECRET not in text and APPLIED not in text


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_the_answers_stay(source, tmp_path, command):
    assert_same(command, source, saved_from(source, tmp_path))


def test_the_signs_stay(source, tmp_path):
    saved = saved_from(source, tmp_path)
    roles = {each["ref"]: each["role"] for each in ask("check", "sunk", "-f", saved, "-o", "json").json["workloads"]}
    assert roles["Deployment/default/scaler"] == "autoscaler"
    changes = ask("fix", "sunk", "--dry-run", "-f", saved, "-o", "json").json["changes"]
    lasting = {each["ref"]: each["lasts"] for each in changes if each["owner"] == "kubectl apply"}
    assert lasting == {"DaemonSet/default/agent": False, "DaemonSet/default/plain": True}
    assert "wrong-architecture" in ask("why", "pod/foreign", "-f", saved).stdout


def test_a_container_that_lacks_a_secret_still_leads_to_the_job_that_makes_it(dump, tmp_path):
    web = o.pod("web", node_name="a")
    state = {"waiting": {"reason": "CreateContainerConfigError", "message": f'secret "{SECRET}" not found'}}
    web["status"] = {"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]}
    source = dump(o.node("a"), web, stories.pending(o.job("certgen")))
    saved = saved_from(source, tmp_path)
    report = assert_same(("why", "pod/web"), source, saved)
    assert "dependency-missing" in [finding["code"] for finding in report["findings"]]
    assert SECRET not in saved.read_text()


def test_only_the_deschedulers_own_events_are_saved_whole(dump, tmp_path):
    evicted = "pod eviction from a node by sigs.k8s.io/descheduler"
    source = dump(
        o.node("a"),
        stories.event("Pod/default/web", "RemoveDuplicates", evicted),
        stories.event("Pod/default/descheduler", "Unhealthy", f"Liveness probe failed: descheduler --key={SECRET}"),
    )
    text = saved_from(source, tmp_path).read_text()
    assert evicted in text and SECRET not in text


def test_a_snapshot_of_a_snapshot_is_the_same(source, tmp_path):
    saved = saved_from(source, tmp_path)
    assert ask("snapshot", "-f", saved).stdout == saved.read_text()


def test_the_incidents_keep_their_answers(shared, tmp_path, subtests):
    folders = sorted(path.parent for path in (shared / "incidents").glob("*/expected.yaml"))
    assert folders
    for folder in folders:
        with subtests.test(folder.name):
            subject = yaml.safe_load((folder / "expected.yaml").read_text())["subject"]
            saved = saved_from(folder / "cluster.yaml", tmp_path)
            for command in [("why", subject), *COMMANDS]:
                assert_same(command, folder / "cluster.yaml", saved)


@pytest.mark.parametrize("command", [("check", "sunk"), ("fix", "sunk", "--dry-run")], ids=" ".join)
def test_real_manifests_keep_their_answers(corpus, tmp_path, command):
    assert assert_same(command, corpus.folder, saved_from(corpus.folder, tmp_path))
