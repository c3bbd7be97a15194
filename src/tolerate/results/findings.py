"""What every report is made of. These types are the JSON contract."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

import msgspec

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


class Value(msgspec.Struct, frozen=True, rename="camel"):
    """Unlike a Kubernetes object, it is encoded with every key, so that scripts can rely on them."""


class Remedy(Value, frozen=True):
    # "tolerate" only where adding a toleration to `target` is the right cure.
    action: str
    target: str
    text: str
    command: str | None = None


class Finding(Value, frozen=True, kw_only=True):
    code: str
    severity: Severity
    subject: str
    message: str
    evidence: tuple[str, ...] = ()
    remedy: Remedy

    def concerns(self, namespace: str | None) -> bool:
        """What belongs to no namespace concerns them all."""
        parts = self.subject.split("/")
        return namespace is None or len(parts) != 3 or parts[1] == namespace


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
