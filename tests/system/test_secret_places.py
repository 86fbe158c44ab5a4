"""Where a secret goes in a request, other than into a header, and what a binding keeps out."""

import base64
import json
import os
import subprocess
import urllib.parse
from pathlib import Path

import pytest

from rig.api import API, SANDBOXES
from rig.egress import set_secret
from rig.outside import pages, services
from rig.tenant import Tenant
from rig.waiting import wait_until

VALUE = "sk-test/0123456789+abc&def"
PLACEHOLDER = "bulkhead-placeholder-for-token"
VERSIONS = ("--http1.1", "--http2")


@pytest.fixture
def bound(stack, api):
    """Binds the secret `token`, and returns a tenant that has it."""
    tenants = []

    def bind(**binding):
        set_secret(api, "token", VALUE, {"host": "api.test"} | binding, widen=True).expect(200)
        tenants.append(Tenant(stack, api, {}, attached=["token"]))
        return tenants[-1]

    yield bind
    for tenant in tenants:
        tenant.close()


def curl(tenant, target, *arguments, **options):
    command = ["curl", "-sS", *arguments, f"https://api.test{target}"]
    return tenant.run(command, check=True, **options).stdout


def test_a_query_gets_it_and_an_echo_is_masked(bound, outside):
    outside.ok.pages["/target"] = lambda request: pages.Response(request.target.encode())
    tenant = bound(query="key")
    answers = [curl(tenant, target) for target in ("/target", "/target?a=%20&key=mine&b")]
    encoded = urllib.parse.quote(VALUE, safe="")
    assert [each.target for each in outside.ok.requests] == [
        f"/target?key={encoded}",
        f"/target?key={encoded}&a=%20&b",
    ]
    assert answers[0] == "/target?key=" + "*" * len(encoded)
    assert outside.ok.requests[0].all("Authorization") == []


@pytest.mark.usefixtures("guests_sockets")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_json_body_gets_it_however_it_is_sent(bound, outside, version):
    tenant, text = bound(json="api_key"), "é" * 300_000
    body = json.dumps({"api_key": PLACEHOLDER, "query": text, "n": 10**30})
    as_json = [version, "-H", "Content-Type: application/json; charset=utf-16"]
    curl(tenant, "/hello", *as_json, "--data-binary", "@-", input=body)
    curl(tenant, "/hello", *as_json, "-H", "Expect: 100-continue", "-T", "-", input=body)
    for request in outside.ok.requests:
        assert json.loads(request.body) == {"api_key": VALUE, "query": text, "n": 10**30}
        assert request.all("Content-Type") == ["application/json"]
        assert request.get("Content-Length") == str(len(request.body))
    assert len(outside.ok.requests) == 2

    outside.forget()
    large = "{" + " " * (8 << 20) + "}"
    assert "may have 8 MiB" in curl(tenant, "/hello", *as_json, "-T", "-", input=large)
    assert "cannot get its secret" in curl(tenant, "/hello", *as_json, "-d", '{"open":x')
    curl(tenant, "/hello", version, "-d", "not=json")
    assert [each.body for each in outside.ok.requests] == [b"not=json"]


def test_a_form_gets_it(bound, outside):
    curl(bound(form="token"), "/hello", "-d", "token=mine&channel=a+b")
    sent = urllib.parse.parse_qsl(outside.ok.requests[0].body.decode())
    assert sent == [("token", VALUE), ("channel", "a b")]


@pytest.mark.parametrize("only", [True, False])
def test_a_session_token_arrives_where_only_placeholders_are_filled(bound, outside, only):
    tenant = bound(only_placeholder=only)
    for options in (
        ["-H", f"Authorization: Bearer {PLACEHOLDER}"],
        ["-u", f"me:{PLACEHOLDER}"],
        ["-H", "Authorization: Bearer of-the-session"],
        [],
    ):
        curl(tenant, "/hello", *options)
    filled = f"Bearer {VALUE}"
    rest = ["Bearer of-the-session", ""] if only else [filled, filled]
    assert [each.get("Authorization") for each in outside.ok.requests] == [filled, filled, *rest]


