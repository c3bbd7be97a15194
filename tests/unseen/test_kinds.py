"""A kind that a dump lacks is unseen where it could change the answer, and nowhere else."""

import re
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import yaml

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.random_clusters import random_cluster
from tolerate.api.check import check
from tolerate.checks.registry import On, kinds_read
from tolerate.kube.kinds import BUILT_IN_KINDS
from tolerate.platforms.locks import parse_taint
from tolerate.simulate.request import Operations, change_for
from tolerate.sources.files import read_files
from tolerate.sources.kinds import ALL_KINDS, DUMP_COMMAND

ROOT = Path(__file__).parents[2]
TAINT, DRAIN = "check t:NoExecute --node a", f"check --remove {o.HOSTNAME}=a"
NODES = [o.node("a", labels={o.ZONE: "1"}), o.node("b", labels={o.ZONE: "2"})]
AGENT = o.with_pods(o.daemonset("kube-system/agent", tolerations=[o.EVERYTHING]), "a", "b")
CONTROLLERS = {"cronjobs", "deployments", "jobs", "replicasets", "statefulsets"}
WEBHOOKS = {"mutatingwebhookconfigurations", "validatingwebhookconfigurations"}
ROLES = {*WEBHOOKS, "apiservices"}
POLICIES = {"validatingadmissionpolicies", "validatingadmissionpolicybindings"}
ADMISSION = {"limitranges", "namespaces", "resourcequotas", *POLICIES}
OTHER_SERVICE = o.service("other")


def web(*nodes, **fields):
    return o.with_pods(o.deployment("web", len(nodes), **fields), *nodes)


def lacking(report):
    named = [found[1] for line in report["unseen"] if (found := re.search(r"kubectl get ([a-z,]+) -A", line))]
    assert len(named) <= 1
    return set(named[0].split(",")) if named else set()


@pytest.mark.parametrize(
    ("command", "objects", "kinds"),
    [
        (TAINT, [web("b", claims=["data"])], set()),
        (TAINT, [web("a", "b")], {*ROLES, "services"}),
        (TAINT, [web("a", "b"), OTHER_SERVICE], WEBHOOKS),
        (TAINT, [web("a", "b"), o.service("web")], ROLES),
        (
            TAINT,
            [web("a", claims=["data"]), OTHER_SERVICE],
            {*WEBHOOKS, "csinodes", "persistentvolumeclaims", "persistentvolumes"},
        ),
        (TAINT, [web("a", runtime_class_name="gvisor"), OTHER_SERVICE], {*WEBHOOKS, "runtimeclasses"}),
        (DRAIN, [web("b")], set()),
        (DRAIN, [web("a", "b"), OTHER_SERVICE], {*WEBHOOKS, "poddisruptionbudgets"}),
        (
            "verify t:NoExecute --node a --no-probe",
            [
                o.with_pods(o.deployment("dns", priority_class_name="system-node-critical"), "b"),
                o.cluster_dns("dns")[1],
            ],
            WEBHOOKS,
        ),
        ("fix t:NoExecute --node a --dry-run", [web("b")], set()),
        (
            "fix t:NoExecute --node a --dry-run",
            [o.with_pods(o.daemonset("shop/logs"), "a")],
            {*ROLES, "services", "clusterrolebindings"},
        ),
    ],
)
def test_only_the_kinds_that_could_change_the_answer_are_named(report, command, objects, kinds):
    partial = report(command, NODES, AGENT, objects)
    replaced = any(each.get("movesTo") for each in partial.get("workloads", ()))
    assert lacking(partial) - CONTROLLERS == kinds | (ADMISSION if replaced else set())
    assert "cronjobs" in lacking(partial) and partial["code"] == 3 and "--assume-complete" in partial["unseen"][0]
    assert lacking(report(f"{command} --assume-complete", NODES, AGENT, objects)) == set()


@pytest.mark.parametrize(
    "command", ["check t:PreferNoSchedule", "coverage", "why deploy/web", "fix sunk --dry-run --only deploy/web"]
)
def test_what_can_be_known_is_answered(report, command):
    answer = report(command, NODES, AGENT, web("a"))
    assert (answer["code"], answer["unseen"]) == (0, [])


def test_coverage_needs_the_pods_that_may_outlast_a_taint(report):
    objects = NODES, o.daemonset("agent")
    assert [lacking(report(f"coverage t:{e}", objects)) for e in ("NoSchedule", "NoExecute")] == [{"pods"}, set()]


@pytest.mark.parametrize("flag", ["", "--assume-complete"])
def test_manifests_are_judged_as_they_stand(report, flag):
    answer = report(f"check sunk {flag}", AGENT[0], o.webhook("hook", resources=["pods"]))
    assert (answer["code"], answer["unseen"], answer["findings"]) == (0, [], [])


def test_no_flag_does_away_with_the_nodes_that_pods_run_on(report):
    assert lacking(report("check sunk --assume-complete", AGENT)) == {"nodes"}


@pytest.mark.parametrize(("flags", "code"), [((), 3), (("--assume-complete",), 0)])
def test_a_snapshot_records_what_was_read(dump, tmp_path, flags, code):
    ask("snapshot", "-f", dump(NODES, AGENT, complete=False), tmp_path / "saved.json", *flags)
    assert ask("check", "sunk", "-f", tmp_path / "saved.json").code == code


