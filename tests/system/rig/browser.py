"""A real Chromium, driven through its DevTools pipe. A name leads to loopback by default."""

import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess

from rig.waiting import SHORT, wait_until

OPTIONS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--ignore-certificate-errors",
    "--remote-debugging-pipe",
]


class Browser(contextlib.ExitStack):
    """It has one tab."""

    def __init__(self, profile, names=None):
        super().__init__()
        program = shutil.which("chromium")
        assert program, "there is no chromium on PATH; run scripts/install-deps --test"
        options = [*OPTIONS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        names = (names or {}) | {"*": "127.0.0.1"}
        options.append("--host-resolver-rules=" + ",".join(f"MAP {n} {names[n]}" for n in names))
        self._socket, theirs = socket.socketpair()
        with theirs:
            # It reads commands from descriptor 3, and answers on 4.
            command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", program, *options]
            self.enter_context(subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL))
        # It ends when its pipe does.
        self.enter_context(self._socket).settimeout(SHORT)
        self._numbers, self._received, self._session = itertools.count(1), b"", {}
        tab = self._call("Target.createTarget", url="about:blank")["result"]
        self._session = self._call("Target.attachToTarget", **tab, flatten=True)["result"]

    def _call(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params} | self._session
        self._socket.sendall(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self._received:
                more = self._socket.recv(65536)
                assert more, "chromium has ended"
                self._received += more
            text, self._received = self._received.split(b"\0", 1)
            if (answer := json.loads(text)).get("id") == message["id"]:
                return answer

    def evaluate(self, script):
        """None while the page is being replaced."""
        options = {"awaitPromise": True, "returnByValue": True, "userGesture": True}
        result = self._call("Runtime.evaluate", expression=script, **options).get("result", {})
        assert "exceptionDetails" not in result, result
        return result.get("result", {}).get("value")

    def open(self, url):
        """As if a person had typed it."""
        self._call("Page.navigate", url=url, transitionType="typed")

    def address(self):
        """Also of a page that could not be loaded."""
        history = self._call("Page.getNavigationHistory")["result"]
        return history["entries"][history["currentIndex"]]["url"]

    def forget_cookies(self):
        self._call("Network.clearBrowserCookies")

    def await_text(self, wanted):
        script = "document.body?.innerText"
        wait_until(lambda: wanted in (self.evaluate(script) or ""), f"the page says {wanted}")
