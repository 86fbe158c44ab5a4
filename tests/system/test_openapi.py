"""The OpenAPI document. The rig's client already checks each answer in every test against it."""

import json
from collections import defaultdict

import pytest
from jsonschema import Draft202012Validator, ValidationError

from rig.api import API, SANDBOXES, SNAPSHOTS, Client, Events
from rig.egress import set_secret
from rig.images import busybox
from rig.openapi import METHODS
from rig.people import USERS, answer, approvals
from rig.templates import build, upload
from rig.waiting import wait_until
from test_snapshots import GOOD

# These need a provider, and test_login.py has one.
LOGINS = {f"{API}/login", f"{API}/login/finish", f"{API}/login/trade"}
# Its fields depend on which of them it is given.
SESSIONS = f"{API}/sessions"
# Prints a port that a process in the background listens on.
LISTEN = """python3 -c '
import os, signal, socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1]) if os.fork() else signal.pause()'"""


def references(node):
    if isinstance(node, dict) and "$ref" in node:
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from references(child)


def test_the_document_is_well_formed(api):
    source = api.document.source
    names = [operation["operationId"] for operation in api.document.operations.values()]

    assert source["openapi"].startswith("3.1")
    assert len(set(names)) == len(names)
    assert all(api.document.resolve(reference) for reference in references(source))
    for schema in source["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_a_generated_client_is_given_nothing_wrong_to_send(api):
    source = api.document.source
    tags = [[tag["name"]] for tag in source["tags"]]
    operations = api.document.operations.values()

    assert [each["operationId"] for each in operations if each.get("tags") not in tags] == []
    # A generator sends a default, and that is not the same as leaving the field out.
    sent = [source["components"], [each.get("requestBody") for each in operations]]
    assert '"default":' not in json.dumps(sent)


def test_the_refusal_of_an_unknown_field_names_all_the_others(stack):
    api = stack.client(organisation="default", role="admin")
    document = api.document
    project = api.request("GET", f"{API}/project").expect(200)["project"]
    user = api.request("POST", USERS, {"name": "fields", "role": "admin"}).expect(201)["name"]
    key = api.request("POST", f"{API}/keys", {"name": "own", "user": user}).expect(201)
    owner = Client(api.url, key["key"])
    sandbox, snapshot = owner.create(), owner.request("POST", SNAPSHOTS, GOOD).expect(201)["id"]
    values = defaultdict(lambda: "1", id=sandbox.id, name=project, user=user, snapshot=snapshot)
    wrong = {}
    for (method, template), operation in document.operations.items():
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        if not body or template in {*LOGINS, SESSIONS}:
            continue
        schema = document.resolve(body["schema"])
        # A secret's other form is an envelope, which has no fields to get wrong.
        properties = document.resolve(schema.get("oneOf", [schema])[0]).get("properties", {})
        fields = {name for name, field in properties.items() if not field.get("readOnly")}
        refusal = owner.request(method, template.format_map(values), {"nonsense": 1}).json
        named = set(refusal.get("message", "").partition("the fields are ")[2].split(", "))
        if not fields <= named:
            wrong[operation["operationId"]] = (fields - named, refusal)
    owner.delete_all()
    assert wrong == {}


def use_administration(api):
    api.request("PUT", f"{API}/projects/another").expect(200)
    assert "another" in str(api.request("GET", f"{API}/projects").expect(200))
    quota = api.request("PUT", f"{API}/projects/another/quota", {"cpus": 3}).expect(200)
    assert api.request("GET", f"{API}/projects/another/quota").expect(200) == quota
    assert api.request("GET", f"{API}/storage").expect(200)["left_bytes"] > 0
    defaults = api.request("PUT", f"{API}/projects/another/e2b", {"cpus": 1}).expect(200)
    assert api.request("GET", f"{API}/projects/another/e2b").expect(200) == defaults
    key = api.request("POST", f"{API}/keys", {"name": "another"}).expect(201)
    assert key["id"] in str(api.request("GET", f"{API}/keys").expect(200))
    api.request("DELETE", f"{API}/keys/{key['id']}").expect(204)


def use_people(api):
    project = api.request("GET", f"{API}/whoami").expect(200)["project"]
    for name in ("giver", "taker"):
        api.request("POST", USERS, {"name": name}).expect(201)
    key = api.request("POST", f"{API}/keys", {"name": "own", "user": "giver"}).expect(201)
    giver = Client(api.url, key["key"])
    sandbox = giver.create(egress={"ask": ["*"]})
    sandbox.detach("curl", "http://ok.test")
    (approval,) = wait_until(lambda: approvals(api), "the request waits")
    for verb in ("grant", "deny"):
        answer(api, approval, verb).expect(200)
    snapshot = giver.request("POST", SNAPSHOTS, GOOD).expect(201)
    owned = (sandbox.path, f"{SNAPSHOTS}/{snapshot['id']}")
    for path in owned:
        giver.request("POST", f"{path}/share", {"user": "taker"}).expect(200)
    for path, body in [
        (f"projects/{project}/ceiling", {}),
        (f"projects/{project}/tripwires", {}),
        (f"projects/{project}/approvals", {"owners_approve": True}),
        ("users/giver/quota", {"cpus": 1}),
    ]:
        stored = api.request("PUT", f"{API}/{path}", body).expect(200)
        assert api.request("GET", f"{API}/{path}").expect(200) == stored
    sink = {"type": "otlp", "url": "https://ok.test", "token": "a-token", "kinds": ["egress"]}
    api.request("PUT", f"{API}/sinks/name", sink).expect(200)
    api.request("GET", f"{API}/sinks").expect(200)
    api.request("POST", f"{API}/sinks/name/test").expect(204)
    api.request("DELETE", f"{API}/sinks/name").expect(204)
    api.request("PATCH", f"{API}/groups", {"group": "all", "role": "auditor"}).expect(200)
    for path in ("groups", "users", "users/giver/holdings"):
        api.request("GET", f"{API}/{path}").expect(200)
    api.request("POST", f"{USERS}/giver/offboard").expect(200)
    for path in owned:
        api.request("PUT", f"{path}/owner", {"owner": "taker"}).expect(200)
    api.request("PUT", f"{USERS}/taker/grants/{project}", {"role": "auditor"}).expect(200)
    api.request("DELETE", f"{USERS}/taker/grants/{project}").expect(204)
    api.succeeded |= giver.succeeded


def use_egress(api, sandbox):
    sandbox.allow("ok.test")
    api.request("PATCH", f"{sandbox.path}/egress", {"add": {"deny": ["no.test"]}}).expect(200)
    set_secret(api, "name", "value", "api.test").expect(200)
    api.request("POST", f"{API}/secrets/name/test", {"path": "/hello"}).expect(200)
    for name in ("openid-configuration", "jwks.json"):
        api.request("GET", f"/.well-known/{name}").expect(200)
    api.request("PUT", f"{sandbox.path}/secrets/name").expect(200)
    api.request(
        "POST", f"{API}/egress/check", {"attempt": "api.test", "sandbox": sandbox.id}
    ).expect(200)
    for path in (
        "egress/ca",
        "secrets",
        "audit/egress",
        "audit/secrets",
        "audit/actions",
        "evidence/keys",
        f"sandboxes/{sandbox.id}/evidence",
        f"sandboxes/{sandbox.id}/egress/suggestions",
    ):
        api.request("GET", f"{API}/{path}").expect(200)
    api.request("POST", f"{API}/audit/verify").expect(200)
    api.request("DELETE", f"{sandbox.path}/secrets/name").expect(200)
    api.request("DELETE", f"{API}/secrets/name").expect(204)


def use_workspace(api, sandbox):
    pid = sandbox.detach("cat", stdin=True, terminal={})
    sandbox.command("POST", pid, "/input", b"x").expect(204)
    sandbox.command("POST", pid, "/resize", {"columns": 9, "rows": 9}).expect(204)
    sandbox.command("POST", pid, "/signal", {"signal": 18}).expect(204)
    sandbox.command("DELETE", pid).expect(204)
    with sandbox.attach(pid), sandbox.watch("/tmp"), sandbox.connect(sandbox.sh(LISTEN)):
        sandbox.write("a", sandbox.read("/etc/hostname"))
    sandbox.file("POST", "/mkdir", "b").expect(201)
    sandbox.file("POST", "/symlink", "c", target="a").expect(201)
    sandbox.file("POST", "/chmod", "b", mode="700").expect(200)
    sandbox.file("POST", "/move", "a", to="d").expect(200)
    sandbox.file("DELETE", "", "d").expect(204)
    sandbox.file("PUT", "/archive", "e", sandbox.file("GET", "/archive", "b").expect(200)).expect(
        204
    )
    sandbox.act("resize", cpus=sandbox.created["cpus"]).expect(200)
    for path in (
        f"commands/{pid}/exit",
        f"commands/{pid}",
        "commands",
        "usage",
        "files/stat?path=b",
        "files/list?path=b",
    ):
        api.request("GET", f"{sandbox.path}/{path}").expect(200)
    for path in ("port-token", "reboot"):
        api.request("POST", f"{sandbox.path}/{path}").expect(200)


def use_lifecycle(api, sandbox):
    with Events(api, "GET", f"{API}/events"), Events(api, "GET", f"{API}/records"):
        sandbox.update(idle_action="pause")
    for verb in ("pause", "suspend", "resume"):
        sandbox.act(verb).expect(200)
    for method in ("PUT", "DELETE"):
        api.request(method, f"{sandbox.path}/quarantine").expect(200)
    sandbox.act("changes", path="/srv").expect(200)
    api.request("DELETE", f"{sandbox.path}/narrowing").expect(200)
    api.request("POST", f"{API}/volumes", {"name": "marked", "size_mib": 16}).expect(201)
    api.request("PUT", f"{API}/volumes/marked/narrowing", {"profile": "openai"}).expect(200)
    api.request("DELETE", f"{API}/volumes/marked/narrowing").expect(200)
    api.request("DELETE", f"{API}/volumes/marked").expect(204)
    sandbox.fork(count=1)[0].delete()
    sandbox.act("rollback", snapshot=sandbox.snapshot(name="one")["id"]).expect(200)
    api.request("DELETE", f"{SNAPSHOTS}/one").expect(204)
    api.request("POST", f"{SNAPSHOTS}?name=two", GOOD).expect(201)
    for path in ("pools", "snapshots", "snapshots/two", "snapshots/two/export"):
        api.request("GET", f"{API}/{path}").expect(200)


def use_templates(api):
    digest = upload(api, busybox().archive())
    api.request("GET", f"{API}/uploads/{digest}").expect(200)
    done = build(api, "one", archive=digest).succeeded()
    api.request("POST", f"{API}/builds/{done.id}/cancel").expect(200)
    api.request("PUT", f"{API}/templates/one/tags/other", {"version": done.id}).expect(204)
    api.request("POST", f"{API}/volumes", {"name": "one", "size_mib": 16}).expect(201)
    for path in (
        "templates",
        "templates/one",
        "builds",
        f"builds/{done.id}",
        "uploads",
        "volumes",
        "volumes/one",
    ):
        api.request("GET", f"{API}/{path}").expect(200)
    for path in ("templates/one/tags/other", "templates/one", "volumes/one", f"uploads/{digest}"):
        api.request("DELETE", f"{API}/{path}").expect(204)
    api.request("POST", f"{API}/prune").expect(200)


def test_every_documented_operation_works(stack):
    api = stack.client(organisation="default", role="admin")
    use_administration(api)
    link = api.request("POST", f"{SESSIONS}/links").expect(201)
    api.request("POST", SESSIONS, {"ticket": link["ticket"]}).expect(201)
    about_all = ("health", "openapi.json", "metrics", "installation", "hosts", "login")
    for name in (*about_all, "project", "summary", "activity", "records/search"):
        api.request("GET", f"{API}/{name}").expect(200)
    sandbox = api.create(template="base", cpus=1, memory_mib=512, env={"A": "1"})
    assert api.ids() == [sandbox.get()["id"]]
    sandbox.output("true", user="user", cwd="/", env={"B": "2"}, timeout_ms=3600000)
    api.request("POST", f"{sandbox.path}/run", {"argv": ["true"]}).expect(200)
    use_egress(api, sandbox)
    use_workspace(api, sandbox)
    use_lifecycle(api, sandbox)
    use_templates(api)
    use_people(api)
    api.delete_all()

    left = {path for _, path in set(api.document.operations) - api.succeeded}
    assert left == {*LOGINS, f"{API}/logout"}


def test_each_operation_needs_a_key_unless_it_says_otherwise(guest):
    client, public = guest.client, set()
    for (method, template), operation in client.document.operations.items():
        target = template.replace("{id}", guest.id)
        response = client.request(method, target, {} if method == "POST" else None, headers={})
        if operation.get("security", client.document.source["security"]):
            response.expect_error(401, "unauthenticated")
        else:
            assert response.status in ((400, 409) if method == "POST" else (200,))
            public.add(template)
    assert public == {
        *LOGINS,
        SESSIONS,
        *(f"{API}/health", f"{API}/openapi.json"),
        *("/.well-known/openid-configuration", "/.well-known/jwks.json"),
    }


def test_no_path_has_a_method_that_is_not_documented(guest):
    client = guest.client
    for template, item in client.document.source["paths"].items():
        for method in set(METHODS) - set(item) - {"head"}:
            response = client.request(method.upper(), template.replace("{id}", guest.id))
            response.expect_error(405, "method_not_allowed")


def test_the_rig_notices_an_answer_that_departs_from_the_document(guest):
    document, good = guest.client.document, guest.created
    operation = document.find("POST", SANDBOXES)
    without_id = {name: value for name, value in good.items() if name != "id"}

    document.check_response(operation, 201, "application/json", good)
    for bad in (good | {"state": "lost"}, good | {"cpus": "1"}, good | {"extra": 1}, without_id):
        with pytest.raises(ValidationError):
            document.check_response(operation, 201, "application/json", bad)
    with pytest.raises(AssertionError, match="not documented"):
        document.check_response(operation, 200, "application/json", good)
