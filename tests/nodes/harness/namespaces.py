"""The cluster's namespaces, seen from the test: starting them, running a command in them, and ending them."""

import os
import platform
import subprocess
import sys

import psutil

from tests.nodes.harness import cgroups, layout
from tests.nodes.harness.commands import wait_for
from tests.nodes.harness.images import CHECKOUT
from tests.nodes.harness.isolation import NAMESPACES, NODE_FOLDERS
from tests.support.command import run
from tolerate.clients.folders import cache_folder


def unmet_requirement(folder):
    if os.geteuid() != 0:
        return "root, to create namespaces, mounts and cgroups"
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return "Linux on amd64"
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        return "Debian 12, whose packages they unpack"
    if len(cgroups.own()) != len(cgroups.CONTROLLERS):
        return f"cgroup v1, with a hierarchy for each of {', '.join(cgroups.CONTROLLERS)}"
    if any(path.is_relative_to(hidden) for path in (folder, cache_folder()) for hidden in NODE_FOLDERS):
        return f"TMPDIR and XDG_CACHE_HOME to be outside {', '.join(NODE_FOLDERS)}"
    return None


class Namespaces:
    """A context manager. The logs stay in `folder`."""

    def __init__(self, folder, programs):
        self.folder = folder
        # Nothing is inherited: no proxy, account or kubeconfig.
        self._environment = programs.environment | {
            "HOME": "/run",
            "TMPDIR": "/run",
            "KUBECONFIG": str(folder / layout.kubeconfig_of("admin")),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(CHECKOUT),
        }

    def __enter__(self):
        with (self.folder / "cluster.log").open("w") as log:
            self.supervisor = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.supervisor"],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # It must outlive a signal to the test's process group.
                start_new_session=True,
            )
        return self

    def __exit__(self, *_):
        self.supervisor.communicate()
        assert self.supervisor.returncode == 0, self._log()

    def wait_for(self, what, condition, seconds=120):
        def met():
            assert self.supervisor.poll() is None, f"The cluster has ended. {self._log()}"
            return condition()

        return wait_for(f"{what} (the logs are in {self.folder})", met, seconds)

    def run(self, *command, node=None, **options):
        """Beside the control plane, or on a node."""
        nsenter = ["nsenter", f"--target={self._process_1(node).pid}", *NAMESPACES]
        return run([*nsenter, *command], env=self._environment, **options)

    def _process_1(self, node):
        [unshare] = psutil.Process(self.supervisor.pid).children()
        [first] = unshare.children()
        if node:
            [unshare] = (child for child in first.children() if child.cmdline()[-1:] == [node])
            [first] = unshare.children()
        return first

    def _log(self):
        return f"The logs are in {self.folder}.\n{(self.folder / 'cluster.log').read_text()}"