def test_a_service_names_the_header_the_variables_and_what_is_removed(stack, own, outside, scratch):
    entry = {
        "variables": ["OWN_KEY"],
        "bindings": [{"host": "api.test", "header": "X-Key: {}"}],
        "remove": ["Authorization", "?access_token"],
    }
    (file := scratch / "services.json").write_text(json.dumps({"own": entry}), "utf-8-sig")

    def store(*options):
        options = ["secret", "set", "own-key", *options]
        return stack.cli(*options, input=VALUE.encode(), env={"BULKHEAD_SERVICES": str(file)})

    assert b"anthropic, openai" in store("--service", "unknown").stderr
    assert b"--host" in store("--service", "npm").stderr
    assert store("--service", "own").returncode == 0
    stack.output("secret", "attach", own.id, "own-key")
    try:
        mine = "-H 'Authorization: Bearer stranger' -H 'X-Kept: 1'"
        script = (
            f"curl -sSf {mine} 'https://api.test/hello?access_token=stranger&a=1'; echo $OWN_KEY"
        )
        assert own.sh(script) == "hellobulkhead-placeholder-for-own-key"
        (request,) = outside.ok.requests
        assert (request.target, request.all("Authorization")) == ("/hello?a=1", [])
        assert (request.get("X-Key"), request.get("X-Kept")) == (VALUE, "1")

        for name in ("anthropic", "openai", "gemini", "github", "gitlab", "npm", "pypi"):
            result = store("--widen", "--service", name, "--host", "api.test")
            assert result.returncode == 0, result.stderr
        assert store("--widen", "--host", "api.test", "--json", "api_key").returncode == 0
        assert "(json api_key)" in stack.output("secret", "ls")
    finally:
        stack.output("secret", "detach", own.id, "own-key")
        stack.output("secret", "rm", "own-key")


@pytest.fixture
def guests_sockets():
    """In the rig's namespace, the room that the agent gives curl 7.88 for an HTTP/2 upload."""
    setting = Path("/proc/sys/net/ipv4/tcp_wmem")
    usual = setting.read_text()
    setting.write_text("4096 1048576 4194304")
    yield
    setting.write_text(usual)


# git streams a push that is larger than its buffer. With curl 7.88, that can hang over HTTP/2 if a
# window closes near the end, so that push fits in the gateway's window.
PUSHES = {
    "HTTP/1.1": ("HTTP/1.1", "1M", 3 << 20),
    "HTTP/2 streamed": ("HTTP/2", "64k", 200 << 10),
    "HTTP/2 with a length": ("HTTP/2", "8M", 3 << 20),
}


@pytest.mark.usefixtures("guests_sockets")
@pytest.mark.parametrize("push", PUSHES)
def test_git_reaches_one_repository_and_pushes_only_some_branches(bound, outside, scratch, push):
    version, buffer, size = PUSHES[push]
    login = base64.b64encode(f"me:{VALUE}".encode()).decode()
    remote = services.host_git(outside.ok, scratch, f"Basic {login}")
    subprocess.run(["git", "config", "receive.advertisePushOptions", "1"], cwd=remote, check=True)
    subprocess.run(["cp", "-a", remote, scratch / "other"], check=True)
    header = "Authorization: Basic me:{}"
    tenant = bound(header=header, repository="git/demo", push=["agent/*"])

    def git(*arguments, cwd=scratch / "work"):
        settings = [f"http.version={version}", f"http.postBuffer={buffer}"]
        settings += ["user.name=test", "user.email=test@ok.test"]
        options = [word for each in settings for word in ("-c", each)]
        return tenant.run(["git", *options, *arguments], cwd=cwd)

    def branches():
        listing = ["git", "branch", "--format=%(refname:short) %(subject)"]
        return subprocess.check_output(listing, cwd=remote, text=True).splitlines()

    assert git("clone", "https://api.test/git/demo", "work", cwd=scratch).returncode == 0
    assert "remote: egress denied" in git("fetch", "https://api.test/git/other").stderr
    (scratch / "work/noise").write_bytes(os.urandom(size))
    git("add", "noise")
    git("commit", "--message=second")
    for refs, complaint in (
        (["HEAD:main"], "HEAD -> main (egress denied: the secret does not allow this ref)"),
        (["HEAD:agent/a", "HEAD:main"], "agent/a (egress denied: another ref is refused)"),
        (["-o", "merge", "HEAD:agent/a"], "(egress denied: the secret allows no push options)"),
        (["HEAD:agent/a"], "[new branch]"),
        ([":agent/a"], "(egress denied: the secret allows no deletes)"),
    ):
        assert complaint in git("push", "origin", *refs).stderr
    assert branches() == ["agent/a second", "main first"]

    # The control: the server itself takes that push.
    tenant.close()
    tenant = bound(header=header, paths=["/git"])
    assert git("push", "origin", "HEAD:main").returncode == 0
    assert branches() == ["agent/a second", "main second"]


