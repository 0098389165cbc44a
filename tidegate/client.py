"""A client of the HTTP API. Every failure is an `ApiError` of one line.

Answers are plain JSON. Each feature's `models` gives them types.
"""

import json
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import httpx

from tidegate import __version__
from tidegate.answers import WARNING_HEADER, ApiError, Json
from tidegate.wire.hosts import is_loopback

__all__ = ["TOKEN_VARIABLE", "URL_VARIABLE", "ApiError", "Client", "EventStream", "Json"]

URL_VARIABLE = "TIDEGATE_API_URL"
TOKEN_VARIABLE = "TIDEGATE_API_TOKEN"

_PAGE = 1000
_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 60
_SILENT_STREAM_SECONDS = 35  # The API sends a keepalive every ten seconds.
_LONGEST_RETRY_SECONDS = 5


class Client:
    """Sends requests to one API with one token. Threads may share a client.

    Paths are those under `/api/v1`, and parameters that are None are left out.
    """

    def __init__(self, url: str, token: str) -> None:
        address = _address(url)
        if not (token.isascii() and token.isprintable() and token):
            raise ApiError(f"{TOKEN_VARIABLE} does not hold a token", 401)
        self.url = str(address).rstrip("/").removesuffix("/api/v1")
        self.warning: str | None = None
        """What the API warned of in its answer to the last change, if anything."""
        local = is_loopback(address.host)
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}", "User-Agent": f"tidegate/{__version__}"},
            trust_env=not local,
            # Loading the system's certificates takes longer than most commands do.
            verify=not (local and address.scheme == "http"),
        )

    @classmethod
    def find(cls) -> Self:
        """Make a client of the API that the environment names, or else that of `tidegate up`.

        No command takes a token as an option, because `ps` would show it.
        """
        url, token = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, TOKEN_VARIABLE))
        if url:
            if not token:  # The local stack's token must not go to another server.
                raise ApiError(f"{URL_VARIABLE} is set, so set {TOKEN_VARIABLE} too", 401)
            return cls(url, token)

        from tidegate.local import StackError, read_endpoints

        try:
            endpoints = read_endpoints()
        except StackError as error:
            raise ApiError(f"{error}, and {URL_VARIABLE} is not set") from None
        if not endpoints.api_url:
            raise ApiError(f"`tidegate up` runs with --servers-only, and {URL_VARIABLE} is not set")
        return cls(endpoints.api_url, token or endpoints.api_token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, /, **query: Any) -> Any:
        return self.request("GET", path, query=query)

    def post(self, path: str, body: Json | None = None, /, *, patient: bool = False) -> Any:
        return self.request("POST", path, body=body, patient=patient)

    def patch(self, path: str, body: Json, /) -> Any:
        return self.request("PATCH", path, body=body)

    def delete(self, path: str, /, **query: Any) -> None:
        self.request("DELETE", path, query=query, patient=True)

    def items(self, path: str, /, *, limit: int | None = None, **query: Any) -> Iterator[Json]:
        """Yield a list's items, or the first `limit`. Each page is fetched when it is needed."""
        while limit is None or limit > 0:
            page = self.get(path, limit=min(limit or _PAGE, _PAGE), **query)
            yield from page["items"]
            if page["next"] is None:
                return
            query["cursor"] = page["next"]
            limit = limit and limit - len(page["items"])

    def events(
        self,
        *,
        after: int | None = None,
        on_connection: Callable[[ApiError | None], None] = lambda _: None,
        **filters: Any,
    ) -> "EventStream":
        """Follow events from now on, or after a position. Filters are those of `GET /events`."""
        return EventStream(self, filters, after, on_connection)

    def lines(self, path: str, body: Json, /) -> Iterator[bytes]:
        """Post a body, and yield the answer's whole lines as they come."""
        response = self._send("POST", path, None, body, _ANSWER_SECONDS, stream=True)
        pieces: list[bytes] = []
        try:
            for chunk in response.iter_bytes():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield b"".join([*pieces, end])
                    pieces.clear()
                pieces.append(rest)
        except httpx.RequestError as error:
            raise ApiError(f"the answer from {self.url} broke off: {error}") from None
        finally:
            response.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Json | None = None,
        patient: bool = False,
    ) -> Any:
        """Send a request and return the answer's JSON. A `patient` request has no timeout."""
        response = self._send(method, path, query, body, None if patient else _ANSWER_SECONDS)
        if method != "GET":
            self.warning = response.headers.get(WARNING_HEADER)
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise ApiError(f"{self.url} does not answer as Tidegate's API does") from None

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None,
        body: Json | None,
        seconds: float | None,
        *,
        stream: bool = False,
    ) -> httpx.Response:
        try:
            request = self._http.build_request(
                method,
                path,
                params={name: value for name, value in (query or {}).items() if value is not None},
                json=body,
                timeout=httpx.Timeout(seconds, connect=_CONNECT_SECONDS),
            )
        except (ValueError, httpx.InvalidURL) as error:
            raise ApiError(f"that cannot be sent: {error}", 422) from None
        try:
            response = self._http.send(request, stream=stream)
            if response.is_success:
                return response
            response.read()
        except httpx.ReadTimeout:
            raise ApiError(f"the API at {self.url} gave no answer in {seconds} s") from None
        except httpx.RequestError as error:
            raise ApiError(f"cannot reach the API at {self.url}: {error}") from None
        raise self._error_from(response)

    def _error_from(self, response: httpx.Response) -> ApiError:
        status = response.status_code
        try:
            detail = str(response.json()["detail"])
        except (ValueError, LookupError, TypeError):
            message = f"{self.url} answered {status} {response.reason_phrase}"
            if status in (401, 403) or status >= 500:
                return ApiError(message, status)
            return ApiError(f"{message}, which Tidegate's API would not: check {URL_VARIABLE}")
        if status == 422:  # Where in a request a field goes is nothing to a person who typed it.
            detail = re.sub(r"(^|; )(?:body|query|path)\.", r"\1", detail)
            detail = detail.replace("Extra inputs are not permitted", "there is no such field")
        return ApiError(f"{detail}: check {TOKEN_VARIABLE}" if status == 401 else detail, status)


