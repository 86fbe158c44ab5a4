"""The bodies of uploads, which are read piece by piece."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import IO, TypeAlias

from bulkhead.errors import InvalidArgument

CHUNK = 1 << 20

#: Text, which is sent as UTF-8; bytes; a file that is open in binary mode; or pieces of bytes.
Data: TypeAlias = str | bytes | bytearray | memoryview | IO[bytes] | Iterable[bytes]


def content(data: Data) -> bytes | Iterator[bytes]:
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if hasattr(data, "read"):
        return _checked(iter(lambda: data.read(CHUNK), b""))
    if isinstance(data, Iterable):
        return _checked(data)
    raise InvalidArgument(f"data is text, bytes or a binary file, not {type(data).__name__}")


def _checked(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        if not isinstance(piece, bytes | bytearray | memoryview):
            raise InvalidArgument(
                f"a piece of the data is {type(piece).__name__}, not bytes; open a file with 'rb'"
            )
        yield bytes(piece)
