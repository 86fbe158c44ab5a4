"""Audit records outlast their neighbours' noise, their own maker's, and kills."""

import contextlib
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import API, SANDBOXES, connect
from rig.e2b import Wire
from rig.egress import await_record, curl, records, set_secret
from rig.sinks import SIGNING_KEY, Hook, add
from rig.templates import build
from rig.tenant import Tenant
from rig.waiting import eventually, wait_until
from test_secrets import Line
from test_trail import actions

KINDS = ("actions", "egress", "secrets")
PACE_BURST, PACE_RATE = 5000, 100

NOISE = """
import http.client, itertools, socket, sys, time
end = time.monotonic() + float(sys.argv[1])
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.connect(("192.0.2.1", 53))
web = http.client.HTTPConnection("ok.test")
for batch in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
    for number in range(50):
        question = b"\\x07%04d%03d\\x04test\\0\\0\\1\\0\\1" % (batch, number)
        udp.send(bytes.fromhex("000100000001000000000000") + question)
    for number in range(50):
        udp.recv(512)
    web.request("GET", f"/{batch}")
    web.getresponse().read()
"""


def pause_again(sandbox, goes_on):
    """Returns the status of each call, all of which change nothing."""
    statuses = []
    with contextlib.closing(connect(sandbox.client.url)) as connection:
        while goes_on(len(statuses)):
            connection.request("POST", f"{sandbox.path}/pause", headers=sandbox.client.headers)
            reply = connection.getresponse()
            reply.read()
            statuses.append(reply.status)
    return statuses


def all_records(client):
    return {kind: records(client, kind) for kind in KINDS}


def leave_a_trail(client, name):
    set_secret(client, "token", "the-value", "api.test").expect(200)
    sandbox = client.create(egress={"allow": ["ok.test"]}, secrets=["token"])
    assert curl(sandbox, f"https://api.test/{name}")[0] == 200
    await_record(sandbox, path=f"/{name}")
    return sandbox


def test_noise_erases_no_record_and_slows_only_its_maker(spare, outside):
    spare.up({"audit.records": "1000"})
    quiet, noisy = spare.client(organisation="quiet"), spare.client("p", organisation="noisy")
    witness, talker = leave_a_trail(quiet, "early"), leave_a_trail(noisy, "evidence")
    idler = noisy.create()
    idler.pause()
    earlier = {client: all_records(client) for client in (quiet, noisy)}

    began, ended = time.monotonic(), threading.Event()
    with talker.start("python3", "-c", NOISE, "8") as guest, ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(pause_again, idler, lambda _: not ended.is_set()) for _ in range(4)]
        try:
            assert guest.finish().exit["exit_code"] == 0
            assert curl(witness, "https://api.test/meanwhile")[0] == 200
        finally:
            ended.set()
    assert {status for each in calls for status in each.result()} <= {200, 429}
    await_record(witness, path="/meanwhile")
    # Another key of the project has an allowance of its own, and the noisy one can still clean up.
    assert (
        spare.client("p", organisation="noisy").request("POST", f"{idler.path}/pause").status == 200
    )
    idler.delete()

    # A start drops whatever is due, and credd makes its index anew from the files.
    for name in ("credd", "api"):
        spare.daemon(name).kill()
        spare.describe(name)
    quiet.await_service()
    assert "are intact" in spare.output("audit", "verify")
    for client, before in earlier.items():
        after = all_records(client)
        assert {kind: after[kind][: len(before[kind])] for kind in KINDS} == before

    # A key or a sandbox has half of audit.records, and then one a second. A batch may overdraw it.
    most = 500 + time.monotonic() - began
    assert 400 < len(actions(noisy, named="sandbox.pause")) < most + 10
    assert 400 < len(records(noisy, "egress")) < most + 110


def test_a_sandbox_without_records_left_cannot_use_its_secrets(spare, outside):
    spare.up({"audit.records": "1000"})
    client = spare.client()
    set_secret(client, "token", "the-value", "api.test").expect(200)
    with Tenant(spare, client, {}, attached=["token"]) as tenant:
        line = Line(tenant)
        refusal = next(each for each in (line.get() for _ in range(1000)) if each.status != 200)
    assert (refusal.status, "audit.records" in refusal.text) == (429, True)
    uses = [each for each in records(client, "secrets") if each["event"] == "use"]
    assert len(uses) == len(outside.ok.requests) > 490
    with Tenant(spare, client, {}, attached=["token"]) as other:
        assert Line(other).get().status == 200


