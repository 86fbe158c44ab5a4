"""A person at the console, in a real Chromium that Playwright drives.

With BULKHEAD_TEST_SCREENSHOTS naming a directory, each `look` saves its screen there.
"""

import contextlib
import functools
import os
import re
import shutil
import sys
from pathlib import Path

from rig.api import API, Client
from rig.waiting import SHORT

CACHE = Path(os.environ.get("BULKHEAD_CACHE_DIR", "/var/cache/bulkhead"))
OPTIONS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
WIDE, NARROW = {"width": 1360, "height": 850}, {"width": 390, "height": 800}
# What follows the size of the window has done so by then.
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
AXE = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""


@functools.cache
def playwright():
    """It is among the linters' packages, which are for this same Python."""
    tools = Path(os.environ.get("BULKHEAD_TEST_TOOLS_PYTHON", CACHE / "linters/bin/python"))
    sys.path.append(packages := str(next(tools.parents[1].glob("lib/python*/site-packages"))))
    from playwright import sync_api

    sys.path.remove(packages)
    sync_api.expect.set_options(timeout=SHORT * 1000)
    return sync_api


def expect(subject):
    return playwright().expect(subject)


@contextlib.contextmanager
def chromium(names=None):
    """A name leads to loopback by default."""
    program = shutil.which("chromium")
    assert program, "there is no chromium on PATH; run scripts/install-deps --test"
    rules = ",".join(
        f"MAP {name} {to}" for name, to in ((names or {}) | {"*": "127.0.0.1"}).items()
    )
    options = [*OPTIONS, f"--host-resolver-rules={rules}"]
    with playwright().sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=options)


def ticket_of(client):
    return client.request("POST", f"{API}/sessions/links").expect(201)["ticket"]


def redeem(url, ticket, **headers):
    return Client(url, "").request("POST", f"{API}/sessions", {"ticket": ticket}, headers=headers)


def session_of(client):
    answer = redeem(client.url, ticket_of(client))
    session = Client(client.url, "")
    cookie = answer.headers["Set-Cookie"]
    assert re.fullmatch(r"__Host-\w+=\w+; Path=/; Secure; HttpOnly; SameSite=Strict", cookie)
    session.headers = {
        "Cookie": f"other=1; {cookie.partition(';')[0]}",
        "X-Bulkhead-Session": answer.expect(201)["proof"],
    }
    return session


class Visitor:
    """At its end it fails if a script has failed, or the page's policy has had to stop anything."""

    def __init__(self, browser, url, client=None):
        self.url, self.faults = url, []
        self.context = browser.new_context(viewport=WIDE, ignore_https_errors=True, locale="en-GB")
        self.context.set_default_timeout(SHORT * 1000)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        self.page.on("console", self._hear)
        if client:
            self.go(f"#link={ticket_of(client)}")
            self.sees("Pending approvals")

    def _hear(self, message):
        is_ours = message.location["url"].startswith(f"{self.url}/console/")
        if message.type == "error" and is_ours:
            self.faults.append(message.text)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.page.url, self.faults, self.page.locator("main").inner_text().split())
        self.context.close()
        assert failure or self.faults == []

    def go(self, view):
        self.page.goto(f"{self.url}/console/{view}")

    def _front(self):
        dialog = self.page.get_by_role("dialog")
        return dialog if dialog.count() else self.page

    def button(self, name):
        return self._front().get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).first.click()

    def confirm(self, name):
        """Presses the button of a dialog, and waits for that to succeed."""
        self.page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def choose_from_menu(self, name):
        self.page.get_by_text("More", exact=True).click()
        self.press(name)

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def field(self, label):
        return self._front().get_by_label(label, exact=True)

    def fill(self, fields):
        for label, value in fields.items():
            self.field(label).fill(value)

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def row(self, *texts):
        rows = self.page.locator("tbody tr")
        for text in texts:
            rows = rows.filter(has_text=text)
        return rows.first

    def sees_row(self, *texts):
        expect(self.row(*texts)).to_be_visible()

    def lacks_row(self, *texts):
        expect(self.row(*texts)).to_have_count(0)

    def violations(self):
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate((CACHE / "console/node_modules/axe-core/axe.min.js").read_text())
        return self.page.evaluate(AXE)

    def look(self, name):
        """Checks the screen with axe, narrow and dark and then wide and light."""
        expect(self.page.locator(":not(.table) > .loading")).to_have_count(0)
        for size, scheme in ((NARROW, "dark"), (WIDE, "light")):
            self.page.set_viewport_size(size)
            self.page.emulate_media(color_scheme=scheme)
            self.page.evaluate(TWO_FRAMES)
            if directory := os.environ.get("BULKHEAD_TEST_SCREENSHOTS"):
                self.page.screenshot(path=f"{directory}/{name}-{size['width']}.png")
            too_wide = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
            self.faults += [f"{name}, {scheme}: {each}" for each in self.violations()]
            self.faults += [f"{name} is wider than {size['width']}"] * too_wide

    def download(self, button):
        with self.page.expect_download() as started:
            self.press(button)
        return started.value.suggested_filename, Path(started.value.path()).read_bytes()
