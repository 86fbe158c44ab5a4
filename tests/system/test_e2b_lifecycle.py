"""The E2B API by hand: timeouts, pauses, failures, and what is kept through them."""

import pytest

from rig.e2b import Wire, token_of
from rig.lifecycle import hours_left
from rig.waiting import eventually, wait_until


@pytest.fixture
def wire(api):
    return Wire(api)


@pytest.mark.long
def test_a_failed_sandbox_looks_paused_and_a_connect_boots_it(stack, wire):
    def listed(state):
        return len(wire.send("GET", f"/v2/sandboxes?state={state}").expect(200))

    sandbox = wire.create(memoryMB=128)
    path = f"/sandboxes/{sandbox.id}"
    sandbox.sh("echo kept >/root/file; sync")
    stack.vmm(sandbox).kill()
    eventually(sandbox.state, "failed")

    assert wire.send("GET", path).expect(200)["state"] == "paused"
    assert (listed("running"), listed("paused"), listed("running,paused")) == (0, 1, 1)
    refused = wire.send("GET", "/files?path=/root/file", headers=token_of(sandbox))
    assert (refused.status, "has failed; connect" in refused.json["message"]) == (502, True)
    wire.send("POST", f"{path}/pause").expect(409)
    assert "expires_at" not in sandbox.get()

    wire.send("POST", f"{path}/connect", {"timeout": 7200}).expect(201)
    assert (sandbox.sh("cat /root/file"), hours_left(sandbox.get())) == ("kept", 2)
    assert wire.send("GET", "/health", headers=token_of(sandbox)).status == 204


def test_a_restart_of_api_loses_no_metrics_commands_watchers_or_retention(stack, wire):
    sandbox = wire.create(pausedRetentionSeconds=3600)
    path, token = f"/sandboxes/{sandbox.id}", token_of(sandbox)

    def call(method, **body):
        return wire.send("POST", f"/{method}", body, token).expect(200)

    def metrics(query=""):
        return wire.send("GET", f"{path}/metrics{query}").expect(200)

    def restart():
        stack.daemon("api").kill()
        wire.client.await_service()

    wire.detach("while :; do :; done", token, tag="busy")
    watcher = call("filesystem.Filesystem/CreateWatcher", path="/srv", includeEntry=True)
    before = metrics()
    restart()
    assert [each["tag"] for each in call("process.Process/List")["processes"]] == ["busy"]
    sandbox.sh("mkdir /srv/made")
    (event,) = call("filesystem.Filesystem/GetWatcherEvents", **watcher)["events"]
    assert (event["name"], event["entry"]["path"]) == ("made", "/srv/made")
    call("filesystem.Filesystem/RemoveWatcher", **watcher)
    wire.send("POST", "/filesystem.Filesystem/GetWatcherEvents", watcher, token).expect(404)

    # Nobody asks meanwhile, so the guest has these samples until the pause. The first of the two
    # may fall into the same five seconds as the last one before, and is then dropped.
    sandbox.sh("sleep 11")
    call("process.Process/SendSignal", process={"tag": "busy"}, signal="SIGNAL_SIGKILL")
    wire.send("POST", f"{path}/pause").expect(204)
    stack.sql(f"UPDATE sandboxes SET retained_until = now() WHERE id = '{sandbox.id}'")
    restart()
    wait_until(lambda: not wire.client.ids(), "its retention has ended")

    samples = metrics()
    assert samples[: len(before)] == before != []
    assert len(samples) > len(before)
    assert max(each["cpuUsedPct"] for each in samples) > 50
    assert all(0 < each["memUsed"] < each["memTotal"] for each in samples)
    last = samples[-1]["timestampUnix"]
    assert (metrics(f"?start={last}"), metrics(f"?end={last - 1}")) == (samples[-1:], samples[:-1])
    steps = metrics(f"?start={last - 7200}")
    assert {each["timestampUnix"] % 30 for each in steps} == {0}
    given = sandbox.created["sandboxID"]
    latest = wire.send("GET", f"/sandboxes/metrics?sandbox_ids={given},absent").expect(200)
    assert {name: each["memUsed"] for name, each in latest["sandboxes"].items()} == {
        given: samples[-1]["memUsed"]
    }


