"""Snapshots, rollback, forks, export and import."""

import contextlib
import datetime
import hashlib
import json
import os
import re
import secrets
import struct
import subprocess

import pytest

from rig.api import API, SANDBOXES, SNAPSHOTS
from rig.egress import curl, set_secret
from rig.lifecycle import assert_truthful, count, start_counter
from rig.outside.pages import Response
from rig.waiting import eventually
from test_credd import file_has, spellings

RANDOM = "head -c 16 /dev/urandom | od -A n -t x8"
MAGIC = b"bulkhead snapshot 1\n"
DESCRIPTION, DISK, MEMORY, STATE, NAMES, END = range(6)


def token_of(sandbox):
    return sandbox.client.request("POST", f"{sandbox.path}/port-token").expect(200)["token"]


@pytest.mark.short
def test_forks_go_on_independently_each_as_a_machine_of_its_own(stack, api, outside):
    set_secret(api, "token", "the-projects", "api.test").expect(200)
    parent = api.create(env={"A": "1"}, labels={"l": "v"}, secrets=["token"], idle_action="pause")
    set_secret(api, "token", "the-value", "api.test", where=f"sandbox={parent.id}").expect(200)
    assert count(start_counter(parent)) == 1
    forks = parent.fork(count=3)
    family = [parent, *forks]

    for turns, sandbox in enumerate(family):
        assert [count(sandbox) for _ in range(turns + 1)] == list(range(2, turns + 3))
        sandbox.sh(f"echo {sandbox.id} >>/root/own; sync")
    identity = "uname -n; cat /etc/machine-id /proc/sys/kernel/random/boot_id /root/own"
    facts = [[*each.sh(identity).split(), token_of(each)] for each in family]
    assert [each[0] for each in facts] == [each[3] for each in facts] == [s.id for s in family]
    assert [len(set(column)) for column in zip(*facts, strict=True)] == [4] * 5
    assert len({stack.vmm(each).uid for each in family}) == 4

    inherited = {"id": forks[0].id, "forked_from": parent.id, "created_at": None}
    assert forks[0].get() | {"created_at": None} == parent.get() | inherited
    parent.delete()
    assert curl(forks[0], "https://api.test/hello") == (200, "hello")
    assert outside.ok.requests[-1].get("Authorization") == "Bearer the-value"
    api.delete_all()
    assert_truthful(stack)


@pytest.mark.parametrize("verb", ["pause", "suspend"])
def test_a_sleeping_sandbox_is_forked_and_snapshotted_without_waking(api, sandbox, verb):
    start_counter(sandbox)
    state = sandbox.act(verb).expect(200)["state"]
    copies = [api.create(snapshot=sandbox.snapshot()["id"]), *sandbox.fork()]
    assert sandbox.state() == state
    assert [count(each) for each in (*copies, sandbox)] == [1, 1, 1]


def test_clones_of_one_snapshot_draw_different_random_numbers(api, sandbox):
    """A process's own generator is cloned, which is the control: these are true copies."""
    sandbox.sh("mkfifo /run/draw")
    sandbox.serve("import random; print(); open('/run/draw', 'w').write(str(random.random()))")
    snapshot = sandbox.snapshot()
    clones = [api.create(snapshot=snapshot["id"]) for _ in range(3)]
    assert len({each.sh(RANDOM) for each in clones}) == 3
    assert len({each.sh("cat /run/draw") for each in clones}) == 1

    values = set()
    for _ in range(3):
        sandbox.act("rollback", snapshot=snapshot["id"]).expect(200)
        values.add(sandbox.sh(RANDOM))
    assert len(values) == 3


