"""Logins in a real browser at a real OpenID provider, and CI jobs' tokens."""

import base64
import contextlib
import hashlib
import json
import re
import secrets
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from rig.api import API, SANDBOXES, Client, Events
from rig.browser import Browser
from rig.console import Visitor, chromium
from rig.egress import records
from rig.outside import NO
from rig.outside.programs import SignOnServer
from rig.people import USERS, Team
from rig.waiting import LONG, eventually, wait_until

LOGIN = f"{API}/login"
# Nothing listens there. The test reads the address that the browser was sent to.
BACK = "http://127.0.0.1:9/callback"
SUBMIT = """(() => {
  const [name, password] = ["login", "password"].map(n => document.querySelector(`[name=${n}]`));
  if (document.readyState !== "complete" || window.sent) return false;
  if (name) name.value = password.value = %s;
  const button = document.querySelector("button[type=submit]");
  if (button) window.sent = setTimeout(() => button.click());
  return !button && !document.forms.length && document.body.innerText;
})()"""


def account(name, *groups):
    return {"email": f"{name}@example.test", "email_verified": True, "groups": groups}


ACCOUNTS = {
    "dev": account("dev", "developers"),
    "lead": account("lead", "developers", "leads"),
    "guest": account("guest", "visitors"),
    "namesake": account("dev", "developers"),
}


class Office(Team):
    def __init__(self, stack, provider, browser):
        super().__init__(stack, "office")
        self.provider, self.browser = provider, browser
        self.anyone = Client(stack.url, "")
        self.anyone.headers = {}

    def visit(self, url, person):
        """Fills in and sends each of the provider's forms. Returns the last page's text."""
        self.browser.forget_cookies()
        self.browser.open("about:blank")
        wait_until(lambda: self.browser.evaluate("location.href") == "about:blank", "it is blank")
        self.browser.open(url)
        script = SUBMIT % json.dumps(person)
        return wait_until(lambda: self.browser.evaluate(script), "the provider is done", LONG)

    def authorise(self, person):
        """The code flow up to its last request, whose body this returns."""
        verifier, state = secrets.token_urlsafe(32), secrets.token_urlsafe(16)
        digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        wanted = {"redirect_uri": BACK, "state": state, "code_challenge": digest.decode()[:43]}
        begun = self.anyone.request("POST", LOGIN, wanted).expect(200)
        self.visit(begun["url"], person)
        back = parse_qs(urlsplit(self.browser.address()).query)
        assert back["state"] == [state]
        return {"handle": begun["handle"], "code": back["code"][0], "code_verifier": verifier}

    def finish(self, body):
        return self.anyone.request("POST", f"{LOGIN}/finish", body)

    def log_in(self, person, **more):
        return Client(self.stack.url, self.finish(self.authorise(person) | more).expect(201)["key"])


@pytest.fixture(scope="module")
def opened(workspace, internet, spare_state):
    with contextlib.ExitStack() as running:
        provider = running.enter_context(SignOnServer(internet, workspace / "sign-on"))
        secret = provider.directory / "secret"
        secret.touch(0o600)
        secret.write_bytes(b"\xef\xbb\xbf" + provider.secret.encode() + b"\r\n")
        settings = {"issuer": provider.issuer, "client_id": "bulkhead", "organisation": "office"}
        settings |= {"client_secret_file": secret, "renew_within": "15s"}
        spare_state.up({f"oidc.{name}": value for name, value in settings.items()})
        running.callback(spare_state.down)
        running.callback(spare_state.empty_projects)
        browser = running.enter_context(Browser(provider.directory / "profile", {"no.test": NO}))
        office = Office(spare_state, provider, browser)
        office.output(office.admin, "project", "create", "lab")
        office.output(office.admin, "group", "map", "developers", "--project", "shop")
        office.output(
            office.admin, "group", "map", "leads", "--project", "lab", "--role", "auditor"
        )
        yield office


