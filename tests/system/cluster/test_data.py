"""What a cluster keeps in its object store, and how it reaches that."""

import filecmp
import pwd
import secrets
import socket
import time

import pytest

import rig.cluster
from cluster.steps import create_on, injected, through
from rig import ipc
from rig.api import API, SANDBOXES, SNAPSHOTS
from rig.egress import curl, set_secret
from rig.lifecycle import count, start_counter
from rig.outside.authority import Authority
from rig.s3_proxy import DENIED, RESET, SLOW_DOWN
from rig.templates import build
from rig.token_service import TokenService
from rig.waiting import eventually, wait_until
from test_credd import memory_has


def test_a_sandbox_goes_on_elsewhere_with_its_process_and_its_credential(cluster, outside):
    a, b, c = cluster.hosts.values()
    value, marker = secrets.token_hex(20), secrets.token_hex(20)
    client = a.client()
    set_secret(c.reached(client), "token", value, "api.test").expect(200)
    sandbox = start_counter(create_on(cluster, "b", client, secrets=["token"]))
    sandbox.write("/marker", marker.encode())
    # More than a slow guest changes by itself between two suspends, and to be sent only once.
    sandbox.sh("head -c 16M /dev/urandom >/dev/shm/unchanging")
    assert (count(sandbox), injected(sandbox, outside)) == (1, f"Bearer {value}")

    before = cluster.sizes()
    sandbox.suspend()
    new = cluster.sizes().keys() - before.keys()
    b.output("node", "drain")
    assert through(c, sandbox).resume()["node"] != "b"
    assert (count(sandbox), sandbox.read("/marker")) == (2, marker.encode())
    assert injected(sandbox, outside) == f"Bearer {value}"

    # The control: a host's own copy of the snapshot does have the marker.
    home = cluster.hosts[sandbox.get()["node"]]
    copies = (home.volume(each, "snapshots") / "memory" for each in home.subvolumes("snapshots"))
    newest = max(copies, key=lambda memory: memory.stat().st_mtime)
    assert marker.encode() in newest.read_bytes()
    stored = [cluster.store.read(name) for name in new]
    assert not any(
        marker.encode() in each or each.startswith(b"\x28\xb5\x2f\xfd") for each in stored
    )
    dump = cluster.database.dump().decode()
    assert "secret/tests/" in dump
    assert not any(each in dump for each in (value, cluster.key, cluster.store.secret, "PRIVATE"))

    first = cluster.sizes()
    sandbox.suspend()
    again = sum(size for name, size in cluster.sizes().items() if name not in first)
    assert 0 < again < sum(map(len, stored)) / 2

    set_secret(b.reached(client), "token", "the-next-value").expect(200)
    assert injected(sandbox, outside) == "Bearer the-next-value"
    b.reached(client).request("DELETE", f"{API}/secrets/token").expect(204)
    assert curl(sandbox, "https://api.test/hello")[0] != 200


