"""Trees on their way in, and a hostile guest's on their way out."""

import contextlib
import io
import os
import tarfile

import httpx
import pytest
from bulkhead import _packing, _unpacking, errors

from scripted import refusal

DIRECTORY = (tarfile.DIRTYPE, "")


def link(target):
    return (tarfile.SYMTYPE, target)


def tar(*members, mode=0o644, **headers):
    """Each is (name, bytes), or (name, (type, target))."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.mode, member.mtime, member.pax_headers = mode, 1000, headers
            data = content if isinstance(content, bytes) else b""
            member.type, member.linkname = content if data is not content else (member.type, "")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def unpack(data, place):
    """Returns what was left out."""
    try:
        _unpacking.unpack(iter([data[:700], data[700:]]), place)
    except errors.IncompleteCopy as error:
        return error.problems
    return []


@pytest.fixture
def place(tmp_path):
    """A destination with a link of the user's own, beside a directory that must not change."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("mine")
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/own").symlink_to("../outside")
    os.link(tmp_path / "outside/file", tmp_path / "copy/hard")
    return tmp_path / "copy"


def harm(place):
    outside = place.parent / "outside"
    found = {path.name: path.read_text() for path in outside.iterdir()} != {"file": "mine"}
    links = (path for path in place.rglob("*") if path.is_symlink() and path.name != "own")
    return found or any(not path.resolve().is_relative_to(place) for path in links)


HOSTILE = {
    "dots": [("../outside/file", b"theirs")],
    "through its link": [("a", link("../outside")), ("a/file", b"theirs")],
    "through the user's link": [("own/file", b"theirs")],
    "a link out": [("a", link("../outside/file"))],
    "a link to the user's link": [("a", link("own/file"))],
    "a chain": [("d", DIRECTORY), ("d/up", link("..")), ("a", link("d/up/../outside"))],
    "a chain, backwards": [("a", link("b/../outside")), ("b", link("."))],
    "a hard link": [("a", (tarfile.LNKTYPE, "../outside/file")), ("a", b"theirs")],
}


@pytest.mark.parametrize("name", HOSTILE)
def test_nothing_escapes_and_the_rest_is_copied(place, name):
    assert unpack(tar(*HOSTILE[name], ("good", b"yes")), place)
    assert not harm(place)
    assert (place / "good").read_text() == "yes"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", HOSTILE)
def test_control_a_trusting_reader_is_harmed_by_each(place, name):
    with tarfile.open(fileobj=io.BytesIO(tar(*HOSTILE[name]))) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(place)
    assert harm(place)


def test_absolute_names_and_links_are_skipped(place):
    outside = str(place.parent / "outside")
    assert len(unpack(tar((f"{outside}/file", b"theirs"), ("a", link(outside))), place)) == 2
    assert not harm(place)


def test_a_file_replaces_a_link_and_is_not_written_through_it(place):
    assert unpack(tar(("hard", b"theirs"), ("own", b"theirs")), place) == []
    assert not harm(place)
    assert (place / "own").read_text() == (place / "hard").read_text() == "theirs"


def test_links_within_the_copy_stay_even_on_a_second_copy(place):
    members = [("d/f", b"x"), ("d/e/up", link("../f")), ("a", link("d/e/up")), ("b", link("none"))]
    assert unpack(tar(*members), place) == unpack(tar(*members), place) == []
    assert ((place / "a").read_text(), os.readlink(place / "b")) == ("x", "none")


def test_loops_devices_and_impossible_names_are_skipped(place):
    members = [("loop", link("loop")), ("x" * 300, b""), (".", b""), ("hard/below", b"")]
    members += [("null", (tarfile.CHRTYPE, "")), ("pipe", (tarfile.FIFOTYPE, ""))]
    assert len(unpack(tar(*members), place)) == len(members)
    assert sorted(os.listdir(place)) == ["hard", "own"]


def test_modes_lose_setuid_and_directories_stay_writable(place):
    umask = os.umask(0o027)
    try:
        unpack(tar(("d", DIRECTORY), ("d/f", b"x"), mode=0o7557), place)
    finally:
        os.umask(umask)
    found = [(place / name).stat() for name in ("d", "d/f")]
    assert [(each.st_mode & 0o7777, each.st_mtime) for each in found] == [
        (0o750, 1000),
        (0o550, 1000),
    ]


def test_a_sparse_file_keeps_its_holes(place):
    headers = {"GNU.sparse.map": f"{1 << 36},1", "GNU.sparse.size": str(1 << 37)}
    assert unpack(tar(("f", b"x"), **headers), place) == []
    with (place / "f").open("rb") as file:
        file.seek(1 << 36)
        assert (file.read(2), file.seek(0, os.SEEK_END)) == (b"x\0", 1 << 37)
    assert (place / "f").stat().st_blocks < 1000


@pytest.mark.parametrize(
    "data",
    [b"no tar" * 200, tar(("f", b"x" * 5000))[:4000], tar(("f", b""), comment="x" * (2 << 20))],
    ids=["garbage", "cut short", "a huge header"],
)
def test_a_damaged_archive_leaves_no_part_of_a_file(place, data):
    with pytest.raises(errors.GuestFailed):
        unpack(data, place)
    assert sorted(os.listdir(place)) == ["hard", "own"]


def test_the_guests_report_is_passed_on_without_control_characters(place):
    assert unpack(tar(("f", b"x")) + b"a\x1b[2J: shrank\n", place) == [r"'a\x1b[2J: shrank'"]


REPOSITORY = [(".git/HEAD", b""), (".git/objects/a", b""), (".git/refs/a", b""), ("s/.git", b"")]


