"""What keeps the cluster from touching the machine."""

import os
import sys
from pathlib import Path

from tests.nodes.harness import cgroups
from tests.nodes.harness.commands import run

NAMESPACES = ("--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts")
# Each node hides these under a tmpfs of its own.
NODE_FOLDERS = ("/run", "/var/lib", "/var/log", "/opt")
# The kubelet insists on these machine-wide values.
_KUBELET_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def unshared(module, *arguments):
    """The command that runs a module of this package as process 1 of new namespaces."""
    unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
    return [*unshare, sys.executable, "-m", f"{__package__}.{module}", *arguments]


def isolate_cluster():
    """Leave only the working directory writable, and no name server to ask."""
    _refuse_the_machines_namespaces()
    folder = Path.cwd()
    run("mount --no-mtab -t tmpfs tmpfs /run")
    run("mount --bind", folder, folder)
    run("mount -o remount,bind,ro /")
    # The old working directory is on the mount that is now read-only.
    os.chdir(folder)
    Path("resolv.conf").write_text("nameserver 127.0.0.1\n")
    run("mount --bind resolv.conf /etc/resolv.conf")
    _protect_kernel()


def isolate_node():
    _refuse_the_machines_namespaces()
    _protect_kernel()
    for folder in NODE_FOLDERS:
        run("mount -t tmpfs -o size=1500m tmpfs", folder)
    for name, value in _KUBELET_SYSCTLS.items():
        copy = Path("/run", name.replace("/", "."))
        copy.write_text(f"{value}\n")
        run("mount --bind -o ro", copy, f"/proc/sys/{name}")
    # The kubelet's mounts must reach its containers. `unshare` has already cut them off from the parent's.
    run("mount --make-rshared /")


def _protect_kernel():
    """A read-only /sys that shows only this namespace's cgroups, and no machine-wide sysctl to set."""
    run("umount --recursive /sys")
    run("mount -t sysfs -o ro sysfs /sys")
    run("mount -t tmpfs tmpfs", cgroups.ROOT)
    for controller in cgroups.CONTROLLERS:
        (cgroups.ROOT / controller).mkdir()
        run(f"mount -t cgroup -o {controller} cgroup", cgroups.ROOT / controller)
    for group in ("fs", "kernel", "vm"):
        run(f"mount --bind -o ro /proc/sys/{group} /proc/sys/{group}")


def _refuse_the_machines_namespaces():
    if os.getpid() != 1:
        sys.exit("This must be process 1 of new namespaces.")
