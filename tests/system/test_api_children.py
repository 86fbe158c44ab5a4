"""api's front and a worker of api's, each taken over.

The test stops a real one, and acts in its place with its descriptors and under its filter.
cluster/test_fronts.py has what needs a host's certificate or an external database.
"""

import base64
import contextlib
import errno
import json
import os
import secrets
import socket
import struct
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest

from rig import methods, packets
from rig.api import Events
from rig.e2b import Wire, token_of
from rig.inject import tracing
from rig.waiting import eventually, wait_until
from test_confinement import unconfined
from test_credd import memory_has
from test_workers import AT_FDCWD, take_sockets

PTRACE_PEEKUSER = 3
CLONE_THREAD = 0x10000
HANDSHAKE = {"algorithm": "ECDSA-SECP256R1-SHA256", "hash": base64.b64encode(bytes(32)).decode()}
OF_FRONTS = {"ready", "tls.certificate", "tls.sign", "peer.accept", "memory.reset"}
OF_DAEMONS = {"node.certificate", "secret.copy", "vm.stop", "network.create", "spawn"}
# A stream's first packet says whose request it is, if the controller has accepted a credential.
CLAIM = "K"


@pytest.fixture(scope="module")
def victim(stack):
    """It is from the E2B API, so that every method applies to it."""
    client = stack.client(role="admin")
    yield Wire(client).create()
    client.delete_all()


def front_of(stack):
    (front,) = stack.named("api-front")
    return front


def sockets_in(stack, sandbox):
    """The TCP sockets in the sandbox's network namespace, named as descriptors are."""
    rows = (stack.vmm(sandbox).proc / "net/tcp").read_text().splitlines()[1:]
    return {f"socket:[{row.split()[9]}]" for row in rows}


def name_of(connection):
    return os.readlink(f"/proc/self/fd/{connection.fileno()}")


def worker_of(stack, sandbox):
    """The sandbox must have a request open."""
    own = sockets_in(stack, sandbox)
    (worker,) = (each for each in stack.named("api-guestworker") if own & set(each.descriptors()))
    return worker


def channel_of(front):
    """A front has other sockets of this type only while it serves a request."""

    def alone():
        with tracing(front.pid):
            taken = list(take_sockets(front, socket.SOCK_SEQPACKET))
        if len(taken) == 1:
            return taken[0]
        for each in taken:
            each.close()
        return None

    return wait_until(alone, "the front serves no request")


@pytest.fixture
def channel(stack, victim):
    front = front_of(stack)
    with channel_of(front) as taken, tracing(front.pid):
        yield taken


@pytest.fixture
def worker(stack, victim):
    with victim.watch("/srv"):
        yield worker_of(stack, victim)


# What each can do by itself, and what it holds


def test_neither_can_open_anything_or_touch_another_process(stack, victim, worker):
    controller = stack.daemon("api").pid
    # Each does no harm if it gets through, and comes with what it then returns.
    calls = [
        (("openat", AT_FDCWD, ""), -errno.ENOENT),
        (("newfstatat", AT_FDCWD, ""), -errno.ENOENT),
        (("socket", socket.AF_INET, -1), -errno.EINVAL),
        (("socket", socket.AF_UNIX, -1), -errno.EINVAL),
        # A datagram socket could send to any path.
        (("socketpair", socket.AF_UNIX, socket.SOCK_DGRAM), -errno.EFAULT),
        (("connect", -1, 0, 16), -errno.EBADF),
        (("bind", -1), -errno.EBADF),
        (("sendto", -1, 0, 0, socket.MSG_FASTOPEN), -errno.EBADF),
        (("setsockopt", -1, socket.SOL_SOCKET, socket.SO_LINGER), -errno.EBADF),
        (("ioctl", -1), -errno.EBADF),
        (("execve", ""), -errno.ENOENT),
        (("clone", CLONE_THREAD), -errno.EINVAL),
        (("kill", controller, 0), 0),
        (("ptrace", PTRACE_PEEKUSER, controller), -errno.ESRCH),
        (("process_vm_readv", controller), 0),
        (("pidfd_open", -1), -errno.EINVAL),
        (("pidfd_getfd", -1), -errno.EBADF),
    ]
    with unconfined("api") as control:
        assert [(call, control.call(*call)) for call, _ in calls] == calls
    for child in (front_of(stack), worker):
        with tracing(child.pid) as tracee:
            assert tracee.call("getpid") == child.pid
            assert [call for call, _ in calls if tracee.call(*call) != -errno.EPERM] == []
    assert victim.sh("echo unharmed") == "unharmed"


