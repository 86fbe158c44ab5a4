"""A sandbox's pages in Chromium: calls between its ports, frames, and a real Vite."""

import contextlib
import http.server
import io
import json
import tarfile
import threading
from urllib.parse import urlsplit

import pytest

from rig.browser import Browser
from rig.e2b import installed
from rig.waiting import LONG, eventually, wait_until

# It knows nothing of CORS, and forbids frames. Each page tells its parent that it has loaded.
SERVER = """
import http.server, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, body):
        self.send_response(200); self.send_header("Content-Type", "text/html")
        self.send_header("X-Frame-Options", "DENY"); self.end_headers(); self.wfile.write(body)
    def do_GET(self):
        self.reply(b"welcome to the page<script>parent.postMessage('shown', '*')</script>")
    def do_POST(self):
        self.reply(b"got " + self.rfile.read(int(self.headers["Content-Length"])))
for port in (8000, 8001):
    server = http.server.ThreadingHTTPServer(("", port), Handler)
    threading.Thread(target=server.serve_forever).start()
print("ready"); threading.Event().wait()
"""
POST = """
fetch(%s, {method: "POST", body: "{}", headers: {"Content-Type": "application/json"},
           credentials: "include"}).then(reply => reply.text(), () => "refused")
"""
# The first load is that of the page that sets the cookie, or of the browser's refusal.
FRAME = """
new Promise(done => {
    onmessage = event => done(event.data);
    let loads = %d;
    document.body.append(Object.assign(document.createElement("iframe"), {
        src: %s, onload: () => --loads || setTimeout(done, 1000, "not shown")}));
})
"""
APP = {
    "index.html": b'<body><script type="module" src="/main.js"></script>',
    "main.js": b'document.body.innerText = "first"; import.meta.hot.accept()',
}


@pytest.fixture(scope="module")
def sites(stack, own):
    client = stack.client()
    pair = own, client.create()
    for each in pair:
        each.serve(SERVER)
    yield pair
    client.delete_all()


def link(stack, site, *options, port=8000, origin=None):
    """What `bulkhead url` prints, moved to a company's scheme and domain if those are given."""
    printed = stack.output("url", *options, site.id, str(port)).strip()
    moved = origin and origin.replace("*", f"{port}-{site.id}")
    return printed.replace(f"http://{urlsplit(printed).hostname}", moved) if moved else printed


@pytest.mark.parametrize("origin", [None, "https://*.sandboxes.test", "http://*.sandboxes.test"])
def test_a_page_calls_another_port_of_its_own_sandbox_alone(stack, sites, tmp_path, origin):
    own, other = (link(stack, each, origin=origin) for each in sites)
    call = POST % json.dumps(own.partition("?")[0].replace("//8000-", "//8001-"))

    with Browser(tmp_path) as browser:
        for page, expected in [(own, "got {}"), (other, "refused")]:
            browser.open("about:blank")
            browser.open(page)
            browser.await_text("welcome")
            assert browser.evaluate(call) == expected
        # The other sandbox's cookie has not replaced this one's.
        browser.open("about:blank")
        browser.open(own.partition("?")[0])
        browser.await_text("the page")
        # Over plain HTTP a typed address looks like another page's link, so the person is asked.
        browser.evaluate("document.links[0]?.click()")
        browser.await_text("welcome")
        assert browser.evaluate(call) == "got {}"


class Portal(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"portal " + self.headers["Host"].encode())


@contextlib.contextmanager
def portal():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Portal) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.mark.parametrize("origin", [None, "https://*.sandboxes.test"])
def test_a_frame_works_only_in_the_origin_that_was_allowed(stack, sites, tmp_path, origin):
    def framed(parent, url, loads):
        browser.open(f"http://{parent}.localhost:{port}/")
        browser.await_text(f"portal {parent}")
        return browser.evaluate(FRAME % (loads, json.dumps(url)))

    with portal() as port, Browser(tmp_path) as browser:
        plain = link(stack, sites[0], origin=origin)
        allowed = link(stack, sites[0], "--frame", f"http://app.localhost:{port}", origin=origin)

        assert framed("app", plain, 2) == "not shown"
        assert framed("stranger", allowed, 1) == "not shown"
        assert framed("app", allowed, 3) == "shown"


def pack_package(archive, modules, name):
    """With what it depends on, as far as npm has installed that for this platform."""
    if (modules / name).exists() and f"node_modules/{name}" not in archive.getnames():
        archive.add(modules / name, f"node_modules/{name}")
        facts = json.loads((modules / name / "package.json").read_text())
        for each in facts.get("dependencies", {}) | facts.get("optionalDependencies", {}):
            pack_package(archive, modules, each)


@pytest.mark.long
def test_vite_serves_with_hot_reload_on_a_companys_domain(stack, tmp_path):
    sandbox = (client := stack.client("default", organisation="default")).create(memory_mib=512)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        pack_package(archive, installed("npm/node_modules"), "vite")
    for name, content in (APP | {"modules.tar": packed.getvalue()}).items():
        sandbox.write(f"/code/{name}", content)
    sandbox.sh("tar -xf modules.tar && rm modules.tar", cwd="/code")
    sandbox.detach("node", "/code/node_modules/vite/bin/vite.js", "/code")
    wait_until(lambda: sandbox.succeeds("sleep 1; ss -ltn | grep -q :5173"), "Vite listens", LONG)
    address = {"port": 5173, "origin": "https://*.sandboxes.test"}

    with Browser(tmp_path) as browser:
        browser.open(link(stack, sandbox, "--host-header", "keep", **address))
        browser.await_text("Blocked request")
        browser.open(link(stack, sandbox, **address))
        browser.await_text("first")
        browser.evaluate("window.kept = true")

        def edited():
            sandbox.write("/code/main.js", APP["main.js"].replace(b"first", b"second"))
            return browser.evaluate(
                "new Promise(r => setTimeout(() => r(document.body.innerText), 1000))"
            )

        # An edit is lost on a page whose socket is still opening.
        eventually(edited, "second")
        assert browser.evaluate("window.kept")
    client.request("DELETE", sandbox.path).expect(204)
