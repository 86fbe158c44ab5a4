"""Every token, link, stream and key descends from a key, is recorded under it, and ends with it."""

import contextlib
import datetime
import json
import select
import struct
import time

import pytest

from rig.api import API, SANDBOXES, Client, Sandbox
from rig.e2b import Wire, host_of, signed, token_of
from rig.egress import await_record, records, set_secret
from rig.stack import parse_exports

KEYS = f"{API}/keys"
INTERPRETER = 49999
# Port 9000 echoes, and the others answer any request with its path.
SERVERS = """
import http.server, socketserver, threading
class Web(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(self.path.encode())
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile: self.wfile.write(line)
for port, kind in ((8000, Web), (49999, Web), (9000, Echo)):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", port), kind)
    threading.Thread(target=server.serve_forever).start()
print("ready"); threading.Event().wait()
"""


@pytest.fixture(scope="module")
def admin(stack):
    client = stack.client("revoking", organisation="default", role="admin")
    yield client
    client.delete_all()


@pytest.fixture(scope="module")
def site(admin):
    sandbox = Wire(admin).create()
    sandbox.serve(SERVERS)
    return sandbox


def make_key(maker, **fields):
    made = maker.request("POST", KEYS, {"name": "made", **fields}).expect(201)
    client = Client(maker.url, made["key"])
    client.id = made["id"]
    return client


def revoke(admin, client, query=""):
    admin.request("DELETE", f"{KEYS}/{client.id}{query}").expect(204)


def connected(client, site):
    """The sandbox with that key's tokens."""
    created = Wire(client).send("POST", f"/sandboxes/{site.id}/connect", {"timeout": 9}).expect(200)
    return Sandbox(client, created | {"id": site.id})


def uses_of_tokens(sandbox):
    """A function for each kind of token, which tries it and returns the status."""
    wire, port = Wire(sandbox.client), {"Host": f"8000-{sandbox.id}.localhost"}
    token = sandbox.client.request("POST", f"{sandbox.path}/port-token").expect(200)["token"]

    def get(target, headers):
        return lambda: wire.send("GET", target, headers=headers).status

    return {
        "sandbox": lambda: wire.start("true", token_of(sandbox))[0].status,
        "signed_url": get(signed(sandbox, "/etc/passwd"), {}),
        "long_id": get("/", host_of(sandbox, 8000)),
        "port": get("/", port | {"X-Bulkhead-Token": token}),
        "cookie": get("/", port | {"Cookie": f"bulkhead_token={token}"}),
        "traffic": get("/", port | {"e2b-traffic-access-token": token}),
    }


def working(uses):
    return [name for name, use in uses.items() if use() == 200]


