"""A managed add-on, as its platform describes it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Values = dict[str, Any]


class Issue(NamedTuple):
    """A health issue of an add-on, or an error of its update."""

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class Addon:
    name: str
    version: str
    status: str
    issues: tuple[Issue, ...] = ()
    role_arn: str | None = None
    # Its configuration values, parsed and as written. They may hold secrets, and must reach no report.
    values: Values = field(default_factory=dict, repr=False)
    text: str = field(default="", repr=False)
