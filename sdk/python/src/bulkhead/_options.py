"""The options as people write them, and their translation into the API's fields."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, TypeAlias

from typing_extensions import TypedDict

from bulkhead import types
from bulkhead.errors import InvalidArgument

#: Seconds, or a timedelta.
Duration: TypeAlias = float | timedelta
#: A time with a zone, a time from now, or RFC 3339 text.
Moment: TypeAlias = datetime | timedelta | str
AnyPath: TypeAlias = str | os.PathLike[str]
Listener: TypeAlias = Callable[[str], object]
Action: TypeAlias = Literal["pause", "suspend", "delete"]
#: Each is NAME, NAME=VARIABLE or an attachment.
SecretNames: TypeAlias = Sequence[str | types.Attachment]

RuleList: TypeAlias = Literal["allow", "deny", "ask", "profiles", "tripwires", "narrow"]
LISTS: tuple[RuleList, ...] = ("allow", "deny", "ask", "profiles", "tripwires", "narrow")


class Rules(TypedDict, total=False):
    """An egress policy. The other keys add to `policy`, if that is given."""

    allow: Sequence[str] | None
    deny: Sequence[str] | None
    ask: Sequence[str] | None
    profiles: Sequence[str] | None
    #: What quarantines the sandbox: a request that matches, or sending more than so many bytes.
    tripwires: Sequence[str] | None
    budget_bytes: int | None
    #: Each is PROFILE=RULE. After a match, the sandbox has only what the profile allows too.
    narrow: Sequence[str] | None
    internet: bool | None
    policy: types.Policy | None


class Sizes(TypedDict, total=False):
    cpus: int | None
    memory_mib: int | None
    disk_mib: int | None


class Timers(TypedDict, total=False):
    """A duration of 0 means never."""

    idle_timeout: Duration | None
    idle_action: Action | None
    auto_wake: bool | None
    max_lifetime: Duration | None
    lifetime_action: Action | None
    #: Deletes the sandbox once nothing has used it for this long, as after the client was killed.
    unattended_timeout: Duration | None


class SandboxOptions(Rules, Sizes, Timers, total=False):
    template: str | None
    snapshot: str | None
    #: Boot from the snapshot's disk, without its memory.
    boot: bool | None
    name: str | None
    env: Mapping[str, str] | None
    labels: Mapping[str, str] | None
    secrets: SecretNames | None
    secret_rate_per_minute: int | None
    #: From a path in the guest to a volume's name, or the API's mounts.
    volumes: Mapping[str, str] | Sequence[types.Mount] | None
    #: A bulkhead.yaml. The other options win over it, or add to its lists.
    file: AnyPath | None
    #: Lets that file have secrets and wide rules, as `--trust` does.
    trust: bool | None
    #: Gets each line that the file's build and setup print.
    on_log: Listener | None


class BuildOptions(Rules, Sizes, total=False):
    """Give one of directory, image, archive and sandbox, or none for one of Bulkhead's recipes."""

    #: The context, less what its .dockerignore names.
    directory: AnyPath | None
    #: By default, Dockerfile in the directory. It may also be given without a directory.
    dockerfile: AnyPath | None
    image: str | None
    #: A file from `docker save`, or an OCI archive.
    archive: AnyPath | None
    #: The id of a sandbox whose disk to take.
    sandbox: str | None
    tags: Sequence[str] | None
    build_args: Mapping[str, str] | None
    target: str | None
    #: In place of ENTRYPOINT and CMD. An empty list takes them away.
    start: str | Sequence[str] | None
    #: In place of HEALTHCHECK. An empty list takes it away.
    ready: str | Sequence[str] | None
    secrets: SecretNames | None
    registry_secrets: SecretNames | None
    no_cache: bool | None
    timeout: Duration | None


class CommandOptions(TypedDict, total=False):
    user: str | None
    cwd: AnyPath | None
    env: Mapping[str, str] | None
    #: After this long the command is killed, and its result's cause is "timeout".
    timeout: Duration | None


class TimerFields(TypedDict):
    idle_timeout_ms: int | None
    idle_action: Action | None
    auto_wake: bool | None
    max_lifetime_ms: int | None
    lifetime_action: Action | None
    unattended_timeout_ms: int | None


class CommandFields(TypedDict):
    argv: list[str] | None
    shell: str | None
    user: str | None
    cwd: str | None
    env: dict[str, str] | None
    timeout_ms: int | None


