"""Real servers among the test hosts, which take credentials: OAuth, Vault, sshd and PostgreSQL."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

from rig.cluster import NOBODY
from rig.e2b import PROGRAMS, installed
from rig.outside import NO, OK
from rig.waiting import LONG, wait_until

WITH_USERS = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/passwd && exec "$@"']
# Vault takes the next one too.
_ports = itertools.count(7100, 2)


def conda(name):
    return installed(f"servers/bin/{name}", "BULKHEAD_TEST_CLUSTER_TOOLS")


class Program(contextlib.ExitStack):
    """Servers that issue tokens are at no.test, and those that a guest uses at api.test."""

    address, stop_signal = OK, signal.SIGTERM

    def __init__(self, outside, directory):
        super().__init__()
        self.outside, self.directory, self.port = outside, directory, next(_ports)
        directory.mkdir(mode=0o755)

    def start(self, command, **options):
        def listens():
            assert process.poll() is None, (self.directory / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex((self.address, self.port)) == 0

        with open(self.directory / "log", "ab") as log:
            options = {"cwd": self.directory, "stdout": log, "stderr": log} | options
            process = self.outside.within(subprocess.Popen, command, **options)
        self.callback(process.wait, LONG)
        self.callback(process.send_signal, self.stop_signal)
        wait_until(listens, f"{type(self).__name__} listens")

    def call(self, method, path, body=None, **fields):
        context = ssl.create_default_context(cafile=self.outside.authority.root_file)
        data = None if body is None else json.dumps(body).encode()
        url = f"https://{self.address}:{self.port}{path}"
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        with opener.open(urllib.request.Request(url, data, fields, method=method)) as reply:
            return json.loads(reply.read() or "null")


class OAuthServer(Program):
    address = NO

    def __init__(self, outside, directory):
        super().__init__(outside, directory)
        self.secret = f"client+{secrets.token_hex(16)}:%"
        self.token_url = f"https://no.test:{self.port}/token"
        command = [installed("node/bin/node"), "--input-type=module", "-", NO, str(self.port)]
        with open(PROGRAMS / "oauth_server.mjs") as source:
            arguments = [*outside.authority.good_files, self.secret]
            self.start([*command, *arguments], stdin=source, cwd=installed("npm"))

    def ask(self, verb, argument=""):
        return self.call("GET", f"/rig/{verb}?with={urllib.parse.quote(str(argument))}")


class SignOnServer(Program):
    address = NO

    def __init__(self, outside, directory):
        super().__init__(outside, directory)
        self.secret, self.issuer = secrets.token_hex(16), f"https://no.test:{self.port}"
        command = [installed("node/bin/node"), "--input-type=module", "-", NO, str(self.port)]
        with open(PROGRAMS / "sign_on_server.mjs") as source:
            arguments = [*outside.authority.good_files, self.secret]
            self.start([*command, *arguments], stdin=source, cwd=installed("npm"))

    def ask(self, verb, **given):
        return self.call("GET", f"/rig/{verb}?with={urllib.parse.quote(json.dumps(given))}")


class Vault(Program):
    address = NO

    def __init__(self, outside, directory):
        super().__init__(outside, directory)
        self.url = f"https://no.test:{self.port}"
        certificate, key = map(str, outside.authority.good_files)
        tcp = {"address": f"{NO}:{self.port}", "tls_cert_file": certificate, "tls_key_file": key}
        settings = {"storage": {"inmem": {}}, "listener": {"tcp": tcp}, "disable_mlock": True}
        (directory / "settings.json").write_text(json.dumps(settings))
        self.start([conda("vault"), "server", "-config=settings.json"], env={"HOME": directory})
        made = self.call("PUT", "/v1/sys/init", {"secret_shares": 1, "secret_threshold": 1})
        self.call("PUT", "/v1/sys/unseal", {"key": made["keys"][0]})
        self._root = made["root_token"]
        for mount, version in (("old", "1"), ("secret", "2")):
            self.write(f"sys/mounts/{mount}", type="kv", options={"version": version})

    def write(self, path, **body):
        """A server that has just been unsealed, and a new mount, refuse for a moment."""

        def attempt():
            with contextlib.suppress(urllib.error.HTTPError):
                return [self.call("POST", f"/v1/{path}", body, **{"X-Vault-Token": self._root})]

        return wait_until(attempt, f"Vault writes {path}")[0]

    def token_for(self, *paths):
        name = secrets.token_hex(4)
        rules = {"path": {path: {"capabilities": ["read"]} for path in paths}}
        self.write(f"sys/policies/acl/{name}", policy=json.dumps(rules))
        return self.write("auth/token/create", policies=[name])["auth"]["client_token"]


def ssh_key(path, kind="ed25519"):
    """Returns the private file's text, and the public line."""
    subprocess.run(["ssh-keygen", "-qt", kind, "-N", "", "-C", "", "-f", path], check=True)
    return path.read_text(), path.with_suffix(".pub").read_text().strip()


