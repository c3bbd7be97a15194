"""What every report is made of. These types are the JSON contract."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from tolerate.kube.base import Ref
from tolerate.kube.taints import Taint

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


class Value(msgspec.Struct, frozen=True, rename="camel"):
    """Unlike a Kubernetes object, it is encoded with every key, so that scripts can rely on them."""


Action = Literal[
    "none", "review", "investigate", "install", "upgrade", "recreate-pod", "set-resources", "pin-architecture",
    "tolerate", "change-toleration", "narrow-toleration", "change-selector", "change-dns-policy", "set-dns-policy",
    "add-nodes", "add-capacity", "change-pool", "label-nodes", "repair-node", "repair-agent",
    "add-replicas", "spread", "add-budget", "relax-budget", "repair-webhook", "relax-webhook", "narrow-webhook",
    "change-in-place", "finish", "undo", "export", "guard", "install-policy", "remove-policy",
]  # fmt: skip


class Remedy(Value, frozen=True):
    # "tolerate" only where adding a toleration to `target` is the right remedy.
    action: Action
    target: str
    text: str
    command: str | None = None
    # The taints that `command` adds a toleration for.
    taints: tuple[Taint, ...] = ()


class Finding(Value, frozen=True, kw_only=True):
    code: str
    severity: Severity
    subject: str
    message: str
    evidence: tuple[str, ...] = ()
    remedy: Remedy


class Report(Value, frozen=True, kw_only=True):
    version: int = 1
    # The cluster or the files that it is about.
    source: str = ""
    unseen: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    next_command: str | None = None

    @property
    def failed(self) -> bool:
        """Whether something went wrong that is not a finding."""
        return False

    def to_dict(self) -> dict[str, Any]:
        """What `-o json` prints."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])

    def exit_code(self, fail_on: str = "error") -> int:
        failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on in SEVERITIES else ()
        if self.failed or any(finding.severity in failing for finding in self.findings):
            return 1
        return 3 if self.unseen else 0


F = TypeVar("F", bound=Finding)


def worst_first(findings: Iterable[F]) -> tuple[F, ...]:
    return tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))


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
