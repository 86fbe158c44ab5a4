"""Snapshots and volumes. Each is given by its name or its id."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

from bulkhead import _operations as api
from bulkhead import _options, _tasks, _unpacking, types
from bulkhead._async.http import AsyncResource
from bulkhead._options import AnyPath, Moment


class AsyncSnapshots(AsyncResource):
    """A sandbox's snapshot() takes one, and create(snapshot=...) starts from one."""

    async def list(self, *, sandbox: str | None = None) -> AsyncIterator[types.Snapshot]:
        async for page in self._http.pages(api.list_snapshots(sandbox=sandbox)):
            for snapshot in page["snapshots"]:
                yield snapshot

    async def get(self, snapshot: str) -> types.Snapshot:
        return await self._http.call(api.get_snapshot(snapshot))

    async def delete(self, snapshot: str) -> None:
        await self._http.call(api.delete_snapshot(snapshot))

    async def download(self, snapshot: str, destination: AnyPath) -> None:
        """Exports it as one file. That has the sandbox's memory, so only its owner may read it."""
        path = Path(destination)
        async with aclosing(self._http.chunks(api.export_snapshot(snapshot))) as chunks:
            await _tasks.consume(chunks, lambda data: _unpacking.save(data, path, 0o600, None))

    async def upload(
        self, source: AnyPath, name: str | None = None, *, expires: Moment | None = None
    ) -> types.Snapshot:
        """Imports a file that was exported."""
        call = api.import_snapshot(name=name, expires_at=_options.timestamp(expires))
        with open(source, "rb") as file:
            return await self._http.call(call, _tasks.body(file))

    async def share(
        self, snapshot: str, user: str | None = None, *, project: bool = False
    ) -> types.Snapshot:
        """Opens a user's snapshot to another user, or to the whole project."""
        call = api.share_snapshot(snapshot, user=user, project=project or None)
        return await self._http.call(call)

    async def unshare(
        self, snapshot: str, user: str | None = None, *, project: bool = False
    ) -> types.Snapshot:
        call = api.share_snapshot(snapshot, user=user, project=project or None, shared=False)
        return await self._http.call(call)

    async def hand_over(self, snapshot: str, owner: str) -> types.Snapshot:
        return await self._http.call(api.hand_over_snapshot(snapshot, owner=owner))


class AsyncVolumes(AsyncResource):
    """create(volumes={"/data": NAME}) mounts one in a sandbox."""

    async def create(self, name: str, *, size_mib: int | None = None) -> types.Volume:
        return await self._http.call(api.create_volume(name=name, size_mib=size_mib))

    async def list(self) -> builtins.list[types.Volume]:
        return (await self._http.call(api.list_volumes()))["volumes"]

    async def get(self, volume: str) -> types.Volume:
        return await self._http.call(api.get_volume(volume))

    async def narrow(self, volume: str, profile: str) -> types.Volume:
        """Each sandbox that mounts it from now on is narrowed to the profile."""
        return await self._http.call(api.narrow_volume(volume, profile=profile))

    async def widen(self, volume: str) -> types.Volume:
        """For admins: lifts its marks."""
        return await self._http.call(api.widen_volume(volume))

    async def delete(self, volume: str) -> None:
        await self._http.call(api.delete_volume(volume))
