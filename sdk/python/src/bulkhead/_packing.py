"""Turns a local tree into a stream of tar, without holding a file in memory."""

from __future__ import annotations

import os
import re
import stat
import tarfile
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from bulkhead._content import CHUNK
from bulkhead.errors import InvalidArgument


class Filter(Protocol):
    def omits(self, name: str, is_directory: bool) -> bool:
        """Whether this path from the top stays out of the archive."""

    def searches(self, name: str) -> bool:
        """Whether a directory that stays out may hold something that does not."""


class Exclusions:
    """The patterns of `bulkhead cp --exclude`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        #: For each: whether it is for the whole path, whether only for directories, and itself.
        self._rules: list[tuple[bool, bool, re.Pattern[str]]] = []
        for pattern in patterns:
            parts = [part for part in pattern.split("/") if part not in ("", ".")]
            compiled = _compile("/".join(parts), "exclude", deep=False)
            self._rules.append(("/" in pattern.rstrip("/"), pattern.endswith("/"), compiled))

    def omits(self, name: str, is_directory: bool) -> bool:
        return any(
            pattern.fullmatch(name if anchored else name.rpartition("/")[2])
            for anchored, for_directories, pattern in self._rules
            if is_directory or not for_directories
        )

    def searches(self, name: str) -> bool:
        return False


class Context:
    """The lines of a .dockerignore. With `only`, every path that is not in it stays out too."""

    def __init__(self, lines: Sequence[str], only: Container[str] | None = None) -> None:
        self._only = only
        self._rules: list[tuple[bool, re.Pattern[str]]] = []
        for line in lines:
            text = line.strip(" \t")
            parts = [p for p in text.removeprefix("!").lstrip().split("/") if p not in ("", ".")]
            if parts and not line.startswith("#"):
                compiled = _compile("/".join(parts), ".dockerignore", deep=True)
                self._rules.append((not text.startswith("!"), compiled))

    def _is_listed(self, name: str) -> bool:
        return self._only is None or name in self._only

    def omits(self, name: str, is_directory: bool) -> bool:
        verdicts = (omits for omits, pattern in reversed(self._rules) if pattern.fullmatch(name))
        return not self._is_listed(name) or next(verdicts, False)

    def searches(self, name: str) -> bool:
        return self._is_listed(name) and not all(omits for omits, _ in self._rules)


def _compile(pattern: str, origin: str, *, deep: bool) -> re.Pattern[str]:
    """As fnmatch(3). If `deep`, ** spans slashes, and a directory's pattern covers all below it."""

    def translate(token: str) -> str:
        if token.startswith("**"):
            return "(?:.*/)?" if token.endswith("/") else ".*"
        if len(token) > 2 and token[0] == "[":
            members = re.sub(r"^[!^]", "^", token[1:-1].replace("[", r"\["))
            return f"(?!/)[{members}]"
        return {"*": "[^/]*", "?": "[^/]"}.get(token, re.escape(token[-1]))

    pattern = pattern if deep else re.sub(r"(?<!\\)\*+", "*", pattern)
    tokens = re.findall(r"\*\*+/?|\[[!^]?\]?[^\]]*\]|\\.|.", pattern)
    try:
        return re.compile("".join(map(translate, tokens)) + ("(?:/.*)?" if deep else ""), re.DOTALL)
    except re.error as error:
        raise InvalidArgument(f"{origin}: {pattern!r} is no pattern: {error.msg}") from None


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
