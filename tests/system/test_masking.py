"""A server that shows a secret, in whatever form and place, does not show it to the guest."""

import base64
import ctypes
import gzip
import html
import json
import queue
import re
import struct
import subprocess
import time
import zlib
from urllib.parse import quote

import pytest

from rig.egress import set_secret
from rig.outside import pages
from rig.outside.pages import Response
from rig.tenant import Tenant
from rig.waiting import SHORT
from test_egress_http import exchange_http2, read_response, read_to_end

TOKEN = b"sk-test/0123456789+abc?>~<def"
MASK = b"*" * len(TOKEN)
PROTOCOLS = ("http/1.1", "h2")
# Requests to api.test get the secret only below /v1. Its server is also ok.test, which has no
# secret, and so is the control.
BINDING = {"host": "api.test", "methods": ["GET", "POST"], "paths": ["/v1"]}
POLICY = {"allow": ["api.test", "ok.test"]}


@pytest.fixture
def secret(api):
    set_secret(api, "token", TOKEN.decode(), BINDING).expect(200)


@pytest.fixture
def tenant(stack, api, secret):
    with Tenant(stack, api, POLICY, attached=["token"]) as made:
        yield made


def begin(connection, path, fields=None, method="GET", host="api.test"):
    lines = "".join(f"{name}: {value}\r\n" for name, value in (fields or {}).items())
    connection.sendall(f"{method} {path} HTTP/1.1\r\nHost: {host}\r\n{lines}\r\n".encode())
    return read_response(connection, method)


def fetch(tenant, path, fields=None, method="GET", host="api.test"):
    with tenant.connect_tls(host) as connection:
        response = begin(connection, path, fields, method, host)
        response.body = response.read()
        return response


def get(tenant, protocol, path, fields=None):
    if protocol == "h2":
        return exchange_http2(tenant, "api.test", {":path": path} | (fields or {}))[0]
    response = fetch(tenant, path, fields)
    return response.status, response.body


# Spellings


def test_every_spelling_is_masked(tenant, outside):
    text = TOKEN.decode()
    spellings = [
        text.replace("+", "\\u002B").replace(">", "\\u003e"),
        quote(text),
        re.sub("%..", lambda escape: escape[0].lower(), quote(text, safe="")),
        quote(quote(text)),
        html.escape(text).replace("/", "&#x2F;").replace("+", "&#43;"),
        quote(json.dumps(html.escape(text))[1:-1].replace("/", "\\/").replace("&", "\\u0026")),
        TOKEN.hex(),
        TOKEN.hex(":").upper(),
    ]
    body = "\n".join(spellings).encode()
    outside.ok.pages["/v1/leak"] = lambda _: Response(body, fields={"location": quote(text)})

    assert fetch(tenant, "/v1/leak", host="ok.test").body == body
    response = fetch(tenant, "/v1/leak")
    assert response.body == re.sub(b".", b"*", body)
    assert set(response.headers["location"]) == {"*"}


def test_base64_is_masked_at_each_alignment_and_across_lines(tenant, outside):
    def in_json(data):
        return json.dumps(base64.encodebytes(data).decode())[1:-1].replace("/", "\\/").encode()

    for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes, in_json):
        for before in (45, 46, 47):
            body = encode(bytes(before) + TOKEN + bytes(9))
            outside.ok.pages["/v1/leak"] = lambda _, body=body: Response(body)
            masked = fetch(tenant, "/v1/leak").body
            assert re.fullmatch(rb"A{60,62}[*\n]{39,}A{10,12}=*(\n|\\n)?", masked), masked
            assert len(masked) == len(body)


# Streams


def test_no_byte_of_a_secret_goes_ahead_of_the_rest(tenant, outside):
    tap = pages.Tap(outside.ok, "/v1/tap")
    with tenant.connect_tls("api.test") as connection:
        response = begin(connection, "/v1/tap")
        for cut in (1, 2, 3, 4, len(TOKEN) - 1):
            tap.pour(b"<" + TOKEN[:cut])
            assert response.read(1) == b"<"
            time.sleep(0.1)  # the server's pause
            tap.pour(TOKEN[cut:] + b">")
            assert response.read(len(MASK) + 1) == MASK + b">"
        for piece in (b"data: s\n\n", b'{"a": "sk"}\n', b"tick 73\n", b"Password: ", b"no newline"):
            tap.pour(piece)
            assert response.read(len(piece)) == piece
        tap.pour(b" sk-")
        tap.pour(None)
        assert response.read() == b" sk-"


def frame(first, payload):
    return bytes([first, len(payload)]) + payload


def read_frame(stream):
    first, length = stream.read(2)
    if length >= 126:
        length = int.from_bytes(stream.read(2 if length == 126 else 8))
    return first, stream.read(length)


def read_message(stream):
    """Returns the first byte of each frame, and all their payloads."""
    frames = [read_frame(stream)]
    while not frames[-1][0] & 0x80:
        frames.append(read_frame(stream))
    return [first for first, _ in frames], b"".join(payload for _, payload in frames)


def open_websocket(tenant, outside, extension=""):
    """Returns a function that sends the server's bytes, and the guest's head and stream."""
    outgoing = queue.Queue()

    def page(request):
        while data := outgoing.get(timeout=SHORT):
            request.stream.write(data)
            request.stream.flush()

    outside.ok.pages["/v1/socket"] = page
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
    upgrade += extension and f"Sec-WebSocket-Extensions: {extension}\r\n"
    outgoing.put(f"HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n".encode())
    tenant.callback(outgoing.put, None)
    connection = tenant.enter_context(tenant.connect_tls("api.test"))
    connection.sendall(f"GET /v1/socket HTTP/1.1\r\nHost: api.test\r\n{upgrade}\r\n".encode())
    stream = tenant.enter_context(connection.makefile("rb"))
    head = b"".join(iter(stream.readline, b"\r\n"))
    assert head.startswith(b"HTTP/1.1 101")
    return outgoing.put, head, stream


