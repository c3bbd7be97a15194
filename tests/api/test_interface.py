"""`import tolerate`, as a script uses it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from threading import Event

import psutil
import pytest

import tolerate as api
from tests.support import objects as o
from tests.support.asking import ask
from tolerate.sandbox.box import sample

ROOT = Path(__file__).parents[2]
DUMP = ROOT / "examples/sunk-cluster.json"
DNS, AGENT = "Deployment/kube-system/coredns", "DaemonSet/kube-system/agent"
GPU_1 = api.Nodes(names=["gpu-1"])
SAME = {
    "check sunk": lambda source: api.check(source, "sunk"),
    "check": api.check,
    "check a=b:NoExecute --node gpu-1": lambda source: api.check(source, "a=b:NoExecute", nodes=GPU_1),
    "why": api.why,
    f"why {DNS}": lambda source: api.why(source, DNS),
    "verify sunk": lambda source: api.verify(source, "sunk"),
    "coverage sunk": lambda source: api.coverage(source, "sunk"),
    "fix sunk --dry-run": lambda source: api.plan_fix(source, "sunk").report(),
    f"fix sunk --dry-run --only {DNS}": lambda source: api.plan_fix(source, "sunk", only=[DNS]).report(),
    "undo sunk --dry-run": lambda source: api.plan_undo(source, "sunk").report(),
    f"spread {DNS} --dry-run": lambda source: api.plan_spread(source, DNS).report(),
}


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("command", SAME)
def test_a_report_is_what_the_command_prints(command, capsys):
    report, printed = SAME[command](api.load(DUMP)), ask(*command.split(), "-f", DUMP, "-o", "json")
    assert (report.to_dict(), report.exit_code()) == (printed.json, printed.code)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (api.load, "Name a file"),
        (lambda: api.check(api.load(ROOT / "absent"), "sunk"), "No such file"),
        (lambda: api.check(api.load(DUMP), "snuk"), "did you mean sunk"),
        (lambda: api.check(api.load(DUMP), nodes=GPU_1), "need a TAINT"),
        (lambda: api.verify(api.load(DUMP)), "Name a TAINT"),
        (lambda: api.apply(api.plan_fix(api.load(DUMP), "sunk")), "Files are never changed"),
    ],
)
def test_a_wrong_call(call, words):
    with pytest.raises(api.InputError, match=words):
        call()


def test_a_suggested_command_keeps_every_file_and_what_was_assumed_of_them():
    source = api.Source(files=(str(DUMP), str(DUMP)), assume_complete=True)
    words = ["tolerate", "fix", "sunk", "-f", str(DUMP), "-f", str(DUMP), "--assume-complete", "--dry-run"]
    assert shlex.split(api.check(source, "sunk").next_command) == words


def test_importing_it_costs_nothing_and_no_name_needs_a_terminal():
    listing = "print(*sorted(name for name in sys.modules if name.startswith(('tolerate.', 'click', 'msgspec'))))"
    assert python(f"import sys, tolerate; {listing}").split() == ["tolerate.apply"]
    assert "tolerate.cli." not in python(f"import sys; from tolerate import *; {listing}")


def test_the_package_named_apply_does_not_hide_the_function():
    assert python("import tolerate.apply.plan; print(tolerate.apply.__module__)") == "tolerate.api.changes\n"


def test_mypy_sees_the_types(tmp_path):
    script = 'import tolerate as t\nreveal_type(t.apply(t.plan_fix(t.load("x"), "sunk")))\nt.check("x")\nt.chek\n'
    command = [sys.executable, "-m", "mypy", "--config-file=", f"--cache-dir={tmp_path}", "-c", script]
    said = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert re.findall(r'type is "([\w.]+)"|\[([a-z-]+)\]$', said, re.MULTILINE) == [
        ("tolerate.results.plans.ChangeReport", ""),
        ("", "arg-type"),
        ("", "attr-defined"),
    ]


@pytest.fixture
def live(cluster, kubectl_on_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return cluster


def results(report):
    return {change.ref: change.result for change in report.changes if change.result != "skipped"}


def test_fix_and_undo_on_a_cluster(live, tolerate):
    live.create(o.node("a"), o.daemonset("kube-system/agent"))
    pods, children = live.names("Pod"), set(psutil.Process().children())
    with api.connect(kubeconfig=live.kubeconfig) as source:
        before = api.check(source, "sunk")
        assert before.to_dict() == tolerate("check", "sunk", "--kubeconfig", live.kubeconfig, "-o", "json").json
        change = api.plan_fix(source, "sunk")
        assert results(change.report()) == {AGENT: "planned"}
        assert api.check(source, "sunk") == before

        assert results(api.apply(change)) == {AGENT: "patched"}
        assert (api.check(source, "sunk").exit_code(), live.names("Pod")) == (0, pods)
        assert results(api.apply(api.plan_undo(source, "sunk"))) == {AGENT: "patched"}
        assert api.check(source, "sunk").exit_code() == 1
    assert set(psutil.Process().children()) <= children


def test_an_old_plan_is_judged_again_and_a_stopped_one_changes_no_template(live, tolerate):
    live.create(o.node("a"), o.daemonset("kube-system/agent"))
    stop = Event()
    stop.set()
    with api.connect() as source:
        assert api.apply(api.plan_fix(source, "sunk"), stop=stop).summary["patched"] == 0
        change = api.plan_fix(source, "sunk")
        assert results(change.report()) == {AGENT: "planned"}
        assert tolerate("fix", "sunk", "--yes").code == 0
        live.create(o.daemonset("kube-system/newcomer"))
        assert results(api.apply(change)) == {}


def test_the_examples_in_the_docs(live, monkeypatch):
    live.create(sample())
    monkeypatch.chdir(ROOT)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert DNS in names["planned"]
