"""Debian's packages, unpacked into the cache and not installed, so that they need no root and start no service."""

import getpass
import hashlib
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tolerate.clients.folders import cache_folder


def unpacked(*packages):
    """The folder that stands for `/`. What they depend on is not fetched."""
    root = cache_folder() / f"debian-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"
    if root.exists():
        return root
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        scratch = Path(name)
        # Lists of its own, since the machine's may be empty.
        (scratch / "partial").mkdir()
        settings = (f"Dir::State::lists={scratch}", f"Dir::Cache={scratch}", f"APT::Sandbox::User={getpass.getuser()}")
        apt = ["apt-get", "-qq", *(f"--option={setting}" for setting in settings)]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *packages], cwd=scratch, check=True)
        for package in scratch.glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, scratch / "root"], check=True)
        # Another run may have been quicker.
        with suppress(OSError):
            (scratch / "root").rename(root)
    return root
