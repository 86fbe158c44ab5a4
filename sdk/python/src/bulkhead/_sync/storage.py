# Written by `scripts/python-sdk generate` from _async/storage.py. Do not edit.
"""Snapshots and volumes. Each is given by its name or its id."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bulkhead import _operations as api
from bulkhead import _options, _threads, _unpacking, types
from bulkhead._options import AnyPath, Moment
from bulkhead._sync.http import Resource


class Snapshots(Resource):
    """A sandbox's snapshot() takes one, and create(snapshot=...) starts from one."""

    def list(self, *, sandbox: str | None = None) -> Iterator[types.Snapshot]:
        for page in self._http.pages(api.list_snapshots(sandbox=sandbox)):
            yield from page["snapshots"]

    def get(self, snapshot: str) -> types.Snapshot:
        return self._http.call(api.get_snapshot(snapshot))

    def delete(self, snapshot: str) -> None:
        self._http.call(api.delete_snapshot(snapshot))

    def download(self, snapshot: str, destination: AnyPath) -> None:
        """Exports it as one file. That has the sandbox's memory, so only its owner may read it."""
        path = Path(destination)
        with closing(self._http.chunks(api.export_snapshot(snapshot))) as chunks:
            _threads.consume(chunks, lambda data: _unpacking.save(data, path, 0o600, None))

    def upload(
        self, source: AnyPath, name: str | None = None, *, expires: Moment | None = None
    ) -> types.Snapshot:
        """Imports a file that was exported."""
        call = api.import_snapshot(name=name, expires_at=_options.timestamp(expires))
        with open(source, "rb") as file:
            return self._http.call(call, _threads.body(file))

    def share(
        self, snapshot: str, user: str | None = None, *, project: bool = False
    ) -> types.Snapshot:
        """Opens a user's snapshot to another user, or to the whole project."""
        call = api.share_snapshot(snapshot, user=user, project=project or None)
        return self._http.call(call)

    def unshare(
        self, snapshot: str, user: str | None = None, *, project: bool = False
    ) -> types.Snapshot:
        call = api.share_snapshot(snapshot, user=user, project=project or None, shared=False)
        return self._http.call(call)

    def hand_over(self, snapshot: str, owner: str) -> types.Snapshot:
        return self._http.call(api.hand_over_snapshot(snapshot, owner=owner))


class Volumes(Resource):
    """create(volumes={"/data": NAME}) mounts one in a sandbox."""

    def create(self, name: str, *, size_mib: int | None = None) -> types.Volume:
        return self._http.call(api.create_volume(name=name, size_mib=size_mib))

    def list(self) -> builtins.list[types.Volume]:
        return (self._http.call(api.list_volumes()))["volumes"]

    def get(self, volume: str) -> types.Volume:
        return self._http.call(api.get_volume(volume))

    def narrow(self, volume: str, profile: str) -> types.Volume:
        """Each sandbox that mounts it from now on is narrowed to the profile."""
        return self._http.call(api.narrow_volume(volume, profile=profile))

    def widen(self, volume: str) -> types.Volume:
        """For admins: lifts its marks."""
        return self._http.call(api.widen_volume(volume))

    def delete(self, volume: str) -> None:
        self._http.call(api.delete_volume(volume))
