"""Node `a` is drained."""

import pytest

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.checked import budget, changed, fits_schema, policy, unready, w
from tests.support.migration import karpenter
from tests.support.objects import ZONE
from tests.support.stories import dead_node

A, B, C = (o.node(name, labels={ZONE: name}, cpu=4) for name in "abc")
OPERATOR = o.manifest("db.example.com/v1", "Cluster", "w")
OPERATED = [o.pod(f"w-{node}", owner=OPERATOR, labels={"app": "w"}, node_name=node) for node in "ab"]
SYNC_FAILED = {"conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}]}


def status(healthy, desired, expected, allowed):
    names = ("currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed")
    return {"observedGeneration": 1, **dict(zip(names, (healthy, desired, expected, allowed), strict=True))}


FINISHES = {
    "no budget": ([w("a", "a")], 0),
    "one at a time": ([w("a", "a", "a"), budget(maxUnavailable=1)], 2),
    "a percentage rounds up": ([w("a", "a", "a"), budget(maxUnavailable="34%")], 1),
    "an unready pod, where the budget is met": ([unready(w("b", "a")), budget(minAvailable=1)], 1),
    "an unready pod, always allowed": (
        [unready(w("a")), budget(minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")], 0,
    ),
    "a Pending pod asks no budget": (
        [changed(unready(w("a")), status={"phase": "Pending"}), budget(minAvailable=1), budget("c", minAvailable=1)], 0,
    ),
    "a status that allows one": ([OPERATED, budget(maxUnavailable=1, generation=1, status=status(2, 1, 2, 1))], 1),
    "a manifest's blank status": (
        [w("a", "b"), budget(minAvailable=1, status={"disruptionsAllowed": 0, "expectedPods": 0})], 1,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "fewest"), FINISHES.values(), ids=FINISHES)
def test_it_finishes(check, objects, fewest):
    answer = check("--drain a", A, B, objects)
    assert (answer.drain["finishes"], answer.drain["blockers"], answer["w"]["fewestReady"]) == (True, [], fewest)
    assert (answer.code, answer["w"]["outcome"]) == (0, "moves")


BLOCKED = {
    "no spare replica": ([w("a"), budget(minAvailable=1)], "Add a replica"),
    "67% of 3 is 3": ([w("a", "b", "b"), budget(minAvailable="67%")], "needs 3 ready pods"),
    "none may be unavailable": ([w("a", "b"), budget(maxUnavailable=0)], "no number of replicas helps"),
    "neither field": ([w("a", "b"), budget()], "neither minAvailable nor maxUnavailable"),
    "another pod is not ready": ([unready(w("a", "b")), budget(maxUnavailable=1)], "Repair the pods"),
    "an unready singleton": ([unready(w("a")), budget(maxUnavailable=1)], "AlwaysAllow"),
    "two budgets, however lax": ([w("a", "b"), budget(minAvailable=0), budget("c", minAvailable=0)], "two budgets"),
    "a Job has no scale": ([w("a", "b", kind=o.job), budget(maxUnavailable=1)], "whole number"),
    "the controller could not count": ([OPERATED, budget(maxUnavailable=1, status=SYNC_FAILED)], "whole number"),
    "the operator wants a third pod": (
        [OPERATED, budget(maxUnavailable=1, generation=1, status=status(2, 2, 3, 0))], "needs 2 ready pods",
    ),
    "the first replacement has no place": ([w("a", "a", "b", "b", cpu=2), budget(maxUnavailable=1)], "no replacement"),
    "a pod is stuck terminating": (
        [changed(w("a"), metadata={"deletionTimestamp": "1960-01-01T00:00:00Z"})], "past its grace period",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "words"), BLOCKED.values(), ids=BLOCKED)
def test_it_is_blocked(check, objects, words):
    answer = check("--drain a", A, B, objects)
    (blocker,) = answer.drain["blockers"]
    assert (answer.code, answer.drain["finishes"], blocker["node"]) == (1, False, "a")
    assert words in blocker["reason"] + blocker["cure"] and fits_schema(answer)


def test_every_blocker_is_named_though_the_first_node_hangs(check):
    second = [w("b", name="v"), budget("c", "v", minAvailable=1)]
    answer = check("--drain a --drain node/b", A, B, C, w("a"), budget(minAvailable=1), second)
    assert [(each["pod"], each["by"]) for each in answer.drain["blockers"]] == [
        ("Pod/default/w-0", "PodDisruptionBudget/default/b"),
        ("Pod/default/v-0", "PodDisruptionBudget/default/c"),
    ]


def test_a_budget_whose_status_is_behind_is_unknown(check):
    answer = check("--drain a", A, B, w("a", "b"), budget(minAvailable=1, generation=2, status=status(2, 1, 2, 1)))
    assert (answer.code, answer.drain["finishes"]) == (3, None)


def test_a_dead_node_is_never_emptied(check):
    assert (
        "skip-wait-for-delete"
        in check("--drain a", dead_node("a"), B, w("a")).finding("drain-blocked")["remedy"]["text"]
    )


def test_kubectl_does_not_wait_for_replacements_between_nodes(check):
    answer = check("--drain a,b", A, B, C, w("a", "b"))
    assert (answer["w"]["fewestReady"], answer.codes, answer.verdict.startswith("Safe")) == (0, ["no-ready-pod"], False)
    assert check("--drain a,b", A, B, C, w("a", "b"), budget(minAvailable=1)).verdict.startswith("Safe")


def test_a_removed_node_stops_being_a_spread_domain_and_a_drained_one_does_not(check):
    spread = w("a", "b", topology_spread_constraints=[o.spread("w", ZONE)])
    assert [check(f"{flag} a", A, B, spread).fate() for flag in ("--drain", "--remove")] == [
        ("degraded", 1),
        ("moves", 0),
    ]


def test_daemon_set_pods_stay_on_a_drained_node(check):
    answer = check("--drain a", A, B, w("a", "b", kind=o.daemonset))
    assert (answer["w"]["evictions"], answer.verdict.startswith("Safe")) == ([], True)


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        (o.pod("w", node_name="a"), "drain-needs-force"),
        (w("a", "b", volumes=[{"name": "tmp", "emptyDir": {}}]), "empty-dir-lost"),
        (w("a", "b", tolerations=[o.EVERYTHING]), "returns-to-drained-node"),
    ],
)
def test_what_a_drain_that_finishes_still_costs(check, objects, code):
    answer = check("--drain a", A, B, objects)
    assert (answer.drain["finishes"], code in answer.codes, answer.verdict.startswith("Safe")) == (True, True, False)


@pytest.mark.parametrize(("value", "severity"), [("true", "warning"), ("30m", "warning"), ("false", None)])
def test_kubectl_evicts_a_pod_that_karpenter_would_wait_for(check, value, severity):
    node = o.node("a", labels={"karpenter.sh/nodepool": "p"})
    pods = changed(w("b", "a"), metadata={"annotations": {"karpenter.sh/do-not-disrupt": value}})
    answer = check("--drain a", node, B, pods, o.with_pods(karpenter(), "b"))
    found = [each["severity"] for each in answer.report["findings"] if each["code"] == "annotated-against-eviction"]
    assert (answer.drain["finishes"], found) == (True, [severity] if severity else [])


def rule(action, *codes):
    disrupted = {"onPodConditions": [{"type": "DisruptionTarget"}]}
    return {"action": action} | ({"onExitCodes": {"operator": "In", "values": codes}} if codes else disrupted)


def job(*rules, **spec):
    return w("b", "a", kind=o.job, spec=spec | ({"podFailurePolicy": {"rules": rules}} if rules else {}))


FAILED_ONCE = {"annotations": {"batch.kubernetes.io/job-index-failure-count": "1"}}
JOBS = {
    "it has retries": (job(), ("moves", 0)),
    "its last retry takes its other pods too": (job(backoffLimit=0), ("down", 2)),
    "its failures so far count": (changed(job(backoffLimit=2), at=0, status={"failed": 2}), ("down", 2)),
    "a rule ignores evictions": (job(rule("FailJob", 42), rule("Ignore"), backoffLimit=0), ("moves", 0)),
    "an earlier rule matches the signal": (job(rule("FailJob", 143), rule("Ignore")), ("down", 2)),
    "an index with a retry": (job(backoffLimitPerIndex=1), ("moves", 0)),
    "an index that has had it": (changed(job(backoffLimitPerIndex=1), metadata=FAILED_ONCE), ("degraded", 1)),
    "a rule fails the index": (job(rule("FailIndex"), backoffLimitPerIndex=5), ("degraded", 1)),
    "one failed index too many": (job(backoffLimitPerIndex=0, maxFailedIndexes=0), ("down", 2)),
}


@pytest.mark.parametrize(("objects", "fate"), JOBS.values(), ids=JOBS)
def test_a_job(check, objects, fate):
    assert check("--drain a", A, B, objects).fate() == fate


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--drain aa", "did you mean Node/a?"),
        ("--drain zone=x", "matches none"),
        ("--drain a --roll a", "no other flag"),
        ("--surge 2", "set the pace of --roll"),
        ("--roll a --surge 0", "above 0"),
        ("--roll a --surge -1 --max-unavailable 2", "negative"),
        ("--lose-each rack", "has the label rack"),
        ("--lose-each a=b", "takes node, zone"),
    ],
)
def test_wrong_usage(dump, flags, words):
    result = ask("check", *flags.split(), "-f", dump(A, B, w("a")))
    assert (result.code, words in result.stderr) == (2, True)


