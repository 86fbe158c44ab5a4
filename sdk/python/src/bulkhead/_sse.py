"""Splits a stream of server-sent events."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from bulkhead.errors import BulkheadError


class Event(NamedTuple):
    name: str
    data: Any
    id: str | None


class Parser:
    """An event counts only once its blank line has come, so a broken stream yields no half."""

    def __init__(self) -> None:
        self._rest = b""
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> list[Event]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        events = []
        for line in lines:
            name, _, value = line.removesuffix(b"\r").partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data" and name in self._fields:
                self._fields[name] += b"\n" + value
            elif name:
                self._fields[name] = value
            elif line in (b"", b"\r"):
                fields, self._fields = self._fields, {}
                if b"data" in fields:
                    events.append(_event(fields))
        return events


def _event(fields: dict[bytes, bytes]) -> Event:
    try:
        position = fields[b"id"].decode() if b"id" in fields else None
        return Event(fields.get(b"event", b"").decode(), json.loads(fields[b"data"]), position)
    except ValueError as error:
        raise BulkheadError(f"the server sent an event that is not JSON: {error}") from None
