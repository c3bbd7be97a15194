"""Unusable input gets one message, with the file, the place and the way to a usable one."""

import gzip
import json
import random
import resource

import pytest
import yaml

from tests.support import objects as o
from tolerate.kube.errors import InputError
from tolerate.sources.files import read_files
from tolerate.sources.streams import MAX_FILE, MAX_OBJECT

LIST = {"apiVersion": "v1", "items": [o.node("a"), *o.with_pods(o.daemonset("agent"), "a")], "kind": "List"}
JSON, YAML = json.dumps(LIST, indent=4).encode(), yaml.safe_dump(json.loads(json.dumps(LIST))).encode()
START = b"apiVersion: apps/v1\nkind: DaemonSet\nmetadata:\n"
DUMP = "kubectl get nodes,"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


def refusal(path, data):
    path.write_bytes(data)
    with pytest.raises(InputError) as caught:
        read_files([str(path)])
    return str(caught.value)


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        (b"", 1, ["is empty", DUMP]),
        (b"# nothing\n---\n", 1, ["no Kubernetes object", DUMP]),
        (b"Name:         web\nNamespace:    shop\n", 1, ["kubectl describe", DUMP]),
        (b"Name:   web\nRoles:  x\nTaints: a: b: c\n", 3, ["kubectl describe", DUMP]),
        ("NAME   READY\r\nweb    1/1\r\n".encode("utf-16"), 1, ["table output", DUMP]),
        (b"$ kubectl get po -A\nNAMESPACE   NAME\nshop        web\n", 1, ["table output"]),
        (START + b"  name: {{ .Release.Name }}\n", 4, ["helm template"]),
        (START + b'  name: "{{ .Release.Name }}"\n', 1, ["helm template"]),
        (b"{{- if .Values.on }}\n" + START, 1, ["helm template"]),
        (START + b"  name: agent\nspec:\n", 1, ["no containers", "cut short"]),
        (START, 1, ["no metadata.name", "cut short"]),
        (START + b"  name: *hunter2\n", 4, ["an alias has no anchor"]),
        (START + b"  name: caf\xe9 x\n", 4, ["not UTF-8"]),
        (JSON.replace(b'"a"', b'"\xe9"', 1), 4, ["not UTF-8"]),
        (JSON.replace(b'"Node",', b'"Node"'), 7, ["not valid JSON"]),
        (JSON[:200], JSON[:200].count(b"\n") + 1, ["cut short", DUMP]),
        (b"```json\n" + JSON, 1, ["Markdown"]),
        (gzip.compress(JSON, mtime=0), 1, ["gunzip"]),
    ],
)
def test_each_message(path, data, line, words):
    message = refusal(path, data)
    assert message.startswith(f"{path}:{line}: ") and "hunter2" not in message
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize("whole", [JSON, YAML.removesuffix(b"List\n") + b"L"], ids=["JSON", "YAML"])
def test_a_dump_cut_anywhere_is_refused(path, whole):
    for length in [*range(0, len(whole), 7), *range(len(whole) - 30, len(whole))]:
        assert refusal(path, whole[:length]).startswith(f"{path}:")


def test_a_missing_file_and_an_empty_folder(path):
    with pytest.raises(InputError, match="input: No such file"):
        read_files([str(path)])
    with pytest.raises(InputError, match="folder holds no Kubernetes object"):
        read_files([str(path.parent)])


@pytest.mark.parametrize("whole", [JSON, YAML], ids=["JSON", "YAML"])
def test_damage_is_read_or_refused_and_never_a_crash(path, whole):
    draw, refused = random.Random(1), 0
    scraps = [b"", b"null", b"[]", b"{}", b"1e999", b"\xff", b"\0", b'"', b"&a ", b"*a", b"<<: ", b"\\ud800", b"\n- "]
    for _ in range(1000):
        at = draw.randrange(len(whole))
        path.write_bytes(whole[:at] + draw.choice(scraps) + whole[at + draw.randrange(12) :])
        try:
            read_files([str(path)])
        except InputError:
            refused += 1
    assert 100 < refused < 1000


def doubling(first, step):
    return "\n".join([f"a0: &a0 {first}", *(f"a{n}: &a{n} {step.format(f'*a{n - 1}')}" for n in range(1, 60))])


PAST_THE_LIMITS = {
    "aliases": (lambda: doubling("[x]", "[{0}, {0}]"), "aliases expand"),
    "merges": (lambda: doubling("{k: v}", "{{<<: [{0}, {0}]}}"), "aliases expand"),
    "aliases of long text": (lambda: f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 10**5}]", "aliases expand"),
    "an alias of itself": (lambda: "a: &a [*a]", "no anchor"),
    "deep YAML": (lambda: "- " * 10**6, "nest"),
    "YAML just too deep": (lambda: "a: " + "[" * 200 + "]" * 200, "deeper than 200"),
    "deep JSON": (lambda: '{"a":' * 10**6, "nests too deeply"),
    "deep arrays": (lambda: "[" * 10**6, "nests too deeply"),
    "lists in lists": (lambda: '{"items":[' * 50 + "]}" * 50, "nests too deeply"),
    "a long JSON string": (lambda: '{"a":"' + "x" * 2 * MAX_OBJECT, "larger than 16 MiB"),
    "a long YAML string": (lambda: "a: " + "x" * 2 * MAX_OBJECT, "larger than 16 MiB"),
    "many small values": (lambda: '{"a":[' + "{}," * MAX_OBJECT, "larger than 16 MiB"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_past_a_limit_under_a_memory_and_time_cap(tolerate, name):
    text, words = PAST_THE_LIMITS[name]
    result = tolerate("check", "sunk", "-f", "-", stdin=text(), preexec_fn=capped)
    assert (result.code, result.stderr.count("\n")) == (2, 1), result.stderr
    assert result.stderr.startswith("Error: stdin:") and words in result.stderr


def test_a_file_past_the_size_limit_is_not_read(tolerate, path):
    with path.open("wb") as sparse:
        sparse.truncate(MAX_FILE + 1)
    result = tolerate("check", "sunk", "-f", path, preexec_fn=capped)
    assert result.code == 2 and "larger than 16 GiB" in result.stderr


def test_a_dump_larger_than_the_memory_cap_is_read(tolerate, path):
    padding = json.dumps(o.manifest("v1", "ConfigMap", "big", data={"a": "x" * 2**20})).encode() + b","
    before, after = JSON.split(b"[", 1)
    with path.open("wb") as file:
        file.writelines([before, b"[", *[padding] * 420, after])
    result = tolerate("check", "sunk", "-f", path, "-o", "json", preexec_fn=capped)
    path.unlink()
    assert [each["outcome"] for each in result.json["workloads"]] == ["down"]
