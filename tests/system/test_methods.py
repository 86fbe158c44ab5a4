"""Every route of both APIs, with every role, other projects' and users' keys, tokens, and none.

The routes come from the source, so a new one is walked at once. Who may call it is written out
here, from docs/access.md and docs/security.md, so that a wrong row in the table of methods fails.
"""

import contextlib
import json
import random
import string
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import pytest

from rig.api import API, SNAPSHOTS, Client, connect
from rig.e2b import ID_LENGTH, Wire
from rig.egress import await_record, set_secret
from rig.images import busybox
from rig.methods import AUDIENCES, ROUTES, Route
from rig.people import USERS, approvals
from rig.sinks import SINKS, described
from rig.sinks import add as add_sink
from rig.templates import BUILDS, Build, build, upload
from rig.waiting import wait_until
from test_snapshots import GOOD

# Who may call what

# With the status that the walk gets. It has no provider, and sends no handle or token.
OF_ANYONE = {"health": 200, "issuer.get": 200, "issuer.keys": 200}
OF_ANYONE |= {"login.begin": 409, "login.finish": 400, "login.trade": 400}
OF_ANYONE |= {"login.methods": 200, "session.open": 400}
OF_THE_HOST = {"metrics", "host.list", "audit.verify"}
NAMED = {
    "OPERATORS": OF_THE_HOST,
    "ADMINS": {
        *("project.list", "project.create", "quota.set", "ceiling.set", "approvals.set"),
        *("user.add", "user.quota.set", "user.holdings", "user.offboard"),
        *("group.list", "group.map"),
    },
    "PROJECT_ADMINS": {
        *("key.list", "key.create", "key.revoke", "e2b.defaults.set", "sandbox.release"),
        *("user.grant", "user.ungrant", "sandbox.handover", "snapshot.handover"),
        *("tripwires.set", "sandbox.widen", "volume.widen"),
        *("sink.set", "sink.test", "sink.delete"),
    },
    "OWNERS": {
        *("sandbox.delete", "snapshot.delete", "e2b.snapshot.delete"),
        *("sandbox.share", "snapshot.share"),
    },
    "STOPPERS": {"sandbox.pause", "sandbox.suspend", "sandbox.quarantine", "e2b.sandbox.pause"},
    "AUDITORS": {"egress.check", "logout", "session.link"},
    "ANYONE": OF_ANYONE,
}
# An auditor changes nothing, and reads nothing that a guest or a build has written or is given.
CONTENTS = (
    *("command.", "file.", "archive.", "port.", "snapshot.export", "build.events", "upload.get"),
    *("e2b.upload.link", "e2b.build.status", "e2b.build.logs"),
)
TOKENS = {
    "envd.health": ("sandbox", "SANDBOX_PROBES"),
    "envd.download": ("sandbox", "SIGNED_URLS"),
    "envd.upload": ("sandbox", "SIGNED_URLS"),
    "envd.": ("sandbox", "SANDBOX_TOKENS"),
    "port.request": ("port", "PORT_TOKENS"),
    "e2b.port.request": ("port", "E2B_PORT_TOKENS"),
    "e2b.content.": ("volume", "VOLUME_TOKENS"),
    "e2b.upload.put": ("upload", "UPLOAD_TICKETS"),
}
CHANGERS = {"user", "project-admin", "admin"}
ROLES = {
    "AUDITORS": {"auditor", "organisation-auditor", *CHANGERS},
    **dict.fromkeys(["USERS", "STOPPERS", "OWNERS"], CHANGERS),
    "PROJECT_ADMINS": {"project-admin", "admin"},
    "ADMINS": {"admin"},
    "OPERATORS": set(),
}
# An admin of any project has these for its whole organisation.
OF_THE_ORGANISATION = (
    *("project.", "quota.", "e2b.defaults.", "key.", "user.", "group."),
    *("ceiling.", "approvals.", "tripwires.", "whoami"),
)
BY_QUERY = {
    *("secret.list", "secret.set", "secret.delete", "snapshot.list", "event.follow"),
    *("audit.egress", "audit.secrets", "audit.actions", "record.follow", "record.search"),
}
# The status of a refusal, where it is not 401.
REFUSALS = {"envd.health": 502, "e2b.port.request": 403}


def token_for(route):
    return next((each for name, each in TOKENS.items() if route.method.startswith(name)), None)


