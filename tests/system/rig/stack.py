"""One state directory, and the Bulkhead that `bulkhead up` runs on it."""

import contextlib
import functools
import itertools
import json
import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from rig import host, ipc
from rig.api import Client
from rig.waiting import LONG, SHORT, wait_until

DAEMONS = ("api", "credd", "gatewayd", "netd", "vmd", "volumed")
FORCED_DOWN = ("down", "--force")
EXIT_NO_KVM = 3
EMULATION = {"vm.engine": "qemu-tcg"}
VM_UID_BASE = 1879048192
# Settings that are given to every stack, by the variables that hold them.
FROM_ENVIRONMENT = {
    "vm.engine": "BULKHEAD_TEST_ENGINE",
    "vm.firecracker": "BULKHEAD_FIRECRACKER",
    "sandbox.memory": "BULKHEAD_TEST_MEMORY",
}
# Most tests count VMs. A value of None leaves a setting at its default.
NO_POOL = {"pool.base": "0"}
PATIENT = {"templates.ready_timeout": f"{int(6 * LONG)}s"}
FAILURE = re.compile(r"^.*: failed: .*\n", re.MULTILINE)
SANITIZER_REPORT = re.compile(r"(ERROR: \w+Sanitizer|: runtime error: )(.*\n){1,30}")

_project_numbers = itertools.count(1)


@functools.cache
def program():
    path = shutil.which(os.environ.get("BULKHEAD_BIN") or "bulkhead")
    assert path, "there is no bulkhead to test; run scripts/test, or set BULKHEAD_BIN"
    return Path(path).resolve()


def helper_program(name):
    return program().parents[1] / "libexec/bulkhead" / name


def common_settings():
    return {key: os.environ[name] for key, name in FROM_ENVIRONMENT.items() if os.environ.get(name)}


def image_cache():
    return Path(os.environ.get("BULKHEAD_CACHE_DIR") or "/var/cache/bulkhead")