def check_names(options: Mapping[str, object], kind: type[Any]) -> None:
    """Python itself does not check the keywords that a TypedDict describes."""
    for name in options:
        if name not in kind.__annotations__:
            [nearest] = difflib.get_close_matches(name, kind.__annotations__, 1, 0)
            raise TypeError(f"there is no option {name!r}; the nearest is {nearest!r}")


def texts(given: Iterable[str] | None) -> list[str] | None:
    """One string is a list of one, and not of its letters."""
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable | None):
        raise InvalidArgument(f"give a str or a list of them, not a {type(given).__name__}")
    return None if given is None else [given] if isinstance(given, str) else list(given)


def mapping(given: Mapping[str, str] | None) -> dict[str, str] | None:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgument(f"variables and labels are a dict, not a {type(given).__name__}")
    return None if given is None else dict(given)


def milliseconds(duration: Duration | None) -> int | None:
    """Rounds up, since 0 means never."""
    if duration is None:
        return None
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise InvalidArgument(f"a duration is seconds from 0 up, or a timedelta, not {duration!r}")
    return math.ceil(seconds * 1000)


def timestamp(moment: Moment | None) -> str | None:
    if isinstance(moment, timedelta):
        moment = datetime.now(timezone.utc) + moment
    if not isinstance(moment, datetime):
        return moment
    if moment.utcoffset() is None:
        raise InvalidArgument(f"the time {moment} needs a zone, such as tzinfo=timezone.utc")
    return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds")[:-6] + "Z"


def octal(mode: int | None) -> str | None:
    if mode is not None and not (isinstance(mode, int) and 0 <= mode <= 0o7777):
        raise InvalidArgument(f"a mode is a number such as 0o644, not {mode!r}")
    return None if mode is None else f"{mode:04o}"


def policy(rules: Rules) -> types.Policy | None:
    """None if no option speaks of egress."""
    if not isinstance(rules.get("policy"), dict | None):
        raise InvalidArgument('a policy is a dict, such as {"allow": ["example.com"]}')
    merged = (rules.get("policy") or types.Policy()).copy()
    for kind in LISTS:
        if (more := texts(rules.get(kind))) is not None:
            merged[kind] = [*(texts(merged.get(kind)) or []), *more]
    if (internet := rules.get("internet")) is not None:
        merged["internet"] = internet
    if (budget := rules.get("budget_bytes")) is not None:
        merged["budget_bytes"] = budget
    return merged if merged or rules.get("policy") is not None else None


def attachments(given: SecretNames | None) -> list[str | types.Attachment] | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        raise InvalidArgument("secrets are a list, in which each is NAME or NAME=VARIABLE")
    listed: list[str | types.Attachment] = []
    for secret in [given] if isinstance(given, str) else given:
        if isinstance(secret, str) and "=" in secret:
            name, _, variable = secret.partition("=")
            listed.append({"name": name, "env": variable})
        else:
            listed.append(secret)
    return listed


def mounts(given: Mapping[str, str] | Sequence[types.Mount] | None) -> list[types.Mount] | None:
    if isinstance(given, str):
        raise InvalidArgument('volumes are a dict from a path to a name, such as {"/data": "data"}')
    if isinstance(given, Mapping):
        return [{"name": name, "path": path} for path, name in given.items()]
    return None if given is None else list(given)


def timers(options: Timers) -> TimerFields:
    return {
        "idle_timeout_ms": milliseconds(options.get("idle_timeout")),
        "idle_action": options.get("idle_action"),
        "auto_wake": options.get("auto_wake"),
        "max_lifetime_ms": milliseconds(options.get("max_lifetime")),
        "lifetime_action": options.get("lifetime_action"),
        "unattended_timeout_ms": milliseconds(options.get("unattended_timeout")),
    }


def argv(words: str | Sequence[str] | None) -> list[str] | None:
    return ["/bin/sh", "-c", words] if isinstance(words, str) else texts(words)


def command(words: str | Sequence[AnyPath], options: CommandOptions) -> CommandFields:
    check_names(options, CommandOptions)
    if not isinstance(words, str):
        for word in words if isinstance(words, Sequence) else [words]:
            if not isinstance(word, str | os.PathLike) or word is words:
                kind = type(words if isinstance(words, bytes) else word).__name__
                raise InvalidArgument(f"a command is a str or a list of them, and no {kind}")
    cwd = options.get("cwd")
    return {
        "argv": None if isinstance(words, str) else [os.fspath(word) for word in words],
        "shell": words if isinstance(words, str) else None,
        "user": options.get("user"),
        "cwd": None if cwd is None else os.fspath(cwd),
        "env": mapping(options.get("env")),
        "timeout_ms": milliseconds(options.get("timeout")),
    }
