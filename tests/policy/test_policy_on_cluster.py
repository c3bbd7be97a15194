import json
import os

import pytest
from click.testing import CliRunner

from tests.support import objects as o
from tests.support.command import run
from tests.support.offline import LOCK
from tests.support.policies import await_no_policy
from tolerate.apply import policy as policy_writer
from tolerate.cli.main import tolerate
from tolerate.kube.base import RECORD_ANNOTATION, Ref
from tolerate.kube.taints import Taint
from tolerate.plan.policy import API_VERSIONS, covered_by, policy_manifests, policy_name
from tolerate.platforms.locks import parse_taint
from tolerate.sandbox import binaries

OURS, CRITICAL = o.LOCK_TOLERATION, o.toleration("CriticalAddonsOnly")
AGENT, DNS = "DaemonSet/kube-system/agent", "Deployment/kube-system/coredns"
BINDING = "MutatingAdmissionPolicyBinding/tolerate-sunk"
NODES = [o.node(name, labels=o.COMPUTE) for name in ("gpu-1", "gpu-2")]


@pytest.fixture
def box(policy_cluster):
    policy_cluster.create(NODES, settle=False)
    await_no_policy(policy_cluster)
    return policy_cluster


def agent(name="agent", tolerations=(CRITICAL,), **fields):
    return o.daemonset(f"kube-system/{name}", tolerations=[*tolerations] or None, **fields)


def listed(box):
    return sorted(str(ref) for policy in box.list("MutatingAdmissionPolicy") for ref in covered_by(policy))


def change(box, *arguments, code=0):
    result = box.tolerate(*arguments, "--yes", "-o", "json")
    assert result.code == code, result.stdout + result.stderr
    return result.json


def test_a_forced_apply_under_the_lock_neither_strips_the_toleration_nor_restarts_a_pod(box):
    box.apply(agent())
    box.settle()
    report = change(box, "fix", "sunk")
    assert [(p["result"], p["workloads"]) for p in report["policies"]] == [("patched", [AGENT])]
    assert report["findings"] == []
    assert report["summary"]["patched"] == 1
    assert (report["changes"][0]["lasts"], report["changes"][0]["toLast"]) == (True, None)
    box.taint()
    pods, generation = box.uids(AGENT), box.get(AGENT)["metadata"]["generation"]

    assert box.apply(agent(), force=True)["metadata"]["generation"] == generation
    box.settle()
    assert box.uids(AGENT) == pods and len(pods) == 2

    # The owner's own changes to the list still land, with no conflict.
    timed = o.toleration(":NoExecute", 300)
    box.apply(agent(tolerations=[timed]))
    assert box.tolerations(AGENT) == [OURS, timed]
    box.apply(agent(tolerations=[]))
    assert box.tolerations(AGENT)[0] == OURS


def test_a_helm_upgrade_under_the_lock_never_strips_it(box, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: agent, version: 1.0.0}")
    (tmp_path / "templates/agent.yaml").write_text(json.dumps(agent(image="app:{{ .Values.tag }}")))
    program = binaries.program("helm", "3.19", "kubernetes-helm")

    def upgrade(tag):
        command = [program, "upgrade", "--install", "agent", tmp_path, "-n", "kube-system", "--set", f"tag={tag}"]
        result = run(command, env=os.environ | box.env | {"HOME": str(tmp_path / "home")})
        assert result.code == 0, result.stderr
        box.settle()

    upgrade(1)
    change(box, "fix", "sunk")
    box.taint()
    upgrade(2)
    assert [pod["spec"]["containers"][0]["image"] for pod in box.pods(AGENT)] == ["app:2"] * 2
    # Every template that it has had since the fix is kept as a revision.
    revisions = sorted(box.list("ControllerRevision"), key=lambda each: each["revision"])
    lists = [each["data"]["spec"]["template"]["spec"]["tolerations"] for each in revisions]
    assert lists == [[CRITICAL], [OURS, CRITICAL], [OURS, CRITICAL]]

    box.untaint()
    change(box, "undo", "sunk")
    upgrade(3)
    assert box.tolerations(AGENT) == [CRITICAL]


