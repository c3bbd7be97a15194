"""The undo record: what `tolerate` did to a workload, kept in an annotation on it."""

from typing import Literal

import msgspec

from tolerate.kube.base import RECORD_ANNOTATION, Struct, TemplateMetadata
from tolerate.kube.controllers import CountOrPercent
from tolerate.kube.errors import TolerateError
from tolerate.kube.pods import Affinity
from tolerate.kube.taints import Toleration, Tolerations

VERSION = 1
PodField = Literal["tolerations", "affinity"]


class Added(Struct, frozen=True):
    toleration: Toleration
    # How many equal entries the list already had, shadowed. Those are the owner's, and stay.
    had: int = 0


class Frozen(Struct, frozen=True):
    """A change in place has stopped the controller from rolling, and has not yet let it go."""

    field: PodField
    # A StatefulSet's partition before the change.
    partition: int = 0
    # The partition that holds it, or the maxSurge that the hold has set.
    held_at: int | None = None
    # A Deployment's maxSurge before the change, where the hold has lowered it.
    max_surge: CountOrPercent | None = None


class Replaced(Struct, frozen=True):
    """The template that a change in place has replaced. Its pods have yet to be marked as up to date."""

    field: PodField
    before: Tolerations | Affinity | None = None
    # If every pod was up to date: their revision, and the workload's generation just after the change.
    revision: str = ""
    generation: int = 0


class Spread(Struct, frozen=True):
    """The affinity before `spread`, and as `spread` left it."""

    after: Affinity
    before: Affinity | None = None


class Configured(Struct, frozen=True):
    """What `fix` did to the workload's settings in its add-on's values. No other value is kept."""

    added: Tolerations
    # The rest of the list that was written. While that is unchanged, undo can put back the settings below.
    rest: Tolerations = ()
    # None where the setting was absent.
    before: Tolerations | None = None
    tolerate_all: bool | None = None


class Record(Struct, frozen=True):
    version: int
    added: tuple[Added, ...] = ()
    spread: Spread | None = None
    frozen: Frozen | None = None
    configured: Configured | None = None
    replaced: Replaced | None = None

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


EMPTY = Record(VERSION)


class RecordError(TolerateError):
    """The record cannot be read, so it must not be overwritten."""


class _Versioned(Struct, frozen=True):
    version: int


def is_spent(metadata: TemplateMetadata) -> bool:
    """There is a record, and nothing left in it."""
    try:
        return metadata.known_annotations.record is not None and read_record(metadata) == EMPTY
    except RecordError:
        return False


def read_record(metadata: TemplateMetadata) -> Record:
    if (text := metadata.known_annotations.record) is None:
        return EMPTY
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
            raise RecordError(f"its undo record has format {version}; upgrade tolerate to change it")
        return msgspec.json.decode(text, type=Record)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RecordError(f"its annotation {RECORD_ANNOTATION} is damaged; mend or remove it") from error
