"""What a new check or cause has to declare, and what it gets for that."""

import pytest

from tests.support import objects as o
from tests.support.offline import snapshot_of
from tolerate.api.check import check
from tolerate.api.why import why
from tolerate.checks import registry
from tolerate.checks.registry import About, cause
from tolerate.kube.base import Ref
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.results.findings import Diagnosis, Remedy

SNAPSHOT = snapshot_of(o.node("a"), o.pod("web", node_name="a"))
NODE = Ref("Node", "", "a")


def overheated(state, node):
    remedy = Remedy("repair-node", str(node.ref), "Cool it.")
    yield Diagnosis(code="overheated", severity="error", subject=str(node.ref), message="It is hot.", remedy=remedy)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_CAUSES", list(registry.all_causes()))
    caches = (registry.all_causes, registry._cause_codes)
    for each in caches:
        each.cache_clear()
    yield
    for each in caches:
        each.cache_clear()


def test_a_registered_cause_reaches_why_the_audit_and_the_kinds_to_read():
    cause("overheated", reads=(ClusterRoleBinding,), about=About.NODE)(overheated)
    assert [finding.code for finding in why(SNAPSHOT, NODE).findings] == ["overheated"]
    assert [finding.code for finding in check(SNAPSHOT).findings] == ["overheated"]
    assert "overheated" in registry.all_codes()
    assert ClusterRoleBinding in registry.kinds_read_by_causes()


def test_a_cause_must_declare_its_codes():
    cause("another", about=About.NODE)(overheated)
    with pytest.raises(AssertionError, match="does not declare"):
        why(SNAPSHOT, NODE)
