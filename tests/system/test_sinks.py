"""A project's records reach its sinks, in order and at least once."""

import pytest

from rig.api import API, SANDBOXES
from rig.egress import set_secret
from rig.metrics import metrics, operator
from rig.people import answer, approvals
from rig.records import stream
from rig.sinks import (
    SIGNING_KEY,
    SINKS,
    START,
    Hook,
    Rsyslog,
    add,
    assert_all_arrive,
    described,
    judge,
)
from rig.waiting import eventually, wait_until

TOKEN = "the-collectors-token"


@pytest.fixture
def admin(team):
    yield team.admin
    for each in team.admin.request("GET", SINKS).expect(200)["sinks"]:
        team.admin.request("DELETE", f"{SINKS}/{each['name']}").expect(204)
    for each in team.admin.ids():
        team.stack.output("release", each)


@pytest.fixture
def rsyslog(outside, scratch):
    with Rsyslog(outside, scratch / "rsyslog") as server:
        yield server


def failure_of(admin, name):
    return wait_until(lambda: described(admin, name).get("failure"), f"{name} is failing")


def trip(sandbox):
    sandbox.detach("curl", "http://ok.test/wire")
    wait_until(lambda: "quarantine_snapshot" in sandbox.get(), "it has tripped")


def test_every_record_arrives_through_an_outage_and_a_kill(stack, team, admin, outside, rsyslog):
    hook, collector, auditor = (
        Hook(outside, "/hook"),
        Hook(outside, "/v1/logs"),
        team.key(role="auditor"),
    )
    for token, *arguments in [
        (SIGNING_KEY, "hook", "webhook", hook.url),
        (TOKEN, "otel", "otlp", "https://ok.test", "--token"),
        (rsyslog.certificate_for("sender.test"), "siem", "syslog", rsyslog.url, "--token"),
    ]:
        team.output(
            admin, "sink", "add", *arguments, "--since", START, input=f"{token}\r\n".encode()
        )
    set_secret(admin, "crm", "a-secret-value", "api.test").expect(200)
    sandbox = team.add("ada").create(secrets=[{"name": "crm"}])
    wait_until(lambda: rsyslog.records() and hook.records() and collector.logs(), "each has some")

    rsyslog.close()
    hook.status = collector.status = 503
    ada = sandbox.client
    sandbox.sh("curl -s https://api.test/; curl -s no.test; echo an-argument >/dev/null")
    # More than a batch.
    for number in range(150):
        set_secret(admin, f"many-{number % 3}", "a-secret-value", "api.test").expect(200)
        ada.request("PATCH", sandbox.path, {"labels": {"n": "x" * 200}}).expect(200)
    assert "it answers 503" in failure_of(admin, "hook")
    assert "refused" in failure_of(admin, "siem")
    assert "it answers 503" in team.output(admin, "sink", "ls")
    watcher = operator(stack)
    eventually(lambda: metrics(watcher)["bulkhead_failing_sinks"], 3)

    stack.daemon("api").kill()
    admin.await_service()
    rsyslog.run()
    hook.status = collector.status = 200
    sandbox.delete()
    eventually(lambda: [each for each in team.json(admin, "sink", "ls") if "failure" in each], [])
    for received in (hook.records, collector.logs, rsyslog.records):
        assert_all_arrive(auditor, received)
    assert metrics(watcher)["bulkhead_failing_sinks"] == 0

    events = [each["record"] for each in hook.records() if each["kind"] == "lifecycle"]
    assert {"sink.failing", "sink.recovered"} <= {each["type"] for each in events}
    assert {each["kind"] for each in hook.records()} == {"action", "lifecycle", "egress", "secret"}
    assert ["warning", "bulkhead", "egress"] in [line[:3] for line in rsyslog.lines()]
    assert "an-argument" not in str(hook.records())
    assert "an-argument" in str(stream(ada))
    assert {each.get("Authorization") for each in collector.accepted} == {f"Bearer {TOKEN}"}
    assert judge("otlp", collector.bodies()) is None
    assert "logRecord" in judge("otlp", [{"resourceLogs": [{"scopeLogs": [{"logRecord": []}]}]}])
    signed = [
        {"key": SIGNING_KEY, "body": each.body.decode(), "fields": dict(each.fields)}
        for each in hook.accepted
    ]
    assert judge("webhook", signed) is None
    assert "No matching signature" in judge("webhook", [signed[0] | {"body": "{}"}])
    everything = stack.dump_database(), stack.log("api"), stack.log("credd"), stream(admin)
    assert [each for each in (TOKEN, SIGNING_KEY[6:], "PRIVATE") if each in str(everything)] == []


