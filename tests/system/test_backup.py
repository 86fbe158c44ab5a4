"""A backup of a host that is at work, and what a restore makes of it."""

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import threading
from types import SimpleNamespace

import pytest

from rig.api import API, SANDBOXES, Client, Sandbox
from rig.egress import curl, records, set_secret
from rig.images import busybox
from rig.lifecycle import assert_truthful, count, hours_left, start_counter
from rig.stack import Stack
from rig.templates import build, upload
from rig.waiting import wait_until
from test_credd import file_has, spellings
from test_volumes import VOLUMES, mounts

SMALL = {"memory_mib": 128}
FAR = "http://no.test/hello"
SECRET, MARKER = f"secret-{secrets.token_hex(8)}", f"marker-{secrets.token_hex(8)}"


@contextlib.contextmanager
def churning(sandbox):
    """Keeps it changing its state, and its volume."""

    def churn():
        for number in itertools.count():
            sandbox.sh(f"echo {number} >/run/memory; echo {number} >/data/volume; sync")
            sandbox.suspend()
            rounds.append(number)
            if stop.is_set():
                return

    stop, rounds = threading.Event(), []
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        wait_until(lambda: rounds, "it has begun")
        yield rounds
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def taken(spare_state, workspace):
    directory = workspace / "backups"
    directory.mkdir(mode=0o755)
    key, file = directory / "key", directory / "backup"
    key.write_text(f"{secrets.token_hex(32)}\n")
    spare_state.up()
    try:
        client = spare_state.client()
        set_secret(client, "token", SECRET, "api.test").expect(200)
        build(client, "own", archive=upload(client, busybox().archive())).succeeded()
        client.request("POST", VOLUMES, {"name": "data", "size_mib": 32}).expect(201)
        sleeper = start_counter(client.create(secrets=["token"], **SMALL))
        assert (curl(sleeper, "https://api.test/before")[0], count(sleeper)) == (200, 1)
        sleeper.sh(f"echo {MARKER} >/root/file")
        snapshots = [sleeper.snapshot()["id"] for _ in range(8)]
        sleeper.suspend()
        # api does not read the row again, so these are over only in the backup.
        over = "expires_at = now(), retained_until = now()"
        spare_state.sql(f"UPDATE sandboxes SET {over} WHERE id = '{sleeper.id}'")
        marked = {"allow": ["ok.test", "no.test"], "narrow": ["openai=ok.test"]}
        running = client.create(max_lifetime_ms=48 * 3600 * 1000, egress=marked, **SMALL)
        assert curl(running, FAR)[0] == 200
        curl(running, "http://ok.test/")
        running.sh("echo synced >/root/file; sync")
        busy = client.create(**SMALL, **mounts())
        busy.sh("echo early >/data/volume")
        with_volume = busy.snapshot()["id"]
        with_copy = client.create(snapshot=with_volume)
        with_copy.suspend()
        with churning(busy) as rounds:
            before = len(rounds)
            spare_state.output("backup", file, "--key", key)
            assert len(rounds) > before
        assert running.sh("echo undisturbed") == "undisturbed"
        assert list((spare_state.state_dir / "storage/backup").glob("*/*")) == []
        stored = sum(
            each.stat().st_blocks * 512 for each in spare_state.state_dir.glob("storage/*/*/*")
        )
        yield SimpleNamespace(**locals())
    finally:
        spare_state.empty_projects()
        spare_state.down()
        shutil.rmtree(directory)


@pytest.fixture
def empty(spare_state, scratch):
    with contextlib.closing(Stack(scratch / "restored", spare_state.settings)) as stack:
        yield stack


