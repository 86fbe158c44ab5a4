"""Bulkhead as systemd runs it."""

import json
import os
import signal
import urllib.request
from pathlib import Path

import pytest

import installed
from installed import bulkhead, configure, journal, run, show, systemctl, unit
from rig.stack import DAEMONS
from rig.waiting import PATIENCE, wait_until


def test_qemu_runs_only_if_the_settings_name_it():
    installed.stop()
    configure({"vm.engine": "auto", "vm.firecracker": "firecracker"})
    assert run("qemu-system-x86_64", "--version").stdout

    assert run("systemctl", "start", "bulkhead.target", check=False).returncode != 0
    assert "run `bulkhead engine install`" in journal("--unit", unit("vmd"))
    installed.stop()


def test_enabling_the_target_is_enough_to_run_a_command(running):
    assert bulkhead("run", "--", "python3", "-c", "print(6 * 7)") == "42"

    status = json.loads(bulkhead("status", "--json"))
    assert status["engine"] == os.environ["BULKHEAD_TEST_ENGINE"]
    assert status["url"] == "http://127.0.0.1:8470"
    assert bulkhead("console").startswith("http://127.0.0.1:8470/console/#link=")
    with urllib.request.urlopen("http://127.0.0.1:8470/console/") as page:
        assert b'src="/console/assets/main-' in page.read()
    assert set(status["daemons"]) == set(DAEMONS)
    assert systemctl("is-enabled", "bulkhead.target") == "enabled"
    assert systemctl("list-units", "--failed", "--no-legend", "bulkhead*") == ""
    assert json.loads(bulkhead("doctor", "--json"))["engine"] == status["engine"]


def test_this_hosts_firmware_keeps_the_acpi_tables_away_from_the_initrd(sandbox):
    """Where they share a page, the size of the agent decides whether a guest boots."""
    address = sandbox.sh("dmesg | grep -m 1 -o 'ACPI: DSDT 0x[0-9A-F]*'").split()[-1]
    assert int(address, 16) < 1 << 20


@pytest.mark.parametrize("name", [*DAEMONS, "database"])
def test_a_restart_leaves_a_sandbox_and_its_processes_running(sandbox, name):
    before = show(name, "MainPID")
    systemctl("restart", unit(name))
    assert show(name, "MainPID") not in (before, "0")

    wait_until(lambda: run("bulkhead", "ls", check=False).returncode == 0, "the API serves")
    sandbox.assert_undisturbed()
    assert bulkhead("run", "--", "echo", "new") == "new"


def test_the_unit_that_holds_the_vms_cannot_be_restarted_by_itself(sandbox):
    """needrestart asks for this property, and passes over a unit that has it."""
    assert show("vms", "RefuseManualStop") == "yes"
    for verb in ("restart", "stop"):
        assert run("systemctl", verb, unit("vms"), check=False).returncode != 0
    sandbox.assert_undisturbed()


def test_stopping_the_target_suspends_the_sandboxes(sandbox):
    assert sandbox.vmm_runs()
    systemctl("stop", "bulkhead.target")
    wait_until(lambda: show("storage", "ActiveState") == "inactive", "the storage is released")

    assert not sandbox.vmm_runs()
    assert not os.path.ismount("/var/lib/bulkhead/storage")
    assert systemctl("list-units", "--no-legend", "bulkhead*") == ""

    systemctl("start", "bulkhead.target")
    assert json.loads(bulkhead("inspect", sandbox.id, "--json"))["state"] == "suspended"
    assert sandbox.sh(f"cat /proc/{sandbox.sleeper}/comm") == "sleep"


def test_a_call_starts_a_daemon_that_is_stopped(running):
    systemctl("stop", *map(unit, DAEMONS))
    assert {show(name, "ActiveState") for name in DAEMONS} == {"inactive"}

    assert bulkhead("run", "--", "echo", "activated") == "activated"
    assert {show(name, "ActiveState") for name in DAEMONS} == {"active"}


