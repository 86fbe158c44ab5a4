"""What is sent, what is sent again, and what is raised."""

import io
import os
import pickle
from datetime import datetime, timedelta, timezone

import httpx
import pytest
from bulkhead import errors

from scripted import DONE, LOST, UNREACHED, refusal

BOX = {"id": "box"}


def test_an_error_has_the_class_of_its_code_and_survives_pickling(server, box):
    server.will(refusal(507, "disk_full"), refusal(400, "from_the_future"))
    with pytest.raises(errors.DiskFull, match="it is disk_full") as known:
        box.pause()
    with pytest.raises(errors.BulkheadError) as newer:
        box.pause()

    copy = pickle.loads(pickle.dumps(known.value))
    assert (copy.code, copy.status, newer.value.code) == ("disk_full", 507, "from_the_future")


@pytest.mark.parametrize("status", [200, 302, 404])
def test_another_server_is_recognised_and_its_redirect_is_not_followed(server, status):
    server.will(httpx.Response(status, text="<html>", headers={"Location": "/elsewhere"}))
    with pytest.raises(errors.BulkheadError, match="not as Bulkhead does"):
        server.client().whoami()


def test_a_create_is_repeated_with_one_key_and_after_retry_after(server, waits):
    server.will(refusal(429, "host_busy", **{"Retry-After": "7"}), LOST, BOX, BOX)
    client = server.client()

    client.sandboxes.create()
    client.sandboxes.create()

    first, second, third, other = server.header("Idempotency-Key")
    assert first == second == third != other
    assert 7 <= waits[0] < 8


@pytest.mark.parametrize("failure", [LOST, refusal(503, "unavailable"), httpx.Response(502)])
@pytest.mark.parametrize(
    "act",
    [
        lambda box: box.reboot(),
        lambda box: box.files.write("a", b"more", append=True),
        lambda box: box.files.write("a", io.BytesIO(b"once")),
        lambda box: box.files.move("a", "b"),
        lambda box: box.commands.attach(7).write("yes\n"),
        lambda box: box.commands.attach(7).signal(2),
    ],
)
def test_what_may_have_been_done_is_not_repeated(server, box, act, failure):
    server.will(failure)
    with pytest.raises((errors.ConnectionFailed, errors.Unavailable)):
        act(box)
    assert len(server.requests) == 1


@pytest.mark.parametrize("failure", [UNREACHED, refusal(429, "too_many_requests")])
def test_what_was_not_done_is_repeated(server, box, failure):
    server.will(failure, BOX)
    box.reboot()
    assert server.seen() == ["POST /sandboxes/box/reboot"] * 2


@pytest.mark.parametrize(
    ("answers", "kind"),
    [
        ([UNREACHED] * 3, errors.ConnectionFailed),
        ([refusal(429, "quota_exceeded")], errors.QuotaExceeded),
        ([refusal(429, "host_busy", **{"Retry-After": "3600"})], errors.HostBusy),
    ],
)
def test_retries_end(server, answers, kind):
    server.will(*answers)
    with pytest.raises(kind):
        server.client(retries=2).sandboxes.create()


def test_a_delete_whose_answer_was_lost_succeeds(server, box):
    server.will(LOST, refusal(404, "not_found"))
    box.delete()
    assert server.seen() == ["DELETE /sandboxes/box"] * 2


def test_lists_go_on_past_an_empty_page(server):
    server.will(
        {"sandboxes": [{"id": "a"}], "next_cursor": "1&"},
        {"sandboxes": [], "next_cursor": "2"},
        {"sandboxes": [{"id": "b"}]},
        {"records": [1], "cursor": "3", "more": True},
        {"records": [2], "cursor": "4", "more": False},
    )
    client = server.client()

    assert [each.id for each in client.sandboxes.list(labels={"k": "v w"})] == ["a", "b"]
    assert list(client.records.egress()) == [1, 2]
    assert server.seen()[1] == "GET /sandboxes?label=k%3Dv%20w&cursor=1%26"
    assert server.seen()[4] == "GET /audit/egress?cursor=3"


def test_names_and_paths_stay_text(server, box):
    server.will({}, DONE)
    box.files.stat("a&user=root#+ \n" + os.fsdecode(b"\xff"))
    server.client(reason="line\r\nX-Other: é").volumes.delete("a?b#%2F")

    assert server.seen() == [
        "GET /sandboxes/box/files/stat?path=a%26user%3Droot%23%2B%20%0A%FF",
        "DELETE /volumes/a%3Fb%23%252F",
    ]
    assert server.header("X-Bulkhead-Reason")[1] == "line  X-Other: é"


@pytest.mark.parametrize("name", ["", ".", "..", "../keys/1", None])
def test_a_name_cannot_lead_to_another_route(server, name):
    with pytest.raises(errors.InvalidArgument, match="not a name"):
        server.client().volumes.delete(name)


