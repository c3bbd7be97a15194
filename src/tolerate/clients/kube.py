"""The Kubernetes API over HTTP: requests, retries, pages and watches."""

import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.connection import HTTPConnection

from tolerate.kube.base import FIELD_MANAGER, Object, Ref
from tolerate.kube.errors import NoAnswerError
from tolerate.kube.messages import REMOVED, understood
from tolerate.kube.unreadable import Unreadable, flattened, identify, note_unknown_fields

T = TypeVar("T")
Query = Mapping[str, str | int]

CONNECTIONS = 32
# Each page costs the server a pass over its cache, and costs us its whole text in memory.
PAGE_SIZE = 1500
_ATTEMPTS = 5
# As in client-go: a server that names a time to come back is only busy.
_ATTEMPTS_WHEN_ASKED = 10
_CUT = re.compile(r"EOF|connection reset|broken pipe|GOAWAY|connection lost|closed|stream error")
# Words alone. A message that passes on an object's values, or a webhook's words, sets them off with a colon or quotes.
_SENTENCE = re.compile(r"[A-Za-z]+(?:[,.]? [A-Za-z]+){0,60}\.?")


class Status(msgspec.Struct):
    code: int
    message: str = ""
    reason: str = ""
    details: dict[str, Any] = {}


class RequestError(NoAnswerError):
    # It was a write, and one attempt ended with no word of whether it was carried out.
    may_have_landed = False
    # The server was busy or away, so the same request may succeed later.
    transient = False
    timed_out = False


class ApiError(RequestError):
    """The API server answered, and refused. Its text is safe to show; `status.message` may repeat an object."""

    def __init__(self, status: Status) -> None:
        super().__init__(_shown(status))
        self.status = status
        self.code = status.code

    @property
    def conflict(self) -> bool:
        """The object is no longer as it was read. A failed JSON Patch test is a 422 that names no cause."""
        return self.code == 409 or (self.code == 422 and not self.status.details.get("causes"))

    @property
    def webhook_down(self) -> bool:
        return "failed calling webhook" in self.status.message

    @property
    def refused(self) -> bool:
        """Authorization, validation or admission said no."""
        return self.webhook_down or (self.code in (400, 403, 422) and not self.conflict)


class UnreachableError(RequestError):
    """No API server answered, or it does not know who we are."""


class UnreadableError(RequestError):
    """The API server sent an object that the model cannot hold."""

    def __init__(self, found: Unreadable) -> None:
        super().__init__(f"{found.ref}: {found.reason}.")
        self.ref, self.reason = found


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


class WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class SocketPool(urllib3.HTTPConnectionPool):
    def __init__(self, path: Path, timeout: float | None) -> None:
        class SocketConnection(HTTPConnection):
            def _new_conn(self) -> socket.socket:
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(str(path))
                return connection

        super().__init__("localhost", timeout=timeout, maxsize=CONNECTIONS)
        self.ConnectionCls = SocketConnection


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


