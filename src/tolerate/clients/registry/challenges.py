"""Answering a 401, with Basic authentication or with a token from the registry's realm."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from urllib.parse import urlencode
from urllib.request import parse_http_list

import msgspec
from urllib3.util import Url

from tolerate.clients.registry.keychain import Login
from tolerate.clients.registry.transport import Reply, Transport, UnknownError, follow, onward, origin

# Possessive, so that a long header cannot make it backtrack.
_ITEM = re.compile(r'(?:(?P<scheme>[\w-]++)(?:\s++|$))?(?:(?P<name>[\w-]++)\s*+=\s*+"?(?P<value>[^"]*+)"?)?')
_HEADER_SAFE = re.compile(r"[!-~]+")


class _Grant(msgspec.Struct):
    token: str | None = None
    access_token: str | None = None


def parse_challenges(header: str) -> dict[str, dict[str, str]]:
    """The parameters of each scheme in a WWW-Authenticate header."""
    schemes: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for item in parse_http_list(header):
        if match := _ITEM.fullmatch(item):
            if match["scheme"]:
                parameters = schemes.setdefault(match["scheme"].lower(), {})
            if match["name"]:
                parameters[match["name"].lower()] = match["value"]
    return schemes


def answers(transport: Transport, url: Url, refusal: Reply, repository: str, logins: Iterable[Login]) -> Iterator[str]:
    """Authorization headers worth trying at `url`, best first."""
    schemes = parse_challenges(refusal.headers.get("WWW-Authenticate", ""))
    bearer = schemes.get("bearer", {})
    if bearer.get("realm"):
        realm = onward(url, bearer["realm"])
        query = {"scope": bearer.get("scope") or f"repository:{repository}:pull"}
        if "service" in bearer:
            query["service"] = bearer["service"]
        # Anonymous comes last: it has lower rate limits, but an expired login must not hide a public image.
        for login in chain(logins, [None]):
            if token := _token(_ask_realm(transport, realm, query, login)):
                yield f"Bearer {token}"
    elif "basic" in schemes:
        yield from (login.basic for login in logins if not login.is_refresh_token)


def _ask_realm(transport: Transport, realm: Url, query: dict[str, str], login: Login | None) -> Reply:
    if login and login.is_refresh_token:
        form = {**query, "grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "tolerate"}
        return transport.send(realm, {"Content-Type": "application/x-www-form-urlencoded"}, urlencode(form))

    def send(url: Url) -> Reply:
        headers = {"Authorization": login.basic} if login and origin(url) == origin(realm) else {}
        return transport.send(url, headers)

    parameters = f"{realm.query}&{urlencode(query)}" if realm.query else urlencode(query)
    return follow(realm._replace(query=parameters), send)


def _token(reply: Reply) -> str | None:
    if reply.status == 429 or reply.status >= 500:
        raise UnknownError(f"its registry's token service answered HTTP {reply.status}")
    if reply.status != 200:
        return None
    try:
        grant = msgspec.json.decode(reply.body, type=_Grant)
    except (msgspec.DecodeError, ValueError, RecursionError):
        grant = _Grant()
    token = grant.token or grant.access_token or ""
    if not _HEADER_SAFE.fullmatch(token):
        raise UnknownError("its registry's token service sent no valid token")
    return token