def no_kvm_mark():
    """A file that exists if KVM has failed since this host booted. A probe takes 10 s."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return image_cache() / f"tests-no-kvm-{boot}"


def parse_exports(text):
    return dict(word.split("=", 1) for word in shlex.split(text) if word != "export")


class Stack:
    def __init__(self, state_dir, settings=None):
        self.state_dir = state_dir
        self.program = program()
        self.settings = common_settings() | NO_POOL | PATIENT | (settings or {})
        # No test may reach an installation that the person running it happens to have.
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name not in ("BULKHEAD_URL", "BULKHEAD_API_KEY", "BULKHEAD_SEAL_KEY")
        } | {"BULKHEAD_STATE_DIR": str(state_dir)}
        self.url = self.runtime_dir = self.engine = self.ready_at = None
        self._keys = []
        self._keeper = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("keeper.py"), *self._command(*FORCED_DOWN)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self.environment,
            start_new_session=True,
        )
        self._runner = int(self._keeper.stdout.readline())

    def _command(self, verb, *arguments):
        return [str(self.program), verb, "--state-dir", str(self.state_dir), *arguments]

    def _keep(self, command):
        print(json.dumps([command, LONG]), file=self._keeper.stdin, flush=True)
        return subprocess.CompletedProcess(command, *json.loads(self._keeper.stdout.readline()))

    def try_up(self, settings=None, arguments=()):
        """Where KVM does not work, this names emulation unless an engine is named."""
        if no_kvm_mark().exists():
            self.settings = EMULATION | self.settings
        pairs = self.settings | (settings or {})
        options = [f"--set={key}={value}" for key, value in pairs.items() if value is not None]
        result = self._keep(self._command("up", *options, *arguments))
        if result.returncode != EXIT_NO_KVM or "vm.engine" in pairs:
            return result
        no_kvm_mark().touch()
        return self.try_up(settings, arguments)

    def up(self, settings=None, arguments=()):
        result = self.try_up(settings, arguments)
        assert result.returncode == 0, result.stderr + self.recent_logs()
        status = self.status()
        self.url, self.engine = status["url"], status["engine"]
        self.runtime_dir = Path(status["runtime_dir"])
        self.ready_at = time.time()
        return result

    def up_with_own_vmm(self, other, directory, settings=None):
        """With a copy of the other stack's. Returns the file that this one runs, to tamper with."""
        copy = shutil.copy2(other.describe("vmd")["binary"], directory / "vmm")
        setting = "vm.firecracker" if other.engine == "firecracker" else "vm.qemu"
        self.up({setting: copy} | (settings or {}))
        return Path(self.describe("vmd")["binary"]).resolve()

    def down(self, *options):
        result = self._keep(self._command("down", *options))
        assert result.returncode == 0, result.stderr
        return result

    def close(self):
        """Leaves nothing, even if `bulkhead down` does."""
        self._keep(self._command(*FORCED_DOWN))
        while processes := self.processes():
            for process in processes:
                process.kill()
        self._keeper.communicate(timeout=SHORT)
        for point in reversed(host.mount_points(self.state_dir)):
            subprocess.run(["umount", "--lazy", point], check=True)
        # A daemon that a sanitizer has ended is started again, so a test may not have noticed.
        logs = [path.read_text(errors="replace") for path in self.state_dir.glob("log/*")]
        reports = [found[0] for log in logs for found in SANITIZER_REPORT.finditer(log)]
        assert not reports, "\n".join(reports)

    # The CLI

    def spawn(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.program, *arguments], env=self.environment | (env or {}), **pipes | options
        )

    def cli(self, *arguments, input=b"", **options):
        with self.spawn(*arguments, **{"stdin": subprocess.PIPE} | options) as process:
            try:
                stdout, stderr = process.communicate(input or None, timeout=LONG)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def output(self, *arguments, **options):
        result = self.cli(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)

    def exports(self):
        return parse_exports(self.output("env"))

    def client(self, project=None, organisation="tests", name="test", role="user"):
        """A client with a new key, by default for a new project."""
        project = project or f"project-{next(_project_numbers)}"
        options = ["--project", project, "--organisation", organisation, "--role", role]
        key = self.output("key", "create", name, *options).strip()
        self._keys += [key] if "auditor" not in role else []
        return Client(self.url, key)

    def empty_projects(self):
        """Those of every client that was made since the last call.

        A template that is left boots by itself once the engine changes, amid some later test.
        """
        while self._keys and self.status()["running"]:
            client = Client(self.url, self._keys.pop())
            client.delete_all()
            client.delete_templates()

    # What is on the host

    def processes(self):
        return [each for each in host.descendants(self._keeper.pid) if each.pid != self._runner]

    def process(self, pid):
        """Refuses a pid that is not this stack's, since tests go on to signal or trace it."""
        found = [each for each in self.processes() if each.pid == pid]
        assert found, f"the process {pid} is not one of this stack's"
        return found[0]

    def socket(self, daemon):
        return self.runtime_dir / f"{daemon}.sock"

    def describe(self, daemon):
        """The daemon's own status, for which this waits."""

        def ask():
            with ipc.connect(self.socket(daemon)) as connection:
                return ipc.call(connection, "status")

        return wait_until(ask, f"{daemon} answers")["result"]

    def call_as_api(self, daemon, method, **params):
        api = pwd.getpwnam("bulkhead-api")
        with ipc.connect(self.socket(daemon), api.pw_uid, api.pw_gid) as connection:
            return ipc.call(connection, method, **params)["result"]

    def _postmaster(self):
        """None while it is being restarted."""
        uid = pwd.getpwnam("bulkhead-db").pw_uid
        servers = [each for each in self.processes() if each.uid == uid]
        parents = {each.parent for each in servers}
        return next((each for each in servers if each.pid in parents), None)

    def daemon(self, name):
        if name == "database":
            return self._postmaster()
        if name == "launcher":
            return self.process(self.describe("vmd")["launcher"])
        return self.process(self.describe(name)["pid"])

    @contextlib.contextmanager
    def memory_growth(self, name):
        """Afterwards has how far the peak of the daemon, and of each worker that is left, rose."""

        def family():
            daemon = self.daemon(name)
            return [daemon, *(p for p in host.descendants(daemon.pid) if p.uid == daemon.uid)]

        before, growth = {}, {}
        for each in family():
            with contextlib.suppress(*host.GONE):
                (each.proc / "clear_refs").write_text("5")
                before[each] = each.peak_memory()
        yield growth
        for each in family():
            with contextlib.suppress(*host.GONE):
                growth[each] = each.peak_memory() - before.get(each, 0)

    def named(self, name):
        """The daemons' children are called DAEMON-POLICY."""
        return [each for each in self.processes() if each.name == name[:15]]

    def worker(self, sandbox):
        """The gateway's worker, which holds that sandbox's table of names."""
        (found,) = (
            each
            for each in self.named("gatewayd-worker")
            if any(f"/{sandbox.id}/" in target for target in each.descriptors())
        )
        return found

    def vmms(self):
        return [each for each in self.processes() if each.uid >= VM_UID_BASE]

    def vmm(self, sandbox):
        return self.vmm_of(sandbox.id)

    def vmm_of(self, id):
        return self.process(int((self.runtime_dir / "vms" / id).read_text().split()[0]))

    def volume(self, id, kind="sandboxes"):
        return self.state_dir / "storage" / kind / id

    def size_of(self, id, file):
        with contextlib.suppress(FileNotFoundError):
            return (self.volume(id) / file).stat().st_size

    def subvolumes(self, kind="sandboxes"):
        return sorted(os.listdir(self.state_dir / "storage" / kind))

    def footprint(self):
        """All that sandboxes occupy on the host."""
        processes = self.processes()
        held = {target for each in processes for target in each.descriptors()}
        return {
            "vmms": {each.pid for each in processes if each.uid >= VM_UID_BASE},
            "records": sorted(os.listdir(self.runtime_dir / "vms")),
            "subvolumes": self.subvolumes(),
            "mounts": host.mount_points(self.state_dir, self.runtime_dir),
            "open namespaces": {target for target in held if target.startswith("net:")},
        }

    def _postgres(self, name, *options, run=subprocess.check_output, **more):
        programs = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
        newest = max(programs, key=lambda path: path.parts[4])
        command = [newest, *options, "--host", self.runtime_dir / "db", "bulkhead"]
        return run(command, user="bulkhead-api", group="bulkhead-api", cwd="/", **more)

    def dump_database(self):
        return self._postgres("pg_dump")

    def sql(self, statement):
        """The rows, as lists of strings."""
        output = self._postgres("psql", "-XAtq", "-c", statement).decode()
        return [line.split("|") for line in output.splitlines()]

    @contextlib.contextmanager
    def locked(self, table):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with self._postgres("psql", "-XAtq", run=subprocess.Popen, **pipes) as session:
            print(f"BEGIN; LOCK {table}; SELECT 1;", file=session.stdin, flush=True)
            assert session.stdout.readline() == "1\n"
            yield

    def log(self, name):
        return (self.state_dir / "log" / f"{name}.log").read_text(errors="replace")

    def recent_logs(self):
        names = sorted(path.stem for path in self.state_dir.glob("log/*.log"))
        tails = ((name, self.log(name).splitlines(keepends=True)[-12:]) for name in names)
        # Why a sandbox failed is seldom among the last lines.
        failures = [line for name in names for line in FAILURE.findall(self.log(name))]
        sections = [("last failures", failures[-3:]), *tails]
        return "".join(f"--- {name}\n{''.join(lines)}" for name, lines in sections)


@contextlib.contextmanager
def broken(vmm):
    """With another size or time it would be a new engine, for which nothing is restored."""

    def begin_with(start):
        with vmm.open("r+b") as file:
            file.write(start)
        os.utime(vmm, ns=(before.st_atime_ns, before.st_mtime_ns))

    before, sound = vmm.stat(), vmm.read_bytes()[:16]
    begin_with(b"not a program")
    try:
        yield
    finally:
        begin_with(sound)
