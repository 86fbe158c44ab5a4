"""Usage: seeds.py DIRECTORY

Writes a few well-formed inputs for each target, from which libFuzzer goes on.
"""

import base64
import gzip
import hashlib
import struct
import sys
import zlib
from pathlib import Path

import h2.config
import h2.connection

import worker_seeds


def http2(client):
    """Both sides of an exchange with a body and trailers."""
    sides = [h2.connection.H2Connection(h2.config.H2Configuration(side)) for side in (True, False)]
    for side in sides:
        side.initiate_connection()
    fields = {":method": "POST", ":scheme": "http", ":authority": "a.test", ":path": "/a?b"}
    sides[0].send_headers(1, [*fields.items(), ("cookie", "a=1"), ("te", "trailers")])
    sides[0].send_data(1, b"body", end_stream=True)
    sides[1].receive_data(request := sides[0].data_to_send())
    sides[1].send_headers(1, [(":status", "200")])
    sides[1].send_data(1, b"answer")
    sides[1].send_headers(1, [("grpc-status", "0")], end_stream=True)
    return request if client else sides[1].data_to_send()


def archive(volumes):
    parts = [(0, b"{}"), (1, bytes(4096)), (2, bytes(4096)), (3, b"state"), (4, b"names")]
    parts += [(5, bytes(4096))] if volumes else []
    body, end = (b"bulkhead snapshot 2\n", 13) if volumes else (b"bulkhead snapshot 1\n", 5)
    body += b"".join(struct.pack(">IIQ", part, len(data), 0) + data for part, data in parts)
    return body + struct.pack(">IIQ", end, 128, 0) + hashlib.sha256(body).hexdigest().encode() * 2


def manifest(patched):
    files = struct.pack(">4Q", 1, (3 << 20) + 1, 1, 2) * 7
    place = b"00000000-0000-0000-0000-00000000000a"
    listed = [(0, 0), (3, 1), (3, 3)] + [(7, 0)] * patched
    chunks = b"".join(struct.pack(">QQ", *at) + bytes(32) + place for at in listed)
    patches = struct.pack(">8Q", 1, 2, 0, 9, 1, 3, 300, 0) * patched
    return b"bulkhead manifest %d\n" % (1 + patched) + files + patches + chunks


CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n1;x=y\r\na\r\n0\r\nTrailer: b\r\n\r\n"
REQUESTS = [
    b"GET /a%20b?c HTTP/1.1\r\nHost: a.test\r\n\r\nHEAD / HTTP/1.0\r\nHost: a.test\r\n\r\n",
    b"POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nExpect: 100-continue\r\n" + CHUNKS,
    b"PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nConnection: close\r\n\r\nab",
    b"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
]
RESPONSES = [
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n" + CHUNKS,
    b"HTTP/1.1 404 Not Found\r\nContent-Length: 1\r\n\r\na",
    b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nbytes",
]
SEEDS = {
    "archive": [archive(False), archive(True)],
    "connect": [b'\0\0\0\0\x1e{"a":[1,-2.5e3,"\\u00e9",null]}' * 2],
    "dns": [b"\0\1\1\0\0\1\0\0\0\0\0\0\1A\4test\0\0\1\0\1"],
    "dockerfile": [
        b'# escape=\\\nARG V=1\nFROM a:${V:-2} AS b\nENV A="b c" \\\n # d\n E=${A#*.}\n'
        b"RUN --mount=type=cache,target=/a <<-'X'\n\ta\nX\nCOPY --chown=1:2 --chmod=644 fi* /\n"
        b'FROM scratch\nCOPY --from=b ["/a", "/b"]\nADD --checksum=sha256:0 https://a.test/a /\n'
        b'WORKDIR /a\nUSER a\nSHELL ["a"]\nHEALTHCHECK CMD a\nENTRYPOINT ["a"]\nCMD b\n',
        b"FROM a AS b\nONBUILD COPY --parents --exclude=**/[a-c] ./*/./f* /\nFROM b\n"
        b'RUN --network=none --mount="from=b,dst=/a,rw" --mount=src=file,dst=/b cat << X\nX\n',
        b'FROM a\nRUN "' + b"\\" * 100 + b"a\n",
    ],
    "frames": [b"\1\x43\0\0\0\0\0\x0c" + bytes(8) + b"a\0b\0"],
    "http": REQUESTS + RESPONSES,
    "ipc": [
        b'{"id":7,"method":"vm.start","params":{"a":[1,"\\ud83d\\ude00",true]},"fds":[]}',
        b'{"id":7,"error":{"code":"not_found","message":"a"}}',
        b'{"id":7,"result":{"a":1.5}}',
    ],
    "injection": [
        b"fa=1&%6bey=2",
        b'j{"a": [1, "}"], "key": {}}',
        b"p0071" + b"1" * 40 + b" " + b"2" * 40 + b" refs/heads/a\0side-band-64k\n0000",
        b"h/a?b=c&a\nAuthorization:AWS4-HMAC-SHA256 Credential=a/b/c/d/e\nx-amz-a:b  c",
        b"c1;chunk-signature=%064d\r\na\r\n0;chunk-signature=%064d\r\n" % (0, 0)
        + b"a:b\r\nx-amz-trailer-signature:%064d\r\n\r\n" % 0,
    ],
    "logins": [b"sgit-upload-pack 'a/b.git'", b"p\0\0\0\x10\0\3\0\0user\0a\0\0"],
    "manifest": [manifest(patched=False), manifest(patched=True)],
    "multipart": [
        b'multipart/form-data; boundary="b"\n--b\r\nContent-Disposition: form-data; name="file"; '
        b'filename="a%22\\"b"\r\n\r\ncontents\r\n--b\r\nContent-Disposition: form-data; name=x'
        b"\r\n\r\ny\r\n--b--\r\n"
    ],
    "policy": [
        b'GET https://*.B\xc3\xbccher.test:8443/a/*/b*\n/a/%2e/b;c?d\n{"allow":["a.test"],'
        b'"deny":["10.0.0.0/8:1-2"],"internet":true,"precedence":"allow","profiles":["a"]}',
        b"[2001:db8::/32]:8000-8099\n/\n{}",
        b"tcp://a.test:22\n/\n{}",
    ],
    "relay": [
        request + b"\n====\n" + response
        for request in [*REQUESTS, http2(client=True)]
        for response in [*(b"1" + each for each in RESPONSES), b"2" + http2(client=False)]
    ],
    "settings": [
        b"\xef\xbb\xbf# a\r\nsandbox.memory = 1.5 GiB # b\nlimits.cpu_overcommit=1.5\n"
        b"database.url = 'a \"b\" #c'\nlimits.queue_timeout = 500ms\nconfinement.waive = cgroups\n"
    ],
    "worker": worker_seeds.SEEDS,
}

