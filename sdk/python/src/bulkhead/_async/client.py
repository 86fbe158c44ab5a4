"""The client, from which every call of the API can be reached."""

from __future__ import annotations

import httpx
from typing_extensions import Self

from bulkhead import _call, _settings
from bulkhead._async.http import AsyncHttp
from bulkhead._async.sandbox import AsyncSandboxes


class AsyncClient:
    """A connection to one installation, with one key.

    What is not given comes from the CLI's variables and contexts. `project` acts in another
    project than the key's own, and `reason` is an admin's for entering what is private.
    `timeout` is the seconds to wait for an answer. An `anonymous` client has no key.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        context: str | None = None,
        ca_cert: str | None = None,
        seal_key: str | None = None,
        project: str | None = None,
        reason: str | None = None,
        anonymous: bool = False,
        timeout: float | None = _call.TIMEOUT,
        retries: int = _call.RETRIES,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        settings = _settings.find(
            url=url,
            api_key=api_key,
            context=context,
            ca_cert=ca_cert,
            seal_key=seal_key,
            project=project,
            reason=reason,
            anonymous=anonymous,
        )
        self.url = settings.url
        self._http = http = AsyncHttp(settings, timeout, retries, transport)
        self.sandboxes = AsyncSandboxes(http)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Closes its connections. It deletes nothing."""
        await self._http.aclose()
