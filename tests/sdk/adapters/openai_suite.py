"""Sessions of the OpenAI Agents SDK, with no model or a scripted one. pytest runs this file."""

import asyncio
import io
import json
import tarfile
from pathlib import Path

import httpx
import pytest
from agents import RunConfig, Runner, set_tracing_disabled
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig, errors
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File, GitRepo, InContainerMountStrategy, S3Mount
from agents.sandbox.entries.mounts.patterns import RcloneMountPattern
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.sandbox.types import User
from agents.testing import ScriptedModel, assistant_message, function_call

from bulkhead import AsyncSandbox
from bulkhead.adapters.openai import BulkheadSandboxClient, BulkheadSandboxClientOptions

DATA = bytes(range(256)) * 400
pytestmark = pytest.mark.anyio
client = BulkheadSandboxClient()
set_tracing_disabled(True)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def session():
    manifest = Manifest(
        entries={"given": File(content=b"given")},
        environment=Environment(value={"WORD": "it's $here"}),
        users=[User(name="ann")],
    )
    options = BulkheadSandboxClientOptions(exposed_ports=[8000])
    async with await client.create(manifest=manifest, options=options) as started:
        yield started


async def output(session, script, **options):
    done = await session.exec(script, **options)
    assert done.ok(), done.stderr
    return done.stdout.decode()


async def resume(session):
    """From the state as a program would store it."""
    stored = json.dumps(client.serialize_session_state(session.state))
    return await client.resume(client.deserialize_session_state(json.loads(stored)))


async def test_commands_have_the_manifests_files_variables_and_users(session):
    said = await output(session, 'pwd; whoami; echo "$WORD"; cat given', user="ann")

    assert said == "/workspace\nann\nit's $here\ngiven"


async def test_results_are_bytes_and_statuses(session):
    done = await session.exec(r"printf '\377'; echo apart >&2; exit 3")

    assert (done.stdout, done.stderr, done.exit_code) == (b"\xff", b"apart\n", 3)
    assert await output(session, "pwd", shell=False) == "/workspace\n"
    assert (await session.exec("no-such-program", shell=False)).exit_code == 127


async def test_a_timeout_kills_the_command(session):
    with pytest.raises(errors.ExecTimeoutError):
        await session.exec("setsid sleep 1001 & sleep 1001", timeout=2)

    assert (await session.exec("pgrep -fx 'sleep 1001'")).exit_code == 1


async def test_files_are_read_and_written_as_the_user(session):
    await session.write(Path("deep/data"), io.BytesIO(DATA))
    assert (await session.read(Path("deep/data"), user="ann")).read() == DATA
    assert await session.read_bounded(Path("deep/data"), max_bytes=3) == DATA[:3]

    await output(session, "chmod 600 deep/data")
    with pytest.raises(errors.WorkspaceArchiveReadError):
        await session.read(Path("deep/data"), user="ann")
    with pytest.raises(errors.WorkspaceArchiveWriteError):
        await session.write(Path("deep/data"), io.BytesIO(), user=User(name="ann"))
    with pytest.raises(errors.WorkspaceReadNotFoundError):
        await session.read(Path("none"))
    with pytest.raises(errors.WorkspaceWriteTypeError):
        await session.write(Path("text"), io.StringIO("text"))


async def test_files_stay_in_the_workspace(session):
    await output(session, "ln -s /etc/passwd link")
    for path in ("/etc/passwd", "../etc/passwd", "link"):
        with pytest.raises(errors.InvalidManifestPathError):
            await session.read(Path(path))

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("../escaped"))
    with pytest.raises(errors.WorkspaceArchiveWriteError):
        await session.hydrate_workspace(io.BytesIO(packed.getvalue()))


async def test_a_terminal_takes_input_until_its_command_ends(session):
    script = 'test -t 0 && read word && echo "got $word"; exit 4'
    begun = await session.pty_exec_start(script, tty=True, yield_time_s=0.3)
    assert begun.exit_code is None

    ended = await session.pty_write_stdin(session_id=begun.process_id, chars="é\n", yield_time_s=30)
    assert (ended.process_id, ended.exit_code) == (None, 4)
    assert "got é" in ended.output.decode()
    with pytest.raises(errors.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=begun.process_id, chars="")


