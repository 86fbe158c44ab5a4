#!/usr/bin/python3
"""Usage: scripts/reading_guide.py

Writes docs/reading-guide.md from the lists below, and from each file's first comment and length.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
PAGE = TOP / "docs/reading-guide.md"


@dataclass(frozen=True)
class Part:
    title: str
    summary: str
    # "FOLDER: NAME..." in reading order. A name stands for NAME.h and NAME.c, and * for the files
    # in that folder which no part names.
    files: list[str]
    policies: str = ""
    # The title of a part whose files this process runs too.
    extends: str = ""


PROCESSES = [
    Part(
        "api's front",
        "Reads clients' TLS and HTTP, and turns each request into a call of a method.",
        [
            "services/api/front: front main server seats transport tls_identity tickets "
            "client routes native_routes e2b_routes controller relay headers *"
        ],
        "front",
    ),
    Part(
        "api's peer front",
        "Reads the TLS and HTTP of a cluster's other hosts. It runs the front's files, and these.",
        ["services/api/front: peers forward"],
        "peerfront",
        extends="api's front",
    ),
    Part(
        "api's worker",
        "Reads one guest's frames, and the bodies of the requests for that sandbox.",
        [
            "services/api/worker: worker main jobs",
            "services/api/worker/agent: job agent commands files launch *",
            "services/api/worker: *",
            "services/api/worker/native: native *",
            "services/api/worker/envd: envd connect processes filesystem watchers transfers *",
        ],
        "guestworker",
    ),
    Part(
        "api's controller",
        "Checks credentials, holds the database and commands the other daemons. The files as far "
        "as `access` decide who may do what. For a single host, skip `cluster`.",
        [
            "services/api: main methods *",
            "services/api/control: fronts dispatch *",
            "services/api/control/requests: method request credentials signatures actions "
            "revocation respond handover delegation *",
            "services/api/control/access: keys tokens tickets *",
            "services/api/control/common: children workers mover daemons node *",
            "services/api/store: database query row statements *",
            "services/api/control/audit: trail *",
            "services/api/control/sandbox: state sandbox machine guest egress *",
            "services/api/control/space: shares readings accounts space *",
            "services/api/control/lifecycle: settle creation admission lifecycle capture *",
            "services/api/control/templates: uploads builds plan steps *",
            "services/api/control/native: native sandboxes guests *",
            "services/api/control/e2b: e2b sandboxes envd network rules *",
            "services/api/control/people: sessions offboarding *",
            "services/api/control/admin: methods root_access *",
            "services/api/control/cluster: cluster lease nodes locate peers *",
            "services/api/control/cluster/objects: objects lanes s3 ship fetch *",
        ],
        "api",
    ),
    Part(
        "gatewayd's worker",
        "Reads one guest's DNS, TLS and HTTP, and the servers' responses.",
        ["services/gatewayd/worker: worker main lookups dns names clients sniff requests *"],
        "worker",
    ),
    Part(
        "gatewayd's parent",
        "Checks each connection again, opens it and records it.",
        ["services/gatewayd: main tenant requests outbound dialers recording journal *"],
        "gatewayd",
    ),
    Part(
        "gatewayd's dialer",
        "Reads DNS replies and the upstream proxy's answers.",
        ["services/gatewayd: dialer"],
        "dialer",
    ),
    Part(
        "credd's worker",
        "Adds secrets to one sandbox's requests to one host, and masks them in the responses.",
        [
            "services/credd/worker: worker main injection places pushes aws sigv4 responses "
            "body mask pattern escapes decoder grpc ranges websocket *"
        ],
        "injector",
    ),
    Part(
        "credd's errand",
        "Gets one token or value from a server, or sends one batch of records to a sink. It also "
        "uses the worker's `places` and `aws`.",
        [
            "services/credd/worker/errands: errand jwt oauth github sts vault sink *",
            "services/credd/worker/sinks: formats *",
        ],
        "injector",
    ),
    Part(
        "credd's broker",
        "Logs one connection in, by SSH or to PostgreSQL. It also uses the worker's `pushes`.",
        ["services/credd/worker/logins: broker *"],
        "injector",
    ),
    Part(
        "credd",
        "Holds the secrets, the CAs and the audit chain. The files from `errands` to `trial` are "
        "for minted tokens and logins, and those after `attest` for restores and clusters.",
        [
            "services/credd: main locked durable master store wrapping entry binding kinds options "
            "rendering narrowing literal secrets batch holder pins history sessions use permits "
            "values use_records rates grants errands minting tokens sweeper issuer brokers logins "
            "guest_key trial sinks sink_definition ledger actions chain chain_search "
            "chain_scan evidence evidence_keys x509 authority listener attest held "
            "membership *"
        ],
        "credd",
    ),
    Part(
        "volumed's mover",
        "Reads one imported file, or the object store's replies for one job.",
        ["services/volumed/mover: mover job main archive transfer manifest store *"],
        "mover",
    ),
    Part(
        "volumed",
        "Keeps the btrfs subvolumes.",
        ["services/volumed: main orders store contents movers replicas meter survey *"],
        "volumed",
    ),
    Part(
        "vmd",
        "Commands the VMMs, and reads their answers and the guests' consoles.",
        ["services/vmd: main vm monitor *", "services/vmd/engines: engine *"],
        "vmd",
    ),
    Part(
        "vmd's launcher",
        "Builds the jails, and is trusted like root. It takes each VMM's arguments from vmd's "
        "`engines`.",
        ["services/vmd/launcher: launcher jail *"],
        "launcher",
    ),
    Part(
        "vmd's watchdog",
        "Stops the VMMs when a cluster host's lease has ended.",
        ["services/vmd/launcher: watchdog"],
        "watchdog",
    ),
    Part(
        "A VMM",
        "Firecracker and QEMU are other projects' programs. Only this library is Bulkhead's.",
        ["services/vmd: qemu_preload"],
        "firecracker qemu",
    ),
    Part(
        "netd",
        "Makes the sandboxes' network namespaces, and is trusted like root.",
        ["services/netd: netd main namespace taps rules *"],
        "netd",
    ),
]

SHARED = [
    Part(
        "Confinement",
        "Read this first. It says what each process may do, and takes the rest away.",
        ["policy: policy declarations apply filter landlock *"],
    ),
    Part(
        "Messages between the daemons",
        "Every process uses this, also to parse JSON.",
        ["libipc: base text errors fields message loop channel server client *"],
    ),
    Part(
        "Common code",
        "`spawner` is the main loop of each process that only forks others: `forkserver`, "
        "`spawner`, `zygote`, `nursery`, `forker` and `starter`. api's `resolver` is here too.",
        ["services/common: daemon spawner resolver task buffer frame http *"],
        "forkserver spawner zygote nursery forker starter resolver",
    ),
    Part(
        "Between api's processes",
        "Their packets, and their budgets of memory.",
        ["services/api/wire: packet stream arguments *", "services/api/memory: meter budget *"],
    ),
    Part(
        "Egress policy",
        "The rules, and the decision that they lead to.",
        ["services/common/egress: rule path ruleset *"],
    ),
    Part(
        "The relay",
        "Parses and relays HTTP for gatewayd's and credd's workers.",
        ["services/common/relay: relay link exchange fields tls *"],
    ),
]

ROOT_FOLDERS = {
    "host/base": "accounts, paths, cgroups and starting programs, for all of the following",
    "host/setup": "`bulkhead-setup`, which prepares the storage, database, settings and `base`",
    "host/engines": "choosing an engine, and keeping versions of Firecracker",
    "host/supervisor": "`bulkhead-supervisor`, which runs the daemons without systemd",
    "host/pod": "`bulkhead-pod`, which runs them under Kubernetes",
    "host": "the start of `bulkhead-host`, whose commands are in the remaining folders",
    "host/commands": "`up`, `down`, `engine`, `node` and the other small commands",
    "host/backup": "`backup`, `restore` and `held`",
    "host/privileges": "`privileges` and `check`",
    "host/doctor": "`doctor`",
    "host/selftest": "`selftest`",
}

INTRODUCTION = """\
# Reading the code

