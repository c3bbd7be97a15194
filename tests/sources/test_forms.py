"""Files as people have them give the same objects as a clean one."""

import io
import json
import sys

import pytest
import yaml
from msgspec.structs import replace

from tests.support import objects as o
from tolerate.kube.base import Ref
from tolerate.kube.controllers import DaemonSet
from tolerate.kube.nodes import Node
from tolerate.kube.snapshot import Place
from tolerate.sources import streams
from tolerate.sources.files import locate, read_files

ITEMS = [
    o.node("a", taints=["gpu=true:NoExecute"], labels={"note": 'é𝄞 \\" ]},'}),
    *o.with_pods(o.daemonset("logs/agent", tolerations=[o.toleration("gpu:NoExecute", 300)]), "a"),
    *o.with_pods(o.deployment("web", 2, requests={"cpu": 0.5}), "a", None),
]
OTHERS = [
    o.manifest("v1", "Secret", "key", data={"key": "c2VjcmV0"}),
    o.manifest("apps.kruise.io/v1alpha1", "DaemonSet", "foreign", spec={"template": 1}),
    o.manifest("example.com/v1", "AllowList", "odd", items=[1, "two", None]),
]


def listed(items, kind="List", version="v1"):
    return {"apiVersion": version, "items": items, "kind": kind, "metadata": {"resourceVersion": ""}}


def typed_lists():
    for kind, version in {item["kind"]: item["apiVersion"] for item in ITEMS}.items():
        own = [item for item in ITEMS if item["kind"] == kind]
        bare = [{key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in own]
        yield listed(bare, f"{kind}List", version)


def with_nulls(item):
    return item | {"metadata": item["metadata"] | {"annotations": None, "ownerReferences": None} | item["metadata"]}


JSON = json.dumps(listed(ITEMS), indent=4, ensure_ascii=False)
YAML = yaml.safe_dump(listed(ITEMS), allow_unicode=True)
DOCUMENTS = yaml.safe_dump_all(ITEMS)
FORMS = {
    "kubectl's JSON": JSON,
    "kubectl's YAML, here with anchors": YAML,
    "one line": json.dumps(listed(ITEMS), separators=(",", ":")),
    "tabs": json.dumps(listed(ITEMS), indent="\t"),
    "a bare array": json.dumps(ITEMS),
    "a bare YAML array": yaml.safe_dump(ITEMS),
    "only items": json.dumps({"items": ITEMS}),
    "JSON lines": "\n".join(map(json.dumps, ITEMS)),
    "objects in a row": "".join(json.dumps(item, indent=2) for item in ITEMS),
    "JSON between dashes": "\n---\n".join(map(json.dumps, ITEMS)),
    "JSON under a comment": f"# saved\n{JSON}",
    "typed lists, kind last": "\n".join(map(json.dumps, typed_lists())),
    "typed lists, kind first": "".join(json.dumps({"kind": None} | each) for each in typed_lists()),
    "the same in YAML": yaml.safe_dump_all(({"kind": None} | each for each in typed_lists()), sort_keys=False),
    "whole numbers with a point": JSON.replace('"replicas": 2', '"replicas": 2.0'),
    "typed lists in YAML": yaml.safe_dump_all(typed_lists()),
    "an array of lists": json.dumps([*typed_lists()]),
    "lists in a list": json.dumps(listed([*typed_lists()])),
    "an empty list too": json.dumps(listed([])) + JSON,
    "documents": DOCUMENTS,
    "flow style": yaml.safe_dump_all(ITEMS, default_flow_style=True),
    "helm's empty documents": f"---\n# Source: a.yaml\n---\n\n---\n{DOCUMENTS}---\nnull\n---\n",
    "no namespace": DOCUMENTS.replace("  namespace: default\n", ""),
    "nulls": json.dumps([*map(with_nulls, ITEMS)]),
    "other kinds": json.dumps(OTHERS + ITEMS),
    "twice": JSON + JSON,
    "the last wins": json.dumps([o.node("a"), *ITEMS]),
    "a namespace on a node": json.dumps(
        [ITEMS[0] | {"metadata": ITEMS[0]["metadata"] | {"namespace": "x"}}, *ITEMS[1:]]
    ),
    "Kubernetes 1.13": JSON.replace("apps/v1", "extensions/v1beta1", 1),
}
ENCODINGS = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}


