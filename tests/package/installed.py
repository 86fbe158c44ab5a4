"""The installed package, as its administrator handles it."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from rig.stack import DAEMONS, common_settings
from rig.waiting import LONG

GIVEN = Path(__file__).parents[2]
PACKAGE = GIVEN / "bulkhead.deb"
TEMPLATE = GIVEN / "template"
CONFIG = Path("/etc/bulkhead/bulkhead.conf")
HAS_CGROUPS = {"cpu", "memory", "pids"} <= set(
    Path("/sys/fs/cgroup/cgroup.controllers").read_text().split()
)


def run(*command, check=True):
    result = subprocess.run(command, capture_output=True, text=True, timeout=LONG, check=False)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def systemctl(*arguments):
    return run("systemctl", *arguments).stdout.strip()


def bulkhead(*arguments):
    return run("bulkhead", *arguments).stdout.strip()


def unit(name):
    return f"bulkhead-{name}.service"


def show(name, attribute):
    return systemctl("show", "--value", "-p", attribute, unit(name))


def journal(*matches):
    run("journalctl", "--sync")
    return run("journalctl", "--output=cat", *matches).stdout


def privileges():
    result = run("bulkhead", "privileges", "--json", check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return report


def configure(settings=None):
    """Writes the settings on top of those that this host needs. Returns whether any changed."""
    needed = common_settings() | ({} if HAS_CGROUPS else {"confinement.waive": "cgroups"})
    text = "".join(f"{key} = {value}\n" for key, value in (needed | (settings or {})).items())
    changed = text != CONFIG.read_text()
    CONFIG.write_text(text)
    return changed


def stop():
    """Stopping a target waits for none of its units, so this names them."""
    systemctl("stop", "bulkhead.target", "bulkhead-*.socket", *map(unit, (*DAEMONS, "storage")))


@contextlib.contextmanager
def overridden(name, line):
    """Restarts a daemon with one more line in its unit."""
    directory = Path(f"/run/systemd/system/{unit(name)}.d")

    def restart():
        systemctl("daemon-reload")
        systemctl("restart", unit(name))

    directory.mkdir()
    try:
        (directory / "test.conf").write_text(f"[Service]\n{line}\n")
        restart()
        yield
    finally:
        shutil.rmtree(directory)
        restart()


class Sandbox:
    """A sandbox with a process that only lives as long as the VM does."""

    def __init__(self):
        self.id = bulkhead("create")
        self.vmm = self.recorded_vmm()
        self.sleeper = self.sh("sleep 100000 >/dev/null 2>&1 & echo $!")

    def recorded_vmm(self):
        return int(Path("/run/bulkhead/vms", self.id).read_text().split()[0])

    def sh(self, script):
        return bulkhead("exec", self.id, "--", "sh", "-ec", script)

    def vmm_runs(self):
        return os.path.exists(f"/proc/{self.vmm}/ns/mnt")

    def assert_undisturbed(self):
        assert self.sh(f"cat /proc/{self.sleeper}/comm") == "sleep"
        assert self.recorded_vmm() == self.vmm
