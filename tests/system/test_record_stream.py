"""All of a project's records, as one stream and as a search."""

from urllib.parse import urlencode

import pytest

from rig.api import API, Events
from rig.egress import await_record, curl, records, set_secret
from rig.records import RECORDS, search, search_page, stream
from rig.waiting import wait_until


def of_kind(events, kind):
    return [data for name, data, _ in events if name == kind]


def test_it_has_every_record_once_and_goes_on_from_any(stack, api, outside):
    set_secret(api, "token", "a value", "api.test").expect(200)
    sandbox = api.create(secrets=["token"])
    assert curl(sandbox, "https://api.test/hello")[0] == 200
    await_record(sandbox, kind="request", host="api.test")
    wait_until(lambda: "api.test" in [it.get("host") for it in records(api, "secrets")], "a use")
    sandbox.delete()
    # These take several pages.
    for number in range(250):
        api.request("DELETE", f"{API}/secrets/absent-{number}").expect(404)
        if number % 5 == 0:
            set_secret(api, "token", f"value {number}", "api.test").expect(200)

    whole = stream(api)
    for kind, name in (("action", "actions"), ("egress", "egress"), ("secret", "secrets")):
        assert of_kind(whole, kind) == records(api, name)[: len(of_kind(whole, kind))] != []
    with Events(api, "GET", f"{API}/events?follow=false&since=2020-01-01T00:00:00Z") as events:
        assert of_kind(whole, "lifecycle") == [data for _, data in events] != []
    assert sum(data["action"] == "secret.set" for data in of_kind(whole, "action")) == 51
    names = [name for name, _, _ in whole]
    assert names.index("lifecycle") < names.index("egress") < len(names) - 50

    for index in (*range(20), *range(20, len(whole), 17)):
        rest = [event[:2] for event in whole[index + 1 :]]
        assert [event[:2] for event in stream(api, cursor=whole[index][2])][: len(rest)] == rest
    by_header = stream(api, {"Last-Event-ID": whole[3][2]}, cursor=whole[0][2])
    assert by_header[0][:2] == whole[4][:2]

    chosen = stream(api, kinds="egress,lifecycle", sandbox=sandbox.id)
    assert [event[:2] for event in chosen] == [
        event[:2] for event in whole if event[0] in ("egress", "lifecycle")
    ]
    assert stream(stack.client(), sandbox=sandbox.id) == []
    check_searches(api, sandbox)


def check_searches(api, sandbox):
    def settled():
        before, found, after = stream(api), search(api), stream(api)
        return before == after and (found, [event[:2] for event in before])

    found, whole = wait_until(settled, "no more records come")
    for kind in ("action", "lifecycle", "egress", "secret"):
        oldest_first = [record for name, record in whole if name == kind]
        assert [record for name, record in reversed(found) if name == kind] == oldest_first
    assert found[0][1]["time"] > found[-1][1]["time"]
    assert search(api, limit=7) == found
    assert search(api, sandbox=sandbox.id) == [
        it for it in found if it[1].get("sandbox") == sandbox.id
    ]
    assert [record["action"] for _, record in search(api, text="CURL -sS")] == ["command"]
    assert search(api, text="organisation") == search(api, since="2200-01-01T00:00:00Z") == []
    assert search(api, until="2020-01-01T00:00:00Z") == search(api, denied="true") == []

    cursor = search_page(api, limit=1)["follow_cursor"]
    api.request("GET", f"{API}/keys").expect(403)
    ((_, refusal),) = wait_until(lambda: search(api, denied="true"), "the refusal is on record")
    assert [event[:2] for event in stream(api, cursor=cursor)] == [("action", refusal)]


def test_it_follows_from_a_time_and_ends_with_its_key(team):
    one, two = team.add("one"), team.add("two")
    set_secret(one, "early", "a value", "api.test").expect(200)
    assert "early" in str(stream(one))
    with Events(one, "GET", f"{RECORDS}?since=2200-01-01T00:00:00Z&follow=false") as events:
        assert (stream(one, cursor=events.last_id), list(events)) == ([], [])

    with Events(one, "GET", f"{RECORDS}?kinds=action,lifecycle") as events:
        sandbox = one.create()
        sandbox.sh("echo private")
        while (event := events.next_event())[1].get("action") != "command":
            assert event[0] in ("action", "lifecycle")
        assert (event[1]["sandbox"], "echo private" in str(event)) == (sandbox.id, True)
        assert sandbox.id not in str(stream(two))

        team.admin.request("POST", f"{API}/users/one/offboard").expect(200)
        *_, (name, failure) = events
        assert (name, failure["code"]) == ("error", "unauthenticated")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"kinds": "egress,"}, "no kind of record"),
        ({"cursor": "17"}, "cursor"),
        ({"cursor": "egress~x~"}, "cursor"),
        ({"cursor": "action~x~"}, "cursor"),
        ({"cursor": "since~x~"}, "cursor"),
        ({"cursor": "other~1~"}, "cursor"),
        ({"cursor": "a~b\nevent: forged~"}, "cursor"),
        ({"since": "yesterday"}, "not a time"),
    ],
)
def test_a_bad_query_is_refused_before_the_stream_begins(api, query, cause):
    for path in (RECORDS, f"{RECORDS}/search"):
        assert cause in api.request("GET", f"{path}?{urlencode(query)}").expect(400)["message"]
