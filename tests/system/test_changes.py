"""The files that a sandbox has changed, as a workshop reads them from its disk."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.api import API, SANDBOXES
from rig.damage import hide_file
from rig.egress import records
from rig.images import busybox
from rig.impostor import DONE, frame, take_over
from rig.people import seen_by, with_headers
from rig.storage import set_quota
from rig.templates import build, upload
from rig.waiting import LONG, eventually, wait_until

# The file keeps its size and its time.
TAMPER = r"""cd /srv && touch -r conf /tmp/then && echo deny=0 >conf && touch -r /tmp/then conf
touch same && rm gone && ln -s /etc link && printf '\ta\033[2Jb\n' >"$(printf 'x\033[2J\ny')"
sync"""


def changes(sandbox, **asked):
    answer = sandbox.act("changes", **asked).expect(200)
    return {each["path"]: each for each in answer["changes"]}


def stored(stack):
    return [stack.subvolumes(kind) for kind in ("sandboxes", "disks", "snapshots")]


def test_only_those_who_may_read_its_files_may_ask(team):
    lee, kim, ada = team.add("lee"), team.add("kim", "auditor"), team.add("ada", "admin")
    box = lee.create()
    box.write("/srv/new", b"private\n")

    seen_by(kim, box).act("changes").expect(403)
    seen_by(team.add("max"), box).act("changes").expect(404)
    seen_by(ada, box).act("changes").expect_error(403, "permission_denied", "reason")
    box.act("changes", path="srv").expect_error(400, "invalid_argument", "begin with /")
    box.act("changes", path=f"/srv/{'n' * 256}/a").expect_error(
        400, "invalid_argument", "255 bytes"
    )
    box.act("changes", snapshot="none").expect_error(404, "snapshot_not_found")

    entered = seen_by(with_headers(ada, reason="an incident"), box)
    (change,) = changes(entered, path="/srv", patch=True).values()
    assert (change["path"], change["patch"]) == ("/srv/new", "@@ -0,0 +1 @@\n+private\n")
    actions = records(ada, "actions", box)
    assert any(each["action"] == "sandbox.changes" and "incident" in str(each) for each in actions)


@pytest.mark.long
def test_a_quarantined_sandbox_whose_agent_lies_is_read_all_the_same(stack, team):
    box = team.admin.create()
    box.sh("cd /srv && echo deny=1 >conf && echo 1 >same && echo 2 >gone")
    box.snapshot(name="clean")
    box.sh(TAMPER)
    team.admin.request("PUT", f"{box.path}/quarantine").expect(200)
    take_over(box, frame(DONE))
    try:
        asked = ("changes", box.id, "/srv", "--snapshot", "clean", "--patch")
        assert team.output(team.admin, *asked).splitlines() == [
            "modified   file      0644 content       /srv/conf",
            *("@@ -1 +1 @@", "-deny=1", "+deny=0"),
            "removed    file      0644 -             /srv/gone",
            *("@@ -1 +0,0 @@", "-2"),
            "added      symlink   0777 -             /srv/link",
            r"added      file      0644 -             /srv/x\x1b[2J\x0ay",
            *("@@ -0,0 +1 @@", "+\ta?[2Jb"),
        ]
    finally:
        team.admin.request("DELETE", f"{box.path}/quarantine").expect(200)


@pytest.mark.long
def test_a_suspended_sandbox_sleeps_on_and_nothing_is_left_behind(stack, team):
    admin = team.admin
    build(admin, "small", archive=upload(admin, busybox().archive())).succeeded()
    box = admin.create(template="small")
    box.write("/added", b"text")
    box.suspend()
    asleep, before = box.get(), stored(stack)

    def left_behind():
        return [set(now) - set(then) for now, then in zip(stored(stack), before, strict=True)]

    answer = box.act("changes").expect(200)
    assert (answer["unflushed"], answer["damaged"]) == (True, False)
    found = {each["path"]: each for each in answer["changes"]}
    assert found["/added"]["change"] == "added"
    assert not [path for path in found if path.startswith("/bin")]
    box.act("changes", path="/none").expect_error(400, "invalid_argument", "neither disk")
    set_quota(admin, sandboxes=0)
    assert box.act("changes").json["code"] == "quota_exceeded"
    assert box.get() == asleep
    eventually(left_behind, [set(), set(), set()])


@pytest.mark.long
def test_a_file_hidden_in_a_damaged_directory_gets_no_all_clear(team):
    box = team.admin.create()

    def ask(*more):
        return team.cli(team.admin, "changes", box.id, *more)

    # The control has what any disk in use has: a journal, stale totals, and an orphan inode.
    box.detach("sh", "-c", "exec 3>/srv/open; seq 99999 >&3; rm /srv/open; >/srv/ready; sleep 999")
    wait_until(lambda: box.succeeds("test -e /srv/ready"), "the file is an orphan")
    healthy = ask("/srv", "--json")
    answer = json.loads(healthy.stdout)
    assert (healthy.returncode, answer["damaged"], answer["unflushed"]) == (0, False, False)

    hide_file(box)
    assert box.sh("cat /srv/d/hidden").strip() == "text"
    damaged = ask("/srv")
    assert (damaged.returncode, b"is damaged" in damaged.stderr) == (1, True), damaged
    assert b"/srv/d\n" in damaged.stdout
    assert b"hidden" not in damaged.stdout

    box.pause()
    paused = ask("/srv", "--json")
    answer = json.loads(paused.stdout)
    assert (paused.returncode, answer["damaged"], answer["unflushed"]) == (1, True, True)


@pytest.mark.long
def test_an_unchanged_link_is_refused(sandbox):
    sandbox.act("changes", path="/bin").expect_error(400, "invalid_argument", "target, usr/bin")


@pytest.mark.long
def test_few_run_at_once_and_they_end_with_the_share(stack, team, sandbox):
    box, guest = team.add("owner").create(), team.add("guest")
    box.act("share", user="guest").expect(200)
    before = set(stack.subvolumes("disks"))

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(seen_by(guest, box).act, "changes") for _ in range(3)]
        wait_until(lambda: len(set(stack.subvolumes("disks")) - before) == 6, "all run", LONG)
        box.act("changes", snapshot="none").expect_error(429, "too_many_requests", "comparisons")
        sandbox.act("changes", snapshot="none").expect_error(404, "snapshot_not_found")
        box.act("share", user="guest", shared=False).expect(200)
        for each in running:
            each.result().expect_error(403, "permission_denied", "no longer open")
    box.act("changes", snapshot="none").expect_error(404, "snapshot_not_found")


@pytest.mark.long
def test_another_owners_snapshot_must_stay_open_to_the_end(stack, team):
    box, lender = team.add("one").create(), team.add("two")
    snapshot = lender.create().snapshot()["id"]
    entered = seen_by(with_headers(team.add("three", "admin"), reason="an incident"), box)
    assert changes(entered, path="/srv", snapshot=snapshot) == {}

    share = f"{API}/snapshots/{snapshot}/share"
    lender.request("POST", share, {"user": "one"}).expect(200)
    before = set(stack.subvolumes("disks"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.act, "changes", path="/srv", snapshot=snapshot)
        wait_until(lambda: set(stack.subvolumes("disks")) - before, "it runs", LONG)
        lender.request("POST", share, {"user": "one", "shared": False}).expect(200)
        running.result().expect_error(404, "snapshot_not_found")


@pytest.mark.long
def test_a_fork_is_compared_with_its_own_version_of_the_template(api):
    build(api, "moving", "FROM base\nRUN echo one >/srv/built").succeeded()
    sandbox = api.create(template="moving")
    sandbox.write("/srv/inherited", b"text")
    (fork,) = sandbox.fork(count=1)
    build(api, "moving", "FROM base\nRUN echo two >/srv/built").succeeded()
    answer = fork.act("changes", path="/srv").expect(200)
    assert [each["path"] for each in answer["changes"]] == ["/srv/inherited"]
    assert (answer["template"], answer["version_assumed"]) == ("moving", False)
    later = api.create(template="moving")
    later.act("rollback", snapshot=sandbox.snapshot()["id"]).expect(200)
    assert list(changes(later, path="/srv")) == ["/srv/inherited"]
    api.delete_all()
    api.delete_templates()


@pytest.mark.long
def test_a_guest_that_has_filled_its_storage_is_examined(stack):
    admin = stack.client(role="admin")
    sandbox = admin.create()
    sandbox.sh("head -c 64M /dev/urandom >/srv/filler; sync")
    set_quota(admin, storage_mib=1)
    assert admin.request("POST", SANDBOXES, {}).json["code"] == "quota_exceeded"
    assert list(changes(sandbox, path="/srv")) == ["/srv/filler"]
    sandbox.delete()


@pytest.mark.long
def test_of_a_whole_disk_only_what_was_written_is_listed(sandbox):
    sandbox.sh("cd /usr/bin && printf X | dd of=tac bs=1 seek=9000 conv=notrunc && touch tee")
    found = changes(sandbox)
    assert [path for path in found if path.startswith("/usr/bin")] == ["/usr/bin/tac"]
    assert len(found) < 50, list(found)
