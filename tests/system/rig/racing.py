"""Connections that race a trigger, judged by what their server gets."""

import contextlib

from rig.waiting import LONG, wait_until

# Each connection sends "b" until the trigger has returned, and then "A".
PROGRAM = """
import contextlib, socket, sys, threading, time, urllib.request
fired = threading.Event()
def race(link):
    with contextlib.suppress(OSError):
        while not fired.is_set():
            link.send(b"b")
            time.sleep(0.02)
        link.send(b"A")
def connect():
    return socket.create_connection(("no.test", int(sys.argv[1])), 20)
links = [connect() for _ in range(16)]
assert all(link.recv(1) for link in links)
racers = [threading.Thread(target=race, args=[link]) for link in links]
for each in racers: each.start()
with contextlib.suppress(OSError):
    print(urllib.request.urlopen(sys.argv[2], timeout=20).read().decode(), end="")
fired.set()
with contextlib.suppress(OSError):
    race(connect())
for each in racers: each.join()
"""


class Race:
    def __init__(self):
        self.received = bytearray()
        self.port = None

    def serve(self, connection):
        connection.sendall(b"!")
        while data := connection.recv(4096):
            self.received += data

    def run(self, sandbox, trigger):
        """Returns the trigger's answer. A quarantine ends streams, so none is kept open."""
        script = 'python3 -c "$@" >/tmp/answer && mv /tmp/answer /tmp/done'
        sandbox.detach("sh", "-c", script, "-", PROGRAM, str(self.port), trigger)
        wait_until(
            lambda: sandbox.file("GET", "", "/tmp/done").status == 200, "the race is over", LONG
        )
        return sandbox.output("cat", "/tmp/done")

    @property
    def rule(self):
        return f"tcp://no.test:{self.port}"

    @property
    def late(self):
        return self.received.count(b"A")


@contextlib.contextmanager
def racing(outside, address):
    race = Race()
    with outside.server(race.serve, address) as race.port:
        yield race
