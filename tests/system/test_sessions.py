"""A browser's session, and the console's files, without a browser."""

import gzip
import re

import pytest

from rig.api import API, SANDBOXES, Client, Events, connect
from rig.console import redeem, session_of, ticket_of
from rig.egress import records
from rig.waiting import wait_until

SESSIONS, WHOAMI, KEYS = f"{API}/sessions", f"{API}/whoami", f"{API}/keys"


def status(client, **headers):
    return client.request("GET", WHOAMI, headers=client.headers | headers).status


def test_a_link_works_once_and_only_for_a_while(stack, api):
    ticket = ticket_of(api)
    assert status(Client(api.url, ticket)) == 401
    for wrong in (api.key, ticket[:-1]):
        redeem(api.url, wrong).expect_error(401, "unauthenticated", "bulkhead console")
    redeem(api.url, ticket, **{"Sec-Fetch-Site": "same-site"}).expect(403)
    redeem(api.url, ticket).expect(201)
    redeem(api.url, ticket).expect(401)

    ticket = ticket_of(api)
    stack.sql(
        "UPDATE keys SET expires_at = expires_at - interval '301 s' "
        f"WHERE sha256 = encode(sha256('{ticket}'), 'hex')"
    )
    redeem(api.url, ticket).expect(401)


def test_only_both_halves_from_the_apis_own_page_are_a_credential(api):
    session, other = session_of(api), session_of(api)
    own = {"Origin": api.url}, {"Sec-Fetch-Site": "same-origin"}, {}
    assert [status(session, **each) for each in own] == [200] * 3

    foreign = [{"Origin": "http://80-guest.localhost"}, {"Origin": "null"}]
    foreign += [{"Sec-Fetch-Site": each} for each in ("same-site", "cross-site", "none")]
    assert [status(session, **each) for each in foreign] == [403] * 5
    for name, value in session.headers.items():
        session.request("GET", WHOAMI, headers={name: value}).expect(401)
        assert status(other, **{name: value}) == 401
        assert status(Client(api.url, f"e2b_{value[-40:]}")) == 401


def test_a_session_has_its_keys_rights_is_recorded_under_it_and_ends_with_it(team):
    auditor, user = team.key(role="auditor"), team.add("lee")
    session_of(auditor).request("POST", SANDBOXES, {}).expect(403)
    session = session_of(user)
    assert session.request("GET", WHOAMI).expect(200)["user"] == "lee"
    session.request("POST", f"{SESSIONS}/links").expect(403)

    session.request("DELETE", f"{API}/volumes/none").expect(404)
    (record,) = wait_until(
        lambda: [it for it in records(team.admin, "actions") if it["action"] == "volume.delete"],
        "it is on record",
    )
    assert (record["key"], record["user"], record["token"]) == (user.id, "lee", "session")

    with Events(session, "GET", f"{API}/events") as events:
        team.admin.request("DELETE", f"{KEYS}/{user.id}?keep_children=true").expect(204)
        assert list(events)[-1][1]["code"] == "unauthenticated"
    assert status(session) == 401


def test_a_logout_ends_the_session_and_not_the_keys_that_were_made_in_it(team):
    session, other = session_of(team.admin), session_of(team.admin)
    made = session.request("POST", KEYS, {"name": "lasting"}).expect(201)

    session.request("POST", f"{API}/logout").expect(204)

    clients = (session, other, team.admin, Client(session.url, made["key"]))
    assert [status(each) for each in clients] == [401, 200, 200, 200]


def test_a_key_has_only_so_many_sessions(api):
    oldest = session_of(api)
    for _ in range(31):
        ticket_of(api)
    assert status(oldest) == 200
    ticket_of(api)
    assert status(oldest) == 401


def fetch(stack, target, method="GET"):
    connection = connect(stack.url)
    connection.request(method, target, headers={"Accept": "text/html"})
    reply = connection.getresponse()
    body = reply.read()
    connection.close()
    return reply, body


def test_every_view_is_one_page_that_runs_only_its_own_files(stack):
    reply, page = fetch(stack, "/console/")
    policy = reply.headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= {
        *policy.split("; ")
    }
    assert ("unsafe" in policy, reply.headers["Cache-Control"]) == (False, "no-store")
    assert fetch(stack, "/console/sandboxes/any?project=p")[1] == page
    assert [fetch(stack, each)[0].headers["Location"] for each in ("/", "/console")] == [
        "/console/"
    ] * 2

    assets = [fetch(stack, each) for each in re.findall(r'(?:src|href)="(.*?)"', page.decode())]
    assert all("immutable" in reply.headers["Cache-Control"] for reply, _ in assets)
    assert sum(len(gzip.decompress(body)) for _, body in assets) > 100_000
    assert len(page) + sum(len(body) for _, body in assets) < 300 * 1024


@pytest.mark.parametrize(
    ("method", "target", "expected"),
    [("GET", "/console/assets/../../etc/passwd", 404), ("POST", "/console/", 405)],
)
def test_there_is_nothing_else(stack, method, target, expected):
    assert fetch(stack, target, method)[0].status == expected
