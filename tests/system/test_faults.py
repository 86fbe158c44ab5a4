"""Every daemon, and PostgreSQL, is killed at every step of each change to a sandbox."""

import contextlib
import http.client
import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import API, SANDBOXES
from rig.draws import assert_parted, draws, memory_of, start_drawing
from rig.lifecycle import assert_truthful, count, sandboxes_of, start_counter
from rig.stack import DAEMONS
from rig.stepper import Stepper
from rig.waiting import LONG, eventually, wait_until

SMALL = {"memory_mib": 128, "auto_wake": False}
OTHERS = (*(name for name in DAEMONS if name != "api"), "database")
# Killing the others together shows each of them dying at each step, in a sixth of the time.
EVERY_KIND = ["api", "+".join(OTHERS), "lost-reply"]
FAULTS = ["api", *(pytest.param(each, marks=pytest.mark.long) for each in EVERY_KIND[1:])]
if os.environ.get("BULKHEAD_TEST_EXHAUSTIVE"):
    FAULTS = [*EVERY_KIND, *OTHERS, "launcher"]


@pytest.fixture(scope="module")
def host(spare_state):
    spare_state.up()
    yield spare_state
    spare_state.down()


@pytest.fixture
def client(host):
    made = host.client()
    made.create(**SMALL).delete()  # has the base made
    yield made
    made.delete_all()
    assert_truthful(host)


def interrupt(host, client, fault, goal, method, target, body=None):
    """Returns the steps so far, and the status that the client got, if any."""
    names = [] if fault in ("none", "api", "lost-reply") else fault.split("+")
    victims = {name: host.daemon(name) for name in names}
    with contextlib.closing(Stepper(host.daemon("api"))) as stepper:
        connection = client.send(method, target, body)
        step = stepper.run_to(*goal)
        print(f"{fault} at {step.name} {stepper.seen[step.name]}")
        if fault == "api":
            stepper.kill()
        elif fault == "lost-reply" and not step.is_answer:
            stepper.lose_reply(step, LONG)
        for victim in victims.values():
            victim.kill()

    status = None
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        response = client.read(method, target, connection.getresponse())
        status = response.status
        assert status < 400 or response.json["code"] == "unavailable", response.json
    for name, victim in victims.items():
        wait_until(lambda n=name, v=victim: host.daemon(n) not in (None, v), f"{name} is back")
    client.await_service()
    assert_truthful(host)
    return stepper.seen, status


def every_step(host, client, fault, least, request):
    """Yields the status after each trial. `request` prepares one, and returns what to send."""
    steps, status = interrupt(host, client, "none", ("answer",), *request())
    assert set(steps) >= {"statement", *least}
    assert status < 300
    yield status
    for name, times in steps.items():
        for turn in range(1, times + 1):
            yield interrupt(host, client, fault, (name, turn), *request())[1]


def assert_made_or_not(client, status):
    made = sandboxes_of(client)
    assert len(made) == (status == 201) or (status is None and len(made) == 1)
    for sandbox in made:
        assert sandbox.output("uname", "-n") == sandbox.id
        sandbox.delete()


@pytest.mark.parametrize("fault", FAULTS)
def test_create(host, client, fault):
    steps = ["sandbox.create", "network.create", "vm.start", "sandbox.register", "sandbox.attach"]
    for status in every_step(host, client, fault, steps, lambda: ("POST", SANDBOXES, SMALL)):
        assert_made_or_not(client, status)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.long
def test_create_from_the_pool(host, client, fault):
    def request():
        eventually(lambda: client.request("GET", f"{API}/pools").json["pools"][0]["ready"], 1)
        return "POST", SANDBOXES, SMALL

    host.output("pool", "set", "base", "1", "--memory", "128M")
    try:
        for status in every_step(host, client, fault, ["vm.resume", "sandbox.attach"], request):
            assert_made_or_not(client, status)
    finally:
        host.output("pool", "set", "base", "0", "--memory", "128M")
    eventually(host.vmms, [])


@pytest.mark.parametrize(("verb", "opposite"), [("pause", "resume"), ("resume", "pause")])
def test_a_guest_is_frozen_just_while_it_is_paused(host, client, verb, opposite):
    def request():
        sandbox.act(opposite).expect(200)
        return "POST", f"{sandbox.path}/{verb}"

    sandbox = start_drawing(client.create(**SMALL))
    for _ in every_step(host, client, "api", [f"vm.{verb}", "network.connect"], request):
        if sandbox.state() == "running":
            assert all(draws(sandbox).values())
            continue
        (fork,) = sandbox.fork()
        sandbox.resume()
        assert_parted(memory_of(host, fork), draws(fork), draws(sandbox))
        fork.delete()


@pytest.mark.parametrize("fault", FAULTS)
def test_suspend(host, client, fault):
    sandbox = start_counter(client.create(**SMALL))
    steps = ["vm.pause", "vm.save", "snapshot.create", "vm.stop", "sandbox.delete"]
    trials = every_step(host, client, fault, steps, lambda: ("POST", f"{sandbox.path}/suspend"))
    for expected, status in enumerate(trials, 1):
        state = sandbox.state()
        assert state == "suspended" or (state, status == 200) == ("running", False)
        if state == "suspended":
            sandbox.resume()
        assert count(sandbox) == expected


