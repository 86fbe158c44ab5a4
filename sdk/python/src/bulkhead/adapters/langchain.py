"""A back end for LangChain's Deep Agents."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileOperationError,
    FileUploadResponse,
)
from deepagents.backends.sandbox import BaseSandbox
from typing_extensions import Self, Unpack

from bulkhead import Client, Process, Sandbox, SandboxOptions, errors
from bulkhead.adapters import _commands, _files

COMMAND_TIMEOUT = 30 * 60
OUTPUT_LIMIT = 10 * 2**20
#: As timeout(1) has it.
_TIMED_OUT = 124
_FILE_FAILURES = (errors.FileNotFound, errors.PermissionDenied, errors.InvalidArgument)


class BulkheadSandbox(BaseSandbox):
    """Gives an agent a sandbox. Leaving its `with` block deletes that.

    Commands and files are the `user`'s. A command is killed after `command_timeout` seconds, or
    never if that is 0, and the last `output_limit` bytes of its output are kept.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        *,
        user: str | None = None,
        cwd: str | None = None,
        command_timeout: int = COMMAND_TIMEOUT,
        output_limit: int = OUTPUT_LIMIT,
    ) -> None:
        self.sandbox = sandbox
        self._user = user
        self._cwd = cwd
        self._command_timeout = command_timeout
        self._output_limit = output_limit

    @classmethod
    def create(
        cls,
        *,
        user: str | None = None,
        cwd: str | None = None,
        command_timeout: int = COMMAND_TIMEOUT,
        output_limit: int = OUTPUT_LIMIT,
        client: Client | None = None,
        **options: Unpack[SandboxOptions],
    ) -> Self:
        """In a new sandbox. The further options are those of Sandbox.create()."""
        options["labels"] = {"made-by": "langchain", **(options.get("labels") or {})}
        sandbox = Sandbox.create(client=client, **options)
        return cls(
            sandbox, user=user, cwd=cwd, command_timeout=command_timeout, output_limit=output_limit
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.delete()

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._finish(self._start(command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # Threads of its own, since long commands could take all of the loop's, and block the kill.
        threads = ThreadPoolExecutor(2)
        starting = threads.submit(self._start, command, timeout)
        try:
            finishing = threads.submit(lambda: self._finish(starting.result()))
            return await asyncio.wrap_future(finishing)
        except asyncio.CancelledError:
            threads.submit(lambda: starting.result().kill())
            raise
        finally:
            threads.shutdown(wait=False)

    def _start(self, command: str, timeout: int | None) -> Process:
        # One pipe keeps the two streams in the order in which they were written.
        line = f"exec 2>&1; {command}"
        if _commands.is_too_long(line):
            path, text = _commands.script_file(line)
            self.sandbox.files.write(path, text, mode=0o600, user=self._user)
            line = f". {path}"
        seconds = self._command_timeout if timeout is None else timeout
        return self.sandbox.commands.start(line, user=self._user, cwd=self._cwd, timeout=seconds)

    def _finish(self, process: Process) -> ExecuteResponse:
        tail = _commands.Tail(self._output_limit)
        try:
            with closing(process.output()) as pieces:
                for piece in pieces:
                    tail.add(piece.data)
        except BaseException:
            with suppress(errors.BulkheadError):
                process.kill()
            raise
        assert process.exit
        output, exit_code = bytes(tail).decode(errors="replace"), process.exit["exit_code"]
        if process.exit["cause"] == "timeout":
            output, exit_code = f"{output}\nThe command timed out, and was killed.", _TIMED_OUT
        return ExecuteResponse(output, exit_code, tail.truncated or process.omitted_bytes > 0)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self.sandbox.files.write(_absolute(path), content, user=self._user)
        except _FILE_FAILURES as error:
            return FileUploadResponse(path, error=_file_error(error))
        except errors.DiskFull as error:
            return FileUploadResponse(path, error=str(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            content = self.sandbox.files.read_bytes(_absolute(path), user=self._user)
        except _FILE_FAILURES as error:
            return FileDownloadResponse(path, error=_file_error(error))
        return FileDownloadResponse(path, content=content)


def _absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise errors.InvalidArgument(f"{path!r} is not an absolute path")
    return path


def _file_error(error: errors.BulkheadError) -> FileOperationError:
    if isinstance(error, errors.FileNotFound):
        return "file_not_found"
    if isinstance(error, errors.PermissionDenied):
        return "permission_denied"
    return "is_directory" if _files.names_a_directory(error) else "invalid_path"