def test_options_become_the_fields_of_the_api_and_nothing_else_is_sent(server):
    server.will(BOX, BOX)
    policy = {"allow": ["a.test"], "precedence": "allow"}
    client = server.client()

    client.sandboxes.create()
    client.sandboxes.create(
        policy=policy,
        allow="b.test",
        secrets=["one", "two=KEY"],
        idle_timeout=0.0001,
        max_lifetime=timedelta(minutes=1),
        volumes={"/data": "data"},
    )

    assert server.body(0) == {}
    assert server.body(1) == {
        "egress": {"allow": ["a.test", "b.test"], "precedence": "allow"},
        "secrets": ["one", {"name": "two", "env": "KEY"}],
        "idle_timeout_ms": 1,
        "max_lifetime_ms": 60000,
        "volumes": [{"name": "data", "path": "/data"}],
    }
    assert policy["allow"] == ["a.test"]


def test_a_time_is_sent_in_utc(server, box):
    server.will({})
    box.snapshot(expires=datetime(2030, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))))
    assert server.body() == {"expires_at": "2030-01-01T00:00:00.000Z"}


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda box: box.run("a", timeout=-1), "seconds from 0 up"),
        (lambda box: box.run("a", timeout="5m"), "seconds from 0 up"),
        (lambda box: box.run("a", timeout_ms=1), "the nearest is 'timeout'"),
        (lambda box: box.run(b"a"), "a command is a str"),
        (lambda box: box.run(["sleep", 1]), "a command is a str"),
        (lambda box: box.run("a", env=["A=b"]), "a dict"),
        (lambda box: box.run("\ud800"), "not Unicode"),
        (lambda box: box.files.write("a", 5), "data is text"),
        (lambda box: box.files.write("a", io.StringIO("text")), "open a file with 'rb'"),
        (lambda box: box.files.chmod("a", "755"), "such as 0o644"),
        (lambda box: box.snapshot(expires=datetime(2030, 1, 1)), "needs a zone"),
        (lambda box: box.egress.add(alow=["a"]), "the nearest is 'allow'"),
        (lambda box: box.egress.set(policy="policy.yaml"), "policy is a dict"),
        (lambda box: box.egress.add(allow={"a.test": "GET"}), "list of them, not a dict"),
        (lambda box: box.egress.add(allow=True), "list of them, not a bool"),
        (lambda box: box.files.write(b"/tmp/a", "text"), "is bytes"),
        (lambda box: box.ports.http(0), "from 1 to 65535"),
    ],
)
def test_bad_input_is_explained_and_not_sent(server, box, act, message):
    with pytest.raises((errors.InvalidArgument, TypeError), match=message):
        act(box)
    assert server.requests == []


def test_the_key_goes_to_no_other_address_from_a_ports_client(box):
    with box.ports.http(80) as http, pytest.raises(errors.InvalidArgument, match="not an address"):
        http.get("http://127.0.0.1:10/")


def test_a_login_waits_for_the_person_and_slows_down(server, waits):
    pending = {"pending": True, "slow_down": False}
    server.will(pending, pending | {"slow_down": True}, {"key": "new"})

    login = server.client(anonymous=True).login.finish({"handle": "h", "interval": 2})

    assert (login, waits) == ({"key": "new"}, [2, 7])
    assert server.header("Authorization") == [None] * 3


def test_a_secret_is_not_sent_without_a_key_to_seal_it_to(server):
    server.will({"organisation": "o", "project": "p"})
    with pytest.raises(errors.InvalidArgument, match="BULKHEAD_SEAL_KEY"):
        server.client().secrets.set("name", "value", hosts=["a.test"])
    assert server.seen() == ["GET /project"]


def test_a_wait_without_a_timeout_lifts_the_apis_default_of_an_hour(server, box):
    server.will({}, {})
    box.commands.attach(7).wait()
    box.commands.attach(7).wait(0)
    assert [each.url.params.get("timeout_ms") for each in server.requests] == ["0", "1"]


def test_the_requests_that_a_ports_client_shows_do_not_have_the_key(server, box, monkeypatch):
    monkeypatch.setattr(box._http, "new_transport", lambda: httpx.MockTransport(server._answer))
    server.will(httpx.Response(307, headers={"Location": "http://127.0.0.1:10/"}))

    with box.ports.http(80) as http:
        response = http.post("/form", content=b"body")

    assert (server.header("X-API-Key"), server.requests[0].content) == (["key"], b"body")
    assert "X-API-Key" not in response.request.headers
    assert "X-API-Key" not in response.next_request.headers


@pytest.mark.parametrize(
    ("options", "message"),
    [({"secrets": {"github": "GH_TOKEN"}}, "NAME=VARIABLE"), ({"volumes": "data"}, "from a path")],
)
def test_a_create_refuses_what_it_would_misread(server, options, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        server.client().sandboxes.create(**options)
