"""libipc's protocol, spoken as any user."""

import contextlib
import json
import os
import select
import socket

from rig.waiting import SHORT

CALL_ID = 1 << 40


@contextlib.contextmanager
def acting_as(uid, gid):
    groups = os.getgroups()
    try:
        os.setgroups([])
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


@contextlib.contextmanager
def connect(path, uid=0, gid=0):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(SHORT)
        with acting_as(uid, gid):
            connection.connect(str(path))
        yield connection


def exchange(connection, message):
    """Returns the reply, or None if the daemon hung up."""
    try:
        connection.send(message)
        reply = connection.recv(1 << 16)
    except (BrokenPipeError, ConnectionResetError):
        return None
    return json.loads(reply) if reply else None


def call(connection, method, **params):
    return exchange(connection, json.dumps({"id": 1, "method": method, "params": params}).encode())


def call_with_fds(connection, method, params, fds):
    """Takes files by name. Returns the reply, and its descriptors by name."""
    request = {"id": CALL_ID, "method": method, "params": params, "fds": list(fds)}
    socket.send_fds(
        connection, [json.dumps(request).encode()], [fd.fileno() for fd in fds.values()]
    )
    while True:
        select.select([connection], [], [], SHORT)
        data, received, _, _ = socket.recv_fds(connection, 1 << 16, 8)
        # On a socket that was taken from a worker, its own calls are answered too.
        if (reply := json.loads(data))["id"] == CALL_ID:
            return reply, dict(zip(reply.get("fds", []), received, strict=True))
