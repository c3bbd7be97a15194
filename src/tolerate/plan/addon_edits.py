"""Putting a toleration into one workload's settings in its add-on's values, and taking it out again."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from tolerate.cluster.taints import tolerating
from tolerate.kube.base import plain
from tolerate.kube.errors import TolerateError
from tolerate.kube.taints import Taint, Toleration, Tolerations
from tolerate.platforms.catalogue import AddonPart
from tolerate.platforms.eks import merged, setting, with_setting
from tolerate.results.addons import Values
from tolerate.results.record import Configured, Record
from tolerate.scheduler.matching import first_match, matches


def configured_list(values: Values, part: AddonPart) -> Tolerations | None:
    """The tolerations that the values list for the workload; None where they leave it the add-on's defaults."""
    if (path := part.path("tolerations")) is None:
        return None
    try:
        found: Tolerations | None = msgspec.convert(setting(values, path), Tolerations | None)
    except msgspec.ValidationError:
        raise TolerateError(f"{'.'.join(path)} in its values is not a list of tolerations") from None
    return found


def effective_list(values: Values, part: AddonPart) -> Tolerations | None:
    if part.tolerate_all and setting(values, part.tolerate_all) is True:
        return (Toleration(operator="Exists"),)
    return configured_list(values, part)


def configuring(
    values: Values, part: AddonPart, live: Tolerations, record: Record, taints: Sequence[Taint]
) -> tuple[Values, Configured]:
    """A list in the values replaces the add-on's defaults, so it starts from the live one, in the same order."""
    before = configured_list(values, part)
    listed = before or ()
    after = tolerating(live, taints) + tuple(each for each in listed if each not in live)
    ours = {added.toleration for added in record.added} | {first_match(after, taint) for taint in taints}
    added = tuple(each for each in after if each in ours and each not in listed)
    earlier = record.configured
    if earlier and any(each in listed for each in earlier.added):
        configured = replace(earlier, added=tuple(dict.fromkeys(earlier.added + added)))
    else:
        tolerate_all = setting(values, part.tolerate_all) if part.tolerate_all else None
        rest = tuple(each for each in after if each not in added)
        configured = Configured(added, rest, before, tolerate_all if isinstance(tolerate_all, bool) else None)
    return merged(values, part, "tolerations", after), configured


def added_for(configured: Configured | None, taints: Sequence[Taint]) -> Tolerations:
    added = configured.added if configured else ()
    return tuple(each for each in added if any(matches(each, taint) for taint in taints))


def restoring(
    values: Values, part: AddonPart, configured: Configured, taints: Sequence[Taint]
) -> tuple[Values, Configured | None]:
    """Whatever else has changed in the values since `configuring` stays."""
    ours, path, listed = added_for(configured, taints), part.path("tolerations"), configured_list(values, part)
    others = tuple(each for each in configured.added if each not in ours)
    record = replace(configured, added=others) if others else None
    if path is None or listed is None or set(ours).isdisjoint(listed):
        return values, record
    rest = tuple(each for each in listed if each not in ours)
    if rest != configured.rest:
        return with_setting(values, path, plain(rest)), record
    if part.tolerate_all:
        values = with_setting(values, part.tolerate_all, configured.tolerate_all)
    return with_setting(values, path, plain(configured.before)), record
