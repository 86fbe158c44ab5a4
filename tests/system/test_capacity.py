"""A host with no room says which limit is reached, queues fairly, and takes freed memory back."""

import collections
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import host
from rig.api import SANDBOXES, Sandbox
from rig.e2b import Wire
from rig.lifecycle import assert_truthful, count, start_counter
from rig.metrics import metrics, operator
from rig.waiting import LONG, eventually, wait_until

CPUS_MAX = 32
MEMORY_MIB_MAX = 262144
SMALL = {"memory_mib": 128}
NO_QUEUE = {"limits.queue": "0"}
PATIENT_QUEUE = {"limits.queue_timeout": "100s"}


def assert_no_room(stack, client, body, cause, status=503, code="no_capacity"):
    before = stack.describe("api")["pid"], stack.footprint(), client.ids()
    response = client.request("POST", SANDBOXES, body)
    response.expect_error(status, code, cause)
    assert ("Retry-After" in response.headers) == (status == 429)
    assert (stack.describe("api")["pid"], stack.footprint(), client.ids()) == before


def await_queue(client, length):
    eventually(lambda: metrics(client)["bulkhead_queue_length"], length)


def test_more_memory_than_the_host_has(stack, api):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >= MEMORY_MIB_MAX << 20:
        pytest.skip("this host has room for the largest sandbox")
    assert_no_room(stack, api, {"memory_mib": MEMORY_MIB_MAX}, "memory")


def test_more_cpus_than_the_host_has(stack, api):
    if os.cpu_count() >= CPUS_MAX:
        pytest.skip("this host has room for the largest sandbox")
    assert_no_room(stack, api, {"cpus": os.cpu_count() + 1}, "CPU")


@pytest.mark.parametrize(("limit", "value"), [("limits.memory", "256M"), ("limits.sandboxes", "2")])
def test_a_limit_holds_against_a_race_and_across_projects(spare, limit, value):
    spare.up({limit: value} | NO_QUEUE)
    client = spare.client()
    with ThreadPoolExecutor(5) as pool:
        statuses = pool.map(lambda _: client.request("POST", SANDBOXES, SMALL).status, range(5))

    assert sorted(statuses) == [201, 201, 429, 429, 429]
    assert_no_room(spare, spare.client(), SMALL, limit, 429, "host_busy")
    refusal = Wire(client).try_create() if limit == "limits.sandboxes" else None
    assert not refusal or (refusal.status, refusal.headers["Retry-After"]) == (429, "5")
    client.request("DELETE", f"{SANDBOXES}/{client.ids()[0]}").expect(204)
    assert client.create(**SMALL).sh("echo room") == "room"


def test_storage_under_its_reserve_or_overcommitted(spare):
    spare.up()
    size = spare.describe("volumed")["size_bytes"]
    spare.up({"storage.reserve": f"{size}B", "limits.disk_overcommit": "0.5"})
    client = spare.client()
    assert_no_room(spare, client, {"disk_mib": 2048}, "storage.reserve")
    if (disk_mib := size // 2 // 2**20 + 1) <= 2**20:
        assert_no_room(spare, client, {"disk_mib": disk_mib}, "limits.disk_overcommit")


def test_a_second_project_and_a_resume_are_not_stuck_behind_a_full_queue(spare):
    spare.up({"limits.sandboxes": "1", "limits.queue": "6"} | PATIENT_QUEUE)
    greedy, modest, third = spare.client(), spare.client(), spare.client()
    sleeper = start_counter(third.create(**SMALL))
    sleeper.suspend()
    holder, served = greedy.create(**SMALL), []

    def job(client):
        response = client.request("POST", SANDBOXES, SMALL)
        served.append((client, response.status))
        if response.status == 201:
            Sandbox(client, response.json).delete()

    def wake():
        served.append((third, count(sleeper)))
        sleeper.delete()

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(job, greedy) for _ in range(6)]
        await_queue(operator(spare), 6)
        calls.append(pool.submit(job, modest))
        eventually(lambda: served, [(greedy, 429)])
        calls.append(pool.submit(wake))
        eventually(lambda: served, [(greedy, 429)] * 2)
        holder.delete()
    assert [call.result() for call in calls] == [None] * 8
    assert served[2:] == [*[(greedy, 201)] * 2, (modest, 201), (third, 1), *[(greedy, 201)] * 2]