def hook(resource, operation="CREATE", *backends, **fields):
    own = o.webhook("hook", resources=[resource], operations=[operation], **fields)
    return [own, o.service("hook"), w(*backends, name="hook") if backends else []]


@pytest.mark.parametrize("rule", [("pods/eviction",), ("*/*",), ("pods", "DELETE")])
def test_a_dead_webhook_on_evictions_or_deletions_blocks_it(check, rule):
    answer = check("--drain a", A, B, w("a", "b"), hook(*rule))
    assert (answer.drain["finishes"], answer.drain["blockers"][0]["by"]) == (
        False,
        "ValidatingWebhookConfiguration/hook",
    )


def held_by(finalizer):
    return changed(w("b", "a"), metadata={"finalizers": [finalizer]})


AWAITED = {
    "a finalizer": (held_by("example.com/hold"), None),
    "the Job controller's own": (held_by("batch.kubernetes.io/job-tracking"), True),
    "a webhook that judges evictions": ([w("a", "b"), hook("pods/eviction", "CREATE", "b")], None),
    "a dead one whose conditions may spare the pod": (
        [w("a", "b"), hook("pods/eviction", match_conditions=[{"name": "c"}])],
        None,
    ),
    "a policy on deletions": ([w("a", "b"), policy("pods", "DELETE")], None),
    "a policy that excludes pods": ([w("a", "b"), policy("*", "DELETE", excluded="pods")], True),
    "one that is sent everything": ([w("a", "b"), hook("*/*", "CREATE", "b")], True),
}


