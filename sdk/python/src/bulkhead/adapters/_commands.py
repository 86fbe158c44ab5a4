"""Commands as the frameworks want them: of any length, and with only the end of their output."""

import asyncio
import json
import shlex
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

import anyio
from typing_extensions import Unpack

from bulkhead import AsyncProcess, AsyncSandbox, CommandOptions, Output, errors

#: For frameworks that set no limit, so that a guest cannot fill our memory.
OUTPUT_LIMIT = 100 * 2**20
#: Linux takes an argument of 128 KiB, and the API a request of 1 MiB.
_LONGEST_COMMAND = 100_000
#: What a shell or `docker exec` exits with when it cannot start the command.
START_FAILURES: dict[type[errors.BulkheadError], int] = {
    errors.CommandNotFound: 127,
    errors.CommandNotExecutable: 126,
    errors.DirectoryNotFound: 126,
    errors.UserNotFound: 126,
}


class Tail:
    """The last bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self.truncated = False

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > self._limit:
            del self._kept[: len(self._kept) - self._limit]
            self.truncated = True

    def __bytes__(self) -> bytes:
        return bytes(self._kept)


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    #: The API's cause of the exit, or the code of the error that kept it from starting.
    cause: str
    stdout: bytes
    stderr: bytes
    truncated: bool = False


def is_too_long(command: str | Sequence[str]) -> bool:
    return len(json.dumps(command)) > _LONGEST_COMMAND


def script_file(line: str) -> tuple[str, str]:
    """The path and the text of a script that removes itself, and then runs the line."""
    path = f"/tmp/.bulkhead-{uuid.uuid4().hex}"
    return path, f"/bin/rm -f {path}; {line}\n"


async def despite_cancellation(work: Awaitable[object]) -> None:
    """For cleaning up. The work goes on even if its caller is cancelled again."""
    with anyio.CancelScope(shield=True):
        await asyncio.shield(work)


async def start(
    sandbox: AsyncSandbox,
    argv: Sequence[str],
    *,
    stdin: bool = False,
    terminal: bool = False,
    **options: Unpack[CommandOptions],
) -> AsyncProcess:
    """If it is cancelled, it leaves no command running."""
    if is_too_long(argv):
        path, text = script_file(f"exec {shlex.join(argv)}")
        await sandbox.files.write(path, text, mode=0o600, user=options.get("user"))
        argv = ["/bin/sh", path]
    starting = asyncio.ensure_future(
        sandbox.commands.start(argv, stdin=stdin, terminal=terminal, **options)
    )

    async def undo() -> None:
        with suppress(errors.BulkheadError):
            await (await starting).kill()

    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        await despite_cancellation(undo())
        raise


async def execute(
    sandbox: AsyncSandbox,
    argv: Sequence[str],
    *,
    input: str | bytes | None = None,
    limit: int = OUTPUT_LIMIT,
    on_output: Callable[[Output], Awaitable[None]] | None = None,
    **options: Unpack[CommandOptions],
) -> Outcome:
    """Keeps the last `limit` bytes of each stream. If it fails or is cancelled, it kills."""
    try:
        process = await start(sandbox, argv, stdin=bool(input), **options)
    except tuple(START_FAILURES) as error:
        return Outcome(START_FAILURES[type(error)], error.code, b"", f"{error}\n".encode())
    stdout, stderr = Tail(limit), Tail(limit)

    async def read() -> None:
        async with aclosing(process.output()) as output:
            async for piece in output:
                (stdout if piece.stream == "stdout" else stderr).add(piece.data)
                if on_output:
                    await on_output(piece)

    async def write() -> None:
        # A command need not read all of its input.
        with suppress(errors.Conflict):
            await process.write(input or b"", close=True)

    reading = asyncio.ensure_future(read())
    tasks = [reading, asyncio.ensure_future(write())] if input else [reading]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in (*done, reading):
            await task
    except BaseException:
        with suppress(errors.BulkheadError):
            await despite_cancellation(process.kill())
        raise
    finally:
        for task in tasks:
            task.cancel()
    assert process.exit
    truncated = stdout.truncated or stderr.truncated or process.omitted_bytes > 0
    exit_code, cause = process.exit["exit_code"], process.exit["cause"]
    return Outcome(exit_code, cause, bytes(stdout), bytes(stderr), truncated)
