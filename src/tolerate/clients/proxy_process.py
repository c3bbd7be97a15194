"""The life of a `kubectl proxy` child: it outlasts every signal that we may outlast, and never outlasts us."""

import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock, Thread

from tolerate.kube.errors import InputError, NoAnswerError, TolerateError

# Our end of its stdin closes however we die, SIGKILL included, so no logged-in proxy is left behind.
# The last line that it has read is the proxy's process ID, or empty if there is no proxy.
_WATCHER = """
import os, sys
pid = sys.stdin.read().rpartition("\\n")[2]
try:
    if pid:
        os.kill(int(pid), 9)
finally:
    for name in os.listdir(sys.argv[1]):
        os.unlink(os.path.join(sys.argv[1], name))
    os.rmdir(sys.argv[1])
"""


class ProxyProcess:
    """It listens on `socket` after `start` and `wait_until_serving`, and must be closed."""

    def __init__(self, command: list[str], environment: dict[str, str], *, new_session: bool) -> None:
        try:
            folder = Path(tempfile.mkdtemp(prefix="tolerate-"))
        except OSError as error:
            raise _unusable_folder(error.strerror) from error
        self.socket, self._log = folder / "api", folder / "log"
        self._command = [*command, f"--unix-socket={self.socket}"]
        self._environment, self._new_session = environment, new_session
        self._proxy: Popen[bytes] | None = None
        self._lock = Lock()
        reader, writer = os.pipe()
        self._to_watcher = os.fdopen(writer, "wb", buffering=0)
        try:
            self._watcher = Popen(
                [sys.executable, "-I", "-S", "-c", _WATCHER, folder],
                stdin=reader,
                stdout=DEVNULL,
                stderr=DEVNULL,
                start_new_session=True,
                preexec_fn=_ignore_signals,
            )
        except OSError as error:
            self._to_watcher.close()
            folder.rmdir()
            raise NoAnswerError(f"Cannot run {sys.executable}: {error.strerror}.") from error
        finally:
            os.close(reader)

    def start(self) -> None:
        try:
            log = self._log.open("ab")
        except OSError as error:
            raise _unusable_folder(error.strerror) from error
        with log:
            try:
                self._proxy = Popen(
                    self._command,
                    env=self._environment,
                    stdout=PIPE,
                    stderr=log,
                    start_new_session=self._new_session,
                    preexec_fn=_ignore_signals,
                )
            except OSError as error:
                raise NoAnswerError(f"Cannot run {self._command[0]}: {error.strerror}.") from error
        self._tell_watcher(str(self._proxy.pid))

    def wait_until_serving(self) -> None:
        assert self._proxy and self._proxy.stdout
        if self._proxy.stdout.readline():
            Thread(target=self._restart_after_sigterm, daemon=True).start()
            return
        said = self.last_words()
        if "listen unix" in said:
            raise _unusable_folder(said)
        if said:
            raise InputError(f"kubectl cannot use this kubeconfig: {said}")
        raise NoAnswerError(f"kubectl proxy ended with code {self._wait()} and no message. Try running it yourself.")

    def last_words(self) -> str:
        """What kubectl or its login plugin said, less the proxy's log lines, which repeat its replies."""
        lines = [line.strip() for line in self._log.read_text(errors="replace").splitlines()]
        said = [line.removeprefix("error: ") for line in lines if line and ".go:" not in line]
        return " ".join(list(dict.fromkeys(said))[-3:])

    def close(self) -> None:
        with self._lock:
            self._to_watcher.close()
        self._watcher.wait()
        if self._proxy:
            # In case the watcher was killed.
            self._proxy.kill()
            self._proxy.wait()
            assert self._proxy.stdout
            self._proxy.stdout.close()

    def _restart_after_sigterm(self) -> None:
        """A Go program cannot be made to ignore SIGTERM. Requests are retried while the next proxy starts."""
        while self._wait() == -signal.SIGTERM:
            with self._lock:
                if self._to_watcher.closed:
                    return
                assert self._proxy and self._proxy.stdout
                self._proxy.stdout.close()
                try:
                    self.start()
                except TolerateError:
                    return

    def _wait(self) -> int:
        assert self._proxy
        code = self._proxy.wait()
        # Another process may now be given that ID.
        with self._lock:
            self._tell_watcher("")
        return code

    def _tell_watcher(self, pid: str) -> None:
        if not self._to_watcher.closed:
            with suppress(BrokenPipeError):
                self._to_watcher.write(f"\n{pid}".encode())


def _ignore_signals() -> None:
    """Runs in the child before exec, and takes no lock. A half-made change needs the proxy after any of these."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _unusable_folder(reason: str | None) -> NoAnswerError:
    return NoAnswerError(f"Cannot make kubectl's socket in the temporary folder: {reason}. Set TMPDIR to another.")
