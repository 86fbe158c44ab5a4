"""The E2B API by hand: who may reach what, what its options mean here, and bad input."""

import gzip

import pytest

from rig.api import API
from rig.e2b import Wire, host_of, signed, token_of
from rig.egress import curl, set_secret
from rig.outside import NO, OK
from rig.outside.pages import echo
from rig.storage import set_quota

EVERYTHING = "0.0.0.0/0"
FILE_PART = b"--b\r\nContent-Disposition: form-data; name=file\r\n\r\n"
SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(str(self.headers).encode())
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("ready"); server.serve_forever()
"""


@pytest.fixture
def wire(api):
    return Wire(api)


@pytest.fixture(scope="module")
def shared(stack):
    wire = Wire(stack.client())
    yield wire, wire.create()
    wire.client.delete_all()


def test_a_token_for_one_sandbox_opens_no_other(wire):
    mine = wire.create()
    (fork,) = wire.send("POST", f"/sandboxes/{mine.id}/fork", {}).expect(201)
    for each in (mine.id, fork["sandbox"]["sandboxID"]):
        target = f"{API}/sandboxes/{each}/files?path=/tmp/whose"
        wire.client.request("PUT", target, each.encode()).expect(200)
    other, token = fork["sandbox"]["sandboxID"], mine.created["envdAccessToken"]

    for headers in [
        {"E2b-Sandbox-Id": other},
        {"E2b-Sandbox-Id": other, "X-Access-Token": token},
        {"E2b-Sandbox-Id": other, "X-API-KEY": wire.client.key},
        {"Host": f"49983-{other}.localhost", "X-Access-Token": token},
        {"X-Access-Token": token.replace(mine.id, other[: len(mine.id)])},
    ]:
        assert wire.start("echo in", headers)[0].status == 401, headers
        assert wire.send("GET", "/files?path=/tmp/whose", headers=headers).status == 401, headers
    misdirected = wire.send("GET", signed(mine, "/tmp/whose"), headers={"E2b-Sandbox-Id": other})
    assert misdirected.json == mine.id.encode()
    assert wire.send("GET", f"/sandboxes/{mine.id}", headers={"X-API-KEY": token}).status == 401

    right = {"E2b-Sandbox-Id": other, "X-Access-Token": fork["sandbox"]["envdAccessToken"]}
    assert wire.start("cat /tmp/whose", right)[1] == other.encode()
    assert wire.start("cat /tmp/whose", token_of(mine))[1] == mine.id.encode()


def test_a_signature_is_for_one_file_one_operation_and_a_time(shared):
    wire, sandbox = shared
    target = signed(sandbox, "/etc/passwd")
    assert wire.send("GET", target, headers={}).json.startswith(b"root:")
    assert wire.send("GET", target.replace("passwd", "group"), headers={}).status == 401
    assert wire.send("POST", target, b"", {}).status == 401
    late = signed(sandbox, "/etc/passwd", signature_expiration="1")
    assert wire.send("GET", late, headers={}).json["message"] == "signature is already expired"


def test_tokens_go_to_no_other_project_and_no_auditor(stack, shared):
    wire, sandbox = shared
    path = f"/sandboxes/{sandbox.id}"
    project = wire.client.request("GET", f"{API}/project").expect(200)["project"]
    auditor, stranger = Wire(stack.client(project, role="auditor")), Wire(stack.client())
    assert "envdAccessToken" in wire.send("GET", path).expect(200)
    assert "envdAccessToken" not in auditor.send("GET", path).expect(200)
    auditor.send("POST", f"{path}/connect", {"timeout": 9}).expect(403)
    stranger.send("POST", f"{path}/connect", {"timeout": 9}).expect(404)
    assert stranger.send("GET", "/v2/sandboxes").expect(200) == []


def test_ports_by_host_name_are_public_unless_they_are_closed(wire):
    def get(sandbox, port=8000, **headers):
        return wire.send("GET", "/", headers=host_of(sandbox, port) | headers)

    public = wire.create(network={"maskRequestHost": "masked:${PORT}"})
    closed = wire.create(network={"allowPublicTraffic": False})
    native = wire.client.create()
    for each in (public, closed):
        each.serve(SERVER)
    assert b"masked:8000" in get(public).expect(200)
    assert "port is not open" in get(public, 8001).expect(502)["message"]

    get(closed).expect(403)
    wire.send("GET", "/", headers={"Host": f"8000-{native.id}.localhost"}).expect(401)
    token = closed.created["trafficAccessToken"]
    assert token.encode() not in get(closed, **{"e2b-traffic-access-token": token}).expect(200)

    for each, headers in [(public, {}), (closed, {"e2b-traffic-access-token": token})]:
        wire.send("DELETE", f"/sandboxes/{each.id}").expect(204)
        assert get(each, **headers).expect(502)["message"] == "The sandbox was not found"


def test_the_user_may_write_where_e2b_lets_it(wire):
    sandbox = wire.create()
    script = "for d in /code /usr/local/bin /usr/bin; do touch $d/a && echo $d; done 2>&-; :"
    assert sandbox.sh(script, user="user").split() == ["/code", "/usr/local/bin"]


def reaches(sandbox):
    """A connection that the gateway does not read shows the guest a root that it does not know."""
    targets = ("ok.test", "no.test", "private.test")
    return [each for each in targets if curl(sandbox, "-k", f"https://{each}/hello")[1] == "hello"]


def test_network_options_keep_their_meaning(wire, outside):
    sandbox = wire.create()
    assert reaches(sandbox) == ["ok.test", "no.test"]
    for options, expected in [
        ({"denyOut": [NO]}, ["ok.test"]),
        ({"denyOut": [f"{NO}/32", OK], "allowOut": [NO]}, ["no.test"]),
        ({"denyOut": [EVERYTHING], "allowOut": ["ok.test"]}, ["ok.test"]),
        ({"denyOut": [EVERYTHING], "allowOut": [EVERYTHING]}, ["ok.test", "no.test"]),
        ({"allow_internet_access": False}, []),
        ({}, ["ok.test", "no.test"]),
    ]:
        wire.send("PUT", f"/sandboxes/{sandbox.id}/network", options).expect(204)
        assert reaches(sandbox) == expected, options


def test_a_header_rule_grants_no_access(wire, outside):
    rule = [{"transform": {"headers": {"X-Key": "a-value-of-some-length"}}}]
    network = {"rules": {"ok.test": rule, "no.test": rule}}
    closed = wire.create(network=network | {"denyOut": [EVERYTHING], "allowOut": ["ok.test"]})
    assert reaches(closed) == ["ok.test"]
    wire.send("PUT", f"/sandboxes/{closed.id}/network", network | {"denyOut": [NO]}).expect(204)
    assert reaches(closed) == ["ok.test"]
    assert [each.get("X-Key") for each in outside.ok.requests] == ["a-value-of-some-length"] * 2
    assert outside.no.requests == []
    assert "of-some-length" not in str(wire.send("GET", f"/sandboxes/{closed.id}").expect(200))


def test_a_rule_cannot_send_a_bound_secret_elsewhere(wire, outside):
    def rules(host, header="Authorization", value="Bearer ${e2b.secrets.bound}"):
        return {"rules": {host: [{"transform": {"headers": {header: value}}}]}}

    def status(host, *how):
        wire.send("PUT", f"/sandboxes/{sandbox.id}/network", rules(host, *how)).expect(204)
        return curl(sandbox, f"https://{host}/hello")[0]

    set_secret(wire.client, "bound", "the-bound-value", "api.test").expect(200)
    sandbox = wire.create()
    assert status("no.test") == 403
    assert status("api.test", "X-Stored") == 403
    assert status("api.test", "Authorization", "Basic a:${e2b.secrets.bound}") == 403
    assert outside.ok.requests + outside.no.requests == []
    assert status("api.test") == 200
    assert outside.ok.requests[0].get("Authorization") == "Bearer the-bound-value"


def test_a_short_value_is_masked_if_its_header_looks_like_a_credential(wire, outside):
    outside.ok.pages["/echo"] = echo
    headers = {"X-Api-Key": "hunter22", "X-Debug": "verbose"}
    sandbox = wire.create(network={"rules": {"ok.test": [{"transform": {"headers": headers}}]}})
    echoed = curl(sandbox, "https://ok.test/echo")[1]
    assert outside.ok.requests[0].get("X-Api-Key") == "hunter22"
    assert ("hunter22" in echoed, "verbose" in echoed) == (False, True)


def test_a_network_update_keeps_the_secrets_that_it_has_room_for(wire, outside):
    set_secret(wire.client, "token", "the-value", "api.test").expect(200)
    sandbox = wire.client.create(secrets=["token"])
    for allowed, attached in [("api.test", ["token"]), ("ok.test", [])]:
        options = {"allow_internet_access": False, "allowOut": [allowed]}
        wire.send("PUT", f"/sandboxes/{sandbox.id}/network", options).expect(204)
        assert [each["name"] for each in sandbox.get()["secrets"]] == attached
    assert wire.send("GET", f"/sandboxes/{sandbox.id}").json["allowInternetAccess"] is False


def test_a_repeated_create_undoes_nothing_that_was_done_since(wire, outside):
    rules = {"ok.test": [{"transform": {"headers": {"X-Key": "a-value-of-some-length"}}}]}
    body = {"templateID": "base", "timeout": 3600, "network": {"rules": rules}}
    headers = {"X-API-KEY": wire.client.key, "Idempotency-Key": "once"}
    first = wire.send("POST", "/v2/sandboxes", body, headers).expect(201)
    path = f"/sandboxes/{first['sandboxID']}"
    wire.send("PUT", f"{path}/network", {"denyOut": [EVERYTHING]}).expect(204)
    before = wire.send("GET", path).expect(200)
    assert wire.send("POST", "/v2/sandboxes", body, headers).expect(201) == first
    assert wire.send("GET", path).expect(200) == before


def test_a_project_gives_an_unchanged_program_a_policy_a_secret_and_its_old_templates(
    stack, outside
):
    wire = Wire(stack.client("moving", organisation="default"))
    set_secret(wire.client, "token", "the-value", "api.test").expect(200)
    assert "old1d" in wire.try_create(templateID="old1d").expect(404)["message"]
    options = ("--alias", "old1d=base", "--allow", "ok.test", "--secret", "token", "--disk", "3G")
    options += ("--allow", "GET https://no.test/")
    stack.output("project", "e2b", "moving", *options)

    sandbox = wire.create(templateID="old1d")
    assert (sandbox.created["templateID"], sandbox.get()["disk_mib"]) == ("old1d", 3072)
    assert curl(sandbox, "https://api.test/hello") == (200, "hello")
    assert outside.ok.requests[0].get("Authorization") == "Bearer the-value"
    assert reaches(sandbox) == ["ok.test"]
    rules = {"no.test": [{"transform": {"headers": {"X-Debug": "on"}}}]}
    assert "no.test" in wire.try_create(network={"rules": rules}).expect(400)["message"]

    wire.send("PUT", f"/sandboxes/{sandbox.id}/network", {"denyOut": [EVERYTHING]}).expect(204)
    assert curl(sandbox, "-k", "https://api.test/hello")[0] != 200
    wire.client.delete_all()


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"mcp": {"a": {}}}, "mcp"),
        ({"iam": {"tokens": {"a": {"audience": "b", "tokenType": "X509"}}}}, "tokenType"),
        ({"autoPauseMemory": False}, "autoPauseMemory"),
        ({"fromTheFuture": 1}, "fromTheFuture"),
        ({"timeout": -1}, "timeout"),
        ({"network": {"egressProxy": {"address": "a:1"}}}, "egressProxy"),
        ({"network": {"dnsServers": [OK]}}, "dnsServers"),
        ({"network": {"httpsPorts": [8443]}}, "httpsPorts"),
        ({"network": {"denyOut": ["ok.test"]}}, "denyOut"),
        ({"network": {"maskRequestHost": "a\r\nb: c"}}, "maskRequestHost"),
    ],
)
def test_an_option_that_is_not_supported_is_refused_by_name(wire, fields, name):
    refusal = wire.try_create(**fields).expect(400)
    assert (refusal["code"], name in refusal["message"], wire.client.ids()) == (400, True, [])


def test_the_file_api_acts_as_root_and_gives_the_result_to_the_user(shared):
    wire, sandbox = shared
    token = token_of(sandbox)
    sandbox.sh("mkdir -m 700 /closed; echo secret >/closed/a; echo old >/closed/b")
    assert sandbox.file("GET", "", "/closed/a", user="user").status == 403

    made = wire.send("POST", "/filesystem.Filesystem/MakeDir", {"path": "/workspace/a"}, token)
    assert made.expect(200)["entry"]["owner"] == "user"
    assert wire.send("GET", "/files?path=/closed/a", headers=token).expect(200) == b"secret\n"
    for path in ("/closed/b", "/closed/deep/c", "/proc/sys/kernel/domainname"):
        status = wire.send("POST", f"/files?path={path}&username=root", b"x", token).status
        assert status == 200, path
    wire.send("POST", "/files?path=/closed/b", b"new", token).expect(200)
    wire.send("POST", "/files?path=/closed/new/d", b"new", token).expect(200)
    owners = sandbox.sh("cd /closed; stat -c %U /workspace . a b deep/c new new/d").split()
    assert owners == ["user", "root", "root", "user", "root", "user", "user"]
    wire.send("POST", "/filesystem.Filesystem/Remove", {"path": "/closed"}, token).expect(200)
    assert not sandbox.succeeds("test -e /closed")


def test_a_user_cannot_read_a_file_that_it_has_closed_to_itself(shared):
    wire, sandbox = shared
    sandbox.sh("cd /tmp; echo a | tee users >roots; chown user users; chmod 200 users roots")

    def read(name, user):
        target = f"/files?path=/tmp/{name}&username={user}"
        return wire.send("GET", target, headers=token_of(sandbox))

    assert "no permission to read" in read("users", "user").expect(400)["message"]
    for name, user in (("users", "root"), ("roots", "root"), ("roots", "user")):
        assert read(name, user).expect(200) == b"a\n"


def test_envd_tells_its_variables_and_its_usage(shared):
    wire, sandbox = shared
    variables = wire.send("GET", "/envs", headers=token_of(sandbox)).expect(200)
    assert variables["E2B_SANDBOX_ID"] == sandbox.created["sandboxID"]
    usage = wire.send("GET", "/metrics", headers=token_of(sandbox)).expect(200)
    assert 0 < usage["mem_used_mib"] < usage["mem_total_mib"] <= sandbox.created["memoryMB"]


def test_files_are_composed_wholly_or_not_at_all(shared):
    wire, sandbox = shared
    sandbox.sh(
        "mkdir parts; cd parts; printf 1 >a; printf 2 >b; printf old >c", user="user", cwd="~"
    )

    def compose(*names):
        body = {"source_paths": [f"parts/{each}" for each in names], "destination": "parts/c"}
        return wire.send("POST", "/files/compose", body, token_of(sandbox))

    for names, status in [(("a", "absent"), 404), (("a", "c"), 400), (("a", "."), 400), ((), 400)]:
        compose(*names).expect(status)
    assert sandbox.sh("cat /home/user/parts/*") == "12old"
    assert compose("b", "a").expect(200)["path"] == "/home/user/parts/c"
    assert sandbox.sh("cd /home/user/parts; stat -c '%n %U' *; cat c") == "c user\n21"


def test_a_page_of_any_origin_may_call_with_a_token_of_its_own(shared):
    wire, sandbox = shared
    page = {"Origin": "https://page.test"}
    asked = page | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,x-access-token",
    }
    for target, host in [("/process.Process/Start", host_of(sandbox, 49983)), ("/sandboxes", {})]:
        allowed = wire.send("OPTIONS", target, headers=asked | host)
        assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (204, "*")
        assert allowed.headers["Access-Control-Allow-Headers"] == "authorization,x-access-token"
        assert "Access-Control-Allow-Credentials" not in allowed.headers
    for token, status in [(token_of(sandbox), 200), ({}, 401)]:
        answer = wire.send("GET", "/files?path=/etc/hostname", headers=page | token)
        assert answer.status == status
        assert answer.headers.get_all("Access-Control-Allow-Origin") == ["*"]

    for target, host in [(f"{API}/sandboxes", {}), ("/files", host_of(sandbox, 8000))]:
        refused = wire.send("OPTIONS", target, headers=asked | host)
        assert "Access-Control-Allow-Origin" not in refused.headers


def test_a_full_quota_says_so_in_the_words_that_programs_wait_for(stack):
    admin = stack.client(role="admin")
    for most, worth_waiting in [(0, False), (1, True)]:
        set_quota(admin, sandboxes=most)
        for _ in range(most):
            Wire(admin).create()
        message = Wire(admin).try_create().expect(429)["message"]
        assert ("maximum number of concurrent" in message) == worth_waiting
    admin.delete_all()


def test_a_route_that_is_not_supported_is_refused_by_name(wire):
    assert "/v2/templates/a" in wire.send("PATCH", "/v2/templates/a", {}).expect(501)["message"]


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Encoding": "gzip"}, gzip.compress(bytes(range(256)) * 99)[:-9]),
        ({"Content-Encoding": "gzip"}, b"not gzip"),
        ({"X-Metadata-Colour": "r" * 4096}, b"new"),
        ({"Content-Type": "multipart/form-data; boundary=b"}, FILE_PART + b"cut short"),
        ({"Content-Type": "multipart/form-data; boundary=b"}, b"--b\r\nA: b\r\n\r\nx\r\n--b--"),
    ],
    ids=["gzip cut short", "not gzip", "metadata", "multipart cut short", "no file"],
)
def test_a_bad_upload_is_refused_and_the_old_file_kept(shared, headers, body):
    wire, sandbox = shared
    sandbox.write("/tmp/kept", b"old", user="user")
    headers = {"Content-Type": "application/octet-stream"} | token_of(sandbox) | headers
    wire.send("POST", "/files?path=/tmp/kept", body, headers).expect(400)
    assert sandbox.read("/tmp/kept") == b"old"


@pytest.mark.parametrize(
    "body",
    [b"", b"\0\0\0", b"\0\xff\xff\xff\xff", b"\0\0\0\0\1[", b"\1\0\0\0\2{}", b"\0\0\0\0\2{}"],
)
def test_a_bad_frame_ends_its_stream_with_an_error(shared, body):
    wire, sandbox = shared
    headers = {"Content-Type": "application/connect+json"} | token_of(sandbox)
    ending = wire.send("POST", "/process.Process/Start", body, headers).expect(200)
    assert (ending[0], b'"error"' in ending) == (2, True)
    assert wire.start("echo well", token_of(sandbox))[1] == b"well\n"
