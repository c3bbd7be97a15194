"""What a tenant can store stops no command: it is read, or it is named and passed over."""

import json

import msgspec
import pytest

from tests.support import faults as f
from tests.support import objects as o
from tests.support import stories
from tests.support.asking import ask
from tolerate.clients.kube import UnreadableError
from tolerate.kube.base import Ref
from tolerate.kube.controllers import Deployment

SURGE = "1000000000%"
ODD = "Deployment/shop/odd"
ODD_UNSEEN = f"{ODD}: spec.strategy.rollingUpdate.maxSurge has a value that cannot be read"
EVENT_UNSEEN = "Event/shop/old: lastTimestamp has a value that cannot be read"
WITHOUT_EVENTS = [
    ("check", "sunk"),
    ("fix", "sunk", "--dry-run"),
    ("undo", "sunk", "--dry-run"),
    ("spread", "Deployment/kube-system/coredns", "--dry-run"),
]
WITH_EVENTS = [("why",), ("verify", "sunk", "--no-probe")]


def odd(**fields):
    return o.deployment("shop/odd", spec={"strategy": {"rollingUpdate": {"maxSurge": SURGE}}}, **fields)


def dated(name, time, reason="Evicted", pod="gone"):
    event = stories.event(f"Pod/shop/{pod}", reason, "Evicted pod")
    return event | {"metadata": {"namespace": "shop", "name": name}, "lastTimestamp": time}


@pytest.fixture
def system(cluster):
    cluster.create(o.node("a"), o.node("b"), o.daemonset("kube-system/agent"), o.cluster_dns())


def test_every_command_names_it_and_goes_on(cluster, system, as_tenant, kubectl_dump, tolerate, tmp_path, subtests):
    as_tenant(odd(), dated("old", "0000-01-01T00:00:00Z"))
    cluster.settle()
    saved = tmp_path / "saved.json"
    taken = tolerate("snapshot", saved)
    assert (taken.code, ODD_UNSEEN in taken.stderr, EVENT_UNSEEN in taken.stderr) == (3, True, True)
    assert ask("snapshot", "-f", saved).stdout == saved.read_text() and SURGE not in saved.read_text()
    export = ("fix", "sunk", "--export", "kustomize", "--dir", tmp_path / "out")
    for source in [(), ("-f", saved), ("-f", kubectl_dump()), ("-f", kubectl_dump("yaml"))]:
        for command in [*WITHOUT_EVENTS, *WITH_EVENTS, ("check",), export]:
            with subtests.test(f"{command} {source}"):
                result = (ask if source else tolerate)(*command, *source, "-o", "json")
                assert result.code in (1, 3) and ODD_UNSEEN in result.json["unseen"]
                assert SURGE not in result.stdout + result.stderr
                if command != ("check",):
                    assert (EVENT_UNSEEN in result.json["unseen"]) == (command in WITH_EVENTS)


def test_it_is_not_unseen_for_a_command_that_does_not_read_its_kind(dump):
    source = dump(o.node("a"), o.with_pods(o.daemonset("agent"), "a"), odd(), dated("old", "0000-01-01T00:00:00Z"))
    result = ask("coverage", "-f", source, "-o", "json")
    assert (result.code, result.json["unseen"]) == (0, [])


def test_the_repair_goes_ahead(cluster, system, as_tenant, tolerate):
    as_tenant(odd())
    result = tolerate("fix", "sunk", "--yes", "-o", "json")
    assert (result.code, result.json["summary"]["patched"], result.json["unseen"]) == (3, 2, [ODD_UNSEEN])
    assert cluster.tolerations("DaemonSet/kube-system/agent") == [o.LOCK_TOLERATION]


def test_the_client_names_it_or_passes_over_it(cluster):
    cluster.create(odd(), o.deployment("shop/web"))
    for read in (
        lambda: cluster.api.list(Deployment.path(), Deployment),
        lambda: cluster.api.get(cluster.path(ODD), Deployment),
    ):
        with pytest.raises(UnreadableError, match=ODD_UNSEEN):
            read()
    unreadable = {}
    items, _ = cluster.api.list(Deployment.path(), Deployment, unreadable=unreadable)
    assert ([item.name for item in items], [*unreadable]) == (["web"], [Ref("Deployment", "shop", "odd")])


@pytest.mark.parametrize("fault", [f.stall, f.page(502)], ids=["stall", "a load balancer's page"])
@pytest.mark.parametrize(("command", "plural"), [(("check", "sunk"), "cronjobs"), (("why",), "events")])
def test_one_kind_that_does_not_answer_is_unseen(cluster, system, tmp_path, fault, command, plural):
    with f.serving(f.FaultProxy(cluster, tmp_path)) as proxy:
        proxy.inject(fault, lambda exchange: exchange.resource.endswith(f"/{plural}"))
        result = proxy.tolerate(*command, "--request-timeout=3", "-o", "json")
    assert [entry.partition(":")[0] for entry in result.json["unseen"]] == [plural]


