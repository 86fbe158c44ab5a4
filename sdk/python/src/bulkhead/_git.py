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


def _has(directory: int | None, path: str) -> bool:
    try:
        os.lstat(path, dir_fd=directory)
    except OSError:
        return False
    return True


def _is_repository(directory: int | None, path: str, added: str = "") -> bool:
    """A bare repository may have any name. `added` is a name that is about to be made in it."""

    def has(name: str) -> bool:
        return _folded(added) == name.casefold() or _has(directory, f"{path}/{name}")

    return has("HEAD") and (has("commondir") or (has("objects") and has("refs")))


def _is_in_work_tree(directory: int) -> bool:
    path = "."
    while not _has(directory, f"{path}/.git"):
        if os.path.samestat(*(os.stat(at, dir_fd=directory) for at in (path, f"{path}/.."))):
            return False
        path += "/.."
    return True


def objection(directory: int, name: str) -> str | None:
    """Why a copy must not write that name in that directory, if it must not."""
    taken = is_dot_git(name) and (_has(directory, ".git") or _has(directory, name))
    if taken or _is_repository(directory, name):
        return "it is an existing repository of git's"
    if (is_dot_git(name) or _is_repository(directory, ".", name)) and _is_in_work_tree(directory):
        return "it would make a repository inside an existing one"
    return None


def contains(path: Path) -> bool:
    """Whether the path is within git's own files. A bare repository may hold its work trees."""
    real, in_work_tree = path.resolve(), False
    for directory in (real, *real.parents):
        if is_dot_git(directory.name) or (
            not in_work_tree and _is_repository(None, str(directory))
        ):
            return True
        in_work_tree |= _has(None, f"{directory}/.git")
    return False
