"""The blocking calls' counterpart of _tasks.py."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

from bulkhead import _content

T = TypeVar("T")

Data: TypeAlias = _content.Data
Body: TypeAlias = bytes | Iterator[bytes]

sleep = time.sleep
body = _content.content


def offload(work: Callable[[], T]) -> T:
    return work()


def finish(work: Callable[[], T]) -> T:
    """A further Ctrl-C does end the work, so that a person can always get out."""
    return work()


def consume(chunks: Iterator[bytes], reader: Callable[[Iterator[bytes]], T]) -> T:
    return reader(chunks)


class Background:
    """Work that goes on beside the caller's."""

    def __init__(self, work: Callable[[], None]) -> None:
        threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        """A thread cannot be stopped. It ends when its request does."""
