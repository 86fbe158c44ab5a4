"""An environment for Harbor: `harbor run --env bulkhead.adapters.harbor:BulkheadEnvironment`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from harbor.environments import definition
from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy

from bulkhead import AsyncSandbox, Client, Output, errors
from bulkhead.adapters import _commands, _files, _secrets, _templates
from bulkhead.adapters._settings import Access, BuildAccess
from bulkhead.types import Policy

#: A task that asks for less gets this, which is the least that the API takes.
_SMALLEST_DISK_MIB = 2048


class BulkheadOptions(Access, BuildAccess, EnvironmentOptions):
    """What `--ek` takes. The policy can only narrow what the task allows."""


class BulkheadEnvironment(BaseEnvironment):
    options_model = BulkheadOptions
    options: BulkheadOptions
    _sandbox: AsyncSandbox | None = None
    #: By the template's name, so that the trials of one task share a build.
    _build_locks: ClassVar[WeakValueDictionary[str, asyncio.Lock]] = WeakValueDictionary()

    @staticmethod
    def type() -> str:
        return "bulkhead"

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None) -> None:
        super().preflight(kwargs)
        try:
            with Client() as client:
                client.templates.list()
        except errors.BulkheadError as error:
            raise SystemExit(f"Bulkhead cannot be used: {error}") from error

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True)

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            dynamic_network_policy=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
        )

    @property
    def sandbox(self) -> AsyncSandbox:
        if not self._sandbox:
            raise RuntimeError("the environment has not been started, or has been stopped")
        return self._sandbox

    def _validate_definition(self) -> None:
        if (self.environment_dir / definition.COMPOSE_FILE_NAME).exists():
            raise ValueError("Bulkhead cannot run a task that needs Docker Compose")
        if self._host_mounts:
            raise ValueError("Bulkhead cannot mount the host's paths or Docker's volumes")
        definition.require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )
        # A later phase's policy is refused now, and not once the agent has done its work.
        for network in (self.network_policy, *self._phase_network_policies):
            self._policy(network)

    def _policy(self, network: NetworkPolicy) -> Policy:
        if network.network_mode == NetworkMode.PUBLIC:
            return self.options.policy_within_internet()
        return self.options.policy_within(network.allowed_hosts)

    async def _allowed_secrets(self, network: NetworkPolicy) -> Sequence[str]:
        secrets = self.options.secrets
        if network.network_mode == NetworkMode.PUBLIC or not secrets:
            return secrets
        allowed = []
        hosts = await _secrets.bound_hosts(secrets)
        for secret in secrets:
            if all(_secrets.is_listed(each, network.allowed_hosts) for each in hosts[secret]):
                allowed.append(secret)
            else:
                self.logger.info("The secret %s has a host that this phase may not reach.", secret)
        return allowed

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        secrets = await self._allowed_secrets(network_policy)
        wanted = dict(each.partition("=")[::2] for each in secrets)
        attached = {each["name"] for each in (await self.sandbox.refresh()).get("secrets", [])}
        for name in attached - wanted.keys():
            await self.sandbox.detach_secret(name)
        await self.sandbox.egress.set(policy=self._policy(network_policy))
        for name, variable in wanted.items():
            if name not in attached:
                await self.sandbox.attach_secret(name, env=variable or None)

    async def _template(self, force_build: bool) -> str:
        directory, image = self.environment_dir, self.task_env_config.docker_image
        if image and definition.should_use_prebuilt_docker_image(
            directory, docker_image=image, force_build=force_build
        ):
            source, identity = _templates.Source.of_image(image), ""
        else:
            source = _templates.Source.of_dockerfile(directory / definition.DOCKERFILE_NAME)
            identity = self.environment_id
        storage = self._effective_storage_mb
        disk_mib = storage and max(storage, _SMALLEST_DISK_MIB)
        name = _templates.name("harbor", source.text, identity, disk_mib)
        async with self._build_locks.setdefault(name, asyncio.Lock()):
            if force_build or not await _templates.exists(name):
                try:
                    await _templates.build(name, source.without_command(), self.options, disk_mib)
                except _templates.BuildError as error:
                    raise SandboxBuildFailedError(str(error)) from error
        return name

    async def start(self, force_build: bool) -> None:
        cpus = self._effective_cpus
        self._sandbox = await AsyncSandbox.create(
            template=await self._template(force_build),
            cpus=None if cpus is None else int(cpus),
            memory_mib=self._effective_memory_mb,
            env=self._startup_env(),
            labels={"made-by": "harbor", "trial": self.session_id},
            policy=self._policy(self.network_policy),
            secrets=await self._allowed_secrets(self.network_policy),
        )
        try:
            if workdir := self.task_env_config.workdir:
                await _files.ensure_directory(self.sandbox, workdir)
            await self._upload_environment_dir_after_start()
            made = await self.ensure_dirs(self._mount_targets(writable_only=True))
            if made and made.return_code != 0:
                raise RuntimeError(f"cannot make the directories for logs: {made.stderr}")
        except BaseException:
            await _commands.despite_cancellation(self.stop(delete=True))
            raise

    async def stop(self, delete: bool) -> None:
        if not self._sandbox:
            return
        if delete:
            await self._sandbox.delete()
        else:
            await self._sandbox.suspend()
            await self._sandbox.aclose()
            self.logger.info("The sandbox %s is kept, and suspended.", self._sandbox.id)
        self._sandbox = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        callback, account = self._output_callback(), self._resolve_user(user)

        async def pass_on(piece: Output) -> None:
            if callback and piece.text:
                await callback(piece.text, piece.stream)

        done = await _commands.execute(
            self.sandbox,
            ["bash", "-c", command],
            on_output=pass_on,
            user=None if account is None else str(account),
            cwd=cwd or self.task_env_config.workdir,
            env=self._merge_env(env),
            timeout=timeout_sec,
        )
        if done.cause == "timeout":
            raise RuntimeError(f"The command timed out after {timeout_sec} seconds.")
        if done.truncated:
            self.logger.warning("The start of a command's output was dropped, for its size.")
        stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        return ExecResult(stdout=stdout, stderr=stderr, return_code=done.exit_code)

    # Files are copied as root, as by `docker cp`.

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self.sandbox.files.upload(source_path, target_path, user="root")

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self.sandbox.files.upload(source_dir, target_dir, user="root")

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        await self.sandbox.files.download(source_path, target_path, user="root")

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        try:
            await self.sandbox.files.download(source_dir, target_dir, user="root")
        except errors.IncompleteCopy as error:
            # A link that an agent has left among its logs must not cost the trial the rest.
            self.logger.warning("Of %s, %s", source_dir, error)