class Api:
    """Safe to share between threads. Every request may be sent twice, so writes must be conditional."""

    def __init__(self, pool: urllib3.HTTPConnectionPool, diagnose: Callable[[], str] = str) -> None:
        self._pool = pool
        self._diagnose = diagnose

    def get(self, path: str, shape: type[T], query: Query | None = None) -> T:
        return _decoded(self.request("GET", path, query=query), shape, path)

    def patch(self, path: str, operations: list[dict[str, Any]], shape: type[T]) -> T:
        """Send a JSON Patch, and return the object as it then is."""
        query = {"fieldManager": FIELD_MANAGER}
        reply = self.request("PATCH", path, operations, query, "application/json-patch+json")
        return _decoded(reply, shape, path)

    def list(
        self,
        path: str,
        shape: type[T],
        query: Query | None = None,
        keep: Callable[[T], Any] | None = None,
        unreadable: dict[Ref, str] | None = None,
    ) -> tuple[list[T], str]:
        """Every item of one consistent listing, and the resource version to watch from.

        `keep` gives the form in which to hold an item. Each page is decoded while the next is on its way.
        An item that cannot be decoded is an UnreadableError, or is passed over and added to `unreadable` if given.
        """

        def readable(page: Page) -> Iterator[T]:
            for item in page.items or ():
                try:
                    yield _decoded(item, shape, path)
                except UnreadableError as error:
                    if unreadable is None:
                        raise
                    unreadable[error.ref] = error.reason

        def decode(page: Page) -> list[T]:
            items = readable(page)
            return [*(map(keep, items) if keep else items)]

        earlier: list[Future[list[T]]] = []
        token, restarts = "", 0
        with ThreadPoolExecutor(1) as decoding:
            while True:
                try:
                    page = self.get(path, Page, {"limit": PAGE_SIZE, **(query or {}), "continue": token})
                except ApiError as error:
                    if error.code != 410 or restarts == 2:
                        raise
                    earlier, token, restarts = [], "", restarts + 1
                    continue
                if not (token := page.metadata.next_page):
                    items = [item for each in earlier for item in each.result()]
                    return items + decode(page), page.metadata.resource_version
                earlier.append(decoding.submit(decode, page))
                # Or its text would be held until the next had arrived.
                del page

    def watch(self, path: str, version: str, query: Query | None = None, seconds: int = 300) -> Iterator[WatchEvent]:
        """Changes after `version`, until the server ends the stream. An expired version is a 410 ApiError."""
        watching: Query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true"}
        url = f"{path}?{urlencode({**watching, 'timeoutSeconds': seconds, **(query or {})})}"
        try:
            with self._pool.request("GET", url, preload_content=False, retries=False, timeout=seconds + 15) as reply:
                if reply.status >= 400:
                    raise self._refusal(reply)
                for line in reply:
                    event = decode_json(line, WatchEvent)
                    if event.type == "ERROR":
                        raise ApiError(_decoder(Status).decode(event.object))
                    yield event
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            raise UnreachableError(f"The watch of {path} was cut.") from error

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        url = f"{path}?{urlencode(query)}" if query else path
        headers = {**self._pool.headers, "Accept-Encoding": "gzip", "Content-Type": content_type}
        payload = None if body is None else msgspec.json.encode(body)
        in_doubt = False
        failure: RequestError
        for attempt in count(1):
            attempts, pause = _ATTEMPTS, min(0.05 * 2**attempt, 1)
            try:
                reply = self._pool.urlopen(method, url, payload, headers, retries=False)
            except urllib3.exceptions.ReadTimeoutError:
                late = "The cluster did not answer in time. Check the network, or raise --request-timeout."
                failure, attempts, in_doubt = UnreachableError(late), 1, True
                failure.transient = failure.timed_out = True
            except urllib3.exceptions.HTTPError:
                failure, in_doubt = UnreachableError("The connection to the cluster was cut."), True
                failure.transient = True
            else:
                if reply.status < 300:
                    return reply.data
                failure = self._refusal(reply)
                # A refused connection is not tried again here, but a server that is restarting does come back.
                failure.transient = _passing(reply, failure) or _is_away(failure)
                if not _passing(reply, failure):
                    attempts = 1
                elif reply.status != 429:
                    in_doubt = True
                if attempts > 1 and (asked := reply.headers.get("Retry-After", "")).isdecimal():
                    attempts, pause = _ATTEMPTS_WHEN_ASKED, max(min(int(asked), 30), 0.1)
            if attempt >= attempts:
                break
            time.sleep(pause)
        failure.may_have_landed = in_doubt and method != "GET"
        raise failure

    def _refusal(self, reply: urllib3.BaseHTTPResponse) -> RequestError:
        if reply.status == 401:
            return UnreachableError("The cluster refused the login, which may have expired. Log in again.")
        try:
            return ApiError(_decoder(Status).decode(reply.data))
        except msgspec.DecodeError:
            text = " ".join(reply.data.decode(errors="replace").split())[:300]
        if reply.status < 500:
            return ApiError(Status(reply.status, text))
        # The proxy reports network, TLS and login failures as plain text.
        if "getting credentials" in text:
            return UnreachableError(f"Cannot log in to the cluster: {self._diagnose() or text}")
        return UnreachableError(f"Cannot reach the cluster: {text or f'HTTP {reply.status}'}")


def _shown(status: Status) -> str:
    about_the_server = status.code in (410, 429) or status.code >= 500
    if about_the_server and _SENTENCE.fullmatch(status.message):
        return status.message
    shown = understood(status.message)
    return f"The API server answered {status.code}." if shown in ("", REMOVED) else shown


def _decoded(reply: bytes | msgspec.Raw, shape: type[T], path: str) -> T:
    try:
        return decode_json(reply, shape)
    except msgspec.DecodeError as error:
        if isinstance(shape, type) and issubclass(shape, Object) and (named := identify(reply, shape, error)):
            raise UnreadableError(named) from error
        raise UnreachableError(f"The answer for {path} is not a Kubernetes API server's: {error}") from error


def decode_json(text: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        found: T = _decoder(shape).decode(text)
    except RecursionError:
        found = _decoder(shape).decode(text := flattened(bytes(text)))
    note_unknown_fields(found, text)
    return found


def _passing(reply: urllib3.BaseHTTPResponse, failure: NoAnswerError) -> bool:
    """Whether asking again may help."""
    if isinstance(failure, ApiError):
        return (failure.code == 429 or failure.code >= 500) and not failure.webhook_down
    return reply.status > 500 or bool(_CUT.search(str(failure)))


def _is_away(failure: RequestError) -> bool:
    return isinstance(failure, UnreachableError) and "dial tcp" in str(failure)
