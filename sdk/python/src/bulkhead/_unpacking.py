"""Writes what a guest has sent to the local disk, and trusts none of it.

Every name is opened from its directory's descriptor, and no link is followed. Links are made
last, once it is known where each leads. The rules are those of `bulkhead cp`, in docs/api.md.
"""

from __future__ import annotations

import contextlib
import io
import os
import secrets
import stat
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bulkhead import _git
from bulkhead._content import CHUNK
from bulkhead.errors import BulkheadError, GuestFailed, IncompleteCopy

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: For a file that lists no size, as in /proc.
UNSIZED_MAX = 16 << 20
#: tarfile reads a member's headers into memory.
HEADERS_MAX = 1 << 20
REPORT_MAX = 64 << 10
PROBLEMS_MAX = 1000
LINK_STEPS_MAX = 40

Parts = tuple[str, ...]


class Skip(Exception):
    """The reason for leaving one member out."""


class _Source(io.RawIOBase):
    """The chunks as a file that only goes forward, and gives no more than its budget."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self.budget = HEADERS_MAX
        self.tail = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        while not self._rest:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._rest = memoryview(chunk)
        target = memoryview(buffer)
        size = min(len(target), len(self._rest))
        self.budget -= size
        if self.budget < 0:
            raise GuestFailed("the guest's archive has an overlong header or report")
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        self.tail = bytes(target[:size]) if size > REPORT_MAX else self.tail + bytes(target[:size])
        self.tail = self.tail[-REPORT_MAX:]
        return size

    def report(self) -> list[str]:
        """The lines that follow the archive's last zero byte."""
        while self.read(REPORT_MAX):
            pass
        return self.tail.rpartition(b"\0")[2].decode(errors="replace").splitlines()


def _write(
    directory: int,
    name: str,
    pieces: Iterable[tuple[int, bytes]],
    mode: int,
    mtime: float | None = None,
) -> None:
    """Replaces the name in one step, so nothing is written through a link, hard or symbolic."""
    temporary = f".bulkhead-{secrets.token_hex(8)}"
    fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777, dir_fd=directory)
    try:
        with open(fd, "wb") as file:
            for offset, piece in pieces:
                is_hole = piece == bytes(len(piece))
                file.seek(offset + len(piece) * is_hole)
                file.write(b"" if is_hole else piece)
            file.truncate()
            if mtime is not None:
                with contextlib.suppress(OverflowError, ValueError):
                    os.utime(fd, (mtime, mtime))
        os.rename(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        os.unlink(temporary, dir_fd=directory)
        raise


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    if os.open not in os.supports_dir_fd:
        raise BulkheadError("download() needs Linux or macOS; use stream() or read_archive()")
    path.mkdir(parents=True, exist_ok=True)
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)


def save(chunks: Iterator[bytes], path: Path, mode: int, size: int | None) -> None:
    """Writes one file, and cuts it off at the size that the guest listed, if that is known."""
    limit = UNSIZED_MAX if size == 0 else size
    cut = False

    def pieces() -> Iterator[tuple[int, bytes]]:
        nonlocal cut
        offset = 0
        for chunk in chunks:
            if limit is not None and offset + len(chunk) > limit:
                cut = True
                yield offset, chunk[: limit - offset]
                return
            yield offset, chunk
            offset += len(chunk)

    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory; name the file to write")
    with _opened(path.parent) as directory:
        _write(directory, path.name, pieces(), mode)
    if cut:
        raise IncompleteCopy([f"{path.name!r} was cut off at {limit} bytes"])


def _parts(name: str) -> Parts:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise Skip("its name leads out of the destination")
    return parts


