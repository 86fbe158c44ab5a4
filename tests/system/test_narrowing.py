"""From its first use of something marked, a sandbox has only what that profile allows too."""

import contextlib
import json

import pytest

from rig.api import API, SNAPSHOTS
from rig.e2b import Wire
from rig.egress import curl, set_secret
from rig.outside import NO
from rig.racing import racing
from rig.stack import Stack
from rig.templates import build
from rig.waiting import eventually, wait_until

pytestmark = pytest.mark.long

INSIDE, OUTSIDE = "http://ok.test/hello", "http://no.test/hello"
OPEN = {"allow": ["ok.test", "no.test"]}
MARKED = OPEN | {"narrow": [f"internal={INSIDE}"]}


@pytest.fixture(scope="module")
def stack(workspace, internet):
    """One that has the profile."""
    file = workspace / "internal.json"
    file.write_text(json.dumps({"profiles": {"internal": {"allow": ["ok.test", "api.test"]}}}))
    settings = internet.settings | {"egress.policy_file": str(file)}
    with contextlib.closing(Stack(workspace / "narrowing", settings)) as own:
        own.up()
        yield own


def assert_narrowed(sandbox, by):
    status, text = curl(sandbox, OUTSIDE)
    assert (status, f"narrowed to the profile internal by {by}" in text) == (403, True), text


def test_nothing_sent_after_marked_data_arrives_in_a_fork_or_after_a_kill(stack, api, outside):
    with racing(outside, NO) as race:
        parent = api.create(egress=MARKED | {"allow": [*OPEN["allow"], race.rule]})
        (fork,) = parent.fork(count=1)
        assert (race.run(fork, INSIDE), race.late) == ("hello", 0)
        race.run(parent, OUTSIDE)
        eventually(lambda: race.late, 17)
    outside.forget()
    for name in ("gatewayd", "credd", "netd", "volumed", "vmd", "api"):
        stack.daemon(name).kill()
        stack.describe(name)
    api.await_service()
    wait_until(lambda: curl(fork, INSIDE)[0] == 200, "it has egress again")
    fork.allow(internet=True, ask=["no.test"])
    for each in (fork, *fork.fork(count=1)):
        assert_narrowed(each, "the rule")
    assert (outside.no.connections, "no.test" in str(outside.resolver.asked)) == (0, False)


def test_a_secrets_mark_is_inherited_and_only_an_admin_lifts_it(stack, api, outside):
    set_secret(api, "crm", "the-value", "api.test", narrow="internal").expect(200)
    assert set_secret(api, "crm", "a-new-value", "api.test", widen=True).expect(200)["narrow"]
    sandbox = api.create(egress=OPEN, secrets=["crm"], memory_mib=256)
    before = sandbox.snapshot()["id"]
    assert curl(sandbox, OUTSIDE)[0] == 200
    assert curl(sandbox, "https://api.test/hello")[0] == 200
    api.request("DELETE", f"{API}/secrets/crm").expect(204)
    after = sandbox.snapshot()["id"]
    sandbox.act("rollback", snapshot=before).expect(200)
    assert_narrowed(sandbox, "the secret crm")

    exported = api.request("GET", f"{SNAPSHOTS}/{after}/export").expect(200)
    imported = api.request("POST", SNAPSHOTS, exported).expect(201)["id"]
    assert_narrowed(api.create(snapshot=imported, egress=OPEN), "the secret crm")

    api.request("DELETE", f"{sandbox.path}/narrowing").expect(403)
    project = api.request("GET", f"{API}/project").expect(200)["project"]
    admin = stack.client(project, name="admin", role="admin")
    # The second time, it is already running from that snapshot.
    for _ in range(2):
        admin.request("DELETE", f"{sandbox.path}/narrowing").expect(200)
        assert curl(sandbox, OUTSIDE)[0] == 200
        sandbox.act("rollback", snapshot=after).expect(200)
        assert_narrowed(sandbox, "the secret crm")


