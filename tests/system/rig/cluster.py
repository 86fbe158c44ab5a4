"""Hosts in network namespaces of their own, with one PostgreSQL and one S3 server between them.

The two servers and the tests' clients are in the rig's namespace, which routes between the hosts.
"""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig.api import Client
from rig.outside import HOST, Outside, ip
from rig.stack import Stack
from rig.waiting import LONG, PATIENCE, eventually, wait_until

SERVERS = "10.77.0.1"
PORT = 8470
STANDBY_PORT = 5433
LEASE_SECONDS = min(int(12 * PATIENCE), 60)
BUCKET = "bulkhead"
NOBODY = {"user": 65534, "group": 65534}
STORE_PARTS = ("s3", "filer", "master", "volume")


def tool(name):
    path = Path(os.environ.get("BULKHEAD_TEST_CLUSTER_TOOLS") or "/nonexistent") / "bin" / name
    return path if path.exists() else None


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((SERVERS, port)) == 0


class Server:
    def __init__(self, directory, command, stop_signal, **options):
        self._log, self._command, self._options = directory / "log", command, options
        self._stop_signal, self._process = stop_signal, None

    def start(self):
        if not self._process:
            with open(self._log, "ab") as log:
                self._process = subprocess.Popen(
                    self._command, stdout=log, stderr=log, cwd="/", **self._options
                )
            wait_until(self.is_ready, f"{self._command[0]} serves; see {self._log}")

    @property
    def pid(self):
        return self._process.pid

    def close(self):
        if self._process:
            self._process.send_signal(self._stop_signal)
            self._process.wait(LONG)
        self._process = None

    @contextlib.contextmanager
    def stopped(self):
        self.close()
        try:
            yield
        finally:
            self.start()


def database_url(*ports):
    servers = ",".join(f"{SERVERS}:{port}" for port in ports)
    return f"postgresql://bulkhead@{servers}/postgres?sslmode=disable"


class Database(Server):
    """With a primary, it is a standby of that one."""

    def __init__(self, directory, port=5432, primary=None):
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.port, self.url, self.data = port, database_url(port), directory / "data"
        directory.mkdir()
        os.chown(directory, NOBODY["user"], NOBODY["group"])
        if primary:
            self._run("pg_basebackup", "-d", primary.url, "-c", "fast", "-N")
            self.follow(primary)
        else:
            self._run("initdb", "-U", "bulkhead", "-E", "UTF8", "-N", "--no-locale")
            (self.data / "pg_hba.conf").write_text("host all,replication all 10.77.0.0/16 trust\n")
        command = [self._programs / "postgres", "-D", self.data, "-h", SERVERS, "-k", ""]
        super().__init__(directory, [*command, "-p", str(port)], signal.SIGINT, **NOBODY)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self.data, *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd="/", **NOBODY)

    def follow(self, primary):
        (self.data / "standby.signal").touch()
        (self.data / "postgresql.auto.conf").write_text(f"primary_conninfo = '{primary.url}'\n")

    def hand_over(self, standby):
        """A switchover. This server is back, as the standby, before the other takes writes."""
        streaming = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
        wait_until(lambda: self.sql(streaming) == [["1"]], "the standby follows")
        self.close()
        self.follow(standby)
        self.start()
        standby.sql("SELECT pg_promote()")

    @contextlib.contextmanager
    def configured(self, setting, value):
        def change(statement):
            self.sql(statement)
            self.sql("SELECT pg_reload_conf()")

        before = self.sql(f"SHOW {setting}")
        change(f"ALTER SYSTEM SET {setting} = '{value}'")
        try:
            eventually(lambda: self.sql(f"SHOW {setting}"), [[value]])
            yield
        finally:
            change(f"ALTER SYSTEM RESET {setting}")
            eventually(lambda: self.sql(f"SHOW {setting}"), before)

    def is_ready(self):
        command = [self._programs / "pg_isready", "-qd", self.url]
        return subprocess.run(command, check=False).returncode == 0

    def sql(self, statement):
        command = [self._programs / "psql", "-XAtq", "-c", statement, self.url]
        return [
            line.split("|") for line in subprocess.check_output(command, text=True).splitlines()
        ]

    def dump(self, *options):
        return subprocess.check_output([self._programs / "pg_dump", *options, self.url])

    def load(self, dump):
        command = [self._programs / "psql", "-Xq1", "-vON_ERROR_STOP=1", "-f-", self.url]
        subprocess.run(command, input=dump, check=True, stdout=subprocess.DEVNULL)


