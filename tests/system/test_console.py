"""The console's screens, as an admin, a user and an auditor. Each `look` also runs axe."""

import contextlib
import csv
import io
import json
import re
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from rig.api import API, Sandbox
from rig.console import Visitor, chromium, expect, ticket_of
from rig.damage import hide_file
from rig.egress import await_record, curl, sent, set_secret
from rig.evidence import is_authentic, public_keys
from rig.people import Team, approvals
from rig.sinks import SIGNING_KEY, Hook
from rig.waiting import LONG, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
# The name of the API, below which guests' pages are on the same site.
DOMAIN = "bulkhead.test"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def shop(stack, internet):
    """Lee's sandbox has run commands, used a secret and been denied a request."""
    with contextlib.closing(Team(stack)) as team:
        ada, lee, kim = team.add("ada", "admin"), team.add("lee"), team.add("kim", "auditor")
        set_secret(ada, "github", "a value", "api.test", where="scope=project").expect(200)
        rules = {"allow": ["GET https://ok.test/hello"], "ask": ["shared.test"]}
        box = lee.create(name="fix-login", egress=rules, secrets=["github"], labels={"team": "web"})
        for url in ("https://ok.test/hello", "https://api.test/hello", "https://ok.test/noise"):
            curl(box, url)
        await_record(box, allowed=False, path="/noise")
        yield SimpleNamespace(team=team, ada=ada, lee=lee, kim=kim, box=box)


@pytest.fixture
def visit(browser, stack):
    return lambda client=None, url=stack.url: Visitor(browser, url, client)


def test_the_link_of_the_cli_opens_the_operators_view_once(stack, visit):
    link = stack.output("console").strip()
    stack.cli("check")
    with visit() as root, visit() as late:
        root.page.goto(link)
        root.sees("Capacity")
        assert "link" not in root.page.url
        root.follow("Hosts")
        root.sees(stack.engine)
        root.page.locator("summary", has_text="credd").click()
        root.sees("bulkhead-credd")
        assert (stack.engine == "qemu-tcg") == root.page.get_by_text(
            "VMs are emulated"
        ).is_visible()
        root.look("hosts")
        root.follow("Audit")
        root.press("Verify the chain")
        root.sees("chain is intact")

        late.page.goto(link)
        late.sees("The link has been used")


def test_a_key_logs_in_and_an_ended_session_loses_nothing_that_was_typed(team, visit):
    with visit() as person:
        person.go("volumes")
        person.fill({"API key": "wrong"})
        person.press("Log in with the key")
        person.sees("The API key is wrong")
        person.look("login")
        person.fill({"API key": f" {team.admin.key}\n"})
        person.press("Log in with the key")
        person.press("New volume")
        person.fill({"Name": "kept", "Size (MiB)": "16"})
        assert team.admin.key not in json.dumps(person.context.storage_state())

        keys = team.admin.request("GET", f"{API}/keys").expect(200)["keys"]
        (session,) = [key["id"] for key in keys if key.get("session")]
        team.admin.request("DELETE", f"{API}/keys/{session}").expect(204)
        person.sees("Your session has ended")
        closings = "document.addEventListener('close', () => (window.closed_one = true), true)"
        person.page.evaluate(closings)
        for _ in range(3):
            person.page.keyboard.press("Escape")
        person.sees("Your session has ended")
        person.fill({"API key": team.admin.key})
        assert not person.page.evaluate("window.closed_one")
        person.press("Log in with the key")
        expect(person.page.get_by_role("dialog")).to_have_count(1)
        person.confirm("Create volume")
        person.sees_row("kept", "16 MiB")
        person.look("volumes")
        person.press("Delete kept")
        person.confirm("Delete")
        person.sees("No volumes yet")

        person.go(f"#link={ticket_of(team.add('stranger'))}")
        person.press("Cancel")
        person.press("Log out")
        person.sees("Log in with the key")


@pytest.mark.long
def test_each_empty_screen_says_what_to_do(team, visit):
    with visit(team.admin) as admin:
        admin.look("empty-overview")
        for section, text in {
            "Sandboxes": "bulkhead run",
            "Approvals": "Ask first",
            "Secrets": "Add a token",
            "Templates": "bulkhead template build",
            "Snapshots": "Take a snapshot",
            "Volumes": "bulkhead create --volume",
            "Pools": "bulkhead pool set",
            "Administration": "An admin adds people",
        }.items():
            admin.follow(section)
            admin.sees(text)
            admin.look(f"empty-{section.lower()}")
        admin.go("audit?text=nothing-has-this")
        admin.sees("No record matches")
        admin.look("empty-audit")


