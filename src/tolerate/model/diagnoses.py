"""What `why` answers."""

from typing import Literal

from tolerate.model.findings import Finding, Report

Certainty = Literal["proven", "inferred"]


class Diagnosis(Finding, frozen=True, kw_only=True):
    # Proven: Kubernetes recorded it, or it follows from the objects by Kubernetes' own rules.
    certainty: Certainty = "proven"


class WhyReport(Report, frozen=True, kw_only=True):
    # None where the question is about everything that is unhealthy.
    subject: str | None
    verdict: str
