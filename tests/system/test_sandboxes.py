"""Sandboxes as objects of the API: create, get, list and delete."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import urlencode

from rig.api import API, SANDBOXES
from rig.metrics import operator


def test_a_new_sandbox_is_running_and_described(stack, api):
    before = time.time()
    sandbox = api.create(env={"A": "1"})
    expected = {"state": "running", "template": "base", "cpus": 1, "memory_mib": 512}
    expected |= {"env": {"A": "1"}, "engine": stack.engine}

    assert {name: sandbox.created[name] for name in expected} == expected
    created_at = datetime.fromisoformat(sandbox.created["created_at"]).timestamp()
    assert before - 1 <= created_at <= time.time() + 1
    assert sandbox.get() == sandbox.created
    assert api.request("GET", SANDBOXES).expect(200) == {"sandboxes": [sandbox.created]}


def test_emulation_and_only_emulation_carries_a_warning(stack, guest):
    warned = "security boundary" in guest.created.get("warning", "")
    assert warned == (stack.engine == "qemu-tcg")


def test_delete_answers_once_nothing_is_left(stack, api):
    before = stack.footprint()
    sandbox = api.create()
    during = stack.footprint()
    for kind in ("vmms", "records", "subvolumes", "open namespaces"):
        assert len(during[kind]) == len(before[kind]) + 1

    sandbox.delete()
    assert stack.footprint() == before
    assert api.ids() == []
    api.request("GET", sandbox.path).expect_error(404, "not_found", sandbox.id)
    api.request("DELETE", sandbox.path).expect_error(404, "not_found")
    api.request("POST", sandbox.commands, {"argv": ["true"]}).expect_error(404, "not_found")


def test_concurrent_deletes_all_get_an_answer(api, sandbox):
    with ThreadPoolExecutor(4) as pool:
        statuses = set(pool.map(lambda _: api.request("DELETE", sandbox.path).status, range(4)))
    assert statuses in ({204}, {204, 404})
    assert api.ids() == []


def page(api, query):
    body = api.request("GET", f"{SANDBOXES}?{query}").expect(200)
    return [sandbox["id"] for sandbox in body["sandboxes"]], body.get("next_cursor")


def test_pages_go_from_oldest_to_newest(api):
    assert page(api, "") == ([], None)
    ids = [api.create().id for _ in range(3)]

    assert page(api, "limit=3") == (ids, None)
    first, cursor = page(api, "limit=2")
    assert first == ids[:2]
    assert page(api, f"limit=2&cursor={cursor}") == (ids[2:], None)


def test_a_cursor_outlives_the_sandbox_that_it_follows(api):
    first, second = api.create(), api.create()
    _, cursor = page(api, "limit=1")
    first.delete()
    third = api.create()

    assert page(api, f"cursor={cursor}") == ([second.id, third.id], None)


def test_labels_and_states_filter_the_list(api):
    red = api.create(labels={"team": "red", "job": "a&b=c 'd'"})
    blue = api.create(labels={"team": "blue"})

    assert page(api, "label.team=blue")[0] == [blue.id]
    assert page(api, urlencode({"label.team": "red", "label.job": "a&b=c 'd'"}))[0] == [red.id]
    assert page(api, "label.team=blue&label.job=x")[0] == []
    assert page(api, urlencode({"label": ["team=red", "job=a&b=c 'd'"]}, True))[0] == [red.id]
    api.request("GET", f"{SANDBOXES}?label=team").expect_error(400, "invalid_argument", "NAME=")
    assert page(api, "state=running,failed")[0] == [red.id, blue.id]
    assert page(api, "state=failed")[0] == []


def test_an_idempotency_key_creates_once_in_each_project(stack, api):
    def create(client, body):
        return client.request("POST", SANDBOXES, body, client.headers | {"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: create(api, {}).json["id"], range(4)))

    assert [*ids] == api.ids()
    create(api, {"labels": {"a": "b"}}).expect_error(409, "conflict", "Idempotency-Key")
    other = stack.client()
    assert create(other, {}).expect(201)["id"] not in ids
    other.delete_all()


def test_a_quota_holds_against_a_race_and_frees_up(stack):
    api = stack.client("limited", organisation="quotas", role="admin")
    api.request("PUT", f"{API}/projects/limited/quota", {"sandboxes": 2}).expect(200)

    with ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(lambda _: api.request("POST", SANDBOXES, {}), range(5)))

    assert (
        sorted(each.json.get("code", "") for each in answers) == [""] * 2 + ["quota_exceeded"] * 3
    )
    api.delete_all()
    api.create().delete()


def test_the_disk_has_the_size_that_was_asked_for_and_its_use_is_shown(api):
    def usage():
        return api.request("GET", f"{sandbox.path}/usage").expect(200)

    sandbox = api.create(disk_mib=3072)
    before = usage()
    sandbox.sh("fallocate -l 2G /big; head -c 64M /dev/zero >/dev/shm/held")
    after = usage()

    assert sandbox.created["disk_mib"] == 3072
    assert 2.8 < before["disk_total_bytes"] / 2**30 <= 3
    assert after["disk_used_bytes"] - before["disk_used_bytes"] >= 2**31
    assert after["memory_used_bytes"] - before["memory_used_bytes"] >= 2**25
    assert after["cpu_busy_ms"] > before["cpu_busy_ms"]


def test_the_metrics_count_what_happens(stack, api):
    def metrics():
        lines = scraper.request("GET", f"{API}/metrics").expect(200).decode().splitlines()
        pairs = (line.split(" ") for line in lines if not line.startswith("#"))
        return {name.removeprefix("bulkhead_"): float(value) for name, value in pairs}

    scraper = operator(stack)
    before = metrics()
    api.create().output("true")
    after = metrics()

    for name in ('sandboxes{state="running"}', "create_seconds_count", "commands_total"):
        assert after[name] == before[name] + 1
    assert after['daemon_up{daemon="vmd"}'] == 1
