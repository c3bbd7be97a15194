"""`--add` names a pool that the cluster has."""

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.checked import Checked, budget, changed, w
from tests.support.migration import karpenter, node_class, node_pool
from tolerate.kube.nodes import ARCH, HOSTNAME, INSTANCE_TYPE, ZONE

LABELS = {"eks.amazonaws.com/nodegroup": "g", INSTANCE_TYPE: "m5.large", "team": "a"}
GROUP = [o.node("g1", labels=LABELS), o.node("g2", labels=LABELS), o.node("other")]
ON_TEAM = {"node_selector": {"team": "a"}}


def group(**fields):
    return {"nodegroup": {"nodegroupName": "g", "instanceTypes": ["m5.large"], "labels": {"team": "a"}} | fields}


ONE_LARGER = group(instanceTypes=["m5.xlarge"], scalingConfig={"desiredSize": 1})
EDITS = {
    "nothing changes": (group(), w("g1", **ON_TEAM), "unaffected"),
    "a taint that evicts": (group(taints=[{"key": "t", "effect": "NO_EXECUTE"}]), w("g1", **ON_TEAM), "down"),
    "one that does not": (group(taints=[{"key": "t", "effect": "NO_SCHEDULE"}]), w("g1", **ON_TEAM), "fragile"),
    "a label changes": (group(labels={"team": "b"}), w("g1", **ON_TEAM), "fragile"),
    "a label goes": (group(labels={}), w("g1", **ON_TEAM), "fragile"),
    "a DaemonSet's label goes": (group(labels={}), w("g1", "g2", kind=o.daemonset, **ON_TEAM), "down"),
    "a new type replaces the nodes": (
        ONE_LARGER, w("g1", "g2", cpu=3, **ON_TEAM), "degraded",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("edit", "objects", "outcome"), EDITS.values(), ids=EDITS)
def test_a_node_group(check, edit, objects, outcome):
    assert check("", GROUP, objects, add=edit)["w"]["outcome"] == outcome


@pytest.mark.parametrize(("size", "code", "outcome"), [(1, 3, "unaffected"), (0, 1, "down")])
def test_a_node_group_shrinks(check, size, code, outcome):
    answer = check("", GROUP, w("g1", **ON_TEAM), add=group(scalingConfig={"desiredSize": size, "maxSize": 3}))
    assert (answer.code, answer["w"]["outcome"], f"desiredSize of {size}" in answer.words) == (code, outcome, True)


def test_another_capacity_type_replaces_the_nodes(check):
    on_demand = {"eks.amazonaws.com/capacityType": "ON_DEMAND"}
    node = o.node("g1", labels=LABELS | on_demand)
    assert check("", node, w("g1", node_selector=on_demand), add=group(capacityType="SPOT")).fate() == ("down", 1)


AMD = (ARCH, "In", "amd64")
MEMBERS = [
    o.node(name, labels={"karpenter.sh/nodepool": "p", INSTANCE_TYPE: kind})
    for name, kind in (("m", "m5.large"), ("c", "c5.large"))
]
FIXED = [o.node("fixed", taints=["CriticalAddonsOnly:NoSchedule"]), o.with_pods(karpenter(tolerations=[""]), "fixed")]
NOW = node_pool("p", AMD)
DRIFTS = {
    "a limit drifts no node": (NOW | {"spec": NOW["spec"] | {"limits": {"cpu": 99}}}, [], "unaffected"),
    "a requirement drifts those that fail it": (node_pool("p", AMD, (INSTANCE_TYPE, "In", "m5.large")), ["c"], "moves"),
    "a label drifts all": (node_pool("p", AMD, labels={"team": "a"}), ["m", "c"], "moves"),
    "and so does a taint": (node_pool("p", AMD, taints=["t:NoSchedule"]), ["m", "c"], "down"),
}


@pytest.mark.parametrize("present", [[NOW], []], ids=["with the old NodePool", "by its nodes alone"])
@pytest.mark.parametrize(("edit", "drifted", "outcome"), DRIFTS.values(), ids=DRIFTS)
def test_a_node_pool(check, present, edit, drifted, outcome):
    entry = check("", MEMBERS, FIXED, present, w("m", "c"), add=edit)["w"]
    assert ([eviction["node"] for eviction in entry["evictions"]], entry["outcome"]) == (drifted, outcome)


def with_class(name="p", annotations=None, **spec):
    built = node_pool(name, AMD, (INSTANCE_TYPE, "In", "m5.large", "c5.large"), node_class="default")
    built["spec"]["template"]["metadata"]["annotations"] = annotations or {}
    return [built, node_class(**spec)]


CLASS_EDITS = {
    "nothing changes": (with_class(), "unaffected"),
    "an annotation": (with_class(annotations={"a": "b"}), "moves"),
    "its userData": (with_class(userData="echo"), "moves"),
    "a tag": (with_class(tags={"a": "b"}), "moves"),
    "the kubelet's DNS": (with_class(kubelet={"clusterDNS": ["10.0.0.10"]}), "moves"),
    "a default is spelt out": (with_class(metadataOptions={"httpTokens": "required"}), "unaffected"),
    "a further subnet": (with_class(subnetSelectorTerms=[{"id": "s"}]), "unaffected"),
    "the image": (with_class(amiSelectorTerms=[{"alias": "bottlerocket@latest"}]), "moves"),
    "a reservation leaves too little": (with_class(kubelet={"systemReserved": {"cpu": "1"}}), "down"),
    "by another pool's file": (with_class("q", role="new"), "moves"),
}


@pytest.mark.parametrize(("edit", "outcome"), CLASS_EDITS.values(), ids=CLASS_EDITS)
def test_a_node_class(check, edit, outcome):
    assert check("", MEMBERS, FIXED, with_class(), w("m", cpu=1), add=edit)["w"]["outcome"] == outcome


def test_each_drifted_node_frees_its_share_of_the_limit(check):
    members = [o.node(f"m{n}", labels=MEMBERS[0]["metadata"]["labels"] | {HOSTNAME: f"m{n}"}, cpu=2) for n in range(4)]
    present, edit = (
        [own | {"spec": own["spec"] | {"limits": {"cpu": 10}}}, c] for own, c in (with_class(), with_class(role="new"))
    )
    answer = check("", members, FIXED, present, w("m0", "m1", "m2", "m3", cpu=1.5), add=edit)
    assert (answer.verdict.startswith("Safe"), answer.fate(), answer["w"]["fewestReady"]) == (True, ("moves", 0), 3)


PACES = {
    "by default a tenth": (None, "up to 1 at a time", 3),
    "all": ([{"nodes": "100%"}], "up to 4 at a time", 0),
    "the least, rounded up": ([{"nodes": "3"}, {"nodes": "30%"}], "up to 2 at a time", 2),
    "one for another reason": ([{"nodes": "1", "reasons": ["Empty"]}], "up to 4 at a time", 0),
    "one for drift": ([{"nodes": "1", "reasons": ["Drifted"]}], "up to 1 at a time", 3),
    "a schedule ends": ([{"nodes": "0", "schedule": "@daily", "duration": "8h"}], "up to 4 at a time", 0),
    "none": ([{"nodes": "0"}], "once they expire", 3),
}


@pytest.mark.parametrize(("budgets", "pace", "fewest_ready"), PACES.values(), ids=PACES)
def test_disruption_budgets_set_the_pace_of_a_drift(check, budgets, pace, fewest_ready):
    members = [o.node(name, labels=MEMBERS[0]["metadata"]["labels"] | {HOSTNAME: name}, cpu=2) for name in "abcd"]
    edit = node_pool("p", AMD, labels={"team": "a"})
    edit["spec"]["disruption"] = {"budgets": budgets} if budgets else {}
    answer = check("", members, FIXED, NOW, w(*"abcd", cpu=1.5), add=edit)
    assert (pace in answer.words, answer["w"]["fewestReady"]) == (True, fewest_ready)
    assert answer.verdict.startswith("Safe") == bool(fewest_ready)


SUBNETS = {"subnets": [{"id": "s1", "zone": "z1"}, {"id": "s2", "zone": "z2"}]}
KEEP = "karpenter.sh/do-not-disrupt"
NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}


