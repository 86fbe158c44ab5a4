"""Commands in a sandbox: their output, input, terminals and ends."""

from __future__ import annotations

import base64
import builtins
import codecs
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Literal

from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, _tasks, errors, types
from bulkhead._async.http import AsyncHttp, AsyncPart
from bulkhead._call import Call
from bulkhead._options import AnyPath, CommandOptions, Duration, Listener
from bulkhead._results import Output, Result

Decoder = codecs.getincrementaldecoder("utf-8")


def _bytes(text: str, exact: str | None) -> bytes:
    return text.encode() if exact is None else base64.b64decode(exact)


class AsyncProcess(AsyncPart):
    """A command that has been started. It remembers how far its output has been read."""

    def __init__(self, http: AsyncHttp, sandbox: str, pid: int, offset: int = 0) -> None:
        super().__init__(http, sandbox)
        self.pid = pid
        #: How many bytes of output have been read. attach() takes it, to go on from there.
        self.offset = offset
        #: How the command ended, once its output has been read to the end.
        self.exit: types.Exit | None = None
        #: How much output the guest no longer kept when it was asked for.
        self.omitted_bytes = 0
        self._decoders: dict[Literal["stdout", "stderr"], codecs.IncrementalDecoder] = {
            "stdout": Decoder("replace"),
            "stderr": Decoder("replace"),
        }

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.pid} in {self._id}>"

    def output(self) -> AsyncGenerator[Output, None]:
        """Yields the output that has not been read yet, as it comes, until the command ends."""
        return self._output(None, None)

    async def _output(
        self, launch: Call[object] | None, on_start: Callable[[], None] | None
    ) -> AsyncGenerator[Output, None]:
        def request() -> Call[object]:
            return launch or api.attach_command(self._id, self.pid)

        if self.exit:
            return
        after = None if launch else str(self.offset)
        async with aclosing(self._http.follow(request, after=after, last="exit")) as events:
            async for name, data, position in events:
                self.offset = int(position or self.offset)
                if name == "start" and launch:
                    self.pid, launch = data["pid"], None
                    if on_start:
                        on_start()
                elif name in ("stdout", "stderr"):
                    stream: Literal["stdout", "stderr"] = "stdout" if name == "stdout" else "stderr"
                    raw = _bytes(data.get("text", ""), data.get("base64"))
                    yield Output(stream, raw, self._decoders[stream].decode(raw))
                elif name == "gap":
                    self.omitted_bytes += data["bytes"]
                elif name == "exit":
                    self.exit = data
        for stream, decoder in self._decoders.items():
            if rest := decoder.decode(b"", final=True):
                yield Output(stream, b"", rest)

    async def _collect(
        self,
        output: AsyncGenerator[Output, None],
        on_stdout: Listener | None,
        on_stderr: Listener | None,
    ) -> Result:
        kept: dict[str, list[bytes]] = {"stdout": [], "stderr": []}
        async with aclosing(output):
            async for piece in output:
                kept[piece.stream].append(piece.data)
                listener = on_stdout if piece.stream == "stdout" else on_stderr
                if listener and piece.text:
                    listener(piece.text)
        assert self.exit
        return Result(
            pid=self.pid,
            exit_code=self.exit["exit_code"],
            cause=self.exit["cause"],
            signal=self.exit.get("signal"),
            stdout_bytes=b"".join(kept["stdout"]),
            stderr_bytes=b"".join(kept["stderr"]),
            omitted_bytes=self.omitted_bytes,
        )

    async def result(
        self,
        *,
        check: bool = False,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
    ) -> Result:
        """Waits for the end, and returns it with the output that had not been read yet."""
        result = await self._collect(self.output(), on_stdout, on_stderr)
        return result.check() if check else result

    async def wait(self, timeout: Duration | None = None) -> types.Exit:
        """Waits for the end, and reads no output. A timeout raises RequestTimeout."""
        # For the API, 0 is no limit, and none is an hour.
        limit = 0 if timeout is None else _options.milliseconds(timeout) or 1
        call = api.wait_command(self._id, self.pid, timeout_ms=limit)
        return await self._http.call(call, patient=True)

    async def info(self) -> types.Process:
        return await self._http.call(api.get_command(self._id, self.pid))

    async def write(self, data: _tasks.Data, *, close: bool = False) -> None:
        """Sends input. The command needs stdin=True or a terminal."""
        call = api.send_input(self._id, self.pid, close=close or None)
        await self._http.call(call, _tasks.body(data), patient=True)

    async def close_input(self) -> None:
        await self.write(b"", close=True)

    async def resize(self, columns: int, rows: int) -> None:
        call = api.resize_terminal(self._id, self.pid, columns=columns, rows=rows)
        await self._http.call(call, repeatable=True)

    async def signal(self, signal: int, *, tree: bool = False) -> None:
        """With `tree`, also to every process that the command has started."""
        await self._http.call(api.signal_command(self._id, self.pid, signal=signal, tree=tree))

    async def kill(self) -> None:
        """Kills the command and every process that it has started."""
        await self._http.call(api.kill_command(self._id, self.pid), repeatable=True)


