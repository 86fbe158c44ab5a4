"""The manual pages and the completion keep up with the programs."""

import gzip
import re
from pathlib import Path

import pytest

from installed import bulkhead, run
from rig.stack import DAEMONS


def page(name, section):
    source = gzip.decompress(Path(f"/usr/share/man/man{section}/{name}.{section}.gz").read_bytes())
    return source.decode().replace("\\&", "").replace("\\-", "-")


def test_every_command_and_option_is_described():
    commands = re.findall(r"^  (\w[\w-]*(?: [\w-]+)?) ", bulkhead("--help"), re.MULTILINE)
    assert {"run", "key ls"} < set(commands)

    text = page("bulkhead", 1)
    for command in commands:
        options = re.findall(r"^  (--[\w-]+)", bulkhead(*command.split(), "--help"), re.MULTILINE)
        assert [word for word in (command, *options) if f"\\fB{word}\\fR" not in text] == []


def test_every_setting_is_described(running):
    lines = Path("/run/bulkhead/services/api/bulkhead.conf").read_text().splitlines()
    described = re.findall(r"^\\fB([\w.]+)\\fR = ", page("bulkhead.conf", 5), re.MULTILINE)
    assert sorted(described) == sorted(line.split()[0] for line in lines)


def test_every_program_has_a_page_that_speaks_of_security():
    programs = [path.name for path in Path("/usr/libexec/bulkhead").glob("bulkhead-*")]
    assert {f"bulkhead-{name}" for name in DAEMONS} < set(programs)
    assert [name for name in programs if ".SH SECURITY" not in page(name, 8)] == []


COMPLETERS = {
    "bash": """source /usr/share/bash-completion/completions/bulkhead
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _bulkhead bulkhead "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}" """,
    # zsh has compadd only inside its line editor.
    "zsh": """words=("$@") CURRENT=$# PREFIX=$@[-1]
        compadd() { shift; print -r -- ${(M)@:#$PREFIX*} }
        autoload _bulkhead && { _bulkhead || true }""",
}


@pytest.fixture(params=COMPLETERS)
def complete(request):
    shell = request.param
    return lambda line: set(
        run(shell, "-c", COMPLETERS[shell], shell, *line.split(" ")).stdout.split()
    )


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("bulkhead priv", {"privileges"}),
        ("bulkhead key rev", {"revoke"}),
        ("bulkhead key create --proj", {"--project"}),
        ("bulkhead run -- ls --t", set()),
    ],
)
def test_a_shell_completes_commands_and_options(complete, line, offers):
    assert complete(line) == offers


def test_a_shell_completes_ids(complete, sandbox):
    assert sandbox.id in complete("bulkhead exec ")
    assert {sandbox.id, "ls", "rm"} <= complete("bulkhead snapshot ")
