"""The host's files and packages change under a Bulkhead that runs."""

import contextlib
import errno
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from rig.inject import tracing
from rig.lifecycle import count, start_counter
from rig.mounts import PrivateMounts, replace
from rig.outside import NO, OK, RESOLVER, ip
from rig.outside.resolver import Resolver
from rig.stack import program
from rig.tenant import Tenant
from rig.waiting import eventually, wait_until
from test_confinement import try_open

OTHER_RESOLVER = "203.0.113.54"


@pytest.fixture(scope="module")
def host(workspace):
    with contextlib.closing(PrivateMounts(workspace / "patched")) as made:
        made.versions = Versions(workspace / "patched")
        made.versions.install(made.versions.old)
        made.bind(made.versions.root, "/usr/lib/postgresql")
        yield made


# conda-forge's server does not tell its supervisor that it is ready, as Debian's does.
NOTIFYING_SERVER = """#!/bin/sh
[ -z "$NOTIFY_SOCKET" ] || [ "$1" != -D ] || (
    until grep -qs ^ready "$2/postmaster.pid"; do kill -0 $$ || exit; sleep .05; done
    /usr/bin/python3 -c 'import os, socket
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])'
) &
exec {program} "$@"
"""


class Versions:
    """Two major versions of PostgreSQL, which a test installs and removes for one stack."""

    def __init__(self, directory):
        other = Path(os.environ["BULKHEAD_TEST_CLUSTER_TOOLS"], "postgresql/bin")
        self.root, self._store = directory / "installed", directory / "versions"
        subprocess.run(["cp", "--archive", "/usr/lib/postgresql", self._store], check=True)
        major = re.search(r"\d+", subprocess.check_output([other / "postgres", "-V"], text=True))[0]
        programs = self._store / major / "bin"
        programs.mkdir(parents=True)
        for name in ("initdb", "psql", *(each.name for each in other.glob("pg_*"))):
            (programs / name).symlink_to(other / name)
        (programs / "postgres").write_text(NOTIFYING_SERVER.format(program=other / "postgres"))
        (programs / "postgres").chmod(0o755)
        self.root.mkdir()
        self.old, *_, self.new = sorted(os.listdir(self._store), key=int)

    def install(self, major):
        (self._store / major).rename(self.root / major)

    def remove(self, major):
        (self.root / major).rename(self._store / major)


@pytest.mark.long
def test_one_command_carries_the_database_to_a_new_major_version(host, scratch):
    def major():
        return (home / "data/PG_VERSION").read_text().strip()

    def upgrade():
        return host.cli("database", "upgrade")

    versions, home = host.versions, host.state_dir / "database"
    host.up()
    client = host.client()
    sandbox = start_counter(client.create(memory_mib=128))
    assert b"the newest that is installed" in upgrade().stdout
    versions.install(versions.new)
    assert b"bulkhead database upgrade" in host.cli("doctor").stdout

    # pg_upgrade refuses a column of this type.
    host.sql("CREATE TABLE obstacle (name regproc)")
    assert b"upgrade-logs" in upgrade().stderr
    assert sorted(os.listdir(home)) == ["data", "upgrade-logs"]
    client.await_service()
    host.sql("DROP TABLE obstacle")

    with host.spawn("database", "upgrade") as killed:
        wait_until(lambda: list(home.glob(".s.PGSQL.*")), "pg_upgrade runs a server")
        killed.kill()
    client.await_service()
    assert (major(), (home / "draft").exists()) == (versions.old, False)

    # With Bulkhead down, and a server that has crashed.
    sandbox.suspend()
    with host.process(host.daemon("api").parent).frozen():
        rows = host.sql("SELECT * FROM keys ORDER BY id")
        os.kill(host.daemon("database").pid, signal.SIGQUIT)
        for process in host.processes():
            process.kill()
    versions.remove(versions.old)
    assert f"install the package postgresql-{versions.old}".encode() in upgrade().stderr
    versions.install(versions.old)
    assert upgrade().returncode == 0
    assert major() == versions.new

    # Back to the copy that was kept, and again while the sandbox runs.
    shutil.rmtree(home / "data")
    (home / f"data.{versions.old}").rename(home / "data")
    host.up()
    client.url = host.url
    assert (major(), count(sandbox)) == (versions.old, 1)
    vmm = host.vmm(sandbox)
    assert f"now on PostgreSQL {versions.new}" in host.output("database", "upgrade")
    versions.remove(versions.old)
    client.await_service()
    assert host.sql("SHOW server_version_num")[0][0].startswith(versions.new)
    assert len(host.sql("SELECT * FROM keys")) == len(rows)
    assert (count(sandbox), host.vmm(sandbox)) == (2, vmm)
    assert "database.upgrade by key root" in host.output("audit")
    sandbox.delete()