def test_the_watchdog_replaces_a_daemon_that_hangs(running):
    with installed.overridden("netd", f"WatchdogSec={2 * PATIENCE}"):
        pid, first = show("netd", "MainPID"), show("netd", "WatchdogTimestampMonotonic")
        wait_until(lambda: show("netd", "WatchdogTimestampMonotonic") != first, "netd reports")
        assert show("netd", "MainPID") == pid

        os.kill(int(pid), signal.SIGSTOP)
        wait_until(lambda: show("netd", "MainPID") not in (pid, "0"), "netd is replaced")
        assert "Watchdog timeout" in journal("--unit", unit("netd"))


def test_a_reload_applies_good_settings_and_refuses_bad_ones(running):
    def create():
        return run("bulkhead", "run", "--", "true", check=False)

    pids = [show(name, "MainPID") for name in DAEMONS]
    configure({"limits.sandboxes": "0"})
    systemctl("reload", "bulkhead.target")
    wait_until(lambda: "limits.sandboxes" in create().stderr, "the limit applies")

    for key, value in (("limits.sandboxes", "many"), ("api.listen", "127.0.0.1:8471")):
        configure({key: value})
        assert run("systemctl", "reload", unit("api"), check=False).returncode != 0
        assert key in journal("--identifier", "bulkhead-setup")

    configure()
    systemctl("reload", "bulkhead.target")
    wait_until(lambda: create().returncode == 0, "the limit is lifted")
    assert [show(name, "MainPID") for name in DAEMONS] == pids


def test_the_journal_can_be_searched_by_sandbox(sandbox):
    lines = journal(f"BULKHEAD_SANDBOX={sandbox.id}", f"_SYSTEMD_UNIT={unit('vmd')}").splitlines()
    assert len(lines) == 1
    assert f"as pid {sandbox.vmm}" in lines[0]


def test_audit_records_and_the_chains_head_go_to_the_journal(sandbox):
    def forwarded(kind, *matches):
        return [
            json.loads(line) for line in journal(f"BULKHEAD_AUDIT={kind}", *matches).splitlines()
        ]

    def published_head():
        """A head is never published if another record follows it before the flush."""
        head = json.loads(bulkhead("audit", "verify", "--json"))
        return {"last": head["last"], "head": head["head"]} in forwarded("head") and head

    sandbox.sh("getent hosts forwarded.test || true")
    own = f"BULKHEAD_SANDBOX={sandbox.id}"
    command = forwarded("actions", own)[-1]["details"]
    assert (command["program"], "forwarded.test" in str(command)) == ("sh", False)
    assert (
        wait_until(lambda: forwarded("egress", own), "it is stored")[0]["host"] == "forwarded.test"
    )
    head = wait_until(published_head, "the last record is flushed")
    mac = f"BULKHEAD_MAC={head['head']}"
    last = [each for kind in ("actions", "facts", "secrets") for each in forwarded(kind, mac)]
    assert [each["number"] for each in last] == [head["last"]]


def test_a_timer_runs_the_check(sandbox):
    assert systemctl("is-active", "bulkhead-check.timer") == "active"
    systemctl("start", unit("check"))
    with installed.overridden("volumed", "SupplementaryGroups=disk"):
        assert run("systemctl", "start", unit("check"), check=False).returncode != 0
    assert "volumed differs from its declaration" in journal("--unit", unit("check"))
    systemctl("start", unit("check"))


@pytest.mark.skipif(not installed.HAS_CGROUPS, reason="this host has no cgroup v2 controllers")
def test_a_vmm_is_limited_in_a_cgroup_that_no_daemon_owns(sandbox):
    systemctl("daemon-reload")
    cgroup = f"/system.slice/{unit('vms')}/{sandbox.id}"
    assert Path(f"/proc/{sandbox.vmm}/cgroup").read_text() == f"0::{cgroup}\n"
    assert Path(f"/sys/fs/cgroup{cgroup}/cpu.max").read_text() == "100000 100000\n"


@pytest.mark.parametrize("verb", ["up", "down"])
def test_the_cli_leaves_systemds_installation_alone(sandbox, verb):
    result = run("bulkhead", verb, check=False)
    assert result.returncode == 1
    assert "systemctl" in result.stderr
    sandbox.assert_undisturbed()
