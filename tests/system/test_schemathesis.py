"""Schemathesis sends what the OpenAPI document allows and forbids, and checks the answers."""

import json
import os
import subprocess

import pytest

from rig.api import API
from rig.metrics import operator
from rig.waiting import LONG

EXAMPLES = 100 if os.environ.get("BULKHEAD_TEST_EXHAUSTIVE") else 5
# Not negative_data_rejection, since the API takes null for an absent field.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,ignored_auth"
)
# A sandbox that is larger than the host gets a 503.
SETTINGS = """
[[operations]]
include-operation-id = "createSandbox"
checks.not_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "503"]
"""
ENDLESS = "follow(Events|Records)|watchDirectory|attachCommand|waitCommand|connectPort"
OF_THE_HOST = "getMetrics|listHosts|verifyAudit"
DISRUPTIVE = "(delete|reboot|suspend|pause|quarantine|update|rollBack)Sandbox|createSnapshot"


@pytest.fixture
def admin(stack):
    client = stack.client(organisation="schemathesis", role="admin")
    yield client
    client.delete_all()


def forbid_new_sandboxes(client):
    """Otherwise one would boot for each size that is tried."""
    name = client.request("GET", f"{API}/project").expect(200)["project"]
    client.request("PUT", f"{API}/projects/{name}/quota", {"sandboxes": 0}).expect(200)


def examine(client, scratch, settings, *options, location=None):
    python = os.environ.get("BULKHEAD_TEST_TOOLS_PYTHON")
    if not python:
        pytest.skip("BULKHEAD_TEST_TOOLS_PYTHON does not name a Python that has schemathesis")
    (scratch / "schemathesis.toml").write_text(settings + SETTINGS)
    command = [python, "-P", "-c", "from schemathesis.cli import schemathesis as main; main()"]
    command += ["run", location or f"{client.url}{API}/openapi.json", "--url", client.url]
    command += ["--header", f"Authorization: Bearer {client.key}", "--checks", CHECKS]
    command += ["--seed", "1", "--max-examples", str(EXAMPLES), "--request-timeout", str(LONG)]
    command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
    done = subprocess.run(
        [*command, *options], cwd=scratch, capture_output=True, text=True, check=False
    )
    print(done.stdout + done.stderr)
    return done


def test_every_operation(stack, admin, scratch):
    forbid_new_sandboxes(admin)
    # It would use what it learns from lists, and so lift that quota and revoke its own key.
    unknown = '[parameters]\n"path.id" = "aaaaaaaaaaaaaaaaaaaa"\n"path.name" = "other"\n'
    admin.request("PUT", f"{API}/projects/other").expect(200)
    for client, *chosen in (
        (admin, "--exclude-operation-id-regex", f"follow(Events|Records)|{OF_THE_HOST}"),
        (operator(stack), "--include-operation-id-regex", OF_THE_HOST),
    ):
        done = examine(client, scratch, unknown, *chosen)
        assert (done.returncode, "Authentication failed" in done.stdout) == (0, False)


@pytest.mark.long
def test_those_of_a_sandbox_that_exists(admin, scratch):
    real = f'[parameters]\n"path.id" = "{admin.create().id}"\n'
    forbid_new_sandboxes(admin)
    chosen = ("--include-path-regex", f"^{API}/sandboxes/")
    others = ("--exclude-operation-id-regex", f"{ENDLESS}|{DISRUPTIVE}")
    assert examine(admin, scratch, real, *chosen, *others).returncode == 0


def test_it_notices_a_document_that_is_untrue(admin, scratch):
    text = json.dumps(admin.document.source).replace(
        '"organisation": {', '"organisation": {"const": 0, '
    )
    (scratch / "untrue.json").write_text(text)
    only = ("--include-operation-id", "getProject")
    done = examine(admin, scratch, "", *only, location="untrue.json")
    assert (done.returncode, "Response violates schema" in done.stdout) == (1, True)