class Pooler(Server):
    """PgBouncer. Its two sessions take turns, so every client meets what the others have left."""

    def __init__(self, directory, database, mode="transaction", ignored=""):
        self.port = database.port + 1000
        self.url = database_url(self.port)
        directory.mkdir()
        (directory / "users").write_text('"bulkhead" ""\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={SERVERS} port={database.port}\n"
            f"[pgbouncer]\nlisten_addr = {SERVERS}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {directory}/users\npool_mode = {mode}\n"
            f"default_pool_size = {20 if mode == 'session' else 2}\nserver_round_robin = 1\n"
            f"ignore_startup_parameters = {ignored}\n"
        )
        program = Path(os.environ["BULKHEAD_TEST_TOOLS_PYTHON"]).with_name("pgbouncer")
        command = [program, directory / "pgbouncer.ini"]
        super().__init__(directory, command, signal.SIGKILL, **NOBODY)

    def is_ready(self):
        return listens(self.port)


class StoreMaster(Server):
    """SeaweedFS's master runs by itself, so that the other parts can be given its whole address.
    Otherwise it redirects each to that, and in 4.18 a race then leaves it spinning on a core."""

    def __init__(self, directory, port):
        directory.mkdir()
        self.port, self.address = port, f"{SERVERS}:{port}.{port + 10000}"
        options = [f"-mdir={directory}", f"-ip={SERVERS}", f"-port={port}", "-peers=none"]
        options += ["-volumeSizeLimitMB=1000", "-telemetry=false"]
        super().__init__(directory, [tool("weed"), "master", *options], signal.SIGKILL)

    def is_ready(self):
        return listens(self.port)


