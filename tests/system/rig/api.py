"""A client of the HTTP API. It checks every answer against the served OpenAPI document."""

import base64
import contextlib
import functools
import http.client
import json
import socket
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from rig.openapi import Document
from rig.waiting import LONG, wait_until

API = "/api/v1"
SANDBOXES = f"{API}/sandboxes"
SNAPSHOTS = f"{API}/snapshots"
TEMPLATES = f"{API}/templates"


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    json: object  # or the bytes of any other body

    def expect(self, status):
        assert self.status == status, self.json
        return self.json

    def expect_error(self, status, code, *causes):
        assert (self.status, (self.json or {}).get("code")) == (status, code), self.json
        for cause in causes:
            assert cause in self.json["message"]


@dataclass
class Result:
    stdout: bytes
    stderr: bytes
    exit: dict


def connect(url):
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=LONG)


@functools.cache
def served_document(url):
    with contextlib.closing(connect(url)) as connection:
        connection.request("GET", f"{API}/openapi.json")
        return Document(json.load(connection.getresponse()))


def media_type(reply):
    return reply.headers.get_content_type() if "Content-Type" in reply.headers else None


class Client:
    def __init__(self, url, key):
        self.url = url
        self.key = key
        self.headers = {"Authorization": f"Bearer {key}"}
        self.document = served_document(url)
        self.succeeded = set()

    def send(self, method, target, body=None, headers=None):
        """Returns the connection without waiting. Bytes are sent as they are, the rest as JSON."""
        if headers is None:
            headers = self.headers
        if body is not None:
            headers = {"Content-Type": "application/json"} | headers
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection = connect(self.url)
        connection.request(method, target, body, headers)
        return connection

    def read(self, method, target, reply):
        text = reply.read()
        value = json.loads(text) if media_type(reply) == "application/json" else text or None
        operation = self.document.find(method, target)
        checked = value if isinstance(value, dict) else ""
        self.document.check_response(operation, reply.status, media_type(reply), checked)
        if reply.status < 400:
            self.succeeded.add(operation)
        return Response(reply.status, reply.headers, value)

    def request(self, method, target, body=None, headers=None):
        with contextlib.closing(self.send(method, target, body, headers)) as connection:
            response = self.read(method, target, connection.getresponse())
        if response.status < 400 and isinstance(body, dict) and body:
            self.document.check_request(self.document.find(method, target), body)
        return response

    def raw_socket(self):
        address = urlsplit(self.url)
        return socket.create_connection((address.hostname, address.port), timeout=LONG)

    def create(self, **fields):
        return Sandbox(self, self.request("POST", SANDBOXES, fields).expect(201))

    def ids(self):
        page = self.request("GET", f"{SANDBOXES}?limit=1000").expect(200)
        return [sandbox["id"] for sandbox in page["sandboxes"]]

    def snapshots(self):
        return self.request("GET", f"{SNAPSHOTS}?limit=1000").expect(200)["snapshots"]

    def delete_all(self):
        for snapshot in self.snapshots():
            assert self.request("DELETE", f"{SNAPSHOTS}/{snapshot['id']}").status in (204, 404)
        for sandbox in self.ids():
            assert self.request("DELETE", f"{SANDBOXES}/{sandbox}").status in (204, 404)

    def delete_templates(self):
        versions = self.request("GET", TEMPLATES).expect(200)["versions"]
        for name in {each["name"] for each in versions} - {"base"}:
            self.request("DELETE", f"{TEMPLATES}/{name}").expect(204)

    def await_service(self):
        def serving():
            with contextlib.suppress(ConnectionError):
                return self.request("GET", SANDBOXES).status == 200

        wait_until(serving, "the API serves again")


class Events:
    """A stream of events. Leaving its `with` block closes the connection."""

    def __init__(self, client, method, target, body=None, headers=None):
        self._document = client.document
        self._connection = client.send(method, target, body, client.headers | (headers or {}))
        self._reply = self._connection.getresponse()
        self.last_id = None
        if self._reply.status != 200:
            client.read(method, target, self._reply).expect(200)
        self._operation = operation = self._document.find(method, target)
        if body:
            self._document.check_request(operation, body)
        self._document.response_schema(operation, 200, media_type(self._reply))
        client.succeeded.add(operation)

        name, data = self.first = self.next_event()
        assert name in ("start", "ready", "log", "end"), data
        self.pid = data.get("pid")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._reply.close()
        self._connection.close()

    def __iter__(self):
        """The rest of a stream that ends by itself."""
        while self._reply.peek(1):
            yield self.next_event()

    def next_event(self):
        """Returns the name and the data, which for output is its bytes."""
        fields = {}
        while (line := self._reply.readline()) != b"\n" or not fields:
            assert line, "the stream ended without a last event"
            name, _, value = line.decode().removesuffix("\n").partition(":")
            if name:
                fields[name] = value.removeprefix(" ")
        name, data = fields["event"], json.loads(fields["data"])
        self._document.check_event(self._operation, name, data)
        self.last_id = fields.get("id", self.last_id)
        if name not in ("stdout", "stderr"):
            return name, data
        return name, data["text"].encode() if "text" in data else base64.b64decode(data["base64"])

    def finish(self):
        output = {"stdout": bytearray(), "stderr": bytearray()}
        while (event := self.next_event())[0] in output:
            output[event[0]] += event[1]
        assert event[0] == "exit", event
        assert self._reply.read() == b""
        return Result(bytes(output["stdout"]), bytes(output["stderr"]), event[1])


