"""A suggested command gives a shell the same arguments, whatever a tenant has named its objects."""

import shlex
import subprocess

import click
import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tolerate.cli.main import tolerate as commands
from tolerate.report import text
from tolerate.results.commands import Operand, command, option

NAMES = ["r$(date)", "`date`", "a;b c|d", "it's", 'say "so"', "two\nlines\\", "\x1b[2J\u202e", "x " * 80 + "y"]
KINDS = ["--server=x", "-o=json", "K$(date)"]


def run_by_bash(line):
    """The words that bash makes of it. With no PATH, it can run nothing by mistake."""
    done = subprocess.run(["/bin/bash", "-c", f"PATH=; printf '%s\\0' {line}"], capture_output=True, check=True)
    assert done.stderr == b""
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", NAMES)
def test_a_wrapped_command_keeps_its_arguments(name):
    words = ["tolerate", "why", name, *["filler"] * 20, name]
    lines = text.command(command(*words), "    ")
    assert len(lines) > 1 and all(line.isprintable() for line in lines)
    assert run_by_bash("\n".join(lines)) == words


def test_a_value_that_starts_with_a_dash_is_no_flag():
    assert command("kubectl", "logs", Operand("a"), "-n", "b") == "kubectl logs a -n b"
    assert command("kubectl", "logs", Operand("-a"), "-n", "b") == "kubectl logs -n b -- -a"
    assert command("tolerate", "fix", *option("--only", "-o=a")) == "tolerate fix --only=-o=a"


def owned(number, kind, name):
    """The garbage collector leaves a pod whose owner's kind is not served."""
    owner = {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": name, "uid": f"uid-{number}"}}
    labels = {"app": "backend"}
    return o.pod(f"shop/pod-{number}", owner=owner, labels=labels, node_selector={o.HOSTNAME: "a"})


def suggested(value):
    if isinstance(value, dict):
        yield from filter(None, (value.get("command"), value.get("nextCommand")))
        value = [*value.values()]
    for inner in value if isinstance(value, list) else ():
        yield from suggested(inner)


def test_every_report_on_a_cluster_with_hostile_names(cluster, as_tenant, tolerate, kubectl_dump, tmp_path):
    owners = [("Widget", name) for name in NAMES] + [(kind, "plain") for kind in KINDS]
    refs = {f"{kind}/shop/{name}" for kind, name in owners}
    release = {"meta.helm.sh/release-name": "--post-renderer=$(date)", "meta.helm.sh/release-namespace": "a b"}
    chart = {"helm.sh/chart": "cert-manager-v1.16.0", "app.kubernetes.io/name": "cert-manager"}
    cluster.create(o.node("a"), o.node("b"), o.cluster_dns(), o.service("shop/backend"), o.webhook("shop/backend"))
    as_tenant([owned(number, *owner) for number, owner in enumerate(owners)])
    cluster.settle()
    healthy = kubectl_dump().rename(tmp_path / "healthy.json")
    for pod in cluster.list("Pod", "shop"):
        not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        cluster.patch(f"Pod/shop/{pod['metadata']['name']}", not_ready, subresource="status")
    cluster.create(o.deployment("cert-manager/cert-manager", annotations=release, labels=chart), settle=False)
    cluster.taint("a", taint=o.taint("gpu:NoSchedule"), settle=False)

    found = set()
    for arguments in [
        ("check",),
        ("check", "sunk"),
        ("check", "gpu:NoSchedule"),
        ("coverage",),
        ("why",),
        ("verify", "gpu:NoSchedule", "--no-probe"),
        ("fix", "sunk", "--dry-run"),
        ("undo", "sunk", "--dry-run"),
        ("spread", "Deployment/kube-system/coredns", "--dry-run"),
        ("fix", "sunk", "--export", "helm", "--dir", tmp_path / "an export"),
    ]:
        found.update(suggested(tolerate(*arguments, "-o", "json").json))
        found.update(suggested(ask(*arguments, "-f", healthy, "-o", "json").json))

    named = set()
    # kustomize's is a pipeline, and names no object.
    for line in (line for line in found if not line.startswith("kustomize")):
        program, verb, *rest = words = shlex.split(line)
        assert run_by_bash(line) == run_by_bash("\n".join(text.command(line, "    "))) == words
        if program == "tolerate":
            parsed = commands.get_command(click.Context(commands), verb).make_context(verb, rest).params
            named.update(filter(None, [parsed.get("ref"), *parsed.get("only", ())]))
    assert refs <= named
    assert any(line.startswith("helm") and " -- '--post-renderer=$(date)' " in line for line in found)
    for ref in refs:
        assert ask(*shlex.split(command("why", Operand(ref), "-f", healthy, "-o", "json"))).json["subject"] == ref
