"""What a sandbox is like from inside."""

import os
import time
from pathlib import Path

import pytest

from rig.programs import built
from rig.waiting import PATIENCE, wait_until


def test_the_guest_has_a_kernel_of_its_own(guest):
    """The host may run the same Debian package, so this compares more than the release."""
    assert guest.output("uname", "-r").endswith("-cloud-amd64")
    assert guest.sh("cat /proc/cmdline") != Path("/proc/cmdline").read_text().strip()
    assert guest.sh("cat /proc/2/comm") == "kthreadd"


def test_programs_have_x86_64_v2_and_an_emulated_kernel_does_without_cmpxchg16b(stack, guest):
    assert "x86-64-v2 (supported" in guest.output("/lib64/ld-linux-x86-64.so.2", "--help")
    assert guest.succeeds("grep -qw cx16 /proc/cpuinfo") == (stack.engine != "qemu-tcg")


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["bash", "-c", "echo $((6 * 7))"], "42"),
        (["python3", "-c", "print(6*7)"], "42"),
        (["node", "-p", "6*7"], "42"),
        (["git", "--version"], "git version"),
        (["curl", "--version"], "curl "),
        (["jq", "-n", "6*7"], "42"),
        (["rg", "-o", "^root", "/etc/passwd"], "root"),
        (["rsync", "--version"], "rsync "),
        (["unzip", "-v"], "UnZip "),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_base_template_has_its_tools(guest, argv, expected):
    assert guest.output(*argv).startswith(expected)


def test_the_base_template_compiles_c_and_cpp_with_make(guest):
    script = """cd "$(mktemp -d)"; echo 'int main() { return 0; }' | tee c.c >cpp.cc
        make -s c cpp; ./c; ./cpp; test -f /usr/include/python3*/Python.h; echo built"""
    assert guest.sh(script) == "built"


def test_commands_run_as_root_and_user_can_become_it(guest):
    assert guest.output("id", "-u") == "0"
    assert guest.sh('echo "$(id -un) $HOME $PWD"', user="user") == "user /home/user /home/user"
    assert guest.run("cat", "/etc/shadow", user="user").exit["exit_code"] == 1

    result = guest.run("sudo", "-n", "id", "-u", user="user")
    assert (result.stdout, result.stderr) == (b"0\n", b"")


def test_sandboxes_have_their_own_disks(api):
    first, second = api.create(), api.create()
    first.sh("echo first > /root/mark; rm /usr/bin/git; sync")
    second.sh("test ! -e /root/mark; echo second > /root/mark; sync")

    assert first.sh("echo 3 > /proc/sys/vm/drop_caches; cat /root/mark") == "first"
    assert second.sh("echo 3 > /proc/sys/vm/drop_caches; cat /root/mark") == "second"
    assert api.create().succeeds("test ! -e /root/mark; test -x /usr/bin/git")


def test_clones_of_one_snapshot_have_their_own_identity_and_randomness(api):
    script = """od -A n -N 16 -t x8 /dev/urandom
        cat /proc/sys/kernel/random/uuid /proc/sys/kernel/random/boot_id /etc/machine-id
        uname -n"""
    facts = [api.create().sh(script).splitlines() for _ in range(2)]

    assert len(facts[0]) == 5
    for first, second in zip(*facts, strict=True):
        assert first != second


def test_a_sandbox_is_restored_rather_than_booted(api):
    """A kernel lays its first process out at random, so only clones agree on the addresses."""
    layouts = [api.create().sh("grep -F '[stack]' /proc/1/maps") for _ in range(2)]
    control = api.create().sh("for i in 1 2; do grep -F '[stack]' /proc/self/maps; done")

    assert layouts[0] == layouts[1]
    assert len(set(control.splitlines())) == 2


def test_the_clock_is_the_hosts_and_not_the_snapshots(stack, api):
    slack = PATIENCE
    wait_until(lambda: time.time() > stack.ready_at + 3 * slack, "the snapshot's clock is stale")
    sandbox = api.create()

    for _ in range(2):
        before = time.time()
        inside = float(sandbox.output("date", "+%s.%N"))
        assert before - slack < inside < time.time() + slack
        sandbox.output("sleep", "1")


@pytest.mark.long
def test_another_size_gets_one_base_snapshot(stack, api, guest):
    cpus = min(2, os.cpu_count())
    script = "nproc; sed -n 's/^MemTotal: *\\(.*\\) kB/\\1/p' /proc/meminfo"
    before = stack.subvolumes("bases")

    for sandbox in [api.create(cpus=cpus, memory_mib=320) for _ in range(2)]:
        assert (sandbox.created["cpus"], sandbox.created["memory_mib"]) == (cpus, 320)
        count, kibibytes = map(int, sandbox.sh(script).split())
        assert count == cpus
        assert 240 < kibibytes / 1024 <= 320
    assert len(stack.subvolumes("bases")) == len(before) + 1

    count, kibibytes = map(int, guest.sh(script).split())
    assert count == 1
    assert 420 < kibibytes / 1024 <= 512


@pytest.mark.skipif(os.cpu_count() < 2, reason="a sandbox has no more CPUs than its host")
def test_a_cpu_runs_the_code_that_another_has_rewritten(api):
    """The guest's kernel patches itself in this way, and panics if it does not hold."""
    sandbox = api.create(cpus=2, memory_mib=256)
    sandbox.write("/root/patcher", built("code-patcher").read_bytes())

    output = sandbox.sh("chmod +x /root/patcher; /root/patcher 10000 2>&1 || echo failed")
    assert output == "10000 rounds"


def test_wrecking_the_guests_network_and_processes_does_not_cut_it_off(sandbox):
    sandbox.sh("""for name in $(ls /sys/class/net); do ip link set "$name" down; done
        kill -9 1; kill -9 -1 || true""")
    assert sandbox.sh("echo still here") == "still here"
