"""The calls of a Harbor environment that its oracle does not make. pytest runs this file."""

import pytest
from harbor.environments.base import SandboxBuildFailedError
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from bulkhead import AsyncSandbox, errors
from bulkhead.adapters.harbor import BulkheadEnvironment

DOCKERFILE = """FROM base
ENTRYPOINT ["sh", "-c", "touch /tmp/entered; exec \\"$@\\"", "sh"]
CMD ["touch", "/tmp/commanded"]
USER user
"""
pytestmark = pytest.mark.anyio


def define(directory, files=None, task=None, **options):
    for name, text in ({"Dockerfile": DOCKERFILE} | (files or {})).items():
        (directory / name).write_text(text)
    config = EnvironmentConfig(**task or {})
    paths = TrialPaths(directory.parent / "trial")
    return BulkheadEnvironment(directory, "task", "trial", paths, config, **options)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def environment(tmp_path_factory):
    defined = define(tmp_path_factory.mktemp("task"), task={"workdir": "/new/place"})
    await defined.start(force_build=False)
    yield defined
    await defined.stop(delete=True)


async def test_the_entrypoint_has_run_but_not_the_images_command(environment):
    assert (await environment.exec("ls /tmp/*ed")).stdout == "/tmp/entered\n"


async def test_a_command_has_its_user_directory_and_variables(environment):
    script = 'echo "$(whoami) $PWD $WORD"; echo apart >&2; exit 3'
    done = await environment.exec(script, env={"WORD": "it's $here"})
    assert (done.stdout, done.stderr) == ("user /new/place it's $here\n", "apart\n")
    assert done.return_code == 3

    with environment.with_default_user(0), environment.scoped_exec_env({"WORD": "scoped"}):
        assert (await environment.exec(script, cwd="/etc")).stdout == "root /etc scoped\n"
    assert (await environment.exec("true", user="no-such-user")).return_code == 126


async def test_output_is_passed_on_as_it_comes_and_a_timeout_kills(environment):
    heard = {"stdout": "", "stderr": ""}

    async def hear(text, stream):
        heard[stream] += text

    script = r"printf '\303'; sleep 1; printf '\251'; printf b >&2; setsid sleep 1001 & sleep 1001"
    with environment.scoped_output_callback(hear), pytest.raises(RuntimeError, match="timed out"):
        await environment.exec(script, timeout_sec=6)

    assert heard == {"stdout": "é", "stderr": "b"}
    assert (await environment.exec("pgrep -fx 'sleep 1001'")).return_code == 1


async def test_trees_and_files_go_both_ways_with_their_modes(environment, tmp_path):
    program = tmp_path / "in/deep/it's a program"
    program.parent.mkdir(parents=True)
    program.write_bytes(b"\xff\0")
    program.chmod(0o755)

    await environment.upload_dir(tmp_path / "in", "/srv/tree")
    await environment.upload_file(program, "/srv/tree/single")
    await environment.exec("ln -s /etc/passwd /srv/tree/link; mkfifo /srv/tree/pipe", user="root")
    for _ in range(2):
        await environment.download_dir("/srv/tree", tmp_path / "out")
    await environment.download_file("/srv/tree/single", tmp_path / "new/single")

    copies = [tmp_path / "out/deep" / program.name, tmp_path / "out/single"]
    assert [(each.read_bytes(), each.stat().st_mode & 0o100) for each in copies] == [
        (b"\xff\0", 0o100)
    ] * 2
    assert (tmp_path / "new/single").read_bytes() == b"\xff\0"
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["deep", "single"]


async def test_a_secret_comes_and_goes_with_the_phases_that_allow_its_host(tmp_path):
    """The test that runs this file has stored the secret, for api.test."""
    offline = NetworkPolicy(network_mode="no-network")
    listed = NetworkPolicy(network_mode="allowlist", allowed_hosts=["api.test"])
    environment = define(tmp_path, network_policy=offline, secrets=["api-token=TOKEN"])
    script = 'echo "${TOKEN:+placeholder}"; curl -sf https://api.test/hello'
    said = []

    await environment.start(force_build=False)
    for network in (offline, listed, offline, NetworkPolicy(network_mode="public")):
        await environment.set_network_policy(network)
        said.append((await environment.exec(script)).stdout.split())
    await environment.stop(delete=True)

    assert said == [[], ["placeholder", "hello"]] * 2


async def test_a_secret_that_does_not_exist_is_an_error_even_without_a_network(tmp_path):
    offline = NetworkPolicy(network_mode="no-network")

    with pytest.raises(errors.SecretNotFound, match="misspelt"):
        await define(tmp_path, network_policy=offline, secrets=["misspelt"]).start(False)


async def test_a_sandbox_that_is_not_to_be_deleted_is_suspended(tmp_path):
    environment = define(tmp_path)
    await environment.start(force_build=False)
    sandbox_id = environment.sandbox.id
    await environment.stop(delete=False)

    async with await AsyncSandbox.get(sandbox_id) as kept:
        assert kept.state == "suspended"


async def test_a_build_that_fails_is_the_tasks_fault(tmp_path):
    dockerfile = "FROM base\nRUN curl -sSf https://no.test/hello"
    environment = define(tmp_path, {"Dockerfile": dockerfile}, build_allow=["ok.test"])

    with pytest.raises(SandboxBuildFailedError, match="403"):
        await environment.start(force_build=False)
    await environment.stop(delete=True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"files": {"docker-compose.yaml": "services: {}"}}, "Compose"),
        ({"mounts": [{"type": "bind", "source": "/srv", "target": "/srv"}]}, "mount"),
        ({"task": {"gpus": 1}}, "GPU"),
        ({"alow": ["ok.test"]}, "alow"),
    ],
)
async def test_what_cannot_be_honoured_is_refused(tmp_path, arguments, named):
    with pytest.raises((ValueError, RuntimeError), match=named):
        define(tmp_path, **arguments)