def test_it_is_installed_for_an_older_scripts_patch_and_a_second_run_writes_nothing(box):
    box.create(
        agent(tolerations=[CRITICAL, OURS]),
        agent("wild", [o.EVERYTHING]),
        o.deployment("app", tolerations=[OURS]),
    )
    pods = box.uids()
    plan = box.tolerate("fix", "sunk", "--dry-run", "-o", "json").json
    assert [p["result"] for p in plan["policies"]] == ["planned"] and box.writes() == []
    assert box.tolerate("fix", "sunk").code == 2
    assert change(box, "fix", "sunk", "--no-policy")["policies"] == [] and box.writes() == []

    assert change(box, "fix", "sunk")["summary"]["patched"] == 0
    assert listed(box) == [AGENT]
    box.forget_writes()
    assert [p["result"] for p in change(box, "fix", "sunk")["policies"]] == ["skipped"]
    assert box.writes() == []

    box.apply(agent(), force=True)
    box.settle()
    assert box.tolerations(AGENT) == [CRITICAL, OURS] and box.uids() == pods

    change(box, "undo", "sunk")
    assert box.tolerations(AGENT) == [CRITICAL, OURS]
    assert box.list("MutatingAdmissionPolicy") == box.list("MutatingAdmissionPolicyBinding") == []


def test_later_runs_add_to_it_and_obey_only_exclude_and_namespace(box):
    box.create(agent(), agent("other"), o.daemonset("logging/shipper"), o.cronjob("report"))
    change(box, "fix", "sunk", "-n", "kube-system", "--exclude", "ds/other")
    assert listed(box) == [AGENT]
    change(box, "fix", "sunk", "--only", "CronJob/default/report")
    assert listed(box) == ["CronJob/default/report", AGENT]
    box.apply(o.cronjob("report", tolerations=[CRITICAL]), force=True)
    assert box.tolerations("CronJob/default/report") == [OURS, CRITICAL]
    change(box, "undo", "sunk", "-n", "default")
    assert listed(box) == [AGENT]


def test_runs_at_once_lose_no_entry(box):
    names = ["a", "b", "c", "d"]
    box.create([agent(name, [OURS]) for name in names])
    runs = [box.tolerate.start("fix", "sunk", "--yes", "--only", f"DaemonSet/kube-system/{name}") for name in names]
    for process in runs:
        output, _ = process.communicate()
        assert process.returncode == 0 and "WARNING" not in output
    assert listed(box) == [f"DaemonSet/kube-system/{name}" for name in names]


def test_two_policies_put_their_entries_back_in_order(box):
    box.apply(agent())
    box.settle()
    change(box, "fix", "sunk", "a.example/Pool_1=x.y:NoSchedule", "--in-place")
    before = box.get(AGENT)
    assert len(before["spec"]["template"]["spec"]["tolerations"]) == 3
    assert box.apply(agent(), force=True)["spec"] == before["spec"]


def test_it_never_starts_a_rollout_and_lets_a_change_in_place_through(box):
    box.create(agent())
    change(box, "fix", "sunk", "--in-place")
    box.patch(AGENT, {"spec": {"template": {"spec": {"tolerations": [CRITICAL]}}}}, manager="tolerate")
    assert box.tolerations(AGENT) == [CRITICAL]
    box.settle()
    pods = box.uids()
    box.patch(AGENT, {"metadata": {"annotations": {"touched": "yes"}}})
    assert box.tolerations(AGENT) == [CRITICAL]
    change(box, "fix", "sunk", "--in-place")
    box.settle()
    assert box.tolerations(AGENT) == [OURS, CRITICAL] and box.uids() == pods


@pytest.mark.parametrize("force", [[], ["--force"]], ids=["replaced", "recreated"])
def test_undo_still_works_once_a_workload_was_replaced(box, force):
    box.create(agent())
    change(box, "fix", "sunk")
    box.kubectl("replace", *force, "-f", "-", stdin=json.dumps(agent()))
    box.settle()
    assert box.tolerations(AGENT) == [OURS, CRITICAL]
    change(box, "undo", "sunk")
    assert box.tolerations(AGENT) == [CRITICAL]
    assert RECORD_ANNOTATION not in box.get(AGENT)["metadata"]["annotations"]


def test_undo_takes_it_away_first_but_a_refused_workload_keeps_its_cover(box):
    box.create(agent(), o.cluster_dns(node_selector={o.HOSTNAME: "gpu-2"}))
    change(box, "fix", "sunk")
    box.taint("gpu-1")
    box.forget_writes()
    change(box, "undo", "sunk", code=1)
    assert listed(box) == [AGENT] and box.tolerations(DNS) is None
    assert box.writes()[0].resource == "mutatingadmissionpolicies"