def put_in_debt(stack, client, project):
    """Records come back at two a second, so only a deep debt lasts on a slow host."""
    debt = {"format": 1, "time": time.time_ns() // 1000, "spent": {project: 100000}}
    api = stack.daemon("api")
    with api.frozen():
        stack.sql("DELETE FROM record_allowances")
        stack.sql(f"INSERT INTO record_allowances VALUES ('', '{json.dumps(debt)}')")
        api.kill()
    client.await_service()


def test_a_builds_log_is_paid_for_in_records_and_root_acts_where_none_are_left(spare):
    spare.up({"audit.records": "1000"})
    chatter = "FROM base\nRUN yes $(printf %0999d 0) | head -n 5000; false"
    log = build(spare.client(), "chatty", chatter).failed().log
    assert (len(log) < 500, any("audit.records" in line for line in log)) == (True, True)

    client = spare.client("spent")
    sandbox = client.create()
    put_in_debt(spare, client, "tests/spent")
    sandbox.act("pause").expect_error(429, "too_many_requests", "audit.records")
    spare.output("pause", sandbox.id)
    assert sandbox.state() == "paused"
    spare.output("rm", sandbox.id)


def test_a_sinks_outage_is_paid_for_in_records_and_a_debt_does_not_stop_the_sink(spare, outside):
    def add_event(kind):
        spare.sql(f"SELECT add_event(project_id, '{kind}', NULL, NULL, NULL) FROM sinks")

    spare.up({"audit.records": "1000"})
    admin, hook = spare.client("indebted", role="project-admin"), Hook(outside, "/hook")
    add(admin, "hook", "webhook", hook.url, token=SIGNING_KEY).expect(200)
    try:
        put_in_debt(spare, admin, "tests/indebted")
        add_event("first")
        wait_until(lambda: "first" in str(hook.records()), "it still sends")

        # api says this at its first charge to a project that is in debt.
        charged = "tests/indebted has used up its audit records"
        assert charged not in spare.log("api")
        hook.status = 503
        add_event("second")
        wait_until(lambda: charged in spare.log("api"), "the outage is charged")
    finally:
        # Later tests use this state, and count the test hosts' requests.
        spare.sql("DELETE FROM sinks")


def test_by_default_a_key_that_changes_nothing_is_slowed_down(api, sandbox):
    sandbox.pause()
    with ThreadPoolExecutor(8) as pool:
        began = time.monotonic()
        calls = [pool.submit(pause_again, sandbox, lambda made: made < 800) for _ in range(8)]
        statuses = [status for each in calls for status in each.result()]
    assert set(statuses) == {200}
    assert len(statuses) <= PACE_BURST + 8 + PACE_RATE * (time.monotonic() - began)


# Kills


def paths_on_record(client, sandbox):
    found = records(client, "egress", sandbox)
    return sorted(each["path"] for each in found if "path" in each for _ in range(each["count"]))


@pytest.mark.parametrize("victims", ["worker", "gatewayd", "gatewayd api"])
def test_a_request_that_has_left_has_a_record_whatever_is_killed(stack, api, outside, victims):
    paths = ["/first", "/once", "/twice", "/twice"]
    others = set(stack.named("gatewayd-worker"))
    gatewayd, server = stack.daemon("gatewayd"), stack.daemon("api")
    with Tenant(stack, api, {"allow": ["api.test"]}) as tenant, contextlib.ExitStack() as frozen:
        if "api" in victims:
            frozen.enter_context(server.frozen())
        line = Line(tenant)
        assert line.get(paths[0]).status == 200
        (worker,) = set(stack.named("gatewayd-worker")) - others
        frozen.enter_context(gatewayd.frozen())
        assert {line.get(path).status for path in paths[1:]} == {200}
        for name in victims.split():
            {"worker": worker, "gatewayd": gatewayd, "api": server}[name].kill()
    api.await_service()
    eventually(lambda: paths_on_record(api, tenant), paths)
    eventually(
        lambda: [each["count"] for each in records(api, "egress") if each["kind"] == "upstream"],
        [1],
    )
    eventually(lambda: list(stack.state_dir.glob(f"gatewayd/*{tenant.id}*")), [])


STEADY = """
import http.client, itertools, time
for number in itertools.count():
    try:
        web = http.client.HTTPConnection("ok.test", timeout=2)
        for each in range(20):
            web.request("GET", f"/{number % 5}")
            web.getresponse().read()
    except (OSError, http.client.HTTPException):
        time.sleep(0.1)
"""


def test_kills_amid_a_guests_requests_lose_none(stack, api, outside):
    def await_traffic():
        seen = len(outside.ok.requests)
        wait_until(lambda: len(outside.ok.requests) > seen + 30, "requests arrive")

    def unrecorded():
        served = Counter(each.path for each in outside.ok.requests)
        return served - Counter(paths_on_record(api, sandbox))

    sandbox = api.create(egress={"allow": ["ok.test"]})
    api.request(
        "POST", sandbox.commands, {"argv": ["python3", "-c", STEADY], "background": True}
    ).expect(201)
    for name in ("worker", "gatewayd", "api", "worker", "gatewayd"):
        await_traffic()
        (stack.worker(sandbox) if name == "worker" else stack.daemon(name)).kill()
    await_traffic()
    sandbox.delete()
    eventually(unrecorded, Counter())
    # A kill may come between a record and its request, but no record is there twice.
    assert len(paths_on_record(api, sandbox)) - len(outside.ok.requests) < 10


# What a record says


def test_the_largest_policy_is_on_record_whole(stack):
    admin = stack.client("wordy", role="admin")
    policy = {"internet": True, "deny": [f"{'a' * 50}.h{n}.test" for n in range(380)]}
    assert len(json.dumps(policy)) > 23 * 1024
    sandbox = admin.create(egress=policy)
    for _ in range(3):
        admin.request("PUT", f"{sandbox.path}/egress", policy).expect(200)
    admin.request("PUT", f"{API}/projects/wordy/e2b", {"egress": policy}).expect(200)
    sandbox.delete()

    noted = [each for each in actions(admin) if "egress" in each.get("details", {})]
    assert [each["action"] for each in noted] == [
        "sandbox.create",
        *["policy.set"] * 3,
        "project.e2b",
    ]
    assert all(policy.items() <= each["details"]["egress"].items() for each in noted)


def test_an_interrupted_create_is_on_record_with_its_sandbox(stack, api):
    creating = "SELECT id FROM sandboxes WHERE state = 'creating'"
    body = {"egress": {"internet": True}}
    with stack.daemon("netd").frozen(), contextlib.closing(api.send("POST", SANDBOXES, body)):
        (made,) = wait_until(lambda: stack.sql(creating), "the create has begun")
    (record,) = wait_until(lambda: actions(api, named="sandbox.create"), "it is recorded")
    assert (record["result"], record["reason"]) == ("failed", "client_left")
    assert ([record["sandbox"]], record["details"]["egress"]["internet"]) == (made, True)
    eventually(api.ids, [])


def test_each_commands_end_is_on_record(api):
    def ends():
        found = {each["details"]["pid"]: each for each in actions(api, sandbox, "command.exit")}
        begun = actions(api, sandbox, "command")
        pids = dict.fromkeys(each["details"]["pid"] for each in begun if "details" in each)
        return [found[pid] for pid in pids if pid in found]

    def detach(script):
        api.request("POST", sandbox.commands, {"shell": script, "background": True}).expect(201)

    wire = Wire(api)
    sandbox = wire.create()
    sandbox.run("sh", "-c", "sleep 0.5; exit 3")
    wire.start("exit 4", {"X-Access-Token": sandbox.created["envdAccessToken"]})
    detach("until [ -e /tmp/go ]; do sleep 0.1; done; exit 5")
    with sandbox.start("sh", "-c", "until [ -e /tmp/go ]; do sleep 0.1; done; kill -9 $$"):
        pass
    detach("sleep 1000")
    sandbox.write("/tmp/go", b"")
    eventually(lambda: [each["details"]["exit_code"] for each in ends()], [3, 4, 5, 137])
    sandbox.delete()

    first, *_, killed, last = wait_until(lambda: len(ends()) == 5 and ends(), "all have ended")
    assert first["details"]["duration_ms"] >= 400
    assert (first["details"]["program"], first["key"]) == (
        "sh",
        actions(api, sandbox, "command")[0]["key"],
    )
    assert (killed["details"]["cause"], killed["details"]["signal"]) == ("signal", 9)
    assert (last["result"], last["reason"]) == ("unknown", "sandbox_stopped")


def test_a_commands_end_is_on_record_though_api_was_killed_meanwhile(stack, api, sandbox):
    def rows():
        return stack.sql(
            f"SELECT id FROM running_commands WHERE record::text LIKE '%{sandbox.id}%'"
        )

    def ends():
        return {each["details"]["pid"]: each for each in actions(api, sandbox, "command.exit")}

    pid = sandbox.detach("sh", "-c", "until [ -e /tmp/go ]; do sleep 0.1; done; exit 5")
    wait_until(rows, "api has noted it")
    stack.daemon("api").kill()
    api.await_service()
    sandbox.write("/tmp/go", b"")
    ended = wait_until(lambda: ends().get(pid), "its end is recorded")
    assert (ended["result"], ended["details"]["exit_code"]) == ("ok", 5)
    eventually(rows, [])
