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


class CheckReport(Report, frozen=True, kw_only=True):
    verdict: str
    # Which nodes were taken, in sentences.
    scope: tuple[str, ...]
    workloads: tuple[Impact, ...]
