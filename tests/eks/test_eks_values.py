import pytest

from tests.support.offline import LOCK
from tolerate.clients.eks_target import Target
from tolerate.clients.eks_values import Schema, parse, rewrite
from tolerate.cluster.taints import toleration_for
from tolerate.kube.errors import NoAnswerError
from tolerate.kube.taints import Taint, Toleration
from tolerate.plan.addon_edits import configuring, restoring
from tolerate.platforms.catalogue import AddonPart
from tolerate.platforms.eks import with_setting
from tolerate.results.record import EMPTY, VERSION, Record

NODE = AddonPart("driver", section=("node",), tolerate_all=("node", "tolerateAllTaints"))
GPU = Taint("gpu", "true", "NoSchedule")
LIVE = (Toleration("default", "Exists"),)


def keys(values):
    return [each["key"] for each in values["node"]["tolerations"]]


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"other": 1, "node": {"logLevel": 2}},
        {"node": {"tolerations": []}},
        {"node": {"tolerateAllTaints": False, "tolerations": [{"key": "mine", "operator": "Exists"}]}},
    ],
)
@pytest.mark.parametrize("order", [(LOCK, GPU), (GPU, LOCK)])
def test_two_fixes_undone_in_either_order_leave_the_values_as_they_were(values, order):
    now, record = configuring(values, NODE, LIVE, EMPTY, [LOCK])
    now, record = configuring(now, NODE, (toleration_for(LOCK), *LIVE), Record(VERSION, configured=record), [GPU])
    assert keys(now)[:3] == ["gpu", LOCK.key, "default"] and now["node"]["tolerateAllTaints"] is False
    now, record = restoring(now, NODE, record, order[:1])
    assert keys(now)[:2] == [order[1].key, "default"]
    assert restoring(now, NODE, record, order[1:]) == (values, None)


def test_undo_keeps_what_the_owner_added_since():
    now, record = configuring({}, NODE, LIVE, EMPTY, [LOCK])
    now = with_setting(now, ("node", "tolerations"), [*now["node"]["tolerations"], {"key": "later"}])
    assert keys(restoring(now, NODE, record, [LOCK])[0]) == ["default", "later"]


@pytest.mark.parametrize(
    "text",
    ['{"a":1,"b":"é"}', '{"a": 1}', '{\n  "a": 1\n}\n', "a: '1e3'\nb: 0o644\nc: 2024-01-01\nd: |\n  x\n  y\n", "{}"],
)
def test_values_keep_their_form_through_a_change_and_back(text):
    old = parse(text, "addon")
    new = with_setting(old, ("node", "tolerations"), [{"key": "y", "value": "true"}])
    changed = rewrite(text, old, new)
    assert parse(changed, "addon") == new
    assert rewrite(changed, new, old) == text


@pytest.mark.parametrize("text", ["[secret]", "secret: [", "secret"])
def test_unreadable_values_are_not_quoted(text):
    with pytest.raises(NoAnswerError) as raised:
        parse(text, "addon")
    assert "secret" not in str(raised.value)


def test_a_schema_is_followed_through_references_and_alternatives():
    node = {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/node"}, {"properties": {"tolerations": {}}}]}
    schema = Schema({"properties": {"node": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}})
    assert schema.declares(("node", "tolerations")) and not schema.declares(("tolerations",))


def kubeconfig(cluster="c", context="x", server="https://127.0.0.1", **login):
    return {
        "clusters": [{"name": cluster, "cluster": {"server": server}}],
        "contexts": [{"name": context}],
        "users": [{"user": {"exec": login}}],
    }


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, Target()),
        (kubeconfig("arn:aws-cn:eks:cn-north-1:1:cluster/prod"), Target("prod", "cn-north-1")),
        (kubeconfig(context="me@prod.us-east-2.eksctl.io"), Target("prod", "us-east-2")),
        (kubeconfig(args=["--region", "eu-west-1", "get-token", "--cluster-name=prod"]), Target("prod", "eu-west-1")),
        (
            kubeconfig(
                server="https://A1.gr7.us-gov-west-1.eks.amazonaws.com",
                args=["token", "-i", "prod", "--region", "us-east-1"],
                env=[{"name": "AWS_PROFILE", "value": "ops"}],
            ),
            Target("prod", "us-gov-west-1", "ops"),
        ),
    ],
)
def test_the_target_comes_from_the_kubeconfig_unless_a_flag_names_it(config, expected):
    assert Target().completed_from(config) == expected
    assert Target(cluster="other").completed_from(config) == expected._replace(cluster="other")
