"""Sandboxes as objects of the API: create, get, list and delete."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from rig.api import SANDBOXES
from rig.waiting import eventually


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


ENDINGS = {
    "power-off": "echo o > /proc/sysrq-trigger",
    "reboot": "echo b > /proc/sysrq-trigger",
    "panic": "echo c > /proc/sysrq-trigger",
    "killed": None,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_vm_that_ends_leaves_a_failed_sandbox(stack, api, ending):
    before = stack.footprint()
    sandbox = api.create()

    with sandbox.start("sleep", "100000") as bystander, contextlib.ExitStack() as connections:
        if ENDINGS[ending]:
            body = {"argv": ["sh", "-c", ENDINGS[ending]]}
            connections.callback(api.send("POST", sandbox.commands, body).close)
        else:
            stack.vmm(sandbox).kill()
        assert bystander.next_event()[0] == "error"

    eventually(lambda: sandbox.get()["state"], "failed")
    assert sandbox.get()["reason"]
    eventually(lambda: stack.footprint()["vmms"], before["vmms"])
    api.request("POST", sandbox.commands, {"argv": ["true"]}).expect_error(409, "conflict", "fail")
    sandbox.delete()
    assert stack.footprint() == before
