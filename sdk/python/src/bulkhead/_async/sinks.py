"""Sinks, to which Bulkhead sends a project's records."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import cast

from bulkhead import _operations as api
from bulkhead import _options, _sealing, types
from bulkhead._async.http import AsyncResource
from bulkhead._call import present
from bulkhead._options import Moment


class AsyncSinks(AsyncResource):
    """Any key may list them. The rest needs an admin of the project."""

    async def set(
        self,
        name: str,
        type: str,
        url: str | None = None,
        *,
        token: str | None = None,
        header: str | None = None,
        format: str | None = None,
        kinds: Sequence[str] | None = None,
        since: Moment | None = None,
    ) -> types.Sink:
        """Adds a "webhook", "otlp", "syslog" or "chat", or replaces its whole definition.

        `token` is a webhook's signing key, a collector's token, a client certificate for syslog,
        or a chat's URL, and is sealed here. `format` is "json" or "ocsf". A sink keeps its place
        among the records, unless `since` gives it another.
        """
        definition = present(
            type=type,
            url=url,
            token=token and _sealing.trimmed(token),
            header=header,
            format=format,
            kinds=_options.texts(kinds),
            since=_options.timestamp(since),
        )
        if token:
            owner = await self._http.call(api.get_project())
            place = f"{owner['organisation']}/{owner['project']}/+sinks/{name}"
            definition = {"sealed": _sealing.seal(definition, self._http.settings.seal_key, place)}
        return await self._http.call(api.set_sink(name, body=cast("types.NewSink", definition)))

    async def list(self) -> builtins.list[types.Sink]:
        """One that is failing has "failure"."""
        return (await self._http.call(api.list_sinks()))["sinks"]

    async def test(self, name: str) -> None:
        """Sends it a test record. A failure raises SinkFailed."""
        await self._http.call(api.test_sink(name))

    async def delete(self, name: str) -> None:
        await self._http.call(api.delete_sink(name))
