"""Writes what a guest has sent to the local disk, and trusts none of it.

Every name is opened from its directory's descriptor, and no link is followed. Links are made
last, once it is known where each leads. The rules are those of `bulkhead cp`, in docs/api.md.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import secrets
import stat
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bulkhead import _git
from bulkhead._content import CHUNK
from bulkhead.errors import BulkheadError, GuestFailed, IncompleteCopy, InvalidArgument

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: For a file that lists no size, as in /proc.
UNSIZED_MAX = 16 << 20
#: tarfile reads a member's headers into memory.
HEADERS_MAX = 1 << 20
REPORT_MAX = 64 << 10
PROBLEMS_MAX = 1000
LINK_STEPS_MAX = 40
#: These concern one member. Any other, such as a full disk, ends the copy.
FAULTS_OF_A_NAME = {
    errno.EACCES,
    errno.EEXIST,
    errno.EFBIG,
    errno.EILSEQ,
    errno.EINVAL,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
}

Parts = tuple[str, ...]


class Skip(Exception):
    """The reason for leaving one member out."""


class _Source(io.RawIOBase):
    """The chunks as a file that only goes forward, and gives no more than its budget."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self.budget = HEADERS_MAX
        self._tail = b""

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
        self._tail = (self._tail + target[:size])[-REPORT_MAX:]
        return size

    def report(self) -> list[str]:
        """The lines that follow the archive's last zero byte."""
        while self.read(REPORT_MAX):
            pass
        return self._tail.rpartition(b"\0")[2].decode(errors="replace").splitlines()


def _set_time(fd: int, mtime: float) -> None:
    with contextlib.suppress(OverflowError, ValueError):
        os.utime(fd, (mtime, mtime))


