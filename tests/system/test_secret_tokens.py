"""Secrets that buy a token, which credd mints and the guest never gets."""

import base64
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import API
from rig.e2b import Wire
from rig.egress import curl, records, sent, set_secret
from rig.outside import issuers, services
from rig.outside.pages import Response
from rig.tenant import Tenant
from rig.waiting import wait_until
from test_credd import read_store
from test_e2b_secrets import rules

SIGNING = ["--aws-sigv4", "aws:amz:eu-west-1:sqs", "-u", "any:any"]


def get(tenant, path="/hello", *options):
    """Returns the status and the body."""
    command = ["curl", "-sS", "-w%{http_code}", *options, f"https://api.test:{tenant.port}{path}"]
    text = tenant.run(command, check=True).stdout
    return int(text[-3:]), text[:-3]


def bearer(tenant, outside):
    assert get(tenant) == (200, "hello")
    return outside.ok.requests[-1].get("Authorization").removeprefix("Bearer ")


def events(api, name):
    found = [each for each in records(api, "secrets") if each.get("secret") == name]
    return [(each["event"], each["result"]) for each in found]


def as_client(oauth, kind="oauth-client", **more):
    return {"kind": kind, "host": "api.test", "token_url": oauth.token_url} | (
        {"client_id": "agent one"} | more
    )


# OAuth


def test_many_requests_at_once_mint_one_token_which_is_masked(stack, api, keeper, oauth, outside):
    keeper.set("shop", oauth.secret, **as_client(oauth, oauth_scope="read"))
    with Tenant(stack, api, {}, attached=["shop"]) as tenant, ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: get(tenant, "/echo"), range(24)))
    (issued,) = oauth.ask("issued")
    token = issued["access_token"]
    assert issued["scope"] == "read"
    assert {each.get("Authorization") for each in outside.ok.requests} == {f"Bearer {token}"}
    assert all(status == 200 and "*" * len(token) in text for status, text in answers)
    assert events(api, "shop").count(("mint", "ok")) == 1

    # It is on the disk, and is for all sandboxes.
    stack.daemon("credd").kill()
    stack.describe("credd")
    with Tenant(stack, api, {}, attached=["shop"]) as tenant:
        assert bearer(tenant, outside) == token


def test_a_token_is_renewed_before_it_ends_and_the_old_one_stays_masked(
    stack, api, keeper, oauth, outside
):
    oauth.ask("lifetime", 4)
    keeper.set("shop", oauth.secret, **as_client(oauth, client_id="poster", client_auth="post"))
    with Tenant(stack, api, {}, attached=["shop"]) as tenant:
        first = bearer(tenant, outside)
        wait_until(lambda: bearer(tenant, outside) != first, "it is renewed")
        outside.ok.pages["/kept"] = lambda _: Response(first.encode())
        assert get(tenant, "/kept") == (200, "*" * len(first))


def test_a_token_that_lasts_for_weeks_is_masked_for_as_long(stack, keeper, oauth):
    oauth.ask("lifetime", month := 30 * 86400)
    keeper.set("shop", oauth.secret, **as_client(oauth))
    keeper.works("shop")
    sets = [each for name, each in read_store(stack)[1].items() if name.startswith("token/")]
    token = sets[-1]["tokens"][0]
    assert token["renew_at"] / 1e6 < time.time() + 86400
    assert token["mask_until"] / 1e6 > time.time() + month


def test_a_worker_is_told_when_a_server_prolongs_the_same_token(stack, api, keeper, outside):
    """It forgets a token at the end that it knows of."""
    outside.no.pages["/same"] = lambda _: issuers.answer(200, access_token="same", expires_in=600)
    options = {"kind": "oauth-client", "token_url": "https://no.test/same", "client_id": "a"}
    keeper.set("shop", "the-secret", host="api.test", **options)
    with Tenant(stack, api, {}, attached=["shop"]) as tenant:
        assert bearer(tenant, outside) == "same"
        before = events(api, "shop").count(("mask", "ok"))
        keeper.works("shop")
        wait_until(lambda: events(api, "shop").count(("mask", "ok")) > before, "it is sent again")


@pytest.mark.parametrize("client", ["agent one", "public"])
def test_a_rotated_refresh_token_survives_a_kill(stack, api, keeper, oauth, outside, client):
    """The server ends the whole grant if a refresh token is used twice."""
    value = oauth.ask("grant", client) + ("" if client == "public" else f"\r\n{oauth.secret}\r\n")
    keeper.set("mail", value, **as_client(oauth, "oauth-refresh", client_id=client))
    for _ in range(3):
        assert "got a token" in keeper.works("mail")
        stack.daemon("credd").kill()
        stack.describe("credd")
    stack.output("rotate", "master-key")
    keeper.works("mail")
    issued = oauth.ask("issued")
    assert len({each["refresh_token"] for each in issued}) == 4
    with Tenant(stack, api, {}, attached=["mail"]) as tenant:
        assert bearer(tenant, outside) == issued[-1]["access_token"]

    oauth.ask("revoke", issued[-1]["refresh_token"])
    assert "the grant or key has expired, is revoked" in keeper.fails("mail")


