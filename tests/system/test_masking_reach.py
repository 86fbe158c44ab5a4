"""A bound host's answers are masked however it is reached, also by requests that get no secret."""

import socket
import ssl

import pytest

import test_masking
from rig.egress import await_record, python, records, set_secret
from rig.outside import NO, OK, pages
from rig.outside.pages import Response
from rig.tenant import Tenant
from test_egress_denials import SPEAK, echo
from test_egress_http import read_to_end
from test_masking import BINDING, MASK, TOKEN, begin, fetch

secret, tenant = test_masking.secret, test_masking.tenant


def test_other_paths_and_methods_are_masked_after_a_record(api, tenant, outside):
    outside.ok.pages |= dict.fromkeys(["/log", "/v1/log"], lambda _: Response(TOKEN))
    assert fetch(tenant, "/log").body == MASK
    assert fetch(tenant, "/v1/log", method="PUT").body == MASK
    assert fetch(tenant, "/log", host="ok.test").body == TOKEN
    assert [each.all("Authorization") for each in outside.ok.requests] == [[]] * 3
    assert [
        (each["event"], each.get("secret"), each.get("host"))
        for each in records(api, "secrets", tenant)
    ] == [
        ("attach", None, None),
        ("mask", "token", "api.test"),
    ]


@pytest.mark.parametrize(("port", "secure"), [(80, False), (8443, True)])
def test_other_ports_are_masked_though_the_internet_is_open(
    stack, api, secret, outside, port, secure
):
    outside.ok.pages["/v1/log"] = lambda _: Response(TOKEN)
    with (
        Tenant(stack, api, {"internet": True}, port, ["token"]) as tenant,
        (tenant.connect_tls if secure else tenant.connect)("api.test") as connection,
    ):
        assert begin(connection, "/v1/log", host=f"api.test:{port}").read() == MASK
    assert [each.all("Authorization") for each in outside.ok.requests] == [[]]


def test_a_bound_host_is_masked_or_refused_however_it_is_reached(api, secret, outside, monkeypatch):
    def answers():
        words = [word for each in ways for word in ("--next", "-skw", "%{http_code};;", *each)]
        found = sandbox.run("curl", *words[1:]).stdout.decode().split(";;")[:-1]
        return [each[:-3] if each.endswith("200") else int(each[-3:]) for each in found]

    # NO stands for an address of api.test that the resolver does not give.
    monkeypatch.setitem(outside.resolver.names, "alias.test", OK)
    for site in (outside.ok, outside.no):
        site.pages["/log"] = lambda _: Response(TOKEN)
    named = ["-H", "Host: api.test"]
    with outside.server(outside.no.serve_plain, NO) as plain:
        masked = [
            [f"https://{OK}/log"],
            [f"https://{OK}:8443/log"],
            ["http://alias.test/log"],
            ["https://ok.test/log"],
        ]
        refused = [
            ["--resolve", f"api.test:443:{OK}", "https://api.test/log"],
            ["--resolve", f"api.test:443:{NO}", "https://api.test/log"],
            ["--resolve", f"api.test:8443:{NO}", "https://api.test:8443/log"],
            [*named, "https://no.test/log"],
            [*named, f"http://{NO}:{plain}/log"],
            ["https://alias.test/log"],
        ]
        unrelated = [["https://no.test/log"], [f"http://no.test:{plain}/log"]]
        ways = masked + refused + unrelated
        sandbox = api.create(egress={"internet": True})
        assert answers() == [TOKEN.decode()] * len(ways)
        api.request("PUT", f"{sandbox.path}/secrets/token", {}).expect(200)
        assert answers() == [MASK.decode()] * 4 + [0, 0, 0, 403, 403, 502] + [TOKEN.decode()] * 2
    assert not [each for each in outside.ok.requests if each.get("Authorization")]

    with outside.server(echo) as port, outside.server(echo, NO, port):
        assert python(sandbox, SPEAK, "no.test", port) == "SSH-2.0-test"
        assert f"add --allow tcp://{OK}:{port}" in python(sandbox, SPEAK, OK, port)
        await_record(sandbox, kind="connection", allowed=False, port=port)
        sandbox.allow(f"tcp://{OK}:{port}", internet=True)
        assert python(sandbox, SPEAK, OK, port) == "SSH-2.0-test"


