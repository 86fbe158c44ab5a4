"""A host with no room says which limit is reached, and takes sandboxes again once there is room."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import SANDBOXES

CPUS_MAX = 32
MEMORY_MIB_MAX = 262144


def assert_no_room(stack, client, body, cause):
    before = stack.describe("api")["pid"], stack.footprint(), client.ids()
    client.request("POST", SANDBOXES, body).expect_error(503, "no_capacity", cause)
    assert (stack.describe("api")["pid"], stack.footprint(), client.ids()) == before


def test_more_memory_than_the_host_has(stack, api):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >= MEMORY_MIB_MAX << 20:
        pytest.skip("this host has room for the largest sandbox")
    assert_no_room(stack, api, {"memory_mib": MEMORY_MIB_MAX}, "memory")


def test_more_cpus_than_the_host_has(stack, api):
    if os.cpu_count() >= CPUS_MAX:
        pytest.skip("this host has room for the largest sandbox")
    assert_no_room(stack, api, {"cpus": os.cpu_count() + 1}, "CPU")


@pytest.mark.parametrize(("limit", "value"), [("limits.memory", "1G"), ("limits.sandboxes", "2")])
def test_a_limit_holds_against_a_race_and_across_projects(spare, limit, value):
    spare.up({limit: value})
    client = spare.client()
    with ThreadPoolExecutor(5) as pool:
        statuses = pool.map(lambda _: client.request("POST", SANDBOXES, {}).status, range(5))

    assert sorted(statuses) == [201, 201, 503, 503, 503]
    assert_no_room(spare, spare.client(), {}, limit)
    client.request("DELETE", f"{SANDBOXES}/{client.ids()[0]}").expect(204)
    assert client.create().sh("echo room") == "room"


def test_storage_under_its_reserve(spare):
    spare.up()
    size = spare.describe("volumed")["size_bytes"]
    spare.down()
    spare.up({"storage.reserve": f"{size}B"})
    assert_no_room(spare, spare.client(), {}, "storage.reserve")
