"""The user's logins to one registry."""

import threading
from collections.abc import Callable, Iterator
from functools import partial

from tolerate.clients.registry.docker_config import docker_login
from tolerate.clients.registry.ecr import ecr_login
from tolerate.clients.registry.errors import UnknownError
from tolerate.clients.registry.login import Login

_Source = Callable[[], Login | None]


class Keychain:
    """Asks each source once, and only when needed, as a helper may prompt. Safe to share between threads."""

    def __init__(self, registry: str, timeout: float, profile: str | None = None) -> None:
        self._sources: list[_Source] = [
            partial(docker_login, registry, timeout),
            # Also after Docker's login was refused: one to ECR expires in 12 hours.
            partial(ecr_login, registry, timeout, profile),
        ]
        self._answers: dict[_Source, Login | None] = {}
        self._problems: list[str] = []
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Login]:
        for source in self._sources:
            if login := self._ask(source):
                yield login

    @property
    def shortfall(self) -> str:
        """What to tell a user whom the registry refused."""
        if self._problems:
            return "; ".join(self._problems)
        if any(tuple(self._answers.values())):
            return "your login was not accepted for it"
        return "you are not logged in"

    def _ask(self, source: _Source) -> Login | None:
        with self._lock:
            if source not in self._answers:
                try:
                    self._answers[source] = source()
                except UnknownError as problem:
                    # The image may be public, so the look-up goes on.
                    self._answers[source] = None
                    self._problems.append(str(problem))
            return self._answers[source]