def test_apt_keeps_a_server_that_nothing_depends_on(scratch):
    def removed(parts):
        options = {
            "Dir::State::status": scratch / "status",
            "Dir::State::extended_states": scratch / "marks",
            "Dir::Etc::parts": parts,
            "Dir::Etc::sourcelist": "/dev/null",
            "Dir::Etc::sourceparts": "/dev/null",
            "Dir::Cache": scratch,
        }
        (scratch / "apt.conf").write_text("".join(f'{k} "{v}";\n' for k, v in options.items()))
        plan = subprocess.check_output(
            ["apt-get", "--simulate", "autoremove"],
            env=os.environ | {"APT_CONFIG": scratch / "apt.conf"},
            text=True,
        )
        return set(re.findall(r"^Remv (\S+)", plan, re.MULTILINE))

    packages = {"postgresql-15": "Depends: libold\n", "libold": "", "unneeded": ""}
    stanzas = [(f"Package: {name}\nArchitecture: amd64\n", more) for name, more in packages.items()]
    (scratch / "status").write_text(
        "".join(
            f"{head}Status: install ok installed\nVersion: 1\n{more}\n" for head, more in stanzas
        )
    )
    (scratch / "marks").write_text("".join(f"{head}Auto-Installed: 1\n\n" for head, _ in stanzas))
    (scratch / "none").mkdir()
    parts = (each / "etc/apt/apt.conf.d" for each in program().parents)

    assert removed(scratch / "none") == set(packages)
    assert removed(next(each for each in parts if each.exists())) == {"unneeded"}


def test_the_gateway_follows_the_hosts_files_for_names(host, outside):
    def reaches(name, site):
        before = site.connections
        with tenant.connect(name) as connection:
            connection.sendall(f"GET /hello HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        return site.connections > before

    # A name for each step, since a worker keeps its connections to servers.
    names = ["ok.test", "sub.ok.test", "shared.test", "api.test"]
    outside.within(ip, f"address add {OTHER_RESOLVER}/24 dev inside")
    Resolver(outside.listen(OTHER_RESOLVER, 53, socket.SOCK_DGRAM), dict.fromkeys(names, NO))
    replace(host.etc / "resolv.conf", f"nameserver {RESOLVER}\n")
    host.up()
    gatewayd = host.daemon("gatewayd")
    with Tenant(host, host.client(), {"allow": names}, port=80) as tenant:
        assert reaches(names[0], outside.ok)
        replace(host.etc / "resolv.conf", f"nameserver {OTHER_RESOLVER}\n")
        assert reaches(names[1], outside.no)
        replace(host.etc / "hosts", f"{OK} {names[2]}\n")
        assert reaches(names[2], outside.ok)
        (host.etc / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        assert reaches(names[3], outside.ok)
    assert host.daemon("gatewayd") == gatewayd

    # The earlier dialers have ended, and the last has not kept its forker's rights.
    eventually(lambda: len(host.named("gatewayd-dialer")), 1)
    for name, result in (("forker", 0), ("dialer", -errno.EACCES)):
        with tracing(host.named(f"gatewayd-{name}")[0].pid) as tracee:
            assert try_open(tracee, "/etc/hosts", os.O_RDONLY) == 0
            assert try_open(tracee, "/etc/passwd", os.O_RDONLY) == result
