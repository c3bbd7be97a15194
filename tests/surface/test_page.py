"""What the HTML page says of a change to the nodes, and the capacity that it shares with the JSON report."""

import json
import re

import pytest

from tests.support import objects as o
from tests.support.page import Page
from tests.support.schemas import schema_errors

GI = 2**30
NODE_GROUP = "eks.amazonaws.com/nodegroup"
NODES = {"a1": ("old", "a"), "a2": ("main", "a"), "b1": ("old", "b"), "b2": ("main", "b")}


def cluster(*more):
    """Each node has 4 CPUs and 8Gi. The pods on a1 request 2.5 CPUs and 3Gi, and those on each other 0.5 and 1Gi."""
    nodes = [
        o.node(name, labels={NODE_GROUP: pool, o.ZONE: zone}, cpu=4, memory="8Gi")
        for name, (pool, zone) in NODES.items()
    ]
    agent = o.daemonset("ops/agent", requests={"cpu": "500m", "memory": "1Gi"})
    web = o.deployment("shop/web", requests={"cpu": "2", "memory": "2Gi"})
    return [nodes, o.with_pods(agent, *NODES), o.with_pods(web, "a1"), *more]


def budget():
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    return o.manifest("policy/v1", "PodDisruptionBudget", "shop/web", spec=spec)


def pinned():
    return o.with_pods(o.deployment("shop/cache", node_selector={o.ZONE: "b"}), "b1")


@pytest.fixture
def check(in_process, dump):
    return lambda flags, *objects, form="html": in_process("check", *flags.split(), "-f", dump(objects), "-o", form)


@pytest.fixture
def node_group(tmp_path):
    def write(most, *types):
        sizes = {"minSize": 0, "maxSize": most, "desiredSize": most}
        group = {"nodegroupName": "new", "instanceTypes": types, "amiType": "AL2023_x86_64_STANDARD"}
        (path := tmp_path / "group.json").write_text(json.dumps({"nodegroup": group | {"scalingConfig": sizes}}))
        return path

    return write


def header_and_title(source):
    return [re.search(f"<{tag}.*</{tag}>", source, re.DOTALL)[0] for tag in ("header", "title")]