@pytest.mark.parametrize(
    "members",
    [
        [(".git/hooks/pre-commit", b"x")],
        [(".GIT. /config", b"x")],
        [("sub/.git", b"gitdir: x")],
        [("sub/.git", link("../hard"))],
        [("bare/objects/a", b""), ("bare/refs/a", b""), ("bare/HEAD", b"")],
    ],
)
def test_nothing_is_written_that_an_existing_repository_would_obey(place, members):
    (place / ".git").mkdir()
    assert len(unpack(tar(*members), place)) == 1
    assert not os.path.lexists(place / members[-1][0])


def test_a_repository_is_copied_to_a_new_place_but_never_into_one(place):
    assert unpack(tar(*REPOSITORY), place / "new") == []
    assert len(unpack(tar(*REPOSITORY), place / "new")) == len(REPOSITORY)
    assert len(unpack(tar(*REPOSITORY), place / "new/inner")) == len(REPOSITORY)
    with pytest.raises(errors.InvalidArgument, match="git's own files"):
        unpack(tar(("pre-commit", b"x")), place / "new/.git/hooks")


@pytest.mark.parametrize(("listed", "kept"), [(3, 3), (0, 16 << 20)])
def test_an_endless_file_is_cut_off(place, listed, kept):
    with pytest.raises(errors.IncompleteCopy, match="cut off"):
        _unpacking.save(iter(lambda: b"x" * (1 << 20), None), place / "f", 0o644, listed)
    assert (place / "f").stat().st_size == kept


def test_a_broken_download_keeps_the_old_file(place):
    def chunks():
        yield b"half"
        raise errors.ConnectionFailed

    with contextlib.suppress(errors.ConnectionFailed):
        _unpacking.save(chunks(), place / "hard", 0o644, 8)
    assert ((place / "hard").read_text(), len(os.listdir(place))) == ("mine", 2)


FILES = ["a.md", "b/a.md", "b/c/keep", "b/log", "log/x"]


@pytest.mark.parametrize(
    ("chosen", "left_out"),
    [
        (_packing.Exclusions(["*.md"]), ["a.md", "b/a.md"]),
        (_packing.Exclusions(["b/*.md", "log/"]), ["b/a.md", "log/x"]),
        (_packing.Exclusions(["/a.md"]), ["a.md"]),
        (_packing.Exclusions([r"a\.md"]), ["a.md", "b/a.md"]),
        (_packing.Exclusions(["log/[^a]", "/[^b].md"]), ["a.md", "log/x"]),
        (_packing.Exclusions(["b/**/keep", "**/x", "/**d"]), ["a.md", "b/c/keep", "log/x"]),
        (_packing.Exclusions(["**/keep", "b/c/keep/"]), []),
        (_packing.Context(["*.md", "# log", ""]), ["a.md"]),
        (_packing.Context(["**/*.md", " ./l[n-p]? "]), ["a.md", "b/a.md", "log/x"]),
        (_packing.Context(["b", "!b/c/keep"]), ["b/a.md", "b/log"]),
        (_packing.Context([], {"b", "b/log"}), ["a.md", "b/a.md", "b/c/keep", "log/x"]),
    ],
)
def test_patterns_leave_out_what_they_do_for_the_cli(tmp_path, chosen, left_out):
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    os.mkfifo(tmp_path / "pipe")

    with tarfile.open(fileobj=io.BytesIO(b"".join(_packing.pack(tmp_path, chosen)))) as archive:
        sent = [archive.extractfile(each).read().decode() for each in archive if not each.isdir()]

    assert sent == [name for name in FILES if name not in left_out]


@pytest.mark.parametrize("kind", ["directory", "sparse"])
def test_a_claimed_size_makes_no_room_for_a_huge_header(place, kind):
    member = tarfile.TarInfo("first")
    if kind == "directory":
        member.type, member.size = tarfile.DIRTYPE, 1 << 32
    else:
        member.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 32)}
    with pytest.raises(errors.GuestFailed, match="overlong header"):
        unpack(member.tobuf() + tar(("f", b""), comment="x" * (2 << 20)), place)


LINK = {"type": "symlink", "path": "/d/link", "target": "../key", "mode": "0777", "size": 6}


def test_a_download_through_a_link_has_the_mode_of_its_target(server, box, tmp_path):
    server.will(LINK, {"type": "file", "mode": "0600", "size": 3}, httpx.Response(200, text="key"))

    box.files.download("/d/link", tmp_path / "key")

    assert server.requests[1].url.params["path"] == "/d/../key"
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "stats",
    [
        [LINK, {"type": "file", "mode": "0644", "size": 3}],
        [LINK, refusal(404, "file_not_found")],
        [LINK] * (_unpacking.LINK_STEPS_MAX + 1),
        [{"type": "other", "mode": "0666", "size": 0}],
    ],
    ids=["a file", "nothing", "a loop", "a device"],
)
def test_a_download_is_bounded_whatever_the_path_leads_to(server, box, tmp_path, stats):
    server.will(*stats, httpx.Response(200, content=bytes(_unpacking.UNSIZED_MAX + 1)))
    with pytest.raises(errors.IncompleteCopy, match="cut off"):
        box.files.download("/d/link", tmp_path / "file")


def test_a_link_leads_to_no_git_directory_but_the_copys_own(place):
    hook = ("hook", link(".git/hooks/pre-commit"))
    assert len(unpack(tar(hook), place / "without")) == 1
    assert unpack(tar(*REPOSITORY, hook), place / "with") == []
