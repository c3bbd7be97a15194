"""A snapshot is written whole or not at all, for its owner alone, and over nothing but a snapshot."""

import json
import os
import resource
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tolerate.kube.errors import InputError
from tolerate.sources.saved import save


@pytest.fixture
def source(dump):
    return dump(o.node("a"), o.with_pods(o.deployment("web"), *["a"] * 30))


@pytest.fixture
def whole(source):
    return ask("snapshot", "-f", source).stdout


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "saved.json"


@pytest.mark.parametrize("before", ["absent", "empty", "a snapshot", "an indented snapshot"])
def test_it_is_private_whatever_it_replaces(source, whole, target, before):
    if before != "absent":
        target.write_text({"empty": "", "a snapshot": whole}.get(before, json.dumps(json.loads(whole), indent=2)))
        target.chmod(0o644)
    assert ask("snapshot", "-f", source, target).code == 0
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (whole, 0o600)
    assert [*target.parent.iterdir()] == [target]


@pytest.mark.parametrize("linked", [False, True])
def test_another_file_is_refused_before_the_cluster_is_read(tolerate, source, target, linked):
    before = source.read_text()
    target.symlink_to(source)
    result = tolerate("snapshot", target if linked else source)
    assert (result.code, "is not a snapshot" in result.stderr, source.read_text()) == (2, True, before)


def test_a_missing_folder_is_refused_before_the_cluster_is_read(tolerate, target):
    result = tolerate("snapshot", target / "deeper.json")
    assert (result.code, "Cannot write" in result.stderr) == (2, True)


def test_an_input_is_replaced_only_if_it_is_a_snapshot(source, whole, target):
    target.write_text(whole)
    assert (ask("snapshot", "-f", source, source).code, ask("snapshot", "-f", target, target).code) == (2, 0)
    assert target.read_text() == whole


def test_a_link_to_a_snapshot_stays_a_link(source, whole, target):
    real = target.with_name("real.json")
    real.write_text(whole[:200])
    target.symlink_to(real)
    assert ask("snapshot", "-f", source, target).code == 0
    assert target.is_symlink() and real.read_text() == whole


def test_streams_are_written_to_and_not_replaced(tolerate, source, whole, target):
    assert tolerate("snapshot", "-f", source, "/dev/stdout").stdout == whole
    os.mkfifo(target)
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(target.read_text)
        assert (tolerate("snapshot", "-f", source, target).code, read.result()) == (0, whole)
    assert target.is_fifo()


def test_a_write_that_fails_halfway_leaves_the_old_snapshot(tolerate, source, whole, target):
    target.write_text(old := whole[:200])
    result = tolerate(
        "snapshot", "-f", source, target, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env={"PYTHONDONTWRITEBYTECODE": 1},
    )  # fmt: skip
    assert (result.code, "Cannot write" in result.stderr) == (2, True)
    assert (target.read_text(), [*target.parent.iterdir()]) == (old, [target])


def test_a_kill_halfway_leaves_the_old_snapshot_and_nothing_that_is_read(whole, target):
    target.write_text(whole)
    script = (
        "import os, pathlib, sys; from tolerate.sources.saved import save;"
        "save(pathlib.Path(sys.argv[1]), (b'{' * 10**5 if n else os.kill(os.getpid(), 9) for n in (1, 0)))"
    )
    assert subprocess.run([sys.executable, "-c", script, target]).returncode == -signal.SIGKILL
    assert ask("snapshot", "-f", target.parent).stdout == whole


def test_a_file_that_comes_meanwhile_is_left_alone(target):
    def lines():
        target.write_text("notes")
        yield b"{}"

    with pytest.raises(InputError, match="is not a snapshot"):
        save(target, lines())
    assert (target.read_text(), [*target.parent.iterdir()]) == ("notes", [target])
