"""What a change to the nodes does to each workload."""

from typing import Literal

from tolerate.results.findings import Report, Value

Outcome = Literal["unaffected", "moves", "loops", "degraded", "down", "fragile", "unknown"]


class Eviction(Value, frozen=True):
    pod: str
    node: str
    after: int


class Impact(Value, frozen=True):
    ref: str
    role: str | None
    evicted_after: int | None
    outcome: Outcome
    stranded: int = 0
    evictions: tuple[Eviction, ...] = ()
    # Nodes that have room for the replacements. The scheduler may pick others that do too.
    moves_to: tuple[str, ...] = ()
    # The fewest ready pods that it has at any moment; null where there are no nodes.
    fewest_ready: int | None = None
    # How many more of its pods make way for other workloads' replacements.
    preempted: int = 0


class Blocker(Value, frozen=True):
    pod: str
    node: str
    reason: str
    # The budget, annotation or node that holds it.
    by: str
    cure: str


class DrainResult(Value, frozen=True):
    # Null where that hangs on the scheduler's choices, or on something unseen.
    finishes: bool | None
    blockers: tuple[Blocker, ...]
    # Of a roll that stalls: the wave, counted from 1, and the least surge that gets through, if any does.
    stalled_wave: int | None = None
    least_surge: int | None = None


class PoolResult(Value, frozen=True):
    ref: str
    nodes_needed: int
    # Null where there is no limit.
    nodes_allowed: int | None
    # The nodes that are needed, by instance type and by zone.
    instance_types: dict[str, int]
    zones: dict[str, int]


class DomainResult(Value, frozen=True):
    """What goes dark with one node, zone or pool."""

    name: str
    nodes: int
    down: tuple[str, ...]
    degraded: tuple[str, ...]
    # These come back, and have no ready pod until then.
    interrupted: tuple[str, ...]
    # These lose a pod only if the scheduler chooses badly.
    at_risk: tuple[str, ...]


class Usage(Value, frozen=True):
    """Of the nodes that are neither cordoned nor down. CPU is in millicores, and memory in bytes."""

    nodes: int = 0
    cpu_requested: int = 0
    cpu_allocatable: int = 0
    memory_requested: int = 0
    memory_allocatable: int = 0
    # How many of the nodes are of unknown size, and so add nothing to what is allocatable.
    nodes_of_unknown_size: int = 0


class CapacityResult(Value, frozen=True):
    """One pool's nodes in one zone. Either name is null where no label gives it."""

    pool: str | None
    zone: str | None
    before: Usage
    # Where domains are lost in turn, after the loss of the first of `domains`. Null where a roll stalls.
    after: Usage | None


class CheckReport(Report, frozen=True, kw_only=True):
    verdict: str
    # Which nodes were taken, in sentences.
    scope: tuple[str, ...]
    workloads: tuple[Impact, ...]
    # Null unless the change drains nodes.
    drain: DrainResult | None = None
    pools: tuple[PoolResult, ...] = ()
    # Worst first.
    domains: tuple[DomainResult, ...] = ()
    # Empty with no change, and where nodes or pods were not read.
    capacity: tuple[CapacityResult, ...] = ()