class Store(Server):
    """SeaweedFS, which checks each signature. The tests look at its files by another port."""

    # Its parts talk over sockets in /tmp that are named for their ports. Two servers with the same
    # ports would use each other's parts, though their network namespaces differ.
    port = 11000 + os.getpid() % 2500 * 4
    url = f"http://{SERVERS}:{port}/{BUCKET}/objects"
    _files = f"http://{SERVERS}:{port + 1}/buckets/{BUCKET}/objects"

    def __init__(self, directory):
        directory.mkdir()
        self.key_id, self.secret = "rig", secrets.token_urlsafe(30)
        keys = [{"accessKey": self.key_id, "secretKey": self.secret}]
        identity = {"name": "rig", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self._master = StoreMaster(directory / "master", self.port + STORE_PARTS.index("master"))
        command = [
            tool("weed"),
            "server",
            f"-dir={directory}",
            f"-ip={SERVERS}",
            "-s3",
            f"-s3.config={directory}/s3.json",
            *(f"-{part}.port={self.port + index}" for index, part in enumerate(STORE_PARTS)),
            "-volume.max=0",
            "-master=false",
            f"-master.peers={self._master.address}",
        ]
        super().__init__(directory, command, signal.SIGKILL)

    def start(self):
        self._master.start()
        super().start()

    def is_ready(self):
        with contextlib.suppress(OSError):
            self.write("ready", b"x" * 5000)
            self.delete("ready")
            return listens(self.port)

    def close(self):
        super().close()
        self._master.close()
        for port, part in enumerate(STORE_PARTS, self.port):
            for name in (f"{part}-{port}", f"{part}-grpc-{port + 10000}"):
                Path(f"/tmp/seaweedfs-{name}.sock").unlink(missing_ok=True)

    def _request(self, method, suffix, data=None, **headers):
        request = urllib.request.Request(self._files + suffix, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read()

    def sizes(self):
        listing = json.loads(self._request("GET", "/?limit=100000", Accept="application/json"))
        return {Path(each["FullPath"]).name: each["FileSize"] for each in listing["Entries"] or []}

    def read(self, name):
        return self._request("GET", f"/{name}")

    def write(self, name, data):
        self._request("PUT", f"/{name}", data)

    def delete(self, name):
        self._request("DELETE", f"/{name}")


class Host(Stack):
    def __init__(self, cluster, name, number):
        self.name, self._link, self.address = name, f"host-{name}", f"10.77.{number}.2"
        # Only this thread, and the processes that it starts, are in the host's namespace.
        self._thread = ThreadPoolExecutor(1)
        thread_id = self._thread.submit(Outside._leave).result()
        ip(
            f"link add {self._link} type veth peer name eth0 netns {thread_id}",
            f"address add 10.77.{number}.1/24 dev {self._link}",
            f"link set {self._link} up",
        )
        self._thread.submit(
            ip,
            f"address add {self.address}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
            f"route add default via 10.77.{number}.1",
        ).result()
        settings = cluster.settings | {
            "cluster.node": name,
            "cluster.address": f"{self.address}:{PORT}",
        }
        self._thread.submit(super().__init__, cluster.directory / name, settings).result()

    def cli(self, *arguments, **options):
        return self._thread.submit(super().cli, *arguments, **options).result()

    def reached(self, client):
        """The same key, through this host."""
        return Client(self.url, client.key)

    def kill(self):
        while processes := self.processes():
            for process in processes:
                process.kill()

    @contextlib.contextmanager
    def cut_off(self):
        ip(f"link set {self._link} down")
        try:
            yield
        finally:
            ip(f"link set {self._link} up")

    def has_vm(self, sandbox):
        return (self.runtime_dir / "vms" / sandbox.id).exists()

    def motion(self, sandbox):
        return self.call_as_api("vmd", "vm.list")["motions"].get(sandbox.id)


class Cluster(contextlib.ExitStack):
    def __init__(self, directory, outside):
        super().__init__()
        directory.mkdir(mode=0o755)
        self.directory, self.hosts = directory, {}
        ip(f"address replace {SERVERS}/32 dev lo")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        outside.within(ip, f"route add 10.77.0.0/16 via {HOST}")
        self.database = self.enter_context(contextlib.closing(Database(directory / "database")))
        self.store = self.enter_context(contextlib.closing(Store(directory / "store")))
        self.settings = outside.settings | {
            "database.url": database_url(self.database.port, STANDBY_PORT),
            "s3.url": self.store.url,
            "cluster.lease": f"{LEASE_SECONDS}s",
            "api.plain_http": "anywhere",
            "sandbox.memory": "192M",
        }
        self.key = secrets.token_hex(32)
        self.join_file = self.write_join_file("cluster.env", self.key)

    def write_join_file(self, name, key):
        (self.directory / name).write_text(
            f"BULKHEAD_CLUSTER_KEY={key}\nAWS_ACCESS_KEY_ID={self.store.key_id}\n"
            f"AWS_SECRET_ACCESS_KEY={self.store.secret}\n"
        )
        return self.directory / name

    def sizes(self):
        """Of the store's objects, without the audit record's, which are added at any time."""
        sizes = self.store.sizes()
        query = "SELECT place FROM objects UNION SELECT place FROM chunks"
        return {name: sizes[name] for (name,) in self.database.sql(query) if name in sizes}

    def add(self, name):
        host = self.enter_context(contextlib.closing(Host(self, name, len(self.hosts) + 1)))
        return self.hosts.setdefault(name, host)

    def states(self, host):
        return {
            each["name"]: each["state"] for each in json.loads(host.output("node", "ls", "--json"))
        }

    def await_ready(self):
        for host in self.hosts.values():
            wait_until(
                lambda host=host: self.states(host) == dict.fromkeys(self.hosts, "ready"),
                f"{host.name} finds all hosts ready",
            )

    @contextlib.contextmanager
    def only(self, host):
        """New sandboxes go to this host meanwhile, and no other sandbox moves."""
        self.database.sql(f"UPDATE nodes SET draining = name <> '{host.name}'")
        for each in self.hosts.values():
            self.states(each)
        try:
            yield
        finally:
            self.database.sql("UPDATE nodes SET draining = false")
            self.await_ready()

    def recent_logs(self):
        return "".join(
            f"===== {name}\n" + "".join(host.log("api").splitlines(keepends=True)[-15:])
            for name, host in self.hosts.items()
            if (host.state_dir / "log").exists()
        )