def test_a_pause_or_a_snapshot_without_memory_stores_none(stack, wire):
    sandbox = wire.create(autoPause=True, autoPauseMemory=False)
    path = f"/sandboxes/{sandbox.id}"

    def stored_memory(snapshot):
        return (stack.volume(snapshot, "snapshots") / "memory").stat().st_blocks

    sandbox.sh("echo kept >/root/disk; touch /run/memory")
    for keeps in (True, False):
        made = wire.send("POST", f"{path}/snapshots", {"memory": keeps}).expect(201)
        name = made["snapshotID"].removesuffix(":default")
        assert (stored_memory(name) > 0) == keeps
        copy = wire.create(templateID=name)
        assert (copy.sh("cat /root/disk"), copy.succeeds("test -e /run/memory")) == ("kept", keeps)
        copy.delete()
        wire.send("DELETE", f"/templates/{name}").expect(204)

    sandbox.sh("test -e /run/memory && echo too >>/root/disk")
    wire.send("POST", f"{path}/timeout", {"timeout": 0}).expect(204)
    eventually(sandbox.state, "suspended")
    ((snapshot,),) = stack.sql(f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.id}'")
    assert stored_memory(snapshot) == 0
    wire.send("POST", f"{path}/resume", {"timeout": 3600}).expect(201)
    assert sandbox.sh("cat /root/disk; test ! -e /run/memory") == "kept\ntoo"


@pytest.mark.long
def test_a_pause_that_needs_the_guest_is_refused_while_that_is_silent(stack, wire):
    sandbox = wire.create()
    path = f"/sandboxes/{sandbox.id}/pause"
    for body in ({"requireHealthyGuest": True}, {"memory": False}):
        with stack.vmm(sandbox).frozen():
            assert "does not answer" in wire.send("POST", path, body).expect(503)["message"]
        assert sandbox.sh("echo well") == "well"
    sandbox.pause()
    assert "only in its memory" in wire.send("POST", path, {"memory": False}).expect(409)["message"]
    sandbox.resume()
    wire.send("POST", path, {"requireHealthyGuest": True}).expect(204)


def test_the_older_routes_refresh_and_resume_and_the_newer_filters_logs(wire):
    sandbox = wire.create(timeout=600, autoPause=True, autoResume={"enabled": True})
    path = f"/sandboxes/{sandbox.id}"

    def logs(query):
        found = wire.send("GET", f"/v2{path}/logs?{query}").expect(200)["logs"]
        return [each["message"] for each in found]

    for duration in (3600, 0):
        wire.send("POST", f"{path}/refreshes", {"duration": duration}).expect(204)
        assert hours_left(sandbox.get()) == 1
    wire.send("POST", f"{path}/resume", {}).expect(409)
    wire.send("POST", f"{path}/pause").expect(204)
    wire.send("POST", f"{path}/refreshes", {}).expect(404)
    wire.send("POST", f"{path}/resume", {"cpuCount": 63}).expect(400)
    wire.send("POST", f"{path}/resume", {"timeout": 7200, "autoPause": False}).expect(201)
    assert (hours_left(sandbox.get()), sandbox.get()["lifetime_action"]) == (2, "delete")

    assert wire.send("GET", "/envs", headers=token_of(sandbox)).status == 200
    wire.send("POST", f"{path}/pause", {"memory": False}).expect(204)
    assert wire.send("GET", "/envs", headers=token_of(sandbox)).status == 502

    assert logs("")[::-1] == logs("direction=forward")
    assert logs("search=suspended") == [logs("limit=1")[0], "sandbox suspended"]
    assert logs("level=error") == logs("cursor=1") == []
