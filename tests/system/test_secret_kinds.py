"""Secrets that are never sent: a key that signs for AWS, and a client's certificate."""

import contextlib
import json
import os
import secrets
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography import x509

from rig.cluster import STORE_PARTS, Store, tool
from rig.egress import records, set_secret
from rig.outside import OK
from rig.outside.authority import issue
from rig.tenant import Tenant
from rig.waiting import wait_until
from test_credd import memory_has

AWS_CLIENT = Path(__file__).parent / "rig/aws_client.py"
KEY_ID, KEY = "AKIDOFTHERIG", secrets.token_urlsafe(30)
AWS = {"kind": "aws", "options": {"access_key_id": KEY_ID}}
# The parts of SeaweedFS listen on sockets in /tmp that are named for their ports.
PORT = Store.port + 20000


def boto3(tenant, step, **options):
    placeholders = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "placeholder")
    command = [os.environ["BULKHEAD_TEST_TOOLS_PYTHON"], "-P", AWS_CLIENT, step]
    result = tenant.run([*command, f"https://api.test:{tenant.port}"], env=placeholders, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture
def store(outside, scratch):
    """SeaweedFS, which checks every signature."""
    keys = [{"accessKey": KEY_ID, "secretKey": KEY}]
    identity = {"name": "rig", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (scratch / "s3.json").write_text(json.dumps({"identities": [identity]}))
    certificate, key = outside.authority.good_files
    command = [tool("weed"), "server", f"-dir={scratch}", f"-ip={OK}", "-s3", "-volume.max=0"]
    command += [f"-s3.config={scratch}/s3.json", "-master.volumeSizeLimitMB=1000"]
    command += [f"-s3.cert.file={certificate}", f"-s3.key.file={key}", "-master.telemetry=false"]
    command += [f"-{part}.port={port}" for port, part in enumerate(STORE_PARTS, PORT)]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((OK, PORT)) == 0

    with (
        open(scratch / "log", "wb") as log,
        outside.within(subprocess.Popen, command, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(listens, "SeaweedFS listens")
            yield
        finally:
            server.send_signal(signal.SIGKILL)
            for port, part in enumerate(STORE_PARTS, PORT):
                for name in (f"{part}-{port}", f"{part}-grpc-{port + 10000}"):
                    Path(f"/tmp/seaweedfs-{name}.sock").unlink(missing_ok=True)


def test_boto3_uses_a_store_that_checks_signatures_without_the_key(stack, api, store):
    set_secret(api, "aws", KEY, f"api.test:{PORT}", **AWS).expect(200)
    with Tenant(stack, api, {}, PORT, ["aws"]) as tenant:
        assert boto3(tenant, "use_store") == "24 parts"
        # The control: the search finds the key where it is.
        assert any(memory_has(each, [KEY.encode()]) for each in stack.named("credd-injector"))
        for process in [stack.daemon("gatewayd"), *stack.named("gatewayd-worker")]:
            assert not memory_has(process, [KEY.encode()])

        # A rotation keeps the kind. This is also the control: the store does check.
        set_secret(api, "aws", "a-wrong-key", f"api.test:{PORT}").expect(200)
        assert boto3(tenant, "list_buckets") == "SignatureDoesNotMatch"
    assert KEY.encode() not in stack.dump_database()
    assert KEY not in stack.log("credd") + stack.log("api") + stack.log("gatewayd")


def test_another_service_gets_the_signature_that_botocore_would_make(stack, api, outside):
    set_secret(api, "aws", KEY, "api.test", **AWS).expect(200)
    with Tenant(stack, api, {}, attached=["aws"]) as tenant:
        boto3(tenant, "call_model")
        (request,) = outside.ok.requests
        fields = {name.lower(): value for name, value in request.fields}
        assert f"Credential={KEY_ID}/" in fields["authorization"]
        assert KEY not in str(request)
        seen = {"target": request.target, "fields": fields, "body": request.body.decode()}
        verdicts = [
            boto3(tenant, "verify", input=json.dumps(seen | {"secret": key})) for key in (KEY, "x")
        ]
        assert verdicts == ["True", "False"]

        assert "must be signed" in tenant.run(["curl", "-s", "https://api.test/hello"]).stdout
        assert len(outside.ok.requests) == 1


def test_a_wildcard_does_not_reach_the_services_that_issue_credentials(stack, api, outside):
    set_secret(api, "aws", KEY, "*.ok.test", **AWS).expect(200)
    with Tenant(stack, api, {}, attached=["aws"]) as tenant:

        def call(service):
            where = ["--resolve", f"sub.ok.test:443:{tenant.resolve('sub.ok.test')}"]
            signing = ["--aws-sigv4", f"aws:amz:eu-west-1:{service}", "-u", "any:any"]
            return tenant.run(["curl", "-s", *where, *signing, "https://sub.ok.test/hello"]).stdout

        assert ("that very host" in call("sts"), call("sqs")) == (True, "hello")


def test_a_guest_signs_with_the_placeholders_in_its_variables(stack, own, outside):
    options = ["--kind", "aws", "--access-key-id", KEY_ID, "--host", "api.test"]
    stack.output("secret", "set", "aws", *options, input=KEY.encode())
    stack.output("secret", "attach", own.id, "aws")
    try:
        signing = "--aws-sigv4 aws:amz:eu-west-1:sts -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"
        assert own.sh(f"curl -sSf {signing} https://api.test/hello") == "hello"
        assert KEY not in own.sh("env")
        assert f"Credential={KEY_ID}/" in outside.ok.requests[0].get("Authorization")
    finally:
        stack.output("secret", "detach", own.id, "aws")
        stack.output("secret", "rm", "aws")


def pem_of(outside, name, issuer=None):
    identity = issue(name, ["client.test"], issuer or outside.authority.root)
    return [path.read_text() for path in outside.authority.write(name, identity)]


@contextlib.contextmanager
def mutual_tls(outside):
    """A server that answers with the name in its client's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*outside.authority.good_files)
    context.load_verify_locations(outside.authority.root_file)
    context.verify_mode = ssl.CERT_REQUIRED

    def serve(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            shown = x509.load_der_x509_certificate(secure.getpeercert(binary_form=True))
            while request := secure.recv(65536):
                answer = f"{shown.subject.rfc4514_string()} {b'Bearer' in request}".encode()
                secure.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(answer))
                secure.sendall(answer)

    with outside.server(serve) as port:
        yield port


def test_a_server_is_shown_the_certificate_that_the_guest_lacks(stack, api, outside):
    def get(tenant):
        return tenant.run(["curl", "-sS", f"https://api.test:{port}/"]).stdout

    def store(pem):
        return set_secret(api, "me", "".join(pem), f"api.test:{port}", kind="client-certificate")

    with mutual_tls(outside) as port:
        # The control: the server takes nobody without one.
        with Tenant(stack, api, {"allow": [f"https://api.test:{port}"]}, port) as tenant:
            assert "egress failed" in get(tenant)

        store(first := pem_of(outside, "first")).expect(200)
        set_secret(api, "token", "the-token", f"api.test:{port}").expect(200)
        with Tenant(stack, api, {}, port, ["me", "token"]) as tenant:
            assert get(tenant) == "CN=first True"
            line = first[1].splitlines()[1].encode()
            for process in [stack.daemon("gatewayd"), *stack.named("gatewayd-worker")]:
                assert not memory_has(process, [line])
            assert line not in stack.dump_database()

            store(pem_of(outside, "second")).expect(200)
            assert [get(tenant) for _ in range(2)][1] == "CN=second True"
            store([first[0], pem_of(outside, "third")[1]]).expect(200)
            assert "is not the first certificate's" in [get(tenant) for _ in range(2)][1]
    uses = [each for each in records(api, "secrets") if each.get("secret") == "me"]
    assert {(each["event"], each.get("method")) for each in uses} >= {("use", None), ("use", "GET")}


def test_a_value_or_a_binding_that_does_not_suit_its_kind_is_refused(stack, api, outside):
    certificate, key = pem_of(outside, "first")
    for value, binding, fields, words in (
        (KEY, {}, {"kind": "magic"}, "there are header, aws"),
        (KEY, {}, {"kind": "aws"}, "access_key_id"),
        (KEY, {"header": "A: {}"}, AWS, 'cannot have "header"'),
        (KEY, {}, {"options": AWS["options"]}, "has no options"),
        (certificate, {}, {"kind": "client-certificate"}, "private key"),
        (certificate + key, {"paths": ["/a"]}, {"kind": "client-certificate"}, '"paths"'),
        (certificate + key, {}, {}, "one line"),
    ):
        refusal = set_secret(api, "new", value, {"host": "api.test"} | binding, **fields)
        refusal.expect_error(400, "invalid_argument", words)

    def store(text):
        options = ["--kind", "client-certificate", "--host", "api.test"]
        return stack.cli("secret", "set", "me", *options, input=text.encode()).stderr

    assert b"not the first certificate's" in store(certificate + pem_of(outside, "other")[1])
    assert b"16 KiB" in store(certificate + key + "x" * 20000)
    # As a Windows editor saves it, with the key first.
    assert store("\ufeff" + (key + certificate).replace("\n", "\r\n")) == b""
    stack.output("secret", "rm", "me")