def test_a_failure_to_mint_is_a_502_that_names_the_cause(stack, api, keeper, oauth, outside):
    keeper.set("shop", "a-wrong-secret", **as_client(oauth))
    with Tenant(stack, api, {}, attached=["shop"]) as tenant:
        status, text = get(tenant)
        assert (status, "the client's id or secret is wrong" in text) == (502, True), text
        assert outside.ok.requests == []
        assert ("mint", "failed") in events(api, "shop")
        keeper.set("shop", oauth.secret, **as_client(oauth))
        assert get(tenant) == (200, "hello")

    for url, cause in (
        (f"https://untrusted.test/{oauth.port}", "certificate"),
        ("https://private.test/token", "internal"),
        ("https://no.test/hello", "has no token"),
    ):
        keeper.set("shop", oauth.secret, **as_client(oauth, token_url=url, widen=True))
        assert cause in keeper.fails("shop")
    assert outside.private.connections == 0


def test_a_new_value_goes_to_no_server_that_its_owner_has_not_named(api, keeper, oauth):
    """Another user may have changed the token's URL meanwhile."""
    keeper.set("shop", oauth.secret, **as_client(oauth))
    refusal = set_secret(api, "shop", "another", "api.test")
    refusal.expect_error(409, "conflict", "token_url")


def test_the_guest_cannot_reach_the_token_endpoint_with_the_credential(stack, api, keeper, oauth):
    def ask(path, *options):
        where = ["--resolve", f"{host}:{tenant.resolve('no.test')}", "--path-as-is"]
        return tenant.run(["curl", "-sS", *where, *options, f"https://{host}{path}"]).stdout

    host = f"no.test:{oauth.port}"
    keeper.set("shop", oauth.secret, **as_client(oauth, host=host))
    with Tenant(stack, api, {}, oauth.port, ["shop"]) as tenant:
        for path in (
            "/token",
            "/token/",
            "/a/../token",
            "/%74oken",
            "/token?a=b",
            "//token",
            "/Token",
        ):
            assert "egress denied" in ask(path, "-d", "grant_type=client_credentials"), path
        # The control: the same server's other routes get the token.
        assert "token_endpoint" in ask("/.well-known/openid-configuration")
    assert len(oauth.ask("issued")) == 1


# GitHub and Google


def as_app(**more):
    options = {"kind": "github-app", "app_id": 42, "installation": 7, "repository": "git/demo"}
    return options | {"api_url": "https://api.test/api/v3"} | more


def test_an_apps_token_serves_the_api_and_git_and_ends_with_the_sandbox(
    api, keeper, outside, scratch
):
    github = issuers.GitHub(outside.ok)
    remote = services.host_git(outside.ok, scratch)
    keeper.set("app", github.key, **as_app(permission="contents=write", push="agent/*"))
    first, second = (api.create(secrets=["app"]) for _ in range(2))

    assert "placeholder" in first.sh("echo $GH_TOKEN")
    assert sent(first, outside)
    ((token, reach),) = github.issued.items()
    assert reach == {"repositories": ["demo"], "permissions": {"contents": "write"}}
    assert outside.ok.requests[-1].get("Authorization") == f"Bearer {token}"
    first.sh(
        "git clone -q https://api.test/git/demo; cd demo; git push -q origin HEAD:agent/a; "
        "git -c user.name=a -c user.email=a@ok.test commit -qm b --allow-empty; ! git push"
    )
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    assert outside.ok.requests[-1].get("Authorization") == f"Basic {login}"
    assert "agent/a" in subprocess.check_output(["git", "branch"], cwd=remote, text=True)
    assert curl(first, "-XPATCH", "https://api.test/api/v3/repos/git/demo/git/refs/main")[0] == 403

    assert sent(second, outside) and len(github.issued) == 2
    first.delete()
    wait_until(lambda: github.revoked == [token], "the first token is revoked")
    second.suspend()
    wait_until(lambda: len(github.revoked) == 2, "the second is too")
    second.resume()
    assert sent(second, outside) and len(github.issued) == 3
    assert ("revoke", "ok") in events(api, "app")


