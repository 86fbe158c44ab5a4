"""The templates that Bulkhead has recipes for, and the examples that need a template.

Installing those takes long by emulation, so only `scripts/test --lab` names this file.
"""

import contextlib
import json
import os
import subprocess
import sys
import tarfile
import threading
from pathlib import Path
from urllib.parse import unquote

import pytest

from rig.api import SANDBOXES, connect
from rig.e2b import Clients, Wire
from rig.images import busybox
from rig.outside.pages import Response
from rig.outside.services import host_file
from rig.templates import BUILDS, Build, build
from rig.waiting import LONG, eventually, wait_until
from test_agents import fixes_the_login

EXAMPLES = Path(__file__).parents[2] / "examples"
FROM_THE_MIRROR = {"build_args": {"BASE": "mirrored"}, "egress": {"allow": ["ok.test"]}}
MIRRORED = """FROM base
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=https://ok.test/mirror/index.html PIP_COMPILE=0
ENV NPM_CONFIG_REGISTRY=https://ok.test/mirror/
RUN echo 'deb [trusted=yes] http://ok.test/mirror ./' >/etc/apt/sources.list && \\
    echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/quick
"""


@pytest.fixture
def project(api, outside):
    """Its template `mirrored` takes its packages from a test host."""
    directory = Path(os.environ["BULKHEAD_TEST_PACKAGES"])

    def serve(request):
        path = directory / unquote(request.path).rpartition("/")[2]
        return Response(path.read_bytes()) if path.is_file() else Response(status=404)

    outside.ok.pages["/mirror/"] = serve
    links = "".join(f'<a href="{each.name}"></a>' for each in directory.glob("*.whl"))
    host_file(outside.ok, "/mirror/index.html", links.encode(), "text/html")
    listings = {}
    for tarball in directory.glob("*.tgz"):
        with tarfile.open(tarball) as archive:
            release = json.load(archive.extractfile("package/package.json"))
        release["dist"] = {"tarball": f"https://ok.test/mirror/{tarball.name}"}
        listings.setdefault(release["name"].replace("/", "%2f"), {})[release["version"]] = release
    for name, versions in listings.items():
        listing = json.dumps({"versions": versions}).encode()
        host_file(outside.ok, f"/mirror/{name}", listing, "application/json")
    build(api, "mirrored", MIRRORED, memory_mib=1024).succeeded()
    return api


def run_javascript(clients, scenario):
    clients.node_among(f"{os.environ['BULKHEAD_TEST_PACKAGES']}/npm", "recipes.mjs", scenario)


def through_the_proxy(sandbox, port):
    headers = {"X-Bulkhead-Sandbox": sandbox.id, "X-Bulkhead-Port": str(port)}
    return Wire(sandbox.client).send("GET", "/", headers=sandbox.client.headers | headers).json


def test_claude_code_does_a_task_in_the_template_for_agents(project, developer, outside):
    build(project, "agents", memory_mib=2048, **FROM_THE_MIRROR).succeeded()
    for program in ("codex", "opencode"):
        assert developer.output("run", "--template", "agents", program, "--version")

    secret = ("anthropic", "--service", "anthropic", "--host", "api.test")
    variables = ("-e", "ANTHROPIC_BASE_URL=https://api.test", "-e", "PIP_NO_INDEX=0")
    claude = ("claude", "--dangerously-skip-permissions", "--print", "Fix the login.")
    fixes_the_login(developer, outside, secret, *variables, "--", *claude)


def test_containers_use_the_gateway_and_compose_survives_a_suspend(project, outside, registries):
    build(project, "docker", memory_mib=1024, **FROM_THE_MIRROR).succeeded()
    image = registries[0].push("busybox", busybox())
    allowed = ["ok.test", f"https://{registries[0].host}"]
    sandbox = project.create(template="docker", egress={"allow": allowed}, env={"IMAGE": image})

    # The sandbox's curl stands for an image that has one.
    fetch = (
        "/host/lib64/ld-linux-x86-64.so.2 --library-path /host/lib/x86_64-linux-gnu /host/bin/curl"
    )
    run = f"docker run --rm -v /usr:/host:ro -v /usr/lib:/lib:ro {image} {fetch} -sSf"
    assert sandbox.sh(f"{run} https://ok.test/hello", user="user") == "hello"
    assert not sandbox.succeeds(f"{run} https://no.test/hello")
    step = 'RUN wget -qO- http://ok.test/hello >/said && grep -q CERTIFICATE "$SSL_CERT_FILE"'
    sandbox.write("/srv/Dockerfile", f"FROM {image}\n{step}\n".encode())
    assert (
        sandbox.sh("docker build -q -t made /srv >&2 && docker run --rm made cat /said") == "hello"
    )
    assert outside.no.requests == []

    for file in (EXAMPLES / "compose").iterdir():
        sandbox.write(f"/srv/{file.name}", file.read_bytes(), mode="755")
    sandbox.sh("docker-compose up -d", cwd="/srv", env={"COMPOSE_HTTP_TIMEOUT": str(int(LONG))})
    eventually(lambda: through_the_proxy(sandbox, 8000), b"1\n")
    sandbox.suspend()
    assert through_the_proxy(sandbox, 8000) == b"2\n"


