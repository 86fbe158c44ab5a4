"""Joining a cluster, and reaching its projects and sandboxes through any host."""

import contextlib
import json
import secrets
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.steps import create_on, injected, through
from rig.api import API, SANDBOXES, Client, Events
from rig.cluster import PORT
from rig.cluster import SERVERS as SERVERS_ADDRESS
from rig.console import session_of
from rig.e2b import Wire
from rig.egress import records, set_secret
from rig.lifecycle import count
from rig.outside.authority import issue
from rig.records import search, stream
from rig.storage import MIB, await_pause, set_quota, storage, write_fast
from rig.templates import upload
from rig.waiting import SHORT, eventually, wait_until
from test_fairness import SEATS, ask, head_of
from test_repeats import do_each_once
from test_revocation import (
    SERVERS,
    await_ends,
    make_key,
    open_streams,
    revoke,
    uses_of_tokens,
    working,
)


def test_a_host_brings_what_it_had_and_others_join_only_rightly(cluster, outside):
    causes = [
        "has to join",
        "has to join",
        "is not that of the cluster",
        "has the name b",
        "cluster's",
    ]
    for cause, refusal in zip(causes, cluster.refusals, strict=True):
        assert cause in refusal

    sandbox = cluster.heirloom
    assert json.loads(cluster.hosts["b"].output("node", "drain", "a", "--json"))["moved"] == 1
    assert count(sandbox) == 1
    assert sandbox.get()["node"] != "a"
    assert injected(sandbox, outside) == "Bearer the-old-value"
    cluster.hosts["a"].output("node", "admit")
    for host in cluster.hosts.values():
        host.output("audit", "verify")


def test_root_on_one_host_reaches_and_removes_a_project_on_the_others(cluster):
    a, b, c = cluster.hosts.values()
    where = ("--organisation", "leaving")
    client = Client(a.url, a.output("key", "create", "one", *where).strip())
    set_secret(client, "token", "the-value", "api.test").expect(200)
    running, suspended = (create_on(cluster, name, client, secrets=["token"]) for name in "bc")
    digest = upload(client, b"a context")

    assert running.id in a.output("ls", "--all-projects")
    assert a.output("exec", running.id, "--", "echo", "reached") == "reached\n"
    a.output("suspend", suspended.id)
    assert all(digest in host.output("upload", "ls", *where) for host in (a, b, c))
    stored = [
        host.volume(id, kind)
        for kind in ("sandboxes", "snapshots", "disks")
        for (id,) in cluster.database.sql(
            f"SELECT id FROM {kind} WHERE project_id = (SELECT max(id) FROM projects)"
        )
        for host in (a, b, c)
    ]
    assert sum(each.exists() for each in stored) >= 3

    a.output("project", "rm", "default", *where, "--force")
    eventually(lambda: [each for each in stored if each.exists()], [])
    for host in (a, b, c):
        host.reached(client).request("GET", SANDBOXES).expect(401)
        scope = {"organisation": "leaving", "project": "default"}
        assert host.call_as_api("credd", "secret.list", scope=scope)["secrets"] == []
    assert not b.has_vm(running)
    assert "sandbox.suspend by key root" in b.output("audit", *where)


def test_any_host_serves_any_sandbox(cluster):
    a, b, c = cluster.hosts.values()
    client = a.client()
    with Events(c.reached(client), "GET", f"{API}/events") as events:
        sandbox = through(c, create_on(cluster, "b", client))
        assert events.next_event()[1]["sandbox"] == sandbox.id
    assert [host.has_vm(sandbox) for host in (a, b, c)] == [False, True, False]

    # The second line comes only after the first has been seen, so nothing holds output back.
    with sandbox.start(
        "sh", "-c", "echo one; until [ -e /go ]; do sleep .1; done; echo two"
    ) as run:
        assert run.next_event() == ("stdout", b"one\n")
        through(a, sandbox).write("/go", b"x")
        assert run.finish().stdout == b"two\n"

    data = secrets.token_bytes(20 << 20)
    sandbox.write("/large", data)
    assert through(a, sandbox).read("/large") == data

    sandbox.serve(
        "import socket; s = socket.create_server(('', 7)); print(1); c = s.accept()[0]\n"
        "c.sendall(c.makefile('rb').read()[::-1])"
    )
    with sandbox.connect(7) as connection:
        connection.sendall(data[:1000000])
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == data[:1000000][::-1]

    sandbox.client.request("GET", sandbox.path, headers={}).expect(401)
    c.client().request("GET", sandbox.path).expect(404)
    (made,) = (
        each for each in records(sandbox.client, "actions") if each["action"] == "sandbox.create"
    )
    assert (made["node"], made["address"]) == ("b", "10.77.1.1")
    actions = stream(sandbox.client, kinds="action", sandbox=sandbox.id)
    index = [data for _, data, _ in actions].index(made)
    # A cursor holds on every host.
    elsewhere = Client(c.client().url, sandbox.client.key)
    rest = stream(elsewhere, kinds="action", sandbox=sandbox.id, cursor=actions[index][2])
    assert rest[0][:2] == actions[index + 1][:2]
    assert ("action", made) in search(elsewhere, sandbox=sandbox.id, limit=2)
    hosts = c.client(organisation="default").request("GET", f"{API}/hosts").expect(200)["hosts"]
    assert [host["name"] for host in hosts if host["engine"]] == ["a", "b", "c"]
    session = session_of(elsewhere)
    session.request("POST", f"{sandbox.path}/run", {"shell": "true"}).expect(200)
    done = sandbox.client.request("POST", f"{sandbox.path}/run", {"shell": "echo far"})
    assert done.expect(200)["stdout"] == "far\n"
    sandbox.delete()
    assert not b.has_vm(sandbox)


