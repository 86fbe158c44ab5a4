"""What `bulkhead cp` lets a guest do to the machine that it copies to."""

import ctypes
import errno
import os
import pwd
import stat
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

from rig import host, impostor
from rig.impostor import DATA, DONE, END, entry, frame
from rig.stack import parse_exports
from rig.waiting import wait_until

MIB = 1 << 20
NOBODY = pwd.getpwnam("nobody")


def contents(top):
    """Each file's bytes and each link's target, by its path."""
    paths = (each for each in top.rglob("*") if each.is_symlink() or each.is_file())
    return {
        str(each.relative_to(top)): os.readlink(each) if each.is_symlink() else each.read_bytes()
        for each in paths
    }


def make_links(sandbox, top, links):
    made = (f"ln -s '{target}' '{name}'" for name, target in links.items())
    sandbox.sh(f"mkdir -p {top}/a/b && cd {top} && echo x >a/file && {' && '.join(made)}")


INSIDE = {
    "near": "a/file",
    "a/b/up": "../../near",
    "a/top": "..",
    "through": "a/top/a/./file",
    "back": "a/b/../file",
    "dangling": "a/absent/name",
}
LEAVING = {
    "absolute": "/etc/passwd",
    "a/above": "../../beside",
    "chain": "a/top/../beside",
    "second": "chain",
    "later": "absent/../near",
    "loop": "loop",
    "earlier": "own",
    "earlier-by-chain": "a/top/own",
    "by-own-link": "own-link/passwd",
    "repository": ".git/config",
}


def test_links_that_leave_the_copy_are_left_out_unless_asked_for(stack, own, scratch):
    make_links(own, "/links", INSIDE | LEAVING)
    (scratch / "own").write_text("private")
    (scratch / "own-link").symlink_to("/etc")
    before = contents(scratch) | {"a/file": b"x\n"}

    result = stack.cli("cp", f"{own.id}:/links/.", scratch)

    assert (result.returncode, contents(scratch)) == (1, before | INSIDE)
    assert result.stderr.count(b"--unsafe-links") == len(LEAVING)
    stack.output("cp", "--unsafe-links", f"{own.id}:/links/.", scratch)
    assert contents(scratch) == before | INSIDE | LEAVING


def test_a_link_does_not_carry_a_file_from_elsewhere_back_in(stack, own, scratch):
    (scratch / "private").write_text("private")
    (tree := scratch / "tree").mkdir()
    (tree / "file").write_text("public")
    (tree / "near").symlink_to("file")
    (tree / "second").symlink_to("leaving")
    (tree / "leaving").symlink_to("../private")

    for name in ("leaving", "second"):
        result = stack.cli("cp", tree / name, f"{own.id}:/carried")
        assert (result.returncode, b"--unsafe-links" in result.stderr) == (1, True)
    stack.output("cp", tree, f"{own.id}:/whole")
    assert not own.succeeds("test -e /carried || grep -r private /whole")

    stack.output("cp", tree / "near", f"{own.id}:/near")
    stack.output("cp", "--unsafe-links", tree / "leaving", f"{own.id}:/carried")
    assert own.sh("cat /near /carried") == "publicprivate"


def test_a_repository_that_exists_is_not_written_to(stack, own, scratch):
    def git(*arguments):
        subprocess.run(["git", "-C", scratch, *arguments], check=True, capture_output=True)

    git("init", "work")
    git("init", "--separate-git-dir", "work/store", "work/module")
    (work := scratch / "work").joinpath("source").mkdir()
    (work / "source/file").touch()
    before = contents(work)
    spellings = [".git", ".GIT", ".git. ", "GIT~1", ".git::$INDEX_ALLOCATION", ".g\u200cit"]
    for directory in (*spellings, "store", "source/.git", "new/.git"):
        own.write(f"/work/{directory}/hooks/pre-commit", b"hook")
    own.write("/work/module/.git", b"gitdir: ../new/.git")
    own.write("/work/.gitignore", b"kept")

    results = [
        stack.cli("cp", f"{own.id}:{source}", work / destination)
        for source, destination in [
            ("/work/.", ""),
            ("/work/.git", ""),
            ("/work/.git/hooks/pre-commit", ".git/hooks"),
            ("/work/store/hooks", "store"),
            ("/work/module/.git", "module"),
        ]
    ]

    assert contents(work) == before | {".gitignore": b"kept", "new/.git/hooks/pre-commit": b"hook"}
    assert {(each.returncode, b"git repository" in each.stderr) for each in results} == {(1, True)}
    (work / "empty").mkdir()
    stack.output("cp", f"{own.id}:/work/new/.", work / "empty")
    assert contents(work / "empty") == {".git/hooks/pre-commit": b"hook"}