@pytest.fixture
def office(opened):
    opened.provider.ask("accounts", **ACCOUNTS)
    opened.provider.ask("change")
    yield opened
    print(opened.stack.recent_logs())


def status_of(client):
    return client.request("GET", SANDBOXES).status


@pytest.mark.parametrize("options", [(), ("--browser",)], ids=["device", "redirect"])
def test_the_cli_logs_in_and_keeps_the_credential_in_a_context(office, scratch, options):
    stack = office.stack
    home = {"HOME": str(scratch), "XDG_CONFIG_HOME": "", "BULKHEAD_STATE_DIR": ""}
    with stack.spawn("login", stack.url, *options, env=home) as login:
        try:
            line = (login.stdout if options else login.stderr).readline().decode()
            page = office.visit(re.search(r"https://\S+", line)[0], "lead")
            assert ("close this page" if options else "Success") in page
            assert b"you are lead@example.test" in login.communicate(timeout=LONG)[1]
        finally:
            login.kill()

    me = json.loads(stack.output("whoami", "--json", env=home))
    assert me["projects"] == [
        {"project": "lab", "role": "auditor"},
        {"project": "shop", "role": "user"},
    ]
    assert me["project"] == "shop"
    stack.output("ls", "--project", "lab", env=home)
    (saved,) = scratch.rglob("contexts*")
    key = re.search(r'"BULKHEAD_API_KEY": *"([^"]+)', saved.read_text())[1]
    assert (saved.stat().st_mode & 0o077, status_of(Client(stack.url, key))) == (0, 200)
    stack.output("logout", env=home)
    assert status_of(Client(stack.url, key)) == 401
    assert b"bulkhead login" in stack.cli("ls", env=home).stderr


def test_a_person_without_a_role_or_with_anothers_name_gets_nothing(office):
    dev = office.log_in("dev")
    office.finish(office.authorise("guest")).expect_error(403, "permission_denied", "no role")
    office.finish(office.authorise("namesake")).expect_error(403, "permission_denied", "another")
    assert "guest" not in office.output(office.admin, "user", "ls")
    logins = [each for each in records(dev, "actions") if each["action"] == "login"]
    assert logins[-1]["user"] == "dev@example.test"

    stack = office.stack
    logs = "".join(stack.log(each) for each in ("api", "credd", "gatewayd"))
    assert office.provider.secret not in stack.dump_database().decode() + logs


def test_a_wrong_expired_or_replayed_token_is_refused(office):
    for change, cause in [
        ({"stranger": True}, "not signed"),
        ({"header": {"alg": "none"}}, "signed"),
        ({"iss": "https://ok.test"}, "issuer"),
        ({"aud": "another"}, "audience"),
        ({"exp": int(time.time()) - 90}, "expired"),
        ({}, None),
        ({"replay": True}, "nonce"),
    ]:
        office.provider.ask("change", **change)
        finished = office.finish(office.authorise("dev"))
        finished.expect_error(401, "unauthenticated", cause) if cause else finished.expect(201)


def test_a_code_works_once_and_only_for_the_client_that_began(office):
    body = office.authorise("dev")
    office.finish(body | {"code_verifier": "x" * 43}).expect_error(
        401, "unauthenticated", "verifier"
    )
    office.finish(body | {"handle": body["handle"][::-1]}).expect(401)
    office.provider.ask("rotate")
    office.finish(body).expect(201)
    office.finish(body).expect_error(401, "unauthenticated", "has been used")
    elsewhere = {"redirect_uri": "http://127.0.0.1.ok.test/", "state": "s" * 16}
    office.anyone.request("POST", LOGIN, elsewhere | {"code_challenge": "c" * 43}).expect(400)


def test_roles_follow_the_provider_and_a_login_ends_when_it_is_not_renewed(office):
    dev, lead = office.log_in("dev"), office.log_in("lead", project="lab")
    with Events(dev, "GET", f"{API}/events") as events:
        office.provider.ask("accounts", lead=account("lead", "developers"))
        eventually(lambda: status_of(dev), 401)
        assert events.next_event()[0] == "error"
    whoami = (lead, "whoami")
    eventually(lambda: office.json(*whoami)["projects"], [{"project": "shop", "role": "user"}])
    assert "not_renewed" in {each.get("reason") for each in records(office.admin, "actions")}


