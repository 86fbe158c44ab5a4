"""A rule that denies a name holds however the guest addresses that name's server."""

import contextlib
import json
import socket

import pytest

from rig.api import API
from rig.egress import await_record, curl, python, set_secret
from rig.outside import NO, OK, pages
from rig.tenant import Tenant
from rig.waiting import wait_until
from test_workers import Impostor, take_sockets


@pytest.fixture
def alias(outside, monkeypatch):
    """Anybody can point a name at no.test's address, and nobody can add it to the certificate."""
    monkeypatch.setitem(outside.resolver.names, "alias.test", NO)


def statuses(sandbox, attempts):
    return [curl(sandbox, "-k", *each)[0] for each in attempts]


def ways_to_no(*more):
    return [
        [*more, *each]
        for each in (
            ["--resolve", f"no.test:443:{NO}", "https://no.test/hello"],
            ["-H", "Host: no.test", f"https://{NO}:8443/hello"],
            ["--connect-to", "::alias.test:", "https://no.test/hello"],
            ["-H", "Host: no.test", "http://alias.test/hello"],
            [f"http://{NO}/hello"],
            [f"https://{NO}/hello"],
            ["http://alias.test/hello"],
            ["https://alias.test/hello"],
        )
    ]


def test_a_denied_name_is_reached_by_no_address_or_alias(guest, outside, alias):
    guest.allow(internet=True, deny=["no.test"])
    assert statuses(guest, ways_to_no()) == [0, 403, 0, 403, 403, 403, 403, 502]
    assert outside.no.requests == []
    refusal = await_record(guest, kind="upstream", host="alias.test", allowed=False)
    assert (refusal["rule"], "allow http://alias.test" in refusal["reason"]) == ("no.test", True)

    others = [[f"http://{OK}/hello"], [f"https://{OK}/hello"], ["https://ok.test:8443/hello"]]
    assert statuses(guest, others) == [200] * 3
    guest.allow(internet=True)
    assert statuses(guest, ways_to_no()) == [200] * 8


def test_a_denied_method_is_sent_by_no_address_or_alias(guest, outside, alias):
    posts = [*ways_to_no("-d", "a"), ["-d", "a", "https://no.test:8443/hello"]]
    overridden = ["-X", "PUT", "http://alias.test/hello?_method=POST"]
    guest.allow(internet=True, deny=["POST no.test"])
    # Its connection stays in the pool, and must not carry what follows.
    assert curl(guest, "http://alias.test/hello") == (200, "hello")
    assert 200 not in statuses(guest, [overridden, *posts])
    assert [request.method for request in outside.no.requests] == ["GET"]
    assert curl(guest, "-d", "a", f"http://{OK}/hello") == (200, "hello")


def test_a_neighbour_is_reached_by_its_certificate_or_by_a_rule(guest, outside):
    attempts = [
        ["https://ok.test/hello"],
        ["-H", "Host: shared.test", "https://ok.test/hello"],
        ["http://ok.test/hello"],
    ]
    guest.allow(internet=True, deny=["shared.test"])
    assert statuses(guest, attempts) == [200, 403, 403]
    guest.allow("ok.test", internet=True, deny=["shared.test"])
    assert statuses(guest, attempts) == [200, 403, 200]


def test_a_wildcard_that_allows_vouches_for_no_alias(guest, outside, alias):
    guest.allow("*.test", deny=["no.test"])
    assert statuses(guest, [["http://alias.test/hello"], ["http://ok.test/hello"]]) == [403, 200]
    assert outside.no.connections == 0


def test_a_wildcard_is_denied_under_another_name(guest, outside):
    fronted = [["-H", "Host: sub.ok.test", f"https://{host}/hello"] for host in ("api.test", OK)]
    guest.allow(internet=True, deny=["*.ok.test"])
    assert (statuses(guest, fronted), outside.ok.requests) == ([403, 403], [])
    guest.allow(internet=True)
    assert statuses(guest, fronted) == [200, 200]


SPEAK = """
import socket, sys
try:
    peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
    peer.sendall(b"SSH-2.0-test\\r\\n"); print(peer.recv(4096).decode())
except ConnectionError: print("reset")
"""


def echo(connection):
    connection.sendall(connection.recv(100))


def test_another_protocol_needs_the_rule_that_its_refusal_gives(guest, outside):
    policy = {"internet": True, "deny": ["no.test"]}
    with outside.server(echo) as port, outside.server(echo, NO, port):
        rule = f"tcp://ok.test:{port}"
        guest.allow(**policy)
        assert f"add --allow {rule}" in python(guest, SPEAK, "ok.test", port)
        assert rule in await_record(guest, kind="connection", allowed=False, port=port)["reason"]
        suggested = guest.client.request("GET", f"{guest.path}/egress/suggestions").expect(200)
        assert {"rule": rule, "seen_as": "connection", "denied": True} in suggested["rules"]
        question = {"attempt": rule, "sandbox": guest.id}
        verdict = guest.client.request("POST", f"{API}/egress/check", question).expect(200)
        assert (verdict["allowed"], rule in verdict["message"]) == (False, True)

        for allowing in (rule, f"0.0.0.0/0:{port}"):
            guest.allow(allowing, **policy)
            assert python(guest, SPEAK, "ok.test", port) == "SSH-2.0-test"
        assert python(guest, SPEAK, NO, port) == "reset"


