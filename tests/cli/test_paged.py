"""Reports as someone who was paged reads them: short, worst first, and with a command that is safe to paste."""

import shlex

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.stories import dead_node, node, pending, running
from tolerate.results.commands import for_cluster, for_files
from tolerate.sandbox.box import compute_nodes, sample

TAINT = "team=a:NoExecute"
NAMES = ["a", "b", "c"]
DNS, DNS_SERVICE = o.cluster_dns()
AUTOSCALER = o.deployment("karpenter/karpenter", image="public.ecr.aws/karpenter/controller:1")
AGENTS = [o.daemonset(f"kube-system/agent-{n}") for n in range(5)]
AGENTS.append(o.daemonset("kube-system/network", host_paths=["/etc/cni/net.d"]))
APPLICATIONS = [o.deployment(f"shop/app-{n}") for n in range(19)]
DEPLOYMENTS = [*APPLICATIONS, AUTOSCALER, DNS]
OUTAGE = [[node(name, TAINT) for name in NAMES], AGENTS, [pending(each) for each in DEPLOYMENTS], DNS_SERVICE]
BEFORE = [
    [node(name) for name in NAMES],
    [running(each, *NAMES) for each in AGENTS],
    [running(each, "a") for each in DEPLOYMENTS],
    DNS_SERVICE,
]
QUESTIONS = {
    "why": (["why"], OUTAGE),
    "audit": (["check"], OUTAGE),
    "verify": (["verify", TAINT, "--no-probe"], OUTAGE),
    "forecast": (["check", TAINT], BEFORE),
}


@pytest.fixture(autouse=True)
def _in_the_dumps_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_outage_from_one_taint_is_one_cause(dump, snapshot):
    assert ask("why", "-f", dump(OUTAGE).name).stdout == snapshot


@pytest.mark.parametrize(("arguments", "objects"), QUESTIONS.values(), ids=QUESTIONS)
def test_the_worst_comes_first_and_plain_fix_last(dump, arguments, objects):
    text = ask(*arguments, "-f", dump(objects).name).stdout
    lines, said = text.splitlines(), " ".join(text.split())
    assert (lines[1], lines[-1]) == ("Source: dump.json.", f"Next: tolerate fix {TAINT} -f dump.json --dry-run")
    assert len(lines) <= 50 and max(map(len, lines)) <= 100
    assert said.index("no IP address") < said.index("names stop resolving") < said.index("no new nodes")
    assert (said.count("workloads do not tolerate"), said.count("--only")) == (1, 0)


@pytest.mark.parametrize(("arguments", "objects"), QUESTIONS.values(), ids=QUESTIONS)
def test_wide_has_every_finding(dump, arguments, objects):
    arguments = [*arguments, "-f", dump(objects).name, "-o"]
    wide, findings = " ".join(ask(*arguments, "wide").stdout.split()), ask(*arguments, "json").json["findings"]
    assert len(findings) >= 8 and "-o wide" not in wide
    for finding in findings:
        assert f"{finding['subject']} [{finding['code']}] {finding['message']}" in wide
        assert all(item in wide for item in finding["evidence"])


@pytest.mark.parametrize(("arguments", "objects"), QUESTIONS.values(), ids=QUESTIONS)
def test_every_command_runs_on_the_same_file(dump, arguments, objects):
    report = ask(*arguments, "-f", dump(objects, name="it's $a dump.json").name, "-o", "json").json
    commands = {report["nextCommand"], *(finding["remedy"]["command"] for finding in report["findings"])} - {None}
    assert len(commands) >= 8
    for command in commands:
        result = ask(shlex.split(command)[1], "-o", "json", *shlex.split(command)[2:])
        assert (result.json["source"], result.stderr) == ("it's $a dump.json", "")


def test_applications_that_plain_fix_leaves_alone_are_all_named(dump):
    path = dump(node("a", TAINT), [pending(each) for each in APPLICATIONS[:3]]).name
    _, *suggested = shlex.split(ask("why", "-f", path, "-o", "json").json["nextCommand"])
    assert ask(*suggested, "-o", "json").json["summary"]["planned"] == 3


def test_a_report_on_files_suggests_nothing_that_reaches_a_cluster(dump):
    report = ask("why", "node/a", "-f", dump(dead_node("a"), running(DNS, "a")), "-o", "json").json
    assert (report["findings"][0]["code"], report["findings"][0]["remedy"]["command"]) == ("node-down", None)
    assert report["nextCommand"] is None


def test_flags_go_before_the_end_of_the_options():
    assert for_files("tolerate why -- -x/a/b", ["-f", "-"]) == "tolerate why -f - -- -x/a/b"


@pytest.mark.parametrize(
    ("suggested", "expected"),
    [
        ("tolerate why a/b", "tolerate why '--context=a b' --kubeconfig=k a/b"),
        ("kubectl logs a", "kubectl logs '--context=a b' --kubeconfig=k a"),
        ("helm upgrade a", "helm upgrade '--kube-context=a b' --kubeconfig=k a"),
        ("pulumi up", "pulumi up"),
    ],
)
def test_each_program_gets_the_cluster_in_its_own_flags(suggested, expected):
    assert for_cluster(suggested, ["--context=a b", "--kubeconfig=k"]) == expected


@pytest.mark.parametrize("arguments", [["why"], ["why", "Deployment/kube-system/coredns"], ["check"]], ids=" ".join)
def test_the_taint_that_evicted_is_the_cause_and_not_the_one_on_the_nodes_that_are_left(cluster, tolerate, arguments):
    cluster.create(sample())
    cluster.taint(*compute_nodes(), taint=o.LOCK)
    text = tolerate(*arguments).stdout
    assert text.splitlines()[-1] == "Next: tolerate fix sunk"
    findings = tolerate(*arguments, "-o", "json").json["findings"]
    of_dns = [each["remedy"] for each in findings if each["remedy"]["target"].endswith("/coredns")]
    assert {taint["key"] for remedy in of_dns for taint in remedy["taints"]} == {o.LOCK["key"]}


def test_a_misspelt_lock_on_a_node_is_explained_and_not_refused(dump):
    path = dump(node("a", "sunk.corweave.com/lock=true:NoExecute"), AGENTS)
    assert "6 workloads do not tolerate sunk.corweave.com/lock=true:NoExecute" in ask("why", "-f", path).stdout
