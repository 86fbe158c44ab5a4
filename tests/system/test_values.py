"""Who sees variables' values and commands' arguments, and who sees what is about the whole host."""

import json
import pwd

import pytest

from rig import ipc
from rig.api import API, SANDBOXES, TEMPLATES, Client
from rig.e2b import Wire, token_of
from rig.egress import records
from rig.metrics import operator
from rig.templates import BUILDS, build
from rig.waiting import LONG, wait_until

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def team(stack):
    """A user, an auditor, and an auditor whom an admin lets read values."""
    admin, user, auditor = (
        stack.client("valued", role=role) for role in ("admin", "user", "auditor")
    )
    wanted = {"name": "trusted", "role": "auditor", "reads_values": True}
    made = admin.request("POST", f"{API}/keys", wanted)
    yield user, auditor, Client(stack.url, made.json.get("key"))
    user.delete_all()
    user.delete_templates()


@pytest.fixture(scope="module")
def sandbox(team):
    return Wire(team[0]).create(envVars={"TOKEN": PASSWORD})


def commands(client, sandbox=None):
    return [
        each["details"]
        for each in records(client, "actions", sandbox)
        if each["action"] == "command"
    ]


def test_the_chain_and_auditors_get_a_commands_program_and_digest(stack, team, sandbox):
    user, auditor, trusted = team
    line = f"true git clone https://ann:{PASSWORD}@ok.test/r.git"
    for _ in range(2):
        Wire(user).start(line, token_of(sandbox))
    sandbox.output(shell=line)
    sandbox.output("true", PASSWORD)
    user.request("POST", sandbox.commands, {"argv": [line]}).expect(422)

    chain = b"".join(each.read_bytes() for each in (stack.state_dir / "credd/audit").iterdir())
    assert sandbox.id.encode() in chain
    assert PASSWORD.encode() not in chain
    assert not [
        each for each in (stack.state_dir / "log").iterdir() if PASSWORD in each.read_text()
    ]

    hidden, whole = commands(auditor, sandbox), commands(user, sandbox)
    assert PASSWORD not in json.dumps(records(auditor, "actions"))
    assert [each["program"] for each in hidden] == ["/bin/sh"] * 3 + ["true"] * 2
    digests = [each["digest"] for each in hidden]
    assert (digests[0] == digests[1], len(set(digests))) == (True, 4)
    assert [each.get("shell") or each["argv"][-1] for each in whole] == [line] * 3 + [
        PASSWORD,
        line,
    ]
    assert commands(trusted, sandbox) == whole


def test_a_digest_is_the_projects_own_and_vouches_for_the_text(stack, team, sandbox, guest):
    for each in (sandbox, guest):
        each.output("echo", "alike")
    ours, theirs = commands(team[0], sandbox)[-1], commands(guest.client, guest)[-1]
    assert (ours["argv"] == theirs["argv"], ours["digest"] == theirs["digest"]) == (True, False)

    stack.sql(
        "UPDATE command_texts SET text = replace(text, 'alike', 'other') "
        f"WHERE digest = '{ours['digest']}'"
    )
    assert "argv" not in commands(team[0], sandbox)[-1]


def test_a_command_that_is_in_the_chain_whole_is_hidden_from_auditors_too(stack):
    """Such are the records of the first release."""
    user, auditor = (stack.client("older", role=role) for role in ("user", "auditor"))
    record = {"action": "command", "result": "ok", "organisation": "tests", "project": "older"}
    details = [{"argv": ["git", PASSWORD]}, {"shell": PASSWORD}]
    api = pwd.getpwnam("bulkhead-api")
    with ipc.connect(stack.socket("credd"), api.pw_uid, api.pw_gid) as connection:
        ipc.call(
            connection, "audit.append", records=[record | {"details": each} for each in details]
        )
    assert commands(user) == details
    assert commands(auditor) == [{"program": "git"}, {"program": "/bin/sh"}]


@pytest.fixture(scope="module")
def template(team):
    """Its start command works in the memory that it is built with, and fails in more."""
    small = "[ $(awk '/MemTotal/ {print $2}' /proc/meminfo) -lt 131072 ]"
    start = ["sh", "-c", f"{small} && touch /tmp/up || {{ echo {PASSWORD}; exit 1; }}"]
    dockerfile = f"FROM base\nENV TOKEN={PASSWORD}\n"
    build(team[0], "valued", dockerfile, start=start, ready=["cat", "/tmp/up"]).succeeded()
    return "valued"


def test_an_auditor_gets_the_names_of_variables(team, sandbox, template):
    user, auditor, trusted = team
    failed = build(user, "failing", f"FROM base\nRUN false {PASSWORD}\n").failed(PASSWORD)

    for target, name in [
        (sandbox.path, "TOKEN"),
        (SANDBOXES, "TOKEN"),
        (TEMPLATES, "TOKEN"),
        (f"{TEMPLATES}/{template}", '"sh"'),
        (BUILDS, "failed"),
        (f"{BUILDS}/{failed.id}", "failed"),
    ]:
        hidden, *others = (
            json.dumps(each.request("GET", target).expect(200)) for each in (auditor, trusted, user)
        )
        assert (name in hidden, PASSWORD in hidden) == (True, False), target
        assert [PASSWORD in each for each in others] == [True, True], target
    assert sandbox.sh("echo $TOKEN") == PASSWORD


@pytest.mark.long
def test_what_a_start_command_prints_reaches_neither_an_auditor_nor_the_log(stack, team, template):
    def problem(client):
        pools = client.request("GET", f"{API}/pools").expect(200)["pools"]
        return "".join(each.get("problem", "") for each in pools)

    user, auditor, trusted = team
    options = ("--memory", "192M", "--organisation", "tests", "--project", "valued")
    stack.output("pool", "set", template, "1", *options)
    try:
        wait_until(lambda: PASSWORD in problem(user), "the pool has failed", 3 * LONG)
        shown = [problem(trusted), problem(auditor), stack.log("api")]
    finally:
        stack.output("pool", "set", template, "0", *options)
    assert all("start command has failed" in each for each in shown)
    assert [PASSWORD in each for each in shown] == [True, False, False]


def test_only_roots_organisation_reads_the_metrics_and_the_chains_head(stack):
    stranger = stack.client(organisation="another", role="admin")
    for method, target in [("GET", f"{API}/metrics"), ("POST", f"{API}/audit/verify")]:
        stranger.request(method, target).expect_error(403, "permission_denied", "whole host")
        operator(stack).request(method, target).expect(200)