class SshServer(Program):
    """OpenSSH, for the user git. Its home has the repositories team/app.git and team/other.git."""

    def __init__(self, outside, directory):
        super().__init__(outside, directory)
        self.host_key = ssh_key(directory / "host")[1]
        self.key, public = ssh_key(directory / "user")
        self.rsa_key, rsa_public = ssh_key(directory / "rsa", "rsa")
        (directory / "allowed").write_text(f"{public}\n{rsa_public}\n")
        (directory / "users").write_text(
            "git:x:{user}:{group}::{0}:/bin/sh\n".format(directory, **NOBODY)
        )
        (directory / "settings").write_text(
            f"ListenAddress {OK}:{self.port}\nHostKey {directory}/host\nPidFile none\n"
            f"AuthorizedKeysFile {directory}/allowed\nStrictModes no\nAcceptEnv GIT_PROTOCOL\n"
            "PerSourcePenalties no\nMaxStartups 100\nSubsystem sftp internal-sftp\n"
        )
        for path in [directory, *directory.iterdir()]:
            os.chown(path, NOBODY["user"], NOBODY["group"])
        for name in ("team/app.git", "team/other.git"):
            self.git("init", "--quiet", "--bare", "--initial-branch=main", name)
        become = ["setpriv", "--reuid={user}".format(**NOBODY), "--regid={group}".format(**NOBODY)]
        server = [conda("sshd"), "-D", "-e", "-f", directory / "settings"]
        self.start([*WITH_USERS, directory / "users", *become, "--groups=tty", *server])

    def git(self, *arguments):
        options = {"cwd": self.directory, "env": {"PATH": os.defpath}, "text": True}
        return subprocess.check_output(["git", *arguments], **options, **NOBODY)


class PostgresServer(Program):
    """It takes only SCRAM over TLS, but from the user `plain`, whom it asks for the password."""

    stop_signal = signal.SIGINT

    def __init__(self, outside, directory):
        super().__init__(outside, directory)
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.password = f"pass wörd'{secrets.token_hex(16)}"
        for source, name in zip(outside.authority.good_files, ("crt", "key"), strict=True):
            shutil.copy(source, directory / f"server.{name}")
        for path in [directory, *directory.iterdir()]:
            os.chown(path, NOBODY["user"], NOBODY["group"])
            path.chmod(0o700)
        initdb = [
            self.programs / "initdb",
            "-U",
            "admin",
            "-E",
            "UTF8",
            "-N",
            "--no-locale",
            "data",
        ]
        subprocess.run(initdb, check=True, capture_output=True, cwd=directory, **NOBODY)
        (directory / "data/pg_hba.conf").write_text(
            "local all all trust\nhostssl all plain all password\n"
            "hostssl all all all scram-sha-256\n"
        )
        tls = ["--ssl=on", "--ssl_cert_file=../server.crt", "--ssl_key_file=../server.key"]
        where = ["-D", "data", "-h", OK, "-p", str(self.port), "-k", directory]
        self.start([self.programs / "postgres", *where, *tls], **NOBODY)
        wait_until(lambda: self.sql("SELECT 1", check=False), "PostgreSQL has started")
        quoted = self.password.replace("'", "''")
        for user in ("app", "plain"):
            self.sql(f"CREATE USER {user} PASSWORD '{quoted}'")
        self.sql("CREATE DATABASE shop OWNER app")

    def sql(self, statement, check=True):
        where = ["-h", self.directory, "-p", str(self.port), "-U", "admin", "postgres"]
        command = [self.programs / "psql", "-XAtq", "-c", statement, *where]
        return subprocess.run(command, check=check, capture_output=True, text=True).stdout.strip()
