"""The kinds of credential, set on one host and used on another."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cluster.steps import create_on, injected
from rig.credentials import Secrets
from rig.egress import curl, set_secret
from rig.outside.issuers import verified_by_discovery
from rig.waiting import eventually
from test_secret_kinds import AWS, KEY, KEY_ID
from test_secret_logins import for_sshd
from test_secret_tokens import SIGNING, as_client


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
        for refusal in (
            set_secret(client, "bait", "a-made-up-value", decoy=True),
            client.request("POST", "/api/v1/sandboxes", {"egress": {"tripwires": ["no.test"]}}),
        ):
            refusal.expect_error(409, "conflict", "the host old has an earlier release")
        set_secret(client, "plain", KEY, "api.test").expect(200)
    finally:
        sql("DELETE FROM nodes WHERE name = 'old'")
    cluster.await_ready()
    set_secret(client, "aws", KEY, "api.test", **AWS).expect(200)


def test_hosts_share_one_token_and_one_chain_of_refresh_tokens(cluster, oauth, outside):
    """The server ends the whole grant if a refresh token is used twice."""
    a, b, c = cluster.hosts.values()
    client = a.client()
    options = as_client(oauth, "oauth-refresh", client_id="public")
    Secrets(a, client).set("mail", oauth.ask("grant", "public"), **options)
    keepers = [Secrets(host, client) for host in (a, b, c)]
    sandboxes = [create_on(cluster, name, client, secrets=["mail"]) for name in "bc"]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda each: curl(each, "https://api.test/hello"), sandboxes * 2)
        assert set(answers) == {(200, "hello")}
        assert len(oauth.ask("issued")) == 1

        # Each host has a data key of its own from here on.
        for host in (a, b):
            host.output("rotate", "master-key")
        for _ in range(2):
            list(pool.map(lambda keeper: keeper.works("mail"), keepers))
    issued = oauth.ask("issued")
    assert len(issued) == 7
    for sandbox in sandboxes:
        eventually(partial(injected, sandbox, outside), f"Bearer {issued[-1]['access_token']}")
    dump = cluster.database.dump().decode()
    assert not any(issued[-1][name] in dump for name in ("access_token", "refresh_token"))


def test_any_host_has_the_keys_of_an_identity_and_a_login_moves_with_its_sandbox(
    cluster, sshd, outside
):
    a, b, c = cluster.hosts.values()
    client = a.client()
    Secrets(a, client).set("me", "", kind="identity", audience="cloud.test", host="api.test")
    Secrets(c, client).set("ssh", sshd.key, **for_sshd(sshd, command="id -un"))
    sandbox = create_on(cluster, "b", client, secrets=["me", "ssh"])
    token = injected(sandbox, outside).removeprefix("Bearer ")
    for host in (a, b, c):
        assert verified_by_discovery(token, host.reached(client))["sandbox"] == sandbox.id

    assert sandbox.sh(f"ssh -p {sshd.port} api.test id -un") == "git"
    b.output("node", "drain")
    assert sandbox.sh(f"ssh -p {sshd.port} api.test id -un") == "git"
    assert sandbox.get()["node"] != "b"
