"""Version 1 cgroups below the caller's own, whose limits therefore still hold."""

import os
from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
CONTROLLERS = ("blkio", "cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids")


def own():
    """This process's folder in each hierarchy. A controller that is not mounted by itself is left out."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [ROOT / controller / path.lstrip("/") for _, controller, path in entries if controller in CONTROLLERS]


class Cgroup:
    def __init__(self, name):
        self.folders = [parent / name for parent in own()]

    def create(self):
        for folder in self.folders:
            folder.mkdir()
            # A new cpuset has no CPU and no memory, and would take no process.
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if (folder / setting).exists():
                    (folder / setting).write_text((folder.parent / setting).read_text())

    def join(self):
        for folder in self.folders:
            (folder / "cgroup.procs").write_text(str(os.getpid()))

    def remove(self):
        """Whether it is gone. The kernel refuses while a process is still in it."""
        for folder in self.folders:
            for path, _, _ in os.walk(folder, topdown=False):
                with suppress(OSError):
                    Path(path).rmdir()
        return not any(folder.exists() for folder in self.folders)
