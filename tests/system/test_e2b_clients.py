"""E2B's own packages, unchanged, against real sandboxes. The programs are in tests/e2b.

Those for commands also cover a character that arrives in two pieces, and create and connect.
"""

import json

import pytest

from rig.api import API
from rig.e2b import Clients
from rig.images import busybox
from rig.outside.pages import echo


@pytest.fixture
def clients(stack, api, scratch):
    return Clients(stack, api, scratch)


@pytest.mark.parametrize("scenario", ["commands", "files", "lifecycle", "resuming"])
@pytest.mark.parametrize("version", ["old", "new"])
def test_python(clients, api, version, scenario):
    clients.python(version, "blocking.py", scenario)
    assert api.ids() == []


def test_python_keeps_metadata_and_learns_that_its_sandbox_was_killed(clients):
    clients.python("new", "blocking.py", "newer")


@pytest.mark.parametrize("version", ["old", "new"])
def test_asynchronous_python(clients, api, version):
    clients.python(version, "awaiting.py")
    assert api.ids() == []


def test_a_session_of_the_openai_agents_sdk_is_snapshotted_and_resumed(clients, api):
    clients.python("openai", "openai_session.py")
    assert api.ids() == []


@pytest.mark.parametrize("scenario", ["commands", "files", "lifecycle"])
def test_javascript(clients, api, scenario):
    clients.node(scenario)
    assert api.ids() == []


def test_secrets_and_header_rules_go_through_credd(stack, clients, outside):
    outside.ok.pages["/echo"] = echo
    clients.node("secrets")
    assert [(each.get("Authorization"), each.get("X-Plain")) for each in outside.ok.requests] == [
        ("Bearer the-first-value", "a-literal-value"),
        ("Bearer the-second-value", "a-literal-value"),
        ("", ""),
    ]
    kept = stack.dump_database() + stack.log("api").encode()
    assert not any(each in kept for each in (b"the-first-value", b"a-literal-value"))


@pytest.mark.parametrize("version", [pytest.param("old", marks=pytest.mark.long), "new"])
def test_python_builds_a_template_and_fills_a_volume(stack, clients, api, registries, version):
    private = registries[1]
    image = private.push("e2b", busybox())
    clients.python(version, "building.py", image, private.user, private.password)
    assert api.ids() == api.request("GET", f"{API}/secrets").expect(200)["secrets"] == []
    assert private.password.encode() not in stack.dump_database()


@pytest.mark.long
def test_javascript_builds_a_template_and_fills_a_volume(clients, api, registries, scratch):
    clients.node("building", registries[0].push("e2b", busybox()), str(scratch))
    assert api.ids() == []


def test_the_cli_lists_runs_and_kills(clients, api, sandbox):
    listed = json.loads(clients.cli("sandbox", "list", "--format", "json"))
    assert [each["sandboxId"] for each in listed] == [sandbox.id]
    assert clients.cli("sandbox", "exec", sandbox.id, "--", "whoami") == "user\n"
    assert "running" in clients.cli("sandbox", "logs", sandbox.id)
    clients.cli("sandbox", "kill", sandbox.id)
    assert api.ids() == []
