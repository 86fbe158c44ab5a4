"""A restore brings back no key or secret that was ended after the backup."""

import contextlib
import http.client
import json
import secrets
import shutil
from types import SimpleNamespace

import pytest

from rig.api import API, SANDBOXES, SNAPSHOTS, Client, Sandbox
from rig.e2b import Wire, token_of
from rig.egress import records, set_secret
from rig.people import USERS, Team
from rig.stack import Stack
from rig.tenant import Tenant
from test_snapshots import GOOD

CONFIRM = "`bulkhead held confirm`"
WORKS = "the key works"
SECRETS = ("kept", "removed", "rotated", "narrowed")


def key_ids(stack):
    return {each["name"]: each["id"] for each in json.loads(stack.output("key", "ls", "--json"))}


def held(stack):
    listed = json.loads(stack.output("held", "ls", "--json"))
    return {(each["kind"], each["name"]): each["id"] for each in listed}


def refusal(stack, client):
    response = Client(stack.url, client.key).request("GET", SANDBOXES)
    return response.json["message"] if response.status != 200 else WORKS


def use(stack, outside, name, path="/hello"):
    """The value that the server gets, or else what the guest is told."""
    outside.forget()
    with Tenant(stack, stack.client("restored"), {}, attached=[name]) as tenant:
        connection = http.client.HTTPConnection("api.test")
        with contextlib.closing(connection):
            connection.sock = tenant.connect_tls("api.test")
            connection.request("GET", path)
            body = connection.getresponse().read().decode()
    sent = [each.get("Authorization") for each in outside.ok.requests]
    return sent[0].removeprefix("Bearer ") if sent else body


def secret_names(stack):
    listed = stack.client("restored").request("GET", f"{API}/secrets").expect(200)["secrets"]
    return {each["name"] for each in listed}


def port_token(sandbox, **fields):
    return sandbox.act("port-token", **fields).expect(200)["token"]


def tokens_of(sandbox):
    shown = Wire(sandbox.client).send("GET", f"/sandboxes/{sandbox.id}").expect(200)
    return {shown["sandboxID"], shown.get("envdAccessToken"), port_token(sandbox)}


@pytest.fixture(scope="module")
def ended(workspace, internet):
    """A host that was backed up and then had things taken away. It is down, and moved aside."""
    directory = workspace / "restores"
    directory.mkdir(mode=0o755)
    key, file = directory / "key", directory / "backup"
    key.write_text(secrets.token_hex(32))
    settings = internet.settings | {"sandbox.memory": "128M"}
    with contextlib.closing(Stack(directory / "state", settings)) as host:
        host.up()
        kept, revoked, later = (
            host.client("restored", name=n) for n in ("kept", "revoked", "later")
        )
        for name in SECRETS:
            set_secret(kept, name, f"{name}-first", "api.test").expect(200)
        sandbox = kept.create(secrets=["kept", "rotated", "narrowed"])
        deleted = Wire(kept).create()
        kept.request("PUT", f"{deleted.path}/secrets/kept", {}).expect(200)
        volume = Wire(kept).send("POST", "/volumes", {"name": "deleted"}).expect(201)
        deleted.write("/kept", b"its data")
        for each in (sandbox, deleted):
            each.suspend()
        tokens = tokens_of(deleted)
        team = Team(host)
        lead, dev, _ = team.add("lead", "admin"), team.add("dev"), team.add("leaver")
        dev.request("POST", f"{SNAPSHOTS}?name=shared", GOOD).expect(201)
        team.output(dev, "snapshot", "share", "shared", "--project")
        host.output("backup", file, "--key", key)

        team.output(dev, "snapshot", "share", "shared", "--project", "--remove")
        team.output(team.admin, "user", "grant", "lead")
        team.output(team.admin, "user", "offboard", "leaver")
        deleted.delete()
        Wire(kept).send("DELETE", f"/volumes/{volume['volumeID']}").expect(204)
        own = f"sandbox={sandbox.id}"
        set_secret(kept, "narrowed", "its-own-value", "api.test", where=own).expect(200)
        moved = kept.request("PUT", f"{sandbox.path}/secrets/narrowed", {}).expect(200)["secrets"]
        for name in ("revoked", "root"):
            host.output("key", "revoke", key_ids(host)[name])
        kept.request("DELETE", f"{API}/secrets/removed").expect(204)
        set_secret(kept, "rotated", "rotated-second").expect(200)
        narrow = {"host": "api.test", "paths": ["/hello"]}
        set_secret(kept, "narrowed", "narrowed-first", narrow).expect(200)
        assert kept.request("DELETE", f"{sandbox.path}/secrets/rotated").status < 300
        renewed = port_token(sandbox, renew=True)
        host.down()
        host.state_dir.rename(directory / "state.old")
        yield SimpleNamespace(**locals())
    shutil.rmtree(directory)


def restore(stack, ended):
    said = stack.output("restore", ended.file, "--key", ended.key)
    stack.up()
    return said


