"""Lists the files that differ between two disks.

A hostile guest may have written every byte of both. Nothing on them is run, no link is followed,
only plain files are opened, and no time is believed.
"""

import errno
import itertools
import json
import os
import stat
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from system import MS_RDONLY, Failure, Json, answer, check, libc, mount

OLD_DRIVE, NEW_DRIVE = "/dev/drive0", "/dev/drive1"
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_NOSYMFOLLOW = 2, 4, 8, 256

CHUNK = 1 << 20
# A change with the longest patch and names fits the answer, even with every byte escaped.
TEXT_BYTES_MAX, PATCH_BYTES_MAX, ANSWER_BYTES_MAX = 1 << 20, 128 << 10, 960 << 10
TYPES = {
    stat.S_IFDIR: "directory",
    stat.S_IFREG: "file",
    stat.S_IFLNK: "symlink",
    stat.S_IFCHR: "device",
    stat.S_IFBLK: "device",
}


@dataclass
class Node:
    """A name on one disk. Each name above it is a directory, and not a link to one."""

    path: bytes
    status: os.stat_result

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.status.st_mode)


# The earlier and the later, where each exists.
Pair = tuple[Node | None, Node | None]


def escape(name: bytes) -> str:
    """Printable text, which no other name has."""
    return "".join(
        "\\\\"
        if each == "\\"
        else each
        if each.isprintable()
        else "".join(f"\\x{byte:02x}" for byte in each.encode(errors="surrogateescape"))
        for each in name.decode(errors="surrogateescape")
    )


def child(parent: Node | None, name: bytes) -> Node | None:
    if not parent or parent.kind != stat.S_IFDIR:
        return None
    try:
        return Node(path := parent.path + b"/" + name, os.lstat(path))
    except FileNotFoundError:
        return None


def describe(node: Node) -> Json:
    status = node.status
    return (
        {
            "type": TYPES.get(node.kind, "other"),
            "mode": f"{stat.S_IMODE(status.st_mode):04o}",
            "uid": status.st_uid,
            "gid": status.st_gid,
        }
        | ({"size": status.st_size} if node.kind == stat.S_IFREG else {})
        | ({"target": escape(os.readlink(node.path))} if node.kind == stat.S_IFLNK else {})
    )


