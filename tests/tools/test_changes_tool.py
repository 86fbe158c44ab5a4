"""The comparison of two disks, carried out on plain directories."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "guest-image/tools"))

import changes
from system import Failure


class Disks:
    def __init__(self, top):
        self.old, self.new = top / "old", top / "new"
        self.old.mkdir()
        self.new.mkdir()

    def write(self, name, before, after):
        for root, data in ((self.old, before), (self.new, after)):
            if data is not None:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(data)
                os.utime(root / name, (1, 1))

    def page(self, **asked):
        request = {"path": "/", "skip": 0, "patch": True, "most": 1000} | asked
        return changes.report(str(self.old), str(self.new), request)

    def found(self, **asked):
        return {each["path"]: each for each in self.page(**asked)["changes"]}


@pytest.fixture
def disks(tmp_path):
    return Disks(tmp_path)


def test_contents_count_and_times_do_not(disks):
    disks.write("forged", b"one\n", b"two\n")
    for name in ("touched", "setuid", "marked"):
        disks.write(name, b"same", b"same")
    disks.write("gone", b"old", None)
    os.utime(disks.new / "touched")
    (disks.new / "setuid").chmod(0o4755)
    os.setxattr(disks.new / "marked", "user.note", b"x")

    found = disks.found()
    assert {path: each.get("differs", each["change"]) for path, each in found.items()} == {
        "/forged": ["content"],
        "/gone": "removed",
        "/marked": ["xattrs"],
        "/setuid": ["mode"],
    }
    assert found["/forged"]["patch"] == "@@ -1 +1 @@\n-one\n+two\n"
    assert "patch" not in disks.found(patch=False)["/forged"]


def test_no_link_is_followed_and_no_pipe_is_opened(disks, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/private").write_text("not on either disk")
    disks.write("directory/private", b"old\n", None)
    (disks.new / "directory").symlink_to(tmp_path / "outside")
    (disks.new / "link").symlink_to(tmp_path / "outside/private")
    os.mkfifo(disks.new / "pipe")

    found = disks.found()
    assert list(found) == ["/directory", "/directory/private", "/link", "/pipe"]
    assert found["/directory/private"]["change"] == "removed"
    assert "either disk" not in json.dumps([found, disks.found(path="/directory/private")])
    for path in ("/../outside", "/link/private"):
        with pytest.raises(Failure, match="neither disk"):
            disks.page(path=path)


def test_an_unchanged_link_is_no_all_clear_for_its_target(disks):
    disks.write("usr/bin/ls", b"old", b"new")
    for root in (disks.old, disks.new):
        (root / "bin").symlink_to("usr/bin")
        (root / "odd").symlink_to("a\nb")
        (root / "moved").symlink_to(root.name)

    with pytest.raises(Failure, match=r"symbolic link.*its target, usr/bin$"):
        disks.page(path="/bin/")
    with pytest.raises(Failure, match=r"a\\x0ab$"):
        disks.page(path="/odd")
    assert list(disks.found(path="/moved")) == ["/moved"]
    assert list(disks.found()) == ["/moved", "/usr/bin/ls"]


def test_a_bad_directory_entry_is_damage_and_stale_totals_are_not(disks, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin:/sbin", prepend=":")
    image = str(tmp_path / "image")
    disks.write("d/file", None, b"text")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", disks.new, image, "8M"], check=True)

    def alter(*commands):
        subprocess.run(["debugfs", "-nwf-", image], input="\n".join(commands).encode(), check=True)

    alter("ssv free_blocks_count 7", "ssv free_inodes_count 7")
    assert not changes.is_damaged(image)
    # The entry gets an inode that does not exist. Rewriting the block mends its checksum.
    alter("zap_block -f /d -o 27 -l 1 -p 127 0", "ln /lost+found /d/x", "unlink /d/x")
    assert changes.is_damaged(image)


def test_each_name_is_printable_and_distinct(disks):
    for name in (b"a\nb", b"a\\x0ab", b"\xff", "é\u202e".encode()):
        disks.write(os.fsdecode(name), None, b"")
    assert set(disks.found()) == {r"/a\x0ab", r"/a\\x0ab", r"/\xff", r"/é\xe2\x80\xae"}


def test_only_short_text_gets_a_patch(disks):
    for name, data in {"nul": b"a\0", "latin": b"\xe9", "long": b"line\n" * 50_000}.items():
        disks.write(name, None, data)
    reasons = {path: each["no_patch"] for path, each in disks.found().items()}
    assert reasons == {"/nul": "binary", "/latin": "binary", "/long": "too_large"}


def test_a_byte_is_found_after_a_terabyte_of_holes(disks):
    for root, last in ((disks.old, b"a"), (disks.new, b"b")):
        with (root / "sparse").open("wb") as file:
            file.seek(1 << 40)
            file.write(last)
    assert disks.found()["/sparse"]["differs"] == ["content"]


def test_pages_are_bounded_and_leave_nothing_out(disks):
    for name in "abc":
        disks.write(name, None, b"\1" * 120_000)
    pages = [disks.page(skip=skip) for skip in range(3)]
    assert [each["path"] for page in pages for each in page["changes"]] == ["/a", "/b", "/c"]
    assert [page["more"] for page in pages] == [True, True, False]
    assert max(len(json.dumps(page)) for page in pages) < 1 << 20
    assert list(disks.found(patch=False, most=2)) == ["/a", "/b"]


def test_what_is_too_deep_to_read_is_listed_as_such(disks):
    here = os.open(disks.new, os.O_RDONLY)
    for _ in range(20):
        os.mkdir("d" * 250, dir_fd=here)
        above, here = here, os.open("d" * 250, os.O_RDONLY, dir_fd=here)
        os.close(above)
    os.close(here)
    assert disks.page()["changes"][-1]["problem"] == "File name too long"
