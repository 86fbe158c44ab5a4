"""Prepares one sandbox, and tries something different in each of its forks at once."""

import asyncio

from bulkhead import AsyncSandbox


async def attempt(copy: AsyncSandbox, flags: str) -> str:
    async with copy:
        done = await copy.run(f"sort {flags} numbers | head -1", check=True)
        return f"sort {flags} begins with {done.stdout.strip()}"


async def main() -> None:
    async with await AsyncSandbox.create() as box:
        await box.files.write("numbers", "9\n10\n200\n")
        copies = await box.fork(2)
        print(*await asyncio.gather(*map(attempt, copies, ["-n", "-rn"])), sep="\n")


asyncio.run(main())
