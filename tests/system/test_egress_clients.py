"""Real clients in a real guest: each works when allowed, with no flags, and fails when not."""

import hashlib
import json
import os
import subprocess

import pytest

from rig import parcels
from rig.egress import curl, fetch_parcel, python
from rig.outside import pages, services


@pytest.fixture
def guest(guest):
    guest.allow("ok.test")
    return guest


def assert_fails_when_denied(guest, site, script, words=("403",)):
    guest.allow()
    site.forget()
    result = guest.run("sh", "-ec", script)
    assert result.exit["exit_code"] != 0
    assert any(each in (result.stdout + result.stderr).decode() for each in words), result
    assert (site.connections, site.requests) == (0, [])


@pytest.mark.parametrize(
    ("option", "url", "version"),
    [
        ("--http1.1", "http://ok.test", "1.1"),
        ("--http1.1", "https://ok.test", "1.1"),
        ("--http2", "https://ok.test", "2"),
        ("--http2", "https://old.test", "1.1"),
    ],
)
def test_curl_moves_large_bodies_both_ways(guest, outside, option, url, version):
    guest.allow("ok.test", "old.test")
    digest = hashlib.sha256(pages.noise(3_000_000)).hexdigest()
    fetch = f"curl -sSf {option} -o /tmp/noise {url}/noise?size=3000000; sha256sum </tmp/noise"
    assert guest.sh(fetch).split()[0] == digest
    for upload in ("--data-binary @/tmp/noise", "-T - </tmp/noise"):
        assert json.loads(guest.sh(f"curl -sSf {option} {url}/echo {upload}"))["sha256"] == digest
    assert {request.version for request in outside.ok.requests} == {version}
    assert_fails_when_denied(guest, outside.ok, fetch)


@pytest.mark.parametrize("option", ["--http1.1", "--http2"])
def test_events_arrive_as_they_are_sent(guest, outside, option):
    tap = pages.Tap(outside.ok)
    with guest.start("curl", "-sSN", option, "https://ok.test/tap") as command:
        for number in range(3):
            tap.pour(b"data: %d\n\n" % number)
            assert command.next_event() == ("stdout", b"data: %d\n\n" % number)
        tap.pour(None)
        assert command.finish().exit["exit_code"] == 0


def test_git_clones_and_pushes(guest, outside, scratch):
    repository = services.host_git(outside.ok, scratch)
    guest.sh("""git clone -q https://ok.test/git/demo /tmp/demo; cd /tmp/demo
        head -c 2000000 /dev/urandom >large; git add large
        git -c user.name=guest -c user.email=guest@ok.test commit -qm second; git push -q""")
    log = subprocess.check_output(["git", "-C", repository, "log", "--format=%s"], text=True)
    assert log.split() == ["second", "first"]
    assert guest.sh("git config http.version") == "HTTP/1.1"
    assert_fails_when_denied(guest, outside.ok, "git -C /tmp/demo fetch")


def test_git_from_conda_forge_trusts_the_ca_in_place_of_its_own_roots(guest, outside, scratch):
    services.host_git(outside.ok, scratch)
    parcel, git = parcels.conda_git()
    fetch_parcel(guest, outside, parcel)
    listing = f"{git} ls-remote https://ok.test/git/demo"
    assert guest.sh(listing).endswith("refs/heads/main")
    assert b"certificate" in guest.run("sh", "-c", f"unset GIT_SSL_CAINFO; {listing}").stderr


@pytest.mark.long
def test_pip_installs_without_a_virtual_environment(guest, outside):
    services.host_wheel(outside.ok)
    install = "pip install -q --disable-pip-version-check -i https://ok.test/simple demo"
    assert guest.sh(f"{install} 2>&1; python3 -m demo") == "from a wheel"
    assert_fails_when_denied(guest, outside.ok, f"{install} -I -vvv --no-cache-dir")


@pytest.mark.long
def test_npm_installs_a_scoped_package(guest, outside):
    services.host_node_package(outside.ok)
    guest.allow("GET https://ok.test/@scope*", "GET https://ok.test/demo.tgz")
    install = "cd $(mktemp -d); npm install --no-audit --no-update-notifier --cache c "
    install += "--registry https://ok.test @scope/demo"
    assert guest.sh(f"{install} >&2; node node_modules/@scope/demo") == "from npm"
    assert outside.ok.requests[0].target == "/@scope%2fdemo"
    assert_fails_when_denied(guest, outside.ok, install, ["E403"])


def test_apt_installs(guest, outside, scratch):
    services.host_debian_package(outside.ok, scratch)
    guest.sh("""rm -f /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] https://ok.test/apt /' >/etc/apt/sources.list
        apt-get update; apt-get install -y demo; test -e /from-apt""")
    assert_fails_when_denied(
        guest, outside.ok, "apt-get update --error-on=any -o Acquire::Retries=0"
    )


GUARDED_FETCH = """
import ipaddress, socket, urllib.request
for *_, (address, *_) in socket.getaddrinfo("ok.test", 443):
    assert ipaddress.ip_address(address).is_global, address
print(urllib.request.urlopen("https://ok.test/hello").read().decode())
"""


def test_a_fetch_tool_that_refuses_private_addresses_accepts_an_allowed_name(guest):
    assert python(guest, GUARDED_FETCH) == "hello"