def test_a_rollback_restores_memory_and_disk_from_any_state(stack, sandbox):
    start_counter(sandbox).sh("echo before >/root/file")
    snapshot = sandbox.snapshot(name="good")
    assert (snapshot["engine"], snapshot["memory"]) == (stack.engine, True)
    assert re.match(r"\d+\.\d+\.\d+", snapshot["engine_version"])
    assert snapshot["cpu"] == stack.describe("vmd")["cpu"]

    def fail():
        stack.vmm(sandbox).kill()
        eventually(sandbox.state, "failed")

    for leave in (sandbox.get, sandbox.pause, sandbox.suspend, fail):
        assert (count(sandbox), sandbox.sh("cat /root/file")) == (1, "before")
        sandbox.sh("echo after >/root/file; sync")
        leave()
        assert sandbox.act("rollback", snapshot="good").expect(200) == sandbox.created
    assert sandbox.sh("echo 3 >/proc/sys/vm/drop_caches; cat /root/file") == "before"
    assert_truthful(stack)


def test_snapshots_are_named_listed_expired_and_collected(stack, api, sandbox):
    start_counter(sandbox)
    named, plain = sandbox.snapshot(name="one"), sandbox.snapshot()
    soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=3)
    brief = sandbox.snapshot(name="brief", expires_at=soon.isoformat())
    assert "expires_at" in brief
    eventually(api.snapshots, [named, plain])
    assert api.request("GET", f"{SNAPSHOTS}/one").expect(200) == named
    first = api.request("GET", f"{SNAPSHOTS}?limit=1").expect(200)
    second = api.request("GET", f"{SNAPSHOTS}?limit=1&cursor={first['next_cursor']}").expect(200)
    assert (first["snapshots"], second) == ([named], {"snapshots": [plain]})

    copy = api.create(snapshot="one")
    sandbox.delete()
    api.request("DELETE", f"{SNAPSHOTS}/one").expect(204)
    assert_truthful(stack)
    assert {named["id"], plain["id"], brief["id"]} - set(stack.subvolumes("snapshots")) == {
        brief["id"]
    }
    assert count(copy) == 1
    assert copy.snapshot(name="one")["id"] != named["id"]
    copy.suspend()
    eventually(lambda: named["id"] in stack.subvolumes("snapshots"), False)
    assert count(copy) == 2


def test_what_cannot_be_done_with_a_snapshot_is_refused_by_name(stack, api, sandbox):
    snapshot = sandbox.snapshot(name="taken")
    size = sandbox.created["memory_mib"]
    small, stranger = api.create(memory_mib=128), stack.client()
    for response, status, code, cause in [
        (sandbox.act("snapshots", name="taken"), 409, "already_exists", "taken"),
        (sandbox.act("snapshots", name="No Good"), 400, "invalid_argument", "lower-case"),
        (sandbox.act("snapshots", expires_at="2020-01-01T00:00:00Z"), 400, None, "past"),
        (sandbox.act("rollback", snapshot="absent"), 404, "snapshot_not_found", "absent"),
        (small.act("rollback", snapshot="taken"), 400, None, f"memory_mib = {size}, not 128"),
        (sandbox.act("fork", count=65), 400, None, "count"),
        (api.request("POST", SANDBOXES, {"snapshot": "taken", "cpus": 2}), 400, None, "cpus"),
        (api.request("POST", SANDBOXES, {"boot": True}), 400, None, "snapshot"),
    ]:
        response.expect_error(status, code or "invalid_argument", cause)
    for method, target, body in [
        ("GET", f"{SNAPSHOTS}/{snapshot['id']}", None),
        ("GET", f"{SNAPSHOTS}/{snapshot['id']}/export", None),
        ("DELETE", f"{SNAPSHOTS}/{snapshot['id']}", None),
        ("POST", SANDBOXES, {"snapshot": snapshot["id"]}),
    ]:
        stranger.request(method, target, body).expect_error(404, "snapshot_not_found")
    assert (api.snapshots(), api.ids()) == ([snapshot], [sandbox.id, small.id])
    assert {sandbox.state(), small.state()} == {"running"}


