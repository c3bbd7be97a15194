"""Writing Events. Each is named after what it reports, so a second guard's copy is refused."""

import hashlib
from datetime import UTC, datetime
from queue import Full, Queue
from typing import Any

from tolerate.clients.kube import Api, ApiError
from tolerate.clients.waiting import ticks
from tolerate.guard import metrics
from tolerate.guard.tasks import Tasks, log
from tolerate.kube.base import Object
from tolerate.kube.errors import NoAnswerError
from tolerate.kube.events import Event

COMPONENT = "tolerate-guard"
_WRITERS = 4
_BACKLOG = 10_000
# Long enough to outlast a restart of the API server.
_PATIENCE = 120
_LONGEST_MESSAGE = 1024


class Events:
    def __init__(self, api: Api, tasks: Tasks) -> None:
        self._api = api
        self._waiting: Queue[dict[str, Any]] = Queue(_BACKLOG)
        for _ in range(_WRITERS):
            tasks.start(self._write_all)

    def record(
        self, about: Object, reason: str, message: str, *, occasion: object = "", node: str = "", warning: bool = True
    ) -> None:
        """`occasion` tells this Event from others of the same object and reason."""
        (log.warning if warning else log.info)(f"{about.ref}: {message}")
        digest = hashlib.sha256(f"{about.metadata.uid} {reason} {occasion}".encode()).hexdigest()
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        event = {
            "metadata": {
                "name": f"{about.name[:200].rstrip('.-')}.{digest[:16]}",
                "namespace": about.namespace or "default",
            },
            "involvedObject": {"apiVersion": about.API, **about.ref._asdict(), "uid": about.metadata.uid},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": COMPONENT, "host": node},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._waiting.put_nowait(event)
        except Full:
            metrics.EVENTS_LOST.inc()

    def flush(self, seconds: float) -> None:
        for _ in ticks(seconds, 0.05):
            if not self._waiting.unfinished_tasks:
                return

    def _write_all(self) -> None:
        while True:
            event = self._waiting.get()
            if error := self._write(event):
                metrics.EVENTS_LOST.inc()
                log.warning(f"The Event {event['metadata']['name']} was not written: {error}")
            self._waiting.task_done()

    def _write(self, event: dict[str, Any]) -> NoAnswerError | None:
        failure = None
        for _ in ticks(_PATIENCE):
            try:
                self._api.request("POST", Event.path(event["metadata"]["namespace"]), event)
            except ApiError as error:
                return None if error.code == 409 else error
            except NoAnswerError as error:
                failure = error
            else:
                return None
        return failure