def holdings(stack, process, sandbox):
    """Counts where its descriptors lead, except those of its event loop."""
    controller, port = stack.daemon("api").pid, urlsplit(stack.url).port

    def describe(connection):
        if connection.family != socket.AF_UNIX:
            if name_of(connection) in sockets_in(stack, sandbox):
                return "the guest"
            return "the API's port" if connection.getsockname()[1] == port else repr(connection)
        if name := connection.getsockname() or connection.getpeername():
            return os.path.basename(name)
        maker = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return "a pair of api's" if struct.unpack("3i", maker)[0] == controller else "another pair"

    found = {}
    with tracing(process.pid):
        for kind in (socket.SOCK_SEQPACKET, socket.SOCK_STREAM):
            for each in take_sockets(process, kind):
                with each:
                    found[name_of(each)] = describe(each)
        held = Counter(found.get(each, each) for each in process.descriptors())
    # A sanitizer reports there.
    if "libasan" in (process.proc / "maps").read_text():
        del held[os.readlink(process.proc / "fd/2")]
    for harmless in ("/dev/null", "anon_inode:[eventpoll]", "anon_inode:[timerfd]"):
        del held[harmless]
    return held


def test_neither_holds_the_database_a_daemon_or_a_file(stack, victim):
    eventually(
        lambda: holdings(stack, front_of(stack), victim),
        {"the API's port": 1, "a pair of api's": 1},
    )
    with victim.watch("/srv"):
        # Its channel, and the request's two sockets: to the controller and to the front.
        eventually(
            lambda: holdings(stack, worker_of(stack, victim), victim),
            {"the guest": 1, "a pair of api's": 3},
        )
    assert {".s.PGSQL.5432", "credd.sock", "netd.sock", "vmd.sock"} < set(
        holdings(stack, stack.daemon("api"), victim)
    )


def test_a_worker_is_given_no_key_and_no_token(stack, victim):
    client, marker = victim.client, secrets.token_hex(16)
    token = victim.created["envdAccessToken"].removeprefix(victim.id)
    shown = token_of(victim) | {"X-API-Key": client.key, "X-Metadata-Marker": marker}
    message = json.dumps({"path": "/srv"}).encode()
    through_envd = client.send(
        "POST",
        "/filesystem.Filesystem/WatchDir",
        struct.pack(">BI", 0, len(message)) + message,
        shown | client.headers | {"Content-Type": "application/connect+json"},
    )
    # Both stay open, because memory is wiped when it is freed.
    with (
        contextlib.closing(through_envd),
        through_envd.getresponse() as response,
        Events(client, "GET", victim.file_target("/watch", "/srv"), headers=shown),
    ):
        assert b'"start"' in response.read(int.from_bytes(response.read(5)[1:]))
        texts = (marker, client.key[-24:], token)
        found = [
            [memory_has(child, [text.encode()]) for text in texts]
            for child in (front_of(stack), worker_of(stack, victim))
        ]
    assert found == [[True, True, True], [True, False, False]]


# In the front's place


def test_the_front_can_do_nothing_without_a_clients_credential(stack, victim, channel):
    ((project, key_id, key_hash),) = stack.sql(
        "SELECT project_id, k.id, sha256 FROM keys k JOIN sandboxes s USING (project_id) "
        f"WHERE s.id = '{victim.id}'"
    )
    request = {"id": victim.id, "second_id": "1", "port": 8000}
    # All that a front may say of a request, as it would suit an attacker.
    boasts = {"owner": int(project), "hops": 1, "secure": True, "address": "127.0.0.1"}
    attempts = [request, request | boasts]
    for text in ("", victim.id, key_id, key_hash):
        guess = {"key": text, "token": victim.id + "0" + text, "long_id": text}
        attempts.append(request | boasts | guess | {"port_tokens": [text]})
    expected = dict.fromkeys(methods.AUDIENCES, "unauthenticated") | {
        **dict.fromkeys(["health", "issuer.get", "issuer.keys", "login.methods"], "H"),
        # They ask for the request's body.
        **dict.fromkeys(["login.begin", "login.finish", "login.trade", "session.open"], "J"),
        "envd.health": "sandbox_gone",
        "e2b.port.request": "permission_denied",
    }
    for params in attempts:
        assert {
            name: packets.call(channel, name, **params).outcome for name in expected
        } == expected
    for claim in ({"project_id": int(project)}, {"role": "admin"}, {"key_id": key_id}):
        assert packets.call(channel, "sandbox.get", **request, **claim).outcome == "unknown_field"

    with packets.begin_call(channel, "sandbox.get", **request, key=victim.client.key) as call:
        claim, _, body = (packets.receive(call) for _ in range(3))
    assert (claim.type, claim.json["project"]) == (CLAIM, int(project))
    assert (body.json["id"], body.json["state"]) == (victim.id, "running")


def test_even_with_an_admins_key_the_front_has_only_a_clients_methods(victim, channel):
    others = methods.OF_ROOT | methods.OF_HOSTS | methods.OF_WORKERS | OF_DAEMONS | {"peer.call"}
    shown = {"id": victim.id, "key": victim.client.key}
    for name in others - set(methods.AUDIENCES):
        assert packets.call(channel, name, **shown).outcome == "unknown_method", name
    assert packets.call(channel, "key.list", **shown).outcome == CLAIM


def test_the_front_gets_signatures_but_no_private_key(channel):
    certificate = packets.call(channel, "tls.certificate").json
    assert set(certificate) == {"id", "chain"}
    assert "PRIVATE" not in certificate["chain"]
    assert (
        packets.call(channel, "tls.sign", id="a" * 20, **HANDSHAKE).outcome == "permission_denied"
    )
    assert packets.call(channel, "tls.sign", id=certificate["id"], **HANDSHAKE).json["signature"]


