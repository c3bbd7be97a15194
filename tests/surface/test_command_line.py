"""It behaves as a kubectl plugin and a Unix program should."""

import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress

import click
import pytest
import yaml

from tests.support import objects as o
from tests.support.command import run
from tolerate.cli.main import COMMANDS
from tolerate.cli.main import tolerate as group
from tolerate.sandbox import binaries


def on_a_terminal(tolerate, *arguments, **options):
    """The running command, and the other end of its stdout and stderr."""
    ours, theirs = pty.openpty()
    running = tolerate.start(*arguments, stdout=theirs, stderr=theirs, **options)
    os.close(theirs)
    return running, ours


def read_until(terminal, text=None):
    seen = b""
    with suppress(OSError):
        while not (text and text in seen) and (more := os.read(terminal, 65536)):
            seen += more
    return seen


def parse(line):
    """Raises if the command line is not one that tolerate takes."""
    words = shlex.split(re.split(r" [|>] |\)$", line)[0])
    group.get_command(click.Context(group), words[0]).make_context(words[0], words[1:])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_examples_that_parse(in_process, name):
    examples = re.findall(rf"tolerate ({name}\b.*)", in_process(name, "-h").stdout.split("Example")[1])
    assert examples
    for example in examples:
        parse(example)


def test_the_skills_commands_parse(root):
    path = root / "skills/patch-eks-system-tolerations/SKILL.md"
    _, front, body = path.read_text().split("---\n", 2)
    assert (yaml.safe_load(front)["name"], "SUNK" in yaml.safe_load(front)["description"]) == (path.parent.name, True)
    lines = re.findall(r"(?:^ +|`)tolerate ([^`\n]+)", body, re.MULTILINE)
    assert [line.split()[0] for line in lines[:4]] == ["check", "fix", "fix", "verify"]
    for line in lines:
        parse(line)


def test_the_reference_names_every_command_and_flag(root):
    reference = (root / "docs/reference.md").read_text()
    commands = [group.get_command(click.Context(group), name) for name in COMMANDS]
    flags = {flag for command in commands for each in command.params for flag in each.opts if flag.startswith("-")}
    assert {word for word in (*COMMANDS, *flags) if not re.search(rf"`{word}[ `]", reference)} == set()


def test_kubectl_runs_it_and_the_help_is_spelt_that_way(installed):
    shown = run(["kubectl", "tolerate", "check", "-h"], env=os.environ).stdout
    assert shown.startswith("Usage: kubectl tolerate check ")
    assert "| kubectl tolerate check sunk -f -" in shown and not re.search("(?<!kubectl) tolerate ", shown)


def test_version_and_all_namespaces(in_process, dump):
    assert re.fullmatch(r"tolerate \d+\.\d+\S*\n", in_process("--version").stdout)
    path = dump(o.daemonset("a/one"), o.daemonset("b/two"))
    narrowed, whole = (in_process("check", "sunk", "-f", path, "-n", "a", "-o=json", *more) for more in ([], ["-A"]))
    assert (len(narrowed.json["workloads"]), len(whole.json["workloads"])) == (1, 2)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["cov"], ["coverage", ":4"]),
        (["fix", ""], ["sunk", ":4"]),
        (["check", "--context", "no"], ["nowhere", ":4"]),
        (["check", "-f", ""], [":0"]),
    ],
)
def test_kubectl_completes_it(installed, typed, offered):
    lines = run(["kubectl", "__complete", "tolerate", *typed], env=os.environ).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == offered


def test_bash_completes_it(installed):
    script = """
        source <(tolerate completion bash)
        COMP_WORDS=(tolerate verify sunk --context ""); COMP_CWORD=4
        _tolerate_completion tolerate; echo "${COMPREPLY[@]}"
    """
    assert run(["bash", "-c", script], env=os.environ).stdout == "nowhere\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fix sunk --yes --context a --context b", "takes one --context"),
        ("guard sunk --context a --context b", "takes one --context"),
        ("check --all-contexts --context a", "not both"),
        ("verify sunk --all-contexts -f -", "-f reads files"),
        ("check --context a --context b --eks --eks-cluster a", "names one cluster"),
        ("check --context a --context b -o html", "shows one cluster"),
        ("check --all-contexts --kubeconfig /dev/null", "has no contexts"),
        ("verify sunk --all-contexts -l a=(", "not a label selector"),
        ("check sunk -o sarif", "needs -f"),
    ],
)
def test_flags_that_do_not_go_together(in_process, kubectl_on_path, arguments, words):
    result = in_process(*arguments.split())
    assert (result.code, result.stdout, words in result.stderr) == (2, "", True), result.stderr


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color(tolerate, dump, no_color, coloured):
    running, terminal = on_a_terminal(tolerate, "check", "-f", dump(o.daemonset("a")), env={"NO_COLOR": no_color})
    assert (b"\x1b[" in read_until(terminal), running.wait()) == (coloured, 0)


@pytest.mark.parametrize(("tolerations", "code"), [([o.EVERYTHING], 0), (None, 1)])
def test_a_closed_pipe_is_silent_and_keeps_the_exit_code(tolerate, dump, tolerations, code):
    reading, writing = os.pipe()
    os.close(reading)
    running = tolerate.start("check", "sunk", "-f", dump(o.daemonset("a", tolerations=tolerations)), stdout=writing)
    os.close(writing)
    assert (running.communicate()[1], running.returncode) == ("", code)


def test_progress_shows_only_on_a_terminal_and_is_erased(tolerate, dump):
    arguments, text = ("check", "-f", "-"), dump(o.daemonset("a")).read_text()
    piped = tolerate.start(*arguments, stdin=subprocess.PIPE)
    shown, terminal = on_a_terminal(tolerate, *arguments, stdin=subprocess.PIPE, env={"NO_COLOR": "1"})
    assert b"\r2 s: reading -" in read_until(terminal, b"2 s: reading -")
    shown.stdin.write(text)
    shown.stdin.close()
    assert re.search(rb"\r {12,}\rNothing is at risk", read_until(terminal))
    assert (piped.communicate(text)[1], shown.wait()) == ("", 0)


@pytest.mark.parametrize(("tolerations", "code"), [([], 1), ([o.LOCK_TOLERATION], 0), (None, 2)])
def test_the_ci_recipe_gates_a_chart(installed, root, tmp_path, tolerations, code):
    """With no list at all, the chart does not render, and that must not pass."""
    template = yaml.safe_dump(o.daemonset("agent", tolerations=None) | {"status": {}})
    template = template.replace("      containers:", "      tolerations: TOLERATIONS\n      containers:")
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("apiVersion: v2\nname: agent\nversion: 1.0.0\n")
    (tmp_path / "chart/values.yaml").write_text(yaml.safe_dump({"tolerations": tolerations}))
    filled = '{{ required "tolerations" .Values.tolerations | toJson }}'
    (tmp_path / "chart/templates/agent.yaml").write_text(template.replace("TOLERATIONS", filled))
    workflow = yaml.safe_load((root / "examples/ci/github-actions.yaml").read_text())
    helm = binaries.program("helm", "3.19", "kubernetes-helm")
    env = os.environ | workflow["env"] | {"PATH": f"{os.environ['PATH']}{os.pathsep}{helm.parent}"}
    result = run(["bash", "-ec", workflow["jobs"]["check"]["steps"][-1]["run"]], env=env, cwd=tmp_path)
    assert result.code == code, result.stdout + result.stderr
