"""Turns a local tree into a stream of tar, without holding a file in memory."""

from __future__ import annotations

import fnmatch
import os
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from bulkhead._content import CHUNK


class Filter(Protocol):
    def omits(self, name: str, is_directory: bool) -> bool:
        """Whether this path from the top stays out of the archive."""

    def searches(self, name: str) -> bool:
        """Whether a directory that stays out may hold something that does not."""


class Exclusions:
    """The patterns of `bulkhead cp --exclude`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns

    def omits(self, name: str, is_directory: bool) -> bool:
        parts = name.split("/")
        for pattern in self._patterns:
            wanted = [part for part in pattern.split("/") if part not in ("", ".")]
            own = parts if "/" in pattern.rstrip("/") else parts[-1:]
            same = len(own) == len(wanted) and all(map(fnmatch.fnmatchcase, own, wanted))
            if same and (is_directory or not pattern.endswith("/")):
                return True
        return False

    def searches(self, name: str) -> bool:
        return False


def pack(top: Path, chosen: Filter) -> Iterator[bytes]:
    """Equal trees give equal archives. Links stay links; devices, sockets and FIFOs stay out."""
    pending = bytearray()
    for name in _walk(top, "", chosen):
        for piece in _member(top / name, name):
            pending += piece
            if len(pending) >= CHUNK:
                yield bytes(pending)
                pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def _walk(top: Path, prefix: str, chosen: Filter) -> Iterator[str]:
    with os.scandir(top / prefix) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        name, is_directory = prefix + entry.name, entry.is_dir(follow_symlinks=False)
        omitted = chosen.omits(name, is_directory)
        if not omitted:
            yield name
        if is_directory and (not omitted or chosen.searches(name)):
            yield from _walk(top, f"{name}/", chosen)


def _member(path: Path, name: str) -> Iterator[bytes]:
    status = path.lstat()
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    if stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        member.size = status.st_size
    else:
        return
    yield member.tobuf(tarfile.GNU_FORMAT, "utf-8")
    if not member.size:
        return
    with path.open("rb") as file:
        left = member.size
        while left:
            piece = file.read(min(left, CHUNK))
            if not piece:
                raise OSError(f"{path} became shorter while it was being read")
            left -= len(piece)
            yield piece
    yield bytes(-member.size % tarfile.BLOCKSIZE)