def test_a_user_follows_a_sandbox_lifts_a_denial_and_previews_a_policy(shop, visit):
    box = shop.box
    with visit(shop.lee) as lee:
        expect(lee.page.get_by_role("img", name="Denials: 1")).to_be_visible()
        expect(lee.page.get_by_role("img", name="Uses of secrets: 1")).to_be_visible()
        lee.go(f"sandboxes/{box.id}")
        lee.sees_row("Secret used", "github", "api.test/hello")
        lee.sees_row("State", "running")
        box.sh("git --version || true")
        lee.sees_row("Command", "git --version")
        lee.look("timeline")

        lee.row("Denied", "ok.test/noise").get_by_role("button", name="Allow…").click()
        rule = lee.page.get_by_label("The narrowest rule that allows it")
        expect(rule).to_have_value("GET https://ok.test/noise")
        lee.look("denial")
        lee.confirm("Add the rule")
        assert box.get()["egress"]["allow"][1:] == ["GET https://ok.test/noise"]

        lee.follow("Policy")
        lee.sees("Preview the change")
        box.client.request("PATCH", f"{box.path}/egress", {"add": {"deny": ["no.test"]}}).expect(
            200
        )
        lee.fill({"Deny": "10.1.2.3/8"})
        lee.press("Preview the change")
        expect(lee.page.get_by_role("alert")).to_contain_text("10.1.2.3/8")
        expect(lee.field("Deny")).to_have_value("10.1.2.3/8")
        lee.fill({"Deny": "", "Allow": "GET https://ok.test/noise"})
        lee.press("Preview the change")
        lee.sees("1 would be decided differently")
        lee.sees_row("GET https://ok.test/hello", "AllowedDenied")
        lee.look("policy")
        assert len(box.get()["egress"]["allow"]) == 2
        lee.press("Save the policy")
        lee.sees("The policy is in effect")
        assert box.get()["egress"]["allow"] == ["GET https://ok.test/noise"]
        assert box.get()["egress"]["deny"] == ["no.test"]


def test_a_request_is_answered_beside_its_sandboxs_activity(shop, visit):
    with visit(shop.ada) as ada, visit(shop.kim) as kim:
        pid = shop.box.detach("curl", "-fsS", "https://shared.test/hello")
        ada.sees("GET https://shared.test/hello")
        ada.look("overview")
        kim.go("approvals")
        kim.sees("Your role cannot answer")

        ada.follow("Review 1 request")
        ada.sees("curl -fsS https://shared.test/hello")
        ada.look("approvals")
        ada.page.set_viewport_size({"width": 390, "height": 800})
        ada.press("Always")
        assert shop.box.command("GET", pid, "/exit").expect(200)["exit_code"] == 0
        kim.sees("Nothing is waiting")
        ada.follow("Answered")
        ada.sees_row("shared.test", "Granted")
        ada.look("answered")
        ada.press("Take back")
        ada.confirm("Take back")
        assert approvals(shop.ada, "state=granted") == []


def test_what_a_guest_writes_stays_text_in_the_terminal_the_files_and_an_export(shop, visit):
    box, page = shop.box, b"<script>alert(1)</script>"
    box.write(f"/srv/{MARKUP}\u202egpj.html", page)
    box.client.request("POST", f"{box.path}/run", {"shell": f"=1+1 '{MARKUP}'\n;@x"}).expect(200)
    with visit(shop.lee) as lee:
        lee.go(f"sandboxes/{box.id}/terminal")
        lee.sees("root@")
        lee.page.keyboard.type(rf"printf '\e[38;2;255;0;0m%s\e[0m\n' $((6*7))'{MARKUP}'" + "\n")
        output = lee.page.get_by_text(f"42{MARKUP}")
        expect(output).to_have_css("color", "rgb(255, 0, 0)")
        lee.look("terminal")
        lee.page.keyboard.type("exit 3\n")
        lee.sees("ended with status 3")

        lee.go(f"sandboxes/{box.id}/files?path=/srv")
        assert lee.download(rf"Download {MARKUP}\u202egpj.html")[1] == page
        upload = {"name": "ü #1.txt", "mimeType": "text/plain", "buffer": b"\0\xff"}
        lee.page.locator("input[type=file]").set_input_files(upload)
        lee.sees_row("ü #1.txt", "2 B")
        lee.page.locator("input[type=file]").set_input_files(upload | {"buffer": b"other"})
        lee.sees("Replace what is there?")
        lee.press("Cancel")
        assert box.read("/srv/ü #1.txt") == b"\0\xff"
        lee.look("files")

        lee.go(f"audit?text={quote('=1+1')}")
        lee.sees_row(f"=1+1 '{MARKUP}'\\n;@x")
        lee.press("Export")
        rows = list(csv.DictReader(io.StringIO(lee.download("Export")[1].decode("utf-8-sig"))))
        assert f"'=1+1 '{MARKUP}'\\n;'@x" in [row["subject"] for row in rows]
        assert not any(re.match("[=+@-]", cell) for row in rows for cell in row.values())
        assert lee.page.locator("img").count() == 0

        with pytest.raises(Exception, match="TrustedHTML"):
            lee.page.evaluate("markup => document.body.innerHTML = markup", MARKUP)
        # The control: axe does find a fault.
        lee.page.evaluate("document.querySelector('h1').style.color = '#eee'")
        assert "color-contrast" in str(lee.violations())