def test_to_drop_a_grant_does_not_bring_back_a_higher_role(office):
    office.provider.ask("accounts", boss=account("boss", "bosses"))
    office.output(office.admin, "group", "map", "bosses", "--role", "admin")
    boss, grant = office.log_in("boss"), ("user", "grant", "boss@example.test")
    assert "a group gives" in office.refusal(office.admin, *grant, "--remove")

    office.output(office.admin, *grant, "--role", "project-admin")
    assert "only an admin" in office.refusal(boss, *grant, "--remove")
    office.output(office.admin, *grant, "--remove")
    assert office.json(boss, "whoami")["role"] == "admin"


def test_an_offboarded_person_is_logged_out_and_stays_out(office):
    office.provider.ask("accounts", leaver=account("leaver", "developers"))
    leaver = office.log_in("leaver")
    office.admin.request("POST", f"{USERS}/leaver@example.test/offboard").expect(200)
    assert status_of(leaver) == 401
    office.finish(office.authorise("leaver")).expect_error(403, "permission_denied", "offboarded")


def test_a_job_trades_its_token_once_by_a_keys_rule(office):
    rule = ("--issuer", office.provider.issuer, "--audience", "builds", "--claim", "sub=repo:app:*")
    id = office.output(office.admin, "key", "create", "ci", *rule).strip()
    now = int(time.time())
    good = {"iss": office.provider.issuer, "aud": "builds", "sub": "repo:app:main"}
    good |= {"iat": now, "exp": now + 600}

    def trade(**change):
        token = office.provider.ask("token", **good | change)
        return office.anyone.request("POST", f"{LOGIN}/trade", {"key_id": id, "token": token})

    for change, cause in [
        ({"sub": "repo:application:main"}, "sub"),
        ({"aud": "bulkhead"}, "audience"),
        ({"exp": now - 90}, "expired"),
        ({"stranger": True}, "not signed"),
    ]:
        trade(**change).expect_error(401, "unauthenticated", cause)
    token = office.provider.ask("token", **good) + "\n"
    key = office.output(office.anyone, "login", "--key", id, input=token.encode()).strip()
    trade().expect_error(401, "unauthenticated", "traded before")
    assert trade(jti="another").expect(201)["project"] == "shop"

    job = Client(office.stack.url, key)
    assert status_of(job) == 200
    office.output(office.admin, "key", "revoke", id)
    assert status_of(job) == 401
    assert "--claim" in office.refusal(office.admin, "key", "create", "ci", *rule[:4])


def test_without_a_provider_only_the_login_fails(stack, api):
    api.request("POST", LOGIN).expect_error(409, "conflict", "oidc.issuer")
    api.request("POST", f"{API}/logout").expect_error(409, "conflict", "not from a login")
    assert b"API key" in stack.cli("login").stderr


def test_the_console_logs_in_at_the_provider_and_out_again(office):
    def logins():
        keys = office.admin.request("GET", f"{API}/keys").expect(200)["keys"]
        return {key["id"] for key in keys if key.get("login")}

    before = logins()
    with chromium({"no.test": NO}) as browser, Visitor(browser, office.stack.url) as dev:
        dev.go("callback?code=planted&state=by-another-page")
        dev.sees("was not begun in this tab")
        dev.go("volumes")
        dev.look("login-with-sign-on")
        dev.press("Log in with single sign-on")
        for name in ("login", "password"):
            dev.page.locator(f"[name={name}]").fill("dev")
        dev.page.locator("button[type=submit]").click()
        dev.page.get_by_role("button", name="Continue").click()
        dev.sees("No volumes yet")
        dev.sees("dev@example.test")
        (login,) = logins() - before

        dev.press("Log out")
        dev.sees("Log in with the key")
        assert login not in logins()
