#!/usr/bin/python3
"""Usage: scripts/method_table.py

Writes docs/methods.md from api's tables of methods and routes, and from policy/declarations.c.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[1]
PAGE = TOP / "docs/methods.md"
SOURCES = {
    "methods": "services/api/methods.c",
    "native": "services/api/front/native_routes.c",
    "e2b": "services/api/front/e2b_routes.c",
    "cluster": "services/api/control/cluster/cluster.c",
    "admin": "services/api/control/admin/methods.c",
    "delegation": "services/api/control/requests/delegation.c",
    "policies": "policy/declarations.c",
}

# Each value of the enum Audience, with its name on the page and what a caller must show.
AUDIENCES = {
    "ANYONE": ("anyone", "nothing"),
    "AUDITORS": ("auditor", "an API key with any role"),
    "USERS": ("user", "an API key with the role `user`, `project-admin` or `admin`"),
    "STOPPERS": ("stopper", "the same. An admin needs no reason to do this to what is private"),
    "OWNERS": ("owner", "the same as a stopper, but not a user with whom it is only shared"),
    "PROJECT_ADMINS": ("project admin", "an API key with the role `project-admin` or `admin`"),
    "ADMINS": ("admin", "an API key with the role `admin`"),
    "OPERATORS": ("operator", "an API key of the organisation `default`, with any role"),
    "PORT_TOKENS": ("port token", "the sandbox's port token, or a user's or an admin's key"),
    "E2B_PORT_TOKENS": (
        "E2B port token",
        "the sandbox's port token, or its long id if its ports are public",
    ),
    "SANDBOX_TOKENS": ("sandbox token", "the sandbox's token"),
    "SANDBOX_PROBES": (
        "sandbox probe",
        "the sandbox's token. A refusal says only that the sandbox was not found",
    ),
    "SIGNED_URLS": ("signed URL", "the sandbox's token, or a URL that was signed with it"),
    "VOLUME_TOKENS": ("volume token", "the volume's token"),
    "UPLOAD_TICKETS": ("upload address", "the address that `e2b.upload.link` has returned"),
}
# The front finds these by the request's host or headers, before it looks at the path.
PORT_ROUTES = {
    "port.request": "any request for a [sandbox's port](api.md#ports)",
    "e2b.port.request": "the same, with a long id or E2B's headers",
}

INTRODUCTION = """\
# Who may call what

<!-- scripts/method_table.py writes this page from the tables in the source. Do not edit it. -->

Every request of a client calls one method in [one table](../services/api/methods.c).
[architecture.md](architecture.md#the-table-of-methods) says how the table is enforced.

## Callers

A request reaches only one project's sandboxes, templates, volumes and secrets. An admin also
manages the [keys and projects](access.md) of its organisation. What a user makes is
[private](people.md#what-is-private), whatever the method. Port 49999 has
[stricter rules](security.md#tokens) than other ports.
"""
METHODS = """
## The API's methods

In a route, `*` stands for one segment of the path. Routes under `/api/v1` are the native API's,
and the others are the E2B API's. If a method has no audit action, only a refusal is recorded.
E2B's `GET /health` calls `health` if it names no sandbox. The front itself serves
`GET /api/v1/openapi.json`, to anyone.
"""
CHILDREN = """
## Inside api

The controller also answers these calls, which carry no credential of a client's. Besides them, a
front may ask for its own certificate and for signatures with it, and report that it has reset a
project's connections to free memory. The public front may also pass a connection to the peer front.
"""
DAEMONS = """
## Between the daemons

The kernel reports the user of each caller on a daemon's socket, and the daemon refuses whatever
[its policy](../policy/declarations.c) does not list. Of api's processes, only the controller can
connect to such a socket. A child's channel to its parent, and a sandbox's channels to credd, are
passed as descriptors and are not listed here; see [security.md](security.md#each-process).
"""


class Method(NamedTuple):
    name: str
    audience: str
    action: str


def read_sources() -> dict[str, str]:
    return {name: (TOP / path).read_text() for name, path in SOURCES.items()}


def strings(text: str) -> list[str]:
    return re.findall(r'"([^"]*)"', text)


def parse_methods(source: str) -> list[Method]:
    rows = re.findall(r'METHOD\("([^"]+)",\s*(\w+),\s*\w+,\s*(?:NULL|"([^"]+)"),', source)
    if len(rows) != source.count("METHOD("):
        raise SystemExit("a row in the table of methods is not understood")
    return [Method(*row) for row in rows]


def parse_routes(source: str) -> Iterator[tuple[str, str]]:
    """Yields each route's method, and its verb and path."""
    macros = dict(re.findall(r'#define (\w+) "(.*)"', source))
    rows = re.findall(r'\{"([A-Z]+)",\s*(\w*)\s*"([^"]+)",\s*"([^"]+)"\}', source)
    if len(rows) != source.count('{"'):
        raise SystemExit("a row in a table of routes is not understood")
    for verb, macro, path, method in rows:
        yield method, f"`{verb} {macros[macro] if macro else ''}{path}`"


def parse_calls(source: str, row_type: str) -> list[str]:
    """The names in the one table whose rows have that type."""
    (rows,) = re.findall(rf"const {row_type} \w+\[\] = \{{(.*?)\}};", source, flags=re.S)
    return strings(rows)


def parse_peers(source: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yields a daemon, a user who may call it, and the methods."""
    for daemon, body in re.findall(r"^const Policy policy_(\w+) = (.*?)^\};", source, re.M | re.S):
        for peer in re.findall(r"\{(.*?)\}", body.partition("PEERS(")[2], flags=re.S):
            user, *names = strings(peer)
            yield daemon, user, "".join(names).split()


def code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in [heading, *rows]]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n" + "\n".join(lines) + "\n"


def method_rows(sources: dict[str, str]) -> list[list[str]]:
    methods = parse_methods(sources["methods"])
    routes = [*parse_routes(sources["native"]), *parse_routes(sources["e2b"]), *PORT_ROUTES.items()]
    if odd := {method.name for method in methods} ^ {name for name, _ in routes}:
        raise SystemExit(f"these lack either a method or a route: {', '.join(sorted(odd))}")
    if odd := {method.audience for method in methods} - AUDIENCES.keys():
        raise SystemExit(f"describe these in AUDIENCES: {', '.join(sorted(odd))}")
    return [
        [
            f"`{method.name}`",
            AUDIENCES[method.audience][0],
            "<br>".join(route for name, route in routes if name == method.name),
            method.action and f"`{method.action}`",
        ]
        for method in methods
    ]


def render(sources: dict[str, str]) -> str:
    of_hosts = [
        name for file in ("cluster", "admin") for name in parse_calls(sources[file], "PeerMethod")
    ]
    children = [
        [
            "a worker, about the request that it serves",
            code(parse_calls(sources["delegation"], "ChildMethod")),
        ],
        ["another host of the cluster, through the peer front", code(of_hosts)],
    ]
    peers = [
        [daemon, f"`{user}`", code(names)]
        for daemon, user, names in parse_peers(sources["policies"])
    ]
    return (
        INTRODUCTION
        + table(["Caller", "Must show"], [list(row) for row in AUDIENCES.values()])
        + METHODS
        + table(["Method", "Caller", "Routes", "Audit action"], method_rows(sources))
        + CHILDREN
        + table(["Caller", "Methods of the controller"], children)
        + DAEMONS
        + table(["Daemon", "Caller", "Methods"], peers)
    )


if __name__ == "__main__":
    PAGE.write_text(render(read_sources()))
