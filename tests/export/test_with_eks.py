"""Add-on values under `--eks`, from a stand-in for the EKS API."""

import json

import pytest

from tests.support.exports import critical, documents
from tests.support.fake_eks import FakeEks, schema
from tests.support.objects import LOCK_TOLERATION, toleration

COMMAND = ("fix", "sunk", "--eks", "--eks-cluster", "prod", "--region", "us-west-2")
DNS = critical("kube-system/coredns", tolerations=["CriticalAddonsOnly"])
ROLE = "arn:aws:iam::111122223333:role/dns"


@pytest.fixture
def eks(monkeypatch):
    with FakeEks().serving() as fake:
        monkeypatch.setenv("AWS_ENDPOINT_URL", fake.env["AWS_ENDPOINT_URL"])
        yield fake
    assert not fake.requests("UpdateAddon")


@pytest.mark.parametrize("form", ["eks-addon", "auto"])
def test_the_current_values_and_the_role_are_kept(export, eks, out, form):
    current = {"replicaCount": 3, "corefile": ".:53 {\n  forward . hidden\n}\n"}
    settings = schema(replicaCount={}, corefile={}, tolerations={"type": "array"})
    eks.add("coredns", settings, json.dumps(current), serviceAccountRoleArn=ROLE)
    report = export(form, DNS, command=COMMAND)
    (path,) = out.iterdir()
    assert documents(path.read_text()) == [
        current | {"tolerations": [LOCK_TOLERATION, toleration("CriticalAddonsOnly")]}
    ]
    assert path.stat().st_mode & 0o077 == 0
    assert "--cluster-name prod --region us-west-2" in report["files"][0]["command"]
    assert f"--service-account-role-arn {ROLE}" in report["files"][0]["command"]
    assert "hidden" not in json.dumps(report)


@pytest.mark.parametrize("form", ["eks-addon", "terraform"])
def test_current_values_that_look_like_dates_and_times_stay_text(export, eks, out, form):
    text = {"type": "string"}
    eks.add("coredns", schema(since=text, at=text, tolerations={}), "since: 2026-01-01\nat: 12:30\n")
    (file,) = export(form, DNS, command=COMMAND)["files"]
    (path,) = out.iterdir()
    assert '"2026-01-01"' in path.read_text() and '"12:30"' in path.read_text()
    assert "look for secrets" in file["how"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (None, "is not installed"),
        (schema(replicaCount={}), "has no setting tolerations"),
        (schema(tolerations={"maxItems": 1}), "would refuse the values"),
    ],
)
def test_what_the_add_on_cannot_take_is_skipped(export, eks, out, settings, said):
    if settings:
        eks.add("coredns", settings)
    change = export("eks-addon", DNS, command=COMMAND)["changes"][0]
    assert (change["result"], out.exists()) == ("skipped", False)
    assert said in change["reason"]
