"""A cluster whose hosts, database or object store fail."""

import contextlib
import json
import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from cluster.steps import create_on, injected, row, through
from rig.api import API, SANDBOXES
from rig.cluster import LEASE_SECONDS, STANDBY_PORT, Database, Pooler
from rig.egress import curl, set_secret
from rig.host import read_status
from rig.lifecycle import count, start_counter
from rig.records import stream
from rig.waiting import eventually, wait_until


def test_after_its_database_is_restored_root_holds_every_key_and_secret(cluster, outside):
    def stored(name):
        return cluster.database.sql(f"SELECT stamp, box FROM vault WHERE name LIKE '%/{name}'")[0]

    a, b, c = hosts = cluster.hosts.values()
    client = b.client()
    for name in ("lasting", "removed"):
        set_secret(client, name, "the-value", "api.test").expect(200)
    stamp, box = stored("removed")
    client.request("DELETE", f"{API}/secrets/removed").expect(204)
    outlived = client.create(max_lifetime_ms=3600000)
    outlived.suspend()
    for host in hosts:
        host.down()
    cluster.database.sql(f"UPDATE sandboxes SET expires_at = now() WHERE id = '{outlived.id}'")
    cluster.database.sql(
        f"UPDATE vault SET stamp = '{stamp}', box = '{box}' WHERE name LIKE '%/removed'"
    )

    assert b"is for a cluster" in a.cli("held", "all").stderr
    a.output("held", "all", *(f"--set={key}={value}" for key, value in a.settings.items()))
    for host in hosts:
        host.up()
    try:
        client.request("GET", SANDBOXES).expect_error(401, "unauthenticated", "is held")
        for host in hosts:
            held = {each["name"] for each in json.loads(host.output("held", "ls", "--json"))}
            assert ({"test", "lasting"} <= held, "removed" in held) == (True, False)
        assert stored("removed")[0] > stamp
    finally:
        c.output("held", "confirm")
    eventually(lambda: json.loads(b.output("held", "ls", "--json")), [])
    cluster.await_ready()
    assert outlived.state() == "suspended"
    sandbox = create_on(cluster, "b", client, secrets=["lasting"])
    assert injected(sandbox, outside) == "Bearer the-value"


def test_a_host_whose_name_is_taken_stops_acting_under_it(cluster):
    c = cluster.hosts["c"]
    before = c.daemon("api").pid
    cluster.database.sql("UPDATE nodes SET identity = identity || '?' WHERE name = 'c'")
    wait_until(lambda: "another host has the name c" in c.log("api"), "its api is refused")
    assert before not in [process.pid for process in c.processes()]
    cluster.database.sql("UPDATE nodes SET identity = rtrim(identity, '?')")
    wait_until(lambda: c.cli("status").returncode == 0, "it is back")


