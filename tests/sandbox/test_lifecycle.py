"""However a sandbox ends, nothing of it stays."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, wait_until
from tests.support.objects import deployment, node
from tolerate.kube.errors import TolerateError
from tolerate.sandbox import Sandbox, binaries

OWNER = """
import sys
from tolerate.sandbox import Sandbox
with Sandbox():
    print(flush=True)
    sys.stdin.read()
"""
OWNER_OF_ONE_CHILD = """
import pathlib, sys
from tolerate.sandbox.processes import Processes
Processes().start(pathlib.Path(sys.argv[1]), {})
print(flush=True)
sys.stdin.read()
"""


def living():
    """The parent of each living process."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat=,comm="], text=True)
    rows = [line.split() for line in table.splitlines()]
    return {int(row[0]): int(row[1]) for row in rows if not row[2].startswith("Z") and row[3] != "ps"}


def children(parent):
    return {pid for pid, its_parent in living().items() if its_parent == parent}


@pytest.fixture
def scratch(monkeypatch):
    """Where sandboxes put their folders. Short, since a socket's path must be."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield lambda: list(Path(folder).iterdir())


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def end_owner(scratch, ending, *command):
    """Signal the process group of a program that owns processes, see them go, and say how many they were."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", *command], process_group=0, **pipes) as owner:
        assert owner.stdout.readline()
        started = children(owner.pid)
        assert scratch()
        os.killpg(owner.pid, ending)
    wait_until(lambda: not started & living().keys() and not scratch())
    return len(started)


def test_nothing_outlives_a_killed_owner(scratch):
    assert end_owner(scratch, signal.SIGKILL, OWNER) >= 4


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_nothing_outlives_a_signalled_owner(scratch, tmp_path, ending):
    server = script(tmp_path / "server", "exec /bin/sleep 60")
    assert end_owner(scratch, ending, OWNER_OF_ONE_CHILD, server) >= 1


def test_a_failed_start_says_why_and_leaves_nothing(scratch, tmp_path, monkeypatch):
    real = binaries.control_plane()
    for name in ("etcd", "kube-controller-manager", "kube-scheduler", "kubectl"):
        (tmp_path / name).symlink_to(real / name)
    script(tmp_path / "kube-apiserver", "echo out of order; exit 7")
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    before = children(os.getpid())
    with pytest.raises(TolerateError, match="kube-apiserver ended with code 7: out of order"), Sandbox():
        pass
    assert (children(os.getpid()), scratch()) == (before, [])


def test_the_oldest_version_evicts_survives_a_restart_and_leaves_nothing(scratch):
    before = children(os.getpid())
    with Sandbox(binaries.OLDEST_VERSION) as box:
        cluster = Cluster(box)
        cluster.create(node("a"), deployment("web"))
        cluster.create(node("b"))
        cluster.restart_api_server()
        cluster.taint("a")
        assert [(pod["spec"]["nodeName"], pod["status"]["phase"]) for pod in cluster.pods()] == [("b", "Running")]
    assert (children(os.getpid()), scratch()) == (before, [])
