"""Events: often the only trace of a pod that is gone."""

from datetime import datetime

from tolerate.kube.base import Object, Ref, Struct, Time

# Of the Event in which the guard names the taint that evicted a pod.
GUARD_REASON = "EvictedByTaint"
# Whoever writes an Event dates it. Other years are no real times, and arithmetic on the farthest overflows.
_YEARS = range(1970, 2200)


class ObjectReference(Struct, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class EventSource(Struct, frozen=True):
    component: str = ""
    host: str = ""


class EventSeries(Struct, frozen=True):
    count: int = 1
    last_observed_time: Time | None = None


class Event(Object, frozen=True):
    PLURAL = "events"

    involved_object: ObjectReference = ObjectReference()
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 1
    source: EventSource = EventSource()
    series: EventSeries = EventSeries()
    event_time: Time | None = None
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None

    @property
    def about(self) -> Ref:
        subject = self.involved_object
        return Ref(subject.kind, subject.namespace, subject.name)

    @property
    def time(self) -> datetime | None:
        """When it last happened."""
        for stated in (self.series.last_observed_time, self.last_timestamp, self.event_time, self.first_timestamp):
            if stated and stated.year in _YEARS:
                return stated
        return self.metadata.creation_timestamp
