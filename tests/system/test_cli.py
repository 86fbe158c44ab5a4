"""The CLI's commands for sandboxes, as a shell would use them."""

import json
import signal

import pytest

from rig.api import Sandbox
from rig.waiting import SHORT, eventually, wait_until


@pytest.fixture(scope="module")
def created(stack):
    printed = stack.output("create", "--memory", "512M", "--env", "GREETING=a b=c")
    yield printed
    stack.output("rm", printed.strip())


@pytest.fixture
def box(created):
    return created.strip()


def listed(stack):
    return [each["id"] for each in json.loads(stack.output("ls", "--json"))]


def test_create_prints_the_id_alone(stack, created, box):
    assert created == f"{box}\n"
    described = json.loads(stack.output("inspect", box, "--json"))
    assert (described["id"], described["state"], described["memory_mib"]) == (box, "running", 512)
    assert box in listed(stack)
    assert box in stack.output("ls")


def test_exec_passes_bytes_and_status_through(stack, box):
    result = stack.cli("exec", box, "--", "sh", "-c", r"printf '\0\377a'; printf e >&2; exit 7")
    assert (result.returncode, result.stdout, result.stderr) == (7, b"\0\xffa", b"e")


def test_exec_takes_a_user_a_directory_and_variables(stack, box):
    options = ["--user", "user", "--cwd", "/tmp", "--env", "MORE=1"]
    script = 'echo "$(whoami) $PWD $GREETING $MORE"'
    assert stack.output("exec", box, *options, "--", "sh", "-c", script) == "user /tmp a b=c 1\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--timeout", "200ms", "--", "sleep", "900"], 124, ""),
        (["--user", "nobody-here", "--", "true"], 125, "nobody-here"),
        (["--timeout", "soon", "--", "true"], 125, "--timeout"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--", "sh", "-c", "kill -TERM $$"], 143, ""),
    ],
)
def test_the_status_tells_failures_apart(stack, box, arguments, status, cause):
    result = stack.cli("exec", box, *arguments)
    assert (result.returncode, result.stdout) == (status, b"")
    assert cause in result.stderr.decode()


def test_run_deletes_its_sandbox(stack):
    before = listed(stack)
    result = stack.cli("run", "--", "python3", "-c", "print(6*7); exit(3)")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"42\n", b"")
    assert listed(stack) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_deletes_its_sandbox(stack, number):
    before = listed(stack)
    with stack.spawn("run", "--", "sh", "-c", "echo started; sleep 900") as process:
        assert process.stdout.readline() == b"started\n"
        assert len(listed(stack)) == len(before) + 1
        process.send_signal(number)
        assert process.wait(SHORT) in (-number, 128 + number)
    eventually(lambda: listed(stack), before)


def test_rm_goes_on_after_a_failure(stack):
    doomed = stack.output("create").strip()
    result = stack.cli("rm", "a" * 20, doomed)
    assert result.returncode == 1
    assert f'there is no sandbox "{"a" * 20}"' in result.stderr.decode()
    assert doomed not in listed(stack)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["frobnicate"], 2, 'unknown command "frobnicate"'),
        (["create", "--memory", "512"], 2, "--memory"),
        (["create", "--env", "NAME"], 2, "NAME=VALUE"),
        (["create", "--cpus", "0"], 1, "cpus"),
        (["create", "--template", "absent"], 1, '"absent"'),
        (["ls", "--cpus", "1"], 2, "does not take --cpus"),
        (["inspect", "../keys"], 1, "there is no sandbox"),
        (["run"], 125, "COMMAND"),
    ],
)
def test_a_mistake_is_named(stack, arguments, status, cause):
    result = stack.cli(*arguments)
    assert (result.returncode, result.stdout) == (status, b"")
    assert cause in result.stderr.decode()


def test_the_exports_are_all_that_a_client_needs(stack, box):
    elsewhere = stack.exports() | {"BULKHEAD_STATE_DIR": "/nonexistent"}
    assert stack.output("exec", box, "--", "hostname", env=elsewhere) == f"{box}\n"

    result = stack.cli("ls", env=elsewhere | {"BULKHEAD_API_KEY": "wrong"})
    assert result.returncode == 1
    assert "key is wrong" in result.stderr.decode()


def test_doctor_says_which_engine_is_in_use(stack):
    assert stack.engine in stack.cli("doctor").stdout.decode()


def test_the_best_engine_is_chosen_and_doctor_says_why(stack, spare):
    reasons = {
        "firecracker": "KVM works, and Firecracker is installed",
        "qemu-kvm": "KVM works, but Firecracker is not installed",
        "qemu-tcg": "vm.engine names it",
    }
    spare.up({} if stack.engine == "qemu-tcg" else {"vm.engine": "auto"})
    # The shared stack's engine is known to work here.
    assert list(reasons).index(spare.engine) <= list(reasons).index(stack.engine)

    report = json.loads(spare.cli("doctor", "--json").stdout)
    findings = {each["name"]: each for each in report["findings"]}
    assert reasons[spare.engine] in findings["engine"]["detail"]
    assert ("emulation" in findings) == (spare.engine == "qemu-tcg")
    if spare.engine == "qemu-kvm":
        assert "download Firecracker" in findings["firecracker"]["remedy"]


def test_the_sandbox_of_a_run_outlasts_a_restart_and_goes_once_its_client_is_killed(stack):
    root = stack.client("default", organisation="default")
    kept = Sandbox(root, {"id": stack.output("run", "--background", "--", "true").strip()})
    assert kept.get()["unattended_timeout_ms"] == 0
    kept.delete()

    script = "hostname; while :; do sleep 1; date; done"
    with stack.spawn("run", "--", "sh", "-c", script) as process:
        try:
            sandbox = Sandbox(root, {"id": process.stdout.readline().decode().strip()})
            assert sandbox.get()["unattended_timeout_ms"] == 35000
            sandbox.update(unattended_timeout_ms=3000)
            stack.daemon("api").kill()
            root.await_service()
            for _ in range(6):
                assert process.stdout.readline()
            assert sandbox.state() == "running"
        finally:
            process.kill()
    wait_until(lambda: sandbox.id not in root.ids(), "the sandbox is deleted")
