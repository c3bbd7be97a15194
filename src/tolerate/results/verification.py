"""The report of `verify`, and what its probes are asked and answer."""

from datetime import datetime
from typing import Literal, NamedTuple

from tolerate.kube.base import Ref
from tolerate.results.findings import Report, Value

Status = Literal["passed", "failed", "skipped"]


class Check(Value, frozen=True):
    name: str
    status: Status
    detail: str
    # What a failure's detail lists, one entry for each object.
    problems: tuple[str, ...] = ()


class PastEviction(Value, frozen=True):
    pod: str
    # Each is null where the traces do not tell.
    workload: str | None
    node: str | None
    time: datetime | None
    cause: str
    # It was a system pod, and nothing has taken its place.
    lost: bool = False


class VerifyReport(Report, frozen=True, kw_only=True):
    verdict: str
    scope: tuple[str, ...]
    checks: tuple[Check, ...]
    evictions: tuple[PastEviction, ...]

    @property
    def failed(self) -> bool:
        return any(check.status == "failed" for check in self.checks)


class ProbeTarget(NamedTuple):
    pod: Ref
    # None leaves the choice to kubectl.
    container: str | None
    node: str

    def __str__(self) -> str:
        return f"{self.pod} on {self.node}"


class Ran(NamedTuple):
    """How a command in a pod ended."""

    # None if it did not end in time.
    code: int | None
    stdout: str = ""
    stderr: str = ""
