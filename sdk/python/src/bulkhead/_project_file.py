"""Reads bulkhead.yaml as the CLI does: each value is text, until its key says what it means."""

from __future__ import annotations

import difflib
import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction
from pathlib import Path
from typing import Any

import yaml

from bulkhead._options import LISTS, Action, AnyPath, SandboxOptions
from bulkhead.errors import InvalidArgument

SIZE_MAX = 64 << 10
ITEMS_MAX = 512
KEYS = (
    *("template", "dockerfile", "cpus", "memory", "disk", *LISTS, "internet", "secrets", "env"),
    *("ports", "idle-timeout", "idle-action", "auto-wake", "max-lifetime", "lifetime-action"),
    *("egress-budget", "setup", "sinks"),
)
ACTIONS: tuple[Action, ...] = ("pause", "suspend", "delete")
BYTES = {"b": 1} | {
    letter + ending: 1024**power
    for power, letter in enumerate("kmgt", 1)
    for ending in ("", "b", "i", "ib")
}
MILLISECONDS = {"ms": 1} | {
    unit: 1000 * seconds
    for unit, seconds in {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}.items()
}
#: What an editor or a web page leaves, and the parser's words do not name.
LIKELY_CAUSES = {
    b"\n\t": "; indent with spaces, not tabs",
    b"\xc2\xa0": "; replace its no-break spaces",
    b"```": "; remove the lines with ```",
}


@dataclass
class ProjectFile:
    """What a bulkhead.yaml says. `Sandbox.create(file=...)` makes its sandbox."""

    path: Path
    #: The SHA-256 of its bytes.
    digest: str
    options: SandboxOptions = field(default_factory=SandboxOptions)
    dockerfile: str | None = None
    ports: list[int] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    #: The arguments of `sinks.set` for each. Nothing adds them by itself.
    sinks: list[dict[str, Any]] = field(default_factory=list)

    @staticmethod
    def load(path: AnyPath = "bulkhead.yaml") -> ProjectFile:
        """Only reads it. An error names the line."""
        with open(path, "rb") as source:
            data = source.read(SIZE_MAX + 1)
        if len(data) > SIZE_MAX:
            raise InvalidArgument(f"{path} may have {SIZE_MAX >> 10} KiB")
        file = ProjectFile(Path(path), hashlib.sha256(data).hexdigest())
        try:
            # The CLI's parser is libyaml, which PyYAML's wheels have too.
            loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
            _Reader(file).read(
                [node for node in yaml.compose_all(data, loader) if not _is_null(node)]
            )
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = next((hint for sign, hint in LIKELY_CAUSES.items() if sign in data), "")
            raise InvalidArgument(f"{path}:{line}: {error.problem}{cause}") from None
        except yaml.reader.ReaderError as error:
            line = data.count(b"\n", 0, error.position) + 1
            raise InvalidArgument(f"{path}:{line}: {error.reason}; save it as UTF-8") from None
        except RecursionError:
            raise InvalidArgument(f"{path} is nested too deeply") from None
        return file


def _is_null(node: yaml.Node) -> bool:
    plain = isinstance(node, yaml.ScalarNode) and not node.style
    return plain and node.value.lower() in ("", "~", "null")


def _scaled(text: str, units: Mapping[str, int]) -> Fraction | None:
    found = re.fullmatch(r"([0-9]{1,16}(?:\.[0-9]{1,30})?) *([a-z]*)", text.lower())
    return Fraction(found[1]) * units[found[2]] if found and found[2] in units else None