@pytest.fixture
def read(tmp_path):
    def read_text(data):
        (tmp_path / "input.txt").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_files([str(tmp_path / "input.txt")])

    return read_text


def held(snapshot):
    """A pod without a namespace is in the default one."""
    found = [item for items in snapshot.objects.values() for item in items]
    return {item.ref: replace(item, metadata=replace(item.metadata, namespace=item.namespace)) for item in found}


def test_the_clean_file(read):
    snapshot = read(JSON)
    assert len(held(snapshot)) == len(ITEMS) == 7
    assert snapshot.get(Node, "a").labels["note"] == 'é𝄞 \\" ]},'
    assert snapshot.get(DaemonSet, "agent", "logs").template.spec.tolerations[0].toleration_seconds == 300


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", FORMS)
def test_each_form(read, form, encoding):
    assert held(read(ENCODINGS[encoding](FORMS[form]))) == held(read(JSON))


@pytest.mark.parametrize("encoding", ["plain", "PowerShell"])
@pytest.mark.parametrize("form", ["kubectl's JSON", "one line", "objects in a row", "documents"])
def test_chunks_may_end_anywhere(read, monkeypatch, form, encoding):
    data = ENCODINGS[encoding](FORMS[form])
    whole = read(data)
    for size in range(24, 64):
        monkeypatch.setattr(streams, "_CHUNK", size)
        chunked = read(data)
        assert (held(chunked), chunked.places) == (held(whole), whole.places)


def test_yaml_is_read_as_kubernetes_reads_it(read):
    snapshot = read("""
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, labels: {on: "yes", hash: 12e45678, day: 2024-01-02, number: !!str 12}}
spec:
  template:
    spec:
      hostNetwork: yes
      containers: [{name: main}]
      tolerations:
      - &first {key: a, operator: Exists, tolerationSeconds: 0300}
      - {key: b, <<: *first}
      - {<<: [{tolerationSeconds: 1_000}, *first], key: c}
      - {<<: *first, tolerationSeconds: null}
      - {tolerationSeconds: 0x10}
""")
    (agent,) = snapshot.all(DaemonSet)
    assert agent.labels == {"on": "yes", "hash": "12e45678", "day": "2024-01-02", "number": "12"}
    assert agent.template.spec.host_network
    seconds = [(each.key, each.toleration_seconds) for each in agent.template.spec.tolerations]
    assert seconds == [("a", 192), ("b", 192), ("c", 1000), ("a", None), ("", 16)]


def test_a_folder_holds_other_files_too(read, tmp_path):
    files = {
        "deep/er/all": DOCUMENTS,
        "crs.yml": yaml.safe_dump_all(OTHERS),
        "README.md": "# Notes\nkind: of: broken: {",
        "Chart.yaml": "apiVersion: v2\nname: chart\n",
        "values.yaml": "kind: DaemonSet\nimage: agent\n",
        "settings.json": '{"a": 1, // comment\n}',
        "empty.yaml": "",
        "logo.png": "\0\1\2\3",
        ".git/old.yaml": yaml.safe_dump(o.node("hidden")),
    }
    for name, text in files.items():
        (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repo" / name).write_text(text)
    assert held(read_files([str(tmp_path / "repo")])) == held(read(JSON))


def test_equal_parts_of_pods_are_held_once(read):
    agent, first, second = read(JSON).pods
    assert first.spec.containers is second.spec.containers and first.labels is second.labels
    assert agent.spec.containers != first.spec.containers


@pytest.mark.parametrize(
    ("text", "starts"), [(JSON, "        {"), (YAML, "- apiVersion:"), (FORMS["JSON lines"], "{"), (DOCUMENTS, "apiV")]
)
def test_each_object_has_its_place_on_stdin_too(monkeypatch, text, starts):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    refs = [Ref(item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"]) for item in ITEMS]
    lines = [number for number, line in enumerate(text.splitlines(), 1) if line.startswith(starts)]
    assert locate(read_files(["-"]), refs) == {ref: Place("stdin", n) for ref, n in zip(refs, lines, strict=True)}


def test_a_workload_known_only_by_its_pod_is_where_that_is(read):
    agent = Ref("DaemonSet", "logs", "agent")
    places = locate(read(f"\n\n{json.dumps(ITEMS[2])}"), [agent, Ref("Node", "", "a")])
    assert {ref: place.line for ref, place in places.items()} == {agent: 3}
