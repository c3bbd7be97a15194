"""`fix` and `undo` on real nodes, while a pod on each looks up a name."""

import pytest

from tests.nodes.harness.cluster import SYSTEM
from tests.nodes.harness.lookups import Lookups

pytestmark = pytest.mark.nodes


def test_fix_and_undo_restart_nothing_and_the_lock_then_evicts_nothing(nodes):
    containers = nodes.containers()
    assert len(containers) == 6

    def assert_harmless(command, tolerating):
        lookups = Lookups(nodes)
        assert nodes.tolerate(command, "sunk", "--yes").code == 0
        assert nodes.tolerating() == tolerating
        lookups.assert_none_failed()
        assert nodes.containers() == containers

    assert_harmless("fix", SYSTEM)
    assert_harmless("undo", ())
    assert_harmless("fix", SYSTEM)

    lookups = Lookups(nodes)
    nodes.lock_and_see_it_evict()
    lookups.assert_none_failed()
    assert nodes.containers() == containers


def test_fix_with_restart_replaces_every_pod_and_fails_no_lookup(nodes):
    before, lookups = nodes.containers(), Lookups(nodes)
    assert nodes.tolerate("fix", "sunk", "--yes", "--restart").code == 0
    after = nodes.containers()
    assert (len(after), after.keys() & before.keys(), nodes.tolerating()) == (len(before), set(), SYSTEM)
    # The old CoreDNS pods answer until they are gone.
    nodes.wait_for("the old pods to go", lambda: len(nodes.system_pods()) == len(after))
    lookups.assert_none_failed()


def test_an_outage_from_the_lock_to_verify(nodes):
    def checks(*flags):
        result = nodes.tolerate("verify", "sunk", "--output=json", *flags)
        return result.code, {check["name"]: check["status"] for check in result.json["checks"]}

    lookups = Lookups(nodes)
    nodes.lock()
    nodes.wait_for("the evictions", lambda: not nodes.containers())
    lookups.wait_for_streak("failed", 2)
    code, statuses = checks()
    assert (code, statuses["exec"], statuses["dns-lookup"], statuses["cluster-dns"]) == (1, "passed", *["failed"] * 2)

    cause = nodes.tolerate("why", "Deployment/kube-system/coredns", "--output=json").json["findings"][0]
    assert "sunk.coreweave.com/lock" in cause["message"]
    assert cause["remedy"]["command"].startswith("tolerate fix sunk")

    assert nodes.tolerate("fix", "sunk", "--yes").code == 0
    lookups.wait_for_streak("answered", 20)
    for container in ("sshd", "getent"):
        code, statuses = checks("--container", container)
        assert (code, set(statuses.values())) == (0, {"passed"})
