# Written by `scripts/python-sdk generate` from _async/sandbox.py. Do not edit.
"""A sandbox, from its create to its deletion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from typing_extensions import Self, Unpack

from bulkhead import _call, _options, _packing, _project, _settings, _threads, errors, types
from bulkhead import _operations as api
from bulkhead._call import Call
from bulkhead._options import Listener, Moment, SandboxOptions, Sizes, Timers
from bulkhead._sync.commands import Commands
from bulkhead._sync.files import Files
from bulkhead._sync.http import Http, Resource
from bulkhead._sync.network import Egress, Ports
from bulkhead._sync.templates import Templates

if TYPE_CHECKING:
    from bulkhead._sync.client import Client

T = TypeVar("T")


def _delete(http: Http, sandbox: str) -> None:
    with suppress(errors.NotFound):
        http.call(api.delete_sandbox(sandbox), repeatable=True)


def _make(http: Http, call: Call[T], made: Callable[[T], list[types.Sandbox]]) -> T:
    """A keyed create outlives its client, so an interrupt asks again, to learn what to delete."""

    def undo() -> None:
        with suppress(errors.BulkheadError):
            for sandbox in made(http.call(call)):
                with suppress(errors.BulkheadError):
                    _delete(http, sandbox["id"])

    try:
        return http.call(call)
    except errors.BulkheadError:
        raise
    except BaseException:
        _threads.finish(undo)
        raise


class Sandbox:
    """A microVM. Leaving its `with` block deletes it."""

    def __init__(self, http: Http, info: types.Sandbox, *, owns_http: bool = False) -> None:
        self._http = http
        self._owns_http = owns_http
        self.id = info["id"]
        #: As the API last described it. refresh() asks again.
        self.info = info
        self.commands = Commands(http, self.id)
        self.files = Files(http, self.id)
        self.egress = Egress(http, self.id)
        self.ports = Ports(http, self.id)
        #: Runs a command to its end.
        self.run = self.commands.run

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @staticmethod
    def create(*, client: Client | None = None, **options: Unpack[SandboxOptions]) -> Sandbox:
        """Returns once the sandbox can run a command. It reaches only what the options allow."""
        sandboxes = _sandboxes(client)
        try:
            return sandboxes.create(**options)
        except BaseException:
            sandboxes._release()
            raise

    @staticmethod
    def get(name_or_id: str, *, client: Client | None = None) -> Sandbox:
        sandboxes = _sandboxes(client)
        try:
            return sandboxes.get(name_or_id)
        except BaseException:
            sandboxes._release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _threads.finish(self.delete)

    def delete(self) -> None:
        """Deletes the sandbox and its disk, unless it is gone already."""
        try:
            _delete(self._http, self.id)
        finally:
            self.close()

    def close(self) -> None:
        """Leaves the sandbox running. Closes the connections, unless they are a client's."""
        if self._owns_http:
            self._http.close()

    @property
    def name(self) -> str | None:
        return self.info.get("name")

    @property
    def state(self) -> str:
        return self.info["state"]

    def _change(self, call: Call[types.Sandbox], *, repeatable: bool = False) -> None:
        self.info = self._http.call(call, repeatable=repeatable)

    def refresh(self) -> types.Sandbox:
        self._change(api.get_sandbox(self.id))
        return self.info

    def update(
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
        self._change(call, repeatable=True)

    def usage(self) -> types.Usage:
        return self._http.call(api.get_usage(self.id))

    def changes(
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
        return self._http.call(call, repeatable=True)

    def pause(self) -> None:
        """Stops its CPUs. Its memory stays on the host."""
        self._change(api.pause_sandbox(self.id))

    def suspend(self) -> None:
        """Stores it durably, and ends its VM."""
        self._change(api.suspend_sandbox(self.id))

    def resume(self) -> None:
        self._change(api.resume_sandbox(self.id))

    def reboot(self) -> None:
        self._change(api.reboot_sandbox(self.id))

    def resize(self, **sizes: Unpack[Sizes]) -> None:
        """Reboots it at another size."""
        _options.check_names(sizes, Sizes)
        self._change(api.resize_sandbox(self.id, **sizes))

    def fork(
        self,
        count: int = 1,
        *,
        name: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        env: Mapping[str, str] | None = None,
        **timers: Unpack[Timers],
    ) -> list[Sandbox]:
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
        copies = (_make(self._http, call, lambda answer: answer["sandboxes"]))["sandboxes"]
        own = self._owns_http
        return [
            Sandbox(self._http.copy() if own else self._http, info, owns_http=own)
            for info in copies
        ]

    def snapshot(self, name: str | None = None, *, expires: Moment | None = None) -> types.Snapshot:
        call = api.create_snapshot(self.id, name=name, expires_at=_options.timestamp(expires))
        return self._http.call(call)

    def rollback(self, snapshot: str, *, boot: bool = False, with_volumes: bool = False) -> None:
        """Takes it back to the snapshot of that name or id."""
        self._change(
            api.roll_back_sandbox(self.id, snapshot=snapshot, boot=boot, with_volumes=with_volumes)
        )

    def attach_secret(self, name: str, *, env: str | None = None) -> None:
        """Lets it use a secret. The variable `env` gets a placeholder."""
        self._change(api.attach_secret(self.id, name, env=env))

    def detach_secret(self, name: str) -> None:
        self._change(api.detach_secret(self.id, name))

    def quarantine(self) -> None:
        """Cuts off its egress and secrets, and takes a snapshot."""
        self._change(api.quarantine_sandbox(self.id))

    def release(self) -> None:
        """Ends a quarantine."""
        self._change(api.release_sandbox(self.id))

    def widen(self) -> None:
        """For admins: lifts the marks that have narrowed its egress."""
        self._change(api.widen_sandbox(self.id))

    def share(self, user: str | None = None, *, project: bool = False) -> None:
        """Opens a user's sandbox to another user, or to the whole project."""
        self._change(api.share_sandbox(self.id, user=user, project=project or None))

    def unshare(self, user: str | None = None, *, project: bool = False) -> None:
        call = api.share_sandbox(self.id, user=user, project=project or None, shared=False)
        self._change(call)

    def hand_over(self, owner: str) -> None:
        self._change(api.hand_over_sandbox(self.id, owner=owner))


class Sandboxes(Resource):
    """The project's sandboxes."""

    def __init__(self, http: Http, *, lends_http: bool = True) -> None:
        super().__init__(http)
        self._lends_http = lends_http

    def _wrap(self, info: types.Sandbox) -> Sandbox:
        return Sandbox(self._http, info, owns_http=not self._lends_http)

    def _release(self) -> None:
        if not self._lends_http:
            _threads.finish(self._http.close)

    def create(self, **options: Unpack[SandboxOptions]) -> Sandbox:
        """Returns once the sandbox can run a command. It reaches only what the options allow."""
        _options.check_names(options, SandboxOptions)
        path, on_log = options.get("file"), options.get("on_log")
        if path is None:
            return self._create(options)
        project = _threads.offload(lambda: _project.prepare(path, options))
        if project.build:
            templates = Templates(self._http)
            templates._build(project.template, project.build, project.files, on_log)
        sandbox = self._create(project.options)
        try:
            _set_up(sandbox, project, on_log)
        except BaseException:
            _threads.finish(sandbox.delete)
            raise
        return sandbox

    def _create(self, options: SandboxOptions) -> Sandbox:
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
        return self._wrap(_make(self._http, call, lambda info: [info]))

    def get(self, name_or_id: str) -> Sandbox:
        try:
            return self._wrap(self._http.call(api.get_sandbox(name_or_id)))
        except errors.NotFound:
            for page in self._http.pages(api.list_sandboxes(match=name_or_id)):
                for info in page["sandboxes"]:
                    if info.get("name") == name_or_id:
                        return self._wrap(info)
            raise

    def list(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        state: str | Sequence[str] | None = None,
        owner: str | None = None,
        mine: bool = False,
    ) -> Iterator[Sandbox]:
        """Yields those that have all the labels and one of the states, oldest first."""
        call = api.list_sandboxes(
            label=[f"{name}={text}" for name, text in (_options.mapping(labels) or {}).items()],
            state=",".join(_options.texts(state) or []) or None,
            owner=owner,
            mine=mine or None,
        )
        for page in self._http.pages(call):
            for info in page["sandboxes"]:
                yield self._wrap(info)


def _set_up(sandbox: Sandbox, project: _project.Plan, on_log: Listener | None) -> None:
    if project.directory:
        tar = _packing.pack(project.top, _packing.Context([], project.files))
        sandbox.files.write_archive(project.directory, tar)
    for step in project.setup:
        stdout, stderr = _project.Lines(on_log), _project.Lines(on_log)
        done = sandbox.run(
            ["/bin/sh", "-ec", step],
            cwd=f"~/{project.directory}",
            on_stdout=stdout,
            on_stderr=stderr,
        )
        stdout.flush()
        stderr.flush()
        done.check()


def _sandboxes(client: Client | None) -> Sandboxes:
    if client:
        return client.sandboxes
    http = Http(_settings.find(), _call.TIMEOUT, _call.RETRIES, None)
    return Sandboxes(http, lends_http=False)