ECHO = """
import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "__Host-bulkhead_session=planted; Path=/; Secure")
        self.end_headers()
        self.wfile.write(f"<p>guest saw {self.headers}".encode())
server = http.server.ThreadingHTTPServer(("", 8000), Echo)
print(8000, flush=True)
server.serve_forever()
"""
RENAME = """async ([url, headers]) => {
    const init = {method: "PATCH", credentials: "include", headers, body: '{"name": "taken"}'};
    const simple = {...init, method: "POST", headers: {}, mode: "no-cors", body: "{}"};
    await fetch(`${url}/pause`, simple);
    return fetch(url, init).then(({status}) => status, () => "blocked");
}"""


def test_a_guests_page_cannot_use_the_session_even_with_its_proof(stack, shop, visit):
    box, url = shop.box, stack.url.replace("http://127.0.0.1", f"https://{DOMAIN}")
    box.serve(ECHO)
    with visit(shop.lee, url) as lee:
        lee.go(f"sandboxes/{box.id}/ports")
        lee.sees_row("8000")
        lee.look("ports")
        lee.press("Get a link to port 8000")
        with lee.context.expect_page() as opened:
            lee.follow("Open in a new tab")
        guest = opened.value
        expect(guest.get_by_text("guest saw")).to_be_visible()
        assert f"8000-{box.id}.{DOMAIN}" in guest.url
        assert guest.evaluate("[window.opener, localStorage.length]") == [None, 0]

        proof = {"X-Bulkhead-Session": lee.page.evaluate("localStorage['bulkhead.proof']")}
        assert guest.evaluate(RENAME, [url + box.path, proof]) == "blocked"
        assert (box.get()["name"], box.state()) == ("fix-login", "running")
        guest.set_content(f"<iframe src='{url}/console/'></iframe>")
        assert guest.frames[1].url.startswith("chrome-error:")

        # A request that names its port by headers has the API's origin, and so its cookie.
        (cookie,) = lee.context.cookies(url)[:1]
        ways = {"X-Bulkhead-Sandbox": box.id, "X-Bulkhead-Port": "8000", "X-API-Key": shop.lee.key}
        ask = "headers => fetch('/', {headers}).then(answer => answer.text())"
        seen = lee.page.evaluate(ask, ways | proof)
        assert ("guest saw" in seen, "session" in seen.lower()) == (True, False)
        assert (cookie["httpOnly"], cookie["name"]) == (True, "__Host-bulkhead_session")

        assert lee.page.evaluate(RENAME, [url + box.path, proof]) == 200
        assert (box.get()["name"], box.state()) == ("taken", "running")
        box.update(name="fix-login")


def test_a_secret_is_sealed_in_the_browser_and_never_shown(shop, visit, outside):
    with visit(shop.lee) as lee:
        traffic = []
        lee.page.on("request", lambda request: traffic.append(request.post_data or ""))
        lee.follow("Secrets")
        lee.press("Add secret")
        lee.fill({"Name": "model", "Value": "first-value\n", "Hosts": "not a host!"})
        lee.press("Seal and store")
        expect(lee.page.get_by_role("alert")).to_be_visible()
        lee.fill({"Hosts": "sub.ok.test", "Header": "X-Key: {}"})
        lee.look("new-secret")
        lee.confirm("Seal and store")
        shop.lee.request("PUT", f"{shop.box.path}/secrets/model").expect(200)
        assert sent(shop.box, outside, host="sub.ok.test", header="X-Key") == "first-value"

        lee.press("Rotate model")
        lee.fill({"New value": "second-value"})
        lee.confirm("Replace the value")
        assert sent(shop.box, outside, host="sub.ok.test", header="X-Key") == "second-value"
        assert sum('"sealed"' in each for each in traffic) == 3
        assert "-value" not in "".join(traffic) + lee.page.content()
        lee.page.reload()
        card = lee.page.locator("section", has_text="sub.ok.test")
        expect(card).to_contain_text(f"by {shop.box.id}")
        lee.look("secrets")
        lee.press("Delete model")
        lee.confirm("Delete")
        expect(card).to_have_count(0)


