"""Each failure is one clear message and the right exit code, never a success."""

import json
import sys

import pytest

from tests.support import objects as o

COMMANDS = [("check", "sunk"), ("fix", "sunk", "--yes"), ("undo", "sunk", "--yes")]


def assert_fails(result, code, *words):
    assert (result.code, result.stdout, result.stderr.count("\n")) == (code, "", 1), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


def logging_in(cluster, tmp_path, user):
    config = json.loads(cluster.kubectl("config", "view", "--raw", "-o=json").stdout)
    config["users"][0]["user"] = user
    (tmp_path / "config").write_text(json.dumps(config))
    return f"--kubeconfig={tmp_path / 'config'}"


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unreachable_cluster(tolerate, kubectl_on_path, command):
    assert_fails(tolerate(*command), 3, "Cannot reach the cluster", "refused")


def test_a_missing_kubectl(tolerate):
    assert_fails(tolerate("check", "sunk", env={"PATH": ""}), 3, "kubectl is not on PATH")


def test_an_unknown_context(tolerate, kubectl_on_path):
    assert_fails(tolerate("check", "sunk", "--context", "prod"), 2, "prod")


def test_an_expired_token(cluster, tolerate, tmp_path):
    result = tolerate("fix", "sunk", "--yes", logging_in(cluster, tmp_path, {"token": "stale-secret"}))
    assert_fails(result, 3, "expired")
    assert "stale-secret" not in result.stderr


def test_a_login_plugin_that_fails(cluster, tolerate, tmp_path):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Never",
        "command": sys.executable,
        "args": ["-S", "-c", "import sys; sys.exit('The SSO session has expired')"],
    }
    assert_fails(tolerate("check", "sunk", logging_in(cluster, tmp_path, {"exec": plugin})), 3, "SSO session")


@pytest.mark.parametrize("command", COMMANDS)
def test_no_rights_at_all(cluster, tolerate, command):
    assert_fails(tolerate(*command, "--as", "nobody"), 3, "forbidden")


def test_no_right_to_write(cluster, tolerate):
    cluster.create(o.node("a"), o.daemonset("kube-system/agent"), o.rights("reader", (["get", "list"], ["*"])))
    result = tolerate("fix", "sunk", "--yes", "--as", "reader")
    assert (result.code, "forbidden" in result.stdout, result.stdout.splitlines()[-1]) == (1, True, "Failed: 1")


def test_no_right_to_read_nodes(cluster, tolerate):
    readable = ["pods", "daemonsets", "deployments", "statefulsets", "replicasets"]
    cluster.create(o.node("a"), o.daemonset("agent"), o.rights("sam", (["list", "patch"], readable)))
    report = tolerate("check", "sunk", "--as", "sam", "-o", "json")
    assert (report.code, any(item.startswith("nodes") for item in report.json["unseen"])) == (3, True)
    assert_fails(tolerate("fix", "sunk", "--yes", "--as", "sam"), 3, "nodes", "Nothing was changed")


@pytest.mark.parametrize(
    ("taint", "hint"),
    [
        ("gpu=true:NoExecut", "gpu=true:NoExecute?"),
        ("gpu=true:noschedule", "gpu=true:NoSchedule?"),
        ("snuk", "sunk?"),
        ("sunk.coreweave.com/lok=true:NoExecute", "sunk"),
        ("sunk.corweave.com/lock=true:NoExecute", "sunk"),
        ("gpu=true", "key[=value]:Effect"),
        (":NoExecute", "key"),
        ("gpu=a b:NoExecute", "value"),
    ],
)
def test_a_misspelt_taint(tolerate, taint, hint):
    assert_fails(tolerate("fix", taint, "--yes"), 2, hint)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-l", "pool=none"], ["matches none"]),
        (["-l", "pool in gpu"], ["not a label selector"]),
        (["--node", "gpu-11"], ["did you mean Node/gpu-1?"]),
        (["--only", "deploy/coredns"], ["not in default; did you mean kube-system?"]),
        (["--exclude", "Deployment/kube-system/coredsn"], ["did you mean Deployment/kube-system/coredns?"]),
        (["-n", "kube-sytem"], ["did you mean Namespace/kube-system?"]),
    ],
)
def test_a_name_that_matches_nothing(tolerate, dump, arguments, words):
    path = dump(o.node("gpu-1"), o.cluster_dns())
    assert_fails(tolerate("fix", "sunk", "--dry-run", "-f", path, *arguments), 2, *words)


def test_a_broken_file(tolerate, tmp_path):
    (tmp_path / "broken.yaml").write_text("kind: Pod\nmetadata: {name: [a\n")
    assert_fails(tolerate("check", "sunk", "-f", tmp_path), 2, "broken.yaml:3")
    assert_fails(tolerate("check", "sunk", "-f", tmp_path / "absent"), 2, "absent: No such file")


def test_a_time_that_no_calendar_has_in_a_template_breaks_nothing(cluster, tolerate):
    odd = o.deployment("tenant/odd", 0)
    odd["spec"]["template"]["metadata"]["creationTimestamp"] = "0000-01-01T00:00:00Z"
    cluster.create(o.node("a"), odd)
    assert tolerate("check", "sunk").code == 0