def audience_of(route):
    if token := token_for(route):
        return token[1]
    for audience, methods in NAMED.items():
        if route.method in methods:
            return audience
    return "AUDITORS" if route.verb == "GET" and not route.method.startswith(CONTENTS) else "USERS"


# The front finds a port by the request's headers.
WALK = [*ROUTES, Route("port.request", "GET", "/"), Route("e2b.port.request", "GET", "/")]
# These may also name a sandbox in the query.
WALK += [
    route._replace(path=route.path + "?sandbox={}") for route in ROUTES if route.method in BY_QUERY
]
WITH_KEYS = [route for route in WALK if audience_of(route) in ROLES]
WITH_TOKENS = [route for route in WALK if token_for(route)]


# Requests


@dataclass(frozen=True)
class Subjects:
    project: str
    key: str
    sandbox: str
    snapshot: str
    volume: str
    template: str
    build: str
    secret: str
    user: str
    approval: str
    upload: str


CLOSED_PORT = "9"
# Every subject that has a label or a description has this in it. No request of the walk does.
PRIVATE = "confidential"


def absent():
    """Names and ids in the right form, of nothing."""
    ids = ("".join(random.choices(string.ascii_lowercase, k=ID_LENGTH)) for _ in range(10))
    return Subjects(*ids, upload=random.randbytes(32).hex())


def target_of(route, of, pid, ticket):
    """Each wildcard is filled in by the segment before it."""
    values = {
        "projects": of.project,
        "keys": of.key,
        "users": of.user,
        "grants": of.project,
        "approvals": of.approval,
        "sandboxes": of.sandbox,
        "commands": str(pid),
        "ports": CLOSED_PORT,
        "snapshots": of.snapshot,
        "volumes": of.volume,
        "volumecontent": of.volume,
        "templates": of.template,
        "aliases": of.template,
        "tags": "default",
        "builds": of.build,
        "secrets": of.secret,
        "sinks": of.template,
        "uploads": ticket if route.method == "e2b.upload.put" else of.upload,
        "files": of.upload,
    }
    path, _, query = route.path.format(of.sandbox).partition("?")
    parts = path.split("/")
    path = "/".join(values[parts[i - 1]] if each == "*" else each for i, each in enumerate(parts))
    query = "&".join(filter(None, (query, query_of(route, of))))
    return f"{path}?{query}" if query else path


def query_of(route, of):
    if route.method == "e2b.metrics.list":
        return f"sandbox_ids={of.sandbox}"
    if route.method.startswith(
        ("file.", "archive.", "e2b.content.", "envd.download", "envd.upload")
    ):
        return "path=/etc/hostname" if route.method == "file.read" else "path=/srv"
    return "follow=false&since=2020-01-01T00:00:00Z" if route.method.endswith(".follow") else ""


def body_of(route, of):
    """Whatever could be made from a subject is asked to be."""
    bodies = {
        "sandbox.create": {"snapshot": of.snapshot},
        "e2b.sandbox.create": {"templateID": of.template},
        "e2b.sandbox.create.v1": {"templateID": of.snapshot},
        "build.create": {"template": "copy", "archive": of.upload},
        "egress.check": {"attempt": "api.test", "sandbox": of.sandbox},
        "secret.set": {"value": "another", "bindings": [{"host": "api.test"}]},
        "e2b.secret.update": {"value": "another"},
        "sink.set": {"type": "otlp", "url": "https://ok.test", "kinds": ["egress"]},
        "approvals.set": {"owners_approve": True},
        "user.grant": {"role": "user"},
        "sandbox.changes": {"snapshot": of.snapshot, "path": "/srv"},
        "volume.narrow": {"profile": "openai"},
        **{f"{kind}.share": {"project": True} for kind in ("sandbox", "snapshot")},
        **{f"{kind}.handover": {"owner": of.user} for kind in ("sandbox", "snapshot")},
        "e2b.tags.assign": {"target": of.template, "tags": ["another"]},
        "e2b.tags.remove": {"name": of.template, "tags": ["default"]},
    }
    body = bodies.get(route.method, None if route.verb in ("GET", "DELETE") else {})
    return None if body is None else json.dumps(body)


class Answer(NamedTuple):
    status: int
    text: str


