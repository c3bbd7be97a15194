"""Times and Events, as a diagnosis cites them."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from tolerate.kube.base import Ref
from tolerate.kube.events import Event
from tolerate.kube.messages import understood

LONG_AGO = datetime.fromtimestamp(0, UTC)
_DELETED = re.compile(r"(?:Deleted pod:|[Dd]elete Pod) ([a-z0-9.-]+)")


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


def named_by(event: Event) -> Iterator[Ref]:
    about = event.about
    yield about._replace(namespace="") if about.kind == "Node" else about
    # A pod that its controller deleted may have left no Event of its own.
    if event.reason == "SuccessfulDelete" and (deleted := _DELETED.match(event.message)):
        yield Ref("Pod", about.namespace, deleted[1])