def test_the_directory_that_was_moved_aside_keeps_them_ended(ended, outside):
    def assert_ended():
        assert "revoked" in refusal(host, ended.revoked)
        assert secret_names(host) == {"kept", "rotated", "narrowed"}

    host = ended.host
    said = restore(host, ended)
    assert (refusal(host, ended.kept), refusal(host, ended.later)) == (WORKS, WORKS)
    assert_ended()
    assert use(host, outside, "kept") == "kept-first"
    lead, dev = (Client(host.url, each.key) for each in (ended.lead, ended.dev))
    assert (lead.snapshots(), len(dev.snapshots())) == ([], 1)
    users = Client(host.url, ended.team.admin.key).request("GET", USERS).expect(200)["users"]
    assert [([g["role"] for g in each["grants"]], "offboarded_at" in each) for each in users] == [
        (["user"], False),
        (["user"], False),
        ([], True),
    ]
    assert use(host, outside, "rotated") == "rotated-second"
    assert use(host, outside, "narrowed") == "narrowed-first"
    assert use(host, outside, "narrowed", "/other") != "narrowed-first"
    sandbox = Sandbox(Client(host.url, ended.kept.key), ended.sandbox.created)
    attached = sandbox.get()["secrets"]
    assert [(each["name"], each["scope"]) for each in attached] == [
        ("kept", "project"),
        ("narrowed", "sandbox"),
    ]
    assert attached[-1]["id"] == ended.moved[-1]["id"]
    assert port_token(sandbox) == ended.renewed

    deleted, wire = Sandbox(sandbox.client, ended.deleted.created), Wire(sandbox.client)
    assert (deleted.get()["secrets"], tokens_of(deleted) & ended.tokens) == ([], set())
    again = wire.send("POST", f"/sandboxes/{deleted.id}/connect", {"timeout": 3600}).expect(201)
    assert wire.start("cat /kept", token_of(deleted))[0].status == 401
    assert wire.start("cat /kept", {"X-Access-Token": again["envdAccessToken"]})[1] == b"its data"
    volume = wire.send("GET", f"/volumes/{ended.volume['volumeID']}").expect(200)
    assert volume["token"] != ended.volume["token"]
    deleted.delete()
    assert (CONFIRM in said, held(host)) == (False, {})
    reasons = {
        (each.get("secret"), each.get("reason")) for each in records(sandbox.client, "secrets")
    }
    assert ("removed", "it was removed after the backup") in reasons
    assert "are intact" in host.output("audit", "verify")

    # The old directory knows nothing of this, so it cannot vouch for the next restore.
    host.output("key", "revoke", key_ids(host)["later"])
    host.down()
    host.state_dir.rename(ended.directory / "lost")
    assert CONFIRM in restore(host, ended)
    assert_ended()
    assert CONFIRM in refusal(host, ended.later)
    assert CONFIRM in use(host, outside, "kept")
    host.down()


def test_on_another_host_they_are_held_until_root_confirms(ended, scratch, outside):
    with contextlib.closing(Stack(scratch / "new", ended.settings)) as host:
        said = restore(host, ended)
        assert CONFIRM in refusal(host, ended.revoked)
        assert (CONFIRM in said, CONFIRM in refusal(host, ended.kept)) == (True, True)
        assert CONFIRM in use(host, outside, "removed")
        assert host.output("run", "--", "echo", "root works") == "root works\n"

        # Neither a restart nor a new value releases one: its binding may be the wider, older one.
        host.daemon("credd").kill()
        host.describe("credd")
        set_secret(host.client("restored"), "narrowed", "narrowed-second").expect(200)
        assert CONFIRM in use(host, outside, "narrowed")
        set_secret(host.client("restored"), "new", "new-first", "api.test").expect(200)
        assert use(host, outside, "new") == "new-first"

        ids = held(host)
        keys = {
            ("key", name) for name in ("root", "kept", "revoked", "later", "test", "made", "e2b")
        }
        assert set(ids) == keys | {("secret", name) for name in SECRETS}
        assert b"no secret" in host.cli("held", "rm", "tests/restored//new").stderr
        host.output("held", "rm", ids["key", "revoked"], ids["secret", "removed"])
        host.output("held", "confirm")

        assert (refusal(host, ended.kept), held(host)) == (WORKS, {})
        assert "revoked" in refusal(host, ended.revoked)
        assert use(host, outside, "kept") == "kept-first"
        # This host cannot know that it was deleted, so root has confirmed its tokens too.
        deleted = Sandbox(Client(host.url, ended.kept.key), ended.deleted.created)
        assert tokens_of(deleted) == ended.tokens
        assert secret_names(host) == {"kept", "rotated", "narrowed", "new"}
        root = host.client("default", organisation="default", role="admin")
        events = [each["event"] for each in records(root, "secrets")]
        assert events[-2:] == ["restore", "held.confirm"]
        (confirmed,) = (
            each for each in records(root, "actions") if each["action"] == "held.confirm"
        )
        assert (confirmed["key"], confirmed["details"]) == ("root", {"count": 8})
