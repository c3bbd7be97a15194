"""What earlier releases wrote must always open. Never rewrite a fixture: add one for each new version."""

import json
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tolerate.kube.base import Annotations, Metadata
from tolerate.kube.events import Event
from tolerate.kube.kinds import WORKLOAD_KINDS
from tolerate.kube.taints import Toleration
from tolerate.platforms.karpenter import NodePool
from tolerate.results import record
from tolerate.sources import saved
from tolerate.sources.files import read_files

FIXTURES = Path(__file__).parent / "fixtures"
SNAPSHOT = FIXTURES / "snapshot-v1.json"


def test_the_current_versions_have_fixtures():
    assert (FIXTURES / f"snapshot-v{saved.VERSION}.json").exists()
    assert (FIXTURES / f"record-v{record.VERSION}.json").exists()


def test_a_record_of_version_1_opens_with_nothing_lost():
    text = (FIXTURES / "record-v1.json").read_text()
    read = record.read_record(Metadata(annotations=Annotations(record=text)))
    assert json.loads(read.encode()) == json.loads(text)
    assert read.added == (record.Added(Toleration("gpu", "Equal", "true", "NoExecute"), had=1),)


@pytest.mark.parametrize("version", [1, 2])
def test_a_snapshot_opens_with_nothing_lost(version):
    path = FIXTURES / f"snapshot-v{version}.json"
    assert json.loads(b"".join(saved.saved_lines(read_files([str(path)])))) == json.loads(path.read_text())


def test_only_version_2_shows_what_a_drain_loses():
    old, new = (
        ask("check", "--drain", "kubernetes.io/hostname", "-f", FIXTURES / f"snapshot-v{n}.json") for n in (1, 2)
    )
    assert ("format 1 snapshot" in old.stdout, "empty-dir-lost" in new.stdout) == (True, True)


def test_a_snapshot_of_version_1_gives_its_answer():
    snapshot = read_files([str(SNAPSHOT)])
    assert snapshot.now == snapshot.taken == datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert snapshot.saw(NodePool) and not snapshot.all(NodePool)
    assert list(snapshot.unread) == [Event] and not snapshot.saw(Event)
    workloads = {each["ref"]: each for each in ask("check", "sunk", "-f", SNAPSHOT, "-o", "json").json["workloads"]}
    assert workloads["DaemonSet/kube-system/aws-node"]["role"] == "pod-network"
    assert workloads["Deployment/kube-system/coredns"]["outcome"] == "down"


def test_a_command_takes_only_the_kinds_that_it_would_ask_the_cluster_for():
    snapshot = read_files([str(SNAPSHOT)], WORKLOAD_KINDS)
    assert (set(snapshot.objects), snapshot.unread) == (set(WORKLOAD_KINDS), {})


def test_it_survives_sorting_and_yaml_and_takes_more_files(tmp_path, dump):
    (tmp_path / "sorted.yaml").write_bytes(msgspec.yaml.encode(json.loads(SNAPSHOT.read_text()), order="sorted"))
    before, after = read_files([str(SNAPSHOT)]), read_files([str(tmp_path / "sorted.yaml"), str(dump(o.node("new")))])
    assert (after.taken, after.unread, after.pods) == (before.taken, before.unread, before.pods)
    assert len(after.nodes) == len(before.nodes) + 1


@pytest.mark.parametrize(
    ("version", "words"), [('3,"read":{"new":"shape"}', "format version 3"), ('"one"', "header is damaged")]
)
def test_another_version_is_one_clear_error(tmp_path, version, words):
    (tmp_path / "new.json").write_text(SNAPSHOT.read_text().replace('"version":1', f'"version":{version}', 1))
    result = ask("check", "sunk", "-f", tmp_path / "new.json")
    assert result.code == 2 and "new.json:2: " in result.stderr and words in result.stderr


def test_wrong_usage(tmp_path):
    assert "every namespace" in ask("snapshot", "-f", SNAPSHOT, "-n", "kube-system").stderr
    result = ask("snapshot", "-f", SNAPSHOT, tmp_path / "absent/saved.json")
    assert result.code == 2 and "Cannot write" in result.stderr