@contextlib.contextmanager
def volumes_recovered(cluster):
    """Gives b two volumes, and brings them to the other hosts once the block has killed b."""
    a, b, c = cluster.hosts.values()
    quiet, busy = a.client(), a.client()
    mounts = [{"name": "data", "path": "/data"}]
    with cluster.only(b):
        for client in (quiet, busy):
            client.request("POST", f"{API}/volumes", {"name": "data", "size_mib": 16}).expect(201)
        sleeper, writer = (each.create(volumes=mounts) for each in (quiet, busy))
        heir = quiet.create(snapshot=start_counter(sleeper).snapshot()["id"])
    for each in (sleeper, writer, heir):
        each.sh("echo copied >/data/f")
        each.suspend()
    current = "SELECT count(*) FROM disks WHERE copy_changes = changes AND node = 'b'"
    eventually(lambda: cluster.database.sql(current), [["3"]])
    writer.sh("echo later >/data/f; sync")
    assert b"is not lost" in c.cli("node", "recover", "b").stderr
    yield
    eventually(lambda: row(cluster, writer)[0], "failed")

    first = c.cli("node", "recover", "b")
    assert (first.returncode, first.stdout) == (1, b"volumes recovered: 2\n")
    assert f"the sandbox {writer.id} has a volume" in first.stderr.decode()
    for each in (sleeper, heir):
        wait_until(lambda each=each: each.act("resume").status == 200, "its sandbox has followed")
        assert (each.get()["node"], count(each)) == ("c", 1)
        assert each.sh("echo 3 >/proc/sys/vm/drop_caches; cat /data/f") == "copied"
    heir.delete()
    for snapshot in quiet.snapshots():
        quiet.request("DELETE", f"{API}/snapshots/{snapshot['id']}").expect(204)

    writer.delete()
    assert b"has been written since its copy" in a.cli("node", "recover", "b").stderr
    assert a.output("node", "recover", "b", "--force") == "volumes recovered: 1\n"
    # As on a host that was installed anew under its old name.
    ((id,),) = cluster.database.sql("SELECT id FROM disks WHERE kind = 'volume' AND node = 'a'")
    a.call_as_api("volumed", "disk.delete", id=id)
    assert a.output("node", "recover", "a") == "volumes recovered: 1\n"
    reader = busy.create(volumes=[mounts[0] | {"read_only": True}])
    assert (reader.created["node"], reader.sh("cat /data/f")) == ("a", "copied")


@contextlib.contextmanager
def audit_record_fetched(cluster):
    """Reads b's on another host once the block has killed b. Nothing else passes for it."""
    _, b, c = cluster.hosts.values()
    files = {each.name: each.read_bytes() for each in (b.state_dir / "credd/audit").glob("*.log")}
    shipped = "SELECT sum(size) FROM audit_pieces WHERE node = 'b'"
    size = sum(map(len, files.values()))
    wait_until(lambda: int(cluster.database.sql(shipped)[0][0]) >= size, "the store has them")
    yield
    (copy,) = json.loads(c.output("node", "audit", "b", "--json"))["copies"]
    directory = c.state_dir / "credd" / copy["directory"]
    assert all((directory / name).read_bytes().startswith(data) for name, data in files.items())
    assert (copy["first"], b"sandbox.suspend" in b"".join(files.values())) == (1, True)
    assert b"no audit record" in c.cli("node", "audit", "d").stderr

    pieces = "FROM audit_pieces WHERE node = 'b' ORDER BY segment, start"
    (first,), (second,), *_ = cluster.database.sql(f"SELECT place {pieces}")
    sound = cluster.store.read(second)
    assert b'"number"' not in sound
    cluster.store.write(second, cluster.store.read(first))
    assert b"is not authentic" in c.cli("node", "audit", "b").stderr
    cluster.store.write(second, sound)
    cluster.database.sql(
        f"UPDATE audit_pieces SET identity = '-' || identity, node = 'x' WHERE place = '{second}'"
    )
    assert re.search(
        b"missing|altered|unreadable", cluster.hosts["a"].cli("node", "audit", "b").stderr
    )