def test_a_rule_for_one_address_leaves_other_names_readable(guest, outside):
    guest.allow("203.0.113.99", internet=True, deny=["no.test"])
    assert curl(guest, "https://ok.test/hello") == (200, "hello")
    assert curl(guest, "-H", "Host: no.test", "https://ok.test/hello")[0] == 403


def test_denying_a_name_closes_what_is_open_to_its_address(guest, outside, alias):
    cut, kept = pages.Tap(outside.no), pages.Tap(outside.ok)
    guest.allow(internet=True, deny=["six.test"])
    with (
        guest.start("curl", "-sN", "http://alias.test/tap") as cut_stream,
        guest.start("curl", "-sN", "https://ok.test/tap") as kept_stream,
    ):
        for tap, stream in ((cut, cut_stream), (kept, kept_stream)):
            tap.pour(b"1")
            assert stream.next_event() == ("stdout", b"1")
        guest.allow(internet=True, deny=["six.test", "no.test"])
        for tap in (cut, kept):
            tap.pour(b"2")
            tap.pour(None)
        assert (cut_stream.finish().stdout, kept_stream.finish().stdout) == (b"", b"2")


def test_a_denied_name_that_cannot_be_resolved_fails_closed(stack, outside, monkeypatch):
    def fail_for_broken(query):
        reply = answer(query)
        return reply[:3] + b"\x82" + reply[4:] if b"\x06broken" in query else reply

    def status(denied):
        with (
            Tenant(stack, stack.client(), {"internet": True, "deny": [denied]}, port) as tenant,
            tenant.connect("ok.test") as connection,
        ):
            connection.sendall(b"GET /hello HTTP/1.1\r\nHost: ok.test\r\n\r\n")
            return connection.recv(12)

    answer = outside.resolver._answer
    monkeypatch.setattr(outside.resolver, "_answer", fail_for_broken)
    with outside.server(outside.ok.serve_plain) as port:
        assert status("broken.test") == b"HTTP/1.1 502"
    with outside.server(outside.ok.serve_plain) as port:
        assert status("absent.test") == b"HTTP/1.1 200"


def test_the_parent_holds_a_worker_to_a_denied_name(stack, api, outside, alias):
    sandbox = api.create(egress={"internet": True, "deny": ["no.test"]})
    sandbox.sh("getent hosts ok.test")
    worker = stack.worker(sandbox)
    with worker.frozen(), next(take_sockets(worker, socket.SOCK_SEQPACKET)) as parent:
        impostor = Impostor(parent)
        assert impostor.connect("ok.test", opaque=True) == "denied"
        assert impostor.connect("alias.test", 80) == "denied"
        assert impostor.connect(NO, verifies=True) == "denied"
        with impostor.connect(OK):
            wait_until(lambda: outside.ok.connections == 1, "the allowed connection arrives")
        worker.kill()
    assert outside.no.connections == 0


def test_only_the_ceilings_own_rules_let_bytes_past_its_denials(spare, outside, scratch, alias):
    with contextlib.ExitStack() as servers:
        opened, closed = (servers.enter_context(outside.server(echo)) for _ in range(2))
        ceiling = {"internet": True, "deny": ["no.test"], "allow": [f"tcp://ok.test:{opened}"]}
        (file := scratch / "policies.json").write_text(json.dumps({"ceiling": ceiling}))
        spare.up({"egress.policy_file": file})
        rules = [NO, "tcp://alias.test:1-65535", "tcp://ok.test:1-65535"]
        sandbox = spare.client().create(egress={"allow": rules, "internet": True})

        assert 200 not in statuses(sandbox, ways_to_no())
        assert outside.no.requests == []
        assert curl(sandbox, "https://ok.test/hello") == (200, "hello")
        assert python(sandbox, SPEAK, "ok.test", opened) == "SSH-2.0-test"
        refusal = python(sandbox, SPEAK, "ok.test", closed)
        assert f"whoever has set it can allow tcp://ok.test:{closed}" in refusal


def test_a_profile_that_is_taken_away_leaves_no_secret_without_its_denials(spare, outside, scratch):
    def delete():
        return curl(sandbox, "-X", "DELETE", "https://api.test/a")[0]

    profiles = {"careful": {"deny": ["DELETE api.test"]}}
    (file := scratch / "policies.json").write_text(json.dumps({"profiles": profiles}))
    spare.up({"egress.policy_file": file})
    client = spare.client()
    set_secret(client, "token", "the-value", "api.test").expect(200)
    sandbox = client.create(egress={"profiles": ["careful"]}, secrets=["token"])
    assert delete() == 403

    file.write_text("{}")
    spare.up({"egress.policy_file": file})
    wait_until(lambda: curl(sandbox, f"http://{OK}")[0] == 403, "the gateway has the sandbox again")
    wait_until(lambda: delete() == 403, "credd has it again too")
    assert outside.ok.requests == []
    sandbox.allow()
    assert delete() == 200
