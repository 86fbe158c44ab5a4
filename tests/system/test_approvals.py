"""What a policy or a binding asks about waits for a person, and a project's ceiling bounds it."""

import contextlib

import pytest

from rig.api import API, Events
from rig.egress import await_record, curl, python, records, set_secret
from rig.people import answer, approvals, seen_by
from rig.terminal import Terminal
from rig.waiting import eventually, wait_until
from test_secret_logins import for_sshd

APPROVAL_PENDING = (
    "an approval is pending; try again once someone has run `bulkhead approval grant %s`"
)
HELLO = "https://ok.test/hello"


@pytest.fixture
def one(team):
    return team.add("one")


def begin(sandbox, *arguments):
    return sandbox.start("curl", "-sS", "-w", " %{http_code}", *arguments)


def await_pending(client, count=1):
    return wait_until(
        lambda: (found := approvals(client)) and len(found) == count and found[-1],
        f"{count} approvals are pending",
    )


def held(sandbox, approver, *arguments, verb="grant", **terms):
    """Answers a request that has to wait. Returns what it was asked for, and what curl prints."""
    with begin(sandbox, *arguments) as running:
        approval = await_pending(sandbox.client)
        answer(approver, approval, verb, **terms).expect(200)
        return approval["rule"], running.finish().stdout.decode()


def test_a_held_request_completes_after_a_grant_and_nothing_left_before(team, one, outside):
    sandbox = one.create(egress={"ask": ["*"]})
    with contextlib.ExitStack() as running:
        events = running.enter_context(Events(one, "GET", f"{API}/events"))
        curls = [running.enter_context(begin(sandbox, f"{HELLO}?n={n}")) for n in range(2)]
        assert events.next_event()[1]["type"] == "approval.requested"
        eventually(lambda: [each["count"] for each in approvals(one)], [2])
        (approval,) = team.json(one, "approval", "ls")["approvals"]
        assert approval["rule"] == "GET https://ok.test/hello"
        assert (outside.resolver.asked, outside.ok.connections, outside.ok.requests) == ([], 0, [])

        team.output(one, "approval", "grant", approval["id"])
        assert [each.finish().stdout for each in curls] == [b"hello 200"] * 2
    assert (bool(outside.resolver.asked), len(outside.ok.requests)) == (True, 2)
    (record,) = (each for each in records(one, "actions") if each["action"] == "approval.grant")
    assert (record["user"], record["details"]["rule"]) == ("one", approval["rule"])

    # It outlasts a suspend, and is no wider than what was asked for.
    sandbox.suspend()
    sandbox.resume()
    assert curl(sandbox, HELLO) == (200, "hello")
    rule, printed = held(sandbox, one, "-X", "DELETE", HELLO, verb="deny")
    assert (rule, "has been denied" in printed) == ("DELETE https://ok.test/hello", True)
    assert curl(sandbox, "-X", "DELETE", HELLO)[0] == 403
    assert {each.method for each in outside.ok.requests} == {"GET"}

    team.output(one, "approval", "deny", approval["id"])
    assert curl(sandbox, HELLO)[0] == 403


def test_a_grant_may_be_for_once_or_for_a_time(team, one, outside):
    sandbox = one.create(egress={"allow": ["ok.test"], "ask": ["POST https://ok.test"]})
    assert (curl(sandbox, HELLO)[0], approvals(one)) == (200, [])
    post = ("-d", "a=b", HELLO)

    for _ in range(2):
        assert held(sandbox, one, *post, once=True)[1].endswith(" 200")
    assert [each.body for each in outside.ok.requests[1:]] == [b"a=b"] * 2
    assert held(sandbox, one, *post, duration_ms=3000)[1].endswith(" 200")
    eventually(lambda: approvals(one, "state=granted"), [])
    assert held(sandbox, one, *post, verb="deny")[1].endswith(" 403")
    assert len(outside.ok.requests) == 4


def test_nothing_is_sent_for_a_client_that_has_left_or_a_path_that_no_rule_names(one, outside):
    sandbox = one.create(egress={"ask": ["*"]})
    for path in ("/a*", "/a/../b"):
        status, text = curl(sandbox, "--path-as-is", f"https://ok.test{path}")
        assert (status, "ambiguous" in text, approvals(one)) == (403, True, [])

    pid = sandbox.detach("curl", "--http1.1", "-d", "first", HELLO)
    approval = await_pending(one)
    sandbox.command("DELETE", pid).expect(204)
    await_record(sandbox, allowed=False, reason=APPROVAL_PENDING % approval["id"])
    answer(one, approval, once=True).expect(200)
    assert curl(sandbox, "-d", "second", HELLO)[0] == 200
    assert [each.body for each in outside.ok.requests] == [b"second"]


def test_another_protocol_waits_too(one, outside):
    greeted = []

    def greet(connection):
        greeted.append(True)
        connection.sendall(b"welcome")

    with outside.server(greet) as port:
        sandbox = one.create(egress={"ask": ["*"]})
        program = f"import socket; print(socket.create_connection(('ok.test', {port})).recv(7))"
        with sandbox.start("python3", "-c", program) as running:
            approval = await_pending(one)
            assert (approval["rule"], greeted, outside.resolver.asked) == (
                f"tcp://ok.test:{port}",
                [],
                [],
            )
            answer(one, approval).expect(200)
            assert running.finish().stdout == b"b'welcome'\n"


