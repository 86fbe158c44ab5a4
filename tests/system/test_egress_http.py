"""Exact bytes through the gateway, sent from the host's side."""

import contextlib
import http.client
import socket
import ssl
import threading

import h2.config
import h2.connection
import h2.events
import h2.settings
import pytest

from rig.outside import pages
from rig.outside.resolver import question
from rig.tenant import Tenant
from rig.waiting import SHORT, eventually, wait_until

GET = b"GET /hello HTTP/1.1\r\nHost: ok.test\r\n\r\n"
POLICY = {
    "allow": ["ok.test", "old.test", "GET https://api.test/v1/*", "bücher.test"],
    "deny": ["https://ok.test/admin*"],
}


@pytest.fixture(scope="module")
def tenant(stack):
    with Tenant(stack, stack.client(), POLICY) as attached:
        yield attached


def read_response(connection, method="GET"):
    response = http.client.HTTPResponse(connection, method=method)
    response.begin()
    return response


def ask(tenant, data, host="ok.test"):
    with tenant.connect_tls(host) as connection:
        connection.sendall(data)
        response = read_response(connection)
        return response.status, response.read().decode()


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_a_denial_says_why_and_what_to_do(tenant):
    assert ask(tenant, b"POST /v1/a?token=1 HTTP/1.1\r\nHost: api.test\r\n\r\n", "api.test") == (
        403,
        "egress denied: no rule allows POST https://api.test/v1/a; add --allow 'POST https://api.test/v1/a'\n",
    )


def test_a_denied_name_is_told_why_and_is_never_resolved(tenant, outside):
    denied = GET.replace(b"ok.test", b"no.test")
    assert ask(tenant, denied, "no.test") == (
        403,
        "egress denied: no rule allows GET https://no.test/hello; "
        "add --allow 'GET https://no.test/hello'\n",
    )
    assert exchange_http2(tenant, "no.test", {})[0][0] == 403
    with tenant.connect("no.test") as connection, pytest.raises(ConnectionResetError):
        connection.sendall(b"SSH-2.0-test\r\n")
        connection.recv(1)
    assert ("no.test" in outside.resolver.asked, outside.no.connections) == (False, 0)


@pytest.mark.parametrize("name", ["printer", "a.localhost", "1.0.198.28.in-addr.arpa"])
def test_a_denied_name_that_is_local_does_not_exist(tenant, name):
    assert tenant.ask(question(name))[3] & 15 == 3


@pytest.mark.parametrize(
    "path",
    [
        "/v1/../admin",
        "/v1/%2e%2e/admin",
        "/v1/..%2fadmin",
        "/v1/..;/admin",
        "/v1/..\\admin",
        "/v1/%252e%252e/admin",
        "/v1/a%00",
        "//v1/a",
        "/V1/a",
        "/v1",
    ],
)
def test_a_path_that_could_be_read_otherwise_matches_no_allow_rule(tenant, outside, path):
    def get(target):
        return ask(tenant, f"GET {target} HTTP/1.1\r\nHost: api.test\r\n\r\n".encode(), "api.test")[
            0
        ]

    assert (get(path), get("/v1/a%20b?c=../d")) == (403, 200)
    assert [request.target for request in outside.ok.requests] == ["/v1/a%20b?c=../d"]


@pytest.mark.parametrize(
    "path", ["/admin", "/%61dmin", "/x/../admin", "//admin", "/ADMIN", "/./admin"]
)
def test_such_a_path_does_match_a_deny_rule(tenant, outside, path):
    assert ask(tenant, GET.replace(b"/hello", path.encode()))[0] == 403
    assert outside.ok.requests == []


@pytest.mark.parametrize(
    "head",
    [
        b"POST / HTTP/1.1\r\nHost: ok.test\r\nContent-Length: 5\r\nTransfer-Encoding: chunked",
        b"POST / HTTP/1.1\r\nHost: ok.test\r\nContent-Length: 5\r\nContent-Length: 0",
        b"POST / HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: gzip, chunked",
        b"POST / HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding : chunked",
        b"GET / HTTP/1.1\r\nHost: ok.test\r\nHost: no.test",
        b"GET / HTTP/1.1\r\nHost: ok.test\r\nA: b\r\n Host: no.test",
        b"GET / HTTP/1.1\r\nHost: ok.test\nA: b",
        b"GET https://no.test/ HTTP/1.1\r\nHost: ok.test",
        b"CONNECT no.test:443 HTTP/1.1\r\nHost: ok.test",
        b"GET / HTTP/1.0",
        b"GET / HTTP/1.1\r\nHost: ok.test\r\nA: " + b"a" * 132_000,
    ],
    ids=lambda head: head[-32:].decode().replace("\r\n", "|"),
)
def test_ambiguous_http_is_refused_with_all_that_follows(tenant, outside, head):
    with tenant.connect_tls("ok.test") as connection:
        connection.sendall(head + b"\r\n\r\n0\r\n\r\n" + GET)
        assert read_to_end(connection)[:12] in (b"HTTP/1.1 400", b"HTTP/1.1 431")
    assert outside.ok.requests == []


