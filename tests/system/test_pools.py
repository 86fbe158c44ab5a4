"""Warm pools."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import API, SANDBOXES
from rig.egress import curl, set_secret
from rig.lifecycle import assert_truthful
from rig.waiting import eventually, wait_until


def usual_mib(stack):
    return int(stack.settings.get("sandbox.memory", "512M").removesuffix("M"))


def members(stack, number, memory_mib=None):
    """Waits until exactly so many are ready."""
    memory_mib = memory_mib or usual_mib(stack)

    def find():
        query = f"SELECT id FROM sandboxes WHERE state = 'pooled' AND memory_mib = {memory_mib}"
        return {id for (id,) in stack.sql(query)}

    def ready():
        pools = json.loads(stack.output("pool", "ls", "--json"))
        return sum(each["ready"] for each in pools if each["memory_mib"] == memory_mib)

    eventually(lambda: (len(find()), ready()), (number, number))
    return find()


def test_a_create_takes_a_member_and_makes_it_the_users(spare, outside):
    spare.up({"pool.base": None})
    client = spare.client()
    waiting = members(spare, 2)
    motions = spare.call_as_api("vmd", "vm.list")["motions"]
    assert motions == dict.fromkeys(waiting, "paused")
    assert client.ids() == []
    for member in waiting:
        client.request("GET", f"{SANDBOXES}/{member}").expect_error(404, "not_found")
    time.sleep(3)  # for their clocks to fall behind

    set_secret(client, "token", "the-value", "api.test").expect(200)
    asked = {"env": {"A": "1"}, "labels": {"l": "v"}, "idle_action": "pause"}
    sandbox = client.create(secrets=["token"], egress={"allow": ["ok.test"]}, **asked)
    earliest = time.time()
    now, name, value = sandbox.sh("echo $(date +%s.%N) $(uname -n) $A").split()
    assert earliest - 1 <= float(now) <= time.time() + 1
    assert (name in waiting, name, value) == (True, sandbox.id, "1")
    assert asked.items() <= sandbox.get().items()
    assert curl(sandbox, "https://api.test/hello") == (200, "hello")
    assert outside.ok.requests[-1].get("Authorization") == "Bearer the-value"
    assert curl(sandbox, "https://no.test/")[0] == 403

    other = client.create()
    assert {sandbox.id, other.id} == waiting
    assert curl(other, "https://ok.test/")[0] == 403
    assert (
        len({each.sh("od -N 16 /dev/urandom; cat /etc/machine-id") for each in (sandbox, other)})
        == 2
    )
    sandbox.suspend()
    assert sandbox.sh("echo $A") == "1"
    client.delete_all()
    assert members(spare, 2).isdisjoint(waiting)
    assert_truthful(spare)


@pytest.mark.long
def test_no_member_is_handed_out_twice_or_after_it_has_died(spare):
    spare.up({"pool.base": "3"})
    client = spare.client()
    waiting = members(spare, 3)
    dead = waiting.pop()
    spare.vmm_of(dead).kill()
    with ThreadPoolExecutor(5) as pool:
        made = list(pool.map(lambda _: client.create(), range(5)))
    names = {each.output("uname", "-n") for each in made}
    assert (len(names), names >= waiting, dead in names) == (5, True, False)

    # An api that starts cannot know how far the last one had come with them.
    before = members(spare, 3)
    spare.daemon("api").kill()
    client.await_service()
    wait_until(lambda: members(spare, 3).isdisjoint(before), "the pool is new")
    assert_truthful(spare)


def test_root_sets_a_pool_for_each_size_and_it_outlasts_a_restart(spare):
    spare.up()
    spare.output("pool", "set", "base", "1", "--memory", "128M")
    try:
        members(spare, 1, 128)
        spare.down()
        spare.up()
        client = spare.client()
        waiting = members(spare, 1, 128)
        (pool,) = client.request("GET", f"{API}/pools").expect(200)["pools"]
        assert (pool["template"], pool["memory_mib"], pool["size"]) == ("base", 128, 1)
        assert client.create().id not in waiting
        assert client.create(memory_mib=128).id in waiting
        assert b'no template "absent"' in spare.cli("pool", "set", "absent", "1").stderr
    finally:
        spare.output("pool", "set", "base", "0", "--memory", "128M")
    members(spare, 0, 128)


def test_a_pool_yields_to_the_hosts_limits(spare):
    spare.up({"pool.base": "2", "limits.memory": f"{2 * usual_mib(spare)}M"})
    client = spare.client()
    members(spare, 2)
    small = client.create(memory_mib=128)
    members(spare, 1)
    assert "limits.memory" in spare.output("pool", "ls")
    small.delete()
    members(spare, 2)