def test_no_directory_of_a_work_tree_is_made_a_bare_repository(stack, own, scratch):
    def git(directory, *arguments):
        return subprocess.check_output(["git", "-C", scratch / directory, *arguments], text=True)

    ways = {
        "plain": "mkdir objects refs",
        "linked": "mkdir refs store; ln -s store objects",
        "shared": "echo ../new >commondir",
    }
    git(".", "init", "-q")
    for name in (*ways, "harmless"):
        (scratch / name).mkdir()
        (scratch / name / "file").touch()
    for name, rest in (ways | {"new": ways["plain"], "harmless": "mkdir objects"}).items():
        own.sh(f"mkdir -p /bare/{name}; cd /bare/{name}; echo ref: refs/heads/a >HEAD; {rest}")

    whole = stack.cli("cp", f"{own.id}:/bare/.", scratch)
    last_part = stack.cli("cp", f"{own.id}:/bare/plain/refs", scratch / "harmless")

    assert (whole.returncode, whole.stderr.count(b"git repository")) == (1, len(ways))
    assert (last_part.returncode, b"git repository" in last_part.stderr) == (1, True)
    assert sorted(os.listdir(scratch / "harmless")) == ["HEAD", "file", "objects"]
    for name in (*ways, "harmless", "new"):
        expected = scratch / ("new" if name == "new" else ".git")
        assert git(name, "rev-parse", "--absolute-git-dir") == f"{expected}\n"


def test_holes_and_zeroes_take_no_room(stack, own, scratch):
    own.sh(
        "mkdir /holes; cd /holes; head -c 300000 /dev/urandom >data; head -c 4M /dev/zero >zeroes; "
        "cat data >mixed; truncate -s 9M mixed; cat data >>mixed; truncate -s 20M mixed; "
        "truncate -s 5M late; cat data >>late"
    )

    stack.output("cp", f"{own.id}:/holes/.", scratch)

    sums = subprocess.check_output("sha256sum *", shell=True, cwd=scratch, text=True)
    assert sums.strip() == own.sh("cd /holes; sha256sum *")
    assert sum(each.stat().st_blocks for each in scratch.iterdir()) * 512 < 2 * MIB
    # Sent as zeroes, this would take hours.
    own.sh("truncate -s 1T /vast; printf end >>/vast; ln -s vast /to-vast")
    stack.output("cp", f"{own.id}:/to-vast", scratch / "vast")
    with open(scratch / "vast", "rb") as vast:
        vast.seek(1 << 40)
        assert vast.read() == b"end"


def test_a_file_of_proc_is_copied_though_it_has_no_size(stack, own, scratch):
    stack.output("cp", f"{own.id}:/proc/version", scratch)
    assert (scratch / "version").read_bytes() == own.read("/proc/version")


@pytest.fixture
def taken(stack):
    """A sandbox in root's project, whose agent the test may replace."""
    sandbox = stack.client("default", organisation="default").create()
    yield sandbox
    sandbox.delete()


def test_a_file_ends_at_its_announced_size(stack, taken, scratch):
    def file(name, size):
        return entry(f"/t/{name}", stat.S_IFREG | 0o644, size=size)

    def flood(name, size, piece):
        return file(name, size) + frame(DATA, b"12345678") + piece + frame(END)

    listing = frame(DONE) + file("a", 5) + file("b", 20) + file("c", 0) + file("d", 8) + frame(END)
    impostor.take_over(
        taken,
        entry("/t", stat.S_IFDIR | 0o755),
        impostor.TOO_OLD,
        listing,
        flood("a", 1 << 40, b""),
        flood("b", 20, frame(impostor.GAP, 1 << 40)),
        flood("c", 0, frame(impostor.GAP, 1 << 40)),
        flood("d", 8, b""),
    )

    result = stack.cli("cp", f"{taken.id}:/t/.", scratch)

    whole = b"12345678"
    assert contents(scratch) == {"a": whole[:5], "b": whole + bytes(12), "c": b"", "d": whole}
    assert (result.returncode, result.stderr.count(b"is cut off")) == (1, 3)


