"""bulkhead.yaml: what it means, what is refused, and what needs trust."""

import hashlib
import json
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from bulkhead import ProjectFile, _project, _project_file, errors

from scripted import DONE, START, events

SAMPLE = """\
template: agents  # café
cpus: 02
memory: 1.5 GiB
allow:
  - GET https://a.test
deny: b.test
ask:
internet: No
env: {CI: yes, MODE: 0755, VERSION: 1.10, EMPTY: }
ports: [3000]
idle_timeout: 90
max-lifetime: never
setup:
  - |
    one
    two
  - run: three
    files: [a.lock]
"""


@pytest.fixture
def write(tmp_path):
    def call(content):
        path = tmp_path / "shop/bulkhead.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return call


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE,
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-16"),
        f"---\n{SAMPLE}---\n",
        SAMPLE.replace("deny: ", "deny:\t"),
    ],
    ids=["clean", "BOM and CRLF", "UTF-16", "marks", "a tab"],
)
def test_each_value_is_text_until_its_key_says_otherwise(write, content):
    file = ProjectFile.load(write(content))

    assert file.options == {
        "template": "agents",
        "cpus": 2,
        "memory_mib": 1536,
        "allow": ["GET https://a.test"],
        "deny": ["b.test"],
        "env": {"CI": "yes", "MODE": "0755", "VERSION": "1.10", "EMPTY": ""},
        "idle_timeout": timedelta(seconds=90),
        "max_lifetime": timedelta(),
    }
    assert (file.ports, file.setup) == ([3000], ["one\ntwo\n", "three"])


def test_the_keys_are_those_of_the_schema():
    schema = json.loads((Path(__file__).parents[3] / "cli/work/bulkhead.schema.json").read_bytes())
    assert sorted(_project_file.KEYS) == sorted(schema["properties"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cpus: 1\nalow: a", ":2: unknown key 'alow'; the nearest is 'allow'"),
        ("idle-timeout: 1\nidle_timeout: 2", ":2: idle-timeout is given twice"),
        ("memory: 512", "write a number and a unit"),
        ("max-lifetime: 1 week", "is not a duration"),
        ("internet: maybe", "true or false"),
        ("ports: 70000", "not a port"),
        ("env: [A=b]", "NAME: VALUE"),
        ("secrets: token=sk-a/b", "never by value"),
        ("setup:\n- echo a: b", "a command with a colon needs quotes"),
        ("setup: {files: a}", 'no "run"'),
        ("sinks: [{name: a, type: otlp}, {name: a, type: chat}]", '"name" of its own'),
        ("sinks: {name: a, type: otlp, token: b}", "unknown key 'token'"),
        ("dockerfile: a/../../b", "not a path within"),
        ("template: a\ndockerfile: b", "give one of"),
        ("cpus: 1\n---\ncpus: 2", "one document"),
        ("allow:\n\t- a", "indent with spaces"),
        (b"cpus: 1\n# caf\xe9 x", ":2: .* save it as UTF-8"),
        (f"template: &a {'x' * 9000}\nallow: [{'*a,' * 99}]", "aliases make the file too large"),
        ("#" * 70000, "may have 64 KiB"),
        ("allow: " + "[" * 30000 + "]" * 30000, "nest"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(write, content, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        ProjectFile.load(write(content))


@pytest.mark.parametrize(
    "content",
    [
        "internet: yes",
        "secrets: token",
        "profiles: company",
        *(f"allow: '{rule}'" for rule in ["*.a.test", "GET https://*.test/a", "\uff0a.test"]),
        *(
            f"allow: '{rule}'"
            for rule in ["0.0.0.0/0", "tcp://10.0.0.1:22", "[::/0]:1", "fd00::/8"]
        ),
    ],
)
def test_a_wide_request_needs_trust(server, write, content):
    with pytest.raises(errors.UntrustedProject, match="add trust=True"):
        server.client().sandboxes.create(file=write(content))
    assert server.requests == []

    server.will({"id": "box"})
    assert server.client().sandboxes.create(file=write(content), trust=True).id == "box"


def test_named_hosts_and_the_callers_own_options_need_none_and_are_merged(server, write):
    rules = ["a.test", "GET https://b.test:8443/v1/*", "tcp://bücher.test:22"]
    path = write(
        f"allow: {rules}\nprofiles: github-read\ncpus: 1\nenv: {{A: a, B: a}}\ntemplate: t"
    )
    server.will({"id": "box"})

    server.client().sandboxes.create(
        file=path, allow="*.c.test", secrets=["s"], cpus=2, env={"B": "b"}, template=None
    )

    assert server.body() == {
        "template": "t",
        "cpus": 2,
        "env": {"A": "a", "B": "b"},
        "egress": {"allow": [*rules, "*.c.test"], "profiles": ["github-read"]},
        "secrets": ["s"],
    }


def test_a_yes_at_the_cli_holds_until_the_file_changes(write, home):
    path = write("secrets: token\n")
    marker = f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path}"
    (home / ".config/bulkhead/trusted").mkdir()
    (home / ".config/bulkhead/trusted" / hashlib.sha256(marker.encode()).hexdigest()).touch()

    assert _project.prepare(path, {}).options["secrets"] == ["token"]
    with pytest.raises(errors.UntrustedProject):
        _project.prepare(write("secrets: other\n"), {})


def test_a_dockerfile_cannot_be_a_link_out_of_the_repository(write, home):
    path = write("dockerfile: Dockerfile")
    path.with_name("Dockerfile").symlink_to(home)
    with pytest.raises(errors.InvalidArgument, match="leads out of the repository"):
        _project.prepare(path, {"trust": True})


@pytest.mark.parametrize(("home_is_inside", "cause"), [(True, "whole home"), (False, "not track")])
def test_a_stray_file_does_not_send_the_repository_around_it(
    write, tmp_path, monkeypatch, home_is_inside, cause
):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    if not home_is_inside:
        monkeypatch.setenv("HOME", "/nonexistent")
    with pytest.raises(errors.UntrustedProject, match=cause):
        _project.prepare(write("setup: make"), {})


def test_a_failed_setup_is_logged_and_leaves_no_sandbox(server, write):
    failed = ("exit", {"exit_code": 2, "cause": "exit"})
    server.will({"id": "box"}, events(START, ("stderr", {"text": "no\nrule"}), failed), DONE)
    log = []

    with pytest.raises(errors.CommandFailed, match="exited with 2"):
        server.client().sandboxes.create(file=write("setup: [make, next]"), on_log=log.append)

    assert (log, server.seen()[-1]) == (["no", "rule"], "DELETE /sandboxes/box")
