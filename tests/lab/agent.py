"""Runs inside a lab host: starts the commands that arrive on its link and reports on them."""

import contextlib
import fcntl
import io
import os
import select
import signal
import socket
import subprocess
import threading

from wire import Frame, Kind, Link

CONTAINER_LINK = "/run/lab/link"
VM_LINK = "/dev/virtio-ports/lab"
ENVIRONMENT = {
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "LOGNAME": "root",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "PYTHONUNBUFFERED": "1",
    "USER": "root",
}

running: dict[int, subprocess.Popen[bytes]] = {}


def connect() -> Link:
    if not os.path.exists(CONTAINER_LINK):
        return Link(io.FileIO(VM_LINK, "r+"))
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(CONTAINER_LINK)
    return Link(io.FileIO(connection.detach(), "r+"))


def relay(link: Link, channel: int, process: subprocess.Popen[bytes]) -> None:
    """Reports a command's output and its end, without waiting for daemons that it started."""
    assert process.stdout and process.stderr
    pipes = {process.stdout.fileno(): Kind.STDOUT, process.stderr.fileno(): Kind.STDERR}
    exited = os.pidfd_open(process.pid)
    ended = False
    while not ended:
        ended = exited in select.select([exited, *pipes], [], [])[0]
        # One read takes all that a pipe holds, so the last round misses nothing.
        for pipe in select.select(list(pipes), [], [], 0)[0]:
            if data := os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)):
                link.send(Frame(pipes[pipe], data, channel))
            else:
                del pipes[pipe]
    os.close(exited)
    del running[channel]
    status = process.wait()
    link.send(Frame(Kind.EXIT, bytes([status if status >= 0 else 128 - status]), channel))

    # A daemon that inherited the pipes must neither block nor get SIGPIPE.
    with process:
        while pipes:
            for pipe in select.select(list(pipes), [], [])[0]:
                if not os.read(pipe, 65536):
                    del pipes[pipe]


def start(link: Link, frame: Frame) -> None:
    command = [os.fsdecode(argument) for argument in frame.data.split(b"\0")]
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/root",
            env=ENVIRONMENT,
            start_new_session=True,
        )
    except OSError as error:
        message = f"lab: cannot run {command[0]}: {error.strerror}\n"
        status = 127 if isinstance(error, FileNotFoundError) else 126
        link.send(Frame(Kind.STDERR, os.fsencode(message), frame.channel))
        link.send(Frame(Kind.EXIT, bytes([status]), frame.channel))
        return
    running[frame.channel] = process
    threading.Thread(target=relay, args=(link, frame.channel, process), daemon=True).start()


def wait_for_boot() -> bytes:
    """Returns the names of the units that failed."""
    if subprocess.run(["systemctl", "is-system-running", "--wait"], check=False).returncode == 0:
        return b""
    table = subprocess.check_output(["systemctl", "--failed", "--plain", "--no-legend"])
    return b" ".join(line.split()[0] for line in table.splitlines())


def main() -> None:
    failed = wait_for_boot()
    link = connect()
    link.send(Frame(Kind.READY, failed))
    for frame in link:
        if frame.kind is Kind.START:
            start(link, frame)
        elif frame.kind is Kind.KILL and (process := running.get(frame.channel)):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