def test_the_dump_command_and_the_readers_role_have_every_kind_that_a_check_reads():
    assert set(kinds_read(On.ALWAYS)) <= set(ALL_KINDS)
    assert set(DUMP_COMMAND.split()[2].split(",")) == {kind.PLURAL for kind in BUILT_IN_KINDS}
    assert DUMP_COMMAND in (ROOT / "docs/input.md").read_text()
    rules = yaml.safe_load((ROOT / "deploy/rbac.yaml").read_text())["items"][0]["rules"]
    listed = {(*rule["apiGroups"], name) for rule in rules if "list" in rule["verbs"] for name in rule["resources"]}
    assert listed == {(kind.group(), kind.PLURAL) for kind in ALL_KINDS}


def verdict(snapshot, change):
    taints, remove = ([], (f"{o.HOSTNAME}={change[1]}",)) if change[0] == "drain" else ([parse_taint(change[0])], ())
    # Without nodes, none can be named.
    names = [change[1]] if taints and snapshot.nodes else []
    return check(snapshot, change_for(snapshot, taints, None, names, Operations(remove if snapshot.nodes else ())))


def wrongly_safe(snapshot, node):
    """The changes and kinds for which dropping the kind gives a clean answer, and how many answers were not clean."""
    wrong, unsafe = [], 0
    for change in (("t=1:NoExecute", node), ("t=1:NoSchedule", node), ("drain", node)):
        whole = verdict(snapshot, change)
        if whole.verdict.startswith("Safe"):
            continue
        unsafe += 1
        for dropped in (kind for kind, items in snapshot.objects.items() if items):
            rest = {kind: items for kind, items in snapshot.objects.items() if kind is not dropped}
            partial = verdict(replace(snapshot, objects=rest), change)
            if partial.verdict.startswith("Safe") or (whole.exit_code() and not partial.exit_code()):
                wrong.append((change, dropped.__name__))
    return wrong, unsafe


def hazards(random):
    """Each is what one kind alone makes unsafe."""
    pinned = {"node_selector": {o.ZONE: "1"}}
    critical = {"priority_class_name": "system-cluster-critical"}
    kind = random.choice([o.deployment, o.statefulset, o.replicaset, o.job, o.cronjob, o.daemonset])
    hook = o.webhook("gone", resources=["pods"], mutating=random.random() < 0.5)
    gated = hook | {"webhooks": [hook["webhooks"][0] | {"namespaceSelector": {"matchLabels": {"gated": "yes"}}}]}
    gate = [o.with_pods(o.deployment("gate", **pinned), "a"), o.service("gate")]
    budget = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 0}
    runtime = o.manifest(
        "node.k8s.io/v1", "RuntimeClass", "rc", namespaced=False, scheduling={"nodeSelector": {o.ZONE: "1"}}
    )
    volume = o.pv("v")
    volume["spec"]["csi"] = {"driver": "disk"}
    full = {"drivers": [{"name": "disk", "allocatable": {"count": 0}}]}
    return [
        [kind("podless", **pinned, **critical)],
        [o.pod("bare", node_name="a")],
        [web("a", "b"), hook],
        [web("a", "b"), gated, o.namespace("default", labels={"gated": "yes"})],
        [gate, o.webhook("gate")],
        [gate, o.apiservice("gate")],
        [gate[0], o.cluster_dns("gate")[1]],
        [web("a", "b"), o.manifest("policy/v1", "PodDisruptionBudget", "web", spec=budget)],
        [web("a", "b", claims=["data"]), o.pvc("data", "v"), o.pv("v", {o.ZONE: "1"})],
        [
            web("a", "b", claims=["data"]),
            o.pvc("data", "v"),
            volume,
            o.manifest("storage.k8s.io/v1", "CSINode", "b", namespaced=False, spec=full),
        ],
        [o.deployment("sandboxed", runtime_class_name="rc", **critical), runtime],
    ]


def complete(dump, *objects):
    return read_files([str(dump(*objects, complete=False))], assume_complete=True)


@pytest.mark.parametrize("seed", range(60))
def test_dropping_a_kind_never_hides_a_hazard(dump, seed):
    random = Random(seed)
    known = hazards(random)
    chosen = [known[seed % len(known)], *random.sample(known, random.randint(0, 1))]
    wrong, unsafe = wrongly_safe(complete(dump, NODES, AGENT, OTHER_SERVICE, chosen), "a")
    assert (wrong, unsafe > 0) == ([], True)


def test_that_cluster_is_safe_without_a_hazard(dump):
    assert wrongly_safe(complete(dump, NODES, AGENT, OTHER_SERVICE, web("a", "b")), "a") == ([], 0)


@pytest.mark.parametrize("seed", range(30))
def test_dropping_a_kind_from_a_random_cluster(dump, seed):
    random = Random(seed)
    nodes, workloads = random_cluster(random)
    names, objects = [node["metadata"]["name"] for node in nodes], []
    for item in o.flatten(random.sample(workloads, 3)):
        has_template = "template" in item["spec"]
        objects.append(
            o.with_pods(item, *random.sample(names, item["spec"].get("replicas", 2))) if has_template else item
        )
    assert wrongly_safe(complete(dump, nodes, AGENT[0], o.pod("other", node_name=names[1]), objects), names[0])[0] == []


def test_dropping_a_kind_from_the_incidents(shared):
    unsafe = 0
    for path in sorted((shared / "incidents").glob("*/cluster.yaml")):
        snapshot = read_files([str(path)], assume_complete=True)
        wrong, count = wrongly_safe(snapshot, snapshot.nodes[0].labels[o.HOSTNAME])
        assert wrong == [], path
        unsafe += count
    assert unsafe > 20