@pytest.mark.parametrize(
    "host", [b"no.test", b"ok.test:80", b"ok.test@no.test", b"ok.test.no.test", b""]
)
def test_host_must_agree(tenant, outside, host):
    assert ask(tenant, GET.replace(b"ok.test", host))[0] == 403
    assert outside.ok.requests == []
    assert ask(tenant, GET.replace(b"ok.test", b"OK.test.:443")) == (200, "hello")


def test_sni_must_agree(tenant):
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        tenant.connect_tls("ok.test", sni="api.test")


def test_a_tls_session_is_resumed_only_for_its_own_name(tenant):
    context = ssl.create_default_context(cadata=tenant.root)

    def visit(host, name, session):
        plain = tenant.connect(host)
        with context.wrap_socket(plain, server_hostname=name, session=session) as connection:
            connection.sendall(GET)
            assert read_response(connection).read() == b"hello"
            return connection.session, connection.session_reused

    session, reused = visit("ok.test", "ok.test", None)
    assert (reused, visit("ok.test", "ok.test", session)[1]) == (False, True)
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        visit("api.test", "ok.test", session)


def test_an_international_name(tenant):
    name = "xn--bcher-kva.test"
    assert ask(tenant, GET.replace(b"ok.test", name.encode()), name) == (200, "hello")


def test_headers_that_reroute_are_removed_and_the_rest_arrive(tenant, outside):
    removed = [
        "X-Forwarded-Host",
        "x_forwarded_host",
        "Forwarded",
        "X-Original-URL",
        "X-HTTP-Method-Override",
        "Listed",
        "Upgrade",
    ]
    lines = "".join(f"{name}: no.test\r\n" for name in [*removed, "X-Kept", "X-Kept"])
    ask(tenant, GET[:-2] + f"Connection: listed\r\n{lines}\r\n".encode())
    assert outside.ok.requests[0].fields == [("Host", "ok.test"), *[("X-Kept", "no.test")] * 2]


def test_pipelined_requests_are_each_judged_and_share_a_connection_upstream(tenant, outside):
    denied = b"POST /admin HTTP/1.1\r\nHost: ok.test\r\nContent-Length: %d\r\n\r\n%s" % (
        len(GET),
        GET,
    )
    with tenant.connect_tls("ok.test") as connection:
        connection.sendall(
            GET + denied + GET.replace(b"GET", b"HEAD") + GET[:-2] + b"Connection: close\r\n\r\n"
        )
        answers = read_to_end(connection).split(b"HTTP/1.1 ")[1:]
    assert [(each[:3], each.endswith(b"hello")) for each in answers] == [
        (b"200", True),
        (b"403", False),
        (b"200", False),
        (b"200", True),
    ]
    assert len(outside.ok.requests) == 3
    assert outside.ok.connections <= 1


def test_an_upgrade_that_the_server_declines_opens_no_tunnel(tenant, outside):
    upgrade = GET[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    with tenant.connect_tls("ok.test") as connection:
        connection.sendall(
            upgrade + b"GET /admin HTTP/1.1\r\nHost: ok.test\r\nConnection: close\r\n\r\n"
        )
        assert b"HTTP/1.1 403" in read_to_end(connection)
    assert [request.path for request in outside.ok.requests] == ["/hello"]


def test_a_client_that_expects_to_be_told_to_go_on_is(tenant, outside):
    with tenant.connect_tls("ok.test") as connection:
        connection.sendall(
            b"PUT /a HTTP/1.1\r\nHost: ok.test\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
        )
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"x")
        assert read_response(connection).status == 200
    assert outside.ok.requests[0].body == b"x"


def answer_with(site, data):
    def page(request):
        request.stream.write(data)

    site.pages["/raw"] = page
    return GET.replace(b"/hello", b"/raw")


def test_a_body_that_ends_with_its_connection_arrives(tenant, outside):
    request = answer_with(
        outside.ok, b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\n\r\nto the end"
    )
    assert ask(tenant, request) == (200, "to the end")