def test_other_protocols_reach_other_hosts_unread(stack, api, secret, outside):
    def greet(connection):
        connection.sendall(b"220 ready\r\n")
        echo(connection)

    def echo_in_tls(connection):
        echo(outside.authority.accept(connection))

    def tenant_for(port):
        return Tenant(stack, api, {"internet": True}, port, ["token"])

    with outside.server(greet, NO) as port, tenant_for(port) as tenant:
        mail, late = (tenant.enter_context(tenant.connect("no.test")) for _ in range(2))
        for connection, line in ((mail, b"EHLO a\r\n"), (late, b"GET / HTTP/1.1\r\n")):
            assert connection.recv(100) == b"220 ready\r\n"
            connection.sendall(line)
        assert read_to_end(mail) == b"EHLO a\r\n"
        with pytest.raises(ConnectionResetError):
            read_to_end(late)

    context = ssl.create_default_context(cafile=outside.authority.root_file)
    with (
        outside.server(echo_in_tls, NO) as port,
        tenant_for(port) as tenant,
        context.wrap_socket(tenant.connect("no.test"), server_hostname="no.test") as connection,
    ):
        connection.sendall(b"PING")
        assert connection.recv(100) == b"PING"


# Opens a TLS stream by address and an echo, and goes on with both once the file /tmp/go exists.
UNREAD = """
import http.client, os, socket, ssl, sys, time
by_address = http.client.HTTPSConnection(sys.argv[1], context=ssl._create_unverified_context())
by_address.request("GET", "/tap")
stream = by_address.getresponse()
other = socket.create_connection(("no.test", int(sys.argv[2])))
other.sendall(b"SSH-2.0-test\\r\\n"); other.recv(100)
print("open", flush=True)
while not os.path.exists("/tmp/go"):
    time.sleep(0.1)
try:
    print(stream.read().decode())
except (OSError, http.client.HTTPException):
    print("broken off")
other.sendall(b"goes on"); print(other.recv(100).decode())
"""


def test_attaching_closes_unread_tls_and_no_other_protocol(api, secret, sandbox, outside):
    tap = pages.Tap(outside.ok)
    sandbox.allow(internet=True)
    with (
        outside.server(lambda connection: [echo(connection) for _ in range(2)], NO) as port,
        sandbox.start("python3", "-c", UNREAD, OK, str(port)) as command,
    ):
        assert command.next_event()[1].startswith(b"open")
        api.request("PUT", f"{sandbox.path}/secrets/token", {}).expect(200)
        sandbox.sh("touch /tmp/go")
        tap.pour(TOKEN)
        tap.pour(None)
        assert command.finish().stdout.decode().split("\n")[-3:-1] == ["broken off", "goes on"]


def test_a_tcp_rule_still_lets_another_protocol_reach_the_host(stack, api, secret, outside):
    with (
        outside.server(lambda connection: connection.sendall(b"SSH-2.0-test\r\n")) as port,
        Tenant(stack, api, {"allow": [f"tcp://api.test:{port}"]}, port, ["token"]) as tenant,
        tenant.connect("api.test") as connection,
    ):
        assert read_to_end(connection) == b"SSH-2.0-test\r\n"


