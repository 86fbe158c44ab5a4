"""The client, from which every call of the API can be reached."""

from __future__ import annotations

from typing import Any

import httpx
from typing_extensions import Self, Unpack

from bulkhead import _call, _options, _settings, types
from bulkhead import _operations as api
from bulkhead._async.access import AsyncGroups, AsyncKeys, AsyncLogin, AsyncProjects, AsyncUsers
from bulkhead._async.http import AsyncHttp
from bulkhead._async.records import AsyncApprovals, AsyncRecords
from bulkhead._async.sandbox import AsyncSandboxes
from bulkhead._async.secrets import AsyncSecrets
from bulkhead._async.sinks import AsyncSinks
from bulkhead._async.storage import AsyncSnapshots, AsyncVolumes
from bulkhead._async.templates import AsyncBuilds, AsyncTemplates, AsyncUploads
from bulkhead._options import Rules, SecretNames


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
        self.snapshots = AsyncSnapshots(http)
        self.volumes = AsyncVolumes(http)
        self.templates = AsyncTemplates(http)
        self.builds = AsyncBuilds(http)
        self.uploads = AsyncUploads(http)
        self.secrets = AsyncSecrets(http)
        self.sinks = AsyncSinks(http)
        self.approvals = AsyncApprovals(http)
        self.records = AsyncRecords(http)
        self.keys = AsyncKeys(http)
        self.users = AsyncUsers(http)
        self.groups = AsyncGroups(http)
        self.projects = AsyncProjects(http)
        self.login = AsyncLogin(http)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Closes its connections. It deletes nothing."""
        await self._http.aclose()

    async def whoami(self) -> types.GetCallerResult:
        return await self._http.call(api.get_caller())

    async def check_egress(
        self, attempt: str, *, secrets: SecretNames | None = None, **rules: Unpack[Rules]
    ) -> types.CheckEgressResult:
        """Explains how a policy decides such as "GET https://example.com/", without a sandbox."""
        _options.check_names(rules, Rules)
        call = api.check_egress(
            attempt=attempt,
            egress=_options.policy(rules) or {},
            secrets=_options.attachments(secrets),
        )
        return await self._http.call(call, repeatable=True)

    async def egress_ca(self) -> str:
        """The root certificate that sandboxes trust, in PEM."""
        return (await self._http.call(api.get_egress_ca()))["certificate"]

    async def issuer(self) -> types.GetIssuerResult:
        """Describes the issuer of sandboxes' identity tokens."""
        return await self._http.call(api.get_issuer())

    async def issuer_keys(self) -> types.GetIssuerKeysResult:
        return await self._http.call(api.get_issuer_keys())

    async def storage(self) -> types.Storage:
        """What uses the project's storage."""
        return await self._http.call(api.get_storage())

    async def pools(self) -> list[types.Pool]:
        return (await self._http.call(api.list_pools()))["pools"]

    async def installation(self) -> types.Installation:
        return await self._http.call(api.get_installation())

    async def hosts(self) -> list[types.Host]:
        """It needs a key of the organisation `default`."""
        return (await self._http.call(api.list_hosts()))["hosts"]

    async def summary(self) -> types.GetSummaryResult:
        """How many sandboxes are in each state."""
        return await self._http.call(api.get_summary())

    async def health(self) -> types.GetHealthResult:
        return await self._http.call(api.get_health())

    async def metrics(self) -> str:
        """The host's, in Prometheus's format."""
        return (await self._http.read(api.get_metrics())).decode()

    async def openapi(self) -> dict[str, Any]:
        return await self._http.call(api.get_open_api())