@pytest.mark.parametrize("owner", [0, NOBODY.pw_uid])
def test_root_copies_as_the_destinations_owner_without_capabilities(stack, own, scratch, owner):
    def status_once_confined():
        status = host.read_status(Path(f"/proc/{process.pid}"))
        return status if status["NoNewPrivs"] == "1" else None

    own.write("/owned/deep/file", b"x")
    os.chown(scratch, owner, NOBODY.pw_gid)
    scratch.chmod(0o700)
    with stack.vmm(own).frozen(), stack.spawn("cp", f"{own.id}:/owned", scratch) as process:
        try:
            status = wait_until(status_once_confined, "it has dropped its privileges")
        finally:
            process.kill()
    assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapInh", "CapAmb")} == {0}
    assert set(status["Uid"].split()) == {str(owner)}

    for _ in range(2):
        stack.output("cp", f"{own.id}:/owned", "./here", cwd=scratch)
    assert {each.stat().st_uid for each in scratch.rglob("*")} == {owner}


def test_a_confined_user_still_finds_and_trusts_the_api(stack, own, scratch):
    settings = parse_exports(stack.output("key", "create", "copier", "--exports"))
    settings["BULKHEAD_URL"] = stack.url.replace("http://127.0.0.1", "https://localhost")
    os.chown(scratch, NOBODY.pw_uid, NOBODY.pw_gid)

    stack.output("cp", f"{own.id}:/etc/hostname", scratch, env=settings, user=NOBODY.pw_uid)

    assert (scratch / "hostname").read_bytes() == own.read("/etc/hostname")


def test_a_copy_cannot_write_where_only_a_capability_would_let_it(stack, own, scratch):
    own.write("/closed/theirs/file", b"x")
    (scratch / "theirs").mkdir(0o755)
    os.chown(scratch / "theirs", NOBODY.pw_uid, NOBODY.pw_gid)

    result = stack.cli("cp", f"{own.id}:/closed/.", scratch)

    assert (result.returncode, b"uid 0 may not" in result.stderr) == (1, True)
    assert contents(scratch) == {}


def test_the_kernel_keeps_a_copy_in_its_destination(stack, taken, scratch):
    """A directory that the copy has open is moved away, which only Landlock notices."""
    directory, file = tarfile.TarInfo("a"), tarfile.TarInfo("a/file")
    directory.type, file.size = tarfile.DIRTYPE, MIB
    begun = frame(DATA, directory.tobuf() + file.tobuf())
    stalling = [entry("/t", stat.S_IFDIR | 0o755), frame(DONE) + begun]
    impostor.take_over(taken, *stalling, *stalling)

    def removes_its_draft_outside(name, *options):
        with stack.spawn("cp", *options, f"{taken.id}:/t", scratch / name) as process:
            try:
                wait_until(lambda: list(scratch.glob(f"{name}/a/*")), "it has a draft")
                outside = (scratch / name / "a").rename(scratch / f"{name}-outside")
            finally:
                process.terminate()
        return os.listdir(outside) == []

    assert not removes_its_draft_outside("confined")
    assert removes_its_draft_outside("free", "--no-landlock")


def without_landlock():
    """Has landlock_create_ruleset() fail in this process, as on a kernel that lacks it."""
    load, jump_if_equal, give, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
    steps = [(load, 0, 0, 0), (jump_if_equal, 0, 1, 444), (give, 0, 0, fail | errno.ENOSYS)]
    steps.append((give, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    set_seccomp, filter_mode = 22, 2
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(set_seccomp, filter_mode, program) == 0


def test_a_copy_does_without_landlock_only_if_told_to(stack, own, scratch):
    arguments = ("cp", f"{own.id}:/etc/hostname", scratch)

    result = stack.cli(*arguments, preexec_fn=without_landlock)

    assert (result.returncode, b"--no-landlock" in result.stderr) == (1, True)
    stack.output(*arguments, "--no-landlock", preexec_fn=without_landlock)
    assert os.listdir(scratch) == ["hostname"]
