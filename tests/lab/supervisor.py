"""Owns one lab host from boot to removal, and passes clients' commands to its agent."""

import contextlib
import io
import itertools
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import machines
from wire import Frame, Kind, Link

CONTROL = "control"
BOOT_SECONDS = 300
SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Relay:
    """Gives each client a channel on the link to the agent."""

    def __init__(self) -> None:
        self._clients: dict[int, Link] = {}
        self.cutting = threading.Event()
        self._booted = threading.Event()

    def attach(self, agent: Link, machine: subprocess.Popen[bytes]) -> None:
        self._agent, self._machine = agent, machine
        self.cutting.clear()
        threading.Thread(target=self.serve_agent, daemon=True).start()
        self._booted.set()

    def serve_agent(self) -> None:
        for frame in self._agent:
            if client := self._clients.get(frame.channel):
                with contextlib.suppress(ConnectionError):
                    client.send(frame)
        if not self.cutting.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    def boot_again(self, cut_power: bool) -> None:
        self._booted.clear()
        self.cutting.set()
        if cut_power:
            self._machine.kill()
        self._booted.wait()

    def serve_client(self, channel: int, connection: socket.socket) -> None:
        self._clients[channel] = client = Link(io.FileIO(connection.detach(), "r+"))
        with contextlib.suppress(ConnectionError):
            for frame in client:
                if frame.kind is Kind.STOP:
                    # The connection stays open until this process is gone, which tells the client.
                    os.kill(os.getpid(), signal.SIGTERM)
                    return
                if frame.kind in (Kind.CUT, Kind.REBOOT):
                    self.boot_again(cut_power=frame.kind is Kind.CUT)
                    break
                self._agent.send(frame._replace(channel=channel))
            self._agent.send(Frame(Kind.KILL, channel=channel))
        del self._clients[channel]

    def serve(self, listener: socket.socket) -> None:
        for channel in itertools.count(1):
            connection, _ = listener.accept()
            threading.Thread(
                target=self.serve_client, args=(channel, connection), daemon=True
            ).start()


def listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    return listener


def wait_for_agent(listener: socket.socket, machine: subprocess.Popen[bytes]) -> Link:
    exited = os.pidfd_open(machine.pid)
    if listener.fileno() in select.select([listener.fileno(), exited], [], [], BOOT_SECONDS)[0]:
        connection, _ = listener.accept()
        if select.select([connection], [], [], BOOT_SECONDS)[0]:
            agent = Link(io.FileIO(connection.detach(), "r+"))
            for frame in agent:
                if frame.data:
                    print(f"lab: units failed at boot: {frame.data.decode()}", file=sys.stderr)
                return agent
    console = Path("console.log").read_text(errors="replace").splitlines()[-30:]
    raise OSError("\n    ".join(["the host did not boot; its console ends with:", *console]))


def ignore_signals() -> None:
    for number in SIGNALS:
        signal.signal(number, lambda *_: None)


def leave(number: int, _: object) -> None:
    ignore_signals()
    sys.exit(128 + number)


def watch_starter(starter: socket.socket) -> None:
    """The host goes when its starter does, even by SIGKILL, unless told first to stay."""
    with contextlib.suppress(ConnectionError):
        if starter.recv(1):
            return
    os.kill(os.getpid(), signal.SIGTERM)


def announce(relay: Relay, starter: socket.socket) -> None:
    threading.Thread(target=relay.serve, args=(listen(CONTROL),), daemon=True).start()
    # A kept host must not hold open a pipe that its starter's caller is reading.
    with open("console.log", "ab") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    starter.send(b"r")


def run_host(settings: machines.Settings, starter: socket.socket) -> None:
    Path("kind").write_text(settings.kind)
    os.mkdir("shared")
    Path(machines.TRANSFER).touch()
    os.truncate(machines.TRANSFER, machines.TRANSFER_BYTES)
    link = listen(machines.LINK)
    boot = machines.vm if settings.kind == "vm" else machines.container
    relay = Relay()
    for boots in itertools.count():
        with boot(settings) as machine:
            try:
                relay.attach(wait_for_agent(link, machine), machine)
                if boots == 0:
                    announce(relay, starter)
                machine.wait()
            finally:
                if not relay.cutting.is_set():
                    ignore_signals()
        if not relay.cutting.is_set():
            return


def supervise(directory: Path, settings: machines.Settings, starter: socket.socket) -> None:
    """Runs in a process of its own. Writes a byte to `starter` when commands can be run."""
    try:
        os.setsid()
        for number in SIGNALS:
            signal.signal(number, leave)
        with open(os.devnull, "r+b") as null:
            os.dup2(null.fileno(), sys.stdin.fileno())
            os.dup2(null.fileno(), sys.stdout.fileno())
        os.chdir(directory)
        os.umask(0o022)
        threading.Thread(target=watch_starter, args=(starter,), daemon=True).start()
        run_host(settings, starter)
    except subprocess.CalledProcessError:
        print("lab: cannot prepare the host's disk; the cause is above", file=sys.stderr)
    except OSError as error:
        print(f"lab: {error}", file=sys.stderr)
    finally:
        ignore_signals()
        shutil.rmtree(directory)
