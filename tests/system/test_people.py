"""Users, their roles, and what is private to them."""

import json

from rig.api import API, SANDBOXES, SNAPSHOTS, Events
from rig.e2b import Wire
from rig.egress import await_record, records, sent, set_secret
from rig.people import USERS, seen_by, with_headers
from test_e2b_secrets import BEARER, set_rules, store
from test_revocation import SERVERS, await_ends, connected, open_streams, uses_of_tokens, working
from test_snapshots import GOOD

SECRETS = f"{API}/secrets"


def roles(team, client):
    return {each["project"]: each["role"] for each in team.json(client, "whoami")["projects"]}


def test_an_admin_adds_users_and_gives_them_roles_and_keys(team):
    admin = team.admin
    team.output(admin, "project", "create", "lab")
    team.output(admin, "user", "add", "one@example.test", "--project", "lab", "--role", "auditor")
    team.output(admin, "user", "grant", "one@example.test", "--project", "shop")
    assert "lab=auditor,shop=user" in team.output(admin, "user", "ls")
    key = team.json(admin, "key", "create", "laptop", "--user", "one@example.test")
    assert (key["user"], key["role"]) == ("one@example.test", "user")

    one = team.key(user="one@example.test", role="admin")
    assert team.json(one, "whoami")["user"] == "one@example.test"
    assert roles(team, one) == {"lab": "auditor", "shop": "user"}
    assert "user" not in team.json(admin, "whoami")
    one.request("POST", USERS, {"name": "two"}).expect_error(403, "permission_denied")

    team.output(admin, "user", "grant", "one@example.test", "--remove")
    one.request("GET", SANDBOXES).expect_error(403, "permission_denied", "no role")
    with_headers(one, project="lab").request("GET", SANDBOXES).expect(200)
    assert team.json(admin, "key", "create", "a", "--user", "one@example.test")["project"] == "lab"
    for arguments, cause in [
        (("user", "add", "one@example.test"), "already"),
        (("user", "add", "One Two"), "lower-case"),
        (("user", "add", "root"), "on the host"),
        (("user", "add", "two", "--role", "boss"), "project-admin"),
        (("user", "add", "two", "--project", "none"), "none"),
        (("key", "create", "a", "--user", "nobody"), "no user"),
        (("key", "create", "a", "--user", "one@example.test", "--project", "shop"), "no role"),
    ]:
        assert cause in team.refusal(admin, *arguments)
    assert [each["name"] for each in team.json(admin, "user", "ls")] == ["one@example.test"]


def test_the_admin_of_one_project_reaches_no_further(team):
    team.admin.request("PUT", f"{API}/projects/lab").expect(200)
    lead, _ = team.add("lead", "project-admin"), team.add("one", project="lab")
    elsewhere = team.key(project="lab")

    team.output(lead, "user", "grant", "one")
    made = lead.request("POST", f"{API}/keys", {"name": "job"}).expect(201)
    assert {each["id"] for each in team.json(lead, "key", "ls")} == {lead.id, made["id"]}
    lead.request("DELETE", f"{API}/keys/{elsewhere.id}").expect(404)
    for arguments in [
        ("user", "grant", "one", "--role", "admin"),
        ("user", "grant", "lead", "--role", "organisation-auditor"),
        ("user", "grant", "lead", "--project", "lab"),
        ("key", "create", "a", "--role", "admin"),
        ("key", "create", "a", "--project", "lab"),
        ("key", "create", "a", "--user", "one"),
        ("project", "ceiling", "shop", "--internet"),
        ("user", "offboard", "one"),
    ]:
        assert "admin" in team.refusal(lead, *arguments)
    assert "no role" in team.refusal(lead, "ls", "--project", "lab")


