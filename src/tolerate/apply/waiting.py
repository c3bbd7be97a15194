"""Polling with a deadline."""

import time
from collections.abc import Iterator


def ticks(seconds: float, longest_pause: float = 1) -> Iterator[float]:
    """Yields the seconds gone, at once and then less and less often, the last time at the deadline."""
    start, pause = time.monotonic(), 0.02
    while True:
        gone = time.monotonic() - start
        yield gone
        if gone >= seconds:
            return
        time.sleep(max(min(pause, seconds - (time.monotonic() - start)), 0))
        pause = min(pause * 1.5, longest_pause)