class EventStream:
    """Yields each event once, in order, however often the connection breaks.

    `on_connection` gets None on each connection, and the error on each loss. Only a first
    connection that fails, or a refusal, raises `ApiError`. Any thread may `close` it.
    """

    def __init__(
        self,
        client: Client,
        filters: Json,
        position: int | None,
        on_connection: Callable[[ApiError | None], None],
    ) -> None:
        self.position = position
        self._client, self._filters, self._on_connection = client, filters, on_connection
        self._closed = threading.Event()
        self._socket: socket.socket | None = None
        self._connections = 0

    def __iter__(self) -> Iterator[Json]:
        wait = 0.0
        while not self._closed.wait(wait):
            before = self._connections
            try:
                yield from self._follow()
            except ApiError as error:
                if self._closed.is_set():
                    return
                if not (error.transient and self._connections):
                    raise
                if self._connections > before:
                    self._on_connection(error)
                    wait = 0
                wait = min(wait * 2 or 0.1, _LONGEST_RETRY_SECONDS)

    def close(self) -> None:
        self._closed.set()
        if connection := self._socket:
            with suppress(OSError):  # Closing alone would not wake the thread that reads.
                connection.shutdown(socket.SHUT_RDWR)

    def _follow(self) -> Iterator[Json]:
        query = self._filters | {"cursor": self.position}
        response = self._client._send(
            "GET", "/events/stream", query, None, _SILENT_STREAM_SECONDS, stream=True
        )
        try:
            if network := response.extensions.get("network_stream"):
                self._socket = network.get_extra_info("socket")
            if self._closed.is_set():
                return
            with suppress(httpx.RequestError):
                for count, fields in enumerate(_messages(response.iter_bytes())):
                    self.position = int(fields[b"id"])
                    if count == 0:
                        self._connections += 1
                        self._on_connection(None)
                    if b"data" in fields:
                        yield json.loads(fields[b"data"])
            raise ApiError(f"the event stream from {self._client.url} broke off")
        finally:
            self._socket = None
            response.close()


def _messages(chunks: Iterator[bytes]) -> Iterator[dict[bytes, bytes]]:
    # By bytes, since text would also be split at a U+2028 in a table's name.
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n\n")
        for message in whole:
            fields = dict(line.partition(b": ")[::2] for line in message.split(b"\n"))
            if b"id" in fields:
                yield fields


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host and not address.userinfo:
            return address
    raise ApiError(f"{URL_VARIABLE} must look like https://host:port, with no login in it")