def test_the_organisations_auditor_sees_who_did_what_in_every_project(stack, team):
    team.admin.request("PUT", f"{API}/projects/lab").expect(200)
    watcher = team.add("watcher", "organisation-auditor")
    one, two = team.add("one"), team.add("two", project="lab")
    first, second = one.create(), two.create()
    second.output("true")

    listed = team.json(watcher, "ls", "--all-projects")
    assert {(each["id"], each["project"], each["owner"]) for each in listed} == {
        (first.id, "shop", "one"),
        (second.id, "lab", "two"),
    }
    assert team.output(watcher, "ls", "--all-projects", "--user", "two", "-q").split() == [
        second.id
    ]
    assert stack.output("ls", "--all-projects", "--user", "two", "-q").split() == [second.id]
    assert team.output(one, "ls", "--all-projects", "-q").split() == [first.id]
    lines = team.output(watcher, "audit", "--all-projects", "--user", "two", "--json").splitlines()
    done = [each for each in map(json.loads, lines) if "key" in each]
    found = {(each["project"], each["action"], each["user"]) for each in done}
    assert found >= {("lab", "sandbox.create", "two"), ("lab", "command", "two")}
    assert {user for _, _, user in found} == {"two"}
    assert f"by one with key {one.id}" in team.output(watcher, "audit")
    seen_by(watcher, first).act("pause").expect(403)


def test_sharing_opens_a_sandbox_and_taking_it_back_ends_tokens_and_streams(team):
    one, two, job = team.add("one"), team.add("two"), team.key()
    sandbox = Wire(one).create()
    sandbox.serve(SERVERS)
    assert "no sandbox" in team.refusal(two, "exec", sandbox.id, "--", "true")
    assert (two.ids(), job.ids(), team.admin.ids()) == ([], [], [sandbox.id])

    team.output(one, "share", sandbox.id, "--with", "two")
    theirs = connected(two, sandbox)
    uses, streams = uses_of_tokens(theirs), open_streams(theirs)
    assert (working(uses), job.ids()) == (list(uses), [])
    two.request("DELETE", sandbox.path).expect_error(403, "permission_denied", "belongs to one")
    theirs.act("share", project=True).expect(403)
    seen_by(team.admin, sandbox).act("share", project=True).expect(403)

    team.output(one, "share", sandbox.id, "--with", "two", "--remove")
    await_ends(streams)
    assert (working(uses), working(uses_of_tokens(sandbox))) == ([], list(uses))
    team.output(one, "share", sandbox.id, "--project")
    assert (two.ids(), job.ids()) == ([sandbox.id], [sandbox.id])


def test_an_admin_stops_anything_but_enters_only_for_a_reason_that_the_owner_sees(team):
    one, lead = team.add("one"), team.add("lead", "project-admin")
    sandbox = one.create(env={"TOKEN": "the-value"})
    theirs = seen_by(lead, sandbox)
    assert "--reason" in team.refusal(lead, "exec", sandbox.id, "--", "true")
    reader = seen_by(team.key(role="auditor", reads_values=True), sandbox)
    assert "the-value" not in str([theirs.get(), reader.get()])
    for verb in ("fork", "snapshots", "port-token"):
        theirs.act(verb).expect_error(403, "permission_denied", "private to one")
    assert "entries" not in sandbox.get()

    with Events(one, "GET", f"{API}/events") as events:
        entering = ("exec", sandbox.id, "--reason", "ticket 7", "--", "printenv", "TOKEN")
        assert team.output(lead, *entering) == "the-value\n"
        event = events.next_event()[1]
    assert (event["type"], event["reason"]) == ("sandbox.entered", "lead: ticket 7")
    assert [(each["admin"], each["reason"]) for each in sandbox.get()["entries"]] == [
        ("lead", "ticket 7")
    ]
    (record,) = (each for each in records(one, "actions") if each["action"] == "sandbox.enter")
    assert (record["user"], record["details"]["entry_reason"]) == ("lead", "ticket 7")

    # What a service account copies for a reason does not become the whole project's.
    copy = seen_by(with_headers(team.admin, reason="evidence"), sandbox).fork()[0]
    assert copy.created["owner"] == "one"
    theirs.pause()
    theirs.delete()
    assert one.ids() == [copy.id]


