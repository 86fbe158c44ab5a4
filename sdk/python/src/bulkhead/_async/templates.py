"""Templates, their builds, and the uploads that those are built from."""

from __future__ import annotations

import builtins
import hashlib
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Container
from contextlib import aclosing, suppress
from pathlib import Path
from typing import IO

from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, _packing, _tasks, errors, types
from bulkhead._async.http import AsyncResource
from bulkhead._content import CHUNK
from bulkhead._options import AnyPath, BuildOptions, Listener


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise errors.InvalidArgument(f"{path} is not UTF-8; save it as that") from None


def _digest(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while piece := file.read(CHUNK):
        digest.update(piece)
    file.seek(0)
    return digest.hexdigest()


class AsyncUploads(AsyncResource):
    """Each is named by its SHA-256."""

    async def put(self, source: AnyPath) -> str:
        """Uploads a file unless the project has it, and returns its digest."""
        with open(source, "rb") as file:
            return await self._put(file)

    async def _put(self, file: IO[bytes]) -> str:
        digest = await _tasks.offload(lambda: _digest(file))
        if not await self.exists(digest):
            await self._http.call(api.put_upload(digest), _tasks.body(file))
        return digest

    async def _put_context(self, top: Path, dockerfile: Path, only: Container[str] | None) -> str:
        ignores = (Path(f"{dockerfile}.dockerignore"), top / ".dockerignore")
        lines = next((_text(path).splitlines() for path in ignores if path.exists()), [])
        # It is read twice, and may be larger than memory.
        with tempfile.TemporaryFile() as file:
            tar = _packing.pack(top, _packing.Context(lines, only))
            await _tasks.offload(lambda: file.writelines(tar))
            return await self._put(file)

    async def exists(self, digest: str) -> bool:
        try:
            await self._http.call(api.get_upload(digest))
        except errors.NotFound:
            return False
        return True

    async def list(self) -> AsyncIterator[types.ListUploadsResultUploadsItem]:
        async for page in self._http.pages(api.list_uploads()):
            for upload in page["uploads"]:
                yield upload

    async def delete(self, digest: str) -> None:
        await self._http.call(api.delete_upload(digest))


class AsyncBuilds(AsyncResource):
    """Builds that go on by themselves. templates.build() starts one and waits for it."""

    async def start(self, template: str, **options: Unpack[BuildOptions]) -> types.Build:
        """`template` is NAME or NAME:TAG."""
        return await self._start(template, options, None)

    async def _start(
        self, template: str, options: BuildOptions, only: Container[str] | None
    ) -> types.Build:
        _options.check_names(options, BuildOptions)
        uploads = AsyncUploads(self._http)
        directory, archive = options.get("directory"), options.get("archive")
        dockerfile = options.get("dockerfile") or (directory and Path(directory, "Dockerfile"))
        sources = (dockerfile, archive, options.get("image"), options.get("sandbox"))
        if sum(map(bool, sources)) > 1:
            raise errors.InvalidArgument("give just one of directory, image, archive and sandbox")
        text = _text(Path(dockerfile)) if dockerfile else None
        context = None
        if directory and dockerfile:
            context = await uploads._put_context(Path(directory), Path(dockerfile), only)
        call = api.create_build(
            template=template,
            tags=_options.texts(options.get("tags")),
            dockerfile=text,
            context=context,
            build_args=_options.mapping(options.get("build_args")),
            target=options.get("target"),
            image=options.get("image"),
            archive=await uploads.put(archive) if archive else None,
            sandbox=options.get("sandbox"),
            start=_options.argv(options.get("start")),
            ready=_options.argv(options.get("ready")),
            cpus=options.get("cpus"),
            memory_mib=options.get("memory_mib"),
            disk_mib=options.get("disk_mib"),
            egress=_options.policy(options),
            secrets=_options.attachments(options.get("secrets")),
            registry_secrets=_options.attachments(options.get("registry_secrets")),
            no_cache=options.get("no_cache"),
            timeout_ms=_options.milliseconds(options.get("timeout")),
        )
        return await self._http.call(call)

    async def logs(self, build: str) -> AsyncGenerator[types.Log, None]:
        """Yields its log from the start, until the build ends."""
        events = self._http.follow(lambda: api.follow_build(build), last="end")
        async with aclosing(events):
            async for event in events:
                if event.name == "log":
                    yield event.data

    async def wait(self, build: str, *, on_log: Listener | None = None) -> types.Build:
        """Raises BuildFailed unless it succeeds."""
        async with aclosing(self.logs(build)) as lines:
            async for line in lines:
                if on_log:
                    on_log(line["text"])
        ended = await self.get(build)
        if ended["state"] != "ready":
            raise errors.BuildFailed(ended)
        return ended

    async def get(self, build: str) -> types.Build:
        return await self._http.call(api.get_build(build))

    async def list(self, template: str | None = None) -> builtins.list[types.Build]:
        """The last 100."""
        return (await self._http.call(api.list_builds(template=template)))["builds"]

    async def cancel(self, build: str) -> types.Build:
        return await self._http.call(api.cancel_build(build), repeatable=True)


class AsyncTemplates(AsyncResource):
    """What sandboxes start from."""

    async def build(
        self, template: str, *, on_log: Listener | None = None, **options: Unpack[BuildOptions]
    ) -> types.Build:
        """Builds NAME or NAME:TAG, or raises BuildFailed. An interrupt cancels the build."""
        return await self._build(template, options, None, on_log)

    async def _build(
        self,
        template: str,
        options: BuildOptions,
        only: Container[str] | None,
        on_log: Listener | None,
    ) -> types.Build:
        builds = AsyncBuilds(self._http)
        build = (await builds._start(template, options, only))["id"]
        try:
            return await builds.wait(build, on_log=on_log)
        except errors.BulkheadError:
            raise
        except BaseException:
            with suppress(errors.BulkheadError):
                await _tasks.finish(lambda: builds.cancel(build))
            raise

    async def list(self) -> builtins.list[types.TemplateVersion]:
        """Every version of every template."""
        return (await self._http.call(api.list_templates()))["versions"]

    async def versions(self, template: str) -> builtins.list[types.TemplateVersion]:
        return (await self._http.call(api.get_template(template)))["versions"]

    async def tag(self, template: str, tag: str, *, version: str | None = None) -> None:
        """Gives a version the tag, or moves it there. `version` may also be one of its tags."""
        await self._http.call(api.set_tag(template, tag, version=version))

    async def untag(self, template: str, tag: str) -> None:
        await self._http.call(api.delete_tag(template, tag))

    async def delete(self, template: str) -> None:
        await self._http.call(api.delete_template(template))

    async def prune(self) -> types.PruneTemplatesResult:
        """Removes unused versions, cached steps and uploads, and counts them."""
        return await self._http.call(api.prune_templates())
