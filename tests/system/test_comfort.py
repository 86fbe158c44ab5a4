"""Names, labels, small changes to a policy, resizing, filters of the audit, and contexts."""

import json
import os

import pytest

from rig.api import API, SANDBOXES
from rig.egress import await_record, curl, records, set_secret

SMALL = ("--memory", "256M")


def test_a_name_or_the_start_of_an_id_stands_for_a_sandbox(stack, developer, api):
    made = developer.output("create", *SMALL, "--name", "web", "--label", "team=a")

    assert (
        developer.output("exec", "-w", "/tmp", "-e", "A=1", "web", "sh", "-c", "echo $A $PWD")
        == "1 /tmp"
    )
    assert json.loads(developer.output("inspect", "--json", made[:4]))["name"] == "web"
    assert "there is no sandbox" in developer.fails("rm", made[:3])
    assert "did you mean web?" in developer.fails("rm", "wbe")
    row = developer.output("ls").split("\n")[1].split()
    assert (row[:3], row[5], row[7][-1], row[8]) == (
        [made, "running", "web"],
        "256M",
        "s",
        "team=a",
    )
    assert developer.output("ls", "-q") == made

    assert made in developer.fails("create", "--name", "web")
    assert "taken for an id" in developer.fails("create", "--name", "a" * 20)
    assert stack.client().request("GET", f"{SANDBOXES}?match=web").expect(200)["sandboxes"] == []
    developer.output("set", "web", "--name", "old")
    developer.output("rm", "old")
    developer.output("create", *SMALL, "--name", "old")
    assert len(api.ids()) == 1


def test_labels_change_and_choose_sandboxes(developer, api):
    parent = api.create(memory_mib=256, labels={"a": "1", "b": "1"}, env={"X": "1", "Y": "1"})
    developer.output("set", parent.id, "--label", "c=1", "--remove-label", "b")
    developer.output("fork", parent.id, "--count=2", "--name=job", "--label=a=2", "-e", "Y=2")

    assert parent.get()["labels"] == {"a": "1", "c": "1"}
    fork = json.loads(developer.output("inspect", "--json", "job-2"))
    assert fork["labels"] == {"a": "2", "c": "1"}
    assert "job-1 already" in developer.fails("fork", parent.id, "--count=3", "--name=job")
    result = developer.cli("exec", "--label", "a=2", "--", "sh", "-c", "echo $X$Y; exit 4")
    assert (result.stdout, result.returncode) == (b"12\n12\n", 4)
    assert "not both" in developer.fails("rm", parent.id, "--label", "a=2")
    developer.output("suspend", "--label", "a=1")
    developer.output("rm", "--label", "a=2")
    assert (api.ids(), parent.state()) == ([parent.id], "suspended")


def test_rules_are_added_and_removed_and_the_rest_stay(developer, api, outside):
    sandbox = api.create(memory_mib=256, egress={"allow": ["ok.test"], "deny": ["sub.ok.test"]})

    developer.output("policy", "add", sandbox.id, "--allow", "NO.test", "--profile", "openai")

    assert [curl(sandbox, f"https://{name}.test/hello")[0] for name in ("ok", "no")] == [200, 200]
    developer.output("policy", "check", "--sandbox", sandbox.id, "https://api.openai.com/v1")
    assert "does not have" in developer.fails(
        "policy", "rm", sandbox.id, "--allow", "no.test", "--deny", "x.test"
    )
    developer.output("policy", "rm", sandbox.id, "--allow", "ok.test", "--profile", "openai")
    policy = sandbox.get()["egress"]
    assert (policy["allow"], policy["deny"], policy["profiles"]) == (
        ["no.test"],
        ["sub.ok.test"],
        [],
    )
    assert curl(sandbox, "https://ok.test/hello")[0] != 200
    changes = [each for each in records(api, "actions", sandbox) if each["action"] == "policy.set"]
    assert changes[-1]["details"]["egress"] == policy


