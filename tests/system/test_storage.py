"""A small storage with the default reserve and share, and projects that take all that they can."""

import contextlib
import json
import threading

import pytest

from rig.api import API, SANDBOXES, Client, Events, Sandbox
from rig.egress import records
from rig.lifecycle import count, sandboxes_of, start_counter
from rig.metrics import metrics, operator
from rig.stack import Stack
from rig.storage import (
    MIB,
    await_pause,
    await_room,
    charged,
    filled,
    set_quota,
    storage,
    try_upload,
    write_fast,
)
from rig.templates import build
from rig.waiting import LONG, eventually, wait_until
from test_records import all_records, pause_again
from test_volumes import VOLUMES, mounts

RESERVE = 1024 * MIB
STEADY = """n=0; while [ ! -e /run/stop ]; do
    n=$((n + 1)); echo $n | dd of=/steady conv=fsync status=none || exit 1; sleep 0.2; done"""
# Each round leaves one block in use of a large extent, all of which btrfs then keeps.
STRAND = """import os
disk = os.open('/dev/drive0', os.O_WRONLY)
for first in range(1000):
    os.pwrite(disk, bytes(32 << 20), (8 << 20) + first * 4096)
    os.fsync(disk)"""


@pytest.fixture(scope="module")
def small_state(workspace, stack, internet):
    settings = {"vm.engine": stack.engine, "storage.size": "4384M", "sandbox.memory": "128M"}
    with contextlib.closing(Stack(workspace / "small", internet.settings | settings)) as small:
        small.up()
        assert (small.state_dir / "storage.img").exists(), "TMPDIR must not be on btrfs"
        yield small


@pytest.fixture
def small(small_state):
    yield small_state
    small_state.empty_projects()


def free(stack):
    return stack.describe("volumed")["available_bytes"]


def exit_code(sandbox, pid):
    return sandbox.command("GET", pid, "/exit").expect(200)["exit_code"]


def test_a_project_is_charged_once_for_what_it_adds(small):
    client, other = small.client(), small.client()
    sandbox = client.create()
    assert storage(client)["bytes"] < 16 * MIB
    sandbox.sh("head -c 64M /dev/zero >/file; sync")
    assert 64 <= charged(client)["sandbox"] < 80

    first = sandbox.snapshot()["id"]
    after_one = storage(client)["bytes"]
    sandbox.snapshot()
    sandbox.fork()
    assert after_one <= storage(client)["bytes"] < after_one + 56 * MIB
    assert charged(client)["snapshot"] >= 64

    # Its blocks are still in use, so another object has to be charged for them.
    client.request("DELETE", f"{API}/snapshots/{first}").expect(204)
    wait_until(lambda: first not in small.subvolumes("snapshots"), "it has gone")
    wait_until(lambda: charged(client)["snapshot"] >= 64, "the next one has its blocks")

    try_upload(client, 8).expect(204)
    client.request("POST", VOLUMES, {"name": "data", "size_mib": 64}).expect(201)
    client.create(**mounts()).sh("head -c 16M /dev/zero >/data/file; sync")
    sizes = charged(client)
    assert (sizes["upload"], 16 <= sizes["volume"] < 32) == (8, True)
    assert (storage(other)["bytes"], storage(other)["objects"]) == (0, [])

    report = json.loads(small.output("storage", "--json"))
    (project,) = (each for each in report["projects"] if each["bytes"])
    assert project["project"] == storage(client)["project"]
    used = report["size_bytes"] - report["available_bytes"]
    assert used - 1000 * MIB < sum(each["bytes"] for each in report["objects"]) < used
    assert f"sandbox   {sandbox.id}" in small.output("storage")
    own = {"BULKHEAD_URL": small.url, "BULKHEAD_API_KEY": other.key}
    assert sandbox.id not in small.output("storage", env=own)

    client.delete_all()
    client.request("DELETE", f"{VOLUMES}/data").expect(204)
    eventually(lambda: charged(client), {"upload": 8})