class AsyncCommands(AsyncPart):
    """A command is a line for the shell, or a list of a program and its arguments."""

    async def run(
        self,
        command: str | Sequence[AnyPath],
        *,
        input: _tasks.Data | None = None,
        check: bool = False,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
        **options: Unpack[CommandOptions],
    ) -> Result:
        """Runs a command to its end, and returns all of its output. An interrupt kills it."""
        fields = _options.command(command, options)
        body = None if input is None else _tasks.body(input)
        launch = api.run_command(
            self._id, **fields, stdin=body is not None or None, kill_on_disconnect=True
        )
        process = AsyncProcess(self._http, self._id, 0)
        feeders: list[_tasks.Background] = []
        failures: list[Exception] = []

        async def kill() -> None:
            with suppress(errors.BulkheadError):
                await process.kill()

        async def feed() -> None:
            try:
                await process.write(body or b"", close=True)
            except Exception as error:  # noqa: BLE001 - run() raises it
                # A command need not read all of its input.
                if not isinstance(error, errors.Conflict):
                    failures.append(error)
                    await kill()

        def on_start() -> None:
            if body is not None:
                feeders.append(_tasks.Background(feed))

        try:
            result = await process._collect(process._output(launch, on_start), on_stdout, on_stderr)
        except BaseException as error:
            # After a failure of the API's, a kill would fail too, or wake a suspended sandbox.
            if process.pid and not process.exit and not isinstance(error, errors.BulkheadError):
                await _tasks.finish(kill)
            raise
        finally:
            for feeder in feeders:
                await feeder.stop()
        if failures and (result.signal or not isinstance(failures[0], errors.BulkheadError)):
            raise failures[0]
        if result.omitted_bytes:
            raise errors.OutputLost(result)
        return result.check() if check else result

    async def capture(
        self,
        command: str | Sequence[AnyPath],
        *,
        limit: int | None = None,
        **options: Unpack[CommandOptions],
    ) -> Result:
        """Like run(), but returns only the first `limit` bytes of each stream, by default 1 MiB.

        The rest does not cross the network. An interrupt leaves the command running.
        """
        call = api.run_to_end(self._id, **_options.command(command, options), output_limit=limit)
        done = await self._http.call(call, patient=True)
        return Result(
            pid=done["pid"],
            exit_code=done["exit_code"],
            cause=done["cause"],
            signal=done.get("signal"),
            stdout_bytes=_bytes(done["stdout"], done.get("stdout_base64")),
            stderr_bytes=_bytes(done["stderr"], done.get("stderr_base64")),
            omitted_bytes=done["omitted_bytes"],
        )

    async def start(
        self,
        command: str | Sequence[AnyPath],
        *,
        stdin: bool = False,
        terminal: bool | tuple[int, int] = False,
        **options: Unpack[CommandOptions],
    ) -> AsyncProcess:
        """Starts a command that outlives this client. `terminal` may be (columns, rows)."""
        size: types.CommandTerminal | None = {} if terminal else None
        if isinstance(terminal, tuple):
            size = {"columns": terminal[0], "rows": terminal[1]}
        fields = _options.command(command, options)
        started = await self._http.call(
            api.run_command(self._id, **fields, stdin=stdin or None, terminal=size, background=True)
        )
        return self.attach(started["pid"])

    def attach(self, pid: int, *, offset: int = 0) -> AsyncProcess:
        """A command that is running or has ended lately, with its output from that byte on."""
        return AsyncProcess(self._http, self._id, pid, offset)

    async def list(self) -> builtins.list[types.Process]:
        return (await self._http.call(api.list_commands(self._id)))["commands"]