def test_a_restored_host_goes_on_where_the_backup_was_taken(taken, empty, outside):
    # One that is killed leaves nothing that starts, and can be repeated.
    with empty.spawn("restore", taken.file, "--key", taken.key) as first:
        wait_until((empty.state_dir / "storage/templates").exists, "it is under way")
        first.send_signal(signal.SIGKILL)
    assert "has not ended" in empty.try_up().stderr
    empty.output("restore", taken.file, "--key", taken.key)
    empty.up()
    empty.output("held", "confirm")

    client = Client(empty.url, taken.client.key)
    sleeper, running, busy = (
        Sandbox(client, each.created) for each in (taken.sleeper, taken.running, taken.busy)
    )
    assert (sleeper.state(), count(sleeper)) == ("suspended", 2)
    assert (hours_left(sleeper.get()), hours_left(running.get())) == (24, 48)
    assert "expires_at" not in busy.get()
    assert curl(sleeper, "https://api.test/after")[0] == 200
    assert outside.ok.requests[-1].get("Authorization") == f"Bearer {SECRET}"
    assert {"/before", "/after"} <= {each.get("path") for each in records(client, "secrets")}
    assert "are intact" in empty.output("audit", "verify")
    assert client.create(snapshot=taken.snapshots[3]).sh("cat /root/file") == MARKER
    assert client.create(template="own").sh("echo built") == "built"
    append = "echo late >>/data/volume; sync; echo 3 >/proc/sys/vm/drop_caches; cat /data/volume"
    for each in (
        Sandbox(client, taken.with_copy.created),
        client.create(snapshot=taken.with_volume),
    ):
        assert each.sh(append) == "early\nlate"

    wait_until(lambda: running.state() == "failed", "it is known to have no VM")
    running.act("reboot").expect(200)
    assert running.sh("cat /root/file") == "synced"
    assert "narrowed to the profile openai" in curl(running, FAR)[1]
    if busy.state() == "suspended":
        assert busy.sh("echo 3 >/proc/sys/vm/drop_caches; cat /data/volume") == busy.sh(
            "cat /run/memory"
        )
    else:
        busy.act("reboot").expect(200)
        assert busy.succeeds("test -e /data/volume")
    assert_truthful(empty)

    used = empty.describe("volumed")
    assert used["size_bytes"] - used["available_bytes"] < taken.stored / 2
    refusal = empty.cli("restore", taken.file, "--key", taken.key)
    assert (refusal.returncode, b"has an installation" in refusal.stderr) == (1, True)
    client.request("GET", SANDBOXES).expect(200)


def test_it_is_encrypted_and_shared_blocks_are_in_it_once(taken, spare_state):
    disk = spare_state.volume(taken.snapshots[0], "snapshots") / "disk"
    needles = [*spellings(SECRET), *spellings(MARKER), taken.sleeper.id.encode()]
    assert (file_has(taken.file, needles), file_has(disk, needles)) == (False, True)
    assert taken.file.stat().st_size < taken.stored / 3
    assert taken.file.stat().st_mode & 0o777 == 0o600
    assert "backup" in {each["event"] for each in records(taken.client, "secrets")}


def flip(file, place):
    file.seek(place)
    byte = file.read(1)[0]
    file.seek(place)
    file.write(bytes([byte ^ 1]))


def test_a_bad_backup_is_refused_before_anything_is_changed(taken, empty, scratch):
    def refusal(file, key=taken.key):
        result = empty.cli("restore", file, "--key", key)
        assert (result.returncode, empty.state_dir.exists()) == (1, False)
        return result.stderr.decode()

    copy, other = shutil.copy(taken.file, scratch / "copy"), scratch / "other"
    other.write_bytes(b"\xef\xbb\xbf " + taken.key.read_bytes().upper().replace(b"\n", b"\r\n\r\n"))
    assert "is whole" in empty.output("restore", copy, "--key", other, "--check")
    other.write_text(secrets.token_hex(32))
    assert "was not made with the key" in refusal(copy, other)
    assert "64 hexadecimal digits" in refusal(copy, __file__)
    assert "is not a backup" in refusal(__file__)

    size = copy.stat().st_size
    with open(copy, "r+b", buffering=0) as file:
        for place, cause in [(size - 1, "damaged"), (2000, "damaged"), (16, "format 1")]:
            flip(file, place)
            assert cause in refusal(copy)
            flip(file, place)
    # The second is where the last record begins.
    for length in (size - 1, size - 60, 5000, 10, 0):
        os.truncate(copy, length)
        assert "is cut short" in refusal(copy)


def test_a_backup_that_fails_leaves_the_last_one(taken, spare_state):
    before = taken.file.stat()
    stage = spare_state.state_dir / "storage/backup"
    with spare_state.spawn("backup", "-", "--key", taken.key) as stalled:
        assert stalled.stdout.read(18) == b"bulkhead backup 1\n"
        wait_until(lambda: list(stage.glob("*/*")), "it has begun")
        result = spare_state.cli("backup", taken.file, "--key", taken.key)
        assert (result.returncode, b"another backup" in result.stderr) == (1, True)
        stalled.stdout.close()
    assert (stalled.returncode, list(stage.glob("*/*"))) == (1, [])
    assert sorted(os.listdir(taken.directory)) == ["backup", "key"]
    assert taken.file.stat().st_ino == before.st_ino
    taken.client.request("GET", f"{API}/volumes/data").expect(200)
