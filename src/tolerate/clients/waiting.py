"""Polling with a deadline, and riding out an API server that is busy or away."""

import time
from collections.abc import Callable, Iterator
from threading import Event
from typing import TypeVar

from tolerate.clients.kube import RequestError

T = TypeVar("T")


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


def polls(seconds: float) -> Iterator[None]:
    """Like `ticks`, but only the pauses count. Time that the requests took is not the controller's to answer for."""
    pause = 0.01
    while seconds > 0:
        yield
        time.sleep(pause)
        seconds, pause = seconds - pause, min(pause * 1.5, 0.25)


class Retrying:
    """Sends a request again while its failure may pass. Every write is conditional, so none is made twice.

    With `stop`, it is for work that can be given up: it ends once that is set, and at a request that timed out.
    """

    def __init__(self, seconds: float, stop: Event | None = None, say: Callable[[str], None] = lambda _: None) -> None:
        self._seconds, self._stop, self._say = seconds, stop, say
        # Shared, so that a thousand requests do not each wait out the same outage.
        self._failing_since: float | None = None

    def __call__(self, request: Callable[[], T]) -> T:
        began, in_doubt = time.monotonic(), False
        while True:
            try:
                answer = request()
            except RequestError as error:
                in_doubt = error.may_have_landed = in_doubt or error.may_have_landed
                if not self._goes_on(error, began):
                    raise
                time.sleep(0.5)
            else:
                self._failing_since = None
                return answer

    def _goes_on(self, error: RequestError, began: float) -> bool:
        if not error.transient or (self._stop and (self._stop.is_set() or error.timed_out)):
            return False
        if (since := self._failing_since) is None:
            since = self._failing_since = began
            self._say(f"Trying again for up to {self._seconds:g} s: {error}")
        return time.monotonic() - min(since, began) < self._seconds