def test_an_auditor_sees_the_records_and_is_offered_no_change(shop, visit):
    with visit(shop.kim) as kim:
        kim.follow("Sandboxes")
        kim.sees_row("fix-login", "lee")
        assert kim.page.get_by_role("link", name="New sandbox").count() == 0
        kim.follow("fix-login")
        kim.field("Only denials").check()
        kim.sees_row("Denied", "ok.test/noise")
        offered = kim.page.locator("main").get_by_text(re.compile("Allow…|Pause|Terminal|More"))
        assert offered.count() == 0
        kim.follow("Usage")
        expect(kim.page.get_by_role("img", name=re.compile(r"Memory: \d"))).to_be_visible()
        kim.look("usage")

        kim.follow("Audit")
        kim.sees_row("Command", "curl")
        kim.lacks_row("Command", "https://")
        kim.look("audit")
        kim.field("Only denials").check()
        kim.field("Search the records").fill("NOISE")
        kim.lacks_row("Command")
        kim.page.wait_for_url(re.compile("denied=yes&text=NOISE"))
        kim.press("Export")
        kim.field("Format").select_option("jsonl")
        (line,) = kim.download("Export")[1].splitlines()
        assert json.loads(line)["record"]["path"] == "/noise"


def test_an_auditor_exports_the_evidence_of_a_sandbox_and_of_a_deleted_one(shop, visit):
    gone = shop.lee.create()
    gone.delete()
    with visit(shop.kim) as kim:
        for box, sign in ((shop.box, "fix-login"), (gone, "has been deleted")):
            kim.go(f"sandboxes/{box.id}")
            kim.sees(sign)
            name, data = kim.download("Export evidence")
            assert name == f"{box.id}.evidence.jsonl"
            assert is_authentic(data, public_keys(shop.kim))
        kim.go("audit")
        assert kim.download("Evidence keys") == ("evidence-keys.pem", public_keys(shop.kim))
        kim.look("evidence-keys")


def test_another_user_sees_nothing_of_it_and_an_admin_enters_with_a_reason(shop, visit):
    with visit(shop.team.add("max")) as colleague:
        expect(colleague.page.get_by_role("img", name="Denials: 0")).to_be_visible()
        colleague.sees("No sandboxes yet")
        colleague.go(f"sandboxes/{shop.box.id}")
        colleague.sees("Nothing of this kind has happened")
    with visit(shop.ada) as ada:
        ada.go(f"sandboxes/{shop.box.id}/files?path=/etc")
        ada.fill({"Your reason": f"Prüfung {MARKUP}"})
        ada.press("Enter the sandbox")
        ada.sees_row("apt")
        ada.follow("Details")
        ada.sees(f"Prüfung {MARKUP}")
        ada.look("details")


def test_an_admin_manages_users_keys_projects_and_quotas(team, visit):
    with visit(team.admin) as admin:
        admin.follow("Administration")
        admin.press("Add user")
        admin.fill({"Name": "sam@example.test"})
        admin.confirm("Add the user")
        admin.press("Role of sam@example.test")
        admin.field("Role").select_option("auditor")
        admin.confirm("Set the role")
        admin.sees_row("sam@example.test", "auditor in shop")
        admin.look("users")
        admin.press("Offboard sam@example.test")
        admin.confirm("Offboard")
        admin.sees_row("sam@example.test", "Offboarded")

        admin.follow("Keys")
        admin.press("New key")
        admin.fill({"Name": "deploy"})
        admin.press("Create the key")
        admin.sees("Copy the key now")
        key = {"X-API-Key": admin.page.locator("dialog pre").inner_text()}
        admin.page.keyboard.press("Escape")
        admin.sees_row("deploy", "user in shop")
        admin.look("keys")
        team.admin.request("GET", f"{API}/whoami", headers=key).expect(200)
        admin.press("Revoke deploy")
        admin.confirm("Revoke")
        team.admin.request("GET", f"{API}/whoami", headers=key).expect(401)

        admin.follow("Projects and quotas")
        admin.press("New project")
        admin.fill({"Name": "lab"})
        admin.confirm("Create the project")
        admin.press("Quota of lab")
        admin.sees("The quota of lab")
        admin.fill({"CPUs": "3"})
        admin.confirm("Save the quota")
        admin.sees("of 3")
        admin.look("projects")
        admin.field(f"Project in {team.organisation}").select_option("lab")
        admin.follow("Storage")
        admin.sees("The project lab")


