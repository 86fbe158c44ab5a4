"""One step ends all that a user holds, and deletes nothing."""

from rig.api import API, SANDBOXES, SNAPSHOTS, Client
from rig.e2b import Wire
from rig.egress import curl, records, sent, set_secret
from rig.images import busybox
from rig.people import USERS, seen_by
from rig.templates import build, upload
from rig.terminal import Terminal
from rig.waiting import wait_until
from test_revocation import SERVERS, await_ends, connected, open_streams, uses_of_tokens, working
from test_snapshots import GOOD

JOB = "while :; do curl -s https://api.test/hello; sleep 0.3; done"


class Leaver:
    """A project's admin who holds one of everything, also in a colleague's sandbox."""

    def __init__(self, team, outside):
        self.client = client = team.add("leaver", "project-admin")
        self.colleague = team.add("colleague")
        made = client.request("POST", f"{API}/keys", {"name": "job"}).expect(201)
        self.keys = [client.key, made["key"]]
        # A key that has outlived its parent is still of the leaver's making.
        earlier = team.key(user="leaver")
        self.keys.append(
            earlier.request("POST", f"{API}/keys", {"name": "kept"}).expect(201)["key"]
        )
        team.output(team.admin, "key", "revoke", earlier.id, "--keep-children")
        set_secret(client, "own", "the-own-value", "ok.test").expect(200)
        set_secret(client, "company", "the-company-value", "api.test", where="scope=project")
        self.snapshot = client.request("POST", f"{SNAPSHOTS}?name=kept", GOOD).expect(201)

        self.sandbox = Wire(client).create()
        for name in ("own", "company"):
            client.request("PUT", f"{self.sandbox.path}/secrets/{name}").expect(200)
        self.sandbox.write("/work", b"a week of work")
        self.sandbox.serve(SERVERS)
        self.sandbox.detach("sh", "-c", JOB)
        self.sandbox.act("share", project=True).expect(200)
        wait_until(lambda: outside.ok.requests, "the job uses the company's key")
        assert outside.ok.requests[0].get("Authorization") == "Bearer the-company-value"

    def visit(self, sandbox):
        """Leaves two secrets of the leaver's in the colleague's sandbox."""
        sandbox.serve(SERVERS)
        sandbox.act("share", user="leaver").expect(200)
        set_secret(self.client, "left", "a-value", "no.test", where=f"sandbox={sandbox.id}")
        for name in ("own", "left"):
            self.client.request("PUT", f"{sandbox.path}/secrets/{name}").expect(200)
        return sandbox


def test_everything_that_the_user_held_fails_and_nothing_is_lost(stack, team, outside):
    leaver = Leaver(team, outside)
    other = leaver.visit(Wire(leaver.colleague).create())
    held = [connected(leaver.client, each) for each in (leaver.sandbox, other)]
    uses, streams = [uses_of_tokens(each) for each in held], [open_streams(each) for each in held]
    assert sent(other, outside, host="ok.test") is not None

    plan = team.output(team.admin, "user", "offboard", "leaver", "--dry-run")
    for word in (leaver.client.id, leaver.sandbox.id, leaver.snapshot["id"], "revoke", "rotate"):
        assert word in plan
    assert [working(each) for each in uses] == [list(each) for each in uses]
    assert team.output(team.admin, "user", "offboard", "leaver") == plan

    outside.forget()
    for each in streams:
        await_ends(each)
    assert [working(each) for each in uses] == [[], []]
    for key in leaver.keys:
        Client(stack.url, key).request("GET", SANDBOXES).expect(401)
    assert [curl(other, f"https://{host}.test/hello")[0] for host in ("ok", "no")] == [403, 403]
    assert outside.ok.requests + outside.no.requests == []
    left = seen_by(team.admin, leaver.sandbox).get()
    assert (left["state"], left["orphaned"], left["secrets"]) == ("suspended", True, [])
    assert leaver.colleague.ids() == [other.id]
    assert "offboarded" in team.refusal(team.admin, "key", "create", "a", "--user", "leaver")
    assert "--restore" in team.refusal(team.admin, "user", "add", "leaver")

    handed = team.output(team.admin, "user", "handover", "leaver", "--to", "colleague")
    assert handed.split() == [leaver.sandbox.id, leaver.snapshot["id"]]
    inherited = seen_by(leaver.colleague, leaver.sandbox)
    assert (inherited.resume()["owner"], inherited.read("/work")) == (
        "colleague",
        b"a week of work",
    )
    assert [each["name"] for each in leaver.colleague.snapshots()] == ["kept"]
    actions = records(team.admin, "actions", leaver.sandbox)
    assert {(each["user"], each["owner"]) for each in actions if each["action"] == "command"} == {
        ("leaver", "leaver")
    }


def test_the_users_builds_are_cancelled(team):
    leaver = team.add("leaver")
    source = {"archive": upload(leaver, busybox().archive()), "start": ["sleep", "3600"]}
    started = build(leaver, "endless", ready=["false"], **source)

    team.output(team.admin, "user", "offboard", "leaver")
    assert team.admin.request("GET", f"{API}/builds/{started.id}").json["state"] == "cancelled"


def test_a_removed_project_takes_its_users_secrets_with_it(stack, team):
    team.admin.request("PUT", f"{API}/projects/lab").expect(200)
    one = team.add("one", project="lab")
    set_secret(one, "own", "a-value", "api.test").expect(200)
    removing = ("project", "rm", "lab", "--organisation", team.organisation)

    assert b"secrets" in stack.cli(*removing).stderr
    stack.output(*removing, "--force")
    scope = {"organisation": team.organisation, "project": "lab", "user": "one"}
    assert stack.call_as_api("credd", "secret.list", scope=scope)["secrets"] == []


def test_at_a_terminal_it_asks_first_and_a_restored_user_has_no_old_key(stack, team):
    one = team.add("one")
    for answer, said, status in ((b"\n", b"nothing was changed", 200), (b"y\n", b"is offb", 401)):
        terminal = Terminal(stack, "user", "offboard", "one", env=team.environment(team.admin))
        try:
            assert one.id.encode() in terminal.type(b"", until=b"[y/N]")
            terminal.type(answer, until=said)
        finally:
            terminal.close()
        one.request("GET", SANDBOXES).expect(status)

    team.admin.request("POST", f"{USERS}/one/offboard").expect(200)
    team.output(team.admin, "user", "add", "one", "--restore")
    one.request("GET", SANDBOXES).expect(401)
    team.key(user="one").request("GET", SANDBOXES).expect(200)


def test_to_take_from_a_user_who_is_still_there_is_to_enter(team):
    one, _ = team.add("one"), team.add("two")
    snapshot = one.request("POST", SNAPSHOTS, GOOD).expect(201)
    handing = ("snapshot", "handover", snapshot["id"], "--to", "two")

    assert "--reason" in team.refusal(team.admin, *handing)
    team.output(team.admin, *handing, "--reason", "on leave")
    assert one.snapshots() == []
