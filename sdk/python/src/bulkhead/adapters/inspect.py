"""The sandbox environment `bulkhead` for Inspect, which finds it through the entry point."""

import errno
import os
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, overload

from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    is_compose_yaml,
    is_dockerfile,
    parse_compose_yaml,
    sandboxenv,
)
from pydantic import BaseModel, ConfigDict, model_validator
from typing_extensions import Self

from bulkhead import AsyncClient, AsyncSandbox, errors
from bulkhead.adapters import _commands, _compose, _files, _templates
from bulkhead.adapters._settings import BuildAccess, SandboxSettings

_UNAVAILABLE = (
    errors.NotFound,
    errors.Conflict,
    errors.GuestFailed,
    errors.Unavailable,
    errors.ConnectionFailed,
)


class BulkheadConfig(SandboxSettings, BuildAccess):
    """Each sample's sandbox. By default it is from the template `base`, and has no network."""

    model_config = ConfigDict(frozen=True)

    image: str | None = None
    dockerfile: Path | None = None
    #: By default the Dockerfile's directory.
    context: Path | None = None
    #: Started in each sandbox, in place of the image's CMD. If it is empty, neither runs.
    command: tuple[str, ...] | None = None
    user: str | None = None
    cwd: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(each is not None for each in (self.template, self.image, self.dockerfile)) > 1:
            raise ValueError("give only one of template, image and dockerfile")
        if self.context and not self.dockerfile:
            raise ValueError("a context needs a dockerfile")
        return self

    def __hash__(self) -> int:
        return hash((self.template, self.image, self.dockerfile))


def _resolve(config: SandboxEnvironmentConfigType | None) -> BulkheadConfig:
    if config is None or isinstance(config, BulkheadConfig):
        return config or BulkheadConfig()
    if is_dockerfile(config):
        return BulkheadConfig(dockerfile=Path(config), command=())
    directory = Path.cwd()
    if is_compose_yaml(config):
        directory = Path(config).absolute().parent
        config = parse_compose_yaml(config)
    if not isinstance(config, ComposeConfig):
        raise ValueError(f"{config} is not a BulkheadConfig, a Dockerfile or a Compose file")
    compose = config.model_dump(by_alias=True, exclude_none=True)
    return BulkheadConfig.model_validate(_compose.config_fields(compose, directory))


async def _template(config: BulkheadConfig) -> str | None:
    if config.dockerfile:
        source = _templates.Source.of_dockerfile(config.dockerfile, config.context)
    elif config.image:
        source = _templates.Source.of_image(config.image)
    else:
        return config.template
    if config.command is not None:
        source = source.without_command()
    name = _templates.name("inspect", source, config.disk_mib)
    await _templates.build(name, source, config, config.disk_mib)
    return name


@sandboxenv(name="bulkhead")
class BulkheadSandboxEnvironment(SandboxEnvironment):
    #: What task_init() has built.
    _built: ClassVar[dict[BulkheadConfig, str | None]] = {}

    def __init__(self, sandbox: AsyncSandbox, user: str | None, cwd: str) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._user = user
        self._cwd = cwd

    @classmethod
    def config_files(cls) -> list[str]:
        names = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
        return [*names, "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return BulkheadConfig.model_validate(config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        resolved = _resolve(config)
        cls._built[resolved] = await _template(resolved)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        resolved = _resolve(config)
        if resolved not in cls._built:
            await cls.task_init(task_name, resolved)
        options = resolved.sandbox_options("inspect")
        options["template"] = cls._built[resolved]
        sandbox = await AsyncSandbox.create(**options)
        try:
            if resolved.cwd:
                await _files.ensure_directory(sandbox, resolved.cwd)
            # Every user's commands and files start from the default user's directory.
            user, pwd = resolved.user, ["/bin/sh", "-c", "pwd"]
            cwd = (await sandbox.run(pwd, user=user, cwd=resolved.cwd, check=True)).stdout[:-1]
            if resolved.command:
                await sandbox.commands.start(resolved.command, user=user, cwd=cwd)
        except BaseException:
            await _commands.despite_cancellation(sandbox.delete())
            raise
        return {"default": cls(sandbox, user, cwd)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await _commands.despite_cancellation(environment.as_type(cls).sandbox.delete())

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient() as client:
            ours = client.sandboxes.list(labels={"made-by": "inspect"})
            chosen = [each async for each in ours if id in (None, each.id)]
            if id and not chosen:
                raise ValueError(f"the project has no sandbox {id} that Inspect has made")
            for sandbox in chosen:
                await sandbox.delete()
                print(f"deleted {sandbox.id}")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """The guest enforces the timeout, so there is never a doubtful one to retry."""
        with _sandbox_errors():
            done = await _commands.execute(
                self.sandbox,
                cmd,
                input=input,
                limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                user=user or self._user,
                cwd=self._absolute(cwd) if cwd else self._cwd,
                env=env,
                timeout=timeout,
            )
        stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        if done.cause == "timeout":
            message = f"The command timed out after {timeout} seconds."
            raise SandboxTimeoutError(message, stdout + stderr, reason="command")
        if done.cause == errors.CommandNotExecutable.code:
            raise PermissionError(errno.EACCES, stderr.strip(), cmd[0])
        return ExecResult(done.exit_code == 0, done.exit_code, stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with _sandbox_errors(), _file_errors(file):
            await self.sandbox.files.write(self._absolute(file), contents, user=user or self._user)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        path, limit = self._absolute(file), SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _sandbox_errors(), _file_errors(file):
            data = await _files.read_start(self.sandbox, path, limit + 1, user or self._user)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        try:
            await self.sandbox.refresh()
        except errors.BulkheadError as error:
            raise ConnectionError(str(error)) from error
        argv = ["bulkhead", "shell", self.sandbox.id, "--cwd", self._cwd]
        if name := user or self._user:
            argv += ["--user", name]
        return SandboxConnection(type="bulkhead", command=shlex.join(argv))

    def _absolute(self, path: str) -> str:
        return posixpath.join(self._cwd, path)


@contextmanager
def _sandbox_errors() -> Iterator[None]:
    try:
        yield
    except _UNAVAILABLE as error:
        raise SandboxUnavailableError(str(error)) from error
    except errors.RequestTimeout as error:
        raise SandboxTimeoutError(str(error), reason="no_response") from error


@contextmanager
def _file_errors(file: str) -> Iterator[None]:
    """Inspect shows a model these errors of Python's, where any other would end the sample."""
    try:
        yield
    except errors.UserNotFound as error:
        raise SandboxUserUnsupportedError(str(error)) from error
    except (errors.FileNotFound, errors.PermissionDenied, errors.InvalidArgument) as error:
        if isinstance(error, errors.PermissionDenied):
            number = errno.EACCES
        else:
            number = errno.EISDIR if _files.names_a_directory(error) else errno.ENOENT
        reason = str(error) if isinstance(error, errors.InvalidArgument) else os.strerror(number)
        raise OSError(number, reason, file) from error
