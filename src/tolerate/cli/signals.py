"""Stopping in good order, for the commands that write."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event


@contextmanager
def stopping_on_signals(stop: Event, announce: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The first signal sets `stop`, so that work under way can reach a whole state. A second ends the program."""

    def handle(number: int, _frame: object) -> None:
        # A terminal that closes may send its signal twice, and nobody is there to mean it.
        signal.signal(number, signal.SIG_IGN if number == signal.SIGHUP else signal.SIG_DFL)
        stop.set()
        announce()

    # Under nohup, a hang-up stays ignored.
    hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *hang_up)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
