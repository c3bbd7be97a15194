"""A `kubectl proxy` child on a private socket, so that kubectl alone handles kubeconfig and credentials."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tolerate.clients.proxy_process import ProxyProcess
from tolerate.kube.errors import InputError, NoAnswerError
from tolerate.results.verification import ProbeTarget, Ran

if TYPE_CHECKING:
    from tolerate.clients.kube import Api


class Connection(NamedTuple):
    """kubectl's connection flags."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    timeout: float | None = 30
    kubectl: str = "kubectl"
    # Added to the proxy's environment.
    environment: tuple[tuple[str, str], ...] = ()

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
        view = self._run("config", "view", "--minify", "-o=json")
        return {} if view.returncode else msgspec.json.decode(view.stdout, type=dict[str, Any])

    def contexts(self) -> list[str]:
        """The names in the kubeconfig. No cluster is contacted."""
        listing = self._run("config", "get-contexts", "-o=name")
        if listing.returncode:
            raise InputError(f"kubectl cannot use this kubeconfig: {listing.stderr.strip().removeprefix('error: ')}")
        return listing.stdout.splitlines()

    def namespace(self) -> str:
        contexts = self.config().get("contexts") or [{"context": {}}]
        return str(contexts[0]["context"].get("namespace") or "default")

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = self.command(*arguments)
        try:
            return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        except OSError as error:
            raise NoAnswerError(f"Cannot run {self.kubectl}: {error.strerror}.") from error


@contextmanager
def connect(connection: Connection, *, writes: bool = False) -> Iterator["Api"]:
    """The cluster's API. Without `writes`, the proxy itself refuses anything but reads."""
    if sys.platform == "win32":
        raise NoAnswerError("Reaching a cluster needs Unix sockets. Use WSL, or read files with -f.")
    command = connection.command("proxy", "--append-server-path")
    if not writes:
        command.append("--reject-methods=^(POST|PUT|PATCH|DELETE)$")
    # `timeout` and CI runners send SIGTERM to a whole group. At a terminal, a login plugin may need to ask.
    new_session = writes and not os.isatty(0)
    environment = {**os.environ, **dict(connection.environment)}
    with closing(ProxyProcess(command, environment, new_session=new_session)) as proxy:
        proxy.start()
        # Imported here so that the slow import runs while kubectl starts.
        from tolerate.clients.kube import Api, SocketPool

        proxy.wait_until_serving()
        yield Api(SocketPool(proxy.socket, connection.timeout), diagnose=proxy.last_words)


def run_in_pod(connection: Connection, target: ProbeTarget, *command: str) -> Ran:
    """kubectl does it, since the proxy refuses exec."""
    container = ["-c", target.container] if target.container else []
    arguments = connection.command("exec", "-n", target.pod.namespace, target.pod.name, *container, "--", *command)
    try:
        done = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=connection.timeout
        )
    except subprocess.TimeoutExpired:
        return Ran(None)
    return Ran(done.returncode, done.stdout, done.stderr)