@pytest.mark.short
def test_a_quota_pauses_the_writer_alone_until_it_is_raised(small):
    admin = small.client(organisation="thrifty", role="admin")
    writer, bystander = admin.create(), admin.create()
    set_quota(admin, storage_mib=64)
    pid = write_fast(writer, 400)
    assert "quota of storage" in await_pause(writer)
    assert set_quota(admin, storage_mib=64)["used"]["storage_mib"] < 400
    assert bystander.sh("echo goes on") == "goes on"
    assert metrics(operator(small))["bulkhead_storage_paused_sandboxes"] == 1

    writer.file("GET", "", "/etc/hostname").expect_error(507, "disk_full", "quota of storage")
    for refusal in (
        admin.request("POST", SANDBOXES, {}),
        bystander.act("snapshots"),
        bystander.act("fork"),
        admin.request("POST", VOLUMES, {"name": "more"}),
        try_upload(admin, 1),
    ):
        refusal.expect_error(429, "quota_exceeded", "quota of storage")
    assert bystander.suspend()["state"] == "suspended"

    small.daemon("api").kill()
    admin.await_service()
    assert writer.state() == "paused"
    set_quota(admin, storage_mib=1000)
    eventually(writer.state, "running")
    assert exit_code(writer, pid) == 0
    with Events(admin, "GET", f"{API}/events?since=2020-01-01T00:00:00Z&sandbox={writer.id}") as e:
        told = [e.next_event()[1] for _ in range(4)][2:]
    assert [(each["type"], "quota" in each.get("reason", "")) for each in told] == [
        ("sandbox.paused", True),
        ("sandbox.running", False),
    ]


def test_a_resume_past_the_quota_gives_a_little_more_and_then_no_more(small):
    admin = small.client(organisation="persistent", role="admin")
    writer = admin.create()
    set_quota(admin, storage_mib=16)
    write_fast(writer, 4000)
    await_pause(writer)
    writer.resume()
    for _ in range(50):
        await_pause(writer)
        # A pause of its user's own must not be a way round.
        writer.pause()
        if (answer := writer.act("resume")).status != 200:
            break
    answer.expect_error(429, "quota_exceeded")
    writer.act("reboot").expect_error(429, "quota_exceeded")
    assert free(small) > RESERVE


def test_sandboxes_that_are_resumed_together_share_one_grace(small):
    admin = small.client(organisation="crowd", role="admin")
    await_room(admin)
    writers = [admin.create() for _ in range(3)]
    set_quota(admin, storage_mib=1)
    wait = "while [ ! -e /run/go ]; do sleep 0.2; done"
    slowly = (
        "while dd if=/dev/zero bs=4M count=1 of=/fill oflag=append,direct conv=notrunc; do :; done"
    )
    for writer in writers:
        writer.detach("sh", "-c", f"head -c 12M /dev/zero >/first; sync; {wait}; {slowly}")
        await_pause(writer)
    for writer in writers:
        writer.resume()
    grace = (free(small) - RESERVE - 3 * 128 * MIB) // 4
    for writer in writers:
        writer.detach("sh", "-c", "sleep 2; touch /run/go")
    for writer in writers:
        await_pause(writer)
    # With half of it for each, they would have written one and a half times the grace.
    assert grace // 2 < storage(admin)["bytes"] < grace * 5 // 4


@pytest.mark.parametrize("first", [None, "pause", "suspend"])
def test_a_paused_writer_is_not_idle_and_its_delete_flushes_its_volume(small, first):
    admin = small.client(organisation=f"careful-{first}".lower(), role="admin")
    admin.request("POST", VOLUMES, {"name": "data", "size_mib": 64}).expect(201)
    writer, control = admin.create(**mounts()), admin.create()
    writer.sh("echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo kept >/data/note")
    set_quota(admin, storage_mib=32)
    write_fast(writer, 400)
    await_pause(writer)
    for sandbox in (writer, control):
        timers = {"idle_timeout_ms": 1000, "idle_action": "delete"}
        admin.request("PATCH", sandbox.path, timers).expect(200)
    eventually(lambda: admin.request("GET", control.path).status, 404)
    assert writer.state() == "paused"

    if first:
        admin.request("PATCH", writer.path, {"idle_timeout_ms": 0}).expect(200)
        writer.act(first).expect(200)
    writer.delete()
    set_quota(admin, storage_mib=1000)
    assert admin.create(**mounts()).sh("cat /data/note") == "kept"
    admin.delete_all()
    admin.request("DELETE", f"{VOLUMES}/data").expect(204)


@pytest.mark.long
def test_a_size_of_the_projects_choice_is_charged_and_few_unused_ones_stay(small):
    def chosen():
        return len(small.sql("SELECT id FROM bases WHERE chosen_size"))

    client, other = small.client(), small.client()
    first = client.create(memory_mib=129)
    wait_until(lambda: storage(client)["bytes"] > 32 * MIB, "its base is charged")
    second = other.create(memory_mib=129)
    assert storage(other)["bytes"] < 16 * MIB
    first.delete()
    wait_until(lambda: storage(other)["bytes"] > 32 * MIB, "the next user is charged")
    assert [each["id"] for each in storage(other)["objects"]] == [second.id]

    second.delete()
    for size in (130, 131):
        client.create(memory_mib=size).delete()
    wait_until(lambda: 0 < chosen() < 3, "some have gone")
    assert storage(client)["bytes"] < 16 * MIB