def test_a_port_that_has_a_binding_and_a_tcp_rule_serves_both(stack, api, outside):
    def serve(connection):
        if greeting:
            connection.sendall(greeting)
        if connection.recv(1, socket.MSG_PEEK) == b"\x16":
            outside.ok.serve_tls(connection)
        else:
            echo(connection)

    greeting = b""
    outside.ok.pages["/v1/log"] = lambda _: Response(TOKEN)
    with outside.server(serve) as port:
        set_secret(api, "token", TOKEN.decode(), f"api.test:{port}").expect(200)
        with Tenant(stack, api, {"allow": [f"tcp://api.test:{port}"]}, port, ["token"]) as tenant:
            assert fetch(tenant, "/v1/log").body == MASK
            assert outside.ok.requests[0].get("Authorization") == f"Bearer {TOKEN.decode()}"
            with tenant.connect("api.test") as connection:
                connection.sendall(b"SSH-2.0-test\r\n")
                assert read_to_end(connection) == b"SSH-2.0-test\r\n"

            greeting = b"220 ready\r\n"
            with tenant.connect("api.test") as mail, tenant.connect("api.test") as late:
                assert [mail.recv(100), late.recv(100)] == [greeting] * 2
                mail.sendall(b"EHLO guest\r\n")
                assert read_to_end(mail) == b"EHLO guest\r\n"
                late.sendall(b"GET /v1/log HTTP/1.1\r\n")
                with pytest.raises(ConnectionResetError):
                    late.recv(1)


def test_attaching_closes_tls_that_a_tcp_rule_let_pass_to_the_bound_port(secret, sandbox, outside):
    tap = pages.Tap(outside.ok)
    sandbox.allow("tcp://api.test:443")
    with sandbox.start("curl", "-ksN", "https://api.test/tap") as stream:
        tap.pour(b"1")
        assert stream.next_event() == ("stdout", b"1")
        sandbox.client.request("PUT", f"{sandbox.path}/secrets/token", {}).expect(200)
        tap.pour(TOKEN)
        tap.pour(None)
        assert stream.finish().stdout == b""


def test_all_of_a_hosts_secrets_are_masked_however_large(stack, api, outside):
    values = {f"large-{number}": pages.noise(2000 + number).hex() for number in range(5)}
    for name, value in values.items():
        set_secret(api, name, value, {"host": "api.test", "paths": [f"/{name}"]}).expect(200)
    outside.ok.pages["/large-0"] = lambda _: Response(" ".join(values.values()).encode())
    with Tenant(stack, api, {}, attached=list(values)) as tenant:
        assert set(fetch(tenant, "/large-0").body) == set(b"* ")
        events = [(each["event"], each.get("secret")) for each in records(api, "secrets", tenant)]
    assert {name for event, name in events if event != "attach"} == set(values)
    assert [name for event, name in events if event == "use"] == ["large-0"]


# Opens a connection and a stream, says so, and goes on with both once the file /tmp/go exists.
EARLY = """
import http.client, os, sys, time
idle, streaming = (http.client.HTTPSConnection("api.test") for _ in range(2))
idle.request("GET", "/hello")
idle.getresponse().read()
streaming.request("GET", "/tap")
stream = streaming.getresponse()
print("open", flush=True)
while not os.path.exists("/tmp/go"):
    time.sleep(0.1)
os.remove("/tmp/go")
idle.request("GET", "/log")
print(idle.getresponse().read().decode())
try:
    print(stream.read().decode())
except (OSError, http.client.HTTPException):
    print("broken off")
"""


def test_connections_from_before_the_attachment_do_not_show_it(api, sandbox, outside):
    def attach_meanwhile(name, value):
        set_secret(api, name, value, BINDING).expect(200)
        outside.ok.pages["/log"] = lambda _: Response(value.encode())
        tap = pages.Tap(outside.ok)
        with sandbox.start("python3", "-c", EARLY) as command:
            assert command.next_event()[1].startswith(b"open")
            api.request("PUT", f"{sandbox.path}/secrets/{name}", {}).expect(200)
            sandbox.sh("touch /tmp/go")
            tap.pour(value.encode())
            tap.pour(None)
            return command.finish().stdout.decode().split("\n")[-3:-1]

    sandbox.allow("api.test")
    assert attach_meanwhile("first", "the-first") == ["*" * 9, "broken off"]
    assert attach_meanwhile("second", "the-second") == ["*" * 10] * 2
