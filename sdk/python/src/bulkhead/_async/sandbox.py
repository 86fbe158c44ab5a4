"""A sandbox, from its create to its deletion."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from typing_extensions import Self, Unpack

from bulkhead import _call, _options, _packing, _project, _settings, _tasks, errors, types
from bulkhead import _operations as api
from bulkhead._async.commands import AsyncCommands
from bulkhead._async.files import AsyncFiles
from bulkhead._async.http import AsyncHttp, AsyncResource
from bulkhead._async.network import AsyncEgress, AsyncPorts
from bulkhead._async.templates import AsyncTemplates
from bulkhead._call import Call
from bulkhead._options import Listener, Moment, SandboxOptions, Sizes, Timers

if TYPE_CHECKING:
    from bulkhead._async.client import AsyncClient

T = TypeVar("T")


async def _delete(http: AsyncHttp, sandbox: str) -> None:
    with suppress(errors.NotFound):
        await http.call(api.delete_sandbox(sandbox), repeatable=True)


async def _make(http: AsyncHttp, call: Call[T], made: Callable[[T], list[types.Sandbox]]) -> T:
    """A keyed create outlives its client, so an interrupt asks again, to learn what to delete."""

    async def undo() -> None:
        with suppress(errors.BulkheadError):
            for sandbox in made(await http.call(call)):
                with suppress(errors.BulkheadError):
                    await _delete(http, sandbox["id"])

    try:
        return await http.call(call)
    except errors.BulkheadError:
        raise
    except BaseException:
        await _tasks.finish(undo)
        raise


class AsyncSandbox:
    """A microVM. Leaving its `with` block deletes it."""

    def __init__(self, http: AsyncHttp, info: types.Sandbox, *, owns_http: bool = False) -> None:
        self._http = http
        self._owns_http = owns_http
        self.id = info["id"]
        #: As the API last described it. refresh() asks again.
        self.info = info
        self.commands = AsyncCommands(http, self.id)
        self.files = AsyncFiles(http, self.id)
        self.egress = AsyncEgress(http, self.id)
        self.ports = AsyncPorts(http, self.id)
        #: Runs a command to its end.
        self.run = self.commands.run

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @staticmethod
    async def create(
        *, client: AsyncClient | None = None, **options: Unpack[SandboxOptions]
    ) -> AsyncSandbox:
        """Returns once the sandbox can run a command. It reaches only what the options allow."""
        sandboxes = _sandboxes(client)
        try:
            return await sandboxes.create(**options)
        except BaseException:
            await sandboxes._release()
            raise

    @staticmethod
    async def get(name_or_id: str, *, client: AsyncClient | None = None) -> AsyncSandbox:
        sandboxes = _sandboxes(client)
        try:
            return await sandboxes.get(name_or_id)
        except BaseException:
            await sandboxes._release()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _tasks.finish(self.delete)

    async def delete(self) -> None:
        """Deletes the sandbox and its disk, unless it is gone already."""
        try:
            await _delete(self._http, self.id)
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        """Leaves the sandbox running. Closes the connections, unless they are a client's."""
        if self._owns_http:
            await self._http.aclose()

    @property
    def name(self) -> str | None:
        return self.info.get("name")

    @property
    def state(self) -> str:
        return self.info["state"]

    async def _change(self, call: Call[types.Sandbox], *, repeatable: bool = False) -> None:
        self.info = await self._http.call(call, repeatable=repeatable)

    async def refresh(self) -> types.Sandbox:
        await self._change(api.get_sandbox(self.id))
        return self.info

    async def update(
        self,
        *,
        name: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        **timers: Unpack[Timers],
    ) -> None:
        """Changes only what is given. A label of None is removed."""
        _options.check_names(timers, Timers)
        changes = None if labels is None else dict(labels)
        call = api.update_sandbox(self.id, name=name, labels=changes, **_options.timers(timers))
        await self._change(call, repeatable=True)

    async def usage(self) -> types.Usage:
        return await self._http.call(api.get_usage(self.id))

    async def changes(
        self,
        path: str | None = None,
        *,
        snapshot: str | None = None,
        patch: bool = False,
        skip: int | None = None,
    ) -> types.FileChanges:
        """The files that differ from its template, or from a snapshot. It is not woken.

        If the answer has "next_skip", there are more, and that `skip` yields them.
        """
        call = api.list_changes(self.id, snapshot=snapshot, path=path, patch=patch, skip=skip)
        return await self._http.call(call, repeatable=True)

    async def pause(self) -> None:
        """Stops its CPUs. Its memory stays on the host."""
        await self._change(api.pause_sandbox(self.id))

    async def suspend(self) -> None:
        """Stores it durably, and ends its VM."""
        await self._change(api.suspend_sandbox(self.id))

    async def resume(self) -> None:
        await self._change(api.resume_sandbox(self.id))

    async def reboot(self) -> None:
        await self._change(api.reboot_sandbox(self.id))

    async def resize(self, **sizes: Unpack[Sizes]) -> None:
        """Reboots it at another size."""
        _options.check_names(sizes, Sizes)
        await self._change(api.resize_sandbox(self.id, **sizes))

    async def fork(
        self,
        count: int = 1,
        *,
        name: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        env: Mapping[str, str] | None = None,
        **timers: Unpack[Timers],
    ) -> list[AsyncSandbox]:
        """Copies it with its running processes. The copies outlive it."""
        _options.check_names(timers, Timers)
        call = api.fork_sandbox(
            self.id,
            count=count,
            name=name,
            labels=None if labels is None else dict(labels),
            env=_options.mapping(env),
            **_options.timers(timers),
        )
        copies = (await _make(self._http, call, lambda answer: answer["sandboxes"]))["sandboxes"]
        own = self._owns_http
        return [
            AsyncSandbox(self._http.copy() if own else self._http, info, owns_http=own)
            for info in copies
        ]

    async def snapshot(
        self, name: str | None = None, *, expires: Moment | None = None
    ) -> types.Snapshot:
        call = api.create_snapshot(self.id, name=name, expires_at=_options.timestamp(expires))
        return await self._http.call(call)

    async def rollback(
        self, snapshot: str, *, boot: bool = False, with_volumes: bool = False
    ) -> None:
        """Takes it back to the snapshot of that name or id."""
        await self._change(
            api.roll_back_sandbox(self.id, snapshot=snapshot, boot=boot, with_volumes=with_volumes)
        )

    async def attach_secret(self, name: str, *, env: str | None = None) -> None:
        """Lets it use a secret. The variable `env` gets a placeholder."""
        await self._change(api.attach_secret(self.id, name, env=env))

    async def detach_secret(self, name: str) -> None:
        await self._change(api.detach_secret(self.id, name))

    async def quarantine(self) -> None:
        """Cuts off its egress and secrets, and takes a snapshot."""
        await self._change(api.quarantine_sandbox(self.id))

    async def release(self) -> None:
        """Ends a quarantine."""
        await self._change(api.release_sandbox(self.id))

    async def widen(self) -> None:
        """For admins: lifts the marks that have narrowed its egress."""
        await self._change(api.widen_sandbox(self.id))

    async def share(self, user: str | None = None, *, project: bool = False) -> None:
        """Opens a user's sandbox to another user, or to the whole project."""
        await self._change(api.share_sandbox(self.id, user=user, project=project or None))

    async def unshare(self, user: str | None = None, *, project: bool = False) -> None:
        call = api.share_sandbox(self.id, user=user, project=project or None, shared=False)
        await self._change(call)

    async def hand_over(self, owner: str) -> None:
        await self._change(api.hand_over_sandbox(self.id, owner=owner))


