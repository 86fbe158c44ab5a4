"""`bulkhead selftest`, and what `bulkhead doctor` says of KVM's settings."""

import json
import subprocess

import pytest

from rig.egress import curl, set_secret
from rig.stack import program

CHECKS = [
    "create",
    "command",
    "denial",
    "secret",
    "suspend",
    "fork",
    "limits",
    "cgroup",
    "privileges",
    "clean-up",
]
SERVER = "selftest.bulkhead.invalid"


def selftest(stack):
    """Returns its exit status, and each check's result."""
    result = stack.cli("selftest", "--json")
    report = json.loads(result.stdout)
    assert [each["name"] for each in report["checks"]] == CHECKS
    assert report["ok"] == (result.returncode == 0)
    return result.returncode, {each["name"]: each for each in report["checks"]}


def leftovers(stack):
    projects = json.loads(stack.output("project", "ls", "--all-projects", "--json"))
    own = [each for each in projects if each["organisation"] == "bulkhead-selftest"]
    assert own
    return [each for each in own if not each.get("removed_at")]


@pytest.mark.short
def test_it_passes_on_a_sound_host_and_leaves_nothing(stack):
    before = stack.subvolumes()
    status, checks = selftest(stack)

    cgroup = "ok" if stack.describe("vmd")["cgroups"] else "waived"
    results = {name: each["result"] for name, each in checks.items()}
    assert [each["detail"] for each in checks.values() if each["result"] == "failed"] == []
    assert (status, results) == (0, dict.fromkeys(CHECKS, "ok") | {"cgroup": cgroup})
    assert checks["create"]["duration_ms"] > 0
    assert (leftovers(stack), stack.subvolumes()) == ([], before)


@pytest.mark.long
def test_the_benchmark_gives_each_figure_and_leaves_nothing(stack):
    before = stack.subvolumes()
    *measured, last = json.loads(stack.output("selftest", "--bench", "--json"))["checks"]

    units = {each["name"]: each["unit"] for each in measured if each["value"] > 0}
    timed = dict.fromkeys(["create", "suspend", "resume", "fork"], "ms")
    assert units == timed | {"idle": "MiB", "burst": "a second"}
    assert (last["result"], leftovers(stack), stack.subvolumes()) == ("ok", [], before)


def test_it_fails_and_says_why_where_no_sandbox_can_be_made(stack):
    stack.output("key", "create", "first", "--organisation", "bulkhead-selftest", "--project", "a")
    stack.output("project", "rm", "a", "--organisation", "bulkhead-selftest")
    stack.output("organisation", "limit", "bulkhead-selftest", "--sandboxes", "0")
    try:
        status, checks = selftest(stack)
        text = stack.cli("selftest").stdout.decode()
    finally:
        stack.output("organisation", "limit", "bulkhead-selftest", "--sandboxes", "none")
    assert (status, checks["fork"]["result"], leftovers(stack)) == (1, "not run", [])
    assert text.startswith("failed   create")
    assert "organisation's" in checks["create"]["detail"]


def test_a_tenant_that_names_its_server_gets_nowhere(api, outside):
    set_secret(api, "token", "the-value", SERVER).expect(200)
    status, text = curl(api.create(secrets=["token"]), f"https://{SERVER}/")
    assert (status, "only for `bulkhead selftest`" in text) == (502, True)
    assert not outside.resolver.asked


@pytest.mark.parametrize(
    ("multihit", "huge_pages", "period", "levels"),
    [
        ("Not affected", "never", "500", ["ok", "ok"]),
        ("KVM: Mitigation: Split huge pages", "Y", "200", ["ok", "warning"]),
        ("KVM: Vulnerable", "never", "1000", ["warning", "ok"]),
    ],
)
def test_doctor_reads_kvms_settings(stack, multihit, huge_pages, period, levels):
    script = """set -e; cpu=/sys/devices/system/cpu/vulnerabilities; kvm=/sys/module/kvm/parameters
        mount -t tmpfs none $cpu; mount -t tmpfs none /sys/module; mkdir -p $kvm
        echo "$1" >$cpu/itlb_multihit; echo $2 >$kvm/nx_huge_pages
        echo $3 >$kvm/min_timer_period_us
        exec "$0" doctor --json"""
    command = ["unshare", "--mount", "sh", "-c", script, program(), multihit, huge_pages, period]
    output = subprocess.run(command, env=stack.environment, capture_output=True, check=False).stdout

    found = {each["name"]: each["level"] for each in json.loads(output)["findings"]}
    assert [found["nx_huge_pages"], found["min_timer_period_us"]] == levels
    assert "favordynmods" in found
