"""The cluster cannot touch the machine. These only look: they attempt no write and no connection."""

import json
import sys
from pathlib import Path

import pytest

from tests.nodes.harness.layout import NODES

pytestmark = pytest.mark.nodes

NAMES = [node.name for node in NODES]


def output(cluster, *command, node=None):
    result = cluster.run(*command, node=node)
    assert result.code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("kind", ["cgroup", "ipc", "mnt", "net", "pid", "uts"])
def test_the_control_plane_and_each_node_have_a_namespace_of_their_own(running_cluster, kind):
    link = Path("/proc/self/ns", kind)
    inside = {output(running_cluster, "readlink", link, node=node).strip() for node in (None, *NAMES)}
    assert len(inside - {str(link.readlink())}) == 1 + len(NAMES)


def test_no_link_or_route_leads_out(running_cluster):
    links = json.loads(output(running_cluster, "ip", "-json", "link"))
    routes = json.loads(output(running_cluster, "ip", "-json", "route"))
    assert {link["ifname"] for link in links} == {"lo", "cluster", *NAMES}
    assert {route["dst"] for route in routes} == {"10.200.0.0/24", *(node.pod_range for node in NODES)}


@pytest.mark.parametrize("node", [None, *NAMES])
def test_the_machines_files_and_settings_are_read_only(running_cluster, node):
    paths = ["/", "/etc", "/sys", "/proc/sys/fs/file-max", "/proc/sys/kernel/panic", "/proc/sys/vm/overcommit_memory"]
    script = "import os, sys; print(*(p for p in sys.argv[1:] if not os.statvfs(p).f_flag & os.ST_RDONLY))"
    assert output(running_cluster, sys.executable, "-c", script, *paths, "/run", node=node).split() == ["/run"]
