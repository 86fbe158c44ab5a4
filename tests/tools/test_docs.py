"""The manual: its links, its index, the source paths that it names, and its generated pages."""

import json
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

TOP = Path(__file__).parents[2]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/**/*.md")])
MAN_PAGES = sorted(TOP.glob("man/*.scd"))
REFERENCE, METHODS, GUIDE = (
    SimpleNamespace(**runpy.run_path(str(TOP / f"scripts/{name}.py")))
    for name in ("api_reference", "method_table", "reading_guide")
)
SOURCE_FOLDERS = (
    "cli deploy docs examples guest-image host libipc policy scripts services tests units"
)


def outside_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", outside_code_blocks(page), flags=re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", outside_code_blocks(page))
    return [target for target in targets if "://" not in target]


def broken_links(page):
    def resolves(target):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        # Of two equal headings, a link would lead to the first, whichever was meant.
        return path.exists() and (not anchor or anchors(path).count(anchor) == 1)

    return [target for target in relative_links(page) if not resolves(target)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_relative_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_and_a_missing_or_ambiguous_anchor_are_found(tmp_path):
    (tmp_path / "b.md").write_text("# A host's `name`\n```\n# Comment\n```\n## Two\n## Two\n")
    good = ["b.md", "b.md#a-hosts-name", "#here", "https://elsewhere.test/"]
    bad = ["c.md", "b.md#comment", "b.md#two", "#a-hosts-name"]
    (tmp_path / "a.md").write_text("# Here\n" + " ".join(f"[x]({each})" for each in good + bad))

    assert broken_links(tmp_path / "a.md") == bad


def test_the_index_lists_every_page():
    listed = {target.partition("#")[0] for target in relative_links(TOP / "docs/README.md")}

    assert {page.name for page in TOP.glob("docs/*.md")} - listed == {"README.md"}


def missing_sources(text):
    """Paths from the top of the checkout, and C files that are named by the end of their path."""
    folders = SOURCE_FOLDERS.split()
    paths = re.findall(rf"(?<![\w/.-])(?:{'|'.join(folders)})/[\w./-]*\w", text)
    endings = re.findall(r"`([\w/]+\.[ch])`", text)
    return [path for path in paths if "NAME" not in path and not (TOP / path).exists()] + [
        ending
        for ending in endings
        if ending not in paths and not any(any((TOP / top).rglob(ending)) for top in folders)
    ]


@pytest.mark.parametrize("page", PAGES + MAN_PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_the_source_paths_that_a_page_names_exist(page):
    assert missing_sources(page.read_text()) == []


def test_a_stale_source_path_is_found():
    good = "`services/api`, scripts/test. `front/main.c` `units/NAME.in` /run/services/x"
    bad = ["services/api/gone", "scripts/gone.py", "front/gone.c"]

    assert missing_sources(good + "".join(f" `{path}`" for path in bad)) == bad


@pytest.fixture
def document():
    return json.loads(REFERENCE.SOURCE.read_text())


def test_the_api_reference_is_up_to_date(document):
    fresh = REFERENCE.render(document) == REFERENCE.PAGE.read_text()

    assert fresh, "docs/api-reference.md is stale; run scripts/api_reference.py"


def test_the_api_reference_has_every_route_and_error_code(document):
    page = REFERENCE.render(document)
    codes = document["components"]["schemas"]["Error"]["properties"]["code"]["enum"]
    routes = [
        f"{method.upper()} {path}"
        for path, item in document["paths"].items()
        for method in item.keys() - {"parameters"}
    ]

    assert [route for route in routes if page.count(f"\n`{route}`\n") != 1] == []
    assert [code for code in codes if not re.search(rf"\n\| `{code}` \| \d{{3}} \|", page)] == []


def test_an_error_code_without_a_meaning_is_refused(document):
    document["components"]["schemas"]["Error"]["properties"]["code"]["enum"].append("novel")

    with pytest.raises(SystemExit, match="novel"):
        REFERENCE.render(document)


def test_the_table_of_methods_is_up_to_date():
    fresh = METHODS.render(METHODS.read_sources()) == METHODS.PAGE.read_text()

    assert fresh, "docs/methods.md is stale; run scripts/method_table.py"


@pytest.mark.parametrize(
    ("source", "old", "new", "shown"),
    [
        ("methods", '"key.list", PROJECT_ADMINS', '"key.list", USERS', "| `key.list` | user |"),
        ("native", 'API "/pools"', 'API "/ponds"', "| auditor | `GET /api/v1/ponds` |"),
        ("e2b", 'PROCESS "Start"', 'PROCESS "Go"', "| `POST /process.Process/Go` | `command` |"),
        ("policies", "network.listen", "network.novel", "`network.connect`, `network.novel` |"),
    ],
)
def test_the_table_of_methods_follows_the_source(source, old, new, shown):
    sources = METHODS.read_sources()
    assert shown not in METHODS.render(sources)

    sources[source] = sources[source].replace(old, new)

    assert shown in METHODS.render(sources)


def test_a_route_without_a_method_is_refused():
    sources = METHODS.read_sources()
    sources["native"] = sources["native"].replace('"pool.list"', '"novel"')

    with pytest.raises(SystemExit, match=r"novel, pool\.list"):
        METHODS.render(sources)


def test_the_reading_guide_lists_every_file_of_the_daemons_once():
    """Only the names are compared, so that a file may grow without a new page."""
    files = sorted(
        str(path.relative_to(TOP))
        for folder in ("services", "libipc", "policy")
        for path in (TOP / folder).rglob("*.[ch]")
    )

    def listed(page):
        return sorted(re.findall(r"\]\(\.\./(\S+\.[ch])\)", page))

    assert listed(GUIDE.render()) == files, "add the folder to scripts/reading_guide.py"
    assert listed(GUIDE.PAGE.read_text()) == files, "run scripts/reading_guide.py"


def test_the_reading_guide_has_every_kind_of_process_and_every_folder_of_roots():
    declared = re.findall(r'\.name = "(\w+)"', (TOP / "policy/declarations.c").read_text())
    policies = " ".join(part.policies for part in GUIDE.PROCESSES + GUIDE.SHARED).split()
    folders = {str(path.parent.relative_to(TOP)) for path in TOP.glob("host/**/*.c")}

    assert sorted(set(policies)) == sorted(declared)
    assert GUIDE.ROOT_FOLDERS.keys() == folders


@pytest.mark.parametrize(
    "policy", ["front", "peerfront", "guestworker", "mover", "worker", "injector"]
)
def test_a_process_that_reads_hostile_bytes_has_at_most_5000_lines_of_its_own(policy):
    sizes = [GUIDE.size(GUIDE.own(part)) for part in GUIDE.PROCESSES if part.policies == policy]

    assert 0 < min(sizes) <= max(sizes) <= 5000
