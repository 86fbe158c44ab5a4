"""A sandbox without a VM, whose traffic comes from the host.

It is registered with credd and attached to gatewayd as api does it, with sockets on loopback in
place of those in a guest's namespace. This is for tests that send exact bytes, and for benchmarks.
"""

import contextlib
import os
import pwd
import secrets
import socket
import ssl
import subprocess
import tempfile

from rig import ipc
from rig.api import API
from rig.outside.resolver import question
from rig.waiting import LONG, SHORT, wait_until

WITH_HOSTS = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"']


def listen(port):
    with contextlib.suppress(OSError):
        return socket.create_server(("", port), backlog=1024)
    return None


def is_free(port):
    with listen(port) or contextlib.nullcontext() as listener:
        return listener is not None


class Tenant(contextlib.ExitStack):
    """The guest's connections can go to only one port, which the tenant is made for."""

    def __init__(self, stack, client, policy, port=443, attached=(), **more):
        super().__init__()
        self.id, self.port = secrets.token_hex(10), port
        self._stack = stack
        listener = wait_until(lambda: listen(port), f"the port {port} is free")
        self.callback(wait_until, lambda: is_free(port), "the gateway has let the tenant go")
        self._listener = self.enter_context(listener)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._dns = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._dns.bind(("127.0.0.1", 0))
        # It stands for the VMM, with which a tenant ends.
        vmm = self.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        process = self.enter_context(open(os.pidfd_open(vmm.pid)))  # noqa: SIM115

        owner = client.request("GET", f"{API}/project").expect(200)
        scope = {
            "organisation": owner["organisation"],
            "project": owner["project"],
            "sandbox": self.id,
        }
        ((project,),) = stack.sql(
            "SELECT p.id FROM projects p JOIN organisations o ON o.id = p.organisation_id "
            "WHERE o.name = '{organisation}' AND p.name = '{project}'".format(**scope)
        )
        registered, fds = self._call(
            "credd", "sandbox.register", scope=scope, policy=policy, secrets=attached, **more
        )
        registered.pop("history", None)
        with open(fds["channel"]) as channel, tempfile.TemporaryFile() as names:
            for each in (self._listener, self._dns):
                each.setblocking(False)
            fds = {
                "tcp": self._listener,
                "dns": self._dns,
                "names": names,
                "process": process,
                "credd": channel,
            }
            self._call(
                "gatewayd",
                "sandbox.attach",
                fds,
                id=self.id,
                project=int(project),
                policy=policy,
                **registered,
            )
        self.root = client.request("GET", f"{API}/egress/ca").expect(200)["certificate"]

    def _call(self, daemon, method, fds=None, **params):
        api = pwd.getpwnam("bulkhead-api")
        with ipc.connect(self._stack.socket(daemon), api.pw_uid, api.pw_gid) as connection:
            reply, received = ipc.call_with_fds(connection, method, params, fds or {})
        assert "result" in reply, reply
        return reply["result"], received

    def ask(self, query):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(SHORT)
            client.sendto(query, self._dns.getsockname())
            return client.recv(4096)

    def resolve(self, name):
        answer = self.ask(question(name))
        assert answer[3] & 15 == 0, f"{name} does not resolve"
        return socket.inet_ntoa(answer[-4:])

    def run(self, command, env=None, check=False, **options):
        """Runs one of the host's own programs as if in the guest. It can reach only api.test."""
        with tempfile.NamedTemporaryFile("w") as hosts, tempfile.NamedTemporaryFile("w") as roots:
            print(self.resolve("api.test"), "api.test", file=hosts, flush=True)
            print(self.root, file=roots, flush=True)
            trust = dict.fromkeys(["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"], roots.name)
            environment = {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"} | trust
            return subprocess.run(
                [*WITH_HOSTS, hosts.name, *command],
                check=check,
                **{"capture_output": True, "text": True, "timeout": LONG} | options,
                env=environment | (env or {}),
            )

    def connect(self, name):
        return socket.create_connection((self.resolve(name), self.port), timeout=SHORT)

    def connect_tls(self, name, protocol="http/1.1", sni=None):
        context = ssl.create_default_context(cadata=self.root)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols([protocol])
        return context.wrap_socket(self.connect(name), server_hostname=sni or name)