def test_such_a_body_is_whole_though_it_ends_while_the_client_is_behind(tenant, outside):
    body = pages.noise(66_000)
    answer_with(outside.ok, b"HTTP/1.1 200 OK\r\n\r\n" + body)
    state = h2.connection.H2Connection()
    state.initiate_connection()
    state.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
    fields = {":method": "GET", ":scheme": "https", ":authority": "old.test", ":path": "/raw"}
    state.send_headers(1, fields.items(), end_stream=True)
    events = []
    with tenant.connect_tls("old.test", "h2") as connection:
        connection.sendall(state.data_to_send())
        wait_until(lambda: outside.ok.requests, "the server answers")
        for _ in range(20):
            assert ask(tenant, GET) == (200, "hello")
        for stream in (None, 1):
            state.increment_flow_control_window(1 << 20, stream)
        while state.open_outbound_streams:
            connection.sendall(state.data_to_send())
            events += state.receive_data(connection.recv(65536))
    assert b"".join(getattr(each, "data", b"") for each in events) == body
    assert any(isinstance(each, h2.events.StreamEnded) for each in events)


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\ncut", b"Transfer-Encoding: chunked\r\n\r\n3\r\ncut\r\n"]
)
def test_a_body_that_is_cut_short_is_seen_to_be(tenant, outside, framing):
    with pytest.raises(http.client.IncompleteRead):
        ask(tenant, answer_with(outside.ok, b"HTTP/1.1 200 OK\r\n" + framing))


