"""Runs the cluster until stdin closes, which it does however the test ends, and then removes what is left.

It is outside the cluster's namespaces. Their mounts, links and processes go by themselves; cgroups and files do not.
"""

import os
import shutil
import subprocess
from pathlib import Path

from tests.nodes.harness import cgroups
from tests.nodes.harness.commands import wait_for
from tests.nodes.harness.isolation import unshared
from tests.nodes.harness.layout import IMAGES

PREFIX = "tolerate-nodes-"


def remove_abandoned_cgroups():
    """Those of a supervisor that was itself killed."""
    for name in {folder.name for parent in cgroups.own() for folder in parent.glob(f"{PREFIX}*")}:
        if not Path("/proc", name.removeprefix(PREFIX)).exists():
            cgroups.Cgroup(name).remove()


def main():
    remove_abandoned_cgroups()
    cgroup = cgroups.Cgroup(f"{PREFIX}{os.getpid()}")
    try:
        cgroup.create()
        subprocess.run(unshared("control_plane"), preexec_fn=cgroup.join)
    finally:
        shutil.rmtree(IMAGES, ignore_errors=True)
        wait_for("the cgroups to empty", cgroup.remove)


if __name__ == "__main__":
    main()
