"""A program for E2B's asynchronous Python SDK, of either version."""

import asyncio

from e2b import AsyncSandbox

from blocking import EURO


async def main():
    created = await AsyncSandbox.create()
    sandbox = await AsyncSandbox.connect(created.sandbox_id)
    results = await asyncio.gather(*(sandbox.commands.run(f"echo {n}") for n in range(4)))
    assert [each.stdout for each in results] == [f"{n}\n" for n in range(4)]
    pieces = []
    await sandbox.commands.run(EURO, on_stdout=pieces.append)
    assert pieces == ["€"]

    events = asyncio.Queue()
    await sandbox.files.make_dir("watched/below")
    watch = await sandbox.files.watch_dir("watched", on_event=events.put_nowait, recursive=True)
    await sandbox.files.write("watched/below/new", "text")
    assert (await events.get()).name == "below/new"
    await watch.stop()

    await sandbox.pause()
    await sandbox.connect()
    assert await sandbox.files.read("watched/below/new") == "text"
    assert await sandbox.kill()


asyncio.run(main())