def test_a_project_keeps_only_the_uploads_that_it_has_used_last(small):
    client = small.client("uploader")
    names = "SELECT name FROM disks WHERE kind = 'upload' AND name IS NOT NULL ORDER BY used_at"
    try_upload(client, 1).expect(204)
    small.sql(
        "INSERT INTO disks (id, project_id, kind, name, bytes) SELECT 'row' || n, project_id, "
        "kind, 'row' || n, 1 FROM disks JOIN projects p ON p.id = project_id, "
        "generate_series(1, 1998) n WHERE p.name = 'uploader'"
    )
    try:
        try_upload(client, 1).expect(204)
        before = small.sql(names)
        try_upload(client, 1).expect(204)
        after = small.sql(names)
        assert (len(after), len([each for each in before if each not in after])) == (len(before), 1)
    finally:
        small.sql("DELETE FROM disks WHERE id LIKE 'row%' AND bytes = 1")


def test_a_project_cannot_prevent_the_snapshot_of_a_quarantine(small):
    admin = small.client(organisation="suspect", role="admin")
    await_room(admin)
    sandbox = admin.create()
    sandbox.sh("head -c 4M /dev/zero >/file; sync")
    eventually(lambda: storage(admin)["bytes"] >= 4 * MIB, True)
    set_quota(admin, storage_mib=1)
    sandbox.act("snapshots").expect_error(429, "quota_exceeded")
    snapshot = small.output("quarantine", sandbox.id).strip()
    assert admin.request("GET", f"{API}/snapshots/{snapshot}").expect(200)["id"] == snapshot
    small.output("release", sandbox.id)


def test_a_quarantine_is_released_though_there_is_no_room_to_suspend(small):
    await_room(client := small.client())
    sandbox = client.create()
    small.output("quarantine", sandbox.id)
    small.sql(f"UPDATE sandboxes SET expires_at = now() WHERE id = '{sandbox.id}'")
    small.daemon("api").kill()
    client.await_service()
    with filled(small):
        small.output("release", sandbox.id)
        assert sandbox.state() == "paused"
    assert "quarantined_at" not in sandbox.get()


@pytest.mark.long
def test_a_build_that_passes_the_quota_fails_and_says_why(small):
    admin = small.client(organisation="builders", role="admin")
    set_quota(admin, storage_mib=48)
    step = "FROM base\nRUN dd if=/dev/zero of=/fill bs=4M count=1000 oflag=direct"
    build(admin, "large", step).failed("quota of storage")
    eventually(lambda: storage(admin)["bytes"] < 16 * MIB, True)
    start = ["dd", "if=/dev/zero", "of=/fill", "bs=4M", "count=1000", "oflag=direct"]
    build(admin, "large", "FROM base", start=start, ready=["false"]).failed("of storage")


def test_only_root_sets_the_limits_of_an_organisation(small):
    def limit(*options, **more):
        return small.cli("organisation", "limit", "capped", *options, "--json", **more)

    first, second = (small.client(organisation="capped", role="admin") for _ in range(2))
    assert limit("--storage", "24M", "--sandboxes", "1").returncode == 0
    as_admin = limit(
        "--storage", "none", env={"BULKHEAD_URL": small.url, "BULKHEAD_API_KEY": first.key}
    )
    assert (as_admin.returncode, b"for root on the host" in as_admin.stderr) == (1, True)

    set_quota(second, sandboxes=5, storage_mib=1000)
    first.create()
    second.request("POST", SANDBOXES, {}).expect_error(429, "quota_exceeded", "organisation's")
    try_upload(first, 12).expect(204)
    try_upload(second, 16).expect_error(429, "quota_exceeded", "only root can raise")
    assert json.loads(limit().stdout)["used"]["sandboxes"] == 1

    limit("--storage", "none")
    try_upload(second, 16).expect(204)
    assert "organisation.limit" in {each["action"] for each in records(operator(small), "actions")}
    assert b"no project is in" in small.cli("organisation", "limit", "nobody").stderr


