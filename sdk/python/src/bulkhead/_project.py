"""Decides what a create from a project file does, and whether the file may have what it asks."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bulkhead import _built_in, _options, _settings
from bulkhead._options import AnyPath, BuildOptions, Listener, SandboxOptions
from bulkhead._project_file import ProjectFile
from bulkhead.errors import InvalidArgument, UntrustedProject

#: A rule for one host by its name. Whatever else may stand for most of the internet.
NARROW_RULE = re.compile(
    r"\s*([a-z+-]+\s+)?([a-z]+://)?([\w-]+\.)*[^\W\d][\w-]*\.?(:[\d-]+)?([/?#]\S*)?\s*", re.I
)


@dataclass
class Plan:
    top: Path
    options: SandboxOptions
    setup: list[str]
    #: The paths that git does not ignore, with their directories; None without a repository.
    files: set[str] | None = None
    #: Where those go in the guest's home, if setup needs them.
    directory: str = ""
    template: str = ""
    build: BuildOptions | None = None


class Lines:
    """Passes text on in whole lines."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener or (lambda _: None)
        self._rest = ""

    def __call__(self, text: str) -> None:
        *lines, self._rest = (self._rest + text).split("\n")
        for line in lines:
            self._listener(line)

    def flush(self) -> None:
        if self._rest:
            self("\n")


def requests(options: SandboxOptions) -> list[str]:
    """What needs a person's consent."""
    return [
        *(["the whole internet"] if options.get("internet") else []),
        *(f"the secret {secret}" for secret in options.get("secrets") or []),
        *(
            f"all of {rule!r}"
            for rule in options.get("allow") or []
            if not NARROW_RULE.fullmatch(unicodedata.normalize("NFKC", rule))
        ),
        *(
            f"the operator's profile {profile!r}"
            for profile in options.get("profiles") or []
            if profile not in _built_in.PROFILES
        ),
    ]


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _check_trust(file: ProjectFile) -> None:
    """A yes that was given to the CLI holds here too, for that file with that content."""
    asked = requests(file.options)
    marker = _digest(f"{file.digest} {file.path.resolve()}")
    if asked and not os.path.exists(_settings.user_file(f"trusted/{marker}")):
        raise UntrustedProject(
            f"{file.path} asks for {', '.join(asked)}; read the file, and add trust=True"
        )


def _list(directory: Path, *options: str) -> list[str]:
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", *options]
    done = subprocess.run(command, cwd=directory, capture_output=True, check=False)
    if done.returncode != 0:
        raise InvalidArgument(f"git cannot list {directory}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _unignored(top: Path) -> set[str]:
    """With the submodules that are checked out. Any other repository inside stays behind."""
    paths = set()
    for name in _list(top, "--cached", "--others", "--exclude-standard"):
        if not name.endswith("/"):
            paths |= {name, *(parent.as_posix() for parent in Path(name).parents)}
            if (top / name / ".git").exists() and not (top / name).is_symlink():
                paths |= {f"{name}/{inner}" for inner in _unignored(top / name)}
    return paths


def _check_meant(top: Path, path: Path) -> None:
    """A download in a home that is itself a repository must not take that along."""
    real = path.resolve()
    if Path.home().resolve().is_relative_to(top):
        raise UntrustedProject(
            f"the repository here is {top}, which has your whole home; "
            "run `git init` in the project, or add trust=True"
        )
    if top in real.parents[1:] and real.relative_to(top).as_posix() not in _list(top, "--cached"):
        raise UntrustedProject(
            f"{path} would send the repository {top}, which does not track it; "
            "run `git add` or `git init`, or add trust=True"
        )


def _name_from(text: str, most: int) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).lstrip("_-")[:most].rstrip("-") or "work"


def merge(file: SandboxOptions, given: SandboxOptions) -> SandboxOptions:
    """The given options win over the file's, or add to its lists."""
    stated: Any = {name: value for name, value in given.items() if value is not None}
    merged = file.copy()
    merged.update(stated)
    if given.get("snapshot"):
        merged["template"] = given.get("template")
    for kind in _options.LISTS:
        merged[kind] = [*(file.get(kind) or []), *(_options.texts(given.get(kind)) or [])] or None
    secrets = _options.attachments(given.get("secrets")) or []
    merged["secrets"] = [*(file.get("secrets") or []), *secrets] or None
    merged["env"] = {**(file.get("env") or {}), **(_options.mapping(given.get("env")) or {})}
    return merged


def prepare(path: AnyPath, given: SandboxOptions) -> Plan:
    file = ProjectFile.load(path)
    home = file.path.parent.resolve()
    repository = next((each for each in (home, *home.parents) if (each / ".git").exists()), None)
    plan = Plan(repository or home, merge(file.options, given), file.setup)
    if file.dockerfile and not (plan.top / file.dockerfile).resolve().is_relative_to(plan.top):
        raise InvalidArgument(f"{plan.top / file.dockerfile} leads out of the repository")
    dockerfile = None if given.get("template") or given.get("snapshot") else file.dockerfile
    sends = repository and (file.setup or dockerfile)
    if not given.get("trust"):
        _check_trust(file)
        if sends:
            _check_meant(plan.top, file.path)
    if sends:
        plan.files = _unignored(plan.top)
        plan.directory = _name_from(plan.top.name, 40) if file.setup else ""
    if dockerfile:
        # Another checkout may have another Dockerfile.
        digest = _digest(f"{plan.top}\n{dockerfile}")
        plan.template = f"{_name_from(plan.top.name, 40)}-{digest[:12]}"
        plan.options["template"] = plan.template
        plan.build = {
            "directory": plan.top,
            "dockerfile": plan.top / dockerfile,
            "policy": _options.policy(plan.options),
            "secrets": plan.options.get("secrets"),
            "cpus": plan.options.get("cpus"),
            "memory_mib": plan.options.get("memory_mib"),
            "disk_mib": plan.options.get("disk_mib"),
        }
    return plan