def _refuse_git(path: Path) -> None:
    if _git.contains(path):
        raise InvalidArgument(f"{path} is within git's own files; copy to another place")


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
                _set_time(fd, mtime)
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

    _refuse_git(path)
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

    def __init__(self, top: int, in_work_tree: bool) -> None:
        self._top = top
        self._in_work_tree = in_work_tree
        #: The files that this copy has written, and the directories that it has made.
        self._own: set[Parts] = set()
        self._directories: set[Parts] = {()}
        self._times: dict[Parts, float] = {}
        self._links: dict[Parts, str] = {}
        self.problems: list[str] = []

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Skip, OSError) as error:
            if isinstance(error, OSError) and error.errno not in FAULTS_OF_A_NAME:
                raise
            if len(self.problems) < PROBLEMS_MAX:
                reason = error.strerror if isinstance(error, OSError) else error
                self.problems.append(f"{name[:200]!r} was skipped: {reason}")

    def _was_there(self, parts: Parts) -> bool:
        return parts not in self._own and _git.has(self._top, "/".join(parts))

    def _check_git(self, directory: int, parts: Parts) -> None:
        name, is_dot_git = parts[-1], _git.is_dot_git(parts[-1])
        if parts in self._own:
            return
        if _git.is_repository(directory, name) or (is_dot_git and self._was_there(parts)):
            raise Skip("it is an existing repository of git's")
        if is_dot_git or _git.is_repository(directory, ".", name):
            above = (self._was_there((*parts[:depth], ".git")) for depth in range(len(parts)))
            if self._in_work_tree or any(above):
                raise Skip("it would make a repository inside an existing one")

    @contextlib.contextmanager
    def _entered(self, parts: Parts, mode: int = 0o777) -> Iterator[int]:
        """Makes the directories that are missing. The mode is the last one's."""
        fd = os.dup(self._top)
        try:
            for depth, name in enumerate(parts, 1):
                if parts[:depth] not in self._directories:
                    self._check_git(fd, parts[:depth])
                    with contextlib.suppress(FileExistsError):
                        bits = mode & 0o777 | 0o700 if depth == len(parts) else 0o777
                        os.mkdir(name, bits, dir_fd=fd)
                        self._own.add(parts[:depth])
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
                os.close(fd)
                fd = inner
                self._directories.add(parts[:depth])
            yield fd
        finally:
            os.close(fd)

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        parts = _parts(member.name)
        if member.isdir():
            with self._entered(parts, member.mode):
                self._times[parts] = member.mtime
            return
        if not parts or not (member.isreg() or member.issym()):
            raise Skip("it is no file, directory or symbolic link")
        with self._entered(parts[:-1]) as directory:
            self._check_git(directory, parts)
            if member.issym():
                self._links[parts] = member.linkname
            else:
                _write(directory, parts[-1], _contents(archive, member), member.mode, member.mtime)
                self._own.add(parts)

    def _stays_inside(self, link: Parts) -> bool:
        """Whether it leads to a part of this copy, or to nothing, and only through such parts."""
        here, ahead, steps = link[:-1], [link[-1]], 0
        while ahead:
            step = (*here, ahead.pop(0))
            if step[-1] == "..":
                if not here or here not in self._directories:
                    return False
                here = here[:-1]
            elif step in self._links:
                target, steps = self._links[step], steps + 1
                # Where .. leads after a link depends on how the file system compares names.
                if ".." in ahead or steps > LINK_STEPS_MAX or target[:1] in "/" or "\0" in target:
                    return False
                ahead[:0] = [part for part in target.split("/") if part not in ("", ".")]
            elif step not in self._directories and self._was_there(step):
                return False
            elif step not in self._own and _git.is_dot_git(step[-1]):
                # A repository may be made there later.
                return False
            else:
                here = step
        return True

    def finish(self) -> None:
        for parts in list(self._links):
            target = self._links.pop(parts)
            with self.attempt("/".join(parts)), self._entered(parts[:-1]) as directory:
                with contextlib.suppress(FileNotFoundError):
                    if stat.S_ISDIR(os.lstat(parts[-1], dir_fd=directory).st_mode):
                        raise Skip("it is a link, and a directory has that name")
                self._links[parts] = target
        safe = {parts for parts in self._links if self._stays_inside(parts)}
        for parts, target in self._links.items():
            with self.attempt("/".join(parts)), self._entered(parts[:-1]) as directory:
                if parts not in safe:
                    raise Skip("it is a link that leads out of the copy")
                self._check_git(directory, parts)
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(parts[-1], dir_fd=directory)
                os.symlink(target, parts[-1], dir_fd=directory)
        for parts in self._times.keys() & self._own:
            with self._entered(parts) as directory:
                _set_time(directory, self._times[parts])


def _contents(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[tuple[int, bytes]]:
    """The pieces with their offsets. extractfile() would fill in a sparse member's holes."""
    file = archive.fileobj
    assert file
    extents: Any = member.sparse
    for start, size in [(0, member.size)] if extents is None else extents:
        for offset in range(start, start + size, CHUNK):
            wanted = min(CHUNK, start + size - offset)
            piece = file.read(wanted)
            if len(piece) < wanted:
                raise tarfile.ReadError("it ends within a file")
            yield offset, piece
    yield member.size, b""


def unpack(chunks: Iterator[bytes], destination: Path) -> None:
    """Raises IncompleteCopy at the end, if it has left something out or the guest has."""
    _refuse_git(destination)
    source = _Source(chunks)
    try:
        with (
            tarfile.open(fileobj=source, mode="r|", bufsize=REPORT_MAX) as archive,
            _opened(destination) as top,
        ):
            tree = _Tree(top, _git.is_in_work_tree(destination))
            while member := archive.next():
                # tarfile would keep every member's headers.
                vars(archive)["members"].clear()
                # What is stored, which for a directory or a sparse file is less than its size.
                source.budget = HEADERS_MAX + max(archive.offset - member.offset_data, 0)
                with tree.attempt(member.name):
                    tree.add(archive, member)
            tree.finish()
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        if isinstance(error, BulkheadError):
            raise
        raise GuestFailed(f"the guest's archive is damaged: {error}") from None
    if problems := tree.problems + [repr(line) for line in source.report()]:
        raise IncompleteCopy(problems)
