"""A sink in a cluster."""

import pytest

from rig.api import API
from rig.egress import set_secret
from rig.sinks import SIGNING_KEY, SINKS, START, Hook, add, assert_all_arrive
from rig.waiting import wait_until


@pytest.mark.long
def test_another_host_goes_on_sending_every_hosts_records(cluster, outside):
    a, b, c = cluster.hosts.values()
    admin, hook = a.client(role="admin"), Hook(outside, "/cluster")
    add(b.reached(admin), "hook", "webhook", hook.url, token=SIGNING_KEY, since=START).expect(200)
    for host in (a, b, c):
        set_secret(host.reached(admin), "before", "a-secret-value", "api.test").expect(200)
    assert_all_arrive(admin, hook.records)
    assert {each["record"]["node"] for each in hook.records()} == {"a", "b", "c"}

    sender = "SELECT node FROM sinks"
    assert cluster.database.sql(sender) == [["b"]]
    b.down()
    try:
        admin.request("POST", f"{API}/keys", {"name": "meanwhile"}).expect(201)
        wait_until(lambda: "meanwhile" in str(hook.records()), "another host sends")
    finally:
        b.up()
    cluster.await_ready()
    assert_all_arrive(admin, hook.records)
    assert cluster.database.sql(sender) in ([["a"]], [["c"]])
    sql = cluster.database.sql
    sql(
        "INSERT INTO nodes (name, identity, address, lease_until, draining) "
        "VALUES ('x', 'x', '', now() - interval '1 hour', true)"
    )
    sql("UPDATE sinks SET cursor = cursor || 'action.x~9-9~secret.x~9-9~'")
    sql("DELETE FROM nodes WHERE name = 'x'")
    assert sql("SELECT cursor LIKE '%action.b~%' AND cursor NOT LIKE '%.x~%' FROM sinks") == [["t"]]
    c.reached(admin).request("DELETE", f"{SINKS}/hook").expect(204)