@pytest.mark.parametrize(
    ("status", "terms", "outcome"),
    [
        (SUBNETS, [], "moves"),
        (SUBNETS, [{"id": "s2"}], "down"),
        ({"subnets": SUBNETS["subnets"][1:]}, [], "down"),
        (NOT_READY, [], "down"),
    ],
)
def test_a_class_in_a_file_keeps_the_status_that_it_has_in_the_cluster(check, status, terms, outcome):
    objects = o.node("old", labels={ZONE: "z1"}), w("old", node_selector={ZONE: "z1"}), node_class(status=status)
    assert check("--remove old", FIXED, objects, add=with_class(subnetSelectorTerms=terms))["w"]["outcome"] == outcome


def test_a_node_group_that_shrinks_asks_no_budget(check):
    edit = group(scalingConfig={"desiredSize": 0})
    answer = check("", GROUP, w("g1"), budget(minAvailable=1), add=edit)
    assert (answer.fate(), answer["w"]["fewestReady"], answer.drain["finishes"]) == (("moves", 0), 0, True)


def test_a_snapshot_hides_annotations_and_still_shows_their_change(dump, tmp_path):
    present = with_class(annotations={"token": "hunter2"}, userData="hunter2", tags={"a": "hunter2"})
    saved = ask("snapshot", "-f", dump(MEMBERS, FIXED, present, w("m")), "--assume-complete").stdout
    (path := tmp_path / "snapshot.json").write_text(saved)
    edits = (
        dump(each, name="pool.json", complete=False) for each in (present, with_class(annotations={"token": "new"}))
    )
    answers = [Checked(ask("check", "--add", edit, "-f", path, "-o", "json"))["w"]["outcome"] for edit in edits]
    assert ("hunter2" in saved, answers) == (False, ["unaffected", "moves"])


def test_a_static_node_pool_is_scaled_to_nothing(check):
    assert check("", MEMBERS, FIXED, w("m"), add=NOW | {"spec": NOW["spec"] | {"replicas": 0}}).fate() == ("down", 1)


def test_subnets_that_other_tags_select_could_be_in_one_zone(check):
    node = o.node("m", labels=MEMBERS[0]["metadata"]["labels"] | {ZONE: "z1"})
    present, edit = (with_class(subnetSelectorTerms=[{"tags": {"Name": name}}]) for name in ("all", "one"))
    present[1]["status"] = SUBNETS
    other = o.node("x", labels={ZONE: "z2"})
    assert check("", node, other, FIXED, present, w("m", node_selector={ZONE: "z1"}), add=edit).fate() == ("unknown", 0)


def test_karpenter_passes_over_an_annotated_node(check):
    kept = changed([o.node("m", labels=MEMBERS[0]["metadata"]["labels"])], metadata={"annotations": {KEEP: "true"}})
    answer = check("", kept, FIXED, NOW, w("m"), add=node_pool("p", AMD, labels={"team": "a"}))
    assert (answer.drain["finishes"], answer.finding("drain-blocked")["subject"]) == (False, "Node/m")
