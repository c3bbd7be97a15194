"""Which DaemonSet runs on which nodes."""

from typing import Literal

from tolerate.results.findings import Report, Value

State = Literal["runs", "loops", "until-restart", "kept-off", "not-selected"]
Origin = Literal["own", "keyless", "controller"]


class NodeGroup(Value, frozen=True):
    name: str
    nodes: tuple[str, ...]
    taints: tuple[str, ...]


class Pass(Value, frozen=True):
    """The toleration that answers for a taint, and where it comes from."""

    taint: str
    toleration: str
    origin: Origin


class Cell(Value, frozen=True):
    group: str
    state: State
    tolerated: tuple[Pass, ...] = ()
    untolerated: tuple[str, ...] = ()


class Row(Value, frozen=True):
    ref: str
    role: str
    cells: tuple[Cell, ...]


class Gap(Value, frozen=True):
    ref: str
    nodes: tuple[str, ...]
    taints: tuple[str, ...]


class CoverageReport(Report, frozen=True, kw_only=True):
    verdict: str
    scope: tuple[str, ...]
    groups: tuple[NodeGroup, ...]
    matrix: tuple[Row, ...]
    gaps: tuple[Gap, ...]