def test_forks_that_do_not_all_fit_leave_none(spare):
    spare.up({"limits.sandboxes": "3", "limits.snapshots": "0", "limits.queue": "0"})
    client = spare.client()
    parent = client.create()
    parent.act("fork", count=3).expect_error(429, "host_busy", "limits.sandboxes")
    parent.act("snapshots").expect_error(429, "quota_exceeded", "limits.snapshots")
    assert client.ids() == [parent.id]
    assert len(parent.fork(count=2)) == 2
    assert_truthful(spare)


def places(stack, snapshot):
    """Where on the drive the blocks of its memory are."""
    memory = stack.volume(snapshot["id"], "snapshots") / "memory"
    extents = subprocess.check_output(["filefrag", "-v", "-b4096", memory], text=True)
    ranges = re.findall(r"^ *\d+: *\d+\.\. *\d+: *(\d+)\.\. *(\d+):", extents, re.MULTILINE)
    return {block for first, last in ranges for block in range(int(first), int(last) + 1)}


def test_only_changed_blocks_are_stored(stack, sandbox):
    sandbox.sh("head -c 40M /dev/urandom >/dev/shm/first")
    first = sandbox.snapshot()
    sandbox.sh("head -c 10M /dev/urandom >/dev/shm/second")
    added = places(stack, sandbox.snapshot()) - places(stack, first)
    assert 10 << 20 <= len(added) * 4096 < 30 << 20


def test_the_dump_of_a_firecracker_from_an_earlier_release_becomes_the_memory(stack, api):
    sandbox = api.create(memory_mib=128)
    sandbox.pause()
    memory, made = stack.volume(sandbox.id) / "memory", {"id": "a" * 20}
    contents = secrets.token_bytes(4096) + bytes((128 << 20) - 4097) + b"!"
    memory.with_name("dump").write_bytes(contents)

    stack.call_as_api("volumed", "snapshot.create", sandbox=sandbox.id, **made)
    stored = (stack.volume(made["id"], "snapshots") / "memory").read_bytes()
    stack.call_as_api("volumed", "snapshot.delete", **made)
    assert hashlib.sha256(stored).digest() == hashlib.sha256(contents).digest()
    assert stack.size_of(sandbox.id, "dump") == 0


def guests_memory(vmm):
    """As the VMM has it. Where the guest has freed pages, Firecracker maps zeroes over the file."""
    lines = [line.split() for line in (vmm.proc / "maps").read_text().splitlines()]
    first = next(line for line in lines if line[-1].endswith("/memory"))
    with open(vmm.proc / "mem", "rb", buffering=0) as memory:
        memory.seek(int(first[0].split("-")[0], 16) - int(first[2], 16))
        return memory.read((vmm.proc / "root/vm/memory").stat().st_size)


def differing_pages(stored, actual):
    """Nothing counts on what a freed page has."""
    assert len(stored) == len(actual)
    pages = ((at, actual[at : at + 4096]) for at in range(0, len(actual), 4096))
    return [at for at, page in pages if page != stored[at : at + 4096] and page != bytes(4096)]


@pytest.mark.short
@pytest.mark.long
def test_the_stored_changes_add_up_to_all_of_the_memory(stack, api, outside):
    def stored(snapshot):
        return (stack.volume(snapshot["id"], "snapshots") / "memory").read_bytes()

    outside.ok.pages["/random"] = lambda _: Response(secrets.token_bytes(1 << 20))
    sandbox, earlier = api.create(memory_mib=160, egress={"allow": ["ok.test"]}), None
    # The VMM writes what comes from a drive or a network, where no CPU's page tables show it.
    work = """head -c 4M /dev/urandom >/root/file; sync; echo 1 >/proc/sys/vm/drop_caches
        cat /root/file >/dev/null; curl -sSf -o /dev/shm/fetched http://ok.test/random
        head -c 24M /dev/zero | tr '\\0' x >/dev/shm/freed; rm /dev/shm/freed; sleep 3"""
    for restores in (False, False, True):
        if restores:
            sandbox.suspend()
        sandbox.write("/dev/shm/sent", secrets.token_bytes(1 << 20))
        sandbox.sh(work)
        sandbox.pause()
        latest, actual = stored(sandbox.snapshot()), guests_memory(stack.vmm(sandbox))
        assert differing_pages(latest, actual) == []
        assert earlier is None or len(differing_pages(earlier, actual)) > 1000
        earlier = latest


