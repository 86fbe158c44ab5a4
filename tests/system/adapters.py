"""Agent frameworks, without a model, on the Python SDK's adapters.

They are large and slow, so only `scripts/test --lab` installs them and names this file.
"""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rig.api import API
from rig.e2b import NO_CALLS_HOME, installed
from rig.harbor_tasks import Task, tasks
from rig.images import busybox
from rig.outside.pages import Response
from rig.waiting import LONG, wait_until

TOP = Path(__file__).parents[2]
SUITES = TOP / "tests/sdk/adapters"
TOKEN = "a-token-that-no-guest-sees"
HARBOR = "harbor run --path tasks --env bulkhead.adapters.harbor:BulkheadEnvironment"
HARBOR_PACE = ("--quiet", "--jobs-dir=jobs", "--timeout-multiplier=5")
INSPECT = "inspect eval task.py --model=mockllm/model --log-format=json --display=plain"
# Each sample's input is a script, and its target is what the script should print.
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def shell():
    async def solve(state, generate):
        state.output.completion = (await sandbox().exec(["sh", "-c", state.input_text])).stdout
        return state
    return solve

@task
def scripts():
    samples = [Sample(**each) for each in {samples}]
    return Task(dataset=samples, solver=shell(), scorer=exact(), sandbox="docker")
"""


class Frameworks:
    """Runs what `scripts/install-e2b-clients --lab` has installed, on the checkout's SDK."""

    def __init__(self, client, home):
        self.home = home
        environment = NO_CALLS_HOME | {
            "BULKHEAD_URL": client.url,
            "BULKHEAD_API_KEY": client.key,
            "HOME": str(home),
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": str(TOP / "sdk/python/src"),
        }
        self._options = {"cwd": home, "env": environment, "stdin": subprocess.DEVNULL, "text": True}

    @staticmethod
    def _command(name, line, arguments):
        program, *words = shlex.split(line)
        path = installed(f"python-{name}/bin/{program}", "BULKHEAD_TEST_E2B_LAB")
        return [path, *words, *arguments]

    def output(self, name, line, *arguments):
        command = self._command(name, line, arguments)
        done = subprocess.run(
            command, capture_output=True, timeout=6 * LONG, check=False, **self._options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def interrupt(self, condition, name, line, *arguments):
        with subprocess.Popen(self._command(name, line, arguments), **self._options) as process:
            try:
                wait_until(condition, "the moment to interrupt it", 3 * LONG)
                process.send_signal(signal.SIGINT)
                process.wait(LONG)
            finally:
                process.kill()

    def write(self, files):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)

    def inspect_samples(self):
        (log,) = self.home.glob("logs/*.json")
        report = json.loads(log.read_text())
        assert report["status"] == "success", report["error"]
        return {each["id"]: each["output"]["completion"].split() for each in report["samples"]}

    def harbor_rewards(self, job):
        """Each task's reward, or else why it has none."""
        paths = self.home.glob(f"jobs/{job}/*/result.json")
        trials = (json.loads(each.read_text()) for each in paths)
        return {
            each["task_name"]: each["exception_info"]["exception_message"]
            if each["exception_info"]
            else each["verifier_result"]["rewards"]["reward"]
            for each in trials
        }


@pytest.fixture
def frameworks(api, outside, scratch):
    outside.ok.pages["/gate/"] = lambda _: Response()
    yield Frameworks(api, scratch)
    assert (api.ids(), outside.no.requests) == ([], [])


@pytest.fixture
def token(keeper):
    keeper.set("api-token", TOKEN, host="api.test")


def example(heading):
    """The first one in that section of the manual, with the test hosts for its own."""
    page = (TOP / "docs/frameworks.md").read_text()
    code = re.search(rf"^## {heading}\n.*?^```\w+\n(.*?)^```", page, re.M | re.S)[1]
    return code.replace("api.example.com", "api.test").replace("example.com", "ok.test")


def greetings(outside):
    """The host and the credential of each request for /hello."""
    requests = (each for each in outside.ok.requests if each.path == "/hello")
    return [(each.sni, each.get("Authorization")) for each in requests]


def builds(api):
    return api.request("GET", f"{API}/builds").expect(200)["builds"]


@pytest.mark.usefixtures("token")
@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [("langchain", 86, 7), ("inspect", 50, 10), ("openai", 0, 12), ("harbor", 0, 12)],
)
def test_an_adapter_passes_its_frameworks_suite_and_ours(frameworks, name, theirs, ours):
    # Without the settings and the conftest.py of these tests.
    apart = "pytest --config-file=/dev/null --rootdir=. --noconftest"
    options = ["--junit-xml=report.xml", "--tb=short"]
    options += ["--asyncio-mode=auto"] if name == "langchain" else []
    frameworks.output(name, apart, *options, SUITES / f"{name}_suite.py")

    counts = ElementTree.parse(frameworks.home / "report.xml").find("testsuite").attrib
    outcomes = [int(counts[each]) for each in ("tests", "failures", "errors", "skipped")]
    assert outcomes == [theirs + ours, 0, 0, 0]


@pytest.mark.usefixtures("token")
@pytest.mark.parametrize(
    ("name", "heading"), [("openai", "OpenAI Agents SDK"), ("langchain", "LangChain's Deep Agents")]
)
def test_the_manuals_program_uses_a_secret(frameworks, outside, name, heading):
    assert frameworks.output(name, "python -c", example(heading)) == "hello\n"
    assert greetings(outside) == [("api.test", f"Bearer {TOKEN}")]


