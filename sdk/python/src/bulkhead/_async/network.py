"""What a sandbox may reach, and how its ports are reached."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpcore
import httpx
from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, errors, types
from bulkhead._async.http import AsyncPart
from bulkhead._options import Moment, Rules


def _policy(rules: Rules) -> types.Policy:
    _options.check_names(rules, Rules)
    return _options.policy(rules) or {}


class AsyncEgress(AsyncPart):
    """A sandbox's policy. Each change returns the policy that then holds."""

    async def get(self) -> types.Policy:
        return (await self._http.call(api.get_sandbox(self._id))).get("egress", {})

    async def set(self, **rules: Unpack[Rules]) -> types.Policy:
        """Replaces the policy. Without rules, nothing is allowed."""
        call = api.set_egress(self._id)
        call.body = _policy(rules)
        return await self._http.call(call)

    async def add(self, **rules: Unpack[Rules]) -> types.Policy:
        return await self._http.call(api.change_egress(self._id, add=_policy(rules)))

    async def remove(self, **rules: Unpack[Rules]) -> types.Policy:
        return await self._http.call(api.change_egress(self._id, remove=_policy(rules)))

    async def check(self, attempt: str) -> types.CheckEgressResult:
        """Explains the decision on such as "GET https://example.com/", without any traffic."""
        call = api.check_egress(attempt=attempt, sandbox=self._id)
        return await self._http.call(call, repeatable=True)

    async def suggest(self) -> list[types.SuggestEgressResultRulesItem]:
        """The narrowest rules that allow what the sandbox has tried."""
        return (await self._http.call(api.suggest_egress(self._id)))["rules"]


class AsyncTunnel:
    """A TCP connection to a port of the guest."""

    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self._stream = stream

    async def send(self, data: bytes, *, timeout: float | None = None) -> None:
        try:
            await self._stream.write(data, timeout)
        except (httpcore.NetworkError, httpcore.TimeoutException) as error:
            raise _tunnel_error(error) from error

    async def receive(self, size: int = 65536, *, timeout: float | None = None) -> bytes:
        """Up to `size` bytes, or none once the guest has closed the connection."""
        try:
            return await self._stream.read(size, timeout)
        except (httpcore.NetworkError, httpcore.TimeoutException) as error:
            raise _tunnel_error(error) from error


def _tunnel_error(error: Exception) -> errors.BulkheadError:
    if isinstance(error, httpcore.TimeoutException):
        return errors.RequestTimeout("the tunnel's timeout has passed")
    return errors.ConnectionFailed(f"the tunnel has broken: {error}")


class AsyncPorts(AsyncPart):
    """The ports of a sandbox, even those that are bound to its loopback."""

    def http(self, port: int, **options: Any) -> httpx.AsyncClient:
        """An httpx client for the guest's server, with httpx's options. Close it after use."""
        settings = self._http.settings
        ours = {name: text for name, text in settings.headers().items() if name != b"Authorization"}
        ours[b"X-API-Key"] = (settings.api_key or "").encode()
        ours[b"X-Bulkhead-Sandbox"] = self._id.encode()
        ours[b"X-Bulkhead-Port"] = str(_checked(port)).encode()
        transport = _AsyncToPort(self._http.new_transport(), httpx.URL(settings.url), ours)
        return httpx.AsyncClient(base_url=settings.url, transport=transport, **options)

    @asynccontextmanager
    async def connect(self, port: int) -> AsyncIterator[AsyncTunnel]:
        """A tunnel for any protocol, which is open for the block."""
        call = api.connect_port(self._id, _checked(port))
        call.headers.update({"Connection": "Upgrade", "Upgrade": "tcp"})
        async with self._http.open(call) as response:
            yield AsyncTunnel(response.extensions["network_stream"])

    async def token(
        self,
        *,
        expires: Moment | None = None,
        host: str | None = None,
        frame: str | None = None,
        renew: bool = False,
    ) -> str:
        """A token for this sandbox's HTTP ports and nothing else. `renew` ends the earlier ones."""
        call = api.get_port_token(
            self._id, renew=renew, expires_at=_options.timestamp(expires), host=host, frame=frame
        )
        return (await self._http.call(call, repeatable=not renew))["token"]

    async def url(
        self,
        port: int,
        *,
        domain: str | None = None,
        expires: Moment | None = None,
        host: str | None = "localhost:${PORT}",
        frame: str | None = None,
    ) -> str:
        """An address for a browser, with a token. `*.domain` must point at the API's host."""
        base = httpx.URL(self._http.settings.url)
        if not domain and re.fullmatch(r"127[\d.]+|::1", base.host):
            domain = "localhost"
        elif not domain and re.fullmatch(r"[\d.]+|.*:.*", base.host):
            raise errors.InvalidArgument(f"{base.host} is no name; give a domain that points at it")
        name = f"{_checked(port)}-{self._id}.{domain or base.host}"
        token = await self.token(expires=expires, host=host, frame=frame)
        return str(base.copy_with(host=name, path="/", params={"bulkhead_token": token}))


class _AsyncToPort(httpx.AsyncBaseTransport):
    """Adds the key, and so refuses a request that a guest's redirect has turned elsewhere."""

    def __init__(
        self, inner: httpx.AsyncBaseTransport, api: httpx.URL, headers: dict[bytes, bytes]
    ) -> None:
        self._inner, self._api, self._headers = inner, api, headers

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (request.url.scheme, request.url.netloc) != (self._api.scheme, self._api.netloc):
            raise errors.InvalidArgument(f"{request.url} is not an address of the sandbox's port")
        # A copy, since httpx shows the caller's request, and builds a redirect's from it.
        keyed = httpx.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=request.stream,
            extensions=request.extensions,
        )
        keyed.headers.update(self._headers)
        return await self._inner.handle_async_request(keyed)

    async def aclose(self) -> None:
        await self._inner.aclose()


def _checked(port: int) -> int:
    if not isinstance(port, int) or not 0 < port < 65536:
        raise errors.InvalidArgument(f"a port is a number from 1 to 65535, not {port!r}")
    return port
