# Written by `scripts/python-sdk generate` from _async/client.py. Do not edit.
"""The client, from which every call of the API can be reached."""

from __future__ import annotations

from typing import Any

import httpx
from typing_extensions import Self, Unpack

from bulkhead import _call, _options, _settings, types
from bulkhead import _operations as api
from bulkhead._options import Rules, SecretNames
from bulkhead._sync.access import Groups, Keys, Login, Projects, Users
from bulkhead._sync.http import Http
from bulkhead._sync.records import Approvals, Records
from bulkhead._sync.sandbox import Sandboxes
from bulkhead._sync.secrets import Secrets
from bulkhead._sync.sinks import Sinks
from bulkhead._sync.storage import Snapshots, Volumes
from bulkhead._sync.templates import Builds, Templates, Uploads


class Client:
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
        transport: httpx.BaseTransport | None = None,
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
        self._http = http = Http(settings, timeout, retries, transport)
        self.sandboxes = Sandboxes(http)
        self.snapshots = Snapshots(http)
        self.volumes = Volumes(http)
        self.templates = Templates(http)
        self.builds = Builds(http)
        self.uploads = Uploads(http)
        self.secrets = Secrets(http)
        self.sinks = Sinks(http)
        self.approvals = Approvals(http)
        self.records = Records(http)
        self.keys = Keys(http)
        self.users = Users(http)
        self.groups = Groups(http)
        self.projects = Projects(http)
        self.login = Login(http)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. It deletes nothing."""
        self._http.close()

    def whoami(self) -> types.GetCallerResult:
        return self._http.call(api.get_caller())

    def check_egress(
        self, attempt: str, *, secrets: SecretNames | None = None, **rules: Unpack[Rules]
    ) -> types.CheckEgressResult:
        """Explains how a policy decides such as "GET https://example.com/", without a sandbox."""
        _options.check_names(rules, Rules)
        call = api.check_egress(
            attempt=attempt,
            egress=_options.policy(rules) or {},
            secrets=_options.attachments(secrets),
        )
        return self._http.call(call, repeatable=True)

    def egress_ca(self) -> str:
        """The root certificate that sandboxes trust, in PEM."""
        return (self._http.call(api.get_egress_ca()))["certificate"]

    def issuer(self) -> types.GetIssuerResult:
        """Describes the issuer of sandboxes' identity tokens."""
        return self._http.call(api.get_issuer())

    def issuer_keys(self) -> types.GetIssuerKeysResult:
        return self._http.call(api.get_issuer_keys())

    def storage(self) -> types.Storage:
        """What uses the project's storage."""
        return self._http.call(api.get_storage())

    def pools(self) -> list[types.Pool]:
        return (self._http.call(api.list_pools()))["pools"]

    def installation(self) -> types.Installation:
        return self._http.call(api.get_installation())

    def hosts(self) -> list[types.Host]:
        """It needs a key of the organisation `default`."""
        return (self._http.call(api.list_hosts()))["hosts"]

    def summary(self) -> types.GetSummaryResult:
        """How many sandboxes are in each state."""
        return self._http.call(api.get_summary())

    def health(self) -> types.GetHealthResult:
        return self._http.call(api.get_health())

    def metrics(self) -> str:
        """The host's, in Prometheus's format."""
        return (self._http.read(api.get_metrics())).decode()

    def openapi(self) -> dict[str, Any]:
        return self._http.call(api.get_open_api())
