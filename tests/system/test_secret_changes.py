"""To remove a secret, or to set it again, never gives a sandbox more than it had."""

import contextlib
import datetime
import http.client
import json
import re
import secrets

import pytest

from rig.api import API
from rig.e2b import Wire
from rig.egress import curl, records, sent, set_secret
from rig.outside import pages
from rig.templates import build
from rig.tenant import Tenant
from rig.waiting import wait_until
from test_egress_http import read_response
from test_secrets import Line

GET_ONLY = {"host": "api.test", "methods": ["GET"]}
SHARED = "scope=organisation"


@pytest.fixture
def admin(stack):
    """An admin of an organisation of its own, which has the unrestricted secret "token"."""
    client = stack.client(organisation=f"o{secrets.token_hex(4)}", role="admin")
    set_secret(client, "token", "of-organisation", "api.test", where=SHARED, projects=["*"]).expect(
        200
    )
    yield client
    client.delete_all()


def remove(client, name="token", sandbox=None):
    where = f"sandbox={sandbox.id}" if sandbox else ""
    client.request("DELETE", f"{API}/secrets/{name}?{where}").expect(204)


def from_now(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()


# Attachments


def test_an_attachment_never_moves_to_another_secret_of_its_name(admin, outside):
    def attach(**fields):
        admin.request("PUT", f"{sandbox.path}/secrets/token", fields).expect(200)

    sandbox = admin.create(secrets=["token"])
    assert sent(sandbox, outside, "POST") == "Bearer of-organisation"
    set_secret(admin, "token", "of-sandbox", GET_ONLY, where=f"sandbox={sandbox.id}").expect(200)
    assert [sent(sandbox, outside, each) for each in ("GET", "POST")] == ["Bearer of-sandbox", None]
    remove(admin, sandbox=sandbox)
    assert sent(sandbox, outside, "POST") is None

    set_secret(admin, "token", "of-project", "api.test").expect(200)
    assert sent(sandbox, outside) is None
    attach()
    set_secret(admin, "token", "rotated").expect(200)
    assert sent(sandbox, outside) == "Bearer rotated"
    remove(admin)
    set_secret(admin, "token", "a-namesake", "api.test").expect(200)
    sandbox.suspend()
    assert sent(sandbox, outside) is None

    attach(scope="organisation")
    assert sent(sandbox, outside) == "Bearer of-organisation"
    set_secret(admin, "own", "of-sandbox", "api.test", where=f"sandbox={sandbox.id}").expect(200)
    sandbox.delete()
    assert [each["scope"] for each in records(admin, "secrets") if each["event"] == "delete"] == [
        "sandbox",
        "project",
        "sandbox",
    ]


def test_a_later_secret_does_not_take_over_the_header_of_one_that_is_lost(api, outside):
    set_secret(api, "weak", "the-weak", {"host": "api.test", "methods": ["GET", "PUT"]}).expect(200)
    set_secret(api, "strong", "the-strong", "api.test").expect(200)
    sandbox = api.create(secrets=["weak", "strong"])

    def used():
        return [sent(sandbox, outside, method) for method in ("GET", "PUT", "POST")]

    assert used() == ["Bearer the-weak", "Bearer the-weak", "Bearer the-strong"]
    set_secret(api, "weak", "the-weak", GET_ONLY).expect(200)
    assert used() == ["Bearer the-weak", None, "Bearer the-strong"]
    remove(api, "weak")
    assert used() == [None] * 3
    api.request("DELETE", f"{sandbox.path}/secrets/weak").expect(200)
    assert used() == ["Bearer the-strong"] * 3


def test_taking_a_secret_away_does_not_unmask_it(stack, api, outside):
    def log(guest, host="api.test"):
        return curl(guest, "-k", f"https://{host}/log")

    def detach(guest):
        api.request("DELETE", f"{guest.path}/secrets/token").expect(200)

    outside.ok.pages["/log"] = lambda _: pages.Response(b"the-value")
    masked, clear = (200, "*" * 9), (200, "the-value")
    set_secret(api, "token", "the-value", "api.test").expect(200)
    sandbox = api.create(secrets=["token"], egress={"allow": ["api.test", "ok.test"]})
    assert (log(sandbox), log(sandbox, "ok.test")) == (masked, clear)

    detach(sandbox)
    (fork,) = sandbox.fork()
    assert (log(sandbox), log(fork), sent(sandbox, outside)) == (masked, masked, None)
    fork.allow()
    assert log(fork)[0] == 403
    fork.delete()

    api.request("PUT", f"{sandbox.path}/secrets/token", {}).expect(200)
    remove(api)
    status, text = log(sandbox)
    assert (status, "token has been removed" in text) == (403, True)
    for daemon in ("credd", "api"):
        stack.daemon(daemon).kill()
        stack.describe(daemon)
    wait_until(lambda: log(sandbox, "ok.test") == clear, "the sandbox has egress again")
    wait_until(lambda: log(sandbox)[0] != 503, "credd knows the sandbox again")
    assert log(sandbox)[0] == 403
    detach(sandbox)
    assert log(sandbox) == clear


def test_a_host_that_a_secret_is_no_longer_bound_to_is_refused(stack, api, outside):
    set_secret(api, "token", "the-value", "api.test", "no.test").expect(200)
    with Tenant(stack, api, {"internet": True}, attached=["token"]) as tenant:
        assert Line(tenant).get().status == 200
        set_secret(api, "token", "the-value", "no.test").expect(200)
        response = Line(tenant).get()
    assert (response.status, "not bound to this host any more" in response.text) == (403, True)


def test_e2b_defaults_keep_to_their_secret(admin, outside):
    project = admin.request("GET", f"{API}/project").expect(200)["project"]
    path = f"{API}/projects/{project}/e2b"
    set_secret(admin, "token", "of-project", GET_ONLY).expect(200)
    defaults = admin.request("PUT", path, {"secrets": ["token"]}).expect(200)
    wire = Wire(admin)
    sandbox = wire.create()
    assert sent(sandbox, outside) == "Bearer of-project"

    # An update of the network does not swap the sandbox's own for the project's.
    set_secret(admin, "token", "of-sandbox", GET_ONLY, where=f"sandbox={sandbox.id}").expect(200)
    wire.send("PUT", f"/sandboxes/{sandbox.id}/network", {}).expect(204)
    assert sent(sandbox, outside) == "Bearer of-sandbox"

    remove(admin)
    assert "has been removed" in wire.try_create().expect(404)["message"]
    admin.request("PUT", path, defaults).expect_error(404, "secret_not_found", "has been removed")
    admin.request("PUT", path, {"secrets": ["token"]}).expect(200)


def test_a_build_keeps_to_its_secret(admin, outside):
    set_secret(admin, "token", "of-project", GET_ONLY).expect(200)
    tap = pages.Tap(outside.ok)
    dockerfile = "FROM base\nRUN curl -sSN https://api.test/tap || :\nRUN curl -sS https://api.test"
    running = build(admin, "pinned", dockerfile, secrets=["token"])
    tap.pour(b"begun\n")
    running.follow(until="begun")
    remove(admin)
    tap.pour(None)
    running.failed("has been removed")
    assert [each.get("Authorization") for each in outside.ok.requests] == ["Bearer of-project"]


# Forks


def test_a_change_to_a_sandboxs_secret_reaches_its_forks(admin, outside):
    def set_for(sandbox, value):
        return set_secret(admin, "token", value, "api.test", where=f"sandbox={sandbox.id}")

    def used():
        return [sent(each, outside) for each in (parent, child, grandchild, independent)]

    parent = admin.create(secrets=["token"])
    set_for(parent, "first").expect(200)
    child, independent = parent.fork(count=2)
    (grandchild,) = child.fork()
    set_for(independent, "its-own").expect(200)
    rotated = set_for(parent, "second").expect(200)
    assert used() == ["Bearer second"] * 3 + ["Bearer its-own"]
    assert rotated["forks"] == 2

    remove(admin, sandbox=child)
    assert used() == ["Bearer second", None, None, "Bearer its-own"]
    assert records(admin, "secrets", grandchild)[-1]["event"] == "delete"


def test_a_removal_reaches_a_fork_whose_own_parent_is_gone(api, sandbox, outside):
    set_secret(api, "token", "the-value", "api.test", where=f"sandbox={sandbox.id}").expect(200)
    api.request("PUT", f"{sandbox.path}/secrets/token", {}).expect(200)
    (child,) = sandbox.fork()
    (grandchild,) = child.fork()
    child.delete()
    assert sent(grandchild, outside) == "Bearer the-value"
    remove(api, sandbox=sandbox)
    assert sent(grandchild, outside) is None


# Open streams


def open_stream(tenant, outside, host):
    tap = pages.Tap(outside.ok, f"/{host}")
    tenant.callback(tap.pour, None)
    connection = tenant.enter_context(tenant.connect_tls(host))
    connection.sendall(f"GET /{host} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    tap.pour(b"begun\n")
    response = read_response(connection)
    assert response.readline() == b"begun\n"
    return tap, response


def next_line(response):
    with contextlib.suppress(OSError, http.client.IncompleteRead):
        return response.readline()
    return b""


@pytest.mark.parametrize("loss", ["expiry", "removal", "narrowing"])
def test_an_open_stream_ends_with_its_secret(stack, api, outside, loss):
    set_secret(api, "token", "the-value", "api.test").expect(200)
    set_secret(api, "other", "the-other", "ok.test").expect(200)
    with Tenant(stack, api, {"internet": True}, attached=["token", "other"]) as tenant:
        tap, stream = open_stream(tenant, outside, "api.test")
        other_tap, other = open_stream(tenant, outside, "ok.test")
        set_secret(api, "token", "rotated").expect(200)
        tap.pour(b"after a rotation\n")
        assert next_line(stream) == b"after a rotation\n"

        if loss == "expiry":
            set_secret(api, "token", "rotated", expires_at=from_now(2)).expect(200)
        elif loss == "removal":
            remove(api)
        else:
            set_secret(api, "token", "rotated", {"host": "api.test", "paths": ["/v1"]}).expect(200)
        wait_until(lambda: tap.pour(b"more\n") or not next_line(stream), "the stream ends")
        other_tap.pour(b"goes on\n")
        assert next_line(other) == b"goes on\n"


# Setting again


@pytest.mark.parametrize("way", ["sealed", "plain"])
def test_a_new_value_keeps_the_binding_unless_asked_to_widen_it(stack, api, outside, way):
    def cli(*arguments, **options):
        exports = stack.exports() | {"BULKHEAD_API_KEY": api.key}
        return stack.cli("secret", *arguments, env=exports, **options)

    def set_again(value, *hosts, widen=False):
        """Returns the complaint, if there is one."""
        if way == "plain":
            response = set_secret(api, "token", value, *hosts, **{"widen": True} if widen else {})
            return "" if response.status == 200 else json.dumps(response.json)
        options = [f"--host={host}" for host in hosts] + ["--widen"] * widen
        return cli("set", "token", *options, input=value.encode()).stderr.decode()

    def stored():
        (secret,) = api.request("GET", f"{API}/secrets").expect(200)["secrets"]
        return [secret.get(each) for each in ("bindings", "rate_per_minute", "expires_at")]

    binding = GET_ONLY | {"paths": ["/v1", "/v2"], "header": "X-Key: {}"}
    limits = {"rate_per_minute": 600, "expires_at": from_now(3600)}
    set_secret(api, "token", "first", binding, **limits).expect(200)
    before = stored()
    assert set_again("second", "api.test") == ""
    assert "--widen" in set_again("refused", "api.test", "ok.test")
    assert stored() == before
    with Tenant(stack, api, {}, attached=["token"]) as tenant:
        assert [Line(tenant).get(path).status for path in ("/v1", "/admin")] == [200, 403]
    assert [each.get("X-Key") for each in outside.ok.requests] == ["second"]
    assert re.search(r"api\.test +GET +/v1,/v2 +X-Key: \{\} +600 ", cli("ls").stdout.decode())

    assert set_again("third", "api.test", "ok.test", widen=True) == ""
    assert stored() == [[{"host": "api.test"}, {"host": "ok.test"}], *before[1:]]
    cli("set", "token", "--host=ok.test", "--rate=0", "--expires=never", input=b"fourth")
    assert stored() == [[{"host": "ok.test"}], None, None]


def test_a_new_value_does_not_start_the_rate_afresh(stack, api, outside):
    set_secret(api, "token", "first", "api.test", rate_per_minute=1).expect(200)
    with Tenant(stack, api, {}, attached=["token"]) as tenant:
        assert Line(tenant).get().status == 200
        set_secret(api, "token", "second").expect(200)
        assert Line(tenant).get().status == 429
