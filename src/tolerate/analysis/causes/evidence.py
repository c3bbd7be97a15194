"""Times and Events, as a diagnosis cites them."""

from collections.abc import Iterable
from datetime import UTC, datetime

from tolerate.model.events import Event
from tolerate.model.messages import understood


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def timeline(*moments: tuple[datetime | None, str]) -> tuple[str, ...]:
    known = [(time, what) for time, what in moments if time]
    return tuple(f"{clock(time)} {what}" for time, what in sorted(known, key=lambda moment: moment[0]))


def latest(events: Iterable[Event], *reasons: str) -> Event | None:
    return next((event for event in reversed(list(events)) if event.reason in reasons), None)


def quote(event: Event | None) -> tuple[str, ...]:
    if event is None:
        return ()
    message = understood(event.message)
    shown = f"{message[:500]}..." if len(message) > 500 else message
    return (f"Event {event.reason}: {shown}",)
