"""Mirrors the LimitRanger admission plugin: the defaults that a new pod gets, and the bounds that it must keep."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tolerate.kube.admission import LimitRange, Limits
from tolerate.kube.pods import Container, PodSpec, Resources
from tolerate.scheduler.resources import ONE, Amounts, amounts, limits, requests, spell_amount


def with_defaults(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec:
    bounds = [each for found in ranges for each in found.spec.limits if each.type == "Container"]

    def defaulted(container: Container) -> Container:
        own = container.resources or Resources()
        # The API server has made a limit with no request the request before any plugin runs.
        asked, most = own.limits | own.requests, own.limits
        for each in bounds:
            # It also fills in a LimitRange's own defaults, which a manifest may lack.
            asked = each.min | each.max | each.default | each.default_request | asked
            most = each.max | each.default | most
        return replace(container, resources=Resources(asked, most))

    if not bounds:
        return spec
    return replace(
        spec,
        containers=tuple(map(defaulted, spec.containers)),
        init_containers=tuple(map(defaulted, spec.init_containers)),
    )


def limit_violations(spec: PodSpec, ranges: Sequence[LimitRange]) -> Iterator[str]:
    """For a pod that has its defaults."""
    containers = [PodSpec(containers=(each,)) for each in (*spec.init_containers, *spec.containers)]
    for found in ranges:
        for bounds in found.spec.limits:
            for part in {"Container": containers, "Pod": [spec]}.get(bounds.type, ()):
                for fault in _faults(bounds, requests(part), limits(part)):
                    yield f"the LimitRange {found.name} refuses its new pods: {fault}"


def _faults(bounds: Limits, asked: Amounts, most: Amounts) -> Iterator[str]:
    for name, limit in most.items():
        if asked.get(name, 0) > limit:
            yield f"the request for {name} is over the default limit of {spell_amount(name, limit)}"
    for name, least in amounts(bounds.min).items():
        if asked.get(name, 0) < least:
            yield f"the request for {name} is under the minimum of {spell_amount(name, least)}"
    for name, top in amounts(bounds.max).items():
        if most.get(name, top + 1) > top:
            yield f"the limit on {name} is unset or over the maximum of {spell_amount(name, top)}"
    for name, ratio in amounts(bounds.max_limit_request_ratio).items():
        if not most.get(name) or most[name] * ONE > asked.get(name, 0) * ratio:
            yield f"the limit on {name} is unset or over {ratio / ONE:g} times the request"
