"""E2B's clients as programs, and its wire protocol for what no client would send."""

import base64
import contextlib
import hashlib
import json
import os
import struct
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from rig.api import Response, Sandbox, connect
from rig.waiting import LONG

PROGRAMS = Path(__file__).parents[2] / "e2b"
ID_LENGTH = 20
START, STREAM = "/process.Process/Start", {"Content-Type": "application/connect+json"}
ADDRESSES = ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL", "E2B_DOMAIN")
# Harbor would report its use, and fetch a list of models' prices.
NO_CALLS_HOME = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def installed(path, variable="BULKHEAD_TEST_E2B"):
    top = os.environ.get(variable)
    if not top or not Path(top, path).exists():
        pytest.skip(f"{variable} does not name a directory that has {path}")
    return Path(top, path)


class Clients:
    """They get what `bulkhead env` exports, with the key of the given client's project."""

    def __init__(self, stack, client, home):
        exports = stack.exports()
        self._home = home
        self._environment = {name: exports[name] for name in ADDRESSES} | {
            "E2B_API_KEY": client.key,
            "HOME": str(home),
            "NO_UPDATE_NOTIFIER": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "BULKHEAD_TEST_PATIENCE": os.environ.get("BULKHEAD_TEST_PATIENCE", "1"),
        }

    def _output(self, *command, timeout=3 * LONG, **options):
        options = {"input": "", "cwd": self._home, "env": self._environment} | options
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, check=False, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, version, program, *arguments):
        interpreter = installed(f"python-{version}/bin/python")
        return self._output(interpreter, PROGRAMS / program, *arguments)

    def framework(self, name, program, *arguments):
        """Runs a program that `scripts/install-e2b-clients --lab` has installed."""
        path = installed(f"python-{name}/bin/{program}", "BULKHEAD_TEST_E2B_LAB")
        environment = self._environment | NO_CALLS_HOME
        return self._output(path, *arguments, env=environment, timeout=6 * LONG)

    def node(self, scenario, *arguments):
        return self.node_among(installed("npm"), "node.mjs", scenario, *arguments)

    def node_among(self, packages, program, *arguments):
        """Node seeks a program's imports beside it, and those of its input where it runs."""
        command = (installed("node/bin/node"), "--input-type=module", "-", *arguments)
        return self._output(*command, input=(PROGRAMS / program).read_text(), cwd=packages)

    def cli(self, *arguments):
        program = installed("npm/node_modules/.bin/e2b")
        return self._output(installed("node/bin/node"), program, *arguments)


def token_of(sandbox):
    return {"X-Access-Token": sandbox.created["envdAccessToken"]}


def host_of(sandbox, port):
    """What the SDKs' get_host() gives."""
    return {"Host": f"{port}-{sandbox.created['sandboxID']}.localhost"}


def signed(sandbox, path, operation="read", **more):
    parts = [path, operation, "", sandbox.created["envdAccessToken"], *more.values()]
    digest = base64.b64encode(hashlib.sha256(":".join(parts).encode()).digest()).decode()
    return "/files?" + urlencode({"path": path, "signature": "v1_" + digest.rstrip("="), **more})


def start_message(script, **fields):
    message = json.dumps({"process": {"cmd": "/bin/sh", "args": ["-c", script]}} | fields).encode()
    return struct.pack(">BI", 0, len(message)) + message


class Wire:
    """Sends with the given client's key, unless it is given other headers."""

    def __init__(self, client):
        self.client = client

    def send(self, method, target, body=None, headers=None):
        headers = {"X-API-KEY": self.client.key} if headers is None else headers
        if isinstance(body, dict):
            body = json.dumps(body).encode()
            headers = {"Content-Type": "application/json"} | headers
        with contextlib.closing(connect(self.client.url)) as connection:
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            data = reply.read()
        is_json = reply.headers.get_content_type() == "application/json"
        return Response(reply.status, reply.headers, json.loads(data) if is_json else data)

    def try_create(self, **fields):
        return self.send("POST", "/v2/sandboxes", {"templateID": "base", "timeout": 3600} | fields)

    def create(self, **fields):
        """Yields the sandbox as the native API has it, with E2B's answer as `created`."""
        created = self.try_create(**fields).expect(201)
        return Sandbox(self.client, created | {"id": created["sandboxID"][:ID_LENGTH]})

    def start(self, script, headers):
        """Yields the response, and what the script printed."""
        reply = self.send("POST", START, start_message(script), STREAM | headers)
        rest, printed = reply.json if reply.status == 200 else b"", b""
        while rest:
            end = 5 + int.from_bytes(rest[1:5])
            data = json.loads(rest[5:end]).get("event", {}).get("data", {})
            rest, printed = rest[end:], printed + base64.b64decode(data.get("stdout", ""))
        return reply, printed

    def detach(self, script, headers, **fields):
        """Returns once the command has started."""
        with contextlib.closing(connect(self.client.url)) as connection:
            connection.request("POST", START, start_message(script, **fields), STREAM | headers)
            reply = connection.getresponse()
            assert b'"start"' in reply.read(int.from_bytes(reply.read(5)[1:]))