class _Reader:
    def __init__(self, file: ProjectFile) -> None:
        self._file = file
        #: Bytes, in which an alias counts each time that it is used.
        self._taken = 0

    def _refusal(self, node: yaml.Node, message: str) -> InvalidArgument:
        return InvalidArgument(f"{self._file.path}:{node.start_mark.line + 1}: {message}")

    def _text(self, node: yaml.Node, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode) or "\0" in node.value:
            hint = "; quote it if it has a colon" if isinstance(node, yaml.MappingNode) else ""
            raise self._refusal(node, f"{what} must be one piece of text{hint}")
        self._taken += len(node.value) + 1
        if self._taken > 4 * SIZE_MAX:
            raise self._refusal(node, "its aliases make the file too large")
        return str(node.value)

    def _items(self, node: yaml.Node, key: str) -> list[yaml.Node]:
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        if len(items) > ITEMS_MAX:
            raise self._refusal(node, f"{key} may have {ITEMS_MAX} items")
        return list(items)

    def _members(
        self, node: yaml.Node, keys: Sequence[str], hint: str = ""
    ) -> Iterator[tuple[str, yaml.Node]]:
        seen = set()
        for name, value in node.value:
            given = self._text(name, "a key")
            key = given.replace("_", "-")
            if key not in keys:
                [nearest] = difflib.get_close_matches(key, keys, 1, 0)
                problem = f"unknown key {given[:64]!r}; the nearest is {nearest!r}{hint}"
                raise self._refusal(name, problem)
            if key in seen:
                raise self._refusal(name, f"{key} is given twice")
            seen.add(key)
            if not _is_null(value):
                yield key, value

    def _count(self, node: yaml.Node, key: str) -> int:
        text = self._text(node, key)
        if not re.fullmatch(r"[0-9]{1,15}", text):
            raise self._refusal(node, f"{key}: {text[:64]!r} is not a whole number")
        return int(text)

    def _bytes(self, node: yaml.Node, key: str) -> Fraction:
        text = self._text(node, key)
        size = 0 if text == "0" else _scaled(text, BYTES)
        if size is None:
            remedy = "write a number and a unit, such as 512M or 2G"
            raise self._refusal(node, f"{key}: {text[:64]!r} is not a size; {remedy}")
        return Fraction(size)

    def _mebibytes(self, node: yaml.Node, key: str) -> int:
        return math.ceil(self._bytes(node, key) / (1 << 20))

    def _duration(self, node: yaml.Node, key: str) -> timedelta:
        text = self._text(node, key)
        length = 0 if text == "never" else _scaled(text, MILLISECONDS)
        if length is None or length > 2**53 // 1000:
            remedy = "write one such as 500ms, 30s, 5m or 6h"
            raise self._refusal(node, f"{key}: {text[:64]!r} is not a duration; {remedy}")
        return timedelta(milliseconds=math.ceil(length))

    def _answer(self, node: yaml.Node, key: str) -> bool:
        text = self._text(node, key).lower()
        if text not in ("true", "yes", "false", "no"):
            raise self._refusal(node, f"{key} must be true or false")
        return text in ("true", "yes")

    def _action(self, node: yaml.Node, key: str) -> Action:
        text = self._text(node, key)
        for action in ACTIONS:
            if action == text:
                return action
        raise self._refusal(node, f"{key} must be pause, suspend or delete")

    def _path(self, node: yaml.Node, key: str) -> str:
        path = self._text(node, key)
        if path[:1] in ("", "/", "~") or ".." in path.split("/"):
            raise self._refusal(node, f"{path[:200]!r} is not a path within the repository")
        return path

    def _port(self, node: yaml.Node) -> int:
        port = self._count(node, "a port")
        if not 0 < port < 65536:
            raise self._refusal(node, f"{port} is not a port")
        return port

    def _secret(self, node: yaml.Node) -> str:
        """The message does not quote the text, in case it is the value that was put there."""
        text = self._text(node, "secrets")
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*(=[A-Za-z0-9_]+)?", text):
            raise self._refusal(node, "a secret is given as NAME or NAME=VARIABLE, never by value")
        return text

    def _variables(self, node: yaml.Node) -> dict[str, str]:
        if not isinstance(node, yaml.MappingNode) or len(node.value) > ITEMS_MAX:
            problem = f"env must have a line NAME: VALUE for each of up to {ITEMS_MAX} variables"
            raise self._refusal(node, problem)
        variables: dict[str, str] = {}
        for key, value in node.value:
            name = self._text(key, "a variable's name")
            if not name or "=" in name or name in variables:
                raise self._refusal(
                    key, f"the variable {name[:64]!r} is given twice, or is no name"
                )
            variables[name] = self._text(value, "a variable's value")
        return variables

    def _step(self, node: yaml.Node) -> str:
        """Its files matter only to the CLI's cache."""
        if not isinstance(node, yaml.MappingNode):
            return self._text(node, "a command")
        hint = ", and a command with a colon needs quotes"
        members = dict(self._members(node, ("run", "files"), hint))
        for item in self._items(members["files"], "files") if "files" in members else []:
            self._path(item, "files")
        if "run" not in members:
            raise self._refusal(node, 'this step has no "run"')
        return self._text(members["run"], "a command")

    def _sink(self, node: yaml.Node) -> dict[str, Any]:
        keys = ("name", "type", "url", "format", "header", "kinds")
        sink = {
            key: [self._text(item, key) for item in self._items(value, key)]
            if key == "kinds"
            else self._text(value, key)
            for key, value in (
                self._members(node, keys) if isinstance(node, yaml.MappingNode) else ()
            )
        }
        taken = [None, "", *(each["name"] for each in self._file.sinks)]
        if sink.get("name") in taken or "type" not in sink:
            raise self._refusal(node, 'each sink needs a "name" of its own, and a "type"')
        return sink

    def _take(self, key: str, node: yaml.Node) -> None:
        options = self._file.options
        for kind in LISTS:
            if kind == key:
                options[kind] = [self._text(item, key) for item in self._items(node, key)]
        match key:
            case "template":
                options["template"] = self._text(node, key)
            case "dockerfile":
                self._file.dockerfile = self._path(node, key)
            case "cpus":
                options["cpus"] = self._count(node, key)
            case "memory":
                options["memory_mib"] = self._mebibytes(node, key)
            case "disk":
                options["disk_mib"] = self._mebibytes(node, key)
            case "egress-budget":
                options["budget_bytes"] = math.floor(self._bytes(node, key))
            case "internet" if self._answer(node, key):
                options["internet"] = True
            case "secrets":
                options["secrets"] = [self._secret(item) for item in self._items(node, key)]
            case "env":
                options["env"] = self._variables(node)
            case "ports":
                self._file.ports = [self._port(item) for item in self._items(node, key)]
            case "idle-timeout":
                options["idle_timeout"] = self._duration(node, key)
            case "idle-action":
                options["idle_action"] = self._action(node, key)
            case "auto-wake":
                options["auto_wake"] = self._answer(node, key)
            case "max-lifetime":
                options["max_lifetime"] = self._duration(node, key)
            case "lifetime-action":
                options["lifetime_action"] = self._action(node, key)
            case "setup":
                self._file.setup = [self._step(item) for item in self._items(node, key)]
            case "sinks":
                for item in self._items(node, key):
                    self._file.sinks.append(self._sink(item))

    def read(self, documents: list[yaml.Node]) -> None:
        for number, root in enumerate(documents):
            if number or not isinstance(root, yaml.MappingNode):
                problem = 'the file must be one document of lines such as "memory: 2G"'
                raise self._refusal(root, problem)
            for key, node in self._members(root, KEYS):
                self._take(key, node)
                if self._file.dockerfile and "template" in self._file.options:
                    raise self._refusal(node, "give one of template and dockerfile")