def test_a_mark_outlasts_e2bs_options_and_its_profile(stack, api, workspace, outside):
    def restart_with(text):
        file.write_text(text)
        stack.up()
        api.await_service()

    sandbox = api.create(egress=MARKED)
    assert curl(sandbox, INSIDE)[0] == 200
    options = {"allowOut": OPEN["allow"], "denyOut": ["0.0.0.0/0"]}
    Wire(api).send("PUT", f"/sandboxes/{sandbox.id}/network", options).expect(204)
    assert_narrowed(sandbox, "the rule")

    sandbox.allow(*OPEN["allow"])
    file = workspace / "internal.json"
    profiles = file.read_text()
    try:
        restart_with("{}")
        wait_until(lambda: curl(sandbox, INSIDE)[0] == 200, "it has egress again")
        api.request("POST", f"{API}/sandboxes", {"egress": MARKED}).expect(400)
        assert_narrowed(sandbox, "the rule")
    finally:
        restart_with(profiles)


def test_a_written_volume_and_a_template_inherit_it(api, outside):
    mount = [{"name": "data", "path": "/data"}]
    api.request("POST", f"{API}/volumes", {"name": "data", "size_mib": 16}).expect(201)
    writer = api.create(egress=MARKED, volumes=mount)
    assert curl(writer, INSIDE)[0] == 200
    writer.delete()
    reader = api.create(egress=OPEN, volumes=mount)
    assert_narrowed(reader, "the rule")
    build(api, "marked", sandbox=reader.id).succeeded()
    assert_narrowed(api.create(template="marked", egress=OPEN), "the rule")


def test_data_that_was_cached_before_it_was_marked_is_fetched_again(api, outside):
    def fetches(**fields):
        outside.forget()
        build(api, "fetched", dockerfile, **fields).succeeded()
        return len(outside.ok.requests)

    dockerfile = f"FROM base\nRUN curl -sf {INSIDE} https://api.test/hello >/data || true"
    set_secret(api, "crm", "the-value", "api.test").expect(200)
    assert [fetches(egress=OPEN, secrets=["crm"]) for _ in range(2)] == [2, 0]
    assert [fetches(egress=MARKED, secrets=["crm"]) for _ in range(2)] == [2, 0]
    assert_narrowed(api.create(template="fetched", egress=OPEN), "the rule")
    set_secret(api, "crm", "the-value", "api.test", narrow="internal").expect(200)
    assert fetches(egress=OPEN, secrets=["crm"]) == 2
    assert_narrowed(api.create(template="fetched", egress=OPEN), "the secret crm")


def test_a_setup_that_ran_before_its_secret_was_marked_runs_again(developer, api, outside):
    def sets_up(name):
        result = developer.cli("work", name, "--trust", "--", "true")
        assert result.returncode == 0, result.stderr
        return b"setup:" in result.stderr

    set_secret(api, "crm", "the-value", "api.test").expect(200)
    text = "memory: 256M\nsecrets: crm\nsetup: curl -sf https://api.test/hello >/root/data\n"
    developer.begin("app", {"bulkhead.yaml": text})
    assert [sets_up(name) for name in "ab"] == [True, False]
    set_secret(api, "crm", "the-value", "api.test", narrow="internal").expect(200)
    assert [sets_up(name) for name in "cd"] == [True, False]
    sandboxes = api.request("GET", f"{API}/sandboxes").expect(200)["sandboxes"]
    assert sorted(each["name"] for each in sandboxes if "narrowed" in each) == ["c", "d"]


def test_a_profile_that_does_not_exist_is_refused(api):
    body = {"egress": {"narrow": ["none=ok.test"]}}
    api.request("POST", f"{API}/sandboxes", body).expect_error(
        400, "invalid_argument", "no profile"
    )


def test_an_uninspected_connection_narrows_before_it_is_made(api, outside):
    with outside.server(lambda connection: connection.sendall(b"data")) as port:
        rule = f"tcp://ok.test:{port}"
        sandbox = api.create(egress={"allow": [rule, "no.test"], "narrow": [f"internal={rule}"]})
        assert curl(sandbox, OUTSIDE)[0] == 200
        # The profile lacks that port.
        assert sandbox.run("bash", "-c", f"cat </dev/tcp/ok.test/{port}").stdout == b""
    assert_narrowed(sandbox, f"the rule {rule}")