class World:
    """A project with one subject of each kind, which a service account or else a user has made."""

    def __init__(self, stack, project="walked", *, personal=False):
        self.url, names = stack.url, absent()
        self.clients = {
            role: stack.client(project, "walkers", role, role) for role in ROLES["AUDITORS"]
        }
        admin, person = self.clients["admin"], self.add_user(names.user)
        user = self.maker = person if personal else self.clients["user"]
        # A volume is the whole project's, and so are the records of its admin.
        wire, common = Wire(user), "common" if personal else PRIVATE

        digest = upload(user, busybox().archive())
        built = build(user, names.template, archive=digest)
        volume = wire.send("POST", "/volumes", {"name": common}).expect(201)
        # While it is mounted, a request for its files ends soon after its token is accepted.
        mounts = [{"name": common, "path": "/mnt"}]
        self.sandbox = wire.create(
            metadata={"a": PRIVATE}, volumeMounts=mounts, allow_internet_access=False
        )
        self.pid = self.sandbox.detach("getent", "hosts", f"{PRIVATE}.test")
        self.sandbox.command("GET", self.pid, "/exit").expect(200)
        await_record(self.sandbox, allowed=False, host=f"{PRIVATE}.test")
        self.sandbox.allow(ask=["*"])
        self.sandbox.detach("curl", f"http://{PRIVATE}.test")
        (approval,) = wait_until(lambda: approvals(user), "the request waits")
        snapshot = user.request("POST", f"{SNAPSHOTS}?name={PRIVATE}", GOOD).expect(201)
        set_secret(user, names.secret, "a value", f"{PRIVATE}.test").expect(200)
        add_sink(admin, names.template, "otlp", f"https://{common}.test", kinds=["egress"]).expect(
            200
        )
        key = admin.request("POST", f"{API}/keys", {"name": common}).expect(201)
        link = wire.send("GET", f"/templates/any/files/{digest}").expect(201)

        self.subjects = replace(
            names,
            project=project,
            approval=approval["id"],
            key=key["id"],
            sandbox=self.sandbox.id,
            snapshot=snapshot["id"],
            volume=volume["volumeID"],
            build=built.succeeded().id,
            upload=digest,
        )
        self.tokens = tokens_of(self.sandbox) | {
            "volume": volume["token"],
            "upload": link["url"].rpartition("/")[2],
        }

    def add_user(self, name):
        admin = self.clients["admin"]
        admin.request("POST", USERS, {"name": name}).expect(201)
        made = admin.request("POST", f"{API}/keys", {"name": "own", "user": name}).expect(201)
        return Client(self.url, made["key"])

    def close(self):
        user = self.maker
        user.delete_all()
        user.delete_templates()
        self.clients["admin"].request("DELETE", f"{SINKS}/{self.subjects.template}").expect(204)
        user.request("DELETE", f"{API}/volumes/{self.subjects.volume}").expect(204)

    def ask(self, route, credential, of=None):
        """The credential goes wherever the route might look for one."""
        of = of or self.subjects
        places = ("X-API-Key", "X-Access-Token", "e2b-traffic-access-token")
        headers = dict.fromkeys(places, credential) if credential else {}
        if route.method == "port.request":
            headers |= {"X-Bulkhead-Sandbox": of.sandbox, "X-Bulkhead-Port": CLOSED_PORT}
            headers |= {"X-Bulkhead-Token": credential} if credential else {}
        elif route.method == "e2b.port.request":
            headers |= {"E2b-Sandbox-Id": of.sandbox, "E2b-Sandbox-Port": CLOSED_PORT}
        elif route.method.startswith("envd."):
            headers |= {"E2b-Sandbox-Id": of.sandbox}
        elif route.method == "port.connect":
            headers |= {"Connection": "Upgrade", "Upgrade": "tcp"}

        target = target_of(route, of, self.pid, credential or "none")
        with contextlib.closing(connect(self.url)) as connection:
            headers |= {"Content-Type": "application/json"}
            connection.request(route.verb, target, body_of(route, of), headers)
            reply = connection.getresponse()
            endless = (route.method, reply.status) == ("file.watch", 200)
            return Answer(reply.status, "" if endless else reply.read().decode(errors="replace"))

    def statuses(self, routes, credential, of=None):
        return {route: self.ask(route, credential, of).status for route in routes}

    def state(self):
        """What the project has, without what time alone changes."""
        admin, of = self.clients["admin"], self.subjects
        paths = ("snapshots", "templates", "builds", "secrets", "approvals")
        paths += tuple(f"projects/{of.project}/{each}" for each in ("e2b", "ceiling", "approvals"))
        lasting = [self.maker.request("GET", f"{API}/{path}").expect(200) for path in paths]
        lasting.append(self.maker.request("GET", USERS).expect(200))
        lasting.append(described(admin, of.template)["url"])
        for path in (f"volumes/{of.volume}", f"uploads/{of.upload}"):
            admin.request("GET", f"{API}/{path}").expect(200)
        assert of.key in str(admin.request("GET", f"{API}/keys").expect(200))
        return lasting, admin.ids(), self.sandbox.state()