def test_blocks_that_btrfs_keeps_of_overwritten_extents_count_against_their_writer(small):
    hog, other = (small.client(organisation=name) for name in ("stranding", "beside"))
    await_room(hog)
    neighbour = other.create()
    neighbour.sh("head -c 100M /dev/zero >/file; sync")
    hog.request("POST", VOLUMES, {"name": "data", "size_mib": 64}).expect(201)
    writer = hog.create(**mounts())
    writer.sh("umount /data")
    writer.detach("python3", "-c", STRAND)
    try:
        assert "share of the host's storage" in await_pause(writer)
        assert storage(hog)["bytes"] < storage(other)["bytes"]
        assert (free(small) > RESERVE, storage(other)["left_bytes"] > 0) == (True, True)
    finally:
        writer.delete()
        hog.request("DELETE", f"{VOLUMES}/data").expect(204)


@pytest.mark.short
def test_a_storage_that_something_else_fills_pauses_a_writer_until_there_is_room(small):
    await_room(client := small.client())
    sandbox = client.create()
    pid = sandbox.detach("sh", "-c", STEADY)
    sandbox.sh("until [ -s /steady ]; do sleep 0.1; done; sync")
    with filled(small):
        assert "the host's storage" in await_pause(sandbox)
    eventually(sandbox.state, "running")
    sandbox.sh("touch /run/stop")
    # Firecracker fails the write that meets a full storage, where QEMU repeats it.
    assert exit_code(sandbox, pid) == 0 or small.engine == "firecracker"


def test_a_pool_gives_nothing_out_of_the_reserve(small):
    def ready():
        return json.loads(small.output("pool", "ls", "--json"))[0]["ready"]

    client = small.client()
    small.output("pool", "set", "base", "1")
    wait_until(ready, "the pool has a member")
    with filled(small):
        client.request("POST", SANDBOXES, {}).expect_error(503, "no_capacity", "storage.reserve")
        assert ready() == 1
    small.output("pool", "set", "base", "0")


@pytest.mark.long
def test_guests_are_paused_before_the_storage_runs_out_while_api_is_down(small):
    client = small.client(organisation="unwatched")
    await_room(client)
    writer, idle = client.create(), client.create()
    writer.detach("sh", "-c", "sleep 6; dd if=/dev/zero of=/f bs=1M count=6000 oflag=direct,dsync")
    with small.daemon("api").frozen():
        wait_until(lambda: "is paused until api is back" in small.log("vmd"), "vmd brakes", LONG)
        # The reserve is there to take what is written between two looks.
        assert free(small) > RESERVE // 2
    # It has passed its share, and the host's room too if it has written into the reserve.
    assert "the host's storage" in await_pause(writer)
    assert idle.sh("echo goes on") == "goes on"


@pytest.mark.short
def test_one_organisation_takes_all_it_can_and_another_goes_on_and_all_are_suspended(small):
    def grab():
        while not stop.is_set():
            answers.extend([spare.act("snapshots"), try_upload(hog, 32), spare.act("suspend")])
            spare.act("resume")

    hog, other = (small.client(organisation=name) for name in ("greedy", "modest"))
    await_room(hog)
    steady, writer, spare, idler = start_counter(other.create()), *(hog.create() for _ in range(3))
    pid = steady.detach("sh", "-c", STEADY)
    steady.sh("getent hosts no.test")
    wait_until(lambda: records(other, "egress"), "the lookup is on record")
    earlier = all_records(other)
    stop, answers = threading.Event(), []
    noise = threading.Thread(target=pause_again, args=(idler, lambda _: not stop.is_set()))
    grabber = threading.Thread(target=grab)
    grabber.start()
    noise.start()
    try:
        write_fast(writer, 6000)
        assert "share of the host's storage" in await_pause(writer)
        wait_until(lambda: [each.status for each in answers[-3:-1]] == [507] * 2, "it is refused")

        fresh = other.create()
        fresh.sh("head -c 32M /dev/zero >/file; sync")
        fresh.suspend()
        steady.sh("touch /run/stop")
        assert (exit_code(steady, pid), count(steady)) == (0, 1)
    finally:
        stop.set()
        grabber.join()
        noise.join()
    assert free(small) > RESERVE
    states = [
        each["details"]["state"] for each in records(other, "actions") if "state" in each["action"]
    ]
    assert "paused" not in states

    small.down()
    small.up()
    hog, other = (Client(small.url, each.key) for each in (hog, other))
    assert [each.state() for each in sandboxes_of(hog) + sandboxes_of(other)] == ["suspended"] * 5
    assert {
        kind: each[: len(earlier[kind])] for kind, each in all_records(other).items()
    } == earlier
    assert count(Sandbox(other, steady.created)) == 2
