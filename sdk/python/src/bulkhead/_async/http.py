"""Sends requests: with retries, as pages, and as streams of events that resume."""

from __future__ import annotations

import itertools
import json
import socket
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any, TypeVar

import httpx

from bulkhead import _call, _sse, _tasks, errors
from bulkhead._call import Call
from bulkhead._settings import Settings

T = TypeVar("T")
Page = TypeVar("Page", bound=Mapping[str, object])

CONNECT_TIMEOUT = 30
#: The server sends a comment after each 15 s of silence.
SILENCE_TIMEOUT = 60
#: How long a stream tries to get its connection back.
RECONNECT_TIMEOUT = 30
#: A connection that has lasted this long was a success, even if no event came.
STABLE_TIME = 5


class AsyncHttp:
    """It uses httpx's transport without its client, so it follows no redirect with the key."""

    def __init__(
        self,
        settings: Settings,
        timeout: float | None,
        retries: int,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        self.settings = settings
        self.timeout = timeout
        self.retries = retries
        self._given = transport
        self._transport = transport or self.new_transport()
        self._headers = {b"User-Agent": b"bulkhead-python", **settings.headers()}

    def new_transport(self) -> httpx.AsyncBaseTransport:
        # A bound on connections would let open streams block the requests that end them.
        return httpx.AsyncHTTPTransport(
            verify=self.settings.tls(),
            proxy=self.settings.proxy(),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            socket_options=[(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)],
        )

    def copy(self, settings: Settings | None = None) -> AsyncHttp:
        """One with connections of its own."""
        return AsyncHttp(settings or self.settings, self.timeout, self.retries, self._given)

    async def aclose(self) -> None:
        """A later request opens a new connection. A transport that was given stays open."""
        if not self._given:
            await self._transport.aclose()

    async def _attempt(
        self, call: Call[object], body: _tasks.Body | None, patient: bool
    ) -> httpx.Response:
        headers = self._headers | {k.encode(): v.encode() for k, v in call.headers.items()}
        if body is not None or call.body is not None:
            kind = b"application/json" if body is None else b"application/octet-stream"
            headers[b"Content-Type"] = kind
        wait = None if patient else self.timeout
        try:
            request = httpx.Request(
                call.method,
                self.settings.url + call.target(),
                headers=headers,
                content=call.payload() if body is None else body,
                extensions={"timeout": {"connect": CONNECT_TIMEOUT, "read": wait, "write": wait}},
            )
            response = await self._transport.handle_async_request(request)
            response.request = request
            if response.is_success or response.status_code == 101:
                return response
            async with aclosing(response):
                await response.aread()
        except httpx.InvalidURL as error:
            raise errors.InvalidArgument(f"the request cannot be sent: {error}") from None
        except httpx.RequestError as error:
            raise _call.broken(error, self.settings.url) from error
        raise _call.refusal(response, self.settings.url)

    async def _send(
        self,
        call: Call[object],
        body: _tasks.Body | None = None,
        *,
        whole: bool,
        repeatable: bool = False,
        patient: bool = False,
    ) -> httpx.Response:
        # What an iterator has yielded is gone, so its request is sent only once.
        retries = self.retries if body is None or isinstance(body, bytes) else 0
        for attempt in itertools.count():
            try:
                response = await self._attempt(call, body, patient)
                if whole:
                    async with self._reading(response):
                        await response.aread()
                break
            except errors.BulkheadError as error:
                delay = _call.retry_delay(error, attempt, repeatable or call.repeatable)
                if delay is None or attempt >= retries:
                    raise
            await _tasks.sleep(delay)
        return response

    @asynccontextmanager
    async def _reading(self, response: httpx.Response) -> AsyncIterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            raise _call.broken(error, self.settings.url) from error
        finally:
            await response.aclose()

    async def call(
        self,
        call: Call[T],
        body: _tasks.Body | None = None,
        *,
        repeatable: bool = False,
        patient: bool = False,
    ) -> T:
        """`repeatable` says so of a request whose method does not. `patient` lifts the timeout."""
        response = await self._send(call, body, whole=True, repeatable=repeatable, patient=patient)
        try:
            answer: T = json.loads(b"null" if response.status_code == 204 else response.content)
        except ValueError:
            raise _call.not_bulkhead(response, self.settings.url) from None
        return answer

    async def read(self, call: Call[None]) -> bytes:
        return (await self._send(call, whole=True)).content

    @asynccontextmanager
    async def open(self, call: Call[object]) -> AsyncIterator[httpx.Response]:
        response = await self._send(call, whole=False)
        async with self._reading(response):
            yield response

    async def chunks(self, call: Call[None]) -> AsyncGenerator[bytes, None]:
        async with self.open(call) as response:
            async for chunk in response.aiter_bytes():
                yield chunk

    async def pages(self, call: Call[Page]) -> AsyncIterator[Page]:
        while True:
            page = await self.call(call)
            yield page
            cursor = page.get("cursor") if page.get("more") else page.get("next_cursor")
            if not cursor:
                return
            call.query["cursor"] = cursor

    async def _events(self, response: httpx.Response) -> AsyncGenerator[_sse.Event, None]:
        """The events of one connection. An error event is raised."""
        try:
            if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                raise _call.not_bulkhead(response, self.settings.url)
            response.request.extensions["timeout"]["read"] = SILENCE_TIMEOUT
            parser = _sse.Parser()
            async for chunk in response.aiter_bytes():
                for event in parser.feed(chunk):
                    if event.name == "error":
                        raise _call.error_from(event.data)
                    yield event
        except httpx.RequestError as error:
            raise _call.broken(error, self.settings.url) from error
        finally:
            await response.aclose()

    async def follow(
        self,
        request: Callable[[], Call[Any]],
        *,
        after: str | None = None,
        last: str | None = None,
        finite: bool = False,
    ) -> AsyncGenerator[_sse.Event, None]:
        """Events across connections, up to the one named `last`, or if `finite` to a clean end."""
        deadline = None
        while True:
            call, position, connected, done = request(), after, None, False
            if after is not None:
                call.headers["Last-Event-ID"] = after
            try:
                response = await self._send(call, whole=False)
                connected = time.monotonic()
                # Reading on after the last event keeps the connection for the next request.
                async with aclosing(self._events(response)) as events:
                    async for event in events:
                        after = event.id or after
                        done = done or event.name == last
                        yield event
                if done or finite:
                    return
                raise errors.ConnectionFailed(f"the stream from {self.settings.url} ended early")
            except (*_call.OUTAGES, *_call.REFUSALS) as error:
                now = time.monotonic()
                if done:
                    return
                if connected and (
                    not deadline or after != position or now > connected + STABLE_TIME
                ):
                    deadline = now + RECONNECT_TIMEOUT
                    delay = error.retry_after or 0.05
                elif deadline and now < deadline:
                    delay = error.retry_after or 0.5
                else:
                    raise
            await _tasks.sleep(delay)


class AsyncResource:
    """A group of calls."""

    def __init__(self, http: AsyncHttp) -> None:
        self._http = http


class AsyncPart(AsyncResource):
    """A group of calls on one sandbox."""

    def __init__(self, http: AsyncHttp, sandbox: str) -> None:
        super().__init__(http)
        self._id = sandbox
