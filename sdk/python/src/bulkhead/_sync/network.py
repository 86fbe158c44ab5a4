# Written by `scripts/python-sdk generate` from _async/network.py. Do not edit.
"""What a sandbox may reach, and how its ports are reached."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpcore
import httpx
from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, errors, types
from bulkhead._options import Moment, Rules
from bulkhead._sync.http import Part


def _policy(rules: Rules) -> types.Policy:
    _options.check_names(rules, Rules)
    return _options.policy(rules) or {}


class Egress(Part):
    """A sandbox's policy. Each change returns the policy that then holds."""

    def get(self) -> types.Policy:
        return (self._http.call(api.get_sandbox(self._id))).get("egress", {})

    def set(self, **rules: Unpack[Rules]) -> types.Policy:
        """Replaces the policy. Without rules, nothing is allowed."""
        call = api.set_egress(self._id)
        call.body = _policy(rules)
        return self._http.call(call)

    def add(self, **rules: Unpack[Rules]) -> types.Policy:
        return self._http.call(api.change_egress(self._id, add=_policy(rules)))

    def remove(self, **rules: Unpack[Rules]) -> types.Policy:
        return self._http.call(api.change_egress(self._id, remove=_policy(rules)))

    def check(self, attempt: str) -> types.CheckEgressResult:
        """Explains the decision on such as "GET https://example.com/", without any traffic."""
        call = api.check_egress(attempt=attempt, sandbox=self._id)
        return self._http.call(call, repeatable=True)

    def suggest(self) -> list[types.SuggestEgressResultRulesItem]:
        """The narrowest rules that allow what the sandbox has tried."""
        return (self._http.call(api.suggest_egress(self._id)))["rules"]


class Tunnel:
    """A TCP connection to a port of the guest."""

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def send(self, data: bytes, *, timeout: float | None = None) -> None:
        try:
            self._stream.write(data, timeout)
        except (httpcore.NetworkError, httpcore.TimeoutException) as error:
            raise _tunnel_error(error) from error

    def receive(self, size: int = 65536, *, timeout: float | None = None) -> bytes:
        """Up to `size` bytes, or none once the guest has closed the connection."""
        try:
            return self._stream.read(size, timeout)
        except (httpcore.NetworkError, httpcore.TimeoutException) as error:
            raise _tunnel_error(error) from error


def _tunnel_error(error: Exception) -> errors.BulkheadError:
    if isinstance(error, httpcore.TimeoutException):
        return errors.RequestTimeout("the tunnel's timeout has passed")
    return errors.ConnectionFailed(f"the tunnel has broken: {error}")


class Ports(Part):
    """The ports of a sandbox, even those that are bound to its loopback."""

    def http(self, port: int, **options: Any) -> httpx.Client:
        """An httpx client for the guest's server, with httpx's options. Close it after use."""
        settings = self._http.settings
        ours = {name: text for name, text in settings.headers().items() if name != b"Authorization"}
        ours[b"X-API-Key"] = (settings.api_key or "").encode()
        ours[b"X-Bulkhead-Sandbox"] = self._id.encode()
        ours[b"X-Bulkhead-Port"] = str(_checked(port)).encode()
        transport = _AsyncToPort(self._http.new_transport(), httpx.URL(settings.url), ours)
        return httpx.Client(base_url=settings.url, transport=transport, **options)

    @contextmanager
    def connect(self, port: int) -> Iterator[Tunnel]:
        """A tunnel for any protocol, which is open for the block."""
        call = api.connect_port(self._id, _checked(port))
        call.headers.update({"Connection": "Upgrade", "Upgrade": "tcp"})
        with self._http.open(call) as response:
            yield Tunnel(response.extensions["network_stream"])

    def token(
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
        return (self._http.call(call, repeatable=not renew))["token"]

    def url(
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
        token = self.token(expires=expires, host=host, frame=frame)
        return str(base.copy_with(host=name, path="/", params={"bulkhead_token": token}))


class _AsyncToPort(httpx.BaseTransport):
    """Adds the key, and so refuses a request that a guest's redirect has turned elsewhere."""

    def __init__(
        self, inner: httpx.BaseTransport, api: httpx.URL, headers: dict[bytes, bytes]
    ) -> None:
        self._inner, self._api, self._headers = inner, api, headers

    def handle_request(self, request: httpx.Request) -> httpx.Response:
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
        return self._inner.handle_request(keyed)

    def close(self) -> None:
        self._inner.close()


def _checked(port: int) -> int:
    if not isinstance(port, int) or not 0 < port < 65536:
        raise errors.InvalidArgument(f"a port is a number from 1 to 65535, not {port!r}")
    return port