def test_a_dump_is_named_with_its_newest_time_in_utc(check):
    node = o.node("n")
    node["status"]["conditions"] = [
        {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-03-01T01:30:00+02:00"}
    ]
    for part in header_and_title(check("", node, o.pod("p", node_name="n")).stdout):
        assert "dump.json" in part and "2026-02-28 23:30:00 UTC" in part


def test_a_snapshot_says_when_it_was_read(in_process, root):
    header, _ = header_and_title(in_process("coverage", "-f", root / "examples/sunk-cluster.json", "-o=html").stdout)
    assert re.search(r"Read at <b>[-\d]{10} [:\d]{8} UTC", header)


def test_manifests_are_given_no_time(check):
    header, title = header_and_title(check("sunk", o.daemonset("ops/agent")).stdout)
    assert "does not say when" in header and "UTC" not in header + title


def test_findings_come_first_and_blockers_follow(check):
    result = check("--drain a1", cluster(budget()))
    tables = Page(result.stdout).tables
    assert [name for name in tables if name != "unseen"] == ["findings", "drain", "capacity", "map"]
    assert [row[:3] for row in tables["drain"][1:]] == [["Pod/shop/web-0", "a1", "PodDisruptionBudget/shop/web"]]
    assert "The drain does not finish." in result.stdout


@pytest.mark.parametrize(
    ("flags", "columns"),
    [
        ("--lose-each zone", ["a", "b"]),
        (f"--lose-each {o.ZONE}", ["a", "b"]),
        (f"--lose {o.ZONE}=a,{NODE_GROUP}=old", ["a", "b"]),
        (f"--drain {o.ZONE}=a", ["a", "b"]),
        (f"--roll {o.ZONE}=b", ["a", "b"]),
        (f"x=y:NoExecute -l {o.ZONE}=a", ["a", "b"]),
        ("--lose-each pool", ["old", "main"]),
        (f"--remove {NODE_GROUP}=old", ["old", "main"]),
        ("--drain a1", ["old", "main"]),
        ("x=y:NoExecute", ["old", "main"]),
    ],
)
def test_only_a_zone_question_has_zones_for_columns(check, flags, columns):
    tables = Page(check(flags, cluster()).stdout).tables
    assert tables["map"][0][2:] == columns
    assert [row[0] for row in tables["capacity"][1:]] == [*sorted(columns), "Total"]


def test_each_zone_says_what_its_loss_does_and_the_worst_is_first(check):
    tables = Page(check("--lose-each zone", cluster(pinned())).stdout).tables
    assert [row[:3] for row in tables["domains"][1:]] == [["b", "2", "1: Deployment/shop/cache"], ["a", "2", "0"]]
    assert tables["map"][1:3] == [
        ["Deployment/shop/cache", "down", "", "1 (down)"],
        ["Deployment/shop/web", "moves", "1 (interrupted)", ""],
    ]
    assert [row[:3] for row in tables["capacity"][1:]] == [["a", "2", "2"], ["b", "2", "0"], ["Total", "4", "2"]]


def test_preempted_pods_are_in_the_map_and_request_nothing_afterwards(check):
    api = o.with_pods(o.deployment("shop/api", requests={"cpu": "3"}, priority=1000), "a")
    queue = o.with_pods(o.deployment("shop/queue", 2, requests={"cpu": "1"}), "b", "b")
    tables = Page(check("--drain a", o.node("a", cpu=4), o.node("b", cpu=4), api, queue).stdout).tables
    assert tables["map"][:2] == [
        ["Workload", "Outcome", "no pool", "preempted pods"],
        ["Deployment/shop/queue", "degraded", "2", "1/2"],
    ]
    assert tables["capacity"][-1][3:5] == ["5 of 8 (62%)", "4 of 4 (100%)"]


def test_capacity_follows_the_pods(check):
    assert Page(check(f"--remove {NODE_GROUP}=old", cluster()).stdout).tables["capacity"][1:] == [
        ["main", "2", "2", "1 of 8 (12%)", "3 of 8 (38%)", "2Gi of 16Gi (12%)", "4Gi of 16Gi (25%)"],
        ["old", "2", "0", "3 of 8 (38%)", "none", "4Gi of 16Gi (25%)", "none"],
        ["Total", "4", "2", "4 of 16 (25%)", "3 of 8 (38%)", "6Gi of 32Gi (19%)", "4Gi of 16Gi (25%)"],
    ]


def totals(report, moment):
    keys = ("nodes", "cpuRequested", "cpuAllocatable", "memoryRequested", "memoryAllocatable")
    return tuple(sum(each[moment][key] for each in report["capacity"]) for key in keys)


@pytest.mark.parametrize(
    ("flags", "after"),
    [
        ("--drain a1", (3, 3500, 12000, 5 * GI, 24 * GI)),
        ("--remove a1", (3, 3500, 12000, 5 * GI, 24 * GI)),
        ("--lose a1", (3, 3500, 12000, 5 * GI, 24 * GI)),
        (f"--roll {NODE_GROUP}=old", (4, 4000, 16000, 6 * GI, 32 * GI)),
        ("x=y:NoExecute --node a1", (4, 3500, 16000, 5 * GI, 32 * GI)),
        ("x=y:NoSchedule", (4, 4000, 16000, 6 * GI, 32 * GI)),
    ],
)
def test_capacity_counts_only_nodes_that_are_neither_cordoned_nor_down(check, flags, after):
    unusable = [o.node("cordoned", unschedulable=True), o.node("down", ready=False)]
    report = check(flags, cluster(unusable), form="json").json
    assert (totals(report, "before"), totals(report, "after")) == ((4, 4000, 16000, 6 * GI, 32 * GI), after)
    assert schema_errors("check", report) == []


def test_a_launched_node_counts_with_its_daemon_sets(check, node_group):
    tables = Page(check(f"--remove a1,a2,b1,b2 --add {node_group(3, 'm5.xlarge')}", cluster()).stdout).tables
    assert tables["pools"][1][:4] == ["NodeGroup/new", "1", "3", "m5.xlarge: 1"]
    assert tables["capacity"][2][:5] == ["new", "0", "1", "none", "2.5 of 3.92 (64%)"]


def test_a_pool_that_is_too_small_says_by_how_much(check, node_group):
    more = o.with_pods(o.deployment("shop/api", requests={"cpu": "3"}), "b1")
    tables = Page(check(f"--remove a1,a2,b1,b2 --add {node_group(1, 'm5.xlarge')}", cluster(more)).stdout).tables
    assert (tables["pools"][1][1:3], tables["capacity"][-1][1:3]) == (["2", "1 (1 too few)"], ["4", "1"])


def test_no_size_is_made_up_for_an_unknown_instance_type(check, node_group):
    tables = Page(check(f"--remove a1,a2,b1,b2 --add {node_group(3, 'z99.large')}", cluster()).stdout).tables
    assert tables["capacity"][-1][4] == "2.5; 1 node of unknown size"


def test_a_roll_that_stalls_has_no_capacity_afterwards(check):
    total = Page(check("--roll a1", cluster(budget())).stdout).tables["capacity"][-1]
    assert total[1:5] == ["4", "not known", "4 of 16 (25%)", "not known"]


def test_the_audit_has_no_capacity(check):
    assert check("", cluster(), form="json").json["capacity"] == []