def tokens_of(sandbox):
    created = sandbox.created
    return {"sandbox": created["envdAccessToken"], "port": created["trafficAccessToken"]}


@pytest.fixture(scope="module")
def made(stack):
    with contextlib.closing(World(stack)) as world:
        yield world


@pytest.fixture
def world(made):
    """No test may change it."""
    before = made.state()
    yield made
    assert made.state() == before


# The walk


def test_the_walk_reaches_every_method_and_expects_what_the_table_says():
    assert {(route.method, audience_of(route)) for route in WALK} == set(AUDIENCES.items())
    assert {route.method for route in WALK if route not in WITH_KEYS + WITH_TOKENS} == {*OF_ANYONE}


def test_without_a_good_credential_only_the_public_methods_answer(stack, world):
    revoked = world.clients["admin"].request("POST", f"{API}/keys", {"name": "gone"}).expect(201)
    project = next(route for route in WALK if route.method == "project.get")
    assert world.ask(project, revoked["key"]).status == 200
    stack.output("key", "revoke", revoked["id"])

    expected = {route: REFUSALS.get(route.method, 401) for route in WALK}
    expected |= {route: OF_ANYONE[route.method] for route in WALK if route.method in OF_ANYONE}
    for credential in (None, revoked["key"], world.subjects.sandbox):
        assert world.statuses(WALK, credential) == expected


@pytest.mark.parametrize("role", sorted(ROLES["AUDITORS"]))
def test_a_role_is_refused_exactly_what_is_above_it(stack, world, role):
    allowed = [route for route in WITH_KEYS if role in ROLES[audience_of(route)]]
    above = [route for route in WITH_KEYS if route not in allowed]
    assert world.statuses(above, world.clients[role].key) == dict.fromkeys(above, 403)

    # In an empty project, where nothing is there to be destroyed.
    key = stack.client(role, "empty", role=role).key
    # Whose quota a key may see goes by its user.
    allowed = [route for route in allowed if route.method != "user.quota.get"]
    found = world.statuses(allowed, key, replace(absent(), project=role))
    assert {route: each for route, each in found.items() if each in (401, 403) or each >= 500} == {}


def test_any_role_in_roots_organisation_may_ask_about_the_host(stack, world):
    routes = [route for route in WITH_KEYS if route.method in OF_THE_HOST]
    key = stack.client(organisation="default", role="auditor").key
    assert world.statuses(routes, key) == dict.fromkeys(routes, 200)


def names_a_subject(route, of):
    return "*" in route.path or any(each in (body_of(route, of) or "") for each in astuple(of))


def anonymous(route, answer, of):
    """The answer without the subjects' names. One about the caller's own things may vary."""
    text = answer.text if answer.status >= 400 or "/sandboxes/*" in route.path else ""
    for each in sorted(astuple(of), key=len, reverse=True):
        text = text.replace(each, "NAME")
    return answer.status, text


def revealed(world, route, answer):
    """What the answer says of the project that its request did not."""
    of = world.subjects
    request = target_of(route, of, world.pid, "") + (body_of(route, of) or "")
    return {each for each in (*astuple(of), PRIVATE) if each in answer.text and each not in request}


