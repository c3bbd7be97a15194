"""An image of one layer, put together from files and saved as `docker save` would."""

import hashlib
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.nodes.harness.programs import LIBRARIES


class Image:
    def __init__(self, folder, name, programs):
        self._name, self._programs = name, programs
        self.scratch = folder / name
        self.root = self.scratch / "root"
        (self.root / "etc").mkdir(parents=True)

    def add(self, file, target):
        (self.root / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, self.root / target)

    def add_program(self, file, *aliases, folder="bin"):
        self.add(file, f"{folder}/{file.name}")
        self.add_libraries_of(file)
        for alias in set(aliases) - {file.name}:
            (self.root / folder / alias).symlink_to(file.name)

    def add_libraries_of(self, *files):
        # It fails on a static program, which needs none.
        listing = subprocess.run(["ldd", *files], env=self._programs.environment, capture_output=True, text=True)
        for library in map(Path, set(re.findall(r"(/\S+) \(0x", listing.stdout))):
            self.add(library, f"{'lib64' if library.name.startswith('ld-') else LIBRARIES}/{library.name}")

    def save(self, **config):
        """As `localhost/NAME:test`. `config` has the fields of an OCI image's."""
        layer = self.scratch / "layer.tar"
        with tarfile.open(layer, "w") as tar:
            tar.add(self.root, ".", filter=_readable_by_all)
        with layer.open("rb") as content:
            layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"]}
        documents = {
            "config.json": {"os": "linux", "architecture": "amd64", "config": config, "rootfs": layers},
            "manifest.json": [
                {"RepoTags": [f"localhost/{self._name}:test"], "Config": "config.json", "Layers": [layer.name]}
            ],
        }
        for name, document in documents.items():
            (self.scratch / name).write_text(json.dumps(document))
        with tarfile.open(self.scratch.with_suffix(".tar"), "w") as tar:
            for name in (layer.name, *documents):
                tar.add(self.scratch / name, name)
        shutil.rmtree(self.scratch)


def _readable_by_all(member):
    """Whatever the umask was: the guard does not run as root."""
    member.mode = 0o755
    return member
