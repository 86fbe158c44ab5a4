"""Inspect's self-check of a sandbox, and what it leaves out. pytest runs this file."""

import contextlib

import anyio
import pytest
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentLimits,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)
from inspect_ai.util._sandbox.limits import override_max_read_file_size
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from bulkhead.adapters.inspect import BulkheadConfig, BulkheadSandboxEnvironment

pytestmark = pytest.mark.anyio


@contextlib.asynccontextmanager
async def sample(config):
    environments = await BulkheadSandboxEnvironment.sample_init("check", config, {})
    try:
        yield environments["default"]
    finally:
        await BulkheadSandboxEnvironment.sample_cleanup("check", config, environments, False)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def sandbox_env():
    # Root could read and write the files that three checks forbid.
    async with sample(BulkheadConfig(user="user")) as environment:
        yield environment


async def test_our_timeout_has_its_reason_and_the_output_so_far(sandbox_env):
    with pytest.raises(SandboxTimeoutError) as raised:
        await sandbox_env.exec(["sh", "-c", "echo begun; sleep 100"], timeout=5)

    assert (raised.value.reason, raised.value.truncated_output) == ("command", "begun\n")


async def test_our_output_keeps_its_end(sandbox_env):
    limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
    done = await sandbox_env.exec(["sh", "-c", f"yes | head -c {limit}; echo end; echo apart >&2"])

    assert (len(done.stdout), done.stdout[-6:], done.stderr) == (limit, "y\nend\n", "apart\n")


async def test_our_read_of_a_file_that_lists_no_size_is_bounded(sandbox_env):
    with override_max_read_file_size(100), pytest.raises(OutputLimitExceededError):
        await sandbox_env.read_file("/proc/meminfo")


async def test_our_failures_to_start_are_results(sandbox_env):
    assert (await sandbox_env.exec(["no-such-program"])).returncode == 127
    assert "/none" in (await sandbox_env.exec(["true"], cwd="/none")).stderr
    with pytest.raises(SandboxUserUnsupportedError):
        await sandbox_env.read_file("/etc/passwd", user="no-such-user")


async def test_our_commands_need_not_read_their_input(sandbox_env):
    assert (await sandbox_env.exec(["head", "-c1"], input="a" * 5_000_000)).stdout == "a"


async def test_our_large_commands_stay_text_and_leave_no_file(sandbox_env):
    word = "$(id) `id` '\"\\\n" * 4000
    before = await sandbox_env.exec(["ls", "-A", "/tmp"])
    done = await sandbox_env.exec(["printf", "%s", *[word] * 20])

    assert done.stdout == word * 20
    assert await sandbox_env.exec(["ls", "-A", "/tmp"]) == before


async def test_our_users_share_one_working_directory(sandbox_env):
    assert (await sandbox_env.exec(["pwd"], user="0")).stdout == "/home/user\n"


async def test_our_cancelled_command_is_killed(sandbox_env):
    async def await_status(status):
        with anyio.fail_after(60):
            while (await sandbox_env.exec(["pgrep", "-fx", "sleep 1002"])).returncode != status:
                await anyio.sleep(0.1)

    async with anyio.create_task_group() as group:
        group.start_soon(sandbox_env.exec, ["sleep", "1002"])
        await await_status(0)
        group.cancel_scope.cancel()
    assert (await sandbox_env.exec(["sleep", "1"])).success
    assert (await sandbox_env.exec(["pgrep", "-fx", "sleep 1002"])).returncode == 1


async def test_our_deleted_sandbox_is_unavailable():
    async with sample(None) as environment:
        assert environment.sandbox.id in (await environment.connection()).command

    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])
    with pytest.raises(ConnectionError):
        await environment.connection()


async def test_our_settings_come_back_from_a_log():
    spec = SandboxEnvironmentSpec("bulkhead", BulkheadConfig(allow=["ok.test"], env={"A": "b"}))

    assert {SandboxEnvironmentSpec.model_validate_json(spec.model_dump_json())} == {spec}