def test_sandboxes_are_created_found_and_changed_together(shop, visit):
    with visit(shop.lee) as lee:
        lee.go("sandboxes/new")
        lee.fill({"Name": "fix-login", "Labels": f"note={MARKUP}", "Allow": "ok.test"})
        lee.press("Create sandbox")
        expect(lee.page.get_by_role("alert")).to_contain_text("fix-login")
        lee.look("new-sandbox")
        lee.fill({"Name": "second"})
        lee.field("Name").press("Enter")
        lee.sees("Timeline")
        box = Sandbox(shop.lee, {"id": lee.page.url.rpartition("/")[2]})
        assert box.get()["egress"]["allow"] == ["ok.test"]

        lee.follow("Sandboxes")
        lee.sees_row("second", "Running", MARKUP)
        box.pause()
        lee.sees_row("second", "Paused")
        lee.field("Select second").check()
        lee.look("sandboxes")
        lee.field("Search, or label=value").fill("team=web")
        lee.lacks_row("second")
        lee.field("Search, or label=value").fill("ECON")
        lee.lacks_row("fix-login")
        lee.sees_row("second")
        lee.field("Select all that are loaded").check()
        lee.press("Resume")
        lee.sees_row("second", "Running")
        lee.press("Delete")
        lee.page.keyboard.press("Enter")
        assert box.state() == "running"
        lee.press("Delete")
        lee.confirm("Delete")
        assert shop.lee.ids() == [shop.box.id]


@pytest.mark.long
def test_a_sandbox_is_saved_forked_shared_quarantined_and_deleted(team, visit):
    box = (owner := team.add("ada", "admin")).create(name="trial")
    team.add("lee")
    with visit(owner) as ada:
        ada.go(f"sandboxes/{box.id}/snapshots")
        ada.press("Take a snapshot")
        ada.fill({"Name": "clean"})
        ada.confirm("Take the snapshot")
        box.write("/later", b"")
        ada.choose_from_menu("Fork…")
        ada.confirm("Fork")
        ada.press("Expand")
        ada.sees("No snapshots or forks yet")
        ada.look("tree")
        ada.press("Roll back to clean")
        ada.confirm("Roll back")
        assert not box.succeeds("test -e /later")

        for verb, state in (("Pause", "paused"), ("Suspend", "suspended"), ("Resume", "running")):
            ada.press(verb)
            expect(ada.page.locator(".heading")).to_contain_text(state.title())
            assert box.state() == state
        ada.choose_from_menu("Share…")
        ada.confirm("Share")
        assert box.get()["shared_with"] == ["lee"]
        ada.choose_from_menu("Quarantine…")
        ada.confirm("Quarantine")
        assert "quarantined_at" in box.get()
        ada.press("Release…")
        ada.confirm("Release")
        ada.choose_from_menu("Delete…")
        ada.confirm("Delete")
        ada.go(f"sandboxes/{box.id}")
        ada.sees_row("State", "deleted")
        ada.follow("Snapshots")
        ada.sees_row("clean", "Disk and memory")
        ada.look("snapshots")
        ada.go("admin/storage")
        ada.sees_row("clean", "Snapshot")
        ada.look("storage")


@pytest.mark.long
def test_a_builds_log_is_live_and_pools_are_listed(stack, team, visit):
    with visit(team.add("lee")) as lee:
        lee.go("templates/new")
        steps = f"FROM base\nRUN echo '{MARKUP}' $((6*7)); sleep 3\n"
        lee.fill({"Name": "tools", "Dockerfile": steps})
        lee.look("new-build")
        lee.press("Start the build")
        lee.sees(f"{MARKUP} 42")
        lee.sees("Building")
        expect(lee.page.locator(".heading")).to_contain_text("Ready")
        lee.look("build")
        lee.follow("Templates")
        lee.sees_row("tools", "default")
        lee.look("templates")
        lee.press("Delete tools")
        lee.confirm("Delete")
        lee.lacks_row("tools", "default")

        stack.output("pool", "set", "base", "1")
        try:
            lee.follow("Pools")
            lee.sees_row("base", "1 of 1")
            lee.look("pools")
        finally:
            stack.output("pool", "set", "base", "0")


