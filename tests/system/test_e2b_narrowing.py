"""E2B's network options only narrow a policy that someone has set."""

import json
from pathlib import Path

import pytest

from rig.api import API, Sandbox
from rig.e2b import Wire, host_of
from rig.egress import curl, set_secret
from rig.outside import NO, OK

EVERYTHING = "0.0.0.0/0"
HOSTS = ["ok.test", "api.test", "no.test"]
MIGRATIONS = Path(__file__).parents[2] / "services/api/store/migrations"


def header_rule(host):
    return {"rules": {host: [{"transform": {"headers": {"X-Key": "a-value-of-some-length"}}}]}}


def reaches(sandbox):
    return [each for each in HOSTS if curl(sandbox, "-k", f"https://{each}/hello")[0] == 200]


def update(sandbox, **options):
    return Wire(sandbox.client).send("PUT", f"/sandboxes/{sandbox.id}/network", options)


def fork(sandbox):
    (made,) = Wire(sandbox.client).send("POST", f"/sandboxes/{sandbox.id}/fork", {}).expect(201)
    return Sandbox(sandbox.client, {"id": made["sandbox"]["sandboxID"]})


@pytest.fixture
def wire(stack):
    wire = Wire(stack.client("narrowed", organisation="default"))
    yield wire
    wire.client.delete_all()
    set_defaults(stack)


def set_defaults(stack, *options):
    stack.output("project", "e2b", "narrowed", "--reset", *options)


def test_options_stay_within_the_projects_default(stack, wire, outside):
    set_defaults(stack, "--allow", "ok.test", "--allow", "api.test")
    sandbox = wire.create(network={"denyOut": ["203.0.113.99"]})
    assert reaches(sandbox) == ["ok.test", "api.test"]
    assert sandbox.get()["egress"]["within"]["allow"] == ["ok.test", "api.test"]
    for options, expected in [
        ({"allowOut": [EVERYTHING]}, ["ok.test", "api.test"]),
        ({"denyOut": [OK], "allowOut": [NO]}, []),
        ({"denyOut": [EVERYTHING], "allowOut": ["ok.test", "no.test"]}, ["ok.test"]),
    ]:
        update(sandbox, **options).expect(204)
        assert reaches(sandbox) == expected, options

    child = fork(sandbox)
    wire.send("POST", f"/sandboxes/{child.id}/pause", {}).expect(204)
    wire.send("POST", f"/sandboxes/{child.id}/connect", {"timeout": 3600}).expect(201)
    assert reaches(child) == ["ok.test"]
    # Taking the default away grants nothing either.
    set_defaults(stack)
    update(child).expect(204)
    assert reaches(child) == ["ok.test", "api.test"]
    assert outside.no.connections == 0


def test_a_program_does_not_open_ports_that_the_project_has_closed(stack, wire):
    def ask_for_public_ports(answer):
        set_defaults(stack, "--public-ports", answer)
        sandbox = wire.create(network={"allowPublicTraffic": True})
        shown = wire.send("GET", f"/sandboxes/{sandbox.id}").expect(200)["network"]
        visit = wire.send("GET", "/", headers=host_of(sandbox, 8000))
        return visit.status, shown["allowPublicTraffic"]

    # Nothing listens there, which only a visitor who is let in finds out.
    assert [ask_for_public_ports(each) for each in ("no", "yes")] == [(403, False), (502, True)]


def test_an_update_opens_no_native_sandbox(stack, wire, outside):
    set_secret(wire.client, "token", "the-value", "api.test").expect(200)
    sandbox = wire.client.create()
    assert "no.test" in update(sandbox, **header_rule("no.test")).expect(400)["message"]
    set_defaults(stack, "--internet", "--secret", "token")
    for options in ({}, {"allowOut": [EVERYTHING]}):
        update(sandbox, **options).expect(204)
        assert reaches(sandbox) == []

    sandbox.allow("ok.test", "api.test")
    update(sandbox, denyOut=[NO], **header_rule("*.test")).expect(204)
    assert reaches(sandbox) == ["ok.test", "api.test"]
    assert [each.get("X-Key") for each in outside.ok.requests] == ["a-value-of-some-length"] * 2
    assert outside.no.connections == 0


