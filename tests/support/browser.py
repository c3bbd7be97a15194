"""Headless Chromium, driven by its DevTools protocol over a pipe. It opens files and dials nothing."""

import json
import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--window-size=1280,900",
)
_SECONDS = 60


@contextmanager
def chromium(folder):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.fail("No chromium is on PATH. On Debian: apt-get install --no-install-recommends chromium", False)
    # Chromium will not start its sandbox as root.
    flags = [*_FLAGS, f"--user-data-dir={folder / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    # The protocol is on descriptors 3 and 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags, "about:blank"]
    no_bus = dict.fromkeys(("DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"), "disabled:")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | no_bus, start_new_session=True, **pipes) as process:
        try:
            yield Browser(process)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Browser:
    def __init__(self, process):
        self._process, self._unread, self._last_id, self._session, self._events = process, b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def open(self, path):
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._receive("the page to load")

    @property
    def requests(self):
        return [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]

    @property
    def errors(self):
        """The script's exceptions, and whatever the Content-Security-Policy refused."""
        logged = [each for each in self._seen("Log.entryAdded") if each["entry"]["level"] == "error"]
        return self._seen("Runtime.exceptionThrown") + logged

    def shown(self, selector):
        """The text of each match that is displayed."""
        matches = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{matches}.filter((e) => e.checkVisibility()).map((e) => e.textContent.trim())")

    def click(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        # Findings are laid out only as they come into view, which moves what is below them.
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def type(self, selector, text):
        """In a select, typing chooses the option that starts with the text."""
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        for character in text:
            self.call("Input.dispatchKeyEvent", type="char", text=character)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def call(self, method, **parameters):
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive(method)).get("id") != self._last_id:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _seen(self, method):
        return [each["params"] for each in self._events if each.get("method") == method]

    def _receive(self, awaited):
        pipe, deadline = self._process.stdout.fileno(), time.monotonic() + _SECONDS
        while b"\0" not in self._unread:
            ready, _, _ = select.select([pipe], [], [], max(deadline - time.monotonic(), 0))
            assert ready, f"Waited {_SECONDS} s for {awaited}."
            chunk = os.read(pipe, 1 << 16)
            assert chunk, f"Chromium ended while the test waited for {awaited}."
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        self._events.append(message := json.loads(text))
        return message
