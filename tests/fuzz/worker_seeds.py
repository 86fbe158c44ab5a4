"""One well-formed input for each job of a worker's. worker.c has their form."""

import gzip
import struct

NONE = 2**64 - 1
WITH_ID, REPEATABLE, REPEATED, UPGRADES, IN_PIECES, WITH_PATH = 1, 2, 4, 8, 32, 64


def frame(kind, *parts):
    payload = b"".join(struct.pack(">Q", p) if isinstance(p, int) else p for p in parts)
    return struct.pack(">BBxxI", 1, kind, len(payload)) + payload


def seed(job, head, body, *turns, flags=0):
    fields = b"".join(text.encode() + b"\0" for text in head)
    return b"\n====\n".join([bytes([flags]) + job.encode(), fields, body, *turns])


def request(job, query, body, *turns, headers=(), flags=WITH_ID):
    return seed(job, ["POST", query, *headers], body, *turns, flags=flags)


def call(name, body, *turns):
    headers = ["Content-Type", "application/json", "Authorization", "Basic YTo="]
    return request(f"envd.{name}", "", body, *turns, headers=headers)


def stream(name, messages, *turns):
    body = b"".join(struct.pack(">BI", 0, len(message)) + message for message in messages)
    headers = ["Content-Type", "application/connect+json", "Keepalive-Ping-Interval", "50"]
    return request(f"envd.{name}", "", body, *turns, headers=headers)


DATA, END, DONE, FAILED = frame(34, b"abc"), frame(35), frame(64), frame(65, 3, 2)
STARTED, GAP, EXITED = frame(66, 7), frame(70, 5), frame(69, 1, 137, 9)
OUTPUT = STARTED + frame(67, b"a\xc3") + GAP + frame(68, b"\xa9") + EXITED
LISTED = frame(71, 7, 2, 1, 5, NONE, 0, 0, b"root\0sleep\0a\0") + DONE
ENTRY = frame(72, 0o120777, 10, 1, 0o40755, b"/d/\xff\0root\0root\0../e\0")
CHANGES = DONE + frame(73, 0, b"/d/a\0") + frame(73, 3, b"/d/b\0")
RESPONSE = frame(75, 200, 3, b"Server\0a\0") + DATA + END
RESULT = STARTED + frame(68, b"log") + frame(67, b'{"size":3,"entries":[{"mtime":1}]}\nabc')
REFUSAL = STARTED + frame(67, b'{"error":"a","code":"missing"}\n')

COMMAND = b'{"argv":["a"],"env":{"A":"b"},"user":"u","cwd":"/","terminal":{"rows":2}}'
PROCESS = b'{"process":{"pid":7}'
FORM = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nabc\r\n--b--\r\n'
MULTIPART, GZIP = ["Content-Type", "multipart/form-data; boundary=b"], ["Content-Encoding", "gzip"]
TCP, CHUNKED = ["Upgrade", "tcp"], ["Transfer-Encoding", "chunked"]

