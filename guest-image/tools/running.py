"""Runs one command with the image as its root. Nothing that it starts outlives it."""

import os
import shutil
import sys
from dataclasses import dataclass
from typing import NoReturn

from accounts import Account
from system import MS_BIND, MS_PRIVATE, MS_REC, Failure, check, libc, mount, resolve, say, scratch

CLONE_NEWNS, CLONE_NEWPID = 0x20000, 0x20000000
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
OTHER_BUNDLES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem")
GATEWAY_ROOT = "/usr/local/share/ca-certificates/bulkhead.crt"
PROGRAM = "/dev/shm/here-document"
# The rest of this process's environment is about the gateway's CA and the build's secrets.
OWN_VARIABLES = ("PATH", "LANG", "HOME", "USER", "LOGNAME", "SHELL")


def connect(root: str) -> None:
    """Gives the image what it needs to use the gateway, as the agent does when it boots."""
    for path in ("/etc/resolv.conf", GATEWAY_ROOT, BUNDLE):
        real = resolve(root, path, follow=path == BUNDLE)
        os.makedirs(os.path.dirname(real), exist_ok=True)
        if path != BUNDLE and os.path.lexists(real):
            os.unlink(real)
        if not os.path.exists(real):
            shutil.copy(path, real)
    with open(GATEWAY_ROOT, "rb") as file:
        certificate = file.read()
    for path in filter(os.path.isfile, (resolve(root, each) for each in (BUNDLE, *OTHER_BUNDLES))):
        with open(path, "rb+") as bundle:
            if certificate not in bundle.read():
                bundle.write(b"\n" + certificate)
    with open(resolve(root, "/etc/hosts"), "a") as hosts:
        if hosts.tell() == 0:
            hosts.write("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")


@dataclass
class Command:
    argv: list[str]
    account: Account
    directory: str
    variables: dict[str, str]
    caches: list[str]  # empty directories whose contents are not kept


def enter(root: str, caches: list[str]) -> None:
    check(libc.unshare(CLONE_NEWNS), "unshare")
    mount("", "/", flags=MS_REC | MS_PRIVATE)
    sources = {"/dev": "/dev", "/sys": "/sys", "/proc": ""}
    sources |= {path: scratch(f"cache{number}") for number, path in enumerate(caches)}
    for path, source in sources.items():
        os.makedirs(real := resolve(root, path), exist_ok=True)
        mount(source or "proc", real, "proc", MS_BIND | MS_REC if source else 0)
        if path in caches:
            os.chmod(real, 0o777)
    mount("/etc/hosts", resolve(root, "/etc/hosts"), flags=MS_BIND)
    os.chroot(root)


def become(root: str, command: Command) -> NoReturn:
    inherited = {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}
    account = command.account
    try:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.fchown(sys.stderr.fileno(), account.uid, -1)
        enter(root, command.caches)
        os.chdir(command.directory)
        os.setgroups(account.groups)
        os.setgid(account.gid)
        os.setuid(account.uid)
        for ignored in (13, 25):  # Python sets SIGPIPE and SIGXFSZ so
            libc.signal(ignored, None)
        variables = {"HOME": account.home} | inherited | command.variables
        os.execvpe(command.argv[0], command.argv, variables)
    except (OSError, ValueError) as error:
        say(f"cannot run {command.argv[0]}: {error}")
    os._exit(127)


def execute(root: str, command: Command) -> None:
    import warnings  # noqa: F401 (execvpe would look for it in the image)

    connect(root)
    check(libc.unshare(CLONE_NEWPID), "unshare")
    pid = os.fork()
    if pid == 0:
        become(root, command)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status == 0:
        return
    ending = f"exited with status {status}" if status > 0 else f"was ended by the signal {-status}"
    hint = ", which may be for lack of memory" if status in (-9, 137) else ""
    hint = ", and the disk is full" if shutil.disk_usage(root).free < 1 << 20 else hint
    raise Failure(f"the command {ending}{hint}", "network")