def test_a_long_timeline_holds_only_what_is_in_view_and_outlasts_a_restart(stack, shop, visit):
    box = shop.box
    stack.sql(
        "INSERT INTO egress_records (origin, time, project_id, sandbox, kind, allowed, host, "
        "reason, count) SELECT gen_random_uuid(), now(), project_id, id, 'lookup', false, "
        f"n || '.test', 'no rule allows it', 1 FROM sandboxes, generate_series(1, 350) n "
        f"WHERE id = '{box.id}' ORDER BY n"
    )
    with visit(shop.lee) as lee:
        lee.go(f"sandboxes/{box.id}")
        lee.sees_row("350.test")

        def at_the_oldest():
            lee.page.keyboard.press("End")
            return lee.row("State", "creating").count()

        wait_until(at_the_oldest, "all pages have come")
        assert lee.page.locator("tbody tr").count() < 50

        stack.daemon("api").kill()
        lee.sees("Reconnecting")
        shop.lee.await_service()
        box.sh("echo after the restart")
        lee.press("↑ New records")
        lee.sees_row("echo after the restart")
        assert lee.page.get_by_text("echo after the restart").count() == 1
        expect(lee.page.get_by_text("Reconnecting")).to_have_count(0)


@pytest.mark.long
def test_a_tripwire_is_set_in_the_policy_and_its_trip_is_shown(shop, visit):
    box = shop.ada.create()
    with visit(shop.ada) as ada:
        ada.go(f"sandboxes/{box.id}/policy")
        ada.fill({"Tripwires": "no.test", "Budget (MiB)": "2"})
        ada.press("Preview the change")
        ada.press("Save the policy")
        ada.sees("The policy is in effect")
        assert box.get()["egress"]["budget_bytes"] == 2 << 20
        box.detach("curl", "http://no.test")
        ada.sees("it set off the tripwire no.test")
    shop.ada.request("DELETE", f"{box.path}/quarantine").expect(200)
    box.delete()


@pytest.mark.long
def test_a_sink_is_added_tested_and_removed(team, visit, outside):
    hook = Hook(outside, "/console")
    with visit(team.admin) as admin:
        admin.go("admin/sinks")
        admin.press("Add a sink")
        admin.fill({"Name": "siem", "URL": hook.url, "Signing key": f"{SIGNING_KEY}\n"})
        admin.fill({"Send records since": "2020-01-01"})
        admin.look("new-sink")
        admin.confirm("Save the sink")
        admin.press("Test siem")
        admin.sees("siem has taken a test record")
        assert "sink.test" in str(hook.records())
        wait_until(lambda: "key.create" in str(hook.records()), "it gets earlier records")
        hook.status = 500
        team.key()
        admin.sees("it answers 500")
        admin.look("sinks")
        admin.press("Remove siem")
        admin.confirm("Remove")
        admin.sees("No sinks yet")


@pytest.mark.long
def test_changed_files_are_shown_as_text(shop, visit):
    shop.box.write(f"/srv/{MARKUP}", f"line {MARKUP}\n".encode())
    with visit(shop.lee) as lee:
        lee.go(f"sandboxes/{shop.box.id}/changes")
        lee.fill({"Path": "/srv"})
        with lee.page.expect_response("**/changes", timeout=LONG * 1000):
            lee.press("Compare")
        lee.page.locator("summary", has_text=MARKUP).click()
        lee.sees(f"+line {MARKUP}")
        expect(lee.page.get_by_text("is damaged")).to_have_count(0)
        lee.look("changes")


@pytest.mark.long
def test_changed_files_of_a_damaged_disk_come_with_a_warning(shop, visit):
    box = shop.lee.create()
    hide_file(box)
    with visit(shop.lee) as lee:
        lee.go(f"sandboxes/{box.id}/changes")
        lee.fill({"Path": "/opt"})
        with lee.page.expect_response("**/changes", timeout=LONG * 1000):
            lee.press("Compare")
        lee.sees("Its file system is damaged")
        expect(lee.page.get_by_text("No file differs")).to_have_count(0)
    box.delete()
