"""One line on stderr that says what is taking so long. It is drawn after a second, and only on a terminal."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, RLock, Thread, current_thread, main_thread

import click

from tolerate.report.text import harmless

_PATIENCE = 1.0
_REDRAW = 0.25


class Progress:
    def __init__(self) -> None:
        self.doing = ""
        self._drawn = 0
        self._lock = RLock()
        self._ended = Event()
        self._ended.set()

    def start(self, doing: str) -> None:
        """It lasts until `end`, or until the command ends."""
        self.end()
        self.doing = doing
        if sys.stderr.isatty():
            self._ended = Event()
            click.get_current_context().call_on_close(self.end)
            Thread(target=self._tick, args=(self._ended, time.monotonic()), daemon=True).start()

    def end(self) -> None:
        with self.hidden():
            self._ended.set()

    @contextmanager
    def step(self, doing: str) -> Iterator[None]:
        """A part of the work that was started, or else work of its own. Only the main thread's steps show."""
        if current_thread() is not main_thread():
            yield
            return
        before, alone = self.doing, self._ended.is_set()
        if alone:
            self.start(doing)
        self.doing = doing
        try:
            yield
        finally:
            self.doing = before
            if alone:
                self.end()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Gives the line up while something else is written."""
        with self._lock:
            if self._drawn:
                self._draw("")
            yield

    def _tick(self, ended: Event, began: float) -> None:
        ended.wait(_PATIENCE)
        while True:
            with self._lock:
                if ended.is_set():
                    return
                self._draw(harmless(f"{time.monotonic() - began:.0f} s: {self.doing}"))
            ended.wait(_REDRAW)

    def _draw(self, line: str) -> None:
        # A line that wrapped could not be taken back. Spaces erase on any terminal.
        line = line[: shutil.get_terminal_size().columns - 1]
        with suppress(OSError):
            click.echo(f"\r{line.ljust(self._drawn)}\r", nl=False, err=True)
        self._drawn = len(line)


progress = Progress()