@pytest.mark.long
def test_a_snapshot_is_sent_as_its_changes_and_outlives_its_parents(cluster):
    a, b, _ = cluster.hosts.values()
    client, sql = a.client(), cluster.database.sql
    sandbox = create_on(cluster, "a", client)
    sandbox.sh("head -c 48M /dev/urandom >/large")

    def change_and_send(block):
        """Writes to each chunk of the file. Returns the snapshot and its number of objects."""
        script = "import os\nwith open('/large', 'r+b') as file:\n for at in range(48):\n"
        script += f"  os.pwrite(file.fileno(), os.urandom(4096), (at << 20) + ({block} << 12))"
        sandbox.write("/change.py", script.encode())
        sandbox.sh("python3 /change.py")
        before = cluster.sizes()
        snapshot = sandbox.snapshot()["id"]
        return snapshot, len(cluster.sizes().keys() - before.keys())

    first = sandbox.snapshot()["id"]
    # The control: while a host could not read patches, each chunk that has changed is sent whole.
    sql(
        "INSERT INTO nodes (name, identity, address, lease_until, draining) "
        "VALUES ('old', 'old', '', now() + interval '1 hour', true)"
    )
    try:
        second, whole = change_and_send(1)
    finally:
        sql("DELETE FROM nodes WHERE name = 'old'")
    third, patched = change_and_send(2)
    assert patched < 48 <= whole / 2

    # A parent whose manifest is lost is done without.
    ((place,),) = sql(f"SELECT place FROM objects WHERE id = '{third}'")
    cluster.store.delete(place)
    fourth, _ = change_and_send(3)
    last, patched = change_and_send(4)
    assert patched < 48

    sandbox.delete()
    for each in (parents := (first, second, third, fourth)):
        client.request("DELETE", f"{SNAPSHOTS}/{each}").expect(204)
    sql("UPDATE chunks SET used_at = now() - interval '2 hours'")
    unused = "SELECT 1 FROM chunks WHERE place NOT IN (SELECT unnest(places) FROM object_chunks)"
    eventually(lambda: sql(f"SELECT 1 FROM objects WHERE id IN {parents}") + sql(unused), [])
    sql("UPDATE trash SET trashed_at = now() - interval '49 hours'")
    eventually(lambda: sql("SELECT 1 FROM trash"), [])
    create_on(cluster, "b", client, snapshot=last)
    for name in ("disk", "memory", "state", "names"):
        copies = [host.volume(last, "snapshots") / name for host in (a, b)]
        assert filecmp.cmp(*copies, shallow=False), name


def test_a_removed_secret_is_taken_from_a_fork_on_another_host(cluster, outside):
    b = cluster.hosts["b"]
    client = b.client()
    parent = create_on(cluster, "b", client)
    set_secret(client, "own", "the-value", "api.test", where=f"sandbox={parent.id}").expect(200)
    client.request("PUT", f"{parent.path}/secrets/own", {}).expect(200)
    (fork,) = parent.fork()
    for each in (parent, fork):
        each.suspend()
    with cluster.only(cluster.hosts["c"]):
        assert parent.resume()["node"] == "c"
    with cluster.only(cluster.hosts["a"]):
        assert fork.resume()["node"] == "a"
    assert injected(fork, outside) == "Bearer the-value"
    client.request("DELETE", f"{API}/secrets/own?sandbox={parent.id}").expect(204)
    assert curl(fork, "https://api.test/hello")[0] == 403


@pytest.mark.long
def test_a_damaged_object_is_refused_and_unused_ones_are_deleted(cluster):
    client = cluster.hosts["a"].client()
    sandbox = start_counter(create_on(cluster, "a", client))
    before = cluster.sizes()
    snapshot = sandbox.snapshot()
    new = {name: size for name, size in cluster.sizes().items() if name not in before}
    name = max(new, key=new.get)
    sound = cluster.store.read(name)
    cluster.store.write(name, sound[:100] + bytes([sound[100] ^ 1]) + sound[101:])
    with cluster.only(cluster.hosts["c"]):
        refusal = client.request("POST", SANDBOXES, {"snapshot": snapshot["id"]})
        refusal.expect_error(409, "snapshot_damaged", "not authentic")
        cluster.store.delete(name)
        refusal = client.request("POST", SANDBOXES, {"snapshot": snapshot["id"]})
        refusal.expect_error(409, "snapshot_damaged", "a part is missing")
        cluster.store.write(name, sound)
        # The control: the same answer to credentials that may read nothing is no loss.
        with cluster.proxy.ruling(lambda request: request.command == "GET" and DENIED):
            refusal = client.request("POST", SANDBOXES, {"snapshot": snapshot["id"]})
        refusal.expect_error(503, "unavailable", "403 AccessDenied")
        assert count(client.create(snapshot=snapshot["id"])) == 1

    def delete_all():
        for id in client.ids():
            client.request("DELETE", f"{SANDBOXES}/{id}").expect(204)
        client.delete_all()
        cluster.database.sql("UPDATE chunks SET used_at = now() - interval '2 hours'")
        trash = "SELECT place FROM trash"
        eventually(lambda: new.keys() - {place for (place,) in cluster.database.sql(trash)}, set())

    # An older copy of the database finds what has been deleted since.
    tables = [f"--table={each}" for each in ("snapshots", "objects", "object_chunks", "chunks")]
    copy = cluster.database.dump("-a", "--rows-per-insert=500", "--on-conflict-do-nothing", *tables)
    delete_all()
    cluster.database.load(b"SET session_replication_role = replica; DELETE FROM trash;\n" + copy)
    with cluster.only(cluster.hosts["b"]):
        assert count(client.create(snapshot=snapshot["id"])) == 1

    delete_all()
    cluster.database.sql("UPDATE trash SET trashed_at = now() - interval '49 hours'")
    eventually(lambda: new.keys() & cluster.store.sizes().keys(), set())
    (base,) = cluster.database.sql(
        "SELECT unnest(places) FROM object_chunks ORDER BY random() LIMIT 1"
    )
    assert cluster.store.read(base[0])
    eventually(lambda: [host.subvolumes("snapshots") for host in cluster.hosts.values()], [[]] * 3)


