"""The TypeScript SDK's tarball, installed outside the checkout, against real sandboxes.

The programs are in tests/sdk/typescript/programs. `scripts/typescript-sdk check` checks their
types, and `scripts/typescript-sdk test` runs the tests that need no VM.
"""

import contextlib
import functools
import http.server
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from rig.api import API
from rig.browser import Browser
from rig.developer import Developer
from rig.waiting import LONG

TOP = Path(__file__).parents[2]
CACHE = Path(os.environ.get("BULKHEAD_CACHE_DIR", "/var/cache/bulkhead"))
TOOLS = CACHE / "typescript-sdk"
NEWER = CACHE / "e2b-clients/node/bin"


def output(*command, timeout=3 * LONG, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installed:
    """Someone's project, with the tarball in it. Its programs run on the oldest Node."""

    def __init__(self, top):
        assert (TOOLS / "installed.json").exists(), "run sudo scripts/typescript-sdk install"
        self.top = top
        oldest = TOOLS / "oldest-node/bin/node"
        self.node = oldest if oldest.exists() else NEWER / "node"
        top.mkdir()
        (top / "package.json").write_text('{"type": "module"}')
        tarball = output(TOP / "scripts/typescript-sdk", "pack", top).strip()
        cache = ["--offline", "--cache", TOOLS / "cache", "--logs-max=0"]
        self.tool(NEWER / "npm", "install", *cache, "--no-audit", "--no-fund", tarball)
        (top / "node_modules/openapi-fetch").symlink_to(TOOLS / "node_modules/openapi-fetch")

        for folder in ("examples/typescript", "tests/sdk/typescript/programs"):
            shutil.copytree(TOP / folder, top, dirs_exist_ok=True)
        page = (TOP / "docs/typescript.md").read_text().replace("example.com", "ok.test")
        (top / "manual.ts").write_text("".join(re.findall(r"^```ts\n(.*?)^```", page, re.M | re.S)))
        self.tool("esbuild", "--target=node20", "--outdir=.", *top.glob("*.ts"))

    def tool(self, *command):
        path = f"{TOOLS}/node_modules/.bin:{NEWER}:{os.environ['PATH']}"
        return output(*command, cwd=self.top, env=os.environ | {"PATH": path})

    def command(self, program, *arguments):
        return [self.node, self.top / f"{program}.js", *arguments]


def variables(stack, client):
    return {
        "PATH": os.environ["PATH"],
        "BULKHEAD_URL": client.url,
        "BULKHEAD_API_KEY": client.key,
        "BULKHEAD_SEAL_KEY": stack.exports()["BULKHEAD_SEAL_KEY"],
    }


@pytest.fixture(scope="module")
def installed(workspace):
    return Installed(workspace / "typescript")


@pytest.fixture
def run(installed, stack, scratch):
    def run(client, *program):
        return output(*installed.command(*program), env=variables(stack, client), cwd=scratch)

    return run


def test_the_manuals_examples_work_and_leave_nothing(run, api, outside, scratch):
    (scratch / "bulkhead.yaml").write_text("setup: touch prepared\n")

    printed = run(api, "manual")

    wanted = [
        "0 Linux",
        "42",
        "a Blob or a stream\ntext, bytes",
        "hello",
        "ok.test true",
        "file_not_found",
    ]
    assert re.search(".*".join(wanted), printed, re.S), printed
    assert (len(outside.ok.requests), api.ids()) == (1, [])


@pytest.mark.long
def test_the_examples_work_and_leave_nothing(run, api, outside):
    assert run(api, "run") == "HELLO FROM A MICROVM\n21 bytes\n"
    printed = run(api, "least-rules", "https://ok.test/hello").splitlines()
    assert (printed[0], printed[-1]) == ("at first: denied", "with one rule: allowed")
    assert (len(outside.ok.requests), api.ids()) == (1, [])


def test_a_generated_client_creates_uploads_runs_and_lists_by_label(run, api):
    run(api, "generated")
    assert api.ids() == []


@pytest.mark.parametrize(
    "scenario", ["commands", "drops", "files", pytest.param("ports", marks=pytest.mark.long)]
)
def test_work_in_a_sandbox(run, guest, scenario):
    run(guest.client, "scenarios", scenario, guest.id)


def test_a_context_of_the_cli_leads_over_tls_and_credd_opens_what_is_sealed(
    installed, stack, guest, outside, scratch
):
    Developer(stack, guest.client, scratch).output("context", "add", "office")

    output(*installed.command("scenarios", "remote", guest.id), env={"HOME": scratch})

    assert [each.get("X-Key") for each in outside.ok.requests] == ["sealed-in-node"]


class Scripts(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()


@contextlib.contextmanager
def serving(directory):
    files = functools.partial(Scripts, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


def test_a_page_runs_a_command_and_seals_a_secret(installed, stack, guest, outside, scratch):
    bundling = ["--bundle", "--splitting", "--minify", "--format=esm", f"--outdir={scratch}"]
    installed.tool("esbuild", *bundling, "page.ts")
    seal_key = stack.exports()["BULKHEAD_SEAL_KEY"]
    options = {"apiKey": guest.client.key, "sealKey": seal_key}

    with serving(scratch) as address, Browser(scratch / "profile") as browser:
        # A page that calls the API has the API's origin. Only its script comes from elsewhere.
        browser.open(f"{stack.url}{API}/health")
        browser.await_text("status")
        browser.evaluate(f"import('{address}page.js').then(() => true)")
        seen = browser.evaluate(f"visit({json.dumps(options)}, {json.dumps(guest.id)})")

    assert seen == {"stdout": "Grüße and hello", "missing": True, "disk": "invalid_argument"}
    sent = [each.get("Authorization") for each in outside.ok.requests]
    assert sent == ["Bearer sealed-in-a-page"]


@pytest.mark.long
def test_an_interrupt_deletes_the_sandbox(installed, stack, api):
    command = installed.command("scenarios", "interrupted")
    with subprocess.Popen(command, env=variables(stack, api), stdout=subprocess.PIPE) as program:
        ready = program.stdout.readline(), len(api.ids())
        program.send_signal(signal.SIGINT)
        assert (ready, program.wait(LONG), api.ids()) == ((b"ready\n", 1), -signal.SIGINT, [])


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["lifecycle", "building"])
def test_lifecycle_and_builds(run, api, outside, scenario):
    run(api, "scenarios", scenario)
    assert api.ids() == api.request("GET", f"{API}/volumes").expect(200)["volumes"] == []


@pytest.mark.long
def test_administration(run, stack, outside):
    run(stack.client(organisation="typescript", role="admin"), "scenarios", "administration")
    assert [each.get("Authorization") for each in outside.ok.requests] == ["Bearer a-sealed-value"]


@pytest.mark.long
def test_the_installed_types_pass_a_strict_check_with_no_types_of_node(installed):
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"]
    assert installed.tool("tsc", *options, "page.ts", "manual.ts") == ""
