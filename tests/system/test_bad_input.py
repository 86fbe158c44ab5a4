"""Bad requests get a specific error, change nothing, and leave the same daemon serving."""

import contextlib
import http.client
import json

import pytest

from rig.api import API, SANDBOXES

MIB = 1 << 20


@pytest.fixture(autouse=True)
def unharmed(stack, guest):
    before = stack.describe("api")["pid"], guest.client.ids()
    yield
    assert (stack.describe("api")["pid"], guest.client.ids()) == before


@pytest.fixture
def client(guest):
    return guest.client


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "ends before"),
        (b'{"cpus": 1,}', "byte 11"),
        (b"cpus=1", "byte 0"),
        (b"[]", "object"),
        (b"{} {}", "byte 3"),
        (b'{"cpus": 1, "cpus": 2}', "twice"),
        (b'{"cpus": NaN}', "byte 9"),
        (b'{"template": "base\\u0000x"}', "NUL"),
        (b'{"template": "\xff"}', "UTF-8"),
        (b'{"env":' + b"[" * 1000, "deep"),
        (b'{"env":' + b"[" * 100000, "more than 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_json(client, body, cause):
    client.request("POST", SANDBOXES, body).expect_error(400, "invalid_json", cause)


@pytest.mark.parametrize(
    ("body", "status", "code", "cause"),
    [
        ({"cpu": 1}, 400, "unknown_field", '"cpu"'),
        ({"cpus": 0}, 400, "invalid_argument", "cpus"),
        ({"cpus": -1}, 400, "invalid_argument", "cpus"),
        ({"cpus": 1.5}, 400, "invalid_argument", "cpus"),
        ({"cpus": "1"}, 400, "invalid_argument", "cpus"),
        ({"cpus": 2**64 + 1}, 400, "invalid_argument", "cpus"),
        ({"memory_mib": 1}, 400, "invalid_argument", "memory_mib"),
        ({"env": ["A=1"]}, 400, "invalid_argument", "env"),
        ({"env": {"A": 1}}, 400, "invalid_argument", "A"),
        ({"env": {"A=B": "1"}}, 400, "invalid_argument", "A=B"),
        ({"env": {"": "1"}}, 400, "invalid_argument", "name"),
        ({"template": "missing"}, 404, "template_not_found", "missing"),
    ],
    ids=str,
)
def test_a_bad_sandbox(client, body, status, code, cause):
    client.request("POST", SANDBOXES, body).expect_error(status, code, cause)


@pytest.mark.parametrize("name", ["../bases", "base' OR '1'='1", "%s%n"])
def test_a_template_name_is_only_ever_a_name(client, name):
    response = client.request("POST", SANDBOXES, {"template": name})
    assert response.json["code"] in ("invalid_argument", "template_not_found")
    assert name in response.json["message"]


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({}, "invalid_argument", "argv"),
        ({"argv": []}, "invalid_argument", "argv"),
        ({"argv": "ls -l"}, "invalid_argument", "argv"),
        ({"argv": ["echo", 1]}, "invalid_argument", "argv"),
        ({"argv": ["echo", None]}, "invalid_argument", "argv"),
        ({"argv": ["echo", "x" * (128 << 10)]}, "invalid_argument", "argv"),
        ({"argv": ["true"], "timeout_ms": -1}, "invalid_argument", "timeout_ms"),
        ({"argv": ["true"], "env": {"A": None}}, "invalid_argument", "A"),
        ({"argv": ["true"], "shell": "true"}, "invalid_argument", "shell"),
        ({"argv": ["true"], "tty": True}, "unknown_field", "tty"),
    ],
)
def test_a_bad_command(client, guest, body, code, cause):
    client.request("POST", guest.commands, body).expect_error(400, code, cause)


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=-1", "limit=ten", "cursor=%27"])
def test_a_bad_page(client, query):
    response = client.request("GET", f"{SANDBOXES}?{query}")
    response.expect_error(400, "invalid_argument", query.partition("=")[0])


@pytest.mark.parametrize(
    "target",
    ["/", f"{API}/absent", "/api/v2/sandboxes", f"{SANDBOXES}/..%2f..", f"{SANDBOXES}/{'a' * 999}"],
    ids=lambda target: target[:30],
)
def test_an_unknown_path(client, target):
    client.request("GET", target).expect_error(404, "not_found")