SEEDS = [
    request("command.run", "", COMMAND, OUTPUT),
    request("command.capture", "", b'{"shell":"a","output_limit":2}', OUTPUT),
    request("command.run", "", b'{"shell":"a","background":true}', FAILED),
    request("command.run", "", COMMAND, STARTED, LISTED, EXITED, flags=REPEATABLE),
    request("command.run", "", COMMAND, LISTED, OUTPUT, flags=REPEATED),
    request("command.list", "", b"", LISTED, flags=0),
    request("command.get", "", b"", LISTED),
    request("command.kill", "", b"", DONE),
    request("command.events", "?after=1", b"", OUTPUT, headers=["Last-Event-ID", "2"]),
    request("command.wait", "?timeout_ms=9000", b"", EXITED),
    request("command.input", "?close", b"abc", DONE, DONE),
    request("command.signal", "", b'{"signal":9,"tree":true}', DONE),
    request("command.resize", "", b'{"columns":9,"rows":9}', DONE),
    request("file.read", "?path=a&user=u", b"", ENTRY + DATA + END, headers=["Range", "bytes=1-3"]),
    request("file.read", "?path=a&sparse", b"", ENTRY + GAP + DATA + END),
    request("file.write", "?path=%ff&mode=600&offset=1", b"abc", DONE, ENTRY),
    request("archive.read", "?path=a/.&report&exclude=b", b"", DONE + DATA + END),
    request("archive.write", "?path=a", b"abc", DONE, DONE),
    request("file.remove", "?path=a&recursive", b"", DONE),
    request("file.stat", "?path=a", b"", ENTRY),
    request("file.list", "?path=a&depth=2", b"", DONE + ENTRY * 2 + END),
    request("file.watch", "?path=a&recursive", b"", CHANGES),
    request("file.mkdir", "?path=a", b"", ENTRY),
    request("file.move", "?path=a&to=b", b"", ENTRY),
    request("file.symlink", "?path=a&target=b", b"", ENTRY),
    request("file.chmod", "?path=a&mode=7", b"", ENTRY),
    request("port.connect", "", b"abc", DONE, DATA + END, headers=TCP, flags=WITH_ID | UPGRADES),
    request("port.request", "/", b"abc", DONE, RESPONSE, headers=CHUNKED),
    request("e2b.port.request", "/", b"a", DONE + frame(75, 101, 0), DATA + END, flags=UPGRADES),
    request("e2b.content read", "?path=a", b"", RESULT),
    request("e2b.content list", "?path=a&depth=1", b"", RESULT),
    request("e2b.content update", "?path=a", b'{"uid":1}', REFUSAL),
    request("e2b.content write", "?path=a&force=true", b"a", STARTED, DONE, DONE, RESULT[16:]),
    request("envd.download", "", b"", ENTRY + DATA + END, flags=WITH_PATH),
    request("envd.upload", "", FORM, DONE, ENTRY, headers=MULTIPART, flags=IN_PIECES),
    request("envd.upload", "", gzip.compress(FORM, mtime=0), DONE, ENTRY, headers=MULTIPART + GZIP),
    request("envd.upload", "", gzip.compress(b"a", mtime=0), DONE, headers=GZIP, flags=WITH_PATH),
    stream("start", [b'{"process":{"cmd":"a","args":["b"],"envs":{}},"tag":"t"}'], DONE + OUTPUT),
    stream("connect", [PROCESS + b"}"], LISTED, OUTPUT),
    stream(
        "stream_input",
        [b'{"start":' + PROCESS + b"}}", b'{"data":{"input":{"pty":"YQ=="}}}'],
        *(LISTED, DONE, DONE),
    ),
    stream("watch", [b'{"path":"/d","includeEntry":true}'], ENTRY, CHANGES, ENTRY, FAILED),
    call("list", b"{}", frame(28, b'{"config":{"cmd":"a"},"tag":"t"}') + LISTED),
    call("compose", b'{"source_paths":["a","b"],"destination":"c"}', ENTRY),
    call("resize", PROCESS + b',"pty":{"size":{"cols":9}}}', LISTED, DONE),
    call("input", PROCESS + b',"input":{"stdin":"YQ=="}}', LISTED, DONE, DONE),
    call("signal", PROCESS + b',"signal":"SIGNAL_SIGTERM"}', LISTED, DONE),
    call("close_input", PROCESS + b"}", LISTED, DONE, DONE),
    call("stat", b'{"path":"a"}', ENTRY),
    call("make_dir", b'{"path":"a"}', frame(65, 0, 17), ENTRY),
    call("move", b'{"source":"a","destination":"b"}', ENTRY),
    call("remove", b'{"path":"a"}', DONE),
    call("list_dir", b'{"path":"a","depth":2}', DONE + ENTRY + END),
    call("watcher_create", b'{"path":"/d"}', ENTRY, CHANGES),
    call("watcher_create", b'{"path":"/d"}', ENTRY, frame(65, 0, 95), ENTRY, CHANGES),
    call("watcher_poll", b'{"watcherId":"a"}', ENTRY + CHANGES.removeprefix(DONE) + END),
    call("watcher_remove", b'{"watcherId":"a"}', DONE),
    *(
        seed(name, [], b"", DONE, DONE, DONE)
        for name in ("sync", "clock", "freeze", "thaw", "reseed", "trust", "mount", "close_input")
    ),
    seed("usage", [], b"", frame(74, *range(9))),
    seed("samples", [], b"", frame(74, *range(8)) + DONE),
    seed("run", [], b"", OUTPUT),
    seed("wait", [], b"", EXITED),
    seed("tool", [], b"", RESULT + EXITED),
]
