"""What clients and projects can make api hold, and the limits on the daemons' memory."""

import contextlib
import json
import re
import select
import socket
import subprocess
from pathlib import Path

from rig.api import API, SANDBOXES
from rig.stack import DAEMONS, program
from rig.waiting import wait_until
from test_fairness import MIB, ask, has_ended, head_of

# A project's 192 MiB, and the stacks and slack of its connections.
GROWTH_MAX = 330 * MIB
CHART = Path(__file__).parents[2] / "deploy/helm/bulkhead/daemons.yaml"
LARGE_ENV = {f"V{number}": "x" * 120000 for number in range(8)}


@contextlib.contextmanager
def bounded_growth(stack):
    with stack.memory_growth("api") as growth:
        yield
    # AddressSanitizer's own memory is no part of any budget.
    factor = 3 if "libasan" in (stack.daemon("api").proc / "maps").read_text() else 1
    assert max(growth.values()) < factor * GROWTH_MAX, growth


def send_each(client, count, request, held):
    for _ in range(count):
        held.append(client.raw_socket())
        with contextlib.suppress(ConnectionError):
            held[-1].sendall(request)


def assert_takes_a_large_body(client):
    body = b" " * (MIB - 8) + b'{"no":1}'
    client.request("POST", SANDBOXES, body).expect_error(400, "unknown_field")


def test_unfinished_bodies_of_a_middling_size_are_counted(stack, api, held):
    head = f"POST {SANDBOXES} HTTP/1.1\r\nHost: api\r\nX-API-Key: {api.key}\r\n"
    request = f"{head}Content-Length: 260000\r\n\r\n".encode() + b" " * 250000
    with bounded_growth(stack):
        # The control: these fit. How many more do depends on how their reads are interleaved.
        send_each(api, 100, request, held)
        assert_takes_a_large_body(api)
        assert not any(map(has_ended, held))
        send_each(api, 2900, request, held)
        assert_takes_a_large_body(stack.client())
    wait_until(lambda: sum(map(has_ended, held)) > 2000, "most are refused")
    assert {head_of(each).status for each in held if has_ended(each)} == {429}
    assert not any(map(has_ended, held[:100]))
    api.request("GET", f"{API}/project").expect(200)

    while held:
        held.pop().close()
    wait_until(lambda: api.request("POST", SANDBOXES, b"?" * MIB).status == 400, "there is room")


def test_bodies_are_counted_as_large_as_they_are_once_parsed(stack, guest, held):
    """Each is 200 KB on the wire and several megabytes in memory, while it waits for netd."""

    def answered():
        return [each for each in held if has_ended(each, select.POLLIN)]

    body = json.dumps({"argv": ["sh", "-c", "sleep 900", *[""] * 60000]}, separators=",:")
    head = f"POST {guest.commands} HTTP/1.1\r\nHost: api\r\nX-API-Key: {guest.client.key}\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
    with bounded_growth(stack), stack.daemon("netd").frozen():
        send_each(guest.client, 120, request, held)
        assert_takes_a_large_body(stack.client())
        wait_until(lambda: len(answered()) >= 60, "most are refused")
        assert {head_of(each).status for each in answered()} == {429}
        while held:
            held.pop().close()


