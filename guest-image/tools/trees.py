"""Finds, sums and copies files between trees, whose links lead only within their own roots."""

import fnmatch
import os
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass

from system import SOURCE_DRIVE, Failure, resolve, run, scratch

WILDCARDS = frozenset("*?[")


def unpack_upload() -> str:
    root = scratch("upload")
    try:
        run("tar", "--extract", "--no-same-owner", "-p", "--file", SOURCE_DRIVE, "-C", root)
    except Failure as failure:
        raise Failure(f"cannot unpack the uploaded files: {failure}") from None
    return root


def names(root: str, pattern: str) -> list[str]:
    """What the pattern matches, as paths within the root."""
    found = [""]
    for part in os.path.normpath(f"/{pattern}").split("/"):
        if WILDCARDS.isdisjoint(part):
            found = [f"{each}/{part}" for each in found]
            continue
        found = [
            f"{each}/{name}"
            for each in found
            if os.path.isdir(resolve(root, each))
            for name in sorted(os.listdir(resolve(root, each)))
            if name == part or fnmatch.fnmatchcase(name, part.replace("[^", "[!"))
        ]
    found = [each for each in found if os.path.exists(resolve(root, each))]
    if not found and WILDCARDS.isdisjoint(pattern):
        raise Failure(f"there is no {pattern} to copy; it may be in .dockerignore")
    return found


def matches(root: str, pattern: str) -> list[tuple[str, str]]:
    """The name of each, and where it leads."""
    return [(os.path.basename(each), resolve(root, each)) for each in names(root, pattern)]


def digest(match: tuple[str, str], update: Callable[[bytes], None]) -> None:
    """Of names, modes and contents, and not of times."""
    name, path = match
    status = os.lstat(path)
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    update(ascii((name, status.st_mode, size, link)).encode())
    if stat.S_ISDIR(status.st_mode):
        for entry in sorted(os.listdir(path)):
            digest((f"{name}/{entry}", f"{path}/{entry}"), update)
    elif size:
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                update(chunk)


@dataclass
class Copier:
    root: str
    owner: tuple[int, int] | None  # None keeps each file's own
    mode: int | None = None

    def __post_init__(self) -> None:
        self._linked: dict[tuple[int, int], str] = {}

    def make_directory(self, path: str) -> str:
        """Takes a path within the root, and returns the real one."""
        real = resolve(self.root, path)
        if not os.path.isdir(real):
            self.make_directory(os.path.dirname(real).removeprefix(self.root))
            os.mkdir(real)
            os.chown(real, *(self.owner or (0, 0)))
        return real

    def contents(self, source: str, directory: str) -> None:
        for name in sorted(os.listdir(source)):
            self.copy(f"{source}/{name}", f"{directory}/{name}")

    def copy(self, source: str, real: str) -> None:
        status = os.lstat(source)
        if stat.S_ISDIR(status.st_mode):
            # A link such as /lib stays, and what it leads to is filled.
            if os.path.isdir(existing := resolve(self.root, real.removeprefix(self.root))):
                self.contents(source, existing)
                if existing != real:
                    return
            else:
                self._clear(real)
                os.mkdir(real)
                self.contents(source, real)
        else:
            self._clear(real)
            self._make(source, real, status)
        self._describe(source, real, status)

    def _clear(self, real: str) -> None:
        if os.path.isdir(real) and not os.path.islink(real):
            raise Failure(
                f"{real.removeprefix(self.root)} is a directory, which a file cannot replace"
            )
        if os.path.lexists(real):
            os.unlink(real)

    def _make(self, source: str, real: str, status: os.stat_result) -> None:
        first = self._linked.setdefault((status.st_dev, status.st_ino), real)
        if first != real and status.st_nlink > 1:
            os.link(first, real, follow_symlinks=False)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            shutil.copyfile(source, real, follow_symlinks=False)
        else:
            os.mknod(real, status.st_mode, status.st_rdev)

    def _describe(self, source: str, real: str, status: os.stat_result) -> None:
        os.lchown(real, *(self.owner or (status.st_uid, status.st_gid)))
        shutil.copystat(source, real, follow_symlinks=False)
        if self.mode is not None and not stat.S_ISLNK(status.st_mode):
            os.chmod(real, self.mode)