def test_a_resume_reads_only_the_memory_that_is_new(stack, sandbox):
    def read_by_a_resume():
        sandbox.suspend()
        counters = stack.daemon("volumed").proc / "io"
        before = int(counters.read_text().split()[1])
        sandbox.act("resume").expect(200)
        return int(counters.read_text().split()[1]) - before

    sandbox.sh("head -c 60M /dev/urandom >/dev/shm/first")
    assert read_by_a_resume() > 60 << 20
    sandbox.sh("head -c 10M /dev/urandom >/dev/shm/second")
    assert 10 << 20 <= read_by_a_resume() < 40 << 20


def test_a_canary_secret_is_in_no_snapshot(stack, api, outside):
    canary, marker = f"canary-{secrets.token_hex(16)}", f"marker-{secrets.token_hex(16)}"
    set_secret(api, "canary", canary, "api.test").expect(200)
    sandbox = api.create(secrets=["canary"])
    sandbox.sh(f"(curl -sSi https://api.test; echo {marker}) | tee /root/echo >/run/echo")
    assert outside.ok.requests[-1].get("Authorization") == f"Bearer {canary}"
    earlier = set(stack.subvolumes("snapshots"))
    sandbox.snapshot()
    sandbox.suspend()

    made = [stack.volume(id, "snapshots") for id in set(stack.subvolumes("snapshots")) - earlier]
    assert len(made) == 2
    for volume in made:
        assert [each for each in volume.iterdir() if file_has(each, spellings(canary))] == []
        assert all(file_has(volume / name, spellings(marker)) for name in ("memory", "disk"))


# Memory that cannot be restored


def suspended_in(stack, sandbox):
    ((id,),) = stack.sql(f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.id}'")
    return id


def overwrite(volume, name):
    subprocess.run(["btrfs", "property", "set", volume, "ro", "false"], check=True)
    with open(volume / name, "r+b") as file:
        file.seek(5000)
        file.write(b"damage")


@pytest.mark.parametrize("name", ["state", "memory"])
def test_a_damaged_snapshot_is_refused_and_kept(stack, api, sandbox, name):
    listed = sandbox.snapshot()["id"]
    overwrite(stack.volume(listed, "snapshots"), name)
    for response in (
        api.request("POST", SANDBOXES, {"snapshot": listed}),
        sandbox.act("rollback", snapshot=listed),
        api.request("GET", f"{SNAPSHOTS}/{listed}/export"),
    ):
        response.expect_error(409, "snapshot_damaged", listed, "kept")
    assert (api.ids(), sandbox.state(), len(api.snapshots())) == ([sandbox.id], "running", 1)

    sandbox.sh("echo unsynced >/root/file")
    sandbox.pause()
    sandbox.suspend()
    overwrite(stack.volume(behind := suspended_in(stack, sandbox), "snapshots"), name)
    sandbox.act("resume").expect_error(409, "snapshot_damaged", "bulkhead reboot")
    assert_truthful(stack)
    assert (sandbox.state(), suspended_in(stack, sandbox)) == ("suspended", behind)
    sandbox.act("reboot").expect(200)
    assert sandbox.sh("cat /root/file") == "unsynced"