def test_answers_to_changes_that_nobody_takes_are_cut_off(stack, guest, held):
    client = stack.client()
    sandbox = client.create(env=LARGE_ENV)
    head = f"PATCH {sandbox.path} HTTP/1.1\r\nHost: api\r\nX-API-Key: {client.key}\r\n"
    request = f'{head}Content-Length: 18\r\n\r\n{{"auto_wake":true}}'.encode()
    address = guest.client.raw_socket()
    with address, bounded_growth(stack), guest.start("sleep", "900") as bystander:
        for _ in range(200):
            held.append(socket.socket())
            # Small segments keep the kernel from taking a whole answer off api's hands.
            held[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
            held[-1].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            held[-1].connect(address.getpeername())
            held[-1].sendall(request)
        wait_until(
            lambda: all(has_ended(each, select.POLLIN) for each in held), "each has had its turn"
        )
        assert 50 < sum(map(has_ended, held)) < 190
        wait_until(lambda: "which hold too much memory" in stack.log("api"), "the log says why")
        guest.command("DELETE", bystander.pid).expect(204)
        assert bystander.finish().exit["signal"] == 9
    sandbox.delete()


def test_strangers_heads_make_way_for_newcomers(stack, api, held):
    stream = ask(api, f"{API}/events", held)
    assert head_of(stream).status == 200
    send_each(api, 7000, b"GET /api/v1/health HTTP/1.1\r\nHost: " + b"x" * 16000, held)
    api.request("GET", SANDBOXES).expect(200)
    wait_until(lambda: has_ended(held[1]), "the oldest is closed")
    # Its deadline would have ended it with a 408.
    with contextlib.suppress(ConnectionResetError):
        assert held[1].recv(100) == b""
    assert not has_ended(held[-1])
    assert not has_ended(stream)


def test_sockets_stop_growing_once_their_queues_hold_a_share(api, held):
    def send_buffer(connection):
        command = ["ss", "-tmnH", f"dport = :{connection.getsockname()[1]}"]
        return int(re.search(r"\btb(\d+)", subprocess.check_output(command, text=True))[1])

    stream = ask(api, f"{API}/events", held)
    assert head_of(stream).status == 200
    # At up to 4 MiB each, these pass half of the 512 MiB and still leave some for the others.
    send_each(api, 115, b"GET /api/v1/openapi.json HTTP/1.1\r\nHost: api\r\n\r\n" * 60, held)
    wait_until(lambda: send_buffer(held[1]) == 128 * 1024, "the strangers' buffers are narrowed")
    assert send_buffer(stream) > 128 * 1024


def test_a_projects_sandboxes_take_only_its_share_of_the_memory(stack, guest):
    """A few huge rows stand in for 300 suspended sandboxes with a megabyte of variables each."""
    client = stack.client()
    sandbox = client.create()
    sandbox.suspend()
    stack.sql(f"""
        INSERT INTO sandboxes SELECT copy.* FROM sandboxes s, generate_series(1, 10) n,
            jsonb_populate_record(s, jsonb_build_object(
                'id', left(s.id, 17) || 'aa' || chr(96 + n), 'labels', '{{"copy": ""}}'::jsonb,
                'env', jsonb_build_object('V', repeat('x', 30000000)))) copy
        WHERE s.id = '{sandbox.id}'""")
    try:
        stack.daemon("api").kill()
        client.await_service()
        client.request("POST", SANDBOXES, {}).expect_error(429, "quota_exceeded", "API's memory")
        sandbox.act("fork").expect_error(429, "quota_exceeded", "API's memory")
        guest.client.create().delete()
    finally:
        for (copy,) in stack.sql("SELECT id FROM sandboxes WHERE labels ? 'copy'"):
            client.request("DELETE", f"{SANDBOXES}/{copy}").expect(204)
    client.create().delete()
    sandbox.delete()


def test_the_units_and_the_chart_have_the_policies_limits(stack):
    policies = json.loads(stack.cli("privileges", "--json").stdout)["policies"]
    for name in DAEMONS:
        unit = program().parents[1] / f"lib/systemd/system/bulkhead-{name}.service"
        limit = policies[name]["memory_max"]
        wanted = f"{limit['bytes'] // MIB}M" if "bytes" in limit else f"{limit['percent']}%"
        assert re.findall(r"^MemoryMax=(.*)", unit.read_text(), re.MULTILINE) == [wanted]

    in_chart = re.findall(r"- name: (\w+)\n(?: {4}.*\n)*? {4}memory: (\d+)Mi", CHART.read_text())
    fixed = {name: policies[name]["memory_max"].get("bytes") for name in DAEMONS}
    assert {name: int(size) * MIB for name, size in in_chart} == {
        name: size for name, size in fixed.items() if size
    }