# In a worker's place


def has_call(connection):
    with contextlib.suppress(OSError):
        return connection.recv(2, socket.MSG_PEEK | socket.MSG_DONTWAIT) == b"C"


@contextlib.contextmanager
def serving(worker, sandbox):
    """Takes a client's request from the worker. Yields its channel, and the job's own socket."""
    client, target = sandbox.client, sandbox.file_target("/stat", "/")
    with tracing(worker.pid), contextlib.ExitStack() as held:
        taken = [held.enter_context(each) for each in take_sockets(worker, socket.SOCK_SEQPACKET)]
        request = held.enter_context(contextlib.closing(client.send("GET", target)))
        (channel,) = wait_until(lambda: list(filter(has_call, taken)), "a job comes")
        # The controller has jobs of its own too.
        while True:
            job = held.enter_context(packets.receive(channel).socket)
            order = packets.receive(job)
            if order.socket:
                order.socket.close()
            if order.json["method"] == "file.stat":
                break
        yield channel, job

        # The control: it was this program that the controller and the front took for the worker.
        packets.send(job, "F", {"code": "conflict", "message": "an impostor"})
        response = request.getresponse()
        assert (response.status, json.load(response)["message"]) == (409, "an impostor")


def test_a_worker_gets_connections_to_its_own_guest_alone(stack, victim, guest, worker):
    with guest.watch("/srv"), serving(worker, victim) as (_, job):
        for field in ("id", "sandbox", "project"):
            assert packets.ask(job, "connect", **{field: guest.id}).outcome == "unknown_field"
        for params in ({}, {"path": f"../{guest.id}", "user": guest.id, "port": 1}):
            with packets.ask(job, "connect", **params).socket as granted:
                assert name_of(granted) in sockets_in(stack, victim) - sockets_in(stack, guest)
        assert worker_of(stack, guest) != worker


def test_even_with_an_admins_key_a_worker_has_none_of_the_controllers_methods(victim, worker):
    others = {*methods.AUDIENCES, *methods.OF_ROOT, *methods.OF_HOSTS, *OF_FRONTS, *OF_DAEMONS}
    shown = {"id": victim.id, "key": victim.client.key}
    with serving(worker, victim) as (channel, job):
        for name in others | {"peer.call"}:
            assert packets.ask(job, name, **shown).outcome == "unknown_method", name
        # Its answer has the sandbox's variables, and this request is for no command.
        assert packets.ask(job, "command.prepare", digest="").outcome == "permission_denied"
        assert packets.ask(job, "memory", bytes=0).outcome == "R"
        as_a_front = packets.begin_call(channel, "sandbox.get", **shown)

    # The call is still unread when the controller closes the channel.
    worker.kill()
    assert victim.sh("echo unharmed") == "unharmed"
    with as_a_front:
        assert packets.receive(as_a_front).type == ""


# Their ends


def test_a_killed_front_is_replaced_and_commands_go_on(stack, victim):
    controller, front = stack.daemon("api"), front_of(stack)
    pid = victim.detach("cat", stdin=True)
    front.kill()

    victim.command("POST", pid, "/input?close=true", b"still here").expect(204)
    with victim.attach(pid) as command:
        assert command.finish().stdout == b"still here"
    assert stack.daemon("api") == controller
    assert front_of(stack) != front


def test_a_killed_worker_is_replaced_and_fails_only_its_own_requests(stack, victim, guest):
    controller = stack.daemon("api")
    with victim.watch("/srv") as doomed, guest.start("cat", stdin=True) as spared:
        worker = worker_of(stack, victim)
        worker.kill()
        assert doomed.next_event()[0] == "error"
        guest.command("POST", spared.pid, "/input?close=true", b"spared").expect(204)
        assert spared.finish().stdout == b"spared"

    with victim.watch("/srv"):
        assert worker_of(stack, victim) != worker
    assert victim.sh("echo unharmed") == "unharmed"
    assert stack.daemon("api") == controller


def test_an_idle_worker_ends_and_a_busy_one_stays(stack, victim, guest):
    with guest.watch("/srv"):
        busy = worker_of(stack, guest)
        with victim.watch("/srv"):
            idle = worker_of(stack, victim)
        wait_until(lambda: not idle.descriptors(), "the idle worker ends")
        assert worker_of(stack, guest) == busy
    assert victim.sh("echo again") == "again"


def test_a_request_that_the_front_is_slow_to_close_may_outlive_its_sandbox(stack, api):
    sandbox, before = api.create(), stack.daemon("api").pid
    with sandbox.watch("/srv"):
        sandbox.update(max_lifetime_ms=1000)
        with front_of(stack).frozen():
            row = f"SELECT 1 FROM sandboxes WHERE id = '{sandbox.id}'"
            eventually(lambda: stack.sql(row), [])
            # The controller looks at all open requests twice a second.
            time.sleep(1.5)
    api.await_service()
    assert stack.daemon("api").pid == before
