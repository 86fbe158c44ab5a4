"""The last release fills a state directory, and this build opens it and uses all that is there."""

import contextlib
import ipaddress
import os
import secrets
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from rig.api import API, SNAPSHOTS, Client, Sandbox, served_document
from rig.e2b import Wire
from rig.egress import await_record, curl, records, sent, set_secret
from rig.evidence import Evidence
from rig.images import busybox
from rig.lifecycle import assert_truthful, count, start_counter
from rig.stack import Stack, image_cache
from rig.templates import build, upload
from rig.waiting import LONG
from test_e2b_secrets import REFERENCE, rules, set_rules, store, update
from test_secret_changes import GET_ONLY, SHARED, remove
from test_volumes import VOLUMES, mounts

SMALL = {"memory_mib": 128}
LITERAL = "pin-7351"
RULE = {"ok.test": {"X-Key": f"{LITERAL}{REFERENCE}"}}
KINDS = ("actions", "egress", "secrets")


@pytest.fixture(scope="module")
def released():
    top = os.environ.get("BULKHEAD_TEST_RELEASED")
    if not top:
        pytest.skip("BULKHEAD_TEST_RELEASED does not name a build of the last release")
    return Path(top)


def fill(stack, directory):
    """Runs against the last release."""
    admin = stack.client("old", organisation="upgraded", role="admin")
    wire = Wire(admin)
    set_secret(admin, "named", "of-organisation", "api.test", where=SHARED).expect(200)
    set_secret(admin, "named", "of-project", GET_ONLY).expect(200)
    store(wire, "the-unbound")
    admin.request("PUT", f"{API}/projects/old/e2b", {"secrets": ["named"]}).expect(200)
    build(admin, "own", archive=upload(admin, busybox().archive())).succeeded()

    admin.request("POST", VOLUMES, {"name": "data", "size_mib": 32}).expect(201)
    writer = admin.create(**SMALL, **mounts())
    writer.sh("echo in the volume >/data/file")

    parent = start_counter(admin.create(secrets=["named"], egress={"allow": ["ok.test"]}, **SMALL))
    set_secret(admin, "own", "of-sandbox", "no.test", where=f"sandbox={parent.id}").expect(200)
    admin.request("PUT", f"{parent.path}/secrets/own", {}).expect(200)
    set_rules(wire, parent, RULE).expect(204)
    assert (curl(parent, "https://api.test/before")[0], count(parent)) == (200, 1)
    await_record(parent, path="/before")
    stand_in = parent.sh("getent hosts ok.test").split()[0]
    parent.snapshot(name="saved")
    (fork,) = parent.fork()
    export = admin.request("GET", f"{SNAPSHOTS}/saved/export").expect(200)
    for each in (writer, parent, fork):
        each.suspend()

    children = {
        role: admin.request("POST", f"{API}/keys", {"name": role, "role": role}).expect(201)["key"]
        for role in ("user", "auditor")
    }
    (directory / "key").write_text(secrets.token_hex(32))
    stack.output("backup", directory / "backup", "--key", directory / "key")
    assert LITERAL.encode() in stack.dump_database()
    return SimpleNamespace(
        key=admin.key,
        children=children,
        directory=directory,
        export=export,
        stand_in=stand_in,
        sandboxes={"writer": writer.created, "parent": parent.created, "fork": fork.created},
        records={kind: records(admin, kind) for kind in KINDS},
    )


@pytest.fixture(scope="module")
def imported_base():
    """A cache that has this build's base as an imported one. In the usual cache, the release would
    replace it with one of its own recipe."""
    with tempfile.TemporaryDirectory(dir=image_cache()) as cache:
        parts = [image_cache() / "base", image_cache() / "current"]
        subprocess.run(["cp", "--archive", "--link", "--no-dereference", *parts, cache], check=True)
        (recipe := Path(cache, "current/recipe")).unlink()
        recipe.write_text("imported\n")
        yield cache


@pytest.fixture(scope="module")
def old(released, imported_base, workspace, stack, internet):
    """What the release has stored, with this build running on it."""
    directory = workspace / "upgrade"
    directory.mkdir(mode=0o755)
    settings = internet.settings | {"vm.engine": stack.engine}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BULKHEAD_CACHE_DIR", imported_base)
        upgraded = Stack(directory / "state", settings)
    with contextlib.closing(upgraded):
        current, upgraded.program = upgraded.program, released / "usr/local/bin/bulkhead"
        upgraded.up()
        stored = fill(upgraded, directory)
        upgraded.down()

        upgraded.program = current
        served_document.cache_clear()
        upgraded.up()
        stored.stack, stored.admin = upgraded, Client(upgraded.url, stored.key)
        for name, created in stored.sandboxes.items():
            setattr(stored, name, Sandbox(stored.admin, created))
        yield stored


def test_every_record_is_there_and_the_chain_goes_on(old):
    for kind, before in old.records.items():
        times = [each["time"] for each in before]
        assert times
        assert [each["time"] for each in records(old.admin, kind)][: len(times)] == times
    assert "are intact" in old.stack.output("audit", "verify")
    evidence = Evidence(old.admin, old.parent)
    assert "sandbox.create" in [each["action"] for each in evidence.records("action")]
    assert (evidence.facts("sandbox")[0]["template"], evidence.lines[-1]["intact"]) == (
        "base",
        True,
    )


