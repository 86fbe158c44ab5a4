"""Idempotency-Key on forks, snapshots and commands."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import API, SANDBOXES, Events
from rig.e2b import Wire, token_of
from rig.waiting import wait_until


def keyed(client, key, method, target, body=None):
    return client.request(method, target, body, client.headers | {"Idempotency-Key": key})


def run_keyed(sandbox, key, script):
    headers = {"Idempotency-Key": key}
    with Events(sandbox.client, "POST", sandbox.commands, {"shell": script}, headers) as command:
        return command.pid, command.finish()


def do_each_once(sandbox):
    """Returns what was made."""
    client = sandbox.client
    forks = keyed(client, "f", "POST", f"{sandbox.path}/fork", {"count": 2}).expect(201)
    snapshot = keyed(client, "s", "POST", f"{sandbox.path}/snapshots", {"name": "once"})
    body = {"shell": "echo b >>/runs", "background": True}
    return (
        [each["id"] for each in forks["sandboxes"]],
        snapshot.expect(201),
        keyed(client, "b", "POST", sandbox.commands, body).expect(201),
        run_keyed(sandbox, "c", "echo c >>/runs; cat /proc/sys/kernel/random/uuid; exit 3"),
    )


def test_each_is_done_once_at_the_same_time_and_after_a_restart(stack, api, sandbox):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(do_each_once, [sandbox] * 2)
    stack.daemon("api").kill()
    api.await_service()
    assert first == second == do_each_once(sandbox)
    assert first[3][1].exit["exit_code"] == 3
    assert sorted(api.ids()) == sorted([sandbox.id, *first[0]])
    assert len(api.snapshots()) == 1
    assert sandbox.sh("sort /runs") == "b\nc"

    fork = f"{sandbox.path}/fork"
    keyed(api, "f", "POST", fork, {"count": 1}).expect_error(409, "conflict", "different request")
    keyed(api, "s", "POST", fork, {"count": 2}).expect_error(409, "conflict", "different request")
    keyed(stack.client(), "f", "POST", fork, {"count": 2}).expect_error(404, "not_found")

    # The guest goes back to before the commands, and a later one may get the same pid.
    sandbox.act("rollback", snapshot="once").expect(200)
    sandbox.sh("true")
    body = {"shell": "echo b >>/runs", "background": True}
    keyed(api, "b", "POST", sandbox.commands, body).expect_error(409, "conflict", "no longer")

    sandbox.delete()
    again = keyed(api, "f", "POST", fork, {"count": 2}).expect(201)["sandboxes"]
    assert [each["id"] for each in again] == first[0]


def test_a_command_is_not_run_again_after_a_first_request_that_was_cut_short(stack, guest):
    def send(key):
        body = {"shell": f"echo >>/{key}", "background": True}
        headers = guest.client.headers | {"Idempotency-Key": key}
        return contextlib.closing(guest.client.send("POST", guest.commands, body, headers)), body

    def await_sending(key):
        query = f"SELECT pid FROM repeats WHERE key = '{key}'"
        wait_until(lambda: stack.sql(query) == [["0"]], "the command is on its way")

    with stack.vmm(guest).frozen():
        connection, body = send("left")
        with connection:
            await_sending("left")
    pid = keyed(guest.client, "left", "POST", guest.commands, body).expect(201)["pid"]
    guest.command("GET", pid, "/exit").expect(200)
    assert guest.sh("wc -l </left") == "1"

    with stack.vmm(guest).frozen():
        connection, body = send("killed")
        with connection:
            await_sending("killed")
            stack.daemon("api").kill()
    guest.client.await_service()
    repeated = keyed(guest.client, "killed", "POST", guest.commands, body)
    repeated.expect_error(409, "conflict", "may have started")


def test_a_command_that_did_not_start_may_be_tried_again(guest):
    body = {"argv": ["/late"], "background": True}
    keyed(guest.client, "l", "POST", guest.commands, body).expect_error(422, "command_not_found")
    guest.sh("ln -s /bin/sh /late")
    keyed(guest.client, "l", "POST", guest.commands, body).expect(201)


def test_the_e2b_api_does_each_once_too(api):
    wire = Wire(api)
    sandbox = wire.create()

    def each_once():
        made = [
            wire.send(
                "POST",
                f"/sandboxes/{sandbox.id}/{verb}",
                body,
                {"X-API-KEY": api.key, "Idempotency-Key": verb},
            ).expect(201)
            for verb, body in [("fork", {}), ("snapshots", {"name": "once"})]
        ]
        headers = token_of(sandbox) | {"Idempotency-Key": "start"}
        return made, wire.start("cat /proc/sys/kernel/random/uuid", headers)[1]

    first = each_once()
    assert first[1]
    assert each_once() == first
    assert (len(api.ids()), len(api.snapshots())) == (2, 1)

    once = {"Idempotency-Key": "other"}
    kill = wire.send("DELETE", f"/sandboxes/{sandbox.id}", None, {"X-API-KEY": api.key} | once)
    upload = wire.send("POST", "/files?path=/tmp/a", b"a", token_of(sandbox) | once)
    for refusal in (kill, upload):
        assert "Idempotency-Key" in refusal.expect(400)["message"]


def test_every_other_route_that_changes_something_refuses_the_header(stack):
    admin = stack.client("default", organisation="default", role="admin")
    ends = ("", "/x/fork", "/x/snapshots", "/x/commands", "/x/run")
    repeatable = {f"{SANDBOXES}{end}" for end in ends}
    paths = admin.request("GET", f"{API}/openapi.json").expect(200)["paths"]
    tried = 0
    for path, methods in paths.items():
        target = "/".join("x" if "{" in part else part for part in path.split("/"))
        for method in {"post", "put", "patch", "delete"} & set(methods):
            if method != "post" or target not in repeatable:
                refusal = keyed(admin, "k", method.upper(), target)
                refusal.expect_error(400, "invalid_argument", "Idempotency-Key")
                tried += 1
    assert tried > 30


@pytest.mark.parametrize("key", ["", "k" * 256], ids=["empty", "long"])
def test_a_malformed_key_is_refused(guest, key):
    refusal = keyed(guest.client, key, "POST", f"{guest.path}/snapshots")
    refusal.expect_error(400, "invalid_argument", "1 to 255 bytes")
