"""A running lab host, as seen by those who start it and use it."""

import contextlib
import fcntl
import io
import os
import socket
import subprocess
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import machines
import supervisor
from transfer import Copy
from wire import Frame, Kind, Link


class LabError(Exception):
    """A failure of the lab, not of a command in it. It has no text if it was reported already."""


class Host:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @contextlib.contextmanager
    def _connect(self) -> Iterator[Link]:
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                # The directory's name may be too long for a socket address.
                with contextlib.chdir(self.directory):
                    connection.connect(supervisor.CONTROL)
            except (FileNotFoundError, ConnectionRefusedError):
                raise LabError(f"no host runs in {self.directory}; start one with --keep") from None
            yield Link(io.FileIO(connection.fileno(), "r+", closefd=False))

    def run(self, command: list[str]) -> int:
        """Passes the command's output through and returns its status."""
        with self._connect() as link:
            link.send(Frame(Kind.START, b"\0".join(map(os.fsencode, command))))
            for frame in link:
                if frame.kind is Kind.EXIT:
                    return frame.data[0]
                stream = sys.stdout if frame.kind is Kind.STDOUT else sys.stderr
                stream.buffer.write(frame.data)
                stream.buffer.flush()
        raise LabError("the host went down while the command was running")

    def put(self, copy: Copy) -> None:
        with self._connect(), open(self.directory / machines.TRANSFER, "r+b") as archive:
            is_vm = (self.directory / "kind").read_text() == "vm"
            fcntl.flock(archive, fcntl.LOCK_EX)
            try:
                if subprocess.run(copy.pack_command(), stdout=archive, check=False).returncode:
                    raise LabError(f"cannot read {copy.source}")
                if self.run(copy.unpack_command("/dev/vda" if is_vm else "/run/lab/transfer")):
                    raise LabError(f"cannot write {copy.destination}")
            finally:
                archive.truncate(0)
                archive.truncate(machines.TRANSFER_BYTES)

    def _tell_supervisor(self, kind: Kind) -> None:
        with self._connect() as link:
            link.send(Frame(kind))
            for _ in link:
                pass

    def boot_again(self, cut_power: bool) -> None:
        """Returns when the host has booted again."""
        if (self.directory / "kind").read_text() != "vm":
            raise LabError("only a VM can be booted again")
        # The delay is for the supervisor to hear of it first.
        if not cut_power and self.run(
            ["systemd-run", "-q", "--on-active=5", "systemctl", "reboot"]
        ):
            raise LabError("the host cannot be told to reboot")
        self._tell_supervisor(Kind.CUT if cut_power else Kind.REBOOT)

    def stop(self) -> None:
        """Returns when nothing of the host is left."""
        self._tell_supervisor(Kind.STOP)


@contextlib.contextmanager
def started(directory: Path, settings: machines.Settings, keep: bool) -> Iterator[Host]:
    """Boots a host in an empty directory. With `keep`, it outlives a block that succeeds."""
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid == 0:
        ours.close()
        try:
            supervisor.supervise(directory, settings, theirs)
        except Exception:  # noqa: BLE001 - nothing may unwind into the parent's code
            traceback.print_exc()
        finally:
            os._exit(0)
    theirs.close()
    kept = False
    try:
        if not ours.recv(1):
            raise LabError
        host = Host(directory)
        # A VM's disk was filled before it booted.
        if settings.kind == "container":
            for copy in settings.copies:
                host.put(copy)
        yield host
        if keep:
            ours.send(b"k")
            kept = True
    finally:
        ours.close()
        if not kept:
            os.waitpid(pid, 0)
