"""Finding and removing what fills the host: uploads, prunes, and root in every project."""

import contextlib
import json
import os
import pwd
from pathlib import Path

import pytest

from rig import host
from rig.api import API, SANDBOXES, TEMPLATES, Client, Events
from rig.egress import records, set_secret
from rig.images import busybox
from rig.stepper import Stepper
from rig.templates import build, upload
from rig.waiting import SHORT, eventually, wait_until

UPLOADS = f"{API}/uploads"
NOBODY = pwd.getpwnam("nobody").pw_uid


def name_of(client):
    return client.request("GET", f"{API}/project").expect(200)["project"]


def within(client):
    return ("--organisation", "tests", "--project", name_of(client))


def env_of(client):
    return {"BULKHEAD_URL": client.url, "BULKHEAD_API_KEY": client.key}


def listed(stack, *command, **options):
    return json.loads(stack.output(*command, "--json", **options))


def refusal(stack, *command, **options):
    result = stack.cli(*command, **options)
    assert result.returncode != 0
    return result.stderr.decode()


def digests(client):
    return [each["digest"] for each in client.request("GET", UPLOADS).expect(200)["uploads"]]


def by_root(actions):
    """A command's name stands for its entry into the project."""
    return [
        each["details"]["command"] if each["action"] == "project.enter" else each["action"]
        for each in actions
        if each.get("key") == "root"
    ]


def storage_of(stack, client):
    """The subvolumes of all that the project has now."""
    project = f"(SELECT id FROM projects WHERE name = '{name_of(client)}')"
    rows = stack.sql(
        " UNION ALL ".join(
            f"SELECT '{table}', id FROM {table} WHERE project_id = {project}"
            for table in ("sandboxes", "snapshots", "disks")
        )
        + " UNION ALL SELECT 'bases', b.id FROM bases b JOIN templates t ON t.id = template_id "
        + f"WHERE project_id = {project}"
    )
    return [stack.volume(id, kind) for kind, id in rows]


def existing(paths):
    return [each for each in paths if each.exists()]


def test_uploads_are_listed_and_deleted(stack, api):
    other = stack.client()
    first, second, third = sorted(upload(api, bytes([each]) * 5000) for each in b"abc")
    foreign = upload(other, b"another project's")
    stored = storage_of(stack, api)

    page = api.request("GET", f"{UPLOADS}?limit=2").expect(200)
    assert [(each["digest"], each["bytes"]) for each in page["uploads"]] == [
        (first, 5000),
        (second, 5000),
    ]
    rest = api.request("GET", f"{UPLOADS}?cursor={page['next_cursor']}").expect(200)
    assert [each["digest"] for each in rest["uploads"]] == [third]
    for name in (foreign, "nonsense"):
        api.request("DELETE", f"{UPLOADS}/{name}").expect_error(404, "not_found")
    auditor = stack.client(name_of(api), role="auditor")
    auditor.request("DELETE", f"{UPLOADS}/{first}").expect_error(403, "permission_denied")

    api.request("DELETE", f"{UPLOADS}/{first}").expect(204)
    api.request("GET", f"{UPLOADS}/{first}").expect(404)
    stack.output("upload", "rm", second, env=env_of(api))
    assert [each["digest"] for each in listed(stack, "upload", "ls", *within(api))] == [third]
    assert "not an upload's digest" in refusal(stack, "upload", "rm", "../keys", env=env_of(api))
    eventually(lambda: len(existing(stored)), 1)
    assert digests(other) == [foreign]


def test_root_acts_on_any_sandbox_and_the_project_sees_that(stack, api, scratch):
    sandbox, other = api.create(labels={"whose": "theirs"}), stack.client().create()
    mine = {"id": sandbox.id, "organisation": "tests", "project": name_of(api), "state": "running"}

    everything = listed(stack, "ls", "--all-projects")
    assert {sandbox.id, other.id} <= {each["id"] for each in everything}
    (found,) = listed(stack, "ls", "--all-projects", "--label=whose=theirs", "--state=running")
    assert mine.items() <= found.items()
    assert sandbox.id not in stack.output("ls")
    assert sandbox.id in stack.output("ls", *within(api))

    assert listed(stack, "inspect", sandbox.id)["labels"] == {"whose": "theirs"}
    stack.output("exec", "-i", sandbox.id, "--", "sh", "-c", "cat >/note", input=b"from root")
    stack.output("cp", f"{sandbox.id}:/note", scratch / "note")
    assert (scratch / "note").read_text() == "from root"
    for verb, state in [("pause", "paused"), ("suspend", "suspended"), ("resume", "running")]:
        stack.output(verb, sandbox.id)
        assert sandbox.state() == state
    stack.output("snapshot", sandbox.id, "--name", "kept")
    assert "no snapshot" in refusal(stack, "snapshot", "rm", "kept")
    stack.output("snapshot", "rm", "kept", *within(api))
    stack.output("rm", sandbox.id, other.id)

    assert (api.ids(), api.snapshots(), other.client.ids()) == ([], [], [])
    assert set(by_root(records(api, "actions"))) >= {
        *("ls", "inspect", "exec", "command", "cp", "file.read", "sandbox.pause"),
        *("sandbox.suspend", "sandbox.resume", "snapshot.create", "snapshot.delete"),
        "sandbox.delete",
    }
    assert by_root(records(other.client, "actions", other)) == ["rm", "sandbox.delete"]
    assert "sandbox.delete" in stack.output("audit", "--sandbox", other.id)