<!-- scripts/reading_guide.py writes this page from the source. Do not edit it. -->

This page lists the files of each process in an order for reading. Read
[architecture.md](architecture.md) and [security.md](security.md) first, then the
[confinement](#confinement), and then the processes that you care about.

Sizes are in lines, with comments and headers. *Own* counts the files that are listed under the
process. *Shared* counts the [shared files](#shared-code) that those include, directly or not, of
which a process may call only a part. Neither counts libraries such as GnuTLS, llhttp and json-c,
or the allocator's hooks in `services/common/wipe.c` and `services/api/memory/heap.c`.
A daemon and its children are one program, so a child has the others' code in its memory too.
"""
ROOT = """
## Root's programs

These also use the client's code in `cli/`. The guest's agent, in `guest-image/agent`, runs only
inside guests, and the host does not trust it.
"""


@cache
def text_of(file: str) -> str:
    return (TOP / file).read_text()


def files_of(module: str) -> list[str]:
    """A module is a path without its suffix."""
    return [module + suffix for suffix in (".h", ".c") if (TOP / (module + suffix)).exists()]


def modules_in(folder: str) -> list[str]:
    return sorted({f"{folder}/{path.stem}" for path in (TOP / folder).glob("*.[ch]")})


def size(modules: Iterable[str]) -> int:
    return sum(text_of(file).count("\n") for module in modules for file in files_of(module))


def entries(part: Part) -> Iterator[tuple[str, str]]:
    for line in part.files:
        folder, names = line.split(": ")
        yield from ((folder, name) for name in names.split())


def listed(part: Part) -> list[str]:
    named = {f"{folder}/{name}" for each in PROCESSES + SHARED for folder, name in entries(each)}
    modules = []
    for folder, name in entries(part):
        if name == "*":
            modules += [module for module in modules_in(folder) if module not in named]
        elif files_of(f"{folder}/{name}"):
            modules.append(f"{folder}/{name}")
        else:
            raise SystemExit(f"{folder} has no {name}.c or {name}.h; update the list of files")
    return modules


def own(process: Part) -> list[str]:
    extended = [part for part in PROCESSES if part.title == process.extends]
    return [module for part in [*extended, process] for module in listed(part)]


def shared(process: Part) -> list[str]:
    """The shared modules that the process's own include, directly or not."""
    candidates = {module for part in SHARED for module in listed(part)}
    found: set[str] = set()
    waiting = own(process)
    while waiting:
        text = "".join(map(text_of, files_of(waiting.pop())))
        new = set(re.findall(r'^#include "(.*)\.h"', text, flags=re.M)) & candidates - found
        found |= new
        waiting += new
    # These folders have files that are reached through another file's header.
    whole = {"policy/policy": "policy", "services/common/relay/relay": "services/common/relay"}
    found.update(each for module in found & whole.keys() for each in modules_in(whole[module]))
    return sorted(found, key=lambda module: module.rpartition("/"))


def description(module: str) -> str:
    """The first sentence of the first comment, of the header if there is one."""
    file = files_of(module)[0]
    comment = re.match(r"/\*(.*?)\*/", text_of(file), flags=re.S)
    if not comment:
        raise SystemExit(f"{file} does not begin with a comment")
    words = " ".join(re.sub(r"\n \*", " ", comment[1].split("\n *\n")[0]).split())
    sentence = re.split(r"(?<=\.) ", words)[0]
    if re.fullmatch(r"bulkhead-\w+\(8\)\.", sentence):
        return f"The start of {sentence}"
    return re.sub(r"([|*<])", r"\\\1", sentence)


def by_folder(modules: list[str]) -> Iterator[tuple[str, list[str]]]:
    for folder, group in groupby(modules, key=lambda module: module.rpartition("/")[0]):
        yield folder, list(group)


def file_table(modules: list[str]) -> Iterator[str]:
    yield "\n| Files | Lines | What they are |\n|---|--:|---|"
    for folder, group in by_folder(modules):
        yield f"| **`{folder}`** | | |"
        for module in group:
            links = ", ".join(f"[{Path(file).name}](../{file})" for file in files_of(module))
            yield f"| {links} | {size([module])} | {description(module)} |"


def process_section(process: Part) -> Iterator[str]:
    yield f"\n### {process.title}\n\n{process.summary}"
    yield from file_table(listed(process))
    yield f"\nIts own lines come to {size(own(process)):,}. It also uses this shared code:\n"
    for folder, group in by_folder(shared(process)):
        names = ", ".join(Path(module).name for module in group)
        yield f"- `{folder}` ({size(group):,} lines): {names}"


def lines() -> Iterator[str]:
    yield INTRODUCTION
    yield "| Process | Policy | Own | Shared |\n|---|---|--:|--:|"
    for process in PROCESSES:
        anchor = process.title.lower().replace("'", "").replace(" ", "-")
        policies = ", ".join(f"`{name}`" for name in process.policies.split())
        sizes = f"{size(own(process)):,} | {size(shared(process)):,}"
        yield f"| [{process.title}](#{anchor}) | {policies} | {sizes} |"
    yield "\n## The daemons' processes"
    for process in PROCESSES:
        yield from process_section(process)
    yield "\n## Shared code"
    for part in SHARED:
        yield f"\n### {part.title}\n\n{part.summary} In all, {size(listed(part)):,} lines."
        yield from file_table(listed(part))
    yield ROOT
    yield "| Folder | Lines | What it is |\n|---|--:|---|"
    for folder, summary in ROOT_FOLDERS.items():
        yield f"| [{folder}](../{folder}) | {size(modules_in(folder)):,} | {summary} |"


def render() -> str:
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
