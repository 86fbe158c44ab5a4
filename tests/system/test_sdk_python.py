"""The Python SDK, installed outside the checkout, against real sandboxes.

The programs are in tests/sdk/python/programs, and what needs no VM is tested beside them.
"""

import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rig.images import busybox
from rig.outside.pages import echo
from rig.stack import image_cache
from rig.waiting import LONG

TOP = Path(__file__).parents[2]
PROGRAMS, EXAMPLES = TOP / "tests/sdk/python/programs", TOP / "examples/python"
TOOLS = image_cache() / "python-sdk"
OFFLINE = ["--no-index", "--find-links", TOOLS / "wheels", "--no-cache-dir"]


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=LONG, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(place, requirement, *options):
    """Returns the interpreter of a new environment, which has only that and what it declares."""
    run("/usr/bin/python3", "-m", "venv", "--without-pip", place)
    python = place / "bin/python"
    run(TOOLS / "bin/pip", "--python", python, "install", *OFFLINE, *options, requirement)
    return python


@pytest.fixture(scope="module")
def installed(workspace):
    assert (TOOLS / "installed").exists(), "run sudo scripts/python-sdk install"
    place = workspace / "python-sdk"
    run(TOOLS / "bin/hatchling", "build", "-t", "wheel", "-d", place, cwd=TOP / "sdk/python")
    [wheel] = place.glob("*.whl")
    return install(place / "environment", wheel, "--no-compile")


@pytest.fixture
def python(installed, stack, api, scratch):
    """Runs it with what `bulkhead env` prints, but with the key of an empty project."""

    def call(*arguments, client=api, program=installed, env=None):
        settings = exports(stack) | {"BULKHEAD_API_KEY": client.key} if env is None else env
        # Compiled once, by the first program, and not within the checkout.
        own = {"PYTHONPYCACHEPREFIX": installed.parent / "cache", "HOME": scratch}
        own["PATH"] = stack.environment["PATH"]
        return run(program, *arguments, cwd=scratch, env=own | settings)

    return call


@functools.cache
def exports(stack):
    return stack.exports()


@pytest.fixture
def scenario(python):
    return functools.partial(python, PROGRAMS / "scenarios.py")


def test_every_example_of_the_manual_works(python, api, outside, stack):
    outside.ok.pages["/"] = echo
    blocks = re.findall(r"^```python\n(.*?)^```", (TOP / "docs/python.md").read_text(), re.M | re.S)
    program = "\n".join(blocks).replace("api.example.com", "api.test")

    output = python("-c", program.replace("example.com", "ok.test"))

    assert all(text in output for text in ("apple\npear", "40 120", "hello\nhello", "not_found"))
    seen = [(each.method, each.get("Authorization")) for each in outside.ok.requests]
    assert seen == [("GET", ""), ("GET", "Bearer a-secret-value"), ("POST", "")]
    assert api.ids() == []


@pytest.mark.parametrize("name", ["commands", "files", "dropped_connections"])
def test_work_in_a_sandbox(scenario, guest, name):
    scenario(name, guest.id, client=guest.client)


def test_an_interrupt_or_a_cancellation_during_a_create_leaves_nothing(scenario, api):
    scenario("interrupts")
    assert api.ids() == []


def test_an_admin_manages_people_and_seals_secrets_in_each_scope(scenario, team, outside):
    scenario("administration", client=team.admin)
    assert [each.get("Authorization") for each in outside.ok.requests] == ["Bearer a-value"]


def test_a_context_of_the_cli_is_used_with_its_roots(scenario, stack, api, scratch):
    saved = {
        "BULKHEAD_URL": stack.url.replace("http:", "https:"),
        "BULKHEAD_API_KEY": api.key,
        "BULKHEAD_CA_CERT": stack.call_as_api("credd", "public.keys")["api_root"],
    }
    stack.output("context", "add", "office", env=saved | {"XDG_CONFIG_HOME": scratch / ".config"})

    scenario("over_tls", env={})


def test_a_git_url_installs_and_runs_the_first_example(python, api, scratch):
    """The repository is a new one, since the checkout's may be another user's, or lack a change."""
    git = ["git", f"--git-dir={scratch}/bulkhead.git", "-c", "user.name=a", "-c", "user.email=a@b"]
    run(*git, "init", "--bare")
    run(*git, f"--work-tree={TOP}", "add", "sdk/python", "pyproject.toml", cwd=TOP)
    run(*git, f"--work-tree={TOP}", "commit", "--no-gpg-sign", "-m", "All", cwd=TOP)
    url = f"git+file://{scratch}/bulkhead.git#subdirectory=sdk/python"

    program = install(scratch / "environment", url, "--no-compile")

    assert python(EXAMPLES / "first.py", program=program) == "apple\npear\n"
    assert api.ids() == []


@pytest.mark.long
def test_the_example_with_forks(python, api):
    assert python(EXAMPLES / "parallel.py") == "sort -n begins with 9\nsort -rn begins with 200\n"
    assert api.ids() == []


@pytest.mark.long
def test_the_example_with_a_template(python, api, registries):
    image = registries[0].push("sdk", busybox())
    assert python(EXAMPLES / "template.py", image).endswith("hello from a template\n")
    assert api.ids() == []


@pytest.mark.long
def test_a_project_file_is_built_and_set_up_without_what_git_ignores(scenario, api, registries):
    scenario("project_file", registries[0].push("sdk", busybox()))
    assert api.ids() == []


@pytest.mark.long
def test_lifecycle_snapshots_volumes_and_rules(scenario, api):
    scenario("lifecycle")
    assert api.ids() == []


@pytest.mark.long
def test_200_commands_at_once_all_succeed(scenario, sandbox):
    scenario("many_commands", sandbox.id)


@pytest.mark.long
def test_a_generated_client_creates_runs_uploads_and_lists_with_strict_types(python, api, scratch):
    (scratch / "openapi.json").write_text(
        json.dumps(api.request("GET", "/api/v1/openapi.json").expect(200))
    )
    (scratch / "settings.json").write_text('{"post_hooks": []}')
    options = ["--path=openapi.json", "--config=settings.json", "--meta=none"]
    run(TOOLS / "bin/openapi-python-client", "generate", *options, cwd=scratch)
    program = shutil.copy(PROGRAMS / "generated_client.py", scratch)

    # The program is held to the client's types. The generator's own code is not ours to judge.
    run(TOOLS / "bin/mypy", "--strict", "--follow-imports=silent", program, cwd=scratch)
    python(program, program=TOOLS / "bin/python")
    assert api.ids() == []