def test_memory_that_has_decayed_on_the_drive_is_refused(spare):
    spare.up()
    if not (image := spare.state_dir / "storage.img").exists():
        pytest.skip("the storage is this host's own btrfs, whose drive a test must not write")
    sandbox, marker = spare.client().create(), secrets.token_hex(16).encode()
    sandbox.suspend()  # what it has so far is then known to be sound
    sandbox.write("/run/marker", marker * 128)
    sandbox.suspend()
    memory = spare.volume(suspended_in(spare, sandbox), "snapshots") / "memory"
    with open(image, "r+b", buffering=0) as drive, contextlib.suppress(OSError):
        for _ in iter(lambda: os.lseek(drive.fileno(), drive.tell(), os.SEEK_DATA), None):
            start, data = drive.tell(), drive.read(1 << 22)
            if (at := data.find(marker * 128)) >= 0:
                os.pwrite(drive.fileno(), b"decay", start + at)
                os.fsync(drive.fileno())
    with open(memory) as cached:
        os.posix_fadvise(cached.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    sandbox.act("resume").expect_error(409, "snapshot_damaged", "memory cannot be read")


@pytest.mark.parametrize(
    ("column", "value"),
    [("cpu", "OtherVendor 1"), ("engine", "another"), ("engine_version", "1.0.0")],
)
def test_memory_from_another_engine_or_cpu_is_named_and_the_disk_offered(
    stack, api, sandbox, column, value
):
    sandbox.sh("echo on disk >/root/file; echo in memory >/run/file")
    snapshot = sandbox.snapshot()["id"]
    stack.sql(f"UPDATE snapshots SET {column} = '{value}' WHERE id = '{snapshot}'")
    response = api.request("POST", SANDBOXES, {"snapshot": snapshot})
    if (stack.engine, column) == ("firecracker", "engine_version"):
        response.expect(201)  # it goes by the version of the format, which is in the file
        return
    response.expect_error(409, "memory_unusable", value, "--boot")
    sandbox.sh("echo since >/run/later")
    sandbox.act("rollback", snapshot=snapshot).expect_error(409, "memory_unusable", value)
    assert (api.ids(), sandbox.sh("cat /run/later")) == ([sandbox.id], "since")
    if column == "cpu":
        booted = api.create(snapshot=snapshot, boot=True)
        assert (
            booted.sh("uname -n; cat /root/file; ls /run/file || true") == f"{booted.id}\non disk"
        )


# Export and import


def record(part, data, offset=0):
    return struct.pack(">IIQ", part, len(data), offset) + data


def finished(body, mac=b"0" * 64):
    return body + record(END, hashlib.sha256(body).hexdigest().encode() + mac)


def test_memory_comes_back_only_from_a_file_that_credd_vouches_for(stack, api, scratch):
    def cli(*arguments):
        return stack.cli(*arguments, env={"BULKHEAD_URL": api.url, "BULKHEAD_API_KEY": api.key})

    sandbox = start_counter(api.create(memory_mib=128))
    sandbox.sh("echo on disk >/root/file; echo only-in-memory-1 >/run/file")
    file = scratch / "one.snapshot"
    assert cli("snapshot", "export", sandbox.snapshot()["id"], file).returncode == 0
    assert file.stat().st_mode & 0o777 == 0o600
    api.delete_all()

    assert cli("snapshot", "import", file, "--name", "ours").stderr == b""
    restored = api.create(snapshot="ours")
    assert (count(restored), restored.sh("uname -n")) == (1, restored.id)

    # Whoever has the file can change its memory and mend its checksum, but not its MAC.
    content = file.read_bytes()
    forged = content[:-144].replace(b"only-in-memory-1", b"only-in-memory-2")
    assert forged != content[:-144]
    file.write_bytes(finished(forged, content[-64:]))
    assert b"not trusted" in cli("snapshot", "import", file, "--name", "forged").stderr
    snapshot = api.request("GET", f"{SNAPSHOTS}/forged").expect(200)
    assert (snapshot["memory"], "engine" in snapshot) == (False, False)
    volume = stack.volume(snapshot["id"], "snapshots")
    assert [(volume / name).stat().st_blocks for name in ("memory", "state")] == [0, 0]
    booted = api.create(snapshot="forged")
    assert booted.sh("cat /root/file; ls /run/file /run/count || true") == "on disk"
    api.delete_all()
    assert_truthful(stack)


SIZES = {"template": "base", "cpus": 1, "memory_mib": 128, "disk_mib": 2048}
HEAD = MAGIC + record(DESCRIPTION, json.dumps(SIZES).encode())
BLOCK = b"x" * 4096
GOOD = finished(HEAD + record(DISK, BLOCK))
BAD_FILES = {
    "empty": (b"", "incomplete"),
    "compressed": (b"\x1f\x8b\x08" + GOOD, "unpack it"),
    "later": (GOOD.replace(b"snapshot 1", b"snapshot 3"), "later release"),
    "copied-as-text": (GOOD.replace(b"\n", b"\r\n"), "as text"),
    "truncated": (GOOD[:-10], "incomplete"),
    "flipped": (GOOD.replace(b"xx", b"xy", 1), "checksum"),
    "trailing": (GOOD + b"\n", "follows its end"),
    "beyond-the-disk": (finished(HEAD + record(DISK, BLOCK, 2048 << 20)), "out of place"),
    "backwards": (finished(HEAD + record(DISK, BLOCK, 4096) + record(DISK, BLOCK)), "out of place"),
    "deep": (
        finished(MAGIC + record(DESCRIPTION, b'{"image":' * 15 + b"1" + b"}" * 15)),
        "too deep",
    ),
    "huge": (
        finished(MAGIC + record(DESCRIPTION, json.dumps(SIZES | {"cpus": 999}).encode())),
        "cpus",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_by_its_cause_and_leaves_nothing(stack, api, name):
    content, cause = BAD_FILES[name]
    response = api.request("POST", SNAPSHOTS, content)
    assert (response.status in (400, 409), cause in response.json["message"]) == (True, True)
    assert api.snapshots() == []
    assert_truthful(stack)


def test_an_imported_disk_that_is_no_file_system_fails_only_its_own_boot(stack, api):
    snapshot = api.request("POST", SNAPSHOTS, GOOD).expect(201)
    response = api.request("POST", SANDBOXES, {"snapshot": snapshot["id"]})
    response.expect_error(502, "guest_failed", "does not boot")
    assert api.ids() == []
    assert_truthful(stack)


def test_the_commands(stack, own):
    def output(*arguments):
        return stack.output(*arguments).strip()

    def described():
        return json.loads(output("inspect", own.id, "--json"))

    start_counter(own)
    for verb, state in (("pause", "paused"), ("suspend", "suspended"), ("resume", "running")):
        assert (output(verb, own.id), described()["state"]) == ("", state)
    output("set", own.id, "--idle-timeout", "never", "--auto-wake", "no", "--max-lifetime", "2h")
    assert {"idle_timeout_ms": 0, "auto_wake": False}.items() <= described().items()

    snapshot = output("snapshot", own.id, "--name", "by-hand", "--expires", "1h")
    assert json.loads(output("snapshot", "inspect", "by-hand", "--json"))["id"] == snapshot
    assert snapshot in output("snapshot", "ls", "--sandbox", own.id)
    assert count(own) == 1
    assert output("run", "--snapshot", "by-hand", "--", "head", "-n1", "/run/count") == "1"
    output("rollback", own.id, "by-hand")
    forks = output("fork", own.id, "--count", "2").split()
    assert [output("exec", each, "--", "head", "-n1", "/run/count") for each in forks] == ["1"] * 2
    output("rm", *forks)
    output("snapshot", "rm", "by-hand")
    last = output("events", "--sandbox", own.id).splitlines()[-1]
    assert last.split()[1:] == [own.id, "snapshot.deleted", snapshot]
    assert own.client.request("GET", f"{API}/pools").expect(200) == {"pools": []}