@pytest.mark.parametrize(("objects", "finishes"), AWAITED.values(), ids=AWAITED)
def test_it_may_wait_for_another_controller(check, objects, finishes):
    answer = check("--drain a", A, B, objects)
    assert (answer.drain["finishes"], "drain-may-wait" in answer.codes) == (finishes, not finishes)


def test_a_replacement_lacks_a_label_that_was_put_on_the_pod(check):
    objects = w("a", "a")
    for at in (-1, -2):
        changed(objects, at=at, metadata={"labels": {"app": "w", "role": "primary"}})
    answer = check("--drain a", A, B, objects, budget(selector={"matchLabels": {"role": "primary"}}, minAvailable=1))
    assert (answer.drain["finishes"], "a label that the template" in answer.words) == (False, True)


def test_under_a_shared_budget_the_order_of_evictions_decides(check):
    shared = {"labels": {"tier": "t"}}
    objects = w("a", "a", name="pinned", node_selector={ZONE: "a"}, **shared), w("a", "a", **shared)
    answer = check("--drain a", A, B, objects, budget(selector={"matchLabels": {"tier": "t"}}, maxUnavailable=2))
    assert (answer.drain["finishes"], answer["w"]["fewestReady"]) == (None, 0)


def test_harm_outside_the_namespace_is_not_safe(check):
    answer = check("--drain a -n other", A, B, w("a", "b", cpu=3), w("b", name="other/x"))
    assert "Outside other, the drain breaks Deployment/default/w" in answer.verdict


@pytest.mark.parametrize(("flags", "kind"), [("--drain a", o.statefulset), ("--lose a", o.deployment)])
def test_a_pod_that_cannot_be_deleted_is_not_replaced(check, flags, kind):
    assert check(flags, A, B, w("b", "a", kind=kind), hook("pods", "DELETE")).fate() == ("degraded", 1)