@pytest.mark.usefixtures("token")
def test_the_manuals_inspect_task_uses_a_secret_and_is_cleaned_up_later(frameworks, api, outside):
    frameworks.write({"task.py": example("Inspect")})
    frameworks.output("inspect", INSPECT, "--no-sandbox-cleanup")

    assert frameworks.inspect_samples() == {1: ["hello"]}
    assert greetings(outside) == [("api.test", f"Bearer {TOKEN}")]

    other = api.create()
    assert len(api.ids()) == 2
    frameworks.output("inspect", "inspect sandbox cleanup bulkhead")
    assert api.ids() == [other.id]
    other.delete()


def test_inspect_runs_a_task_that_was_written_for_docker(frameworks, api, registries):
    image = registries[0].push("inspect", busybox(Cmd=["false"]))
    fetch = "wget -qO- http://ok.test/hello || echo refused"
    service = {
        "image": image,
        "command": "sh -c 'echo $$WORD >/tmp/started; sleep 1000'",
        "environment": ["WORD=composed"],
        "user": "app",
        "working_dir": "/tmp",
    }
    built = {
        "input": f"pwd; cat copied given set-up; {fetch}",
        "files": {"given": " given"},
        "setup": "#!/bin/sh\necho ' set-up' >set-up",
        "sandbox": ("docker", "image/Dockerfile"),
    }
    composed = "until cat started; do sleep 1; done; whoami; wget -qO- http://no.test/hello"
    samples = [
        {"id": "plain", "input": fetch},
        {"id": "built"} | built,
        {"id": "again"} | built,
        {
            "id": "composed",
            "input": f"{composed}; {fetch}",
            "sandbox": ("docker", "a-compose.yaml"),
        },
    ]
    compose = {"services": {"default": service}, "x-bulkhead": {"allow": ["ok.test"]}}
    frameworks.write(
        {
            "task.py": INSPECT_TASK.format(samples=samples),
            "image/Dockerfile": f"FROM {image}\nWORKDIR /app\nCOPY copied .",
            "image/copied": "copied",
            "a-compose.yaml": json.dumps(compose),
        }
    )
    frameworks.output("inspect", INSPECT, "--sandbox=bulkhead")

    assert frameworks.inspect_samples() == {
        "plain": ["refused"],
        **{name: ["/app", "copied", "given", "set-up", "refused"] for name in ("built", "again")},
        "composed": ["composed", "app", "hello"],
    }
    assert len(builds(api)) == 2


def test_an_interrupted_inspect_leaves_no_sandbox(frameworks, outside):
    compose = {"services": {"default": {"image": "base"}}}
    samples = [{"input": "curl http://ok.test/hello; sleep 1000"}]
    frameworks.write(
        {"task.py": INSPECT_TASK.format(samples=samples), "compose.yaml": json.dumps(compose)}
    )

    frameworks.interrupt(lambda: greetings(outside), "inspect", INSPECT, "--sandbox=bulkhead")


@pytest.mark.usefixtures("token")
def test_harbors_oracle_solves_a_task_with_only_an_allow_list(frameworks, api, outside):
    """The other two tasks are controls, whose hosts are not listed, though one has a secret."""
    for name, host, listed in [
        ("listed", "api.test", "api.test"),
        ("other", "no.test", "api.test"),
        ("secret", "api.test", "ok.test"),
    ]:
        Task(
            f"curl -sSf https://{host}/hello >/said",
            '[ "$(cat /said)" = hello ] && ! curl -sSf https://api.test/hello',
            "FROM base",
            f'network_mode = "allowlist"\nallowed_hosts = ["{listed}", "ok.test"]\n'
            '[verifier]\nnetwork_mode = "no-network"',
        ).write(frameworks.home / "tasks" / name)
    frameworks.output("harbor", example("Harbor"), *HARBOR_PACE, "--job-name=oracle")

    assert frameworks.harbor_rewards("oracle") == {"listed": 1, "other": 0, "secret": 0}
    assert greetings(outside) == [("api.test", f"Bearer {TOKEN}")]
    for name in ("other", "secret"):
        (log,) = frameworks.home.glob(f"jobs/oracle/{name}__*/agent/oracle.txt")
        assert "returned error: 403" in log.read_text()
    assert len(builds(api)) == 1


def test_harbor_solves_eight_tasks(frameworks, api, registries):
    eight = tasks(registries[0].push("harbor", busybox(Cmd=["false"])))
    for name, task in eight.items():
        task.write(frameworks.home / "tasks" / name)

    frameworks.output("harbor", HARBOR, *HARBOR_PACE, "--agent=oracle", "--job-name=oracle")
    assert frameworks.harbor_rewards("oracle") == dict.fromkeys(eight, 1)
    (artifact,) = frameworks.home.glob("jobs/oracle/*/artifacts/**/greeting")
    assert artifact.read_text() == "built\n"

    # The control: an agent that does nothing solves nothing. Its job finds the templates built.
    frameworks.output("harbor", HARBOR, *HARBOR_PACE, "--agent=nop", "--job-name=nop")
    assert frameworks.harbor_rewards("nop") == dict.fromkeys(eight, 0)
    assert len(builds(api)) == 8


def test_an_interrupted_harbor_leaves_no_sandbox(frameworks, outside):
    task = Task("curl http://ok.test/hello; sleep 1000", "true", "FROM base")
    task.write(frameworks.home / "tasks/slow")

    frameworks.interrupt(lambda: greetings(outside), "harbor", HARBOR, *HARBOR_PACE)
