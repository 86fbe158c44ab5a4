"""The rig's own internet: test hosts in a second network namespace, with a resolver and a CA.

A test judges by what these servers saw, and not by what the guest was told.
"""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from rig.network import CLONE_NEWNET, TEST_HOST
from rig.outside.authority import Authority
from rig.outside.resolver import Resolver
from rig.outside.site import Site

OK, NO, RESOLVER = "203.0.113.10", "203.0.113.20", "203.0.113.53"
PRIVATE, OK6 = "10.9.9.9", "2001:db8::10"
# The host's own address, as the test hosts see it.
HOST = "203.0.113.1"

NAMES = {
    **dict.fromkeys(
        ["ok.test", "sub.ok.test", "shared.test", "api.test", "xn--bcher-kva.test"], OK
    ),
    **dict.fromkeys(["old.test", "untrusted.test", "misnamed.test", "expired.test"], OK),
    "no.test": NO,
    "six.test": OK6,
    "private.test": PRIVATE,
    "mapped.test": f"::ffff:{PRIVATE}",
    "loopback.test": "127.0.0.1",
    "host.test": TEST_HOST,
}


def ip(*lines):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


class Outside:
    """It lasts as long as the process, whose namespaces go with it."""

    def __init__(self, directory):
        # Only this thread, and the processes that it starts, are in the second namespace.
        self._thread = ThreadPoolExecutor(1)
        thread_id = self.within(self._leave)
        ip(
            f"link add outside type veth peer name inside netns {thread_id}",
            f"address add {HOST}/24 dev outside",
            "address add 2001:db8::1/64 dev outside nodad",
            "link set outside up",
            f"route add {PRIVATE} dev outside",
        )
        self.within(
            ip,
            *(f"address add {each}/24 dev inside" for each in (OK, NO, RESOLVER)),
            f"address add {PRIVATE} dev inside",
            f"address add {OK6}/64 dev inside nodad",
            "link set inside up",
            "link set lo up",
        )
        self.directory = directory
        self.authority = Authority(directory, [*NAMES, OK, NO])
        self.resolver = Resolver(self.within(self._bind, RESOLVER, 53, socket.SOCK_DGRAM), NAMES)
        self.ok, self.no, self.private = (self._site(each) for each in (OK, NO, PRIVATE))
        self.six = self._site(OK6)

    @staticmethod
    def _leave():
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return threading.get_native_id()

    @staticmethod
    def _bind(address, port, kind=socket.SOCK_STREAM):
        bound = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((address, port))
        if kind == socket.SOCK_STREAM:
            bound.listen(1024)
        return bound

    def _site(self, address):
        site = Site(self.authority)
        for port, secure in ((80, False), (443, True), (8443, True)):
            serve(self.listen(address, port), site.serve_tls if secure else site.serve_plain)
        return site

    def within(self, function, *arguments, **options):
        return self._thread.submit(function, *arguments, **options).result()

    def listen(self, address, port=0, kind=socket.SOCK_STREAM):
        return self.within(self._bind, address, port, kind)

    @contextlib.contextmanager
    def server(self, handle, address=OK, port=0):
        """Runs the function for each connection. Yields the port."""
        with self.listen(address, port) as listener:
            serve(listener, handle)
            yield listener.getsockname()[1]
            listener.shutdown(socket.SHUT_RDWR)

    @property
    def settings(self):
        return {"egress.resolver": f"{RESOLVER}:53", "egress.ca_file": self.authority.root_file}

    def forget(self):
        self.resolver.asked.clear()
        for site in (self.ok, self.no, self.private, self.six):
            site.forget()


def serve(listener, handle):
    def serve_one(connection):
        with connection, contextlib.suppress(OSError):
            handle(connection)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve_one, args=listener.accept()[:1], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
