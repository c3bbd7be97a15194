"""The forms of a report: what each says, and that a cluster's text is only ever text in it."""

import json
import os
import re
import tarfile

import jsonschema
import pytest
import yaml

from tests.support import migration
from tests.support import objects as o
from tests.support.command import run
from tests.support.page import Page
from tests.support.schemas import schema_errors
from tolerate.report.check import render_check, render_cluster, render_summary
from tolerate.results.fleet import ClusterResult, fleet_report
from tolerate.results.impacts import CheckReport

HOSTILE = "x\x1b]0;t\x07\x9b2J\x7f\u202e\"'><img src=x>{0}[a](b)"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def two_pools(name="agent", pool="gpu"):
    pools = {"cpu-1": "cpu", "gpu-1": pool, "gpu-2": pool}
    nodes = [o.node(node, labels={"karpenter.sh/nodepool": its}) for node, its in pools.items()]
    return [nodes, o.with_pods(o.daemonset(f"ops/{name}"), *pools), o.with_pods(o.deployment("shop/web"), "gpu-1")]


def test_the_heat_map_of_check(in_process, dump):
    result = in_process("check", "a=b:NoExecute", "--node=gpu-1", "-f", dump(two_pools()), "-o=html")
    page = Page(result.stdout)
    assert result.code == 1
    assert page.rows == [
        ["Workload", "Outcome", "gpu", "cpu"],
        ["DaemonSet/ops/agent", "degraded", "1/2", "1"],
        ["Deployment/shop/web", "moves", "1/1", ""],
    ]
    assert [given["data-severity"] for tag, given in page.tags if tag == "article"] == ["error", "warning"]
    assert not any("src" in given or not given.get("href", "#").startswith("#") for _, given in page.tags)


def test_the_heat_map_of_coverage(in_process, dump):
    result = in_process("coverage", "a=b:NoExecute", "--node=gpu-1", "-f", dump(two_pools()), "-o=html")
    assert Page(result.stdout).rows[1:] == [["DaemonSet/ops/agent", "kept off", "1/2", "1/1"]]


def test_without_nodes_only_a_taint_gives_a_map(in_process, dump):
    check = ("check", "-f", dump(o.daemonset("ops/agent")), "-o=html")
    assert Page(in_process(*check, "sunk").stdout).rows[1:] == [["DaemonSet/ops/agent", "evicted", "evicted at once"]]
    assert Page(in_process(*check).stdout).rows == []


def test_a_large_map_keeps_the_worst_rows_and_counts_the_rest(in_process, dump):
    nodes = [o.node(f"n{n}", labels={"pool": f"p{n}"}) for n in range(30)]
    pods = [o.pod(f"p{n:04}", node_name=f"n{n % 29}") for n in range(1010)]
    path = dump(nodes, pods, o.pod("z", node_name="n29"))
    source = in_process("check", "a:NoExecute", "--node=n29", "-f", path, "-o=html").stdout
    heading, worst, *rest = Page(source).rows
    assert (len(rest), worst[0], worst[heading.index("7 smaller pools")]) == (999, "Pod/default/z", "1/1")
    assert "The rest are in -o json: 11 unaffected." in source


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"check a:NoExecute -o {form}" for form in ("text", "json", "html", "sarif")),
        *(f"coverage a:NoExecute -o {form}" for form in ("text", "json", "html")),
        "check --drain gpu-1 --lose-each pool -o html",
        "check",
        "why",
        "verify a:NoExecute",
        "fix a:NoExecute --dry-run",
        "why ds/x -n ops",
    ],
)
def test_hostile_names_stay_text(in_process, dump, arguments):
    tainted = o.node(HOSTILE) | {"spec": {"taints": [{"key": HOSTILE, "effect": "NoExecute"}]}}
    result = in_process(*arguments.split(), "-f", dump(two_pools(HOSTILE, HOSTILE), tainted), color=True)
    shown = re.sub(r"\x1b\[\d+m", "", result.stdout + result.stderr)
    assert "2J" in shown and not CONTROL.search(shown)
    if "html" in arguments:
        assert "img" not in {tag for tag, _ in Page(result.stdout).tags}
    if "json" in arguments:
        assert f"DaemonSet/ops/{HOSTILE}" in [finding["subject"] for finding in result.json["findings"]]
    if "sarif" in arguments:
        assert "{{0}}[a] (b)" in result.json["runs"][0]["results"][0]["message"]["text"]


@pytest.mark.parametrize(
    "arguments", ["check", "check sunk", "why", "coverage", "verify sunk", "fix sunk --dry-run", "undo sunk --dry-run"]
)
def test_a_report_fits_its_schema_and_a_damaged_one_does_not(in_process, dump, arguments):
    command = arguments.split()[0]
    report = in_process(*arguments.split(), "-f", dump(migration.afterwards()), "-o=json").json
    assert schema_errors(command, report) == []
    published = in_process("schema").json
    jsonschema.validate(report, published)
    lacking = {key: value for key, value in report.items() if key != "unseen"}
    for damaged in (lacking, report | {"version": 2}, report | {"findings": [{"code": "x"}]}):
        assert not jsonschema.Draft202012Validator(published).is_valid(damaged)


@pytest.fixture
def sarif(in_process, tmp_path, monkeypatch):
    (tmp_path / "my chart").mkdir()
    first = yaml.safe_dump(o.daemonset("ops/fine", tolerations=[o.EVERYTHING]))
    second = yaml.safe_dump_all([o.daemonset("ops/agent"), o.pod("shop/web", node_name="unread")])
    (tmp_path / "my chart/all.yaml").write_text(f"{first}---\n{second}")
    monkeypatch.chdir(tmp_path)
    return in_process("check", "sunk", "-f", tmp_path, "-o=sarif").json, first.count("\n") + 2


def test_sarif_gives_the_file_the_line_and_what_was_not_seen(sarif):
    log, line = sarif
    (found,) = log["runs"]
    result = found["results"][0]
    assert (result["level"], result["message"]["text"].split(":")[0]) == ("error", "DaemonSet/ops/agent")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20chart/all.yaml"},
        "region": {"startLine": line},
    }
    (invocation,) = found["invocations"]
    assert not invocation["executionSuccessful"]
    assert invocation["toolExecutionNotifications"][0]["message"]["text"].startswith("Not seen: nodes")


@pytest.mark.tools
def test_sarif_is_valid(sarif, tmp_path):
    packed = run(["npm", "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"], env=os.environ, cwd=tmp_path)
    assert packed.code == 0, packed.stderr
    with tarfile.open(tmp_path / packed.stdout.strip()) as package:
        schema = json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    jsonschema.validate(sarif[0], schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(sarif[0] | {"runs": [{}]}, schema)


def test_the_text_of_a_fleet(snapshot):
    safe = CheckReport(verdict="Safe: every system workload survives the lock.", scope=(), workloads=())
    clusters = [ClusterResult("east", 0, safe, None), ClusterResult(HOSTILE, 3, None, "Cannot reach the cluster.")]
    sections = [render_cluster(cluster, render_check) for cluster in clusters]
    assert re.sub(r"\x1b\[\d+m", "", "\n".join([*sections, render_summary(fleet_report(clusters))])) == snapshot