def test_a_token_is_revoked_though_credd_was_down_when_its_sandbox_went(
    stack, api, keeper, outside
):
    github = issuers.GitHub(outside.ok)
    keeper.set("app", github.key, **as_app())
    with Tenant(stack, api, {}, attached=["app"]) as tenant:
        token = bearer(tenant, outside)
        assert get(tenant, "/api/v3/app/installations/7/access_tokens", "-XPOST")[0] == 403
        stack.daemon("credd").kill()
    wait_until(lambda: github.revoked == [token], "it is revoked")


def test_an_app_that_github_refuses_is_told_why(keeper, outside):
    github = issuers.GitHub(outside.ok)
    for key, options, cause in (
        (issuers.pem(issuers.rsa_key("other")), {}, "the private key is not that app's"),
        (github.key, {"installation": 8}, "no such installation"),
        (github.key, {"repository": "git/secret"}, "lacks one of the repositories"),
        (github.key.replace("MII", "XXX"), {}, "no RSA key"),
    ):
        keeper.set("app", key, **as_app(widen=True, **options))
        complaint = keeper.fails("app")
        assert (cause in complaint, "eyJ" in complaint) == (True, False), complaint


def test_a_service_account_buys_access_and_id_tokens(stack, api, keeper, outside):
    google = issuers.Google(outside.no)
    for options, claims in (
        ({}, {"scope": "https://www.googleapis.com/auth/cloud-platform"}),
        ({"oauth_scope": ["a", "b"]}, {"scope": "a b"}),
        ({"audience": "https://run.test"}, {"target_audience": "https://run.test"}),
    ):
        saved = "\ufeff" + google.account.replace("\n", "\r\n")
        keeper.set("gcp", saved, kind="gcp", host="api.test", widen=True, **options)
        with Tenant(stack, api, {}, attached=["gcp"]) as tenant:
            assert claims.items() <= google.issued[bearer(tenant, outside)].items()

    keeper.set("gcp", google.account_with("other"), kind="gcp", host="api.test")
    complaint = keeper.fails("gcp")
    assert ("invalid_grant" in complaint, "eyJ" in complaint) == (True, False)


def test_a_service_accounts_key_is_rotated_like_any_secret(keeper):
    """Google's own files name its usual endpoint. Nothing is minted here."""
    usual = {"client_email": "a@ok.test", "token_uri": "https://oauth2.googleapis.com/token"}
    for key, options in (("google", {"kind": "gcp"}), ("other", {})):
        account = json.dumps(usual | {"private_key": issuers.pem(issuers.rsa_key(key))})
        keeper.set("gcp", account, host="api.test", **options)


# AWS's roles, and the sandbox's identity


def as_role(**more):
    role = {"role_arn": issuers.Sts.ROLE, "token_url": issuers.Sts.URL}
    return {"kind": "aws", "host": "api.test"} | role | more


def assert_signed_for_role(tenant, outside, sts):
    status, text = get(tenant, "/echo", *SIGNING)
    request, (made,) = outside.ok.requests[-1], sts.issued
    assert issuers.is_signed_with(request, made["SecretAccessKey"])
    assert request.get("X-Amz-Security-Token") == made["SessionToken"]
    assert (status, made["SessionToken"] in text) == (200, False)


def test_a_key_assumes_a_role(stack, api, keeper, outside):
    sts = issuers.Sts(outside.no)
    keeper.set("aws", sts.key, **as_role(access_key_id=sts.KEY_ID, external_id="a b"))
    with Tenant(stack, api, {}, attached=["aws"]) as tenant:
        assert_signed_for_role(tenant, outside, sts)
    assert sts.issued[0]["ExternalId"] == "a b"
    keeper.set("aws", "a-wrong-key", **as_role(access_key_id=sts.KEY_ID))
    assert "the secret key is wrong" in keeper.fails("aws")


def test_a_sandbox_assumes_a_role_with_no_stored_key(stack, api, keeper, outside):
    def trusts(token):
        claims = issuers.verified_by_discovery(token, api)
        return (claims["aud"], claims["sandbox"]) == ("sts.amazonaws.com", tenant.id)

    sts = issuers.Sts(outside.no, trusts)
    keeper.set("aws", "", **as_role())
    with Tenant(stack, api, {}, attached=["aws"]) as tenant:
        assert_signed_for_role(tenant, outside, sts)
    assert "does not trust the token's issuer" in keeper.fails("aws")


