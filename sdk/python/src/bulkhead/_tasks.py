"""What the asynchronous calls need from asyncio. _threads.py has the same for the blocking ones."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeAlias, TypeVar

import anyio

from bulkhead import _content

T = TypeVar("T")

Data: TypeAlias = _content.Data | AsyncIterable[bytes]
Body: TypeAlias = bytes | AsyncIterator[bytes]

sleep = asyncio.sleep


async def offload(work: Callable[[], T]) -> T:
    """For work that would block the loop."""
    return await finish(lambda: asyncio.to_thread(work))


async def finish(work: Callable[[], Awaitable[T]]) -> T:
    """Does the work to its end. A cancellation takes effect afterwards."""
    task = asyncio.ensure_future(work())
    cancellation = None
    # A scope of anyio's would cancel again at each turn of the loop.
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    if cancellation:
        raise cancellation from (None if task.cancelled() else task.exception())
    return task.result()


def body(data: Data) -> Body:
    if isinstance(data, AsyncIterable):
        return aiter(data)
    content = _content.content(data)
    return content if isinstance(content, bytes) else _read_in_thread(content)


async def _read_in_thread(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece


async def consume(chunks: AsyncIterator[bytes], reader: Callable[[Iterator[bytes]], T]) -> T:
    """Lets a blocking reader pull the chunks, in a thread that has ended when this returns."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[bytes | None] = asyncio.Queue(4)

    async def pump() -> None:
        async for chunk in chunks:
            await queue.put(chunk)
        await queue.put(None)

    async def take() -> bytes | None:
        if not queue.empty():
            return queue.get_nowait()
        getter = asyncio.ensure_future(queue.get())
        await asyncio.wait([getter, pumping], return_when=asyncio.FIRST_COMPLETED)
        if pumping.done() and not getter.done() and queue.empty():
            getter.cancel()
            return pumping.result()
        return await getter

    def pull() -> Iterator[bytes]:
        while (chunk := asyncio.run_coroutine_threadsafe(take(), loop).result()) is not None:
            yield chunk

    # A thread of its own, since it may wait long, and the loop's few also look up names.
    executor = concurrent.futures.ThreadPoolExecutor(1)
    pumping = asyncio.ensure_future(pump())
    reading = loop.run_in_executor(executor, reader, pull())
    try:
        return await asyncio.shield(reading)
    finally:
        pumping.cancel()
        executor.shutdown(wait=False)
        await finish(lambda: asyncio.gather(pumping, reading, return_exceptions=True))


class Background:
    """Work that goes on beside the caller's."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._task = asyncio.ensure_future(work())

    async def stop(self) -> None:
        self._task.cancel()
        with contextlib.suppress(Exception):
            await finish(lambda: asyncio.gather(self._task, return_exceptions=True))