def test_the_code_interpreter_serves_both_sdks(stack, project, scratch):
    build(project, "code-interpreter-v1", memory_mib=1024, **FROM_THE_MIRROR).succeeded()
    clients = Clients(stack, project, scratch)
    for scenario in ("python", "tables", "charts", "javascript"):
        clients.python("new", "interpreting.py", scenario)
    run_javascript(clients, "interpreter")

    wire = Wire(project)
    sandbox = wire.create(templateID="code-interpreter-v1")
    headers = {"E2b-Sandbox-Id": sandbox.created["sandboxID"], "E2b-Sandbox-Port": "49999"}
    wire.send("POST", "/execute", {"code": "1"}, headers).expect(401)


def test_the_desktop_serves_both_sdks(stack, project, scratch):
    order = {"template": "desktop"} | FROM_THE_MIRROR
    Build(project, project.request("POST", BUILDS, order).expect(202)).succeeded()
    clients = Clients(stack, project, scratch)
    clients.python("new", "desktop.py", "stream", "typing")
    run_javascript(clients, "desktop")


def test_chromium_is_driven_through_the_port_proxy(project, outside, scratch):
    example = EXAMPLES / "chromium"
    recipe, browser = ((example / name).read_text() for name in ("Dockerfile", "browser"))
    build(
        project, "chromium", recipe, {"browser": browser}, memory_mib=1024, **FROM_THE_MIRROR
    ).succeeded()
    sandbox = project.create(template="chromium", egress={"allow": ["ok.test"]})
    host_file(outside.ok, "/page", b"<body><script>document.write(6 * 7)</script>", "text/html")

    settings = {
        "BULKHEAD_URL": project.url,
        "BULKHEAD_API_KEY": project.key,
        "PYTHONPATH": f"{os.environ['BULKHEAD_TEST_PACKAGES']}/playwright",
    }
    picture = scratch / "page.png"
    command = [sys.executable, example / "drive.py", sandbox.id, "https://ok.test/page", picture]
    assert subprocess.check_output(command, env=settings, timeout=LONG) == b"42\n"
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_recipe_is_built_when_it_is_first_asked_for(api):
    """The rig has no package source under Debian's own name."""
    refusal = api.request("POST", SANDBOXES, {"template": "docker"})
    refusal.expect_error(422, "template_failed", "apt-get", "bulkhead template logs")
    (tried,) = builds_of(api)
    assert tried["template"] == "docker"


def builds_of(client):
    return client.request("GET", BUILDS).expect(200)["builds"]


def test_a_recipes_build_outlives_the_client_that_asked_for_it(api):
    with contextlib.closing(connect(api.url)) as connection:
        body = json.dumps({"templateID": "desktop"})
        headers = {"X-API-KEY": api.key, "Content-Type": "application/json"}
        connection.request("POST", "/v2/sandboxes", body, headers)
        (started,) = wait_until(lambda: builds_of(api), "the build has started")
    assert started["state"] == "building"
    Build(api, started).failed("apt-get")


def test_an_sdk_is_told_of_a_build_that_it_cannot_wait_for(stack, api, outside, scratch):
    """The build stands for one that was started ahead. It lasts until a second client has asked."""
    released = threading.Event()
    outside.ok.pages["/held"] = lambda request: Response(status=200 if released.wait(LONG) else 500)
    held = "FROM base\nRUN curl -sSf http://ok.test/held"
    ahead = build(api, "code-interpreter-v1", held, egress={"allow": ["ok.test"]})
    clients = Clients(stack, api, scratch)
    try:
        said = clients.python("new", "first_use.py", "60")
        assert "is being built" in said
        assert f"bulkhead template logs {ahead.id}" in said
        assert api.ids() == []

        # By then the patient client's first request has been refused too.
        threading.Timer(60, released.set).start()
        assert clients.python("new", "first_use.py", str(LONG)) == "created\n"
    finally:
        released.set()
    assert [each["id"] for each in builds_of(api)] == [ahead.id]
