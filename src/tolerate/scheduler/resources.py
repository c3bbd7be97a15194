"""What a pod asks of its node: resources and host ports."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

from tolerate.kube.base import QUANTITY, Quantity
from tolerate.kube.errors import InputError
from tolerate.kube.pods import PodSpec, Port, Resources

# In thousandths, so that CPU and everything else are whole numbers alike.
Amounts = dict[str, int]
ONE = 1000

_FACTORS = {f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)} | {
    letter.strip(): Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)
}


@lru_cache(maxsize=4096)
def thousandths(quantity: Quantity) -> int:
    """Mirrors `resource.Quantity.MilliValue`, which rounds up."""
    found = re.match(QUANTITY, format(quantity, ".9f") if isinstance(quantity, float) else str(quantity))
    if not found:
        raise InputError(f"{quantity!r} is not a quantity, such as 500m or 2Gi.")
    suffix = found[2] or ""
    factor = _FACTORS.get(suffix) or Fraction(10) ** int(suffix[1:])
    return math.ceil(Fraction(found[1]) * factor * ONE)


def spell_amount(resource: str, amount: int) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix in ("Gi", "Mi", "Ki"):
            if amount >= (unit := _FACTORS[suffix] * ONE):
                return f"{float(amount / unit):.4g}{suffix}"
    return f"{amount}m" if amount % ONE else str(amount // ONE)


def requests(spec: PodSpec) -> Amounts:
    """Mirrors `resource.PodRequests`."""
    total = _of_containers(spec, _requested)
    if spec.resources:
        # A pod-level request wins; a pod-level limit stands in only where no container asks.
        total = amounts(spec.resources.limits) | total | amounts(spec.resources.requests)
    if spec.overhead:
        add(total, amounts(spec.overhead))
    total["pods"] = ONE
    return total


def limits(spec: PodSpec) -> Amounts:
    """Mirrors `resource.PodLimits`."""
    return _of_containers(spec, _limited) | _limited(spec.resources)


def _of_containers(spec: PodSpec, amounts_of: Callable[[Resources | None], Amounts]) -> Amounts:
    """Sidecars add up, and other init containers run one at a time."""
    total: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        own = amounts_of(container.resources)
        if container.restart_policy == "Always":
            add(total, own)
        else:
            for resource, amount in own.items():
                peak[resource] = max(peak.get(resource, 0), amount + total.get(resource, 0))
    for container in spec.containers:
        add(total, amounts_of(container.resources))
    for resource, amount in peak.items():
        total[resource] = max(total.get(resource, 0), amount)
    return total


def _limited(resources: Resources | None) -> Amounts:
    return amounts(resources.limits) if resources else {}


def _requested(resources: Resources | None) -> Amounts:
    # In a template, a limit with no request is the request.
    return amounts(resources.limits | resources.requests) if resources else {}


def amounts(quantities: dict[str, Quantity]) -> Amounts:
    return {resource: thousandths(quantity) for resource, quantity in quantities.items()}


def add(total: Amounts, more: Amounts, times: int = 1) -> None:
    for resource, amount in more.items():
        total[resource] = total.get(resource, 0) + times * amount


def host_ports(spec: PodSpec) -> list[tuple[str, str]]:
    """Each as `port/protocol` and its address, which is empty for all addresses."""
    sidecars = (container for container in spec.init_containers if container.restart_policy == "Always")
    return [
        (f"{number}/{port.protocol or 'TCP'}", "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port_on_host(spec, port))
    ]


def port_on_host(spec: PodSpec, port: Port) -> int:
    """0 for a port that is only the pod's own."""
    return port.host_port or (port.container_port if spec.host_network else 0)
