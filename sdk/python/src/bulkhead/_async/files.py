"""The files of a sandbox."""

from __future__ import annotations

import builtins
import os
import posixpath
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from bulkhead import _operations as api
from bulkhead import _options, _packing, _tasks, _unpacking, errors, types
from bulkhead._async.http import AsyncPart
from bulkhead._call import Call
from bulkhead._options import AnyPath


class AsyncFiles(AsyncPart):
    """A relative path starts at the user's home. The user is by default root."""

    async def write(
        self,
        path: AnyPath,
        data: _tasks.Data,
        *,
        mode: int | None = None,
        append: bool = False,
        offset: int | None = None,
        user: str | None = None,
    ) -> types.Entry:
        """Makes its parents. Without `append` or `offset`, replaces the file in one step."""
        call = api.write_file(
            self._id,
            path=os.fspath(path),
            user=user,
            mode=_options.octal(mode),
            offset=offset,
            append=append or None,
        )
        return await self._http.call(call, _tasks.body(data))

    def _read(self, path: AnyPath, offset: int, size: int | None, user: str | None) -> Call[None]:
        call = api.read_file(self._id, path=os.fspath(path), user=user)
        if offset < 0 or (size is not None and size < 1):
            raise errors.InvalidArgument("offset must be at least 0, and size at least 1")
        if offset or size:
            call.headers["Range"] = f"bytes={offset:d}-{offset + size - 1 if size else ''}"
        return call

    async def read_bytes(
        self, path: AnyPath, *, offset: int = 0, size: int | None = None, user: str | None = None
    ) -> bytes:
        return await self._http.read(self._read(path, offset, size, user))

    async def read_text(
        self,
        path: AnyPath,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        user: str | None = None,
    ) -> str:
        return (await self.read_bytes(path, user=user)).decode(encoding, errors)

    def stream(
        self, path: AnyPath, *, offset: int = 0, size: int | None = None, user: str | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a file of any size in pieces."""
        return self._http.chunks(self._read(path, offset, size, user))

    async def upload(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        exclude: Sequence[str] = (),
        user: str | None = None,
    ) -> None:
        """Copies a local file or tree to `destination`, which is the copy's own path.

        Modes are kept, and links within a tree stay links. `exclude` is as for `bulkhead cp`.
        """
        local = Path(source)
        if local.is_dir():
            archive = _packing.pack(local, _packing.Exclusions(_options.texts(exclude) or []))
            await self.write_archive(destination, archive, user=user)
        else:
            with local.open("rb") as file:
                mode = os.fstat(file.fileno()).st_mode & 0o777
                await self.write(destination, file, mode=mode, user=user)

    async def download(
        self,
        source: AnyPath,
        destination: AnyPath,
        *,
        exclude: Sequence[str] = (),
        user: str | None = None,
    ) -> None:
        """Copies a file or tree to the local `destination`, which is the copy's own path.

        It trusts nothing from the guest, and raises IncompleteCopy if it has left something out.
        """
        path, local = os.fspath(source), Path(destination)
        entry = await self.stat(path, user=user)
        if entry.get("target_type", entry["type"]) != "directory":
            mode, size = await self._mode_and_size(entry, user)
            async with aclosing(self.stream(path, user=user)) as chunks:
                await _tasks.consume(chunks, lambda data: _unpacking.save(data, local, mode, size))
            return
        patterns = "\n".join(_options.texts(exclude) or []) or None
        call = api.read_archive(
            self._id, path=f"{path}/.", user=user, exclude=patterns, report=True
        )
        async with aclosing(self._http.chunks(call)) as chunks:
            await _tasks.consume(chunks, lambda data: _unpacking.unpack(data, local))

    async def _mode_and_size(self, entry: types.Entry, user: str | None) -> tuple[int, int]:
        """Those of the file that the entry is or leads to. Anything else is private and unsized."""
        with suppress(errors.FileNotFound):
            for _ in range(_unpacking.LINK_STEPS_MAX):
                if entry["type"] != "symlink":
                    break
                target = posixpath.join(posixpath.dirname(entry["path"]), entry["target"])
                entry = await self.stat(target, user=user)
        return (int(entry["mode"], 8), entry["size"]) if entry["type"] == "file" else (0o600, 0)

    def read_archive(
        self, path: AnyPath, *, exclude: Sequence[str] = (), user: str | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a tree as tar. The guest has written it, so unpack it with care."""
        patterns = "\n".join(_options.texts(exclude) or []) or None
        call = api.read_archive(self._id, path=os.fspath(path), user=user, exclude=patterns)
        return self._http.chunks(call)

    async def write_archive(
        self, path: AnyPath, tar: _tasks.Data, *, user: str | None = None
    ) -> None:
        """Unpacks uncompressed tar below the path."""
        call = api.write_archive(self._id, path=os.fspath(path), user=user)
        await self._http.call(call, _tasks.body(tar))

    async def stat(self, path: AnyPath, *, user: str | None = None) -> types.Entry:
        """Does not follow a link."""
        return await self._http.call(api.stat_file(self._id, path=os.fspath(path), user=user))

    async def exists(self, path: AnyPath, *, user: str | None = None) -> bool:
        try:
            await self.stat(path, user=user)
        except errors.FileNotFound:
            return False
        return True

    async def list(
        self, path: AnyPath = ".", *, depth: int = 1, user: str | None = None
    ) -> builtins.list[types.Entry]:
        """A depth of 0 is the whole tree."""
        call = api.list_directory(self._id, path=os.fspath(path), user=user, depth=depth)
        return (await self._http.call(call))["entries"]

    async def mkdir(
        self, path: AnyPath, *, mode: int | None = None, user: str | None = None
    ) -> types.Entry:
        """Makes its parents too."""
        return await self._http.call(
            api.make_directory(self._id, path=os.fspath(path), user=user, mode=_options.octal(mode))
        )

    async def move(self, path: AnyPath, to: AnyPath, *, user: str | None = None) -> types.Entry:
        call = api.move_file(self._id, path=os.fspath(path), to=os.fspath(to), user=user)
        return await self._http.call(call)

    async def symlink(
        self, path: AnyPath, target: AnyPath, *, user: str | None = None
    ) -> types.Entry:
        call = api.make_symlink(self._id, path=os.fspath(path), target=os.fspath(target), user=user)
        return await self._http.call(call)

    async def chmod(self, path: AnyPath, mode: int, *, user: str | None = None) -> types.Entry:
        digits = _options.octal(mode) or ""
        call = api.change_mode(self._id, path=os.fspath(path), mode=digits, user=user)
        return await self._http.call(call, repeatable=True)

    async def remove(
        self, path: AnyPath, *, recursive: bool = False, user: str | None = None
    ) -> None:
        call = api.remove_file(self._id, path=os.fspath(path), user=user, recursive=recursive)
        await self._http.call(call)

    @asynccontextmanager
    async def watch(
        self, path: AnyPath, *, recursive: bool = False, user: str | None = None
    ) -> AsyncIterator[AsyncIterator[types.Change]]:
        """Gives the changes from the start of the block on. A reconnection shows as "overflow"."""
        directory = os.fspath(path)
        events = self._http.follow(
            lambda: api.watch_directory(self._id, path=directory, user=user, recursive=recursive)
        )

        async def changes() -> AsyncIterator[types.Change]:
            async for event in events:
                if event.name == "change":
                    yield event.data
                elif event.name == "ready":
                    yield {"kind": "overflow", "path": directory}

        async with aclosing(events):
            await anext(events)
            yield changes()