def test_websocket_fragments_are_masked_together(tenant, outside):
    send, _, stream = open_websocket(tenant, outside)
    send(frame(0x01, TOKEN[:2]) + frame(0x00, TOKEN[2:9]) + frame(0x89, TOKEN))
    assert read_frame(stream) == (0x89, MASK)
    send(frame(0x80, TOKEN[9:]))
    assert read_message(stream) == ([0x81], MASK)
    send(frame(0x81, b"yes"))
    assert read_message(stream) == ([0x81], b"yes")


def test_compressed_websocket_messages_are_masked(tenant, outside):
    send, head, stream = open_websocket(tenant, outside, "permessage-deflate")
    assert b"deflate" not in head
    deflater = zlib.compressobj(wbits=-15)
    for count in (1, 2, 20000):
        data = (deflater.compress(TOKEN * count) + deflater.flush(zlib.Z_SYNC_FLUSH))[:-4]
        middle = b"".join(frame(0, data[at : at + 100]) for at in range(2, len(data), 100))
        send(frame(0x41, data[:2]) + middle + frame(0x80, b""))
        firsts, message = read_message(stream)
        assert (firsts[0] & 0x7F, message) == (1, MASK * count)


def test_a_grpc_message_is_masked_and_does_not_wait_for_the_next(tenant, outside):
    def message(flag, data):
        return struct.pack(">BI", flag, len(data)) + data

    pieces = queue.Queue()
    outside.ok.pages["/v1/rpc"] = lambda _: Response(
        iter(lambda: pieces.get(timeout=SHORT), None),
        fields={"content-type": "application/grpc", "grpc-encoding": "gzip"},
    )
    with tenant.connect_tls("api.test") as connection:
        response = begin(connection, "/v1/rpc", method="POST")
        assert (response.status, response.headers["grpc-encoding"]) == (200, None)
        for sent, wanted in ((message(1, gzip.compress(TOKEN)), MASK), (message(0, b"s"), b"s")):
            pieces.put(sent)
            assert response.read(5 + len(wanted)) == message(0, wanted)
        pieces.put(None)


# Compression


def brotli(data):
    out = ctypes.create_string_buffer(len(data) + 1024)
    size = ctypes.c_size_t(len(out))
    compress = ctypes.CDLL("libbrotlienc.so.1").BrotliEncoderCompress
    assert compress(2, 22, 0, ctypes.c_size_t(len(data)), data, ctypes.byref(size), out)
    return out.raw[: size.value]


CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "zstd": lambda data: subprocess.check_output(["zstd", "-c"], input=data),
    "br": brotli,
    "br, gzip": lambda data: gzip.compress(brotli(data)),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_compressed_reply_passes_masked(tenant, outside, protocol):
    plain = TOKEN + pages.noise(300_000) + TOKEN * 20000
    for coding, compress in CODINGS.items():
        data = compress(plain)
        for body in (data, [data[:7], data[7:]]):
            page = Response(body, fields={"content-encoding": coding})
            outside.ok.pages["/v1/file"] = lambda _, page=page: page
            assert get(tenant, protocol, "/v1/file") == (200, plain.replace(TOKEN, MASK))


def test_a_post_with_a_compressed_reply_is_carried_out_once_and_answered(tenant, outside):
    outside.ok.pages["/v1/orders"] = lambda _: Response(
        gzip.compress(TOKEN), 201, {"content-encoding": "gzip"}
    )
    with tenant.connect_tls("api.test") as connection:
        for method in ("POST", "GET"):
            response = begin(connection, "/v1/orders", method=method)
            assert (response.status, response.read()) == (201, MASK)
            assert response.headers["content-encoding"] is None
    assert [each.method for each in outside.ok.requests] == ["POST", "GET"]


def test_a_reply_that_expands_beyond_a_workers_memory_arrives(tenant, outside):
    member, size = gzip.compress(bytes(10 << 20)), 0
    outside.ok.pages["/v1/zeroes"] = lambda _: Response(
        member * 30, 200, {"content-encoding": "gzip"}
    )
    with tenant.connect_tls("api.test") as connection:
        response = begin(connection, "/v1/zeroes")
        # The guest does not read, and other requests go on.
        assert fetch(tenant, "/v1/other").status == 200
        while piece := response.read(1 << 20):
            size += len(piece)
    assert size == 300 << 20


def test_a_reply_that_cannot_be_read_does_not_pass_for_whole(tenant, outside):
    outside.ok.pages |= {
        "/v1/short": lambda _: Response(
            gzip.compress(TOKEN)[:-20], 200, {"content-encoding": "gzip"}
        ),
        "/v1/odd": lambda _: Response(TOKEN[::-1], 200, {"content-encoding": "reverse"}),
    }
    with tenant.connect_tls("api.test") as connection:
        connection.sendall(b"GET /v1/short HTTP/1.1\r\nHost: api.test\r\n\r\n")
        assert read_to_end(connection).endswith(b"chunked\r\n\r\n")
    response = fetch(tenant, "/v1/odd")
    assert (response.status, b"Content-Encoding that is not known" in response.body) == (502, True)