ECHO = b"sk-abc s%6B\\u002d&#97;b&#x63; 736b2d\n616263 k&plus;\\/%2541\\\\&amp;%22z+y "
ECHO += base64.b64encode(b"-sk-abc") + b" %5Cu0073k-%26%2397%3Bbc"
DEFLATED, GZIPPED = zlib.compress(ECHO)[2:-4], gzip.compress(ECHO, mtime=0)
SEEDS["masking"] = [
    b"\0\0bytes=1002-1010\n" + b"." * 1000 + ECHO + b"." * 1000,
    b"\0\0bytes=0-3,9-,-4\n" + ECHO,
    b"\1\0bytes 0-3/9\n" + GZIPPED * 2,
    b"\2\0\n" + zlib.compress(ECHO),
    b"\x08\0\n" + zlib.compress(GZIPPED),
    # zstd and Brotli, each with one block that is stored as it is.
    b"\4\0\n\x28\xb5\x2f\xfd\x20%c%s" % (len(ECHO), (len(ECHO) << 3 | 1).to_bytes(3, "little"))
    + ECHO,
    b"\5\0\n" + ((len(ECHO) - 1) << 4 | 1 << 20).to_bytes(3, "little") + ECHO + b"\3",
    b"\0\1\n\1\3sk-\x89\6sk-abc\x80\x7e\0\3abc",
    b"\0\4\n\xc1%c%s\0" % (len(DEFLATED) + 1, DEFLATED),
    b"\0\5\n\0\0\0\0\6sk-abc" + struct.pack(">BI", 1, len(GZIPPED)) + GZIPPED,
]

HELLO = b"\3\3" + bytes(32) + b"\0\0\2\x13\1\1\0" + b"\0\x0f\0\0\0\x0b\0\x09\0\0\6a.test"
SEEDS["sniff"] = [
    struct.pack(">BHHI", 22, 0x301, len(HELLO) + 4, 1 << 24 | len(HELLO)) + HELLO,
    b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
    b"SSH-2.0-client\r\n",
]

# Each is as large as its parser allows, and then larger.
for excess in (0, 1):
    payload = (128 << 10) - 1 + excess
    SEEDS["frames"].append(struct.pack(">BBxxI", 1, 0x43, payload) + bytes(payload))
    SEEDS["ipc"].append(b'{"id":7,"result":{}}'.ljust((64 << 10) + excess))
    SEEDS["connect"].append(struct.pack(">BI", 0, (1 << 20) + excess) + b"{}")
    for target, start in (
        ("http", b"GET / HTTP/1.1\r\nHost: a.test\r\nA: "),
        ("multipart", b"multipart/form-data; boundary=b\n--b\r\nA: "),
    ):
        SEEDS[target].append(start.ljust((16 << 10) - 4 + excess * 64, b"a") + b"\r\n\r\n")

for target, inputs in SEEDS.items():
    directory = Path(sys.argv[1], target)
    directory.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(inputs):
        (directory / f"seed-{number}").write_bytes(data)