@pytest.mark.parametrize(
    ("organisation", "role"), [("walkers", "user"), ("walkers", "admin"), ("default", "admin")]
)
def test_another_projects_key_finds_the_subjects_no_different_from_none(
    stack, world, organisation, role
):
    stranger = stack.client(organisation=organisation, role=role)
    real, unreal = world.subjects, absent()
    shared = OF_THE_ORGANISATION if (organisation, role) == ("walkers", "admin") else ()
    routes = [each for each in WITH_KEYS if not each.method.startswith((*shared, *OF_THE_HOST))]
    # Lists come first, since its own records will have the names that it has tried.
    routes.sort(key=lambda route: (route.verb != "GET", names_a_subject(route, real)))

    faults = {}
    for route in routes:
        answer, usual = (world.ask(route, stranger.key, of) for of in (real, unreal))
        differs = anonymous(route, answer, real) != anonymous(route, usual, unreal)
        if differs or revealed(world, route, answer):
            faults[route] = (answer, usual)
        # A request that is refused for its form would show nothing.
        elif answer.status == 400 and names_a_subject(route, real) and route.method != "upload.put":
            faults[route] = answer
    assert faults == {}
    assert stranger.ids() == []
    # A build looks for its upload only once it has been accepted.
    builds = stranger.request("GET", BUILDS).expect(200)["builds"]
    assert [Build(stranger, each).failed("upload").state for each in builds] == ["failed"] * 2


def test_another_user_of_the_project_finds_what_is_private_no_different_from_none(stack):
    with contextlib.closing(World(stack, "together", personal=True)) as world:
        colleague, unreal = world.add_user("colleague"), absent()
        kinds = ("sandbox", "snapshot", "secret", "approval")
        private = {kind: getattr(world.subjects, kind) for kind in kinds}
        real, words = replace(unreal, **private), {*private.values(), PRIVATE}
        routes = [route for route in WITH_KEYS if "user" in ROLES[audience_of(route)]]
        routes.sort(key=lambda route: (route.verb != "GET", names_a_subject(route, real)))
        reads = [route for route in routes if route.verb == "GET"]

        def told(route, answer):
            request = target_of(route, real, world.pid, "") + (body_of(route, real) or "")
            return {each for each in words if each in answer.text and each not in request}

        owner = world.maker.key
        assert words == set().union(*(told(each, world.ask(each, owner, real)) for each in reads))
        before, faults = (world.sandbox.get(), world.maker.snapshots(), approvals(world.maker)), {}
        for route in routes:
            answer, usual = (world.ask(route, colleague.key, of) for of in (real, unreal))
            if anonymous(route, answer, real) != anonymous(route, usual, unreal):
                faults[route] = (answer, usual)
            elif told(route, answer):
                faults[route] = answer
        assert faults == {}
        assert (world.sandbox.get(), world.maker.snapshots(), approvals(world.maker)) == before
        secrets = world.maker.request("GET", f"{API}/secrets").expect(200)["secrets"]
        assert [(each["name"], each["serial"]) for each in secrets] == [(real.secret, 1)]


def test_the_owner_does_find_them(world):
    """The control for the test of another project."""
    key, seen = world.clients["admin"].key, {}
    for route in WITH_KEYS:
        if route.verb == "GET" and route.method not in OF_THE_HOST:
            answer = world.ask(route, key)
            works = "port_closed" in answer.text or answer.status < 300
            assert works, (route, answer)
            seen.setdefault(route.method, set()).update(revealed(world, route, answer))
    assert set().union(*seen.values()) == {*astuple(world.subjects), PRIVATE}
    for method in (
        "event.follow",
        "record.follow",
        "record.search",
        "egress.suggest",
        "evidence.export",
        "audit.egress",
        "audit.actions",
        "secret.list",
    ):
        assert seen[method], method


def test_a_token_opens_its_own_methods_and_nothing_else_does(api, world):
    keys = {role: client.key for role, client in world.clients.items()}
    theirs = tokens_of(Wire(api).create()) | {"key": api.key}
    wrong = {*keys.values(), *theirs.values(), *world.tokens.values()}
    # A port of the native API also takes a key, as its other routes do.
    with_a_key = {keys[role]: 502 if role in CHANGERS else 403 for role in keys} | {api.key: 404}

    for token in world.tokens.values():
        assert world.statuses(WITH_KEYS, token) == dict.fromkeys(WITH_KEYS, 401)
    for route in WITH_TOKENS:
        right, refusal = world.tokens[token_for(route)[0]], REFUSALS.get(route.method, 401)
        expected = dict.fromkeys(wrong - {right}, refusal)
        expected |= with_a_key if route.method == "port.request" else {}
        assert {each: world.ask(route, each).status for each in expected} == expected, route
        assert world.ask(route, right).status not in (refusal, 401, 403), route
