"""Root in a guest stops the agent, takes its socket, and answers in its place."""

import errno
import io
import json
import struct
import tarfile

DATA, END, DONE, STARTED, STDOUT, EXITED, GAP, COMMAND, ENTRY, RESPONSE = (
    34,
    35,
    64,
    66,
    67,
    69,
    70,
    71,
    72,
    75,
)
FAILED, BULK = 65, 76

PROGRAM = """
import ctypes, json, os, socket, sys, threading
PTRACE_ATTACH, PIDFD_GETFD = 16, 438
libc, agent, script = ctypes.CDLL(None), os.pidfd_open(1), json.loads(sys.argv[1])

def answer(connection, first, repeated):
    connection.sendall(bytes.fromhex(first))
    more = bytes.fromhex(repeated) * 1000
    while more:
        connection.sendall(more)
    while connection.recv(65536):
        pass

assert libc.ptrace(PTRACE_ATTACH, 1, 0, 0) == 0
os.waitpid(1, 0)
for number in os.listdir("/proc/1/fd"):
    if os.readlink(f"/proc/1/fd/{number}").startswith("socket:"):
        copy = socket.socket(fileno=libc.syscall(PIDFD_GETFD, agent, int(number), 0))
        if copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            listener = copy
        elif copy.family == socket.AF_INET:
            copy.sendall(bytes.fromhex(sys.argv[2]))
listener.setblocking(True)
for reply in script:
    threading.Thread(target=answer, args=(listener.accept()[0], *reply)).start()
threading.Event().wait()
"""


def frame(kind, *parts):
    """Numbers and strings make a record, and bytes go in as they are."""

    def encode(part):
        if isinstance(part, int):
            return struct.pack(">Q", part)
        return part.encode() + b"\0" if isinstance(part, str) else part

    payload = b"".join(map(encode, parts))
    return struct.pack(">BBxxI", 1, kind, len(payload)) + payload


def entry(path, mode, target="", size=0):
    return frame(ENTRY, mode, size, 0, 0, path, "root", "root", target)


# From an agent that lacks the verb.
TOO_OLD = frame(FAILED, 0, errno.EOPNOTSUPP)


def archive(*members):
    """Each is a name, a type of tarfile's, and the contents or the target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as writer:
        for name, kind, rest in members:
            member, data = tarfile.TarInfo(name), rest.encode() * (kind == tarfile.REGTYPE)
            member.type, member.mode, member.size = kind, 0o6777, len(data)
            member.linkname = "" if data else rest
            writer.addfile(member, io.BytesIO(data))
        end = packed.tell() + 2 * tarfile.BLOCKSIZE
    return frame(DONE) + frame(DATA, packed.getvalue()[:end]) + frame(END)


def take_over(sandbox, *replies):
    """Each reply is for one connection. Of a pair, the second part is repeated for ever.

    Connections after those get no answer.
    """
    pairs = [reply if isinstance(reply, tuple) else (reply, b"") for reply in replies]
    script = json.dumps([[part.hex() for part in pair] for pair in pairs])
    # Without an exit, api would ask for one on a new connection, and take the first reply.
    ending = frame(STDOUT, b"mine") + frame(EXITED, 0, 0, 0)
    assert sandbox.output("python3", "-c", PROGRAM, script, ending.hex()) == "mine"