def open_streams(sandbox):
    """Sockets on each of which something has begun that would go on for long."""
    start = json.dumps({"process": {"cmd": "sleep", "args": ["3600"]}}).encode()
    command = json.dumps({"argv": ["sleep", "3600"], "kill_on_disconnect": True}).encode()
    key, token = f"X-API-Key: {sandbox.client.key}", sandbox.created["envdAccessToken"]
    streams = {"forward": sandbox.connect(9000)}
    for name, head, body in [
        ("command", f"POST {sandbox.commands} HTTP/1.1\r\n{key}", command),
        ("watch", f"GET {sandbox.file_target('/watch', '/srv')} HTTP/1.1\r\n{key}", b""),
        (
            "E2B command",
            f"POST /process.Process/Start HTTP/1.1\r\nX-Access-Token: {token}\r\n"
            "Content-Type: application/connect+json",
            struct.pack(">BI", 0, len(start)) + start,
        ),
    ]:
        streams[name] = stream = sandbox.client.raw_socket()
        stream.sendall(f"{head}\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        assert stream.recv(12) == b"HTTP/1.1 200"
    assert echoes(streams["forward"])
    return streams


def echoes(forward):
    with contextlib.suppress(ConnectionError):
        forward.sendall(b"there\n")
        return forward.recv(6) == b"there\n"
    return False


def await_ends(streams):
    """Returns what each had left to say. A stream that goes on ends the test by its timeout."""
    said = dict.fromkeys(streams, b"")
    for name, stream in streams.items():
        with stream, contextlib.suppress(ConnectionResetError):
            # What is there already may have keep-alives from before its key ended.
            earlier = stream.recv(1 << 20) if select.select([stream], [], [], 0)[0] else b""
            said[name] = earlier
            # A host that forwards keeps its own connection open after a response's last chunk.
            while not said[name].endswith(b"\r\n0\r\n\r\n") and (data := stream.recv(4096)):
                said[name] += data
                assert b"\n:\n" not in said[name][len(earlier) :], f"the {name} goes on"
    return said


def test_every_token_ends_with_the_key_that_got_it(admin, site):
    revoked, kept = make_key(admin), make_key(admin)
    ended, lasting = uses_of_tokens(connected(revoked, site)), uses_of_tokens(connected(kept, site))
    assert working(ended) == list(ended)

    revoke(admin, revoked)
    assert (working(ended), working(lasting)) == ([], list(lasting))


def test_the_tokens_of_a_volume_and_of_an_upload_end_with_the_key(admin):
    def fetch():
        wire = Wire(client := make_key(admin))
        token = wire.send("GET", f"/volumes/{volume}").expect(200)["token"]
        link = wire.send("GET", f"/templates/any/files/{'0' * 64}").expect(201)["url"]
        return client, {"Authorization": f"Bearer {token}"}, link.removeprefix(admin.url)

    def statuses(token, link):
        # Without a path, a request that is let in is refused for that, and needs no VM.
        content = Wire(admin).send("GET", f"/volumecontent/{volume}/path", headers=token)
        return content.status, Wire(admin).send("PUT", link, b"files", {}).status

    volume = Wire(admin).send("POST", "/volumes", {"name": "guarded"}).expect(201)["volumeID"]
    (revoked, *ended), (kept, *lasting) = fetch(), fetch()
    revoke(admin, revoked)
    assert (statuses(*ended), statuses(*lasting)) == ((401, 401), (400, 200))
    done = [
        (each["action"], each.get("token"))
        for each in records(admin, "actions")
        if each.get("key") == kept.id
    ]
    assert done == [
        ("volume.token", None),
        ("build.token", None),
        ("volume.access", "volume"),
        ("build.upload", "upload"),
    ]
    Wire(admin).send("DELETE", f"/volumes/{volume}").expect(204)


def test_the_address_of_an_upload_that_fails_is_not_logged(stack, admin):
    link = Wire(admin).send("GET", f"/templates/any/files/{'1' * 64}").expect(201)["url"]
    stack.sql("ALTER TABLE disks ADD CONSTRAINT broken CHECK (kind <> 'upload') NOT VALID")
    try:
        assert Wire(admin).send("PUT", link.removeprefix(admin.url), b"files", {}).status >= 500
    finally:
        stack.sql("ALTER TABLE disks DROP CONSTRAINT broken")
    log = stack.log("api")
    assert ("e2b.upload.put" in log, link.rpartition("/")[2] in log) == (True, False)


def test_revoking_a_key_closes_its_streams_and_no_others(admin, site):
    revoked = make_key(admin)
    streams = open_streams(connected(revoked, site))
    with site.connect(9000) as other:
        revoke(admin, revoked)
        assert not echoes(streams["forward"])
        assert b"has been revoked" in await_ends(streams)["command"]
        assert echoes(other)


def test_a_key_that_expires_takes_its_tokens_and_streams_with_it(stack, admin, site):
    far = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    expiring = make_key(admin, expires_at=far.strftime("%Y-%m-%dT%H:%M:%SZ"))
    sandbox = connected(expiring, site)
    uses = uses_of_tokens(sandbox)
    began = time.monotonic()
    assert working(uses) == list(uses)

    # It has as long again as that took, and more, to open its stream.
    soon = f"now() + interval '{1 + time.monotonic() - began:f} seconds'"
    stack.sql(f"UPDATE keys SET expires_at = {soon} WHERE id = '{expiring.id}'")
    await_ends({"forward": sandbox.connect(9000)})
    assert working(uses) == []


def test_the_keys_that_a_key_made_end_with_it_unless_they_are_kept(stack, admin):
    def good(*clients):
        return [each.request("GET", SANDBOXES).status == 200 for each in clients]

    top, other = make_key(admin, role="admin"), make_key(admin)
    middle = make_key(top, role="admin")
    bottom = make_key(middle, role="admin")
    leaf = make_key(bottom)
    revoke(admin, top)
    assert good(top, middle, bottom, leaf, other) == [False] * 4 + [True]
    (record,) = (
        each
        for each in records(admin, "actions")
        if each["action"] == "key.revoke" and each["details"]["name"] == top.id
    )
    assert set(record["details"]["descendants"]) == {middle.id, bottom.id, leaf.id}

    top = make_key(admin, role="admin")
    middle = make_key(top, role="admin")
    bottom = make_key(middle, role="admin")
    leaf = make_key(bottom)
    stack.output("key", "revoke", middle.id, "--keep-children")
    revoke(bottom, bottom, "?keep_children=true")
    assert good(top, middle, bottom, leaf) == [True, False, False, True]
    parents = {
        each["id"]: each.get("parent") for each in json.loads(stack.output("key", "ls", "--json"))
    }
    assert parents[leaf.id] == top.id
    stack.output("key", "revoke", top.id)
    assert good(leaf) == [False]


def test_fetching_a_token_and_each_use_of_it_are_recorded_under_the_key(admin, site):
    wire = Wire(client := make_key(admin))
    sandbox = Sandbox(
        client, wire.send("GET", f"/sandboxes/{site.id}").expect(200) | {"id": site.id}
    )
    wire.send("GET", "/v2/sandboxes").expect(200)
    uses = uses_of_tokens(sandbox)
    assert working(uses) == list(uses)

    found = records(admin, "actions")
    assert {
        (each["action"], each.get("sandbox"), each.get("token"))
        for each in found
        if each.get("key") == client.id and each["action"] != "command.exit"
    } == {
        ("sandbox.token", site.id, None),
        ("sandbox.token", None, None),
        ("port.token", site.id, None),
        ("command", site.id, "sandbox"),
        ("file.read", site.id, "signed_url"),
        ("port", site.id, "long_id"),
        ("port", site.id, "port"),
    }
    assert sandbox.created["envdAccessToken"] not in json.dumps(found)


def test_an_id_as_an_auditor_or_a_log_sees_it_opens_nothing(stack, admin, site, outside):
    def status(id):
        by_header = {"E2b-Sandbox-Id": id, "E2b-Sandbox-Port": "8000"}
        ways = ({"Host": f"8000-{id}.localhost"}, by_header)
        return {auditor.send("GET", "/", headers=each).status for each in ways}

    auditor, long = Wire(make_key(admin, role="auditor")), site.created["sandboxID"]
    (listed,) = auditor.send("GET", "/v2/sandboxes").expect(200)
    assert (status(listed["sandboxID"]), status(long)) == ({403}, {200})
    assert status(long[:-1] + "ab"[long[-1] == "a"]) == {403}

    # A program names things after its sandbox, and a request with the long id fails for the log.
    site.write(f"/tmp/{long}.log", b"x")
    site.snapshot(name=f"of-{long}")
    admin.request("GET", f"{SANDBOXES}/{long}/files?path=/proc/self/mem")
    # Its guest sends the long id out. An admin's answers are not filtered, and show what is stored.
    set_secret(admin, "runs", "the-value-of-runs", "api.test").expect(200)
    admin.request("PUT", f"{site.path}/secrets/runs", {}).expect(200)
    site.write("/id", long.encode())
    site.sh("! curl -sf https://8000-$(cat /id).no.test/; curl -s https://api.test/runs/$(cat /id)")
    assert long in outside.ok.requests[-1].target
    await_record(site, path=f"/runs/{site.id}")
    await_record(site, host=f"8000-{site.id}.no.test")
    assert f"/runs/{site.id}" in [each.get("path") for each in records(admin, "secrets", site)]
    shown = [
        records(admin, "egress"),
        records(admin, "secrets"),
        auditor.send("GET", f"/sandboxes/{long}").expect(200),
        auditor.send("GET", "/snapshots").expect(200),
        auditor.client.request("GET", SANDBOXES).expect(200),
        records(admin, "actions"),
        stack.log("api"),
    ]
    assert [(site.id in str(each), long in str(each)) for each in shown] == [(True, False)] * 7


def test_the_long_id_is_taken_wherever_an_id_is(stack, admin, site, scratch):
    long, env = (
        site.created["sandboxID"],
        {"BULKHEAD_URL": stack.url, "BULKHEAD_API_KEY": admin.key},
    )
    assert len(f"65535-{long}") <= 63
    assert admin.request("GET", f"{SANDBOXES}/{long}").expect(200)["id"] == site.id
    assert admin.request("GET", f"{API}/audit/actions?sandbox={long}").expect(200)["records"]
    assert Wire(admin).send("GET", f"/sandboxes/{long}/logs").expect(200)["logs"]
    admin.request("POST", f"{API}/egress/check", {"sandbox": long, "attempt": "ok.test"}).expect(
        200
    )
    headers = {"X-Bulkhead-Sandbox": long, "X-Bulkhead-Port": "8000"}
    assert (
        Wire(admin).send("GET", f"/{long}", headers=admin.headers | headers).json
        == f"/{long}".encode()
    )

    assert stack.output("exec", long, "--", "echo", long, env=env) == f"{long}\n"
    stack.output("cp", f"{long}:/etc/hostname", str(scratch / long), env=env)
    assert (scratch / long).read_text().strip() == site.id
    assert "sandbox.running" in stack.output("events", "--sandbox", long, env=env)


def test_the_interpreters_port_needs_the_sandboxs_token(admin, site):
    def status(target, headers):
        return Wire(admin).send("GET", target, headers=host_of(site, INTERPRETER) | headers).status

    port_token = admin.request("POST", f"{site.path}/port-token").expect(200)["token"]
    traffic = {"e2b-traffic-access-token": port_token}
    for target in ("/execute", "/%65xecute", "/", "/contexts/../run", "/contexts?a"):
        assert (status(target, {}), status(target, traffic)) == (401, 401), target
        assert status(target, {"X-Bulkhead-Token": port_token}) == 403
        assert status(target, token_of(site)) == 200

    # With these the SDKs send only the traffic token.
    assert site.created["trafficAccessToken"] == port_token
    for target in ("/contexts", "/contexts/0a-1b", "/contexts/0a-1b/restart"):
        assert (status(target, {}), status(target, traffic)) == (401, 200), target


def test_e2b_programs_get_a_users_key(stack):
    def role(exports, name):
        reply = Client(stack.url, exports[name]).request("GET", f"{API}/project")
        return reply.json["role"] if reply.status == 200 else reply.status

    local = stack.exports()
    assert (role(local, "BULKHEAD_API_KEY"), role(local, "E2B_API_KEY")) == ("admin", "user")
    assert stack.exports() == local

    remote = parse_exports(stack.output("key", "create", "far", "--role", "admin", "--exports"))
    assert (role(remote, "BULKHEAD_API_KEY"), role(remote, "E2B_API_KEY")) == ("admin", "user")
    for key in json.loads(stack.output("key", "ls", "--json")):
        if key["name"] == "far" or local["E2B_API_KEY"].startswith(key["prefix"]):
            stack.output("key", "revoke", key["id"])
    assert (role(remote, "E2B_API_KEY"), role(local, "E2B_API_KEY")) == (401, 401)
    assert role(stack.exports(), "E2B_API_KEY") == "user"