def test_a_request_to_the_store_is_repeated_for_seconds_on_new_connections(cluster):
    client = cluster.hosts["a"].client()
    sandbox = start_counter(create_on(cluster, "a", client))
    refusals = [SLOW_DOWN, RESET, (400, "RequestTimeout"), (500, "InternalError"), SLOW_DOWN]
    with cluster.proxy.refusing("PUT", refusals) as puts:
        snapshot = sandbox.snapshot()
    with cluster.proxy.refusing("GET", refusals) as gets, cluster.only(cluster.hosts["c"]):
        assert count(client.create(snapshot=snapshot["id"])) == 1
    for attempts in (puts, gets):
        assert len({each.connection for each in attempts}) == len(refusals) + 1
        # A pause is never shorter than asked, however slow the host is.
        assert attempts[-1].time - attempts[0].time > 1.5

    # The control: a refusal that will not pass is final.
    with cluster.proxy.refusing("PUT", [(403, "InvalidAccessKeyId")]) as puts:
        sandbox.act("snapshots").expect_error(503, "unavailable", "InvalidAccessKeyId")
    assert len(puts) == 1


def test_only_a_mover_reads_from_the_store_and_it_keeps_its_connections(cluster):
    c = cluster.hosts["c"]
    client = cluster.hosts["a"].client()
    snapshot = start_counter(create_on(cluster, "a", client)).snapshot()
    holders, ports = {}, []

    def note_holders(request):
        """Before each connection's first answer."""
        address, port = request.client_address[:2]
        if request.command != "GET" or address != c.address:
            return
        ports.append(port)
        if port not in holders:
            # api answers this call only after it has passed the socket on, and closed it.
            table = (c.daemon("api").proc / "net/tcp").read_text().splitlines()
            ends = [f"{each:04X}" for each in (port, request.connection.getsockname()[1])]
            rows = [row for row in map(str.split, table) if [row[1][-4:], row[2][-4:]] == ends]
            names = {f"socket:[{row[9]}]" for row in rows}
            holders[port] = {each.name for each in c.processes() if names & {*each.descriptors()}}

    with cluster.proxy.ruling(note_holders), cluster.only(c):
        assert count(client.create(snapshot=snapshot["id"])) == 1
    assert set().union(*holders.values()) == {"volumed-mover"}
    assert 1 < len(holders) < len(ports) / 2


