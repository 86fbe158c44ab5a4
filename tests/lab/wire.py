"""The frames that pass between a client, the supervisor and the agent in a lab host.

The host has one byte stream to the outside, so each command gets a channel number on it.
"""

import enum
import io
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

HEADER = struct.Struct("<IBI")


class Kind(enum.IntEnum):
    READY = 1  # the host has booted; the names of units that failed
    START = 2  # a command, as NUL-separated arguments
    KILL = 3  # the command's client has gone
    STDOUT = 4
    STDERR = 5
    EXIT = 6  # one byte of status, as a shell reports it
    STOP = 7  # for the supervisor: throw the host away
    CUT = 8  # for the supervisor: cut the host's power, and boot it again
    REBOOT = 9  # for the supervisor: the host is about to end by itself; boot it again


class Frame(NamedTuple):
    kind: Kind
    data: bytes = b""
    channel: int = 0


class Link:
    """A stream of frames that one thread reads and any thread may write."""

    def __init__(self, stream: io.RawIOBase) -> None:
        self._stream = stream
        self._sending = threading.Lock()

    def send(self, frame: Frame) -> None:
        rest = memoryview(HEADER.pack(frame.channel, frame.kind, len(frame.data)) + frame.data)
        with self._sending:
            while rest:
                rest = rest[self._stream.write(rest) :]

    def __iter__(self) -> Iterator[Frame]:
        """Yields frames until the other end goes away."""
        try:
            while True:
                channel, kind, size = HEADER.unpack(self._read(HEADER.size))
                yield Frame(Kind(kind), self._read(size), channel)
        except (EOFError, ConnectionError):
            return

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            more = self._stream.read(size - len(data))
            if not more:
                raise EOFError
            data += more
        return data