class _Tree:
    """The destination, and what has been put there."""

    def __init__(self, top: int) -> None:
        self._top = top
        #: The directories that this copy has made, which alone may become git's.
        self._new: set[Parts] = set()
        self._directories: dict[Parts, float] = {}
        self._files: set[Parts] = set()
        self._links: dict[Parts, str] = {}
        self.problems: list[str] = []

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Skip, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
            if len(self.problems) < PROBLEMS_MAX:
                reason = error.strerror if isinstance(error, OSError) else error
                self.problems.append(f"{name!r} was skipped: {reason}")

    def _check(self, directory: int, parts: Parts) -> None:
        if parts not in self._new and (reason := _git.objection(directory, parts[-1])):
            inside_new = any(
                parts[:n] in self._new and _git.is_dot_git(parts[n - 1])
                for n in range(1, len(parts))
            )
            if not inside_new:
                raise Skip(reason)

    @contextlib.contextmanager
    def _entered(self, parts: Parts, mode: int = 0o777) -> Iterator[int]:
        fd = os.dup(self._top)
        try:
            for depth, name in enumerate(parts, 1):
                if parts[:depth] not in self._directories:
                    self._check(fd, parts[:depth])
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(
                            name, mode & 0o777 | 0o700 if depth == len(parts) else 0o777, dir_fd=fd
                        )
                        self._new.add(parts[:depth])
                if not stat.S_ISDIR(os.lstat(name, dir_fd=fd).st_mode):
                    raise Skip(f"{name!r} is in the way, and is no directory")
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
                os.close(fd)
                fd = inner
            yield fd
        finally:
            os.close(fd)

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        parts = _parts(member.name)
        if member.isdir():
            with self._entered(parts, member.mode):
                self._directories[parts] = member.mtime
        elif not parts:
            raise Skip("it would replace the destination")
        elif member.issym():
            self._links[parts] = member.linkname
        elif member.isreg():
            with self._entered(parts[:-1]) as directory:
                self._check(directory, parts)
                _write(directory, parts[-1], _contents(archive, member), member.mode, member.mtime)
            self._files.add(parts)
        else:
            raise Skip("it is no file, directory or symbolic link")

    def _stays_inside(self, link: Parts) -> bool:
        """Whether it leads to something of this copy's or to nothing, only through such."""
        here, ahead, steps = link[:-1], [link[-1]], 0
        while ahead:
            name = ahead.pop(0)
            if name == "..":
                if not here or here not in self._directories:
                    return False
                here = here[:-1]
            elif (step := (*here, name)) in self._links:
                target, steps = self._links[step], steps + 1
                if not target or target[0] == "/" or "\0" in target or steps > LINK_STEPS_MAX:
                    return False
                if self._exists(step):
                    return False
                ahead[:0] = [part for part in target.split("/") if part not in ("", ".")]
            else:
                here = step
                if here not in self._files and here not in self._directories and self._exists(here):
                    return False
        return True

    def _exists(self, parts: Parts) -> bool:
        try:
            os.lstat("/".join(parts), dir_fd=self._top)
        except FileNotFoundError:
            return False
        except OSError:
            return True
        return True

    def finish(self) -> None:
        safe = {parts for parts in self._links if self._stays_inside(parts)}
        for parts, target in self._links.items():
            with self.attempt("/".join(parts)):
                if parts not in safe:
                    raise Skip("it is a link that leads out of the copy")
                with self._entered(parts[:-1]) as directory:
                    self._check(directory, parts)
                    os.symlink(target, parts[-1], dir_fd=directory)
        for parts, mtime in self._directories.items():
            if parts in self._new:
                with (
                    self._entered(parts) as directory,
                    contextlib.suppress(OverflowError, ValueError),
                ):
                    os.utime(directory, (mtime, mtime))


def _contents(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[tuple[int, bytes]]:
    file = archive.extractfile(member)
    assert file
    offset = 0
    while piece := file.read(CHUNK):
        yield offset, piece
        offset += len(piece)


def unpack(chunks: Iterator[bytes], destination: Path) -> None:
    source = _Source(chunks)
    if _git.contains(destination):
        raise IncompleteCopy([f"{destination} is within git's own files"])
    try:
        with (
            tarfile.open(fileobj=source, mode="r|", bufsize=REPORT_MAX) as archive,
            _opened(destination) as top,
        ):
            tree = _Tree(top)
            while member := archive.next():
                source.budget = HEADERS_MAX + max(member.size, 0)
                with tree.attempt(member.name):
                    tree.add(archive, member)
            tree.finish()
    except tarfile.TarError as error:
        raise GuestFailed(f"the guest's archive is damaged: {error}") from None
    if problems := tree.problems + [repr(line) for line in source.report()]:
        raise IncompleteCopy(problems)
