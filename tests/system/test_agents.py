"""A real coding agent does a task, against a scripted model and the rig's own mirror."""

import os
import re
import secrets
from pathlib import Path

import pytest

from rig.api import SANDBOXES, Sandbox
from rig.outside.models import FAREWELL, Model
from rig.outside.services import host_wheel
from rig.templates import build
from test_credd import file_has, memory_has, spellings

TOP = Path(__file__).parents[2]
PROJECT = {
    "login.py": "def accepts(password):\n    return False\n",
    "test_login.py": "import demo, login\nassert login.accepts('right')\nprint('tests pass')\n",
    "pyproject.toml": "",
    ".gitignore": "__pycache__\n",
}
COMMANDS = [
    "sed -i \"s/False/password == 'right'/\" login.py",
    "pip install --break-system-packages --disable-pip-version-check demo",
    "python3 test_login.py",
    "env; cat /proc/[0-9]*/environ",
]


def fixes_the_login(developer, outside, secret, *command):
    """The project has a template `agents`. The secret is its name, and how it is sent."""
    stack, key = developer.stack, f"sk-{secrets.token_hex(20)}"
    model = Model(outside.ok, key, COMMANDS)
    host_wheel(outside.ok)
    developer.output("secret", "set", *secret, input=key.encode())
    developer.begin("shop", PROJECT)

    mirror = {"PIP_INDEX_URL": "https://ok.test/simple", "PIP_CONFIG_FILE": os.devnull}
    developer.output("init", env=developer.variables | mirror | {"PIP_EXTRA_INDEX_URL": ""})
    written = (developer.directory / "bulkhead.yaml").read_text()
    assert ("GET https://ok.test\n" in written, "run: pip install -e ." in written) == (True, True)
    developer.write({"bulkhead.yaml": written.replace("pip install -e .", "python3 -V")})
    assert FAREWELL in developer.output("work", "fix-login", *command)
    assert "tests pass" in model.results[2], model.results
    assert "+    return password == 'right'" in developer.output("diff", "fix-login")
    developer.output("pull", "fix-login")

    assert "'right'" in developer.sh("git show bulkhead/fix-login:login.py")
    assert "Successfully installed demo" in model.results[1]
    assert ("PATH=" in model.results[3], key in model.results[3]) == (True, False)
    (made,) = developer.client.request("GET", f"{SANDBOXES}?match=fix-login").expect(200)[
        "sandboxes"
    ]
    vmm = stack.vmm(Sandbox(developer.client, made))
    assert [memory_has(vmm, spellings(each)) for each in (key, FAREWELL)] == [False, True]
    developer.work("fix-login", "sync")
    disk = stack.volume(made["id"]) / "disk"
    assert [file_has(disk, spellings(each)) for each in (key, FAREWELL)] == [False, True]


@pytest.fixture(scope="module")
def api(stack):
    """Its template has the recipe's Codex and settings, without the time that npm would take."""
    api = stack.client()
    remote = {"BULKHEAD_URL": api.url, "BULKHEAD_API_KEY": api.key}
    package = Path(os.environ["BULKHEAD_TEST_E2B"], "codex/node_modules/@openai/codex")
    recipe = (TOP / "guest-image/recipes/agents.Dockerfile").read_text()
    settings = re.search(r"config.toml\n(.*?)^END", recipe, re.S | re.M)[1]
    source = api.create(memory_mib=1024)
    stack.output(
        "cp", *package.glob("vendor/*/bin/codex*"), f"{source.id}:/usr/local/bin", env=remote
    )
    source.write("/etc/codex/config.toml", settings.replace("api.openai.com", "api.test").encode())
    build(api, "agents", sandbox=source.id, memory_mib=1024).succeeded()
    source.delete()
    yield api
    api.delete_templates()


@pytest.fixture(autouse=True)
def emptied(api):
    yield
    api.delete_all()


@pytest.mark.long
def test_codex_does_a_task_with_a_key_that_the_guest_never_has(developer, outside):
    secret = ("openai", "--service", "openai", "--host", "api.test")
    fixes_the_login(developer, outside, secret, "--", "codex", "exec", "Fix the login.")


def test_the_tutorial_leads_to_a_branch_that_passes(stack, developer, outside):
    """The stack stands for quickstart's, and a test host for OpenAI's."""
    text = (TOP / "docs/tutorial.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M))
    script = script.replace("--service openai", "--service openai --host api.test")
    script = script.replace('"$(sudo bulkhead env)"', '"$(sudo bulkhead env)"; export $OWN_KEY')
    Model(outside.ok, key := "sk-the-tutorials-key", COMMANDS[:1])
    variables = {
        "PATH": f"{Path(stack.program).parent}:{os.environ['PATH']}",
        "OWN_KEY": f"BULKHEAD_API_KEY={developer.client.key}",
        "HOME": str(developer.home),
    }

    output = developer.sh(
        f'sudo() {{ "$@"; }}\n{script}', env=stack.environment | variables, input=key.encode()
    )

    assert [each in output for each in (key, ".env", ".gitignore")] == [False, False, True]
    assert [each in output for each in ("egress denied", "secret openai")] == [True, True]
    assert output.endswith("tests pass")