def test_an_unknown_method(client):
    response = client.request("PUT", SANDBOXES, {})
    response.expect_error(405, "method_not_allowed", "PUT")
    assert set(response.headers["Allow"].split(", ")) >= {"GET", "POST"}


def test_a_body_may_have_one_mebibyte_and_no_more(client):
    body = b'{"cpus": 0}'
    client.request("POST", SANDBOXES, body.ljust(MIB)).expect_error(400, "invalid_argument")
    for size in (MIB + 1, 8 * MIB):
        client.request("POST", SANDBOXES, body.ljust(size)).expect_error(413, "too_large")


# HTTP that no library would send


def head(client, *headers, line=f"POST {SANDBOXES} HTTP/1.1"):
    lines = [line, "Host: localhost", f"Authorization: Bearer {client.key}", *headers, "", ""]
    return "\r\n".join(lines).encode("latin-1")


def read_reply(client, connection, method="POST", target=SANDBOXES):
    with contextlib.closing(http.client.HTTPResponse(connection)) as reply:
        reply.begin()
        return client.read(method, target, reply)


def exchange(client, data):
    with client.raw_socket() as connection:
        connection.sendall(data)
        return read_reply(client, connection)


def test_an_oversized_body_is_refused_before_it_is_sent(client):
    exchange(client, head(client, f"Content-Length: {1 << 40}")).expect_error(413, "too_large")


def test_a_chunked_body_is_read_and_bounded(client):
    start = head(client, "Transfer-Encoding: chunked")
    small = b'4\r\n{"cp\r\n7\r\nus": 0}\r\n0\r\n\r\n'
    endless = (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17

    exchange(client, start + small).expect_error(400, "invalid_argument", "cpus")
    exchange(client, start + endless).expect_error(413, "too_large")


def test_an_oversized_head(client):
    for headers in (["X-Long: " + "x" * 20000], ["X-Many: x"] * 3000):
        exchange(client, head(client, *headers)).expect_error(431, "too_large")


@pytest.mark.parametrize(
    "headers",
    [
        ["Content-Length: 2", "Content-Length: 3"],
        ["Content-Length: 2", "Transfer-Encoding: chunked"],
        ["Content-Length: -2"],
        ["Content-Length : 2"],
        ["Transfer-Encoding: chunked"],
        ["Content-Length: 2", "X-Folded: a", " b"],
        ["Content-Length: 2", ": no name"],
        ["Content-Length: 2", "no colon"],
        ["Content-Length: 2", "X-Nul: a\0b"],
        ["Content-Length: 2", "Host: second"],
    ],
    ids=repr,
)
def test_ambiguous_http_is_refused_and_the_connection_closed(client, headers):
    with client.raw_socket() as connection:
        connection.sendall(head(client, *headers) + b"{}")
        read_reply(client, connection).expect_error(400, "bad_request")
        assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "data",
    [b"\x00\x03\x01\x02\x00\x01\x00", b"hello\r\n\r\n", b"POST /api/v1/sandboxes HTTP/1.1\r\n\r\n"],
    ids=["binary", "text", "no-host"],
)
def test_what_is_not_http(client, data):
    exchange(client, data).expect_error(400, "bad_request")


def test_stalled_and_abandoned_requests_block_nobody(client, guest):
    request = head(client, "Content-Length: 100") + b"{}"
    with contextlib.ExitStack() as connections:
        for size in range(len(request) + 1)[::3]:
            connections.enter_context(client.raw_socket()).sendall(request[:size])
        assert guest.sh("echo served") == "served"


def test_a_connection_serves_on_after_an_error(client):
    bad = head(client, "Content-Length: 1") + b"{"
    good = head(client, "Connection: close", line=f"GET {API}/health HTTP/1.1")
    with client.raw_socket() as connection, connection.makefile("rb") as replies:
        connection.sendall(bad + good)
        first, second = replies.read().split(b"HTTP/1.1 ")[1:]

    assert (first[:3], second[:3]) == (b"400", b"200")
    assert json.loads(second.partition(b"\r\n\r\n")[2]) == {"status": "ok"}
