"""A session of the OpenAI Agents SDK, which is a workspace in one sandbox."""

import asyncio
import io
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from agents.sandbox import errors as failures
from agents.sandbox.session import pty_types, tar_workspace
from agents.sandbox.session.base_sandbox_session import BaseSandboxSession
from agents.sandbox.session.sandbox_session_state import SandboxSessionState
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import UnsafeTarMemberError

from bulkhead import AsyncClient, AsyncSandbox, CommandOptions, errors
from bulkhead.adapters import _commands, _files
from bulkhead.adapters._openai_terminals import Terminals
from bulkhead.adapters._settings import SandboxSettings

_CHUNK = 2**20
#: The seconds for which the framework's tools wait for output by default.
_START_WAIT, _INPUT_WAIT = 10, 0.25


class BulkheadSandboxSessionState(SandboxSessionState):
    """It names secrets, and holds neither their values nor the API key."""

    type: Literal["bulkhead"] = "bulkhead"
    settings: SandboxSettings
    port_domain: str | None = None
    sandbox_id: str | None = None


class BulkheadSandboxSession(BaseSandboxSession):
    state: BulkheadSandboxSessionState

    def __init__(
        self,
        state: BulkheadSandboxSessionState,
        sandbox: AsyncSandbox | None,
        client: AsyncClient | None,
    ) -> None:
        self.state = state
        self._sandbox = sandbox
        self._client = client
        self._terminals = Terminals()

    @property
    def sandbox(self) -> AsyncSandbox:
        if not self._sandbox:
            raise errors.Conflict("the session has not been started, or has been shut down")
        return self._sandbox

    async def start(self) -> None:
        is_new = self._sandbox is None
        self._set_start_state_preserved(not is_new)
        try:
            await super().start()
        except BaseException:
            # Nothing closes a session whose `async with` has failed to begin.
            if is_new:
                await self._shutdown_backend()
            raise

    async def _ensure_backend_started(self) -> None:
        if not self._sandbox:
            options = self.state.settings.sandbox_options("openai")
            self._sandbox = await AsyncSandbox.create(client=self._client, **options)
            self.state.sandbox_id = self._sandbox.id
            self.state.workspace_root_ready = False

    async def _prepare_backend_workspace(self) -> None:
        root = self.state.manifest.root
        if not await self.sandbox.files.exists(root, user="root"):
            await self.sandbox.files.mkdir(root, user="root")
            if user := self.sandbox.info.get("user"):
                await self.sandbox.run(["chown", "--", user, root], user="root", check=True)

    async def _shutdown_backend(self) -> None:
        if self._sandbox:
            await _commands.despite_cancellation(self._sandbox.delete())
            self._sandbox = None

    async def running(self) -> bool:
        """A sandbox that is paused or suspended counts, since the next call wakes it."""
        if not self._sandbox or not self.state.workspace_root_ready:
            return False
        try:
            return (await self._sandbox.refresh())["state"] not in ("failed", "deleting")
        except errors.NotFound:
            return False

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        try:
            url = urlsplit(await self.sandbox.ports.url(port, domain=self.state.port_domain))
        except errors.BulkheadError as error:
            ports, reason = self.state.exposed_ports, "backend_unavailable"
            raise failures.ExposedPortUnavailableError(
                port=port, exposed_ports=ports, reason=reason, cause=error
            ) from error
        tls = url.scheme == "https"
        number = url.port or (443 if tls else 80)
        return ExposedPortEndpoint(url.hostname or "", number, tls, url.query)

    # Commands. The base class would change the user with sudo, which drops the variables.

    async def _options(self, user: str | User | None, timeout: float | None) -> CommandOptions:
        manifest = self.state.manifest
        env = await manifest.environment.resolve()
        return {"user": _name(user), "cwd": manifest.root, "env": env, "timeout": timeout}

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        with _exec_errors(argv):
            done = await _commands.execute(self.sandbox, argv, **await self._options(user, timeout))
        if done.cause == "timeout":
            raise failures.ExecTimeoutError(command=argv, timeout_s=timeout)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, exit_code=done.exit_code)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        return await self.exec(*command, timeout=timeout, shell=False)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        options = await self._options(user, timeout)
        wait_ms = pty_types.clamp_pty_yield_time_ms(_milliseconds(yield_time_s, _START_WAIT))
        with _exec_errors(argv):
            try:
                process = await _commands.start(self.sandbox, argv, terminal=tty, **options)
            except tuple(_commands.START_FAILURES) as error:
                status = _commands.START_FAILURES[type(error)]
                return pty_types.PtyExecUpdate(None, f"{error}\n".encode(), status, None)
            number = await self._terminals.add(process, takes_input=tty)
            try:
                return await self._terminals.update(number, wait_ms, max_output_tokens)
            except asyncio.CancelledError:
                await _commands.despite_cancellation(self._terminals.end(number))
                raise

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        wait_ms = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=_milliseconds(yield_time_s, _INPUT_WAIT), input_empty=not chars
        )
        with _exec_errors(["write_stdin"]):
            if chars:
                await self._terminals.write(session_id, chars)
            return await self._terminals.update(session_id, wait_ms, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        await self._terminals.end_all()

    # Files

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        checked = (await self._validate_path_access(path)).as_posix()
        with _read_errors(path):
            return io.BytesIO(await self.sandbox.files.read_bytes(checked, user=_name(user)))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        checked = (await self._validate_path_access(path)).as_posix()
        with _read_errors(path):
            return await _files.read_start(self.sandbox, checked, max_bytes, None)

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        checked = (await self._validate_path_access(path, for_write=True)).as_posix()
        with _write_errors(path):
            await self.sandbox.files.write(checked, _chunks(path, data), user=_name(user))

    async def persist_workspace(self) -> io.IOBase:
        root = self._workspace_root_path()
        excluded = shlex.split(" ".join(tar_workspace.workspace_tar_exclude_args(self)))
        with _read_errors(root):
            argv = ["tar", *excluded, "-cf", "-", "."]
            done = await self.sandbox.run(argv, cwd=root.as_posix(), check=True)
        return io.BytesIO(done.stdout_bytes)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        archive = b"".join(_chunks(root, data))
        with _write_errors(root):
            tar_workspace.validate_workspace_tar_for_extraction(archive, protected=set())
            argv = ["tar", "-xf", "-"]
            await self.sandbox.run(argv, cwd=root.as_posix(), input=archive, check=True)


def _name(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user


def _milliseconds(seconds: float | None, default: float) -> int:
    return int(1000 * (default if seconds is None else seconds))


def _chunks(path: Path, data: io.IOBase) -> Iterator[bytes]:
    stream = coerce_write_payload(path=path, data=data).stream
    while chunk := stream.read(_CHUNK):
        yield chunk


@contextmanager
def _exec_errors(argv: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except errors.BulkheadError as error:
        raise failures.ExecTransportError(command=argv, message=str(error), cause=error) from error


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except errors.FileNotFound as error:
        raise failures.WorkspaceReadNotFoundError(path=path, cause=error) from error
    except errors.BulkheadError as error:
        raise failures.WorkspaceArchiveReadError(path=path, cause=error) from error


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (errors.BulkheadError, UnsafeTarMemberError) as error:
        raise failures.WorkspaceArchiveWriteError(path=path, cause=error) from error
