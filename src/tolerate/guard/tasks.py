"""The guard's threads, and its log."""

import logging
from collections.abc import Callable
from threading import Event, Thread

log = logging.getLogger("tolerate.guard")


class Tasks:
    """A fault in any thread stops them all, since a guard that half works would still look healthy."""

    def __init__(self, stop: Event) -> None:
        self.stop = stop
        self.fault: Exception | None = None

    def start(self, work: Callable[[], None]) -> Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:
                self.fault = self.fault or error
                self.stop.set()

        # A daemon, because a thread that is reading a watch cannot be interrupted.
        thread = Thread(target=run, daemon=True)
        thread.start()
        return thread
