"""The evidence of a sandbox that has been on more than one host."""

import pytest

from cluster.steps import create_on, row
from rig.egress import await_record, curl
from rig.evidence import Evidence, is_authentic, public_keys
from rig.waiting import wait_until


@pytest.mark.long
def test_one_file_has_every_hosts_records_under_the_clusters_key(cluster, outside):
    a, b, c = cluster.hosts.values()
    client = a.client()
    sandbox = create_on(cluster, "b", client, egress={"allow": ["ok.test"]})
    curl(sandbox, "http://ok.test/on-b")
    sandbox.suspend()
    with cluster.only(c):
        curl(sandbox, "http://ok.test/on-c")
    assert row(cluster, sandbox) == ["running", "c"]
    await_record(sandbox, path="/on-c")
    sandbox.delete()

    evidence = Evidence(client, sandbox)
    assert [each["node"] for each in evidence.of_type("checkpoint")] == ["a", "b", "c"]
    assert {"/on-b", "/on-c"} < {each.get("path") for each in evidence.decisions()}
    starts = [each for each in evidence.of_type("fact") if each["record"]["fact"] == "machine"]
    assert [each["node"] for each in starts] == ["b", "c"]
    assert (len(evidence.of_type("text")), evidence.lines[-1]["missing"]) == (2, [])
    assert is_authentic(evidence.data, public_keys(b.reached(client)))

    sql = cluster.database.sql
    sql(
        "INSERT INTO nodes (name, identity, address, lease_until, draining) "
        "VALUES ('old', 'old', '', now() - interval '1 hour', true)"
    )
    try:
        assert b"the host old has an earlier release" in b.cli("rotate", "evidence-key").stderr
    finally:
        sql("DELETE FROM nodes WHERE name = 'old'")
    assert sql("SELECT name FROM vault WHERE name LIKE '%evidence%'") == []
    cluster.await_ready()

    b.output("rotate", "evidence-key")
    keys = public_keys(b.reached(client))
    wait_until(lambda: public_keys(client) == keys, "the new key has spread")
    assert is_authentic(evidence.data, keys)
    b.down()
    try:
        later = Evidence(client, sandbox)
    finally:
        b.up()
    assert later.lines[-1]["missing"] == ["b"]
    assert later.data.splitlines()[-1][:72] != evidence.data.splitlines()[-1][:72]
