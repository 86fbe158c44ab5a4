"""What the adapters share about a guest's files."""

from contextlib import aclosing

from bulkhead import AsyncSandbox, errors


def names_a_directory(error: errors.BulkheadError) -> bool:
    """The API has one code for every path of the wrong kind, and ends the message with errno's."""
    return isinstance(error, errors.InvalidArgument) and str(error).endswith(": Is a directory")


async def read_start(sandbox: AsyncSandbox, path: str, size: int, user: str | None) -> bytes:
    """Up to `size` bytes, whatever size the guest lists for the file."""
    data = bytearray()
    async with aclosing(sandbox.files.stream(path, user=user)) as chunks:
        async for chunk in chunks:
            data += chunk[: size - len(data)]
            if len(data) == size:
                break
    return bytes(data)


async def ensure_directory(sandbox: AsyncSandbox, path: str) -> None:
    """Makes it as root, as Docker does with a working directory."""
    if not await sandbox.files.exists(path, user="root"):
        await sandbox.files.mkdir(path, user="root")