@pytest.mark.long
def test_a_killed_host_loses_no_acknowledged_suspend_and_nothing_that_it_had_copied(cluster):
    a, b, c = cluster.hosts.values()
    client = a.client()
    with cluster.only(b):
        suspended, resumed, running = (start_counter(client.create()) for _ in range(3))
    resumed.suspend()
    assert count(resumed) == 1
    running.sh("echo kept >/file; sync")
    with audit_record_fetched(cluster), volumes_recovered(cluster):
        suspended.suspend()
        b.kill()

        client.request("GET", running.path).expect_error(503, "unavailable", "the host b")
        assert client.create().created["node"] != "b"
        eventually(lambda: row(cluster, running)[0], "failed")
        assert [data for name, data, _ in stream(client) if name == "missing"] == [{"node": "b"}]
    assert count(suspended) == 1
    running.act("reboot").expect_error(503, "unavailable", "b, which is lost")
    (last,) = client.snapshots()
    assert f"rollback {resumed.id} {last['id']}" in resumed.get()["reason"]
    resumed.act("rollback", snapshot=last["id"]).expect(200)
    assert count(resumed) == 1

    # As an earlier installation's, since a new piece of b's own would keep its segment young.
    old = "created_at = now() - interval '32 days', identity = 'old' || identity"
    aged = f"UPDATE audit_pieces SET {old} WHERE node = 'b'"
    expired = {place for (place,) in cluster.database.sql(f"{aged} RETURNING place")}
    b.up()
    trash = "SELECT place FROM trash"
    eventually(lambda: expired - {place for (place,) in cluster.database.sql(trash)}, set())
    eventually(lambda: row(cluster, running), ["failed", "b"])
    running.act("reboot").expect(200)
    assert running.sh("cat /file") == "kept"
    eventually(b.subvolumes, [running.id])

    # The host that comes back gives up its volumes, and no copy stays on any host.
    volumes = dict(cluster.database.sql("SELECT node, id FROM disks WHERE kind = 'volume'"))
    rows = {id for (id,) in cluster.database.sql("SELECT id FROM disks WHERE kind <> 'volume'")}
    eventually(
        lambda: [set(host.subvolumes("disks")) - rows for host in (a, b, c)],
        [{volumes["a"]}, set(), {volumes["c"]}],
    )


@pytest.mark.parametrize("api", ["running", "stopped"])
def test_a_host_that_is_cut_off_never_runs_what_has_moved(cluster, api):
    a, b, _ = cluster.hosts.values()
    sandbox = start_counter(create_on(cluster, "b", a.client()))
    snapshot = sandbox.snapshot()
    process = b.daemon("api")
    assert b.motion(sandbox) == "running"

    with b.cut_off():
        if api == "stopped":
            os.kill(process.pid, signal.SIGSTOP)
        wait_until(lambda: row(cluster, sandbox)[0] == "failed", "another host has taken over")
        assert b.motion(sandbox) == "paused"
        sandbox.act("rollback", snapshot=snapshot["id"]).expect(200)
        assert count(sandbox) == 1
        moved = row(cluster, sandbox)
    os.kill(process.pid, signal.SIGCONT)

    def has_gone():
        assert b.motion(sandbox) != "running"
        return not b.has_vm(sandbox) and not b.subvolumes()

    wait_until(has_gone, "the old host has given it up")
    assert (row(cluster, sandbox), count(through(b, sandbox))) == (moved, 2)


def test_hosts_that_share_a_poolers_sessions_each_act_as_themselves(cluster):
    a, b, _ = cluster.hosts.values()
    with contextlib.closing(Pooler(cluster.directory / "pooler", cluster.database)) as pooler:
        pooler.start()
        try:
            for host in (a, b):
                host.up({"database.url": pooler.url})
            apis = [host.daemon("api") for host in (a, b)]
            client = a.client()
            for name in "ab":
                sandbox = create_on(cluster, name, client)
                assert row(cluster, sandbox) == ["running", name]
                assert through(b, sandbox).sh("echo served") == "served"
                sandbox.delete()
            assert [host.daemon("api") for host in (a, b)] == apis
        finally:
            for host in (a, b):
                host.up()


def test_hosts_follow_a_switchover_of_the_database(cluster):
    a, b, _ = cluster.hosts.values()
    sandbox = start_counter(create_on(cluster, "b", a.client()))
    first = cluster.database

    def renewals(server):
        return dict(server.sql("SELECT name, lease_until FROM nodes"))

    def await_renewals(server):
        before = renewals(server).items()
        wait_until(lambda: not renewals(server).items() & before, "every host renews its lease")

    with contextlib.closing(Database(cluster.directory / "standby", STANDBY_PORT, first)) as second:
        second.start()
        first.hand_over(second)
        try:
            await_renewals(second)
            wait_until(lambda: b.motion(sandbox) == "running", "the guest runs")
            client = a.client()
            assert count(sandbox) == 1
        finally:
            second.hand_over(first)
    await_renewals(first)
    assert client.ids() == []
    assert (row(cluster, sandbox), count(sandbox)) == (["running", "b"], 2)


