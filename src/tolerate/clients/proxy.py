"""A `kubectl proxy` child on a private socket, so that kubectl alone handles kubeconfig and credentials."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tolerate.model.errors import InputError, NoAnswerError

if TYPE_CHECKING:
    from tolerate.clients.kube import Api

# Ctrl-C must not end the proxy just when a half-made change needs it.
_IGNORING_INTERRUPTS = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
# Our end of its stdin closes however we die, SIGKILL included, so no logged-in proxy is left behind.
_WATCHER = ["sh", "-c", 'trap "" INT TERM HUP; read _; kill -9 "$0" 2>/dev/null; rm -rf "$1"']


class Connection(NamedTuple):
    """kubectl's connection flags."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    timeout: float | None = 30
    kubectl: str = "kubectl"

    @property
    def flags(self) -> list[str]:
        flags = [("kubeconfig", self.kubeconfig), ("context", self.context), ("as", self.as_user)]
        flags += [("as-group", group) for group in self.as_groups]
        return [f"--{name}={value}" for name, value in flags if value]

    def command(self, *arguments: str) -> list[str]:
        if shutil.which(self.kubectl) is None:
            raise NoAnswerError("kubectl is not on PATH. Install it to reach a cluster, or read files with -f.")
        return [self.kubectl, *self.flags, *arguments]

    def config(self) -> dict[str, Any]:
        """The kubeconfig cut down to the context in use, with its secrets redacted; empty if there is none."""
        view = subprocess.run(self.command("config", "view", "--minify", "-o=json"), capture_output=True)
        return {} if view.returncode else msgspec.json.decode(view.stdout, type=dict[str, Any])

    def contexts(self) -> list[str]:
        """The names in the kubeconfig. No cluster is contacted."""
        command = self.command("config", "get-contexts", "-o=name")
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if listing.returncode:
            raise InputError(f"kubectl cannot use this kubeconfig: {listing.stderr.strip().removeprefix('error: ')}")
        return listing.stdout.splitlines()

    def namespace(self) -> str:
        contexts = self.config().get("contexts") or [{"context": {}}]
        return str(contexts[0]["context"].get("namespace") or "default")


@contextmanager
def connect(connection: Connection, *, writes: bool = False) -> Iterator["Api"]:
    """The cluster's API. Without `writes`, the proxy itself refuses anything but reads."""
    if sys.platform == "win32":
        raise NoAnswerError("Reaching a cluster needs Unix sockets. Use WSL, or read files with -f.")
    command = connection.command("proxy", "--append-server-path")
    if not writes:
        command.append("--reject-methods=^(POST|PUT|PATCH|DELETE)$")
    folder = Path(tempfile.mkdtemp(prefix="tolerate-"))
    socket, log = folder / "api", folder / "log"
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [*_IGNORING_INTERRUPTS, *command, f"--unix-socket={socket}"],
            stdout=subprocess.PIPE,
            stderr=errors,
            # `timeout` and CI runners send SIGTERM to a whole group. At a terminal, a login plugin may need to ask.
            start_new_session=writes and not os.isatty(0),
        ) as proxy,
        subprocess.Popen([*_WATCHER, str(proxy.pid), str(folder)], stdin=subprocess.PIPE, start_new_session=True),
    ):
        # Imported here so that the slow import runs while kubectl starts.
        from tolerate.clients.kube import Api, SocketPool

        assert proxy.stdout
        if not proxy.stdout.readline():
            raise InputError(f"kubectl cannot use this kubeconfig: {_last_words(log)}")
        yield Api(SocketPool(socket, connection.timeout), diagnose=lambda: _last_words(log))


def _last_words(log: Path) -> str:
    """What kubectl or its login plugin said, less the proxy's log lines, which repeat its replies."""
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines()]
    said = [line.removeprefix("error: ") for line in lines if line and ".go:" not in line]
    return " ".join(list(dict.fromkeys(said))[-3:])
