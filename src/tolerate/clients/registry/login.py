"""A credential for one registry."""

import base64
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Login:
    # "user:password", or an OAuth refresh token.
    secret: str = field(repr=False)
    is_refresh_token: bool = False

    @classmethod
    def from_base64(cls, encoded: str) -> "Login":
        return cls(base64.b64decode(encoded).decode())

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(self.secret.encode()).decode()