def test_guests_and_their_traffic_stop_with_the_lease_though_vmd_is_dead(cluster, outside):
    a, b, _ = cluster.hosts.values()
    opened, closed = threading.Event(), threading.Event()

    def hold(connection):
        opened.set()
        with contextlib.suppress(OSError):
            connection.recv(1)
        closed.set()

    def is_stopped(sandbox):
        return read_status(Path("/proc", str(b.vmm(sandbox).pid)))["State"].startswith("T")

    with outside.server(hold) as port, cluster.only(b):
        client = a.client()
        egress = {"allow": [f"tcp://ok.test:{port}", "https://api.test"]}
        kept = start_counter(client.create(egress=egress))
        kept.serve(
            f"import socket; s = socket.create_connection(('ok.test', {port})); print(1); s.recv(1)"
        )
        wait_until(opened.is_set, "the guest has connected")
    report = json.loads(b.output("privileges", "--json"))
    assert "watchdog" in [each["policy"] for each in report["processes"]]

    # While the supervisor is stopped, nothing starts another vmd.
    vmd = b.daemon("vmd")
    os.kill(vmd.parent, signal.SIGSTOP)
    try:
        vmd.kill()
        assert (is_stopped(kept), closed.is_set()) == (False, False)
        wait_until(lambda: is_stopped(kept), "the VMM is stopped")
        wait_until(closed.is_set, "the guest's connection is cut")
    finally:
        os.kill(vmd.parent, signal.SIGCONT)
    wait_until(lambda: b.motion(kept) == "running", "it goes on")
    assert (count(kept), curl(kept, "https://api.test/hello")) == (1, (200, "hello"))
    eventually(lambda: len(b.named("vmd-watchdog")), 1)


def test_sandboxes_outlast_an_outage_of_the_database(cluster):
    a, b, _ = cluster.hosts.values()
    sandbox = start_counter(create_on(cluster, "b", a.client()))
    with sandbox.start("sh", "-c", "while :; do echo; sleep .2; done") as stream:
        with cluster.database.stopped():
            sandbox.client.request("GET", SANDBOXES).expect_error(503, "unavailable", "database")
            assert all(stream.next_event()[0] == "stdout" for _ in range(10))
            assert b.motion(sandbox) == "running"
        sandbox.client.await_service()

    # One that is longer than the lease pauses them, and no host is blamed for it.
    with cluster.database.stopped():
        wait_until(lambda: b.motion(sandbox) == "paused", "the lease is over")
        time.sleep(LEASE_SECONDS / 2)
    wait_until(lambda: b.motion(sandbox) == "running", "it goes on")
    cluster.await_ready()
    assert (row(cluster, sandbox), count(sandbox)) == (["running", "b"], 1)


@pytest.mark.long
def test_nothing_is_acknowledged_that_the_store_does_not_have(cluster):
    a, b, _ = cluster.hosts.values()
    client = a.client()
    with cluster.only(b):
        running, suspended = (start_counter(client.create()) for _ in range(2))
    suspended.suspend()
    with cluster.store.stopped():
        running.act("suspend").expect_error(503, "unavailable", "object store")
        running.act("snapshots").expect_error(503, "unavailable", "object store")
        assert (running.state(), count(running), client.snapshots()) == ("running", 1, [])
        assert b"object store" in b.cli("node", "drain").stderr
        suspended.act("resume").expect_error(503, "unavailable", "object store")
        assert suspended.state() == "suspended"
    b.output("node", "drain")
    assert (count(running), count(suspended)) == (2, 1)