def test_ocsf_validates_and_a_chat_gets_a_guests_words_as_text(stack, team, admin, outside):
    hook, chat = Hook(outside, "/ocsf"), Hook(outside, "/T0/the-secret-path")
    add(admin, "ocsf", "webhook", hook.url, token=SIGNING_KEY, format="ocsf").expect(200)
    team.output(admin, "sink", "add", "chat", "chat", input=chat.url.encode())
    assert described(admin, "chat")["url"] == "https://ok.test"
    team.output(admin, "sink", "test", "chat")
    set_secret(admin, "crm", "a-secret-value", "api.test").expect(200)
    policy = {"allow": ["ok.test"], "ask": ["no.test"], "tripwires": ["http://ok.test/wire"]}
    sandbox = team.add("ada").create(egress=policy, secrets=[{"name": "crm"}])
    sandbox.sh(
        "curl -s https://api.test/ ok.test six.test 203.0.113.20; getent hosts _x.test; true"
    )
    sandbox.detach("curl", "-g", "http://no.test/<!channel>`@here&www.evil.test")
    (approval,) = wait_until(lambda: approvals(admin), "the request waits")
    answer(sandbox.client, approval, "deny").expect(200)
    team.key().request("POST", f"{API}/logout")
    trip(sandbox)

    wait_until(lambda: "Tripwire set off" in chat.text(), "the chat has heard")
    headlines = [each.partition(" in ")[0] for each in chat.text().splitlines() if " in `" in each]
    assert headlines == [
        "Test from Bulkhead",
        "Approval needed",
        "Approval denied",
        "Tripwire set off",
    ]
    assert f"bulkhead approval grant {approval['id']}`" in chat.text()
    assert "evil[.]test" in chat.text()
    assert [each for each in ("<!", "`@", "@here", "://", ".test") if each in chat.text()] == []
    assert "the-secret-path" not in str(
        [stream(admin), stack.dump_database(), stack.log("gatewayd")]
    )

    classes = {1007, 2004, 3002, 4001, 4003, 6003}
    eventually(lambda: {each["class_uid"] for each in hook.records()}, classes)
    assert judge("ocsf", hook.records()) is None
    assert "severity_id" in judge("ocsf", [hook.records()[0] | {"severity_id": 7}])


def test_syslog_that_turns_the_client_away_has_not_taken_the_records(team, admin, rsyslog):
    for token in ({}, {"token": rsyslog.certificate_for("stranger.test")}):
        add(admin, "siem", "syslog", rsyslog.url, since=START, **token).expect(200)
        admin.request("POST", f"{SINKS}/siem/test").expect_error(422, "sink_failed", "ok.test")
    assert (described(admin, "siem")["delivered"], rsyslog.records()) == (0, [])
    add(admin, "siem", "syslog", rsyslog.url, token=rsyslog.certificate_for("sender.test")).expect(
        200
    )
    assert_all_arrive(team.key(role="auditor"), rsyslog.records)


def test_batches_shrink_for_a_server_with_a_low_limit(stack, team, admin, outside):
    hook = Hook(outside, "/small")
    hook.most = 60_000
    for _ in range(100):
        set_secret(admin, "again", "a-secret-value", "api.test").expect(200)
    add(admin, "small", "webhook", hook.url, token=SIGNING_KEY, since=START).expect(200)
    assert_all_arrive(team.key(role="auditor"), hook.records)
    assert len(outside.ok.requests[0].body) > hook.most

    # As if api had been killed between credd's part of a change and its own.
    stack.sql("UPDATE sinks SET version = repeat('a', 20) WHERE name = 'small'")
    team.key()
    assert "add it again" in failure_of(admin, "small")


def test_a_sink_stops_with_whoever_added_it_and_loses_nothing(team, admin, outside):
    hooks = {name: Hook(outside, f"/{name}") for name in ("person", "service")}
    adders = {"person": team.add("ada", "project-admin"), "service": team.key(role="project-admin")}
    for name, hook in hooks.items():
        add(adders[name], name, "webhook", hook.url, token=SIGNING_KEY, since=START).expect(200)
        wait_until(hook.records, "it has records")
    admin.request("PUT", f"{API}/users/ada/grants/shop", {"role": "user"}).expect(200)
    admin.request("DELETE", f"{API}/keys/{adders['service'].id}").expect(204)
    for name in hooks:
        assert "lost access" in failure_of(admin, name)
    set_secret(admin, "afterwards", "a-secret-value", "api.test").expect(200)
    auditor = team.key(role="auditor")
    for name, hook in hooks.items():
        assert "afterwards" not in str(hook.records())
        add(admin, name, "webhook", hook.url, token=SIGNING_KEY).expect(200)
        assert_all_arrive(auditor, hook.records)