def test_extreme_values_are_read(cluster, system, as_tenant, kubectl_dump, tolerate, tmp_path, subtests):
    most, zeros = 2**63 - 1, "0" * 5000
    compared = {"matchExpressions": [{"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["9" * 63]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [compared]}}}
    timed = [o.toleration(":NoExecute", most), o.toleration("a:NoExecute", -most)]
    as_tenant(
        [dated(f"{reason}-{n}".lower(), time, reason, f"gone-{n}")
         for n, time in enumerate(["0001-01-01T00:00:01Z", "9999-12-31T23:59:59Z"])
         for reason in ("Evicted", "Killing")],
        dated("{{ braces }}", stories.at(0)),
        o.deployment("shop/timed", tolerations=timed, termination_grace_period_seconds=most),
        o.deployment("shop/huge", requests={"cpu": f"1{zeros}", "memory": "9e199"}),
        o.deployment("shop/compared", affinity=affinity),
        o.deployment("shop/skewed", topology_spread_constraints=[o.spread("skewed", max_skew=2**31 - 1)]),
        o.deployment("shop/many", 2**31 - 1, spec={"paused": True}),
    )  # fmt: skip
    cluster.wait_until(lambda: len(cluster.list("Pod", "shop")) >= 3)
    cluster.taint("a", settle=False)
    pool = tmp_path / "pool.json"
    pool.write_text(json.dumps(stories.node_pool("new")))
    for source in [(), ("-f", kubectl_dump())]:
        for command in [
            *WITHOUT_EVENTS,
            *WITH_EVENTS,
            ("check",),
            ("coverage",),
            ("check", "--remove", "kubernetes.io/hostname=b", "--add", pool),
            ("why", "Pod/shop/gone-0"),
            ("why", "Pod/shop/gone-1"),
            ("spread", "Deployment/shop/many", "--dry-run"),
        ]:
            with subtests.test(f"{command} {source}"):
                result = tolerate(*command, *source, timeout=30)
                assert result.stdout and not result.stderr, result.stderr


def test_managed_fields_that_nest_deeply_do_not_cost_the_list(cluster, system, tolerate):
    fields = {"manager": "x", "operation": "Apply", "apiVersion": "apps/v1", "fieldsType": "FieldsV1", "fieldsV1": "X"}
    deep = o.deployment("deep", annotations={"note": '\\"{[' * 99})
    deep["metadata"]["managedFields"] = [fields]
    body = json.dumps(deep).replace('"X"', '{"f:a":' * 3000 + "{}" + "}" * 3000)
    assert cluster.api.request("POST", Deployment.path("default"), msgspec.Raw(body)).count(b'"f:a"') == 3000
    report = tolerate("check", "sunk", "-o", "json").json
    assert report["unseen"] == [] and "Deployment/default/deep" in [each["ref"] for each in report["workloads"]]


def test_an_owner_of_the_kind_pod_is_not_taken_for_a_bare_pod(dump):
    owned = o.owned_by(o.manifest("apps/v1", "Pod", "owner"), o.replicaset("web"))
    report = ask("check", "sunk", "-f", dump(owned), "-o", "json").json
    assert [each["ref"] for each in report["workloads"]] == ["Pod.apps/default/owner"]


def test_the_pods_of_an_unreadable_controller_are_not_unaffected(dump):
    _, *made = o.with_pods(workload := odd(tolerations=[o.EVERYTHING]), "a")
    source = dump(o.node("a"), workload, made)
    result = ask("check", "sunk", "-f", source, "-o", "json")
    assert (result.code, [(each["ref"], each["outcome"]) for each in result.json["workloads"]]) == (
        3,
        [(ODD, "unknown")],
    )
    assert result.json["verdict"].startswith("No full answer")


def test_verify_does_not_take_an_unreadable_daemon_set_for_one_that_is_not_installed(dump):
    network = o.daemonset("kube-system/aws-node", spec={"updateStrategy": {"rollingUpdate": {"maxSurge": SURGE}}})
    source = dump(o.node("a"), o.pod("other", node_name="a"), network)
    checks = ask("verify", "sunk", "--no-probe", "-f", source, "-o", "json").json["checks"]
    assert [check["status"] for check in checks if check["name"] == "pod-network"] == ["skipped"]


@pytest.mark.parametrize("with_pods", [True, False])
def test_why_says_that_its_subject_was_passed_over(dump, with_pods):
    source = dump(o.node("a"), o.pod("other", node_name="a"), o.with_pods(odd(), "a") if with_pods else odd())
    result = ask("why", "deploy/odd", "-n", "shop", "-f", source, "-o", "json")
    assert (result.code, result.json["findings"]) == (3, [])
    assert f"{ODD} was passed over" in result.json["verdict"]


def test_the_last_copy_of_an_object_counts(dump):
    bad = dump(o.node("a"), o.pod("other", node_name="a"), odd(), name="bad.json")
    good = dump(o.deployment("shop/odd"), name="good.json")
    assert ask("check", "sunk", "-f", bad, "-f", good, "-o", "json").json["unseen"] == []
    assert ask("check", "sunk", "-f", good, "-f", bad, "-o", "json").json["unseen"] == [ODD_UNSEEN]


def test_a_lone_manifest_is_passed_over_too(dump, tmp_path):
    (tmp_path / "lone.json").write_text(json.dumps(odd()))
    result = ask("check", "sunk", "-f", dump(o.deployment("web")), "-f", tmp_path / "lone.json", "-o", "json")
    assert (result.code, result.json["unseen"]) == (3, [ODD_UNSEEN])
