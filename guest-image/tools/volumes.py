"""Formats a volume, replays its journal, and reads and writes its files."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import BinaryIO

from system import SOURCE_DRIVE, TARGET_DRIVE, Failure, Json, answer, mounted, resolve, run

ENTRIES_MAX = 2500
CODES = {
    errno.ENOENT: "missing",
    errno.ENOTDIR: "missing",
    errno.EEXIST: "exists",
    errno.ENOSPC: "full",
}
TYPES = {stat.S_IFDIR: "directory", stat.S_IFREG: "file", stat.S_IFLNK: "symlink"}


def describe(root: str, path: str) -> Json:
    status = os.lstat(path)
    inside = path.removeprefix(root) or "/"
    return {
        "name": os.path.basename(inside),
        "path": inside,
        "type": TYPES.get(stat.S_IFMT(status.st_mode), "unknown"),
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "uid": status.st_uid,
        "gid": status.st_gid,
        "atime": status.st_atime_ns // 1000,
        "mtime": status.st_mtime_ns // 1000,
        "ctime": status.st_ctime_ns // 1000,
    } | ({"target": os.readlink(path)} if stat.S_ISLNK(status.st_mode) else {})


def walk(path: str, depth: int) -> Iterator[str]:
    for entry in sorted(os.scandir(path), key=lambda each: each.name):
        yield entry.path
        if depth > 1 and entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path, depth - 1)


def pour(source: BinaryIO, sink: BinaryIO) -> None:
    while chunk := source.read(1 << 20):
        sink.write(chunk)
    sink.flush()


def list_directory(root: str, path: str, request: Json) -> Json:
    entries = []
    for each in walk(path, request.get("depth", 1)):
        entries.append(describe(root, each))
        if len(entries) > ENTRIES_MAX:
            raise Failure(f"there are more than {ENTRIES_MAX} entries", "invalid")
    return {"entries": entries}


def update(root: str, path: str, request: Json) -> Json:
    os.chown(path, request.get("uid", -1), request.get("gid", -1))
    if "mode" in request:
        os.chmod(path, request["mode"])
    return describe(root, path)


def make_directory(root: str, path: str, request: Json) -> Json:
    if request.get("force"):
        os.makedirs(path, exist_ok=True)
    else:
        os.mkdir(path)
    return update(root, path, request)


def write(root: str, path: str, request: Json) -> Json:
    """One that breaks off leaves the old file as it was."""
    if request.get("force") is False and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if request.get("force"):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{os.path.dirname(path)}/.{os.urandom(8).hex()}"
    with open(os.open(os.path.dirname(path), os.O_TMPFILE | os.O_WRONLY, 0o644), "wb") as file:
        pour(sys.stdin.buffer, file)
        descriptors = os.open("/proc/self/fd", os.O_RDONLY)
        os.link(str(file.fileno()), draft, src_dir_fd=descriptors)
    if os.path.exists(path):
        request = describe(root, path) | request
    os.replace(draft, path)
    return update(root, path, request)


def remove(root: str, path: str, request: Json) -> Json:
    os.lstat(path)
    if path == root:
        raise Failure("the volume's root cannot be removed", "invalid")
    run("rm", "-rf", "--", path)
    return {}


VERBS: dict[str, Callable[[str, str, Json], Json]] = {
    # Like /tmp, a new volume takes any user's files.
    "format": lambda root, path, request: update(root, path, {"mode": 0o1777}),
    "stat": lambda root, path, request: describe(root, path),
    "list": list_directory,
    "update": update,
    "mkdir": make_directory,
    "write": write,
    "remove": remove,
}


def send(path: str) -> None:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise Failure("it is not a plain file", "invalid")
    with open(path, "rb") as file:
        answer({"size": os.fstat(file.fileno()).st_size})
        pour(file, sys.stdout.buffer)


def work(request: Json) -> None:
    verb, given = request["verb"], request.get("path", "/")
    drive = TARGET_DRIVE if os.path.exists(TARGET_DRIVE) else SOURCE_DRIVE
    with mounted(drive, fresh=verb == "format") as root:
        path = resolve(root, given, follow=verb not in ("stat", "remove"))
        try:
            if verb == "read":
                send(path)
                return
            result = VERBS[verb](root, path, request)
        except OSError as error:
            code = CODES.get(error.errno or 0, "invalid")
            raise Failure(f"{given}: {error.strerror}", code) from None
    answer(result)