def test_a_project_says_who_approves_and_a_sandbox_may_ask_only_so_much(stack, team, one):
    two, lead = team.add("two"), team.add("lead", "project-admin")
    sandbox = one.create(egress={"ask": ["*"]})
    flood = """
import socket
for n in range(17):
    (asking := socket.create_connection(("ok.test", 80))).sendall(
        f"GET /{n} HTTP/1.1\\r\\nHost: ok.test\\r\\n\\r\\n".encode())
    globals().setdefault("all", []).append(asking)
import select
print(select.select(all, [], [])[0][0].recv(999).decode())
"""
    assert "16 pending" in python(sandbox, flood)
    first, second, *_ = pending = approvals(one)
    assert (len(pending), approvals(two)) == (16, [])
    answer(two, first).expect(404)
    sandbox.act("share", user="two").expect(200)
    answer(two, first).expect_error(403, "permission_denied", "owner")

    team.output(team.admin, "project", "approvals", "shop", "--owners", "no")
    answer(one, first).expect_error(403, "permission_denied", "ask an admin")
    terminal = Terminal(stack, "approval", "watch", env=team.environment(lead))
    try:
        assert first["rule"].encode() in terminal.type(b"", until=b"[s]kip?")
        assert second["rule"].encode() in terminal.type(b"h\n", until=b"[s]kip?")
    finally:
        terminal.close()
    (granted,) = approvals(one, "state=granted")
    assert (granted["id"], granted["decided_by"]) == (first["id"], "lead")


def test_a_projects_ceiling_applies_at_once_and_no_grant_exceeds_it(team, one, outside):
    sandbox = one.create(egress={"allow": ["api.test"], "ask": ["*"]})
    assert held(sandbox, one, "https://no.test/hello")[1] == "hello 200"
    ceiling = (team.admin, "project", "ceiling", "shop")

    team.output(*ceiling, "--allow", "ok.test", "--ask", "api.test")
    outside.forget()
    status, text = curl(sandbox, "https://no.test/hello")
    assert (status, "ceiling" in text, approvals(one), outside.no.requests) == (403, True, [], [])
    assert held(sandbox, one, "https://api.test/hello")[1] == "hello 200"
    assert team.json(one, "project", "ceiling", "shop")["ceiling"]["allow"] == ["ok.test"]
    assert "admin" in team.refusal(one, "project", "ceiling", "shop", "--reset")

    set_secret(one, "token", "the-value", "no.test").expect(200)
    assert "ceiling" in team.refusal(one, "secret", "test", "token")
    team.output(*ceiling, "--reset")
    team.output(one, "secret", "test", "token", "--path", "/hello")
    assert curl(sandbox, "https://no.test/hello") == (200, "hello")


def test_a_binding_asks_before_its_secret_is_used(team, one, outside):
    setting, value = ("secret", "set", "token", "--host", "api.test"), {"input": b"the-value"}
    for asks in ((), ("--ask", "DELETE", "--ask", "push"), ()):
        team.output(one, *setting, *asks, **value)
    assert "--widen" in team.refusal(one, *setting, "--ask", "push", **value)
    sandbox, target = one.create(secrets=["token"]), "https://api.test/hello"
    assert (curl(sandbox, target)[0], approvals(one)) == (200, [])
    outside.forget()

    with begin(sandbox, "-X", "DELETE", target) as running:
        approval = await_pending(one)
        assert (approval["secret"], outside.ok.requests) == ("token", [])
        answer(one, approval, once=True).expect(200)
        assert running.finish().stdout.endswith(b" 200")
    assert [each.get("Authorization") for each in outside.ok.requests] == ["Bearer the-value"]

    for arguments in (("-X", "DELETE", target), ("-d", "", "https://api.test/a/git-receive-pack")):
        assert held(sandbox, one, *arguments, verb="deny")[1].endswith(" 403")
    assert curl(sandbox, "-d", "", f"{target}?_method=DELETE")[0] == 403
    curl(sandbox, "-H", "X-HTTP-Method-Override: DELETE", "-d", "", target)
    assert [each.method for each in outside.ok.requests] == ["DELETE", "POST"]
    assert not outside.ok.requests[1].get("X-HTTP-Method-Override")
    bad = set_secret(one, "bad", "a value", {"host": "api.test", "ask": ["delete"]})
    bad.expect_error(400, "invalid_argument", "capitals")


def test_a_command_by_ssh_is_shown_whole_before_it_runs(api, keeper, sshd):
    keeper.set("deploy", sshd.key, **for_sshd(sshd, command="*", ask="push"))
    sandbox = api.create(secrets=["deploy"])
    ssh = ("ssh", "-p", str(sshd.port), "api.test")

    hidden = sandbox.run(*ssh, "id" + " " * 300 + "; touch made")
    assert (b"one printable line" in hidden.stderr, approvals(api)) == (True, [])
    with sandbox.start(*ssh, "id -un") as running:
        approval = await_pending(api)
        assert (approval["secret"], approval["command"]) == ("deploy", "id -un")
        answer(api, approval).expect(200)
        assert running.finish().stdout == b"git\n"


@pytest.mark.long
def test_after_two_minutes_the_agent_is_told_and_a_later_try_passes(team, one, outside):
    set_secret(one, "token", "the-value", {"host": "api.test", "ask": ["*"]}).expect(200)
    sandbox = one.create(egress={"ask": ["*"]}, secrets=["token"])
    targets = (HELLO, "https://api.test/hello")
    with begin(sandbox, targets[0]) as first, begin(sandbox, targets[1]) as second:
        told = b"".join(each.finish().stdout for each in (first, second)).decode()
    assert (told.count(" 403"), told.count("pending"), outside.ok.requests) == (2, 2, [])

    for approval in approvals(one):
        assert approval["id"] in told
        answer(team.admin, approval).expect(200)
    eventually(lambda: [curl(sandbox, each)[0] for each in targets], [200, 200])
    assert seen_by(team.admin, sandbox).get()["egress"] == {"ask": ["*"]}