def test_a_sink_passes_the_gateways_checks_and_its_token_is_no_sandboxs(admin, outside):
    for url, cause in [
        ("https://private.test/", "internal"),
        ("https://loopback.test/", "internal"),
        ("https://untrusted.test/", "not trusted"),
        ("https://ok.test/redirect?to=https://no.test/", "answers 302"),
    ]:
        add(admin, "out", "otlp", url, token=TOKEN, kinds=["egress"]).expect(200)
        admin.request("POST", f"{SINKS}/out/test").expect_error(422, "sink_failed", cause)
    assert (outside.private.connections, outside.no.connections, len(outside.ok.requests)) == (
        0,
        0,
        1,
    )

    collector = Hook(outside, "/logs")
    add(
        admin, "out", "otlp", collector.url, token=TOKEN, header="X-Key: {}", kinds=["egress"]
    ).expect(200)
    admin.request("POST", f"{SINKS}/out/test").expect(204)
    assert collector.accepted[0].get("X-Key") == TOKEN
    uses = [each for _, each, _ in stream(admin, kinds="secret") if each.get("event") == "use"]
    assert (uses[-1]["secret"], uses[-1]["scope"], uses[-1]["host"]) == ("out", "sink", "ok.test")
    assert admin.request("GET", f"{API}/secrets").expect(200)["secrets"] == []
    admin.request("POST", SANDBOXES, {"secrets": [{"name": "out"}]}).expect_error(
        404, "secret_not_found"
    )

    collector.answer = {"partialSuccess": {"rejectedLogRecords": "1"}}
    add(admin, "out", "otlp", collector.url).expect(200)
    wait_until(lambda: described(admin, "out").get("rejected"), "the rejection is counted")


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ({"type": "kafka"}, "webhook, otlp, syslog or chat"),
        ({"type": "webhook", "url": "http://ok.test/", "token": SIGNING_KEY}, "https://"),
        ({"type": "webhook", "url": "https://ok.test/"}, "at least 16 bytes"),
        ({"type": "webhook", "url": "https://ok.test/", "token": "whsec_%" * 9}, "base64"),
        ({"type": "otlp", "url": "https://ok.test/a b"}, "https://"),
        ({"type": "otlp", "url": "https://ok.test", "token": "one\r\nX-Two: 2"}, "ASCII"),
        (
            {"type": "otlp", "url": "https://ok.test", "token": TOKEN, "header": "A: {}\r\nB: c"},
            "header",
        ),
        ({"type": "otlp", "url": "https://ok.test", "kinds": ["facts"]}, "kinds"),
        ({"type": "otlp", "url": "https://ok.test", "format": "cef"}, "json or ocsf"),
        ({"type": "otlp", "url": "https://ok.test", "since": "2100-01-01T00:00:00Z"}, "future"),
        ({"type": "syslog", "url": "udp://ok.test"}, "tls://"),
        ({"type": "chat", "url": "https://ok.test/secret"}, "as the token"),
    ],
)
def test_a_wrong_definition_names_its_fault_and_leaves_the_sink(careful, definition, cause):
    before = described(careful, "kept")
    careful.request("PUT", f"{SINKS}/kept", definition).expect_error(400, "invalid_argument", cause)
    assert described(careful, "kept") == before


@pytest.fixture(scope="module")
def careful(stack):
    client = stack.client(role="project-admin")
    add(client, "kept", "otlp", "https://ok.test", kinds=["egress"]).expect(200)
    yield client
    client.request("DELETE", f"{SINKS}/kept").expect(204)
    client.request("DELETE", f"{SINKS}/kept").expect_error(404, "not_found", "kept")


def test_the_project_file_describes_a_sink_and_a_project_has_eight(team, admin, scratch):
    file = scratch / "bulkhead.yaml"
    file.write_text("sinks:\n- name: otel\n  type: otlp\n  url: https://ok.test\n  kinds: egress\n")
    made = team.json(admin, "sink", "add", "otel", "--file", file, "--format", "ocsf")
    assert (made["url"], made["kinds"], made["format"]) == (
        "https://ok.test/v1/logs",
        ["egress"],
        "ocsf",
    )
    assert 'no sink "other"' in team.refusal(admin, "sink", "add", "other", "-f", file)
    for number in range(7):
        add(admin, f"more-{number}", "otlp", "https://ok.test", kinds=["egress"]).expect(200)
    assert "may have 8 sinks" in team.refusal(
        admin, "sink", "add", "ninth", "syslog", "tls://ok.test"
    )
    assert 'no sink "ninth"' in team.refusal(admin, "sink", "rm", "ninth")
    assert len(team.json(admin, "sink", "ls")) == 8
