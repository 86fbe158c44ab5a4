"""The two kinds of lab host. Each keeps its files in the current directory."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from transfer import Copy

LAB = Path(__file__).resolve().parent
LINK = "shared/link"
TRANSFER = "shared/transfer"
TRANSFER_BYTES = 64 << 30
# Mounts made under this go away with their last process, however it ends.
PRIVATE_MOUNTS = ["unshare", "--mount", "--propagation=slave"]
DIE_WITH_PARENT = ["setpriv", "--pdeathsig=KILL"]


@dataclass(frozen=True)
class Settings:
    kind: str
    image: Path
    copies: list[Copy]
    memory: str
    cpus: int


@contextlib.contextmanager
def process(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with open("console.log", "ab") as log:
        child = subprocess.Popen(
            DIE_WITH_PARENT + command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield child
    finally:
        child.kill()
        child.wait()


def edit_disk(command: list[str], stdin: int | None = None) -> None:
    """Runs a command while the VM's disk is mounted at ./root."""
    script = 'mount -o loop,nobarrier disk root && "$@" && umount root'
    subprocess.run([*PRIVATE_MOUNTS, "sh", "-c", script, "sh", *command], stdin=stdin, check=True)


def make_disk(settings: Settings) -> None:
    # A copy, unlike a qcow2 overlay, can be mounted and filled here, at native speed.
    subprocess.run(["cp", "--reflink=auto", settings.image / "disk", "disk"], check=True)
    os.mkdir("root")
    edit_disk([str(LAB / "install-agent"), "root"])
    for copy in settings.copies:
        with subprocess.Popen(copy.pack_command(), stdout=subprocess.PIPE) as pack:
            assert pack.stdout
            edit_disk(["chroot", "root", *copy.unpack_command("-")], pack.stdout.fileno())
        if pack.returncode:
            raise subprocess.CalledProcessError(pack.returncode, pack.args)


@contextlib.contextmanager
def vm(settings: Settings) -> Iterator[subprocess.Popen[bytes]]:
    if not os.path.exists("disk"):
        make_disk(settings)
    with process(
        [str(LAB / "boot-vm"), str(settings.image), settings.memory, str(settings.cpus)]
    ) as qemu:
        yield qemu


def own_cgroups() -> list[Path]:
    """This process's cgroup in each hierarchy that systemd keeps processes in."""
    top = Path("/sys/fs/cgroup")
    unified = top if (top / "cgroup.procs").exists() else top / "unified"
    mounts = {"": unified, "name=systemd": top / "systemd"}
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = [mounts[name] / path.lstrip("/") for _, name, path in entries if name in mounts]
    return [path for path in found if path.is_dir()]


def remove_cgroup(cgroup: Path) -> None:
    """Waits for the processes in it, which have been killed, to be gone."""
    deadline = time.monotonic() + 60
    while cgroup.exists():
        try:
            for path, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(path)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def wait_for_loop_release(file: str) -> None:
    """The kernel detaches a loop device a moment after its last mount has gone."""
    deadline = time.monotonic() + 60
    while subprocess.check_output(["losetup", "--associated", file]):
        if time.monotonic() > deadline:
            raise TimeoutError(f"a loop device still holds {os.path.abspath(file)}")
        time.sleep(0.05)


@contextlib.contextmanager
def container(settings: Settings) -> Iterator[subprocess.Popen[bytes]]:
    name = f"bulkhead-lab-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        undo.callback(wait_for_loop_release, "btrfs")
        # With --keep-unit, nspawn takes over the cgroup that it starts in: give it a new one.
        cgroups = [parent / name for parent in own_cgroups()]
        for cgroup in cgroups:
            cgroup.mkdir()
            undo.callback(remove_cgroup, cgroup)
        command = [*PRIVATE_MOUNTS, "--pid", "--fork", "--kill-child", "--mount-proc"]
        command += [str(LAB / "boot-container"), str(settings.image), name, *map(str, cgroups)]
        yield undo.enter_context(process(command))