def test_no_api_key_reaches_what_root_does(stack, guest):
    roots_own = Client(stack.url, stack.exports()["BULKHEAD_API_KEY"])
    admin = stack.client(role="admin")
    project = name_of(guest.client)

    for client in (roots_own, admin):
        client.request("GET", guest.path).expect_error(404, "not_found")
        client.request("POST", f"{API}/keys", {"name": "root", "is_root": True}).expect(400)
        assert "no sandbox" in refusal(stack, "inspect", guest.id, env=env_of(client))
        for command in (
            ("ls", *within(guest.client)),
            ("template", "prune", "--all-projects"),
            ("project", "ls", "--all-projects"),
            ("project", "rm", project, "--organisation", "tests", "--force"),
        ):
            assert "for root on the host" in refusal(stack, *command, env=env_of(client))
    assert guest.id not in stack.output("ls", "--all-projects", env=env_of(roots_own))
    assert guest.id in stack.output("inspect", guest.id)

    # A key that is merely called root is recorded under its id.
    pretender = stack.client(project, name="root")
    pretender.request("PATCH", guest.path, {"auto_wake": True}).expect(200)
    assert by_root(records(pretender, "actions", guest)) == ["inspect"]


def test_roots_key_for_a_command_is_out_of_an_admins_reach_and_ends_with_it(stack, guest, scratch):
    def lent():
        return stack.sql(
            "SELECT k.id FROM keys k JOIN sandboxes s USING (project_id) "
            f"WHERE is_root AND s.id = '{guest.id}'"
        )

    admin = stack.client(role="admin")
    with stack.spawn("exec", "-i", guest.id, "--", "cat", stdin=-1) as command:
        ((id,),) = wait_until(lent, "root has a key")
        assert id in stack.output("key", "ls")
        assert id not in stack.output("key", "ls", env=env_of(admin))
        admin.request("DELETE", f"{API}/keys/{id}").expect_error(404, "not_found")
        assert command.communicate(b"still there", timeout=SHORT)[0] == b"still there"
    assert lent() == []

    # A copy becomes the destination's owner, who may not call the administration socket.
    def is_nobody():
        return host.read_status(Path(f"/proc/{copy.pid}"))["Uid"].split()[1] == str(NOBODY)

    os.chown(scratch, NOBODY, -1)
    arguments = ("cp", f"{guest.id}:/etc/hostname", scratch)
    stack.output(*arguments)
    assert ((scratch / "hostname").stat().st_uid, lent()) == (NOBODY, [])
    with stack.vmm(guest).frozen(), stack.spawn(*arguments) as copy:
        try:
            wait_until(is_nobody, "it has given up root")
            assert len(lent()) == 1
        finally:
            copy.kill()
    eventually(lent, [])


@pytest.fixture(scope="module")
def builder(stack):
    """A project with the template `app`, and the digest of its archive."""
    client = stack.client()
    digest = upload(client, busybox().archive())
    return client, digest, build(client, "app", archive=digest).succeeded().id


@pytest.mark.long
def test_a_prune_removes_only_what_has_no_tag_and_no_sandbox(stack, builder):
    def versions():
        found = client.request("GET", f"{TEMPLATES}/app").expect(200)["versions"]
        return {each["version"] for each in found}

    client, digest, older = builder
    sandbox, neighbour = client.create(template="app"), stack.client()
    spare = upload(neighbour, b"a neighbour's")
    newer = build(client, "app", archive=digest, no_cache=True).succeeded().id
    stored = storage_of(stack, client)

    client.request("POST", f"{API}/prune", {"only": "uploads"}).expect(400)
    assert listed(stack, "template", "prune", env=env_of(client))["uploads"] == 1
    assert (versions(), digests(client), digests(neighbour)) == ({older, newer}, [], [spare])

    sandbox.delete()
    assert listed(stack, "template", "prune", *within(client))["versions"] == 1
    assert versions() == {newer}
    eventually(lambda: sorted(each.parent.name for each in existing(stored)), ["bases", "disks"])
    assert "template.prune" in by_root(records(client, "actions"))
    client.create(template="app").delete()


