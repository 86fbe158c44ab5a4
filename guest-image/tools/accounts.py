"""The users and groups of the image that is being built."""

import os
from dataclasses import dataclass

from system import Failure, resolve


@dataclass
class Account:
    name: str  # empty for a uid that the image does not list
    uid: int
    gid: int
    home: str
    groups: list[int]


def table(root: str, name: str) -> list[list[str]]:
    path = resolve(root, f"/etc/{name}")
    if not os.path.isfile(path):
        return []
    with open(path, errors="replace") as file:
        rows = [[*line.rstrip("\n").split(":"), "", "", ""] for line in file]
    return [row for row in rows if row[2].isdecimal() and (name == "group" or row[3].isdecimal())]


def find(root: str, text: str) -> Account:
    """Takes USER or USER:GROUP, each a name or a number."""
    user, _, group = (text or "0").partition(":")
    user, group = ("0" if each == "root" else each for each in (user, group))
    row = next((row for row in table(root, "passwd") if user in (row[0], row[2])), None)
    if not row and not user.isdecimal():
        raise Failure(f"the image has no user {user}", "no_user")
    groups = table(root, "group")
    account = Account("", int(user), 0, "/", []) if not row else _account_of(row, groups)
    if group:
        gid = next((row[2] for row in groups if row[0] == group), group)
        if not gid.isdecimal():
            raise Failure(f"the image has no group {group}", "no_user")
        account.gid, account.groups = int(gid), []
    return account


def _account_of(row: list[str], groups: list[list[str]]) -> Account:
    member_of = [int(each[2]) for each in groups if row[0] in each[3].split(",")]
    return Account(row[0], int(row[2]), int(row[3]), row[5] or "/", member_of)


def owner(root: str, text: str) -> tuple[int, int]:
    """For --chown, where a lone number is the group's too."""
    account = find(root, f"{text}:{text}" if text.isdecimal() else text)
    return account.uid, account.gid


def has(root: str, name: str) -> bool:
    return any(row[0] == name for row in table(root, "passwd"))


def append(root: str, path: str, line: str) -> None:
    os.makedirs(os.path.dirname(real := resolve(root, path)), exist_ok=True)
    with open(real, "a") as file:
        file.write(line + "\n")


def add(root: str, name: str) -> Account:
    """One who may use sudo, should the image have that."""
    taken = {int(row[2]) for each in ("passwd", "group") for row in table(root, each)}
    number = next(each for each in range(1000, 60000) if each not in taken)
    shell = "/bin/bash" if os.path.exists(resolve(root, "/bin/bash")) else "/bin/sh"
    if not has(root, "root"):
        append(root, "/etc/passwd", f"root:x:0:0::/root:{shell}")
    append(root, "/etc/passwd", f"{name}:x:{number}:{number}::/home/{name}:{shell}")
    append(root, "/etc/group", f"{name}:x:{number}:")
    if os.path.exists(resolve(root, "/etc/shadow")):
        append(root, "/etc/shadow", f"{name}:!:::::::")
    append(root, f"/etc/sudoers.d/{name}", f"{name} ALL=(ALL:ALL) NOPASSWD: ALL")
    os.chmod(resolve(root, f"/etc/sudoers.d/{name}"), 0o440)
    os.makedirs(home := resolve(root, f"/home/{name}"), exist_ok=True)
    os.chown(home, number, number)
    return find(root, name)