class Sandbox:
    def __init__(self, client, created):
        self.client = client
        self.created = created
        self.id = created["id"]
        self.path = f"{SANDBOXES}/{self.id}"
        self.commands = f"{self.path}/commands"

    def get(self):
        return self.client.request("GET", self.path).expect(200)

    def delete(self):
        self.client.request("DELETE", self.path).expect(204)

    def state(self):
        return self.get()["state"]

    def update(self, **fields):
        return self.client.request("PATCH", self.path, fields).expect(200)

    def act(self, verb, **fields):
        return self.client.request("POST", f"{self.path}/{verb}", fields or None)

    def pause(self):
        return self.act("pause").expect(200)

    def suspend(self):
        return self.act("suspend").expect(200)

    def resume(self):
        return self.act("resume").expect(200)

    def snapshot(self, **fields):
        return self.act("snapshots", **fields).expect(201)

    def fork(self, **fields):
        forks = self.act("fork", **fields).expect(201)["sandboxes"]
        return [Sandbox(self.client, each) for each in forks]

    def allow(self, *rules, **policy):
        """Replaces the egress policy."""
        return self.client.request(
            "PUT", f"{self.path}/egress", {"allow": list(rules), **policy}
        ).expect(200)

    def start(self, *argv, **fields):
        body = {"argv": list(argv)} if argv else {}
        return Events(self.client, "POST", self.commands, body | fields)

    def detach(self, *argv, **fields):
        """Starts a command in the background, and returns its pid."""
        body = {"argv": list(argv), "background": True, **fields}
        return self.client.request("POST", self.commands, body).expect(201)["pid"]

    def attach(self, pid, after=None):
        headers = {"Last-Event-ID": after} if after else None
        return Events(self.client, "GET", f"{self.commands}/{pid}/events", headers=headers)

    def command(self, method, pid, suffix="", body=None):
        return self.client.request(method, f"{self.commands}/{pid}{suffix}", body)

    def file_target(self, verb, path, **query):
        return f"{self.path}/files{verb}?{urlencode({'path': path, **query})}"

    def file(self, method, verb, path, body=None, headers=None, **query):
        target = self.file_target(verb, path, **query)
        return self.client.request(method, target, body, self.client.headers | (headers or {}))

    def write(self, path, data, **query):
        return self.file("PUT", "", path, data, **query).expect(200)

    def read(self, path, **query):
        return self.file("GET", "", path, **query).expect(200) or b""

    def watch(self, path, **query):
        return Events(self.client, "GET", self.file_target("/watch", path, **query))

    def connect(self, port):
        """Returns a socket that leads to the guest's port."""
        connection, target = self.client.raw_socket(), f"{self.path}/ports/{port}"
        connection.sendall(
            f"GET {target} HTTP/1.1\r\nHost: api\r\nX-API-Key: {self.client.key}\r\n"
            "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode()
        )
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
        assert head.startswith(b"HTTP/1.1 101"), head
        self.client.succeeded.add(self.client.document.find("GET", target))
        return connection

    def serve(self, program, *arguments):
        """Runs Python in the background, and returns once it has printed something."""
        pid = self.detach("python3", "-uc", program, *arguments)
        with self.attach(pid) as command:
            assert (event := command.next_event())[0] == "stdout", event
        return pid

    def run(self, *argv, **fields):
        with self.start(*argv, **fields) as command:
            return command.finish()

    def output(self, *argv, **fields):
        result = self.run(*argv, **fields)
        assert result.exit["exit_code"] == 0, result
        return result.stdout.decode().strip()

    def sh(self, script, **fields):
        return self.output("sh", "-ec", script, **fields)

    def succeeds(self, script):
        return self.run("sh", "-ec", script).exit["exit_code"] == 0

    def is_alive(self, pid):
        return self.succeeds(f"grep -q '^State:.[^Z]' /proc/{pid}/status")
