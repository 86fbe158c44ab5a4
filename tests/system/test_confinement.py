"""What the kernel lets each live process do, and whom each daemon listens to."""

import contextlib
import errno
import os
import pwd
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from rig import host, ipc
from rig.inject import tracing
from rig.stack import DAEMONS, VM_UID_BASE
from rig.waiting import wait_until

CAPABILITY_BITS = {
    "dac_override": 1,
    "kill": 5,
    "setgid": 6,
    "setuid": 7,
    "setpcap": 8,
    "net_bind_service": 10,
    "net_admin": 12,
    "sys_admin": 21,
    "mknod": 27,
}
# Written out here, so that widening policy/ fails a test.
CAPABILITIES = {
    "api": [],
    "credd": [],
    "gatewayd": [],
    "volumed": [],
    "vmd": [],
    "netd": ["net_admin", "net_bind_service", "sys_admin"],
    "launcher": ["dac_override", "kill", "setgid", "setuid", "setpcap", "sys_admin", "mknod"],
}
PROCESSES = (*DAEMONS, "launcher")
SECCOMP_FILTER = "2"
AT_FDCWD = -100
QUERY_PERSONALITY = 0xFFFFFFFF


def account(name):
    return pwd.getpwnam("bulkhead-vmd" if name == "launcher" else f"bulkhead-{name}")


def assert_confined(process, uid, gid, capabilities, groups=""):
    mask = sum(1 << CAPABILITY_BITS[name] for name in capabilities)
    # A container may have given everything in it a filter.
    inherited = int(host.read_status(Path("/proc/self"))["Seccomp_filters"])

    assert uid != 0
    for status in process.threads():
        assert status["Uid"].split() == [str(uid)] * 4
        assert status["Gid"].split() == [str(gid)] * 4
        assert status["Groups"] == groups
        sets = {name: int(status[f"Cap{name}"], 16) for name in ("Prm", "Eff", "Bnd", "Inh", "Amb")}
        assert sets == {"Prm": mask, "Eff": mask, "Bnd": mask, "Inh": 0, "Amb": 0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", SECCOMP_FILTER)
        assert int(status["Seccomp_filters"]) > inherited


@pytest.mark.parametrize("name", PROCESSES)
def test_a_daemon_has_its_own_user_and_exactly_its_capabilities(stack, name):
    user = account(name)
    assert_confined(stack.daemon(name), user.pw_uid, user.pw_gid, CAPABILITIES[name])
    assert len({account(daemon).pw_uid for daemon in DAEMONS}) == len(DAEMONS)


def test_only_the_supervisor_is_root(stack, guest):
    roots = [process.pid for process in stack.processes() if process.uid == 0]
    assert roots == [stack.daemon("api").parent]


def test_each_vmm_has_its_own_uid_and_namespaces_and_no_capability(stack, guest, sandbox):
    vmms = [stack.vmm(guest), stack.vmm(sandbox)]
    for vmm in vmms:
        assert_confined(vmm, VM_UID_BASE + vmm.pid, VM_UID_BASE + vmm.pid, [], str(VM_UID_BASE))
    for kind in ("cgroup", "ipc", "mnt", "net", "pid", "uts"):
        assert len({each.namespace(kind) for each in [*vmms, stack.daemon("launcher")]}) == 3


def test_a_vmm_sees_nothing_of_the_host_and_can_write_only_its_own_files(stack, guest):
    vmm = stack.vmm(guest)
    root = vmm.proc / "root"
    writable = {
        path.name for path in (root / "vm").iterdir() if not os.statvfs(path).f_flag & os.ST_RDONLY
    }

    assert writable == {"disk", "next-memory", "next-state", *(f"drive{each}" for each in range(8))}
    for name in writable:
        status = (root / "vm" / name).stat()
        is_own = status.st_dev == (stack.volume(guest.id) / "disk").stat().st_dev
        assert is_own or (status.st_dev, status.st_size) == (root.stat().st_dev, 0), name
    for path in ("/etc", "/proc", "/sys", "/usr/bin/env", stack.state_dir, stack.runtime_dir):
        assert os.path.exists(f"/proc/self/root{path}")
        assert not os.path.exists(f"{root}{path}")


# System calls, made from within the live processes


@contextlib.contextmanager
def unconfined(name):
    """The control: a process with the daemon's uid, and no policy."""
    user = account(name)
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["cat"], bufsize=0, **identity, **pipes) as process:
        process.stdin.write(b"\n")
        process.stdout.readline()
        with tracing(process.pid) as tracee:
            yield tracee


def forbidden_calls(name, pid):
    """Each does no harm if it gets through. They come with what they then return."""
    calls = [(("personality", QUERY_PERSONALITY), 0), (("kill", pid, 0), 0)]
    if name != "launcher":
        calls.append((("execve", ""), -errno.ENOENT))
    if name in ("credd", "volumed", "vmd", "launcher"):
        calls.append((("socket", socket.AF_INET, -1), -errno.EINVAL))
    return calls


