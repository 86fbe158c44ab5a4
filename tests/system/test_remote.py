"""Clients on another machine, which is the test hosts' namespace, and what each role may do."""

import datetime
import json
import socket
import ssl

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from rig.api import API, SANDBOXES, Client
from rig.outside import HOST
from rig.outside.authority import issue
from rig.stack import parse_exports
from rig.waiting import wait_until


@pytest.fixture
def served(spare):
    spare.up(arguments=["--listen", f"{HOST}:8470"])
    return spare


def test_a_remote_client_works_over_tls_until_its_key_is_revoked(served, outside):
    def remote(settings, *arguments, **options):
        return outside.within(
            served.cli, *arguments, env=settings | {"BULKHEAD_STATE_DIR": "/nonexistent"}, **options
        )

    admin = parse_exports(served.output("key", "create", "admin", "--role", "admin", "--exports"))
    assert admin["BULKHEAD_URL"] == f"https://{HOST}:8470"
    assert remote(admin, "project", "create", "team").returncode == 0
    user = parse_exports(
        remote(admin, "key", "create", "ann", "--project", "team", "--exports").stdout.decode()
    )

    assert (
        remote(user, "secret", "set", "token", "--host", "api.test", input=b"the-value").returncode
        == 0
    )
    result = remote(user, "run", "--secret", "token", "--", "curl", "-s", "https://api.test/hello")
    assert (result.stdout, outside.ok.requests[0].get("Authorization")) == (
        b"hello",
        "Bearer the-value",
    )

    for change, cause in [
        ({"BULKHEAD_URL": f"http://{HOST}:8470"}, b"use https://"),
        # The sandboxes' CA certifies workers, so it must not vouch for the API.
        ({"BULKHEAD_CA_CERT": served.output("policy", "ca")}, b"is not trusted"),
    ]:
        assert cause in remote(user | change, "ls").stderr

    (key,) = (
        each
        for each in json.loads(remote(admin, "key", "ls", "--json").stdout)
        if each["name"] == "ann"
    )
    assert (
        remote(user, "ls").returncode == remote(admin, "key", "revoke", key["id"]).returncode == 0
    )
    assert b"revoked" in remote(user, "ls").stderr


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_the_operators_certificate_is_served_and_credd_signs(stack, outside, kind, version):
    def handshake():
        context = ssl.create_default_context(cafile=outside.authority.root_file)
        context.maximum_version = version
        with (
            socket.create_connection(("127.0.0.1", int(stack.url.rpartition(":")[2]))) as plain,
            context.wrap_socket(plain, server_hostname="bulkhead.test") as secure,
        ):
            secure.sendall(f"GET {API}/health HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            return secure.recv(12)

    key = rsa.generate_private_key(65537, 2048) if kind == "rsa" else None
    files = outside.authority.write(
        "api", issue("api", ["bulkhead.test"], outside.authority.root, key=key)
    )
    assert (
        b"does not belong"
        in stack.cli("tls", "import", files[0], outside.authority.good_files[1]).stderr
    )
    stack.output("tls", "import", *files)
    assert handshake() == b"HTTP/1.1 200"
    stack.output("tls", "reset")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake()


def test_an_admin_manages_only_its_own_organisation(stack):
    admin, stranger = (
        stack.client(organisation="ours", role="admin"),
        stack.client("theirs", "others"),
    )
    listed = admin.request("GET", f"{API}/keys").expect(200)["keys"]
    assert {each["organisation"] for each in listed} == {"ours"}
    (theirs,) = (
        each
        for each in json.loads(stack.output("key", "ls", "--json"))
        if each["project"] == "theirs"
    )
    admin.request("DELETE", f"{API}/keys/{theirs['id']}").expect(404)
    admin.request("POST", f"{API}/keys", {"name": "a", "project": "theirs"}).expect(404)
    admin.request("POST", f"{API}/keys", {"name": "a", "organisation": "others"}).expect(403)
    stranger.request("GET", SANDBOXES).expect(200)


def test_a_key_expires_and_makes_none_that_lives_longer(stack):
    admin = stack.client(role="admin")
    soon = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=3)).isoformat()
    brief = admin.request(
        "POST", f"{API}/keys", {"name": "brief", "role": "admin", "expires_at": soon}
    ).expect(201)
    child = (
        Client(stack.url, brief["key"])
        .request("POST", f"{API}/keys", {"name": "child"})
        .expect(201)
    )
    assert child["expires_at"] == brief["expires_at"]
    client = Client(stack.url, child["key"])
    wait_until(lambda: client.request("GET", SANDBOXES).status == 401, "it has expired")
    client.request("GET", SANDBOXES).expect_error(401, "unauthenticated", "expired")