async def test_a_server_outlives_its_call_and_is_reached_at_an_exposed_port(session):
    server = await session.pty_exec_start("python3 -m http.server 8000", yield_time_s=0.3)
    await output(session, "until curl -s localhost:8000; do sleep 1; done", timeout=60)
    with pytest.raises(RuntimeError, match="stdin is not available"):
        await session.pty_write_stdin(session_id=server.process_id, chars="a")

    endpoint = await session.resolve_exposed_port(8000)
    # Not every resolver knows the names below localhost.
    url = httpx.URL(endpoint.url_for("http")).copy_with(host="127.0.0.1", path="/given")
    assert httpx.get(url, headers={"Host": f"{endpoint.host}:{endpoint.port}"}).text == "given"
    with pytest.raises(errors.ExposedPortUnavailableError):
        await session.resolve_exposed_port(8001)

    await session.pty_terminate_all()
    assert (await session.exec("pgrep -x python3")).exit_code == 1


async def test_a_session_resumes_in_its_sandbox_or_else_from_its_snapshot(tmp_path):
    first = await client.create(
        manifest=Manifest(entries={"[brief]": File(content=b"fresh", ephemeral=True)}),
        snapshot=LocalSnapshotSpec(base_path=tmp_path),
        options=BulkheadSandboxClientOptions(allow=["ok.test"]),
    )
    await first.start()
    await first.write(Path("deep/data"), io.BytesIO(DATA))
    await output(first, "touch /tmp/outside; echo stale >'[brief]'; ln -s deep/data link")
    with tarfile.open(fileobj=await first.persist_workspace()) as archive:
        assert sorted(archive.getnames()) == [".", "./deep", "./deep/data", "./link"]
    await first.stop()
    sandbox_id = first.state.sandbox_id
    await (await AsyncSandbox.get(sandbox_id)).suspend()

    async with await resume(first) as second:
        assert second.state.sandbox_id == sandbox_id
        await output(second, "test -e /tmp/outside && echo again >more")
    assert not await second.running()

    async with await resume(second) as third:
        assert third.state.sandbox_id != sandbox_id
        script = "test ! -e /tmp/outside && cat more '[brief]' && curl -sSf https://ok.test/hello"
        assert await output(third, script) == "again\nfreshhello"
        assert (await third.read(Path("link"))).read() == DATA


async def test_a_session_whose_guest_has_failed_resumes_with_its_disk():
    first = await client.create()
    await first.start()
    with pytest.raises(errors.ExecTransportError):
        await first.exec("echo kept >work; sync; echo o >/proc/sysrq-trigger; sleep 60")
    while await first.running():
        await asyncio.sleep(0.1)

    async with await resume(first) as second:
        assert await output(second, "cat work") == "kept\n"


async def test_a_start_that_fails_or_is_cancelled_leaves_no_sandbox():
    manifest = Manifest(entries={"repo": GitRepo(host="no.test", repo="a/b", ref="main")})
    failing = await client.create(manifest=manifest)
    with pytest.raises(errors.GitCloneError):
        await failing.start()
    assert not await failing.running()

    cancelled = await client.create(manifest=manifest)
    starting = asyncio.create_task(cancelled.start())
    while not cancelled.state.sandbox_id:
        await asyncio.sleep(0.001)
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert not await cancelled.running()


async def test_a_mount_is_refused():
    strategy = InContainerMountStrategy(pattern=RcloneMountPattern())
    manifest = Manifest(entries={"data": S3Mount(bucket="data", mount_strategy=strategy)})

    with pytest.raises(errors.MountConfigError, match="Bulkhead"):
        await client.create(manifest=manifest)


async def test_an_agent_works_under_the_policy():
    script = "curl -sS https://ok.test/hello https://no.test/hello"
    call = function_call("exec_command", {"cmd": script, "yield_time_ms": 30_000}, call_id="1")
    model = ScriptedModel([[call], [assistant_message("done")]])
    agent = SandboxAgent(name="worker", model=model, capabilities=[Shell()], run_as="worker")
    options = BulkheadSandboxClientOptions(allow=["ok.test"])

    config = RunConfig(sandbox=SandboxRunConfig(client=client, options=options))
    result = await Runner.run(agent, "Fetch them.", run_config=config)

    assert result.final_output == "done"
    assert "helloegress denied" in model.last_call.input[-1]["output"]
