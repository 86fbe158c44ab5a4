# Written by `scripts/python-sdk generate` from _async/templates.py. Do not edit.
"""Templates, their builds, and the uploads that those are built from."""

from __future__ import annotations

import builtins
import hashlib
import tempfile
from collections.abc import Container, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, _packing, _threads, errors, types
from bulkhead._content import CHUNK
from bulkhead._options import AnyPath, BuildOptions, Listener
from bulkhead._sync.http import Resource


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


class Uploads(Resource):
    """Each is named by its SHA-256."""

    def put(self, source: AnyPath) -> str:
        """Uploads a file unless the project has it, and returns its digest."""
        with open(source, "rb") as file:
            return self._put(file)

    def _put(self, file: IO[bytes]) -> str:
        digest = _threads.offload(lambda: _digest(file))
        if not self.exists(digest):
            self._http.call(api.put_upload(digest), _threads.body(file))
        return digest

    def _put_context(self, top: Path, dockerfile: Path, only: Container[str] | None) -> str:
        ignores = (Path(f"{dockerfile}.dockerignore"), top / ".dockerignore")
        lines = next((_text(path).splitlines() for path in ignores if path.exists()), [])
        # It is read twice, and may be larger than memory.
        with tempfile.TemporaryFile() as file:
            tar = _packing.pack(top, _packing.Context(lines, only))
            _threads.offload(lambda: file.writelines(tar))
            return self._put(file)

    def exists(self, digest: str) -> bool:
        try:
            self._http.call(api.get_upload(digest))
        except errors.NotFound:
            return False
        return True

    def list(self) -> Iterator[types.ListUploadsResultUploadsItem]:
        for page in self._http.pages(api.list_uploads()):
            yield from page["uploads"]

    def delete(self, digest: str) -> None:
        self._http.call(api.delete_upload(digest))


class Builds(Resource):
    """Builds that go on by themselves. templates.build() starts one and waits for it."""

    def start(self, template: str, **options: Unpack[BuildOptions]) -> types.Build:
        """`template` is NAME or NAME:TAG."""
        return self._start(template, options, None)

    def _start(
        self, template: str, options: BuildOptions, only: Container[str] | None
    ) -> types.Build:
        _options.check_names(options, BuildOptions)
        uploads = Uploads(self._http)
        directory, archive = options.get("directory"), options.get("archive")
        dockerfile = options.get("dockerfile") or (directory and Path(directory, "Dockerfile"))
        sources = (dockerfile, archive, options.get("image"), options.get("sandbox"))
        if sum(map(bool, sources)) > 1:
            raise errors.InvalidArgument("give just one of directory, image, archive and sandbox")
        text = _text(Path(dockerfile)) if dockerfile else None
        context = None
        if directory and dockerfile:
            context = uploads._put_context(Path(directory), Path(dockerfile), only)
        call = api.create_build(
            template=template,
            tags=_options.texts(options.get("tags")),
            dockerfile=text,
            context=context,
            build_args=_options.mapping(options.get("build_args")),
            target=options.get("target"),
            image=options.get("image"),
            archive=uploads.put(archive) if archive else None,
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
        return self._http.call(call)

    def logs(self, build: str) -> Generator[types.Log, None]:
        """Yields its log from the start, until the build ends."""
        events = self._http.follow(lambda: api.follow_build(build), last="end")
        with closing(events):
            for event in events:
                if event.name == "log":
                    yield event.data

    def wait(self, build: str, *, on_log: Listener | None = None) -> types.Build:
        """Raises BuildFailed unless it succeeds."""
        with closing(self.logs(build)) as lines:
            for line in lines:
                if on_log:
                    on_log(line["text"])
        ended = self.get(build)
        if ended["state"] != "ready":
            raise errors.BuildFailed(ended)
        return ended

    def get(self, build: str) -> types.Build:
        return self._http.call(api.get_build(build))

    def list(self, template: str | None = None) -> builtins.list[types.Build]:
        """The last 100."""
        return (self._http.call(api.list_builds(template=template)))["builds"]

    def cancel(self, build: str) -> types.Build:
        return self._http.call(api.cancel_build(build), repeatable=True)


class Templates(Resource):
    """What sandboxes start from."""

    def build(
        self, template: str, *, on_log: Listener | None = None, **options: Unpack[BuildOptions]
    ) -> types.Build:
        """Builds NAME or NAME:TAG, or raises BuildFailed. An interrupt cancels the build."""
        return self._build(template, options, None, on_log)

    def _build(
        self,
        template: str,
        options: BuildOptions,
        only: Container[str] | None,
        on_log: Listener | None,
    ) -> types.Build:
        builds = Builds(self._http)
        build = (builds._start(template, options, only))["id"]
        try:
            return builds.wait(build, on_log=on_log)
        except errors.BulkheadError:
            raise
        except BaseException:
            with suppress(errors.BulkheadError):
                _threads.finish(lambda: builds.cancel(build))
            raise

    def list(self) -> builtins.list[types.TemplateVersion]:
        """Every version of every template."""
        return (self._http.call(api.list_templates()))["versions"]

    def versions(self, template: str) -> builtins.list[types.TemplateVersion]:
        return (self._http.call(api.get_template(template)))["versions"]

    def tag(self, template: str, tag: str, *, version: str | None = None) -> None:
        """Gives a version the tag, or moves it there. `version` may also be one of its tags."""
        self._http.call(api.set_tag(template, tag, version=version))

    def untag(self, template: str, tag: str) -> None:
        self._http.call(api.delete_tag(template, tag))

    def delete(self, template: str) -> None:
        self._http.call(api.delete_template(template))

    def prune(self) -> types.PruneTemplatesResult:
        """Removes unused versions, cached steps and uploads, and counts them."""
        return self._http.call(api.prune_templates())