@pytest.mark.long
def test_a_host_uses_temporary_credentials_that_only_credd_has(cluster, outside, tmp_path):
    c = cluster.hosts["c"]
    key_only = tmp_path / "cluster.env"
    key_only.write_text(f"BULKHEAD_CLUSTER_KEY={cluster.key}\n")
    assert b"s3.role first" in c.cli("node", "join", key_only).stderr
    plain = {"s3.role": "arn:role", "s3.sts_url": "http://sts.test"}
    assert "s3.sts_url must be https" in c.try_up(plain).stderr

    def renew_by(service):
        """As api does. Returns the refusal."""
        api, port = pwd.getpwnam("bulkhead-api"), int(service.settings["s3.sts_url"].split(":")[2])
        with (
            socket.create_connection((rig.cluster.SERVERS, port)) as server,
            ipc.connect(c.socket("credd"), api.pw_uid, api.pw_gid) as credd,
        ):
            reply, _ = ipc.call_with_fds(credd, "s3.renew", {}, {"server": server})
        return reply.get("error", {}).get("message")

    with (
        TokenService(outside.authority, cluster.store) as service,
        TokenService(Authority(tmp_path, ["sts.test"]), cluster.store) as untrusted,
        cluster.proxy.ruling(service.check),
    ):
        service.give_token(c)
        c.up(service.settings)
        c.output("node", "join", key_only)
        sandbox = create_on(cluster, "c", c.client())
        sandbox.snapshot()
        assert service.asked[0]["RoleSessionName"] == "bulkhead-c"
        ((first, issued),) = service.issued.items()
        assert set(service.used) == {first}

        # The control comes first: the search does find the key where it is.
        assert memory_has(c.daemon("credd"), [issued["SecretAccessKey"].encode()])
        assert not memory_has(
            c.daemon("api"), [issued["SecretAccessKey"].encode(), service.token.encode()]
        )

        assert ("not trusted" in renew_by(untrusted), untrusted.asked) == (True, [])
        service.token = "another"
        assert "400: InvalidIdentityToken" in renew_by(service)

        # The store calls them expired, and the next ones come by a new token.
        service.give_token(c)
        service.issued.clear()
        sandbox.snapshot()
        assert service.used[-1] != first

        # Those that have run out by credd's clock are not used at all.
        service.lifetime = 2
        renew_by(service)
        service.lifetime, brief = 3600, list(service.issued)[-1]
        time.sleep(2)
        service.used.clear()
        sandbox.snapshot()
        assert brief not in service.used

        # Those that are past half of their time are replaced, though they still work.
        service.lifetime = 22
        renew_by(service)
        service.lifetime, ageing = 3600, list(service.issued)[-1]
        time.sleep(11)
        sandbox.snapshot()
        wait_until(lambda: list(service.issued)[-1] != ageing, "new ones are issued")
        assert ageing in service.used

        audit = "".join(each.read_text() for each in (c.state_dir / "credd/audit").glob("*.log"))
        assert '"event":"s3.renew","result":"failed"' in audit
        assert not any(each in audit for each in (service.token, issued["SecretAccessKey"]))
        sandbox.delete()
        c.output("node", "join", cluster.join_file)
        c.up()


@pytest.mark.long
def test_templates_and_volumes_serve_through_every_host(cluster):
    a, b, c = cluster.hosts.values()
    client = a.client()
    with cluster.only(b):
        build(client, "tool", "FROM base\nCOPY f /f\n", {"f": b"built"}).succeeded()
        client.request("POST", f"{API}/volumes", {"name": "data", "size_mib": 16}).expect(201)
    assert create_on(cluster, "c", client, template="tool").read("/f") == b"built"

    mounted = c.reached(client).create(volumes=[{"name": "data", "path": "/data"}])
    assert mounted.created["node"] == "b"
    drained = a.cli("node", "drain", "b")
    assert (drained.returncode, b"has volumes" in drained.stderr) == (1, True)
    assert mounted.sh("echo kept >/data/f; cat /data/f") == "kept"

    copy = create_on(cluster, "c", client, snapshot=start_counter(mounted).snapshot()["id"])
    assert (count(copy), copy.sh("echo 3 >/proc/sys/vm/drop_caches; cat /data/f")) == (1, "kept")
    mounted.delete()
    client.request("DELETE", f"{API}/volumes/data").expect(204)
