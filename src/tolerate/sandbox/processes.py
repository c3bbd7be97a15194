"""Child processes and their scratch folder, none of which outlives us."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from tolerate.kube.errors import TolerateError

# Our end of its stdin closes however we die, SIGKILL included. A dying child may still add a file.
_WATCHER = 'trap "" INT TERM HUP; read _; kill -9 "-$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }'
# No proxy or cluster setting is inherited. Collecting garbage less often shortens the start.
_ENVIRONMENT = {"GOGC": "300"}

Flags = Mapping[str, object]


class Processes:
    """The children share a process group of their own, so Ctrl-C spares them and one signal ends them."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tolerate-sandbox-"))
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        # An idle leader lets the watcher know the group before any server is in it.
        self._leader = subprocess.Popen(["cat"], stdin=PIPE, stdout=DEVNULL, process_group=0)
        self._watcher = subprocess.Popen(
            ["sh", "-c", _WATCHER, str(self._leader.pid), self.folder],
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,
        )

    def start(self, program: Path, flags: Flags) -> None:
        """Run `program` in the folder, logging to a file there."""
        with self._log(program.name).open("ab") as log:
            try:
                self._children[program.name] = subprocess.Popen(
                    [program, *(f"--{name}={value}" for name, value in flags.items())],
                    cwd=self.folder,
                    env=_ENVIRONMENT,
                    stdin=DEVNULL,
                    stdout=log,
                    stderr=STDOUT,
                    process_group=self._leader.pid,
                )
            except OSError as error:
                raise TolerateError(f"Cannot run {program}: {error.strerror}.") from error

    def kill(self, name: str) -> None:
        child = self._children.pop(name)
        child.kill()
        child.wait()

    def check(self) -> None:
        """Fail with the last words of any child that has ended."""
        for name, child in self._children.items():
            if child.poll() is not None:
                last_line = self._log(name).read_text(errors="replace").strip().rpartition("\n")[2]
                raise TolerateError(f"The sandbox's {name} ended with code {child.returncode}: {last_line}")

    def close(self) -> None:
        self._watcher.communicate()
        self._leader.communicate()
        for name in list(self._children):
            self.kill(name)

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"