def test_root_prunes_every_project(spare):
    spare.up()
    clients = [spare.client(organisation=each) for each in ("tests", "others")]
    for client in clients:
        upload(client, b"left over")

    pruned = listed(spare, "template", "prune", "--all-projects")
    for client in clients:
        assert [each["uploads"] for each in pruned if each["project"] == name_of(client)] == [1]
        assert digests(client) == []
        assert by_root(records(client, "actions"))[-2:] == ["template prune", "template.prune"]


def test_a_project_goes_without_force_only_when_it_is_empty(stack):
    client, admin = stack.client(), stack.client(role="admin")
    name = name_of(client)
    remove = ("project", "rm", name, "--organisation", "tests")
    digest = upload(client, b"data")
    set_secret(client, "token", "the-value", "api.test").expect(200)

    assert "uploads (1), secrets; --force" in refusal(stack, *remove)
    assert "cannot be removed" in refusal(stack, "project", "rm", "default", "--force")
    assert "no project" in refusal(stack, "project", "rm", name)
    for path in (f"uploads/{digest}", "secrets/token"):
        client.request("DELETE", f"{API}/{path}").expect(204)
    for _ in range(2):
        stack.output(*remove)

    client.request("GET", SANDBOXES).expect_error(401, "unauthenticated")
    assert {"organisation": "tests", "project": name} not in admin.request(
        "GET", f"{API}/projects"
    ).expect(200)["projects"]
    # Whoever had the name next would read its records.
    admin.request("PUT", f"{API}/projects/{name}").expect_error(409, "conflict", "removed")
    admin.request("POST", f"{API}/keys", {"name": "late", "project": name}).expect(404)
    projects = listed(stack, "project", "ls", "--all-projects")
    assert [each["project"] for each in projects if "removed_at" in each].count(name) == 1


def test_a_forced_removal_outlasts_a_kill_of_api_and_leaves_only_the_records(stack, builder, guest):
    client, _, _ = builder
    name, where = name_of(client), within(client)
    remove = ("project", "rm", name, "--organisation", "tests", "--force")
    before = stack.footprint()["vmms"]
    set_secret(client, "token", "the-value", "api.test").expect(200)
    client.request("POST", f"{API}/volumes", {"name": "data", "size_mib": 16}).expect(201)
    running = client.create(template="app", volumes=[{"name": "data", "path": "/data"}])
    suspended = client.create(template="app", secrets=["token"])
    suspended.snapshot()
    suspended.suspend()
    upload(client, b"data")
    stack.output("pool", "set", "app", "1", *where)
    eventually(lambda: len(stack.footprint()["vmms"] - before), 2)
    stored = storage_of(stack, client)

    stack.output("quarantine", suspended.id)
    assert "quarantine" in refusal(stack, *remove)
    stack.output("release", suspended.id)

    with Events(client, "GET", f"{API}/events") as stream:
        with contextlib.closing(Stepper(stack.daemon("api"))) as stepper:
            removal = stack.spawn(*remove)
            # The stream's last word is an answer too, and must get out.
            while stepper.run_to("vm.stop").is_answer:
                pass
            with contextlib.suppress(ConnectionError):
                while (event := stream.next_event())[0] != "error":
                    pass
                assert event[1]["code"] == "unauthenticated"
            stepper.kill()
        with removal:
            assert removal.wait(SHORT) != 0
    guest.client.await_service()

    client.request("GET", SANDBOXES).expect_error(401, "unauthenticated")
    eventually(lambda: (existing(stored), stack.footprint()["vmms"]), ([], before))
    stack.output(*remove)
    scope = {"organisation": "tests", "project": name}
    assert stack.call_as_api("credd", "secret.list", scope=scope)["secrets"] == []
    assert stack.sql("SELECT * FROM pools WHERE template LIKE '%/app:%'") == []
    assert listed(stack, "ls", *where) == []

    trail = [json.loads(each) for each in stack.output("audit", "--json", *where).splitlines()]
    assert "project.remove" in by_root(each for each in trail if "action" in each)
    assert {running.id, suspended.id} <= {each.get("sandbox") for each in trail}
    assert "role" in refusal(stack, "volume", "rm", "data", *where)
    assert guest.output("echo", "unharmed") == "unharmed"
