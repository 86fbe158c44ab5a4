"""The commands that outlive a tool call of the OpenAI Agents SDK, which knows them by number."""

import asyncio
from collections import deque
from contextlib import aclosing, suppress

from agents.sandbox.errors import PtySessionNotFoundError
from agents.sandbox.session import pty_types
from agents.sandbox.session.pty_output import collect_pty_output

from bulkhead import AsyncProcess, errors

#: Of output that no call has asked for yet, the oldest is dropped beyond this.
_UNREAD_LIMIT = 4 * 2**20


class _Terminal:
    def __init__(self, process: AsyncProcess, takes_input: bool) -> None:
        self.process = process
        self.takes_input = takes_input
        self._unread: deque[bytes] = deque()
        self._lock = asyncio.Lock()
        self._news = asyncio.Event()
        self.reading = asyncio.ensure_future(self._read())
        self.reading.add_done_callback(lambda _: self._news.set())

    async def _read(self) -> None:
        since_trim = 0
        async with aclosing(self.process.output()) as output:
            async for piece in output:
                self._unread.append(piece.data)
                self._news.set()
                since_trim += len(piece.data)
                if since_trim > _UNREAD_LIMIT:
                    kept, since_trim = b"".join(self._unread)[-_UNREAD_LIMIT:], 0
                    self._unread.clear()
                    self._unread.append(kept)

    async def collect(self, wait_ms: int, max_tokens: int | None) -> tuple[bytes, int | None, bool]:
        """The output, its tokens if it was cut, and whether it was the last."""
        return await collect_pty_output(
            output_chunks=self._unread,
            output_lock=self._lock,
            output_notify=self._news,
            is_done=self.reading.done,
            yield_time_ms=wait_ms,
            max_output_tokens=max_tokens,
        )

    async def end(self) -> None:
        self.reading.cancel()
        await asyncio.gather(self.reading, return_exceptions=True)
        if not self.process.exit:
            with suppress(errors.BulkheadError):
                await self.process.kill()


class Terminals:
    def __init__(self) -> None:
        #: The one that was used longest ago is first.
        self._open: dict[int, _Terminal] = {}

    async def add(self, process: AsyncProcess, *, takes_input: bool) -> int:
        number = pty_types.allocate_pty_process_id(set(self._open))
        self._open[number] = _Terminal(process, takes_input)
        if len(self._open) > pty_types.PTY_PROCESSES_MAX:
            ended = (each for each, terminal in self._open.items() if terminal.reading.done())
            await self.end(next(ended, next(iter(self._open))))
        return number

    def _use(self, number: int) -> _Terminal:
        if number not in self._open:
            raise PtySessionNotFoundError(session_id=number)
        terminal = self._open[number] = self._open.pop(number)
        return terminal

    async def write(self, number: int, text: str) -> None:
        terminal = self._use(number)
        if not terminal.takes_input:
            # The framework's tool knows this error by its text.
            raise RuntimeError("stdin is not available for this process")
        # If the command has just ended, the next update says so.
        with suppress(errors.Conflict):
            await terminal.process.write(text)

    async def update(
        self, number: int, wait_ms: int, max_tokens: int | None
    ) -> pty_types.PtyExecUpdate:
        terminal = self._use(number)
        output, tokens, is_last = await terminal.collect(wait_ms, max_tokens)
        if not is_last:
            return pty_types.PtyExecUpdate(number, output, None, tokens)
        await self.end(number)
        if terminal.process.exit:
            return pty_types.PtyExecUpdate(None, output, terminal.process.exit["exit_code"], tokens)
        failure = None if terminal.reading.cancelled() else terminal.reading.exception()
        raise failure or PtySessionNotFoundError(session_id=number)

    async def end(self, number: int) -> None:
        if terminal := self._open.pop(number, None):
            await terminal.end()

    async def end_all(self) -> None:
        await asyncio.gather(*map(self.end, self._open))