WEBSOCKET = """
import asyncio, sys, websockets
async def talk():
    async with websockets.connect(sys.argv[1]) as peer:
        await peer.send("ping")
        print(await peer.recv(), await peer.recv())
asyncio.run(talk())
"""


def test_a_websocket_carries_messages(guest, outside):
    fetch_parcel(guest, outside, parcels.python_modules("websockets"))
    for url in ("ws://ok.test/websocket", "wss://ok.test/websocket"):
        assert python(guest, WEBSOCKET, url) == "hello ping"
    assert_fails_when_denied(guest, outside.ok, f"python3 -c '{WEBSOCKET}' wss://ok.test/websocket")


GRPC = """
import grpc, queue, sys
channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials())
messages = queue.Queue()
call = channel.stream_stream("/test.Echo/Twice")(iter(messages.get, None))
for message in (b"a", b"b"):
    messages.put(message)
    print(next(call).decode(), next(call).decode())
messages.put(None)
print(list(call), call.code().name, *call.trailing_metadata()[0])
error = channel.unary_unary("/test.Echo/Fail").future(b"").exception()
print(error.code().name, error.details())
"""


def test_grpc_streams_both_ways_and_gets_its_trailers(guest, outside):
    fetch_parcel(guest, outside, parcels.python_modules("grpc", "six"))
    with services.grpc_server(outside) as port:
        guest.allow(f"POST https://ok.test:{port}/test.Echo/*")
        lines = python(guest, GRPC, f"ok.test:{port}").splitlines()
        assert lines == ["a a", "b b", "[] OK x-last word", "NOT_FOUND nothing here"]
        call = f"python3 -c '{GRPC}' ok.test:{port}"
        # Off the web's ports, a client that is slow to speak is reset.
        assert_fails_when_denied(guest, outside.ok, call, ["PERMISSION_DENIED", "UNAVAILABLE"])


def test_ssh_runs_a_command(guest, outside):
    with outside.server(services.serve_ssh) as port:
        ssh = f"ssh -o StrictHostKeyChecking=no -p {port} ok.test over ssh"
        assert not guest.succeeds(ssh)
        guest.allow(f"tcp://ok.test:{port}")
        assert guest.sh(ssh) == "OVER SSH"
        assert_fails_when_denied(guest, outside.ok, ssh, ["Connection reset", "Broken pipe"])


CLIENTS = {
    "curl": "curl -sSf https://ok.test/hello",
    "python": """python3 -c 'import urllib.request as u
print(u.urlopen("https://ok.test/hello").read().decode())'""",
    "requests": """python3 -c 'from pip._vendor import requests
print(requests.get("https://ok.test/hello").text)'""",
    "node": """node -e 'https.get("https://ok.test/hello", r => r.pipe(process.stdout))'""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_the_ca_is_trusted_also_under_sudo(guest, client):
    assert guest.sh(f"sudo {CLIENTS[client]}", user="user") == "hello"


def test_a_client_with_other_roots_refuses_the_gateway(guest, outside):
    """The control: the clients above do verify."""
    guest.sh(f"echo '{outside.authority.root_file.read_text()}' >/tmp/other.crt")
    assert (
        "certificate"
        in curl(guest, "--cacert", "/tmp/other.crt", "--capath", "/none", "https://ok.test")[1]
    )


GO = """package main
import ("io"; "net/http"; "os")
func main() {
    response, err := http.Get("https://ok.test/hello")
    if err != nil { panic(err) }
    io.Copy(os.Stdout, response.Body)
}
"""


@pytest.mark.long
def test_go_trusts_the_ca(guest, outside, scratch):
    (scratch / "get.go").write_text(GO)
    build = {"CGO_ENABLED": "0", "GOCACHE": str(scratch / "cache"), "GOFLAGS": "-ldflags=-s"}
    subprocess.run(
        [parcels.require("go"), "build", "get.go"], cwd=scratch, env=os.environ | build, check=True
    )
    fetch_parcel(guest, outside, parcels.pack({"/usr/bin/get": scratch / "get"}))
    assert guest.sh("sudo get", user="user") == "hello"
    assert outside.ok.requests[-1].version == "2"


JAVA = """public class Get {
    public static void main(String[] arguments) throws Exception {
        new java.net.URL("https://ok.test/hello").openStream().transferTo(System.out);
    }
}
"""


@pytest.mark.long
def test_java_from_debian_trusts_the_ca(sandbox, outside, scratch):
    """Its roots are made as Debian makes them: by ca-certificates-java, from the guest's own."""
    sandbox.allow("ok.test")
    fetch_parcel(sandbox, outside, parcels.java(scratch, "Get", JAVA))
    sandbox.sh("""ls /usr/local/share/ca-certificates/*.crt | sed s/^/+/ |
            java -jar /usr/share/ca-certificates-java/ca-certificates-java.jar""")
    assert sandbox.sh("sudo java -cp /opt Get", user="user") == "hello"


def test_the_certificate_passes_strict_verification(guest):
    guest.sh("""cd /tmp; openssl s_client -connect ok.test:443 -showcerts </dev/null >chain
        openssl verify -x509_strict -purpose sslserver -verify_hostname ok.test \
            -untrusted chain chain""")
    assert not guest.succeeds(
        "cd /tmp; openssl verify -verify_hostname no.test -untrusted chain chain"
    )
