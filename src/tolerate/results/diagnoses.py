"""What `why` answers."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tolerate.kube.base import Ref
from tolerate.results.findings import Finding, Report

Certainty = Literal["proven", "inferred"]


class Diagnosis(Finding, frozen=True, kw_only=True):
    # Proven: Kubernetes recorded it, or it follows from the objects by Kubernetes' own rules.
    certainty: Certainty = "proven"


class WhyReport(Report, frozen=True, kw_only=True):
    # None where the question is about everything that is unhealthy.
    subject: str | None
    verdict: str


class UpstreamCause(NamedTuple):
    """The cause lies with this node or workload; for a DaemonSet, with its pod on `node`."""

    ref: Ref
    node: str = ""


Step = Diagnosis | UpstreamCause
Steps = Iterator[Step]