def test_narrowing_the_branches_ends_a_push_that_is_being_held(api, bound):
    tenant = bound(repository="demo", push=["*"])
    head = b"POST /demo/git-receive-pack HTTP/1.1\r\nHost: api.test\r\nContent-Length: 999\r\n"
    with tenant.connect_tls("api.test") as connection:
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        narrower = {"host": "api.test", "repository": "demo", "push": ["agent/*"]}
        set_secret(api, "token", VALUE, narrower, widen=True).expect(200)
        assert connection.recv(100).startswith(b"HTTP/1.1 502")


def test_a_rotation_keeps_a_bindings_manner_and_cannot_drop_it_unasked(api):
    binding = {"host": "api.test", "repository": "team/app", "push": ["agent/*"]}
    set_secret(api, "token", VALUE, binding).expect(200)
    assert set_secret(api, "token", VALUE, "api.test").expect(200)["bindings"] == [binding]
    for wider in ({"push": ["*"]}, {"repository": "team/other"}, {"query": "key"}):
        set_secret(api, "token", VALUE, binding | wider).expect_error(409, "conflict", "--widen")
    for wrong, words in (
        ({"header": "A: {}", "query": "key"}, "only one of"),
        ({"push": ["a"]}, "needs a"),
        ({"repository": "../x"}, "team/app"),
        ({"repository": "a", "paths": ["/"]}, "git's own"),
        ({"remove": ["two words"]}, "must be a word"),
    ):
        body = {"value": VALUE, "bindings": [{"host": "api.test"} | wrong]}
        api.request("PUT", f"{API}/secrets/new", body).expect_error(400, "invalid_argument", words)


def test_an_organisations_secret_is_only_for_the_projects_that_it_is_granted_to(stack, outside):
    admin = stack.client("one", organisation="granting", role="admin")
    other = stack.client("two", organisation="granting")

    def store(**fields):
        return set_secret(admin, "token", VALUE, "api.test", where="scope=organisation", **fields)

    store().expect_error(400, "invalid_argument", "--grant")
    assert store(projects=["one"]).expect(200)["projects"] == ["one"]
    assert store().expect(200)["projects"] == ["one"]
    refusal = other.request("POST", SANDBOXES, {"secrets": ["token"]})
    refusal.expect_error(403, "permission_denied", "not granted to the project two")

    assert "projects" not in store(projects=["*"]).expect(200)
    with Tenant(stack, other, {}, attached=["token"]) as tenant:
        assert curl(tenant, "/hello") == "hello"
        store(projects=["one"]).expect(200)
        assert "egress denied" in curl(tenant, "/hello")
    assert len(outside.ok.requests) == 1

    # A server may have kept it, and it still works for other projects.
    outside.ok.pages["/kept"] = lambda _: pages.Response(VALUE.encode())
    history = [{name: store().expect(200)[name] for name in ("name", "scope", "id")}]
    for had, shown in ((history, "*" * len(VALUE)), ([], VALUE)):
        with Tenant(stack, other, {"allow": ["api.test"]}, history=had) as tenant:
            assert curl(tenant, "/kept") == shown
    admin.request("DELETE", f"{API}/secrets/token?scope=organisation").expect(204)


def test_a_rate_holds_across_a_restart_of_credd(stack, api, outside):
    def status():
        with Tenant(stack, api, {}, attached=["token"]) as tenant:
            return curl(tenant, "/hello", "-o", os.devnull, "-w", "%{http_code}")

    secret = set_secret(api, "token", VALUE, "api.test", rate_per_minute=1).expect(200)
    assert status() == "200"
    counts = stack.state_dir / "credd/rates"
    wait_until(lambda: counts.exists() and secret["id"] in counts.read_text(), "it is saved")
    stack.daemon("credd").kill()
    stack.describe("credd")
    assert status() == "429"
    # The control: another rate starts afresh.
    set_secret(api, "token", VALUE, "api.test", rate_per_minute=2).expect(200)
    assert status() == "200"
