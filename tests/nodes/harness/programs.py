"""What the nodes run, fetched on first use. Debian's packages are unpacked into the cache, not installed."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tolerate.clients.folders import cache_folder
from tolerate.sandbox import binaries

LIBRARIES = "usr/lib/x86_64-linux-gnu"
_PACKAGES = (
    *("busybox-static", "containerd", "containernetworking-plugins", "runc"),
    *("iproute2", "libbpf1", "libbsd0", "libelf1", "libmnl0"),
    *("iptables", "libnetfilter-conntrack3", "libnfnetlink0", "libnftnl11", "libxtables12"),
)


class Programs(NamedTuple):
    control_plane: Path
    node: Path
    coredns: Path
    debian: Path

    @classmethod
    def fetch(cls):
        kubelet = binaries.program("kubelet", binaries.DEFAULT_VERSION, "kubernetes-node")
        return cls(binaries.control_plane(), kubelet.parent, binaries.program("coredns", "1"), _debian())

    @property
    def environment(self):
        debian = [self.debian / folder for folder in ("usr/bin", "usr/sbin", "sbin")]
        system = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"]
        return {
            "PATH": os.pathsep.join(map(str, [self.control_plane, self.node, *debian, *system])),
            "LD_LIBRARY_PATH": f"{self.debian / LIBRARIES}:{self.debian / LIBRARIES.removeprefix('usr/')}",
            "CNI_PATH": str(self.debian / "usr/lib/cni"),
            "XTABLES_LIBDIR": str(self.debian / LIBRARIES / "xtables"),
        }


def _debian():
    unpacked = cache_folder() / f"debian-{hashlib.sha256(' '.join(_PACKAGES).encode()).hexdigest()[:8]}"
    if unpacked.exists():
        return unpacked
    with tempfile.TemporaryDirectory(dir=cache_folder()) as name:
        scratch = Path(name)
        # Lists of its own, since the machine's may be empty.
        (scratch / "partial").mkdir()
        settings = (f"Dir::State::lists={scratch}", f"Dir::Cache={scratch}", "APT::Sandbox::User=root")
        apt = ["apt-get", "-qq", *(f"--option={setting}" for setting in settings)]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *_PACKAGES], cwd=scratch, check=True)
        for package in scratch.glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, scratch / "root"], check=True)
        shutil.move(scratch / "root", unpacked)
    return unpacked