@pytest.mark.parametrize("fault", FAULTS)
def test_resume(host, client, fault):
    def request():
        sandbox.suspend()
        return "POST", f"{sandbox.path}/resume"

    sandbox, expected = start_counter(client.create(**SMALL)), itertools.count(1)
    steps = ["snapshot.verify", "sandbox.create", "vm.start", "sandbox.attach", "vm.resume"]
    for status in every_step(host, client, fault, steps, request):
        state = sandbox.state()
        assert state == "running" or (state, status == 200) == ("suspended", False)
        if state == "running":
            assert count(sandbox) == next(expected)
    sandbox.resume()
    assert count(sandbox) == next(expected) > 1


@pytest.mark.parametrize("fault", FAULTS)
def test_fork(host, client, fault):
    parent = start_counter(client.create(**SMALL))
    steps = ["vm.save", "snapshot.create", "sandbox.create", "vm.start", "sandbox.attach"]
    trials = every_step(host, client, fault, steps, lambda: ("POST", f"{parent.path}/fork", {}))
    for expected, status in enumerate(trials, 1):
        forks = [each for each in sandboxes_of(client) if each.id != parent.id]
        assert len(forks) == (status == 201) or (status is None and len(forks) == 1)
        assert {count(each) for each in (parent, *forks)} == {expected}
        for fork in forks:
            fork.delete()


@pytest.mark.parametrize("fault", FAULTS)
def test_delete(host, client, fault):
    def request():
        (sandbox,) = sandboxes_of(client) or [client.create(**SMALL)]
        return "DELETE", sandbox.path

    for status in every_step(host, client, fault, ["vm.stop", "sandbox.delete"], request):
        for survivor in sandboxes_of(client):
            assert status != 204
            assert survivor.sh("echo whole") == "whole"


def test_forks_that_api_dies_among_are_all_undone(host, client):
    parent = client.create(**SMALL)
    with contextlib.closing(Stepper(host.daemon("api"))) as stepper:
        connection = client.send("POST", f"{parent.path}/fork", {"count": 3})
        stepper.run_to("vm.resume", 4)  # the parent's, and then one for each
        assert len(host.vmms()) == 4
        stepper.kill()
    connection.close()
    client.await_service()
    assert_truthful(host)
    assert client.ids() == [parent.id]


def test_racing_calls_lose_nothing(host, client):
    def call(verb):
        return client.request("POST", f"{sandbox.path}/{verb}", {})

    sandbox = start_counter(client.create(memory_mib=128))
    verbs = ["pause", "suspend", "resume", "resume", "snapshots", "fork"] * 4
    random.Random(1).shuffle(verbs)
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(call, verbs))

    assert {(each.status, each.json.get("code")) for each in responses} <= {
        (200, None),
        (201, None),
        (409, "conflict"),  # a pause of one that is suspended
    }
    assert_truthful(host)
    assert [count(each) for each in sandboxes_of(client)] == [1] * 5
    assert len(client.snapshots()) == 4


@pytest.mark.parametrize("verb", ["pause", "suspend", "snapshots", "fork", "reboot"])
def test_a_delete_that_races_another_call_wins(host, client, verb):
    sandbox = client.create(**SMALL)
    with ThreadPoolExecutor(4) as pool:
        calls = [("POST", f"{sandbox.path}/{verb}", {}), ("DELETE", sandbox.path)] * 2
        statuses = [each.status for each in pool.map(lambda call: client.request(*call), calls)]
    assert set(statuses[0::2]) <= {200, 201, 404, 409}
    assert 204 in statuses[1::2]
    assert sandbox.id not in client.ids()
    assert_truthful(host)


def test_a_stuck_vmm_delays_no_other_sandbox(host, client):
    stuck, other = client.create(**SMALL), start_counter(client.create(**SMALL))
    stuck.pause()
    with host.vmm(stuck).frozen(), ThreadPoolExecutor(1) as pool:
        suspending = pool.submit(stuck.suspend)
        wait_until(lambda: host.sql("SELECT * FROM garbage"), "the suspend has begun")
        other.suspend()
        other.resume()
        assert count(other.fork()[0]) == 1
        assert not suspending.done()
        host.vmm(stuck).thaw()
    assert suspending.result()["state"] == "suspended"


def test_the_controller_removes_what_the_database_does_not_know(host, client):
    kept, lost = client.create(**SMALL), client.create(**SMALL)
    lost.snapshot()
    host.sql(f"DELETE FROM sandboxes WHERE id = '{lost.id}'; DELETE FROM snapshots")
    host.daemon("api").kill()
    client.await_service()
    assert_truthful(host)
    assert (host.subvolumes(), host.subvolumes("snapshots")) == ([kept.id], [])


def test_the_controller_mends_a_vm_that_is_not_as_recorded(host, client):
    sandbox = start_counter(client.create(**SMALL))
    host.call_as_api("vmd", "vm.pause", id=sandbox.id)
    eventually(lambda: host.call_as_api("vmd", "vm.list")["motions"], {sandbox.id: "running"})
    assert count(sandbox) == 1


def test_another_databases_storage_is_left_alone(host, client):
    sandbox = client.create(**SMALL)
    ((ours,),) = host.sql("SELECT id FROM installation")
    host.sql("UPDATE installation SET id = 'another'; DELETE FROM sandboxes")
    try:
        host.daemon("api").kill()
        wait_until(lambda: "last used with another database" in host.log("api"), "api has looked")
        assert (host.subvolumes(), len(host.vmms())) == ([sandbox.id], 1)
    finally:
        host.sql(f"UPDATE installation SET id = '{ours}'")
        host.daemon("api").kill()
    client.await_service()