def test_snapshots_and_names_are_each_users_own(team):
    one, two = team.add("one"), team.add("two")
    first, second = (
        each.request("POST", f"{SNAPSHOTS}?name=mine", GOOD).expect(201) for each in (one, two)
    )
    assert one.request("GET", f"{SNAPSHOTS}/mine").expect(200)["id"] == first["id"]
    assert [each["id"] for each in two.snapshots()] == [second["id"]]
    team.admin.request("GET", f"{SNAPSHOTS}/{first['id']}/export").expect(403)

    team.output(one, "snapshot", "share", "mine", "--with", "two")
    two.request("GET", f"{SNAPSHOTS}/{first['id']}/export").expect(200)
    two.request("DELETE", f"{SNAPSHOTS}/{first['id']}").expect(403)
    assert two.request("GET", f"{SNAPSHOTS}/mine").expect(200)["id"] == second["id"]

    same = {"Idempotency-Key": "same"}
    made = [
        each.request("POST", SANDBOXES, {"name": "dev"}, each.headers | same).expect(201)["id"]
        for each in (one, two)
    ]
    team.output(one, "share", "dev", "--with", "two")
    assert [team.json(each, "inspect", "dev")["id"] for each in (one, two)] == made


def test_a_users_secret_serves_that_user_alone(team, outside):
    one, two = team.add("one"), team.add("two")
    team.output(one, "secret", "set", "token", "--host", "api.test", input=b"value-of-one")
    two.request("POST", SANDBOXES, {"secrets": ["token"]}).expect(404)
    (secret,) = one.request("GET", SECRETS).expect(200)["secrets"]
    pinned = {"name": "token", "scope": "user", "id": secret["id"], "user": "one"}
    two.request("POST", SANDBOXES, {"secrets": [pinned]}).expect(404)
    assert "token" not in team.output(two, "secret", "ls")

    set_secret(two, "token", "value-of-all", "api.test", where="scope=project").expect(200)
    replaced = set_secret(one, "token", "other", "api.test", where="scope=project")
    replaced.expect_error(403, "permission_denied", "belongs to two")
    one.request("DELETE", f"{SECRETS}/token?scope=project").expect(403)
    sandbox = one.create(secrets=["token"])
    assert sent(sandbox, outside) == "Bearer value-of-one"

    shared = team.cli(one, "share", sandbox.id, "--with", "two")
    assert b"private to one" in shared.stderr
    (copy,) = seen_by(two, sandbox).fork()
    assert (copy.created["owner"], sent(copy, outside)) == ("two", None)
    two.request("PUT", f"{copy.path}/secrets/token").expect(200)
    assert sent(copy, outside) == "Bearer value-of-all"
    assert await_record(copy, kind="request", allowed=True)["owner"] == "two"


def test_a_users_secret_stays_behind_in_nobody_elses_sandbox(team, outside):
    one, two = team.add("one"), team.add("two")
    store(Wire(one), "value-of-one")
    sandbox = Wire(two).create()
    sandbox.act("share", user="one").expect(200)
    set_rules(Wire(one), sandbox, {"api.test": BEARER}).expect(204)
    assert sent(sandbox, outside) == "Bearer value-of-one"

    assert sandbox.act("share", user="one", shared=False).expect(200)["secrets"] == []
    assert sent(sandbox, outside) is None
    (rule,) = two.request("GET", f"{SECRETS}?sandbox={sandbox.id}").expect(200)["secrets"]
    attached = two.request("PUT", f"{sandbox.path}/secrets/{rule['name']}")
    attached.expect_error(403, "permission_denied", "private to one")


def test_a_users_quota_counts_every_project_and_nobody_else(team):
    team.admin.request("PUT", f"{API}/projects/lab").expect(200)
    one, two = team.add("one"), team.add("two")
    team.output(team.admin, "user", "grant", "one", "--project", "lab")
    team.output(team.admin, "user", "quota", "one", "--sandboxes", "1")
    sandbox = one.create()

    for client in (one, team.key(user="one", project="lab")):
        client.request("POST", SANDBOXES).expect_error(429, "quota_exceeded", "user's quota")
    sandbox.act("fork").expect_error(429, "quota_exceeded", "user's quota")
    assert team.json(one, "user", "quota", "one")["used"]["sandboxes"] == 1
    assert "another's quota" in team.refusal(two, "user", "quota", "one")
    assert two.create().created["owner"] == "two"


def test_a_project_that_is_not_there_is_refused_by_name(team):
    for name, status in (("no such", 400), ("absent", 403)):
        refusal = with_headers(team.admin, project=name).request("GET", SANDBOXES).expect(status)
        assert name in refusal["message"]
