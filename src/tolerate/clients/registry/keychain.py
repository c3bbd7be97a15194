"""The user's logins to one registry: those that `docker login` keeps, and one to ECR from their AWS credentials."""

import base64
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from tolerate.clients.registry.transport import UnknownError
from tolerate.results.images import DOCKER_HUB, normalised_registry

# The region must look like one: anyone can own the S3 bucket `123456789012.dkr.ecr.s3.amazonaws.com`.
_ECR_REGION = r"([a-z]{2,4}(?:-[a-z]+)+-[0-9]{1,2})"
_ECR_HOSTS = (
    re.compile(rf"[0-9]{{12}}\.dkr\.ecr(?:-fips)?\.{_ECR_REGION}\.amazonaws\.(?:com|com\.cn|eu)"),
    re.compile(rf"[0-9]{{12}}\.dkr-ecr(?:-fips)?\.{_ECR_REGION}\.on\.(?:aws|amazonwebservices\.com\.cn)"),
)
_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_Value = TypeVar("_Value")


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


def ecr_region(registry: str) -> str | None:
    for host in _ECR_HOSTS:
        if match := host.fullmatch(registry):
            return match[1]
    return None


def ecr_login(registry: str, timeout: float, profile: str | None = None) -> Login | None:
    if not (region := ecr_region(registry)):
        return None
    try:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise UnknownError("an ECR login needs: pip install 'kubectl-tolerate[eks]'") from None

    config = Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
    try:
        client = boto3.Session(profile_name=profile, region_name=region).client("ecr", config=config)
        return Login.from_base64(client.get_authorization_token()["authorizationData"][0]["authorizationToken"])
    except ClientError:
        raise UnknownError(f"AWS refused ecr:GetAuthorizationToken in {region}") from None
    except (BotoCoreError, OSError, LookupError, ValueError) as error:
        raise UnknownError(f"AWS gave no ECR login in {region} ({type(error).__name__})") from None


class _Auth(msgspec.Struct):
    auth: str | None = None
    username: str | None = None
    password: str | None = None
    identitytoken: str | None = None


class _DockerConfig(msgspec.Struct, rename="camel"):
    auths: dict[str, _Auth] | None = None
    cred_helpers: dict[str, str] | None = None
    creds_store: str | None = None


class _HelperReply(msgspec.Struct, rename="pascal"):
    username: str = ""
    secret: str = ""


def docker_login(registry: str, timeout: float) -> Login | None:
    """From config.json, or from the credential helper that it names."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        config = msgspec.json.decode(path.read_bytes().strip() or b"{}", type=_DockerConfig)
        stored = _stored(_entry(config.auths or {}, registry) or _Auth())
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError):
        raise UnknownError(f"{path} cannot be read") from None
    helper = _entry(config.cred_helpers or {}, registry)
    if helper is None:
        helper = config.creds_store
    if not helper:
        return stored
    return _ask_helper(f"docker-credential-{helper}", registry, timeout) or stored


def _key(registry: str) -> str:
    return _DOCKER_HUB_KEY if registry == DOCKER_HUB else registry


def _entry(entries: dict[str, _Value], registry: str) -> _Value | None:
    """A key may be a URL. Its host and port must be the registry's, exactly."""
    if _key(registry) in entries:
        return entries[_key(registry)]
    for key, value in entries.items():
        host = key.removeprefix("https://").removeprefix("http://").partition("/")[0]
        if normalised_registry(host) == registry:
            return value
    return None


def _stored(entry: _Auth) -> Login | None:
    if entry.identitytoken:
        return Login(entry.identitytoken, is_refresh_token=True)
    if entry.auth:
        return Login.from_base64(entry.auth)
    if entry.username and entry.password:
        return Login(f"{entry.username}:{entry.password}")
    return None


def _ask_helper(helper: str, registry: str, timeout: float) -> Login | None:
    try:
        done = subprocess.run([helper, "get"], input=_key(registry).encode(), capture_output=True, timeout=timeout)
        if done.returncode and b"credentials not found" in done.stdout:
            return None
        done.check_returncode()
        reply = msgspec.json.decode(done.stdout, type=_HelperReply)
    except FileNotFoundError:
        raise UnknownError(f"{helper} is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise UnknownError(f"{helper} did not answer") from None
    except (OSError, ValueError, subprocess.CalledProcessError, msgspec.DecodeError):
        raise UnknownError(f"{helper} failed") from None
    if not reply.secret:
        return None
    if reply.username == "<token>":
        return Login(reply.secret, is_refresh_token=True)
    return Login(f"{reply.username}:{reply.secret}")
