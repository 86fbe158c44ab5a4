"""Slow clients, open streams and a greedy project leave room for another project."""

import contextlib
import http.client
import select
import threading

import pytest

from rig.api import API, SANDBOXES
from rig.e2b import Wire
from rig.waiting import eventually, wait_until

SEATS = 8192
MIB = 1 << 20


@pytest.fixture
def held():
    """Connections that stay open until the test ends."""
    connections = []
    yield connections
    for connection in connections:
        connection.close()


def ask(client, target, held):
    held.append(connection := client.raw_socket())
    connection.sendall(
        f"GET {target} HTTP/1.1\r\nHost: api\r\nX-API-Key: {client.key}\r\n\r\n".encode()
    )
    return connection


def head_of(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    reply.close()
    return reply


def has_ended(connection):
    poller = select.poll()
    poller.register(connection, select.POLLRDHUP)
    return bool(poller.poll(0))


def assert_is_served(stack):
    other = stack.client()
    sandbox = other.create()
    assert sandbox.output("echo", "served") == "served"
    sandbox.delete()


def test_slow_clients_make_way_for_a_newcomer_and_a_stream_does_not(stack, api, held):
    stream = ask(api, f"{API}/events", held)
    assert head_of(stream).status == 200
    for _ in range(SEATS + 100):
        held.append(api.raw_socket())
        held[-1].sendall(b"GET /api/v1/health HTTP/1.1\r\nHost: ")

    wait_until(lambda: has_ended(held[100]), "the oldest slow clients are closed")
    assert_is_served(stack)
    # A deadline would have ended the first with a 408, and the last with it.
    assert held[1].recv(100) == b""
    assert not has_ended(stream)


def test_a_project_with_all_its_streams_open_is_refused_and_another_is_not(stack, api, held):
    sandbox = api.create()
    foreign = Wire(api).create()
    pid = sandbox.detach("sleep", "infinity")
    targets = [f"{sandbox.commands}/{pid}/events"] * 200
    targets += [f"{API}/events"] * (SEATS // 2 - len(targets))
    assert {head_of(ask(api, target, held)).status for target in targets} == {200}

    refusal = api.request("GET", SANDBOXES)
    refusal.expect_error(429, "too_many_requests", "4096 requests open")
    assert refusal.headers["Retry-After"]
    token = {"X-Access-Token": foreign.created["envdAccessToken"]}
    assert Wire(api).send("GET", "/files?path=/etc/hostname", headers=token).status == 429
    assert_is_served(stack)

    held.pop().close()
    eventually(lambda: api.request("GET", SANDBOXES).status, 200)
    while held:
        held.pop().close()


def test_a_flood_of_requests_leaves_another_project_its_turns(stack, api):
    stop, statuses = threading.Event(), set()

    def flood(target):
        connections = []
        with contextlib.ExitStack() as opened:
            while not stop.is_set():
                for _ in range(700):
                    opened.enter_context(ask(api, target, connections))
                while connections:
                    statuses.add(head_of(connections.pop()).status)
                opened.close()

    # Together the first two are more calls than a connection to credd takes.
    targets = [f"{API}/audit/actions", f"{API}/secrets", SANDBOXES]
    threads = [threading.Thread(target=flood, args=[target]) for target in targets]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: statuses, "the flood is answered")
        assert_is_served(stack)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert statuses == {200}


def test_bodies_that_never_end_take_a_bounded_part_of_the_memory(stack, api, held):
    head = f"POST {SANDBOXES} HTTP/1.1\r\nHost: api\r\nX-API-Key: {api.key}\r\n"
    request = f"{head}Content-Length: {MIB}\r\n\r\n".encode() + b" " * (MIB - 1)
    for _ in range(200):
        held.append(api.raw_socket())
        with contextlib.suppress(ConnectionError):
            held[-1].sendall(request)

    def refused():
        return [each for each in held if has_ended(each)]

    wait_until(lambda: len(refused()) >= 200 - 128, "those beyond 128 MiB are refused")
    assert head_of(refused()[0]).status == 429
    other = stack.client()
    other.request("POST", SANDBOXES, b" " * (MIB - 8) + b'{"no":1}').expect_error(
        400, "unknown_field"
    )