def next_data(file: int, offset: int, size: int) -> int:
    try:
        return os.lseek(file, offset, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return size


def have_same_bytes(old: Node, new: Node) -> bool:
    """It skips the holes that both have, since those can come to terabytes."""
    if (size := old.status.st_size) != new.status.st_size:
        return False
    files: list[int] = []
    try:
        files.extend(os.open(each.path, os.O_RDONLY | os.O_NOFOLLOW) for each in (old, new))
        offset = 0
        while offset < size:
            length = min(CHUNK, size - offset)
            if os.pread(files[0], length, offset) != os.pread(files[1], length, offset):
                return False
            if (offset := offset + length) < size:
                offset = min(next_data(each, offset, size) for each in files)
        return True
    finally:
        for each in files:
            os.close(each)


def have_same_content(old: Node, new: Node) -> bool:
    if old.kind == stat.S_IFREG:
        return have_same_bytes(old, new)
    if old.kind == stat.S_IFLNK:
        return os.readlink(old.path) == os.readlink(new.path)
    return old.status.st_rdev == new.status.st_rdev


def attributes(node: Node) -> dict[str, bytes]:
    """They include a program's capabilities, and access lists."""
    names = os.listxattr(node.path, follow_symlinks=False)
    return {name: os.getxattr(node.path, name, follow_symlinks=False) for name in names}


def differences(old: Node, new: Node) -> list[str]:
    if old.kind != new.kind:
        return ["type"]
    first, second = old.status, new.status
    same = {
        "content": have_same_content(old, new),
        "mode": first.st_mode == second.st_mode,
        "owner": (first.st_uid, first.st_gid) == (second.st_uid, second.st_gid),
        "xattrs": attributes(old) == attributes(new),
    }
    return [name for name in same if not same[name]]


def is_text(node: Node) -> bool:
    with open(node.path, "rb") as file:
        data = file.read(TEXT_BYTES_MAX)
    return b"\0" not in data and data.decode(errors="replace").encode() == data


def make_patch(pair: Pair) -> Json:
    sides = [each if each and each.kind == stat.S_IFREG else None for each in pair]
    files = [each for each in sides if each and each.status.st_size]
    if not files:
        return {}
    if any(each.status.st_size > TEXT_BYTES_MAX for each in files):
        return {"no_patch": "too_large"}
    if not all(map(is_text, files)):
        return {"no_patch": "binary"}
    paths = [each.path if each else b"/dev/null" for each in sides]
    command = [b"diff", b"-au", b"--label=old", b"--label=new", b"--", *paths]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode not in (0, 1):
        raise OSError(errno.EIO, os.strerror(errno.EIO))
    hunks = done.stdout.removeprefix(b"--- old\n+++ new\n")
    if len(hunks) > PATCH_BYTES_MAX:
        return {"no_patch": "too_large"}
    return {"patch": hunks.decode()} if hunks else {}


def compare(pair: Pair) -> Json | None:
    old, new = pair
    if old and new:
        if not (differs := differences(old, new)):
            return None
        change: Json = {"change": "modified", "differs": differs}
    else:
        change = {"change": "added" if new else "removed"}
    return change | {
        name: describe(each) for name, each in (("before", old), ("after", new)) if each
    }


def unreadable(error: OSError) -> Json:
    return {"change": "unreadable", "problem": os.strerror(error.errno or errno.EIO)}


def refuse_link(node: Node | None) -> None:
    """An empty list would seem to vouch for what the link leads to."""
    if node and node.kind == stat.S_IFLNK:
        reason = "that path is an unchanged symbolic link, which is not followed; name its target"
        raise Failure(f"{reason}, {escape(os.readlink(node.path))}", "invalid")


def walk(roots: Pair, start: list[bytes]) -> Iterator[tuple[bytes, Pair, Json]]:
    """In the order of names, and without recursion. What cannot be read counts as a change."""
    parents = roots
    for name in start[:-1]:
        parents = child(parents[0], name), child(parents[1], name)
    first = start[-1] if start else b"."
    if not child(parents[0], first) and not child(parents[1], first):
        raise Failure("neither disk has that path; symbolic links are not followed", "missing")

    top = b"".join(b"/" + name for name in start)
    waiting = [(top, parents, first)]
    while waiting:
        path, parents, name = waiting.pop()
        pair: Pair = None, None
        try:
            pair = child(parents[0], name), child(parents[1], name)
            if not any(pair):  # its directory lists it
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
            change = compare(pair)
        except OSError as error:
            change = unreadable(error)
        if change:
            yield path, pair, change
        elif path == top:
            refuse_link(pair[1])
        names: set[bytes] = set()
        for each in pair:
            try:
                names.update(os.listdir(each.path) if each and each.kind == stat.S_IFDIR else ())
            except OSError as error:
                yield path, pair, unreadable(error)
        waiting += [(path + b"/" + each, pair, each) for each in sorted(names, reverse=True)]


def report(old: str, new: str, request: Json) -> Json:
    """One page of the changes between two directories."""
    roots = Node(os.fsencode(old), os.lstat(old)), Node(os.fsencode(new), os.lstat(new))
    start = [name for name in os.path.normpath(f"/{request['path']}").encode().split(b"/") if name]
    changes: list[Json] = []
    room = ANSWER_BYTES_MAX
    for path, pair, found in itertools.islice(walk(roots, start), request["skip"], None):
        change = {"path": escape(path or b"/")} | found
        if request["patch"] and found["change"] != "unreadable":
            try:
                change |= make_patch(pair)
            except OSError:
                change["no_patch"] = "unreadable"
        room -= len(json.dumps(change, ensure_ascii=False).encode()) + len(", ")
        if room < 0 or len(changes) == request["most"]:
            return {"changes": changes, "more": True}
        changes.append(change)
    return {"changes": changes, "more": False}


def mount_copy(drive: str, title: str) -> str:
    """The drive is writable, for the kernel to replay the journal of a disk that was in use."""
    os.makedirs(root := f"/mnt/{os.path.basename(drive)}", exist_ok=True)
    flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOSYMFOLLOW
    try:
        # The disk itself could ask for a panic at its first error.
        mount(drive, root, "ext4", flags, "errors=continue")
    except OSError as error:
        raise Failure(f"the file system of {title} is damaged: {error.strerror}") from None
    return root


def is_damaged(drive: str) -> bool:
    """ext4 silently skips what follows a bad entry in a directory, though that still opens by name.

    A check that cannot finish counts as damage. Stale totals of free blocks and inodes do not.
    """
    command = ["e2fsck", "-fn", drive]
    quiet = subprocess.DEVNULL
    done = subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, check=False)
    return done.returncode != 0


def work(request: Json) -> None:
    old = mount_copy(OLD_DRIVE, "the template or snapshot")
    # Mounting replays the journal and frees deleted files that were open, so neither is damage.
    new = mount_copy(NEW_DRIVE, "the sandbox")
    check(libc.umount(new.encode()), new)
    damaged = is_damaged(NEW_DRIVE)
    mount_copy(NEW_DRIVE, "the sandbox")
    try:
        answer(report(old, new, request) | {"damaged": damaged})
    except Failure as failure:
        if not damaged:
            raise
        reason = f"the file system of the sandbox is damaged, and {failure}"
        raise Failure(reason, failure.code) from None