def test_an_update_stays_within_the_policy_as_it_has_been_changed(wire, outside):
    def change(**changes):
        return wire.client.request("PATCH", f"{sandbox.path}/egress", changes)

    sandbox = wire.client.create(egress={"allow": ["ok.test", "api.test"]})
    update(sandbox, denyOut=["203.0.113.99"]).expect(204)
    limits = {"deny": ["ok.test"], "tripwires": ["wire.test"], "budget_bytes": 1 << 30}
    change(add=limits, remove={"allow": ["api.test"]}).expect(200)
    update(sandbox, denyOut=["203.0.113.99"]).expect(204)
    within = sandbox.get()["egress"]["within"]
    assert ({name: within[name] for name in limits}, reaches(sandbox)) == (limits, [])

    change(add={"allow": ["no.test"]}, remove={"deny": ["ok.test", "203.0.113.99"]}).expect(200)
    assert reaches(sandbox) == ["ok.test", "no.test"]
    change(remove={"deny": ["ok.test"]}).expect_error(409, "conflict", "does not have")


def test_setting_a_policy_ends_what_a_programs_options_allowed(wire, outside):
    rules = header_rule("no.test")["rules"] | header_rule("ok.test")["rules"]
    sandbox = wire.create(network={"rules": rules})
    assert reaches(sandbox) == HOSTS
    child = fork(sandbox)

    sandbox.allow("ok.test")
    outside.forget()
    assert reaches(sandbox) == ["ok.test"]
    assert outside.ok.requests[0].get("X-Key") == "a-value-of-some-length"
    update(sandbox).expect(204)
    assert reaches(sandbox) == ["ok.test"]

    # Nobody has set the fork's.
    for options, expected in [({"allow_internet_access": False}, []), ({}, HOSTS)]:
        update(child, **options).expect(204)
        assert reaches(child) == expected


def test_a_build_pulls_from_no_registry_beyond_the_default(stack, wire, outside):
    def start(image):
        build = wire.send("POST", "/v3/templates", {"name": "pulled"}).expect(202)
        return wire.send("POST", f"/v2/templates/pulled/builds/{build['buildID']}", image)

    set_defaults(stack, "--allow", "ok.test")
    refusal = start({"fromImage": "no.test:8443/image"}).expect(400)
    assert "--allow https://no.test:8443" in refusal["message"]
    # With a step that is refused later, so that no build runs.
    allowed = start({"fromImage": "ok.test/image", "steps": [{"type": "NONE", "args": ["a"]}]})
    assert "the step NONE" in allowed.expect(400)["message"]


def test_the_limit_of_a_policy_cannot_be_set(api):
    question = {"attempt": "ok.test", "egress": {"within": {"internet": True}}}
    response = api.request("POST", f"{API}/egress/check", question)
    response.expect_error(400, "invalid_argument", "cannot be set")


def test_the_migration_tells_who_set_each_policy(stack):
    def policy(allow=(), deny=(), internet=False, precedence="allow"):
        rules = {"allow": allow, "deny": deny, "profiles": []}
        return rules | {"internet": internet, "precedence": precedence}

    def facts(internet=True, **network):
        return {"allowInternetAccess": internet, "network": network}

    default = policy(["api.test"], precedence="deny")
    closed = facts(denyOut=[EVERYTHING], allowOut=["OK.test"])
    rows = [
        (policy(internet=True), facts(), 1, "program"),
        (policy(deny=[NO], internet=True), facts(denyOut=[f"{NO}/32"]), 1, "program"),
        (policy(["ok.test"]), closed, 1, "program"),
        (policy(), facts(internet=False), 1, "program"),
        (default, facts(), 1, "project"),
        (policy(["ok.test"], precedence="deny"), closed, 1, ""),
        (policy(), facts(), 1, ""),
        (policy(internet=True), facts(), "NULL", ""),
        ({}, None, "NULL", ""),
    ]
    values = ", ".join(
        f"({number}, 1, '{json.dumps(egress)}', '{json.dumps(e2b)}', {lifetime})"
        for number, (egress, e2b, lifetime, _) in enumerate(rows)
    )
    (migration,) = MIGRATIONS.glob("*_egress_origin.sql")
    # Temporary tables hide the real ones of the same names.
    origins = stack.sql(
        "CREATE TEMP TABLE projects (id int, e2b jsonb);"
        "CREATE TEMP TABLE sandboxes"
        " (id int, project_id int, egress jsonb, e2b jsonb, wake_lifetime_ms int);"
        f"INSERT INTO projects VALUES (1, '{json.dumps({'egress': default})}');"
        f"INSERT INTO sandboxes VALUES {values};"
        f"{migration.read_text()} SELECT id, egress_origin FROM sandboxes ORDER BY id"
    )
    assert [origin for _, origin in origins] == [row[-1] for row in rows]
