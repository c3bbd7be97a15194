"""What the nodes run, fetched on first use."""

import os
from pathlib import Path
from typing import NamedTuple

from tests.support.debian import unpacked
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
        return cls(binaries.control_plane(), kubelet.parent, binaries.program("coredns", "1"), unpacked(*_PACKAGES))

    @property
    def environment(self):
        debian = [self.debian / folder for folder in ("usr/bin", "usr/sbin", "bin", "sbin")]
        system = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"]
        return {
            "PATH": os.pathsep.join(map(str, [self.control_plane, self.node, *debian, *system])),
            "LD_LIBRARY_PATH": f"{self.debian / LIBRARIES}:{self.debian / LIBRARIES.removeprefix('usr/')}",
            "CNI_PATH": str(self.debian / "usr/lib/cni"),
            "XTABLES_LIBDIR": str(self.debian / LIBRARIES / "xtables"),
        }