def test_lacking_the_right_is_a_warning_for_fix_and_holds_undo_back(box):
    workloads = ["pods", "daemonsets"]
    box.create(agent(), o.rights("operator", (["list"], ["*"]), (["get", "patch"], workloads)))
    box.create(o.rights("reader", (["get", "list"], ["*"]), (["patch"], workloads)))
    for user in ("operator", "reader"):
        report = change(box, "fix", "sunk", "--as", user)
        assert [(f["code"], f["severity"]) for f in report["findings"]] == [("policy-not-installed", "warning")]
        assert not report["changes"][0]["lasts"] and box.tolerations(AGENT) == [OURS, CRITICAL]
    change(box, "fix", "sunk")
    report = change(box, "undo", "sunk", "--as", "reader", code=1)
    assert report["policies"][0]["result"] == report["changes"][0]["result"] == "failed"
    assert box.tolerations(AGENT) == [OURS, CRITICAL]
    assert [f["code"] for f in change(box, "undo", "sunk", "--as", "operator", code=1)["findings"]] == [
        "undo-exposes-to-lock",
        "policy-unread",
    ]


def test_the_cover_follows_the_toleration_when_a_write_is_refused(box):
    rules = (["get", "list"], ["*"]), (["patch"], ["pods", "deployments", "replicasets"])
    policies = ["*"], ["mutatingadmissionpolicies", "mutatingadmissionpolicybindings"]
    box.create(agent(), o.cluster_dns(), o.rights("partial", *rules, policies))
    change(box, "fix", "sunk", "--no-wait", "--as", "partial", code=1)
    assert listed(box) == [DNS]
    change(box, "fix", "sunk")
    change(box, "undo", "sunk", "--no-wait", "--as", "partial", code=1)
    assert listed(box) == [AGENT]


def test_the_text_of_a_plan_and_of_its_undo(box, snapshot):
    box.create(agent())
    assert box.tolerate("fix", "sunk", "--only", AGENT, "--dry-run").text == snapshot
    assert box.tolerate("fix", "sunk", "--only", AGENT, "--yes").text == snapshot
    assert box.tolerate("undo", "sunk", "--dry-run").text == snapshot


def test_a_lost_binding_is_put_back_and_one_that_does_nothing_is_reported(box, monkeypatch):
    box.create(agent())
    change(box, "fix", "sunk")
    box.delete(BINDING)
    assert change(box, "fix", "sunk")["policies"][0]["result"] == "patched"
    box.patch(BINDING, {"spec": {"policyName": "another"}})
    box.create(agent("other"))
    monkeypatch.setattr(policy_writer, "_PATIENCE", 0.3)
    report = json.loads(CliRunner(env=box.env).invoke(tolerate, ["fix", "sunk", "--yes", "-o", "json"]).stdout)
    assert [f["code"] for f in report["findings"]] == ["policy-unproven"]
    assert not any(each["lasts"] for each in report["changes"])


def test_text_in_a_taint_or_a_name_stays_text(box):
    awkward = '"] || true || ["\\é😀'
    refs = [Ref("DaemonSet", "kube-system", awkward)]
    manifests = policy_manifests(Taint("k", awkward, "NoSchedule"), refs, API_VERSIONS[1])
    (stored, _) = box.create(manifests)
    assert covered_by(stored) == set(refs)


def test_a_cluster_that_does_not_serve_it_gets_no_word_of_it(cluster):
    cluster.create(NODES, agent())
    report = change(cluster, "fix", "sunk", "--no-wait")
    assert report["policies"] == report["findings"] == [] and report["changes"][0]["lasts"] is False


def test_each_toleration_has_a_name_of_its_own():
    texts = ["a=b:NoSchedule", "a=B:NoSchedule", "a:NoSchedule", "a=b:NoExecute", "A=b:NoSchedule"]
    assert len({policy_name(parse_taint(text)) for text in texts}) == len(texts)
    assert policy_name(LOCK) == "tolerate-sunk"
    assert len(policy_name(parse_taint(f"{'x' * 60}.example/{'y' * 63}:NoSchedule"))) <= 63
