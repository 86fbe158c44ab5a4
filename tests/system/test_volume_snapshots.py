"""Snapshots of sandboxes that have volumes."""

import contextlib
import json

import pytest

from rig.api import SNAPSHOTS
from rig.lifecycle import assert_truthful, count, start_counter
from rig.stepper import Stepper
from rig.storage import storage
from rig.waiting import eventually
from test_snapshots import DESCRIPTION, SIZES, record
from test_volumes import VOLUMES, mounts

SMALL = {"memory_mib": 128}
FIRST_VOLUME = 5


@pytest.fixture(scope="module")
def project(stack):
    """It has the volume `data`, and `fixed` with one file."""
    client = stack.client(role="admin")
    for name in ("data", "fixed"):
        client.request("POST", VOLUMES, {"name": name, "size_mib": 32}).expect(201)
    writer = client.create(**SMALL, **mounts(name="fixed"))
    writer.sh("echo fixed >/data/file")
    writer.delete()
    return client


@pytest.fixture
def source(stack, project):
    """It writes one volume and reads the other. Afterwards no copy may be left."""
    both = mounts()["volumes"] + mounts(True, "fixed", "/fixed")["volumes"]
    sandbox = start_counter(project.create(volumes=both, **SMALL))
    write(sandbox, "1")
    yield sandbox
    project.delete_all()
    eventually(lambda: stack.sql("SELECT id FROM disks WHERE kind LIKE '%\\_volume'"), [])
    assert_truthful(stack)


def write(sandbox, text):
    sandbox.sh(f"echo {text} | tee /own >/data/file")


def files(sandbox):
    """From the disks, and not from what the guest's memory has of them."""
    return sandbox.sh(
        "sync; echo 3 >/proc/sys/vm/drop_caches; cat /own /data/file /fixed/file"
    ).split()


@pytest.mark.short
def test_a_quarantine_keeps_memory_and_volumes_and_each_sandbox_from_it_has_its_own(
    project, source
):
    quarantine = f"{source.path}/quarantine"
    snapshot = project.request("PUT", quarantine).expect(200)["quarantine_snapshot"]
    project.request("DELETE", quarantine).expect(200)
    described = project.request("GET", f"{SNAPSHOTS}/{snapshot}").expect(200)
    assert (described["memory"], [each["path"] for each in described["volumes"]]) == (
        True,
        ["/data", "/fixed"],
    )

    write(source, "source")
    one = project.create(snapshot=snapshot)
    (two,) = one.fork()
    write(one, "one")
    assert [files(each)[1] for each in (source, one, two)] == ["source", "one", "1"]
    assert (count(one), count(two), one.get()["volumes"][0]["copy"]) == (1, 1, True)

    bare = project.create(snapshot=snapshot, volumes=[])
    assert (
        bare.get().get("volumes"),
        bare.sh("ls /data /fixed 2>/dev/null | grep -c '^[^/]' || true"),
    ) == (None, "0")
    bare.delete()

    # Its copies are its own, so a rollback takes them along unasked, and they outlive the snapshot.
    one.act("rollback", snapshot=snapshot).expect(200)
    assert (count(one), files(one)) == (1, ["1", "1", "fixed"])
    project.request("DELETE", f"{SNAPSHOTS}/{snapshot}").expect(204)
    for each in (source, two):
        each.delete()
    one.suspend()
    assert files(one) == ["1", "1", "fixed"]


def test_a_rollback_overwrites_a_volume_only_when_asked_even_through_a_crash(
    stack, project, source
):
    def killed_at(step, **fields):
        with contextlib.closing(Stepper(stack.daemon("api"))) as stepper:
            order = {"snapshot": snapshot} | fields
            with contextlib.closing(project.send("POST", f"{source.path}/rollback", order)):
                stepper.run_to(step)
                stepper.kill()
        project.await_service()
        assert source.state() == "suspended"

    source.suspend()
    snapshot = source.snapshot()["id"]
    write(source, "2")
    killed_at("disk.revert", with_volumes=True)
    assert (count(source), files(source)) == (1, ["1", "1", "fixed"])

    # The memory would take the volume for what it was, so it must not come back.
    write(source, "3")
    killed_at("sandbox.delete")
    assert (files(source), source.succeeds("test -e /run/count")) == (["1", "3", "fixed"], False)

    other = project.create(**SMALL)
    refused = stack.cli("rollback", other.id, snapshot, "--with-volumes")
    assert (refused.returncode, b"same paths" in refused.stderr) == (1, True)


@pytest.mark.long
def test_an_export_has_them_and_the_project_is_charged_for_them(project, source):
    def charge(snapshot):
        objects = storage(project)["objects"]
        return sum(each["bytes"] for each in objects if each.get("id") == snapshot) >> 20

    source.sh("dd if=/dev/urandom of=/data/noise bs=1M count=4; sha256sum /data/noise >/run/sum")
    exported = project.request("GET", f"{SNAPSHOTS}/{source.snapshot()['id']}/export").expect(200)
    assert exported.startswith(b"bulkhead snapshot 2\n")
    source.sh("rm /data/noise")
    project.delete_all()

    imported = project.request("POST", SNAPSHOTS, exported).expect(201)["id"]
    assert charge(imported) >= (len(exported) >> 20) - 1
    copy = project.create(snapshot=imported)
    assert (count(copy), files(copy)) == (1, ["1", "1", "fixed"])
    assert copy.succeeds("sha256sum -c /run/sum")

    named = project.create(snapshot=imported, **mounts(True, "fixed"))
    assert named.sh("cat /own /data/file; ls /fixed") == "1\nfixed"


VOLUME = {"name": "data", "path": "/data", "size_mib": 16}


@pytest.mark.parametrize(
    ("volumes", "offset", "cause"),
    [
        ([VOLUME | {"path": "/proc"}], 0, "/proc is in use"),
        ([VOLUME | {"id": "a" * 20}], 0, '"id"'),
        ([VOLUME | {"path": f"/{n}"} for n in range(5)], 0, "may write 4"),
        ([VOLUME], 16 << 20, "out of place"),
        ([], 0, "out of place"),
        ([VOLUME], 0, "incomplete"),
    ],
)
def test_a_bad_file_with_volumes_is_refused_and_leaves_nothing(stack, api, volumes, offset, cause):
    description = record(DESCRIPTION, json.dumps(SIZES | {"volumes": volumes}).encode())
    content = b"bulkhead snapshot 2\n" + description + record(FIRST_VOLUME, b"x" * 4096, offset)
    api.request("POST", SNAPSHOTS, content).expect_error(409, "snapshot_damaged", cause)
    assert_truthful(stack)
