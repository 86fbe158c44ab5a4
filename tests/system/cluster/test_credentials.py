"""The kinds of credential, set on one host and used on another."""

from cluster.steps import create_on, injected
from rig.egress import curl, set_secret
from test_secret_kinds import AWS, KEY, KEY_ID

SIGNING = ["--aws-sigv4", "aws:amz:eu-west-1:sqs", "-u", "any:any"]


def test_a_secret_keeps_its_kind_and_its_place_on_another_host(cluster, outside):
    client = cluster.hosts["a"].client()
    set_secret(client, "aws", KEY, "api.test", **AWS).expect(200)
    set_secret(client, "key", "the-value", {"host": "api.test", "query": "key"}).expect(200)
    signer, asker = (create_on(cluster, "b", client, secrets=[name]) for name in ("aws", "key"))

    assert curl(signer, *SIGNING, "https://api.test/hello") == (200, "hello")
    assert f"Credential={KEY_ID}/" in outside.ok.requests[-1].get("Authorization")
    assert KEY not in str(outside.ok.requests[-1])
    assert not injected(asker, outside)
    assert outside.ok.requests[-1].target == "/hello?key=the-value"
    assert KEY.encode() not in cluster.database.dump()


def test_a_kind_that_a_host_would_misread_is_refused(cluster):
    client, sql = cluster.hosts["a"].client(), cluster.database.sql
    sql(
        "INSERT INTO nodes (name, identity, address, lease_until, draining) "
        "VALUES ('old', 'old', '', now() - interval '1 hour', true)"
    )
    try:
        assert "old" in cluster.states(cluster.hosts["a"])
        refusal = set_secret(client, "aws", KEY, "api.test", **AWS)
        refusal.expect_error(409, "conflict", "the host old has an earlier release")
        set_secret(client, "plain", KEY, "api.test").expect(200)
    finally:
        sql("DELETE FROM nodes WHERE name = 'old'")
    cluster.await_ready()
    set_secret(client, "aws", KEY, "api.test", **AWS).expect(200)