def test_an_identity_names_its_sandbox_and_anyone_can_verify_it(stack, api, keeper, outside):
    keeper.set("me", "", kind="identity", audience="https://cloud.test", host="api.test")
    owner = api.request("GET", f"{API}/project").expect(200)
    with Tenant(stack, api, {}, attached=["me"]) as tenant:
        token = bearer(tenant, outside)
        claims = issuers.verified_by_discovery(token, api)
        wanted = {name: owner[name] for name in ("organisation", "project")} | {
            "sandbox": tenant.id
        }
        assert (wanted | {"aud": "https://cloud.test"}).items() <= claims.items()
        assert claims["sub"].endswith("/{organisation}/{project}/{sandbox}".format(**wanted))
        assert claims["exp"] <= time.time() + 600

        stack.output("rotate", "identity-key")
        wait_until(lambda: not issuers.verified_by_discovery(token, api), "the old key has gone")
        assert issuers.verified_by_discovery(bearer(tenant, outside), api)

    # Another sandbox cannot fetch a token that works from a server that has kept it.
    token = outside.ok.requests[-1].get("Authorization").removeprefix("Bearer ")
    outside.ok.pages["/kept"] = lambda _: Response(token.encode())
    with Tenant(stack, api, {}, attached=["me"]) as tenant:
        assert "****" in get(tenant, "/kept")[1]


def test_e2bs_iam_maps_to_an_identity(api, outside):
    wire, header = Wire(api), {"Authorization": "Bearer ${e2b.identity.tokens.cloud}"}
    iam = {"tokens": {"cloud": {"audience": "cloud.test", "tokenType": "JWT-SVID"}}}
    refusal = wire.try_create(network=rules({"api.test": header})).expect(400)
    assert 'not in "iam"' in refusal["message"]

    sandbox = wire.create(iam=iam, network=rules({"api.test": header}))
    claims = issuers.verified_by_discovery(sent(sandbox, outside).removeprefix("Bearer "), api)
    assert (claims["aud"], claims["sandbox"]) == ("cloud.test", sandbox.id)
    wire.send("PUT", f"/sandboxes/{sandbox.id}/network", rules({"ok.test": header})).expect(204)
    assert sent(sandbox, outside, host="ok.test").startswith("Bearer eyJ")


# Vault


def test_a_value_comes_from_vault_when_it_is_used(stack, api, keeper, vault, outside):
    vault.write("secret/data/app", data={"token": "the-first-value\n"})
    vault.write("old/app", token="from-the-old-engine")
    token = vault.token_for("secret/data/app", "old/*")
    options = {"host": "api.test", "vault_url": vault.url}
    keeper.set("key", token, from_="vault:secret/app#token", **options)
    with Tenant(stack, api, {}, attached=["key"]) as tenant:
        assert bearer(tenant, outside) == "the-first-value"
        assert "the-first-value" not in get(tenant, "/echo")[1]
        assert events(api, "key").count(("fetch", "ok")) == 1
        vault.write("secret/data/app", data={"token": "the-second-value"})
        assert "read the value from Vault" in keeper.works("key")
        assert bearer(tenant, outside) == "the-second-value"
        keeper.set("key", token, from_="vault:old/app#token", **options)
        assert bearer(tenant, outside) == "from-the-old-engine"

    for value, place, cause in (
        (token, "old/app#other", 'no text in a field "other"'),
        (token, "old/other#token", "nothing at that path"),
        (token, "secret/other#token", "may not read that path"),
        ("a-wrong-token", "old/app#token", "its token has expired, is wrong"),
    ):
        keeper.set("key", value, from_=f"vault:{place}", **options)
        assert cause in keeper.fails("key")


def test_what_buys_a_token_can_come_from_vault_too(keeper, vault, oauth):
    vault.write("secret/data/client", data={"secret": oauth.secret})
    source = {"from_": "vault:secret/client#secret", "vault_url": vault.url}
    keeper.set("shop", vault.token_for("secret/data/client"), **as_client(oauth, **source))
    keeper.works("shop")
    assert len(oauth.ask("issued")) == 1


# Trying


def test_a_secret_is_tried_without_a_sandbox(api, keeper, outside, monkeypatch):
    def guarded(request):
        return Response(status=200 if request.get("X-Key") == "the-right-key" else 401)

    monkeypatch.setitem(outside.ok.pages, "/v1/", guarded)
    binding = {"host": "api.test", "header": "X-Key: {}", "path": "/v1/"}
    keeper.set("key", "the-wrong-key", **binding)
    assert "does not take the credential" in keeper.fails("key")
    keeper.set("key", "the-right-key", **binding)
    assert keeper.works("key", "--path", "/v1/me") == "GET https://api.test/v1/me answers 200\n"
    assert "no binding" in keeper.fails("key", "--path", "/other")
    assert "no secret" in keeper.fails("other")
    assert ("use", "ok") in events(api, "key")
    assert "secret.test" in json.dumps(records(api, "actions"))
