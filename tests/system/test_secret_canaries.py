"""Every kind of secret is used from a guest, and then sought everywhere but in credd."""

import secrets

from rig.egress import curl
from rig.outside import issuers
from rig.parcels import libraries, pack
from rig.waiting import wait_until
from test_credd import file_has, holders_of, memory_has, spellings
from test_secret_kinds import mutual_tls, pem_of
from test_secret_logins import for_postgres, for_sshd
from test_secret_tokens import SIGNING, as_app, as_client, as_role


def private_line(pem):
    """The first lines of a key may hold only its public half."""
    return pem.splitlines()[-3]


def test_no_kind_leaves_a_trace_outside_credd(
    stack, api, keeper, outside, oauth, vault, sshd, postgres
):
    github, google = issuers.GitHub(outside.no), issuers.Google(outside.no)
    sts, certificate = issuers.Sts(outside.no), pem_of(outside, "canary")
    plain, stored, marker = (f"canary-{secrets.token_hex(16)}" for _ in range(3))
    refresh = oauth.ask("grant", "public")
    vault.write("secret/data/canary", data={"token": stored})
    reader = vault.token_for("secret/data/canary")
    over_https = {
        "query": (plain, {"query": "key"}),
        "client": (oauth.secret, as_client(oauth)),
        "refresh": (refresh, as_client(oauth, "oauth-refresh", client_id="public")),
        "gcp": (google.account, {"kind": "gcp"}),
        "role": (sts.key, as_role(access_key_id=sts.KEY_ID)),
        "identity": ("", {"kind": "identity", "audience": "cloud.test"}),
        "vault": (reader, {"from_": "vault:secret/canary#token", "vault_url": vault.url}),
    }
    for name, (value, options) in over_https.items():
        keeper.set(name, value, **options | {"host": "api.test", "path": f"/{name}"})
    keeper.set("app", github.key, **as_app(api_url="https://no.test/api/v3"))
    keeper.set("ssh", sshd.key, **for_sshd(sshd, command="*"))
    keeper.set("db", postgres.password, **for_postgres(postgres))

    with mutual_tls(outside) as port:
        keeper.set("me", "".join(certificate), kind="client-certificate", host=f"ok.test:{port}")
        names = [*over_https, "app", "ssh", "db", "me"]
        sandbox = api.create(secrets=names, env={"MARKER": marker})
        assert curl(sandbox, f"https://ok.test:{port}/") == (200, "CN=canary False")
    for url in ["no.test/app", *(f"api.test/{name}" for name in over_https)]:
        signing = " ".join(SIGNING) if url.endswith("role") else ""
        sandbox.sh(f"curl -sSfi {signing} https://{url} >>echo; echo $MARKER >>echo")
    psql = postgres.programs / "psql"
    sandbox.write("/parcel", pack({f"/opt{path}": path for path in [psql, *libraries(psql)]}))
    assert sandbox.sh(
        f"tar -xf /parcel -C /; ssh -p {sshd.port} api.test id -un; "
        f"LD_LIBRARY_PATH=/opt/lib/x86_64-linux-gnu /opt{psql} -h api.test -p {postgres.port} "
        "-Atc 'SELECT user'; sync"
    ).split() == ["git", "app"]

    (identity,) = (
        each.get("Authorization") for each in outside.ok.requests if each.path == "/identity"
    )
    tokens = [*github.issued, *google.issued, identity.rpartition(".")[2]]
    tokens += [sts.issued[0][name] for name in ("SecretAccessKey", "SessionToken")]
    issued = oauth.ask("issued")
    tokens += [each[name] for each in issued for name in each if name.endswith("_token")]
    assert len(tokens) == 8
    keys = [github.key, issuers.pem(issuers.rsa_key("google")), sshd.key, certificate[1]]
    values = [plain, stored, reader, refresh, oauth.secret, sts.key, postgres.password]
    texts = [*tokens, *values, *map(private_line, keys)]
    needles = [each for text in texts for each in spellings(text[:100])]

    holders = holders_of(needles, stack, sandbox, "https://api.test/query")
    assert "credd-injector" in holders
    assert holders <= {"credd-injector", "bulkhead-credd"}
    assert memory_has(stack.vmm(sandbox), spellings(marker))

    earlier = set(stack.subvolumes("snapshots"))
    sandbox.suspend()
    (snapshot,) = set(stack.subvolumes("snapshots")) - earlier
    wait_until(lambda: github.revoked, "the app's token is revoked")
    saved = [path for path in stack.volume(snapshot, "snapshots").rglob("*") if path.is_file()]
    assert sum(file_has(path, spellings(marker)) for path in saved) >= 2
    places = [each for each in stack.state_dir.iterdir() if each.name != "storage"]
    files = [path for place in [stack.runtime_dir, *places] for path in place.rglob("*")]
    assert [path for path in saved + files if path.is_file() and file_has(path, needles)] == []
    dump = stack.dump_database()
    assert (any(needle in dump for needle in needles), marker.encode() in dump) == (False, True)
