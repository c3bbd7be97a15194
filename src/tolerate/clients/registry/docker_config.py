"""The logins that `docker login` keeps: in config.json, or with a credential helper."""

import os
import subprocess
from pathlib import Path
from typing import TypeVar

import msgspec

from tolerate.clients.registry.errors import UnknownError
from tolerate.clients.registry.login import Login
from tolerate.results.images import DOCKER_HUB, normalised_registry

_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_Value = TypeVar("_Value")


class _Auth(msgspec.Struct):
    auth: str | None = None
    username: str | None = None
    password: str | None = None
    identitytoken: str | None = None


class _Config(msgspec.Struct, rename="camel"):
    auths: dict[str, _Auth] | None = None
    cred_helpers: dict[str, str] | None = None
    creds_store: str | None = None


class _HelperReply(msgspec.Struct, rename="pascal"):
    username: str = ""
    secret: str = ""


def docker_login(registry: str, timeout: float) -> Login | None:
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        config = msgspec.json.decode(path.read_bytes().strip() or b"{}", type=_Config)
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
    return _ask(f"docker-credential-{helper}", registry, timeout) or stored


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


def _ask(helper: str, registry: str, timeout: float) -> Login | None:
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
