"""Turns a Compose file of one service into the fields of Inspect's BulkheadConfig."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bulkhead.adapters._settings import Access, BuildAccess

_EXTENSION = "x-bulkhead"
_HONOURED = {
    *("build", "command", "cpus", "environment", "image", "mem_limit", "network_mode"),
    *("user", "working_dir"),
}
# Every guest has an init and a whole kernel to itself, and is deleted rather than stopped.
_WITHOUT_EFFECT = {"cap_add", "init", "privileged", "stdin_open", "stop_grace_period", "tty"}
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


class _Extension(Access, BuildAccess):
    pass


def config_fields(compose: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Relative paths start at the directory. Raises ValueError for what cannot be honoured."""
    _refuse_others(compose, {"services"})
    if len(compose["services"]) != 1:
        raise ValueError("Bulkhead takes one Compose service: sandboxes cannot reach each other")
    (service,) = _without_escapes(compose["services"]).values()
    _refuse_others(service, _HONOURED | _WITHOUT_EFFECT)
    if _EXTENSION in service:
        raise ValueError(f"{_EXTENSION} belongs at the top of the Compose file")

    command = service.get("command")
    return {
        **_source(service, directory),
        **_access(service.get("network_mode", "bridge"), compose.get(_EXTENSION, {})),
        "command": shlex.split(command) if isinstance(command, str) else command,
        "user": service.get("user"),
        "cwd": service.get("working_dir"),
        "env": _variables(service.get("environment", {})),
        "cpus": math.ceil(service["cpus"]) if "cpus" in service else None,
        "memory_mib": _mebibytes(service["mem_limit"]) if "mem_limit" in service else None,
    }


def _refuse_others(table: Mapping[str, Any], known: set[str]) -> None:
    if others := sorted(key for key in table.keys() - known if not key.startswith("x-")):
        raise ValueError(f"Bulkhead cannot honour these keys of Compose: {', '.join(others)}")


def _without_escapes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_escapes(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_escapes(each) for each in value]
    if not isinstance(value, str):
        return value
    if variable := re.search(r"\$\{?[A-Za-z_]\w*\}?", value.replace("$$", "")):
        raise ValueError(f"Bulkhead does not fill in Compose's variables, such as {variable[0]}")
    return value.replace("$$", "$")


def _source(service: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    if "build" not in service:
        if "image" not in service:
            raise ValueError("the Compose service has neither an image nor a build")
        return {"image": service["image"]}
    build = {"context": service["build"]} if isinstance(service["build"], str) else service["build"]
    _refuse_others(build, {"context", "dockerfile"})
    context = directory / build.get("context", ".")
    return {"context": context, "dockerfile": context / build.get("dockerfile", "Dockerfile")}


def _access(network_mode: str, extension: Mapping[str, Any]) -> dict[str, Any]:
    given = _Extension.model_validate(extension)
    if network_mode == "bridge":
        return given.model_dump() | {"internet": given.policy_within_internet()["internet"]}
    if network_mode != "none":
        raise ValueError(f"Bulkhead has no network_mode {network_mode}; use bridge or none")
    if given.allow or given.ask or given.profiles or given.internet or given.secrets:
        raise ValueError(f"{_EXTENSION} opens the network, which network_mode: none forbids")
    return given.model_dump()


def _variables(given: list[str] | Mapping[str, str | None]) -> dict[str, str]:
    """As in Compose, a name without a value passes our own variable on, if there is one."""
    if isinstance(given, list):
        pairs = (each.partition("=") for each in given)
        given = {name: value if equals else None for name, equals, value in pairs}
    values = {name: os.getenv(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in values.items() if value is not None}


def _mebibytes(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]?)b?", size.lower())
    if not match:
        raise ValueError(f"mem_limit must be a size such as 512m or 2gb, not {size}")
    return math.ceil(float(match[1]) * _UNITS[match[2]] / _UNITS["m"])