def test_every_key_is_a_service_account_that_reaches_what_it_did(old):
    stack, everything = old.stack, sorted(each["id"] for each in old.sandboxes.values())
    old.admin.request("POST", f"{API}/users", {"name": "new"}).expect(201)
    made = old.admin.request("POST", f"{API}/keys", {"name": "new", "user": "new"}).expect(201)

    for role, key in (old.children | {"admin": old.key}).items():
        client = Client(stack.url, key)
        me = client.request("GET", f"{API}/whoami").expect(200)
        assert (me["role"], "user" in me, sorted(client.ids())) == (role, False, everything)
        changed = client.request("PATCH", old.parent.path, {"labels": {"by": role}})
        assert changed.status == (403 if role == "auditor" else 200)
    assert sorted(Client(stack.url, made["key"]).ids()) == everything


def test_a_suspended_sandbox_goes_on_with_its_process_and_can_be_copied(old):
    assert count(old.parent) == 2
    old.parent.pause()
    old.parent.suspend()
    (copy,) = old.parent.fork()
    assert (count(copy), count(old.parent)) == (3, 3)
    copy.delete()


@pytest.mark.long
def test_a_tree_is_copied_both_ways_with_an_agent_that_knows_no_archives(old, scratch):
    (scratch / "tree/sub").mkdir(parents=True)
    (scratch / "tree/sub/file").write_text("text")
    (scratch / "tree/link").symlink_to("sub/file")
    (scratch / "tree/left.log").touch()
    old.fork.file("GET", "/archive", "/etc").expect_error(501, "not_implemented")

    old.stack.output("cp", "--exclude", "*.log", scratch / "tree", f"{old.fork.id}:/tmp")
    old.stack.output("cp", f"{old.fork.id}:/tmp/tree", scratch / "back")

    assert sorted(os.listdir(scratch / "back")) == ["link", "sub"]
    assert (scratch / "back/link").read_text() == "text"


def test_a_snapshot_and_its_export_have_their_memory(old):
    headers = old.admin.headers | {"Content-Type": "application/octet-stream"}
    imported = old.admin.request("POST", SNAPSHOTS, old.export, headers).expect(201)["id"]
    for snapshot in ("saved", imported):
        sandbox = old.admin.create(snapshot=snapshot)
        assert count(sandbox) == 2
        sandbox.delete()


def test_a_snapshot_keeps_its_stand_in_addresses(old):
    sandbox = old.admin.create(snapshot="saved", egress={"allow": ["ok.test"]})
    fresh = sandbox.sh("getent hosts ok.test").split()[0]
    assert [ipaddress.ip_address(each).is_global for each in (old.stand_in, fresh)] == [False, True]
    for address in (old.stand_in, fresh):
        resolved = ["--resolve", f"ok.test:443:{address}"]
        assert curl(sandbox, *resolved, "https://ok.test/hello") == (200, "hello")
    sandbox.delete()


def test_a_template_starts_and_a_volume_has_its_files(old):
    assert old.writer.sh("echo 3 >/proc/sys/vm/drop_caches; cat /data/file") == "in the volume"
    old.writer.delete()
    sandbox = old.admin.create(template="own", **mounts())
    assert sandbox.sh("cat /data/file") == "in the volume"
    sandbox.delete()
    assert_truthful(old.stack)


def test_secrets_work_and_fail_closed(old, outside):
    def used():
        by_rule = sent(old.fork, outside, host="ok.test", header="X-Key")
        return [sent(old.fork, outside), sent(old.fork, outside, host="no.test"), by_rule]

    admin, wire = old.admin, Wire(old.admin)
    assert used() == ["Bearer of-project", "Bearer of-sandbox", f"{LITERAL}the-unbound"]
    listed = [
        admin.request("GET", f"{API}/secrets?sandbox={old.fork.id}").expect(200),
        records(admin, "secrets"),
    ]
    assert all("X-Key" in str(each) for each in listed)
    assert LITERAL not in str(listed) + old.stack.dump_database().decode()
    set_secret(admin, "named", "rotated").expect(200)
    assert used()[0] == "Bearer rotated"

    # Nobody is known to have made it, so it takes no new rule until it has a new value.
    set_rules(wire, old.parent, RULE).expect(403)
    update(wire, "the-next")
    remove(admin, "named")
    remove(admin, "own", old.parent)
    assert used() == [None] * 3
    assert "has been removed" in wire.try_create().expect(404)["message"]

    admin.request("PUT", f"{API}/projects/old/e2b", {}).expect(200)
    wire.create(network=rules(RULE)).delete()
    assert used()[2] == f"{LITERAL}the-next"
    set_rules(wire, old.parent, {}).expect(204)
    assert used()[2] is None


@pytest.mark.parametrize(
    ("name", "ending"), [("curl.sh", '"cause":"exit"}\n\n42\n'), ("client.py", "from a microVM\n")]
)
def test_the_examples_of_the_release_run(old, released, name, ending):
    settings = {"BULKHEAD_URL": old.stack.url, "BULKHEAD_API_KEY": old.key, "no_proxy": "*"}
    program = released / "source/examples" / name
    environment = old.stack.environment | settings
    output = subprocess.check_output([program], env=environment, text=True, timeout=LONG)
    assert output.endswith(ending)


def test_a_backup_is_restored(old, outside):
    with contextlib.closing(Stack(old.directory / "restored", old.stack.settings)) as stack:
        stack.output("restore", old.directory / "backup", "--key", old.directory / "key")
        stack.up()
        stack.output("held", "confirm")
        parent = Sandbox(Client(stack.url, old.key), old.sandboxes["parent"])
        assert (count(parent), sent(parent, outside)) == (2, "Bearer of-project")
        assert "are intact" in stack.output("audit", "verify")