@pytest.mark.short
def test_a_resize_keeps_the_disk_and_stays_within_the_quota(stack):
    admin = stack.client("resized", role="admin")
    admin.request("PUT", f"{API}/projects/resized/quota", {"memory_mib": 400}).expect(200)
    sandbox = admin.create(memory_mib=256)
    try:
        disk = sandbox.created["disk_mib"]
        sandbox.sh("echo kept >file; touch /run/booted")
        sandbox.act("resize", memory_mib=512).expect_error(429, "quota_exceeded")
        sandbox.act("resize", disk_mib=disk - 1).expect_error(400, "invalid_argument", "only grow")
        sandbox.act("resize", memory_mib=256).expect(200)
        assert sandbox.succeeds("test -e /run/booted")
        sandbox.suspend()

        # The lab's host has one.
        more = str(min(2, os.cpu_count()))
        stack.output("resize", sandbox.id, "--memory=384M", f"--cpus={more}", f"--disk={disk * 2}M")

        sizes = "cat file; nproc; free -m | awk '/Mem/ {print $2}'; df -m --output=size / | tail -1"
        kept, cpus, memory, size = sandbox.sh(sizes).split()
        assert (kept, cpus, int(memory) > 256, int(size) > disk) == ("kept", more, True, True)
        used = admin.request("GET", f"{API}/projects/resized/quota").expect(200)["used"]
        assert used["memory_mib"] == 384
        sandbox.suspend()
        assert sandbox.sh("nproc") == more
    finally:
        sandbox.delete()


def test_the_audit_is_filtered(developer, api, outside):
    def shown(*options):
        lines = developer.output("audit", "--json", "--sandbox", "a", *options).splitlines()
        return [json.loads(line) for line in lines]

    set_secret(api, "token", "the-value", "api.test").expect(200)
    sandbox = api.create(name="a", memory_mib=256, secrets=["token"], egress={"allow": ["ok.test"]})
    for host in ("api", "ok", "no"):
        curl(sandbox, f"https://{host}.test/hello")
    await_record(sandbox, host="no.test")
    await_record(sandbox, host="api.test", kind="request")

    assert {each["host"] for each in shown("--denied")} == {"no.test"}
    used = shown("--secret", "token")
    assert {each.get("host") for each in used} - {None} == {"api.test"}
    assert shown("--secret", "tok") == []
    key = next(each["key"] for each in shown() if "key" in each)
    assert {each["key"] for each in shown("--key", key)} == {key}
    assert shown("--since", "yesterday", "--until", "today")[:3] == shown()[:3]
    assert shown("--until", "2020-01-31") == []
    assert "is no time" in developer.fails("audit", "--until", "2030-02-30")
    assert "no record of one" in developer.fails("audit", "--sandbox", "a" * 20)
    sandbox.delete()
    assert developer.output("audit", "--sandbox", sandbox.id, "--until", "2020-01-31") == ""


def test_contexts_keep_several_installations(stack, developer, api):
    other, settings = stack.client(), dict(developer.variables)
    developer.output("context", "add", "one")
    developer.output("context", "add", "two", env=settings | {"BULKHEAD_API_KEY": other.key})
    developer.fails("context", "add", "bad", env=settings | {"BULKHEAD_API_KEY": "wrong"})
    made = api.create(memory_mib=256).id
    developer.variables |= {name: "" for name in settings if name.startswith("BULKHEAD_")}

    assert (developer.output("ls", "-q"), developer.output("ls", "-q", "--context", "two")) == (
        made,
        "",
    )
    developer.output("context", "use", "two")
    assert (developer.output("ls", "-q"), developer.output("ls", "-q", env=settings)) == ("", made)
    assert api.key not in developer.output("context", "ls", "--json")
    assert developer.sh("stat -c %a .config/bulkhead/contexts.json") == "600"
    developer.output("context", "rm", "one")
    assert "did you mean two?" in developer.fails("ls", "--context", "tow")


def test_a_slip_gets_the_nearest_name(developer):
    assert "did you mean create?" in developer.fails("craete")
    assert "did you mean policy add?" in developer.fails("policy", "ad")
    assert "did you mean --memory?" in developer.fails("create", "--mem=1G")
    assert "did you mean" not in developer.fails("frobnicate")