@pytest.mark.parametrize("data", [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 101 Switching\r\n\r\n"])
def test_a_broken_server_yields_a_502(tenant, outside, data):
    assert ask(tenant, answer_with(outside.ok, data))[0] == 502
    assert ask(tenant, GET) == (200, "hello")


def test_a_server_that_closes_with_its_handshake_is_not_dialled_for_ever(stack, outside):
    def serve(connection):
        served.append(1)
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        secure = context.wrap_bio(incoming, outgoing, server_side=True)
        while data := connection.recv(65536):
            incoming.write(data)
            with contextlib.suppress(ssl.SSLWantReadError):
                secure.do_handshake()
                secure.unwrap()
            connection.sendall(outgoing.read())

    served = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(*outside.authority.good_files)
    with (
        outside.server(serve) as port,
        Tenant(stack, stack.client(), {"allow": [f"https://ok.test:{port}"]}, port) as tenant,
    ):
        assert (ask(tenant, GET)[0], len(served)) == (502, 1)


def test_a_reader_that_stalls_holds_the_server_back(stack, tenant, outside):
    sent = []
    piece = bytes(1 << 20)
    outside.ok.pages["/endless"] = lambda _: pages.Response(
        sent.append(1) or piece for _ in range(256)
    )
    with tenant.connect_tls("ok.test") as connection:
        connection.sendall(GET.replace(b"/hello", b"/endless"))
        response = read_response(connection)
        for _ in range(20):
            assert ask(tenant, GET) == (200, "hello")
        assert len(sent) < 64
        assert sum(map(len, iter(lambda: response.read(1 << 20), b""))) == 256 << 20


# HTTP/2


def exchange_http2(tenant, host, *requests):
    """Sends all at once. Returns for each its status, or None if it was reset, and its body."""
    config = h2.config.H2Configuration(
        validate_outbound_headers=False, normalize_outbound_headers=False, header_encoding="utf-8"
    )
    state = h2.connection.H2Connection(config)
    state.initiate_connection()
    answers = {}
    for fields in requests:
        whole = {
            ":method": "GET",
            ":scheme": "https",
            ":authority": host,
            ":path": "/hello",
        } | fields
        answers[stream := state.get_next_available_stream_id()] = [None, b""]
        state.send_headers(stream, [each for each in whole.items() if each[1]], end_stream=True)
    with tenant.connect_tls(host, "h2") as connection:
        while state.open_outbound_streams:
            connection.sendall(state.data_to_send())
            for event in state.receive_data(data := connection.recv(65536)):
                if isinstance(event, h2.events.ResponseReceived):
                    answers[event.stream_id][0] = int(dict(event.headers)[":status"])
                elif isinstance(event, h2.events.DataReceived):
                    answers[event.stream_id][1] += event.data
                    state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            if not data:
                break
    return [tuple(answer) for answer in answers.values()]


@pytest.mark.parametrize("host", ["ok.test", "old.test"])
def test_many_streams_at_once_each_get_their_own_body(tenant, host):
    sizes = range(1, 400_000, 10_000)
    answers = exchange_http2(tenant, host, *({":path": f"/noise?size={size}"} for size in sizes))
    assert answers == [(200, pages.noise(size)) for size in sizes]


@pytest.mark.parametrize(
    "fields",
    [
        {":authority": "no.test"},
        {"host": "no.test"},
        {":path": "/a HTTP/1.1\r\nHost: no.test\r\n\r\nGET /"},
        {":path": "https://no.test/"},
        {":method": "GET /admin"},
        {":method": "CONNECT", ":scheme": "", ":path": ""},
        {"a": "b\r\nHost: no.test"},
        {"transfer-encoding": "chunked"},
        {"content-length": "5"},
        dict.fromkeys("abc", "a" * 45_000),
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_a_stream_cannot_smuggle_a_request_into_http1(tenant, outside, fields):
    assert exchange_http2(tenant, "old.test", fields)[0][0] in (None, 403)
    assert exchange_http2(tenant, "old.test", {":path": "/last"})[0][0] == 200
    assert [request.path for request in outside.ok.requests] == ["/last"]


# Limits


def test_malformed_dns_is_answered_or_ignored(tenant):
    good = question("ok.test")
    assert tenant.ask(good[:-3])[3] & 15 == 1
    assert tenant.ask(good[:12] + b"\xc0\x0c" + good[-4:])[3] & 15 == 1
    assert tenant.ask(good[:12] + b"\x07ok.test\0" + good[-4:])[3] & 15 == 3
    assert tenant.resolve("OK.Test") == tenant.resolve("ok.test")


@pytest.mark.parametrize("address", ["28.199.0.1", "198.19.0.1"])
def test_an_address_that_was_never_given_leads_nowhere(tenant, address):
    with (
        pytest.raises(ConnectionResetError),
        socket.create_connection((address, 443), SHORT) as connection,
    ):
        connection.recv(1)


def test_slow_names_do_not_use_up_the_resolver(stack, tenant, outside, monkeypatch):
    def ignore_slow(query):
        reply = answer(query)
        return b"" if b"\x04slow" in query else reply

    def slow_names():
        return {name for name in list(outside.resolver.asked) if name.endswith(".slow.test")}

    answer = outside.resolver._answer
    monkeypatch.setattr(outside.resolver, "_answer", ignore_slow)
    with Tenant(stack, stack.client(), {"allow": ["tcp://*.slow.test:7000"]}, 7000) as greedy:
        for number in range(40):
            greedy.enter_context(greedy.connect(f"n{number}.slow.test"))
        wait_until(lambda: len(slow_names()) >= 16, "the lookups begin")
        assert ask(tenant, GET) == (200, "hello")
        assert len(slow_names()) == 16
        monkeypatch.undo()
        eventually(lambda: len(slow_names()), 40)


def test_a_burst_waits_for_a_server_that_is_slow_to_reach(stack, outside, monkeypatch):
    def answer_late(query):
        release.wait(SHORT)
        return answer(query)

    release, answer = threading.Event(), outside.resolver._answer
    monkeypatch.setattr(outside.resolver, "_answer", answer_late)
    with (
        outside.server(lambda connection: connection.sendall(b"x")) as port,
        Tenant(stack, stack.client(), {"allow": [f"tcp://ok.test:{port}"]}, port) as tenant,
    ):
        tenant.callback(release.set)
        burst = [tenant.enter_context(tenant.connect("ok.test")) for _ in range(300)]
        # Connections are accepted in order, so the gateway has them all when it refuses the next.
        with (
            pytest.raises(ConnectionResetError),
            socket.create_connection(("127.0.0.1", port), SHORT) as denied,
        ):
            denied.sendall(b"\0")
            denied.recv(1)
        release.set()
        assert [each.recv(1) for each in burst] == [b"x"] * 300


def test_connections_past_the_limit_are_refused(stack, outside):
    release = threading.Event()
    served = []

    def hold(connection):
        served.append(1)
        release.wait(SHORT)

    def is_refused():
        with contextlib.suppress(ConnectionResetError), tenant.connect("ok.test") as connection:
            connection.recv(1)
            return False
        return True

    with (
        outside.server(hold) as port,
        Tenant(stack, stack.client(), {"allow": [f"tcp://ok.test:{port}"]}, port) as tenant,
    ):
        with contextlib.ExitStack() as held:
            for _ in range(512):
                held.enter_context(tenant.connect("ok.test"))
            eventually(lambda: len(served), 512)
            assert is_refused()
        release.set()
        wait_until(lambda: not is_refused(), "there is room again")
