"""Trees as one stream of tar."""

import io
import tarfile

import pytest

from rig.egress import records
from rig.images import tar

LIST = "find . -mindepth 1 -printf '%p %y %m %Ts %l\\n' | LC_ALL=C sort"


@pytest.mark.short
def test_several_sources_keep_their_times_and_take_one_record(developer, sandbox):
    developer.sh(
        "mkdir -p tree/build tree/src/build tree/closed back; cd tree; "
        "touch build/a src/build/b src/c.log closed/d ../a:b; ln -s src link; "
        "truncate -s 126K small; "
        "echo a >holes; truncate -s 1T holes; echo z >>holes; truncate -s +1G holes; "
        "chmod 700 closed; find . ../a:b -exec touch -h -d @1000000000 {} +"
    )
    excluded = ("--exclude", "/build", "--exclude", "*.log")

    developer.output("cp", *excluded, "a:b", "tree", f"{sandbox.id}:/new")

    actions = [each["action"] for each in records(sandbox.client, "actions", sandbox)]
    assert actions.count("file.write") == 1
    developer.sh("rm -r tree/build tree/src/c.log; touch -d @1000000000 tree/src")
    assert sandbox.sh(LIST, cwd="/new/tree") == developer.sh(f"cd tree; {LIST}")
    sandbox.sh("touch /new/tree/a.log")
    developer.output("cp", *excluded, f"{sandbox.id}:/new/tree", f"{sandbox.id}:/new/a:b", "back")
    same = f"{LIST} | grep -v link; stat -c %s holes; tail -c +$((1 + (1 << 40))) holes | head -c 2"
    assert developer.sh(f"cd back/tree; {same}") == developer.sh(f"cd tree; {same}")
    assert developer.sh("stat -c %Y back/a:b") == "1000000000"


def test_a_dash_is_a_stream_of_tar(developer, sandbox):
    long = "é" * 120
    developer.sh(f"mkdir tree; seq 50000 >tree/{long}; ln tree/{long} tree/twin")
    developer.output(
        "cp", "-", f"{sandbox.id}:/new", input=developer.run("tar", "-c", "tree").stdout
    )
    sandbox.sh("mkfifo /new/tree/pipe")

    result = developer.cli("cp", f"{sandbox.id}:/new/tree", "-")

    assert (result.returncode, b"/new/tree/pipe is left out" in result.stderr) == (1, True)
    assert result.stdout.endswith(bytes(1024))
    developer.sh("mkdir back; tar -xC back; diff -r tree back/tree", input=result.stdout)


def test_a_bad_archive_is_refused_and_leaves_no_part_of_a_file(sandbox):
    sandbox.write("/new/file", b"old")
    whole = tar({"file": b"x" * 500000, "small": b"y" * 2000}, 0o644)

    for archive in (b"text" * 500, whole[:400000], tar({"../escaped": b""}, 0o644)):
        refusal = sandbox.file("PUT", "/archive", "/new", archive)
        refusal.expect_error(400, "invalid_argument", "the archive is no tar")
    assert sandbox.sh("ls -A /new; cat /new/file; test ! -e /escaped") == "file\nold"
    sandbox.file("PUT", "/archive", "/new", whole[:502000]).expect(400)
    assert sandbox.sh("ls -A /new") == "file"
    refusal = sandbox.file("PUT", "/archive", "/new", whole, user="user")
    refusal.expect_error(403, "permission_denied", "/new/file")


def test_what_a_user_cannot_read_is_named(developer, sandbox):
    sandbox.sh("mkdir -p /t/closed; cd /t; touch open secret; chmod 700 closed secret")

    complaint = developer.fails("cp", "--user", "user", f"{sandbox.id}:/t", "copy")

    assert complaint.count("Permission denied") == 2
    assert developer.sh("ls copy").split() == ["closed", "open"]
    archive = sandbox.file("GET", "/archive", "/t").expect(200)
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        assert sorted(opened.getnames()) == ["t", "t/closed", "t/open", "t/secret"]
