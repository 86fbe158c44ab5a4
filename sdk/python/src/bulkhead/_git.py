"""Recognises git's own directories, in which a guest's file could run commands on this machine."""

from __future__ import annotations

import os
import re
from pathlib import Path

IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def _folded(name: str) -> str:
    """As the most lenient file system reads it."""
    return re.split(r"[:\\]", IGNORED_BY_HFS.sub("", name))[0].rstrip(". ").casefold()


def is_dot_git(name: str) -> bool:
    return _folded(name) in (".git", "git~1")


def has(directory: int | None, path: str) -> bool:
    try:
        os.lstat(path, dir_fd=directory)
    except OSError:
        return False
    return True


def is_repository(directory: int | None, path: str, added: str = "") -> bool:
    """A bare repository may have any name. `added` is a name that is about to be made in it."""

    def gets(name: str) -> bool:
        return _folded(added) == name.casefold() or has(directory, f"{path}/{name}")

    return gets("HEAD") and (gets("commondir") or (gets("objects") and gets("refs")))


def is_in_work_tree(path: Path) -> bool:
    real = path.resolve()
    return any(has(None, f"{directory}/.git") for directory in (real, *real.parents))


def contains(path: Path) -> bool:
    """Whether the path is within git's own files. A bare repository may hold its work trees."""
    real, in_work_tree = path.resolve(), False
    for directory in (real, *real.parents):
        if is_dot_git(directory.name) or (not in_work_tree and is_repository(None, str(directory))):
            return True
        in_work_tree |= has(None, f"{directory}/.git")
    return False