def test_a_wait_has_an_end(spare):
    spare.up({"limits.sandboxes": "1", "limits.queue_timeout": "1s"})
    client = spare.client()
    client.create(**SMALL)
    assert_no_room(spare, client, SMALL, "limits.queue_timeout", 429, "host_busy")
    assert metrics(operator(spare))["bulkhead_queue_refusals_total"] == 1


def test_a_burst_of_200_jobs_on_room_for_10(spare):
    spare.up({"limits.memory": "1280M", "limits.queue": "40"} | PATIENT_QUEUE)
    burst, other = spare.client(), spare.client()
    burst.create(**SMALL).delete()  # has the base made
    gate, hold, finished = threading.Barrier(200), threading.Event(), []

    def job(number):
        gate.wait()
        response = burst.request("POST", SANDBOXES, SMALL)
        if response.status == 429:
            return response.json["code"], response.headers["Retry-After"]
        sandbox = Sandbox(burst, response.expect(201))
        assert sandbox.output("echo", str(number)) == str(number)
        hold.wait()
        finished.append(number)
        sandbox.delete()
        return "done"

    most = 0
    with ThreadPoolExecutor(201) as pool:
        jobs = [pool.submit(job, number) for number in range(200)]
        try:
            wait_until(lambda: sum(each.done() for each in jobs) >= 150, "the queue overflows")
            second = pool.submit(lambda: (other.create(**SMALL).delete(), len(finished))[1])
            wait_until(lambda: sum(each.done() for each in jobs) >= 151, "the other is queued")
        finally:
            hold.set()
        while not all(each.done() for each in jobs):
            most = max(most, len(list((spare.runtime_dir / "vms").glob("?" * 20))))
            time.sleep(0.02)

    outcomes = collections.Counter(each.result() for each in jobs)
    assert set(outcomes) == {"done", ("host_busy", "5")}
    assert outcomes["done"] > 10 >= most > 0
    assert second.result() < outcomes["done"]
    assert_truthful(spare)


@pytest.mark.long
def test_a_quiet_guest_returns_its_page_cache_and_a_busy_one_keeps_it(stack, api):
    def held_mib(sandbox):
        return int(host.read_status(stack.vmm(sandbox).proc)["RssAnon"].split()[0]) >> 10

    busy, quiet = api.create(memory_mib=512), api.create(memory_mib=512)
    busy.detach("sh", "-c", "while :; do :; done")
    for each in (busy, quiet):
        each.sh("head -c 200M /dev/zero >/root/large; sync")
    full = held_mib(quiet)

    wait_until(lambda: held_mib(quiet) < full - 120, "the quiet one has shrunk", LONG)
    assert held_mib(busy) > full - 60
    assert quiet.succeeds("cmp -n 200M /root/large /dev/zero")


def test_memory_that_a_guest_frees_returns_to_the_host(stack, api):
    def held_mib():
        return int(host.read_status(stack.vmm(sandbox).proc)["RssAnon"].split()[0]) >> 10

    sandbox = start_counter(api.create(memory_mib=512))
    for _ in range(2):
        sandbox.sh("head -c 200M /dev/zero >/dev/shm/large")
        full = held_mib()
        sandbox.sh("rm /dev/shm/large")
        wait_until(lambda full=full: held_mib() < full - 120, "the VMM has shrunk")
        sandbox.suspend()
        sandbox.resume()
    assert count(sandbox) == 1