class AsyncSandboxes(AsyncResource):
    """The project's sandboxes."""

    def __init__(self, http: AsyncHttp, *, lends_http: bool = True) -> None:
        super().__init__(http)
        self._lends_http = lends_http

    def _wrap(self, info: types.Sandbox) -> AsyncSandbox:
        return AsyncSandbox(self._http, info, owns_http=not self._lends_http)

    async def _release(self) -> None:
        if not self._lends_http:
            await _tasks.finish(self._http.aclose)

    async def create(self, **options: Unpack[SandboxOptions]) -> AsyncSandbox:
        """Returns once the sandbox can run a command. It reaches only what the options allow."""
        _options.check_names(options, SandboxOptions)
        path, on_log = options.get("file"), options.get("on_log")
        if path is None:
            return await self._create(options)
        project = await _tasks.offload(lambda: _project.prepare(path, options))
        if project.build:
            templates = AsyncTemplates(self._http)
            await templates._build(project.template, project.build, project.files, on_log)
        sandbox = await self._create(project.options)
        try:
            await _set_up(sandbox, project, on_log)
        except BaseException:
            await _tasks.finish(sandbox.delete)
            raise
        return sandbox

    async def _create(self, options: SandboxOptions) -> AsyncSandbox:
        call = api.create_sandbox(
            template=options.get("template"),
            snapshot=options.get("snapshot"),
            boot=options.get("boot"),
            name=options.get("name"),
            cpus=options.get("cpus"),
            memory_mib=options.get("memory_mib"),
            disk_mib=options.get("disk_mib"),
            env=_options.mapping(options.get("env")),
            labels=_options.mapping(options.get("labels")),
            egress=_options.policy(options),
            secrets=_options.attachments(options.get("secrets")),
            secret_rate_per_minute=options.get("secret_rate_per_minute"),
            volumes=_options.mounts(options.get("volumes")),
            **_options.timers(options),
        )
        return self._wrap(await _make(self._http, call, lambda info: [info]))

    async def get(self, name_or_id: str) -> AsyncSandbox:
        try:
            return self._wrap(await self._http.call(api.get_sandbox(name_or_id)))
        except errors.NotFound:
            async for page in self._http.pages(api.list_sandboxes(match=name_or_id)):
                for info in page["sandboxes"]:
                    if info.get("name") == name_or_id:
                        return self._wrap(info)
            raise

    async def list(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        state: str | Sequence[str] | None = None,
        owner: str | None = None,
        mine: bool = False,
    ) -> AsyncIterator[AsyncSandbox]:
        """Yields those that have all the labels and one of the states, oldest first."""
        call = api.list_sandboxes(
            label=[f"{name}={text}" for name, text in (_options.mapping(labels) or {}).items()],
            state=",".join(_options.texts(state) or []) or None,
            owner=owner,
            mine=mine or None,
        )
        async for page in self._http.pages(call):
            for info in page["sandboxes"]:
                yield self._wrap(info)


async def _set_up(sandbox: AsyncSandbox, project: _project.Plan, on_log: Listener | None) -> None:
    if project.directory:
        tar = _packing.pack(project.top, _packing.Context([], project.files))
        await sandbox.files.write_archive(project.directory, tar)
    for step in project.setup:
        stdout, stderr = _project.Lines(on_log), _project.Lines(on_log)
        done = await sandbox.run(
            ["/bin/sh", "-ec", step],
            cwd=f"~/{project.directory}",
            on_stdout=stdout,
            on_stderr=stderr,
        )
        stdout.flush()
        stderr.flush()
        done.check()


def _sandboxes(client: AsyncClient | None) -> AsyncSandboxes:
    if client:
        return client.sandboxes
    http = AsyncHttp(_settings.find(), _call.TIMEOUT, _call.RETRIES, None)
    return AsyncSandboxes(http, lends_http=False)