@pytest.mark.parametrize("name", PROCESSES)
def test_a_forbidden_system_call_fails(stack, api, name):
    with unconfined(name) as control:
        for call, result in forbidden_calls(name, control.pid):
            assert control.call(*call) == result, call

    daemon = stack.daemon(name)
    with tracing(daemon.pid) as tracee:
        assert tracee.call("getpid") == daemon.pid
        for call, _ in forbidden_calls(name, daemon.pid):
            assert tracee.call(*call) == -errno.EPERM, call

    assert api.create().sh("echo unharmed") == "unharmed"
    assert stack.daemon(name) == daemon


def try_open(tracee, path, flags):
    """Returns 0 or a negative errno."""
    result = tracee.call("openat", AT_FDCWD, path, flags)
    return result if result < 0 else tracee.call("close", result)


@pytest.mark.parametrize("name", DAEMONS)
def test_a_daemon_cannot_open_a_file_outside_its_paths(stack, scratch, name):
    canary = scratch / "canary"
    canary.touch()
    canary.chmod(0o666)
    attempts = [(canary, os.O_RDONLY), (canary, os.O_WRONLY), (scratch, os.O_DIRECTORY)]
    with unconfined(name) as control:
        assert [try_open(control, *attempt) for attempt in attempts] == [0] * 3

    daemon = stack.daemon(name)
    arguments = (daemon.proc / "cmdline").read_text().split("\0")
    with tracing(daemon.pid) as tracee:
        assert try_open(tracee, arguments[arguments.index("--config") + 1], os.O_RDONLY) == 0
        assert [try_open(tracee, *attempt) for attempt in attempts] == [-errno.EACCES] * 3


# Peers


def call_as(stack, daemon, user, method, **params):
    user = pwd.getpwnam(user)
    with ipc.connect(stack.socket(daemon), user.pw_uid, user.pw_gid) as connection:
        return ipc.call(connection, method, **params)


# For each daemon, its client and a call of that client's that changes nothing.
CLIENTS = {
    "api": ("root", "key.list", {}),
    "credd": ("bulkhead-api", "tls.certificate", {}),
    "gatewayd": ("bulkhead-api", "policy.expand", {}),
    "netd": ("bulkhead-api", "network.create", {}),
    "vmd": ("bulkhead-api", "vm.stop", {"id": "a" * 20}),
    "volumed": ("bulkhead-api", "sandbox.delete", {"id": "a" * 20}),
}


@contextlib.contextmanager
def open_to_its_group(path):
    """As the other daemons' sockets always are, and api's would be by an operator's mistake."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(0o660)
    try:
        yield path.stat().st_gid
    finally:
        path.chmod(mode)


@pytest.mark.parametrize("daemon", DAEMONS)
@pytest.mark.parametrize("stranger", ["nobody", "bulkhead-db"])
def test_a_peer_with_the_wrong_uid_is_refused(stack, daemon, stranger):
    client, method, params = CLIENTS[daemon]
    uid = pwd.getpwnam(stranger).pw_uid
    assert "result" in call_as(stack, daemon, client, method, **params)

    with pytest.raises(PermissionError):
        call_as(stack, daemon, stranger, method, **params)

    path = stack.socket(daemon)
    with open_to_its_group(path) as gid, ipc.connect(path, uid, gid) as connection:
        assert ipc.call(connection, method, **params) is None
    wait_until(
        lambda: f"refused a connection from uid {uid}\n" in stack.log(daemon), "it is logged"
    )


@pytest.mark.parametrize("daemon", ["credd", "gatewayd", "netd", "vmd", "volumed"])
def test_even_root_may_call_only_its_own_methods(stack, daemon):
    _, method, params = CLIENTS[daemon]
    assert "result" in call_as(stack, daemon, "root", "status")
    assert call_as(stack, daemon, "root", method, **params)["error"]["code"] == "permission_denied"


@pytest.mark.parametrize("daemon", ["vmd", "volumed"])
def test_a_privileged_daemon_takes_no_path_for_an_id(stack, daemon):
    client, method, _ = CLIENTS[daemon]
    reply = call_as(stack, daemon, client, method, id="../sandboxes/absent_")
    assert reply["error"]["code"] == "invalid_argument"
    assert "is not an id" in reply["error"]["message"]


@pytest.mark.parametrize("daemon", DAEMONS)
def test_a_malformed_message_costs_only_the_connection(stack, daemon):
    before = stack.daemon(daemon)
    for message in (b"{", b'{"id": 1}', b"{}".ljust(65537)):
        with ipc.connect(stack.socket(daemon)) as connection:
            assert ipc.exchange(connection, message) is None
    assert stack.daemon(daemon) == before
