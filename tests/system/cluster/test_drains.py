"""Where a cluster puts sandboxes, and how a host hands them on."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.steps import create_on, row, through
from rig.api import API
from rig.e2b import Wire, signed, token_of
from rig.lifecycle import count, start_counter
from rig.s3_proxy import DENIED
from rig.waiting import eventually, wait_until


def test_a_create_goes_where_there_is_a_pool_and_else_where_there_is_room(cluster):
    a, _, c = cluster.hosts.values()
    client = a.client()
    # The first round had each host report its load anew. In this one, a reads all those reports.
    cluster.await_ready()
    sandboxes = [client.create(memory_mib=192) for _ in range(6)]
    assert {each.created["node"] for each in sandboxes} == set("abc")

    c.up({"pool.base": "1"})
    wait_until(
        lambda: cluster.database.sql("SELECT name FROM nodes WHERE report::text LIKE '%ready%'"),
        "it is full",
    )
    (member,) = cluster.database.sql("SELECT id FROM sandboxes WHERE state = 'pooled'")
    cluster.await_ready()
    assert [client.create().id] == member
    c.up()


@pytest.mark.long
def test_only_a_request_that_may_wake_a_sandbox_moves_it_off_a_draining_host(cluster):
    a = cluster.hosts["a"]
    wire = Wire(a.client())
    sandbox = wire.create(
        autoPause=True, autoResume={"enabled": True}, network={"allowPublicTraffic": False}
    )
    port, file = {"Host": f"8000-{sandbox.id}.localhost"}, "/files?path=/etc/hostname"
    wrong = [
        (sandbox.path + file, {}, 401),
        (sandbox.path + file, {"X-API-Key": a.client().key}, 404),
        (file, {"X-Access-Token": sandbox.id + "0" + "a" * 26}, 401),
        (signed(sandbox, "/etc/hostname", signature_expiration="1"), {}, 401),
        ("/", port, 403),
        ("/", port | {"X-Bulkhead-Token": "0" * 32}, 401),
    ]
    token = sandbox.created["trafficAccessToken"]
    right = [
        (sandbox.path + file, None, 200),
        (file, token_of(sandbox), 200),
        (signed(sandbox, "/etc/hostname"), {}, 200),
        ("/", port | {"e2b-traffic-access-token": token}, 200),
        ("/", port | {"X-Bulkhead-Token": token}, 200),
    ]
    sandbox.serve(
        "from http.server import *; s = HTTPServer(('', 8000), SimpleHTTPRequestHandler)\n"
        "print(1); s.serve_forever()"
    )

    def send(target, headers, status):
        wire.send("GET", target, headers=headers).expect(status)

    for request in right:
        sandbox.suspend()
        before = row(cluster, sandbox)
        elsewhere = "c" if before[1] == "b" else "b"
        with cluster.only(cluster.hosts[elsewhere]), ThreadPoolExecutor(1) as pool:
            while wrong:
                send(*wrong.pop())
                assert row(cluster, sandbox) == before
            waking = pool.submit(send, *request)
            while not waking.done():
                sandbox.get()
            waking.result()
            assert row(cluster, sandbox) == ["running", elsewhere]


@pytest.mark.long
def test_a_drain_under_load_fails_no_request(cluster):
    a, b, c = cluster.hosts.values()
    client = a.client()
    with cluster.only(b):
        sandboxes = [start_counter(client.create()) for _ in range(3)]
    counts, failures, done = {each.id: [] for each in sandboxes}, [], threading.Event()

    def repeat(step):
        try:
            while not done.wait(0.2):
                step()
        except Exception as error:  # noqa: BLE001
            failures.append(error)

    steps = [lambda: b.reached(client).create().delete()] + [
        lambda each=each: counts[each.id].append(count(each))
        for each in map(through, (a, b, c), sandboxes)
    ]
    threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: all(counts.values()) or failures, "all are in use")
        c.output("node", "drain", "b")
        reached = {id: len(seen) for id, seen in counts.items()}
        wait_until(
            lambda: all(len(counts[id]) > reached[id] for id in counts) or failures, "all go on"
        )
    finally:
        done.set()
        for thread in threads:
            thread.join()

    assert not failures
    assert all(seen == list(range(1, len(seen) + 1)) for seen in counts.values())
    assert all(row(cluster, each) in (["running", "a"], ["running", "c"]) for each in sandboxes)
    assert (b.vmms(), cluster.states(a)["b"]) == ([], "draining")


def test_a_drain_fails_if_a_sandbox_does_not_resume_on_its_new_host(cluster):
    a = cluster.hosts["a"]
    sandbox = start_counter(create_on(cluster, "b", a.client()))

    # The old host reads too, to send only what differs from the base.
    def deny_the_new_host(request):
        return request.command == "GET" and row(cluster, sandbox)[1] != "b" and DENIED

    with cluster.proxy.ruling(deny_the_new_host):
        drained = a.cli("node", "drain", "b", "--json")
    result = json.loads(drained.stdout)
    assert (drained.returncode, result["moved"], result["not_resumed"]) == (1, 1, 1)
    assert "AccessDenied" in result["resume_errors"][sandbox.id]
    assert f"{sandbox.id} has moved, and did not resume" in drained.stderr.decode()
    assert (sandbox.state(), count(sandbox)) == ("suspended", 1)


def test_a_sandbox_moves_only_to_a_host_that_has_its_version_of_the_engine(cluster):
    def set_version(version):
        where = f"WHERE sandbox_id = '{sandbox.id}'"
        cluster.database.sql(f"UPDATE snapshots SET engine_version = '{version}' {where}")

    a = cluster.hosts["a"]
    sandbox = start_counter(create_on(cluster, "b", a.client()))
    for name in "ac":
        create_on(cluster, name, sandbox.client).delete()
    known = "SELECT count(*) FROM nodes WHERE report ->> 'engine_versions' <> ''"
    eventually(lambda: cluster.database.sql(known), [["3"]])
    sandbox.suspend()
    set_version("1.0.0")
    assert b"its version of the engine" in a.cli("node", "drain", "b").stderr
    assert row(cluster, sandbox) == ["suspended", "b"]

    set_version(a.describe("vmd")["versions"].split()[0])
    a.output("node", "drain", "b")
    assert (count(sandbox), row(cluster, sandbox)[1] != "b") == (1, True)


def test_a_host_that_is_shut_down_hands_its_sandboxes_on(cluster):
    a, _, c = cluster.hosts.values()
    client = a.client()
    sandbox = start_counter(create_on(cluster, "c", client))
    with cluster.only(c):
        volume = client.request("POST", f"{API}/volumes", {"name": "data", "size_mib": 16})
        writer = client.create(volumes=[{"name": "data", "path": "/data"}])
    assert "moved to other hosts: 1" in c.down().stderr
    assert row(cluster, sandbox)[0] == "running"

    # What it could not hand on is in the store by the time that it has stopped.
    copied = f"SELECT copy_changes = changes FROM disks WHERE id = '{volume.expect(201)['id']}'"
    assert cluster.database.sql(copied) == [["t"]]
    chain = b"".join(each.read_bytes() for each in sorted(c.state_dir.glob("credd/audit/*.log")))
    ((shipped,),) = cluster.database.sql("SELECT sum(size) FROM audit_pieces WHERE node = 'c'")
    assert int(shipped) > chain.rindex(b"host.suspend")
    refusal = c.try_up({"cluster.node": "renamed"}).stderr
    c.up()
    writer.delete()
    client.request("DELETE", f"{API}/volumes/data").expect(204)
    assert (sandbox.state(), count(sandbox)) == ("running", 1)
    assert "knows this host as c" in refusal