def test_only_a_host_of_the_cluster_is_taken_for_one(cluster, outside):
    def ask(name, identity):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if identity:
            context.load_cert_chain(*identity)
        with (
            contextlib.suppress(ssl.SSLError, ConnectionError),
            socket.create_connection((cluster.hosts["a"].address, PORT)) as plain,
            context.wrap_socket(plain, server_hostname=name) as secure,
        ):
            secure.sendall(b'{"version": 1, "method": "node.drain"}\n')
            return secure.recv(12)
        return b""

    forged = outside.authority.write("node", issue("b", ["b.node.invalid"], outside.authority.root))
    assert ask("a.node.invalid", None) == ask("a.node.invalid", forged) == b""
    # The control: under any other name the same client gets through, to HTTP.
    assert ask("a.test", forged) == b"HTTP/1.1 400"


@pytest.mark.long
def test_a_host_offers_another_no_tls_12_in_which_a_ticket_would_prove_nothing(cluster, outside):
    def refusal(listener, version):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.maximum_version = version
        context.load_cert_chain(*outside.authority.good_files)
        with listener.accept()[0] as plain, pytest.raises(ssl.SSLError) as failure:
            context.wrap_socket(plain, server_side=True)
        return failure.value.reason

    a, sql = cluster.hosts["a"], cluster.database.sql
    client = a.client()
    with socket.create_server((SERVERS_ADDRESS, 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(SHORT)
        sql(
            "INSERT INTO nodes (name, identity, address, lease_until, draining) VALUES ('x', 'x', "
            f"'{SERVERS_ADDRESS}:{listener.getsockname()[1]}', now() + interval '1 hour', true)"
        )
        try:
            cluster.states(a)
            pool.submit(stream, client)
            assert refusal(listener, ssl.TLSVersion.TLSv1_2) == "UNSUPPORTED_PROTOCOL"
            # The control: with TLS 1.3 it gets as far as the certificate.
            assert "ALERT" in refusal(listener, ssl.TLSVersion.TLSv1_3)
        finally:
            sql("DELETE FROM nodes WHERE name = 'x'")


def test_a_host_obeys_another_only_on_an_order_in_the_database(cluster):
    a = cluster.hosts["a"]
    sandbox = create_on(cluster, "b", a.client())
    a.output("quarantine", sandbox.id)
    assert cluster.database.sql("SELECT id FROM peer_orders WHERE method LIKE 'sandbox.%'") == []

    # Without its row, the call is all that a peer front could send by itself.
    cluster.database.sql("""
        CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER unordered BEFORE INSERT ON peer_orders
            FOR EACH ROW EXECUTE FUNCTION nothing()""")
    try:
        for command in (["release", sandbox.id], ["node", "drain", "b"]):
            refused = a.cli(*command)
            assert (refused.returncode, b"has no order" in refused.stderr) == (1, True), command
    finally:
        cluster.database.sql("DROP FUNCTION nothing CASCADE")
    assert "quarantined_at" in sandbox.get()
    a.output("release", sandbox.id)
    assert "quarantined_at" not in sandbox.get()


def test_a_quota_of_storage_counts_what_is_on_every_host(cluster):
    admin = cluster.hosts["c"].client(organisation="spread", role="admin")
    set_quota(admin, storage_mib=64)
    holder, writer = (create_on(cluster, name, admin) for name in "bc")
    holder.sh("head -c 48M /dev/zero >/file; sync")
    wait_until(lambda: storage(admin)["bytes"] > 48 * MIB, "the other host counts it")
    write_fast(writer, 48)
    assert "quota of storage" in await_pause(writer)
    set_quota(admin, storage_mib=1000)
    eventually(writer.state, "running")


def test_a_key_that_is_revoked_on_one_host_loses_its_streams_and_tokens_on_all(cluster):
    a, b, c = cluster.hosts.values()
    admin = a.client(role="admin")
    client = make_key(admin)
    with cluster.only(b):
        sandbox = Wire(client).create()
    sandbox.serve(SERVERS)
    sandbox = through(c, sandbox)
    uses, streams = uses_of_tokens(sandbox), open_streams(sandbox)
    assert working(uses) == list(uses)

    revoke(admin, client)
    assert working(uses) == []
    await_ends(streams)


def test_a_request_that_is_repeated_through_another_host_is_done_once(cluster):
    a, b, c = cluster.hosts.values()
    with cluster.only(b):
        sandbox = a.client().create()
    assert do_each_once(sandbox) == do_each_once(through(c, sandbox))
    assert (len(sandbox.client.ids()), sandbox.sh("sort /runs")) == (3, "b\nc")
    sandbox.client.delete_all()


def test_a_forwarded_request_counts_for_a_project_only_once_it_has_shown_a_key(cluster, held):
    a, b, _ = cluster.hosts.values()
    client = a.client()
    with cluster.only(b):
        sandbox = client.create()
    for _ in range(SEATS // 2 - 1):
        assert head_of(ask(client, f"{API}/events", held)).status == 200

    # The project has one connection left on the first host, and none for those without a key.
    client.request("GET", sandbox.path, headers={}).expect_error(401, "unauthenticated")
    client.request("GET", SANDBOXES).expect(200)
    with sandbox.start("sleep", "900"):
        client.request("GET", SANDBOXES).expect_error(429, "too_many_requests")
    while held:
        held.pop().close()
    sandbox.delete()


@pytest.mark.long
def test_selftest_keeps_to_its_own_host(cluster):
    a, b, _ = cluster.hosts.values()
    with cluster.only(b):
        for _ in range(3):
            a.client().create()
    assert json.loads(b.output("selftest", "--json"))["ok"]
